#include "run/supervisor/supervisor.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "blackbox/run_records.h"
#include "collect/host/process_details.h"
#include "os/helper_child.h"
#include "os/this_host.h"
#include "recorder/sampling_loop.h"
#include "run/job/stacks.h"
#include "run/relay/signal_dedup.h"
#include "run/supervisor/run_saver.h"
#include "run/supervisor/supervisor_internal.h"

#define LAST_OUTPUT_BYTES (48 * KIB)
#define LAST_OUTPUT_OF_SUCCESS_BYTES (2 * KIB)
#define STEPS_OUTPUT_BYTES (32 * KIB)
/* The wait for a slow disk to save the record: before the relay exits, and after. */
#define FLUSH_TIMEOUT_S 10.0
#define LAST_FLUSH_TIMEOUT_S 120.0
/* A short job can end before its environment has been read. */
#define SETUP_TIMEOUT_S 3.0

struct evidence *supervisor_evidence(const struct supervisor *supervisor)
{
    return alerts_evidence(sampling_loop_alerts(supervisor->loop));
}

double supervisor_run_age_s(const struct supervisor *supervisor)
{
    return host_time_now().uptime_s - supervisor->run.started.uptime_s;
}

void supervisor_print(struct supervisor *supervisor, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(free_pointer) char *text = must_format(format, args);
    va_end(args);
    AUTO(buf_free) struct buf line = {0};
    buf_puts(&line, "gpuwhy: ");
    utf8_add_printable(&line, str_of(text));
    buf_putc(&line, '\n');
    message_send(supervisor->socket_fd, MESSAGE_PRINT, buf_str(&line), -1);
}

void supervisor_report(struct supervisor *supervisor, struct report *report)
{
    AUTO(buf_free) struct buf text = {0};
    struct error error;
    if (supervisor->runs_fd >= 0 &&
        (supervisor->run.has_ended || report_reaches(report, SEVERITY_FAULT)))
        report->run_id = run_id(&supervisor->run, &report->arena);
    report->secrets = &supervisor->secrets;
    if (user_command_start(&supervisor->on_finding, report, &error) < 0)
        supervisor_print(supervisor, "--on-finding was not run: %s", error.text);
    announce_finding(supervisor, report);
    supervisor->options->format_report(supervisor->options->context, report, &text);
    message_send(supervisor->socket_fd, MESSAGE_PRINT, buf_str(&text), -1);
}

void supervisor_set_verdict(struct supervisor *supervisor, const struct finding *finding)
{
    supervisor->run.verdict = finding->id;
    supervisor->run.title =
        secrets_mask(&supervisor->secrets, str_of(finding->title), &supervisor->arena);
}

/* The last lines that fit in `max_bytes`. Of a progress bar, only the last state is kept. */
static void add_last_lines(struct str output, size_t max_bytes, struct buf *out)
{
    AUTO(buf_free) struct buf lines = {0};
    for (struct str rest = str_skip(output, output.len - MIN(output.len, 16 * max_bytes));
         rest.len;) {
        struct str line = str_split(&rest, '\n');
        while (str_ends(line, "\r"))
            line.len--;
        const char *redrawn = memrchr(line.ptr, '\r', line.len);
        for (size_t i = redrawn ? (size_t)(redrawn - line.ptr) + 1 : 0; i < line.len; i++)
            buf_putc(&lines, line.ptr[i] ? line.ptr[i] : ' ');
        buf_putc(&lines, '\n');
    }
    struct str kept = str_skip(buf_str(&lines), lines.len - MIN(lines.len, max_bytes));
    if (kept.len < lines.len && memchr(kept.ptr, '\n', kept.len - 1))
        str_split(&kept, '\n');
    buf_add(out, kept);
}

void supervisor_save(struct supervisor *supervisor, size_t output_bytes)
{
    AUTO(buf_free) struct buf tail = {0};
    supervisor->saved_bytes = supervisor->read_bytes;
    supervisor->saved_s = clock_monotonic_s();
    supervisor->output.len = 0;
    add_last_lines(relay_shared_tail(supervisor->shared, 16 * output_bytes, &tail), output_bytes,
                   &supervisor->output);
    AUTO(arena_free) struct arena scratch = {0};
    const char *masked = secrets_mask(&supervisor->secrets, buf_str(&supervisor->output), &scratch);
    supervisor->output.len = 0;
    buf_puts(&supervisor->output, masked);
    buf_putc(&supervisor->output, '\0');
    supervisor->run.output = supervisor->output.ptr;
    if (!supervisor->run.has_ended)
        supervisor->run.duration_s = supervisor_run_age_s(supervisor);
    run_saver_save(supervisor->saver, &supervisor->run);
}

