/* A job that ran out of RAM, or that --guard-memory stopped first: what took the memory. */
#include "diagnose/rules/rules.h"

/* Of a process's RAM, for a variable to be blamed when the RAM has run out. */
#define FATAL_SHARE 0.2
#define LAST_GROWTH_S 60

static bool leak_explains_failure(struct leak_culprit culprit)
{
    return culprit.owner &&
           (culprit.is_by_graphs || culprit.owner->mib >= FATAL_SHARE * culprit.process_mib);
}

/* The job's last errors are its answer to the signal, and the guard's figures replace those that
 * were read after the RAM was freed. */
static bool is_replaced(const struct symptom *symptom)
{
    bool is_about_ram =
        symptom_is(symptom, FINDING_HOST_OOM) || symptom_is(symptom, FINDING_HOST_SWAP_THRASH);
    return symptom_origin(symptom) == ORIGIN_JOB ||
           (is_about_ram && symptom_origin(symptom) != ORIGIN_KERNEL);
}

void judge_guard_stop(struct diagnosis *diagnosis)
{
    const struct guard_stop *stop = &diagnosis->evidence->job->run->guard_stop;
    if (!stop->cause)
        return;
    LIST_EACH(symptom, diagnosis->symptoms)
        symptom->is_placed |= is_replaced(symptom);

    struct leak_culprit culprit = culprit_of_growth(&diagnosis->evidence->probes.ram_growth);
    bool is_leak = leak_explains_failure(culprit);
    struct symptom *symptom = symptom_add(
        diagnosis, is_leak ? SIG_GUARD_STOPPED_LEAK : SIG_GUARD_STOPPED, &LOG_TIME_LIVE);
    if (is_leak)
        symptom_set_culprit(diagnosis, symptom, culprit);
    symptom_set_mib(symptom, "spare", stop->available_mib);
    symptom_set_mib(symptom, "total", stop->total_mib);
    symptom_set_mib(symptom, "own", stop->own_mib);
    symptom_set_mib(symptom, "on_gpu", stop->gpu_mib >= 1 ? stop->gpu_mib : NAN);
    symptom_set_count(symptom, "stall", stop->cause == GUARD_STALLED ? stop->stall_percent : NAN);
    symptom_set(symptom, "in_cgroup", stop->cause == GUARD_CGROUP_FULL ? "yes" : NULL);
    symptom_set(symptom, "asked_to_save", stop->was_asked_to_save ? "yes" : NULL);
    symptom_set(symptom, "exited", stop->was_asked_to_save && stop->needed_no_term ? "yes" : NULL);
    symptom_set(symptom, "needed_kill", stop->was_killed ? "yes" : NULL);
    diagnosis->annotated = symptom;
}

/* Whether the job made less than half of the RAM's last growth, as far as is known. */
static bool others_took_the_ram(const struct job *job)
{
    if (!job->resources || !job->ram_share->other_grower[0])
        return false;
    double from_s = run_end_s(job->run) - LAST_GROWTH_S;
    struct bucket used = series_span(&job->resources[RESOURCE_RAM].used_mib, from_s, INFINITY);
    struct bucket own = series_span(&job->ram_share->own_mib, from_s, INFINITY);
    return used.count && own.count && own.max - own.min < (used.max - used.min) / 2;
}

void judge_host_leak(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    struct symptom *ran_out = NULL;
    LIST_EACH(symptom, diagnosis->symptoms)
        if (symptom_is(symptom, FINDING_HOST_OOM) && symptom->severity == SEVERITY_FAULT &&
            !symptom->is_placed)
            ran_out = symptom;
    if (!ran_out || evidence->job->run->guard_stop.cause)
        return;
    struct leak_culprit culprit = culprit_of_growth(&evidence->probes.ram_growth);
    if (others_took_the_ram(evidence->job)) {
        diagnosis->annotated = ran_out;
        symptom_set(annotation_add(diagnosis, SIG_RAM_WAS_TAKEN), "grower",
                    evidence->job->ram_share->other_grower);
    } else if (leak_explains_failure(culprit)) {
        struct symptom *symptom = symptom_add(diagnosis, SIG_RAM_LEAKED_AWAY, &LOG_TIME_LIVE);
        symptom_set_culprit(diagnosis, symptom, culprit);
        symptom_set_mib(symptom, "own", culprit.process_mib);
    }
}
