/* Matches lines against the signatures in knowledge/, and decides which of them count. */

#include "parse/formats/parser.h"
#include "parse/text/speaker.h"

#define MAX_CANDIDATES 128
#define MAX_BENIGN_SPANS 4
#define SEARCH_RADIUS_BYTES ((size_t)600)

struct span {
    size_t start, end;
};

/* The state for one line. */
struct matcher {
    struct parser *parser;
    struct line *line;
    uint16_t candidates[MAX_CANDIDATES]; /* ascending, which is the order to try them in */
    size_t candidate_count;
    struct span benign[MAX_BENIGN_SPANS];
    size_t benign_count;
};

static bool add_candidate(void *context, unsigned tag)
{
    struct matcher *matcher = context;
    uint16_t *list = matcher->candidates;
    ASSERT(matcher->candidate_count < MAX_CANDIDATES);
    size_t place = 0;
    while (place < matcher->candidate_count && list[place] < tag)
        place++;
    if (place < matcher->candidate_count && list[place] == tag)
        return false;
    memmove(list + place + 1, list + place, (matcher->candidate_count++ - place) * sizeof *list);
    list[place] = (uint16_t)tag;
    return matcher->candidate_count == MAX_CANDIDATES;
}

static bool find_literal(const struct signature *signature, const struct line *line,
                         struct match *match)
{
    for (const char *const *literal = signature->literals; *literal; literal++) {
        const char *found = strstr(line->body.ptr, *literal); /* see line_has() */
        if (!found)
            continue;
        size_t start = (size_t)(found - line->body.ptr);
        *match = (struct match){
            .subject = line->body.ptr, .start = start, .end = start + strlen(*literal)};
        if (match->end <= line->body.len)
            return true;
    }
    return false;
}

/* A very long line is searched only around the literal, because ".*" can take quadratic time. */
static bool find_pattern(const struct signature *signature, const struct line *line,
                         struct match *match)
{
    struct str body = line->body;
    size_t from = 0;
    if (body.len > 2 * SEARCH_RADIUS_BYTES && signature->role != ROLE_BENIGN &&
        find_literal(signature, line, match)) {
        from = match->start - MIN(match->start, SEARCH_RADIUS_BYTES);
        body = str_take(body, match->end + SEARCH_RADIUS_BYTES);
    }
    return pattern_find(signature->pattern, body, from, match);
}

static bool find_message(const struct matcher *matcher, const struct signature *signature,
                         struct match *match)
{
    const struct line *line = matcher->line;
    if (signature == &signatures[SIG_PYTHON_EXCEPTION]) {
        if (line->is_warning)
            return false;
        if (traceback_is_open(&matcher->parser->traceback, line) &&
            pattern_find(patterns[PATTERN_TRACEBACK_END], line->body, 0, match))
            return true;
    }
    return signature->pattern ? find_pattern(signature, line, match)
                              : find_literal(signature, line, match);
}

/* A system log is full of other programs' exceptions and refused connections. */
static bool is_about_something_else(const struct signature *signature, const struct line *line)
{
    bool is_a_jobs_error = signature->origin == ORIGIN_JOB && signature->finding;
    return is_a_jobs_error && (is_from_unrelated_service(line) ||
                               (signature->finding->in_any_program && is_from_a_service(line)));
}

static bool matches(const struct matcher *matcher, const struct signature *signature,
                    struct match *match)
{
    if (!find_message(matcher, signature, match))
        return false;
    if (signature->role >= ROLE_UNKNOWN && (is_about_something_else(signature, matcher->line) ||
                                            is_only_mentioned(matcher->line, match->start)))
        return false;
    for (size_t i = 0; i < matcher->benign_count; i++)
        if (match->start < matcher->benign[i].end && matcher->benign[i].start < match->end)
            return false;
    return true;
}

void messages_finish(struct parser *parser)
{
    struct log_event *pending = &parser->messages.pending;
    if (pending->signature && pending->signature->role != ROLE_BENIGN)
        evidence_add_event(parser->evidence, pending);
    pending->signature = NULL;
}

static void add_facts(const struct matcher *matcher, const struct signature *signature,
                      const struct match *match)
{
    struct log_time at = parser_log_time(matcher->parser, matcher->line, signature->origin);
    const char *name;
    struct str value;
    for (size_t cursor = 0; match->pattern && match_next(match, &cursor, &name, &value);)
        for (size_t key = 0; key < FACT_COUNT; key++)
            if (strcmp(name, fact_names[key]) == 0)
                evidence_add_fact(matcher->parser->evidence, key, value, &at, matcher->line->body);
}

/* A fault always becomes the pending event. Another event does not replace a pending fault, because
 * later lines may still refine that fault. */
static void add_event(const struct matcher *matcher, const struct signature *signature,
                      const struct match *match)
{
    struct parser *parser = matcher->parser;
    struct log_event *pending = &parser->messages.pending;
    bool fault_is_pending = pending->signature && pending->signature->role >= ROLE_CARRIER;
    if (signature->role >= ROLE_CARRIER || (signature->window_lines && !fault_is_pending)) {
        messages_finish(parser);
        message_make_event(parser, matcher->line, signature, match, pending);
        parser->messages.window_end = pending->message.line + signature->window_lines;
    } else {
        struct log_event event;
        message_make_event(parser, matcher->line, signature, match, &event);
        evidence_add_event(parser->evidence, &event);
    }
}

