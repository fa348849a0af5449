/* Compares the settings of boots that crashed with those that did not, and the times before and
 * after each note. */
#include "base/format.h"
#include "diagnose/rules/rules.h"

#define MAX_CHANGES 5
#define MAX_NOTES 3
/* If this many stops were expected at the old rate, at least one would almost certainly have
 * happened. */
#define CONVINCING_STOPS 3.0

/* The time in which a boot could have crashed. If the crash in question came under load, only time
 * under load counts. */
static double exposure_s(const struct history *history, const struct boot *boot, double from_s,
                         double to_s)
{
    if (!history->focus.boot->last_seconds.busy_gpus) {
        double end_s =
            boot->journal_id || !isnan(boot->recorded_until_s) || boot->ending != BOOT_END_ABRUPT
                ? boot_last_seen_s(boot)
                : boot->next_start_s;
        return boot->is_undated ? 0 : fmax(fmin(end_s, to_s) - fmax(boot->start_s, from_s), 0);
    }
    double sum_s = 0;
    LIST_EACH(interval, boot->intervals)
        if (interval->busy_gpus)
            sum_s += fmax(fmin(boot->start_s + interval->to_s, to_s) -
                              fmax(boot->start_s + interval->from_s, from_s),
                          0);
    return sum_s;
}

static const char *describe_exposure(struct diagnosis *diagnosis, double span_s)
{
    return arena_printf(
        diagnosis->arena, "%s%s", format_duration(diagnosis->arena, span_s),
        diagnosis->evidence->history->focus.boot->last_seconds.busy_gpus ? " of load" : "");
}

struct side {
    double stops, span_s;
};

static enum signature_id blame_for(const char *name)
{
    static const struct {
        const char *start;
        enum signature_id id;
    } blames[] = {
        {SETTING_KERNEL, SIG_CHANGE_OF_KERNEL}, {SETTING_DRIVER, SIG_CHANGE_OF_DRIVER},
        {SETTING_BIOS, SIG_CHANGE_OF_BIOS},     {SETTING_GPU, SIG_CHANGE_OF_SLOTS},
        {SETTING_ORDER, SIG_CHANGE_OF_SLOTS},   {SETTING_LINK, SIG_CHANGE_OF_SLOTS},
        {SETTING_LIMIT, SIG_CHANGE_OF_POWER},   {SETTING_SUPPLY, SIG_CHANGE_OF_POWER},
    };
    ARRAY_EACH(blame, blames)
        if (str_starts(str_of(name), blame->start))
            return blame->id;
    return SIG_CHANGE;
}

/* A slot that is empty in a boot whose GPUs are known has changed too. */
static const char *value_in(const struct boot *boot, const char *name)
{
    const char *value = boot_setting(boot, name);
    LIST_EACH(other, boot->settings)
        if (!value && str_starts(str_of(name), SETTING_GPU) &&
            str_starts(str_of(other->name), SETTING_GPU))
            value = "none";
    return value;
}

/* A slot's limit and link go with the GPU in it, so another GPU there is one change, not three.
 */
static bool came_with_the_gpu(const struct boot *a, const struct boot *b, const char *name)
{
    static const char *const of_a_gpu[] = {SETTING_LIMIT, SETTING_LINK};
    ARRAY_EACH(start, of_a_gpu) {
        if (!str_starts(str_of(name), *start))
            continue;
        AUTO(arena_free) struct arena scratch = {0};
        const char *slot = arena_printf(&scratch, SETTING_GPU "%s", name + strlen(*start));
        return value_in(a, slot) && value_in(b, slot) &&
               strcmp(value_in(a, slot), value_in(b, slot)) != 0;
    }
    return false;
}

