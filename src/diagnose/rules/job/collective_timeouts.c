/* Compares the calls in which the ranks' watchdogs timed out. */
#include "diagnose/rules/rules.h"

/* NULL if the message names none, or one that differs between the ranks by design. */
static const char *call_of(const struct symptom *symptom)
{
    static struct pattern point_to_point = {.source = "^(?:SEND|RECV|COALESCED|UNKNOWN)"};
    const char *operation = symptom_get(symptom, "op_type");
    if (!symptom_has_signature(symptom, SIG_COLLECTIVE_TIMEOUT) || symptom->is_placed ||
        symptom->severity < SEVERITY_FAULT || symptom->event.rank == NO_RANK || !operation ||
        pattern_in(&point_to_point, str_of(operation)))
        return NULL;
    return symptom_get(symptom, "barrier") ? "ALLREDUCE of one number (as in a barrier)"
                                           : operation;
}

/* Each process group counts its own calls, and numbers its own ranks. */
static bool are_from_one_call(const struct symptom *a, const struct symptom *b)
{
    return strcmp(symptom_get(a, "sequence_number"), symptom_get(b, "sequence_number")) == 0 &&
           (a->event.rank != b->event.rank || strcmp(call_of(a), call_of(b)) == 0);
}

static struct rank_set ranks_in(struct diagnosis *diagnosis, const char *call)
{
    struct rank_set set = {0};
    LIST_EACH(symptom, diagnosis->symptoms)
        if (call_of(symptom) && strcmp(call_of(symptom), call) == 0)
            rank_set_add(&set, diagnosis->arena, symptom->event.rank);
    return set;
}

/* A timeout in the call that the fewest ranks made; or with `unlike`, in the other call that most
 * made. NULL if there is none. */
static const struct symptom *choose_timeout(struct diagnosis *diagnosis,
                                            const struct symptom *unlike)
{
    const struct symptom *found = NULL;
    size_t found_count = 0;
    LIST_EACH(symptom, diagnosis->symptoms) {
        if (!call_of(symptom) || (unlike && strcmp(call_of(symptom), call_of(unlike)) == 0))
            continue;
        size_t count = ranks_in(diagnosis, call_of(symptom)).count;
        if (!found || (unlike ? count > found_count : count < found_count)) {
            found = symptom;
            found_count = count;
        }
    }
    return found;
}

struct symptom *blame_rank_by_timeouts(struct diagnosis *diagnosis)
{
    const struct symptom *odd = choose_timeout(diagnosis, NULL);
    const struct symptom *usual = odd ? choose_timeout(diagnosis, odd) : NULL;
    if (!usual)
        return NULL;
    LIST_EACH(one, diagnosis->symptoms)
        if (call_of(one) &&
            LIST_ANY(other, diagnosis->symptoms, call_of(other) && !are_from_one_call(one, other)))
            return NULL;

    struct arena *arena = diagnosis->arena;
    struct log_time at = LOG_TIME_LIVE;
    at.source = odd->event.first.source;
    at.line = odd->event.first.line;
    struct symptom *symptom = symptom_add(diagnosis, SIG_RANK_TIMED_OUT_IN_OTHER_CALL, &at);
    symptom->event.message = odd->event.message;
    symptom_set_ranks(symptom, "culprits", ranks_in(diagnosis, call_of(odd)), arena);
    symptom_set_ranks(symptom, "waiters", ranks_in(diagnosis, call_of(usual)), arena);
    symptom_set(symptom, "culprit_call", call_of(odd));
    symptom_set(symptom, "awaited", call_of(usual));
    symptom_set(symptom, "call_number", symptom_get(odd, "sequence_number"));
    return symptom;
}