bool supervisor_read_setup(struct supervisor *supervisor, double timeout_s)
{
    bool has_new = job_setup_receive(&supervisor->setup, timeout_s);
    supervisor->run.setup = buf_str(&supervisor->setup.parts);
    return has_new;
}

void supervisor_read_progress(struct supervisor *supervisor)
{
    AUTO(buf_free) struct buf tail = {0};
    AUTO(arena_free) struct arena scratch = {0};
    uint64_t bytes = relay_shared_output_bytes(supervisor->shared);
    if (bytes == supervisor->read_bytes)
        return;
    /* Old output is read again, because a line may have started there. */
    job_progress_read(&supervisor->steps,
                      relay_shared_tail(supervisor->shared, STEPS_OUTPUT_BYTES, &tail));
    supervisor->read_bytes = bytes;
    const char *progress = job_progress_format(&supervisor->steps, &scratch);
    STR_COPY(supervisor->progress, str_of(progress ? progress : ""));
    supervisor->run.progress = progress ? supervisor->progress : NULL;
}

void supervisor_scan(struct supervisor *supervisor)
{
    process_tree_scan(&supervisor->tree);
    supervisor->job.pid = supervisor->shared->job_pid;
    supervisor->job.seen_pids = supervisor->tree.seen_pids;
    run_add_held_gpus(&supervisor->run, &supervisor->job, supervisor_evidence(supervisor),
                      &supervisor->arena);
}

static void on_trouble(void *supervisor, const char *trouble)
{
    supervisor_print(supervisor, "the black box: %s; still trying", trouble);
}

static void on_message(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    static struct message message;
    struct supervisor *supervisor = context;
    message_receive(fd, &message);
    supervisor->run.status =
        message.kind == MESSAGE_ENDED ? str_int(str_of(message.text), 0) : RUN_STATUS_UNKNOWN;
    supervisor->run.duration_s = supervisor_run_age_s(supervisor);
    event_base_loopbreak(sampling_loop_base(supervisor->loop));
}

static void on_probe_message(evutil_socket_t fd, short what, void *supervisor)
{
    (void)fd, (void)what;
    probe_inbox_receive(supervisor);
}

static void supervise_job(struct supervisor *supervisor)
{
    struct event *relay = event_new(sampling_loop_base(supervisor->loop), supervisor->socket_fd,
                                    EV_READ, on_message, supervisor);
    struct event *probes = event_new(sampling_loop_base(supervisor->loop), supervisor->probes_fd,
                                     EV_READ | EV_PERSIST, on_probe_message, supervisor);
    event_add(relay, NULL);
    event_add(probes, NULL);
    supervisor->hang.progress_s = supervisor->hang.checked_s = clock_monotonic_s();
    supervisor_evidence(supervisor)->job = &supervisor->job;
    supervisor_try_recording(supervisor);
    profiler_start(&supervisor->speed.profiler, sampling_loop_base(supervisor->loop), false);
    sampling_loop_run(supervisor->loop);
    profiler_free(&supervisor->speed.profiler);
    event_free(relay);
    event_free(probes);
    probe_inbox_receive(supervisor);
    close_fd(&supervisor->probes_fd); /* so that a surviving process does not wait to send */
    supervisor->probes_fd = -1;
}

static void release_relay(struct supervisor *supervisor)
{
    struct error error;
    if (run_saver_flush(supervisor->saver, FLUSH_TIMEOUT_S, &error) < 0)
        supervisor_print(supervisor, "the record of this run was not saved: %s", error.text);
    message_send(supervisor->socket_fd, MESSAGE_DONE, STR_EMPTY, -1);
    close_fd(&supervisor->socket_fd);
    supervisor->socket_fd = -1;
    supervisor->tree.root = 0; /* its pid may soon be another's */
}

static void end_record(struct supervisor *supervisor)
{
    supervisor->run.has_ended = true;
    supervisor_save(supervisor,
                    supervisor->run.status > 0 ? LAST_OUTPUT_BYTES : LAST_OUTPUT_OF_SUCCESS_BYTES);
}

/* The lease and the recording continue while processes of the job still run. */
static void supervise_survivors(struct supervisor *supervisor)
{
    supervisor->has_only_survivors = true;
    supervisor_evidence(supervisor)->job = NULL;
    release_relay(supervisor);
    sampling_loop_run(supervisor->loop);
    if (supervisor->run.has_ended)
        return;
    supervisor_read_progress(supervisor);
    supervisor->run.duration_s = supervisor_run_age_s(supervisor);
}

