/* Reads boots and shutdowns from wtmp, the login records, which any user may read; or from
 * wtmpdb, the database that replaces it on newer systems. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utmp.h>

#include "base/pattern.h"
#include "history/history_internal.h"
#include "os/helper.h"
#include "os/sysroot.h"
#include "parse/text/timestamp.h"

#define MAX_RECORDS 60000
/* A boot is sometimes recorded twice. */
#define SAME_BOOT_S 3.0
#define SAME_TIME_S 30.0
#define USUAL_SKEW_S 300.0
/* Where the hardware clock keeps local time, the record of a boot can be off by a time zone. */
#define WORST_SKEW_S (15 * 3600.0)
#define MAX_LIST_BYTES (32 * MIB)
#define TIME "\\d{4}-\\d\\d-\\d\\dT[\\d:]{8}[-+]\\d{4}"

static struct str field(const char *bytes, size_t size)
{
    return (struct str){bytes, strnlen(bytes, size)};
}

/* Some inits log the ends of their own scripts before they log the boot, so those do not count. */
static bool is_login_record(const struct utmp *record)
{
    return record->ut_type == USER_PROCESS ||
           (record->ut_type == DEAD_PROCESS &&
            str_starts(field(record->ut_line, sizeof record->ut_line), "pts/"));
}

static void take_record(struct wtmp *wtmp, struct arena *arena, const struct utmp *record)
{
    struct wtmp_boot *last = wtmp->boots.count ? wtmp->boots.items[wtmp->boots.count - 1] : NULL;
    double at_s = (double)(uint32_t)record->ut_tv.tv_sec;
    char level = (char)(record->ut_pid & 0xFF);
    if (record->ut_type == BOOT_TIME && !(last && fabs(at_s - last->start_s) < SAME_BOOT_S))
        *LIST_NEW(arena, &wtmp->boots) = (struct wtmp_boot){
            at_s, NAN, NAN, arena_copy(arena, field(record->ut_host, sizeof record->ut_host))};
    else if (record->ut_type == BOOT_TIME) /* the service that writes these was only restarted */
        last->shutdown_s = NAN;
    else if (last && is_login_record(record))
        last->last_session_s = at_s;
    else if (last && record->ut_type == RUN_LVL &&
             (str_is(field(record->ut_user, sizeof record->ut_user), "shutdown") || level == '0' ||
              level == '6'))
        last->shutdown_s = at_s;
}

