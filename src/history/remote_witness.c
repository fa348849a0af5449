/* What a second machine heard of the end of each boot: netconsole's messages, and answers to its
 * pings. witness/watched_host.c writes those entries. */
#include "base/format.h"
#include "base/utf8.h"
#include "collect/host/kernel_messages.h"
#include "history/history_internal.h"

#define MAX_LOG_BYTES (256 * KIB)
/* A kernel says nothing more after the trace of its panic. */
#define PANIC_TRACE_S 30.0
#define SAME_START_S 60.0
/* The machine's own recorder writes for a moment after the last heartbeat has left. */
#define SAME_END_S 5.0
/* A machine that stopped answering for longer may have been restarted. */
#define MAX_PING_PAUSE_S 10.0
#define MIN_FREEZE_S 5.0
#define MIN_UNANSWERED 2

/* The messages of one run of the kernel. */
struct console_log {
    uint64_t boot;
    double restart_s;
    struct buf text;
    double start_s;  /* by the witness's clock, as the messages' stamps imply it; or NAN */
    double uptime_s; /* of the last message */
    double panic_s;  /* the wall time of the panic, or NAN */
    bool has_shutdown;
    bool has_final_lockup; /* one that came with the end of the recording */
};

/* The pings during one silence. Times count from the last heartbeat. */
struct silence {
    struct boot *boot;
    double from_s; /* the uptime of that heartbeat */
    double answered_s, last_s;
    unsigned unanswered; /* since the last answer */
    bool answered_before, is_port_closed;
};

struct hearing {
    struct history *history;
    struct arena *arena;
    struct console_log log;
    struct silence silence;
};

/* Messages from after a restart came before any heartbeat, so only their time shows the boot. */
static struct boot *boot_of_log(struct hearing *hearing)
{
    const struct console_log *log = &hearing->log;
    struct history *history = hearing->history;
    if (!log->restart_s)
        return history_find_boot(history, log->boot);

    double start_s = isnan(log->start_s) ? log->restart_s : log->start_s;
    struct boot *nearest = NULL;
    LIST_EACH(boot, history->boots) {
        double distance_s = fabs(boot->start_s - start_s);
        if (boot->start_s <= start_s && start_s < boot_last_seen_s(boot) - SAME_END_S)
            return boot;
        if ((!boot->id || boot->id != log->boot) &&
            distance_s < (nearest ? fabs(nearest->start_s - start_s) : SAME_START_S))
            nearest = boot;
    }
    if (!nearest && (nearest = history_boot(history, hearing->arena, 0)))
        nearest->start_s = start_s;
    return nearest;
}

static void end_log(struct hearing *hearing)
{
    struct console_log *log = &hearing->log;
    struct boot *boot = log->text.len ? boot_of_log(hearing) : NULL;
    struct witness_report *report = boot ? &boot->witnesses[WITNESS_NETCONSOLE] : NULL;
    if (report && report->kind != STOP_KIND_PANIC) {
        struct str earlier = str_or_empty(report->log);
        earlier = str_skip(earlier, earlier.len - MIN(earlier.len, MAX_LOG_BYTES));
        report->log = arena_printf(hearing->arena, "%.*s%.*s", STR_ARG(earlier),
                                   STR_ARG(buf_str(&log->text)));
        if (!isnan(log->panic_s))
            report->kind = STOP_KIND_PANIC;
        else if (log->has_shutdown)
            boot->announced_shutdown = true;
        else if (log->has_final_lockup)
            report->kind = STOP_KIND_FREEZE;
        /* A kernel that is stuck goes on writing, and that must not hide the last readings. */
        if (boot->stop_reason || isnan(boot->recorded_until_s))
            boot->logged_until_s = fmax(boot->logged_until_s, boot->start_s + log->uptime_s);
    }
    buf_free(&log->text);
    *log = (struct console_log){.start_s = NAN, .panic_s = NAN};
}

static void take_message(struct hearing *hearing, struct entry *entry)
{
    struct console_entry heard = ENTRY_READ(console_entry, entry);
    struct console_log *log = &hearing->log;
    double restart_s = fmax(heard.restart_s, 0);
    const struct boot *boot =
        restart_s ? NULL : history_find_boot(hearing->history, entry->at.boot);
    bool ends_boot = log_says_panic(heard.message) || log_says_shutdown(heard.message);
    if (ends_boot && boot &&
        boot->recorded_until_s > entry->at.uptime_s + heard.after_s + SAME_END_S)
        return; /* it ran on, so someone else sent this */
    if (log->boot != entry->at.boot || log->restart_s != restart_s)
        end_log(hearing);
    log->boot = entry->at.boot;
    log->restart_s = restart_s;
    if (entry->at.wall_s > log->panic_s + PANIC_TRACE_S)
        return;

    /* The kernel's own clock stops during a suspend, so a heartbeat's is better. */
    double uptime_s = entry->at.uptime_s + heard.after_s;
    if (restart_s)
        uptime_s = isnan(heard.stamp_s) ? entry->at.wall_s - restart_s : heard.stamp_s;
    log->uptime_s = fmin(fmax(uptime_s, 0), entry->at.wall_s);
    log->start_s = fmin(log->start_s, entry->at.wall_s - log->uptime_s);
    log->has_shutdown |= log_says_shutdown(heard.message);
    if (boot && !boot->stop_reason && log_says_lockup(heard.message))
        log->has_final_lockup |= uptime_s > boot->recorded_until_s - SAME_END_S &&
                                 uptime_s < boot->recorded_until_s + BEFORE_INCIDENT_S;
    if (log_says_panic(heard.message))
        log->panic_s = fmin(log->panic_s, entry->at.wall_s);
    if (log->text.len > 2 * MAX_LOG_BYTES)
        buf_keep_last(&log->text, MAX_LOG_BYTES);
    buf_printf(&log->text, "[%.6f] ", log->uptime_s);
    utf8_add_printable(&log->text, heard.message);
    buf_putc(&log->text, '\n');
}

