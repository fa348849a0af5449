/* Stops a job, and deals with the processes that remain after one. */
#include "base/clock.h"
#include "collect/collect.h"
#include "diagnose/classify/idle_leftovers.h"
#include "os/kill.h"
#include "run/supervisor/supervisor_internal.h"

#define KILL_TIMEOUT_S 5.0
/* A job's last child processes may need this long to notice that it has gone. */
#define EXIT_DELAY_S 0.06
#define RESCAN_S 0.02
#define MAX_NAMED 6

struct kill_list {
    struct arena arena;
    LIST(struct job_process) processes;
    bool includes_all;
};

static bool is_among(const struct kill_list *to_kill, const struct job_process *process)
{
    return LIST_ANY(known, to_kill->processes,
                    known->base.pid == process->base.pid &&
                        known->base.start_ticks == process->base.start_ticks);
}

/* Counts those that are still there; with `includes_all`, also any others of the job. Without
 * `signals_all`, only a new one is signalled, and only with SIGKILL. Sets `is_writing` if one has
 * written since the round before. */
static size_t signal_round(struct supervisor *supervisor, struct kill_list *to_kill,
                           int signal_number, bool signals_all, bool *is_writing)
{
    size_t count = 0;
    process_tree_scan(&supervisor->tree);
    LIST_EACH(process, supervisor->tree.processes) {
        bool is_known = is_among(to_kill, process);
        if (!is_known && (process->is_daemon || !to_kill->includes_all))
            continue;
        if (!is_known)
            *LIST_NEW(&to_kill->arena, &to_kill->processes) = *process;
        /* What starts after SIGTERM may be part of saving. */
        if (signals_all || (!is_known && signal_number == SIGKILL))
            kill_send(&process->base, signal_number, &(struct error){0});
        *is_writing |= process->new_written_bytes > 0 || process->new_disk_bytes > 0;
        count++;
    }
    return count;
}

/* SIGKILL waits for as long as any of them keeps writing. */
static void signal_until_gone(struct supervisor *supervisor, struct kill_list *to_kill,
                              int signal_number, double timeout_s)
{
    double started_s = clock_monotonic_s(), deadline_s = started_s + timeout_s;
    bool is_writing = false;
    for (bool signals_all = true;
         signal_round(supervisor, to_kill, signal_number, signals_all, &is_writing) &&
         clock_monotonic_s() < deadline_s;
         signals_all = is_writing = false) {
        if (is_writing && signal_number == SIGTERM) {
            deadline_s = fmin(clock_monotonic_s() + timeout_s, started_s + MAX_SAVE_S);
            __atomic_store_n(&supervisor->shared->saw_saving, true, __ATOMIC_RELAXED);
        }
        clock_sleep(RESCAN_S);
    }
}

static void add_name(struct buf *names, size_t *count, const struct job_process *process)
{
    if (++*count <= MAX_NAMED)
        buf_printf(names, "%s%s (%d)", names->len ? ", " : "", process->base.name,
                   process->base.pid);
    else if (*count == MAX_NAMED + 1)
        buf_puts(names, " and more");
}

static void kill_and_report(struct supervisor *supervisor, struct kill_list *to_kill,
                            const char *what)
{
    signal_until_gone(supervisor, to_kill, SIGTERM, SIGTERM_GRACE_S);
    signal_until_gone(supervisor, to_kill, SIGKILL, KILL_TIMEOUT_S);

    AUTO(buf_free) struct buf ended = {0};
    AUTO(buf_free) struct buf stuck = {0};
    size_t ended_count = 0, stuck_count = 0;
    LIST_EACH(process, to_kill->processes) {
        bool is_there = process_tree_find(&supervisor->tree, process->base.pid) != NULL;
        add_name(is_there ? &stuck : &ended, is_there ? &stuck_count : &ended_count, process);
    }
    if (ended_count)
        supervisor_print(supervisor, "killed %s: %.*s", what, STR_ARG(buf_str(&ended)));
    if (stuck_count)
        supervisor_print(supervisor,
                         "%.*s could not be killed, and may still hold a GPU; see 'gpuwhy who'",
                         STR_ARG(buf_str(&stuck)));
    arena_free(&to_kill->arena);
}

