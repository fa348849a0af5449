#include "witness/watched_host.h"

#include "base/clock.h"
#include "base/format.h"
#include "base/rate_limit.h"
#include "blackbox/heartbeat.h"
#include "collect/host/kernel_messages.h"
#include "os/this_host.h"
#include "witness/host_store.h"
#include "witness/netconsole.h"
#include "witness/ping.h"

/* Two heartbeats are missing, and no machine has started again yet. */
#define OVERDUE_S 3.0
/* One datagram, which anyone can forge, is no reason to ping an address or to wake the user. */
#define WATCH_AFTER_S 2.0
#define MAX_REORDER_S 5.0
#define GRAVE_PRIORITY 2
/* Long enough for the pings, and for a panic's trace. */
#define SAVE_AFTER_S 60.0

#define PING_QUICKLY_FOR_S 60.0
#define PING_QUICKLY_EVERY_S 2.0
#define PING_SLOWLY_FOR_S 3600.0
#define PING_SLOWLY_EVERY_S 30.0
#define TICK_SLACK_S 0.5

enum host_state {
    HOST_UNWATCHED, /* no heartbeat is expected */
    HOST_STARTING,
    HOST_BEATING,
    HOST_SILENT, /* and the user has been told */
};

/* Times are monotonic, unless they are in a `struct boot_time`. */
struct watched_host {
    const struct watch_options *options;
    struct host_store store;
    struct address address; /* with the recorder's port */
    char name[HEARTBEAT_NAME_BYTES];

    enum host_state state;
    struct boot_time last; /* of the last heartbeat, with our wall time; zeroed before the first */
    double first_beat_s, last_beat_s;
    bool has_stopped, is_asleep;
    double save_due_s; /* INFINITY if there is nothing to save */

    struct netconsole console;
    double last_heard_s;
    double restart_s; /* as in ENTRY_CONSOLE */

    struct ping ping;
    double pinged_s;
    double pinged_after_s; /* how long it had been silent when the ping started; or 0 */
    struct ping_result in_silence;
    enum ping_answer while_beating;

    struct rate_limit heartbeat_bytes, console_bytes, grave_bytes, boots, restarts;
    struct rate_limit lines, complaints, notifications;
};

static const char *describe(const struct watched_host *host, const char *news, struct arena *arena)
{
    return host->name[0] ? arena_printf(arena, "%s (%s) %s", host->name, host->address.text, news)
                         : arena_printf(arena, "%s %s", host->address.text, news);
}

static void say(struct watched_host *host, const char *news)
{
    AUTO(arena_free) struct arena scratch = {0};
    if (rate_limit_allow(&host->lines, clock_monotonic_s()))
        host->options->log("%s", describe(host, news, &scratch));
}

static void complain(struct watched_host *host, const char *what, const char *why)
{
    AUTO(arena_free) struct arena scratch = {0};
    if (rate_limit_allow(&host->complaints, clock_monotonic_s()))
        say(host, arena_printf(&scratch, "%s: %s", what, why));
}

static void raise_alarm(struct watched_host *host, const char *news)
{
    AUTO(arena_free) struct arena scratch = {0};
    say(host, news);
    if (rate_limit_allow(&host->notifications, clock_monotonic_s()))
        notifier_send_silence(
            host->options->notifier, host->name[0] ? host->name : host->address.text,
            arena_printf(&scratch, "The machine %s", describe(host, news, &scratch)));
}

static void save_soon(struct watched_host *host)
{
    host->save_due_s = fmin(host->save_due_s, clock_monotonic_s() + SAVE_AFTER_S);
}

static void save_end(struct watched_host *host, double next_start_s)
{
    struct error error;
    host->save_due_s = INFINITY;
    if (host_store_save_end(&host->store, host_time_now().wall_s, next_start_s, &error) < 0)
        complain(host, "has no lasting record of this stop", error.text);
}

static double silent_for_s(const struct watched_host *host)
{
    return clock_monotonic_s() - host->last_beat_s;
}

