#include "model/gpu.h"

#include <stdlib.h>

#include "model/gpu_memory.h"

/* The driver and a display use some memory that belongs to no process. */
#define UNOWNED_MIB 400.0
#define UNOWNED_WITH_DISPLAY_MIB 1200.0

#define GROWTH_FADES_S 60.0

bool gpu_id_is_known(const struct gpu_id *id)
{
    return id->uuid[0] || id->pci.known || id->index != NO_INDEX;
}

bool gpu_id_same(const struct gpu_id *a, const struct gpu_id *b)
{
    if (a->uuid[0] && b->uuid[0])
        return strcmp(a->uuid, b->uuid) == 0;
    if (a->pci.known && b->pci.known)
        return pci_same_slot(a->pci, b->pci);
    return a->index != NO_INDEX && a->index == b->index;
}

/* Different indexes prove nothing: CUDA and nvidia-smi number the GPUs differently. */
bool gpu_id_differs(const struct gpu_id *a, const struct gpu_id *b)
{
    bool comparable = (a->uuid[0] && b->uuid[0]) || (a->pci.known && b->pci.known);
    return comparable && !gpu_id_same(a, b);
}

bool gpu_id_has_uuid(const struct gpu_id *id, struct str name)
{
    return str_starts(name, "GPU-") && str_equal(str_take(str_of(id->uuid), name.len), name);
}

int gpu_id_compare(const struct gpu_id *a, const struct gpu_id *b)
{
    if (a->pci.known != b->pci.known)
        return a->pci.known ? -1 : 1;
    return a->pci.known ? compare_numbers(pci_number(a->pci), pci_number(b->pci))
                        : compare_numbers(a->index, b->index);
}

void gpu_id_complete(struct gpu_id *id, const struct gpu_id *more)
{
    if (!id->uuid[0])
        STR_COPY(id->uuid, str_of(more->uuid));
    if (!id->pci.known)
        id->pci = more->pci;
    if (id->index == NO_INDEX)
        id->index = more->index;
}

bool gpus_share_machine(const struct gpu *a, const struct gpu *b)
{
    return a->host && b->host ? a->host == b->host : a->source == b->source;
}

void gpu_begin_sample(struct gpu *gpu, const struct log_time *at)
{
    double delta_s = log_time_delta_s(&gpu->seen, at);
    gpu->clock_is_real = delta_s > 0;
    gpu->clock_s += gpu->clock_is_real ? delta_s : 1;
    gpu->seen = *at;
}

void gpu_set(struct gpu *gpu, enum reading reading, double value)
{
    ASSERT(reading < READING_COUNT);
    if (isnan(value))
        return;
    struct measured *measured = &gpu->readings[reading];
    if (!measured->present || value > measured->max) {
        measured->max = value;
        measured->max_line = gpu->seen.line;
    }
    if (!measured->present || value < measured->min)
        measured->min = value;
    measured->present = true;
    measured->latest = value;
    measured->line = gpu->seen.line;

    if (reading_info[reading].cadence == CADENCE_FAST) {
        if (!measured->series)
            measured->series = must_calloc(sizeof *measured->series);
        series_add(measured->series, gpu->clock_s, value);
    }
}

void gpu_set_clock_reasons(struct gpu *gpu, uint64_t mask)
{
    gpu_set(gpu, GPU_SLOWED_BY_HARDWARE, (mask & 0x08) != 0);
    gpu_set(gpu, GPU_SLOWED_BY_HEAT_SW, (mask & 0x20) != 0);
    gpu_set(gpu, GPU_SLOWED_BY_HEAT_HW, (mask & 0x40) != 0);
    gpu_set(gpu, GPU_SLOWED_BY_BRAKE, (mask & 0x80) != 0);
}

double gpu_get(const struct gpu *gpu, enum reading reading)
{
    return gpu->readings[reading].present ? gpu->readings[reading].latest : NAN;
}

double gpu_peak(const struct gpu *gpu, enum reading reading)
{
    return gpu->readings[reading].present ? gpu->readings[reading].max : NAN;
}

bool gpu_asks_for_reboot(const struct gpu *gpu)
{
    double action = gpu_get(gpu, GPU_NEEDS_RESET);
    return action == RECOVERY_NODE_REBOOT || action == RECOVERY_SYSTEM_REBOOT;
}

bool gpu_asks_for_reset(const struct gpu *gpu)
{
    double action = gpu_get(gpu, GPU_NEEDS_RESET);
    return action > RECOVERY_NONE && action != RECOVERY_DRAIN_P2P && action != RECOVERY_IMEX &&
           !gpu_asks_for_reboot(gpu);
}

void gpu_add_holder(struct gpu *gpu, const struct holder *holder)
{
    if (gpu->holder_count == GPU_MAX_HOLDERS) {
        gpu->holder_list = HOLDERS_PARTIAL;
        return;
    }
    gpu->holders = must_realloc(gpu->holders, (gpu->holder_count + 1) * sizeof *holder);
    gpu->holders[gpu->holder_count++] = *holder;
}

const char *gpu_label(struct arena *arena, const struct gpu_id *id)
{
    if (id->index != NO_INDEX)
        return arena_printf(arena, "GPU %d", id->index);
    if (id->pci.known)
        return arena_printf(arena, "the GPU at %s", pci_format(id->pci, arena));
    return "the GPU";
}

double gpu_unowned_mib(const struct gpu *gpu)
{
    if (gpu_memory_is_managed_by_host(gpu))
        return 0;
    double unowned_mib = gpu_get(gpu, GPU_MEMORY_USED);
    HOLDER_EACH(holder, gpu)
        unowned_mib -= holder->is_dead ? 0 : holder->memory_mib;
    /* Most of AMD's GPUs drive a display, and most of NVIDIA's that do not say so drive none. */
    double drives_display = gpu_get(gpu, GPU_DRIVES_DISPLAY);
    bool has_display =
        isnan(drives_display) ? strcmp(gpu->kernel_driver, "amdgpu") == 0 : drives_display == 1;
    double allowance_mib = fmax(has_display ? UNOWNED_WITH_DISPLAY_MIB : UNOWNED_MIB,
                                0.01 * gpu_get(gpu, GPU_MEMORY_TOTAL));
    return gpu->holder_list != HOLDERS_UNKNOWN && unowned_mib > allowance_mib ? unowned_mib : 0;
}

bool gpu_has_dead_holder(const struct gpu *gpu)
{
    HOLDER_EACH(holder, gpu)
        if (holder->is_dead)
            return true;
    return false;
}

void gpu_forget_holders(struct gpu *gpu)
{
    gpu->holder_count = 0;
    gpu->holder_list = HOLDERS_UNKNOWN;
}

double holder_growth_mib(const struct holder *holder, double uptime_s)
{
    return holder->grown_mib * exp(-fmax(uptime_s - holder->grown_s, 0) / GROWTH_FADES_S);
}

bool holder_is_mps(const struct holder *holder)
{
    return strstr(holder->command, "nvidia-cuda-mps");
}

struct holder *gpu_find_holder(const struct gpu *gpu, int pid)
{
    for (size_t i = 0; i < gpu->holder_count; i++)
        if (gpu->holders[i].pid == pid)
            return &gpu->holders[i];
    return NULL;
}

void gpu_free(struct gpu *gpu)
{
    ARRAY_EACH(measured, gpu->readings) {
        if (measured->series)
            series_free(measured->series);
        free(measured->series);
    }
    free(gpu->holders);
}
