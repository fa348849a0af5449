#include "diagnose/classify/gpu_limits.h"

#include "model/knowledge.h"

/* Some GPUs give 0, or a margin, in the place of a limit. */
#define LOWEST_TRUE_LIMIT_C 50

static double true_limit_c(const struct gpu *gpu, enum reading reading)
{
    return gpu_get(gpu, reading) > LOWEST_TRUE_LIMIT_C ? gpu_get(gpu, reading) : NAN;
}

/* From Ada on, GPUs report the degrees left to their limit rather than the limit. */
double heat_limit_c(const struct gpu *gpu)
{
    double limit_c =
        fmin(true_limit_c(gpu, GPU_TEMPERATURE_MAX), true_limit_c(gpu, GPU_TEMPERATURE_SLOWDOWN));
    if (!isnan(limit_c))
        return limit_c;
    return gpu_get(gpu, GPU_TEMPERATURE) + gpu_get(gpu, GPU_TEMPERATURE_MARGIN);
}

double memory_heat_limit_c(const struct gpu *gpu)
{
    double limit_c = true_limit_c(gpu, GPU_MEMORY_TEMPERATURE_MAX);
    return isnan(limit_c) ? FIGURE_HOT_GPU_MEMORY_C : limit_c;
}

double new_link_errors(const struct gpu *gpu)
{
    static const enum reading counters[] = {GPU_LINK_REPLAYS, GPU_AER_CORRECTED, GPU_AER_NONFATAL,
                                            GPU_AER_FATAL};
    double errors = NAN;
    ARRAY_EACH(counter, counters)
        if (gpu->readings[*counter].present)
            errors = fmax(errors, 0) + gpu->readings[*counter].latest - gpu->readings[*counter].min;
    return errors;
}
