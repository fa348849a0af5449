/* Confirms or rules out the usual causes of a crash, from the readings just before it. */
#include "base/format.h"
#include "diagnose/classify/gpu_limits.h"
#include "diagnose/rules/rules.h"
#include "model/gpu_memory.h"

/* Readings that end more than this before the stop are no evidence about it. Disks are read less
 * often. */
#define REACH_S 3.0
#define SPACE_REACH_S 45.0
#define LAST_MINUTE_S 60.0

#define NEAR_LIMIT_C 3

#define COOL_C 60 /* low enough that the parts with no sensor cannot be hot */
#define IDLE_PERCENT 5
#define FULL_SHARE 0.98
#define DISPLAY_FULL_SHARE 0.95
#define FEW_LINK_ERRORS 10
#define SLOW_SYNC_S 5.0

static struct bucket reaching_span(const struct diagnosis *diagnosis, const struct series *series,
                                   double span_s, double reach_s)
{
    double end_s = diagnosis->evidence->history->focus.uptime_s;
    if (!series || !series->count || series_recent(series, 0).time_s < end_s - reach_s)
        return (struct bucket){NAN, NAN, NAN, NAN, NAN, 0};
    return series_span(series, end_s - fmax(span_s, reach_s), INFINITY);
}

struct bucket span_before_incident(const struct diagnosis *diagnosis, const struct series *series,
                                   double span_s)
{
    return reaching_span(diagnosis, series, span_s, REACH_S);
}

static struct bucket last_minute(const struct diagnosis *diagnosis, const struct gpu *gpu,
                                 enum reading reading)
{
    return span_before_incident(diagnosis, gpu->readings[reading].series, LAST_MINUTE_S);
}

static struct symptom *annotation_on_gpu(struct diagnosis *diagnosis, enum signature_id id,
                                         const struct gpu *gpu)
{
    struct symptom *annotation = annotation_add(diagnosis, id);
    annotation->event.gpu = gpu->id;
    return annotation;
}

/* Its readings end before the stop, so its last ones are used. */
static void annotate_unresponsive_gpu(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    double last_s = series_recent(gpu->readings[GPU_TEMPERATURE].series, 0).time_s;
    const struct series *load = gpu->readings[GPU_LOAD].series;
    if (load && series_span(load, last_s - LAST_MINUTE_S, INFINITY).max < IDLE_PERCENT)
        annotation_on_gpu(diagnosis, SIG_GPU_WAS_IDLE, gpu);

    struct symptom *annotation = annotation_on_gpu(diagnosis, SIG_GPU_STOPPED_RESPONDING, gpu);
    symptom_set_duration(annotation, "silence",
                         diagnosis->evidence->history->focus.uptime_s - last_s);
    symptom_set_count(annotation, "temperature", gpu_get(gpu, GPU_TEMPERATURE));
    symptom_set_count(annotation, "power", gpu_get(gpu, GPU_POWER));
    if (gpu->readings[GPU_TEMPERATURE].max < COOL_C)
        diagnosis->is_ruled_out[SUSPECT_COOLING] = true;
}

/* Returns whether there are GPUs, and all their readings reach the stop. */
static bool judge_responsiveness(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    bool all_reach = evidence->gpus.count > 0;
    LIST_EACH(gpu, evidence->gpus) {
        if (last_minute(diagnosis, gpu, GPU_TEMPERATURE).count && gpu->status.kind == DRIVER_OK)
            continue;
        all_reach = false;
        if (gpu->readings[GPU_TEMPERATURE].series && gpu->status.kind != DRIVER_NOT_ASKED)
            annotate_unresponsive_gpu(diagnosis, gpu);
        note_unchecked(diagnosis,
                       arena_printf(diagnosis->arena, "the last seconds of %s",
                                    gpu_label(diagnosis->arena, &gpu->id)),
                       "its readings end before the stop", NULL);
    }
    if (all_reach && !diagnosis_has(diagnosis, FINDING_GPU_OFF_BUS))
        rule_out(diagnosis, "a GPU failing before the stop", "%s responded until the last second",
                 evidence->gpus.count == 1
                     ? "it"
                     : all_of(diagnosis->arena, (double)evidence->gpus.count));
    return all_reach;
}

