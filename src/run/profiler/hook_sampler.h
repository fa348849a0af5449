/* Samples the stacks of a job's processes through their hooks: the other side of gpuwhy_speed.py.
 * No call waits for the job. */
#pragma once

#include "base/event_loop.h"
#include "model/probes.h"
#include "model/profile.h"
#include "run/job/process_tree.h"

#define SAMPLER_MAX_TARGETS 64

struct sampled_process {
    struct process base;
    int fd;                   /* for requests; or -1 */
    unsigned tries, due_tick; /* to open it */
    bool has_answered, is_worker;
    int rank, worker;
    double steps, batches, batch_wait_s;
    double pause_s, longest_pause_s; /* with no batch and no step; 0 until it has made some */
    double counted_s;                /* on the monotonic clock */
    struct training_facts facts;
    double use_s[USE_COUNT]; /* since it was first sampled */
};

struct hook_sampler {
    struct profile *profile; /* which gets the stacks */
    bool is_on_demand;       /* it then also samples a program that has no framework */
    double rate_hz;
    bool is_sampling_closely;
    struct probes answers; /* to hook_sampler_ask_owners(); the rank in each is the pid */

    struct sampled_process targets[SAMPLER_MAX_TARGETS];
    size_t count;
    unsigned ticks, samples;
    int socket_fd;
    const char *socket_name;
    struct event *timer, *messages;
    struct arena arena;
};

/* Set the first three fields, and leave the rest zeroed. It samples nothing if it has no socket. */
void hook_sampler_start(struct hook_sampler *sampler, struct event_base *base);
/* Call it each second. It follows the tree, and asks for the samples since the last call. */
void hook_sampler_tick(struct hook_sampler *sampler, const struct process_tree *tree);
/* Asks what holds the GPU's memory. That pauses each process, for up to about a second. */
void hook_sampler_ask_owners(struct hook_sampler *sampler);
/* Whether any process has a hook that takes requests. */
bool hook_sampler_has_hook(const struct hook_sampler *sampler);
void hook_sampler_free(struct hook_sampler *sampler);
