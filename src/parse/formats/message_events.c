/* Makes an event of a line that matched a signature. */

#include "parse/formats/parser.h"
#include "parse/text/speaker.h"

/* How much of a long line is quoted before the match. */
#define QUOTE_LEAD_BYTES 160

/* If a message follows a progress bar on one line, the bar is left out. */
void message_quote(struct quote *quote, const struct line *line, const struct match *match)
{
    struct str text = line->body;
    size_t used = 0, start = match->start;
    static struct pattern bar = {.source = "\\| *\\d+/\\d+ \\[[^]]*\\] *"};
    struct match bar_end;
    if (memchr(text.ptr, '|', start) && pattern_find(&bar, str_take(text, start), 0, &bar_end)) {
        text = str_skip(text, bar_end.end);
        start -= bar_end.end;
    }
    if (start > QUOTE_LEAD_BYTES && text.len >= sizeof quote->text) {
        text = str_skip(text, start - QUOTE_LEAD_BYTES / 4);
        while (text.len && (text.ptr[0] & 0xC0) == 0x80)
            text = str_skip(text, 1);
        used = (size_t)(stpcpy(quote->text, "...") - quote->text);
    }
    size_t room = sizeof quote->text - used - strlen("...");
    str_copy(quote->text + used, room, text);
    if (text.len >= room)
        memcpy(quote->text + strlen(quote->text), "...", sizeof "...");
    quote->line = line->at.line;
}

void message_add_captures(struct parser *parser, struct log_event *event, const struct match *match)
{
    const char *name;
    struct str value;
    for (size_t cursor = 0; match->pattern && match_next(match, &cursor, &name, &value);) {
        if (capture_is(name, "pci")) {
            if (!event->gpu.pci.known)
                event->gpu.pci = pci_parse(value);
        } else if (capture_is(name, "index")) {
            event->gpu.index = str_int(value, NO_INDEX);
        } else if (capture_is(name, "rank")) {
            event->rank = str_int(value, NO_RANK);
        } else if (capture_is(name, "host")) {
            event->first.host = event->last.host = evidence_host(parser->evidence, value);
        } else {
            fields_set(&event->fields, name, value);
        }
    }
}

/* A known Xid number selects its own signature from the Xid table. */
static const struct signature *resolve_xid(const struct signature *signature,
                                           const struct match *match)
{
    int xid = match->pattern ? str_int(match_get(match, "xid"), -1) : -1;
    return xid >= 0 && xid < XID_LIMIT && xid_signatures[xid] ? xid_signatures[xid] : signature;
}

void message_make_event(struct parser *parser, const struct line *line,
                        const struct signature *signature, const struct match *match,
                        struct log_event *event)
{
    *event = (struct log_event){.signature = resolve_xid(signature, match), .count = 1};
    event->gpu = GPU_ID_UNKNOWN;
    event->first = event->last = parser_log_time(parser, line, signature->origin);
    event->rank = signature->origin == ORIGIN_JOB ? line->rank : NO_RANK;
    message_quote(&event->message, line, match);
    message_add_captures(parser, event, match);
    if (signature->origin != ORIGIN_JOB)
        return;
    event->manner = is_logged_as_warning(line, match->start) ? MANNER_WARNING : MANNER_PLAIN;
    traceback_annotate(&parser->traceback, line, event);
    progress_note_error(&parser->progress, line, event);
}
