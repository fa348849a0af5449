#include "run/job/process_tree.h"

#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/pattern.h"
#include "collect/host/process_details.h"
#include "model/helper_records.h"
#include "model/job.h"
#include "model/log_event.h"
#include "os/helper.h"
#include "run/job/stack_dump.h"
#include "run/relay/output_copier.h"

#define MAX_PROCESSES 8192
#define MAX_DETAILS_AT_ONCE 1024
#define DETAILS_SILENCE_S 0.4
#define DETAILS_TIMEOUT_S 2.0

/* False for a process that has exited. */
static bool read_process(int pid, struct process *process)
{
    *process = proc_read_real(pid);
    proc_add_stat(process);
    proc_add_io(process);
    return !process->is_gone && !isnan(process->start_ticks);
}

struct job_process *process_tree_find(const struct process_tree *tree, int pid)
{
    return LIST_FIND(process, tree->processes, process->base.pid == pid);
}

bool is_multiplexer(struct str name)
{
    return str_starts(name, "tmux") || str_is(name, "screen") || str_is(name, "SCREEN");
}

bool is_daemon_name(struct str name)
{
    static const char *const prefixes[] = {
        "nvidia-", "ssh-agent", "gpg-agent", "dbus-",       "wandb-",  "wandb_",   "gpu_stats",
        "nvtop",   "nvitop",    "gpustat",   "tensorboard", "gpuwhy-", COPIER_NAME};
    ARRAY_EACH(prefix, prefixes)
        if (str_starts(name, *prefix))
            return true;
    return is_multiplexer(name);
}

/* A counter that cannot be read counts as 0. */
static double increase(double before, double now)
{
    return fmax(now, 0) - fmax(before, 0);
}

static double thread_cpu_s(const struct process *process, int thread)
{
    AUTO(buf_free) struct buf buf = {0};
    struct str times = proc_read_thread_file(process, thread, "schedstat", &buf);
    return str_number(str_split(&times, ' ')) / 1e9 * clock_speed();
}

/* The samples of a job that seems slow take several percent of a core, which would hide a hang. */
static double new_hook_cpu_s(struct job_process *process, const struct job_process *earlier)
{
    process->hook_thread = earlier->hook_thread;
    process->hook_cpu_s = thread_cpu_s(&process->base, process->hook_thread);
    if (!isnan(process->hook_cpu_s))
        return increase(earlier->hook_cpu_s, process->hook_cpu_s);
    process->hook_thread = hook_find_thread(&process->base);
    process->hook_cpu_s = thread_cpu_s(&process->base, process->hook_thread);
    return 0;
}

static void compare_with_earlier(struct job_process *process, const struct job_process *earlier)
{
    const struct process *now = &process->base, *before = &earlier->base;
    bool has_same_name = strcmp(before->name, now->name) == 0;
    process->is_daemon =
        earlier->is_daemon || (!has_same_name && is_daemon_name(str_of(now->name)));
    if (has_same_name && before->is_fork == now->is_fork)
        process->details = earlier->details;
    process->has_woken = earlier->has_woken || now->sleep_count > before->sleep_count;
    process->listened_in_training = earlier->listened_in_training;
    process->new_cpu_s = increase(before->cpu_s, now->cpu_s) - new_hook_cpu_s(process, earlier);
    process->stalled_cpu_s = earlier->stalled_cpu_s + process->new_cpu_s;
    process->new_disk_bytes = increase(before->disk_bytes, now->disk_bytes);
    process->new_written_bytes = increase(before->written_bytes, now->written_bytes);
    process->new_io_bytes =
        process->new_written_bytes + increase(before->read_bytes, now->read_bytes);
}

/* A process that started after `max_start_ticks` has only reused the pid, and is not added. */
static void add(struct process_tree *tree, const struct process_tree *before, int pid,
                double max_start_ticks)
{
    struct job_process process = {0};
    if (pid <= 0 || pid >= PID_LIMIT || pid == tree->outsider ||
        tree->processes.count == MAX_PROCESSES || process_tree_find(tree, pid) ||
        !read_process(pid, &process.base) || process.base.start_ticks > max_start_ticks)
        return;
    static const struct job_process none;
    const struct job_process *earlier = process_tree_find(before, pid);
    bool is_new = !earlier || earlier->base.start_ticks != process.base.start_ticks;
    compare_with_earlier(&process, is_new ? &none : earlier);
    const struct job_process *parent = process_tree_find(tree, process.base.parent);
    process.is_daemon |= parent && parent->is_daemon;
    *LIST_NEW(&tree->arena, &tree->processes) = process;
    tree->seen_pids[pid / 8] |= (uint8_t)(1 << pid % 8);
}

