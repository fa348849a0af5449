#include "run/inspect/watched_job.h"

#include "base/clock.h"
#include "collect/host/platform.h"
#include "diagnose/classify/slow_cause.h"
#include "diagnose/classify/stack_waits.h"
#include "diagnose/diagnose.h"
#include "run/job/job_activity.h"
#include "run/job/source_line.h"
#include "run/profiler/gpu_window.h"

#define RATE_HZ 100.0
/* Of the ticks. A tracker's thread may write a line now and then, in a job that is stuck. */
#define PROGRESSING_SHARE 0.3
/* The hook reads its own files then, which must not count as progress. */
#define HOOK_START_TICKS 2
#define SPINNING_SHARE 0.8
/* A pause is part of a step for up to so many times the job's longest, and so many seconds. */
#define USUAL_PAUSE_FACTOR 3
#define MAX_USUAL_PAUSE_S 300.0

static double measured_ticks(const struct watched_job *job)
{
    return fmax((double)job->ticks - HOOK_START_TICKS, 1);
}

static bool runs_python(const struct process_tree *tree)
{
    AUTO(buf_free) struct buf buf = {0};
    return LIST_ANY(
        process, tree->processes,
        str_starts(str_of(process->base.name), "pt_") ||
            str_starts(str_of(process->base.name), "python") ||
            str_has(file_read_link(&buf, proc_path(&process->base, "exe").text), "/python"));
}

void watched_job_start(struct watched_job *job, int pid, struct event_base *base,
                       const char *py_spy, double duration_s)
{
    job->tree.outsider = getpid();
    process_tree_adopt(&job->tree, pid);
    process_tree_scan(&job->tree);
    job->run =
        (struct run){.command = "", .label = "", .dir = "", .output = "", .odd_rank = NO_RANK};
    job->job = (struct job){&job->run, .pid = pid, .seen_pids = job->tree.seen_pids,
                            .inspection = &job->inspection};
    struct machine machine = {0};
    platform_read_visibility(&machine);
    job->job.knows_pids = machine_knows_pids(&machine);
    job->inspection = (struct inspection){pid, &job->profiler.profile};
    profiler_start(&job->profiler, base, true);
    profiler_set_rate(&job->profiler, RATE_HZ);
    hook_sampler_tick(&job->profiler.sampler, &job->tree);

    struct error error;
    struct inspection *inspection = &job->inspection;
    job->py_spy = (struct py_spy){py_spy, pid, duration_s};
    if (hook_sampler_has_hook(&job->profiler.sampler)) {
        inspection->stack_source = STACKS_FROM_HOOK;
    } else if (!runs_python(&job->tree)) {
        inspection->stack_source = STACKS_NOT_PYTHON;
    } else if (!py_spy) {
        inspection->stack_source = STACKS_NEED_PY_SPY;
    } else if (py_spy_start(&job->py_spy, &error) == 0) {
        inspection->stack_source = STACKS_FROM_PY_SPY;
    } else {
        inspection->stack_source = STACKS_PY_SPY_FAILED;
        inspection->py_spy_error = arena_copy(&job->arena, str_of(error.text));
    }
}

void watched_job_tick(struct watched_job *job, const struct evidence *evidence, double uptime_s)
{
    process_tree_scan(&job->tree);
    run_add_held_gpus(&job->run, &job->job, evidence, &job->arena);
    if (job->ticks == 0)
        profiler_open_window(&job->profiler, uptime_s);
    if (job->ticks++ >= HOOK_START_TICKS) {
        enum job_activity activity = job_activity_measure(&job->tree, &job->job, evidence, 1);
        job->progressing_ticks += activity == JOB_PROGRESSING;
        job->spinning_ticks += activity == JOB_SPINNING;
        job->blocked_ticks += LIST_ANY(process, job->tree.processes, process->base.state == 'D');
    }
    profiler_tick(&job->profiler, &job->tree, NAN);
}

/* py-spy counts no steps, so the one that trains is told by its stacks, or by its GPU. */
static void choose_lead(struct profile *profile, const struct evidence *evidence)
{
    int best = -1;
    LIST_EACH(process, profile->processes) {
        int score = 2 * (profile_share(process, USE_BIT(USE_BACKWARD) | USE_BIT(USE_DATA)) > 0) +
                    LIST_ANY(gpu, evidence->gpus, gpu_find_holder(gpu, process->pid));
        if (!process->is_worker && process->stacks.count && (score > best || best == 0)) {
            profile->lead = process;
            best = score;
        }
    }
}

static void take_py_spy(struct watched_job *job, const struct evidence *evidence)
{
    struct profile *profile = &job->profiler.profile;
    struct error error;
    if (py_spy_finish(&job->py_spy, profile, &error) < 0) {
        job->inspection.stack_source = STACKS_PY_SPY_FAILED;
        job->inspection.py_spy_error = arena_copy(&job->arena, str_of(error.text));
    }
    choose_lead(profile, evidence);
}

