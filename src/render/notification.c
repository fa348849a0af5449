#include "render/notification.h"

#include <signal.h>

#include "base/format.h"
#include "base/utf8.h"
#include "render/json_values.h"
#include "render/mask.h"
#include "render/phrases.h"

/* A message has at most six lines. So it fits Discord's 2,000 characters, and ntfy's 4,096 bytes,
 * above which ntfy makes it an attachment. */
#define MAX_LINE_BYTES 300
/* Slack advises this limit, which the escapes could exceed. */
#define SLACK_MAX_BYTES 4000
#define DISCORD_SUPPRESS_EMBEDS (1 << 2)
#define CUT_MARK "..."

struct message {
    struct mask mask;
    struct buf text;
};

static void message_free(struct message *message)
{
    mask_free(&message->mask);
    buf_free(&message->text);
}

/* Mask the line first: half of a secret would not be recognised. */
static void add_line(struct message *message, const char *line)
{
    AUTO(buf_free) struct buf printable = {0};
    char kept[MAX_LINE_BYTES + 1 - sizeof CUT_MARK];
    utf8_add_printable(&printable, str_of(line));
    STR_COPY(kept, buf_str(&printable));
    buf_printf(&message->text, "%s%s%s", message->text.len ? "\n" : "", kept,
               strlen(kept) < printable.len ? CUT_MARK : "");
}

static void add_masked_line(struct message *message, const char *label, const char *text)
{
    add_line(message,
             arena_printf(&message->mask.arena, "%s: %s", label, mask_text(&message->mask, text)));
}

static const char *describe_end(const struct run *run, struct arena *arena)
{
    const char *duration = format_duration(arena, run->duration_s);
    if (run->status == RUN_STATUS_UNKNOWN)
        return arena_printf(arena, "ended with an unknown status after %s", duration);
    if (run_signal(run) == SIGINT && !run->verdict)
        return arena_printf(arena, "was interrupted after %s", duration);
    if (run->status != 0)
        return arena_printf(arena, "failed with status %d after %s", run->status, duration);
    return arena_printf(arena, "%s after %s",
                        run->verdict ? "exited with 0 despite a problem" : "succeeded", duration);
}

static const char *headline(const struct notification *notification, struct arena *arena)
{
    const struct report *report = notification->report;
    const char *host = notification->host;
    if (notification->headline)
        return notification->headline;
    const char *subject = report->run_id ? arena_printf(arena, "Run %s on %s", report->run_id, host)
                                         : arena_printf(arena, "A run on %s", host);
    if (notification->event == NOTIFY_CRASH && report->run_id)
        return arena_printf(arena, "The machine %s crashed during run %s, and has started again",
                            host, report->run_id);
    if (notification->event == NOTIFY_CRASH)
        return arena_printf(arena, "The machine %s crashed, and has started again", host);
    if (!report->run_state)
        return arena_printf(arena, "The machine %s has a problem", host);
    if (notification->event == NOTIFY_END)
        return arena_printf(arena, "%s %s", subject, describe_end(report->run_state->run, arena));
    return arena_printf(arena, "%s %s", subject,
                        notification->event == NOTIFY_HANG ? "hangs" : "has a problem");
}

static void add_job(struct message *message, const struct run_state *state)
{
    struct arena *arena = &message->mask.arena;
    const char *job = state->run->label;
    if (state->attempt > 1)
        job = arena_printf(arena, "%s, attempt %d", job, state->attempt);
    if (state->run->progress)
        job = arena_printf(arena, "%s, at %s", job, state->run->progress);
    add_masked_line(message, "Job", job);
}

static void add_finding(struct message *message, const struct finding *finding)
{
    struct arena *arena = &message->mask.arena;
    add_masked_line(message,
                    arena_printf(arena, "%s %s", phrase_severity(finding->severity), finding->id),
                    finding->title);
    if (finding->citations.count)
        add_masked_line(message, "Evidence", finding->citations.items[0]->text);
    if (finding->suspects.count)
        add_masked_line(message, "Suspect", finding->suspects.items[0]->name);
    if (!finding->steps.count)
        return;
    const struct step_text *step = finding->steps.items[0];
    add_masked_line(message, "Next",
                    step->command ? arena_printf(arena, "%s %s", step->action, step->command)
                                  : step->action);
}

