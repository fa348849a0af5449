#include "base/clock.h"

#include <errno.h>
#include <limits.h>

static double speed = 1;

double calendar_day_s(int year, int month, int day)
{
    /* timegm() would do, but it takes a lock and is called for every line that we read. */
    static const int days_before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
    int last = month > 2 ? year : year - 1; /* the last year whose February is over */
    int leap_days = last / 4 - last / 100 + last / 400 - (1969 / 4 - 1969 / 100 + 1969 / 400);
    int days = (year - 1970) * 365 + leap_days + days_before[(month + 11) % 12] + day - 1;
    return (double)days * SECONDS_PER_DAY;
}

int calendar_zone_s(double utc_s)
{
    struct tm date = {0};
    time_t whole = calendar_whole_s(utc_s);
    localtime_r(&whole, &date);
    return (int)date.tm_gmtoff;
}

void clock_set_speed(double factor)
{
    speed = factor;
}

double clock_speed(void)
{
    return speed;
}

double clock_read_s(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return clock_seconds(now);
}

double clock_monotonic_s(void)
{
    return clock_read_s(CLOCK_MONOTONIC) * speed;
}

double clock_suspended_s(void)
{
    return clock_read_s(CLOCK_BOOTTIME) - clock_read_s(CLOCK_MONOTONIC);
}

struct timespec clock_timespec(double seconds)
{
    time_t whole = (time_t)seconds;
    return (struct timespec){.tv_sec = whole, .tv_nsec = (long)((seconds - (double)whole) * 1e9)};
}

double clock_seconds(struct timespec time)
{
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

double clock_timeout_s(double real_s)
{
    return real_s * speed;
}

double clock_deadline_s(double real_s)
{
    return clock_monotonic_s() + clock_timeout_s(real_s);
}

void clock_sleep_until(double monotonic_s)
{
    struct timespec until = clock_timespec(monotonic_s / speed);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

void clock_sleep(double seconds)
{
    clock_sleep_until(clock_monotonic_s() + seconds);
}

int clock_poll(struct pollfd *fds, nfds_t count, double timeout_s)
{
    double timeout_ms = ceil(fmax(timeout_s, 0) * 1000 / speed);
    return poll(fds, count, timeout_ms > INT_MAX ? -1 : (int)timeout_ms);
}
