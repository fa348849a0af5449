/* Reads a GPU through NVML. A reading that the GPU or the driver does not support is not sent. */
#include <math.h>
#include <string.h>

#include "collect/nvidia/nvml.h"
#include "collect/nvidia/tegra.h"
#include "os/helper_child.h"

#define NO_SELECTOR (-1)
#define MAX_NVLINKS 36
#define MAX_EVENTS 64
#define EVENT_XID 0x8ULL
#define XID_NEW_RECOVERY_ACTION 154
#define MAX_SAMPLE_AGE_S 3.0
#define MAX_SAMPLES 256
#define SAMPLES_OF_POWER 0
#define VIRTUAL_SLICE_OF_A_GPU 2
#define COMPUTE_DEFAULT 0
#define COMPUTE_PROHIBITED 2
#define FABRIC_IN_PROGRESS 2
#define FABRIC_COMPLETED 3

/* A call that returns one unsigned number. Some take a selector first. */
static const struct {
    const char *symbol;
    int selector;
    double scale;
} plain_calls[READING_COUNT] = {
    [GPU_MINOR] = {"nvmlDeviceGetMinorNumber", NO_SELECTOR, 1},
    [GPU_DRIVES_DISPLAY] = {"nvmlDeviceGetDisplayActive", NO_SELECTOR, 1},
    [GPU_PERSISTENT] = {"nvmlDeviceGetPersistenceMode", NO_SELECTOR, 1},
    [GPU_POWER] = {"nvmlDeviceGetPowerUsage", NO_SELECTOR, 1e-3},
    [GPU_POWER_LIMIT] = {"nvmlDeviceGetEnforcedPowerLimit", NO_SELECTOR, 1e-3},
    [GPU_CLOCK] = {"nvmlDeviceGetClockInfo", 1, 1},
    [GPU_CLOCK_MAX] = {"nvmlDeviceGetMaxClockInfo", 1, 1},
    [GPU_FAN] = {"nvmlDeviceGetFanSpeed", NO_SELECTOR, 1},
    [GPU_TEMPERATURE] = {"nvmlDeviceGetTemperature", 0, 1},
    [GPU_TEMPERATURE_SLOWDOWN] = {"nvmlDeviceGetTemperatureThreshold", 1, 1},
    [GPU_MEMORY_TEMPERATURE_MAX] = {"nvmlDeviceGetTemperatureThreshold", 2, 1},
    [GPU_TEMPERATURE_MAX] = {"nvmlDeviceGetTemperatureThreshold", 3, 1},
    [GPU_LINK_GENERATION] = {"nvmlDeviceGetCurrPcieLinkGeneration", NO_SELECTOR, 1},
    [GPU_LINK_GENERATION_MAX] = {"nvmlDeviceGetMaxPcieLinkGeneration", NO_SELECTOR, 1},
    [GPU_LINK_WIDTH] = {"nvmlDeviceGetCurrPcieLinkWidth", NO_SELECTOR, 1},
    [GPU_LINK_REPLAYS] = {"nvmlDeviceGetPcieReplayCounter", NO_SELECTOR, 1},
    [GPU_REPAIR_PENDING] = {"nvmlDeviceGetRetiredPagesPendingStatus", NO_SELECTOR, 1},
};

static bool read_plain(struct nvml_gpu *gpu, enum reading reading)
{
    const char *symbol = plain_calls[reading].symbol;
    int selector = plain_calls[reading].selector;
    ASSERT(symbol);
    unsigned value = 0;
    bool is_known = selector == NO_SELECTOR ? NVML_CALL(gpu, symbol, &value)
                                            : NVML_CALL(gpu, symbol, selector, &value);
    if (is_known)
        backend_queue_reading(reading, value * plain_calls[reading].scale);
    return is_known;
}

