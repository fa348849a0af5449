#include "run/notebook/verdict.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/format.h"
#include "collect/collect.h"
#include "diagnose/diagnose.h"
#include "os/this_host.h"
#include "parse/excerpt.h"
#include "render/render.h"
#include "run/job/process_tree.h"

#define DRIVER_TIMEOUT_S 4.0
#define COLUMNS 100
/* A large process takes this long from its fault to its end. */
#define DYING_S 60.0
/* The kernel log's clock differs a little from ours. */
#define CLOCK_SLACK_S 2.0

/* Its start is by the kernel log's clock, which stops while the machine is suspended. */
static struct run run_that_took(double duration_s, int status)
{
    struct run run = {.started = host_time_now(),
                      .command = "",
                      .label = "",
                      .dir = "",
                      .output = "",
                      .rank = NO_RANK,
                      .odd_rank = NO_RANK,
                      .duration_s = duration_s + CLOCK_SLACK_S,
                      .has_ended = true,
                      .status = status};
    run.started.uptime_s -= run.duration_s + clock_suspended_s();
    run.started.wall_s -= run.duration_s;
    return run;
}

/* NULL if there is no fault, or only a mistake that the traceback already explains. */
static struct finding *lead_worth_showing(const struct report *report)
{
    struct finding *lead = report->findings.count ? report->findings.items[0] : NULL;
    return lead && lead->severity == SEVERITY_FAULT && !finding_is(lead, FINDING_JOB_CODE_ERROR)
               ? lead
               : NULL;
}

static void judge(struct job job, struct run *run, struct str traceback, struct buf *out)
{
    AUTO(evidence_free) struct evidence evidence = {.job = &job};
    job.run = run;
    collect_machine(
        &(struct collect_options){clock_timeout_s(DRIVER_TIMEOUT_S), COLLECT_GPUS, .supply_w = NAN},
        &evidence);
    job.knows_pids = machine_knows_pids(evidence.machine);
    run_add_held_gpus(run, &job, &evidence, &evidence.arena);
    excerpt_read_output(&evidence, traceback);

    AUTO(report_free) struct report report = {0};
    diagnose(&evidence, &report);
    struct finding *lead = lead_worth_showing(&report);
    if (!lead)
        return;
    AUTO(report_free) struct report single = report_of_finding(&report, lead);
    render_text(&single, (struct text_style){.columns = COLUMNS}, out);
}

/* A failed download or subprocess is ordinary too, unless the traceback shows more. */
static bool is_ordinary(struct str traceback)
{
    AUTO(evidence_free) struct evidence evidence = {0};
    AUTO(report_free) struct report report = {0};
    excerpt_read_output(&evidence, traceback);
    diagnose(&evidence, &report);
    const struct finding *lead = lead_worth_showing(&report);
    if (!lead)
        return true;
    if (finding_is(lead, FINDING_JOB_NETWORK))
        return !(evidence.audiences & AUDIENCE_BIT(AUDIENCE_DISTRIBUTED));
    return finding_is(lead, FINDING_JOB_WORKER_DIED) &&
           evidence.events[SIG_RANK_FAILED].events.count;
}

void verdict_on_cell(int pid, double duration_s, struct str traceback, struct buf *out)
{
    if (is_ordinary(traceback))
        return;
    AUTO(process_tree_free) struct process_tree tree = {.outsider = getpid()};
    process_tree_adopt(&tree, pid);
    process_tree_scan(&tree);
    struct run run = run_that_took(duration_s, EXIT_FAILURE);
    judge((struct job){.pid = pid, .seen_pids = tree.seen_pids, .notebook = &(struct notebook){0}},
          &run, traceback, out);
}

void verdict_on_death(const struct kernel_death *death, struct buf *out)
{
    const struct kernel_record *record = &death->record;
    AUTO(arena_free) struct arena scratch = {0};
    buf_printf(out, "gpuwhy: the notebook's kernel died at %s, ",
               format_time(&scratch, TO_THE_SECOND, host_time_now().wall_s));
    if (record->cell)
        buf_printf(out, "%s Cell In[%d], line %d\n",
                   record->is_exact ? "at" : "in the statement at", record->cell, record->line);
    else
        buf_puts(out, "while no cell was running\n");

    struct run run = run_that_took(DYING_S, death->status);
    run.saw_oom_kill = death->oom_kills > 0;
    run.had_enough_ram = death->oom_kills == 0;
    struct notebook notebook = {
        .has_died = true, .package = record->package, .free_ram_mib = death->free_ram_mib};
    judge((struct job){.pid = death->pid, .notebook = &notebook}, &run, STR_EMPTY, out);
}
