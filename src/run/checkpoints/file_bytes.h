/* Reads parts of a regular file. Nothing is mapped, since a job may cut the file at any time. */
#pragma once

#include "base/arena.h"

/* The most that is read of any one header, index or pickle. */
#define FILE_MAX_PART_BYTES (128 * MIB)

/* Release it with file_bytes_close(). */
struct file_bytes {
    int fd; /* -1 if it is not a regular file, or cannot be opened */
    uint64_t size;
    struct arena arena;
};

/* Follows links, and never opens a FIFO or a device. */
struct file_bytes file_bytes_open(const char *path);
void file_bytes_close(struct file_bytes *file);

/* The result lives until the file is closed. It is empty unless all `count` bytes can be read. */
struct str file_bytes_at(struct file_bytes *file, uint64_t offset, uint64_t count);

/* The offset of the first byte from `offset` on that has no block on the disk, or else the size. */
uint64_t file_bytes_next_hole(const struct file_bytes *file, uint64_t offset);

/* The number in `width` bytes, at most 8. Bytes past the end count as 0. */
static inline uint64_t little_endian_at(struct str bytes, size_t offset, size_t width)
{
    uint64_t number = 0;
    for (bytes = str_take(str_skip(bytes, offset), width); bytes.len;)
        number = number << 8 | (uint8_t)bytes.ptr[--bytes.len];
    return number;
}
