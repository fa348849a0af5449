/* Which GPUs a scheduler or the user has given us, and what to call them for CUDA. A number can
 * mean another GPU to each of nvidia-smi, CUDA, Slurm and /dev. */
#pragma once

#include "model/evidence.h"

enum membership {
    MEMBER_MAYBE, /* it depends on a numbering that is not known */
    MEMBER_YES,
    MEMBER_NO,
};

/* Whether a list such as SLURM_JOB_GPUS or NVIDIA_VISIBLE_DEVICES names that GPU of the machine. */
enum membership allocation_has(const struct evidence *evidence, const char *list,
                               const struct gpu *gpu);

/* Whether it is certainly within both the machine's allocation and the selection. */
bool gpu_is_allocated(const struct evidence *evidence, const struct gpu *gpu);

/* Its number for CUDA where CUDA_DEVICE_ORDER is PCI_BUS_ID, or for ROCm. NO_INDEX if that is not
 * certain. */
int cuda_number_by_bus(const struct evidence *evidence, const struct gpu *gpu);

struct selection {
    const struct gpu *gpus[EVIDENCE_MAX_GPUS];
    size_t count;
    const char *variable, *value; /* the last that applied, or the first with a problem; or NULL */
    struct str bad_entry;
    const char *problem; /* NULL if every entry is good */
};

/* The GPUs that a job started here would see, in its order. For NVIDIA, none without a variable. */
struct selection gpu_selection(const struct evidence *evidence);
/* Whether a variable limits which GPUs a job sees. */
bool has_selection(const struct machine *machine);
/* The number that a job started here would know the GPU by, or NO_INDEX. */
int gpu_cuda_index(const struct evidence *evidence, const struct gpu *gpu);
