#include "cli/crash_notification.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "cli/live_report.h"
#include "cli/notify_setting.h"
#include "diagnose/diagnose.h"
#include "os/fd.h"
#include "os/safe_fs.h"

#define NOTIFIED_FILE "notified"

struct crash {
    const char *box_dir;
    char boot[32];
};

static int open_box(const struct crash *crash)
{
    return open(crash->box_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void on_delivered(void *context, enum notify_event event)
{
    const struct crash *crash = context;
    if (event != NOTIFY_CRASH)
        return;
    AUTO(close_fd) int dir_fd = open_box(crash);
    struct error error;
    /* Not durable: this is the sampling thread, and after a power cut there is a newer crash. */
    if (safe_replace(dir_fd, NOTIFIED_FILE, str_of(crash->boot), (struct file_options){0644},
                     &error) < 0)
        cli_print_error("the notification of the crash may be sent again: %s", error.text);
}

static bool was_delivered(const struct crash *crash)
{
    AUTO(close_fd) int dir_fd = open_box(crash);
    AUTO(buf_free) struct buf buf = {0};
    return str_is(fd_read_text(safe_open_regular(dir_fd, NOTIFIED_FILE), &buf), crash->boot);
}

void crash_notification_start(const struct settings *settings, const char *box_dir,
                              struct notifier *notifier)
{
    static struct crash crash;
    crash.box_dir = box_dir;
    *notifier = notify_setting_notifier(settings->notify);
    notifier->on_delivered = on_delivered;
    notifier->context = &crash;

    AUTO(evidence_free) struct evidence evidence = {0};
    struct timeline *timeline;
    if (!settings->notify.url || !live_report_find_stop(settings, NULL, &evidence, &timeline))
        return;
    const struct history *history = evidence.history;
    const struct boot *boot = history->focus.boot;
    /* A boot that only wtmp knows has no id. */
    snprintf(crash.boot, sizeof crash.boot, "%016" PRIx64,
             boot->id ? boot->id : (uint64_t)fmax(boot->start_s, 0));
    if (history_boot_offset(history, boot) != -1 ||
        history_has_note_after(history, &history->focus) || was_delivered(&crash))
        return;

    AUTO(report_free) struct report report = {0};
    diagnose(&evidence, &report);
    const struct run *cut_off =
        LIST_FIND_LAST(run, history->runs.runs, run->started.boot == boot->id && !run->has_ended);
    if (cut_off)
        report.run_id = run_id(cut_off, &report.arena);
    notifier_send(notifier, NOTIFY_CRASH, &report);
}
