/* Dates the lines of `ipmitool sel list`. A BMC's clock is often hours off, so it is corrected
 * where the text starts with the output of `date` and of `ipmitool sel time get`. */
#include "base/clock.h"
#include "parse/formats/parser.h"
#include "parse/text/timestamp.h"

#define LINES_BETWEEN_CLOCKS 3
#define BMC_CLOCK_MAX_BYTES 48

/* Since 1.8.19, the year may have two digits, and the time AM or PM and a zone's name. */
static struct log_time time_of(const struct match *match)
{
    struct timestamp stamp = timestamp_of_match(match);
    char year[] = "20YY";
    if (stamp.year.len == 2) {
        memcpy(year + 2, stamp.year.ptr, 2);
        stamp.year = str_of(year);
    }
    struct log_time at = LOG_TIME_UNKNOWN;
    timestamp_convert(&stamp, &at);
    struct str half = match_get(match, "half");
    if (half.len)
        at.wall_s += SECONDS_PER_DAY / 2.0 * (str_is(half, "PM") - str_starts(stamp.time, "12"));
    return at;
}

static void read_clock(struct bmc_reader *reader, const struct line *line)
{
    struct match match;
    bool is_of_host = pattern_find(patterns[PATTERN_HOST_CLOCK], line->raw, 0, &match);
    if (!is_of_host && !pattern_find(patterns[PATTERN_BMC_CLOCK], line->raw, 0, &match))
        return;
    struct log_time *own = is_of_host ? &reader->host : &reader->bmc;
    const struct log_time *other = is_of_host ? &reader->bmc : &reader->host;
    *own = time_of(&match);
    own->line = line->at.line;
    reader->is_corrected = line_is_near(line, other->line, LINES_BETWEEN_CLOCKS);
}

bool bmc_log_read(struct parser *parser, struct line *line)
{
    struct bmc_reader *reader = &parser->bmc;
    struct match match;
    if (line->raw.len < BMC_CLOCK_MAX_BYTES)
        read_clock(reader, line);
    if (!memchr(line->body.ptr, '|', MIN(line->body.len, 8)) ||
        !pattern_find(patterns[PATTERN_BMC_EVENT], line->body, 0, &match))
        return false;

    struct log_time at = time_of(&match);
    line->at.wall_s = at.wall_s;
    line->at.has_year = at.has_year;
    if (reader->is_corrected) {
        line->at.wall_s += reader->host.wall_s - reader->bmc.wall_s;
        at = reader->host;
    }
    line->at.has_zone = at.has_zone;
    line->at.zone_s = at.zone_s;
    line->at.wall_is_borrowed = !reader->is_corrected;
    if (!reader->is_corrected)
        evidence_add_unchecked_text(parser->evidence, UNCHECKED_BMC_CLOCK);
    return true;
}
