#include "base/format.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

#include "base/buf.h"
#include "base/clock.h"

const char *format_count(struct arena *arena, double count)
{
    char digits[48];
    snprintf(digits, sizeof digits, "%.0f", count);

    AUTO(buf_free) struct buf grouped = {0};
    for (size_t i = 0, len = strlen(digits); i < len; i++) {
        if (i > 0 && is_digit(digits[i - 1]) && (len - i) % 3 == 0)
            buf_putc(&grouped, ',');
        buf_putc(&grouped, digits[i]);
    }
    return arena_copy(arena, buf_str(&grouped));
}

const char *format_mib(struct arena *arena, double mib)
{
    if (mib < 1024)
        return arena_printf(arena, "%.0f MiB", mib);
    return arena_printf(arena, "%.1f GiB", mib / 1024);
}

const char *format_duration(struct arena *arena, double seconds)
{
    if (seconds < 120)
        return arena_printf(arena, "%.0f s", seconds);
    if (seconds < 2 * 3600)
        return arena_printf(arena, "%.0f min", seconds / 60);
    if (seconds < 48 * 3600)
        return arena_printf(arena, "%.0f h", seconds / 3600);
    return arena_printf(arena, "%.0f days", seconds / (24 * 3600));
}

const char *format_pace(struct arena *arena, double steps_per_s)
{
    double step_s = 1 / steps_per_s;
    if (!(steps_per_s > 0) || isinf(step_s))
        return "-";
    /* The limits are where rounding adds a digit. */
    if (steps_per_s >= 99.95)
        return arena_printf(arena, "%s/s", format_count(arena, steps_per_s));
    if (steps_per_s >= 1)
        return arena_printf(arena, "%.1f/s", steps_per_s);
    if (step_s < 9.95)
        return arena_printf(arena, "%.1f s/step", step_s);
    return arena_printf(arena, "%s s/step", format_count(arena, step_s));
}

const char *format_time(struct arena *arena, const char *layout, double utc_s)
{
    char text[64];
    struct tm date;
    time_t whole = calendar_whole_s(utc_s);
    if (isnan(utc_s) || !localtime_r(&whole, &date) || !strftime(text, sizeof text, layout, &date))
        return "an unknown time";
    return arena_copy(arena, str_of(text));
}

const char *format_utc(char text[FORMAT_UTC_BYTES], double utc_s)
{
    long long milliseconds = llround(fmin(fmax(utc_s, 0), 1e11) * 1000);
    struct tm date;
    gmtime_r(&(time_t){milliseconds / 1000}, &date);
    size_t len = strftime(text, FORMAT_UTC_BYTES, "%Y-%m-%dT%H:%M:%S", &date);
    snprintf(text + len, FORMAT_UTC_BYTES - len, ".%03lldZ", milliseconds % 1000);
    return text;
}
