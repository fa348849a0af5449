/* Compares a failed run with the earlier runs of the same command: where they failed, and on which
 * GPUs. */
#include "diagnose/rules/rules.h"

#define MAX_RUNS_LISTED 4

static bool has_the_same_gpus(const struct run *a, const struct run *b)
{
    LIST_EACH(gpu, a->gpus)
        if (!run_uses(b, gpu))
            return false;
    return a->gpus.count == b->gpus.count;
}

/* Counts of the earlier runs of the same command. */
struct earlier_runs {
    double failures, at_same_step, on_same_gpus, good_elsewhere;
    const char *steps; /* where this run failed, and then where they did */
};

static bool is_gpu_error(const struct finding_kind *kind)
{
    return kind->class == CLASS_GPU || (kind->traits & TRAIT_GPU_ERROR);
}

static bool failed_alike(const struct run *other, const struct diagnosis *diagnosis)
{
    const struct finding_kind *earlier =
        other->verdict ? finding_kind_named(str_of(other->verdict)) : NULL;
    LIST_EACH(symptom, diagnosis->symptoms) {
        const struct finding_kind *kind = symptom->signature->finding;
        if (!symptom->is_placed && earlier &&
            (kind == earlier || (is_gpu_error(kind) && is_gpu_error(earlier))))
            return true;
    }
    return false;
}

static void count_earlier_runs(const struct diagnosis *diagnosis, struct earlier_runs *earlier)
{
    const struct job *job = diagnosis->evidence->job;
    const struct run *run = job->run;
    for (size_t i = job->others.runs.count; i-- > 0;) {
        const struct run *other = job->others.runs.items[i];
        if (!run_began_before(other, run) || strcmp(other->command, run->command) != 0 ||
            other->command_digest != run->command_digest || strcmp(other->dir, run->dir) != 0)
            continue;
        bool is_same_place = has_the_same_gpus(run, other);
        earlier->good_elsewhere +=
            other->has_ended && other->status == 0 && other->gpus.count && !is_same_place;
        if (!other->progress || !failed_alike(other, diagnosis))
            continue;
        earlier->at_same_step += strcmp(other->progress, run->progress) == 0;
        earlier->on_same_gpus += is_same_place;
        if (++earlier->failures <= MAX_RUNS_LISTED)
            earlier->steps = join(diagnosis->arena, earlier->steps, "; ", "%s", other->progress);
    }
}

/* Where such a failure comes says nothing of the data or the GPU. */
static bool has_another_cause(const struct diagnosis *diagnosis)
{
    static const enum finding_id causes[] = {FINDING_JOB_COLLECTIVE_MISMATCH, FINDING_JOB_GPU_LEAK,
                                             FINDING_JOB_GPU_OOM, FINDING_HOST_OOM};
    ARRAY_EACH(id, causes)
        if (LIST_ANY(symptom, diagnosis->symptoms, !symptom->is_placed && symptom_is(symptom, *id)))
            return true;
    return false;
}

/* Shuffled data also makes a failure come at different steps, and `-n 1` gives the same GPU each
 * time. */
static enum signature_id pattern_of(const struct diagnosis *diagnosis,
                                    const struct earlier_runs *earlier, bool is_one_gpu)
{
    const struct evidence *evidence = diagnosis->evidence;
    if (earlier->at_same_step == earlier->failures)
        return has_another_cause(diagnosis) ? SIG_RUNS_FAIL_ALIKE : SIG_RUNS_FAIL_AT_ONE_STEP;
    if (!is_one_gpu || has_another_cause(diagnosis))
        return SIG_RUNS_FAIL_ANYWHERE;
    const struct gpu *gpu = evidence_find_gpu(evidence, evidence->job->run->gpus.items[0]);
    if (earlier->good_elsewhere > 0 || (gpu && diagnosis_blames(diagnosis, gpu, SEVERITY_FAULT)))
        return SIG_RUNS_FAIL_ON_ONE_GPU;
    return job_has_the_only_gpu(evidence) ? SIG_RUNS_FAIL_ON_THE_ONLY_GPU : SIG_RUNS_TRIED_ONE_GPU;
}

void annotate_repeated_failures(struct diagnosis *diagnosis)
{
    const struct run *run = diagnosis->evidence->job->run;
    struct earlier_runs earlier = {.steps = run->progress};
    if (run->progress)
        count_earlier_runs(diagnosis, &earlier);
    if (earlier.failures == 0)
        return;

    bool is_one_gpu = run->gpus.count == 1 && earlier.on_same_gpus == earlier.failures;
    struct symptom *annotation =
        annotation_add(diagnosis, pattern_of(diagnosis, &earlier, is_one_gpu));
    if (is_one_gpu)
        annotation->event.gpu = *run->gpus.items[0];
    symptom_set_count(annotation, "count", earlier.failures + 1);
    symptom_set(annotation, "all", all_of(diagnosis->arena, earlier.failures + 1));
    symptom_set(annotation, "progress", run->progress);
    symptom_set(annotation, "steps", earlier.steps);
    symptom_set(annotation, "gpu_set",
                earlier.on_same_gpus < earlier.failures ? "on different GPUs" : "");
    symptom_set_count(annotation, "good", earlier.good_elsewhere ? earlier.good_elsewhere : NAN);
}