static bool can_refine(const struct signature *signature, const struct log_event *pending)
{
    for (const struct signature *const *base = signature->refines; *base; base++)
        if (*base == pending->signature)
            return true;
    return false;
}

/* An answer such as "False" is too short for a literal, so it is tried after each question. */
static void add_short_answers(struct matcher *matcher)
{
    const struct log_event *pending = &matcher->parser->messages.pending;
    if (!pending->signature || pending->signature->role != ROLE_CONTEXT)
        return;
    for (unsigned id = 0; id < SIGNATURE_COUNT; id++)
        if (!signatures[id].literals[0] && can_refine(&signatures[id], pending))
            add_candidate(matcher, id);
}

/* A detail only adds values. Any other refinement changes what the event is. */
static bool refine_pending(const struct matcher *matcher, bool details)
{
    struct log_event *pending = &matcher->parser->messages.pending;
    bool refined = false;
    for (size_t i = 0; i < matcher->candidate_count; i++) {
        const struct signature *signature = &signatures[matcher->candidates[i]];
        struct match match;
        if ((signature->role == ROLE_DETAIL) != details || !can_refine(signature, pending) ||
            !matches(matcher, signature, &match))
            continue;
        message_add_captures(matcher->parser, pending, &match);
        matcher->parser->evidence->audiences |= signature->shows;
        if (!details) {
            pending->signature = signature;
            if (matcher->line->at.line != pending->message.line)
                message_quote(&pending->detail, matcher->line, &match);
        }
        refined = true;
    }
    return refined;
}

static void note_gpu_remark(const struct matcher *matcher)
{
    struct match match;
    if (matches(matcher, &signatures[SIG_GPU_REMARK], &match))
        add_event(matcher, &signatures[SIG_GPU_REMARK], &match);
}

/* Tries the signatures that refine no other. Of those that cause a finding, the first wins.
 * Returns whether any matched, not counting facts. */
static bool match_signatures(struct matcher *matcher)
{
    bool recognised = false;
    for (size_t i = 0; i < matcher->candidate_count; i++) {
        const struct signature *signature = &signatures[matcher->candidates[i]];
        struct match match;
        if (signature->refines[0] || signature->role == ROLE_UNKNOWN ||
            !matches(matcher, signature, &match))
            continue;
        matcher->parser->evidence->audiences |= signature->shows;
        if (signature->role == ROLE_FACT) {
            add_facts(matcher, signature, &match);
            continue;
        }
        /* Such a warning is no GPU error, but it may say that there is no GPU. */
        if (signature == &signatures[SIG_GPU_ERROR_AS_WARNING] && !recognised)
            note_gpu_remark(matcher);
        recognised = true;
        if (signature->role == ROLE_BENIGN) {
            if (matcher->benign_count < MAX_BENIGN_SPANS)
                matcher->benign[matcher->benign_count++] = (struct span){match.start, match.end};
            continue;
        }
        matcher->line->from_kernel |=
            signature->origin == ORIGIN_KERNEL && !matcher->line->from_syslog;
        boots_note_signature(matcher->parser, matcher->line, signature);
        add_event(matcher, signature, &match);
        if (signature->role >= ROLE_CARRIER)
            break;
    }
    return recognised;
}

static void note_unknown_error(const struct matcher *matcher)
{
    for (size_t i = 0; i < matcher->candidate_count; i++) {
        const struct signature *signature = &signatures[matcher->candidates[i]];
        struct match match;
        if (signature->role == ROLE_UNKNOWN && matches(matcher, signature, &match)) {
            add_event(matcher, signature, &match);
            return;
        }
    }
}

/* These marks are too short to be a signature's literals. Linux logs the names of Wine's programs.
 */
static bool shows_windows(const struct line *line)
{
    return !line->from_kernel && !line->from_syslog &&
           (line_has(line, ":\\") || line_has(line, ":/") || line_has(line, ".exe") ||
            line_has(line, ".dll")) &&
           pattern_in(patterns[PATTERN_WINDOWS_FILE], line->body);
}

bool messages_found_fault(const struct parser *parser, const struct line *line)
{
    const struct log_event *pending = &parser->messages.pending;
    return pending->signature && pending->signature->role >= ROLE_CARRIER &&
           (pending->message.line == line->at.line || pending->detail.line == line->at.line);
}

bool messages_read(struct parser *parser, struct line *line, bool in_table)
{
    if (line->at.line > parser->messages.window_end)
        messages_finish(parser);

    struct matcher matcher = {.parser = parser, .line = line};
    if (traceback_is_open(&parser->traceback, line))
        add_candidate(&matcher, SIG_PYTHON_EXCEPTION); /* its name may match no literal */
    add_short_answers(&matcher);
    prefilter_search(parser->prefilter, buf_str(&parser->cleaned), add_candidate, &matcher);

    bool recognised = refine_pending(&matcher, false);
    if (!recognised && match_signatures(&matcher)) {
        recognised = true;
        refine_pending(&matcher, false); /* in a paste that lost its line breaks */
    }
    recognised |= refine_pending(&matcher, true);
    if (!recognised && !in_table)
        note_unknown_error(&matcher);
    if (shows_windows(line))
        parser->evidence->audiences |= AUDIENCE_BIT(AUDIENCE_WINDOWS);
    return recognised;
}
