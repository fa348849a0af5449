#include "run/checkpoints/file_bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/safe_fs.h"

struct file_bytes file_bytes_open(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return (struct file_bytes){.fd = -1};
    return (struct file_bytes){.fd = safe_open_target(path, O_RDONLY | O_NONBLOCK, ANY_OWNER),
                               .size = (uint64_t)status.st_size};
}

void file_bytes_close(struct file_bytes *file)
{
    close_fd(&file->fd);
    arena_free(&file->arena);
}

struct str file_bytes_at(struct file_bytes *file, uint64_t offset, uint64_t count)
{
    if (file->fd < 0 || offset > file->size ||
        count > MIN(file->size - offset, FILE_MAX_PART_BYTES))
        return STR_EMPTY;
    char *bytes = arena_alloc(&file->arena, count + 1);
    for (size_t done = 0; done < count;) {
        ssize_t got = pread(file->fd, bytes + done, count - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EINTR)
            return STR_EMPTY;
    }
    return (struct str){bytes, count};
}

uint64_t file_bytes_next_hole(const struct file_bytes *file, uint64_t offset)
{
    off_t hole = lseek(file->fd, (off_t)offset, SEEK_HOLE);
    return hole < 0 ? file->size : (uint64_t)hole;
}
