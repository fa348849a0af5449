#include "parse/input_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buf.h"
#include "parse/cuda/core_dump.h"
#include "parse/documents/document.h"
#include "parse/input/archive_reader.h"
#include "parse/input/decoder.h"

#define FILE_TYPE_SAMPLE_BYTES (8 * KIB)
#define BYTE_ORDER_MARK "\uFEFF"
#define MAX_COMPRESSIONS 2
#define MAX_NESTED_ARCHIVES 3

/* One open file. The counts cover all the archives in it, nested ones too. */
struct file {
    struct stream stream;
    const struct input_reader *reader;
    int fd;
    size_t log_count, entry_count;
};

/* The file itself, or a member of an archive in it. */
struct content {
    struct file *file;
    const char *name;
    unsigned archives;     /* how many contain it */
    unsigned compressions; /* how many layers have been undone */
};

static ssize_t produce_from_file(struct stream *stream, char *out, size_t size, struct error *error)
{
    const struct file *file = (struct file *)stream;
    ssize_t got = TEMP_FAILURE_RETRY(read(file->fd, out, size));
    if (got < 0)
        return fail_errno(error, "cannot read it");
    stream->totals->file_bytes += (size_t)got;
    file->reader->on_progress(file->reader->context, (size_t)got);
    return got;
}

/* NUL bytes are ignored: a log that lost its end in a power cut is full of them. */
static bool looks_binary(struct str sample)
{
    size_t controls = 0;
    size_t nuls = 0;
    for (size_t i = 0; i < sample.len; i++) {
        char c = sample.ptr[i];
        nuls += c == '\0';
        controls += c > 0 && c < ' ' && !is_one_of(c, "\a\b\t\n\v\f\r\033");
    }
    return controls > 2 && controls * 20 > sample.len - nuls;
}

static struct file_type detect_type(struct str start)
{
    for (const struct file_type *known = file_types; known->magic; known++)
        if (pattern_in(known->magic, start))
            return *known;
    if (looks_binary(str_take(start, FILE_TYPE_SAMPLE_BYTES)))
        return (struct file_type){FILE_BINARY, "it is a binary file, not a log"};
    return (struct file_type){FILE_TEXT, "text"};
}

/* A directory or an archive fails only if none of its files could be read. */
static int finish_dir(const struct input_reader *reader, const char *name, bool has_log,
                      size_t skipped, struct error *error)
{
    if (!has_log)
        return fail(error, "it contains no log that could be read");
    AUTO(arena_free) struct arena scratch = {0};
    if (skipped)
        evidence_add_unchecked(
            reader->evidence, arena_printf(&scratch, "%zu more in %s", skipped, name),
            "skipped as empty, hidden, source code or data; to read such a file, pass it by name",
            NULL);
    return 0;
}

