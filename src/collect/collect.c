#include "collect/collect.h"

#include "base/clock.h"
#include "blackbox/load_evidence.h"
#include "collect/backends/backend_table.h"
#include "collect/files_helper.h"
#include "collect/host/pci_bus.h"
#include "collect/host/platform.h"
#include "collect/host/processes.h"
#include "collect/host/stuck_helpers.h"
#include "collect/idle_times.h"
#include "collect/reset_times.h"
#include "collect/sampler/sampler.h"
#include "collect/saved_faults.h"
#include "diagnose/classify/idle_leftovers.h"
#include "os/sysroot.h"
#include "parse/scanner.h"

/* A job that starts or exits can look like unowned memory or a hang, but not for this long. */
#define RECHECK_AFTER_S 1.0
#define MAX_PASSES 5

#define LEFTOVERS_EVERY_S 1.0
static void collect_kernel_log(struct collector *collector)
{
    struct evidence *evidence = collector->evidence;
    const struct collect_options *options = collector->options;
    AUTO(buf_free) struct buf log = {0};
    enum kernel_log_status status =
        kernel_log_read(collector->started_s + options->timeout_s / 2, options->log_after_s, &log);
    capture_text(KERNEL_LOG_INPUT, &log);
    if (capture_number("kernel-log-is-unreadable", status == KERNEL_LOG_UNREADABLE) == 1)
        evidence_add_unchecked(evidence, "the kernel log",
                               "it needs root, or the group adm or systemd-journal; a container "
                               "needs access to /dev/kmsg",
                               "sudo dmesg | gpuwhy explain");
    else if (capture_number("kernel-log-timed-out", status == KERNEL_LOG_TIMED_OUT) == 1)
        evidence_add_unchecked(evidence, "the end of the kernel log", "journalctl took too long",
                               "journalctl -k | gpuwhy explain");
    if (log.len)
        scan_text(evidence, buf_str(&log), "kernel log");
    /* Its versions may be from before an upgrade. The current ones are read directly. */
    memset(evidence->facts, 0, sizeof evidence->facts);
}

static bool has_unowned_memory(const struct evidence *evidence)
{
    return LIST_ANY(gpu, evidence->gpus,
                    gpu_unowned_mib(gpu) > 0 && gpu_get(gpu, GPU_MIG) != 1 &&
                        gpu_get(gpu, GPU_VIRTUAL) != 1);
}

static void collect_holders(struct collector *collector)
{
    struct leased_jobs jobs =
        leases_collect(collector->evidence, 0, UINT64_MAX, &collector->scratch);
    LIST_TRUNCATE(collector->machine->waiters, 0);
    LIST_EACH(waiter, jobs.waiters)
        *LIST_NEW(&collector->evidence->arena, &collector->machine->waiters) = *waiter;
    processes_match_holders(collector, &jobs);
    process_details_collect(collector, has_unowned_memory(collector->evidence));
    collector->machine->scanned_s = clock_monotonic_s();
}

static bool driver_has_responded(const struct collector *collector)
{
    return !LIST_ANY(gpu, collector->evidence->gpus, gpu->status.kind >= DRIVER_SLOW) &&
           collector->machine->driver.kind == DRIVER_OK;
}

/* What may be a fault or may be temporary. */
struct anomaly {
    enum {
        UNOWNED_USE,
        DEAD_HOLDER,
        STUCK_TASK
    } kind;
    int id;     /* the GPU's index for the first kind, and otherwise a pid */
    double mib; /* rounded; only for a GPU with no holder */
};

struct anomaly_list {
    struct anomaly **items;
    size_t count;
};

static struct anomaly_list find_anomalies(struct collector *collector)
{
    struct arena *arena = &collector->scratch;
    struct anomaly_list found = {0};
    LIST_EACH(gpu, collector->evidence->gpus) {
        if (gpu->holder_list != HOLDERS_COMPLETE)
            continue;
        double mib = gpu->holder_count ? 0 : rint(gpu_unowned_mib(gpu));
        if (gpu_unowned_mib(gpu) > 0 || (gpu_get(gpu, GPU_LOAD) > 0 && !gpu->holder_count))
            *LIST_NEW(arena, &found) = (struct anomaly){UNOWNED_USE, gpu->id.index, mib};
        HOLDER_EACH(holder, gpu)
            if (holder->is_dead)
                *LIST_NEW(arena, &found) = (struct anomaly){DEAD_HOLDER, holder->pid};
    }
    bool driver_is_stuck = collector->machine->driver.kind >= DRIVER_HUNG;
    LIST_EACH(task, collector->tasks) {
        const struct process *process = &task->process;
        if (task->is_wanted &&
            (process_waits_in_driver(process) || process->is_zombie || process->is_exiting ||
             (process->state == 'D' && (process->is_killed || driver_is_stuck))))
            *LIST_NEW(arena, &found) = (struct anomaly){STUCK_TASK, process->pid};
    }
    return found;
}

static bool anomalies_equal(struct anomaly_list now, struct anomaly_list before)
{
    for (size_t i = 0; i < MIN(now.count, before.count); i++) {
        const struct anomaly *a = now.items[i], *b = before.items[i];
        if (a->kind != b->kind || a->id != b->id || a->mib != b->mib)
            return false;
    }
    return now.count == before.count;
}

