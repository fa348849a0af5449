/* Signals processes that were found earlier, and never another that has reused their pid. Each
 * process needs its `start_ticks`. One that has already exited is not a failure. */
#pragma once

#include "model/machine.h"
#include "os/program.h"

/* Between SIGTERM and SIGKILL, for a process that is not writing. */
#define SIGTERM_GRACE_S 5.0
/* How long a job may take to save a checkpoint before it is killed. */
#define MAX_SAVE_S 1800.0

struct process_list {
    const struct process **items;
    size_t count;
};

/* A descriptor that becomes readable when the process ends; or -1, as before Linux 5.3. */
int kill_open_pidfd(int pid);

/* Sends that signal and SIGCONT, because a stopped process handles SIGTERM only when it runs again.
 * It does not wait. */
int kill_send(const struct process *process, int signal_number, struct error *error);

/* Sends SIGTERM, and SIGKILL after they have stopped writing. Returns when all have exited, or
 * fails at the time limit. */
int kill_processes(struct process_list processes, struct time_limit *limit, struct error *error);
/* How long that waits after SIGTERM, at least. */
double kill_grace_s(const struct time_limit *limit);
