/* Ends a report on the history: what could not be checked, and the summary if there is no incident.
 */
#include "base/format.h"
#include "diagnose/report/report_parts.h"

static void ask(struct diagnosis *diagnosis, const char *what, const char *why, const char *command)
{
    note_unchecked(diagnosis, what, why,
                   command_on_box(diagnosis->evidence->history, command, diagnosis->arena));
}

/* The one with that id, or that led to it; or NULL. */
static struct finding *finding_about(const struct report *report, const char *id)
{
    return LIST_FIND_LAST(finding, report->findings,
                          strcmp(finding->id, id) == 0 ||
                              LIST_ANY(effect, finding->consequences, strcmp(effect->id, id) == 0));
}

/* A finding stays on record even if the readings before it were overwritten, or are hidden from
 * this user. */
static void add_recorded_finding(struct diagnosis *diagnosis)
{
    const struct history *history = diagnosis->evidence->history;
    const struct incident *focus = &history->focus;
    struct report *report = diagnosis->report;
    struct arena *arena = diagnosis->arena;
    struct finding *found = finding_about(report, focus->finding);
    if (!found) {
        const struct finding_kind *kind = finding_kind_named(str_of(focus->finding));
        kind = kind ? kind : &finding_kinds[FINDING_LOG_UNKNOWN_ERRORS];
        found = report_add_finding(report, kind->id, SEVERITY_FAULT, CONFIDENCE_LIKELY);
        found->title = focus->title;
    }
    const char *what =
        focus->run ? arena_printf(arena, "%s ended", focus->run->label) : "the recorder found this";
    const char *at = format_time(arena, TO_THE_SECOND, incident_time_s(focus));
    const char *age = format_duration(arena, fmax(history->now_s - incident_time_s(focus), 0));
    finding_cite(found, arena, arena_printf(arena, "%s at %s, %s ago", what, at, age));
    size_t index = 0;
    while (report->findings.items[index] != found)
        index++;
    LIST_MOVE_TO_FRONT(report->findings, index);
}

static const struct boot *last_ended_boot(const struct history *history)
{
    return LIST_FIND_LAST(boot, history->boots, !boot->is_current);
}

static const char *describe_boot_end(struct diagnosis *diagnosis, const struct boot *boot)
{
    static const char *const endings[] = {
        [BOOT_END_UNKNOWN] = "gpuwhy cannot tell how %s ended: %s.",
        [BOOT_END_CLEAN] = "There was a clean shutdown at the end of %s: %s.",
        [BOOT_END_RECORDER_STOPPED] = "There is no sign of a crash in %s: %s.",
        [BOOT_END_ASLEEP] = "There is no sign of a crash in %s: %s.",
        [BOOT_END_ABRUPT] = "There was an abrupt stop at the end of %s: %s.",
    };
    if (!boot)
        return "Nothing is known of earlier boots, so gpuwhy cannot tell how they ended.";
    struct arena *arena = diagnosis->arena;
    const char *name = arena_printf(arena, "boot %d (last seen %s)",
                                    history_boot_offset(diagnosis->evidence->history, boot),
                                    format_time(arena, TO_THE_MINUTE, boot_last_seen_s(boot)));
    return boot->is_current ? "That boot is still running."
                            : arena_printf(arena, endings[boot->ending], name, boot->reason);
}

static const char *describe_run_end(struct diagnosis *diagnosis, const struct run *run)
{
    const char *changes = diagnosis->report->changes;
    if (!run->has_ended)
        return run->was_killed ? "was cut off, and nothing on record says why"
                               : "has not ended, and has no finding so far";
    if (run->status == 0)
        return "succeeded, and has no finding";
    if (run->status == RUN_STATUS_UNKNOWN)
        return "ended with an unknown status, and has no finding";
    return arena_printf(diagnosis->arena, "exited with %d, and shows no known error%s%s",
                        run->status, changes ? "; " : "", changes ? changes : "");
}

static void set_summary(struct diagnosis *diagnosis)
{
    const struct history *history = diagnosis->evidence->history;
    const struct incident *focus = &history->focus;
    struct arena *arena = diagnosis->arena;
    if (focus->run) {
        diagnosis->report->summary =
            arena_printf(arena, "Run %s (%s) %s.", diagnosis->report->run_id, focus->run->label,
                         describe_run_end(diagnosis, focus->run));
        return;
    }
    if (focus->boot && !isnan(focus->uptime_s)) {
        diagnosis->report->summary = arena_printf(
            arena,
            history->has_readings_before
                ? "No fault was found in the ten minutes up to %s."
                : "No incident is on record near %s, and no full readings are kept of that time.",
            format_time(arena, TO_THE_SECOND, incident_time_s(focus)));
        return;
    }
    const char *scope = "";
    if (focus->boot)
        scope = " for that boot";
    else if (history->since_s)
        scope =
            arena_printf(arena, " since %s", format_time(arena, TO_THE_MINUTE, history->since_s));
    diagnosis->report->summary = arena_printf(
        arena, "No incident is on record%s. %s", scope,
        describe_boot_end(diagnosis, focus->boot ? focus->boot : last_ended_boot(history)));
}

