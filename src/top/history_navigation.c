#include "top/history_navigation.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/format.h"
#include "os/this_host.h"

/* An older index is read again when the user leaves the live view. */
#define MAX_INDEX_AGE_S 10.0

static void move_to_incident(struct navigation *navigation, struct boot_time from, int direction)
{
    /* Several incidents can have the same time. */
    int next = navigation->incident >= 0
                   ? navigation->incident + direction
                   : history_index_find_incident(&navigation->index, from, direction);
    if (next < 0 || next >= (int)navigation->index.incidents.count) {
        view_set_message(navigation->view, "No %s incident is recorded.",
                         direction < 0 ? "earlier" : "later");
        return;
    }
    navigation->is_in_past = true;
    navigation->incident = next;
    navigation->request.at = navigation->index.incidents.items[next]->at;
}

static void move_by_time(struct navigation *navigation, struct boot_time at, double by_s)
{
    if (history_index_step(&navigation->index, &at, by_s)) {
        navigation->is_in_past = true;
        navigation->incident = history_index_find_incident(&navigation->index, at, 0);
        navigation->request.at = at;
    } else if (by_s > 0) {
        navigation_go_live(navigation);
    } else if (navigation->index.spans.count) {
        view_set_message(navigation->view, "Nothing earlier is recorded.");
    } else {
        view_set_message(navigation->view,
                         "Nothing is recorded. 'gpuwhy setup' starts the recorder.");
    }
}

static void apply_move(struct navigation *navigation, struct move move)
{
    struct boot_time from = navigation->is_in_past ? navigation->request.at : host_time_now();
    if (navigation->index.error)
        view_set_message(navigation->view, "%s", navigation->index.error);
    else if (move.by_incidents)
        move_to_incident(navigation, from, move.count);
    else
        move_by_time(navigation, from, move.count * zoom_steps_s[navigation->view->zoom]);
}

static void on_index(void *context, struct str records)
{
    struct navigation *navigation = context;
    if (records.len)
        history_index_receive(&navigation->index, records);
    if (navigation->index.error)
        view_set_message(navigation->view, "%s", navigation->index.error);
    navigation->indexed_s = clock_monotonic_s();
    navigation->request.is_foreign = navigation->index.foreign_host != NULL;
    size_t count = navigation->queue_count; /* a move to the live view resets it */
    for (size_t i = 0; i < count; i++)
        apply_move(navigation, navigation->queue[i]);
    navigation->queue_count = 0;
}

static void on_snapshot(void *context, struct str records)
{
    struct navigation *navigation = context;
    const struct worker_request *request = &navigation->snapshot_worker.request;
    if (!records.len) {
        navigation_go_live(navigation);
        view_set_message(navigation->view, "Cannot read the black box.");
        return;
    }
    snapshot_receive(&navigation->snapshot, records, request->at);
    arena_free(&navigation->peaks.arena);
    navigation->peaks = (struct peaks){.step_s = request->step_s};
    peaks_receive(&navigation->peaks, records);
    navigation->has_snapshot = navigation->is_in_past;
}

static void on_diagnosis(void *context, struct str records)
{
    struct navigation *navigation = context;
    snapshot_receive(&navigation->diagnosis, records, navigation->diagnosis_worker.request.at);
}

void navigation_init(struct navigation *navigation, struct view *view,
                     const struct worker_request *request, struct event *redraw)
{
    *navigation = (struct navigation){.view = view, .request = *request, .incident = -1};
    worker_init(&navigation->index_worker, WORKER_HISTORY_INDEX, on_index, navigation, redraw);
    worker_init(&navigation->snapshot_worker, WORKER_PAST_SNAPSHOT, on_snapshot, navigation,
                redraw);
    worker_init(&navigation->diagnosis_worker, WORKER_CRASH_DIAGNOSIS, on_diagnosis, navigation,
                redraw);
    view->index = &navigation->index;
    worker_start(&navigation->index_worker, request);
}

void navigation_free(struct navigation *navigation)
{
    worker_free(&navigation->index_worker);
    worker_free(&navigation->snapshot_worker);
    worker_free(&navigation->diagnosis_worker);
    arena_free(&navigation->index.arena);
    arena_free(&navigation->snapshot.arena);
    arena_free(&navigation->peaks.arena);
    arena_free(&navigation->diagnosis.arena);
}

void navigation_move(struct navigation *navigation, struct move move)
{
    if (!navigation->is_in_past && move.count < 0 &&
        clock_monotonic_s() - navigation->indexed_s > MAX_INDEX_AGE_S)
        worker_start(&navigation->index_worker, &navigation->request);
    if (!worker_is_running(&navigation->index_worker))
        apply_move(navigation, move);
    else if (navigation->queue_count < MAX_QUEUED_MOVES)
        navigation->queue[navigation->queue_count++] = move;
}

void navigation_go_live(struct navigation *navigation)
{
    navigation->is_in_past = navigation->has_snapshot = false;
    navigation->incident = -1;
    navigation->queue_count = 0;
}

/* An abrupt stop is shown with its title at once, and with its diagnosis when that is ready. */
static const struct snapshot_finding *describe_incident(struct navigation *navigation)
{
    ASSERT(navigation->incident < (int)navigation->index.incidents.count);
    const struct index_incident *incident = navigation->index.incidents.items[navigation->incident];
    if (incident->is_stop && navigation->diagnosis.at.wall_s != incident->at.wall_s)
        worker_start(&navigation->diagnosis_worker, &navigation->request);
    else if (incident->is_stop && navigation->diagnosis.findings.count)
        return navigation->diagnosis.findings.items[0];

    AUTO(arena_free) struct arena scratch = {0};
    snprintf(navigation->advice, sizeof navigation->advice, "gpuwhy explain --at '%s'",
             format_time(&scratch, TO_THE_SECOND, incident->at.wall_s));
    navigation->undiagnosed = (struct snapshot_finding){
        .severity = SEVERITY_FAULT,
        .title = str_of(incident->title),
        .advice = str_of(navigation->advice),
    };
    return &navigation->undiagnosed;
}

bool navigation_show(struct navigation *navigation)
{
    struct view *view = navigation->view;
    struct worker_request *request = &navigation->request;
    request->step_s = zoom_steps_s[view->zoom];
    bool is_loaded = navigation->has_snapshot && navigation->snapshot.at.boot == request->at.boot &&
                     navigation->snapshot.at.wall_s == request->at.wall_s &&
                     navigation->peaks.step_s == request->step_s;
    if (navigation->is_in_past && !is_loaded)
        worker_start(&navigation->snapshot_worker, request);
    view->is_loading = navigation->queue_count || (navigation->is_in_past && !is_loaded);
    if (!navigation->has_snapshot)
        return false;

    view->snapshot = &navigation->snapshot;
    view->peaks = &navigation->peaks;
    view->incident = is_loaded && navigation->incident >= 0 ? describe_incident(navigation) : NULL;
    view->is_past = true;
    view->is_paused = false;
    return true;
}