static void read_utilisation(struct nvml_gpu *gpu)
{
    unsigned load[2] = {0, 0};
    if (NVML_CALL(gpu, "nvmlDeviceGetUtilizationRates", &load)) {
        gpu->device.has_had_load |= load[0] > 0;
        backend_queue_reading(GPU_LOAD, load[0]);
        backend_queue_reading(GPU_MEMORY_LOAD, load[1]);
    }
}

static void read_use(struct nvml_gpu *gpu)
{
    read_plain(gpu, GPU_MINOR);
    read_plain(gpu, GPU_DRIVES_DISPLAY);
    read_plain(gpu, GPU_PERSISTENT);
    nvml_read_memory(gpu, true);
    read_utilisation(gpu);

    unsigned mode = 0;
    if (NVML_CALL(gpu, "nvmlDeviceGetVirtualizationMode", &mode))
        backend_queue_reading(GPU_VIRTUAL, mode == VIRTUAL_SLICE_OF_A_GPU);
}

enum {
    FIELD_NVLINK_RECOVERIES = 59,
    FIELD_MEMORY_TEMPERATURE = 82,
    FIELD_INSTANT_POWER = 186,
    FIELD_RECOVERY_ACTION = 230,
    FIELD_FIRST_SLOWDOWN_TIME_OF_575 = 251,
    FIELD_FIRST_SLOWDOWN_TIME = 269,
};

struct field {
    unsigned id, scope;
    long long time, latency;
    unsigned type, result;
    uint64_t value;
};

static double value_of_field(unsigned type, const void *bytes)
{
    enum {
        DOUBLE,
        UNSIGNED,
        UNSIGNED_LONG,
        UNSIGNED_64,
        SIGNED_64,
        SIGNED,
        UNSIGNED_16
    };
    union {
        double real;
        uint16_t u16;
        uint32_t u32;
        int32_t i32;
        uint64_t u64;
        int64_t i64;
    } value;
    memcpy(&value, bytes, sizeof value);
    const double by_type[] = {
        [DOUBLE] = value.real,
        [UNSIGNED] = value.u32,
        [UNSIGNED_LONG] = (double)value.u64,
        [UNSIGNED_64] = (double)value.u64,
        [SIGNED_64] = (double)value.i64,
        [SIGNED] = value.i32,
        [UNSIGNED_16] = value.u16,
    };
    return type < COUNT_OF(by_type) ? by_type[type] : NAN;
}

/* NAN if the GPU or the driver lacks it. */
static double read_field(struct nvml_gpu *gpu, unsigned id)
{
    struct field field = {id};
    if (!NVML_CALL(gpu, "nvmlDeviceGetFieldValues", 1, &field))
        return NAN;
    gpu->last_result = (int)field.result;
    return field.result == NVML_SUCCESS ? value_of_field(field.type, &field.value) : NAN;
}

static void queue_field(struct nvml_gpu *gpu, unsigned id, enum reading reading, double scale)
{
    backend_queue_reading(reading, read_field(gpu, id) * scale);
}

/* Driver 575 added these fields, and 580.82 swapped their ids with those of power smoothing. */
static void read_slowdown_times(struct nvml_gpu *gpu)
{
    static const enum reading times[] = {GPU_HEAT_SW_TIME, GPU_HEAT_HW_TIME, GPU_BRAKE_TIME};
    if (strverscmp(gpu->driver_version, "575") < 0)
        return;
    unsigned id = strverscmp(gpu->driver_version, "580.82") < 0 ? FIELD_FIRST_SLOWDOWN_TIME_OF_575
                                                                : FIELD_FIRST_SLOWDOWN_TIME;
    ARRAY_EACH(reading, times)
        queue_field(gpu, id++, *reading, 1e-3);
}

/* Some GPUs without the sensor report 0. */
static void read_memory_temperature(struct nvml_gpu *gpu)
{
    double celsius = read_field(gpu, FIELD_MEMORY_TEMPERATURE);
    gpu->lacks_memory_temperature = gpu->last_result == NVML_NOT_SUPPORTED;
    if (celsius > 0)
        backend_queue_reading(GPU_MEMORY_TEMPERATURE, celsius);
}

