/* What was in PyTorch's GPU memory when it ran out, and which part of that is to blame. */
#include "base/format.h"
#include "diagnose/rules/rules.h"

/* A batch stands out if it is this much larger than every earlier one, or than their mean. */
#define ABOVE_LARGEST 1.25
#define ABOVE_MEAN 1.5
/* The second and third batches also meet the optimizer's state for the first time. */
#define WARM_UP_BATCHES 3
#define ABOVE_LARGEST_IN_WARM_UP 4.0

/* Of what the job had and wanted. */
#define MODEL_SHARE 0.75
#define UPDATE_SHARE 0.9
#define VARIABLE_SHARE 0.4
#define LINE_SHARE 0.25
#define LISTED_SHARE 0.02

/* A model that does not fit fails at its first update, which accumulation may put off so long. */
#define EARLY_STEPS 128

static const char *format_shape(struct arena *arena, const struct loader_batch *batch)
{
    const char *text = NULL;
    for (size_t i = 0; i < batch->dimensions; i++)
        text = join(arena, text, " x ", "%.0f", batch->shape[i]);
    return text;
}

static bool has_outsized_batch(const struct gpu_memory *memory)
{
    double above_largest = memory->peak.elements / memory->earlier.elements;
    if (!memory->peak.dimensions || !memory->earlier.dimensions)
        return false;
    if (memory->batches_before > 0 && memory->batches_before < WARM_UP_BATCHES)
        return above_largest >= ABOVE_LARGEST_IN_WARM_UP;
    return above_largest >= ABOVE_LARGEST ||
           (above_largest > 1 && memory->peak.elements >= ABOVE_MEAN * memory->usual_elements);
}

static void describe_batch(struct diagnosis *diagnosis, struct symptom *symptom,
                           const struct gpu_memory *memory)
{
    const struct loader_batch *peak = &memory->peak, *earlier = &memory->earlier;
    symptom_set_count(symptom, "batch", peak->number);
    symptom_set(symptom, "shape", format_shape(diagnosis->arena, peak));
    symptom_set(symptom, "earlier", format_shape(diagnosis->arena, earlier));
    symptom_set(symptom, "new_loader", memory->batches_before == 0 ? "yes" : "");
    size_t larger_count = 0, larger = 0;
    for (size_t i = 0; peak->dimensions == earlier->dimensions && i < peak->dimensions; i++) {
        if (peak->shape[i] > earlier->shape[i]) {
            larger_count++;
            larger = i;
        }
    }
    if (larger_count == 1)
        symptom_printf(symptom, larger ? "length" : "rows", "%.0f", earlier->shape[larger]);
}

/* Tensors with a graph are activations, and so are temporary values. */
static const struct memory_owner *largest_variable(const struct gpu_memory *memory)
{
    LIST_EACH(owner, memory->variables.list)
        if (owner->name && !owner->is_temporary && !owner->has_graph)
            return owner;
    return NULL;
}

static bool is_large(const struct memory_owner *owner, double least_mib)
{
    return owner && owner->mib >= least_mib;
}

static void set_if_large(struct symptom *annotation, const char *name, double mib, double least_mib)
{
    symptom_set_mib(annotation, name, mib >= least_mib ? mib : NAN);
}

static void annotate_contents(struct diagnosis *diagnosis, struct symptom *symptom,
                              const struct gpu_memory *memory, const struct memory_owner *variable)
{
    double least_mib = fmax(LISTED_SHARE * memory->reserved_mib, 1);
    struct symptom *annotation = annotation_add(diagnosis, SIG_MEMORY_CONTENTS);
    diagnosis->annotated = symptom;
    symptom_set_mib(annotation, "reserved", memory->reserved_mib);
    set_if_large(annotation, "parameters", memory->parameters_mib, least_mib);
    set_if_large(annotation, "gradients", memory->gradients_mib, least_mib);
    set_if_large(annotation, "optimizer", memory->optimizer_mib, least_mib);
    set_if_large(annotation, "cache", memory->reserved_mib - memory->allocated_mib, least_mib);
    double rest_mib = memory->allocated_mib - fmax(model_mib(memory), 0);
    if (is_large(variable, least_mib)) {
        symptom_set(annotation, "owner_name", variable->name);
        symptom_set_mib(annotation, "held", variable->mib);
        rest_mib -= variable->mib;
    }
    set_if_large(annotation, isnan(model_mib(memory)) ? "tensors" : "activations", rest_mib,
                 least_mib);
    set_if_large(annotation, "others", symptom_get_mib(symptom, "others"),
                 FIGURE_CONTEXT_AND_LIBRARIES_MIB);
}

