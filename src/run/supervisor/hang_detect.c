#include "run/supervisor/hang_detect.h"

#include "base/clock.h"
#include "diagnose/classify/gpu_activity.h"
#include "recorder/sampling_loop.h"
#include "run/supervisor/normal_waits.h"
#include "run/supervisor/supervisor_internal.h"

#define CHECKS_PER_LIMIT 10
#define MAX_CHECK_INTERVAL_S 5.0
#define TICK_JITTER_S 0.1
#define MAX_TICK_DELAY_S 1.0
#define TIMEOUT_OUTPUT_BYTES (32 * KIB)

static void request_stacks(struct supervisor *supervisor, enum hang_state state)
{
    unsigned extras = state == HANG_CHECKING_STACKS ? 0 : STACKS_WITH_COLLECTIVES;
    if (state == HANG_READING_STACKS)
        extras |= STACKS_WITH_NATIVE_FRAMES | STACKS_WITH_DUMP_FILES;
    supervisor->hang.state = state;
    supervisor->run.stack_records = STR_EMPTY;
    stacks_start(&supervisor->hang.stacks, supervisor->shared->relay_pid, extras,
                 &(struct error){0});
}

static void store_stacks(struct supervisor *supervisor)
{
    supervisor->run.stack_records = buf_str(&supervisor->hang.stacks.records);
    supervisor->run.odd_rank = NO_RANK;
}

void hang_detect_ask_ranks(struct supervisor *supervisor)
{
    struct hang_detector *hang = &supervisor->hang;
    if (hang->has_asked_ranks || hang->state != HANG_WATCHING || supervisor->run.hung_s > 0)
        return;
    hang->has_asked_ranks = true;
    request_stacks(supervisor, HANG_ASKING_RANKS);
}

void hang_detect_finish(struct supervisor *supervisor)
{
    if (supervisor->hang.state != HANG_ASKING_RANKS)
        return;
    stacks_receive(&supervisor->hang.stacks, 0);
    store_stacks(supervisor);
}

static void restart_timer(struct supervisor *supervisor)
{
    supervisor->hang.progress_s = supervisor->hang.checked_s;
    LIST_EACH(process, supervisor->tree.processes) {
        process->has_woken = false;
        process->stalled_cpu_s = 0;
    }
}

/* A thread that never sleeps still gives up the GIL whenever the hook answers us. That is not
 * polling. */
static void ignore_wakes_of_busy_processes(struct supervisor *supervisor)
{
    double stalled_s = supervisor->hang.checked_s - supervisor->hang.progress_s;
    LIST_EACH(process, supervisor->tree.processes)
        if (process->stalled_cpu_s > WORKING_CPU_SHARE * stalled_s)
            process->has_woken = false;
}

static void declare_hang(struct supervisor *supervisor)
{
    struct hang_detector *hang = &supervisor->hang;
    /* First, or a rank's message could start a new request, which discards these stacks. */
    supervisor->run.hung_s = clock_monotonic_s() - hang->progress_s;
    probe_inbox_receive(supervisor);
    store_stacks(supervisor);
    supervisor->run.hangs_spinning = hang->activity == JOB_SPINNING;
    if (supervisor->options->kills_on_hang)
        hang->state = HANG_KILL_DUE;
    alerts_expect(sampling_loop_alerts(supervisor->loop), FINDING_JOB_HANG);
    alerts_expect(sampling_loop_alerts(supervisor->loop), FINDING_JOB_COLLECTIVE_MISMATCH);
}

static bool is_waiting_for_work(struct supervisor *supervisor)
{
    ignore_wakes_of_busy_processes(supervisor);
    LIST_EACH(process, supervisor->tree.processes)
        process->place = stacks_place_of(&supervisor->hang.stacks, process->base.pid);
    return waiting_for_work(&supervisor->tree, supervisor_evidence(supervisor), supervisor->shared);
}

static void use_stacks(struct supervisor *supervisor)
{
    struct hang_detector *hang = &supervisor->hang;
    bool is_certain = hang->state == HANG_READING_STACKS;
    hang->state = HANG_WATCHING;
    /* So that writing the stacks does not count as progress. */
    process_tree_scan(&supervisor->tree);
    hang->checked_s = clock_monotonic_s();
    bool has_printed = relay_shared_output_bytes(supervisor->shared) != hang->checked_bytes;
    if (has_printed || (!is_certain && is_waiting_for_work(supervisor)))
        restart_timer(supervisor);
    else if (is_certain)
        declare_hang(supervisor);
    else
        request_stacks(supervisor, HANG_READING_STACKS);
}

