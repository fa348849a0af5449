#include "run/profiler/hook_sampler.h"

#include <errno.h>

#include "base/clock.h"
#include "diagnose/classify/process_kind.h"
#include "diagnose/classify/time_use.h"
#include "parse/probes/memory_messages.h"
#include "run/hook/probe_socket.h"
#include "run/job/stack_dump.h"

/* Any user can send to the socket, and must not be able to stall the sampling loop. */
#define MAX_MESSAGES_AT_ONCE 1024
#define MAX_DOUBLINGS 6
/* Workers are many and alike, and only their line is wanted. */
#define WORKER_RATE_HZ 10.0

#define TARGET_EACH(target, sampler)                                                               \
    for (struct sampled_process * (target) = (sampler)->targets;                                   \
         (target) < (sampler)->targets + (sampler)->count; (target)++)

static struct sampled_process *find_target(struct hook_sampler *sampler, int pid)
{
    TARGET_EACH(target, sampler)
    if (target->base.pid == pid)
        return target;
    return NULL;
}

/* A request to a hook whose pipe is full is dropped. */
static void request(struct sampled_process *target, const char *bytes, size_t len)
{
    if (target->fd < 0 || write(target->fd, bytes, len) >= 0 || errno != EPIPE)
        return;
    close_fd(&target->fd);
    target->fd = hook_open(&target->base);
    target->tries = target->due_tick = 0;
    if (target->fd >= 0)
        fd_write(target->fd, (struct str){bytes, len});
}

static void ask(const struct hook_sampler *sampler, struct sampled_process *target,
                enum hook_request kind)
{
    char bytes[16];
    request(target, bytes,
            (size_t)snprintf(bytes, sizeof bytes, "%c%.5s", kind, sampler->socket_name));
}

/* The intervals are random, so that they cannot follow the rhythm of the job's steps. */
static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hook_sampler *sampler = context;
    bool is_workers_turn =
        sampler->is_sampling_closely &&
        sampler->samples++ % (unsigned)ceil(sampler->rate_hz / WORKER_RATE_HZ) == 0;
    TARGET_EACH(target, sampler)
    if (target->has_answered && (!target->is_worker || is_workers_turn))
        request(target, &(char){REQUEST_SAMPLE}, 1);
    event_loop_schedule(sampler->timer, (0.5 + drand48()) / sampler->rate_hz);
}

static bool flag_of(const json_t *message, const char *key)
{
    return json_is_true(json_object_get(message, key));
}

static struct str text_of(const json_t *message, const char *key)
{
    return str_or_empty(json_string_value(json_object_get(message, key)));
}

static void take_stack(struct hook_sampler *sampler, struct sampled_process *target,
                       const json_t *message)
{
    struct sampled_stack stack = {frames_since_fork(text_of(message, "frames")),
                                  .seconds = fmax(member_number(message, "seconds"), 0)};
    stack.use =
        time_use_of(stack.frames, text_of(message, "names"), flag_of(message, "is_evaluating"));
    target->use_s[stack.use] += stack.seconds;
    struct process_profile *process = profile_process(sampler->profile, target->base.pid);
    if (process)
        profile_add_stack(sampler->profile, process, stack);
}

static void take_counts(struct hook_sampler *sampler, struct sampled_process *target,
                        json_t *message)
{
    struct process_profile *process = profile_process(sampler->profile, target->base.pid);
    double batch_wait_s = fmax(member_number(message, "waited"), 0);
    if (process && target->has_answered) {
        process->timed_s += clock_monotonic_s() - target->counted_s;
        process->batch_wait_s += batch_wait_s - target->batch_wait_s;
    }
    target->batch_wait_s = batch_wait_s;
    target->has_answered = true;
    json_unpack(message, "{s:i}", "rank", &target->rank);
    target->is_worker |= json_unpack(message, "{s:i}", "worker", &target->worker) == 0;
    target->steps = fmax(member_number(message, "steps"), 0);
    target->batches = fmax(member_number(message, "batches"), 0);
    target->pause_s = fmax(member_number(message, "pause"), 0);
    target->longest_pause_s = fmax(member_number(message, "longest_pause"), 0);
    target->counted_s = clock_monotonic_s();
    target->facts = (struct training_facts){member_number(message, "workers"),
                                            member_number(message, "operations"),
                                            member_number(message, "float32_products"),
                                            member_number(message, "other_products"),
                                            flag_of(message, "is_on_cpu"),
                                            flag_of(message, "has_gpu_build"),
                                            flag_of(message, "allows_tf32")};
}

