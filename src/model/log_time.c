#include "model/log_time.h"

#include <stdlib.h>
#include <time.h>

#include "base/clock.h"

#define LEAP_YEAR_S (366.0 * SECONDS_PER_DAY)

static struct tm calendar_of(double wall_s)
{
    struct tm date = {0};
    time_t whole = calendar_whole_s(wall_s);
    gmtime_r(&whole, &date);
    return date;
}

struct log_time log_time_local(enum origin origin, const char *source, double utc_s)
{
    int zone_s = calendar_zone_s(utc_s);
    return (struct log_time){.source = source,
                             .origin = origin,
                             .uptime_s = NAN,
                             .wall_s = utc_s + zone_s,
                             .has_year = true,
                             .has_zone = true,
                             .zone_s = zone_s};
}

double log_time_utc_s(const struct log_time *log_time)
{
    return log_time->has_year && log_time->has_zone ? log_time->wall_s - log_time->zone_s : NAN;
}

static double without_year_s(double wall_s)
{
    struct tm date = calendar_of(wall_s);
    return calendar_day_s(PLACEHOLDER_YEAR, date.tm_mon + 1, date.tm_mday) +
           fmod(wall_s, SECONDS_PER_DAY);
}

double log_time_skew_s(const struct log_time *a, const struct log_time *b)
{
    double skew_s = b->skew_s - a->skew_s;
    bool are_ranks = a->origin == ORIGIN_JOB && b->origin == ORIGIN_JOB;
    if (!are_ranks || !(fabs(skew_s) >= MIN_SKEW_S))
        return 0;
    bool share_a_host = a->host && b->host && !log_time_hosts_differ(a, b);
    return share_a_host ? 0 : skew_s;
}

double log_time_wall_delta_s(const struct log_time *a, const struct log_time *b)
{
    if (isnan(a->wall_s) || isnan(b->wall_s))
        return NAN;
    double delta_s = b->wall_s - a->wall_s;
    if (a->has_year != b->has_year)
        delta_s = without_year_s(b->wall_s) - without_year_s(a->wall_s);
    if ((!a->has_year || !b->has_year) && fabs(delta_s) > LEAP_YEAR_S / 2)
        delta_s = remainder(delta_s, LEAP_YEAR_S); /* they are on both sides of New Year */
    if (a->has_zone && b->has_zone)
        delta_s -= b->zone_s - a->zone_s;
    return delta_s - log_time_skew_s(a, b);
}

static bool is_localhost(const char *host)
{
    return host[0] == 'l' && str_starts(str_of(host), "localhost");
}

static bool ends_name(char c)
{
    return c == '\0' || c == '.';
}

static bool is_address(const char *host)
{
    return is_digit(host[0]) && !host[strspn(host, "0123456789.")];
}

/* "node3" and "node3.lab.example" are one host, and "localhost" could be any. */
bool log_time_hosts_differ(const struct log_time *a, const struct log_time *b)
{
    if (!a->host || !b->host || a->host == b->host)
        return false;
    if (is_localhost(a->host) || is_localhost(b->host))
        return false;
    if (is_address(a->host) && is_address(b->host))
        return strcmp(a->host, b->host) != 0;
    const char *x = a->host, *y = b->host;
    for (; *x == *y && !ends_name(*x); x++)
        y++;
    return !ends_name(*x) || !ends_name(*y);
}

bool log_time_boots_differ(const struct log_time *a, const struct log_time *b)
{
    return a->boot && b->boot && a->boot != b->boot && a->source == b->source;
}

double log_time_delta_s(const struct log_time *a, const struct log_time *b)
{
    bool share_uptime = a->source == b->source && a->boot == b->boot &&
                        !log_time_hosts_differ(a, b) && !isnan(a->uptime_s) && !isnan(b->uptime_s);
    double by_uptime_s = share_uptime ? b->uptime_s - a->uptime_s : NAN;
    double by_wall_s = log_time_wall_delta_s(a, b);
    /* Uptime is more precise, but only the wall clock shows a reboot that a filtered log hides. */
    return isnan(by_uptime_s) || fabs(by_wall_s - by_uptime_s) > 600 ? by_wall_s : by_uptime_s;
}

enum order log_time_order(const struct log_time *a, const struct log_time *b)
{
    bool one_stream = a->source == b->source && a->origin == b->origin && a->line && b->line &&
                      a->origin != ORIGIN_TOOL;
    double delta_s = log_time_delta_s(a, b);
    if (one_stream && (a->wall_is_borrowed || b->wall_is_borrowed))
        delta_s = NAN;

    if (delta_s > 0 || delta_s < 0)
        return delta_s > 0 ? ORDER_BEFORE : ORDER_AFTER;
    if (one_stream && a->line != b->line)
        return a->line < b->line ? ORDER_BEFORE : ORDER_AFTER;
    return ORDER_UNKNOWN;
}

const char *log_time_format(const struct log_time *log_time, struct arena *arena)
{
    if (isnan(log_time->wall_s) || log_time->wall_is_borrowed) {
        if (isnan(log_time->uptime_s))
            return NULL;
        return arena_printf(arena, "%.3f s after boot", log_time->uptime_s);
    }

    char text[40];
    struct tm date = calendar_of(log_time->wall_s);
    if (log_time->has_year)
        strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S", &date);
    else
        strftime(text, sizeof text, "%b %d %H:%M:%S", &date);
    if (!log_time->has_zone)
        return arena_copy(arena, str_of(text));
    int minutes = abs(log_time->zone_s) / 60;
    return arena_printf(arena, "%s%c%02d:%02d", text, log_time->zone_s < 0 ? '-' : '+',
                        minutes / 60, minutes % 60);
}
