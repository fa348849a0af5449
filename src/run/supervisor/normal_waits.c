#include "run/supervisor/normal_waits.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/pattern.h"
#include "parse/text/job_progress.h"

#define LAST_LINE_BYTES 300

/* Whether the name of the kernel function in which its main thread waits contains that text. */
static bool waits_in(const struct job_process *process, const char *function)
{
    AUTO(buf_free) struct buf buf = {0};
    return str_has(proc_read_file(&process->base, "wchan", &buf), function);
}

static bool stat_input(int pid, struct stat *status)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd/0", pid);
    return stat(path, status) == 0;
}

/* The run's own input: `tee` at the end of a pipeline reads its input too. */
static bool reads_our_input(const struct process_tree *tree, const struct job_process *process)
{
    AUTO(buf_free) struct buf buf = {0};
    char call[32];
    snprintf(call, sizeof call, "%d 0x0 ", SYS_read);
    struct stat ours, its;
    bool has_ours = stat_input(tree->root, &ours) && stat_input(process->base.pid, &its) &&
                    ours.st_dev == its.st_dev && ours.st_ino == its.st_ino;
    return (has_ours && str_starts(proc_read_file(&process->base, "syscall", &buf), call)) ||
           waits_in(process, "tty_read");
}

/* readline waits in select(), as so much else does. */
static bool has_prompted(const struct process_tree *tree, const struct relay_shared *shared)
{
    static struct pattern prompt = {
        .source = "(?:^|\\n)[^\\n\\r|]*(?:[>:?)$#]|/[Nn]\\]) ?(?:\\x1b\\[[\\d;?]*[a-zA-Z])*\\z"};
    AUTO(buf_free) struct buf buf = {0};
    char path[64], target[64];
    snprintf(path, sizeof path, "/proc/%d/fd/0", tree->root);
    ssize_t len = readlink(path, target, sizeof target);
    struct str input = {target, (size_t)MAX(len, 0)};
    return (str_starts(input, "/dev/pts/") || str_starts(input, "/dev/tty")) &&
           pattern_in(&prompt, relay_shared_tail(shared, LAST_LINE_BYTES, &buf));
}

bool waiting_for_user(const struct process_tree *tree, const struct relay_shared *shared)
{
    ARRAY_EACH(is_blocked, shared->is_blocked)
        if (__atomic_load_n(is_blocked, __ATOMIC_RELAXED))
            return true;
    LIST_EACH(process, tree->processes) {
        bool is_held = process->base.state == 't' ||
                       (process->base.state == 'T' && process->base.pid == shared->job_pid);
        if (!process->is_daemon &&
            (is_held || process->details.is_notebook || reads_our_input(tree, process)))
            return true;
    }
    return !process_tree_is_alive(tree) || has_prompted(tree, shared);
}

static bool is_distributed(const struct job_process *process)
{
    static struct pattern thread_name = {.source = "(?i)^(?:pt_(?:tcpstore|gloo|nccl)|gloo|nccl)"};
    AUTO(buf_free) struct buf buf = {0};
    AUTO(close_dir) DIR *threads = proc_list_threads(&process->base);
    for (int thread; (thread = proc_next_id(threads));)
        if (pattern_in(&thread_name, proc_read_thread_file(&process->base, thread, "comm", &buf)))
            return true;
    return process->details.is_distributed;
}

/* A fork has its parent's sockets, and none of its threads. Ranks and their launchers listen too,
 * but only for each other. */
static bool listens(const struct process_tree *tree, const struct job_process *process)
{
    return !process->is_daemon &&
           !(process->base.is_fork && process_tree_find(tree, process->base.parent)) &&
           proc_is_listening(&process->base) && !is_distributed(process);
}

static bool is_on_a_gpu(const struct evidence *evidence, const struct job_process *process)
{
    return LIST_ANY(gpu, evidence->gpus, gpu_find_holder(gpu, process->base.pid));
}

/* Not a shell or a launcher that started another program, and not a fork. */
static bool is_innermost_program(const struct process_tree *tree, const struct job_process *process)
{
    if (LIST_ANY(child, tree->processes,
                 child->base.parent == process->base.pid && !child->base.is_fork &&
                     !child->is_daemon))
        return false;
    return !process->base.is_fork || !process_tree_find(tree, process->base.parent);
}

/* With no stack, a timed wait in poll() may well be for a DataLoader. */
static bool polls(const struct job_process *process, bool needs_place)
{
    return process->has_woken && !is_distributed(process) &&
           (!needs_place || process->place != PLACE_UNKNOWN || waits_in(process, "nanosleep"));
}

/* A launcher polls even when its job has hung, so only the workers count: those on a
 * GPU, if there are any. */
static bool all_workers_poll(const struct process_tree *tree, const struct evidence *evidence,
                             bool needs_place)
{
    bool has_gpu =
        LIST_ANY(process, tree->processes, !process->is_daemon && is_on_a_gpu(evidence, process));
    size_t pollers = 0;
    LIST_EACH(process, tree->processes) {
        bool is_worker =
            has_gpu ? is_on_a_gpu(evidence, process) : is_innermost_program(tree, process);
        if (process->is_daemon || !is_worker)
            continue;
        if (!polls(process, needs_place))
            return false;
        pollers++;
    }
    return pollers > 0;
}

bool waiting_may_be_for_work(const struct process_tree *tree, const struct evidence *evidence)
{
    return LIST_ANY(process, tree->processes, listens(tree, process)) ||
           all_workers_poll(tree, evidence, false);
}

static bool stopped_during_training(const struct relay_shared *shared)
{
    AUTO(buf_free) struct buf buf = {0};
    struct str line = str_trim(relay_shared_tail(shared, LAST_LINE_BYTES, &buf));
    for (size_t i = line.len; i-- > 0;) {
        if (is_one_of(line.ptr[i], "\r\n")) {
            line = str_skip(line, i + 1);
            break;
        }
    }
    struct job_progress steps = {0};
    job_progress_read(&steps, line);
    return !shared->output_is_shared && (steps.epoch[0] || steps.step[0]) && !str_has(line, "100%");
}

void waiting_note_training(struct process_tree *tree)
{
    LIST_EACH(process, tree->processes)
        process->listened_in_training = listens(tree, process);
}

/* A trainer may listen too, to serve metrics or in some library, but not in its main thread. */
static bool serves(const struct process_tree *tree, const struct job_process *process,
                   const struct relay_shared *shared)
{
    bool may_be_trainer = process->place == PLACE_OTHER &&
                          (process->listened_in_training || stopped_during_training(shared)) &&
                          !waits_in(process, "ep_poll");
    return !may_be_trainer && listens(tree, process);
}

bool waiting_for_work(const struct process_tree *tree, const struct evidence *evidence,
                      const struct relay_shared *shared)
{
    bool is_server = false;
    LIST_EACH(process, tree->processes) {
        if (process->place == PLACE_LOCK_OR_LOADER)
            return false;
        is_server |= serves(tree, process, shared);
    }
    return is_server || all_workers_poll(tree, evidence, true);
}
