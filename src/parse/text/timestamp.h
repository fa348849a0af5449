/* Parses the dates and times in logs and in the output of other programs. */
#pragma once

#include "base/pattern.h"
#include "model/log_time.h"

/* A pattern's captures are named like its fields. A zeroed one is empty. */
struct timestamp {
    struct str year, month, month_name, day, time, zone;
};

/* Stores a capture group. Returns false if it is not part of a timestamp. */
bool timestamp_set_part(struct timestamp *stamp, const char *name, struct str value);
/* The same for all the groups of a match. */
struct timestamp timestamp_of_match(const struct match *match);
/* Sets the wall time in `at`, unless the timestamp is empty or its date is invalid. */
void timestamp_convert(const struct timestamp *stamp, struct log_time *at);

/* The first time in `text`, such as "2026-03-03T03:12:40+01:00". The zone is optional. Without a
 * date, `has_year` is false and `wall_s` counts from midnight. Without a time, `wall_s` is NAN. */
struct log_time timestamp_find(struct str text);
/* The same, in UTC. NAN unless the time has a date and a zone. */
double timestamp_utc_s(struct str text);
