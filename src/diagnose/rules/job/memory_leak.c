/* When growing memory counts as a leak: in readings of the past, and as a forecast for a running
 * job. A leak grows in every part of a span. Start-up, and a caching allocator's plateau, do not.
 */
#include "base/clock.h"
#include "base/format.h"
#include "diagnose/classify/gpu_activity.h"
#include "diagnose/rules/rules.h"
#include "model/gpu_memory.h"

#define PARTS 6

#define PAST_MIN_SPAN_S 5.0
#define PAST_MIN_GROWTH_MIB 128.0
#define SURE_SPAN_S 300.0 /* a slow start-up can look like a leak for a while */
#define SURE_SPAN_IF_FULL_S 20.0

#define FORECAST_MIN_SPAN_S 18.0
#define FORECAST_MIN_GROWTH_MIB 64.0
/* The longer memory has been growing, the further ahead the forecast reaches. */
#define HORIZON_SPANS 12

/* A trial run may end before there is a forecast. Its leak counts if it is large and has a name. */
#define TRIAL_SPAN_S 6.0
#define TRIAL_EXIT_PARTS 2
#define TRIAL_MIN_MIB 1024.0
#define TRIAL_HORIZON_S 3600.0

struct growth {
    double start_s, span_s;
    double from_mib, to_mib;
    double left_s; /* until the memory is full, at this rate */
    int growing_parts;
    bool grows_at_end;
};

static double peak_mib(const struct series *used, double from_s, double to_s)
{
    struct bucket span = series_span(used, from_s, to_s);
    return span.count ? span.max : NAN;
}

/* Follows the peak since `since_s` through the parts of the span that ends at `end_s`. */
static struct growth measure_growth(const struct series *used, double total_mib, double since_s,
                                    double span_s, double end_s)
{
    struct growth growth = {.start_s = end_s - span_s, .span_s = span_s};
    growth.from_mib = peak_mib(used, since_s, growth.start_s);
    growth.to_mib = peak_mib(used, since_s, end_s);
    double grown_mib = growth.to_mib - growth.from_mib;
    if (grown_mib == 0) /* the usual case, and each part costs a pass over the series */
        return growth;
    growth.left_s = fmax(total_mib - growth.to_mib, 0) / grown_mib * span_s;
    double before_mib = growth.from_mib;
    for (int part = 1; part <= PARTS; part++) {
        double after_mib = peak_mib(used, since_s, end_s - span_s * (PARTS - part) / PARTS);
        growth.grows_at_end = after_mib - before_mib >= grown_mib / PARTS / 4;
        growth.growing_parts += growth.grows_at_end;
        before_mib = after_mib;
    }
    return growth;
}

/* Loading a model makes memory grow as steadily as a leak does, but with the GPU nearly idle. */
static double mean_load(const struct gpu *gpu, const struct growth *growth)
{
    return bucket_mean(gpu_span(gpu, GPU_LOAD, growth->start_s, growth->start_s + growth->span_s));
}

/* The time of the last job: from when memory was last nearly free, to just before it was again. */
static struct bucket last_job(const struct series *memory)
{
    struct bucket job = {0};
    for (size_t i = 0; i < memory->bucket_count; i++) {
        const struct bucket *bucket = &memory->buckets[i];
        bool was_released = bucket->min < job.max / 4;
        if (was_released && bucket->max < PAST_MIN_GROWTH_MIB * 4) {
            job.count = 0; /* ended, but still the last unless another follows */
        } else if (job.count == 0 || bucket->max < job.max / 4) {
            job = *bucket;
        } else {
            job.last_s = bucket->last_s;
            job.max = MAX(job.max, bucket->max);
        }
    }
    return job;
}

