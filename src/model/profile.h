/* Where a running job's time went during one window of some seconds. Unknown figures are NAN. */
#pragma once

#include "model/log_event.h"
#include "model/memory_use.h"
#include "model/speed.h"
#include "model/stacks.h"

#define PROFILE_MAX_STACKS 2000 /* of each process; the time of any more counts only by its use */

/* X(constant, id, name): what a thread is doing. The ids are public. */
#define TIME_USES(X)                                                                               \
    X(USE_OTHER, "other", "other code")                                                            \
    X(USE_MODEL, "model", "forward pass and optimizer")                                            \
    X(USE_BACKWARD, "backward", "backward pass")                                                   \
    X(USE_SYNC, "sync", "waiting for the GPU")                                                     \
    X(USE_COPY, "copy", "copying to or from the GPU")                                              \
    X(USE_PEERS, "peers", "waiting for other ranks")                                               \
    X(USE_DATA, "data", "loading data")                                                            \
    X(USE_LOGGING, "logging", "logging")                                                           \
    X(USE_EVALUATION, "evaluation", "evaluation")                                                  \
    X(USE_COMPILING, "compiling", "compiling")                                                     \
    X(USE_CHECKPOINT, "checkpoint", "saving checkpoints")

#define AS_TIME_USE(constant, id, name) constant,
enum time_use {
    TIME_USES(AS_TIME_USE) USE_COUNT
};
extern const char *const time_use_ids[USE_COUNT], *const time_use_names[USE_COUNT];

#define USE_BIT(use) (1U << (use))
#define ALL_USES (USE_BIT(USE_COUNT) - 1)

struct sampled_stack {
    struct str frames; /* "FUNCTION (PATH:LINE)" for each, outermost first, split by semicolons */
    enum time_use use;
    double seconds;
};

/* From the hook. The operations and products are those in the autograd graph of one step. */
struct training_facts {
    double workers;
    double operations, float32_products, other_products;
    bool is_on_cpu; /* although it was not told to ignore the GPUs */
    bool has_gpu_build, allows_tf32;
};

struct process_profile {
    int pid, parent;
    int rank;   /* or NO_RANK */
    int worker; /* its number in a DataLoader, or NO_WORKER */
    char name[16];
    bool is_worker; /* also if its number is not known */
    LIST(struct sampled_stack) stacks;
    double sampled_s, use_s[USE_COUNT];
    double timed_s, batch_wait_s; /* the hook times the waits for a DataLoader */
    double run_s, wait_s;         /* on a CPU, and waiting for one; over all its threads */
    double busy_threads;
    struct training_facts facts;
};

struct cpu_profile {
    double measured_s;                   /* 0 if the CPU times were not read */
    double allowed_cores, machine_cores; /* by the job's affinity */
    double quota_cores, throttled_share;
};

/* Loads are from 0 to 1. */
struct gpu_profile {
    const struct gpu *gpu;
    double load, memory_load, power_w;
    double own_load, others_load, busy_neighbours;
    const struct holder *neighbour; /* the busiest, or NULL */
    double tensor_load, float32_load;
};

/* Of the time since the first step. An episode is a stretch of that use, between two steps. */
struct use_totals {
    double span_s, steps;
    double use_s[USE_COUNT], episodes[USE_COUNT];
};

/* A zeroed struct is empty. Its GPUs point into the evidence. */
struct profile {
    struct arena arena;
    double span_s;
    LIST(struct process_profile) processes;
    const struct process_profile *lead; /* the one that trains, with the lowest rank; or NULL */
    struct cpu_profile cpu;
    LIST(struct gpu_profile) gpus; /* those that the job uses */
    bool could_use_gpu;

    bool has_trained;   /* its steps are backward passes */
    double steps_per_s; /* lately; 0 if not known */
    struct use_totals totals;
    double earlier_steps_per_s; /* its own best pace, or that of its last like run; or 0 */
    const char *earlier_run;    /* the id of that run, or NULL */
};

/* NULL if it has not been added. */
struct process_profile *profile_process(const struct profile *profile, int pid);
/* Copies the frames, if the stack is new. */
void profile_add_stack(struct profile *profile, struct process_profile *process,
                       struct sampled_stack stack);
/* The share of its sampled time with one of those uses; 0 if it has no samples, or is NULL. */
double profile_share(const struct process_profile *process, unsigned uses);

/* By all its processes together. */
double profile_used_cores(const struct profile *profile);

/* Takes the outermost frame off `frames`. `path` may be NULL. Returns false at the end. */
bool frames_next(struct str *frames, struct frame_record *frame, struct str *path);
/* The innermost frame in the user's own code. Its line is 0 if there is none. */
struct frame_record frames_own(struct str frames);
/* Without those that a forked process has from its parent. */
struct str frames_since_fork(struct str frames);
