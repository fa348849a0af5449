/* Reports the boots in a log file that did not end with a shutdown. */
#include "diagnose/classify/boot_end.h"
#include "diagnose/rules/rules.h"

static bool is_recovery(const struct symptom *symptom)
{
    return symptom_has_signature(symptom, SIG_JOURNAL_RECOVERY) ||
           symptom_has_signature(symptom, SIG_FILESYSTEM_RECOVERY);
}

static void judge_stop(struct diagnosis *diagnosis, const struct log_boot *boot,
                       const struct log_boot *next)
{
    struct boot record = {
        .has_crash_signs = boot->ends_in_nuls, .recorded_until_s = NAN, .next_start_s = NAN};
    /* A bug report keeps only the journal's lines about the driver. */
    bool is_filtered = evidence_fact(diagnosis->evidence, FACT_BUG_REPORT) != NULL;
    if (boot->shut_down)
        record.journal = SHUTDOWN_LOGGED;
    else if (boot->shows_shutdowns && !is_filtered)
        record.journal = SHUTDOWN_MISSING;
    LIST_EACH(symptom, diagnosis->symptoms) {
        if (!is_recovery(symptom) || symptom->event.first.boot != next->number)
            continue;
        record.has_crash_signs = true;
        symptom->is_placed = boot->shut_down; /* then it is from an older stop, or another disk */
    }
    enum boot_end end = boot_verdicts[boot_end_classify(&record)].end;
    if (end == BOOT_END_CLEAN)
        return;

    enum signature_id id = SIG_STOP_UNCLEAR;
    if (pattern_in(patterns[PATTERN_FALLING_ASLEEP], str_of(boot->last_message)))
        id = SIG_STOP_IN_SLEEP;
    else if (end == BOOT_END_ABRUPT)
        id = record.has_crash_signs ? SIG_STOP_CONFIRMED : SIG_STOP_WITHOUT_SHUTDOWN;
    struct symptom *symptom = symptom_add(diagnosis, id, &boot->end);
    symptom_set(symptom, "last_words", boot->last_message);
    if (boot->ends_in_nuls)
        symptom_set(symptom, "nuls", ", and NUL bytes where the next lines never reached the disk");
}

void judge_missing_shutdowns(struct diagnosis *diagnosis)
{
    LIST_EACH(boot, diagnosis->evidence->boots) {
        const struct log_boot *next = evidence_find_boot(diagnosis->evidence, boot->number + 1);
        if (boot->end.line && next)
            judge_stop(diagnosis, boot, next);
    }
}
