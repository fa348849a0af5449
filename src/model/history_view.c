#include "model/history_view.h"

bool view_has_time(const struct history_view *view, double from_s, double to_s)
{
    return to_s >= view->since_s && from_s <= view->until_s;
}

bool view_has_boot(const struct history_view *view, const struct boot *boot)
{
    return (!view->only || view->only == boot) &&
           view_has_time(view, boot->start_s,
                         fmax(boot_last_seen_s(boot),
                              boot->ending == BOOT_END_ABRUPT ? boot->next_start_s : 0));
}

bool view_has_incident(const struct history_view *view, const struct incident *incident)
{
    return view_has_boot(view, incident->boot) &&
           (!incident->finding ||
            view_has_time(view, incident_time_s(incident), incident_time_s(incident)));
}

bool view_has_run(const struct history_view *view, const struct run *run)
{
    return !run->was_retried && (!view->only || view->only->id == run->started.boot) &&
           view_has_time(view, run_first_attempt(run)->started.wall_s,
                         run->started.wall_s + run->duration_s);
}

#define STALE_S 180

/* A live run's record is updated every minute, unless the run is suspended. Another host's locks
 * may not be visible here. */
enum run_outcome run_outcome(const struct history *history, const struct run *run)
{
    if (run->has_ended && run->status == RUN_STATUS_UNKNOWN)
        return RUN_OUTCOME_UNKNOWN;
    if (run->has_ended)
        return run->status == 0 ? RUN_OUTCOME_SUCCEEDED : RUN_OUTCOME_FAILED;
    bool is_fresh =
        run->is_alive || history->now_s - (run->started.wall_s + run->duration_s) < STALE_S;
    bool is_in_last_boot = history->boots.count &&
                           history->boots.items[history->boots.count - 1]->id == run->started.boot;
    bool may_be_alive = !run->was_killed || history->is_foreign;
    return is_fresh && is_in_last_boot && may_be_alive ? RUN_OUTCOME_RUNNING : RUN_OUTCOME_CUT_OFF;
}

const char *const run_outcome_names[] = {"unknown", "running", "cut-off", "succeeded", "failed"};