static void read_compute_mode(struct nvml_gpu *gpu)
{
    unsigned mode = COMPUTE_DEFAULT;
    if (!NVML_CALL(gpu, "nvmlDeviceGetComputeMode", &mode))
        return;
    backend_queue_reading(GPU_EXCLUSIVE, mode != COMPUTE_DEFAULT && mode != COMPUTE_PROHIBITED);
    backend_queue_reading(GPU_PROHIBITED, mode == COMPUTE_PROHIBITED);
}

static void read_temperature(struct nvml_gpu *gpu)
{
    struct {
        unsigned version;
        int sensor, celsius;
    } core = {NVML_VERSION_OF(core, 1)};
    if (!read_plain(gpu, GPU_TEMPERATURE) && NVML_CALL(gpu, "nvmlDeviceGetTemperatureV", &core))
        backend_queue_reading(GPU_TEMPERATURE, core.celsius);
}

static void read_temperature_margin(struct nvml_gpu *gpu)
{
    struct {
        unsigned version;
        int celsius;
    } margin = {NVML_VERSION_OF(margin, 1)};
    if (NVML_CALL(gpu, "nvmlDeviceGetMarginTemperature", &margin))
        backend_queue_reading(GPU_TEMPERATURE_MARGIN, margin.celsius);
}

static void read_clock_reasons(struct nvml_gpu *gpu)
{
    unsigned long long mask = 0;
    if (!NVML_CALL(gpu, "nvmlDeviceGetCurrentClocksEventReasons", &mask) &&
        !NVML_CALL(gpu, "nvmlDeviceGetCurrentClocksThrottleReasons", &mask))
        return;
    struct gpu decoded = {0};
    gpu_set_clock_reasons(&decoded, mask);
    for (enum reading reading = 0; reading < READING_COUNT; reading++)
        if (decoded.readings[reading].present)
            backend_queue_reading(reading, gpu_get(&decoded, reading));
}

static void read_memory_errors(struct nvml_gpu *gpu)
{
    static const enum reading counters[2][2] = {
        {GPU_ECC_CORRECTED, GPU_ECC_CORRECTED_EVER},
        {GPU_ECC_UNCORRECTED, GPU_ECC_UNCORRECTED_EVER},
    };
    unsigned long long count = 0;
    for (int kind = 0; kind < 2; kind++)
        for (int span = 0; span < 2; span++)
            if (NVML_CALL(gpu, "nvmlDeviceGetTotalEccErrors", kind, span, &count))
                backend_queue_reading(counters[kind][span], (double)count);

    /* GPUs remap rows from Ampere on, and retired pages before that. */
    unsigned corrected = 0, uncorrected = 0, is_pending = 0, has_failed = 0;
    if (NVML_CALL(gpu, "nvmlDeviceGetRemappedRows", &corrected, &uncorrected, &is_pending,
                  &has_failed)) {
        backend_queue_reading(GPU_ROWS_REMAPPED, uncorrected);
        backend_queue_reading(GPU_REPAIR_PENDING, is_pending);
        backend_queue_reading(GPU_REPAIR_FAILED, has_failed);
    } else if (read_plain(gpu, GPU_REPAIR_PENDING)) {
        unsigned retired = 0;
        for (int cause = 0; cause < 2; cause++) {
            unsigned long long pages[128] = {0};
            unsigned page_count = COUNT_OF(pages);
            if (NVML_CALL(gpu, "nvmlDeviceGetRetiredPages", cause, &page_count, &pages))
                retired += page_count;
        }
        backend_queue_reading(GPU_PAGES_RETIRED, retired);
    }
}

