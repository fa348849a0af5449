/* Finds the helpers of earlier commands that are stuck in the kernel. */
#pragma once

#include "collect/common/collector.h"

/* Whether a helper of an earlier command was killed, but has not exited. Only our own and root's
 * processes count, because any user can give a process a helper's name. */
bool stuck_helpers_is_stuck(int pid);
/* Both wait for up to a quarter of the timeout for a killed helper to exit. The second sets
 * `collector->stuck`, and leaves a current process list in the collector. */
struct stuck_helpers stuck_helpers_find(double timeout_s);
void stuck_helpers_collect(struct collector *collector);
