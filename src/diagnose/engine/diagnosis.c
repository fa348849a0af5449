#include "diagnose/engine/diagnosis.h"

#include <stdarg.h>

#include "base/buf.h"
#include "base/format.h"
#include "base/sudo.h"

void symptom_set_signature(struct symptom *symptom, const struct signature *signature)
{
    symptom->signature = signature;
    symptom->severity = signature->severity;
    symptom->confidence = signature->confidence;
}

static struct symptom *start_symptom(struct symptom *symptom, enum signature_id id,
                                     const struct log_time *at)
{
    symptom_set_signature(symptom, &signatures[id]);
    symptom->event.first = symptom->event.last = *at;
    symptom->event.count = 1;
    symptom->event.gpu = GPU_ID_UNKNOWN;
    symptom->event.rank = NO_RANK;
    return symptom;
}

struct symptom *symptom_add(struct diagnosis *diagnosis, enum signature_id id,
                            const struct log_time *at)
{
    return start_symptom(LIST_NEW(diagnosis->arena, &diagnosis->symptoms), id, at);
}

struct symptom *annotation_add(struct diagnosis *diagnosis, enum signature_id id)
{
    return start_symptom(LIST_NEW(diagnosis->arena, &diagnosis->annotations), id,
                         &LOG_TIME_UNKNOWN);
}

struct symptom *symptom_on_gpu(struct diagnosis *diagnosis, enum signature_id id,
                               const struct gpu *gpu, enum reading reading)
{
    struct log_time at = gpu->seen;
    if (gpu->readings[reading].present)
        at.line = gpu->readings[reading].line;
    struct symptom *symptom = symptom_add(diagnosis, id, &at);
    symptom->event.gpu = gpu->id;
    return symptom;
}

struct symptom *symptom_on_peak(struct diagnosis *diagnosis, enum signature_id id,
                                const struct gpu *gpu, enum reading reading)
{
    struct symptom *symptom = symptom_on_gpu(diagnosis, id, gpu, reading);
    const struct measured *measured = &gpu->readings[reading];
    if (measured->max > measured->latest) { /* the latest sample's time is not the peak's */
        symptom->event.first.line = measured->max_line;
        symptom->event.first.wall_is_borrowed = true;
    }
    return symptom;
}

void symptom_set(struct symptom *symptom, const char *name, const char *value)
{
    fields_set(&symptom->event.fields, name, str_of(value ? value : ""));
}

void symptom_printf(struct symptom *symptom, const char *name, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(free_pointer) char *value = must_format(format, args);
    va_end(args);
    symptom_set(symptom, name, value);
}

static void set_figure(struct symptom *symptom, const char *name, double figure,
                       const char *(*format)(struct arena *, double))
{
    AUTO(arena_free) struct arena scratch = {0};
    if (!isnan(figure))
        symptom_set(symptom, name, format(&scratch, figure));
}

void symptom_set_count(struct symptom *symptom, const char *name, double count)
{
    set_figure(symptom, name, count, format_count);
}

void symptom_set_mib(struct symptom *symptom, const char *name, double mib)
{
    set_figure(symptom, name, mib, format_mib);
}

void symptom_set_duration(struct symptom *symptom, const char *name, double seconds)
{
    set_figure(symptom, name, seconds, format_duration);
}

void symptom_set_place(struct symptom *symptom, const char *name, struct code_place place)
{
    if (place.file)
        symptom_printf(symptom, name, "%.*s:%d", STR_ARG(path_name(str_of(place.file))),
                       place.line);
}

void symptom_set_span(struct symptom *symptom, const struct gpu *gpu, double span_s)
{
    if (gpu->clock_is_real)
        symptom_set_duration(symptom, "span", span_s);
    else
        symptom_printf(symptom, "span", "%.0f samples", span_s);
}

const char *symptom_get(const struct symptom *symptom, const char *name)
{
    return fields_get(&symptom->event.fields, name);
}

double symptom_get_mib(const struct symptom *symptom, const char *name)
{
    static const struct {
        const char *unit;
        double mib;
    } units[] = {{"TiB", 1024.0 * 1024}, {"GiB", 1024}, {"MiB", 1}, {"KiB", 1.0 / 1024}};
    const char *value = symptom_get(symptom, name);
    if (!value)
        return NAN;
    double number = str_number(str_of(value));
    ARRAY_EACH(unit, units)
        if (strstr(value, unit->unit))
            return number * unit->mib;
    return number / (double)MIB;
}

bool symptom_is(const struct symptom *symptom, enum finding_id finding)
{
    return symptom->signature->finding == &finding_kinds[finding];
}

bool symptom_has_signature(const struct symptom *symptom, enum signature_id id)
{
    return symptom->signature == &signatures[id];
}

bool symptom_has_trait(const struct symptom *symptom, enum trait trait)
{
    return symptom->signature->finding->traits & trait;
}

enum origin symptom_origin(const struct symptom *symptom)
{
    return symptom->event.first.origin;
}

