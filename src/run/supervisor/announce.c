/* Tells an absent user about the run, through --notify and --on-end. */
#include "base/clock.h"
#include "diagnose/diagnose.h"
#include "run/relay/relay.h"
#include "run/supervisor/supervisor_internal.h"

/* A scheduler or a container kills what is left when `run` exits, so `run` waits this long. */
#define EXIT_WAIT_S 5.0

static void say(void *supervisor, const char *line)
{
    supervisor_print(supervisor, "%s", line);
}

void announce_start(struct supervisor *supervisor)
{
    const struct supervisor_options *options = supervisor->options;
    supervisor->notifier = (struct notifier){options->notify, say, .context = supervisor};
    supervisor->on_end.text = options->on_end;
    if (options->notify.url)
        LIST_APPEND(&supervisor->arena, &supervisor->secrets.values, options->notify.url);
    __atomic_store_n(&supervisor->shared->announces_end, options->notify.url || options->on_end,
                     __ATOMIC_RELAXED);
}

/* The caller's report is still to be printed, so the run is added to a copy. That shares the
 * findings, and has an arena of its own. */
static struct report with_run(struct supervisor *supervisor, const struct report *report)
{
    struct report copy = *report;
    copy.arena = (struct arena){0};
    copy.private_names = (__typeof__(copy.private_names)){0};
    copy.private_texts = (__typeof__(copy.private_texts)){0};
    report_add_private(&copy, report);
    if (!report->findings.count) /* the message then quotes the job's last line */
        report_add_private_arguments(&copy, &supervisor->run);
    copy.keeps_names = false;
    copy.secrets = &supervisor->secrets;
    copy.run_id = supervisor->runs_fd >= 0 ? run_id(&supervisor->run, &copy.arena) : NULL;

    struct run_state *state = ARENA_NEW(&copy.arena, struct run_state);
    *state =
        (struct run_state){&supervisor->run, MAX(supervisor->options->attempt, 1),
                           str_number(str_of(supervisor->steps.step)), supervisor->job_has_exited};
    copy.run_state = state;
    return copy;
}

void announce_finding(struct supervisor *supervisor, const struct report *report)
{
    /* The user saw the check before the start, and the end has its own message. */
    if (!supervisor->loop || supervisor->job_has_exited || !report->findings.count)
        return;
    const struct finding *finding = report->findings.items[0];
    if (!finding_is_worth_notifying(finding))
        return;
    bool is_hang =
        finding_is(finding, FINDING_JOB_HANG) ||
        (supervisor->run.hung_s > 0 && finding_is(finding, FINDING_JOB_COLLECTIVE_MISMATCH));
    supervisor->run.duration_s = supervisor_run_age_s(supervisor);
    AUTO(report_free) struct report copy = with_run(supervisor, report);
    notifier_send(&supervisor->notifier, is_hang ? NOTIFY_HANG : NOTIFY_FINDING, &copy);
}

void announce_end(struct supervisor *supervisor, const struct report *report)
{
    if (supervisor->has_announced_end)
        return;
    supervisor->has_announced_end = supervisor->job_has_exited = true;
    AUTO(report_free) struct report copy = with_run(supervisor, report);
    struct error error;
    notifier_send(&supervisor->notifier, NOTIFY_END, &copy);
    if (user_command_start(&supervisor->on_end, &copy, &error) < 0)
        supervisor_print(supervisor, "--on-end was not run: %s", error.text);
}

void announce_finish(struct supervisor *supervisor)
{
    struct error error;
    announce_end(supervisor, &(struct report){0});
    notifier_finish(&supervisor->notifier, clock_deadline_s(EXIT_WAIT_S));
    if (user_command_reap(&supervisor->on_end, clock_timeout_s(EXIT_WAIT_S), &error) < 0)
        supervisor_print(supervisor, "--on-end failed: %s", error.text);
}

void announce_not_started(struct supervisor *supervisor)
{
    supervisor->run.status = EXIT_OWN_FAILURE;
    supervisor->run.title = "The job did not start, because it got no GPUs";
    announce_finish(supervisor);
}
