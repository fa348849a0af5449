#include "diagnose/classify/power_budget.h"

#include "base/buf.h"
#include "model/gpu_memory.h"

#define STEP_W 5
#define TEST_CAP_PERCENT 75

/* The guess is for a CPU that reports no limit, or whose board has set it to "none". */
static double cpu_w(const double *readings)
{
    double guess_w = fmin(
        FIGURE_CPU_BASE_W + FIGURE_CPU_W_PER_THREAD * fmax(readings[HOST_CPU_THREADS], 8), 700);
    double limit_w =
        readings[HOST_CPU_POWER_LIMIT] < 1000 ? readings[HOST_CPU_POWER_LIMIT] : guess_w;
    return fmax(limit_w, readings[HOST_CPU_POWER]);
}

/* That share of a GPU's limit, within the range that the GPU accepts. */
static double capped_w(const struct gpu *gpu, double share)
{
    double limit_w = gpu_get(gpu, GPU_POWER_LIMIT);
    double least_w = gpu_get(gpu, GPU_POWER_LIMIT_MIN);
    if (share >= 1 || !(least_w > 0))
        return limit_w;
    return fmax(floor(limit_w * share / STEP_W) * STEP_W, ceil(least_w));
}

static double gpus_w(const struct evidence *evidence, double share)
{
    double sum_w = 0;
    LIST_EACH(gpu, evidence->gpus)
        sum_w += fmax(capped_w(gpu, share), 0);
    return sum_w;
}

const char *power_cap_command(const struct evidence *evidence, double share, struct arena *arena)
{
    AUTO(buf_free) struct buf each = {0};
    bool is_amd = evidence_vendor(evidence) == VENDOR_AMD;
    double common_w = is_amd ? NAN : capped_w(evidence->gpus.items[0], share);
    LIST_EACH(gpu, evidence->gpus) {
        double limit_w = capped_w(gpu, share);
        common_w = limit_w == common_w ? common_w : NAN;
        if (!(limit_w < gpu_get(gpu, GPU_POWER_LIMIT)))
            continue;
        buf_puts(&each, each.len ? "; " : "");
        if (is_amd) /* in microwatts */
            buf_printf(&each,
                       "echo %.0f000000 | sudo tee /sys/bus/pci/devices/%s/hwmon/*/power1_cap",
                       limit_w, pci_format(gpu->id.pci, arena));
        else
            buf_printf(&each, "sudo nvidia-smi -i %d -pl %.0f", gpu->id.index, limit_w);
    }
    return isnan(common_w) ? arena_copy(arena, buf_str(&each))
                           : arena_printf(arena, "sudo nvidia-smi -pl %.0f", common_w);
}

struct power_budget power_budget_of(const struct evidence *evidence, struct arena *arena)
{
    const double *readings = evidence->machine->readings;
    struct power_budget budget = {.limits_w = gpus_w(evidence, 1),
                                  .spikes_w = gpus_w(evidence, 1) * FIGURE_POWER_SPIKE_RATIO,
                                  .rest_w = cpu_w(readings) + FIGURE_BOARD_AND_DRIVES_W};
    double room_w =
        readings[HOST_SUPPLY] * (1 + FIGURE_SUPPLY_MARGIN_PERCENT / 100.0) - budget.rest_w;
    budget.is_known = !isnan(room_w) && budget.limits_w > 0;
    budget.fits = budget.spikes_w <= room_w;
    budget.lacks_a_limit =
        LIST_ANY(gpu, evidence->gpus, !gpu_shares_ram(gpu) && !(gpu_get(gpu, GPU_POWER_LIMIT) > 0));

    int percent = budget.is_known && !budget.fits ? 99 : TEST_CAP_PERCENT;
    while (percent > 0 && gpus_w(evidence, percent / 100.0) * FIGURE_POWER_SPIKE_RATIO > room_w)
        percent--;
    if (percent && gpus_w(evidence, percent / 100.0) < budget.limits_w)
        budget.command = power_cap_command(evidence, percent / 100.0, arena);
    return budget;
}