/* What we hear ourselves is dated by our clock, and tied to the last heartbeat. */
static struct boot_time time_heard(const struct watched_host *host)
{
    return (struct boot_time){host->last.boot, host->last.uptime_s, host_time_now().wall_s};
}

/* Netconsole does not name the boot. But a kernel that is younger than the silence is a new one. */
static void notice_restart(struct watched_host *host, double stamp_s)
{
    double now_s = clock_monotonic_s();
    bool is_first = !host->last.boot && !host->restart_s;
    bool is_new = stamp_s < now_s - host->last_heard_s && silent_for_s(host) >= OVERDUE_S;
    if ((is_first || is_new) && rate_limit_allow(&host->restarts, now_s))
        host->restart_s = host_time_now().wall_s;
    host->last_heard_s = now_s;
}

static void notice_end(struct watched_host *host, struct str text)
{
    if (log_says_panic(text)) {
        host->state = HOST_UNWATCHED;
        save_soon(host);
        raise_alarm(host, "has had a Linux kernel panic");
    } else if (log_says_shutdown(text)) {
        host->state = HOST_UNWATCHED;
        say(host, "has shut down");
    } else if (log_says_sleep(text) || log_says_wake(text)) {
        host->is_asleep = log_says_sleep(text);
        if (!host->is_asleep)
            host->state = MIN(host->state, HOST_STARTING);
    }
}

/* Grave messages have an allowance of their own, since a flood often comes before a panic. */
static void take_message(void *context, const struct console_message *message)
{
    struct watched_host *host = context;
    double now_s = clock_monotonic_s();
    double bytes = (double)(ENTRY_HEADER_BYTES + message->text.len);
    bool is_grave = (message->priority >= 0 && message->priority <= GRAVE_PRIORITY) ||
                    log_says_panic(message->text) || log_says_shutdown(message->text);
    if (log_is_sensitive(message->text))
        return;
    if (!rate_limit_spend(&host->console_bytes, bytes, now_s) &&
        !(is_grave && rate_limit_spend(&host->grave_bytes, bytes, now_s))) {
        complain(host, "sends too many kernel messages", "only the gravest are kept");
        return;
    }
    notice_restart(host, message->stamp_s);
    notice_end(host, message->text);

    struct entry entry;
    ENTRY_MAKE(&entry, time_heard(host), console_entry, .after_s = silent_for_s(host),
               .restart_s = host->restart_s, .stamp_s = message->stamp_s, .message = message->text);
    host_store_add(&host->store, &entry);
}

/* Returns false if the heartbeat must be dropped. */
static bool begin_boot(struct watched_host *host, struct boot_time sent)
{
    if (!host->has_stopped && silent_for_s(host) < OVERDUE_S) {
        complain(host, "shares its address with another sender", "only the first is kept");
        return false;
    }
    if (!rate_limit_allow(&host->boots, clock_monotonic_s())) {
        complain(host, "claims to start too often", "its new boot is ignored for some minutes");
        return false;
    }
    const struct entry *stored = &host->store.writer.box.rings[RING_RECENT].newest;
    if (stored->record.type && stored->at.boot != sent.boot && !host->has_stopped)
        save_end(host, host_time_now().wall_s - sent.uptime_s);
    if (host->state == HOST_BEATING && !host->is_asleep)
        raise_alarm(host, "has started again, with no shutdown");
    ping_cancel(&host->ping);
    host->state = HOST_UNWATCHED;
    host->is_asleep = false;
    host->while_beating = PING_FAILED;
    return true;
}

static void take_entry(struct watched_host *host, struct entry *entry)
{
    if (entry->record.type == ENTRY_STOP) {
        host->has_stopped = true;
        host->state = HOST_UNWATCHED;
        say(host, "says that its recorder was asked to stop");
    } else if (entry->record.type == ENTRY_GAP) {
        int kind = ENTRY_READ(gap_entry, entry).kind;
        if (kind == GAP_FALLING_ASLEEP && !host->is_asleep)
            say(host, "is going to sleep");
        if (kind == GAP_FALLING_ASLEEP || kind == GAP_SLEPT)
            host->is_asleep = kind == GAP_FALLING_ASLEEP;
    }
    host_store_add(&host->store, entry);
}

