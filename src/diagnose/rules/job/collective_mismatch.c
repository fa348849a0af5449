/* Names the rank that keeps the others waiting, from the flight recorder's dumps. */
#include "diagnose/classify/collective_blame.h"
#include "diagnose/rules/rules.h"

void symptom_set_ranks(struct symptom *symptom, const char *name, struct rank_set set,
                       struct arena *arena)
{
    symptom_set(symptom, name, rank_set_format(set, arena));
    if (set.count > 1)
        symptom_set(symptom, arena_printf(arena, "%s_many", name), "yes");
}

static bool has_place(const struct call *call, const char *place)
{
    for (const char *const *own = call->places; *own; own++)
        if (*own == place)
            return true;
    return false;
}

/* The line at which the rank that made `call` parted from the one that made `other`, unless that is
 * the line of the call itself. */
static const char *branch_of(const struct call *call, const struct call *other)
{
    const char *branch = NULL;
    for (size_t i = 1; call->places[i - 1] && call->places[i]; i++) {
        if (has_place(other, call->places[i]) && (branch || call->places[0] != other->places[0]))
            break;
        if (!has_place(other, call->places[i]) && (!branch || other->places[0]))
            branch = call->places[i];
    }
    return branch;
}

static const struct stack *stack_of_rank(const struct stack_list *stacks, int rank)
{
    return LIST_FIND(stack, stacks->stacks, stack->rank == rank);
}

/* The calls of a backward pass on a GPU are made by a thread that has no Python frames. */
static const char *place_of(struct arena *arena, const struct call *call, struct rank_set ranks,
                            const struct stack_list *stacks)
{
    if (call && call->places[0])
        return call->places[0];
    const struct stack *stack = ranks.count ? stack_of_rank(stacks, ranks.ranks[0]) : NULL;
    const struct frame *frame = stack ? stack_own_frame(stack) : NULL;
    return frame ? arena_printf(arena, "%s:%d", frame->file, frame->line) : NULL;
}

static bool is_failure_of_job(const struct symptom *symptom)
{
    return !symptom->is_placed && symptom->severity == SEVERITY_FAULT &&
           symptom_origin(symptom) == ORIGIN_JOB;
}

static bool is_about_waiting(const struct symptom *symptom)
{
    return symptom_is(symptom, FINDING_JOB_COLLECTIVE_TIMEOUT) ||
           symptom_is(symptom, FINDING_JOB_COLLECTIVE_MISMATCH) ||
           symptom_is(symptom, FINDING_JOB_NETWORK) || symptom_is(symptom, FINDING_JOB_HANG);
}

/* A rank that failed by itself makes no more calls, and its own error says why. */
static bool has_other_cause(const struct diagnosis *diagnosis)
{
    return LIST_ANY(symptom, diagnosis->symptoms,
                    is_failure_of_job(symptom) && !is_about_waiting(symptom) &&
                        symptom->signature->role != ROLE_CARRIER &&
                        !symptom_is(symptom, FINDING_JOB_WORKER_DIED));
}

/* Under `run`, a rank with no process here is on another node, or was killed. Among files, most of
 * the dumps may simply have been left out. */
static bool absence_of_dump_counts(const struct diagnosis *diagnosis, const struct blame *blame,
                                   const struct stack_list *stacks)
{
    const struct collectives *collectives = &diagnosis->evidence->collectives;
    if (diagnosis->evidence->job)
        return stack_of_rank(stacks, blame->culprits.ranks[0]) != NULL;
    return 2 * collectives->dump_count >= collectives->rank_count;
}

