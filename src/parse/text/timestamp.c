#include "parse/text/timestamp.h"

#include "base/clock.h"
#include "model/knowledge.h"

/* For text that a pattern has matched as digits. str_int() is too slow to call for every line. */
static int digits_value(struct str digits)
{
    int value = 0;
    for (size_t i = 0; i < digits.len; i++)
        value = value * 10 + (digits.ptr[i] - '0');
    return value;
}

static int two_digits_at(struct str text, size_t at)
{
    return at + 2 <= text.len ? digits_value((struct str){text.ptr + at, 2}) : 0;
}

static int month_of(const struct timestamp *stamp)
{
    if (stamp->month_name.len == 0)
        return digits_value(stamp->month);
    static const char names[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
    for (size_t month = 0; month < 12; month++)
        if (stamp->month_name.len >= 3 && memcmp(names + 3 * month, stamp->month_name.ptr, 3) == 0)
            return (int)month + 1;
    return 0;
}

static double seconds_of_day(struct str time)
{
    int hours = digits_value(str_split(&time, ':'));
    struct str decimals = str_skip(time, strlen("00:00."));
    double scale = 1;
    for (size_t i = 0; i < decimals.len; i++)
        scale *= 10;
    return hours * 3600 + two_digits_at(time, 0) * 60 +
           (two_digits_at(time, 3) * scale + digits_value(decimals)) / scale;
}

bool timestamp_set_part(struct timestamp *stamp, const char *name, struct str value)
{
    if (capture_is(name, "year"))
        stamp->year = value;
    else if (capture_is(name, "month"))
        stamp->month = value;
    else if (capture_is(name, "month_name"))
        stamp->month_name = value;
    else if (capture_is(name, "day"))
        stamp->day = value;
    else if (capture_is(name, "time"))
        stamp->time = value;
    else if (capture_is(name, "zone"))
        stamp->zone = value;
    else
        return false;
    return true;
}

struct timestamp timestamp_of_match(const struct match *match)
{
    struct timestamp stamp = {0};
    const char *name;
    struct str value;
    for (size_t cursor = 0; match_next(match, &cursor, &name, &value);)
        timestamp_set_part(&stamp, name, value);
    return stamp;
}

void timestamp_convert(const struct timestamp *stamp, struct log_time *at)
{
    int year = digits_value(stamp->year);
    int month = month_of(stamp);
    int day = digits_value(stamp->day);
    if (month < 1 || month > 12 || day < 1 || day > 31 || (year && year < 1970))
        return;
    at->has_year = year != 0;
    at->wall_s =
        calendar_day_s(year ? year : PLACEHOLDER_YEAR, month, day) + seconds_of_day(stamp->time);

    struct str zone = str_trim(stamp->zone);
    at->has_zone = zone.len != 0;
    at->zone_s = 0;
    if (zone.len >= strlen("+0000")) {
        int minutes = two_digits_at(zone, 1) * 60 + two_digits_at(zone, zone.len - 2);
        at->zone_s = (zone.ptr[0] == '-' ? -60 : 60) * minutes;
    }
}

struct log_time timestamp_find(struct str text)
{
    struct log_time at = LOG_TIME_UNKNOWN;
    struct match match;
    if (!pattern_find(patterns[PATTERN_TIMESTAMP], text, 0, &match))
        return at;

    struct timestamp stamp = timestamp_of_match(&match);
    if (stamp.year.len)
        timestamp_convert(&stamp, &at);
    else
        at.wall_s = seconds_of_day(stamp.time);
    return at;
}

double timestamp_utc_s(struct str text)
{
    struct log_time at = timestamp_find(text);
    return log_time_utc_s(&at);
}