static void count_beat(struct watched_host *host)
{
    double now_s = clock_monotonic_s();
    if (host->state == HOST_SILENT) {
        say(host, "is sending heartbeats again");
        host->state = HOST_BEATING;
        host->save_due_s = INFINITY;
    } else if (host->state == HOST_UNWATCHED) {
        host->state = HOST_STARTING;
        host->first_beat_s = now_s;
    } else if (host->state == HOST_STARTING && now_s - host->first_beat_s >= WATCH_AFTER_S) {
        say(host, "is sending heartbeats");
        host->state = HOST_BEATING;
    }
    host->last_beat_s = host->last_heard_s = now_s;
    host->has_stopped = false;
    host->restart_s = host->pinged_after_s = 0;
    host->in_silence = (struct ping_result){PING_FAILED};
}

static void take_heartbeat(struct watched_host *host, const struct address *from,
                           struct heartbeat *heartbeat)
{
    struct boot_time sent = heartbeat->sent;
    bool is_new_boot = sent.boot != host->last.boot;
    double earliest_s = host->last.uptime_s + (host->has_stopped ? ENTRY_NUDGE_S : -MAX_REORDER_S);
    if (is_new_boot ? !begin_boot(host, sent) : sent.uptime_s < earliest_s)
        return;
    double bytes = (double)(heartbeat->rest.len + ENTRY_HEADER_BYTES);
    STR_COPY(host->name, str_of(heartbeat->host));
    host->address = *from;
    host->last = (struct boot_time){sent.boot, sent.uptime_s, host_time_now().wall_s};
    count_beat(host);
    if (!rate_limit_spend(&host->heartbeat_bytes, bytes, clock_monotonic_s())) {
        complain(host, "sends too many readings", "some are dropped");
        return;
    }

    for (struct entry entry; heartbeat_next(heartbeat, &entry); is_new_boot = false) {
        entry.at.wall_s = host->last.wall_s - (sent.uptime_s - entry.at.uptime_s);
        heartbeat->start.at = entry.at;
        if (is_new_boot && entry.record.type != ENTRY_START) /* we missed the real one */
            host_store_add(&host->store, &heartbeat->start);
        take_entry(host, &entry);
    }
}

bool datagram_is_from_a_machine(struct str datagram)
{
    struct heartbeat heartbeat;
    return heartbeat_parse(datagram, &heartbeat) || netconsole_recognises(datagram);
}

void watched_host_take(struct watched_host *host, const struct address *from, struct str datagram)
{
    struct heartbeat heartbeat;
    if (heartbeat_parse(datagram, &heartbeat))
        take_heartbeat(host, from, &heartbeat);
    else if (datagram.len && (unsigned char)datagram.ptr[0] != ENTRY_FIRST_BYTE)
        netconsole_feed(&host->console, datagram);
}

/* Unanswered pings mean something only if the machine answered them while it was well. */
static void take_ping(struct watched_host *host, struct ping_result result)
{
    if (!host->pinged_after_s) {
        if (result.answer > host->while_beating)
            say(host, result.answer == PING_ANSWERED
                          ? "answers pings"
                          : "does not answer pings, so they cannot show a freeze");
        host->while_beating = MAX(host->while_beating, result.answer);
        return;
    }
    host->in_silence = result;
    struct entry entry;
    ENTRY_MAKE(&entry, time_heard(host), ping_entry, .after_s = host->pinged_after_s,
               .answer = (int)result.answer, .is_port_closed = result.is_port_closed,
               .answered_before = host->while_beating == PING_ANSWERED);
    host_store_add(&host->store, &entry);
}

