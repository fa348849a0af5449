/* The supervisor's side of --guard-memory: starts the guard, and records what it did. */
#include <errno.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "run/guard/guard.h"
#include "run/supervisor/supervisor_internal.h"

#define DISMISS_TIMEOUT_S 0.2
#define POLL_INTERVAL_S 0.005

static bool has_exited(struct guard *guard)
{
    if (guard->pid && waitpid(guard->pid, NULL, WNOHANG) != 0)
        guard->pid = 0;
    return !guard->pid;
}

static void wait_while(struct guard *guard, enum guard_phase phase, double timeout_s)
{
    for (double deadline_s = clock_deadline_s(timeout_s);
         guard_phase(guard) == phase && !has_exited(guard) && clock_monotonic_s() < deadline_s;)
        clock_sleep(POLL_INTERVAL_S);
}

static void start_guard(struct supervisor *supervisor)
{
    struct guard *guard = supervisor->guard =
        guard_start(supervisor->shared, supervisor->options->checkpoint_signal != 0);
    if (!guard) {
        supervisor_print(supervisor, "warning: --guard-memory could not start: %s",
                         strerror(errno));
        return;
    }
    wait_while(guard, GUARD_STARTING, GUARD_START_TIMEOUT_S);
    if (guard_phase(guard) == GUARD_STARTING)
        supervisor_print(supervisor, "warning: --guard-memory is not watching the job yet");
    else if (!guard->is_locked)
        supervisor_print(supervisor, "warning: --guard-memory could not lock all of its memory, so "
                                     "it may react late; raise 'ulimit -l' to 8192");
}

void guard_watch_start(struct supervisor *supervisor)
{
    if (!supervisor->options->guards_memory)
        return;
    start_guard(supervisor);
    message_send(supervisor->socket_fd, MESSAGE_GUARDED, STR_EMPTY, -1);
}

static void take_stop(struct supervisor *supervisor)
{
    bool was_asked_to_save = supervisor->run.guard_stop.was_asked_to_save;
    supervisor->run.guard_stop = supervisor->guard->stop;
    supervisor->run.guard_stop.was_asked_to_save = was_asked_to_save;
}

void guard_watch_tick(struct supervisor *supervisor)
{
    struct guard *guard = supervisor->guard;
    if (!guard)
        return;
    if (has_exited(guard) && guard_phase(guard) <= GUARD_WATCHING) {
        supervisor_print(supervisor, "warning: the process of --guard-memory has died, so the job "
                                     "is no longer guarded");
        supervisor->guard = NULL;
        return;
    }
    gpu_report_post(&guard->gpus, supervisor_evidence(supervisor), supervisor->job.knows_pids);
    enum guard_phase phase = guard_phase(guard);
    struct guard_stop *stop = &supervisor->run.guard_stop;
    if ((phase == GUARD_SAVING || phase == GUARD_STOPPING) && !stop->cause) {
        take_stop(supervisor);
        supervisor_print(supervisor,
                         "the RAM is about to run out, so --guard-memory is stopping the job");
        stop->was_asked_to_save = phase == GUARD_SAVING && checkpoint_signal_send(supervisor);
    }
    if (phase == GUARD_SAVING &&
        !(stop->was_asked_to_save && checkpoint_signal_is_saving(supervisor)))
        __atomic_store_n(&guard->is_save_over, true, __ATOMIC_RELAXED);
}

void guard_watch_finish(struct supervisor *supervisor)
{
    struct guard *guard = supervisor->guard;
    if (!guard)
        return;
    __atomic_store_n(&guard->is_dismissed, true, __ATOMIC_RELAXED);
    wait_while(guard, GUARD_WATCHING, DISMISS_TIMEOUT_S);
    if (guard_phase(guard) > GUARD_WATCHING) /* the waits below may outlast the relay's timeout */
        __atomic_store_n(&supervisor->shared->saw_saving, true, __ATOMIC_RELAXED);
    wait_while(guard, GUARD_SAVING, GUARD_GRACE_S);
    wait_while(guard, GUARD_STOPPING, GUARD_GRACE_S + GUARD_KILL_TIMEOUT_S);
    if (guard_phase(guard) > GUARD_WATCHING)
        take_stop(supervisor);
}
