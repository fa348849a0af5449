#include "parse/documents/memory_snapshot.h"

#include <limits.h>

#include "model/knowledge.h"

#define MAX_LINES 3
#define MAX_DISTINCT_LINES 512
#define MAX_FRAMES 256
#define MAX_BLOCKS 4000000
#define MAX_DEVICES_IN_ALL 1024

static const json_t *segments_of(const json_t *document)
{
    return json_is_array(document) ? document : json_object_get(document, "segments");
}

static bool matches(const json_t *document)
{
    const json_t *segments = segments_of(document);
    return json_object_get(json_array_get(segments, 0), "blocks") ||
           (json_is_array(segments) && json_object_get(document, "device_traces"));
}

static double mib_at(const json_t *object, const char *key)
{
    return fmax(member_number(object, key), 0) / (double)MIB;
}

/* The innermost frame in the user's own code, or else in any Python code. It points into `owner`.
 */
static struct code_place place_of(const json_t *owner)
{
    const json_t *frames = json_object_get(owner, "frames");
    struct code_place place = {0};
    for (size_t i = 0; i < MIN(json_array_size(frames), MAX_FRAMES); i++) {
        const json_t *frame = json_array_get(frames, i);
        struct str file = member_text(frame, "filename");
        if (!str_ends(file, ".py"))
            continue;
        bool is_users = !pattern_in(patterns[PATTERN_PYTHON_LIBRARY], file);
        if (is_users || !place.file)
            place = (struct code_place){file.ptr,
                                        (int)json_integer_value(json_object_get(frame, "line"))};
        if (is_users)
            break;
    }
    return place;
}

static struct code_place copy_place(struct arena *arena, struct code_place place)
{
    place.file = place.file ? arena_copy(arena, str_take(str_of(place.file), PATH_MAX)) : NULL;
    return place;
}

static void add_to_line(struct memory_owners *lines, struct arena *arena, const json_t *block)
{
    struct code_place place = place_of(block);
    struct memory_owner *found = NULL;
    LIST_EACH(line, lines->list)
        if (place.file && line->lines[0].line == place.line &&
            strcmp(line->lines[0].file, place.file) == 0)
            found = line;
    if (!found && (!place.file || lines->list.count == MAX_DISTINCT_LINES))
        return;
    if (!found) {
        found = LIST_NEW(arena, &lines->list);
        found->lines[0] = copy_place(arena, place);
    }
    found->mib += mib_at(block, "size");
    found->tensors++;
}

static void keep_largest(struct memory_owners *lines)
{
    for (size_t i = 0; i < MIN(lines->list.count, MAX_LINES); i++) {
        struct memory_owner **items = lines->list.items;
        for (size_t j = i + 1; j < lines->list.count; j++) {
            struct memory_owner *other = items[j];
            if (other->mib > items[i]->mib) {
                items[j] = items[i];
                items[i] = other;
            }
        }
    }
    LIST_TRUNCATE(lines->list, MAX_LINES);
}

/* Goes back to the last failure. The job has often let go of much since, while it handled the
 * exception. It survived the failure if it could then allocate as much as it had wanted. */
static void read_trace(struct gpu_memory *memory, struct arena *arena, const json_t *trace)
{
    size_t failure = json_array_size(trace);
    double allocated_mib = 0, freed_mib = 0, released_mib = 0;
    const json_t *entry = NULL;
    while (failure > 0 && !str_is(member_text(entry, "action"), "oom")) {
        entry = json_array_get(trace, --failure);
        struct str action = member_text(entry, "action");
        double mib = mib_at(entry, "size");
        allocated_mib += str_is(action, "alloc") ? mib : 0;
        freed_mib += str_is(action, "free_completed") ? mib : 0;
        released_mib += str_is(action, "segment_free") || str_is(action, "segment_unmap") ? mib : 0;
        released_mib -= str_is(action, "segment_alloc") || str_is(action, "segment_map") ? mib : 0;
    }
    if (!str_is(member_text(entry, "action"), "oom"))
        return;
    memory->wanted_mib = mib_at(entry, "size");
    memory->free_mib = mib_at(entry, "device_free");
    memory->place = copy_place(arena, place_of(entry));
    memory->was_survived = allocated_mib >= memory->wanted_mib;
    if (memory->was_survived)
        return;
    memory->allocated_mib = fmax(memory->allocated_mib + freed_mib - allocated_mib, 0);
    memory->reserved_mib = fmax(memory->reserved_mib + released_mib, memory->allocated_mib);
    for (size_t i = failure; i < json_array_size(trace); i++)
        if (str_is(member_text(json_array_get(trace, i), "action"), "free_completed"))
            add_to_line(&memory->lines, arena, json_array_get(trace, i));
}

static void read_segment(struct gpu_memory *memory, struct arena *arena, const json_t *segment)
{
    const json_t *blocks = json_object_get(segment, "blocks");
    for (size_t i = 0; i < json_array_size(blocks); i++) {
        const json_t *block = json_array_get(blocks, i);
        memory->reserved_mib += mib_at(block, "size");
        if (!str_starts(member_text(block, "state"), "active"))
            continue;
        memory->allocated_mib += mib_at(block, "size");
        add_to_line(&memory->lines, arena, block);
    }
}

static size_t count_blocks(const json_t *segments, const json_t *traces)
{
    size_t count = json_array_size(segments);
    for (size_t i = 0; i < json_array_size(segments); i++)
        count += json_array_size(json_object_get(json_array_get(segments, i), "blocks"));
    for (size_t i = 0; i < json_array_size(traces); i++)
        count += json_array_size(json_array_get(traces, i));
    return count;
}

static int read_snapshot(struct evidence *evidence, const json_t *document, const char *name,
                         struct error *error)
{
    struct probes *probes = &evidence->probes;
    const json_t *segments = segments_of(document);
    const json_t *traces = json_object_get(document, "device_traces");
    if (count_blocks(segments, traces) > MAX_BLOCKS)
        return fail(error, "it is a memory snapshot of more than %d million blocks and actions",
                    MAX_BLOCKS / 1000000);

    struct gpu_memory devices[EVIDENCE_MAX_GPUS] = {0};
    for (size_t i = 0; i < json_array_size(segments); i++) {
        const json_t *segment = json_array_get(segments, i);
        json_int_t device = json_integer_value(json_object_get(segment, "device"));
        if (device >= 0 && device < EVIDENCE_MAX_GPUS)
            read_segment(&devices[device], &probes->arena, segment);
    }
    for (size_t device = 0; device < EVIDENCE_MAX_GPUS; device++) {
        struct gpu_memory *memory = &devices[device];
        memory->wanted_mib = memory->free_mib = memory->steps = memory->parameters_mib = NAN;
        read_trace(memory, &probes->arena, json_array_get(traces, device));
        bool is_used = memory->reserved_mib > 0 || memory->wanted_mib > 0;
        if ((!is_used && device > 0) || probes->gpu_memory.count == MAX_DEVICES_IN_ALL)
            continue;
        keep_largest(&memory->lines);
        memory->snapshot = arena_copy(&probes->arena, str_of(name));
        memory->device = (int)device;
        *LIST_NEW(&probes->arena, &probes->gpu_memory) = *memory;
    }
    return 0;
}

const struct document_kind memory_snapshot = {matches, read_snapshot};
