/* Each experiment repeats the smallest failure with one thing changed: the temperature, the number
 * of GPUs, which GPUs, their slots, or their limits. Those likely to pass come first. */
#include "diagnose/classify/stress_narrowing.h"

#define HOT_WITHIN_C 10
#define COOLER_BY_C 10
#define SAME_DRAW_SHARE 0.95
#define CAPPED_SHARE 0.95
/* Each failure may damage a file system, so no more than these are provoked. */
#define MAX_FAILURES 4
#define SHORTEST_S 30.0
#define GAUGE_S 5.0
#define CONFIRMATION_S 180.0

struct reasoning {
    const struct stress_results *results;
    double session_s;
    const struct stage *failure;
    uint64_t failed_gpus, all_gpus;
    struct narrowing *result;
};

#define SESSION_EACH(stage, reasoning)                                                             \
    LIST_EACH(stage, (reasoning)->results->stages)                                                 \
        if ((stage)->session_s == (reasoning)->session_s)

static size_t size_of(uint64_t gpus)
{
    return (size_t)__builtin_popcountll(gpus);
}

static uint64_t first_of(uint64_t gpus)
{
    return gpus & -gpus;
}

enum likeness {
    SAME_GPU = 1,
    SAME_SLOT = 2,
    IN_PLACE = SAME_GPU | SAME_SLOT
};

/* The present GPUs that match one of the stage's in exactly that way. */
static uint64_t gpus_like(const struct stress_results *results, const struct stage *stage,
                          enum likeness way)
{
    uint64_t gpus = 0;
    for (size_t i = 0; i < results->gpus.count; i++) {
        const struct gpu_id *id = results->gpus.items[i];
        STAGE_GPU_EACH(gpu, stage)
            if ((strcmp(gpu->id.uuid, id->uuid) == 0 ? SAME_GPU : 0) +
                    (pci_equal(gpu->id.pci, id->pci) ? SAME_SLOT : 0) ==
                (int)way)
                gpus |= 1ULL << i;
    }
    return gpus;
}

static bool is_uncapped(const struct stage *stage)
{
    return stage->load.purpose < PURPOSE_GAUGE;
}

/* A stage of the first pass counts only if it ran for `at_least_s`. */
static const struct stage *find_pass(const struct reasoning *reasoning, const struct load *like,
                                     uint64_t gpus, double at_least_s)
{
    const struct stage *found = NULL;
    SESSION_EACH(stage, reasoning)
        if (stage->outcome == OUTCOME_PASSED && is_uncapped(stage) && !stage->load.ceiling_c &&
            stage->load.kind == like->kind && stage->load.rate_hz == like->rate_hz &&
            (stage->load.purpose != PURPOSE_FIRST_PASS || stage->ran_s >= at_least_s) &&
            gpus_like(reasoning->results, stage, IN_PLACE) == gpus)
            found = stage;
    return found;
}

bool stage_plan_has_passed(const struct stress_results *results, double session_s,
                           const struct stage_plan *planned)
{
    return find_pass(&(struct reasoning){results, session_s}, &planned->load, planned->gpus, 0);
}

static const struct stage *passed_on(const struct reasoning *reasoning, uint64_t gpus)
{
    return find_pass(reasoning, &reasoning->failure->load, gpus, reasoning->failure->ran_s);
}

/* The last such stage that passed or failed. With `gpus` 0, on any GPUs. */
static const struct stage *find_result(const struct reasoning *reasoning, enum purpose purpose,
                                       uint64_t gpus)
{
    const struct stage *found = NULL;
    SESSION_EACH(stage, reasoning)
        if (stage->load.purpose == purpose &&
            (stage->outcome == OUTCOME_PASSED || stage_has_hard_failure(stage)) &&
            (!gpus || gpus_like(reasoning->results, stage, IN_PLACE) == gpus))
            found = stage;
    return found;
}

/* These two, like the steps below, return true to end the reasoning for now. */
static bool propose(const struct reasoning *reasoning, enum purpose purpose, uint64_t gpus)
{
    const struct stage *failure = reasoning->failure;
    reasoning->result->next = (struct stage_plan){
        {.kind = failure->load.kind,
         .purpose = purpose,
         .planned_s = fmax(fmax(failure->load.planned_s, 2 * failure->ran_s), SHORTEST_S),
         .rate_hz = failure->load.rate_hz},
        gpus};
    return true;
}

static bool conclude(const struct reasoning *reasoning, enum conclusion conclusion,
                     const struct stage *proof)
{
    reasoning->result->conclusion = conclusion;
    reasoning->result->proof = proof;
    return true;
}

