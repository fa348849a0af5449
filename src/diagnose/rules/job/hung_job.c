/* Says which process of a hung job is to blame, and where it waits. */
#include "diagnose/classify/stack_lines.h"
#include "diagnose/classify/stack_waits.h"
#include "diagnose/rules/rules.h"

static const char *place_of(struct arena *arena, const struct stack *stack)
{
    const struct frame *frame = stack_own_frame(stack);
    if (!frame && stack->frames[FRAME_MAIN].count)
        frame = stack->frames[FRAME_MAIN].items[0];
    return frame ? arena_printf(arena, "%s:%d", frame->file, frame->line) : NULL;
}

/* The library's function that the user's line called, or NULL. */
static const char *call_of(const struct stack *stack)
{
    static struct pattern decorator = {.source = "^_|^<|wrap|^decorate|^inner$"};
    const char *call = NULL;
    LIST_EACH(frame, stack->frames[FRAME_MAIN]) {
        if (!frame->is_library)
            return call;
        if (!pattern_in(&decorator, str_of(frame->function)))
            call = frame->function;
    }
    return NULL;
}

static struct symptom *symptom_on_stack(struct diagnosis *diagnosis, enum signature_id id,
                                        const struct stack *stack)
{
    struct symptom *symptom = symptom_add(diagnosis, id, &LOG_TIME_LIVE);
    int rank = stack->rank < 0 && stack->parent ? stack->parent->rank : stack->rank;
    if (rank >= 0)
        symptom_printf(symptom, "its_rank", "%d", rank);
    if (stack->worker >= 0)
        symptom_printf(symptom, "worker", "%d", stack->worker);
    if (stack->rank >= 0)
        symptom_printf(symptom, "who", "Rank %d", stack->rank);
    else if (stack->parent)
        symptom_printf(symptom, "who", "Process %d", stack->pid);
    else
        symptom_set(symptom, "who", "The job");
    symptom_set(symptom, "stuck_at", place_of(diagnosis->arena, stack));
    symptom_set(symptom, "stuck_in", call_of(stack));
    symptom_set(symptom, "is_blocked", stack->is_blocked ? "yes" : NULL);
    symptom_set(symptom, "on_network", stack_wait(stack) == WAIT_NETWORK ? "yes" : NULL);
    return symptom;
}

static bool holds_up_loader(const struct stack *stack)
{
    return stack_is_of_busy_worker(stack) && stack->parent &&
           stack_wait(stack->parent) == WAIT_LOADER;
}

static struct symptom *blame_first(struct diagnosis *diagnosis, const struct stack_list *list,
                                   enum stack_wait wait, enum signature_id id)
{
    const struct stack *found = LIST_FIND(stack, list->stacks, stack_wait(stack) == wait);
    return found ? symptom_on_stack(diagnosis, id, found) : NULL;
}

/* These keep a rank from its next collective call, so they say more than its absence does. */
static struct symptom *blame_lock_or_loader(struct diagnosis *diagnosis,
                                            const struct stack_list *list)
{
    const struct stack *worker = LIST_FIND(stack, list->stacks, holds_up_loader(stack));
    if (worker && stack_wait(worker) == WAIT_FULL_QUEUE)
        return symptom_on_stack(diagnosis, SIG_WORKER_WAITS_FOR_QUEUE, worker);
    if (worker)
        return symptom_on_stack(
            diagnosis, worker->takes_lock ? SIG_WORKER_WAITS_FOR_LOCK : SIG_WORKER_IS_STUCK,
            worker);
    struct symptom *symptom = blame_first(diagnosis, list, WAIT_LOCK, SIG_JOB_WAITS_FOR_LOCK);
    if (!symptom)
        symptom = blame_first(diagnosis, list, WAIT_LOCK_FILE, SIG_JOB_WAITS_FOR_LOCK_FILE);
    return symptom ? symptom : blame_first(diagnosis, list, WAIT_LOADER, SIG_JOB_WAITS_FOR_LOADER);
}

