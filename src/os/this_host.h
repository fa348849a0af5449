/* Which machine this is, and what time it is there.
 *
 * Under GPUWHY_ROOT, the uptime is the value in its /proc/uptime plus the age of that file, and the
 * wall clock is the `btime` in its /proc/stat plus the uptime. A number above 1 in its /clock_speed
 * makes both, and base/clock.h, run that many times faster than real time. */
#pragma once

#include "model/log_time.h"

struct report;

/* Each process calls this once, at its start. */
void host_init_clock(void);
struct boot_time host_time_now(void);

/* The name lives in `arena`, and is safe to use as a directory name. */
const char *host_name(struct arena *arena);
/* Adds this machine's and this user's names to those that the report masks. */
void host_add_own_names(struct report *report);
/* Identifies this machine without revealing its name. */
const char *host_machine_hash(struct arena *arena);
bool host_is_wsl(void);
/* In a pid namespace, from which the machine's other processes cannot be seen. */
bool host_has_own_pids(void);
/* In a container or WSL, which can stop while the machine keeps running. */
bool host_is_contained(void);

/* A line of /proc/meminfo, such as "MemFree"; NAN if there is none. */
double host_meminfo_mib(const char *key);