static void judge_heat(struct diagnosis *diagnosis, bool all_reach)
{
    const struct machine *machine = diagnosis->evidence->machine;
    bool is_hot = diagnosis_has(diagnosis, FINDING_HOST_OVERHEAT);
    double peak_c = NAN, limit_c = NAN;
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        double own_c = last_minute(diagnosis, gpu, GPU_TEMPERATURE).max;
        if (own_c >=
                (isnan(heat_limit_c(gpu)) ? FIGURE_WARM_GPU_C : heat_limit_c(gpu) - NEAR_LIMIT_C) ||
            gpu_get(gpu, GPU_SLOWED_BY_HEAT_HW) == 1) {
            struct symptom *annotation = annotation_on_gpu(diagnosis, SIG_GPU_WAS_HOT, gpu);
            symptom_set_count(annotation, "temperature", own_c);
            symptom_set_count(annotation, "limit", heat_limit_c(gpu));
            is_hot = true;
        }
        limit_c = own_c > peak_c || isnan(peak_c) ? heat_limit_c(gpu) : limit_c;
        peak_c = fmax(peak_c, own_c);
    }

    double cpu_c =
        span_before_incident(diagnosis, machine->series[HOST_CPU_TEMPERATURE], LAST_MINUTE_S).max;
    double critical_c = machine->readings[HOST_CPU_TEMPERATURE_CRITICAL];
    if (cpu_c >= (critical_c > 0 ? critical_c : FIGURE_HOT_CPU_C) - 1) {
        symptom_set_count(annotation_add(diagnosis, SIG_CPU_WAS_HOT), "temperature", cpu_c);
        return;
    }
    if (is_hot || diagnosis_has(diagnosis, FINDING_GPU_OVERHEAT) ||
        (diagnosis->evidence->gpus.count ? !all_reach : isnan(cpu_c)))
        return;

    const char *why = NULL;
    if (all_reach)
        why = arena_printf(diagnosis->arena, "the GPUs were at %.0f C at most", peak_c);
    if (!isnan(limit_c))
        why = join(diagnosis->arena, why, ", ", "with a limit of %.0f C", limit_c);
    if (!isnan(cpu_c))
        why = join(diagnosis->arena, why, "; ", "the CPU was at %.0f C", cpu_c);
    rule_out(diagnosis, isnan(cpu_c) ? "GPU heat" : "heat", "%s", why);
    diagnosis->is_ruled_out[SUSPECT_COOLING] = true;
}

static void judge_links(struct diagnosis *diagnosis, bool all_reach)
{
    double total = 0;
    bool are_all_counted = all_reach;
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        double errors = new_link_errors(gpu);
        if (errors >= FEW_LINK_ERRORS)
            symptom_set_count(annotation_on_gpu(diagnosis, SIG_LINK_ERRORS_ROSE, gpu), "errors",
                              errors);
        are_all_counted &= errors < FEW_LINK_ERRORS;
        total += errors;
    }
    if (are_all_counted && !diagnosis_has(diagnosis, FINDING_GPU_PCIE_ERRORS))
        rule_out(diagnosis, "a failing PCIe link", "%.0f new errors or replays in the last minutes",
                 total);
}

