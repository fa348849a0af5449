#include "recorder/sampling_loop.h"

#include "base/clock.h"
#include "base/rate_limit.h"
#include "collect/sampler/sampler.h"
#include "os/own_memory.h"
#include "os/this_host.h"
#include "recorder/writer_thread.h"

#define STALLED_S 60
#define SLOW_SYNC_S 0.5
/* An early sample waits this long, for the other GPUs and for the rest of a kernel report. */
#define EARLY_SAMPLE_DELAY_S 0.005
/* Between two reads of the kernel log, in case it is flooded. */
#define KERNEL_DELAY_S 0.02

struct sampling_loop {
    struct sampling_loop_options options;
    struct event_base *base;
    struct event *tick, *early_sample, *kernel, *kernel_delay, *step_signal, *fault_signal;
    struct sampler *sampler;             /* from the first run on */
    struct writer_thread *writer_thread; /* NULL while it does not record */
    struct alerts *alerts;
    struct boot_time now;
    double known_until_s;
    struct rate_limit steps, faults, error_messages;
};

static void take_entry(void *context, struct entry *entry)
{
    struct sampling_loop *loop = context;
    loop->now = entry->at;
    if (loop->writer_thread)
        writer_thread_add(loop->writer_thread, entry);
    alerts_take(loop->alerts, entry);
    if (loop->options.tap.take)
        sink_give(loop->options.tap, entry);
}

static struct sink sink_of(struct sampling_loop *loop)
{
    return (struct sink){take_entry, loop};
}

static void on_alert(void *context, struct report *report, bool is_private)
{
    struct sampling_loop *loop = context;
    const struct finding *finding = report->findings.items[0];
    SINK_SEND_AS(sink_of(loop), is_private, loop->now, finding_entry, .id = str_of(finding->id),
                 .severity = (int)finding->severity, .title = str_or_empty(finding->title));
    if (loop->writer_thread)
        writer_thread_commit(loop->writer_thread);
    if (loop->options.on_finding)
        loop->options.on_finding(loop->options.context, report);
}

static void record_write_errors(struct sampling_loop *loop)
{
    struct writer_errors errors = writer_thread_errors(loop->writer_thread);
    if (errors.slowest_s > SLOW_SYNC_S)
        SINK_SEND(sink_of(loop), loop->now, short_gap_entry, .kind = GAP_SLOW_SYNC,
                  .seconds = errors.slowest_s);
    if (errors.has_dropped)
        SINK_SEND(sink_of(loop), loop->now, gap_entry, .kind = GAP_DROPPED, .seconds = NAN,
                  .text = str_of("readings, while the disk was not responding"));
    if (errors.error.text[0])
        SINK_SEND(sink_of(loop), loop->now, gap_entry, .kind = GAP_DISK_ERROR, .seconds = NAN,
                  .text = str_of(errors.error.text));
    else if (errors.slowest_s > STALLED_S)
        fail(&errors.error, "its disk or file server is not responding");
    if (errors.error.text[0] && loop->options.on_trouble &&
        rate_limit_allow(&loop->error_messages, clock_monotonic_s()))
        loop->options.on_trouble(loop->options.context, errors.error.text);
}

void sampling_loop_sample(struct sampling_loop *loop)
{
    loop->now = sampler_sample(loop->sampler);
    if (loop->writer_thread) {
        record_write_errors(loop);
        writer_thread_commit(loop->writer_thread);
    }
    if (loop->kernel && sampler_kernel_fd(loop->sampler) < 0)
        event_del(loop->kernel);
}

static void on_tick(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct sampling_loop *loop = context;
    sampling_loop_sample(loop);
    loop->options.on_tick(loop->options.context, loop->now);
    alerts_review(loop->alerts);

    double now_s = clock_monotonic_s();
    event_loop_schedule(loop->tick, floor(now_s) + 1 + SAMPLER_READY_S - now_s);
}

static void on_early_sample(evutil_socket_t unused, short what, void *loop)
{
    (void)unused, (void)what;
    sampling_loop_sample(loop);
}

static void sample_early(struct sampling_loop *loop, struct rate_limit *limit)
{
    if (!evtimer_pending(loop->early_sample, NULL) && rate_limit_allow(limit, clock_monotonic_s()))
        event_loop_schedule(loop->early_sample, EARLY_SAMPLE_DELAY_S);
}

static void on_kernel(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct sampling_loop *loop = context;
    if (sampler_read_kernel(loop->sampler))
        sample_early(loop, &loop->faults);
    event_loop_schedule(loop->kernel_delay, KERNEL_DELAY_S);
}

static void on_kernel_delay(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct sampling_loop *loop = context;
    if (sampler_kernel_fd(loop->sampler) >= 0)
        event_add(loop->kernel, NULL);
}

