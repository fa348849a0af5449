/* The errors and slowdowns during `stress` and `check --deep`, other than a crash. */
#include "base/format.h"
#include "diagnose/classify/gpu_allocation.h"
#include "diagnose/classify/stress_narrowing.h"
#include "diagnose/rules/rules.h"

/* Chips of one model differ by a few percent at the same limit. */
#define SLOW_SHARE 0.85

static bool is_wrong_by_itself(const struct stress_results *results, const struct gpu_id *id)
{
    LIST_EACH(stage, results->stages)
        STAGE_GPU_EACH(gpu, stage)
            if (gpu->stage_error == STAGE_ERROR_WRONG && gpu->peer == NO_PEER &&
                gpu_id_same(&gpu->id, id))
                return true;
    return false;
}

static enum signature_id wording_of(const struct stage *stage, const struct stage_gpu *gpu)
{
    if (gpu->stage_error == STAGE_ERROR_CRASH)
        return SIG_WORK_CRASHED_DRIVER;
    if (gpu->peer != NO_PEER)
        return gpu->stage_error == STAGE_ERROR_WRONG ? SIG_PEER_COPY_DAMAGED : SIG_PEER_COPY_FAILED;
    if (gpu->stage_error == STAGE_ERROR_WRONG)
        return stage->load.kind == STAGE_TRANSFERS ? SIG_TRANSFER_WRONG : SIG_RESULT_WRONG;
    if (gpu->stage_error == STAGE_ERROR_BLOCKED)
        return gpu->is_ready || strcmp(gpu->call, "cuStreamSynchronize") == 0 ? SIG_WORK_HUNG
                                                                              : SIG_CUDA_BLOCKED;
    if (strcmp(gpu->call, "cuInit") != 0)
        return SIG_WORK_FAILED;
    struct str detail = str_of(gpu->detail);
    if (str_starts(detail, "error 802 "))
        return SIG_CUDA_AWAITS_FABRIC;
    bool is_mismatch = str_starts(detail, "error 803 ") || str_starts(detail, "error 804 ");
    return is_mismatch ? SIG_CUDA_IS_MISMATCHED : SIG_CUDA_WOULD_NOT_START;
}

/* Describes a CUDA call for a reader who does not know the API. */
static const char *name_step(struct arena *arena, const char *call)
{
    for (const struct cuda_call *known = cuda_calls; known->prefix; known++)
        if (str_starts(str_of(call), known->prefix))
            return arena_printf(arena, "%s (%s)", known->description, call);
    return call;
}

static void report_stage_error(struct diagnosis *diagnosis, const struct stage *stage,
                               const struct stage_gpu *gpu)
{
    struct arena *arena = diagnosis->arena;
    const struct gpu_id *peer = gpu->peer == NO_PEER ? NULL : &stage->gpus[gpu->peer].id;
    if (gpu->stage_error == STAGE_ERROR_UNABLE) {
        note_unchecked(diagnosis,
                       arena_printf(arena, "%s on %s", load_describe(&stage->load, arena),
                                    gpu_label(arena, &gpu->id)),
                       arena_printf(arena, "%s: %s", name_step(arena, gpu->call), gpu->detail),
                       NULL);
        return;
    }
    if (peer && gpu->stage_error == STAGE_ERROR_WRONG &&
        is_wrong_by_itself(&diagnosis->evidence->results, peer))
        return;

    const struct gpu_id *concerned[] = {&gpu->id, peer};
    for (size_t i = 0; i < COUNT_OF(concerned) && concerned[i]; i++) {
        struct symptom *symptom = symptom_add(diagnosis, wording_of(stage, gpu), &LOG_TIME_LIVE);
        if (strcmp(gpu->call, "cuInit") != 0)
            symptom->event.gpu = *concerned[i];
        symptom_set(symptom, "load", load_describe(&stage->load, arena));
        symptom_set(symptom, "call", gpu->call);
        symptom_set(symptom, "step", name_step(arena, gpu->call));
        symptom_set(symptom, "detail", gpu->detail);
        symptom_set_count(symptom, "temperature", gpu->peak_c);
        symptom_set(symptom, "from", gpu_label(arena, &gpu->id));
        if (peer)
            symptom_set(symptom, "to", gpu_label(arena, peer));
    }
}

