#include "stress/stress_session.h"

#include <unistd.h>

#include "base/format.h"
#include "collect/backends/backend_table.h"
#include "collect/host/lease_sockets.h"
#include "diagnose/diagnose.h"
#include "os/paths.h"
#include "os/this_host.h"

#define DEFAULT_DURATION_S 300.0

void stress_session_free(struct stress_session *session)
{
    lease_end(&session->lease);
    evidence_free(&session->evidence);
    evidence_free(&session->earlier);
}

static int load_previous_session(struct stress_session *session, struct plan *plan,
                                 struct error *error)
{
    AUTO(history_reader_close) struct history_reader reader = {0};
    const struct stress_results *earlier = &session->earlier.results;
    struct stress_results *results = &session->evidence.results;
    if (history_reader_open(&reader, &session->options.reader, &session->earlier, error) < 0)
        return -1;
    if (!earlier->stages.count || reader.history->is_foreign)
        return fail(error, "there is nothing to resume; start with 'gpuwhy stress'");
    const struct stage *last = earlier->stages.items[earlier->stages.count - 1];
    session->id_s = last->session_s;
    if (last->names && !results->names) {
        results->names = last->names;
        plan_add_notice(plan, "Using --gpus %s, as in the previous test.", last->names);
    }
    LIST_EACH(stage, earlier->stages)
        if (stage->session_s == session->id_s)
            LIST_APPEND(&session->evidence.arena, &results->stages, stage);
    results->earlier_count = results->stages.count;
    return 0;
}

/* A crash would kill the jobs on every GPU, not only on those that are tested. */
static int check_for_jobs(const struct stress_session *session, const struct evidence *live,
                          const struct report *report, struct plan *plan, struct error *error)
{
    LIST_EACH(row, report->gpus) {
        const char *use =
            row->is_in_use || row->gpu->lease.pid ? describe_use(live, row, &plan->arena) : NULL;
        const char *exclusion = describe_exclusion(live, report, row, &plan->arena);
        if (use && !session->options.ignores_jobs)
            return fail(
                error, "%s, and a crash would kill that job; to continue anyway, add --force", use);
        if (use)
            plan_add_notice(plan, "%s. A crash would kill that job.", use);
        else if (exclusion && !session->evidence.results.names)
            plan_add_notice(plan, "Not tested: %s.", exclusion);
    }
    return 0;
}

static bool is_under_test(const struct stress_results *results, const struct gpu *gpu)
{
    return LIST_ANY(id, results->gpus, gpu_id_same(id, &gpu->id));
}

static int lease_gpus(struct stress_session *session, struct plan *plan, struct error *error)
{
    struct evidence *evidence = &session->evidence;
    const char *names = evidence->results.names;
    struct lease_options wanted = {{.names = names, .allows_faulty = names != NULL},
                                   .owner = getpid(),
                                   .collect = {session->options.stress.timeout_s, .supply_w = NAN}};
    AUTO(evidence_free) struct evidence live = {0};
    AUTO(report_free) struct report report = {0};
    collect_machine(&wanted.collect, &live);
    diagnose(&live, &report);
    if (check_for_jobs(session, &live, &report, plan, error) < 0)
        return -1;
    if (!names)
        wanted.request.count = (int)choose_free_gpus(&live, &report, &plan->arena).count;
    if (lease_acquire(&session->lease, &wanted, error) < 0)
        return -1;
    for (size_t i = 0; i < session->lease.count; i++)
        LIST_APPEND(&evidence->arena, &evidence->results.gpus, &session->lease.gpus[i].id);
    LIST_EACH(gpu, live.gpus)
        if (gpu_get(gpu, GPU_DRIVES_DISPLAY) == 1 && is_under_test(&evidence->results, gpu))
            plan_add_notice(
                plan,
                "GPU %d drives a display. The screen will be slow, and some GPU memory is "
                "kept free for it.",
                gpu->id.index);
    return 0;
}

/* A plan with no GPUs means that nothing is left to do. */
static struct stage_plan next_stage(const struct stress_session *session, size_t done)
{
    if (!session->is_narrowing)
        return done < session->first_pass.stages.count ? *session->first_pass.stages.items[done]
                                                       : (struct stage_plan){0};
    struct stage_plan next = narrow_down(&session->evidence.results, session->id_s).next;
    if (session->options.duration_s)
        next.load.planned_s = next.load.purpose == PURPOSE_GAUGE
                                  ? fmin(next.load.planned_s, session->options.duration_s)
                                  : session->options.duration_s;
    return next;
}

