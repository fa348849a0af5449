/* Keeps this process running when the machine is short of RAM. Failures are ignored. */
#pragma once

/* Locks our pages in RAM. */
void memory_lock(void);
/* Sets oom_score_adj. A value below 0 needs root. Safe after fork(). */
void oom_score_set(const char *adjustment);
