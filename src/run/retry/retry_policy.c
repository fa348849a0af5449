#include "run/retry/retry_policy.h"

#include "model/knowledge.h"

#define MAX_FAILURES_WITHOUT_PROGRESS 3
#define FIRST_DELAY_S 5.0

enum retry_rule {
    RETRY_NEVER,
    RETRY_ONCE,
    RETRY_ALWAYS,
    RETRY_ON_HEALTHY_GPU,
};

/* Nobody asks a job to end with SIGKILL alone, and leaves its `gpuwhy run` alive. */
static enum retry_rule rule_for(const struct attempt_end *end)
{
    const struct finding_kind *kind = finding_kind_named(str_of(end->verdict));
    bool was_ours = end->has_hung || end->quit_when_asked;
    if (!kind)
        return was_ours ? RETRY_ALWAYS : RETRY_NEVER;
    if (kind->traits & TRAIT_RETRY_ONCE)
        return RETRY_ONCE;
    if ((kind->class == CLASS_GPU && !(kind->traits & TRAIT_NOT_A_DEFECT)) ||
        kind == &finding_kinds[FINDING_DRIVER_HUNG])
        return RETRY_ON_HEALTHY_GPU;
    bool was_killed = kind == &finding_kinds[FINDING_JOB_CANCELLED] && end->saw_sigkill;
    return was_ours || was_killed || (kind->traits & TRAIT_RETRY) ? RETRY_ALWAYS : RETRY_NEVER;
}

const char *retry_refusal(const struct retry_counts *counts, int max_retries,
                          const struct attempt_end *end)
{
    if (end->was_asked_to_end)
        return "it was asked to end";
    if (end->lost_supervisor)
        return "the cause is not known without the supervisor";
    if (rule_for(end) == RETRY_NEVER)
        return "another attempt would not help";
    return counts->retries >= max_retries ? "no retry is left" : NULL;
}

struct retry_decision retry_decide(struct retry_counts *counts, const struct attempt_end *end,
                                   bool has_progressed)
{
    enum retry_rule rule = rule_for(end);
    if (has_progressed)
        counts->failures = counts->chance_failures = 0;
    counts->failures++;
    counts->chance_failures += rule == RETRY_ONCE;

    if (rule == RETRY_ONCE && counts->chance_failures > 1)
        return (struct retry_decision){
            .why = "it came again with no new checkpoint, so it is not chance"};
    if (counts->failures >= MAX_FAILURES_WITHOUT_PROGRESS)
        return (struct retry_decision){.why = "three attempts have made no new checkpoint"};
    counts->retries++;
    if (rule == RETRY_ON_HEALTHY_GPU)
        return (struct retry_decision){true, true, "a healthy GPU may not fail"};
    return (struct retry_decision){true, .why = rule == RETRY_ONCE
                                                    ? "it may have been chance"
                                                    : "the failure may be temporary"};
}

double retry_delay_s(const struct retry_counts *counts)
{
    return ldexp(FIRST_DELAY_S, counts->failures - 1);
}