static void ping_if_due(struct watched_host *host)
{
    double now_s = clock_monotonic_s() + TICK_SLACK_S;
    double silent_s = silent_for_s(host);
    bool is_overdue = silent_s >= OVERDUE_S;
    bool is_quick = is_overdue && silent_s < PING_QUICKLY_FOR_S;
    bool is_wanted = is_overdue ? is_quick || (host->in_silence.answer == PING_ANSWERED &&
                                               silent_s < PING_SLOWLY_FOR_S)
                                : host->while_beating != PING_ANSWERED;
    double every_s = is_quick ? PING_QUICKLY_EVERY_S : PING_SLOWLY_EVERY_S;
    if (!is_wanted || host->state < HOST_BEATING || host->is_asleep || host->ping.is_running ||
        now_s < host->pinged_s + every_s)
        return;
    host->pinged_s = now_s - TICK_SLACK_S;
    host->pinged_after_s = is_overdue ? silent_s : 0;
    ping_start(&host->ping, &host->address, is_overdue);
}

static const char *explain_silence(const struct watched_host *host)
{
    if (host->in_silence.is_port_closed)
        return "Its kernel still answers, and its recorder is gone: it was probably killed";
    if (host->in_silence.answer == PING_ANSWERED)
        return "It still answers pings, so it has power, and is probably frozen";
    if (host->last_heard_s > host->last_beat_s + OVERDUE_S && !host->restart_s)
        return "Its kernel has sent messages since, so it has power, and is probably frozen";
    if (host->in_silence.answer == PING_FAILED)
        return "It could not be pinged from here, so it may be frozen, off or cut off";
    if (host->while_beating != PING_ANSWERED)
        return "It never answered pings, so it may be frozen, off or cut off";
    return "It no longer answers pings. Silence alone cannot tell a power cut from a hard freeze "
           "or a lost network";
}

static void announce_silence(struct watched_host *host)
{
    AUTO(arena_free) struct arena scratch = {0};
    host->state = HOST_SILENT;
    save_soon(host);
    raise_alarm(host, arena_printf(&scratch, "has been silent since %s. %s",
                                   format_time(&scratch, TO_THE_SECOND, host->last.wall_s),
                                   explain_silence(host)));
}

void watched_host_tick(struct watched_host *host, double deaf_s)
{
    host->last_beat_s = fmin(host->last_beat_s + deaf_s, clock_monotonic_s());
    netconsole_flush(&host->console);
    struct ping_result result;
    bool was_pinged = ping_poll(&host->ping, &result);
    if (was_pinged)
        take_ping(host, result);
    /* It waits for a ping's result, so that the one message says all that is known. */
    if (host->state == HOST_BEATING && !host->is_asleep &&
        silent_for_s(host) >= host->options->silence_s && host->pinged_after_s &&
        !host->ping.is_running)
        announce_silence(host);
    ping_if_due(host);

    struct error error;
    if (host_store_commit(&host->store, &error) < 0)
        complain(host, "is not being recorded", error.text);
    if (clock_monotonic_s() >= host->save_due_s)
        save_end(host, NAN);
}

struct watched_host *watched_host_open(const char *ip, const char *dir,
                                       const struct watch_options *options, struct error *error)
{
    struct watched_host *host = must_calloc(sizeof *host);
    *host = (struct watched_host){
        .options = options,
        .last_beat_s = -INFINITY,
        .pinged_s = -INFINITY,
        .save_due_s = INFINITY,
        .console = {take_message, host},
        /* Seven times what eight GPUs need. */
        .heartbeat_bytes = {.burst = 256.0 * KIB, .every_s = 1.0 / (16 * KIB)},
        .console_bytes = {.burst = 96.0 * KIB, .every_s = 1.0 / 256},
        .grave_bytes = {.burst = 16.0 * KIB, .every_s = 1.0 / 64},
        .boots = {.burst = 10, .every_s = 600},
        .restarts = {.burst = 10, .every_s = 600},
        .lines = {.burst = 30, .every_s = 10},
        .complaints = {.burst = 3, .every_s = 3600},
        .notifications = {.burst = 3, .every_s = 600},
    };
    STR_COPY(host->address.text, str_of(ip));
    if (host_store_open(&host->store, dir, error) == 0)
        return host;
    free(host);
    return NULL;
}

void watched_host_close(struct watched_host *host)
{
    ping_cancel(&host->ping);
    netconsole_flush(&host->console);
    host_store_commit(&host->store, &(struct error){0});
    if (isfinite(host->save_due_s))
        save_end(host, NAN);
    host_store_close(&host->store);
    free(host);
}