static bool try_swapped(const struct reasoning *reasoning)
{
    if (size_of(reasoning->failed_gpus) == reasoning->failure->gpu_count)
        return false;
    uint64_t in_its_slot = gpus_like(reasoning->results, reasoning->failure, SAME_SLOT);
    uint64_t moved = gpus_like(reasoning->results, reasoning->failure, SAME_GPU);
    if (reasoning->failure->gpu_count > 1 || !(in_its_slot | moved))
        return conclude(reasoning, CONCLUSION_REARRANGED, NULL);

    const struct stage *result = NULL;
    const uint64_t suspects[] = {in_its_slot, moved};
    ARRAY_EACH(gpus, suspects) {
        if (*gpus && !(result = find_result(reasoning, PURPOSE_SWAPPED, *gpus)))
            return propose(reasoning, PURPOSE_SWAPPED, *gpus);
        if (*gpus && stage_has_hard_failure(result))
            return conclude(reasoning, *gpus == moved ? CONCLUSION_GPU : CONCLUSION_SLOT, result);
    }
    /* With only one of the two tried, it is the other. */
    if (!moved)
        return conclude(reasoning, CONCLUSION_GPU, result);
    return conclude(reasoning, in_its_slot ? CONCLUSION_CURED_BY_SWAP : CONCLUSION_SLOT, result);
}

static bool try_cooler(const struct reasoning *reasoning)
{
    const struct stage *failure = reasoning->failure;
    double hot_c = NAN;
    STAGE_GPU_EACH(gpu, failure)
        if (gpu->peak_c >= gpu->slowdown_c - HOT_WITHIN_C)
            hot_c = fmax(hot_c, gpu->peak_c);
    const struct stage *result = find_result(reasoning, PURPOSE_COOLER, 0);
    if (isnan(hot_c) || (result && stage_has_hard_failure(result)))
        return false;
    if (result)
        return conclude(reasoning, CONCLUSION_HEAT, result);
    propose(reasoning, PURPOSE_COOLER, reasoning->failed_gpus);
    reasoning->result->next.load.ceiling_c = hot_c - COOLER_BY_C;
    return true;
}

static bool try_fewer(const struct reasoning *reasoning)
{
    size_t fewest = reasoning->failure->load.kind == STAGE_PEERS ? 2 : 1;
    if (reasoning->failure->gpu_count <= fewest)
        return false;
    for (uint64_t rest = reasoning->failed_gpus; rest; rest &= rest - 1)
        if (!passed_on(reasoning, reasoning->failed_gpus & ~first_of(rest)))
            return propose(reasoning, PURPOSE_FEWER, reasoning->failed_gpus & ~first_of(rest));
    return false;
}

/* As many GPUs as failed, with as few of the suspects as can be, and never `left_out`. */
static uint64_t others_than(const struct reasoning *reasoning, uint64_t suspects, uint64_t left_out)
{
    const uint64_t choices[] = {~reasoning->failed_gpus, ~suspects, ~left_out};
    uint64_t gpus = 0;
    ARRAY_EACH(choice, choices)
        for (uint64_t rest = reasoning->all_gpus & *choice;
             rest && size_of(gpus) < reasoning->failure->gpu_count; rest &= rest - 1)
            gpus |= first_of(rest);
    return gpus;
}

static bool is_uncapped_failure(const struct stage *stage)
{
    return stage_has_hard_failure(stage) && stage->load.purpose < PURPOSE_SWAPPED;
}

/* A GPU that has been in every failure stays a suspect until as many others fail without it. */
static bool try_others(const struct reasoning *reasoning)
{
    const struct stage *failure = reasoning->failure;
    uint64_t suspects = reasoning->failed_gpus;
    size_t alike = 0;
    SESSION_EACH(stage, reasoning) {
        if (is_uncapped_failure(stage) && stage->gpu_count == failure->gpu_count) {
            suspects &= gpus_like(reasoning->results, stage, IN_PLACE);
            alike += stage->load.purpose != PURPOSE_COOLER;
        }
    }
    if (!suspects || reasoning->failed_gpus == reasoning->all_gpus || alike >= MAX_FAILURES)
        return false;

    for (uint64_t rest = suspects; rest; rest &= rest - 1) {
        uint64_t gpus = others_than(reasoning, suspects, first_of(rest));
        const struct stage *pass = passed_on(reasoning, gpus);
        if (!pass)
            return propose(reasoning, PURPOSE_OTHERS, gpus);
        if (failure->gpu_count == 1)
            return conclude(reasoning, CONCLUSION_GPU_OR_SLOT, pass);
        /* If GPUs that draw less passed, the supply may still be the cause. */
        if (!(stage_limits_w(pass) < SAME_DRAW_SHARE * stage_limits_w(failure)))
            return conclude(reasoning, CONCLUSION_THESE_TOGETHER, pass);
    }
    return false;
}

