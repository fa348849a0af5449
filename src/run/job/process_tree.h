/* The processes of a job, tracked from one scan to the next. */
#pragma once

#include "os/proc.h"
#include "run/job/stacks.h"

#define PROCESS_TREE_HELPER "job"

/* From its command line and environment. A helper reads them once, and may never answer. */
struct job_process_details {
    bool was_requested, is_known;
    bool is_notebook, is_spawned;
    bool is_distributed; /* a rank, or a launcher of ranks */
    int rank;            /* only if `is_known`; may be NO_RANK */
};

struct job_process {
    struct process base; /* with the fields of proc_add_stat() and proc_add_io() */
    bool is_daemon;      /* a monitor, a daemon that others may share, or a descendant of one */
    double new_cpu_s, new_io_bytes, new_disk_bytes, new_written_bytes; /* since the last scan */
    int hook_thread;           /* its CPU time is gpuwhy's, and so not part of `new_cpu_s` */
    double hook_cpu_s;         /* that time, in total */
    bool listened_in_training; /* for the caller to set */
    bool has_woken;            /* its main thread, since the caller last cleared this */
    double stalled_cpu_s;      /* since the job's last progress; the caller clears it */
    enum stack_place place;    /* for the caller to set; it lasts until the next scan */
    struct job_process_details details;
};

/* Set the first two fields, and leave the rest zeroed. Release it with process_tree_free(). */
struct process_tree {
    int root;     /* the tree holds its descendants */
    int outsider; /* but not this process or its descendants */
    struct arena arena;
    LIST(struct job_process) processes; /* parents before their children */
    uint8_t *seen_pids;                 /* a bit for each pid that has ever been in the tree */
    int helper_pid;                     /* of the last helper, until it is reaped */
};

/* A process stays in the tree even if it no longer descends from the root. One that is stuck in the
 * kernel delays one scan briefly. */
void process_tree_scan(struct process_tree *tree);
void process_tree_free(struct process_tree *tree);
/* Adds that process, from the next scan on. */
void process_tree_adopt(struct process_tree *tree, int pid);

/* NULL if it is not in the tree. */
struct job_process *process_tree_find(const struct process_tree *tree, int pid);

/* Whether any process is left that is not a daemon. */
bool process_tree_is_alive(const struct process_tree *tree);

/* Whether it is the name of tmux or screen, as a command or as a process. */
bool is_multiplexer(struct str name);
/* Whether a process of that name is a daemon. It does not allocate. */
bool is_daemon_name(struct str name);

/* Whether it has CUDA's device file open. */
bool job_process_holds_gpu(const struct job_process *process);
