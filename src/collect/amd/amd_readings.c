/* A GPU's memory, setup and sensors. Two of its files must never be read: pcie_bw sleeps for a
 * second, and amdgpu_gpu_recover resets the GPU. */
#include "base/clock.h"
#include "collect/amd/amd_gpu.h"

#define PER_MILLI 1e-3
#define PER_MICRO 1e-6
#define MAX_PWM 255
/* RDNA3 says that its hot spot throttles it even when it is cold. */
#define NEAR_LIMIT_C 10

static double mib_in(const struct amd_gpu *gpu, const char *file)
{
    return amd_number(gpu, file) / (double)MIB;
}

/* An APU's VRAM is a small part of the RAM that the BIOS has set aside. Jobs use GTT, which is
 * ordinary RAM up to a limit. */
static double memory_mib(const struct amd_gpu *gpu, const char *vram_file, const char *gtt_file)
{
    double vram_mib = mib_in(gpu, vram_file);
    return gpu->is_integrated ? fmax(vram_mib, 0) + mib_in(gpu, gtt_file) : vram_mib;
}

void amd_read_memory(struct amd_gpu *gpu, bool with_total)
{
    if (with_total) {
        gpu->total_mib = memory_mib(gpu, "mem_info_vram_total", "mem_info_gtt_total");
        backend_queue_reading(GPU_MEMORY_TOTAL, gpu->total_mib);
        if (gpu->is_integrated)
            backend_queue_reading(GPU_MEMORY_DEDICATED, mib_in(gpu, "mem_info_vram_total"));
    }
    gpu->device.used_mib = memory_mib(gpu, "mem_info_vram_used", "mem_info_gtt_used");
    backend_queue_reading(GPU_MEMORY_USED, gpu->device.used_mib);
}

static bool has_enabled_connector(const struct amd_gpu *gpu, const char *card)
{
    AUTO(buf_free) struct buf buf = {0};
    AUTO(close_dir) DIR *connectors = root_list(PCI_DEVICES "/%s/drm/%s", gpu->address, card);
    for (const char *name; (name = next_name(connectors));)
        if (str_starts(str_of(name), card) &&
            str_is(root_read_at_once(&buf, PCI_DEVICES "/%s/drm/%s/%s/enabled", gpu->address, card,
                                     name),
                   "enabled"))
            return true;
    return false;
}

static void read_display(struct amd_gpu *gpu)
{
    AUTO(close_dir) DIR *cards = root_list(PCI_DEVICES "/%s/drm", gpu->address);
    gpu->drives_display = false;
    for (const char *name; (name = next_name(cards));)
        gpu->drives_display |= str_starts(str_of(name), "card") && has_enabled_connector(gpu, name);
    if (cards)
        backend_queue_reading(GPU_DRIVES_DISPLAY, gpu->drives_display);
}

void amd_read_setup(struct amd_gpu *gpu)
{
    AUTO(buf_free) struct buf buf = {0};
    read_display(gpu);
    backend_queue_reading(GPU_SHARES_RAM, gpu->is_integrated);
    uint64_t firmware = str_hex(amd_read(gpu, "fw_version/mes_fw_version", &buf));
    if (firmware)
        backend_queue_reading(GPU_MES_FIRMWARE, (double)firmware);
    if (!gpu->node_count)
        return;
    backend_queue_reading(GPU_GFX_TARGET, gpu->nodes[0]->gfx_target);
    backend_queue_reading(GPU_PARTITIONS, (double)gpu->node_count);
    backend_queue_reading(GPU_MIG, gpu->node_count > 1);
    if (gpu->nodes[0]->rocm_number >= 0)
        backend_queue_reading(GPU_CUDA_ORDER, gpu->nodes[0]->rocm_number);
}

/* The kernel keeps a reset's dump for five minutes. Anyone can see its link; only root can read it.
 */
void amd_read_dump(struct amd_gpu *gpu)
{
    backend_queue_reading(GPU_HAS_DUMP, root_has(PCI_DEVICES "/%s/devcoredump", gpu->address));
}

