#include "model/history.h"

#define MAX_SETTINGS 512
#define MAX_USERS 4096
/* The journal and the recorder do not read the clock at the same moments. */
#define CLOCK_SLACK_S 30.0
#define MAX_RESTART_S 900.0
#define MAX_OUTAGE_S (4 * 24 * 3600.0)

double boot_last_seen_s(const struct boot *boot)
{
    double recorded_s = boot->start_s + boot->recorded_until_s;
    if (boot->logged_until_s < recorded_s + CLOCK_SLACK_S)
        return recorded_s;
    return fmax(boot->start_s, fmax(recorded_s, boot->logged_until_s));
}

bool boot_was_recorded_to_its_end(const struct boot *boot)
{
    /* A killed recorder writes nothing. But a machine that restarts by itself is back quickly, and
     * after days of silence it is more likely that the machine kept running. */
    double silence_s = boot->next_start_s - (boot->start_s + boot->recorded_until_s);
    return !(silence_s > (boot->saw == SAW_REBOOTED ? MAX_RESTART_S : MAX_OUTAGE_S)) &&
           boot->stop_reason == STOP_REASON_NONE && !boot->recorder_was_killed &&
           boot->start_s + boot->recorded_until_s >= boot_last_seen_s(boot);
}

const struct witness_names witness_names[WITNESS_COUNT] = {
    [WITNESS_PSTORE] = {"pstore", "the firmware's store (pstore)"},
    [WITNESS_KDUMP] = {"kdump", "the kernel's crash dump (kdump)"},
    [WITNESS_NETCONSOLE] = {"netconsole", "the kernel's messages to a second machine (netconsole)"},
    [WITNESS_BMC] = {"bmc", "the management controller (BMC)"},
    [WITNESS_WATCHDOG] = {"watchdog", "the hardware watchdog"},
    [WITNESS_PING] = {"ping", "the pings of a second machine"},
};

/* Whether any witness has something about its end. */
static bool boot_has_witness(const struct boot *boot)
{
    ARRAY_EACH(report, boot->witnesses)
        if (report->kind || report->log)
            return true;
    return false;
}

bool boot_end_is_uncertain(const struct boot *boot)
{
    return boot->next_start_s - (boot->start_s + boot->recorded_until_s) > MAX_RESTART_S &&
           boot->journal == SHUTDOWN_UNKNOWN && !boot_has_witness(boot) && !boot->went_silent &&
           !(boot->open_stage && boot->open_stage->outcome == OUTCOME_CRASHED);
}

const char *setting_label(const struct setting *setting, struct arena *arena)
{
    if (!str_starts(str_of(setting->name), SETTING_GPU))
        return setting->name;
    return arena_printf(arena, "GPU at %s", setting->name + strlen(SETTING_GPU));
}

static struct setting *find_setting(const struct boot *boot, const char *name)
{
    return LIST_FIND(setting, boot->settings, strcmp(setting->name, name) == 0);
}

const char *boot_setting(const struct boot *boot, const char *name)
{
    const struct setting *setting = find_setting(boot, name);
    return setting ? setting->value : NULL;
}

void boot_set(struct boot *boot, struct arena *arena, const char *name, struct str value)
{
    struct setting *setting = find_setting(boot, name);
    if (value.len == 0 ||
        (setting ? str_is(value, setting->value) : boot->settings.count == MAX_SETTINGS))
        return;
    if (!setting) {
        setting = LIST_NEW(arena, &boot->settings);
        setting->name = arena_copy(arena, str_of(name));
    }
    setting->value = arena_copy(arena, value);
}

static double sum_intervals_s(const struct boot *boot, bool only_busy)
{
    double sum_s = 0;
    LIST_EACH(interval, boot->intervals)
        if (interval->busy_gpus || !only_busy)
            sum_s += interval->to_s - interval->from_s;
    return sum_s;
}

double boot_recorded_s(const struct boot *boot)
{
    return sum_intervals_s(boot, false);
}

double boot_busy_s(const struct boot *boot)
{
    return sum_intervals_s(boot, true);
}

struct boot *history_find_boot(const struct history *history, uint64_t id)
{
    return id ? LIST_FIND_LAST(boot, history->boots, boot->id == id) : NULL;
}

struct boot *history_boot(struct history *history, struct arena *arena, uint64_t id)
{
    struct boot *boot = history_find_boot(history, id);
    if (boot)
        return boot;
    if (history->boots.count == HISTORY_MAX_BOOTS)
        return NULL;
    boot = LIST_NEW(arena, &history->boots);
    boot->id = id;
    boot->start_s = boot->next_start_s = boot->recorded_until_s = boot->logged_until_s = NAN;
    return boot;
}