static bool shows_a_cap(const struct reasoning *reasoning, const struct stage *gauge)
{
    const struct stage_gpu *now = &gauge->gpus[0];
    double limit_w = NAN, peak_mhz = NAN;
    SESSION_EACH(stage, reasoning) {
        for (size_t i = 0; i < stage->gpu_count && is_uncapped(stage); i++) {
            if (gpu_id_same(&stage->gpus[i].id, &now->id)) {
                limit_w = fmax(limit_w, stage->gpus[i].power_limit_w);
                peak_mhz = fmax(peak_mhz, stage->gpus[i].peak_mhz);
            }
        }
    }
    return now->power_limit_w < CAPPED_SHARE * limit_w ||
           now->peak_mhz < CAPPED_SHARE * CAPPED_SHARE * peak_mhz;
}

/* The user sets the limits between two commands. The driver does not report a locked clock, so one
 * GPU is run to measure it. */
static void try_capped(const struct reasoning *reasoning)
{
    const struct stress_results *results = reasoning->results;
    const struct stage *last = results->stages.items[results->stages.count - 1];
    struct narrowing *result = reasoning->result;
    result->proof = find_result(reasoning, PURPOSE_CAPPED, 0);
    if (results->stages.count == results->earlier_count) {
        propose(reasoning, PURPOSE_GAUGE, first_of(reasoning->failed_gpus));
        result->next.load.planned_s = GAUGE_S;
    } else if (last->load.purpose == PURPOSE_GAUGE && shows_a_cap(reasoning, last)) {
        propose(reasoning, PURPOSE_CAPPED, reasoning->all_gpus);
        result->next.load.planned_s = fmax(result->next.load.planned_s, CONFIRMATION_S);
    }
}

/* A supply can trip before the first reading. The draw is then estimated as that of the largest
 * group that passed, plus the limits of the additional GPUs. */
static void compare_draws(const struct reasoning *reasoning)
{
    struct narrowing *result = reasoning->result;
    const struct stage *failure = reasoning->failure, *held = NULL;
    double least_w = NAN;
    SESSION_EACH(stage, reasoning)
        if (stage->outcome == OUTCOME_PASSED && is_uncapped(stage) && stage->peak_w > 0 &&
            stage->gpu_count < failure->gpu_count &&
            (!held || stage->gpu_count > held->gpu_count ||
             (stage->gpu_count == held->gpu_count && stage->peak_w > held->peak_w)))
            held = stage;
    result->held_w = held ? held->peak_w : NAN;
    SESSION_EACH(stage, reasoning)
        if (is_uncapped_failure(stage) && !(stage->peak_w <= result->held_w))
            least_w = fmin(least_w, stage->peak_w);
    result->is_estimate = isnan(least_w) && held;
    result->failed_w = result->is_estimate
                           ? held->peak_w + stage_limits_w(failure) - stage_limits_w(held)
                           : least_w;
}

struct narrowing narrow_down(const struct stress_results *results, double session_s)
{
    struct narrowing result = {CONCLUSION_NONE, .held_w = NAN, .failed_w = NAN};
    struct reasoning reasoning = {results, session_s, .result = &result};
    SESSION_EACH(stage, &reasoning)
        if (is_uncapped_failure(stage) &&
            (!result.failure || stage->gpu_count <= result.failure->gpu_count))
            result.failure = stage;
    if (!result.failure)
        return result;

    result.conclusion = CONCLUSION_OPEN;
    reasoning.failure = result.failure;
    reasoning.failed_gpus = gpus_like(results, result.failure, IN_PLACE);
    reasoning.all_gpus = results->gpus.count ? UINT64_MAX >> (64 - results->gpus.count) : 0;
    compare_draws(&reasoning);
    if (try_swapped(&reasoning) || try_cooler(&reasoning) || try_fewer(&reasoning))
        return result;
    if (result.failure->load.kind == STAGE_PEERS) {
        result.conclusion = CONCLUSION_PEER_PATH;
    } else if (!try_others(&reasoning)) {
        result.conclusion =
            result.failure->gpu_count > 1 ? CONCLUSION_SUPPLY : CONCLUSION_ANY_ALONE;
        try_capped(&reasoning);
    }
    return result;
}
