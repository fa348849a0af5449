#include "diagnose/rule_table.h"

#include "diagnose/diagnose.h"
#include "diagnose/report/report_parts.h"
#include "diagnose/rules/rules.h"

/* What the evidence has. */
enum {
    MACHINE = 1 << 0,   /* live or recorded; without it there are only logs */
    SNAPSHOT = 1 << 1,  /* the machine was read once, just now */
    GPUS_ONLY = 1 << 2, /* and only its GPUs were read */
    HISTORY = 1 << 3,
    ABRUPT_STOP = 1 << 4,   /* which is the incident that the history is about */
    JOB = 1 << 5,           /* under `gpuwhy run` */
    JOB_ENDED = 1 << 6,     /* it failed just now, or it is any ended run on record */
    JOB_SUCCEEDED = 1 << 7, /* just now */
};

static const struct rule {
    void (*run)(struct diagnosis *diagnosis);
    unsigned rule_sets;
    unsigned needs;  /* all of these */
    unsigned unless; /* any of these */
} rules[] = {
    {add_message_symptoms, RULES_GENERAL | RULES_STRESS | RULES_JOB_END},
    {judge_exception_topics, RULES_GENERAL},
    {judge_pci_errors, RULES_GENERAL | RULES_STRESS | RULES_JOB_END},
    {judge_missing_shutdowns, RULES_GENERAL},
    {judge_gpu_health, RULES_MACHINE},
    {judge_driver, RULES_MACHINE, .needs = MACHINE},
    {judge_rocm_setup, RULES_MACHINE, .needs = MACHINE},
    {judge_cuda_start, RULES_HEALTH, .needs = MACHINE},
    {judge_stress, RULES_STRESS},
    {judge_processes, RULES_GENERAL, .needs = MACHINE},
    {judge_host_resources, RULES_GENERAL, .needs = MACHINE},
    {judge_numbering, RULES_GENERAL, .needs = SNAPSHOT},
    {judge_deep_check, RULES_GENERAL, .needs = SNAPSHOT},
    {judge_past_leaks, RULES_GENERAL, .unless = JOB_SUCCEEDED},
    {judge_stalled_gpus, RULES_GENERAL},
    {judge_out_of_memory, RULES_GENERAL},
    {judge_shared_memory, RULES_GENERAL, .needs = MACHINE},
    {judge_holders, RULES_GENERAL},
    {judge_sharing, RULES_GENERAL},
    {discount_old_installs, RULES_GENERAL},
    {judge_versions, RULES_GENERAL},

    /* The rules from here on depend on the symptoms above. */
    {judge_survived_errors, RULES_GENERAL},
    {judge_failed_kernels, RULES_GENERAL},
    {judge_memory_contents, RULES_GENERAL},
    {identify_gpus, RULES_GENERAL | RULES_STRESS | RULES_JOB_END},
    {discount_other_gpus, RULES_GENERAL | RULES_STRESS | RULES_JOB_END, .needs = MACHINE,
     .unless = ABRUPT_STOP},
    {judge_reboot_requests, RULES_MACHINE},
    {judge_incident, RULES_GENERAL, .needs = HISTORY},
    {annotate_stress, RULES_GENERAL, .needs = ABRUPT_STOP},
    {judge_old_live_messages, RULES_GENERAL, .needs = MACHINE, .unless = HISTORY | JOB_ENDED},
    {judge_power_supply, RULES_GENERAL, .needs = SNAPSHOT, .unless = GPUS_ONLY},
    {rule_out_gpu_heat, RULES_MACHINE, .unless = HISTORY | JOB},
    {judge_old_pasted_messages, RULES_GENERAL, .unless = HISTORY | MACHINE},
    {judge_last_errors, RULES_GENERAL, .unless = HISTORY | MACHINE},
    {judge_collective_dumps, RULES_GENERAL, .unless = HISTORY | MACHINE},
    {forecast_leaks, RULES_GENERAL, .needs = JOB, .unless = JOB_ENDED | JOB_SUCCEEDED},
    {judge_leaks_at_exit, RULES_GENERAL, .needs = JOB_SUCCEEDED},
    {judge_new_processes, RULES_GENERAL, .needs = JOB, .unless = JOB_ENDED},
    {judge_hang, RULES_GENERAL | RULES_INSPECTION, .needs = JOB, .unless = JOB_ENDED},
    {judge_guard_stop, RULES_GENERAL, .needs = JOB_ENDED},
    {judge_failed_job, RULES_GENERAL, .needs = JOB_ENDED},
    {judge_host_leak, RULES_GENERAL, .needs = JOB_ENDED},
    {judge_nan_loss, RULES_GENERAL, .needs = JOB},
    {judge_slow_job, RULES_GENERAL | RULES_INSPECTION, .needs = JOB},
    {offer_rerun_for_ranks, RULES_GENERAL, .needs = JOB_ENDED},
    {offer_rerun, RULES_GENERAL, .needs = JOB_ENDED},

    /* These fill the report. */
    {list_gpus, RULES_GENERAL, .needs = SNAPSHOT},
    {build_findings, RULES_GENERAL | RULES_STRESS | RULES_INSPECTION},
    {summarize_inspection, RULES_INSPECTION},
    {compare_with_good_run, RULES_GENERAL, .needs = JOB_ENDED},
    {summarize_logs, RULES_GENERAL, .unless = HISTORY | MACHINE},
    {summarize_machine, RULES_GENERAL, .needs = MACHINE, .unless = HISTORY},
    {summarize_incident, RULES_GENERAL, .needs = HISTORY},
    {list_private_names, RULES_GENERAL | RULES_STRESS},
};

static unsigned contents_of(const struct evidence *evidence)
{
    unsigned has = 0;
    if (evidence->machine) {
        has |= MACHINE;
        has |= evidence->machine->view == VIEW_NOW ? SNAPSHOT : 0;
        has |= evidence->machine->only_gpus ? GPUS_ONLY : 0;
    }
    if (evidence->history)
        has |= HISTORY | (history_is_about_a_stop(evidence->history) ? ABRUPT_STOP : 0);
    if (evidence->job)
        has |= JOB | (evidence->job->run->has_ended ? JOB_ENDED : 0) |
               (evidence->job->has_succeeded ? JOB_SUCCEEDED : 0);
    return has;
}

struct diagnosis rules_run(enum rule_set set, const struct evidence *evidence,
                           struct report *report)
{
    ASSERT(report->findings.count == 0);
    struct diagnosis diagnosis = {.evidence = evidence, .report = report, .arena = &report->arena};
    unsigned has = contents_of(evidence);
    ARRAY_EACH(rule, rules)
        if ((rule->rule_sets & set) && (rule->needs & has) == rule->needs && !(rule->unless & has))
            rule->run(&diagnosis);
    return diagnosis;
}

void diagnose(const struct evidence *evidence, struct report *report)
{
    rules_run(RULES_GENERAL, evidence, report);
}

void diagnose_stress(const struct evidence *evidence, struct report *report)
{
    rules_run(RULES_STRESS, evidence, report);
}

void diagnose_inspection(const struct evidence *evidence, struct report *report)
{
    rules_run(RULES_INSPECTION, evidence, report);
}
