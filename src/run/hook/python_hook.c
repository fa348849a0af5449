#include "run/hook/python_hook.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/pattern.h"
#include "blackbox/run_records.h"
#include "os/fd.h"
#include "os/program.h"
#include "os/safe_fs.h"
#include "os/sysroot.h"

#define HOOK_DIR "python"
#define MAX_SCRIPTS 16
#define MAX_WORDS 4000
#define MAX_SCRIPT_BYTES (256 * KIB)

/* From the build: the name and then the text of each Python file here, up to a NULL. */
extern const char *const hook_files[];

/* What the command, and the shell scripts that it names, do about Python. */
struct command_scan {
    struct arena *arena;
    LIST(const char) scripts; /* their texts, each once */
    size_t word_count;
    bool runs_python, tests_python_path;
};

/* Empty unless it is a plain file. */
static struct str read_start(const char *path, size_t max_bytes, struct buf *buf)
{
    AUTO(close_fd) int fd = -1;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    buf->len = 0;
    fd_read(fd, buf, max_bytes);
    return buf_str(buf);
}

static bool is_python_program(const char *path)
{
    static struct pattern name = {.source = "^python[\\d.]*t?$"};
    static struct pattern first_line = {.source = "\\A#![^\\n]*python"};
    AUTO(buf_free) struct buf buf = {0};
    return pattern_in(&name, path_name(str_of(path))) ||
           pattern_in(&first_line, read_start(path, 1, &buf));
}

static void add_if_script(struct command_scan *scan, const char *path)
{
    static struct pattern name = {.source = "(?:\\.(?:ba)?sh|\\.env|activate)$"};
    static struct pattern first_line = {.source = "\\A#![^\\n]*sh\\b"};
    AUTO(buf_free) struct buf buf = {0};
    if (scan->scripts.count == MAX_SCRIPTS ||
        (!pattern_in(&name, str_of(path)) && !pattern_in(&first_line, read_start(path, 1, &buf))))
        return;
    struct str text = read_start(path, MAX_SCRIPT_BYTES, &buf);
    LIST_EACH(known, scan->scripts)
        if (str_is(text, known))
            return;
    LIST_APPEND(scan->arena, &scan->scripts, arena_copy(scan->arena, text));
}

/* The hook can undo its part in a plain assignment, but not in a default or a test. A word that
 * follows a variable, as in "$HERE/env.sh", is looked for in the current directory. */
static void scan_text(struct command_scan *scan, struct str text)
{
    static struct pattern test = {
        .source = "(?m)^ *#.*(*SKIP)(*F)|\\{PYTHONPATH[^}]|PYTHONPATH(?!=)(?<![$\\{]PYTHONPATH)"
                  "|(?<![\\w=:\"$\\{])\"?\\$\\{?PYTHONPATH"};
    static struct pattern word = {.source = "(?m)^ *#.*(*SKIP)(*F)|\\$\\w+(*SKIP)(*F)|"
                                            "(?:(?<=[\\w})\"])/)?(?<word>[\\w./][\\w./+-]*)"};
    static struct pattern python = {
        .source = "(?:^|/)(?:python[\\d.]*t?|torchrun|accelerate|deepspeed)$|\\.py$"};
    scan->tests_python_path |= pattern_in(&test, text);
    struct match match;
    for (size_t from = 0; scan->word_count++ < MAX_WORDS && pattern_find(&word, text, from, &match);
         from = match.end) {
        const char *name = arena_copy(scan->arena, match_get(&match, "word"));
        scan->runs_python |= pattern_in(&python, str_of(name));
        if (strpbrk(name, "./"))
            add_if_script(scan, name);
    }
}

static bool is_safe_and_useful(char *const *argv, struct arena *arena)
{
    static struct pattern isolated = {.source = "^-[bBdOqsuv]*[EIS]"};
    const char *program = program_resolve(arena, argv[0]);
    if (is_python_program(program))
        return !argv[1] || !pattern_in(&isolated, str_of(argv[1]));

    struct command_scan scan = {arena};
    add_if_script(&scan, program);
    for (char *const *word = argv + 1; *word && word - argv < MAX_SCRIPTS; word++) {
        scan.runs_python |= is_python_program(program_resolve(arena, *word));
        if (!strpbrk(*word, "./"))
            add_if_script(&scan, *word);
    }
    for (char *const *word = argv + 1; *word; word++)
        scan_text(&scan, str_of(*word));
    for (size_t i = 0; i < scan.scripts.count; i++)
        scan_text(&scan, str_of(scan.scripts.items[i]));
    return scan.runs_python && (!scan.tests_python_path || env_get("PYTHONPATH").len);
}

/* The hook is never removed, because a job's processes may start at any time. */
static bool install(const char *dir, const char *name, const char *source, struct arena *arena)
{
    AUTO(buf_free) struct buf buf = {0};
    struct error ignored;
    AUTO(close_fd) int dir_fd = safe_make_dir(dir, 0700, &ignored);
    const char *temp_name = arena_printf(arena, "%d", getpid());
    struct str present = read_start(arena_printf(arena, "%s/%s", dir, name), SIZE_MAX, &buf);
    return dir_fd >= 0 && (str_is(present, source) ||
                           (run_save(dir_fd, temp_name, str_of(source), &ignored) == 0 &&
                            renameat(dir_fd, temp_name, dir_fd, name) == 0));
}

struct assignments python_hook_prepare(char *const *argv, const char *runs_dir,
                                       const char *run_name, struct arena *arena)
{
    struct assignments set = {0};
    AUTO(free_pointer) char *dir = realpath(runs_dir, NULL);
    if (!dir || strchr(dir, ':') || !is_safe_and_useful(argv, arena))
        return set;
    const char *hook = arena_printf(arena, "%s/" HOOK_DIR, dir);
    for (const char *const *file = hook_files; *file; file += 2)
        if (!install(hook, file[0], file[1], arena))
            return set;

    /* The trailing slash tells the hook that PYTHONPATH was not set. */
    struct str path = env_get("PYTHONPATH");
    set.is_seen_by_scripts = !path.len && !is_python_program(program_resolve(arena, argv[0]));
    LIST_APPEND(arena, &set.list,
                arena_printf(arena, "PYTHONPATH=%s%s%s", hook, path.len ? ":" : "/", path.ptr));
    LIST_APPEND(arena, &set.list,
                arena_printf(arena, "GPUWHY_STACKS=%s/%s" STACKS_SUFFIX, dir, run_name));
    if (root_number("/proc/sys/kernel/yama/ptrace_scope") == 1 &&
        program_find_in_path(arena, "py-spy"))
        LIST_APPEND(arena, &set.list, arena_printf(arena, "GPUWHY_TRACER=%d", getppid()));
    return set;
}
