/* A job whose loss is NaN goes on, and exits with 0. The probe shows that for PyTorch, and the
 * job's output for any framework. */
#include "base/clock.h"
#include "diagnose/diagnose.h"
#include "parse/excerpt.h"
#include "parse/probes/probe_messages.h"
#include "run/supervisor/supervisor_internal.h"

#define SEARCHED_BYTES (32 * KIB)
#define TICKS_PER_SEARCH 30
/* An older warning has probably scrolled away, so the verdict repeats it. */
#define STILL_IN_VIEW_S 60.0

/* It has evidence of its own, because errors in the output of a running job are not reported. */
static struct finding *find_nan_loss(struct supervisor *supervisor, struct report *report)
{
    static struct pattern nan = {.source = "(?i)nan\\b"};
    AUTO(buf_free) struct buf buf = {0};
    struct str output = relay_shared_tail(supervisor->shared, SEARCHED_BYTES, &buf);
    if (!supervisor_evidence(supervisor)->probes.nan_losses.count && !pattern_in(&nan, output))
        return NULL;

    struct job job = {&supervisor->run, .rerun = supervisor->job.rerun,
                      .named_box = supervisor->job.named_box};
    AUTO(evidence_free) struct evidence evidence = {.job = &job};
    excerpt_read_output(&evidence, output);
    probe_messages_read(&evidence, supervisor->run.probe_messages);
    diagnose(&evidence, report);
    LIST_EACH(finding, report->findings)
        if (finding_is(finding, FINDING_JOB_NAN_LOSS) && finding->severity > SEVERITY_NOTE)
            return finding;
    return NULL;
}

static void report_nan_loss(struct supervisor *supervisor, struct report *single)
{
    supervisor_report(supervisor, single);
    supervisor->nan_reported_s = clock_monotonic_s();
}

void nan_watch_tick(struct supervisor *supervisor)
{
    bool is_due = supervisor->ticks % TICKS_PER_SEARCH == 0 ||
                  supervisor_evidence(supervisor)->probes.nan_losses.count;
    if (supervisor->nan_reported_s || !is_due)
        return;
    AUTO(report_free) struct report report = {0};
    struct finding *finding = find_nan_loss(supervisor, &report);
    if (!finding)
        return;
    AUTO(report_free) struct report single = report_of_finding(&report, finding);
    report_nan_loss(supervisor, &single);
    if (!supervisor->options->stops_on_nan)
        return;
    if (supervisor->shared->output_is_shared &&
        !supervisor_evidence(supervisor)->probes.nan_losses.count) {
        supervisor_print(supervisor, "the job was not stopped, because only its output shows NaN, "
                                     "and other users can write to that file");
        return;
    }
    /* It is not asked to save, because that checkpoint would be the newest, and useless. */
    supervisor->shared->end.is_diverged = true;
    supervisor_set_verdict(supervisor, finding);
    job_kill(supervisor, "the job, for its loss of NaN", false);
}

void nan_watch_finish(struct supervisor *supervisor)
{
    AUTO(report_free) struct report report = {0};
    struct finding *finding = find_nan_loss(supervisor, &report);
    if (!finding)
        return;
    supervisor_set_verdict(supervisor, finding);
    AUTO(report_free) struct report single = report_of_finding(&report, finding);
    announce_end(supervisor, &single);
    if (!supervisor->nan_reported_s ||
        clock_monotonic_s() - supervisor->nan_reported_s > STILL_IN_VIEW_S)
        report_nan_loss(supervisor, &single);
}