/* The current boot sorts last, even if an earlier one had a wrong clock. */
static int compare_boots(const void *a, const void *b)
{
    const struct boot *x = *(struct boot *const *)a;
    const struct boot *y = *(struct boot *const *)b;
    return x->is_current != y->is_current
               ? x->is_current - y->is_current
               : compare_numbers(fmax(x->start_s, x->earliest_s), fmax(y->start_s, y->earliest_s));
}

static int compare_incidents(const void *a, const void *b)
{
    const struct incident *x = *(struct incident *const *)a;
    const struct incident *y = *(struct incident *const *)b;
    if (x->boot != y->boot)
        return compare_boots(&x->boot, &y->boot);
    return !x->finding != !y->finding ? !x->finding - !y->finding
                                      : compare_numbers(x->uptime_s, y->uptime_s);
}

static int compare_notes(const void *a, const void *b)
{
    return compare_numbers((*(struct note *const *)a)->at_s, (*(struct note *const *)b)->at_s);
}

static int compare_runs(const void *a, const void *b)
{
    const struct run *x = *(struct run *const *)a;
    const struct run *y = *(struct run *const *)b;
    return compare_numbers(x->started.wall_s, y->started.wall_s);
}

static double date_s(const struct history *history, struct boot_time at)
{
    const struct boot *boot = history_find_boot(history, at.boot);
    return boot && !isnan(boot->start_s) ? boot->start_s + at.uptime_s : at.wall_s;
}

void history_sort(struct history *history)
{
    LIST_EACH(note, history->notes)
        note->at_s = date_s(history, note->made);
    LIST_EACH(run, history->runs.runs)
        run->started.wall_s = date_s(history, run->started);
    LIST_SORT(history->runs.runs, compare_runs);
    LIST_SORT(history->boots, compare_boots);
    LIST_SORT(history->incidents, compare_incidents);
    LIST_SORT(history->notes, compare_notes);
    for (size_t i = 1; i < history->boots.count; i++) {
        struct boot *boot = history->boots.items[i - 1];
        double next_s = history->boots.items[i]->start_s;
        bool is_too_early = next_s < boot->start_s + boot->recorded_until_s - CLOCK_SLACK_S;
        if (isnan(boot->next_start_s) || !is_too_early)
            boot->next_start_s = fmin(boot->next_start_s, next_s);
    }
}

struct boot *history_boot_at(const struct history *history, double at_s)
{
    return LIST_FIND_LAST(boot, history->boots, boot->start_s <= at_s);
}

int history_boot_offset(const struct history *history, const struct boot *boot)
{
    int offset = 1 - (int)history->boots.count;
    for (size_t i = 0; offset < 0 && history->boots.items[i] != boot; i++)
        offset++;
    return offset;
}

double incident_time_s(const struct incident *incident)
{
    return incident->boot->start_s + incident->uptime_s;
}

/* Boots and uptimes give the right order even if the clock was wrong. */
static bool is_after(const struct history *history, const struct note *note,
                     const struct incident *incident)
{
    const struct boot *boot = history_find_boot(history, note->made.boot);
    if (!boot)
        return note->at_s > incident_time_s(incident) && note->at_s <= history->now_s;
    return boot == incident->boot ? incident->finding && note->made.uptime_s > incident->uptime_s
                                  : compare_boots(&boot, &incident->boot) > 0;
}

bool history_has_note_after(const struct history *history, const struct incident *incident)
{
    return LIST_FIND_LAST(note, history->notes, is_after(history, note, incident)) != NULL;
}

void usage_add(struct usage_table *table, struct arena *arena, const struct usage *more)
{
    LIST_EACH(usage, table->users) {
        if (usage->uid == more->uid) {
            gpu_time_add(&usage->time, &more->time);
            usage->peak_mib = fmax(usage->peak_mib, more->peak_mib);
            usage->last_s = fmax(usage->last_s, more->last_s);
            return;
        }
    }
    if (table->users.count < MAX_USERS)
        *LIST_NEW(arena, &table->users) = *more;
}

const char *const boot_end_names[] = {"unknown",          "running", "clean",
                                      "recorder-stopped", "asleep",  "abrupt"};

double boot_peak_w(const struct boot *boot)
{
    double peak = NAN;
    LIST_EACH(interval, boot->intervals)
        peak = fmax(peak, interval->peak_w);
    return peak;
}

const char *incident_id(const struct incident *incident)
{
    return incident->finding ? incident->finding : finding_kinds[FINDING_HOST_ABRUPT_STOP].id;
}

const char *incident_title(struct arena *arena, const struct incident *incident)
{
    return incident->finding ? incident->title
                             : arena_printf(arena, "Stopped abruptly: %s", incident->boot->reason);
}
