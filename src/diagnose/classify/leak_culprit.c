#include "diagnose/classify/leak_culprit.h"

#include <math.h>

/* Of the growth. The allocator's overhead, and what the probe cannot measure, make up the rest. */
#define CULPRIT_SHARE (1.0 / 3)
/* Of the memory in use, beyond the model's. */
#define MIN_GROWTH_SHARE 0.2
#define MIN_KEPT_TENSORS 3

/* Any result of the loop's last round may lead back to the old graphs, but only the variable that a
 * line adds to keeps them. */
static const struct memory_owner *keeper_of_graphs(const struct memory_owners *owners)
{
    const struct memory_owner *found = NULL;
    LIST_EACH(owner, owners->list)
        if (owner->name && owner->chains_graphs &&
            (!found || (owner->lines[0].file && !found->lines[0].file)))
            found = owner;
    return found;
}

struct leak_culprit culprit_of_growth(const struct growth_list *growth)
{
    for (size_t i = growth->processes.count; i-- > 0;) {
        const struct memory_growth *process = growth->processes.items[i];
        LIST_EACH(owner, process->owners.list)
            if (owner->name && owner->grown_mib >= CULPRIT_SHARE * process->grown_mib)
                return (struct leak_culprit){owner, false, process->mib, process->has_trained};
        if (keeper_of_graphs(&process->owners))
            return (struct leak_culprit){keeper_of_graphs(&process->owners), true, process->mib,
                                         process->has_trained};
    }
    return (struct leak_culprit){0};
}

double model_mib(const struct gpu_memory *memory)
{
    return memory->parameters_mib + memory->gradients_mib + memory->optimizer_mib;
}

struct leak_culprit culprit_of_levels(const struct gpu_memory *memory)
{
    if (memory->level_count < 3)
        return (struct leak_culprit){0};
    /* The first round is before there are gradients, or any state in the optimizer. */
    double grown_mib = memory->levels_mib[memory->level_count - 1] -
                       fmax(memory->levels_mib[0], model_mib(memory));
    if (!(grown_mib > 0 &&
          grown_mib >= MIN_GROWTH_SHARE * (memory->allocated_mib - model_mib(memory))))
        return (struct leak_culprit){0};

    LIST_EACH(owner, memory->variables.list)
        if (owner->name && owner->mib >= CULPRIT_SHARE * grown_mib &&
            !(owner->chains_graphs && owner->mib < (1 - CULPRIT_SHARE) * grown_mib) &&
            (owner->has_graph ? owner->chains_graphs
                              : owner->tensors >= MIN_KEPT_TENSORS || owner->lines[0].file))
            return (struct leak_culprit){owner, false, memory->allocated_mib};
    return (struct leak_culprit){keeper_of_graphs(&memory->variables), true, memory->allocated_mib};
}
