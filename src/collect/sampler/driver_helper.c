#include "collect/sampler/driver_helper.h"

#include <unistd.h>

#include "base/clock.h"
#include "collect/backends/backend_table.h"
#include "collect/host/lease_sockets.h"
#include "os/helper_child.h"
#include "os/own_memory.h"

#define TICKS_PER_S 10
#define LINK_EVERY_S 5
#define HOLDERS_EVERY_S 10
#define HEALTH_EVERY_S 60
/* The driver samples the load of each process about once a second. */
#define USAGE_LAG_S 2

/* The power has stepped up if it is this far above its peak of the last half minute. */
#define STEP_W 40
#define STEP_SHARE 0.15
#define PEAK_LASTS_S 30

static char **arguments;
static void (*gpu_work)(struct gpu_device *gpu);

static pid_t parent;
static uint64_t gpus_in_use; /* a bit for each thread */

static void query(struct gpu_device *gpu, enum gpu_query what)
{
    gpu->backend->query(gpu, what);
}

static void run_gpu_thread(void)
{
    const struct gpu_backend *backend = backend_chosen();
    AUTO(free_pointer) struct gpu_device *gpu = backend->open(child_thread_index() - 1);
    if (!gpu)
        return;
    gpu->backend = backend;
    gpu_work(gpu);
}

static void run_on_each_gpu(void (*work)(struct gpu_device *gpu), char **args)
{
    arguments = args;
    gpu_work = work;
    unsigned count = backend_chosen()->start();
    count = MIN(count, UINT16_MAX);
    CHILD_SEND(gpu_count_record, .count = (int)count);
    child_run_threads(count, run_gpu_thread);
}

static bool is_brief(void)
{
    return arguments[0] != NULL;
}

/* The driver is asked which processes caused the load only on a GPU that is shared. */
static void end_span(struct gpu_device *gpu, double span_s, bool is_shared)
{
    if (is_shared && gpu->has_had_load && gpu->backend->send_usage)
        gpu->backend->send_usage(gpu, span_s + USAGE_LAG_S);
    gpu->has_had_load = false;
    CHILD_QUEUE(span_end_record, .thread = (int)child_thread_index(), .span_s = span_s);
}

static void read_once(struct gpu_device *gpu)
{
    query(gpu, QUERY_USE);
    query(gpu, QUERY_HOLDERS);
    end_span(gpu, 0, is_brief() && gpu->holder_count > 1);
    if (is_brief())
        return;
    query(gpu, QUERY_SUBSCRIBE);
    query(gpu, QUERY_HEALTH);
    query(gpu, QUERY_EVENTS);
}

void driver_query_serve(char **args)
{
    run_on_each_gpu(read_once, args);
}

static void send_usage(struct gpu_device *gpu)
{
    if (strcmp(gpu->uuid, arguments[0]) != 0)
        return;
    gpu->backend->send_usage(gpu, str_number(str_of(arguments[1])));
    double counters_s = str_number(str_of(arguments[2]));
    if (counters_s > 0)
        gpu->backend->send_counters(gpu, counters_s);
}

void driver_usage_serve(char **args)
{
    if (args[0] && args[1] && args[2] && backend_chosen()->send_usage)
        run_on_each_gpu(send_usage, args);
}

static void signal_parent(int signal_number)
{
    child_flush();
    if (getppid() == parent)
        kill(parent, signal_number);
}

struct power_peak {
    double power_w, at_s;
};

static bool is_step_up(struct power_peak *peak, double power_w, double now_s)
{
    bool is_step = power_w > peak->power_w + fmax(STEP_W, STEP_SHARE * peak->power_w);
    if (power_w > (1 - STEP_SHARE) * peak->power_w)
        peak->at_s = now_s;
    if (is_step || !(now_s - peak->at_s < PEAK_LASTS_S))
        *peak = (struct power_peak){power_w, now_s};
    return is_step;
}

/* All GPUs are sampled at the full rate while any one is in use. */
static void update_in_use(const struct gpu_device *gpu)
{
    uint64_t own = 1ULL << (child_thread_index() - 1);
    if (!gpu->is_gone && !is_brief() && (gpu->has_holders || lease_lock_is_taken(gpu->uuid)))
        __atomic_fetch_or(&gpus_in_use, own, __ATOMIC_RELAXED);
    else
        __atomic_fetch_and(&gpus_in_use, ~own, __ATOMIC_RELAXED);
}

/* A process cannot start or exit without changing the memory in use. */
static void read_each_second(struct gpu_device *gpu, uint64_t second, double *listed_mib)
{
    query(gpu, QUERY_CLOCK);
    if (gpu->used_mib != *listed_mib || second % HOLDERS_EVERY_S == 0)
        query(gpu, QUERY_HOLDERS);
    update_in_use(gpu);
    *listed_mib = gpu->used_mib;
    if (second % LINK_EVERY_S == 0)
        query(gpu, QUERY_LINK_AND_FAN);
    if ((second + child_thread_index()) % HEALTH_EVERY_S == 0) {
        query(gpu, QUERY_USE);
        query(gpu, QUERY_HEALTH);
    }
}

/* Ticks fall on whole tenths of the monotonic clock, so the parent knows when a second's samples
 * are complete. It reads the pipe only then, unless it gets a signal. */
static void watch_gpu(struct gpu_device *gpu)
{
    query(gpu, QUERY_SUBSCRIBE);
    query(gpu, QUERY_USE);
    query(gpu, QUERY_HOLDERS);
    update_in_use(gpu);
    query(gpu, QUERY_HEALTH);

    double listed_mib = gpu->used_mib;
    struct power_peak peak = {NAN, NAN};
    double span_from_s = clock_monotonic_s(), shared_s = -INFINITY;
    for (uint64_t last_second = 0; !gpu->is_gone;) {
        child_announce("");
        uint64_t stride = __atomic_load_n(&gpus_in_use, __ATOMIC_RELAXED) ? 1 : TICKS_PER_S;
        uint64_t tick =
            ((uint64_t)(clock_monotonic_s() * TICKS_PER_S + 0.01) / stride + 1) * stride;
        clock_sleep_until((double)tick / TICKS_PER_S);

        uint64_t second = tick / TICKS_PER_S;
        query(gpu, QUERY_LOAD);
        bool is_step = is_step_up(&peak, gpu->power_w, (double)tick / TICKS_PER_S);
        if (is_step || (second != last_second && stride == 1))
            query(gpu, QUERY_POWER_SAMPLES);
        query(gpu, QUERY_EVENTS);
        if (gpu->has_new_events || gpu->is_gone)
            signal_parent(SAMPLER_FAULT_SIGNAL);
        else if (is_step)
            signal_parent(SAMPLER_STEP_SIGNAL);
        if (second != last_second)
            read_each_second(gpu, second, &listed_mib);
        last_second = second;

        double now_s = clock_monotonic_s();
        if (gpu->holder_count > 1)
            shared_s = now_s;
        if (now_s - span_from_s >= DRIVER_SPAN_S) {
            end_span(gpu, now_s - span_from_s, now_s - shared_s < LOAD_LASTS_S + DRIVER_SPAN_S);
            span_from_s = now_s;
        }
    }
    update_in_use(gpu);
}

void driver_watch_serve(char **args)
{
    parent = getppid();
    memory_lock();
    run_on_each_gpu(watch_gpu, args);
}
