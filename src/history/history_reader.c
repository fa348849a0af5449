#include "history/history_reader.h"

#include <unistd.h>

#include "base/clock.h"
#include "blackbox/load_history.h"
#include "blackbox/run_records.h"
#include "blackbox/stress_records.h"
#include "collect/host/process_details.h"
#include "diagnose/classify/boot_end.h"
#include "history/history_internal.h"
#include "model/history.h"
#include "os/file_server.h"
#include "os/paths.h"
#include "os/sysroot.h"
#include "os/this_host.h"

#define MAX_RESET_REASONS 16
/* A recorder can report a run's failure this long after the run has ended. */
#define FINDING_DELAY_S 5.0

/* Returns whether it was written on another machine. */
static bool read_box(struct history_reader *reader)
{
    ASSERT(reader->box_count < COUNT_OF(reader->boxes));
    struct box *box = &reader->boxes[reader->box_count];
    const struct history_options *options = &reader->options;
    const char *machine =
        load_history(reader->evidence, box,
                     &(struct load_history_options){.number = reader->box_count++,
                                                    .since_s = options->since_s,
                                                    .until_s = options->until_s,
                                                    .is_quick = options->is_quick});
    stages_load(reader->evidence, box);
    AUTO(arena_free) struct arena scratch = {0};
    ARRAY_EACH(ring, box->rings) {
        if (ring->read_errno)
            evidence_add_unchecked(reader->evidence, "part of the black box",
                                   strerror(ring->read_errno), NULL);
        else if (ring->damaged)
            evidence_add_unchecked_text(reader->evidence, UNCHECKED_DAMAGED_ENTRIES);
    }
    if (box->hides_private)
        evidence_add_unchecked_text(reader->evidence, UNCHECKED_PRIVATE_RING);
    return machine ? strcmp(machine, host_machine_hash(&scratch)) != 0 : box_is_from_witness(box);
}

/* Whether it is the recorder's finding about a run's failure. The run's record has more detail. */
static bool repeats_run(const struct incident *incident, const struct run *run)
{
    double since_start_s = incident->uptime_s - run->started.uptime_s;
    return !incident->run && incident->boot->id == run->started.boot && since_start_s >= 0 &&
           since_start_s <= run->duration_s + FINDING_DELAY_S &&
           (finding_class_named(str_of(incident->finding)) == CLASS_JOB ||
            strcmp(incident->finding, run->verdict) == 0);
}

static void read_runs(struct history_reader *reader, const char *dir)
{
    struct history *history = reader->history;
    struct arena *arena = &reader->evidence->arena;
    if (!reader->options.is_quick)
        runs_load(dir, arena, &history->runs);
    LIST_EACH(run, history->runs.runs) {
        struct boot *boot =
            run->started.boot ? history_boot(history, arena, run->started.boot) : NULL;
        double end_s = run_end_s(run);
        if (!boot)
            continue;
        double uptime_s = fmax(boot->logged_until_s - boot->start_s, end_s);
        if (isnan(boot->recorded_until_s) &&
            uptime_s == end_s) /* the latest reading of that boot's clock */
            boot->start_s = run->started.wall_s - run->started.uptime_s;
        boot->logged_until_s = boot->start_s + uptime_s;
        if (run->verdict && !run_was_cancelled(run)) {
            LIST_KEEP(incident, history->incidents, !repeats_run(incident, run));
            *LIST_NEW(arena, &history->incidents) =
                (struct incident){boot, end_s, run->verdict, run->title, run};
        }
    }
}

/* If the system's recorder is running, a user's box has only runs. */
static void identify_host_by_runs(struct history *history)
{
    AUTO(arena_free) struct arena scratch = {0};
    const struct run *last = history->runs.runs.items[history->runs.runs.count - 1];
    history->host = last->host;
    history->is_foreign = last->machine && strcmp(last->machine, host_machine_hash(&scratch)) != 0;
}

