#include "collect/host/processes.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "collect/backends/backend_table.h"
#include "os/proc.h"

#define KERNEL_THREAD_PARENT 2
#define MAX_DEPTH 16 /* of a holder's descendants */

static void read_descriptors(struct collector *collector, struct process *process)
{
    errno = 0;
    AUTO(close_dir) DIR *fds = proc_list_fds(process);
    collector->machine->hides_files |= !fds && errno == EACCES;
    for (struct path target; proc_next_fd(fds, &target) >= 0;) {
        struct str path = str_of(target.text);
        if (str_starts(path, root_dir()))
            path = str_skip(path, strlen(root_dir()));
        struct device_file file = backend_chosen()->classify_file(path);
        if (file.minor >= 0 && process->opens[file.minor] < UINT8_MAX)
            process->opens[file.minor]++;
        process->uses_driver |= file.is_driver;
        process->uses_cuda |= file.is_compute;
    }
}

static void find_blocked_thread(struct task *task)
{
    struct process *process = &task->process;
    AUTO(close_dir) DIR *threads = proc_list_threads(process);
    for (int id; !task->blocked_thread && (id = proc_next_id(threads));) {
        if (id == process->pid)
            continue;
        struct process thread = proc_read_thread(process, id);
        if (thread.state == 'D') {
            task->blocked_thread = id;
            process->state = thread.state;
            process->sleep_count = thread.sleep_count;
        }
    }
}

static void read_open_files(struct collector *collector, struct task *task)
{
    task->process.gpu_vendor = collector->machine->vendor;
    read_descriptors(collector, &task->process);
    if (task->process.is_zombie)
        find_blocked_thread(task);
}

static bool is_kernel_thread(const struct process *process)
{
    bool has_no_memory = process->is_exiting;
    return has_no_memory &&
           (process->pid == KERNEL_THREAD_PARENT || process->parent == KERNEL_THREAD_PARENT);
}

/* NULL for a process that has exited, and for a kernel thread. The list is left unsorted. */
static struct task *add_task(struct collector *collector, int pid)
{
    struct process process = proc_read(pid);
    if (process.is_gone || is_kernel_thread(&process))
        return NULL;
    struct task *task = LIST_NEW(&collector->scratch, &collector->tasks);
    task->process = process;
    task->blocked_thread = process.state == 'D' ? pid : 0;
    return task;
}

static int compare_tasks(const void *a, const void *b)
{
    return (*(struct task *const *)a)->process.pid - (*(struct task *const *)b)->process.pid;
}

struct task *processes_find(const struct collector *collector, int pid)
{
    const struct task *key = &(struct task){.process.pid = pid};
    struct task **slot = collector->tasks.count
                             ? bsearch(&key, collector->tasks.items, collector->tasks.count,
                                       sizeof *slot, compare_tasks)
                             : NULL;
    return slot ? *slot : NULL;
}

void processes_want(struct collector *collector, struct task *task)
{
    if (!task->is_examined && !task->process.is_zombie)
        find_blocked_thread(task);
    task->is_examined = true;
    const struct task *before = task->earlier;
    task->process.is_stuck = before && task->blocked_thread &&
                             before->blocked_thread == task->blocked_thread &&
                             before->process.sleep_count == task->process.sleep_count;
    for (; task && !task->is_wanted; task = processes_find(collector, task->process.parent))
        task->is_wanted = true;
}

static bool is_our_helper(const struct process *process)
{
    return str_starts(str_of(process->name), HELPER_NAME_PREFIX) &&
           process->parent == capture_number("pid", getpid());
}

/* It has every GPU open, but uses none. Any process can have its name, so one that uses CUDA does
 * not count. */
static bool is_recorder_helper(const struct process *process)
{
    return strcmp(process->name, WATCH_HELPER_NAME) == 0 && !process->uses_cuda;
}

static int compare_pids(const void *a, const void *b)
{
    return **(int *const *)a - **(int *const *)b;
}

struct pids {
    LIST(int) sorted;
};

/* On a large machine most processes are kernel threads, so skipping them saves time. Not every
 * kernel lists them, and in a container pid 2 is an ordinary process. */
static struct pids list_kernel_threads(struct arena *arena)
{
    struct pids pids = {0};
    struct process parent = proc_read(KERNEL_THREAD_PARENT);
    if (!is_kernel_thread(&parent) || strcmp(parent.name, "kthreadd") != 0)
        return pids;
    AUTO(buf_free) struct buf buf = {0};
    for (struct str rest = proc_read_thread_file(&parent, parent.pid, "children", &buf); rest.len;)
        *LIST_NEW(arena, &pids.sorted) = str_int(str_split(&rest, ' '), 0);
    LIST_SORT(pids.sorted, compare_pids);
    return pids;
}

static bool is_among(const struct pids *pids, int pid)
{
    return pids->sorted.count && bsearch(&(int *){&pid}, pids->sorted.items, pids->sorted.count,
                                         sizeof(int *), compare_pids);
}