static void ask_what_was_seen(struct diagnosis *diagnosis)
{
    const struct history *history = diagnosis->evidence->history;
    /* The last boot in a copied black box was most likely running when the copy was made. */
    const struct boot *boot =
        history->focus.boot && (!history->focus_is_incident ||
                                (history->is_foreign && history_is_about_a_stop(history)))
            ? history->focus.boot
            : last_ended_boot(history);
    if (boot &&
        (boot->ending == BOOT_END_ABRUPT || boot->ending == BOOT_END_CLEAN || boot->is_current)) {
        if (history_is_about_a_stop(history) && !history->focus.boot->saw &&
            finding_is(diagnosis->report->findings.items[0], FINDING_HOST_ABRUPT_STOP))
            ask(diagnosis, "whether it froze or lost power",
                "no witness shows it, so only you know: froze, rebooted or powered-off",
                arena_printf(diagnosis->arena, "gpuwhy explain --boot %d --saw powered-off",
                             history_boot_offset(history, history->focus.boot)));
        return;
    }
    const char *name =
        boot ? arena_printf(diagnosis->arena, " --boot %d", history_boot_offset(history, boot))
             : "";
    ask(diagnosis, "whether the last boot crashed",
        "if it did, say what you saw: froze, rebooted or powered-off",
        arena_printf(diagnosis->arena, "gpuwhy explain%s --saw froze", name));
}

/* What the recorder found shortly before is part of this incident, and is in the report already. */
static size_t count_other_incidents(const struct history *history, const struct report *report)
{
    size_t count = 0;
    LIST_EACH(other, history->incidents) {
        double earlier_s = history->focus.uptime_s - other->uptime_s;
        bool is_itself = earlier_s == 0 && other->finding == history->focus.finding;
        bool led_up_to_it = other->finding && !other->run && earlier_s >= 0 &&
                            earlier_s <= BEFORE_INCIDENT_S && finding_about(report, other->finding);
        bool is_part = history->focus_is_incident && other->boot == history->focus.boot &&
                       (is_itself || led_up_to_it);
        count += !is_part;
    }
    return count;
}

/* The stop that the boot of a fault began with, unless the user has dealt with it; or NULL. */
static const struct incident *stop_before_fault(const struct history *history)
{
    if (!history->focus_is_incident || !history->focus.finding)
        return NULL;
    int offset = history_boot_offset(history, history->focus.boot) - 1;
    LIST_EACH(incident, history->incidents)
        if (!incident->finding && history_boot_offset(history, incident->boot) == offset &&
            !history_has_note_after(history, incident))
            return incident;
    return NULL;
}

static void point_to_other_incidents(struct diagnosis *diagnosis)
{
    const struct history *history = diagnosis->evidence->history;
    struct arena *arena = diagnosis->arena;
    const struct incident *stop = stop_before_fault(history);
    if (stop)
        ask(diagnosis, "the crash before it", "the boot before this one ended with no shutdown",
            arena_printf(arena, "gpuwhy explain --boot %d",
                         history_boot_offset(history, stop->boot)));
    size_t others = count_other_incidents(history, diagnosis->report) - (stop != NULL);
    if (others)
        ask(diagnosis, "other incidents",
            arena_printf(arena, "%zu on record; --at or --boot picks one", others),
            "gpuwhy history");
}

static const char *why_no_readings(struct arena *arena, const struct history *history)
{
    const struct boot *boot = history->focus.boot;
    if (isnan(boot->recorded_until_s))
        return history->has_unread_box ? "a black box could not be read"
                                       : "no recorder was running";
    if (boot_was_recorded_to_its_end(boot))
        return "those minutes have been overwritten";
    return arena_printf(arena, "the recording ends before it, at %s",
                        format_time(arena, TO_THE_SECOND, boot->start_s + boot->recorded_until_s));
}

void summarize_incident(struct diagnosis *diagnosis)
{
    const struct history *history = diagnosis->evidence->history;
    const struct boot *boot = history->focus.boot;
    if (history->focus.run)
        diagnosis->report->run_id = run_id(history->focus.run, diagnosis->arena);
    if (history->focus_is_incident && history->focus.finding)
        add_recorded_finding(diagnosis);
    else if (!report_reaches(diagnosis->report, SEVERITY_WARNING))
        set_summary(diagnosis);

    if (history->focus.run && !history->focus_is_incident) {
        note_evidence_gaps(diagnosis);
        return;
    }
    if (history_is_about_a_stop(history) && !history->has_readings_before)
        note_unchecked(diagnosis, "power, heat and memory before the stop",
                       why_no_readings(diagnosis->arena, history), NULL);
    if (history_is_about_a_stop(history) || !history->focus_is_incident)
        ask_what_was_seen(diagnosis);
    if (!history->focus_is_incident && history_lacks_recorder(history))
        note_unchecked_text(diagnosis, UNCHECKED_NO_RECORDER);
    if (!history->focus_is_incident && !history->is_foreign && !boot)
        note_unchecked_text(diagnosis, UNCHECKED_LIVE_MACHINE);
    point_to_other_incidents(diagnosis);
    note_evidence_gaps(diagnosis);
}