static double remaining_time_s(const struct first_pass *first_pass, size_t first)
{
    double sum_s = 0;
    for (size_t i = first; i < first_pass->stages.count; i++)
        sum_s += first_pass->stages.items[i]->load.planned_s;
    return sum_s;
}

/* Wrong results do not harm the driver, so the other GPUs are still worth testing. */
static bool may_continue(const struct stress_session *session)
{
    const struct stress_results *results = &session->evidence.results;
    const struct stage *last = results->stages.items[results->stages.count - 1];
    return last->outcome == OUTCOME_PASSED ||
           (!session->is_narrowing && stage_worst_error(last) == STAGE_ERROR_WRONG);
}

/* A lease stops only jobs that are started through gpuwhy. A GPU's load proves nothing here,
 * because it may still come from our last stage. */
static const char *describe_new_job(const struct stress_session *session, struct arena *arena)
{
    AUTO(evidence_free) struct evidence now = {0};
    collect_machine(&(struct collect_options){session->options.stress.timeout_s, COLLECT_INVENTORY,
                                              .supply_w = NAN},
                    &now);
    leases_collect(&now, getpid(), 0, arena);
    LIST_EACH(gpu, now.gpus) {
        if (session->options.ignores_jobs && !is_under_test(&session->evidence.results, gpu))
            continue;
        int pid = gpu->lease.pid;
        HOLDER_EACH(holder, gpu)
            if (holder->computes)
                pid = holder->pid;
        if (pid)
            return arena_printf(arena, "process %d has started using GPU %d", pid, gpu->id.index);
        if (gpu_unowned_mib(gpu) > 0 && is_under_test(&session->evidence.results, gpu))
            return arena_printf(arena, "an unknown process has started using GPU %d",
                                gpu->id.index);
    }
    return NULL;
}

static int run_stages(struct arena *arena, const void *context, struct error *error)
{
    struct stress_session *session = (struct stress_session *)context;
    const struct stress_session_options *options = &session->options;
    AUTO(stage_runner_end) struct stage_runner runner = {0};
    if (stage_runner_begin(&runner, &options->stress, &session->evidence, session->id_s, error) < 0)
        return -1;
    for (size_t done = 0; !stage_runner_was_interrupted() && (!done || may_continue(session));
         done++) {
        struct stage_plan next = next_stage(session, done);
        if (!next.gpus)
            break;
        const char *new_job = describe_new_job(session, arena);
        if (new_job && !done)
            return fail(error, "%s, so no test was run", new_job);
        if (new_job) {
            evidence_add_unchecked(&session->evidence, "the remaining stages", new_job,
                                   "gpuwhy stress --resume");
            session->has_stopped_for_job = true;
            break;
        }
        options->on_stage(options->stress.context, done + 1, session->first_pass.stages.count,
                          remaining_time_s(&session->first_pass, done + 1));
        if (stage_runner_run(&runner, &next, error) < 0)
            return -1;
    }
    return 0;
}

static const char *format_gpus(const struct stress_results *results, uint64_t gpus,
                               struct arena *arena)
{
    uint64_t indexes = 0;
    for (size_t i = 0; i < results->gpus.count; i++)
        indexes |= (gpus >> i & 1) << ((unsigned)results->gpus.items[i]->index % 64);
    return name_gpu_indexes(indexes, arena);
}

struct stage_share {
    enum stage_kind kind;
    double weight;
};

/* Its `planned_s` is only the weight so far. */
static void add_stage(struct stress_session *session, struct first_pass *pass,
                      struct stage_share share, uint64_t gpus)
{
    double rate_hz = share.kind == STAGE_BURSTS ? session->options.rate_hz : 0;
    if (session->options.kinds >> share.kind & 1)
        *LIST_NEW(&session->evidence.arena, &pass->stages) =
            (struct stage_plan){{share.kind, PURPOSE_FIRST_PASS, share.weight, rate_hz}, gpus};
}

/* From the least to the most likely to crash the machine: each GPU alone, then growing groups. */
static struct first_pass list_first_pass(struct stress_session *session)
{
    static const struct stage_share alone[] = {
        {STAGE_MEMORY, 2}, {STAGE_TRANSFERS, 1}, {STAGE_STEADY, 3}, {STAGE_BURSTS, 4}};
    static const struct stage_share together[] = {{STAGE_STEADY, 2}, {STAGE_BURSTS, 6}};
    size_t gpu_count = session->evidence.results.gpus.count;
    struct first_pass pass = {0};
    for (size_t gpu = 0; gpu < gpu_count; gpu++)
        ARRAY_EACH(share, alone)
            add_stage(session, &pass, *share, 1ULL << gpu);
    for (size_t size = 2; size <= gpu_count; size++)
        ARRAY_EACH(share, together)
            add_stage(session, &pass, *share, UINT64_MAX >> (64 - size));
    /* Last, because a copy that blocks can leave the driver stuck. */
    if (gpu_count > 1)
        add_stage(session, &pass, (struct stage_share){STAGE_PEERS, 2},
                  UINT64_MAX >> (64 - gpu_count));

