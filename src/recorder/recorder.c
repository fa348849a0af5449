#include "recorder/recorder.h"

#include <signal.h>

#include "base/clock.h"
#include "recorder/heartbeat_sender.h"
#include "recorder/sampling_loop.h"
#include "recorder/user_command.h"
#include "render/phrases.h"

struct recorder {
    const struct recorder_options *options;
    struct sampling_loop *loop;
    struct user_command on_finding;
    enum stop_reason stop_reason;
    struct heartbeat_sender *heartbeats; /* or NULL */
    struct event *send;                  /* NULL unless the loop is to send them */
};

static void on_send(evutil_socket_t unused, short what, void *heartbeats)
{
    (void)unused, (void)what;
    heartbeat_sender_flush(heartbeats);
}

/* The entries are sent when the loop has finished with them, and has passed them to the writer. */
static void on_entry(void *context, struct entry *entry)
{
    struct recorder *recorder = context;
    if (recorder->options->subscriber.tap.take)
        sink_give(recorder->options->subscriber.tap, entry);
    if (recorder->heartbeats)
        heartbeat_sender_add(recorder->heartbeats, entry);
    if (recorder->send)
        event_active(recorder->send, 0, 0);
}

static void on_finding(void *context, struct report *report)
{
    struct recorder *recorder = context;
    const struct finding *finding = report->findings.items[0];
    struct error error;
    recorder->options->log("%s %s [%s]", phrase_severity(finding->severity), finding->title,
                           finding->id);
    if (user_command_start(&recorder->on_finding, report, &error) < 0)
        recorder->options->log("--on-finding was not run: %s", error.text);
    if (finding_is_worth_notifying(finding))
        notifier_send(recorder->options->notifier, NOTIFY_FINDING, report);
}

static void on_tick(void *context, struct boot_time now)
{
    (void)now;
    struct recorder *recorder = context;
    struct error error;
    if (user_command_reap(&recorder->on_finding, 0, &error) < 0)
        recorder->options->log("--on-finding failed: %s", error.text);
    notifier_poll(recorder->options->notifier);
    const struct subscriber *subscriber = &recorder->options->subscriber;
    if (subscriber->on_tick)
        subscriber->on_tick(subscriber->context, sampling_loop_alerts(recorder->loop));
}

static void on_trouble(void *context, const char *trouble)
{
    ((struct recorder *)context)->options->log("the black box: %s; still trying", trouble);
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    (void)what;
    struct recorder *recorder = context;
    recorder->stop_reason = stop_reason_of_signal(number);
    event_base_loopbreak(sampling_loop_base(recorder->loop));
}

int recorder_run(struct writer *writer, const struct recorder_options *options, struct error *error)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGQUIT, SIGHUP};
    struct recorder recorder = {.options = options, .on_finding.text = options->on_finding};
    recorder.loop =
        sampling_loop_new(&(struct sampling_loop_options){.timeout_s = options->timeout_s,
                                                          .supply_w = options->supply_w,
                                                          .on_finding = on_finding,
                                                          .on_tick = on_tick,
                                                          .on_trouble = on_trouble,
                                                          .context = &recorder,
                                                          .tap = {on_entry, &recorder}});
    if (!recorder.loop)
        return fail(error, "cannot start: too many open files");
    if (options->witness) {
        recorder.heartbeats = heartbeat_sender_new(options->witness, options->log);
        recorder.send =
            event_new(sampling_loop_base(recorder.loop), -1, 0, on_send, recorder.heartbeats);
    }

    /* Afterwards they are ignored, so that a second one cannot interrupt the last sync. */
    struct event *events[COUNT_OF(signals)];
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        events[i] =
            evsignal_new(sampling_loop_base(recorder.loop), signals[i], on_signal, &recorder);
        bool is_under_nohup = signal(signals[i], SIG_IGN) == SIG_IGN && signals[i] == SIGHUP;
        if (!is_under_nohup)
            event_add(events[i], NULL);
    }
    int result = sampling_loop_record(recorder.loop, writer, error);
    if (result == 0)
        sampling_loop_run(recorder.loop);
    ARRAY_EACH(event, events)
        event_free(*event);
    if (recorder.send)
        event_free(recorder.send);
    recorder.send = NULL;
    result |= sampling_loop_end(recorder.loop, recorder.stop_reason, error);
    heartbeat_sender_free(&recorder.heartbeats);
    notifier_finish(options->notifier, clock_deadline_s(USER_COMMAND_EXIT_WAIT_S));
    struct error command_error;
    if (user_command_reap(&recorder.on_finding, USER_COMMAND_EXIT_WAIT_S, &command_error) < 0)
        options->log("--on-finding failed: %s", command_error.text);
    return result;
}