/* Looks at the second half of the last job. Returns the level at which memory stayed, or NAN. */
static double judge_past_leak(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    const struct series *used = gpu->readings[GPU_MEMORY_USED].series;
    if (!used || used->count <= PARTS)
        return NAN;
    struct bucket last = last_job(used);
    double total_mib = gpu_capacity_mib(gpu);
    struct growth growth = measure_growth(used, total_mib, last.first_s,
                                          (last.last_s - last.first_s) / 2, last.last_s);
    double grown_mib = growth.to_mib - growth.from_mib;
    if (growth.span_s < PAST_MIN_SPAN_S || mean_load(gpu, &growth) < WORKING_PERCENT)
        return NAN;
    if (grown_mib < PAST_MIN_GROWTH_MIB)
        return growth.to_mib;

    const struct job *job = diagnosis->evidence->job;
    bool is_full = growth.to_mib > 0.95 * total_mib;
    if (growth.growing_parts < PARTS - 1 || !(growth.grows_at_end || is_full) ||
        (job && job->resources && !job_grew_on(job, gpu, growth.start_s, grown_mib)))
        return NAN;

    bool ran_out = diagnosis_has(diagnosis, FINDING_JOB_GPU_OOM);
    struct symptom *symptom = symptom_on_peak(
        diagnosis, ran_out ? SIG_MEMORY_GREW_UNTIL_FULL : SIG_MEMORY_GROWS, gpu, GPU_MEMORY_USED);
    symptom_set_mib(symptom, "from", growth.from_mib);
    symptom_set_mib(symptom, "to", growth.to_mib);
    symptom_set_span(symptom, gpu, growth.span_s);
    if (gpu->clock_is_real && !is_full && !isnan(total_mib))
        symptom_set_duration(symptom, "time_left", growth.left_s);
    if (growth.span_s < (ran_out ? SURE_SPAN_IF_FULL_S : SURE_SPAN_S))
        symptom->confidence = CONFIDENCE_POSSIBLE;
    if (symptom->confidence == CONFIDENCE_POSSIBLE && !ran_out &&
        diagnosis_is_of_recording(diagnosis))
        symptom->severity = SEVERITY_NOTE;
    return NAN;
}

void judge_past_leaks(struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->evidence->job;
    double level_mib = NAN;
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        double own_mib = judge_past_leak(diagnosis, gpu);
        if (!job || run_uses(job->run, &gpu->id))
            level_mib = fmax(level_mib, own_mib);
    }
    if ((!job && diagnosis_is_of_recording(diagnosis)) || !(level_mib > 0) ||
        diagnosis_has(diagnosis, FINDING_JOB_GPU_LEAK))
        return;
    rule_out(diagnosis, "a GPU memory leak", "memory use stayed constant, at %s",
             format_mib(diagnosis->arena, level_mib));
    LIST_EACH(symptom, diagnosis->symptoms)
        if (symptom_is(symptom, FINDING_JOB_GPU_OOM))
            symptom_set(symptom, "did_not_grow", "yes");
}

/* Tries longer and longer spans, up to the latest reading. */
static bool will_run_out(const struct series *used, double total_mib, struct growth *growth)
{
    if (!used || !used->count || !(total_mib > 0))
        return false;
    double now_s = series_recent(used, 0).time_s;
    for (double span_s = FORECAST_MIN_SPAN_S; span_s < SECONDS_PER_DAY; span_s *= PARTS) {
        *growth = measure_growth(used, total_mib, now_s - span_s - span_s / PARTS, span_s, now_s);
        if (growth->growing_parts == PARTS &&
            growth->to_mib - growth->from_mib >= FORECAST_MIN_GROWTH_MIB &&
            growth->left_s <= HORIZON_SPANS * span_s)
            return true;
    }
    return false;
}

static bool would_have_run_out(const struct series *used, double total_mib,
                               struct leak_culprit culprit, struct growth *growth)
{
    if (!culprit.owner || !culprit.has_trained || !used || !used->count ||
        !(culprit.owner->mib >= fmax(TRIAL_MIN_MIB, culprit.process_mib / 2)))
        return false;
    *growth =
        measure_growth(used, total_mib, -INFINITY, TRIAL_SPAN_S, series_recent(used, 0).time_s);
    return growth->growing_parts >= PARTS - TRIAL_EXIT_PARTS && growth->left_s <= TRIAL_HORIZON_S;
}

const char *format_lines(struct arena *arena, const struct memory_owner *owner)
{
    const char *text = NULL;
    ARRAY_EACH(place, owner->lines)
        if (place->file)
            text =
                join(arena, text, " or ", "%s:%d", path_name(str_of(place->file)).ptr, place->line);
    return text;
}

void symptom_set_culprit(struct diagnosis *diagnosis, struct symptom *symptom,
                         struct leak_culprit culprit)
{
    if (!culprit.owner)
        return;
    symptom_set(symptom, "owner_name", culprit.owner->name);
    symptom_set(symptom, "owner_line", format_lines(diagnosis->arena, culprit.owner));
    symptom_set(symptom, "graphs", culprit.is_by_graphs ? "yes" : "");
    symptom_set_mib(symptom, "held", culprit.is_by_graphs ? NAN : culprit.owner->mib);
    symptom_set_count(symptom, "tensors",
                      culprit.owner->tensors > 1 ? culprit.owner->tensors : NAN);
}