static void read_fabric(struct nvml_gpu *gpu)
{
    unsigned links = 0;
    unsigned links_up = 0;
    for (unsigned is_up = 0;
         links < MAX_NVLINKS && NVML_CALL(gpu, "nvmlDeviceGetNvLinkState", links, &is_up); links++)
        links_up += is_up;
    if (links)
        backend_queue_reading(GPU_NVLINKS_UP, links_up);

    struct {
        unsigned char cluster[16];
        unsigned status, clique;
        unsigned char state;
    } fabric = {0};
    if (!NVML_CALL(gpu, "nvmlDeviceGetGpuFabricInfo", &fabric) || !fabric.state)
        return;
    backend_queue_reading(GPU_FABRIC_WAITING, fabric.state == FABRIC_IN_PROGRESS);
    backend_queue_reading(GPU_FABRIC_FAILED, fabric.state == FABRIC_COMPLETED &&
                                                 fabric.status != NVML_SUCCESS &&
                                                 fabric.status != NVML_NOT_SUPPORTED);
}

static void read_health(struct nvml_gpu *gpu)
{
    static const enum reading sensors[] = {GPU_POWER, GPU_POWER_LIMIT, GPU_CLOCK, GPU_FAN};
    static const enum reading settings[] = {
        GPU_CLOCK_MAX,       GPU_TEMPERATURE_SLOWDOWN, GPU_MEMORY_TEMPERATURE_MAX,
        GPU_TEMPERATURE_MAX, GPU_LINK_GENERATION,      GPU_LINK_GENERATION_MAX,
        GPU_LINK_WIDTH,      GPU_LINK_REPLAYS};
    gpu->failures = 0;
    ARRAY_EACH(sensor, sensors)
        read_plain(gpu, *sensor);
    read_temperature(gpu);
    read_temperature_margin(gpu);
    /* A single sensor, usually the fan's, fails on many healthy GPUs. */
    backend_queue_reading(GPU_FAILED_SENSORS, gpu->failures > 1 ? gpu->failures : 0);

    ARRAY_EACH(setting, settings)
        read_plain(gpu, *setting);
    unsigned min_mw = 0, max_mw = 0;
    if (NVML_CALL(gpu, "nvmlDeviceGetPowerManagementLimitConstraints", &min_mw, &max_mw)) {
        backend_queue_reading(GPU_POWER_LIMIT_MIN, min_mw / 1e3);
        backend_queue_reading(GPU_POWER_LIMIT_MAX, max_mw / 1e3);
    }
    int major = 0, minor = 0;
    if (NVML_CALL(gpu, "nvmlDeviceGetCudaComputeCapability", &major, &minor))
        backend_queue_reading(GPU_CAPABILITY, major * 10.0 + minor);
    read_clock_reasons(gpu);
    read_compute_mode(gpu);
    read_slowdown_times(gpu);
    queue_field(gpu, FIELD_NVLINK_RECOVERIES, GPU_NVLINK_RECOVERIES, 1);
    read_memory_temperature(gpu);
    queue_field(gpu, FIELD_RECOVERY_ACTION, GPU_NEEDS_RESET, 1);
    read_memory_errors(gpu);
    read_fabric(gpu);
}

/* On most GPUs the usual reading is an average over a second, which hides the spikes. */
static double read_instant_power(struct nvml_gpu *gpu)
{
    double instant_mw = gpu->lacks_instant_power ? NAN : read_field(gpu, FIELD_INSTANT_POWER);
    if (!isnan(instant_mw))
        return instant_mw / 1e3;
    unsigned power_mw = 0;
    if (!NVML_CALL(gpu, "nvmlDeviceGetPowerUsage", &power_mw))
        return NAN;
    gpu->lacks_instant_power = true;
    return power_mw / 1e3;
}

static void read_load(struct nvml_gpu *gpu)
{
    gpu->device.power_w = read_instant_power(gpu);
    backend_queue_reading(GPU_POWER, gpu->device.power_w);
    read_utilisation(gpu);
    nvml_read_memory(gpu, false);
    read_temperature(gpu);
}

/* Their times are by the wall clock, which can be set, so each is sent as an age from the newest.
 */
