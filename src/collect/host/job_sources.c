#include "collect/host/job_sources.h"

#define XXH_INLINE_ALL
#include <inttypes.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/clock.h"
#include "model/job.h"
#include "os/helper.h"
#include "os/helper_child.h"
#include "os/paths.h"
#include "os/program.h"
#include "os/sysroot.h"

/* A job's directory may hold a data set, so the search is bounded, and takes the top first. */
#define MAX_FILES 256
#define MAX_DIRS 64
#define MAX_NAMES_IN_DIR 500
#define MAX_IMPORTS 256
#define GIT_TIMEOUT_S 10.0

struct source_scan {
    struct arena arena;
    LIST(const char) dirs, files, variables, imports;
};

static void send_part(enum part_kind kind, const char *name, const char *value)
{
    CHILD_QUEUE(part_record, .kind = (int)kind, .name = str_of(name), .value = str_of(value));
}

static void send_names_in(struct source_scan *scan, struct str text)
{
    struct match match;
    for (size_t at = 0; pattern_find(patterns[PATTERN_VARIABLE_IN_SOURCE], text, at, &match);
         at = match.end) {
        const char *name = arena_copy(&scan->arena, match_get(&match, "name"));
        if (getenv(name) && !LIST_ANY(known, scan->variables, strcmp(known, name) == 0))
            send_part(PART_VARIABLE, LIST_APPEND(&scan->arena, &scan->variables, name), "");
    }
    for (size_t at = 0; scan->imports.count < MAX_IMPORTS &&
                        pattern_find(patterns[PATTERN_IMPORT_IN_SOURCE], text, at, &match);
         at = match.end) {
        const char *name = arena_copy(&scan->arena, match_get(&match, "name"));
        if (!LIST_ANY(known, scan->imports, strcmp(known, name) == 0))
            send_part(PART_IMPORT, LIST_APPEND(&scan->arena, &scan->imports, name), "");
    }
}

static void send_file(struct source_scan *scan, const char *path)
{
    path += str_starts(str_of(path), "./") ? strlen("./") : 0;
    if (scan->files.count == MAX_FILES || LIST_ANY(known, scan->files, strcmp(known, path) == 0))
        return;
    AUTO(buf_free) struct buf buf = {0};
    child_announce(path);
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode)) /* a pipe's content is the job's */
        return;
    struct str text = file_read_plain(&buf, path);
    if (!text.len)
        return;
    uint32_t hash = (uint32_t)XXH3_64bits(text.ptr, text.len);
    send_part(PART_FILE, LIST_APPEND(&scan->arena, &scan->files, path),
              arena_printf(&scan->arena, "%08" PRIx32, hash));
    send_names_in(scan, text);
}

static void read_dir(struct source_scan *scan, const char *path)
{
    child_announce(path);
    if (access(arena_printf(&scan->arena, "%s/pyvenv.cfg", path), F_OK) == 0)
        return;
    AUTO(close_dir) DIR *dir = opendir(path);
    const char *name;
    for (size_t seen = 0; seen < MAX_NAMES_IN_DIR && (name = next_name(dir)); seen++) {
        const char *inside = arena_printf(&scan->arena, "%s/%s", path, name);
        struct stat status;
        if (pattern_in(patterns[PATTERN_SOURCE_FILE], str_of(name)))
            send_file(scan, inside);
        else if (scan->dirs.count < MAX_DIRS && !strchr(name, '.') &&
                 !pattern_in(patterns[PATTERN_SKIPPED_DIRECTORY], str_of(name)) &&
                 lstat(inside, &status) == 0 && S_ISDIR(status.st_mode))
            LIST_APPEND(&scan->arena, &scan->dirs, inside);
    }
}

static const char *script_dir(struct arena *arena, char *const *argv)
{
    while (*argv && !(is_script_name(*argv) && access(*argv, F_OK) == 0))
        argv++;
    const char *dir = *argv ? path_parent(arena, *argv) : "";
    return dir[0] ? dir : ".";
}

void job_sources_send(char *const *argv)
{
    struct source_scan scan = {0};
    for (char *const *word = argv; *word; word++) {
        const char *path = strchr(*word, '=') ? strchr(*word, '=') + 1 : *word;
        if (pattern_in(patterns[PATTERN_SOURCE_FILE], str_of(path)) ||
            pattern_in(patterns[PATTERN_CONFIGURATION_FILE], str_of(path)))
            send_file(&scan, path);
    }
    const char *beside = script_dir(&scan.arena, argv);
    LIST_APPEND(&scan.arena, &scan.dirs, beside);
    if (strcmp(beside, ".") != 0)
        LIST_APPEND(&scan.arena, &scan.dirs, ".");
    for (size_t i = 0; i < scan.dirs.count; i++)
        read_dir(&scan, scan.dirs.items[i]);
    arena_free(&scan.arena);
}

/* What it prints, or nothing. As a helper, git ends when this process does. */
static const char *ask_git(struct arena *arena, const char *const *argv)
{
    AUTO(helper_abandon) struct helper git = {0};
    if (helper_start_program(&git, argv))
        helper_receive_all(&git, clock_deadline_s(GIT_TIMEOUT_S), 4 * KIB);
    return arena_copy(arena, str_trim(buf_str(&git.inbox)));
}

void job_commit_send(char *const *argv)
{
    AUTO(arena_free) struct arena arena = {0};
    const char *dir = script_dir(&arena, argv);
    child_announce("git");
    const char *commit = ask_git(&arena, ARGV("git", "-C", dir, "rev-parse", "--verify", "HEAD"));
    if (!commit[0])
        return;
    send_part(PART_COMMIT, dir, commit);
    child_flush();

    setenv("GIT_OPTIONAL_LOCKS", "0", 1); /* the job may run git too */
    const char *status = ask_git(&arena, ARGV("git", "-C", dir, "-c", "core.fsmonitor=", "status",
                                              "--porcelain", "--branch", "--untracked-files=no"));
    if (status[0]) /* the first line is the branch */
        send_part(PART_EDITED, "", strchr(status, '\n') ? "yes" : "no");
}