static struct witness_report judge_silence(const struct silence *silence, struct arena *arena)
{
    struct witness_report report = {0};
    if (silence->answered_s >= MIN_FREEZE_S) {
        report.kind = STOP_KIND_FREEZE;
        report.sentence = arena_printf(
            arena,
            "a second machine's pings were answered for %s%s more, so it had power but ran "
            "no programs",
            silence->unanswered ? "" : "at least ", format_duration(arena, silence->answered_s));
    } else if (silence->boot->witnesses[WITNESS_NETCONSOLE].kind) {
        return report; /* the silence is explained */
    } else if (silence->answered_before && silence->unanswered >= MIN_UNANSWERED) {
        report.kind = STOP_KIND_SILENCE;
        report.sentence = "a second machine saw its heartbeats and its answers to pings end "
                          "together; silence alone cannot tell a power cut from a hard freeze or a "
                          "lost network";
    } else if (!silence->answered_s && !silence->unanswered) {
        report.sentence = "a second machine saw its heartbeats end, but could not ping it";
    } else if (!silence->answered_s && !silence->answered_before) {
        report.sentence = "a second machine saw its heartbeats end, but it never answered pings";
    }
    return report;
}

static void end_silence(struct hearing *hearing)
{
    struct silence silence = hearing->silence;
    struct boot *boot = silence.boot;
    hearing->silence = (struct silence){0};
    /* If it ran on, then the network failed, or the heartbeats came back. */
    if (!boot || boot->stop_reason || boot->recorded_until_s > silence.from_s + SAME_END_S)
        return;

    bool has_later_logs = boot_last_seen_s(boot) > boot->start_s + boot->recorded_until_s;
    if (silence.is_port_closed) {
        boot->recorder_was_killed = true;
        boot->logged_until_s =
            fmax(boot->logged_until_s, boot->start_s + silence.from_s + silence.last_s);
    } else if (!has_later_logs) {
        boot->witnesses[WITNESS_PING] = judge_silence(&silence, hearing->arena);
    }
}

static void take_ping(struct hearing *hearing, struct entry *entry)
{
    struct ping_entry ping = ENTRY_READ(ping_entry, entry);
    struct silence *silence = &hearing->silence;
    struct boot *boot = history_find_boot(hearing->history, entry->at.boot);
    if (boot != silence->boot || entry->at.uptime_s != silence->from_s)
        end_silence(hearing);
    if (!boot || !(ping.after_s >= 0 && ping.after_s < entry->at.wall_s) ||
        boot->start_s + entry->at.uptime_s + ping.after_s > boot->next_start_s)
        return;
    silence->boot = boot;
    silence->from_s = entry->at.uptime_s;
    silence->answered_before = ping.answered_before;
    if (silence->unanswered && ping.after_s - silence->answered_s > MAX_PING_PAUSE_S) {
        silence->unanswered++;
        return;
    }

    silence->is_port_closed |= ping.is_port_closed;
    if (ping.answer == PING_ANSWERED || ping.is_port_closed)
        silence->last_s = ping.after_s;
    if (ping.answer == PING_ANSWERED) {
        silence->answered_s = ping.after_s;
        silence->unanswered = 0;
    }
    silence->unanswered += ping.answer == PING_UNANSWERED;
}

static void play(struct hearing *hearing, struct box *box, unsigned type,
                 void (*take)(struct hearing *hearing, struct entry *entry))
{
    struct ring_reader reader;
    struct entry entry;
    ring_read(&reader, &box->rings[RING_HEARD], WINDOW_ALL);
    double oldest_s = ring_next(&reader, &entry) ? entry.at.wall_s : INFINITY;
    for (ring_read(&reader, &box->rings[RING_HEARD_SAVED], WINDOW_ALL); ring_next(&reader, &entry);)
        if (entry.record.type == type && entry.at.wall_s <= oldest_s)
            take(hearing, &entry);
    for (ring_read(&reader, &box->rings[RING_HEARD], WINDOW_ALL); ring_next(&reader, &entry);)
        if (entry.record.type == type)
            take(hearing, &entry);
}

void remote_witness_report(struct history_reader *reader)
{
    for (struct box *box = reader->boxes; box < reader->boxes + reader->box_count; box++) {
        if (!box_is_from_witness(box))
            continue;
        struct hearing hearing = {reader->history, &reader->evidence->arena};
        end_log(&hearing);
        play(&hearing, box, ENTRY_CONSOLE, take_message);
        end_log(&hearing);
        history_sort(reader->history); /* the pings need the starts of the boots that it added */
        play(&hearing, box, ENTRY_PING, take_ping);
        end_silence(&hearing);
    }
}