/* An Xid is in the evidence already, with more detail. */
static void judge_stage_errors(struct diagnosis *diagnosis, const struct stage *stage)
{
    STAGE_GPU_EACH(gpu, stage)
        if (gpu->stage_error && gpu->stage_error != STAGE_ERROR_XID)
            report_stage_error(diagnosis, stage, gpu);
}

static void list_cuda_order(struct diagnosis *diagnosis)
{
    const char *order = NULL;
    for (int number = 0; number < EVIDENCE_MAX_GPUS; number++)
        LIST_EACH(gpu, diagnosis->evidence->gpus)
            if (gpu_cuda_index(diagnosis->evidence, gpu) == number)
                order = join(diagnosis->arena, order, ", ", "cuda:%d is %s", number,
                             gpu_label(diagnosis->arena, &gpu->id));
    if (order)
        rule_out(diagnosis, "confusion about CUDA's GPU order", "%s", order);
}

void judge_deep_check(struct diagnosis *diagnosis)
{
    LIST_EACH(stage, diagnosis->evidence->results.stages) {
        if (stage->load.kind != STAGE_PROBE)
            continue;
        judge_stage_errors(diagnosis, stage);
        uint64_t ready = 0;
        bool peers_passed = stage->gpu_count > 1 && !stage_worst_error(stage);
        for (size_t i = 0; i < stage->gpu_count; i++)
            if (stage->gpus[i].is_ready)
                ready |= stage_indexes(&(struct stage){.gpu_count = 1, .gpus = &stage->gpus[i]});
        if (!ready)
            continue;
        rule_out(diagnosis, "a failing .cuda()", "a context, copies and a kernel worked on %s",
                 name_gpu_indexes(ready, diagnosis->arena));
        if (peers_passed)
            rule_out(diagnosis, "blocked peer copies", "each arrived intact, both ways");
        list_cuda_order(diagnosis);
    }
}

static bool is_comparable(const struct stage *stage)
{
    return stage->load.kind == STAGE_STEADY && stage->load.purpose == PURPOSE_FIRST_PASS &&
           stage->gpu_count == 1 && stage->outcome == OUTCOME_PASSED;
}

static void compare_with_same_model(struct diagnosis *diagnosis, const struct stage_gpu *stage_gpu)
{
    const struct evidence *evidence = diagnosis->evidence;
    const struct gpu *gpu = evidence_find_gpu(evidence, &stage_gpu->id);
    const struct stage_gpu *fastest = stage_gpu;
    LIST_EACH(stage, evidence->results.stages) {
        const struct stage_gpu *other = &stage->gpus[0];
        const struct gpu *twin = evidence_find_gpu(evidence, &other->id);
        if (is_comparable(stage) && gpu && twin && strcmp(twin->name, gpu->name) == 0 &&
            !(other->power_limit_w > stage_gpu->power_limit_w) &&
            other->speed_gb_s > fastest->speed_gb_s)
            fastest = other;
    }
    if (!(stage_gpu->speed_gb_s < SLOW_SHARE * fastest->speed_gb_s))
        return;
    struct symptom *symptom = symptom_add(diagnosis, SIG_SLOWER_THAN_TWIN, &LOG_TIME_LIVE);
    symptom->event.gpu = stage_gpu->id;
    symptom_set_count(symptom, "share", round(100 * stage_gpu->speed_gb_s / fastest->speed_gb_s));
    symptom_set(symptom, "twin", gpu_label(diagnosis->arena, &fastest->id));
    symptom_set_count(symptom, "temperature", stage_gpu->peak_c);
}

/* These counters run from boot, and here even a few new errors count. */
static void judge_link_growth(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    double errors = new_link_errors(gpu);
    if (errors > 0)
        symptom_set_count(
            symptom_on_gpu(diagnosis, SIG_LINK_ERRORS_UNDER_STRESS, gpu, GPU_LINK_REPLAYS),
            "errors", errors);
}