static struct symptom *blame_odd_rank(struct diagnosis *diagnosis, const struct stack_list *list)
{
    const struct stack *odd = stacks_odd_rank(list);
    const struct stack *waiter = LIST_FIND(stack, list->stacks,
                                           stack->is_peer && stack_wait(stack) == WAIT_PEERS &&
                                               (!odd || !stacks_are_alike(stack, odd)));
    if (!waiter)
        return NULL;
    struct symptom *symptom = symptom_on_stack(
        diagnosis, odd ? SIG_RANK_IS_ELSEWHERE : SIG_RANKS_WAIT_TOGETHER, odd ? odd : waiter);
    struct rank_set waiters = {0};
    LIST_EACH(stack, list->stacks)
        if (stack->rank >= 0 && stacks_are_alike(stack, waiter))
            rank_set_add(&waiters, diagnosis->arena, stack->rank);
    symptom_set_ranks(symptom, "waiters", waiters, diagnosis->arena);
    symptom_set(symptom, "awaited", call_of(waiter));
    symptom_set(symptom, "waiter_at", place_of(diagnosis->arena, waiter));
    return symptom;
}

/* Children come after the launchers and scripts that wait for them. */
static struct symptom *blame_innermost(struct diagnosis *diagnosis, const struct stack_list *list)
{
    const struct stack *found = LIST_FIND_LAST(stack, list->stacks, stack_own_frame(stack));
    return found ? symptom_on_stack(diagnosis, SIG_JOB_WAITS_AT, found)
                 : symptom_add(diagnosis, SIG_JOB_WAITS, &LOG_TIME_LIVE);
}

static struct symptom *blame_process(struct diagnosis *diagnosis, const struct stack_list *list)
{
    struct symptom *symptom = blame_lock_or_loader(diagnosis, list);
    if (!symptom)
        symptom = blame_rank(diagnosis, list);
    if (!symptom)
        symptom = blame_first(diagnosis, list, WAIT_RENDEZVOUS, SIG_RANK_WAITS_TO_START);
    if (!symptom)
        symptom = blame_odd_rank(diagnosis, list);
    return symptom ? symptom : blame_innermost(diagnosis, list);
}

static bool kills_on_hang(const struct run *run)
{
    return str_has(str_or_empty(run->settings), "--kill-on-hang");
}

static void set_stall(struct symptom *symptom, const struct run *run)
{
    symptom_set_duration(symptom, "span", run->hung_s);
    symptom_set(symptom, "progress", run->progress);
    symptom_set(symptom, "is_spinning", run->hangs_spinning ? "yes" : NULL);
    if (run->odd_rank >= 0)
        symptom_set_count(symptom, "odd_rank", run->odd_rank);
    symptom_set(symptom, "kills_on_hang", kills_on_hang(run) ? "yes" : NULL);
}

/* A launcher reports gpuwhy's signal as it would anyone's. */
static void note_own_kill(struct diagnosis *diagnosis)
{
    LIST_EACH(symptom, diagnosis->symptoms)
        symptom->is_placed |= symptom_is(symptom, FINDING_JOB_CANCELLED);
    annotation_add(diagnosis, SIG_KILLED_FOR_HANG);
}

void judge_hang(struct diagnosis *diagnosis)
{
    const struct run *run = diagnosis->evidence->job->run;
    if (run->hung_s <= 0 && !run->has_ended)
        return;
    struct stack_list list = stack_list_decode(run->stack_records, diagnosis->arena);
    if (run->hung_s <= 0) {
        struct symptom *symptom = blame_rank(diagnosis, &list);
        diagnosis->annotated = symptom ? symptom : diagnosis->annotated;
        return;
    }

    struct symptom *symptom = diagnosis->annotated = blame_process(diagnosis, &list);
    symptom->stands_alone = !run->has_ended;
    set_stall(symptom, run);
    set_stall(annotation_add(diagnosis, run->hangs_spinning ? SIG_JOB_SPINS : SIG_JOB_SLEEPS), run);
    if (run->has_ended && kills_on_hang(run))
        note_own_kill(diagnosis);
    if (diagnosis->evidence->collectives.lacking)
        symptom_set(annotation_add(diagnosis, SIG_NO_FLIGHT_RECORDER), "release",
                    diagnosis->evidence->collectives.lacking);

    AUTO(buf_free) struct buf text = {0};
    buf_add(&text, str_or_empty(run->stacks));
    stack_lines_add(&list, &text);
    for (struct str lines = buf_str(&text); lines.len;)
        STR_COPY(annotation_add(diagnosis, SIG_STACK_LINE)->event.message.text,
                 str_split(&lines, '\n'));
}
