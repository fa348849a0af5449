#include "diagnose/classify/stack_waits.h"

#include "model/knowledge.h"

/* Patterns see a library's frame as "FILE in FUNCTION". */
static bool has_frame(const struct stack *stack, enum pattern_id pattern)
{
    AUTO(arena_free) struct arena scratch = {0};
    return LIST_ANY(
        frame, stack->frames[FRAME_MAIN],
        pattern_in(patterns[pattern],
                   str_of(arena_printf(&scratch, "%s in %s", frame->file, frame->function))));
}

enum stack_wait stack_wait(const struct stack *stack)
{
    static const struct {
        enum pattern_id frame;
        enum stack_wait wait;
    } waits[] = {
        {PATTERN_LOCK_FILE_FRAME, WAIT_LOCK_FILE},   {PATTERN_LOADER_FRAME, WAIT_LOADER},
        {PATTERN_FULL_QUEUE_FRAME, WAIT_FULL_QUEUE}, {PATTERN_SERVER_FRAME, WAIT_CLIENTS},
        {PATTERN_RENDEZVOUS_FRAME, WAIT_RENDEZVOUS}, {PATTERN_COLLECTIVE_FRAME, WAIT_PEERS},
        {PATTERN_NETWORK_FRAME, WAIT_NETWORK},
    };
    if (stack->takes_lock)
        return WAIT_LOCK;
    ARRAY_EACH(row, waits)
        if (has_frame(stack, row->frame))
            return row->wait;
    return stack->frames[FRAME_MAIN].count ? WAIT_OTHER : WAIT_UNKNOWN;
}

bool stack_is_of_launcher(const struct stack_list *list, const struct stack *stack)
{
    return has_frame(stack, PATTERN_LAUNCHER_FRAME) &&
           LIST_ANY(child, list->stacks, child->parent == stack);
}

bool stack_is_of_busy_worker(const struct stack *stack)
{
    const struct frame *callee = NULL;
    LIST_EACH(frame, stack->frames[FRAME_MAIN]) {
        if (frame->is_library && strcmp(frame->function, "_worker_loop") == 0)
            return callee && strcmp(callee->file, "multiprocessing/queues.py") != 0;
        callee = frame;
    }
    return false;
}

bool stacks_are_alike(const struct stack *a, const struct stack *b)
{
    if (a->is_peer != b->is_peer || a->frames[FRAME_MAIN].count != b->frames[FRAME_MAIN].count)
        return false;
    for (size_t i = 0; i < a->frames[FRAME_MAIN].count; i++) {
        const struct frame *first = a->frames[FRAME_MAIN].items[i];
        const struct frame *second = b->frames[FRAME_MAIN].items[i];
        if (first->line != second->line || strcmp(first->file, second->file) != 0)
            return false;
    }
    return true;
}

const struct stack *stacks_odd_rank(const struct stack_list *list)
{
    const struct stack *rarest = NULL, *not_waiting = NULL;
    size_t peers = 0, fewest_alike = SIZE_MAX, not_waiting_count = 0;
    LIST_EACH(stack, list->stacks) {
        if (!stack->is_peer)
            continue;
        peers++;
        size_t alike = 0;
        LIST_EACH(other, list->stacks)
            alike += stacks_are_alike(stack, other);
        rarest = alike < fewest_alike ? stack : rarest;
        fewest_alike = MIN(fewest_alike, alike);
        if (stack_wait(stack) != WAIT_PEERS) {
            not_waiting = stack;
            not_waiting_count++;
        }
    }
    if (fewest_alike >= peers)
        return NULL;
    return not_waiting_count == 1 ? not_waiting : rarest;
}