static void add_children(struct process_tree *tree, const struct process_tree *before, int pid)
{
    struct process parent = {.pid = pid, .is_real = true};
    AUTO(buf_free) struct buf buf = {0};
    AUTO(close_dir) DIR *threads = proc_list_threads(&parent);
    for (int thread; (thread = proc_next_id(threads));)
        for (struct str pids = proc_read_thread_file(&parent, thread, "children", &buf); pids.len;)
            add(tree, before, str_int(str_split(&pids, ' '), 0), INFINITY);
}

/* For a kernel that keeps no lists of children. */
static void add_by_search(struct process_tree *tree, const struct process_tree *before)
{
    for (size_t count = SIZE_MAX; count != tree->processes.count;) {
        count = tree->processes.count;
        AUTO(close_dir) DIR *pids = opendir("/proc");
        for (int pid; (pid = proc_next_id(pids));) {
            int parent = proc_read_real(pid).parent;
            if (parent && (parent == tree->root || process_tree_find(tree, parent)))
                add(tree, before, pid, INFINITY);
        }
    }
}

static void take_details(struct process_tree *tree, struct command_record sent)
{
    static struct pattern launcher = {.source = "torchrun|torch\\.distributed|deepspeed|"
                                                "accelerate launch|mpirun|mpiexec|orted"};
    struct job_process *process = process_tree_find(tree, sent.pid);
    if (!process)
        return;
    struct job_process_details *details = &process->details;
    details->is_known = true;
    details->rank = sent.rank;
    details->is_notebook = str_has(sent.command, "ipykernel");
    details->is_spawned = str_has(sent.command, "multiprocessing.spawn");
    details->is_distributed = sent.rank != NO_RANK || sent.has_local_rank || details->is_spawned ||
                              pattern_in(&launcher, sent.command);
    process->is_daemon |=
        !process->base.is_fork && str_has(sent.command, "multiprocessing.resource_tracker");
}

/* It starts no helper while the last one is still stuck. */
static void read_details(struct process_tree *tree)
{
    if (tree->helper_pid && waitpid(tree->helper_pid, NULL, WNOHANG) == 0)
        return;
    tree->helper_pid = 0;
    LIST(const char) requests = {0};
    LIST_EACH(process, tree->processes) {
        if (process->details.was_requested || process->is_daemon ||
            requests.count == MAX_DETAILS_AT_ONCE)
            continue;
        process->details.was_requested = true;
        LIST_APPEND(&tree->arena, &requests,
                    arena_printf(&tree->arena, "%c%d", DETAILS_REAL_COMMAND, process->base.pid));
    }
    AUTO(helper_abandon) struct helper helper = {0};
    if (!requests.count ||
        helper_start(&helper, PROCESS_TREE_HELPER, requests.items, &(struct error){0}) < 0)
        return;
    tree->helper_pid = helper.pid;
    double deadline_s = clock_deadline_s(DETAILS_TIMEOUT_S);
    double silence_s = clock_timeout_s(DETAILS_SILENCE_S);
    for (struct record record; helper_next(&helper, deadline_s, silence_s, &record);)
        take_details(tree, RECORD_READ(command_record, &record));
}

void process_tree_scan(struct process_tree *tree)
{
    struct process_tree before = *tree;
    *tree = (struct process_tree){
        .root = before.root,
        .outsider = before.outsider,
        .seen_pids = before.seen_pids ? before.seen_pids : must_calloc(PID_LIMIT / 8),
        .helper_pid = before.helper_pid,
    };
    LIST_EACH(process, before.processes)
        add(tree, &before, process->base.pid, process->base.start_ticks);

    if (access("/proc/thread-self/children", F_OK) < 0) {
        add_by_search(tree, &before);
    } else {
        if (tree->root)
            add_children(tree, &before, tree->root);
        for (size_t i = 0; i < tree->processes.count; i++)
            add_children(tree, &before, tree->processes.items[i]->base.pid);
    }
    arena_free(&before.arena);
    read_details(tree);
}

void process_tree_adopt(struct process_tree *tree, int pid)
{
    struct process process;
    if (pid > 0 && !process_tree_find(tree, pid) && read_process(pid, &process))
        LIST_NEW(&tree->arena, &tree->processes)->base =
            (struct process){.pid = pid, .start_ticks = process.start_ticks};
}

void process_tree_free(struct process_tree *tree)
{
    arena_free(&tree->arena);
    free(tree->seen_pids);
}

bool process_tree_is_alive(const struct process_tree *tree)
{
    return LIST_ANY(process, tree->processes, !process->is_daemon);
}

bool job_process_holds_gpu(const struct job_process *process)
{
    struct path device = root_path("/dev/nvidia-uvm");
    AUTO(close_dir) DIR *fds = proc_list_fds(&process->base);
    for (struct path target; proc_next_fd(fds, &target) >= 0;)
        if (str_starts(str_of(target.text), device.text))
            return true;
    return false;
}
