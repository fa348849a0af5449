/* What holds a process's memory, from the hook's memory probe or from a PyTorch memory snapshot.
 * Unknown sizes are NAN, and unknown texts NULL. */
#pragma once

#include "base/arena.h"
#include "model/code_place.h"

#define OWNER_MAX_LINES 2
#define BATCH_MAX_DIMENSIONS 8
#define MEMORY_MAX_LEVELS 16

/* A variable of the job, or with no name a line that allocated memory. */
struct memory_owner {
    const char *name;
    struct code_place lines[OWNER_MAX_LINES]; /* that add to it; two if either may */
    double mib, grown_mib, tensors;
    bool is_temporary;  /* a local variable of a library, or of a forward pass */
    bool has_graph;     /* some of its tensors are part of an autograd graph */
    bool chains_graphs; /* it keeps the graphs of several steps */
};

struct memory_owners {
    LIST(struct memory_owner) list; /* the likeliest culprit first */
};

/* One process's use of the RAM or of its GPUs, and the change since the look before. */
struct memory_growth {
    double mib, grown_mib;
    struct memory_owners owners;
    bool has_trained; /* it made backward passes meanwhile */
};

struct growth_list {
    LIST(struct memory_growth) processes; /* the one that was looked at last is last */
};

struct loader_batch {
    double number;   /* in its epoch, from 1 */
    double elements; /* in all its tensors */
    size_t dimensions;
    double shape[BATCH_MAX_DIMENSIONS]; /* of its largest tensor */
};

/* PyTorch's memory on one GPU. */
struct gpu_memory {
    int rank;             /* or NO_RANK */
    const char *snapshot; /* the name of the file, if it is from one */
    int device;           /* in a snapshot */
    double allocated_mib, reserved_mib;
    double parameters_mib, gradients_mib, optimizer_mib;
    struct memory_owners variables, lines;

    /* The rest is about the last allocation that failed, if one did. */
    double wanted_mib, free_mib;
    bool was_survived;
    struct code_place place;
    double steps; /* backward passes */
    /* In use at one point of the loop: in its first round, and in some of the last. */
    double levels_mib[MEMORY_MAX_LEVELS];
    size_t level_count;
    struct loader_batch largest; /* of the last loader */
    struct loader_batch peak;    /* still in use, and larger than all before it; or zeroed */
    struct loader_batch earlier; /* the largest of those before it */
    double batches_before;       /* the peak, from the same loader */
    double usual_elements;       /* their mean */
};