static void judge_disks(struct diagnosis *diagnosis)
{
    const struct machine *machine = diagnosis->evidence->machine;
    const char *spaces = NULL;
    bool is_any_full = false;
    for (size_t use = 0; use < SPACE_COUNT; use++) {
        double free_mib =
            reaching_span(diagnosis, machine->series[HOST_READING_OF_SPACE(use)], 0, SPACE_REACH_S)
                .min;
        double free_share = free_mib / machine->spaces[use].total_mib;
        if (free_share < 1 - FULL_SHARE && free_mib < 1024 && !is_any_full) {
            struct symptom *annotation = annotation_add(diagnosis, SIG_DISK_WAS_FULL);
            symptom_set(annotation, "dir", recorded_spaces[use]);
            symptom_set_mib(annotation, "spare", free_mib);
            is_any_full = true;
        } else if (!isnan(free_mib) && use != SPACE_HOME) {
            spaces = join(diagnosis->arena, spaces, ", ", "%s in %s",
                          format_mib(diagnosis->arena, free_mib), recorded_spaces[use]);
        }
    }
    if (spaces && !is_any_full)
        rule_out(diagnosis, "a full disk, or temporary files", "%s were free", spaces);
    if (machine->slowest_sync_s >= SLOW_SYNC_S)
        symptom_set_duration(annotation_add(diagnosis, SIG_DISK_WAS_SLOW), "took",
                             machine->slowest_sync_s);
    if (machine->longest_stall_s >= SLOW_SYNC_S)
        symptom_set_duration(annotation_add(diagnosis, SIG_MACHINE_STALLED), "took",
                             machine->longest_stall_s);
}

static void judge_display(struct diagnosis *diagnosis, bool all_reach)
{
    const char *why = "no GPU was driving a screen";
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        all_reach &= gpu->readings[GPU_DRIVES_DISPLAY].present;
        if (gpu_get(gpu, GPU_DRIVES_DISPLAY) != 1)
            continue;
        if (gpu_shares_ram(gpu)) { /* what was left is said of the RAM */
            all_reach = false;
            continue;
        }
        double total_mib = gpu_get(gpu, GPU_MEMORY_TOTAL);
        double used_mib = last_minute(diagnosis, gpu, GPU_MEMORY_USED).max;
        double load =
            bucket_mean(span_before_incident(diagnosis, gpu->readings[GPU_LOAD].series, REACH_S));
        if (used_mib > DISPLAY_FULL_SHARE * total_mib || load >= 90) {
            struct symptom *annotation = annotation_on_gpu(diagnosis, SIG_DISPLAY_WAS_STARVED, gpu);
            symptom_set_mib(annotation, "spare", total_mib - used_mib);
            symptom_set_count(annotation, "load", load);
            annotation->confidence = used_mib > DISPLAY_FULL_SHARE * total_mib
                                         ? CONFIDENCE_CERTAIN
                                         : CONFIDENCE_POSSIBLE;
            return;
        }
        why = arena_printf(diagnosis->arena, "%s, which drives it, had %s free at %.0f%% load",
                           gpu_label(diagnosis->arena, &gpu->id),
                           format_mib(diagnosis->arena, total_mib - used_mib), load);
    }
    if (all_reach)
        rule_out(diagnosis, "a display short of GPU memory", "%s", why);
}

/* With no recording: what in the machine's setup is a risk. */
void annotate_inventory(struct diagnosis *diagnosis)
{
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        if (gpu_get(gpu, GPU_DRIVES_DISPLAY) == 1)
            annotation_on_gpu(diagnosis, SIG_GPU_HAS_DISPLAY, gpu);
        if (gpu_uses_pcie(gpu) &&
            gpu_get(gpu, GPU_LINK_WIDTH) <= gpu_get(gpu, GPU_LINK_WIDTH_MAX) / 4)
            symptom_set_count(annotation_on_gpu(diagnosis, SIG_GPU_HAS_NARROW_LINK, gpu), "width",
                              gpu_get(gpu, GPU_LINK_WIDTH));
    }
}

void annotate_readings_before_crash(struct diagnosis *diagnosis)
{
    bool all_reach = judge_responsiveness(diagnosis);
    judge_heat(diagnosis, all_reach);
    annotate_ram_before_crash(diagnosis);
    judge_display(diagnosis, all_reach);
    judge_links(diagnosis, all_reach);
    judge_disks(diagnosis);
}