/* Adds the process's commonest stack, as a run stores the stacks of a hang. */
static void add_stack_records(const struct watched_job *job, const struct process_profile *process,
                              struct buf *out)
{
    const struct sampled_stack *commonest = NULL;
    LIST_EACH(stack, process->stacks)
        commonest = !commonest || stack->seconds > commonest->seconds ? stack : commonest;
    const struct job_process *member = process_tree_find(&job->tree, process->pid);
    if (!commonest || !member)
        return;
    AUTO(arena_free) struct arena scratch = {0};
    LIST(struct frame_record) frames = {0};
    struct str rest = commonest->frames, path = STR_EMPTY;
    struct frame_record frame = {.is_library = true};
    while (frames_next(&rest, &frame, &path)) {
        const char *dot = memrchr(frame.function.ptr, '.', frame.function.len);
        frame.function = str_skip(frame.function, dot ? (size_t)(dot - frame.function.ptr) + 1 : 0);
        frame.pid = process->pid;
        *LIST_NEW(&scratch, &frames) = frame;
    }
    struct record record;
    int rank = process->is_worker ? NO_RANK : process->rank;
    buf_add(out,
            record_encoded(RECORD_WRITE(
                &record, stack_record, process->pid, process->parent, rank, rank != NO_RANK,
                process->worker, member->base.state == 'D',
                !frame.is_library && source_line_takes_lock(&member->base, path, frame.line))));
    for (size_t i = frames.count; i-- > 0;)
        buf_add(out, record_encoded(frame_record_write(&record, frames.items[i])));
}

/* A program that only waits for work is in none of these places. */
static bool waits_for_itself(const struct stack *stack)
{
    enum stack_wait wait = stack_wait(stack);
    return wait == WAIT_LOCK || wait == WAIT_LOCK_FILE || wait == WAIT_LOADER ||
           wait == WAIT_FULL_QUEUE || wait == WAIT_PEERS || wait == WAIT_RENDEZVOUS;
}

static bool loads_data(const struct profile *profile, const struct stack *stack)
{
    const struct process_profile *process = profile_process(profile, stack->pid);
    if (!process || waits_for_itself(stack))
        return false;
    return process->is_worker ? stack_is_of_busy_worker(stack)
                              : profile_share(process, USE_BIT(USE_DATA)) > 0.5;
}

/* A hook knows how long the job's steps take. Without that, any batch may outlast a short watch. */
static bool may_be_in_long_step(const struct watched_job *job, bool is_loading)
{
    const struct hook_sampler *sampler = &job->profiler.sampler;
    double pause_s = INFINITY, longest_s = 0;
    for (size_t i = 0; i < sampler->count; i++) {
        const struct sampled_process *process = &sampler->targets[i];
        if (process->longest_pause_s > 0)
            pause_s = fmin(pause_s, process->pause_s + clock_monotonic_s() - process->counted_s);
        longest_s = fmax(longest_s, process->longest_pause_s);
    }
    if (longest_s > 0)
        return pause_s < fmin(USUAL_PAUSE_FACTOR * longest_s, MAX_USUAL_PAUSE_S);
    return is_loading && job->profiler.profile.span_s < MAX_USUAL_PAUSE_S;
}

static void judge_stall(struct watched_job *job)
{
    AUTO(buf_free) struct buf records = {0};
    LIST_EACH(process, job->profiler.profile.processes)
        add_stack_records(job, process, &records);
    struct run *run = &job->run;
    run->stack_records = (struct str){arena_copy(&job->arena, buf_str(&records)), records.len};
    run->hangs_spinning = job->spinning_ticks >= SPINNING_SHARE * measured_ticks(job);
    struct stack_list list = stack_list_decode(run->stack_records, &job->arena);
    bool seems_stuck = run->hangs_spinning || job->blocked_ticks >= measured_ticks(job) ||
                       LIST_ANY(stack, list.stacks, waits_for_itself(stack));
    bool is_loading = LIST_ANY(stack, list.stacks, loads_data(&job->profiler.profile, stack));
    if ((seems_stuck || is_loading) && may_be_in_long_step(job, is_loading))
        job->inspection.is_progressing = job->inspection.is_in_long_step = true;
    else if (seems_stuck)
        run->hung_s = job->profiler.profile.span_s;
}

static void read_memory(struct watched_job *job)
{
    AUTO(buf_free) struct buf buf = {0};
    const struct probes *answers = &job->profiler.sampler.answers;
    LIST_EACH(process, job->tree.processes)
        if (!process->is_daemon)
            *LIST_NEW(&job->arena, &job->inspection.memory) = (struct process_memory){
                process->base.pid, proc_private_mib(proc_read_file(&process->base, "statm", &buf)),
                LIST_FIND(answer, answers->gpu_memory, answer->rank == process->base.pid)};
}

void watched_job_finish(struct watched_job *job, struct evidence *evidence)
{
    struct inspection *inspection = &job->inspection;
    struct profile *profile = &job->profiler.profile;
    if (inspection->stack_source == STACKS_FROM_PY_SPY)
        take_py_spy(job, evidence);
    if (inspection->stack_source == STACKS_FROM_HOOK && !profile_share(profile->lead, ALL_USES))
        inspection->stack_source = STACKS_HOOK_WAS_SILENT;
    inspection->is_stopped = LIST_ANY(process, job->tree.processes, process->base.state == 'T');
    inspection->is_progressing = job->profiler.tracker.totals.steps > 0 ||
                                 job->progressing_ticks >= PROGRESSING_SHARE * measured_ticks(job);

    profiler_read_window(&job->profiler, &job->job, evidence);
    if (counters_may_show_float32(profile))
        gpu_window_read_counters(profile);
    if (!inspection->is_progressing && !inspection->is_stopped)
        judge_stall(job);
    if (inspection->is_progressing)
        job->run.slowdown = slow_cause_find(profile);
    read_memory(job);
    evidence->job = &job->job;
    diagnose_inspection(evidence, &job->report);
    evidence->job = NULL;
}

void watched_job_free(struct watched_job *job)
{
    report_free(&job->report);
    profiler_free(&job->profiler);
    process_tree_free(&job->tree);
    arena_free(&job->arena);
}