static struct symptom *add_symptom(struct diagnosis *diagnosis, const struct blame *blame,
                                   const struct stack_list *stacks)
{
    static const enum signature_id ids[] = {[BLAME_OTHER_CALL] = SIG_RANK_MADE_OTHER_CALL,
                                            [BLAME_OTHER_TENSOR] = SIG_RANK_GAVE_OTHER_TENSOR,
                                            [BLAME_ABSENT] = SIG_RANK_NEVER_CALLED,
                                            [BLAME_UNFINISHED] = SIG_RANK_NEVER_FINISHED,
                                            [BLAME_NO_DUMP] = SIG_RANK_LEFT_NO_DUMP,
                                            [BLAME_STUCK] = SIG_RANK_IS_STUCK_IN_CALL,
                                            [BLAME_CYCLE] = SIG_RANKS_WAIT_FOR_EACH_OTHER};
    struct arena *arena = diagnosis->arena;
    const struct call *call = blame->culprit_call, *awaited = blame->awaited;
    const struct rank_dump *dump = diagnosis->evidence->collectives.dumps[blame->culprits.ranks[0]];
    struct log_time at = LOG_TIME_LIVE;
    at.source = dump ? dump->source : NULL;
    struct symptom *symptom = symptom_add(diagnosis, ids[blame->kind], &at);
    /* Of the symptoms of one finding, the first leads. */
    LIST_MOVE_TO_FRONT(diagnosis->symptoms, diagnosis->symptoms.count - 1);
    if (blame->is_doubtful)
        symptom->confidence = CONFIDENCE_POSSIBLE;

    symptom_set_ranks(symptom, "culprits", blame->culprits, arena);
    symptom_set_ranks(symptom, "waiters", blame->waiters, arena);
    symptom_set_ranks(symptom, "others", blame->other_culprits, arena);
    symptom_set(symptom, "awaited", awaited->operation);
    symptom_set(symptom, "waiter_at", place_of(arena, awaited, blame->waiters, stacks));
    if (call) {
        symptom_set(symptom, "culprit_call", call->operation);
        symptom_set(symptom, "culprit_from", branch_of(call, awaited));
    }
    if (call && blame->kind == BLAME_OTHER_TENSOR) {
        symptom_set(symptom, "culprit_tensor", call->tensor);
        symptom_set(symptom, "waiter_tensor", awaited->tensor);
        if (call->places[0] && (call->places[0] != awaited->places[0] || branch_of(call, awaited)))
            symptom_set(symptom, "is_elsewhere", "yes");
    }
    if (!call && dump && dump->is_from_exit)
        symptom_set(symptom, "has_ended", "yes");
    else
        symptom_set(symptom, "culprit_at", place_of(arena, call, blame->culprits, stacks));
    symptom_set_count(symptom, "call_number", awaited->number ? (double)awaited->number : NAN);
    symptom_set(symptom, "group", blame->group->name);
    if (strcmp(blame->group->description, "undefined") != 0)
        symptom_set(symptom, "group_kind", blame->group->description);
    return symptom;
}

struct symptom *blame_rank(struct diagnosis *diagnosis, const struct stack_list *stacks)
{
    const struct collectives *collectives = &diagnosis->evidence->collectives;
    const struct job *job = diagnosis->evidence->job;
    bool is_hung = job && job->run->hung_s > 0;
    bool has_failed = is_hung || LIST_ANY(symptom, diagnosis->symptoms,
                                          is_failure_of_job(symptom) && is_about_waiting(symptom));
    if (collectives->are_mixed || (job && !has_failed))
        return NULL;

    struct blame blame = collective_blame(collectives, has_failed, diagnosis->arena);
    if (!blame.culprits.count || !blame.waiters.count ||
        (blame.kind > BLAME_OTHER_TENSOR && !is_hung && has_other_cause(diagnosis)) ||
        (blame.kind == BLAME_NO_DUMP && !absence_of_dump_counts(diagnosis, &blame, stacks)))
        return blame_rank_by_timeouts(diagnosis);
    return add_symptom(diagnosis, &blame, stacks);
}

void offer_rerun_for_ranks(struct diagnosis *diagnosis)
{
    const struct symptom *error = diagnosis->annotated;
    if (error && symptom_has_signature(error, SIG_RANKS_SEND_DIFFERENT_SIZES) &&
        !(diagnosis->evidence->job->run->debug & DEBUG_RANKS))
        annotation_add(diagnosis, SIG_OFFER_RERUN_FOR_RANKS)->comes_first = true;
}

void judge_collective_dumps(struct diagnosis *diagnosis)
{
    const struct collectives *collectives = &diagnosis->evidence->collectives;
    blame_rank(diagnosis, &(struct stack_list){0});

    struct rank_set missing = {0};
    for (int rank = 0; rank < collectives->rank_count; rank++)
        if (!collectives->dumps[rank])
            rank_set_add(&missing, diagnosis->arena, rank);
    if (missing.count)
        note_unchecked(diagnosis,
                       arena_printf(diagnosis->arena, "rank%s %s", missing.count > 1 ? "s" : "",
                                    rank_set_format(missing, diagnosis->arena)),
                       "no flight recorder's dump was given", NULL);
}