/* Returns whether it added an annotation. */
static bool compare_setting(struct diagnosis *diagnosis, const struct setting *setting)
{
    const struct history *history = diagnosis->evidence->history;
    struct side same = {0}, other = {0};
    const char *other_value = NULL;
    LIST_EACH(boot, history->boots) {
        const char *value = value_in(boot, setting->name);
        if (!value || boot->ending == BOOT_END_UNKNOWN ||
            came_with_the_gpu(boot, history->focus.boot, setting->name))
            continue;
        struct side *side = strcmp(value, setting->value) == 0 ? &same : &other;
        side->stops += boot->ending == BOOT_END_ABRUPT;
        side->span_s += exposure_s(history, boot, -INFINITY, INFINITY);
        other_value = side == &other ? value : other_value;
    }
    if (!other_value || other.stops > 0 || other.span_s < 1)
        return false;

    bool would_have_shown = other.span_s * same.stops >= same.span_s;
    struct symptom *annotation =
        annotation_add(diagnosis, would_have_shown ? blame_for(setting->name) : SIG_CHANGE);
    symptom_set(annotation, "setting", setting_label(setting, diagnosis->arena));
    symptom_set(annotation, "bad", setting->value);
    symptom_set(annotation, "good", other_value);
    symptom_set(annotation, "stops",
                same.stops == 1 ? "the crash"
                                : arena_printf(diagnosis->arena, "%s crashes",
                                               all_of(diagnosis->arena, same.stops)));
    symptom_set(annotation, "span", describe_exposure(diagnosis, other.span_s));
    if (same.stops < 2)
        annotation->confidence = CONFIDENCE_POSSIBLE;
    return true;
}

static struct side side_between(const struct history *history, double from_s, double to_s)
{
    struct side side = {0};
    LIST_EACH(boot, history->boots) {
        side.stops += boot->ending == BOOT_END_ABRUPT && boot_last_seen_s(boot) >= from_s &&
                      boot_last_seen_s(boot) < to_s;
        side.span_s += exposure_s(history, boot, from_s, to_s);
    }
    return side;
}

static const char *describe_side(struct diagnosis *diagnosis, struct side side)
{
    return arena_printf(diagnosis->arena, "%s crash%s in %s",
                        side.stops ? format_count(diagnosis->arena, side.stops) : "no",
                        side.stops > 1 ? "es" : "", describe_exposure(diagnosis, side.span_s));
}

static const char *conclude(struct side before, struct side after)
{
    double expected = before.stops * after.span_s / fmax(before.span_s, 1);
    if (before.stops == 0)
        return "so the problem began after it";
    if (after.stops > expected / 3)
        return "so it did not fix the problem";
    if (expected < CONVINCING_STOPS)
        return "which is too early to tell";
    return after.stops == 0 ? "so it seems to have helped"
                            : "so it helped, but did not fix the problem";
}

static void compare_note(struct diagnosis *diagnosis, const struct note *note)
{
    const struct history *history = diagnosis->evidence->history;
    struct side before = side_between(history, -INFINITY, note->at_s);
    struct side after = side_between(history, note->at_s, INFINITY);
    if (before.stops + after.stops == 0)
        return;

    struct symptom *annotation = annotation_add(diagnosis, SIG_BEFORE_AND_AFTER);
    symptom_set(annotation, "note", note->text);
    symptom_set(annotation, "time", format_time(diagnosis->arena, TO_THE_MINUTE, note->at_s));
    symptom_set(annotation, "before", describe_side(diagnosis, before));
    symptom_set(annotation, "after", describe_side(diagnosis, after));
    symptom_set(annotation, "reading", conclude(before, after));
}

void annotate_boot_changes(struct diagnosis *diagnosis)
{
    const struct history *history = diagnosis->evidence->history;
    size_t changes = 0;
    LIST_EACH(setting, history->focus.boot->settings)
        changes += changes < MAX_CHANGES && compare_setting(diagnosis, setting);
    for (size_t i = history->notes.count - MIN(history->notes.count, MAX_NOTES);
         i < history->notes.count; i++)
        compare_note(diagnosis, history->notes.items[i]);
}