static void annotate_lines(struct diagnosis *diagnosis, const struct gpu_memory *memory)
{
    const char *list = NULL;
    LIST_EACH(owner, memory->lines.list)
        if (owner->lines[0].file && owner->mib >= LISTED_SHARE * memory->allocated_mib)
            list =
                join(diagnosis->arena, list, "; ", "%s %s", format_lines(diagnosis->arena, owner),
                     format_mib(diagnosis->arena, owner->mib));
    if (list)
        symptom_set(annotation_add(diagnosis, SIG_MEMORY_BY_LINE), "lines", list);
}

/* The message's figures give way to the culprit's, which would not fit beside them. */
static void restate(struct symptom *symptom, enum signature_id id)
{
    static const char *const kept[] = {"wanted", "total", "others", "place", "script"};
    struct fields before = symptom->event.fields;
    symptom->event.fields.len = 0;
    ARRAY_EACH(name, kept)
        symptom_set(symptom, *name, fields_get(&before, *name));
    symptom->event.message.text[0] = '\0';
    symptom_set_signature(symptom, &signatures[id]);
}

/* The GPU's readings show growth, but not why. */
static void dismiss_readings(struct diagnosis *diagnosis)
{
    LIST_EACH(symptom, diagnosis->symptoms)
        symptom->is_placed |= symptom_has_signature(symptom, SIG_MEMORY_GREW_UNTIL_FULL);
}

static struct leak_culprit find_leak(const struct diagnosis *diagnosis,
                                     const struct gpu_memory *memory)
{
    if (memory->level_count)
        return culprit_of_levels(memory);
    /* With neither a loader nor a backward pass, only the looks at a growing job show a leak. */
    struct leak_culprit leak = culprit_of_growth(&diagnosis->evidence->probes.gpu_growth);
    LIST_EACH(now, memory->variables.list)
        if (leak.owner && now->name && strcmp(now->name, leak.owner->name) == 0 &&
            now->mib >= VARIABLE_SHARE * memory->allocated_mib)
            leak.owner = now;
    return leak.is_by_graphs || is_large(leak.owner, VARIABLE_SHARE * memory->allocated_mib)
               ? leak
               : (struct leak_culprit){0};
}

/* With gradients and hardly any activations, the request is for the optimizer's state. */
static bool is_filled_by_model(const struct gpu_memory *memory)
{
    bool is_updating = memory->gradients_mib > 0 && memory->wanted_mib <= memory->parameters_mib &&
                       model_mib(memory) >= UPDATE_SHARE * memory->allocated_mib;
    return is_updating ||
           model_mib(memory) >= MODEL_SHARE * (memory->allocated_mib + memory->wanted_mib);
}

/* In the backward pass, a request that is no larger than the parameters may be for a gradient. */
static bool is_filled_by_first_batch(const struct gpu_memory *memory)
{
    return memory->largest.dimensions && model_mib(memory) > 0 &&
           memory->level_count <= WARM_UP_BATCHES &&
           (memory->steps == 0 ||
            (memory->steps == 1 && memory->wanted_mib > memory->parameters_mib));
}

/* For a job that had the GPU to itself, and neither leaked nor met an unusual batch. */
static void blame_largest_part(struct diagnosis *diagnosis, struct symptom *symptom,
                               const struct gpu_memory *memory)
{
    double needed_mib = memory->allocated_mib + memory->wanted_mib;
    const struct memory_owner *variable = largest_variable(memory);
    const struct memory_owner *line = memory->lines.list.count ? memory->lines.list.items[0] : NULL;
    if (is_large(variable, VARIABLE_SHARE * needed_mib)) {
        restate(symptom, SIG_OOM_BY_VARIABLE);
        symptom_set_culprit(diagnosis, symptom, (struct leak_culprit){variable});
    } else if (memory->steps <= EARLY_STEPS && is_filled_by_model(memory)) {
        restate(symptom, SIG_OOM_BY_MODEL);
        symptom_set_mib(symptom, "model", model_mib(memory));
        symptom_set(symptom, "trains",
                    memory->gradients_mib + memory->optimizer_mib > 0 ? "yes" : "");
    } else if (is_filled_by_first_batch(memory)) {
        restate(symptom, SIG_OOM_BY_ACTIVATIONS);
        symptom_set(symptom, "shape", format_shape(diagnosis->arena, &memory->largest));
    } else if (is_large(line, LINE_SHARE * needed_mib) && line->lines[0].file) {
        restate(symptom, SIG_OOM_BY_LINE);
        symptom_set_culprit(diagnosis, symptom, (struct leak_culprit){line});
    }
}