void processes_list(struct collector *collector)
{
    struct collector earlier = {0};
    earlier.tasks = collector->tasks;
    memset(&collector->tasks, 0, sizeof collector->tasks);

    struct pids kernel_threads = list_kernel_threads(&collector->scratch);
    AUTO(close_dir) DIR *dir = root_list("/proc");
    for (int pid; (pid = proc_next_id(dir));) {
        struct task *task = is_among(&kernel_threads, pid) ? NULL : add_task(collector, pid);
        if (task)
            task->earlier = processes_find(&earlier, pid);
    }
    LIST_SORT(collector->tasks, compare_tasks);
}

void processes_find_holders(struct collector *collector)
{
    size_t kept = 0;
    LIST_EACH(task, collector->tasks) {
        if (is_our_helper(&task->process))
            continue;
        read_open_files(collector, task);
        if (is_recorder_helper(&task->process))
            continue;
        collector->tasks.items[kept++] = task;
        const char *daemon = backend_chosen()->persistence_daemon;
        if (daemon && str_starts(str_of(task->process.name), daemon))
            live_fact_add(collector->evidence, FACT_PERSISTENCE_DAEMON, str_of("running"),
                          STR_EMPTY);
    }
    LIST_TRUNCATE(collector->tasks, kept);

    /* A task that is stuck while opening a GPU, or while exiting, has no GPU descriptor. */
    LIST_EACH(task, collector->tasks)
        if (task->process.uses_driver || (task->blocked_thread && collector->evidence->gpus.count))
            processes_want(collector, task);
}

static struct task *find_or_add(struct collector *collector, int pid)
{
    struct task *added = processes_find(collector, pid) ? NULL : add_task(collector, pid);
    if (added) {
        read_open_files(collector, added);
        LIST_SORT(collector->tasks, compare_tasks);
    }
    return processes_find(collector, pid);
}

/* A holder's descendant may be saving its checkpoint. */
static void want_descendants(struct collector *collector)
{
    LIST_EACH(task, collector->tasks) {
        const struct task *ancestor = processes_find(collector, task->process.parent);
        for (int depth = 0; ancestor && !ancestor->process.uses_cuda && depth < MAX_DEPTH; depth++)
            ancestor = processes_find(collector, ancestor->process.parent);
        if (ancestor && ancestor->process.uses_cuda)
            processes_want(collector, task);
    }
}

/* A job's parent is the `run` that started it, for as long as that runs. */
static void find_jobs_without_run(struct collector *collector, const struct leased_jobs *jobs)
{
    LIST_EACH(job, jobs->list) {
        struct task *task = processes_find(collector, job->job_pid);
        if (task && task->process.parent != job->run_pid && task->process.uid == job->uid) {
            task->process.has_lost_run = true;
            processes_want(collector, task);
        }
    }
}

void processes_match_holders(struct collector *collector, const struct leased_jobs *jobs)
{
    const struct machine *machine = collector->machine;
    find_jobs_without_run(collector, jobs);
    if (collector->options->reads_activity)
        want_descendants(collector);
    LIST_EACH(gpu, collector->evidence->gpus) {
        const struct lease_owner owners[] = {gpu->lease, gpu->queue};
        ARRAY_EACH(owner, owners) /* for their users' names */
            if (processes_find(collector, owner->pid))
                processes_want(collector, processes_find(collector, owner->pid));
        for (size_t i = 0; i < gpu->holder_count; i++) {
            struct holder *holder = &gpu->holders[i];
            struct task *task = find_or_add(collector, holder->pid);
            /* Older drivers give the host's pids, which in a container may belong to another
             * process. */
            if (task && machine->in_container && machine->hides_processes &&
                !task->process.uses_driver)
                task = NULL;
            holder->is_dead = !task && !machine->hides_processes;
            STR_COPY(holder->command, str_of(task ? task->process.name : ""));
            if (task)
                processes_want(collector, task);
        }
    }
}

static void read_cgroup(struct evidence *evidence, const struct task *task, struct process *process)
{
    static struct pattern cgroup = {
        .source = "/job_(?<job>\\d+)|slurmstepd\\.scope/(?<sluid>s[0-9A-Z]{13})\\b|"
                  "(?:docker|libpod|containerd|crio|kubepods\\S*)[-/"
                  "](?<container>[0-9a-f]{12})[0-9a-f]{52}"
                  "|lxc\\.payload\\.(?<container>[^/\\s]+)",
    };
    AUTO(buf_free) struct buf buf = {0};
    struct match match;
    if (!pattern_find(&cgroup, proc_read_file(process, "cgroup", &buf), 0, &match))
        return;
    if (match_get(&match, "job").len) {
        process->slurm_job = arena_copy(&evidence->arena, match_get(&match, "job"));
    } else if (match_get(&match, "sluid").len) {
        process->sluid = arena_copy(&evidence->arena, match_get(&match, "sluid"));
        process->slurm_job = task->slurm_job_id ? task->slurm_job_id : process->sluid;
    } else {
        process->container = arena_copy(&evidence->arena, match_get(&match, "container"));
    }
}

void processes_publish(struct collector *collector)
{
    struct evidence *evidence = collector->evidence;
    LIST_EACH(task, collector->tasks) {
        if (!task->is_wanted)
            continue;
        struct process *process = LIST_NEW(&evidence->arena, &collector->machine->processes);
        *process = task->process;
        read_cgroup(evidence, task, process);
        process->listens =
            collector->options->reads_activity && process->uses_cuda && proc_is_listening(process);
    }
}
