/* Adds the incident that the evidence is about as a symptom, and runs the rules that annotate it.
 */
#include "base/format.h"
#include "diagnose/classify/power_budget.h"
#include "diagnose/rules/rules.h"

#define MAX_STOPS_LISTED 5
#define RANKS_START_WITHIN_S 30

/* Describes the job that started last, from the GPUs' holders. */
static void name_job(const struct diagnosis *diagnosis, struct symptom *stop)
{
    double newest_s = 0;
    LIST_EACH(gpu, diagnosis->evidence->gpus)
        HOLDER_EACH(holder, gpu)
            newest_s = fmax(newest_s, holder->computes ? holder->since_s : 0);

    double gpus = 0;
    double started_s = newest_s;
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        double since_s = INFINITY;
        HOLDER_EACH(holder, gpu)
            if (holder->computes && holder->since_s > fmax(newest_s - RANKS_START_WITHIN_S, 0))
                since_s = fmin(since_s, holder->since_s);
        gpus += isfinite(since_s);
        started_s = fmin(started_s, since_s);
    }
    if (gpus > 0) {
        symptom_set_count(stop, "job_gpus", gpus);
        symptom_set_duration(stop, "job_age",
                             diagnosis->evidence->history->focus.uptime_s - started_s);
    }
}

/* What the user saw outweighs a witness, except that a machine which panics seems to freeze or to
 * restart. */
static void add_stop_kind(struct diagnosis *diagnosis, const struct log_time *at)
{
    const struct boot *boot = diagnosis->evidence->history->focus.boot;
    enum stop_kind kind = boot->stop_kind;
    if (kind != STOP_KIND_PANIC && (boot->saw == SAW_FROZE || boot->saw == SAW_POWERED_OFF))
        kind = boot->saw == SAW_FROZE ? STOP_KIND_FREEZE : STOP_KIND_POWER_LOSS;
    ARRAY_EACH(report, boot->witnesses)
        if (report->sentence)
            symptom_set(annotation_add(diagnosis, SIG_WITNESS_SAW), "sentence", report->sentence);
    if (kind > STOP_KIND_SILENCE && kind == boot->stop_kind)
        symptom_set(annotation_add(diagnosis, SIG_WITNESS_DECIDED), "witness",
                    witness_names[boot->decided_by].phrase);

    LIST_EACH(symptom, diagnosis->symptoms) /* someone then cut the power */
        symptom->is_placed |=
            kind >= STOP_KIND_FREEZE && symptom_is(symptom, FINDING_HOST_POWER_LOSS);
    if (kind == STOP_KIND_PANIC && !diagnosis_has(diagnosis, FINDING_HOST_KERNEL_PANIC))
        symptom_add(diagnosis, SIG_PAST_PANIC, at);
    if (kind == STOP_KIND_FREEZE || kind == STOP_KIND_POWER_LOSS)
        name_job(diagnosis,
                 symptom_add(diagnosis,
                             kind == STOP_KIND_FREEZE ? SIG_PAST_FREEZE : SIG_PAST_POWER_LOSS, at));
    if (kind == STOP_KIND_FREEZE)
        annotation_add(diagnosis, SIG_FREEZE_SUSPECTS);
    else if (kind == STOP_KIND_POWER_LOSS || (boot->saw && kind != STOP_KIND_PANIC))
        annotation_add(diagnosis, SIG_POWER_OFF_SUSPECTS);
}

static struct symptom *add_stop(struct diagnosis *diagnosis)
{
    const struct history *history = diagnosis->evidence->history;
    const struct boot *boot = history->focus.boot;
    struct arena *arena = diagnosis->arena;
    double seen_s = boot_last_seen_s(boot);
    bool is_dated = !boot->is_undated && (!isnan(boot->recorded_until_s) || boot->journal_id);
    struct log_time at = log_time_local(ORIGIN_KERNEL, NULL, is_dated ? seen_s : NAN);
    struct symptom *stop = symptom_add(diagnosis, SIG_PAST_STOP, &at);
    if (!boot->saw && boot->stop_kind <= STOP_KIND_SILENCE && boot->wtmp != SHUTDOWN_MISSING)
        stop->confidence = CONFIDENCE_LIKELY;
    name_job(diagnosis, stop);

    if (!boot->is_undated) {
        struct symptom *seen =
            annotation_add(diagnosis, is_dated ? SIG_LAST_SEEN : SIG_LAST_SEEN_IN_WTMP);
        symptom_set(seen, "time", format_time(arena, TO_THE_SECOND, seen_s));
        symptom_set_duration(seen, "uptime", seen_s - boot->start_s);
        symptom_set(seen, "seen_by",
                    boot_was_recorded_to_its_end(boot) ? "the recorder" : "the system's logs");
        if (boot->last_message && !history->has_readings_before)
            symptom_set(seen, "last_words", boot->last_message);
    }
    struct symptom *next = annotation_add(diagnosis, SIG_SECOND_SIGN);
    symptom_set(next, "reason", boot->reason);
    if (!isnan(boot->next_start_s))
        symptom_set(next, "time", format_time(arena, TO_THE_SECOND, boot->next_start_s));

    add_stop_kind(diagnosis, &at);
    return stop;
}