const char *history_reader_default_dir(struct arena *arena, unsigned number)
{
    const char *place = number == 0 || geteuid() != 0 ? path_of_box(arena, number == 0) : NULL;
    return place ? arena_copy(arena, str_of(root_path("%s", place).text)) : NULL;
}

static int read_boxes(struct history_reader *reader, struct boot_time now, struct error *error)
{
    if (reader->options.dir) {
        if (file_server_check(reader->options.dir, error) < 0)
            return -1;
        int result = box_open(&reader->boxes[0], reader->options.dir, error);
        reader->history->is_foreign = result == 0 && read_box(reader);
        read_runs(reader, reader->options.dir);
        if (result < 0 && (result != BOX_ABSENT || !reader->history->runs.runs.count))
            return -1;
        if (result < 0)
            identify_host_by_runs(reader->history);
        if (reader->options.witness_dir) {
            if (box_open(&reader->boxes[reader->box_count], reader->options.witness_dir, error) < 0)
                return -1;
            read_box(reader);
        }
        LIST_EACH(boot, reader->history->boots)
            reader->history->is_foreign &= boot->id != now.boot;
        return 0;
    }

    AUTO(arena_free) struct arena scratch = {0};
    const char *dirs[] = {history_reader_default_dir(&scratch, 0),
                          history_reader_default_dir(&scratch, 1)};
    ARRAY_EACH(dir, dirs) {
        struct box *box = &reader->boxes[reader->box_count];
        int result = *dir ? box_open(box, *dir, error) : BOX_ABSENT;
        if (result == 0) {
            read_box(reader);
        } else if (result != BOX_ABSENT) {
            reader->history->has_unread_box = true;
            evidence_add_unchecked(reader->evidence, "a black box", error->text, NULL);
        }
    }
    const char *own = dirs[geteuid() != 0];
    if (own && file_server_check(own, error) == 0)
        read_runs(reader, own);
    return 0;
}

/* A note shows that the machine was still running when it was written. */
static void extend_boots_to_notes(struct history *history)
{
    LIST_EACH(note, history->notes) {
        struct boot *boot = history_find_boot(history, note->made.boot);
        if (boot)
            boot->logged_until_s = fmax(boot->logged_until_s, boot->start_s + note->made.uptime_s);
    }
}

static void add_this_boot(struct history_reader *reader, struct boot_time now)
{
    struct boot *boot = history_boot(reader->history, &reader->evidence->arena, now.boot);
    if (!boot)
        return;
    AUTO(buf_free) struct buf buf = {0};
    boot->is_current = true;
    boot->start_s = now.wall_s - now.uptime_s;
    boot->logged_until_s = now.wall_s;
    boot_set(boot, &reader->evidence->arena, SETTING_KERNEL,
             root_read(&buf, "/proc/sys/kernel/osrelease"));
    reader->history->is_being_recorded =
        !boot->stop_reason && now.uptime_s - boot->recorded_until_s < BOX_HEARTBEAT_S;
}

static void read_system(struct history_reader *reader, struct boot_time now)
{
    AUTO(arena_free) struct arena scratch = {0};
    double this_boot_s = now.wall_s - now.uptime_s;
    struct wtmp wtmp = wtmp_read(reader, &scratch, this_boot_s);
    bool needs_more = !reader->options.is_quick ||
                      !wtmp_is_clean_since(&wtmp, reader->options.since_s, this_boot_s);
    if (needs_more)
        journal_list_boots(reader);
    wtmp_merge(reader, &wtmp);
    history_sort(reader->history);
    if (needs_more) {
        journal_read_boot_ends(reader);
        pstore_read(reader);
        kdump_read(reader);
        own_witnesses_read_live(reader);
    }
}

struct boot *history_reader_add_unknown_boot(struct history_reader *reader)
{
    struct history *history = reader->history;
    double first_s = history->boots.count ? history->boots.items[0]->start_s : history->now_s;
    struct boot *boot = history_boot(history, &reader->evidence->arena, 0);
    if (boot) {
        boot->start_s = first_s - 1;
        boot->is_undated = true;
        history_sort(history);
    }
    return boot;
}

