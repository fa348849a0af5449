#include "blackbox/run_records.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"

#include "model/secrets.h"
#include "os/safe_fs.h"
#include "os/sysroot.h"

#define KEPT_RUNS 200 /* of each `enum run_class` */
#define MAX_FILES_READ ((size_t)10 * KEPT_RUNS)

#define MAX_FILE_BYTES (512 * KIB)
#define SUFFIX ".run"

int runs_open_dir(const struct box_options *box, struct error *error)
{
    AUTO(arena_free) struct arena scratch = {0};
    AUTO(close_fd) int box_fd = safe_make_dir(box->dir, box->is_shared ? 0755 : 0700, error);
    int fd = box_fd < 0
                 ? -1
                 : safe_make_dir(arena_printf(&scratch, "%s/" RUNS_DIR, box->dir), 0700, error);
    if (fd >= 0)
        fchmod(fd, 0700);
    return fd;
}

const char *run_file_name(const struct run *run, struct arena *arena)
{
    return arena_printf(arena, "%015.3f-%d" SUFFIX, run->started.wall_s, run->pid);
}

int run_save(int dir_fd, const char *name, struct str encoded, struct error *error)
{
    return safe_replace(dir_fd, name, encoded, (struct file_options){0600, .is_durable = true},
                        error);
}

int run_lock(int dir_fd, const char *name)
{
    AUTO(arena_free) struct arena scratch = {0};
    int fd = safe_open_own(dir_fd, arena_printf(&scratch, "%s" STACKS_SUFFIX, name), 0600,
                           &(struct error){0});
    if (fd >= 0)
        flock(fd, LOCK_EX); /* a reader holds it only briefly */
    return fd;
}

void run_unlock(int dir_fd, const char *name)
{
    AUTO(arena_free) struct arena scratch = {0};
    unlinkat(dir_fd, arena_printf(&scratch, "%s" STACKS_SUFFIX, name), 0);
}

/* The run files in a directory, oldest first. */
struct run_files {
    struct arena arena;
    int dir_fd;
    LIST(const char) names;
};

