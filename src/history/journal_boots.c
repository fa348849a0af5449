/* Reads earlier boots from the systemd journal, if it is persistent and we may read it. */
#include <jansson.h>
#include <unistd.h>

#include "collect/host/kernel_log.h"
#include "collect/host/kernel_messages.h"
#include "history/history_internal.h"
#include "parse/formats/json_logs.h"
#include "parse/scanner.h"
#include "parse/text/timestamp.h"

/* Each needs one run of journalctl. */
#define MAX_BOOT_ENDS 8
/* A boot ended in suspend if one of its last few messages says so. */
#define SUSPEND_MESSAGES 6

static void run_journalctl(struct history_reader *reader, const char *const *args, struct buf *out)
{
    if (!journal_gather(args, reader->journal_deadline_s, out)) {
        evidence_add_unchecked_text(reader->evidence, UNCHECKED_JOURNAL_TIMEOUT);
        out->len = 0; /* a partial log would look like a crash */
    }
}

static void add_boot(struct history_reader *reader, struct str id, double first_s, double last_s)
{
    struct arena *arena = &reader->evidence->arena;
    if (!id.len || !(first_s > 0))
        return;
    struct boot *boot = history_boot(reader->history, arena, str_hex(str_take(id, 16)));
    if (!boot)
        return;
    boot->journal_id = arena_copy(arena, id);
    if (isnan(boot->start_s))
        boot->start_s = first_s;
    boot->logged_until_s = fmax(boot->logged_until_s, last_s);
}

/* Both return the number of boots in the list. */
static size_t read_json_list(struct history_reader *reader, struct str list)
{
    json_auto_t *rows = json_loadb(list.ptr, list.len, 0, NULL);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        add_boot(reader, str_or_empty(json_string_value(json_object_get(row, "boot_id"))),
                 json_number_value(json_object_get(row, "first_entry")) / 1e6,
                 json_number_value(json_object_get(row, "last_entry")) / 1e6);
    }
    return json_array_size(rows);
}

static size_t read_text_list(struct history_reader *reader, struct str list)
{
    static struct pattern row = {.source = "(?m)^ *-?\\d+ (?<id>[0-9a-f]{32}) +\\S+ "
                                           "(?<first>[\\d-]+ [\\d:]+ UTC)\\D+(?<last>.+)"};
    struct match match;
    size_t count = 0;
    for (size_t from = 0; pattern_find(&row, list, from, &match); from = match.end, count++)
        add_boot(reader, match_get(&match, "id"), timestamp_utc_s(match_get(&match, "first")),
                 timestamp_utc_s(match_get(&match, "last")));
    return count;
}

void journal_list_boots(struct history_reader *reader)
{
    /* Before systemd 251, --list-boots ignores --output and prints text. Later ones ignore --utc.
     */
    AUTO(buf_free) struct buf list = {0};
    run_journalctl(reader, (const char *[]){"--list-boots", "--utc", "--output=json", NULL}, &list);
    size_t count = str_starts(buf_str(&list), "[") ? read_json_list(reader, buf_str(&list))
                                                   : read_text_list(reader, buf_str(&list));

    if (count == 0 && geteuid() != 0)
        evidence_add_unchecked_text(reader->evidence, UNCHECKED_JOURNAL_DENIED);
    else if (count < 2)
        evidence_add_unchecked_text(reader->evidence, UNCHECKED_JOURNAL_NOT_STORED);
}

/* Takes the last record off `log`, puts its text in `message`, and returns its time. */
static double take_last(struct str *log, struct buf *message)
{
    const char *newline = memrchr(log->ptr, '\n', log->len - 1);
    struct str line = str_skip(*log, newline ? (size_t)(newline + 1 - log->ptr) : 0);
    log->len -= line.len;
    message->len = 0;
    return journal_parse_line(line, message);
}

static bool ends_in_suspend(struct str log)
{
    AUTO(buf_free) struct buf message = {0};
    for (int count = 0; count < SUSPEND_MESSAGES && log.len; count++) {
        take_last(&log, &message);
        if (log_says_wake(buf_str(&message)) || str_has(buf_str(&message), "System resumed") ||
            str_has(buf_str(&message), "System returned from sleep"))
            return false;
        if (log_says_sleep(buf_str(&message)))
            return true;
    }
    return false;
}

/* The parser accepts a stopping service as a shutdown, because a pasted log may show no more. But
 * services stop all day, so here that is not enough to overrule wtmp or the recorder. */
static bool has_system_shutdown(struct str log)
{
    AUTO(buf_free) struct buf message = {0};
    for (bool is_restarted = false; log.len;) {
        take_last(&log, &message);
        is_restarted |= str_has(buf_str(&message), "Journal started");
        if (pattern_in(patterns[PATTERN_SYSTEM_SHUTDOWN], buf_str(&message)) ||
            (!is_restarted && str_has(buf_str(&message), "Journal stopped")))
            return true;
    }
    return false;
}

static void read_boot_end(struct history_reader *reader, struct boot *boot)
{
    AUTO(buf_free) struct buf log = {0};
    AUTO(evidence_free) struct evidence parsed = {0};
    run_journalctl(
        reader, (const char *[]){"--boot", boot->journal_id, "--lines=400", "--output=json", NULL},
        &log);
    const struct log_boot *logged =
        log.len ? scan_boot_end(&parsed, buf_str(&log), "journal") : NULL;
    if (!logged || !logged->end.line)
        return;
    if (logged->shut_down && has_system_shutdown(buf_str(&log)))
        boot->journal = SHUTDOWN_LOGGED;
    else if (ends_in_suspend(buf_str(&log)))
        boot->journal = SHUTDOWN_ASLEEP;
    else if (!logged->shut_down)
        boot->journal = SHUTDOWN_MISSING;
    boot->last_message = arena_copy(&reader->evidence->arena, str_of(logged->last_message));
}

void journal_read_boot_ends(struct history_reader *reader)
{
    for (size_t i = reader->history->boots.count, read = 0; i-- > 0 && read < MAX_BOOT_ENDS;) {
        struct boot *boot = reader->history->boots.items[i];
        if (boot->is_current || boot->wtmp == SHUTDOWN_LOGGED || !boot->journal_id ||
            (reader->options.is_quick && boot->next_start_s < reader->options.since_s))
            continue;
        read_boot_end(reader, boot);
        read++;
    }
}

void journal_read_kernel(struct history_reader *reader, const struct boot *boot, double since_s,
                         struct buf *out)
{
    AUTO(buf_free) struct buf log = {0};
    if (boot->journal_id)
        run_journalctl(reader,
                       (const char *[]){"--boot", boot->journal_id, "--dmesg", "--lines=5000",
                                        "--output=json", NULL},
                       &log);

    /* With --since, systemd 252 takes --lines to mean the first lines. So the filter is here. */
    AUTO(buf_free) struct buf message = {0};
    size_t start = 0;
    for (struct str rest = buf_str(&log); since_s > 0 && rest.len && !start;) {
        size_t end = rest.len;
        if (take_last(&rest, &message) < floor(since_s))
            start = end;
    }
    buf_add(out, str_skip(buf_str(&log), start));
}
