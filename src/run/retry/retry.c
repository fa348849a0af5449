#include "run/retry/retry.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/format.h"
#include "os/kill.h"
#include "run/job/process_tree.h"
#include "run/retry/job_input.h"
#include "run/retry/resume.h"
#include "run/retry/retry_policy.h"

#define FREE_MEMORY_TIMEOUT_S 60.0
#define RECHECK_S 1.0

/* They would hold the GPUs and the ports of the next attempt. */
static int kill_survivors(const struct attempt_end *end, struct error *error)
{
    AUTO(process_tree_free) struct process_tree tree = {0};
    for (size_t i = 0; i < end->survivor_count; i++)
        if (proc_is_running(&(struct process){end->survivors[i].pid,
                                              .start_ticks = end->survivors[i].start_ticks,
                                              .is_real = true}))
            process_tree_adopt(&tree, end->survivors[i].pid);
    process_tree_scan(&tree);
    LIST(const struct process) survivors = {0};
    LIST_EACH(process, tree.processes)
        if (!process->is_daemon)
            LIST_APPEND(&tree.arena, &survivors, &process->base);
    int result = survivors.count
                     ? kill_processes((struct process_list){survivors.items, survivors.count},
                                      &(struct time_limit){MAX_SAVE_S}, error)
                     : 0;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    return result;
}

static bool has_ownerless_memory(const struct attempt_end *end, double timeout_s)
{
    AUTO(evidence_free) struct evidence evidence = {0};
    collect_machine(&(struct collect_options){timeout_s, COLLECT_GPUS, .supply_w = NAN,
                                              .log_after_s = INFINITY},
                    &evidence);
    for (size_t i = 0; i < end->gpu_count; i++) {
        const struct gpu *gpu = evidence_find_gpu(&evidence, &end->gpus[i]);
        if (gpu && gpu->holder_list == HOLDERS_COMPLETE && gpu_unowned_mib(gpu) > 0)
            return true;
    }
    return false;
}

/* A lease does its own waiting, for GPUs that are free and healthy. */
static void prepare_gpus(const struct retry_options *options, struct supervisor_options *supervisor,
                         const struct attempt_end *end, bool needs_healthy_gpu)
{
    if (needs_healthy_gpu && !supervisor->wants_gpus) {
        supervisor->wants_gpus = true;
        supervisor->lease.request.count = (int)MAX(end->gpu_count, 1);
    }
    supervisor->lease.waits = supervisor->wants_gpus;
    double deadline_s = clock_monotonic_s() + FREE_MEMORY_TIMEOUT_S;
    while (!supervisor->wants_gpus && end->gpu_count &&
           has_ownerless_memory(end, supervisor->lease.collect.timeout_s)) {
        if (clock_monotonic_s() > deadline_s) {
            options->print("the last attempt's GPU memory is still in use; starting anyway");
            return;
        }
        clock_sleep(RECHECK_S);
    }
}

static int run_attempt(int attempt, char **argv, struct relay_options *relay,
                       struct supervisor_options *supervisor, struct attempt_end *end)
{
    AUTO(arena_free) struct arena scratch = {0};
    setenv("GPUWHY_ATTEMPT", arena_printf(&scratch, "%d", attempt), true);
    supervisor->attempt = attempt;
    supervisor->argv = relay->argv = argv;
    relay->needs_supervisor = supervisor->wants_gpus;
    return relay_run(relay, end);
}

/* Prints the decision, and returns whether there is another attempt. */
static bool prepare_retry(const struct retry_options *options,
                          struct supervisor_options *supervisor, struct resume *resume,
                          const struct job_input *input, struct retry_counts *counts,
                          const struct attempt_end *end, int status)
{
    AUTO(arena_free) struct arena scratch = {0};
    const char *failure = arena_printf(
        &scratch, "attempt %d of %d ended with %s", supervisor->attempt, options->retries + 1,
        end->verdict[0] ? end->verdict : arena_printf(&scratch, "status %d", status));
    struct retry_decision decision = {.why = retry_refusal(counts, options->retries, end)};
    struct error error;
    /* Only a job that may be started again has its last processes killed. */
    if (!decision.why && (kill_survivors(end, &error) < 0 || job_input_rewind(input, &error) < 0))
        decision.why = error.text;
    if (!decision.why)
        decision = retry_decide(counts, end, resume_after_failure(resume, end->is_diverged));
    if (decision.retries && resume->obstacle)
        decision = (struct retry_decision){.why = resume->obstacle};
    if (!decision.retries) {
        options->print("%s; not retrying, because %s", failure, decision.why);
        return false;
    }
    options->print("%s; retrying in %s%s%s, because %s", failure,
                   format_duration(&scratch, retry_delay_s(counts)), resume->path ? " from " : "",
                   resume->path ? resume->path : "", decision.why);
    clock_sleep(retry_delay_s(counts));
    prepare_gpus(options, supervisor, end, decision.needs_healthy_gpu);
    return true;
}

int retry_run(const struct retry_options *options, struct relay_options *relay,
              struct supervisor_options *supervisor)
{
    struct attempt_end end;
    if (!options->retries && !options->resume_with)
        return relay_run(relay, &end);

    static struct resume resume; /* the last supervisor's arguments are in it */
    struct error error;
    if (resume_start(&resume, options, relay->argv, supervisor->box.dir, &error) < 0) {
        options->print("%s", error.text);
        return EXIT_OWN_FAILURE;
    }
    /* The relay closes standard output when the job does. */
    AUTO(close_fd) int stdout_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    struct retry_counts counts = {0};
    struct job_input input = job_input_note();
    for (int attempt = 1;; attempt++) {
        int status = run_attempt(attempt, resume_command(&resume), relay, supervisor, &end);
        if (!options->retries)
            return status;
        /* A job may exit with 0 when gpuwhy stops it, or asks it to save. */
        if (status == 0 && (end.was_stopped || end.quit_when_asked))
            status = 128 + SIGTERM;
        if (status == 0 ||
            !prepare_retry(options, supervisor, &resume, &input, &counts, &end, status))
            return status;
        dup2(stdout_fd, STDOUT_FILENO);
    }
}