/* `share` is the job's part of that memory, or NULL. */
static void describe_forecast(struct symptom *symptom, const struct growth *growth,
                              double total_mib, const struct share *share, bool is_own)
{
    /* Whatever would explain it has been reported already, or belongs to another job. */
    symptom->stands_alone = true;
    symptom_set_mib(symptom, "from", growth->from_mib);
    symptom_set_mib(symptom, "to", growth->to_mib);
    symptom_set_mib(symptom, "total", total_mib);
    symptom_set_duration(symptom, "span", growth->span_s);
    symptom_set_duration(symptom, "time_left", growth->left_s);
    if (!share || !share->own_mib.count)
        return;
    symptom_set_mib(symptom, "own", series_recent(&share->own_mib, 0).value);
    symptom_set(symptom, "grower", is_own ? share->own_grower : share->other_grower);
}

static void forecast_resource(struct diagnosis *diagnosis, const struct job *job,
                              enum resource_kind kind)
{
    static const char *const names[RESOURCE_COUNT] = {
        [RESOURCE_RAM] = "RAM",
        [RESOURCE_SHARED_MEMORY] = "/dev/shm",
        [RESOURCE_WORK_DISK] = "The disk of the current directory",
        [RESOURCE_TEMPORARY_DISK] = "The disk for temporary files",
    };
    const struct resource *resource = &job->resources[kind];
    struct growth growth;
    if (!will_run_out(&resource->used_mib, resource->total_mib, &growth))
        return;
    const struct share *share = kind == RESOURCE_RAM ? job->ram_share : NULL;
    bool is_own = share && share_explains(share, growth.start_s, growth.to_mib - growth.from_mib);
    enum signature_id id = SIG_SPACE_RUNS_OUT;
    if (kind == RESOURCE_RAM)
        id = is_own ? SIG_RAM_RUNS_OUT : SIG_RAM_TAKEN;
    struct symptom *symptom = symptom_add(diagnosis, id, &LOG_TIME_LIVE);
    symptom_set(symptom, "resource", names[kind]);
    describe_forecast(symptom, &growth, resource->total_mib, share, is_own);
    if (is_own)
        symptom_set_culprit(diagnosis, symptom,
                            culprit_of_growth(&diagnosis->evidence->probes.ram_growth));
}

static void forecast_gpu(struct diagnosis *diagnosis, const struct job *job, const struct gpu *gpu)
{
    struct growth growth;
    double total_mib = gpu_capacity_mib(gpu);
    if (!will_run_out(gpu->readings[GPU_MEMORY_USED].series, total_mib, &growth) ||
        !(mean_load(gpu, &growth) >= WORKING_PERCENT))
        return;
    bool is_own = job_grew_on(job, gpu, growth.start_s, growth.to_mib - growth.from_mib);
    struct symptom *symptom = symptom_on_gpu(
        diagnosis, is_own ? SIG_GPU_MEMORY_RUNS_OUT : SIG_GPU_MEMORY_TAKEN, gpu, GPU_MEMORY_USED);
    describe_forecast(symptom, &growth, total_mib, job_share_of(job, &gpu->id), is_own);
    if (is_own)
        symptom_set_culprit(diagnosis, symptom,
                            culprit_of_growth(&diagnosis->evidence->probes.gpu_growth));
}

static void judge_trial_run(struct diagnosis *diagnosis, enum signature_id id,
                            const struct gpu *gpu, const struct series *used, double total_mib)
{
    const struct probes *probes = &diagnosis->evidence->probes;
    struct leak_culprit culprit =
        culprit_of_growth(gpu ? &probes->gpu_growth : &probes->ram_growth);
    struct growth growth;
    if (!would_have_run_out(used, total_mib, culprit, &growth))
        return;
    struct symptom *symptom = gpu ? symptom_on_gpu(diagnosis, id, gpu, GPU_MEMORY_USED)
                                  : symptom_add(diagnosis, id, &LOG_TIME_LIVE);
    describe_forecast(symptom, &growth, total_mib, NULL, true);
    symptom_set_culprit(diagnosis, symptom, culprit);
}

void judge_leaks_at_exit(struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->evidence->job;
    judge_trial_run(diagnosis, SIG_RAM_WOULD_RUN_OUT, NULL, &job->ram_share->own_mib,
                    job->resources[RESOURCE_RAM].total_mib);
    LIST_EACH(gpu, diagnosis->evidence->gpus)
        if (job_share_of(job, &gpu->id))
            judge_trial_run(diagnosis, SIG_GPU_MEMORY_WOULD_RUN_OUT, gpu,
                            &job_share_of(job, &gpu->id)->own_mib, gpu_capacity_mib(gpu));
}

void forecast_leaks(struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->evidence->job;
    for (enum resource_kind kind = 0; job->resources && kind < RESOURCE_COUNT; kind++)
        forecast_resource(diagnosis, job, kind);
    LIST_EACH(gpu, diagnosis->evidence->gpus)
        if (run_uses(job->run, &gpu->id))
            forecast_gpu(diagnosis, job, gpu);
}
