/* One use of `gpuwhy run`: what is kept of it, and what is known of its job while it is watched. */
#pragma once

#include "evidence/evidence.h"

#define RUN_STATUS_UNKNOWN (-1)

/* Its text lives in someone's arena. What is unknown is NULL. */
struct run {
    struct instant started;
    int pid;             /* of `gpuwhy run`; with the start, it names the record */
    const char *command; /* as a shell would take it */
    const char *label;   /* its program and script, with no arguments */
    const char *folder;
    LIST(struct gpu_id) gpus;
    const char *versions[FACT_COUNT];

    const char *host, *machine; /* the second is a hash, as in a black box */
    const char *launch;         /* what srun started on all nodes at once: "JOB.STEP.RESTARTS" */
    double launched_s;          /* an uptime, before any wait for cards */
    int rank;                   /* or NO_RANK */

    double duration_s;    /* so far */
    const char *progress; /* as in "epoch 31, step 400" */
    const char *output;   /* its last lines */

    double hung_s; /* how long it has made no progress, once that is too long; otherwise 0 */
    bool hangs_spinning;
    const char *stacks; /* lines, of which the first may name the odd one out; or NULL */

    bool has_ended;
    bool was_killed;             /* it has not, but nothing keeps its record up any more */
    int status;                  /* as a shell gives it, or RUN_STATUS_UNKNOWN */
    bool saw_oom_kill;           /* the kernel killed something for memory shortly before the end */
    const char *verdict, *title; /* of the finding that explained a failure */
};

struct run_list {
    LIST(struct run) runs; /* oldest first */
};

enum room_kind {
    ROOM_RAM,
    ROOM_SHARED_MEMORY,
    ROOM_WORK_DISK,
    ROOM_TEMPORARY_DISK,
    ROOM_COUNT,
};

/* Something that a job can use up. */
struct room {
    struct series used_mib; /* by uptime */
    double total_mib;
};

/* Rules that see one of these judge the machine for that job's sake. */
struct job {
    const struct run *run;
    struct run_list others;
    const char *rerun; /* its command, if suggested commands may quote it; or NULL */

    bool knows_pids;
    bool (*owns)(const struct job *job,
                 int pid);    /* whether that is, or was, one of its processes */
    const struct room *rooms; /* ROOM_COUNT of them, or NULL */
};

bool run_uses(const struct run *run, const struct gpu_id *gpu);
/* The uptime at which it ended, or was last known to be running. */
double run_end_s(const struct run *run);
bool run_was_cancelled(const struct run *run);
/* Does nothing for one that it already has. */
void run_add_gpu(struct run *run, struct arena *arena, const struct gpu_id *gpu);
/* The signal that ended it, or 0. A shell in between reports one the same way. */
int run_signal(const struct run *run);
/* Adds the versions that it ran with to the evidence. */
void run_lend_versions(const struct run *run, struct evidence *evidence);