static void collect_again(struct collector *collector, struct sampler *sampler)
{
    capture_next_pass();
    double needed_s = 2 * collector->machine->driver.took_s + HELPER_TIMEOUT_S;
    bool queries_driver = driver_has_responded(collector) &&
                          clock_monotonic_s() + needed_s < collector->deadline_s &&
                          sampler_request(sampler, SAMPLE_HOLDERS);
    processes_list(collector);
    processes_find_holders(collector);
    if (queries_driver)
        sampler_await(sampler);
    collect_holders(collector);
}

/* An anomaly counts only if two passes in a row have seen it. */
static void confirm_anomalies(struct collector *collector, struct sampler *sampler, double last_s)
{
    struct anomaly_list before = {0};
    for (int passes = 1; passes < MAX_PASSES; passes++) {
        struct anomaly_list now = find_anomalies(collector);
        double next_s = last_s + RECHECK_AFTER_S;
        if (!now.count || anomalies_equal(now, before) ||
            (passes > 1 && next_s > collector->deadline_s))
            return;
        before = now;
        clock_sleep_until(fmin(next_s, collector->deadline_s));
        collect_again(collector, sampler);
        last_s = clock_monotonic_s();
    }
}

/* The driver takes longest to start, so everything else is read in the meantime. */
static void collect_state(struct collector *collector, struct sampler *sampler)
{
    const struct collect_options *options = collector->options;
    bool is_full = options->scope == COLLECT_ALL;
    bool only_holders = options->scope == COLLECT_HOLDERS;
    bool reads_files = is_full || options->scope == COLLECT_GPUS_AND_OWN_FAULTS;
    AUTO(helper_abandon) struct helper files = {0};
    AUTO(helper_abandon) struct helper idle_times = {0};
    if (is_full)
        sampler_request(sampler, SAMPLE_ALL);
    else
        sampler_request(sampler, only_holders ? SAMPLE_HOLDERS : SAMPLE_GPUS);
    if (reads_files)
        files_helper_start(collector, &files);
    if (options->reads_idle_times)
        idle_times_start(collector, &idle_times);
    pci_bus_read(collector->evidence, !only_holders);
    if (!only_holders && !isinf(options->log_after_s))
        collect_kernel_log(collector);
    platform_read(collector->evidence);
    processes_find_holders(collector);

    sampler_await(sampler);
    double sampled_s = clock_monotonic_s();
    saved_faults_collect(collector->evidence);
    collect_holders(collector);
    if (!only_holders)
        reset_times_collect(collector->evidence);
    if (is_full && driver_has_responded(collector) && backend_chosen()->check_runtime)
        cuda_order_collect(collector);
    if (reads_files)
        files_helper_collect(collector, &files);
    confirm_anomalies(collector, sampler, sampled_s);
    processes_publish(collector);
    idle_times_collect(collector, &idle_times);
}

void collect_machine(const struct collect_options *options, struct evidence *evidence)
{
    struct machine *machine = evidence_add_machine(evidence, VIEW_NOW);
    machine->vendor = backend_choose()->vendor;
    machine->only_gpus = options->scope != COLLECT_ALL && options->scope != COLLECT_INVENTORY;
    machine->only_holders = options->scope == COLLECT_HOLDERS;
    machine->readings[HOST_SUPPLY] = options->supply_w;
    machine->readings[HOST_UPTIME] = root_number("/proc/uptime");
    double now_s = clock_monotonic_s();
    struct collector collector = {.options = options,
                                  .evidence = evidence,
                                  .machine = machine,
                                  .started_s = now_s,
                                  .deadline_s = now_s + options->timeout_s};
    stuck_helpers_collect(&collector);

    AUTO(evidence_loader_free)
    struct evidence_loader loader = {.evidence = evidence, .is_on_demand = true};
    AUTO(sampler_free)
    struct sampler *sampler = sampler_new_on_demand(&collector, evidence_loader_sink(&loader));
    if (options->scope == COLLECT_INVENTORY) {
        sampler_request(sampler, SAMPLE_ALL);
        pci_bus_read(evidence, true);
        sampler_await(sampler);
    } else {
        collect_state(&collector, sampler);
    }
    arena_free(&collector.scratch);
}

static bool needs_more_time(const struct evidence *evidence)
{
    return LIST_ANY(process, evidence->machine->processes,
                    is_leftover(evidence, process) && !process->is_exiting &&
                        leftover_keep_reason(evidence, process) == KEEP_TOO_NEW);
}

static void collect_once(const struct collect_options *options, const struct evidence *earlier,
                         struct evidence *evidence)
{
    collect_machine(options, evidence);
    leftovers_follow(evidence, earlier,
                     earlier ? evidence->machine->scanned_s - earlier->machine->scanned_s : 0);
}

void leftovers_watch(struct collect_options options, const struct evidence *earlier,
                     struct evidence *evidence)
{
    options.reads_activity = true;
    collect_once(&options, earlier, evidence);
    double deadline_s = clock_monotonic_s() + 2 * LEFTOVER_WATCH_S;
    while (needs_more_time(evidence) && clock_monotonic_s() < deadline_s) {
        AUTO(evidence_free) struct evidence before = *evidence;
        *evidence = (struct evidence){0};
        clock_sleep_until(before.machine->scanned_s + LEFTOVERS_EVERY_S);
        collect_once(&options, &before, evidence);
    }
}