static void share_end(const struct supervisor *supervisor)
{
    struct attempt_end *end = &supervisor->shared->end;
    STR_COPY(end->verdict, str_or_empty(supervisor->run.verdict));
    LIST_EACH(gpu, supervisor->run.gpus)
        if (end->gpu_count < COUNT_OF(end->gpus))
            end->gpus[end->gpu_count++] = *gpu;
    LIST_EACH(process, supervisor->tree.processes)
        if (!process->is_daemon && end->survivor_count < COUNT_OF(end->survivors))
            end->survivors[end->survivor_count++] =
                (typeof(*end->survivors)){process->base.pid, process->base.start_ticks};
}

static void finish_job(struct supervisor *supervisor)
{
    struct run *run = &supervisor->run;
    supervisor->job_has_exited = run->status != RUN_STATUS_UNKNOWN;
    guard_watch_finish(supervisor);
    supervisor_read_progress(supervisor);
    supervisor_read_setup(supervisor, SETUP_TIMEOUT_S);
    if (run->status == RUN_STATUS_UNKNOWN) { /* the relay was killed, and the job may live on */
        supervisor->tree.root = 0;
        process_tree_adopt(&supervisor->tree, supervisor->shared->job_pid);
    }
    supervisor_scan(supervisor);
    checkpoint_signal_finish(supervisor);

    if (run->status > 0 || run->guard_stop.cause ||
        (run->status == 0 && supervisor->shared->end.was_stopped)) {
        if (supervisor->shared->end.is_diverged)
            nan_watch_finish(supervisor);
        else
            job_exit_explain(supervisor);
        end_record(supervisor);
        job_kill_leftovers(supervisor);
    } else if (run->status == 0) {
        nan_watch_finish(supervisor);
        job_exit_warn(supervisor);
    }
    share_end(supervisor);
    if (supervisor->job_has_exited)
        announce_finish(supervisor);
    struct error error;
    if (user_command_reap(&supervisor->on_finding, USER_COMMAND_EXIT_WAIT_S, &error) < 0)
        supervisor_print(supervisor, "--on-finding failed: %s", error.text);
    if (job_report_survivors(supervisor))
        supervise_survivors(supervisor);
    if (!run->has_ended)
        end_record(supervisor);
    if (!supervisor->has_announced_end)
        announce_finish(supervisor);
}

void supervisor_run(void *options, struct relay_shared *shared, int socket_fd)
{
    /* Static, because a thread that is stuck on a disk may still use it at exit. */
    static struct supervisor supervisor;
    supervisor = (struct supervisor){
        {&supervisor.run, .resources = supervisor.resources, .ram_share = &supervisor.shares.ram},
        options,
        shared,
        socket_fd,
        .runs_fd = -1,
        .stacks_fd = -1,
        .probes_fd = -1,
        .tree = {shared->relay_pid, getpid()},
        .oom_kill_s = -INFINITY};
    supervisor.on_finding.text = supervisor.options->on_finding;
    prctl(PR_SET_NAME, HELPER_NAME_PREFIX "supervisor");
    signal(SIGXFSZ, SIG_IGN);
    signal_dedup_listen(shared, false);
    guard_watch_start(&supervisor);
    announce_start(&supervisor);
    if (!job_start_prepare(&supervisor)) {
        announce_not_started(&supervisor);
        return;
    }
    signal_dedup_listen(shared, true);

    const struct collect_options *collect = &supervisor.options->lease.collect;
    supervisor.loop = sampling_loop_new(&(struct sampling_loop_options){
        collect->timeout_s, collect->supply_w, supervisor_on_finding, supervisor_on_tick,
        on_trouble, &supervisor});
    if (!supervisor.loop)
        return;
    supervise_job(&supervisor);
    finish_job(&supervisor);

    local_hook_remove_files(&supervisor);
    kernel_probe_remove_files(&supervisor);
    lease_end(&supervisor.lease);
    close_fd(&supervisor.stacks_fd);
    run_unlock(supervisor.runs_fd, supervisor.name);
    helper_abandon(&supervisor.hang.stacks.helper);
    sampling_loop_end(supervisor.loop, STOP_REASON_INTERRUPTED, &(struct error){0});
    release_relay(&supervisor);
    run_saver_flush(supervisor.saver, LAST_FLUSH_TIMEOUT_S, &(struct error){0});
    if (supervisor.runs_fd >= 0)
        runs_prune(supervisor.options->box.dir);
}

void supervisor_serve(char **args)
{
    if (args[0] && strcmp(args[0], PROCESS_TREE_HELPER) == 0)
        child_main(args[0], process_details_serve, args + 1);
    if (args[0] && strcmp(args[0], SETUP_HELPER) == 0)
        child_main(args[0], job_setup_serve, args + 1);
    if (args[0] && strcmp(args[0], STACKS_HELPER) == 0)
        child_main(args[0], stacks_serve, args + 1);
}