static void on_message(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct hook_sampler *sampler = context;
    unsigned uid = sampler->count ? sampler->targets[0].base.uid : getuid();
    struct str text;
    for (int count = 0, pid;
         count < MAX_MESSAGES_AT_ONCE && probe_socket_receive(fd, uid, &text, &pid); count++) {
        struct sampled_process *target = find_target(sampler, pid);
        if (!target)
            continue;
        json_auto_t *message = json_loadb(text.ptr, text.len, 0, NULL);
        struct str name = text_of(message, "probe");
        if (str_is(name, "stack"))
            take_stack(sampler, target, message);
        else if (str_is(name, "speed"))
            take_counts(sampler, target, message);
        else if (str_is(name, "owners") && sampler->answers.gpu_memory.count < sampler->count)
            read_gpu_memory(&sampler->answers, pid, message);
    }
}

void hook_sampler_start(struct hook_sampler *sampler, struct event_base *base)
{
    sampler->socket_fd = probe_socket_open(&sampler->arena, &sampler->socket_name);
    if (sampler->socket_fd < 0)
        return;
    sampler->messages =
        event_new(base, sampler->socket_fd, EV_READ | EV_PERSIST, on_message, sampler);
    sampler->timer = evtimer_new(base, on_timer, sampler);
    event_add(sampler->messages, NULL);
    event_loop_schedule(sampler->timer, 0);
}

static bool is_wanted(const struct hook_sampler *sampler, const struct sampled_process *target,
                      const struct process_tree *tree)
{
    const struct job_process *process = process_tree_find(tree, target->base.pid);
    return process && process->base.start_ticks == target->base.start_ticks &&
           (sampler->is_sampling_closely || !process_is_data_worker(&process->base));
}

static void follow_tree(struct hook_sampler *sampler, const struct process_tree *tree)
{
    size_t kept = 0;
    TARGET_EACH(target, sampler)
    {
        if (is_wanted(sampler, target, tree))
            sampler->targets[kept++] = *target;
        else
            close_fd(&target->fd);
    }
    sampler->count = kept;
    LIST_EACH(process, tree->processes) {
        struct sampled_process target = {process->base,
                                         -1,
                                         .is_worker = process_is_data_worker(&process->base),
                                         .rank = NO_RANK,
                                         .worker = NO_WORKER,
                                         .facts = {NAN, NAN, NAN, NAN}};
        if (!process->is_daemon && sampler->count < SAMPLER_MAX_TARGETS &&
            !find_target(sampler, process->base.pid) && is_wanted(sampler, &target, tree))
            sampler->targets[sampler->count++] = target;
    }
}

void hook_sampler_tick(struct hook_sampler *sampler, const struct process_tree *tree)
{
    if (!sampler->timer)
        return;
    follow_tree(sampler, tree);
    sampler->ticks++;
    TARGET_EACH(target, sampler)
    {
        /* A shell may yet become Python, but looking for a hook costs a read for each thread. */
        if (target->fd < 0 && sampler->ticks >= target->due_tick) {
            target->fd = hook_open(&target->base);
            target->due_tick = sampler->ticks + (1U << MIN(target->tries, MAX_DOUBLINGS));
            target->tries++;
        }
        if (sampler->is_sampling_closely || !target->is_worker)
            ask(sampler, target,
                sampler->is_on_demand ? REQUEST_SAMPLES : REQUEST_SAMPLES_IF_TRAINING);
    }
}

void hook_sampler_ask_owners(struct hook_sampler *sampler)
{
    TARGET_EACH(target, sampler)
    if (!target->is_worker)
        ask(sampler, target, REQUEST_OWNERS);
}

bool hook_sampler_has_hook(const struct hook_sampler *sampler)
{
    for (size_t i = 0; i < sampler->count; i++)
        if (sampler->targets[i].fd >= 0)
            return true;
    return false;
}

void hook_sampler_free(struct hook_sampler *sampler)
{
    if (!sampler->timer)
        return;
    event_free(sampler->timer);
    event_free(sampler->messages);
    close_fd(&sampler->socket_fd);
    TARGET_EACH(target, sampler)
    close_fd(&target->fd);
    arena_free(&sampler->answers.arena);
    arena_free(&sampler->arena);
    sampler->timer = NULL;
}
