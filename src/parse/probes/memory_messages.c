#include "parse/probes/memory_messages.h"

#define MAX_HOLDERS 8

static double mib_at(const json_t *object, const char *key)
{
    return member_number(object, key) / (double)MIB;
}

static struct memory_owners read_owners(struct probes *probes, const json_t *array)
{
    struct memory_owners owners = {0};
    for (size_t i = 0; i < MIN(json_array_size(array), MAX_HOLDERS); i++) {
        const json_t *value = json_array_get(array, i);
        struct memory_owner *owner = LIST_NEW(&probes->arena, &owners.list);
        *owner = (struct memory_owner){.name = probe_text(probes, json_object_get(value, "name")),
                                       .mib = mib_at(value, "bytes"),
                                       .grown_mib = mib_at(value, "grown"),
                                       .tensors = member_number(value, "tensors"),
                                       .is_temporary = member_is_true(value, "is_temporary"),
                                       .has_graph = member_is_true(value, "has_graph"),
                                       .chains_graphs = member_is_true(value, "chains_graphs")};
        for (size_t line = 0; line < OWNER_MAX_LINES; line++)
            owner->lines[line] =
                probe_place(probes, json_array_get(json_object_get(value, "lines"), line));
    }
    return owners;
}

static struct loader_batch read_batch(const json_t *value)
{
    const json_t *shape = json_object_get(value, "shape");
    struct loader_batch batch = {member_number(value, "number"), member_number(value, "elements"),
                                 MIN(json_array_size(shape), BATCH_MAX_DIMENSIONS)};
    for (size_t i = 0; i < batch.dimensions; i++)
        batch.shape[i] = json_number_value(json_array_get(shape, i));
    return batch;
}

void read_gpu_memory(struct probes *probes, int rank, json_t *message)
{
    const json_t *peak = json_object_get(message, "peak");
    const json_t *levels = json_object_get(message, "levels");
    struct gpu_memory *memory = LIST_NEW(&probes->arena, &probes->gpu_memory);
    *memory =
        (struct gpu_memory){.rank = rank,
                            .allocated_mib = mib_at(message, "allocated"),
                            .reserved_mib = mib_at(message, "reserved"),
                            .parameters_mib = mib_at(message, "parameters"),
                            .gradients_mib = mib_at(message, "gradients"),
                            .optimizer_mib = mib_at(message, "optimizer"),
                            .variables = read_owners(probes, json_object_get(message, "holders")),
                            .lines = read_owners(probes, json_object_get(message, "lines")),
                            .wanted_mib = mib_at(message, "wanted"),
                            .free_mib = mib_at(message, "free"),
                            .place = probe_place(probes, json_object_get(message, "place")),
                            .steps = member_number(message, "steps"),
                            .level_count = MIN(json_array_size(levels), MEMORY_MAX_LEVELS),
                            .largest = read_batch(json_object_get(message, "largest")),
                            .peak = read_batch(peak),
                            .earlier = read_batch(json_object_get(peak, "earlier")),
                            .batches_before = member_number(peak, "batches_before"),
                            .usual_elements = member_number(peak, "usual")};
    for (size_t i = 0; i < memory->level_count; i++)
        memory->levels_mib[i] = json_number_value(json_array_get(levels, i)) / (double)MIB;
}

void read_out_of_memory(struct evidence *evidence, int rank, json_t *message)
{
    read_gpu_memory(&evidence->probes, rank, message);
}

static struct memory_growth read_memory_growth(struct probes *probes, const json_t *value)
{
    return (struct memory_growth){mib_at(value, "bytes"), mib_at(value, "grown"),
                                  read_owners(probes, json_object_get(value, "holders")),
                                  member_number(value, "steps") > 0};
}

void read_growth(struct evidence *evidence, int rank, json_t *message)
{
    (void)rank;
    struct probes *probes = &evidence->probes;
    struct memory_growth host = read_memory_growth(probes, json_object_get(message, "host"));
    struct memory_growth gpu = read_memory_growth(probes, json_object_get(message, "gpu"));
    *LIST_NEW(&probes->arena, &probes->ram_growth.processes) = host;
    *LIST_NEW(&probes->arena, &probes->gpu_growth.processes) = gpu;
}
