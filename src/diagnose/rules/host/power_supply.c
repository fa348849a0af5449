/* Warns if the power supply is too small for the GPUs. */

#include "base/format.h"
#include "diagnose/classify/power_budget.h"
#include "diagnose/rules/rules.h"

void judge_power_supply(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    double supply_w = evidence->machine->readings[HOST_SUPPLY];
    if (!evidence->gpus.count)
        return;

    struct power_budget budget = power_budget_of(evidence, diagnosis->arena);
    if (!budget.is_known) {
        if (!diagnosis_points_away_from(diagnosis, SUSPECT_POWER_SUPPLY))
            note_unchecked_text(diagnosis, budget.limits_w == 0 ? UNCHECKED_POWER_LIMITS
                                                                : UNCHECKED_SUPPLY_RATING);
        return;
    }
    double peak_w = budget.spikes_w + budget.rest_w;
    bool may_be_enough = peak_w <= (1 + FIGURE_ATX3_SUPPLY_MARGIN_PERCENT / 100.0) * supply_w;
    if (may_be_enough && budget.lacks_a_limit) {
        note_unchecked_text(diagnosis, UNCHECKED_POWER_LIMITS);
        return;
    }
    if (may_be_enough) {
        const char *standard = budget.fits ? "any ATX" : "an ATX 3.0";
        int percent =
            budget.fits ? FIGURE_SUPPLY_MARGIN_PERCENT : FIGURE_ATX3_SUPPLY_MARGIN_PERCENT;
        const char *margin = "";
        if (peak_w > supply_w)
            margin = arena_printf(
                diagnosis->arena,
                ": %.0f%% over, and %s supply is built to deliver %d%% extra for a moment",
                ceil(100 * (peak_w / supply_w - 1)), standard, percent);
        rule_out(diagnosis, "a power supply with too low a rating",
                 "spikes should stay near %s W, on %s W%s; an old or faulty one can still trip",
                 format_count(diagnosis->arena, peak_w), format_count(diagnosis->arena, supply_w),
                 margin);
        return;
    }

    struct symptom *symptom = symptom_add(
        diagnosis, budget.command ? SIG_BUDGET_EXCEEDED : SIG_BUDGET_EXCEEDED_EVEN_CAPPED,
        &LOG_TIME_LIVE);
    symptom->command = budget.command;
    symptom_set_count(symptom, "supply", supply_w);
    symptom_set_count(symptom, "limits", budget.limits_w);
    symptom_set_count(symptom, "spikes", budget.spikes_w);
    symptom_set_count(symptom, "rest", budget.rest_w);
    symptom_set_count(symptom, "peak", peak_w);
}
