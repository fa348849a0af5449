#include "blackbox/run_records.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "blackbox/run_speed.h"
#include "model/secrets.h"
#include "os/safe_fs.h"
#include "os/sysroot.h"

#define KEPT_RUNS 200 /* of each `enum run_class` */
#define MAX_FILES_READ ((size_t)10 * KEPT_RUNS)
#define PIECE_BYTES 1000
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

static void append(void *out, struct entry *entry)
{
    entry_encode(entry, 0, out);
}

static void send_in_pieces(struct sink sink, struct boot_time at, enum entry_type type,
                           struct str text)
{
    for (struct str rest = text; rest.len; rest = str_skip(rest, PIECE_BYTES)) {
        struct entry entry;
        ENTRY_MAKE(&entry, at, run_text_entry, .piece = str_take(rest, PIECE_BYTES));
        entry.record.type = type;
        sink_give(sink, &entry);
    }
}

static void send_kernel_fault(struct sink sink, struct boot_time at,
                              const struct kernel_fault *fault)
{
    SINK_SEND(sink, at, run_kernel_entry, .exception = fault->exception, .device = fault->device,
              .is_in_backward = fault->is_in_backward, .unread = str_or_empty(fault->unread),
              .kernel = str_take(str_or_empty(fault->kernel), PIECE_BYTES / 4),
              .source = str_or_empty(fault->source));
    for (int i = 0; i < MAX_LAUNCH_FRAMES && fault->launch[i]; i++)
        SINK_SEND(sink, at, run_launch_entry, .depth = i, .place = str_of(fault->launch[i]));
}

