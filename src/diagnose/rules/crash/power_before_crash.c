/* The GPUs' power draw just before an incident; with no recording, the most that they could draw. A
 * sensor that reads 50 times a second misses the spikes that trip a supply, so this never rules out
 * the supply. */
#include "base/format.h"
#include "diagnose/classify/power_budget.h"
#include "diagnose/rules/rules.h"
#include "model/gpu_memory.h"

#define LAST_S 10.0
#define LOADED_SHARE 0.5
#define LOADED_W 150 /* where the limits are not known */
#define STEP_SHARE 0.3
#define TIGHT_SHARE 0.85
#define SECONDS_SHOWN 5

static struct symptom *annotation_with_budget(struct diagnosis *diagnosis, enum signature_id id,
                                              const struct power_budget *budget)
{
    struct symptom *annotation = annotation_add(diagnosis, id);

    symptom_set_count(annotation, "supply", diagnosis->evidence->machine->readings[HOST_SUPPLY]);
    symptom_set_count(annotation, "limits", budget->limits_w > 0 ? budget->limits_w : NAN);
    symptom_set_count(annotation, "peak", budget->spikes_w + budget->rest_w);
    return annotation;
}

/* The quickest rise from near the lowest draw to near the highest. */
static void describe_step(struct symptom *annotation, const struct series *power,
                          struct bucket last)
{
    double rise_w = last.max - last.min;
    struct point high = {NAN, NAN};
    for (size_t age = 0;
         age < series_recent_count(power) && series_recent(power, age).time_s >= last.first_s;
         age++) {
        struct point point = series_recent(power, age);
        if (point.value >= last.max - rise_w / 5) {
            high = point;
        } else if (point.value <= last.min + rise_w / 5 && !isnan(high.time_s)) {
            symptom_set_count(annotation, "from", point.value);
            symptom_printf(annotation, "within", "%.1f s", fmax(high.time_s - point.time_s, 0.1));
            symptom_printf(annotation, "before", "%.1f s", fmax(last.last_s - high.time_s, 0));
            return;
        }
    }
}

static void show_last_seconds(struct diagnosis *diagnosis, const struct series *power, double end_s)
{
    const char *peaks = NULL;
    for (int before = SECONDS_SHOWN; before > 0; before--) {
        struct bucket second = series_span(power, end_s - before + 0.001, end_s - before + 1);
        if (second.count)
            peaks = join(diagnosis->arena, peaks, " > ", "%s",
                         format_count(diagnosis->arena, second.max));
    }
    symptom_set(annotation_add(diagnosis, SIG_LAST_SECONDS), "peaks", peaks);
}

/* Many jobs draw far less than a GPU's limit. A desktop shows a high load too, but draws little. */
static bool was_loaded(const struct diagnosis *diagnosis, const struct gpu *gpu)
{
    double limit_w = gpu_get(gpu, GPU_POWER_LIMIT);
    double loaded_w = limit_w > 0 ? LOADED_SHARE * limit_w : LOADED_W;
    double peak_w =
        fmax(span_before_incident(diagnosis, gpu->readings[GPU_POWER].series, LAST_S).max,
             span_before_incident(diagnosis, gpu->readings[GPU_POWER_SAMPLE].series, LAST_S).max);
    double load = span_before_incident(diagnosis, gpu->readings[GPU_LOAD].series, LAST_S).max;
    if (gpu_shares_ram(gpu) && !(limit_w > 0)) /* it never uses as much as LOADED_W */
        return load >= GPU_BUSY_PERCENT;
    return peak_w >= loaded_w || (load >= GPU_BUSY_PERCENT && !(peak_w < loaded_w / 2));
}

static void annotate_draw(struct diagnosis *diagnosis, const struct power_budget *budget,
                          struct bucket last)
{
    const struct machine *machine = diagnosis->evidence->machine;
    const struct series *power = machine->series[HOST_GPU_POWER];
    double largest_w = 0;
    double busy = 0;
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        busy += was_loaded(diagnosis, gpu);
        largest_w = fmax(largest_w, gpu_get(gpu, GPU_POWER_LIMIT));
    }

    bool is_tight = last.max + budget->rest_w > TIGHT_SHARE * machine->readings[HOST_SUPPLY];
    bool has_room = budget->is_known && budget->fits && !budget->lacks_a_limit;
    enum signature_id id = is_tight ? SIG_DRAW_NEAR_SUPPLY : SIG_DRAW_HIGH;
    struct symptom *annotation =
        annotation_with_budget(diagnosis, busy ? id : SIG_DRAW_LOW, budget);
    symptom_set_count(annotation, "draw", last.max);
    symptom_set_count(annotation, "busy", busy);
    symptom_set_count(annotation, "gpu_set", (double)diagnosis->evidence->gpus.count);
    if (busy && last.max - last.min >= STEP_SHARE * fmax(last.max, largest_w))
        describe_step(annotation, power, last);
    if (busy && !is_tight && !symptom_get(annotation, "from") && (has_room || busy < 2))
        annotation->confidence = CONFIDENCE_POSSIBLE;
    if (!busy)
        rule_out(diagnosis, "a spike of GPU load",
                 "%s W at most in the last %.0f s; a faulty supply can still fail when the machine "
                 "is idle",
                 format_count(diagnosis->arena, last.max), LAST_S);
    show_last_seconds(diagnosis, power, last.last_s);
}

void annotate_power(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    if (!evidence->gpus.count)
        return;
    struct power_budget budget = power_budget_of(evidence, diagnosis->arena);
    struct bucket last =
        span_before_incident(diagnosis, evidence->machine->series[HOST_GPU_POWER], LAST_S);
    if (last.count)
        annotate_draw(diagnosis, &budget, last);
    else if (budget.is_known && !(budget.fits && budget.lacks_a_limit))
        annotation_with_budget(diagnosis, budget.fits ? SIG_SUPPLY_HAS_ROOM : SIG_SUPPLY_IS_TIGHT,
                               &budget);
    else if (budget.limits_w > 0)
        annotation_with_budget(diagnosis, SIG_SUPPLY_UNKNOWN, &budget)->confidence =
            evidence->gpus.count > 1 ? CONFIDENCE_LIKELY : CONFIDENCE_POSSIBLE;

    if (!budget.is_known && budget.limits_w > 0)
        note_unchecked(diagnosis, "the power budget", "the supply's rating is not known",
                       command_on_box(evidence->history, "gpuwhy explain --psu-watts WATTS",
                                      diagnosis->arena));
}
