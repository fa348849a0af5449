/* Selects the incident, or the time, that the user asked about. */
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/format.h"

#include "history/history_internal.h"

#define MIN_ID_DIGITS 6
/* A boot last seen this long before the next is from a disk image, or a machine in storage. */
#define MAX_SILENCE_S (45 * 24 * 3600.0)
/* For this long after a crash, it is preferred to a later error of a job. */
#define CRASH_PRIORITY_S (24 * 3600.0)

/* `name` is the start of a boot id, or all of it, with or without its dashes. */
static bool has_id(const struct boot *boot, const char *name)
{
    AUTO(arena_free) struct arena scratch = {0};
    const char *id = arena_printf(&scratch, "%016" PRIx64, boot->id);
    struct str digits =
        str_take(str_of(arena_replace(&scratch, str_of(name), "-", "")), strlen(id));
    return digits.len >= MIN_ID_DIGITS && strncasecmp(id, digits.ptr, digits.len) == 0;
}

int history_reader_find_boot(const struct history_reader *reader, const char *name,
                             struct boot **boot, struct error *error)
{
    const struct history *history = reader->history;
    char *end;
    long offset = strtol(name, &end, 10);
    bool is_offset = name[0] && !*end && (name[0] == '-' || strlen(name) < MIN_ID_DIGITS);
    *boot = LIST_FIND_LAST(known, history->boots,
                           is_offset ? history_boot_offset(history, known) == offset
                                     : has_id(known, name));
    return *boot ? 0
                 : fail(error, "no boot '%s' is recorded; 'gpuwhy history' lists the boots", name);
}

const struct incident *history_reader_latest_stop(const struct history_reader *reader)
{
    const struct incident *found = NULL;
    LIST_EACH(incident, reader->history->incidents)
        if (!incident->finding && incident->boot->next_start_s >= reader->options.since_s &&
            incident->boot->next_start_s - incident_time_s(incident) < MAX_SILENCE_S)
            found = incident;
    return found;
}

/* What the user saw belongs to the last boot that is not known to have ended well. */
static struct boot *boot_of_user_report(struct history_reader *reader)
{
    struct boot *found = NULL;
    LIST_EACH(boot, reader->history->boots)
        if (!boot->is_current &&
            (boot->ending != BOOT_END_CLEAN || !found || found->ending == BOOT_END_CLEAN))
            found = boot;
    return found ? found : history_reader_add_unknown_boot(reader);
}

static double distance_s(const struct incident *incident, double at_s)
{
    double from_s = incident_time_s(incident);
    double to_s = incident->finding ? from_s : fmax(from_s, incident->boot->next_start_s);
    return fmax(fmax(from_s - at_s, at_s - to_s), 0);
}

static bool has_priority_over(const struct history *history, const struct incident *earlier,
                              const struct incident *later)
{
    return !earlier->finding && later->finding &&
           finding_class_named(str_of(later->finding)) == CLASS_JOB &&
           history->now_s - earlier->boot->next_start_s < CRASH_PRIORITY_S &&
           !history_has_note_after(history, earlier);
}

static const struct incident *find_incident(const struct history *history,
                                            const struct incident_query *query,
                                            const struct boot *boot)
{
    const struct incident *found = NULL;
    LIST_EACH(incident, history->incidents) {
        if ((boot && incident->boot != boot) || (query->saw && incident->finding) ||
            (query->since_s && distance_s(incident, query->since_s) > 0 &&
             incident_time_s(incident) < query->since_s))
            continue;
        if (query->at_s) {
            if (distance_s(incident, query->at_s) <=
                (found ? distance_s(found, query->at_s) : BEFORE_INCIDENT_S))
                found = incident;
        } else if (!found || (!query->since_s && !has_priority_over(history, found, incident))) {
            found = incident;
        }
    }
    return found;
}

static int apply_user_report(struct history_reader *reader, const struct incident_query *query,
                             struct boot **boot, struct error *error)
{
    if (!*boot)
        *boot = query->at_s ? history_boot_at(reader->history, query->at_s)
                            : boot_of_user_report(reader);
    if (!*boot || (*boot)->is_current)
        return fail(error, "--saw describes how a boot ended, but %s",
                    *boot ? "that boot is still running" : "no boot is recorded at that time");
    (*boot)->saw = query->saw;
    history_reader_update_boot_ends(reader);
    return 0;
}

void history_reader_select_incident(struct history_reader *reader, const struct incident *incident)
{
    reader->history->focus = *incident;
    reader->history->focus_is_incident = true;
    before_crash_read(reader);
}

/* A run that a crash cut off is explained by that crash. */
static int select_run(struct history_reader *reader, const char *id, struct error *error)
{
    struct history *history = reader->history;
    const struct run *run = run_find(&history->runs, id);
    struct boot *boot = run ? history_find_boot(history, run->started.boot) : NULL;
    if (!boot)
        return fail(error, "no run '%s' is recorded; 'gpuwhy history' lists the runs", id);
    const struct incident *stop =
        LIST_FIND(each, history->incidents, each->boot == boot && !each->finding);
    if (stop && !run->has_ended && stop->uptime_s - run_end_s(run) < BEFORE_INCIDENT_S) {
        history_reader_select_incident(reader, stop);
        return 0;
    }
    history->focus = (struct incident){boot, run_end_s(run), run->verdict, run->title, run};
    history->focus_is_incident = run->verdict != NULL;
    if (run->verdict || run->status > 0 || run->hung_s > 0 || run->slowdown.cause)
        before_crash_read(reader);
    return 0;
}

int history_reader_select(struct history_reader *reader, const struct incident_query *query,
                          struct error *error)
{
    struct history *history = reader->history;
    if (query->run)
        return select_run(reader, query->run, error);
    struct boot *boot = NULL;
    if ((query->boot && history_reader_find_boot(reader, query->boot, &boot, error) < 0) ||
        (query->saw && apply_user_report(reader, query, &boot, error) < 0))
        return -1;

    const struct incident *incident = find_incident(
        history, query->saw ? &(struct incident_query){.saw = query->saw} : query, boot);

    history->since_s = query->since_s;
    if (incident) {
        history_reader_select_incident(reader, incident);
        return 0;
    }
    if (query->at_s) {
        boot = history_boot_at(history, query->at_s);
        if (!boot || query->at_s > history->now_s) {
            AUTO(arena_free) struct arena scratch = {0};
            return fail(error, "nothing is recorded for %s",
                        format_time(&scratch, TO_THE_SECOND, query->at_s));
        }
        history->focus = (struct incident){boot, query->at_s - boot->start_s};
    } else {
        history->focus = (struct incident){boot, NAN};
    }
    before_crash_read(reader);
    return 0;
}
