/* Words the cause of a job's slowness, which classify/slow_cause.c found while it ran. */
#include "base/format.h"
#include "diagnose/rules/rules.h"

#define FIRST_BFLOAT16_CAPABILITY 8.0
#define MIN_GAIN 1.15
#define MIN_CORES 0.1

static const enum signature_id wordings[SLOW_CAUSE_COUNT] = {
    [SLOW_UNKNOWN] = SIG_SLOWER_THAN_BEFORE,
    [SLOW_FEW_WORKERS] = SIG_SLOW_FEW_WORKERS,
    [SLOW_COSTLY_SAMPLES] = SIG_SLOW_COSTLY_SAMPLES,
    [SLOW_STORAGE] = SIG_SLOW_STORAGE,
    [SLOW_WORKER_START] = SIG_SLOW_WORKER_START,
    [SLOW_CPU_QUOTA] = SIG_SLOW_CPU_QUOTA,
    [SLOW_FEW_CORES] = SIG_SLOW_FEW_CORES,
    [SLOW_THREADS] = SIG_SLOW_THREADS,
    [SLOW_BUSY_CPU] = SIG_SLOW_BUSY_CPU,
    [SLOW_SYNC] = SIG_SLOW_SYNC,
    [SLOW_COPIES] = SIG_SLOW_COPIES,
    [SLOW_NARROW_LINK] = SIG_SLOW_NARROW_LINK,
    [SLOW_TINY_KERNELS] = SIG_SLOW_TINY_KERNELS,
    [SLOW_CPU_CODE] = SIG_SLOW_CPU_CODE,
    [SLOW_FLOAT32] = SIG_SLOW_FLOAT32,
    [SLOW_COMPILING] = SIG_SLOW_COMPILING,
    [SLOW_CHECKPOINTS] = SIG_SLOW_CHECKPOINTS,
    [SLOW_LOGGING] = SIG_SLOW_LOGGING,
    [SLOW_HEAT] = SIG_SLOW_HEAT,
    [SLOW_POWER_LIMIT] = SIG_SLOW_POWER_LIMIT,
    [SLOW_NEIGHBOUR] = SIG_SLOW_NEIGHBOUR,
    [SLOW_RANK] = SIG_SLOW_RANK,
    [SLOW_ON_CPU] = SIG_SLOW_ON_CPU,
};

/* As 0.4, 2 or 2.5; and from 10 on with no decimal. */
static void set_figure(struct symptom *symptom, const char *name, double figure)
{
    if (isfinite(figure))
        symptom_printf(symptom, name, "%.7g",
                       figure < 10 ? round(10 * figure) / 10 : round(figure));
}

static void set_figures_of_cause(struct symptom *symptom, const struct slowdown *slow)
{
    switch (slow->cause) {
    case SLOW_TINY_KERNELS:
        set_figure(symptom, "operations", slow->operations);
        break;
    case SLOW_FLOAT32:
        set_figure(symptom, "units_busy", slow->float32_percent);
        symptom_set(symptom, "is_from_ampere",
                    slow->capability >= FIRST_BFLOAT16_CAPABILITY ? "yes" : NULL);
        break;
    case SLOW_NEIGHBOUR:
        set_figure(symptom, "neighbour_pid", slow->neighbour_pid);
        break;
    case SLOW_RANK:
        set_figure(symptom, "slow_rank", slow->slow_rank);
        break;
    case SLOW_ON_CPU:
        symptom_set(symptom, "is_cpu_build", slow->has_gpu_build == 0 ? "yes" : NULL);
        break;
    default:
        set_figure(symptom, "setting", slow->setting);
        set_figure(symptom, "wanted", slow->wanted);
        symptom_set(symptom, "is_zero", slow->setting == 0 ? "yes" : NULL);
        symptom_set(symptom, "is_one", slow->setting == 1 ? "yes" : NULL);
    }
}

static void set_figures(struct symptom *symptom, const struct slowdown *slow)
{
    symptom_printf(symptom, "lost", "%s%.0f%%", slow->is_estimate ? "about " : "",
                   100 * slow->lost_share);
    set_figure(symptom, "gain", slow->gain >= MIN_GAIN ? slow->gain : NAN);
    if (slow->used_cores < MIN_CORES)
        symptom_printf(symptom, "used_cores", "less than %g", MIN_CORES);
    else
        set_figure(symptom, "used_cores", slow->used_cores);
    set_figure(symptom, "cores", slow->cores);
    set_figures_of_cause(symptom, slow);
}

static void annotate_window(struct diagnosis *diagnosis, const struct slowdown *slow)
{
    struct symptom *window = annotation_add(diagnosis, SIG_SLOW_WINDOW);
    symptom_set_duration(window, "span", slow->span_s);
    set_figure(window, "load", round(100 * slow->gpu_load));
    if (slow->steps_per_s > 0)
        symptom_set(window, "pace", format_pace(diagnosis->arena, slow->steps_per_s));
    if (slow->earlier_steps_per_s > 0)
        symptom_set(window, "earlier_pace",
                    format_pace(diagnosis->arena, slow->earlier_steps_per_s));
    symptom_set(window, "earlier_run", slow->earlier_run);
}

void judge_slow_job(struct diagnosis *diagnosis)
{
    const struct run *run = diagnosis->evidence->job->run;
    const struct slowdown *slow = &run->slowdown;
    if (slow->cause == SLOW_NONE || run->hung_s > 0 || (run->has_ended && run->status > 0))
        return;
    struct symptom *symptom = symptom_add(diagnosis, wordings[slow->cause], &LOG_TIME_LIVE);
    symptom->stands_alone = true;
    symptom->event.gpu = slow->gpu;
    if (slow->is_estimate)
        symptom->confidence = MIN(symptom->confidence, CONFIDENCE_LIKELY);
    symptom_set(symptom, "waiter", isnan(slow->gpu_load) ? "The job" : "The GPU");
    symptom_set(symptom, "line", slow->place);
    symptom_set(symptom, "is_iterable",
                str_ends(str_of(slow->function), "__iter__") ? "yes" : NULL);
    symptom_set(symptom, "function", slow->function);
    if (slow->place[0] && slow->function[0])
        symptom_printf(symptom, "where", "in %s (%s)", slow->function, slow->place);
    else if (slow->place[0])
        symptom_printf(symptom, "where", "at %s", slow->place);
    symptom_set(symptom, "earlier_run", slow->earlier_run);
    symptom_set(symptom, "slow_cause", slow->cause == SLOW_UNKNOWN ? NULL : "yes");
    set_figures(symptom, slow);
    if (!diagnosis->annotated) {
        diagnosis->annotated = symptom;
        annotate_window(diagnosis, slow);
    }
}
