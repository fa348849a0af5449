/* Who has leased which GPU, and who is waiting.
 *
 * Each is a socket with a name in the abstract namespace. That is not a file, so nobody can plant
 * or delete it, anyone can list it, and the kernel removes it when its last process exits. A
 * listening socket counts as withdrawn, even if other processes still have it open. */
#pragma once

#include "model/evidence.h"

/* For a job with a lease: the pids of the enclosing runs, with commas, innermost first. */
#define LEASE_VARIABLE "GPUWHY_LEASE"

enum lease_socket_kind {
    SOCKET_LEASE, /* its value is the MiB that it reserves, or 0 for the whole GPU */
    SOCKET_QUEUE, /* its value is the millisecond in which it began to wait */
    SOCKET_JOB,   /* on no GPU; its value is the pid of the job that `run` started */
};

/* Both return a descriptor that closes on exec, or -1 with errno set. */
int lease_socket_open(enum lease_socket_kind kind, const char *uuid, int pid, uint64_t value);
/* Only one process at a time can have a GPU's lock. Unlike a listing, this is atomic. Inside a
 * lease, `outer_pid` is the pid of its run, which has a separate lock; otherwise it is 0. */
int lease_lock_take(const char *uuid, int outer_pid);
void lease_socket_withdraw(int fd);

/* Much cheaper than a listing. */
bool lease_lock_is_taken(const char *uuid);

struct leased_job {
    int run_pid, job_pid;
    unsigned uid;
};

struct leased_jobs {
    LIST(struct leased_job) list;
    LIST(struct waiter) waiters; /* in the order of the queue, without their users' names */
};

/* The jobs of all runs, in `arena`, also on a machine with no GPU. */
struct leased_jobs leases_list_jobs(struct arena *arena);

/* Sets each GPU's lease and queue. It ignores the sockets of `own_pid` and of the enclosing runs,
 * and those that began to wait after `since_ms`. Returns the jobs of all runs, and with `own_pid` 0
 * all that wait, in `arena`. */
struct leased_jobs leases_collect(struct evidence *evidence, int own_pid, uint64_t since_ms,
                                  struct arena *arena);