static void read_power_samples(struct nvml_gpu *gpu)
{
    struct {
        unsigned long long time_us;
        uint64_t value;
    } samples[MAX_SAMPLES] = {0};
    unsigned type = 0, count = MAX_SAMPLES;
    if (!NVML_CALL(gpu, "nvmlDeviceGetSamples", SAMPLES_OF_POWER, 0ULL, &type, &count, &samples) ||
        count > MAX_SAMPLES)
        return;

    uint64_t newest_us = 0;
    for (unsigned i = 0; i < count; i++)
        newest_us = MAX(newest_us, samples[i].time_us);
    uint64_t known_us = gpu->newest_sample_us && gpu->newest_sample_us <= newest_us
                            ? gpu->newest_sample_us
                            : newest_us - 1;
    gpu->newest_sample_us = newest_us;
    for (unsigned i = 0; i < count; i++) {
        double age_s = (double)(newest_us - samples[i].time_us) / 1e6;
        if (samples[i].time_us > known_us && age_s < MAX_SAMPLE_AGE_S)
            CHILD_QUEUE(reading_record, .thread = (int)child_thread_index(),
                        .reading = GPU_POWER_SAMPLE,
                        .value = value_of_field(type, &samples[i].value) / 1e3, .age_s = age_s);
    }
}

static void read_clock(struct nvml_gpu *gpu)
{
    read_plain(gpu, GPU_CLOCK);
    read_clock_reasons(gpu);
    if (!gpu->lacks_memory_temperature)
        read_memory_temperature(gpu);
}

static void read_link_and_fan(struct nvml_gpu *gpu)
{
    read_plain(gpu, GPU_LINK_REPLAYS);
    read_plain(gpu, GPU_FAN);
}

static void subscribe(struct nvml_gpu *gpu)
{
    void *set = NULL;
    if (!gpu->device.is_gone &&
        LIBRARY_QUERY(gpu->library, "nvmlEventSetCreate", &set) == NVML_SUCCESS &&
        LIBRARY_QUERY(gpu->library, "nvmlDeviceRegisterEvents", gpu->handle, EVENT_XID, set) ==
            NVML_SUCCESS)
        gpu->events = set;
}

static void read_events(struct nvml_gpu *gpu)
{
    bool has_v2 = capture_number("has-event-wait-v2",
                                 library_find(gpu->library, "nvmlEventSetWait_v2") != NULL) == 1;
    const char *symbol = has_v2 ? "nvmlEventSetWait_v2" : "nvmlEventSetWait";
    struct {
        void *device;
        unsigned long long type, code;
        unsigned mig_ids[2];
    } event = {0};
    int count = 0;
    for (; gpu->events && count < MAX_EVENTS &&
           LIBRARY_QUERY(gpu->library, symbol, gpu->events, &event, 0U) == NVML_SUCCESS;
         count++) {
        if (event.code == XID_NEW_RECOVERY_ACTION) /* the event does not include the action */
            queue_field(gpu, FIELD_RECOVERY_ACTION, GPU_NEEDS_RESET, 1);
        else
            CHILD_SEND(xid_record, .thread = (int)child_thread_index(), .code = (int)event.code);
    }
    gpu->device.has_new_events = count > 0;
}

void nvml_query(struct gpu_device *device, enum gpu_query query)
{
    static void (*const readers[QUERY_COUNT])(struct nvml_gpu * gpu) = {
        [QUERY_SUBSCRIBE] = subscribe,
        [QUERY_EVENTS] = read_events,
        [QUERY_USE] = read_use,
        [QUERY_HOLDERS] = nvml_read_holders,
        [QUERY_HEALTH] = read_health,
        [QUERY_LOAD] = read_load,
        [QUERY_POWER_SAMPLES] = read_power_samples,
        [QUERY_CLOCK] = read_clock,
        [QUERY_LINK_AND_FAN] = read_link_and_fan,
    };
    struct nvml_gpu *gpu = (struct nvml_gpu *)device;
    if (gpu->tegra_device[0])
        tegra_query(gpu, query);
    else
        readers[query](gpu);
}
