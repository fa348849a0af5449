/* Lists the records of a zip file from its central directory. libarchive does not serve here: it
 * salvages what it can from a damaged file, and seeks to every record to list it. */
#pragma once

#include "run/checkpoints/file_bytes.h"

#define ZIP_RECORD_MAGIC "PK\3\4"

struct zip_record {
    struct str name;
    uint64_t header_offset, size;
    uint32_t crc;
    bool is_compressed;
};

struct zip_index {
    LIST(struct zip_record) records;
};

/* The index lives until the file is closed. Returns false unless the file ends exactly with its
 * central directory and end record, and every record lies before them. */
bool zip_index_read(struct file_bytes *file, struct zip_index *index);

/* The bytes of a record as they are stored. Empty on failure. */
struct str zip_record_read(struct file_bytes *file, const struct zip_record *record);
/* Whether it has lost its header, or differs from its checksum. False if that cannot be told. */
bool zip_record_is_damaged(struct file_bytes *file, const struct zip_record *record);
