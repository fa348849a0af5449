/* After the job has exited: explains a failure, or warns of what a success hid. */
#include "base/clock.h"
#include "blackbox/run_records.h"
#include "diagnose/diagnose.h"
#include "os/file_server.h"
#include "parse/excerpt.h"
#include "recorder/sampling_loop.h"
#include "run/supervisor/supervisor_internal.h"

#define RECENT_OOM_KILL_S 60.0
/* Programs such as earlyoom kill for memory too, but only well above this share. */
#define ENOUGH_RAM_SHARE 0.7

/* The launcher may be reporting a process on another machine, of which these figures say nothing.
 */
static bool had_enough_ram(const struct supervisor *supervisor, int killed_pid)
{
    const struct resource *ram = &supervisor->resources[RESOURCE_RAM];
    struct bucket last =
        series_span(&ram->used_mib, supervisor->now.uptime_s - RECENT_OOM_KILL_S, INFINITY);
    return killed_pid && job_owns(&supervisor->job, killed_pid) && supervisor->oom_kills >= 0 &&
           !supervisor->run.saw_oom_kill && last.count &&
           last.max < ENOUGH_RAM_SHARE * ram->total_mib;
}

void job_exit_explain(struct supervisor *supervisor)
{
    struct run *run = &supervisor->run;
    AUTO(buf_free) struct buf buf = {0};
    struct str output = relay_shared_tail(supervisor->shared, SIZE_MAX, &buf);
    supervisor->has_failed = true;
    supervisor_measure_ram(supervisor);
    run->saw_oom_kill = clock_monotonic_s() - supervisor->oom_kill_s < RECENT_OOM_KILL_S;
    bool was_intended =
        supervisor->run.hung_s == 0 && (run_signal(run) == SIGINT || run_signal(run) == SIGPIPE);
    if (was_intended && !run->guard_stop.cause)
        return;
    struct match killed;
    bool has_killed_rank = pattern_find(patterns[PATTERN_KILLED_RANK], output, 0, &killed);
    supervisor->shared->end.saw_sigkill = has_killed_rank || run_signal(run) == SIGKILL;
    run->had_enough_ram =
        has_killed_rank && had_enough_ram(supervisor, str_int(match_get(&killed, "pid"), 0));

    /* An Xid, or the kernel's message about a kill, may arrive up to a second later. */
    if (str_has(output, "CUDA") || str_has(output, "cuda") || run_signal(run) == SIGKILL ||
        run_signal(run) == SIGABRT || run->saw_oom_kill) {
        supervisor->ticks_to_wait = 1;
        sampling_loop_run(supervisor->loop);
    }
    hang_detect_finish(supervisor);
    struct evidence *evidence = supervisor_evidence(supervisor);
    run->has_ended = true;
    run_copy_versions(run, evidence);
    excerpt_read_output(evidence, output);
    kernel_probe_read(supervisor, output);
    if (supervisor->runs_fd >= 0 &&
        file_server_check(supervisor->options->box.dir, &(struct error){0}) == 0)
        runs_load(supervisor->options->box.dir, &supervisor->arena, &supervisor->job.others);

    AUTO(report_free) struct report report = {0};
    diagnose(evidence, &report);
    const struct finding *lead = report.findings.count ? report.findings.items[0] : NULL;
    if (report.changes)
        supervisor_print(supervisor, "%s", report.changes);
    if (!lead || lead->severity < SEVERITY_FAULT)
        return;
    supervisor_set_verdict(supervisor, lead);
    announce_end(supervisor, &report);
    bool was_reported = finding_is(lead, FINDING_JOB_HANG) ||
                        (run->hung_s > 0 && finding_is(lead, FINDING_JOB_COLLECTIVE_MISMATCH));
    if (!was_reported)
        supervisor_report(supervisor, &report);
    if (supervisor->has_made_python_path &&
        (str_has(output, "ModuleNotFoundError") || str_has(output, "ImportError")))
        supervisor_print(supervisor,
                         "gpuwhy had set PYTHONPATH for its hook, so a default for it in one of "
                         "your scripts may not have applied; try 'gpuwhy run --no-hook'");
}

void job_exit_warn(struct supervisor *supervisor)
{
    struct evidence *evidence = supervisor_evidence(supervisor);
    if (!evidence->probes.ram_growth.processes.count)
        return;
    AUTO(report_free) struct report report = {0};
    supervisor->job.has_succeeded = true;
    diagnose(evidence, &report);
    LIST_EACH(finding, report.findings) {
        bool is_leak =
            finding_is(finding, FINDING_JOB_GPU_LEAK) || finding_is(finding, FINDING_JOB_HOST_LEAK);
        AUTO(report_free) struct report single = report_of_finding(&report, finding);
        if (is_leak && !LIST_ANY(known, supervisor->reported, known == finding->id))
            supervisor_report(supervisor, &single);
    }
}
