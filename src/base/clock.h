/* Calendar arithmetic, and the clock on which all waiting is measured.
 *
 * Tests can make this clock run faster than real time (see os/this_host.h). All durations here are
 * in its seconds, so every sleep and timed wait must go through this file or base/event_loop.h. */
#pragma once

#include <math.h>
#include <poll.h>
#include <time.h>

#define SECONDS_PER_DAY 86400

/* Seconds from 1970-01-01 to the start of that day, with no time zone involved. */
double calendar_day_s(int year, int month, int day);
/* For gmtime_r() and localtime_r(). 0 for NAN, and for a time that no calendar has. */
static inline time_t calendar_whole_s(double time_s)
{
    return fabs(time_s) < 1e12 ? (time_t)time_s : 0;
}
/* How far the local clock was ahead of UTC at that time. */
int calendar_zone_s(double utc_s);

#define ZONE_RANGE_S (14 * 3600.0)

/* The difference between two clocks that a time zone cannot explain, if zones are multiples of
 * `step_s` apart. NAN if the difference is larger than any zone's. */
static inline double delta_beyond_zones_s(double delta_s, double step_s)
{
    return fabs(delta_s) < ZONE_RANGE_S ? remainder(delta_s, step_s) : NAN;
}

/* Seconds of this clock for each real second; 1 unless it is set. Set it before any other call. */
void clock_set_speed(double factor);
double clock_speed(void);

/* Seconds since an arbitrary point that all processes share; never goes back. */
double clock_monotonic_s(void);
/* One of the kernel's clocks, at real speed: to compare with the times of files, for example. */
double clock_read_s(clockid_t clock);
/* How long the machine has been suspended since it booted. */
double clock_suspended_s(void);
struct timespec clock_timespec(double seconds);
double clock_seconds(struct timespec time);

/* A faster clock makes no process or disk faster. So a timeout for their work keeps its real
 * length: the first function converts it to this clock, and the second gives the time it ends. */
double clock_timeout_s(double real_s);
double clock_deadline_s(double real_s);

/* Signals do not end these early. */
void clock_sleep(double seconds);
void clock_sleep_until(double monotonic_s);
/* poll(). A negative timeout counts as 0, and INFINITY means no timeout. */
int clock_poll(struct pollfd *fds, nfds_t count, double timeout_s);
