#include "parse/text/speaker.h"

/* Only the words just before a message can qualify it. */
#define CONTEXT_BYTES 300

static struct str text_before(const struct line *line, size_t start)
{
    return str_skip(str_take(line->body, start), start - MIN(start, CONTEXT_BYTES));
}

bool is_from_a_service(const struct line *line)
{
    return (line->from_syslog ||
            (line->from_kernel && pattern_in(patterns[PATTERN_SERVICE_TAG], line->body))) &&
           !pattern_in(patterns[PATTERN_JOB_RUNNER], line->body);
}

bool is_from_unrelated_service(const struct line *line)
{
    return pattern_in(patterns[PATTERN_UNRELATED_SERVICE], line->body);
}

bool is_only_mentioned(const struct line *line, size_t start)
{
    struct str text = str_take(line->body, start + CONTEXT_BYTES);
    return pattern_in(patterns[PATTERN_MENTION_LINE], text) ||
           pattern_in(patterns[PATTERN_MENTION_WITHIN], text) ||
           (start && pattern_in(patterns[PATTERN_MENTION_BEFORE], text_before(line, start)));
}

bool is_logged_as_warning(const struct line *line, size_t start)
{
    return line->is_warning ||
           pattern_in(patterns[PATTERN_GOES_ON], str_take(line->body, start + CONTEXT_BYTES)) ||
           (start && pattern_in(patterns[PATTERN_WARNING_BEFORE], text_before(line, start)));
}
