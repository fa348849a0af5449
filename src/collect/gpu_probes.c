#include "collect/gpu_probes.h"

#include "base/clock.h"
#include "collect/host/stuck_helpers.h"
#include "os/spawn.h"

#define CONTEXT_TIMEOUT_S 0.5
#define USAGE_TIMEOUT_S 1.0

static struct gpu *find_gpu(const struct evidence *evidence, struct str address)
{
    struct gpu_id id = {.pci = pci_parse(address), .index = NO_INDEX};
    return id.pci.known ? evidence_find_gpu(evidence, &id) : NULL;
}

bool cuda_order_take(struct evidence *evidence, const struct record *record)
{
    struct cuda_device_record sent = RECORD_READ(cuda_device_record, record);
    struct gpu *gpu = find_gpu(evidence, sent.address);
    if (gpu)
        gpu_set(gpu, GPU_CUDA_ORDER, sent.number);
    return gpu != NULL;
}

static bool cuda_uses_bus_order(const struct evidence *evidence)
{
    const struct fact *order = evidence_fact(evidence, FACT_DEVICE_ORDER);
    const char *name = NULL;
    LIST_EACH(gpu, evidence->gpus) {
        if (gpu->status.kind != DRIVER_OK)
            continue;
        if (name && strcmp(name, gpu->name) != 0)
            return order && strcmp(order->value, "PCI_BUS_ID") == 0;
        name = gpu->name;
    }
    return true;
}

void cuda_order_collect(struct collector *collector)
{
    struct evidence *evidence = collector->evidence;
    if (cuda_uses_bus_order(evidence)) {
        int number = 0;
        LIST_EACH(gpu, evidence->gpus) /* they are sorted by address */
            if (gpu->status.kind == DRIVER_OK)
                gpu_set(gpu, GPU_CUDA_ORDER, number++);
        return;
    }

    AUTO(helper_abandon) struct helper helper = {0};
    if (!collector_start_helper(collector, &helper, HELPER_CUDA_ORDER, (const char *[]){NULL}))
        return;
    bool is_known = false;
    for (struct record record; helper_next(&helper, collector->deadline_s, INFINITY, &record);)
        is_known |= record.type == RECORD_CUDA_DEVICE && cuda_order_take(evidence, &record);
    if (!is_known)
        evidence_add_unchecked(evidence, "CUDA's order of these different GPUs",
                               helper.has_finished ? "CUDA failed to start"
                                                   : "CUDA did not respond",
                               "export CUDA_DEVICE_ORDER=PCI_BUS_ID");
}

struct driver_status collect_cuda_start(struct evidence *evidence, const struct gpu_list *gpus,
                                        double timeout_s)
{
    AUTO(arena_free) struct arena scratch = {0};
    AUTO(helper_abandon) struct helper helper = {0};
    const char *addresses[EVIDENCE_MAX_GPUS + 1] = {0};
    for (size_t i = 0; i < gpus->count; i++)
        addresses[i] = pci_format(gpus->gpus[i]->id.pci, &scratch);
    struct stuck_helpers stuck = stuck_helpers_find(timeout_s);
    if (helper_kind_start(&helper, HELPER_CUDA_START, addresses, &stuck, &(struct error){0}) < 0)
        return (struct driver_status){.kind = stuck.pids[HELPER_CUDA_START] ? DRIVER_STILL_HUNG
                                                                            : DRIVER_NOT_ASKED};

    struct driver_status status = {.kind = DRIVER_OK};
    double deadline_s = clock_monotonic_s() + timeout_s + CONTEXT_TIMEOUT_S * (double)gpus->count;
    for (struct record record; helper_next(&helper, deadline_s, INFINITY, &record);) {
        if (record.type == RECORD_DRIVER_STATUS)
            status = driver_status_read(&record);
        if (record.type != RECORD_NO_CONTEXT)
            continue;
        struct no_context_record sent = RECORD_READ(no_context_record, &record);
        struct gpu *gpu = find_gpu(evidence, sent.address);
        if (gpu)
            gpu->context_error = sent.cuda_error;
    }
    if (helper.has_finished) {
        /* Otherwise the next collection would find its contexts. */
        spawn_wait(helper.pid, deadline_s, NULL);
        return status;
    }
    if (helper.has_gone || helper.threads[0].crash_signal)
        return (struct driver_status){.kind = DRIVER_CRASHED, .error = "its library crashed"};
    return (struct driver_status){.kind = DRIVER_HUNG};
}

struct gpu_usage collect_gpu_usage(const struct gpu *gpu, double span_s, double counters_s,
                                   struct arena *arena)
{
    static pid_t last_pid;
    struct gpu_usage usage = {.counters = {NAN, NAN}};
    if (last_pid && !spawn_wait(last_pid, 0, NULL))
        return usage;
    AUTO(helper_abandon) struct helper helper = {0};
    helper_start(&helper, helper_kind_name(HELPER_USAGE),
                 (const char *[]){gpu->id.uuid, arena_printf(arena, "%f", span_s),
                                  arena_printf(arena, "%f", counters_s), NULL},
                 &(struct error){0});
    last_pid = helper.pid;
    double deadline_s = clock_deadline_s(USAGE_TIMEOUT_S) + counters_s;
    for (struct record record; helper_next(&helper, deadline_s, INFINITY, &record);) {
        if (record.type == RECORD_USAGE)
            *LIST_NEW(arena, &usage.users) = RECORD_READ(usage_record, &record);
        if (record.type == RECORD_COUNTERS)
            usage.counters = RECORD_READ(counters_record, &record);
    }
    return usage;
}