enum finding_class symptom_class(const struct symptom *symptom)
{
    return symptom->signature->finding->class;
}

bool symptom_asks_for_reboot(const struct symptom *symptom)
{
    return symptom_has_signature(symptom, SIG_GPU_NEEDS_REBOOT) ||
           symptom_has_signature(symptom, SIG_RECOVERY_BY_REBOOT);
}

bool diagnosis_is_of_recording(const struct diagnosis *diagnosis)
{
    return diagnosis->evidence->machine && diagnosis->evidence->machine->view != VIEW_NOW;
}

bool diagnosis_has(const struct diagnosis *diagnosis, enum finding_id finding)
{
    return LIST_ANY(symptom, diagnosis->symptoms,
                    symptom_is(symptom, finding) && symptom->severity >= SEVERITY_WARNING);
}

bool diagnosis_blames(const struct diagnosis *diagnosis, const struct gpu *gpu,
                      enum severity at_least)
{
    LIST_EACH(symptom, diagnosis->symptoms) {
        enum finding_class class = symptom_class(symptom);
        bool is_about_its_use = class == CLASS_JOB || class == CLASS_BUILD || class == CLASS_HOST ||
                                symptom_has_trait(symptom, TRAIT_NOT_A_DEFECT);
        if (symptom->severity >= at_least && !is_about_its_use &&
            symptom_origin(symptom) != ORIGIN_JOB && gpu_id_same(&symptom->event.gpu, &gpu->id))
            return true;
    }
    return false;
}

struct finding *report_add_finding(struct report *report, const char *id, enum severity severity,
                                   enum confidence confidence)
{
    struct finding *finding = LIST_NEW(&report->arena, &report->findings);
    *finding = (struct finding){.id = id,
                                .kind = finding_kind_named(str_of(id)),
                                .severity = severity,
                                .confidence = confidence,
                                .rank = NO_RANK};
    return finding;
}

struct citation *finding_cite(struct finding *finding, struct arena *arena, const char *text)
{
    struct citation *citation = LIST_NEW(arena, &finding->citations);
    *citation = (struct citation){.text = text, .count = 1};
    return citation;
}

void note_unchecked(struct diagnosis *diagnosis, const char *what, const char *why, const char *how)
{
    *LIST_NEW(diagnosis->arena, &diagnosis->report->not_checked) =
        (struct unchecked){what, why, sudo_expand_path(diagnosis->arena, how)};
}

void note_unchecked_text(struct diagnosis *diagnosis, enum unchecked_id id)
{
    for (const struct unchecked_text *text = unchecked_texts; text->what; text++)
        if (text->id == id)
            note_unchecked(diagnosis, text->what, text->why, text->how);
}

void note_evidence_gaps(struct diagnosis *diagnosis)
{
    const struct history *history = diagnosis->evidence->history;
    LIST_EACH(gap, diagnosis->evidence->unchecked) {
        struct unchecked *noted = LIST_NEW(diagnosis->arena, &diagnosis->report->not_checked);
        *noted = *gap;
        if (history && history->is_foreign && str_ends(str_or_empty(gap->how), "gpuwhy setup"))
            noted->how = "sudo gpuwhy setup  # on the machine that this black box is from";
    }
    LIST_EACH(failure, diagnosis->evidence->probes.failures)
        note_unchecked(diagnosis, arena_printf(diagnosis->arena, "the %s probe", failure->probe),
                       arena_printf(diagnosis->arena, "it stopped with %s", failure->error), NULL);
}

void rule_out(struct diagnosis *diagnosis, const char *what, const char *format, ...)
{
    if (LIST_ANY(known, diagnosis->report->ruled_out, strcmp(known->what, what) == 0))
        return;

    va_list args;
    va_start(args, format);
    AUTO(free_pointer) char *why = must_format(format, args);
    va_end(args);
    *LIST_NEW(diagnosis->arena, &diagnosis->report->ruled_out) =
        (struct ruled_out){what, arena_copy(diagnosis->arena, str_of(why))};
}

const char *join(struct arena *arena, const char *list, const char *separator, const char *format,
                 ...)
{
    va_list args;
    va_start(args, format);
    AUTO(free_pointer) char *item = must_format(format, args);
    va_end(args);
    return arena_printf(arena, "%s%s%s", list ? list : "", list ? separator : "", item);
}

const char *all_of(struct arena *arena, double count)
{
    return count == 2 ? "both" : arena_printf(arena, "all %.0f", count);
}

const char *command_on_box(const struct history *history, const char *command, struct arena *arena)
{
    AUTO(buf_free) struct buf line = {0};
    buf_puts(&line, command);
    const char *dirs[] = {history->witness_dir, history->dir}; /* `note` writes to the last */
    ARRAY_EACH(dir, dirs) {
        if (!*dir)
            continue;
        buf_puts(&line, " --dir ");
        buf_add_shell_word(&line, *dir);
    }
    return arena_copy(arena, buf_str(&line));
}
