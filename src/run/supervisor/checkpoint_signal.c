/* Asks a job to save a checkpoint, with the signal that the user has named. */
#include "base/clock.h"
#include "diagnose/classify/process_kind.h"
#include "os/kill.h"
#include "run/supervisor/supervisor_internal.h"

/* A trainer first finishes its step. */
#define START_TIMEOUT_S 30.0
#define QUIET_S 5.0
/* A job that trains or runs for longer after the signal has not exited because of it. */
#define MAX_LAST_STEP_S 60.0
#define MAX_QUIT_S 600.0
#define RESCAN_S 0.2
#define SAVING_BYTES 4096 /* in one scan; less is a line of output */

static bool handles(const struct job_process *process, int number)
{
    return !process->is_daemon && proc_has_signal(&process->base, "SigCgt", number);
}

/* A fork has merely inherited its parent's handler. */
static bool has_own_handler(const struct process_tree *tree, const struct job_process *process,
                            int number)
{
    const struct job_process *parent = process_tree_find(tree, process->base.parent);
    return handles(process, number) && !process_is_data_worker(&process->base) &&
           !(process->base.is_fork && parent && handles(parent, number));
}

/* A launcher that handles the signal would pass it on, or end its ranks. */
static bool is_launcher(const struct process_tree *tree, const struct job_process *process,
                        int number)
{
    return LIST_ANY(child, tree->processes,
                    child->base.parent == process->base.pid &&
                        has_own_handler(tree, child, number));
}

static bool ask(struct supervisor *supervisor)
{
    int number = supervisor->options->checkpoint_signal;
    if (!number)
        return false;
    supervisor->has_tried_checkpoint_signal = true;
    supervisor_scan(supervisor);
    const struct process_tree *tree = &supervisor->tree;
    size_t count = 0;
    LIST_EACH(process, tree->processes)
        if (has_own_handler(tree, process, number) && !is_launcher(tree, process, number))
            count += kill_send(&process->base, number, &(struct error){0}) == 0;
    if (!count) {
        supervisor_print(
            supervisor,
            "the job was not asked to save, because it has no handler for that signal (%s)",
            strsignal(number));
        return false;
    }
    supervisor->asked_to_save_s = clock_monotonic_s();
    supervisor->save_ends_s = supervisor->asked_to_save_s + START_TIMEOUT_S;
    supervisor_print(supervisor, "asked the job to save a checkpoint (%s)", strsignal(number));
    return true;
}

void checkpoint_signal_on_fault(struct supervisor *supervisor, const struct finding *fault)
{
    if (!supervisor->options->checkpoint_signal || supervisor->has_tried_checkpoint_signal)
        return;
    /* First, because a job may save and exit with 0 at once. */
    __atomic_store_n(&supervisor->shared->end.was_asked_to_save, true, __ATOMIC_RELEASE);
    if (ask(supervisor))
        supervisor->saved_for = (typeof(supervisor->saved_for)){
            fault->id, secrets_mask(&supervisor->secrets, str_of(fault->title), &supervisor->arena),
            supervisor->run.pace.training_s};
}

void checkpoint_signal_finish(struct supervisor *supervisor)
{
    struct run *run = &supervisor->run;
    struct attempt_end *end = &supervisor->shared->end;
    if (!supervisor->saved_for.id || end->was_stopped ||
        (run->status != 0 && run_signal(run) != supervisor->options->checkpoint_signal) ||
        run->pace.training_s - supervisor->saved_for.training_s > MAX_LAST_STEP_S ||
        clock_monotonic_s() - supervisor->asked_to_save_s > MAX_QUIT_S)
        return;
    end->quit_when_asked = true;
    run->verdict = supervisor->saved_for.id;
    run->title = supervisor->saved_for.title;
    supervisor_print(supervisor,
                     "the job exited soon after it was asked to save, so it may not have finished");
}

/* A second signal could interrupt a save that is under way. */
bool checkpoint_signal_send(struct supervisor *supervisor)
{
    return (supervisor->asked_to_save_s > 0 && checkpoint_signal_is_saving(supervisor)) ||
           ask(supervisor);
}

bool checkpoint_signal_is_saving(struct supervisor *supervisor)
{
    process_tree_scan(&supervisor->tree);
    double now_s = clock_monotonic_s();
    if (LIST_ANY(process, supervisor->tree.processes,
                 !process->is_daemon &&
                     (process->new_written_bytes >= SAVING_BYTES || process->base.state == 'D')))
        supervisor->save_ends_s = fmin(now_s + QUIET_S, supervisor->asked_to_save_s + MAX_SAVE_S);
    return now_s < supervisor->save_ends_s && process_tree_is_alive(&supervisor->tree);
}

void checkpoint_signal_await(struct supervisor *supervisor)
{
    do {
        __atomic_store_n(&supervisor->shared->saw_saving, true, __ATOMIC_RELAXED);
        clock_sleep(RESCAN_S);
    } while (checkpoint_signal_is_saving(supervisor));
}