static void find_crash_signs(struct history_reader *reader)
{
    struct history *history = reader->history;
    if (history->boots.count == 1 && history->boots.items[0]->is_current)
        history_reader_add_unknown_boot(reader); /* it stays only if it crashed */
    for (size_t i = history->boots.count, read = 0; i-- > 0 && read < MAX_RESET_REASONS;) {
        struct boot *boot = history->boots.items[i];
        if (!boot->is_current && !boot->stop_reason && boot->wtmp == SHUTDOWN_UNKNOWN &&
            boot->journal == SHUTDOWN_UNKNOWN) {
            boot->has_crash_signs = reboot_reason_exists(reader, boot);
            read++;
        }
    }
    LIST_KEEP(boot, history->boots, !boot->is_undated || boot->has_crash_signs);
}

void history_reader_update_boot_ends(struct history_reader *reader)
{
    struct history *history = reader->history;
    LIST_EACH(boot, history->boots) {
        struct boot_verdict verdict = boot_verdicts[boot_end_classify(boot)];
        if (verdict.end == BOOT_END_ABRUPT && boot->ending != BOOT_END_ABRUPT)
            *LIST_NEW(&reader->evidence->arena, &history->incidents) =
                (struct incident){boot, boot_last_seen_s(boot) - boot->start_s};
        boot->ending = verdict.end;
        boot->reason = verdict.reason;
        boot->stop_kind = verdict.end == BOOT_END_ABRUPT ? boot_stop_kind(boot, &boot->decided_by)
                                                         : STOP_KIND_UNKNOWN;
        if (boot_ended_during_stress(boot) &&
            (verdict.end == BOOT_END_ABRUPT || verdict.end == BOOT_END_UNKNOWN))
            boot->open_stage->outcome = OUTCOME_CRASHED;
    }
    history_sort(history);
}

int history_reader_open(struct history_reader *reader, const struct history_options *options,
                        struct evidence *evidence, struct error *error)
{
    struct boot_time now = host_time_now();
    evidence->history = ARENA_NEW(&evidence->arena, struct history);
    *evidence->history = (struct history){
        .now_s = now.wall_s, .dir = options->dir, .witness_dir = options->witness_dir};
    *reader = (struct history_reader){.options = *options,
                                      .evidence = evidence,
                                      .history = evidence->history,
                                      .is_contained = host_is_contained()};
    if (read_boxes(reader, now, error) < 0)
        return -1;

    if (options->only_usage)
        return 0;

    extend_boots_to_notes(reader->history);
    reader->journal_deadline_s = clock_monotonic_s() + options->timeout_s;
    if (!reader->history->is_foreign)
        add_this_boot(reader, now);
    if (!reader->history->is_foreign && !reader->is_contained)
        read_system(reader, now);
    history_sort(reader->history);
    find_crash_signs(reader);
    remote_witness_report(reader);
    own_witnesses_report(reader);
    history_reader_update_boot_ends(reader);
    reboot_reason_drop_duplicates(reader);
    return 0;
}

void history_reader_close(struct history_reader *reader)
{
    ARRAY_EACH(box, reader->boxes)
        box_close(box);
    buf_free(&reader->kernel_log);
}

static int compare_usage(const void *a, const void *b)
{
    return compare_numbers((*(struct usage *const *)b)->time.held_s,
                           (*(struct usage *const *)a)->time.held_s);
}

void history_reader_sum_usage(struct history_reader *reader, const struct boot *only)
{
    LIST_EACH(boot, reader->history->boots)
        LIST_EACH(usage, boot->usage.users)
            if (!only || boot == only)
                usage_add(&reader->history->usage, &reader->evidence->arena, usage);
    LIST_SORT(reader->history->usage.users, compare_usage);
    if (!reader->history->is_foreign)
        collect_user_names(reader->evidence);
}
