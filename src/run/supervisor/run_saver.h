/* The thread that saves the run record, so that the supervisor never waits for a disk. */
#pragma once

#include "base/error.h"
#include "model/job.h"

struct run_saver;

/* NULL if `runs_fd` is -1 or no thread can be started; the other functions accept that. */
struct run_saver *run_saver_start(int runs_fd, const char *name);

/* Queues the record for saving. It replaces one that is still queued. */
void run_saver_save(struct run_saver *saver, const struct run *run);
/* Waits, but no longer than that, until nothing is left to save. Fails if the last save did. */
int run_saver_flush(struct run_saver *saver, double timeout_s, struct error *error);
