/* Asks one Python process for its stacks: the other side of gpuwhy_hook.py. It may take seconds. */
#pragma once

#include "os/proc.h"

/* The byte that the hook's thread reads. A probe's answer comes later, on the probes' socket. */
enum hook_request {
    REQUEST_STACKS = '?',
    REQUEST_COLLECTIVES = 'c',
    REQUEST_MEMORY = 'm',
    REQUEST_SAMPLE = 's',
    /* The name of a socket follows each of these, and the answer goes there. */
    REQUEST_SAMPLES = 'R',
    REQUEST_SAMPLES_IF_TRAINING = 'T',
    REQUEST_OWNERS = 'O',
};

/* The id of the hook's thread, or 0. It changes each time that the process forks. */
int hook_find_thread(const struct process *process);
/* A non-blocking descriptor for requests, or -1. A write fails with EPIPE once the process has
 * forked, because its hook then makes a new pipe. The caller must ignore SIGPIPE. */
int hook_open(const struct process *process);
/* Returns whether the process has a hook that took the request. It does not wait. */
bool hook_request(const struct process *process, enum hook_request request);
/* The path of the file that its hook writes to, which lives in `buf`; empty if it has no hook. */
struct str stack_dump_file(const struct process *process, struct buf *buf);
/* Its stacks, as faulthandler prints them, in `buf`; empty if it gave none. */
struct str stack_dump_request(const struct process *process, struct buf *buf);
