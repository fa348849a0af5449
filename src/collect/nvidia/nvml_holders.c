/* NVML's lists of processes. Their entries have three sizes, depending on the driver. */
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "collect/nvidia/nvml.h"
#include "os/helper_child.h"

#define MAX_ENTRIES 1024
#define MAX_ENTRY_BYTES 32
#define MAX_PID 4194304
#define MAX_MIG_INSTANCES 8

/* What every layout starts with. */
struct entry {
    unsigned pid;
    unsigned long long memory_bytes; /* all ones if not known */
};

static struct entry entry_at(const uint8_t *list, size_t entry_bytes, unsigned index)
{
    struct entry entry;
    memcpy(&entry, list + index * entry_bytes, sizeof entry);
    return entry;
}

static bool is_plausible(const uint8_t *list, size_t entry_bytes, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        struct entry entry = entry_at(list, entry_bytes, i);
        if (entry.pid == 0 || entry.pid > MAX_PID ||
            (entry.memory_bytes >> 44 && entry.memory_bytes != ~0ULL))
            return false;
    }
    return true;
}

/* Some drivers changed the size without changing the symbol. With the wrong size, every
 * entry but the first is implausible. */
static size_t find_entry_bytes(const uint8_t *list, size_t expected, unsigned count)
{
    const size_t sizes[] = {expected, 24, 32, 16};
    ARRAY_EACH(size, sizes)
        if (is_plausible(list, *size, count))
            return *size;
    return 0;
}

/* A process that computes and draws is in two lists, with all its memory in each. */
struct tally {
    unsigned pids[GPU_MAX_HOLDERS];
    size_t count;
    double mib;
};

static void tally_add(struct tally *tally, unsigned pid, double mib)
{
    for (size_t i = 0; i < tally->count; i++)
        if (tally->pids[i] == pid)
            return;
    if (tally->count < COUNT_OF(tally->pids))
        tally->pids[tally->count++] = pid;
    tally->mib += fmax(mib, 0);
}

/* Returns whether the list could be read whole. */
static bool read_list(struct nvml_gpu *gpu, const char *kind, bool computes, struct tally *tally)
{
    static const struct {
        const char *suffix;
        size_t entry_bytes;
    } versions[] = {{"_v2", 24}, {"_v3", 24}, {"", 16}};
    ARRAY_EACH(version, versions) {
        char symbol[64];
        snprintf(symbol, sizeof symbol, "nvmlDeviceGet%sRunningProcesses%s", kind, version->suffix);
        uint8_t list[MAX_ENTRIES * MAX_ENTRY_BYTES] __attribute__((aligned(8))) = {0};
        unsigned count = MAX_ENTRIES;
        if (!NVML_CALL(gpu, symbol, &count, &list) || count > MAX_ENTRIES)
            continue;

        size_t entry_bytes = find_entry_bytes(list, version->entry_bytes, count);
        for (unsigned i = 0; i < count && entry_bytes; i++) {
            struct entry entry = entry_at(list, entry_bytes, i);
            double memory_mib =
                entry.memory_bytes == ~0ULL ? NAN : (double)entry.memory_bytes / (double)MIB;
            CHILD_QUEUE(holder_record, .thread = (int)child_thread_index(), .pid = (int)entry.pid,
                        .memory_mib = memory_mib, .computes = computes);
            tally_add(tally, entry.pid, memory_mib);
        }
        gpu->device.has_holders |= count > 0;
        gpu->device.holder_count += count;
        return entry_bytes != 0;
    }
    return false;
}

/* Only root may query a partitioned GPU as a whole; any user may query its instances. */
static void read_mig_instances(const struct nvml_gpu *gpu, struct tally *tally)
{
    for (unsigned i = 0; i < MAX_MIG_INSTANCES; i++) {
        struct nvml_gpu instance = {.library = gpu->library};
        if (LIBRARY_QUERY(gpu->library, "nvmlDeviceGetMigDeviceHandleByIndex", gpu->handle, i,
                          &instance.handle) == NVML_SUCCESS)
            read_list(&instance, "Compute", true, tally);
    }
}

void nvml_read_holders(struct nvml_gpu *gpu)
{
    unsigned is_partitioned = 0, pending_mode = 0;
    if (NVML_CALL(gpu, "nvmlDeviceGetMigMode", &is_partitioned, &pending_mode))
        backend_queue_reading(GPU_MIG, is_partitioned);

    gpu->device.has_holders = is_partitioned;
    gpu->device.holder_count = 0;
    struct tally tally = {0};
    bool is_complete = read_list(gpu, "Compute", true, &tally);
    gpu->device.has_holders |= !is_complete;
    if (is_partitioned && !is_complete)
        read_mig_instances(gpu, &tally);
    read_list(gpu, "MPSCompute", true, &tally);
    read_list(gpu, "Graphics", false, &tally);
    gpu->held_mib = is_complete ? tally.mib : NAN;
    if (gpu->memory_kind == MEMORY_HOST_RAM)
        backend_queue_reading(GPU_MEMORY_USED, gpu->held_mib);
    if (!gpu->device.is_gone)
        CHILD_QUEUE(holders_end_record, .thread = (int)child_thread_index(),
                    .is_complete = is_complete);
}

void nvml_send_usage(struct gpu_device *device, double span_s)
{
    struct nvml_gpu *gpu = (struct nvml_gpu *)device;
    struct {
        unsigned pid;
        unsigned long long time_us;
        unsigned load, memory_load, encoder_load, decoder_load;
    } samples[MAX_ENTRIES] = {0};
    unsigned count = MAX_ENTRIES;
    unsigned long long since_us =
        (unsigned long long)((clock_read_s(CLOCK_REALTIME) - span_s) * 1e6);
    if (!NVML_CALL(gpu, "nvmlDeviceGetProcessUtilization", &samples, &count, since_us))
        return;
    for (unsigned i = 0; i < MIN(count, MAX_ENTRIES); i++)
        if (samples[i].load > 0)
            CHILD_QUEUE(usage_record, .thread = (int)child_thread_index(),
                        .pid = (int)samples[i].pid, .load = samples[i].load);
}
