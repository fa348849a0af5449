/* A run is one use of `gpuwhy run`, as it is stored. A job adds what is known only while it
 * runs. */
#pragma once

#include "model/evidence.h"
#include "model/run_setup.h"
#include "model/speed.h"

#define RUN_STATUS_UNKNOWN (-1)
#define PID_LIMIT 4194304
/* The setting with which a kernel's error is raised by the call that launched it. */
#define LAUNCH_BLOCKING "CUDA_LAUNCH_BLOCKING=1"

/* Probes that cost too much to be always on. The values are stored. */
enum debug_probe {
    DEBUG_CUDA_ERROR = 1 << 0, /* names the kernel that failed, and the line that launched it */
    DEBUG_MEMORY = 1 << 1,     /* keeps the stack of each allocation, from the start */
    DEBUG_NAN = 1 << 2,        /* finds the first operation that gives NaN */
    DEBUG_RANKS = 1 << 3,      /* a rank that gloo aborts sends its last calls first */
    DEBUG_ALL = DEBUG_CUDA_ERROR | DEBUG_MEMORY | DEBUG_NAN | DEBUG_RANKS,
};

/* Why --guard-memory stopped a job. The values are stored. */
enum guard_cause {
    GUARD_NONE,
    GUARD_RAM_FULL,
    GUARD_CGROUP_FULL,
    GUARD_STALLED,
};

/* The figures are from the moment of SIGTERM, and for the machine or the cgroup. */
struct guard_stop {
    enum guard_cause cause;
    bool was_killed; /* SIGKILL followed */
    double available_mib, total_mib, own_mib, stall_percent;
    bool was_asked_to_save; /* with --checkpoint-signal, before SIGTERM */
    bool needed_no_term;    /* it exited before SIGTERM was due */
    double gpu_mib;         /* on a GPU that shares the RAM, besides `own_mib`; or 0 */
};

/* It does not own its strings. Unknown ones are NULL. */
struct run {
    struct boot_time started;
    int pid;                 /* of `gpuwhy run`; with the start, it names the record */
    const char *command;     /* quoted for a shell, with its arguments' values masked */
    unsigned command_digest; /* distinguishes commands that differ only in masked values */
    const char *settings;    /* those that gpuwhy could suggest, separated by spaces */
    const char *label;       /* its program and script, with no arguments */
    const char *dir;
    LIST(struct gpu_id) gpus;
    const char *versions[FACT_COUNT];
    struct str setup; /* see run_setup.h; empty in a record from an earlier release */
    unsigned debug;   /* a set of `enum debug_probe` */

    /* With --retries, each attempt has a record. runs_load() links them. */
    int attempt; /* from 1 */
    const struct run *attempt_before;
    bool was_retried;

    const char *host, *machine; /* the second is a hash, as in a black box */
    const char *launch;         /* the srun step on all nodes: "JOB.STEP.RESTARTS" */
    int machine_gpus;           /* how many GPUs the machine had at the start; 0 if not known */
    double launched_s;          /* an uptime, before any wait for GPUs */
    int rank;                   /* or NO_RANK */

    double duration_s;         /* so far */
    const char *progress;      /* as in "epoch 31, step 400" */
    const char *output;        /* its last lines */
    struct str probe_messages; /* as parse/probes/ reads them */
    struct pace pace;
    struct slowdown slowdown;

    double hung_s; /* the time without progress, once it counts as hung; otherwise 0 */
    bool hangs_spinning;
    struct str stack_records; /* see stacks.h; from a hang, or from the first rank's failure */
    /* Records of release 0.1 have these instead. */
    const char *stacks; /* lines for the user, or NULL */
    int odd_rank;       /* the rank whose stack differs from the others, or NO_RANK */

    struct kernel_fault *kernel_fault; /* what DEBUG_CUDA_ERROR found, once it has failed */
    struct guard_stop guard_stop;

    bool has_ended;
    bool was_killed;             /* it never ended, but its `gpuwhy run` is gone */
    bool is_alive;               /* that still holds its lock */
    int status;                  /* as a shell gives it, or RUN_STATUS_UNKNOWN */
    bool saw_oom_kill;           /* the kernel killed something for memory shortly before the end */
    bool had_enough_ram;         /* one of its processes was killed, but surely not for memory */
    const char *verdict, *title; /* of the finding that explains a failure, or a useless success */
};

struct run_list {
    LIST(struct run) runs; /* oldest first */
};

enum resource_kind {
    RESOURCE_RAM,
    RESOURCE_SHARED_MEMORY,
    RESOURCE_WORK_DISK,
    RESOURCE_TEMPORARY_DISK,
    RESOURCE_COUNT,
};

