/* What a process waits for, by the stack of its main thread. */
#pragma once

#include "model/stacks.h"

enum stack_wait {
    WAIT_UNKNOWN, /* it gave no stack */
    WAIT_LOCK,
    WAIT_LOCK_FILE,
    WAIT_LOADER,
    WAIT_FULL_QUEUE,
    WAIT_CLIENTS,
    WAIT_RENDEZVOUS,
    WAIT_PEERS, /* or the GPU, which may be waiting for them */
    WAIT_NETWORK,
    WAIT_OTHER,
};

enum stack_wait stack_wait(const struct stack *stack);
/* Whether it is a DataLoader's worker, and has work that it has not finished. */
bool stack_is_of_busy_worker(const struct stack *stack);
bool stacks_are_alike(const struct stack *a, const struct stack *b);
/* The rank that the others seem to wait for: the only one that does not wait for its peers, or else
 * one whose stack is the rarest. NULL if all are alike. */
const struct stack *stacks_odd_rank(const struct stack_list *list);
/* Whether it is a launcher, such as torchrun, that has started its ranks. */
bool stack_is_of_launcher(const struct stack_list *list, const struct stack *stack);
