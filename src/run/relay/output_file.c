#include "run/relay/output_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/safe_fs.h"
#include "run/relay/relay_shared.h"

static off_t job_offset(const struct output_file *file)
{
    off_t first = lseek(file->writers[0], 0, SEEK_CUR);
    off_t second = lseek(file->writers[1], 0, SEEK_CUR);
    return MAX(first, second);
}

void output_file_open(struct output_file *file, int fd, int other_fd)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct stat status = {0};
    fstat(fd, &status);
    *file = (struct output_file){
        .writers = {fd, other_fd},
        .reader = open(path, O_RDONLY | O_CLOEXEC),
        .appends = fcntl(fd, F_GETFL) & O_APPEND,
        .is_shared = status.st_uid != geteuid() || safe_others_can_write(&status),
    };
    file->written = job_offset(file);
    file->read_to = file->appends ? status.st_size : file->written;
}

/* The size is read first: whatever the job adds after that also moves its offset. */
static void find_new_output(struct output_file *file)
{
    struct stat status = {0};
    fstat(file->writers[0], &status);
    off_t written = job_offset(file);
    if (written == file->written && file->appends && file->read_to >= written)
        file->read_to = status.st_size;
    else if (written != file->written && written < file->read_to) /* truncated, or a seek */
        file->read_to = file->appends ? 0 : written;
    file->written = written;
    file->read_to = MAX(file->read_to, written - (off_t)OUTPUT_TAIL_BYTES);
}

struct str output_file_read(struct output_file *file, char *bytes, size_t size)
{
    find_new_output(file);
    size_t wanted = MIN(size, (size_t)MAX(file->written - file->read_to, 0));
    ssize_t got = wanted ? pread(file->reader, bytes, wanted, file->read_to) : 0;
    file->read_to += (off_t)wanted;
    return (struct str){bytes, (size_t)MAX(got, 0)};
}

void output_file_skip(struct output_file *file, size_t len)
{
    file->written = job_offset(file);
    file->read_to = MAX(file->read_to + (off_t)len, file->written);
}
