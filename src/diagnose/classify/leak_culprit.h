/* Which of a job's variables is to blame for memory that grew. */
#pragma once

#include "model/probes.h"

/* `owner` is NULL if none explains the growth. */
struct leak_culprit {
    const struct memory_owner *owner;
    bool is_by_graphs;  /* its own tensors are small, but their autograd graphs are not */
    double process_mib; /* all that its process had there */
    bool has_trained;   /* while it grew */
};

/* In the process that was looked at last, of those that have one. */
struct leak_culprit culprit_of_growth(const struct growth_list *growth);
/* At a failed allocation, from the growth that came before it. */
struct leak_culprit culprit_of_levels(const struct gpu_memory *memory);

/* Parameters, gradients and the optimizer's state; NAN if they were not counted. */
double model_mib(const struct gpu_memory *memory);