/* Its tables are at its end, after what may be all of the GPU's memory. */
static int read_core_dump(struct content content, struct error *error)
{
    struct evidence *evidence = content.file->reader->evidence;
    struct stat status;
    if (content.archives || content.compressions || fstat(content.file->fd, &status) < 0 ||
        !S_ISREG(status.st_mode))
        return fail(error, "it is a CUDA core dump; save it as a plain file, and pass its name");
    if (evidence->kernel_faults.count == EVIDENCE_MAX_KERNEL_FAULTS)
        return fail(error, "only %d CUDA core dumps are read", EVIDENCE_MAX_KERNEL_FAULTS);
    struct kernel_fault fault = {.input = arena_copy(&evidence->arena, str_of(content.name))};
    if (core_dump_read(content.file->fd, &fault, &evidence->arena, error) < 0)
        return -1;
    *LIST_NEW(&evidence->arena, &evidence->kernel_faults) = fault;
    evidence->input_count++;
    return 0;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_COMPRESSIONS and MAX_NESTED_ARCHIVES bound it */
static int read_content(struct content content, struct stream *stream, struct error *error);

static int read_decoded(struct content content, struct stream *stream, struct file_type type,
                        struct error *error)
{
    struct decoder decoder = {0};
    if (decoder_open(&decoder, stream, type, error) < 0)
        return -1;
    int status = read_content(content, &decoder.output, error);
    decoder_close(&decoder);
    return status;
}

static int read_compressed(struct content content, struct stream *stream, struct file_type type,
                           struct error *error)
{
    AUTO(archive_reader_close) struct archive_reader archive = {0};
    if (archive_reader_open(&archive, stream, type, error) < 0 ||
        archive_reader_next(&archive, error) < 0)
        return -1;
    return read_content(content, &archive.output, error);
}

/* Appends the parts of a member's path to `name`. Returns their number, or 0 to skip the member. */
static size_t add_member_path(struct buf *name, struct str path)
{
    size_t parts = 0;
    while (path.len) {
        struct str part = str_split(&path, '/');
        if (part.len == 0 || str_is(part, ".") || str_is(part, ".."))
            continue;
        if (logs_skip_name(part))
            return 0;
        buf_putc(name, '/');
        buf_add(name, part);
        parts++;
    }
    return parts;
}

/* Returns 1 if it read the current member, 0 if it skipped it, and -1 if that member failed. */
static int read_member(struct content parent, struct archive_reader *archive, struct buf *name,
                       struct error *error)
{
    buf_puts(name, parent.name);
    size_t depth = add_member_path(name, str_of(archive->member_name));
    buf_putc(name, '\0');
    if (depth == 0 || !archive->member_has_data)
        return 0;
    parent.file->log_count++;
    if (depth > LOGS_MAX_DEPTH)
        return fail(error, LOGS_TOO_DEEP);
    if (stream_peek(&archive->output, 1, error) < 0)
        return -1;
    if (archive->output.ahead.len == 0)
        return 0; /* a zip written to a pipe has no sizes in its headers */

    struct content member = {
        .file = parent.file, .name = name->ptr, .archives = parent.archives + 1};
    return read_content(member, &archive->output, error) < 0 ? -1 : 1;
}

static int read_archive(struct content content, struct stream *stream, struct file_type type,
                        struct error *error)
{
    struct file *file = content.file;
    if (content.archives == MAX_NESTED_ARCHIVES)
        return fail(error, "archives are nested more than %d deep; unpack them first",
                    MAX_NESTED_ARCHIVES);
    AUTO(archive_reader_close) struct archive_reader archive = {0};
    if (archive_reader_open(&archive, stream, type, error) < 0)
        return -1;

    bool has_log = false;
    size_t skipped = 0;
    int status;
    while ((status = archive_reader_next(&archive, error)) > 0) {
        AUTO(buf_free) struct buf name = {0};
        int result = read_member(content, &archive, &name, error);
        if (archive.is_broken)
            return fail(error, "%s", archive.output.error.text);
        if (stream_check_totals(stream->totals, error) < 0 ||
            logs_check_count(file->log_count, ++file->entry_count, error) < 0)
            return -1;
        if (result < 0)
            file->reader->on_failure(file->reader->context, name.ptr, error->text);
        has_log |= result > 0;
        skipped += result == 0 && !archive.member_is_dir;
    }

    /* The checksum of a compressed archive comes after the archive's end. */
    while (status == 0 && (status = stream_peek(stream, 1, error)) == 0 && stream->ahead.len)
        stream_skip(stream, stream->ahead.len);
    return status < 0 ? -1 : finish_dir(file->reader, content.name, has_log, skipped, error);
}

static int read_document(struct content content, struct stream *stream, struct file_type type,
                         struct error *error)
{
    struct evidence *evidence = content.file->reader->evidence;
    AUTO(buf_free) struct buf lines = {0};
    int result = document_read(evidence, stream, type.kind, content.name, &lines, error);
    if (lines.len)
        scan_text(evidence, buf_str(&lines), content.name);
    return result;
}

static int read_content(struct content content, struct stream *stream, struct error *error)
{
    if (stream_peek(stream, FILE_TYPE_SAMPLE_BYTES, error) < 0)
        return -1;
    if (str_starts(stream->ahead, BYTE_ORDER_MARK))
        stream_skip(stream, strlen(BYTE_ORDER_MARK));

    struct file_type type = detect_type(stream->ahead);
    bool is_compressed = type.kind == FILE_GZIP || type.kind == FILE_ZSTD || type.kind == FILE_XZ ||
                         type.kind == FILE_BZIP2;
    if (is_compressed && ++content.compressions > MAX_COMPRESSIONS)
        return fail(error, "it is compressed more than twice; decompress it first");
    switch (type.kind) {
    case FILE_TEXT:
        return scanner_read(content.file->reader->scanner, stream, content.name, error);
    case FILE_WIDE_TEXT:
    case FILE_GZIP:
        return read_decoded(content, stream, type, error);
    case FILE_CUDA_CORE:
        return read_core_dump(content, error);
    case FILE_BINARY:
        return fail(error, "%s", type.name);
    case FILE_PICKLE:
    case FILE_JSON:
        return read_document(content, stream, type, error);
    case FILE_TAR:
    case FILE_ZIP:
        return read_archive(content, stream, type, error);
    default:
        return read_compressed(content, stream, type, error);
    }
}
/* NOLINTEND(misc-no-recursion) */

int input_read_fd(const struct input_reader *reader, int fd, const char *name, struct error *error)
{
    struct stream_totals totals = {0};
    struct file file = {
        .stream = {.produce = produce_from_file, .totals = &totals}, .reader = reader, .fd = fd};
    return read_content((struct content){.file = &file, .name = name}, &file.stream, error);
}

int input_read_file(const struct input_reader *reader, const char *path, struct error *error)
{
    AUTO(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? fail_errno(error, "cannot open it") : input_read_fd(reader, fd, path, error);
}

int input_read_dir(const struct input_reader *reader, const char *path, const struct log_list *list,
                   struct error *error)
{
    bool has_log = false;
    LIST_EACH(file, list->files) {
        if (file->problem)
            reader->on_failure(reader->context, file->path, file->problem);
        else if (input_read_file(reader, file->path, error) < 0)
            reader->on_failure(reader->context, file->path, error->text);
        else
            has_log = true;
    }
    return finish_dir(reader, path, has_log, list->skipped, error);
}
