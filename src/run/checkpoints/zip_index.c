/* The offsets are those of PKWARE's APPNOTE.TXT, section 4.3. */
#include "run/checkpoints/zip_index.h"

#include <zlib.h>

#define LOCAL_HEADER_BYTES 30
#define CENTRAL_HEADER_BYTES 46
#define END_BYTES 22
#define END64_BYTES 56
#define LOCATOR_BYTES 20
#define MAX_COMMENT_BYTES 65535
#define ZIP64_FIELD 1

struct central_directory {
    uint64_t count, size, offset;
    uint64_t end; /* where the end records begin */
};

static bool find_end_record(struct file_bytes *file, struct central_directory *directory)
{
    uint64_t count = MIN(file->size, END_BYTES + MAX_COMMENT_BYTES);
    struct str tail = file_bytes_at(file, file->size - count, count);
    for (size_t len = END_BYTES; len <= tail.len; len++) {
        struct str end = str_skip(tail, tail.len - len);
        if (str_starts(end, "PK\5\6") && little_endian_at(end, 20, 2) == len - END_BYTES) {
            *directory = (struct central_directory){.count = little_endian_at(end, 10, 2),
                                                    .size = little_endian_at(end, 12, 4),
                                                    .offset = little_endian_at(end, 16, 4),
                                                    .end = file->size - len};
            return true;
        }
    }
    return false;
}

static void read_zip64_end_record(struct file_bytes *file, struct central_directory *directory)
{
    const size_t len = END64_BYTES + LOCATOR_BYTES;
    if (directory->end < len)
        return;
    struct str end = file_bytes_at(file, directory->end - len, len);
    if (str_starts(end, "PK\6\6") && str_starts(str_skip(end, END64_BYTES), "PK\6\7"))
        *directory = (struct central_directory){.count = little_endian_at(end, 32, 8),
                                                .size = little_endian_at(end, 40, 8),
                                                .offset = little_endian_at(end, 48, 8),
                                                .end = directory->end - len};
}

static struct str find_zip64_field(struct str extra)
{
    while (extra.len && little_endian_at(extra, 0, 2) != ZIP64_FIELD)
        extra = str_skip(extra, 4 + little_endian_at(extra, 2, 2));
    return str_take(str_skip(extra, 4), little_endian_at(extra, 2, 2));
}

/* A number that does not fit its 4 bytes is the next one in the zip64 field. */
static uint64_t wide_number(struct str header, size_t offset, struct str *zip64)
{
    uint64_t number = little_endian_at(header, offset, 4);
    if (number != UINT32_MAX || zip64->len < 8)
        return number;
    number = little_endian_at(*zip64, 0, 8);
    *zip64 = str_skip(*zip64, 8);
    return number;
}

static bool take_record(struct str *headers, struct zip_record *record)
{
    struct str header = *headers;
    size_t name_len = little_endian_at(header, 28, 2), extra_len = little_endian_at(header, 30, 2);
    size_t len = CENTRAL_HEADER_BYTES + name_len + extra_len + little_endian_at(header, 32, 2);
    if (!str_starts(header, "PK\1\2") || len > header.len)
        return false;
    struct str name = str_skip(header, CENTRAL_HEADER_BYTES);
    struct str zip64 = find_zip64_field(str_take(str_skip(name, name_len), extra_len));
    record->name = str_take(name, name_len);
    record->is_compressed = little_endian_at(header, 10, 2) != 0;
    record->crc = (uint32_t)little_endian_at(header, 16, 4);
    wide_number(header, 24, &zip64); /* the size before compression */
    record->size = wide_number(header, 20, &zip64);
    record->header_offset = wide_number(header, 42, &zip64);
    *headers = str_skip(header, len);
    return true;
}

bool zip_index_read(struct file_bytes *file, struct zip_index *index)
{
    struct central_directory directory;
    if (!find_end_record(file, &directory))
        return false;
    read_zip64_end_record(file, &directory);
    if (directory.offset > directory.end || directory.size != directory.end - directory.offset)
        return false;

    struct str headers = file_bytes_at(file, directory.offset, directory.size);
    for (uint64_t i = 0; i < directory.count; i++) {
        struct zip_record *record = LIST_NEW(&file->arena, &index->records);
        if (!take_record(&headers, record) || record->header_offset > directory.offset ||
            record->size > directory.offset - record->header_offset)
            return false;
    }
    return true;
}

static uint64_t data_offset(const struct zip_record *record, struct str header)
{
    return record->header_offset + header.len + little_endian_at(header, 26, 2) +
           little_endian_at(header, 28, 2);
}

struct str zip_record_read(struct file_bytes *file, const struct zip_record *record)
{
    struct str header = file_bytes_at(file, record->header_offset, LOCAL_HEADER_BYTES);
    return str_starts(header, ZIP_RECORD_MAGIC)
               ? file_bytes_at(file, data_offset(record, header), record->size)
               : STR_EMPTY;
}

bool zip_record_is_damaged(struct file_bytes *file, const struct zip_record *record)
{
    struct str header = file_bytes_at(file, record->header_offset, LOCAL_HEADER_BYTES);
    if (!str_starts(header, ZIP_RECORD_MAGIC))
        return header.len > 0;
    if (record->is_compressed || !record->crc) /* PyTorch can be told to compute none */
        return false;
    uLong crc = 0;
    for (uint64_t done = 0; done < record->size; done += MIB) {
        struct file_bytes part = {file->fd, file->size};
        struct str bytes =
            file_bytes_at(&part, data_offset(record, header) + done, MIN(record->size - done, MIB));
        crc = crc32(crc, (const Bytef *)bytes.ptr, (uInt)bytes.len);
        arena_free(&part.arena);
        if (!bytes.len)
            return false;
    }
    return crc != record->crc;
}