    double total_s = session->options.duration_s ? session->options.duration_s : DEFAULT_DURATION_S;
    double weights = remaining_time_s(&pass, 0);
    LIST_EACH(planned, pass.stages)
        planned->load.planned_s *= total_s / weights;
    return pass;
}

static void plan_first_pass(struct stress_session *session, struct plan *plan)
{
    const struct stress_results *results = &session->evidence.results;
    struct first_pass whole = list_first_pass(session);
    AUTO(buf_free) struct buf lines = {0};
    uint64_t listed = 0;
    LIST_EACH(planned, whole.stages) {
        if (stage_plan_has_passed(results, session->id_s, planned))
            continue;
        LIST_APPEND(&plan->arena, &session->first_pass.stages, planned);
        if (planned->gpus != listed)
            buf_printf(&lines, "%s%s: ", listed ? "\n" : "",
                       format_gpus(results, planned->gpus, &plan->arena));
        buf_printf(&lines, "%s%s", planned->gpus == listed ? ", " : "",
                   load_describe(&planned->load, &plan->arena));
        listed = planned->gpus;
    }
    if (listed)
        plan_call(
            plan,
            arena_printf(&plan->arena, "Put the GPUs under full load, for %s in total",
                         format_duration(&plan->arena, remaining_time_s(&session->first_pass, 0))),
            run_stages, session)
            ->shown = arena_copy(&plan->arena, buf_str(&lines));
}

static void plan_narrowing(struct stress_session *session, struct plan *plan)
{
    static const char *const questions[PURPOSE_COUNT] = {
        [PURPOSE_FEWER] = "whether it passes with fewer GPUs",
        [PURPOSE_OTHERS] = "whether other GPUs fail too",
        [PURPOSE_COOLER] = "whether it passes at a lower temperature",
        [PURPOSE_SWAPPED] = "whether the fault follows the GPU or stays with the slot",
        [PURPOSE_GAUGE] = "whether the power limits are lower now, and if so whether all GPUs pass",
    };
    struct arena *arena = &plan->arena;
    struct stage_plan next = next_stage(session, 0);
    if (next.gpus)
        plan_call(plan,
                  arena_printf(arena,
                               "Run %s on %s for %s, to see %s; then further tests, depending "
                               "on the result",
                               load_describe(&next.load, arena),
                               format_gpus(&session->evidence.results, next.gpus, arena),
                               format_duration(arena, next.load.planned_s),
                               questions[next.load.purpose]),
                  run_stages, session);
}

int stress_session_plan(struct stress_session *session,
                        const struct stress_session_options *options, struct plan *plan,
                        struct error *error)
{
    *session = (struct stress_session){.options = *options, .id_s = host_time_now().wall_s};
    if (backend_choose()->vendor != VENDOR_NVIDIA)
        return fail(
            error,
            "stress cannot load AMD's GPUs: its test kernels are only for NVIDIA's. To record a "
            "crash under load, start your own job with 'gpuwhy run'");
    evidence_add_machine(&session->evidence, VIEW_WATCHED);
    session->evidence.results.names = options->names;
    plan_add_notice(plan, "This test may crash the machine. Save your work first. "
                          "After a crash, run 'gpuwhy' to see which stage caused it.");
    const char *volatile_reason = path_volatile_reason(options->stress.box.dir);
    if (volatile_reason)
        plan_add_notice(
            plan, "The results may be lost in a crash: %s. Choose another directory with --dir.",
            volatile_reason);
    if ((options->resumes && load_previous_session(session, plan, error) < 0) ||
        lease_gpus(session, plan, error) < 0)
        return -1;

    session->is_narrowing =
        narrow_down(&session->evidence.results, session->id_s).conclusion != CONCLUSION_NONE;
    if (session->is_narrowing)
        plan_narrowing(session, plan);
    else
        plan_first_pass(session, plan);
    if (!plan->steps.count && !options->resumes)
        return fail(error, "peer copies need two GPUs, but only one is available");
    return 0;
}
