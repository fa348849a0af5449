/* Masks the files under /proc/PID. Only the processes that the report is about keep their names. */
#include "capture/masker.h"
#include "capture/variables.h"
#include "collect/backends/backend_table.h"
#include "model/secrets.h"
#include "os/helper.h"

/* The later fields of /proc/PID/stat are addresses. */
#define STAT_FIELDS_AFTER_NAME 22

static bool is_known_by_name(struct str name)
{
    ARRAY_EACH(backend, gpu_backends)
        if ((*backend)->persistence_daemon && str_starts(name, (*backend)->persistence_daemon))
            return true;
    return str_is(name, "kthreadd") || str_starts(name, HELPER_NAME_PREFIX);
}

static void mask_name(struct masker *masker, struct str name, struct buf *out)
{
    if (is_known_by_name(name) || machine_process(masker->machine, masker->pid))
        mask_prose(masker, name, out);
    else
        buf_puts(out, "other");
}

void mask_status(struct masker *masker, struct str text, struct buf *out)
{
    static struct pattern needed = {
        .source = "^(?:State|PPid|Uid|Threads|Vm\\w+|Rss\\w+|SigPnd|ShdPnd|voluntary_\\w+):"};
    while (text.len) {
        struct str line = str_split(&text, '\n');
        if (str_starts(line, "Name:")) {
            buf_puts(out, "Name:\t");
            mask_name(masker, str_trim(str_skip(line, strlen("Name:"))), out);
            buf_putc(out, '\n');
        } else if (pattern_in(&needed, line) || !masker->pid) { /* our own groups give access */
            buf_printf(out, "%.*s\n", STR_ARG(line));
        }
    }
}

void mask_stat(struct masker *masker, struct str text, struct buf *out)
{
    const char *name_end = memrchr(text.ptr, ')', text.len);
    if (!name_end)
        return;
    struct str fields = str_skip(text, (size_t)(name_end - text.ptr) + strlen(") "));
    buf_printf(out, "%d (-)", masker->pid);
    for (int count = 0; fields.len && count < STAT_FIELDS_AFTER_NAME; count++) {
        buf_putc(out, ' ');
        buf_add(out, str_split(&fields, ' '));
    }
}

/* Keeps the names of programs, scripts and options, and plain numbers, but no directory. */
void mask_command_line(struct masker *masker, struct str text, struct buf *out)
{
    static const char *const kinds[] = {"multiprocessing.spawn", "ipykernel", "colab_kernel"};
    struct arena *arena = &masker->mask.arena;
    AUTO(buf_free) struct buf command = {0};
    struct str rest = str_take(text, 4 * KIB);
    struct str first = str_split(&rest, '\0');
    /* A title has all the words in it. Otherwise a space is part of the program's path. */
    bool is_path = str_starts(first, "/") && !str_has(first, " -") && rest.len && rest.ptr[0];
    buf_add(&command, is_path ? path_name(first) : first);
    while (rest.len) {
        buf_putc(&command, ' ');
        buf_add_shell_word(&command, arena_copy(arena, str_split(&rest, '\0')));
    }

    const char *masked = secrets_mask_command(buf_str(&command), arena);
    for (struct str words = str_of(masked); words.len; buf_putc(out, words.len ? ' ' : '\n')) {
        struct str word = str_split(&words, ' ');
        const char *equals = memchr(word.ptr, '=', word.len);
        size_t name_len = equals && str_has(word, "/") ? (size_t)(equals - word.ptr) + 1 : 0;
        mask_prose(masker, path_name(str_take(word, name_len)), out);
        mask_prose(masker, path_name(str_skip(word, name_len)), out);
    }
    ARRAY_EACH(kind, kinds)
        if (str_has(text, *kind) && !str_has(buf_str(out), *kind))
            buf_printf(out, "%s\n", *kind);
}

void mask_environment(struct masker *masker, struct str text, struct buf *out)
{
    static const char run_id[] = "TORCHELASTIC_RUN_ID=";
    while (text.len) {
        struct str variable = str_split(&text, '\0');
        if (variable_is_captured(variable)) {
            mask_known_names(masker, variable, out);
            buf_putc(out, '\0');
        } else if (str_starts(variable, run_id) && variable.len > strlen(run_id)) {
            buf_puts(out, run_id);
            mask_word(masker, variable, out);
            buf_putc(out, '\0');
        }
    }
}

/* Also those of GPUs that no backend knows yet. */
static bool is_gpu_file(struct str path)
{
    static struct pattern device = {
        .source = "^/dev/(?:nv[\\w-]+|kfd|dxg|(?:dri|accel|vfio|nvidia-caps|nvgpu)/[\\w/-]+)\\z"};
    return pattern_in(&device, path);
}

void mask_open_file(struct masker *masker, struct str text, struct buf *out)
{
    (void)masker;
    if (is_gpu_file(text))
        buf_add(out, text);
}

void mask_mappings(struct masker *masker, struct str text, struct buf *out)
{
    (void)masker;
    while (text.len) {
        struct str line = str_split(&text, '\n');
        const char *slash = memchr(line.ptr, '/', line.len);
        struct str path = slash ? str_skip(line, (size_t)(slash - line.ptr)) : STR_EMPTY;
        if (is_gpu_file(path))
            buf_printf(out, "0-0 rw-s 0 00:00 0 %.*s\n", STR_ARG(path));
    }
}
