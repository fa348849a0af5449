/* Finds GPUs for a job, waits for them if it may, and leases them. */
#pragma once

#include "base/error.h"
#include "collect/collect.h"
#include "lease/choose_gpus.h"
#include "lease/lease_variables.h"

struct lease_options {
    struct gpu_request request;
    bool waits;
    bool suggests_flags; /* --wait and --min-free, in a refusal */
    int owner;           /* the pid that owns the lease */
    struct collect_options collect;
    /* Both may be NULL. The first is called once, before any waiting, with the GPUs that the job
     * will or could get. The second is called repeatedly with the reason for waiting. */
    void (*on_first_check)(void *context, const struct evidence *evidence,
                           const struct report *report, const struct gpu_list *gpus);
    void (*on_waiting)(void *context, const char *obstacle);
    void *context;
};

/* A zeroed lease is empty. It lasts while any process has its descriptors open, which close on
 * exec. */
struct lease {
    size_t count;
    struct {
        struct gpu_id id;
        int socket_fd; /* may be passed to a job, because it can be withdrawn */
        int lock_fd;   /* may not; -1 if an earlier lease shares the GPU */
    } gpus[EVIDENCE_MAX_GPUS];
    struct lease_variables variables;
};

/* Fails with LEASE_BUSY where waiting might have helped. It reaps any child that has ended. */
#define LEASE_BUSY (-2)
int lease_acquire(struct lease *lease, const struct lease_options *options, struct error *error);
/* Adds one GPU that has just been seen to be free; with `share_mib` 0, all of it. Fails with
 * LEASE_BUSY if another has taken it since. */
int lease_add(struct lease *lease, const struct gpu *gpu, int owner, double share_mib,
              struct error *error);
/* Ends the lease, even if another process still has one of its sockets open. */
void lease_end(struct lease *lease);