void job_kill(struct supervisor *supervisor, const char *what, bool asks_to_save)
{
    /* First, because a job may save and exit with 0 at once. */
    __atomic_store_n(&supervisor->shared->end.was_stopped, true, __ATOMIC_RELEASE);
    if (asks_to_save && checkpoint_signal_send(supervisor))
        checkpoint_signal_await(supervisor);
    kill_and_report(supervisor, &(struct kill_list){.includes_all = true}, what);
}

static void wait_for_exits(struct supervisor *supervisor)
{
    for (double deadline_s = clock_monotonic_s() + EXIT_DELAY_S;
         process_tree_is_alive(&supervisor->tree) && clock_monotonic_s() < deadline_s;) {
        clock_sleep(RESCAN_S);
        process_tree_scan(&supervisor->tree);
    }
}

void job_kill_leftovers(struct supervisor *supervisor)
{
    wait_for_exits(supervisor);
    if (!LIST_ANY(process, supervisor->tree.processes,
                  !process->is_daemon && job_process_holds_gpu(process)))
        return;
    AUTO(evidence_free) struct evidence evidence = {0};
    struct collect_options options = {supervisor->options->lease.collect.timeout_s, COLLECT_GPUS,
                                      .supply_w = NAN, .log_after_s = INFINITY};
    leftovers_watch(options, NULL, &evidence);
    process_tree_scan(&supervisor->tree);
    struct kill_list to_kill = {0};
    int kept_pid = 0;
    enum keep_reason keep_reason = KEEP_NONE;
    LIST_EACH(process, supervisor->tree.processes) {
        const struct process *leftover = machine_process(evidence.machine, process->base.pid);
        if (process->is_daemon || !leftover || leftover->start_ticks != process->base.start_ticks ||
            !is_leftover(&evidence, leftover))
            continue;
        enum keep_reason own = leftover_keep_reason(&evidence, leftover);
        if (own == KEEP_NONE)
            *LIST_NEW(&to_kill.arena, &to_kill.processes) = *process;
        kept_pid = own > keep_reason ? process->base.pid : kept_pid;
        keep_reason = MAX(keep_reason, own);
    }
    if (keep_reason)
        supervisor_print(supervisor,
                         "leftover process %d still holds a GPU. It was not killed, because its "
                         "job %s. When that has finished, 'gpuwhy rescue' frees the GPU",
                         kept_pid, keep_reason_describe(keep_reason));
    kill_and_report(supervisor, &to_kill, "the job's leftover processes");
}

/* A server that was there before the job is no descendant, so the command counts too. */
static bool went_to_multiplexer(const struct supervisor *supervisor)
{
    return LIST_ANY(process, supervisor->tree.processes,
                    is_multiplexer(str_of(process->base.name))) ||
           is_multiplexer(path_name(str_of(supervisor->options->argv[0])));
}

bool job_report_survivors(struct supervisor *supervisor)
{
    wait_for_exits(supervisor);
    AUTO(buf_free) struct buf names = {0};
    size_t count = 0;
    LIST_EACH(process, supervisor->tree.processes)
        if (!process->is_daemon)
            add_name(&names, &count, process);
    if (count)
        supervisor_print(supervisor, "still running%s: %.*s",
                         supervisor->lease.count ? ", and keeping the lease" : "",
                         STR_ARG(buf_str(&names)));
    else if (supervisor->lease.count && went_to_multiplexer(supervisor))
        supervisor_print(supervisor,
                         "warning: what runs under tmux or screen is not watched, and its lease "
                         "ends now; put 'gpuwhy run' inside the session");
    return count > 0;
}
