/* What the supervisor does each second while the job runs, and which findings it reports then. */
#include <unistd.h>

#include "base/clock.h"
#include "os/paths.h"
#include "os/sysroot.h"
#include "recorder/sampling_loop.h"
#include "run/supervisor/disk_watch.h"
#include "run/supervisor/supervisor_internal.h"

#define SAVE_EVERY_S 3.0
#define SAVE_ANYWAY_S 60.0
#define SAVE_PACE_S 10.0
#define RUNNING_OUTPUT_BYTES (2 * KIB)

/* For this long, findings that were reported before the job started are not repeated. */
#define FIRST_TICKS 30

void supervisor_try_recording(struct supervisor *supervisor)
{
    const struct supervisor_options *options = supervisor->options;
    AUTO(arena_free) struct arena scratch = {0};
    if (supervisor->is_recording || supervisor->cannot_record ||
        (!options->box_was_named && geteuid() != 0 &&
         box_is_being_written(root_path("%s", path_of_box(&scratch, true)).text)))
        return;
    struct error error;
    int result = writer_open(&supervisor->writer, &options->box, &error);
    supervisor->is_recording =
        result == 0 && sampling_loop_record(supervisor->loop, &supervisor->writer, &error) == 0;
    supervisor->cannot_record = !supervisor->is_recording && result != BOX_BUSY;
    if (supervisor->cannot_record)
        supervisor_print(supervisor, "the black box is not being recorded: %s", error.text);
}

void supervisor_measure_ram(struct supervisor *supervisor)
{
    struct ram ram = collect_ram();
    struct resource *resource = &supervisor->resources[RESOURCE_RAM];
    if (ram.oom_kills > supervisor->oom_kills)
        supervisor->oom_kill_s = clock_monotonic_s();
    supervisor->oom_kills = ram.oom_kills;
    if (supervisor->ticks && ram.used_mib >= 0) {
        series_add(&resource->used_mib, supervisor->now.uptime_s, ram.used_mib);
        resource->total_mib = ram.total_mib;
        shares_measure_ram(&supervisor->shares, &supervisor->tree, supervisor_evidence(supervisor),
                           ram.used_mib, supervisor->now.uptime_s);
    }
}

void supervisor_on_tick(void *context, struct boot_time now)
{
    struct supervisor *supervisor = context;
    double now_s = clock_monotonic_s();
    supervisor->now = now;
    /* The first tick read the kernel's old messages. The job's own must not be merged into them. */
    if (++supervisor->ticks == 2)
        evidence_forget_events(supervisor_evidence(supervisor), supervisor->run.started.uptime_s);
    if (supervisor->ticks_to_wait && --supervisor->ticks_to_wait == 0)
        event_base_loopbreak(sampling_loop_base(supervisor->loop));
    struct error error;
    if (user_command_reap(&supervisor->on_finding, 0, &error) < 0)
        supervisor_print(supervisor, "--on-finding failed: %s", error.text);
    notifier_poll(&supervisor->notifier);
    if (supervisor->has_only_survivors) {
        supervisor_scan(supervisor);
        if (!process_tree_is_alive(&supervisor->tree))
            event_base_loopbreak(sampling_loop_base(supervisor->loop));
    }
    if (supervisor->has_failed)
        return;

    supervisor_try_recording(supervisor);
    supervisor_read_progress(supervisor);
    double silent_s = supervisor->run.pace.steps > 0 ? SAVE_PACE_S : SAVE_ANYWAY_S;
    if (supervisor_read_setup(supervisor, 0) ||
        now_s - supervisor->saved_s >
            (supervisor->read_bytes != supervisor->saved_bytes ? SAVE_EVERY_S : silent_s))
        supervisor_save(supervisor, RUNNING_OUTPUT_BYTES);
    if (supervisor->has_only_survivors)
        return;

    supervisor_measure_ram(supervisor);
    shares_measure_gpus(&supervisor->shares, &supervisor->job, supervisor_evidence(supervisor),
                        now.uptime_s, &supervisor->arena);
    if (supervisor->probes_fd >= 0)
        growth_watch_tick(&supervisor->growth, &supervisor->shares, &supervisor->tree,
                          supervisor_evidence(supervisor), now.uptime_s,
                          supervisor->run.debug & DEBUG_MEMORY);
    guard_watch_tick(supervisor);
    disk_watch_tick(now.uptime_s, supervisor->resources);
    nan_watch_tick(supervisor);
    hang_detect_tick(supervisor);
    speed_watch_tick(supervisor);
}

/* An Xid that the job caused makes it fail, and is explained at its exit. */
static bool should_report(const struct supervisor *supervisor, const struct finding *finding)
{
    bool is_on_its_gpus =
        !finding->gpus.count || LIST_ANY(gpu, finding->gpus, run_uses(&supervisor->run, gpu));
    if (supervisor->ticks < FIRST_TICKS &&
        LIST_ANY(known, supervisor->reported_at_start, known == finding->id))
        return false;
    /* A GPU that the driver could not start is no danger to a job on another. */
    if (finding_is(finding, FINDING_GPU_INIT_FAILED))
        return is_on_its_gpus;
    if (finding_is(finding, FINDING_JOB_SLOW))
        return !LIST_ANY(known, supervisor->reported, known == finding->id);
    if (finding_is(finding, FINDING_HOST_OOM))
        return finding->severity == SEVERITY_WARNING;
    enum finding_class class = finding_class(finding);
    bool is_relevant = class == CLASS_GPU || class == CLASS_HOST;
    static const enum finding_id job_warnings[] = {
        FINDING_JOB_HANG,          FINDING_JOB_HOST_LEAK, FINDING_JOB_GPU_LEAK,
        FINDING_JOB_STRAY_CONTEXT, FINDING_JOB_OVERLAP,   FINDING_JOB_COLLECTIVE_MISMATCH};
    ARRAY_EACH(id, job_warnings)
        is_relevant |= finding_is(finding, *id);
    return finding->endangers_job || (is_on_its_gpus && is_relevant);
}

void supervisor_on_finding(void *context, struct report *report)
{
    struct supervisor *supervisor = context;
    struct finding *finding = report->findings.items[0];
    /* The first tick reads the kernel messages from before the job. */
    if (supervisor->ticks <= 1 || supervisor->has_failed || !should_report(supervisor, finding))
        return;

    if (!LIST_ANY(known, supervisor->reported, known == finding->id))
        LIST_APPEND(&supervisor->arena, &supervisor->reported, finding->id);
    supervisor_report(supervisor, report);
    if (finding->endangers_job)
        checkpoint_signal_on_fault(supervisor, finding);
}
