#include "run/inspect/inspect.h"

#include "collect/collect.h"
#include "collect/host/lease_sockets.h"
#include "diagnose/classify/process_kind.h"
#include "diagnose/diagnose.h"
#include "os/program.h"
#include "recorder/sampling_loop.h"
#include "run/inspect/watched_job.h"

/* For the hooks to say what holds the memory. That pauses a job, so it comes after the window. */
#define OWNERS_WAIT_S 0.1
#define MAX_OWNERS_WAIT_S 2.0

struct inspector {
    const struct inspect_options *options;
    struct arena arena;
    struct sampling_loop *loop;
    LIST(struct watched_job) jobs;
    unsigned ticks;
    bool has_watched;
};

static void add_job(struct inspector *inspector, int pid)
{
    if (inspector->jobs.count < INSPECT_MAX_JOBS &&
        !LIST_ANY(job, inspector->jobs, job->job.pid == pid))
        LIST_NEW(&inspector->arena, &inspector->jobs)->job.pid = pid;
}

static bool is_within(int pid, int ancestor)
{
    for (int depth = 0; pid > 1 && pid != ancestor && depth < MAX_ANCESTORS; depth++)
        pid = proc_read_real(pid).parent;
    return pid == ancestor;
}

/* Anyone can name a socket, so the process itself shows whose job it is. */
static void add_jobs_under_run(struct inspector *inspector)
{
    struct leased_jobs listed = leases_list_jobs(&inspector->arena);
    LIST_EACH(each, listed.list) {
        struct process process = proc_read_real(each->job_pid);
        if (!process.is_gone && process.parent == each->run_pid &&
            (getuid() == 0 || process.uid == getuid()) && !is_within(getpid(), process.pid) &&
            !LIST_ANY(job, inspector->jobs,
                      is_within(job->job.pid, process.pid) || is_within(process.pid, job->job.pid)))
            add_job(inspector, process.pid);
    }
}

/* Root gets everyone's. */
static void add_own_jobs(struct inspector *inspector)
{
    AUTO(evidence_free) struct evidence evidence = {0};
    AUTO(report_free) struct report report = {0};
    collect_machine(
        &(struct collect_options){inspector->options->timeout_s, COLLECT_HOLDERS, .supply_w = NAN},
        &evidence);
    diagnose(&evidence, &report);
    LIST_EACH(row, report.gpus) {
        LIST_EACH(holder, row->holders) {
            const struct process *process = machine_process(evidence.machine, holder->pid);
            if (process && (holder->kind == KIND_JOB || holder->kind == KIND_NOTEBOOK) &&
                (getuid() == 0 || process->uid == getuid()))
                add_job(inspector, holder->job);
        }
    }
    add_jobs_under_run(inspector);
}

static int add_named_job(struct inspector *inspector, int pid, struct error *error)
{
    struct process process = proc_read_real(pid);
    if (process.is_gone)
        return fail(error, "there is no process %d", pid);
    if (getuid() != 0 && process.uid != getuid())
        return fail(error, "process %d belongs to another user, so only root can inspect it", pid);
    add_job(inspector, pid);
    return 0;
}

static void on_tick(void *context, struct boot_time now)
{
    struct inspector *inspector = context;
    const struct inspect_options *options = inspector->options;
    double left_s = options->duration_s - inspector->ticks++;
    if (inspector->has_watched)
        return;
    options->on_progress(options->context, inspector->jobs.count, left_s);
    LIST_EACH(job, inspector->jobs)
        watched_job_tick(job, alerts_evidence(sampling_loop_alerts(inspector->loop)), now.uptime_s);
    if (left_s < 1 || !LIST_ANY(job, inspector->jobs, process_tree_is_alive(&job->tree)))
        event_base_loopbreak(sampling_loop_base(inspector->loop));
}

static bool awaits_owners(const struct watched_job *job)
{
    const struct hook_sampler *sampler = &job->profiler.sampler;
    return job->run.gpus.count && job->profiler.tracker.totals.steps > 0 &&
           sampler->answers.gpu_memory.count < job->run.gpus.count;
}

static void ask_owners(struct inspector *inspector)
{
    inspector->has_watched = true;
    LIST_EACH(job, inspector->jobs) {
        profiler_set_rate(&job->profiler, PROFILER_SPARSE_HZ);
        hook_sampler_ask_owners(&job->profiler.sampler);
    }
    double waited_s = 0;
    do {
        sampling_loop_run_for(inspector->loop, OWNERS_WAIT_S);
        waited_s += OWNERS_WAIT_S;
    } while (waited_s < MAX_OWNERS_WAIT_S && LIST_ANY(job, inspector->jobs, awaits_owners(job)));
}

static int watch_jobs(struct inspector *inspector, struct report *report, struct error *error)
{
    const struct inspect_options *options = inspector->options;
    inspector->loop = sampling_loop_new(
        &(struct sampling_loop_options){options->timeout_s, NAN, .on_tick = on_tick,
                                        .context = inspector, .needs_full_rate = true});
    if (!inspector->loop)
        return fail(error, "there are no file descriptors left");
    const char *py_spy =
        options->py_spy ? options->py_spy : program_find_in_path(&inspector->arena, "py-spy");
    LIST_EACH(job, inspector->jobs)
        watched_job_start(job, job->job.pid, sampling_loop_base(inspector->loop), py_spy,
                          options->duration_s);
    sampling_loop_run(inspector->loop);
    ask_owners(inspector);
    LIST_EACH(job, inspector->jobs) {
        watched_job_finish(job, alerts_evidence(sampling_loop_alerts(inspector->loop)));
        if (process_tree_is_alive(&job->tree))
            report_add_inspection(report, &job->report);
    }
    return report->jobs.count ? 0 : fail(error, "the job ended while it was being inspected");
}

struct inspector *inspect(const struct inspect_options *options, struct report *report,
                          struct error *error)
{
    struct inspector *inspector = must_calloc(sizeof *inspector);
    inspector->options = options;
    if (!options->pid)
        add_own_jobs(inspector);
    if ((options->pid && add_named_job(inspector, options->pid, error) < 0) ||
        (inspector->jobs.count && watch_jobs(inspector, report, error) < 0)) {
        inspector_free(&inspector);
        return NULL;
    }
    report_end_inspection(report);
    return inspector;
}

void inspector_free(struct inspector **inspector)
{
    if (!*inspector)
        return;
    LIST_EACH(job, (*inspector)->jobs)
        watched_job_free(job);
    if ((*inspector)->loop)
        sampling_loop_end((*inspector)->loop, STOP_REASON_INTERRUPTED, &(struct error){0});
    arena_free(&(*inspector)->arena);
    free(*inspector);
}
