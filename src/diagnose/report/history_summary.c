/* The summary at the top of `gpuwhy history`. */
#include "base/format.h"
#include "diagnose/report/report_parts.h"
#include "diagnose/report/reports.h"

static const char *counted(struct arena *arena, size_t count, const char *what)
{
    return arena_printf(arena, "%zu %s%s", count, what, count == 1 ? "" : "s");
}

static void summarize_incidents(struct report *report, const struct history *history,
                                const struct incident *latest, size_t stops, size_t faults)
{
    struct arena *arena = &report->arena;
    const char *at = format_time(arena, TO_THE_SECOND, incident_time_s(latest));
    const char *what =
        stops ? counted(arena, stops, "abrupt stop") : counted(arena, faults, "fault");
    if (stops && faults)
        what = arena_printf(arena, "%s and %s", what, counted(arena, faults, "fault"));
    enum severity severity =
        history_has_note_after(history, latest) ? SEVERITY_NOTE : SEVERITY_FAULT;
    struct finding *finding =
        report_add_finding(report, incident_id(latest), severity, CONFIDENCE_CERTAIN);
    finding->title = arena_printf(arena, "%s on record", what);
    const char *title = latest->finding ? latest->title : "the machine stopped abruptly";
    finding->meaning = arena_printf(arena, "The latest, %s: %s.",
                                    latest->boot->is_undated ? "undated" : at, title);
    const char *command = latest->boot->is_undated
                              ? "gpuwhy explain"
                              : arena_printf(arena, "gpuwhy explain --at '%s'", at);
    *LIST_NEW(arena, &finding->steps) =
        (struct step_text){"See what happened before it.", command_on_box(history, command, arena)};
}

static void summarize_runs(struct report *report, const struct history_view *view)
{
    struct arena *arena = &report->arena;
    const struct run *latest = NULL;
    size_t count = 0;
    LIST_EACH(run, view->evidence->history->runs.runs) {
        if (view_has_run(view, run) && run->has_ended && run->status > 0 &&
            !run_was_cancelled(run)) {
            latest = run;
            count++;
        }
    }
    if (!latest)
        return;
    const char *id = latest->verdict ? latest->verdict : finding_kinds[FINDING_JOB_CODE_ERROR].id;
    const char *at = format_time(arena, TO_THE_SECOND, latest->started.wall_s + latest->duration_s);
    const char *title =
        latest->verdict ? latest->title : arena_printf(arena, "it exited with %d", latest->status);
    struct finding *finding = report_add_finding(report, id, SEVERITY_WARNING, CONFIDENCE_CERTAIN);
    finding->title = arena_printf(arena, "%s on record", counted(arena, count, "failed run"));
    finding->meaning = arena_printf(arena, "The latest, %s: %s.", at, title);
    const char *command = arena_printf(arena, "gpuwhy explain --run %s", run_id(latest, arena));
    *LIST_NEW(arena, &finding->steps) = (struct step_text){
        "See why it failed.", command_on_box(view->evidence->history, command, arena)};
}

void diagnose_history(const struct history_view *view, struct report *report)
{
    const struct history *history = view->evidence->history;
    const struct incident *latest = NULL;
    size_t stops = 0, faults = 0;
    LIST_EACH(incident, history->incidents) {
        if (!view_has_incident(view, incident) || incident->run)
            continue;
        latest = incident;
        *(incident->finding ? &faults : &stops) += 1;
    }
    if (latest)
        summarize_incidents(report, history, latest, stops, faults);
    summarize_runs(report, view);
    if (!report->findings.count)
        report->summary = "No crash and no fault is on record for this time.";

    struct diagnosis diagnosis = {
        .evidence = view->evidence, .report = report, .arena = &report->arena};
    note_evidence_gaps(&diagnosis);
    list_private_names(&diagnosis);
}