static void run_files_free(struct run_files *files)
{
    close_fd(&files->dir_fd);
    arena_free(&files->arena);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Takes over the descriptor, which may be -1. */
static struct run_files list_files(int dir_fd)
{
    struct run_files files = {.dir_fd = dir_fd};
    AUTO(close_dir) DIR *dir = fdopendir(openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    for (const char *name; (name = next_name(dir));)
        if (is_digit(name[0]) && strstr(name, SUFFIX))
            LIST_APPEND(&files.arena, &files.names, arena_copy(&files.arena, str_of(name)));
    LIST_SORT(files.names, compare_names);
    return files;
}

enum lock_state {
    LOCK_STATE_UNKNOWN,
    LOCK_STATE_HELD,
    LOCK_STATE_STALE, /* the run was killed before it could remove its lock */
};

/* The name of a run's record, from the name of any of its files. */
static const char *record_name(struct arena *arena, const char *name)
{
    return arena_printf(arena, "%.*s" SUFFIX, (int)(strstr(name, SUFFIX) - name), name);
}

static enum lock_state lock_state_of(int dir_fd, const char *name)
{
    AUTO(arena_free) struct arena scratch = {0};
    const char *stacks = arena_printf(&scratch, "%s" STACKS_SUFFIX, record_name(&scratch, name));
    AUTO(close_fd) int fd = safe_open_regular(dir_fd, stacks);
    if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0)
        return LOCK_STATE_STALE;
    return fd >= 0 && errno == EWOULDBLOCK ? LOCK_STATE_HELD : LOCK_STATE_UNKNOWN;
}

/* Release 0.1 stored arguments and output unmasked, and no digest. */
static void mask_old_record(struct run *run, struct arena *arena)
{
    run_set_command(run, str_of(run->command), arena);
    run->output = secrets_mask(NULL, str_of(run->output), arena);
    run->title = secrets_mask(NULL, str_of(run->title), arena);
}

static bool read_record(int dir_fd, const char *name, size_t max_bytes, struct arena *arena,
                        struct run *run)
{
    AUTO(free_pointer) char *bytes = must_realloc(NULL, max_bytes);
    AUTO(close_fd) int fd = str_ends(str_of(name), SUFFIX) ? safe_open_regular(dir_fd, name) : -1;
    ssize_t len = fd < 0 ? -1 : pread(fd, bytes, max_bytes, 0);
    return len > 0 && run_decode((struct str){bytes, (size_t)len}, arena, run);
}

static struct run_files list_files_in_box(const char *box_dir)
{
    AUTO(arena_free) struct arena scratch = {0};
    return list_files(
        open(arena_printf(&scratch, "%s/" RUNS_DIR, box_dir), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

/* One process runs all the attempts. */
static void link_attempt(const struct run_list *list, struct run *run)
{
    struct run *before =
        run->attempt == 1
            ? NULL
            : LIST_FIND_LAST(other, list->runs,
                             other->pid == run->pid && other->started.boot == run->started.boot);
    if (!before || before->attempt >= run->attempt)
        return;
    before->was_retried = true;
    run->attempt_before = before;
}

static bool load_run(int dir_fd, const char *name, struct arena *arena, struct run *run)
{
    if (!read_record(dir_fd, name, MAX_FILE_BYTES, arena, run))
        return false;
    if (!run->command_digest)
        mask_old_record(run, arena);
    return true;
}

void runs_load(const char *box_dir, struct arena *arena, struct run_list *list)
{
    AUTO(run_files_free) struct run_files files = list_files_in_box(box_dir);
    for (size_t i = files.names.count - MIN(files.names.count, MAX_FILES_READ);
         i < files.names.count; i++) {
        const char *name = files.names.items[i];
        struct run run;
        if (!load_run(files.dir_fd, name, arena, &run))
            continue;
        enum lock_state lock =
            run.has_ended ? LOCK_STATE_UNKNOWN : lock_state_of(files.dir_fd, name);
        run.was_killed = lock == LOCK_STATE_STALE;
        run.is_alive = lock == LOCK_STATE_HELD;
        link_attempt(list, &run);
        *LIST_NEW(arena, &list->runs) = run;
    }
}

void runs_load_alive(const char *box_dir, struct arena *arena, struct run_list *list)
{
    AUTO(run_files_free) struct run_files files = list_files_in_box(box_dir);
    LIST_EACH(name, files.names) {
        struct run run;
        if (str_ends(str_of(name), STACKS_SUFFIX) &&
            lock_state_of(files.dir_fd, name) == LOCK_STATE_HELD &&
            load_run(files.dir_fd, record_name(arena, name), arena, &run))
            *LIST_NEW(arena, &list->runs) = run;
    }
}

static void rewrite_masked(int dir_fd, const char *name)
{
    AUTO(arena_free) struct arena scratch = {0};
    AUTO(buf_free) struct buf encoded = {0};
    struct run run;
    if (!read_record(dir_fd, name, MAX_FILE_BYTES, &scratch, &run))
        return;
    mask_old_record(&run, &scratch);
    run_encode(&run, &encoded);
    run_save(dir_fd, name, buf_str(&encoded), &(struct error){0});
}

enum run_class {
    RUN_CLASS_OTHER,
    RUN_CLASS_JOB_FAILED,
    RUN_CLASS_MACHINE_FAILED,
    RUN_CLASS_COUNT,
};

static enum run_class class_of_run(const struct run *run)
{
    if (!run->has_ended || (run->verdict && finding_class_named(str_of(run->verdict)) != CLASS_JOB))
        return RUN_CLASS_MACHINE_FAILED;
    return run->status > 0 ? RUN_CLASS_JOB_FAILED : RUN_CLASS_OTHER;
}

void runs_prune(const char *box_dir)
{
    AUTO(arena_free) struct arena scratch = {0};
    const char *path = arena_printf(&scratch, "%s/" RUNS_DIR, box_dir);
    if (access(path, F_OK) < 0)
        return;
    AUTO(run_files_free)
    struct run_files files = list_files(safe_make_dir(path, 0700, &(struct error){0}));
    /* After the clock was set back the latest runs sort first, so those dated in the future are
     * counted apart. */
    size_t newer[2][RUN_CLASS_COUNT] = {0};
    double now_s = clock_read_s(CLOCK_REALTIME);
    for (size_t i = files.names.count; i-- > 0;) {
        const char *name = files.names.items[i];
        const char *record = record_name(&scratch, name);
        struct run run;
        bool is_read = read_record(files.dir_fd, record, ENTRY_MAX_BYTES, &scratch, &run);
        size_t *count = &newer[str_number(str_of(name)) > now_s]
                              [is_read ? class_of_run(&run) : RUN_CLASS_OTHER];
        bool is_record = strcmp(name, record) == 0;
        bool is_old = is_read && !run.command_digest;
        if (*count >= KEPT_RUNS || is_old) {
            if (lock_state_of(files.dir_fd, name) == LOCK_STATE_HELD)
                continue;
            if (*count >= KEPT_RUNS || str_ends(str_of(name), TEMP_SUFFIX))
                unlinkat(files.dir_fd, name, 0);
            else if (is_record)
                rewrite_masked(files.dir_fd, name);
        }
        *count += is_record;
    }
}
