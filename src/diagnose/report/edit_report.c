/* Makes reports from other reports: a short form, a single finding, and two reports in one. */
#include "diagnose/engine/diagnosis.h"
#include "diagnose/report/reports.h"

#define SHORT_CITATIONS 3
#define SHORT_RULED_OUT 2

void report_shorten(struct report *report)
{
    LIST_TRUNCATE(report->findings, 1);
    LIST_TRUNCATE(report->ruled_out, SHORT_RULED_OUT);
    LIST_TRUNCATE(report->not_checked, 0);
    report->summary = NULL;
    LIST_EACH(finding, report->findings) {
        size_t kept = 0;
        LIST_EACH(citation, finding->citations)
            if (kept < SHORT_CITATIONS || citation->is_essential)
                finding->citations.items[kept++] = citation;
        LIST_TRUNCATE(finding->citations, kept);
        LIST_TRUNCATE(finding->consequences, 0);
        LIST_TRUNCATE(finding->suspects, 1);
        LIST_TRUNCATE(finding->steps, 1);
        finding->meaning = NULL;
    }
}

struct report report_of_finding(const struct report *whole, struct finding *finding)
{
    struct report report = {0};
    report_add_private(&report, whole);
    LIST_APPEND(&report.arena, &report.findings, finding);
    return report;
}

/* Only the finding about the crash is copied. The rest of that boot no longer matters. */
void report_add_crash(struct report *report, const struct report *past,
                      const struct history *history)
{
    ASSERT(past->findings.count > 0);
    struct arena *arena = &report->arena;
    struct finding *crash = past->findings.items[0];
    report_add_private(report, past);
    if (history_has_note_after(history, &history->focus)) {
        struct finding *note =
            report_add_finding(report, crash->id, SEVERITY_NOTE, crash->confidence);
        note->title = arena_printf(arena, "%s (you added a note after it)", crash->title);
        *LIST_NEW(arena, &note->steps) = (struct step_text){
            "Compare before and after.", command_on_box(history, "gpuwhy explain", arena)};
        return;
    }

    LIST_APPEND(arena, &report->findings, crash);
    LIST_MOVE_TO_FRONT(report->findings, report->findings.count - 1);
    report->summary = NULL;
    report->timeline = past->timeline;
    for (size_t i = past->ruled_out.count; i-- > 0;) {
        const struct ruled_out *item = past->ruled_out.items[i];
        *LIST_NEW(arena, &report->ruled_out) =
            (struct ruled_out){arena_printf(arena, "at the stop, %s", item->what), item->why};
        LIST_MOVE_TO_FRONT(report->ruled_out, report->ruled_out.count - 1);
    }
}
