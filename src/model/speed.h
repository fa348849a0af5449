/* How fast a run went, and why it was slow. Both are stored with the run. */
#pragma once

#include "model/gpu.h"

/* A step is a backward pass. A job with none counts its DataLoader's batches, or else the steps in
 * its output. A zeroed pace means that the job has made no step. */
struct pace {
    double steps;
    /* In steady training: in all of it, and in about its last 10 s. 0 if not known. */
    double steps_per_s, recent_steps_per_s;
    /* Start-up ends with the first step. The other phases are estimated from sampled stacks, and
     * are 0 for a job that gave none. */
    double start_up_s, compiling_s, training_s, evaluation_s, checkpoint_s;
};

/* These are stored, so add new ones only at the end. Each notes the unit of `setting` and `wanted`,
 * or the figures that it has instead. */
enum slow_cause {
    SLOW_NONE,
    SLOW_UNKNOWN,
    SLOW_FEW_WORKERS,    /* workers */
    SLOW_COSTLY_SAMPLES, /* workers */
    SLOW_STORAGE,        /* workers */
    SLOW_WORKER_START,
    SLOW_CPU_QUOTA, /* cores */
    SLOW_FEW_CORES, /* cores */
    SLOW_THREADS,   /* threads in a process */
    SLOW_BUSY_CPU,
    SLOW_SYNC,
    SLOW_COPIES,
    SLOW_NARROW_LINK,  /* lanes */
    SLOW_TINY_KERNELS, /* `operations` in a step */
    SLOW_CPU_CODE,
    SLOW_FLOAT32, /* `float32_percent` of those units in use; `capability` */
    SLOW_COMPILING,
    SLOW_CHECKPOINTS, /* wanted: how many times less often */
    SLOW_LOGGING,     /* the same */
    SLOW_HEAT,        /* MHz */
    SLOW_POWER_LIMIT, /* W */
    SLOW_NEIGHBOUR,   /* `neighbour_pid` */
    SLOW_RANK,        /* `slow_rank` */
    SLOW_ON_CPU,      /* `has_gpu_build`, of PyTorch */
    SLOW_CAUSE_COUNT,
};

/* Unknown figures are NAN, and unknown texts empty. */
struct slowdown {
    enum slow_cause cause;
    bool is_estimate;  /* the share may be off by more than 5 points */
    double lost_share; /* of the time, from 0 to 1 */
    double gain;       /* the factor by which the cure may raise the speed */
    /* Two figures, whose meaning depends on the cause. */
    union {
        double setting;
        double operations, float32_percent, neighbour_pid, slow_rank, has_gpu_build;
    };
    union {
        double wanted;
        double capability;
    };
    char place[128], function[96]; /* in the user's code; or the neighbour's name */

    struct gpu_id gpu;
    double span_s, gpu_load; /* while it was measured; the load is NAN with no GPU */
    double used_cores, cores;
    double steps_per_s, earlier_steps_per_s;
    char earlier_run[8]; /* the id of the run that had that pace; empty for this one */
};