void amd_read_load(struct amd_gpu *gpu)
{
    double load = amd_number(gpu, "gpu_busy_percent");
    if (load > 0) {
        gpu->device.has_had_load = true;
        gpu->active_s = clock_monotonic_s();
    }
    backend_queue_reading(GPU_LOAD, load);
    backend_queue_reading(GPU_MEMORY_LOAD, amd_number(gpu, "mem_busy_percent"));
}

/* A sensor that is not fitted gives 0. */
static double celsius(const struct amd_gpu *gpu, const char *file)
{
    double value = amd_sensor(gpu, file) * PER_MILLI;
    return value > 0 ? value : NAN;
}

/* The first sensor is at the chip's edge. The MI300 has only the second, at its hottest spot. */
static double chip_celsius(const struct amd_gpu *gpu, const char *edge, const char *hot_spot)
{
    double value = celsius(gpu, edge);
    return isnan(value) ? celsius(gpu, hot_spot) : value;
}

void amd_read_power_and_heat(struct amd_gpu *gpu)
{
    double power = amd_sensor(gpu, "power1_input");
    gpu->device.power_w = PER_MICRO * (isnan(power) ? amd_sensor(gpu, "power1_average") : power);
    backend_queue_reading(GPU_POWER, gpu->device.power_w);
    backend_queue_reading(GPU_TEMPERATURE, chip_celsius(gpu, "temp1_input", "temp2_input"));
}

void amd_read_clock(struct amd_gpu *gpu)
{
    double hot_spot_c = celsius(gpu, "temp2_input");
    bool has_hot_spot = hot_spot_c >= celsius(gpu, "temp2_crit") - NEAR_LIMIT_C;
    backend_queue_reading(GPU_CLOCK, amd_sensor(gpu, "freq1_input") * PER_MICRO);
    backend_queue_reading(GPU_HOT_SPOT_TEMPERATURE, hot_spot_c);
    backend_queue_reading(GPU_MEMORY_TEMPERATURE, celsius(gpu, "temp3_input"));
    backend_queue_reading(GPU_SLOWED_BY_HEAT_SW, amd_is_slowed_by_heat(gpu, has_hot_spot));
}

void amd_read_fan(struct amd_gpu *gpu)
{
    backend_queue_reading(GPU_FAN, rint(100 * amd_sensor(gpu, "pwm1") / MAX_PWM));
}

/* Its lines are like "2: 2208Mhz *". */
static double highest_clock_mhz(const struct amd_gpu *gpu)
{
    AUTO(buf_free) struct buf buf = {0};
    double highest = 0;
    for (struct str lines = amd_read(gpu, "pp_dpm_sclk", &buf); lines.len;) {
        struct str level = str_split(&lines, '\n');
        str_split(&level, ':');
        highest = fmax(highest, str_number(str_trim(level)));
    }
    return highest > 0 ? highest : NAN;
}

static void read_power_limit(const struct amd_gpu *gpu, enum reading reading, const char *file)
{
    double limit_w = amd_sensor(gpu, file) * PER_MICRO;
    backend_queue_reading(reading, limit_w > 0 ? limit_w : NAN);
}

void amd_read_limits(struct amd_gpu *gpu)
{
    read_power_limit(gpu, GPU_POWER_LIMIT, "power1_cap");
    read_power_limit(gpu, GPU_POWER_LIMIT_MIN, "power1_cap_min");
    read_power_limit(gpu, GPU_POWER_LIMIT_MAX, "power1_cap_max");
    backend_queue_reading(GPU_TEMPERATURE_SLOWDOWN, chip_celsius(gpu, "temp1_crit", "temp2_crit"));
    backend_queue_reading(GPU_HOT_SPOT_TEMPERATURE_MAX, celsius(gpu, "temp2_crit"));
    backend_queue_reading(GPU_MEMORY_TEMPERATURE_MAX, celsius(gpu, "temp3_crit"));
    backend_queue_reading(GPU_CLOCK_MAX, highest_clock_mhz(gpu));
}
