/* Whether a job that makes no progress is waiting for a good reason, and so has not hung. */
#pragma once

#include "model/evidence.h"
#include "run/job/process_tree.h"
#include "run/relay/relay_shared.h"

/* It is stopped, is only a monitor or a notebook, or waits for a person or a reader of its output.
 */
bool waiting_for_user(const struct process_tree *tree, const struct relay_shared *shared);
/* It listens on a port, or keeps waking up, so waiting_for_work() needs its stacks. */
bool waiting_may_be_for_work(const struct process_tree *tree, const struct evidence *evidence);
/* Call it when the job has begun to train. What listens already is then not taken for a server. */
void waiting_note_training(struct process_tree *tree);
/* It is a server, or a worker that polls. Each process's `place` must be set. */
bool waiting_for_work(const struct process_tree *tree, const struct evidence *evidence,
                      const struct relay_shared *shared);
