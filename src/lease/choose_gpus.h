/* Chooses which GPUs a job should get. It does no I/O. */
#pragma once

#include "model/report.h"

struct gpu_request {
    int count;           /* 0: as many as are named, or one */
    const char *names;   /* by nvidia-smi's index, UUID or address, with commas; or NULL for any */
    double min_free_mib; /* above 0, GPUs with that much free memory may be shared */
    bool allows_faulty;  /* a faulty GPU is accepted if it responds */
};

enum availability {
    AVAILABLE_NOW,
    AVAILABLE_AFTER_JOBS,  /* other processes are using the GPUs */
    AVAILABLE_AFTER_QUEUE, /* other jobs are ahead in the queue */
    AVAILABLE_AFTER_LEASES,
    AVAILABLE_NEVER,
};

struct pick {
    enum availability availability;
    struct gpu_list chosen;   /* with AVAILABLE_NOW */
    struct gpu_list eligible; /* those that could be chosen if they were free */
    const char *obstacle;     /* why the GPUs are not available now, or NULL */
};

/* `report` is the diagnosis of a live machine. The text lives in `arena`. */
struct pick choose_gpus(const struct evidence *evidence, const struct report *report,
                        const struct gpu_request *request, struct arena *arena);

/* The largest `min_free_mib` with which a request for whole GPUs could be met now, or 0. */
double shareable_mib(const struct evidence *evidence, const struct report *report,
                     const struct gpu_request *request);

/* All GPUs that a job could use exclusively right now. */
struct gpu_list choose_free_gpus(const struct evidence *evidence, const struct report *report,
                                 struct arena *arena);
/* Why a GPU is not one of those, or NULL. */
const char *describe_exclusion(const struct evidence *evidence, const struct report *report,
                               const struct gpu_row *row, struct arena *arena);

/* For example "GPU 1 is used by grace (pid 812, for 3 h)"; NULL if the GPU is neither in use nor
 * leased. */
const char *describe_use(const struct evidence *evidence, const struct gpu_row *row,
                         struct arena *arena);
