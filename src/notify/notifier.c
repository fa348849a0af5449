#include "notify/notifier.h"

#include <fcntl.h>

#include "notify/sender.h"
#include "os/fd.h"
#include "os/spawn.h"
#include "os/this_host.h"

bool finding_is_worth_notifying(const struct finding *finding)
{
    static const enum finding_id ruin_a_job[] = {
        FINDING_JOB_HANG,      FINDING_JOB_COLLECTIVE_MISMATCH, FINDING_JOB_NAN_LOSS,
        FINDING_JOB_GPU_LEAK,  FINDING_JOB_HOST_LEAK,           FINDING_HOST_OOM,
        FINDING_HOST_DISK_FULL};
    bool is_grave =
        finding->severity == SEVERITY_FAULT || finding->endangers_job || finding->is_forecast;
    ARRAY_EACH(id, ruin_a_job)
        is_grave |= finding_is(finding, *id);
    return is_grave;
}

static void say_failed(const struct notifier *notifier, const char *reason)
{
    AUTO(arena_free) struct arena scratch = {0};
    notifier->say(notifier->context,
                  arena_printf(&scratch, "a notification was not delivered: %s", reason));
}

/* The last slot is kept for the end of a run, so that many warnings cannot displace it. */
static struct delivery *free_slot(struct notifier *notifier, enum notify_event event)
{
    size_t count = event == NOTIFY_END ? NOTIFIER_MAX_SENDING : NOTIFIER_MAX_SENDING - 1;
    for (size_t i = 0; i < count; i++)
        if (!notifier->deliveries[i].pid)
            return &notifier->deliveries[i];
    return NULL;
}

static void deliver(struct notifier *notifier, const struct notification *notification)
{
    struct delivery *delivery = free_slot(notifier, notification->event);
    if (!delivery) {
        say_failed(notifier, "too many earlier ones are still being tried");
        return;
    }
    AUTO(arena_free) struct arena scratch = {0};
    struct http_post post = render_notification(notification, notifier->target.service, &scratch);
    struct error error;
    int reasons_fd = -1;
    pid_t pid = sender_start(notifier->target.url, &post, &reasons_fd, &error);
    if (pid < 0) {
        say_failed(notifier, error.text);
        return;
    }
    fcntl(reasons_fd, F_SETFL, O_NONBLOCK);
    *delivery = (struct delivery){pid, notification->event, reasons_fd, {"there was no answer"}};
}

void notifier_send(struct notifier *notifier, enum notify_event event, struct report *report)
{
    if (!notifier->target.url)
        return;
    host_add_own_names(report);
    deliver(notifier, &(struct notification){event, host_name(&report->arena), report});
}

void notifier_send_silence(struct notifier *notifier, const char *host, const char *headline)
{
    static const struct report empty;
    if (notifier->target.url)
        deliver(notifier, &(struct notification){NOTIFY_SILENCE, host, &empty, headline});
}

/* Frees the slot if the sender exits by the deadline. */
static void reap(const struct notifier *notifier, struct delivery *delivery, double deadline_s)
{
    int status = 0;
    bool has_exited = spawn_wait(delivery->pid, deadline_s, &status);
    AUTO(buf_free) struct buf reasons = {0};
    fd_read(delivery->reasons_fd, &reasons, 64 * KIB);
    for (struct str lines = buf_str(&reasons); lines.len;)
        STR_COPY(delivery->last_failure.text, str_split(&lines, '\n'));
    if (!has_exited)
        return;
    delivery->pid = 0;
    close_fd(&delivery->reasons_fd);
    if (status != 0)
        say_failed(notifier, delivery->last_failure.text);
    else if (notifier->on_delivered)
        notifier->on_delivered(notifier->context, delivery->event);
}

void notifier_poll(struct notifier *notifier)
{
    ARRAY_EACH(delivery, notifier->deliveries)
        if (delivery->pid)
            reap(notifier, delivery, 0);
}

void notifier_finish(struct notifier *notifier, double deadline_s)
{
    AUTO(arena_free) struct arena scratch = {0};
    ARRAY_EACH(delivery, notifier->deliveries) {
        if (delivery->pid)
            reap(notifier, delivery, deadline_s);
        if (!delivery->pid)
            continue;
        notifier->say(notifier->context,
                      arena_printf(&scratch,
                                   "a notification has not been delivered yet: %s; still trying "
                                   "in the background",
                                   delivery->last_failure.text));
        delivery->pid = 0;
        close_fd(&delivery->reasons_fd);
    }
}
