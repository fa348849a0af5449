/* Decides which holders use their GPU, and counts the time that each user holds GPUs idle.
 *
 * The driver's helper ends a span every few seconds. Before that it has sent the GPU's load and,
 * if several processes could have caused it, those that did. */
#include "collect/sampler/sampler_internal.h"
#include "diagnose/classify/gpu_activity.h"
#include "model/knowledge.h"

/* In a longer span the helper was stopped or stuck, and may have missed work. */
#define MAX_SPAN_S 30.0

void idleness_take_user(struct tracked_gpu *gpu, int pid)
{
    TRACKED_EACH(holder, gpu)
        holder->has_caused_load |= holder->pid == pid;
}

/* The state, in the span that has just ended, of the holders that the driver has not named. */
static enum idle_state state_of_unnamed(struct tracked_gpu *gpu, double now_s)
{
    if (isnan(gpu->peak_load))
        return IDLE_UNKNOWN;
    if (gpu->peak_load == 0)
        return IDLE_YES;

    size_t computing = 0;
    bool has_named = false;
    TRACKED_EACH(holder, gpu) {
        /* The MPS server does the work of all its clients. */
        if (holder->has_caused_load && str_starts(str_of(holder->name), "nvidia-cuda-mps"))
            return IDLE_UNKNOWN;
        has_named |= holder->has_caused_load;
        computing += holder->computes;
    }
    bool has_display = computing < gpu->holder_count;
    if (has_named || (has_display && gpu->peak_load < FIGURE_DESKTOP_LOAD_PERCENT))
        return IDLE_YES;
    if (now_s - gpu->left_s < LOAD_LASTS_S) /* the load may be from the holder that left */
        return gpu->names_users ? IDLE_YES : IDLE_UNKNOWN;
    bool has_one_cause = computing == 1 && (!has_display || gpu->peak_load >= WORKING_PERCENT);
    return has_one_cause ? IDLE_NO : IDLE_UNKNOWN;
}

/* Times are uptimes, so a holder that is idle before and after a suspend was idle during it. */
static void follow_holder(struct tracked_holder *holder, double now_s)
{
    if (holder->span_state == IDLE_NO)
        holder->worked_s = now_s;
    if (holder->span_state != IDLE_YES) {
        holder->idle_from_s = now_s;
        holder->idleness.is_lower_bound = holder->span_state == IDLE_UNKNOWN;
    }
    if (now_s - holder->idle_from_s >= IDLE_AFTER_S)
        holder->idleness.state = IDLE_YES;
    else
        holder->idleness.state = now_s - holder->worked_s < IDLE_AFTER_S ? IDLE_NO : IDLE_UNKNOWN;
}

/* A user is idle on a GPU only while all their processes on it are. */
static void count_user(struct tracked_user *user, struct tracked_gpu *gpu, double span_s)
{
    bool is_there = false, works = false, is_unknown = false;
    double before_s = 0;
    TRACKED_EACH(holder, gpu) {
        if (!holder->computes || holder->uid != user->uid)
            continue;
        is_there = true;
        works |= holder->span_state == IDLE_NO;
        is_unknown |= holder->span_state == IDLE_UNKNOWN;
        before_s = fmax(before_s, holder->user_idle_s);
    }
    double idle_s = works || is_unknown ? 0 : before_s + span_s;
    TRACKED_EACH(holder, gpu)
        if (holder->uid == user->uid)
            holder->user_idle_s = idle_s;

    if (is_there && (works || !is_unknown))
        user->measured_s += span_s;
    if (idle_s >= IDLE_AFTER_S) /* once a pause is long enough, all of it counts */
        user->idle_s += before_s >= IDLE_AFTER_S ? span_s : idle_s;
}

void idleness_end_span(struct sampler *sampler, struct tracked_gpu *gpu, double span_s)
{
    bool is_watched = span_s >= 0 && span_s <= MAX_SPAN_S;
    enum idle_state unnamed =
        is_watched ? state_of_unnamed(gpu, sampler->now.uptime_s) : IDLE_UNKNOWN;
    TRACKED_EACH(holder, gpu) {
        holder->span_state = holder->has_caused_load ? IDLE_NO : unnamed;
        gpu->names_users |= holder->has_caused_load;
        holder->has_caused_load = false;
        if (!holder->computes)
            continue;
        if (sampler->on_demand)
            holder->idleness = (struct idleness){holder->span_state};
        else
            follow_holder(holder, sampler->now.uptime_s);
    }
    for (size_t i = 0; i < sampler->user_count; i++)
        count_user(&sampler->users[i], gpu, is_watched ? span_s : 0);
    gpu->peak_load = NAN;
}