static void on_helper_signal(evutil_socket_t number, short what, void *context)
{
    (void)what;
    struct sampling_loop *loop = context;
    sample_early(loop, number == SAMPLER_STEP_SIGNAL ? &loop->steps : &loop->faults);
}

struct sampling_loop *sampling_loop_new(const struct sampling_loop_options *options)
{
    struct event_base *base = event_loop_new();
    if (!base)
        return NULL;
    struct sampling_loop *loop = must_calloc(sizeof *loop);
    *loop = (struct sampling_loop){
        .options = *options,
        .base = base,
        .tick = evtimer_new(base, on_tick, loop),
        .early_sample = evtimer_new(base, on_early_sample, loop),
        .kernel_delay = evtimer_new(base, on_kernel_delay, loop),
        .step_signal = evsignal_new(base, SAMPLER_STEP_SIGNAL, on_helper_signal, loop),
        .fault_signal = evsignal_new(base, SAMPLER_FAULT_SIGNAL, on_helper_signal, loop),
        .alerts = alerts_new(on_alert, loop),
        .steps = {.burst = 6, .every_s = 30},
        .faults = {.burst = 12, .every_s = 30},
        .error_messages = {.burst = 1, .every_s = 3600},
        .known_until_s = host_time_now().uptime_s,
    };
    /* libevent restores this when the events are freed. The helper may still send a signal then. */
    static const int ignored[] = {SIGPIPE, SIGXFSZ, SAMPLER_STEP_SIGNAL, SAMPLER_FAULT_SIGNAL};
    ARRAY_EACH(number, ignored)
        signal(*number, SIG_IGN);
    event_add(loop->step_signal, NULL);
    event_add(loop->fault_signal, NULL);
    return loop;
}

int sampling_loop_record(struct sampling_loop *loop, struct writer *writer, struct error *error)
{
    struct boot_time now = host_time_now();
    const struct boot_time *recorded = &writer->box.rings[RING_RECENT].newest.at;
    loop->known_until_s = recorded->boot == now.boot ? recorded->uptime_s : 0;
    loop->writer_thread = writer_thread_start(writer, now);
    if (!loop->writer_thread) {
        writer_close(writer);
        return fail(error, "cannot start a thread");
    }
    oom_score_set("-900");
    memory_lock();
    if (loop->sampler)
        sampler_restart_stream(loop->sampler);
    return 0;
}

void sampling_loop_run(struct sampling_loop *loop)
{
    if (!loop->sampler) {
        struct sampler_options options = {.timeout_s = loop->options.timeout_s,
                                          .supply_w = loop->options.supply_w,
                                          .known_until_s = loop->known_until_s,
                                          .is_low_rate = !loop->writer_thread &&
                                                         !loop->options.needs_full_rate};
        loop->sampler = sampler_start(&options, sink_of(loop));
        loop->kernel =
            event_new(loop->base, sampler_kernel_fd(loop->sampler), EV_READ, on_kernel, loop);
        event_loop_schedule(loop->kernel_delay, 0);
        event_loop_schedule(loop->tick, 0);
    }
    event_base_dispatch(loop->base);
}

static void on_time_up(evutil_socket_t unused, short what, void *base)
{
    (void)unused, (void)what;
    event_base_loopbreak(base);
}

void sampling_loop_run_for(struct sampling_loop *loop, double seconds)
{
    struct event *timer = evtimer_new(loop->base, on_time_up, loop->base);
    event_loop_schedule(timer, seconds);
    sampling_loop_run(loop);
    event_free(timer);
}

struct event_base *sampling_loop_base(struct sampling_loop *loop)
{
    return loop->base;
}

struct alerts *sampling_loop_alerts(struct sampling_loop *loop)
{
    return loop->alerts;
}

int sampling_loop_end(struct sampling_loop *loop, enum stop_reason stop_reason, struct error *error)
{
    if (loop->sampler)
        sampler_stop(loop->sampler, stop_reason);
    struct event *events[] = {loop->tick,         loop->early_sample, loop->kernel,
                              loop->kernel_delay, loop->step_signal,  loop->fault_signal};
    ARRAY_EACH(event, events)
        if (*event)
            event_free(*event);
    event_base_free(loop->base);
    alerts_free(&loop->alerts);

    bool is_synced = !loop->writer_thread || writer_thread_stop(loop->writer_thread);
    free(loop);
    return is_synced
               ? 0
               : fail(error, "the last entries could not be written: the disk is not responding");
}

enum stop_reason stop_reason_of_signal(int number)
{
    if (number == SIGTERM)
        return STOP_REASON_TERMINATED;
    return number == SIGHUP ? STOP_REASON_HUNG_UP : STOP_REASON_INTERRUPTED;
}