/* Returns whether the GPU's slowdown flag or its memory temperature made the stage pause. */
static bool judge_pause_for_gpu(struct diagnosis *diagnosis, const struct stage *stage,
                                const struct stage_gpu *stage_gpu)
{
    const struct gpu *gpu = evidence_find_gpu(diagnosis->evidence, &stage_gpu->id);
    if (!gpu)
        return false;
    double memory_c = gpu_peak(gpu, GPU_MEMORY_TEMPERATURE);
    bool has_braked = gpu_peak(gpu, GPU_SLOWED_BY_HEAT_HW) == 1;
    if (!has_braked && !(memory_c >= memory_heat_limit_c(gpu) - BACK_OFF_WITHIN_C))
        return false;
    struct symptom *symptom = symptom_add(diagnosis, SIG_BACKED_OFF_BY_GPU, &LOG_TIME_LIVE);
    symptom->event.gpu = stage_gpu->id;
    symptom_set(symptom, "load", load_describe(&stage->load, diagnosis->arena));
    symptom_set(symptom, "sign",
                has_braked ? "flagged a hardware thermal slowdown"
                           : arena_printf(diagnosis->arena, "had its memory at %.0f C", memory_c));
    symptom_set_duration(symptom, "rested", fmax(stage->rested_s, 1));
    return true;
}

static void judge_pause(struct diagnosis *diagnosis, const struct stage *stage)
{
    if (!(stage->rested_s > 0))
        return;
    const struct stage_gpu *hottest = &stage->gpus[0];
    bool is_explained = stage->load.ceiling_c > 0;
    STAGE_GPU_EACH(gpu, stage) {
        is_explained |= judge_pause_for_gpu(diagnosis, stage, gpu);
        if (gpu->peak_c - gpu->slowdown_c > hottest->peak_c - hottest->slowdown_c)
            hottest = gpu;
    }
    if (is_explained)
        return;

    struct symptom *symptom = symptom_add(diagnosis, SIG_BACKED_OFF, &LOG_TIME_LIVE);
    symptom->event.gpu = hottest->id;
    symptom_set(symptom, "load", load_describe(&stage->load, diagnosis->arena));
    symptom_set_count(symptom, "temperature", hottest->peak_c);
    symptom_set_count(symptom, "limit", hottest->slowdown_c);
    symptom_set_duration(symptom, "rested", fmax(stage->rested_s, 1));
}

static void summarize(struct diagnosis *diagnosis, const struct stage *last)
{
    double loaded_s = 0;
    LIST_EACH(stage, diagnosis->evidence->results.stages)
        loaded_s += stage->outcome == OUTCOME_PASSED ? stage->ran_s : 0;
    if (last->outcome != OUTCOME_PASSED)
        diagnosis->report->summary = "The test was stopped early. No fault was found until then.";
    else
        diagnosis->report->summary = arena_printf(diagnosis->arena,
                                                  "No fault was found in %s of load. A fault that "
                                                  "takes hours to appear is still possible.",
                                                  format_duration(diagnosis->arena, loaded_s));
}

void judge_stress(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    const struct stage *last = NULL;
    LIST_EACH(stage, evidence->results.stages) {
        judge_stage_errors(diagnosis, stage);
        judge_pause(diagnosis, stage);
        if (is_comparable(stage))
            compare_with_same_model(diagnosis, &stage->gpus[0]);
        last = stage;
    }
    LIST_EACH(gpu, evidence->gpus)
        judge_link_growth(diagnosis, gpu);
    note_evidence_gaps(diagnosis);
    if (!last || judge_stress_session(diagnosis, last->session_s))
        return;

    for (enum stage_kind kind = 0; kind < STAGE_PROBE; kind++) {
        const char *where = describe_passes(diagnosis, last->session_s, kind);
        if (where)
            rule_out(diagnosis, load_describe(&(struct load){kind}, diagnosis->arena), "passed %s",
                     where);
    }
    bool has_alarm = LIST_ANY(symptom, diagnosis->symptoms, symptom->severity >= SEVERITY_WARNING);
    if (!has_alarm)
        summarize(diagnosis, last);
}
