/* What the machine's watchdog and BMC say of the end of each boot. They are read from the black
 * box, and for the last crash also live. */
#include "base/clock.h"
#include "base/format.h"
#include "blackbox/load_history.h"
#include "collect/common/collector.h"
#include "collect/host/bmc.h"
#include "collect/host/stuck_helpers.h"
#include "collect/host/watchdog.h"
#include "diagnose/classify/boot_end.h"
#include "history/history_internal.h"
#include "os/this_host.h"

/* For the two clocks, and for a recorder's last second. */
#define SLACK_S 60.0
/* Nobody notices a freeze and cuts the power this soon. */
#define REACTION_S 300.0

static void take_live(void *context, struct entry *entry)
{
    struct history_reader *reader = context;
    struct history *history = reader->history;
    load_witness(history, &reader->evidence->arena, history->boots.items[history->boots.count - 1],
                 &entry->record);
}

static void ask_bmc(struct history_reader *reader)
{
    AUTO(helper_abandon) struct helper helper = {0};
    struct stuck_helpers stuck = stuck_helpers_find(reader->options.timeout_s);
    double deadline_s = clock_monotonic_s() + reader->options.timeout_s;
    if (helper_kind_start(&helper, HELPER_BMC, (const char *[]){NULL}, &stuck,
                          &(struct error){0}) == 0)
        for (struct entry entry = {0}; helper_next(&helper, deadline_s, INFINITY, &entry.record);)
            take_live(reader, &entry);
    if (!helper.has_finished ||
        !reader->history->boots.items[reader->history->boots.count - 1]->has_bmc)
        evidence_add_unchecked_text(reader->evidence, UNCHECKED_SILENT_BMC);
}

void own_witnesses_read_live(struct history_reader *reader)
{
    const struct history *history = reader->history;
    if (history->boots.count < 2 || !history->boots.items[history->boots.count - 1]->is_current)
        return;
    watchdogs_send((struct sink){take_live, reader}, host_time_now());
    const struct boot *last = history->boots.items[history->boots.count - 2];
    if (reader->options.is_quick || boot_verdicts[boot_end_classify(last)].end == BOOT_END_CLEAN ||
        history->boots.items[history->boots.count - 1]->has_bmc)
        return;
    if (bmc_is_readable())
        ask_bmc(reader);
    else if (bmc_exists())
        evidence_add_unchecked_text(reader->evidence, UNCHECKED_BMC);
}

/* The line of `ipmitool sel list`, so that one set of known messages serves a paste and this. */
static void add_line(struct witness_report *report, const struct bmc_event *event,
                     struct arena *arena)
{
    report->log = arena_printf(arena, "%s | %s #0x%02x | %s | Asserted\n%s",
                               format_time(arena, "0 | %m/%d/%Y | %H:%M:%S %z", event->wall_s),
                               event->kind->sensor, (unsigned)event->sensor & 0xFF,
                               event->kind->event, str_or_empty(report->log).ptr);
}

/* A BMC that had no power can log that only when it returns. So a late entry may be from an outage,
 * or from someone who cut the power of a frozen machine. */
static void take_bmc_event(struct boot *boot, const struct bmc_event *event, struct arena *arena)
{
    struct witness_report *report = &boot->witnesses[WITNESS_BMC];
    double delay_s = event->wall_s - boot_last_seen_s(boot);
    if (delay_s < -SLACK_S || event->wall_s > boot->next_start_s + SLACK_S)
        return;
    if (event->kind->stop_kind == STOP_KIND_POWER_LOSS && delay_s > REACTION_S &&
        boot_was_recorded_to_its_end(boot)) {
        report->sentence = arena_printf(arena,
                                        "the BMC logged \"%s\" only %s after the machine was last "
                                        "seen: when an outage ended, or when someone cut the power",
                                        event->kind->event, format_duration(arena, delay_s));
        return;
    }
    add_line(report, event, arena);
    report->kind = MAX(report->kind, event->kind->stop_kind);
}

/* It has no time, and stays until the power next goes off. It is news only if it has changed. */
static void take_last_power_event(struct boot *boot, const struct boot *next, struct arena *arena)
{
    struct witness_report *report = &boot->witnesses[WITNESS_BMC];
    int faults =
        next->last_power_event & (LAST_POWER_MAINS_FAILED | LAST_POWER_OVERLOAD | LAST_POWER_FAULT);
    if (!faults || report->sentence)
        return;
    bool is_new = boot->has_bmc && (faults & ~boot->last_power_event);
    const char *cause = faults & LAST_POWER_OVERLOAD ? "an overload" : "a fault of the supply";
    report->sentence =
        arena_printf(arena, "the BMC says that the power last went off because of %s%s",
                     faults == LAST_POWER_MAINS_FAILED ? "a loss of the mains" : cause,
                     is_new ? "" : "; that may have been earlier");
    bool may_be_by_hand =
        faults == LAST_POWER_MAINS_FAILED && next->start_s - boot_last_seen_s(boot) > REACTION_S;
    if (is_new && !may_be_by_hand)
        report->kind = MAX(report->kind, STOP_KIND_POWER_LOSS);
}

static void take_watchdog(struct boot *boot, const struct boot *next, struct arena *arena)
{
    struct witness_report *report = &boot->witnesses[WITNESS_WATCHDOG];
    if (next->watchdog.has_reset) {
        report->kind = STOP_KIND_FREEZE;
        report->sentence = arena_printf(
            arena, "the watchdog (%s) says that it reset the machine, which had stopped responding",
            next->watchdog.identity);
    } else if (boot_outlasted_watchdog(boot)) {
        report->sentence =
            arena_printf(arena,
                         "its watchdog would have reset a frozen kernel after %s, but the next "
                         "boot came %s later",
                         format_duration(arena, boot->watchdog.timeout_s),
                         format_duration(arena, next->start_s - boot_last_seen_s(boot)));
    }
}

void own_witnesses_report(struct history_reader *reader)
{
    struct history *history = reader->history;
    struct arena *arena = &reader->evidence->arena;
    for (size_t i = 0; i + 1 < history->boots.count; i++) {
        struct boot *boot = history->boots.items[i];
        const struct boot *next = history->boots.items[i + 1];
        LIST_EACH(event, history->bmc_events)
            take_bmc_event(boot, event, arena);
        take_last_power_event(boot, next, arena);
        take_watchdog(boot, next, arena);
    }
}