static void judge_contents(struct diagnosis *diagnosis, struct symptom *symptom,
                           const struct gpu_memory *memory)
{
    bool is_unexplained = symptom_has_signature(symptom, SIG_TORCH_OUT_OF_MEMORY) ||
                          symptom_has_signature(symptom, SIG_OOM_IN_SNAPSHOT);
    struct leak_culprit leak = find_leak(diagnosis, memory);
    if (symptom_is(symptom, FINDING_GPU_BUSY) ||
        (leak.owner && memory->wanted_mib > memory->allocated_mib))
        leak.owner = NULL;

    if (leak.owner) {
        restate(symptom, SIG_OOM_BY_LEAK);
        symptom_set_culprit(diagnosis, symptom, leak);
        dismiss_readings(diagnosis);
    } else if (has_outsized_batch(memory) && !symptom_is(symptom, FINDING_GPU_BUSY)) {
        restate(symptom, SIG_OOM_BY_BATCH);
        describe_batch(diagnosis, symptom, memory);
        dismiss_readings(diagnosis);
    } else if (is_unexplained) {
        blame_largest_part(diagnosis, symptom, memory);
    }
    if (!diagnosis->annotated) {
        annotate_contents(diagnosis, symptom, memory,
                          leak.owner ? leak.owner : largest_variable(memory));
        annotate_lines(diagnosis, memory);
    }
}

/* The probe also reports the failures that a job catches. */
static const struct gpu_memory *memory_behind(const struct probes *probes,
                                              const struct symptom *symptom)
{
    const struct log_event *event = &symptom->event;
    if (event->signature != &signatures[SIG_TORCH_OUT_OF_MEMORY] || symptom->is_placed ||
        symptom->severity < SEVERITY_FAULT)
        return NULL;
    LIST_EACH(memory, probes->gpu_memory)
        if (!memory->snapshot &&
            (event->rank == NO_RANK || memory->rank == NO_RANK || event->rank == memory->rank) &&
            (event->count > 1 ||
             fabs(symptom_get_mib(symptom, "wanted") / memory->wanted_mib - 1) < 0.01))
            return memory;
    return NULL;
}

static struct symptom *add_for_snapshot(struct diagnosis *diagnosis,
                                        const struct gpu_memory *memory)
{
    bool ran_out = memory->wanted_mib > 0 && !memory->was_survived;
    double idle_mib = memory->reserved_mib - memory->allocated_mib;
    enum signature_id id = ran_out ? SIG_OOM_IN_SNAPSHOT : SIG_SNAPSHOT_CONTENTS;
    if (ran_out &&
        is_fragmented(idle_mib, memory->wanted_mib, memory->reserved_mib + memory->free_mib))
        id = SIG_OOM_FRAGMENTED;
    struct log_time at = LOG_TIME_UNKNOWN;
    at.source = memory->snapshot;
    at.origin = ORIGIN_JOB;
    struct symptom *symptom = symptom_add(diagnosis, id, &at);
    symptom_set_mib(symptom, "wanted", memory->wanted_mib);
    symptom_set_mib(symptom, "free", memory->free_mib);
    symptom_set_mib(symptom, "idle", idle_mib);
    symptom_set_mib(symptom, "allocated", memory->allocated_mib);
    symptom_set_count(symptom, "cuda_device", memory->device);
    symptom_set_place(symptom, "place", memory->place);
    return symptom;
}

static bool tells_more(const struct gpu_memory *a, const struct gpu_memory *b)
{
    bool a_ran_out = a->wanted_mib > 0 && !a->was_survived;
    bool b_ran_out = b->wanted_mib > 0 && !b->was_survived;
    return a_ran_out != b_ran_out ? a_ran_out : a->allocated_mib > b->allocated_mib;
}

void judge_memory_contents(struct diagnosis *diagnosis)
{
    const struct probes *probes = &diagnosis->evidence->probes;
    LIST_EACH(symptom, diagnosis->symptoms) {
        const struct gpu_memory *memory = memory_behind(probes, symptom);
        if (memory)
            judge_contents(diagnosis, symptom, memory);
    }
    const struct gpu_memory *snapshot = NULL;
    LIST_EACH(memory, probes->gpu_memory)
        if (memory->snapshot && (!snapshot || tells_more(memory, snapshot)))
            snapshot = memory;
    if (snapshot)
        judge_contents(diagnosis, add_for_snapshot(diagnosis, snapshot), snapshot);
}