/* The job's share of some memory that other processes also use. */
struct share {
    struct series own_mib; /* by uptime; empty if not known */
    /* The process that grew most recently, as "NAME (PID)", in the job and outside it; or "". */
    char own_grower[32], other_grower[32];
};

/* Whether the job made at least half of that growth, which came after the uptime `from_s`. */
bool share_explains(const struct share *share, double from_s, double growth_mib);

/* Something that a job can use up. */
struct resource {
    struct series used_mib; /* by uptime */
    double total_mib;
};

/* A kernel under `%load_ext gpuwhy`. Unless it has died, one of its cells has failed. */
struct notebook {
    bool has_died;
    const char *package; /* whose call crashed, or NULL */
    double free_ram_mib; /* just before it died, if the RAM was running out; or NAN */
};

/* If the evidence has a job, the rules judge how the machine affects that job. */
struct job {
    const struct run *run;
    struct run_list others;
    const char *rerun;     /* its command, if suggested commands may quote it; or NULL */
    const char *named_box; /* the directory of its record, if --dir gave it; or NULL */

    const struct inspection *inspection; /* under `gpuwhy inspect`, where the run is made up */
    const struct notebook *notebook;     /* there too, the run is made up */
    bool has_succeeded;                  /* just now */
    double share_mib;                    /* what --min-free asked for, or 0 */
    bool knows_pids;
    int pid;                  /* of its first process, which may exit before any scan sees it */
    const uint8_t *seen_pids; /* a bit for each pid that it has ever had; or NULL */
    const struct resource *resources; /* RESOURCE_COUNT of them, or NULL */
    const struct share *ram_share;    /* with the resources */
    LIST(struct share) gpu_shares;    /* of the first of the run's GPUs, in their order */
};

/* Whether the machine of the evidence's job is known to have just one GPU. */
bool job_has_the_only_gpu(const struct evidence *evidence);
/* NULL if the job has not been seen to hold any of that GPU's memory. */
const struct share *job_share_of(const struct job *job, const struct gpu_id *gpu);
/* Whether that is, or was, one of its processes. */
bool job_owns(const struct job *job, int pid);
/* Whether the holder, which may be NULL, is known to be another program. */
bool job_is_beside(const struct job *job, const struct holder *holder);
/* Whether another program, listed or not, has memory on the GPU. */
bool job_shares(const struct job *job, const struct gpu *gpu);
/* Whether the job caused that growth on the GPU: by its share, or as the GPU's only user. */
bool job_grew_on(const struct job *job, const struct gpu *gpu, double from_s, double growth_mib);

/* Six hex digits, which follow from its start and so are the same in every release. */
const char *run_id(const struct run *run, struct arena *arena);
/* The newest run with that id, or NULL. */
const struct run *run_find(const struct run_list *list, const char *id);
/* Whether its record has what `gpuwhy rerun` needs. */
bool run_is_repeatable(const struct run *run);
bool run_began_before(const struct run *a, const struct run *b);
/* The set of `enum debug_probe` that suits a finding. */
unsigned debug_probes_for(const struct finding_kind *kind);
/* Whether the variable belongs to one allocation of a scheduler, and so is never repeated. */
bool variable_is_from_scheduler(const char *name, bool is_under_slurm);

bool run_uses(const struct run *run, const struct gpu_id *gpu);
/* The uptime at which it ended, or was last known to be running. */
double run_end_s(const struct run *run);
bool run_has_verdict(const struct run *run, enum finding_id finding);
/* The last line of its output, which may be empty. */
const char *run_last_line(const struct run *run, struct arena *arena);
bool run_was_cancelled(const struct run *run);
/* The earliest that is still on record, which may be the run itself; and the time since its start.
 */
const struct run *run_first_attempt(const struct run *run);
double run_total_s(const struct run *run);
bool is_script_name(const char *word);
/* Stores the masked command and its digest, and removes any argument value from the label. Set the
 * label first. */
void run_set_command(struct run *run, struct str command, struct arena *arena);
/* Ignores a GPU that the run already has. */
void run_add_gpu(struct run *run, struct arena *arena, const struct gpu_id *gpu);
/* Adds the GPUs on which the job's processes compute. */
void run_add_held_gpus(struct run *run, const struct job *job, const struct evidence *evidence,
                       struct arena *arena);
/* The signal that ended it, or 0. A shell that wraps the job reports a signal the same way. */
int run_signal(const struct run *run);
/* Adds the versions that it ran with to the evidence. */
void run_copy_versions(const struct run *run, struct evidence *evidence);