void run_encode(const struct run *run, struct buf *out)
{
    struct sink sink = {append, out};
    SINK_SEND(sink, run->started, run_entry, .pid = run->pid, .duration_s = run->duration_s,
              .status = run->has_ended ? (double)run->status : NAN,
              .saw_oom_kill = run->saw_oom_kill, .label = str_or_empty(run->label),
              .progress = str_or_empty(run->progress), .verdict = str_or_empty(run->verdict),
              .title = str_or_empty(run->title), .command_digest = (int)run->command_digest,
              .settings = str_or_empty(run->settings), .had_enough_ram = run->had_enough_ram);
    SINK_SEND(sink, run->started, run_dir_entry, .path = str_or_empty(run->dir),
              .debug = (int)run->debug, .setup_bytes = (int)run->setup.len);
    SINK_SEND(sink, run->started, run_place_entry, .host = str_or_empty(run->host),
              .machine = str_or_empty(run->machine), .launch = str_or_empty(run->launch),
              .launched_s = run->launched_s, .rank = run->rank, .machine_gpus = run->machine_gpus,
              .attempt = run->attempt);
    LIST_EACH(id, run->gpus)
        SINK_SEND(sink, run->started, short_gpu_entry, .source = source_of_gpu(id),
                  .uuid = str_of(id->uuid), .index = id->index);
    for (enum fact_id key = 0; key < FACT_COUNT; key++)
        if (run->versions[key])
            SINK_SEND(sink, run->started, setting_entry, .name = str_of(fact_names[key]),
                      .value = str_of(run->versions[key]));
    if (run->hung_s > 0) {
        SINK_SEND(sink, run->started, run_hang_entry, .hung_s = run->hung_s,
                  .is_spinning = run->hangs_spinning, .odd_rank = run->odd_rank);
        send_in_pieces(sink, run->started, ENTRY_RUN_STACKS, str_or_empty(run->stacks));
    }
    if (run->kernel_fault)
        send_kernel_fault(sink, run->started, run->kernel_fault);
    const struct guard_stop *stop = &run->guard_stop;
    if (stop->cause)
        SINK_SEND(sink, run->started, run_guard_entry, stop->cause, stop->was_killed,
                  stop->available_mib, stop->total_mib, stop->own_mib, stop->stall_percent,
                  stop->was_asked_to_save, stop->needed_no_term, stop->gpu_mib);
    run_speed_send(sink, run);
    send_in_pieces(sink, run->started, ENTRY_RUN_COMMAND, str_or_empty(run->command));
    send_in_pieces(sink, run->started, ENTRY_RUN_SETUP, run->setup);
    send_in_pieces(sink, run->started, ENTRY_RUN_OUTPUT, str_or_empty(run->output));
    send_in_pieces(sink, run->started, ENTRY_RUN_PROBES, run->probe_messages);
    send_in_pieces(sink, run->started, ENTRY_RUN_STACK_RECORDS, run->stack_records);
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

static const char *text_or_unknown(struct arena *arena, struct str text)
{
    return text.len ? arena_copy(arena, text) : NULL;
}

static void take_run(struct run *run, struct arena *arena, struct entry *entry)
{
    struct run_entry stored = ENTRY_READ(run_entry, entry);
    run->started = entry->at;
    run->pid = stored.pid;
    run->duration_s = fmin(fmax(stored.duration_s, 0), 1e9);
    run->has_ended = !isnan(stored.status);
    run->status =
        stored.status >= 0 && stored.status < 256 ? (int)stored.status : RUN_STATUS_UNKNOWN;
    run->saw_oom_kill = stored.saw_oom_kill;
    run->had_enough_ram = stored.had_enough_ram;
    run->label = arena_copy(arena, stored.label);
    run->progress = text_or_unknown(arena, stored.progress);
    run->verdict = text_or_unknown(arena, stored.verdict);
    run->title = arena_copy(arena, stored.title);
    run->command_digest = (unsigned)MAX(stored.command_digest, 0);
    run->settings = text_or_unknown(arena, stored.settings);
}

static void take_kernel_fault(struct run *run, struct arena *arena, struct entry *entry)
{
    struct run_kernel_entry stored = ENTRY_READ(run_kernel_entry, entry);
    run->kernel_fault = ARENA_NEW(arena, struct kernel_fault);
    *run->kernel_fault = (struct kernel_fault){.exception = MAX(stored.exception, 0),
                                               .device = stored.device,
                                               .kernel = text_or_unknown(arena, stored.kernel),
                                               .source = text_or_unknown(arena, stored.source),
                                               .unread = text_or_unknown(arena, stored.unread),
                                               .is_in_backward = stored.is_in_backward};
}

static void take_guard_stop(struct guard_stop *stop, struct run_guard_entry stored)
{
    bool is_known = stored.cause > GUARD_NONE && stored.cause <= GUARD_STALLED;
    *stop = (struct guard_stop){is_known ? stored.cause : GUARD_RAM_FULL,
                                stored.was_killed,
                                stored.available_mib,
                                stored.total_mib,
                                stored.own_mib,
                                stored.stall_percent,
                                stored.was_asked_to_save,
                                stored.needed_no_term,
                                fmax(stored.gpu_mib, 0)};
}

static void take_detail(struct run *run, struct arena *arena, struct entry *entry)
{
    struct record *record = &entry->record;
    if (record->type == ENTRY_RUN_DIR) {
        struct run_dir_entry dir = ENTRY_READ(run_dir_entry, entry);
        run->dir = arena_copy(arena, dir.path);
        run->debug = (unsigned)MAX(dir.debug, 0) & DEBUG_ALL;
        run->setup.len = (size_t)MAX(dir.setup_bytes, 0);
    } else if (record->type == ENTRY_RUN_PLACE) {
        struct run_place_entry place = ENTRY_READ(run_place_entry, entry);
        run->host = text_or_unknown(arena, place.host);
        run->machine = text_or_unknown(arena, place.machine);
        run->launch = text_or_unknown(arena, place.launch);
        run->launched_s = fmin(fmax(place.launched_s, 0), run->started.uptime_s);
        run->rank = place.rank;
        run->machine_gpus = MAX(place.machine_gpus, 0);
        run->attempt = MAX(place.attempt, 1);
    } else if (record->type == ENTRY_RUN_HANG) {
        struct run_hang_entry hang = ENTRY_READ(run_hang_entry, entry);
        run->hung_s = fmax(hang.hung_s, 0);
        run->hangs_spinning = hang.is_spinning;
        run->odd_rank = hang.odd_rank;
    } else if (record->type == ENTRY_RUN_KERNEL) {
        take_kernel_fault(run, arena, entry);
    } else if (record->type == ENTRY_RUN_LAUNCH) {
        struct run_launch_entry frame = ENTRY_READ(run_launch_entry, entry);
        if (run->kernel_fault && frame.depth >= 0 && frame.depth < MAX_LAUNCH_FRAMES)
            run->kernel_fault->launch[frame.depth] = text_or_unknown(arena, frame.place);
    } else if (record->type == ENTRY_RUN_GUARD) {
        take_guard_stop(&run->guard_stop, ENTRY_READ(run_guard_entry, entry));
    } else if (record->type == ENTRY_GPU) {
        struct gpu_entry gpu = ENTRY_READ(gpu_entry, entry);
        struct gpu_id id = {.pci = pci_of_number(gpu.source), .index = MAX(gpu.index, NO_INDEX)};
        STR_COPY(id.uuid, gpu.uuid);
        run_add_gpu(run, arena, &id);
    } else if (record->type == ENTRY_SETTING) {
        struct setting_entry version = ENTRY_READ(setting_entry, entry);
        for (enum fact_id key = 0; key < FACT_COUNT; key++)
            if (str_is(version.name, fact_names[key]))
                run->versions[key] = arena_copy(arena, version.value);
    } else {
        run_speed_take(run, entry);
    }
}

static bool decode(struct str bytes, struct arena *arena, struct run *run)
{
    AUTO(buf_free) struct buf command = {0};
    AUTO(buf_free) struct buf output = {0};
    AUTO(buf_free) struct buf stacks = {0};
    AUTO(buf_free) struct buf probes = {0};
    AUTO(buf_free) struct buf setup = {0};
    AUTO(buf_free) struct buf records = {0};
    uint64_t ignored = 0;
    *run = (struct run){.dir = "", .rank = NO_RANK, .attempt = 1};
    for (struct entry entry; entry_decode(&bytes, &entry, &ignored);) {
        if (entry.record.type == ENTRY_RUN)
            take_run(run, arena, &entry);
        else if (entry.record.type == ENTRY_RUN_COMMAND)
            buf_add(&command, ENTRY_READ(run_text_entry, &entry).piece);
        else if (entry.record.type == ENTRY_RUN_OUTPUT)
            buf_add(&output, ENTRY_READ(run_text_entry, &entry).piece);
        else if (entry.record.type == ENTRY_RUN_STACKS)
            buf_add(&stacks, ENTRY_READ(run_text_entry, &entry).piece);
        else if (entry.record.type == ENTRY_RUN_PROBES)
            buf_add(&probes, ENTRY_READ(run_text_entry, &entry).piece);
        else if (entry.record.type == ENTRY_RUN_SETUP)
            buf_add(&setup, ENTRY_READ(run_text_entry, &entry).piece);
        else if (entry.record.type == ENTRY_RUN_STACK_RECORDS)
            buf_add(&records, ENTRY_READ(run_text_entry, &entry).piece);
        else
            take_detail(run, arena, &entry);
    }
    run->command = arena_copy(arena, buf_str(&command));
    run->output = arena_copy(arena, buf_str(&output));
    run->stacks = arena_copy(arena, buf_str(&stacks));
    run->probe_messages = str_of(arena_copy(arena, buf_str(&probes)));
    /* With a piece missing, it would repeat another command. */
    bool is_whole = setup.len == run->setup.len && setup.len <= SETUP_MAX_BYTES;
    run->setup = is_whole ? (struct str){arena_copy(arena, buf_str(&setup)), setup.len} : STR_EMPTY;
    run->stack_records = (struct str){arena_copy(arena, buf_str(&records)), records.len};
    return run->label != NULL;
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
    return len > 0 && decode((struct str){bytes, (size_t)len}, arena, run);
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