/* Returns whether the real work is done outside the job's process tree. */
static bool check_for_proxy(struct supervisor *supervisor)
{
    const char *proxy = job_find_proxy(&supervisor->tree);
    if (!proxy)
        return false;
    if (!supervisor->hang.has_reported_proxy)
        supervisor_print(supervisor,
                         "the processes that %s starts are not children of this run, so a hang "
                         "in them cannot be detected",
                         proxy);
    supervisor->hang.has_reported_proxy = true;
    supervisor->job.knows_pids = false;
    return true;
}

/* Normal waits are checked for well before the limit, because the time spent in one that ends just
 * before the limit must not count. */
static void check_stall(struct supervisor *supervisor, bool has_proxy)
{
    double stalled_s = supervisor->hang.checked_s - supervisor->hang.progress_s;
    double limit_s = supervisor->options->hang_after_s;
    if (stalled_s < limit_s / CHECKS_PER_LIMIT)
        return;
    if (has_proxy || waiting_for_user(&supervisor->tree, supervisor->shared)) {
        restart_timer(supervisor);
    } else if (stalled_s >= limit_s) {
        bool is_uncertain =
            waiting_may_be_for_work(&supervisor->tree, supervisor_evidence(supervisor));
        request_stacks(supervisor, is_uncertain ? HANG_CHECKING_STACKS : HANG_READING_STACKS);
    }
}

/* NCCL's watchdog aborts the rank soon after, and then the hook can send nothing. */
static bool has_logged_timeout(const struct supervisor *supervisor)
{
    AUTO(buf_free) struct buf buf = {0};
    return str_has(relay_shared_tail(supervisor->shared, TIMEOUT_OUTPUT_BYTES, &buf),
                   "Watchdog caught collective operation timeout");
}

static void check_progress(struct supervisor *supervisor, double now_s)
{
    struct hang_detector *hang = &supervisor->hang;
    uint64_t bytes = relay_shared_output_bytes(supervisor->shared);
    supervisor_scan(supervisor);
    if (!hang->has_seen_training && supervisor->speed.profiler.tracker.source == STEPS_BACKWARD) {
        hang->has_seen_training = true;
        waiting_note_training(&supervisor->tree);
    }
    bool has_proxy = check_for_proxy(supervisor);
    hang->activity = JOB_PROGRESSING;
    if (bytes == hang->checked_bytes)
        hang->activity =
            job_activity_measure(&supervisor->tree, &supervisor->job,
                                 supervisor_evidence(supervisor), now_s - hang->checked_s);
    else if (has_logged_timeout(supervisor))
        hang_detect_ask_ranks(supervisor);
    hang->checked_bytes = bytes;
    hang->checked_s = now_s;

    if (hang->activity == JOB_PROGRESSING) {
        if (supervisor->run.hung_s > 0 && !supervisor->options->kills_on_hang) {
            supervisor_print(supervisor, "the job is making progress again");
            supervisor->run.hung_s = 0;
        }
        restart_timer(supervisor);
    } else if (supervisor->options->hang_after_s > 0 && supervisor->run.hung_s == 0) {
        check_stall(supervisor, has_proxy);
    }
}

/* A job that has just started is checked more often, because it may end soon. */
static double check_interval_s(const struct supervisor *supervisor)
{
    double limit_s = supervisor->options->hang_after_s;
    double span_s = limit_s > 0 ? fmin(supervisor->ticks, limit_s) : supervisor->ticks;
    return fmin(span_s / CHECKS_PER_LIMIT, MAX_CHECK_INTERVAL_S);
}

void hang_detect_tick(struct supervisor *supervisor)
{
    struct hang_detector *hang = &supervisor->hang;
    double now_s = clock_monotonic_s();
    double late_s = now_s - hang->checked_s - check_interval_s(supervisor);
    if (hang->state == HANG_KILL_DUE) {
        hang->state = HANG_WATCHING;
        supervisor->shared->end.has_hung = true;
        job_kill(supervisor, "the hung job", true);
    } else if (hang->state == HANG_ASKING_RANKS) {
        if (stacks_receive(&hang->stacks, 0)) {
            store_stacks(supervisor);
            hang->state = HANG_WATCHING;
        }
    } else if (hang->state != HANG_WATCHING) {
        if (stacks_receive(&hang->stacks, 0))
            use_stacks(supervisor);
    } else if (late_s >= -TICK_JITTER_S) {
        /* If this check is late, the job may have been suspended together with the supervisor. */
        hang->progress_s += fmax(late_s - MAX_TICK_DELAY_S, 0);
        check_progress(supervisor, now_s);
    }
}