static void add_end_without_finding(struct message *message, const struct run *run)
{
    const char *last_line = run_last_line(run, &message->mask.arena);
    if (run->title)
        add_masked_line(message, "Verdict", run->title);
    else if (run->status > 0 && last_line[0])
        add_masked_line(message, "Last line", last_line);
}

static bool is_good_news(const struct notification *notification)
{
    if (notification->event != NOTIFY_END)
        return false;
    const struct run *run = notification->report->run_state->run;
    return run->status == 0 && !run->verdict;
}

/* Slack reads <...> as a mention or a link even without mrkdwn. */
static json_t *slack_json(const char *text)
{
    AUTO(buf_free) struct buf escaped = {0};
    for (const char *c = text; *c; c++) {
        if (*c == '&')
            buf_puts(&escaped, "&amp;");
        else if (*c == '<')
            buf_puts(&escaped, "&lt;");
        else if (*c == '>')
            buf_puts(&escaped, "&gt;");
        else
            buf_putc(&escaped, *c);
    }
    char kept[SLACK_MAX_BYTES + 1];
    STR_COPY(kept, buf_str(&escaped));
    char *last_escape = strrchr(kept, '&');
    if (last_escape && !strchr(last_escape, ';'))
        *last_escape = '\0';
    return json_pack("{s:s, s:b, s:b, s:b}", "text", kept, "mrkdwn", false, "unfurl_links", false,
                     "unfurl_media", false);
}

/* Discord cannot turn Markdown off, and nothing escapes a backtick inside a code block. */
static json_t *discord_json(const char *text, struct arena *arena)
{
    const char *content =
        arena_printf(arena, "```\n%s\n```", arena_replace(arena, str_of(text), "`", "'"));
    return json_pack("{s:s, s:{s:[]}, s:i}", "content", content, "allowed_mentions", "parse",
                     "flags", DISCORD_SUPPRESS_EMBEDS);
}

static json_t *webhook_json(const struct notification *notification, const char *text)
{
    static const char *const event_names[] = {[NOTIFY_END] = "end",
                                              [NOTIFY_HANG] = "hang",
                                              [NOTIFY_FINDING] = "finding",
                                              [NOTIFY_CRASH] = "crash",
                                              [NOTIFY_SILENCE] = "silence"};
    const struct report *report = notification->report;
    const char *finding = report->findings.count ? report->findings.items[0]->id : NULL;
    return json_pack("{s:i, s:s, s:o, s:s, s:o, s:o?}", "schema", JSON_SCHEMA, "event",
                     event_names[notification->event], "host", text_or_null(notification->host),
                     "text", text, "finding", text_or_null(finding), "run",
                     report_run_to_json(report));
}

static struct http_post json_post(json_t *taken, struct arena *arena)
{
    json_auto_t *root = taken;
    AUTO(buf_free) struct buf body = {0};
    add_json(&body, root, false);
    struct http_post post = {.body = arena_copy(arena, buf_str(&body))};
    LIST_APPEND(arena, &post.headers, "Content-Type: application/json");
    return post;
}

static struct http_post ntfy_post(const struct notification *notification, const char *text,
                                  struct arena *arena)
{
    bool is_good = is_good_news(notification);
    struct http_post post = {.body = arena_copy(arena, str_of(text))};
    LIST_APPEND(arena, &post.headers, "Content-Type: text/plain; charset=utf-8");
    LIST_APPEND(arena, &post.headers, "Title: gpuwhy");
    LIST_APPEND(arena, &post.headers, is_good ? "Priority: 3" : "Priority: 4");
    LIST_APPEND(arena, &post.headers, is_good ? "Tags: white_check_mark" : "Tags: warning");
    return post;
}

struct http_post render_notification(const struct notification *notification,
                                     enum notify_service service, struct arena *arena)
{
    const struct report *report = notification->report;
    AUTO(message_free) struct message message = {mask_for(report)};
    message.mask.is_off = false;
    add_line(&message, headline(notification, arena));
    if (report->run_state)
        add_job(&message, report->run_state);
    if (report->findings.count)
        add_finding(&message, report->findings.items[0]);
    else if (report->run_state)
        add_end_without_finding(&message, report->run_state->run);

    const char *text = arena_copy(arena, buf_str(&message.text));
    if (service == SERVICE_NTFY)
        return ntfy_post(notification, text, arena);
    if (service == SERVICE_SLACK)
        return json_post(slack_json(text), arena);
    if (service == SERVICE_DISCORD)
        return json_post(discord_json(text, arena), arena);
    return json_post(webhook_json(notification, text), arena);
}