static void list_other_stops(struct diagnosis *diagnosis)
{
    const struct history *history = diagnosis->evidence->history;
    const char *times = NULL;
    double count = 0;
    for (size_t i = history->boots.count; i-- > 0;) {
        const struct boot *boot = history->boots.items[i];
        if (boot->ending != BOOT_END_ABRUPT || boot == history->focus.boot || boot->is_undated ||
            ++count > MAX_STOPS_LISTED)
            continue;
        times = join(diagnosis->arena, times, ", ", "%d (%s)", history_boot_offset(history, boot),
                     format_time(diagnosis->arena, TO_THE_MINUTE, boot_last_seen_s(boot)));
    }
    if (count == 0)
        return;
    struct symptom *annotation = annotation_add(diagnosis, SIG_OTHER_STOPS);
    double stops = count + 1;
    double ended =
        (double)history->boots.count - history->boots.items[history->boots.count - 1]->is_current;
    symptom_set(annotation, "share",
                stops == ended ? all_of(diagnosis->arena, stops)
                               : arena_printf(diagnosis->arena, "%.0f of the %.0f", stops, ended));
    symptom_set(annotation, "has_several", count > 1 ? "yes" : NULL);
    symptom_printf(annotation, "times", "%s%s", times,
                   count > MAX_STOPS_LISTED ? " and earlier ones" : "");
}

static void name_runs(struct diagnosis *diagnosis)
{
    const struct history *history = diagnosis->evidence->history;
    LIST_EACH(run, history->runs.runs) {
        double seen_s = run_end_s(run);
        if (run->has_ended || run->started.boot != history->focus.boot->id ||
            seen_s < history->focus.uptime_s - BEFORE_INCIDENT_S)
            continue;
        const char *gpus = NULL;
        const char *noun = run->gpus.count > 1 ? "GPUs " : "GPU ";
        LIST_EACH(gpu, run->gpus)
            gpus = join(diagnosis->arena, gpus, ", ", "%s%d", gpus ? "" : noun, gpu->index);
        struct symptom *annotation = annotation_add(diagnosis, SIG_RUN_WAS_CUT_OFF);
        symptom_set(annotation, "job", run->label);
        symptom_set_duration(annotation, "span",
                             fmax(seen_s, history->focus.uptime_s) - run->started.uptime_s);
        symptom_set(annotation, "gpu_set", gpus);
        symptom_set(annotation, "progress", run->progress);
        symptom_set(annotation, "last_words", run_last_line(run, diagnosis->arena));
    }
}

static void annotate_stop(struct diagnosis *diagnosis)
{
    const struct history *history = diagnosis->evidence->history;
    name_runs(diagnosis);
    annotate_power(diagnosis);
    if (history->has_readings_before)
        annotate_readings_before_crash(diagnosis);
    else
        annotate_inventory(diagnosis);
    list_other_stops(diagnosis);
    annotate_repeated_crashes(diagnosis);
    annotate_boot_changes(diagnosis);
    /* Every suspicion of the supply has the same test: a power cap chosen for these GPUs. */
    const char *cap = power_budget_of(diagnosis->evidence, diagnosis->arena).command;
    LIST_EACH(annotation, diagnosis->annotations)
        if (annotation->signature->wording.suspects[0].why &&
            annotation->signature->wording.suspects[0].id == SUSPECT_POWER_SUPPLY)
            annotation->command = cap;

    const struct stage *stage = history->focus.boot->open_stage;
    bool was_under_stress = stage && stage->outcome == OUTCOME_CRASHED;
    if (history_lacks_recorder(history))
        annotation_add(diagnosis, SIG_OFFER_SETUP);
    if (diagnosis->evidence->gpus.count && !was_under_stress)
        annotation_add(diagnosis, SIG_OFFER_STRESS);
    if (!history->is_foreign && !history_has_note_after(history, &history->focus))
        annotation_add(diagnosis, SIG_OFFER_NOTE)->command = command_on_box(
            history, signatures[SIG_OFFER_NOTE].wording.steps[0].command, diagnosis->arena);
}

void judge_incident(struct diagnosis *diagnosis)
{
    const struct history *history = diagnosis->evidence->history;
    /* Notes about the machine belong in `check`, not here. */
    LIST_EACH(symptom, diagnosis->symptoms)
        symptom->is_placed |=
            !history->focus.run &&
            (symptom->severity == SEVERITY_NOTE ||
             (!history->has_readings_before && symptom_origin(symptom) == ORIGIN_TOOL));
    if (history_is_about_a_stop(history)) {
        diagnosis->annotated = add_stop(diagnosis);
        annotate_stop(diagnosis);
    } else if (history->focus_is_incident && !history->focus.run &&
               finding_class_named(str_of(history->focus.finding)) == CLASS_GPU) {
        LIST_EACH(symptom, diagnosis->symptoms)
            if (!symptom->is_placed &&
                strcmp(symptom->signature->finding->id, history->focus.finding) == 0)
                diagnosis->annotated = symptom;
        if (diagnosis->annotated && symptom_is(diagnosis->annotated, FINDING_GPU_OFF_BUS))
            annotate_power(diagnosis);
    }
}
