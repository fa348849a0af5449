/* What `gpuwhy inspect` saw of a running job, and what its report shows of it. */
#pragma once

#include "model/profile.h"

enum stack_source {
    STACKS_FROM_HOOK,
    STACKS_FROM_PY_SPY,
    STACKS_HOOK_WAS_SILENT,
    STACKS_NEED_PY_SPY,
    STACKS_PY_SPY_FAILED,
    STACKS_NOT_PYTHON,
};

struct process_memory {
    int pid;
    double ram_mib;
    const struct gpu_memory *owners; /* from its hook, or NULL */
};

struct inspection {
    int pid;
    const struct profile *profile;
    bool is_progressing, is_stopped;
    bool is_in_long_step; /* it counts as progressing, though none was seen */
    enum stack_source stack_source;
    const char *py_spy_error;
    LIST(struct process_memory) memory;
};

enum job_state {
    JOB_STATE_WORKING,
    JOB_STATE_SLOW,
    JOB_STATE_STUCK,
    JOB_STATE_IDLE,
};

struct time_row {
    enum time_use use;
    double share;
    const char *place; /* the user's line with most of that time, or NULL */
};

/* A function in the flame graph. A run of library frames keeps only its first and its last. */
struct flame {
    const char *name;
    bool is_library;
    double seconds;
    LIST(struct flame) callees;
};

struct memory_row {
    const char *owner;
    const struct gpu_id *gpu; /* NULL for the RAM */
    double mib;
};

/* Unknown figures are NAN. */
struct job_row {
    int pid;
    const char *label; /* its program and script, with no arguments */
    enum job_state state;
    const char *headline, *place;
    double span_s, steps_per_s, gpu_load, used_cores;
    LIST(struct time_row) times; /* the largest share first */
    LIST(struct flame) flames;   /* of its ranks, and one for all its workers */
    LIST(struct memory_row) memory;
};