static void read_file(struct wtmp *wtmp, struct arena *arena, const char *path)
{
    AUTO(close_fd) int fd = open(root_path("%s", path).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return;
    struct utmp records[128];
    size_t count = (size_t)status.st_size / sizeof *records;
    if (count > MAX_RECORDS) /* the previous boot's shutdown may be among the skipped records */
        memset(wtmp, 0, sizeof *wtmp);
    for (size_t next = count - MIN(count, MAX_RECORDS); next < count;) {
        ssize_t got = pread(fd, records, sizeof records, (off_t)(next * sizeof *records));
        if (got < (ssize_t)sizeof *records)
            return;
        for (size_t i = 0; i < (size_t)got / sizeof *records; i++, next++)
            take_record(wtmp, arena, &records[i]);
    }
}

/* The rows are newest first. A soft reboot adds a row, but the same kernel keeps running. */
static struct wtmp read_rows(struct arena *arena, struct str text)
{
    static struct pattern row = {.source =
                                     "(?m)^(?<soft>soft-)?reboot +system boot +(?<kernel>\\S*) +"
                                     "(?<start>" TIME ") +- (?<end>" TIME ")?"};
    struct wtmp newest_first = {0}, wtmp = {0};
    struct wtmp_boot *unfinished = NULL;
    struct match match;
    for (size_t from = 0; pattern_find(&row, text, from, &match); from = match.end) {
        struct wtmp_boot *boot = unfinished ? unfinished : LIST_NEW(arena, &newest_first.boots);
        if (!unfinished)
            *boot = (struct wtmp_boot){NAN, NAN, timestamp_utc_s(match_get(&match, "end")),
                                       arena_copy(arena, match_get(&match, "kernel"))};
        boot->start_s = timestamp_utc_s(match_get(&match, "start"));
        unfinished = match_get(&match, "soft").len ? boot : NULL;
    }
    for (size_t i = newest_first.boots.count; i-- > 0;)
        if (!isnan(newest_first.boots.items[i]->start_s))
            LIST_APPEND(arena, &wtmp.boots, newest_first.boots.items[i]);
    return wtmp;
}

/* Replaces the boots in `wtmp`, if the wtmpdb program lists any. */
static void read_wtmpdb(struct history_reader *reader, struct arena *arena, struct wtmp *wtmp)
{
    const char *argv[] = {"wtmpdb", "last", "-w", "--time-format", "iso", NULL};
    AUTO(helper_abandon) struct helper lister = {0};
    if (!helper_start_program(&lister, argv))
        return;
    helper_receive_all(&lister, reader->journal_deadline_s, MAX_LIST_BYTES);

    struct wtmp listed = read_rows(arena, buf_str(&lister.inbox));
    if (listed.boots.count)
        *wtmp = listed;
    else
        evidence_add_unchecked(reader->evidence, "the boots in wtmpdb",
                               lister.has_gone ? "it lists none" : "it took too long",
                               "wtmpdb last");
}

/* Whether its last boot began at about `start_s`. */
static bool wtmp_has_boot(const struct wtmp *wtmp, double start_s)
{
    size_t count = wtmp->boots.count;
    return count && fabs(wtmp->boots.items[count - 1]->start_s - start_s) <= USUAL_SKEW_S;
}

struct wtmp wtmp_read(struct history_reader *reader, struct arena *arena, double this_boot_s)
{
    struct wtmp wtmp = {0};
    read_file(&wtmp, arena, "/var/log/wtmp.1");
    read_file(&wtmp, arena, "/var/log/wtmp");
    if (!wtmp_has_boot(&wtmp, this_boot_s))
        read_wtmpdb(reader, arena, &wtmp);
    return wtmp;
}

bool wtmp_is_clean_since(const struct wtmp *wtmp, double since_s, double this_boot_s)
{
    struct wtmp_boot *const *boots = wtmp->boots.items;
    size_t count = wtmp->boots.count;
    if (count < 2 || !wtmp_has_boot(wtmp, this_boot_s))
        return false;
    for (size_t i = count - 1; i > 0 && boots[i]->start_s >= since_s; i--)
        if (isnan(boots[i - 1]->shutdown_s))
            return false;
    return true;
}

/* The journal may have deleted the start of a long boot. */
static bool has_lost_its_start(const struct boot *boot, const struct wtmp_boot *own)
{
    return !boot->is_current && isnan(boot->recorded_until_s) &&
           boot->start_s > own->start_s + USUAL_SKEW_S;
}

/* If the clock was set during a boot, two sources may agree on only its start or its end. */
static bool matches_by_start_or_end(const struct boot *boot, const struct wtmp_boot *wanted,
                                    const struct wtmp_boot *next)
{
    double skew_s = fabs(boot->start_s - wanted->start_s);
    double before_next_s = next->start_s - boot_last_seen_s(boot);
    bool has_same_end = fabs(boot_last_seen_s(boot) - wanted->shutdown_s) < SAME_TIME_S ||
                        (before_next_s >= 0 && before_next_s < USUAL_SKEW_S);
    bool was_set_back = next->start_s < wanted->start_s;
    return !boot->is_current &&
           ((was_set_back && skew_s < SAME_TIME_S) || (has_same_end && skew_s < WORST_SKEW_S));
}

/* The clock is least reliable at the start and end of a boot, so compare its middle. */
static bool matches_by_middle(const struct history *history, const struct boot *boot,
                              const struct wtmp_boot *wanted, const struct wtmp_boot *next)
{
    double middle_s =
        (boot->start_s + (boot->is_current ? history->now_s : boot_last_seen_s(boot))) / 2;
    double skew_s = fabs(boot->start_s - wanted->start_s);
    bool is_within = !next || (middle_s < next->start_s && !boot->is_current);
    return is_within && (middle_s >= wanted->start_s || skew_s < SAME_TIME_S || boot->is_current) &&
           (skew_s < (next || boot->is_current ? WORST_SKEW_S : USUAL_SKEW_S) ||
            (next && has_lost_its_start(boot, wanted)));
}

static struct boot *find_boot(const struct history *history, const struct wtmp_boot *wanted,
                              const struct wtmp_boot *next)
{
    struct boot *found = NULL;
    LIST_EACH(boot, history->boots)
        if (boot->id && boot->wtmp == SHUTDOWN_UNKNOWN &&
            (matches_by_middle(history, boot, wanted, next) ||
             (next && matches_by_start_or_end(boot, wanted, next))) &&
            (!found ||
             fabs(boot->start_s - wanted->start_s) < fabs(found->start_s - wanted->start_s)))
            found = boot;
    return found;
}

void wtmp_merge(struct history_reader *reader, const struct wtmp *wtmp)
{
    struct arena *arena = &reader->evidence->arena;
    for (size_t i = wtmp->boots.count - MIN(wtmp->boots.count, HISTORY_MAX_BOOTS / 2);
         i < wtmp->boots.count; i++) {
        const struct wtmp_boot *own = wtmp->boots.items[i];
        bool is_last = i + 1 == wtmp->boots.count;
        const struct wtmp_boot *next = is_last ? NULL : wtmp->boots.items[i + 1];
        struct boot *boot = find_boot(reader->history, own, next);
        if (!boot && (boot = history_boot(reader->history, arena, 0)))
            boot->start_s = own->start_s;
        if (!boot)
            return;
        if (has_lost_its_start(boot, own))
            boot->start_s = own->start_s;
        if (!boot_setting(boot, SETTING_KERNEL))
            boot_set(boot, arena, SETTING_KERNEL, str_of(own->kernel));
        boot->logged_until_s =
            fmax(boot->logged_until_s, fmax(own->last_session_s, own->shutdown_s));
        if (!isnan(own->shutdown_s))
            boot->wtmp = SHUTDOWN_LOGGED;
        else if (!is_last)
            boot->wtmp = SHUTDOWN_MISSING;
    }
}
