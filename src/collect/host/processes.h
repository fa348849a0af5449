/* Lists every process, and finds those that have a GPU open. It reads only what cannot block:
 * `status`, `cgroup` and the descriptors. The rest is left to the helper in process_details.h. */
#pragma once

#include "collect/common/collector.h"
#include "collect/host/lease_sockets.h"

/* A process, with what is needed only during the collection. */
struct task {
    struct process process;
    const char *slurm_job_id; /* from its environment, or NULL */
    int blocked_thread;
    const struct task *earlier; /* the same process in the previous listing, or NULL */
    bool is_examined;           /* thread by thread */
    bool is_wanted;             /* it will be part of the evidence */
};

/* A second listing shows which blocked tasks have not run since the first. */
void processes_list(struct collector *collector);
/* Reads the open files of the listed processes. */
void processes_find_holders(struct collector *collector);
/* Adds the holders that the driver lists to the wanted tasks, and marks those that are dead. */
void processes_match_holders(struct collector *collector, const struct leased_jobs *jobs);
/* Marks the task and its ancestors as wanted. */
void processes_want(struct collector *collector, struct task *task);
/* NULL if it is not in the list. */
struct task *processes_find(const struct collector *collector, int pid);
/* Copies the wanted tasks to the evidence. */
void processes_publish(struct collector *collector);
