/* The health of each GPU, from its readings: heat, power, memory, link and firmware. */
#include "diagnose/classify/gpu_limits.h"
#include "diagnose/rules/rules.h"
#include "model/gpu_memory.h"

#define HOTTER_THAN_PEER_C 15

/* Laptops flag a thermal slowdown while cold and idle. */
#define THROTTLE_CREDIBLE_C 70
#define SUSTAINED_US 60e6

#define MANY_CORRECTED_ERRORS 100000
#define MANY_REPLAYS 1000
#define MANY_LINK_ERRORS 100
#define MORE_THAN_PROBING_MAKES 10
/* This long after a boot, the Fabric Manager should have set up the links. */
#define FABRIC_START_S 600.0

static struct symptom *report_peak(struct diagnosis *diagnosis, enum signature_id id,
                                   const struct gpu *gpu, enum reading reading)
{
    struct symptom *symptom = symptom_on_peak(diagnosis, id, gpu, reading);
    symptom_set_count(symptom, "value", gpu_peak(gpu, reading));
    symptom_set_count(symptom, "temperature", gpu_peak(gpu, GPU_TEMPERATURE));
    symptom_set_count(symptom, "clock", gpu_get(gpu, GPU_CLOCK));
    if (strcmp(reading_info[reading].unit, "us") == 0)
        symptom_set_duration(symptom, "duration", gpu_peak(gpu, reading) / 1e6);
    return symptom;
}

/* Adds a symptom if the reading ever reached `threshold`. */
static bool check(struct diagnosis *diagnosis, const struct gpu *gpu, enum reading reading,
                  double threshold, enum signature_id id)
{
    if (!(gpu_peak(gpu, reading) >= threshold))
        return false;
    symptom_set_count(report_peak(diagnosis, id, gpu, reading), "limit", threshold);
    return true;
}

static bool are_same_model(const struct gpu *a, const struct gpu *b)
{
    return a != b && strcmp(a->name, b->name) == 0 && gpus_share_machine(a, b);
}

static double coolest_busy_peer_c(const struct evidence *evidence, const struct gpu *gpu)
{
    double coolest_c = NAN;
    LIST_EACH(twin, evidence->gpus)
        if (are_same_model(twin, gpu) && gpu_peak(twin, GPU_LOAD) >= gpu_peak(gpu, GPU_LOAD) - 20)
            coolest_c = fmin(coolest_c, gpu_peak(twin, GPU_TEMPERATURE));
    return coolest_c;
}

static bool judge_temperature(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    double limit_c = heat_limit_c(gpu);
    double peak_c = gpu_peak(gpu, GPU_TEMPERATURE);
    if (peak_c >= limit_c - 1) /* a GPU that throttles holds itself just below */
        symptom_set_count(report_peak(diagnosis, SIG_HEAT_AT_LIMIT, gpu, GPU_TEMPERATURE), "limit",
                          limit_c);
    if (!isnan(limit_c))
        return peak_c >= limit_c - 1;

    double peer_c = coolest_busy_peer_c(diagnosis->evidence, gpu);
    bool stands_out = peak_c - peer_c >= HOTTER_THAN_PEER_C;
    if (!(peak_c >= FIGURE_HOT_GPU_C ||
          (peak_c >= FIGURE_WARM_GPU_C && (stands_out || gpu_peak(gpu, GPU_FAN) >= 95))))
        return false;
    struct symptom *symptom = report_peak(diagnosis, SIG_HEAT_HIGH, gpu, GPU_TEMPERATURE);
    if (peak_c - peer_c >= 5)
        symptom_set_count(symptom, "twin", peer_c);
    symptom_set_count(symptom, "fan", gpu_peak(gpu, GPU_FAN));
    return true;
}

static bool judge_heat(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    bool is_hot = judge_temperature(diagnosis, gpu);
    is_hot |=
        check(diagnosis, gpu, GPU_MEMORY_TEMPERATURE, memory_heat_limit_c(gpu), SIG_HEAT_IN_MEMORY);
    is_hot = is_hot || check(diagnosis, gpu, GPU_HOT_SPOT_TEMPERATURE,
                             gpu_get(gpu, GPU_HOT_SPOT_TEMPERATURE_MAX), SIG_HEAT_AT_HOT_SPOT);
    is_hot |= check(diagnosis, gpu, GPU_SLOWED_BY_HEAT_HW, 1, SIG_HEAT_EMERGENCY) ||
              check(diagnosis, gpu, GPU_HEAT_HW_TIME, SUSTAINED_US, SIG_HEAT_IN_THE_PAST);
    bool is_cold_and_idle = gpu_peak(gpu, GPU_TEMPERATURE) < THROTTLE_CREDIBLE_C &&
                            !(gpu_peak(gpu, GPU_LOAD) >= GPU_BUSY_PERCENT);
    if (!is_cold_and_idle)
        is_hot |= check(diagnosis, gpu, GPU_SLOWED_BY_HEAT_SW, 1, SIG_HEAT_THROTTLING);
    return is_hot;
}

static void judge_power(struct diagnosis *diagnosis, const struct gpu *gpu, bool is_hot)
{
    if (check(diagnosis, gpu, GPU_SLOWED_BY_BRAKE, 1, SIG_POWER_BRAKE) ||
        check(diagnosis, gpu, GPU_BRAKE_TIME, 1e6, SIG_POWER_BRAKE_IN_THE_PAST))
        return;
    /* This flag is also set briefly when the clocks change, so only its latest value counts. */
    if (!is_hot && gpu_get(gpu, GPU_SLOWED_BY_HARDWARE) == 1)
        report_peak(diagnosis, SIG_HARDWARE_SLOWDOWN, gpu, GPU_SLOWED_BY_HARDWARE);
}

static void judge_memory(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    bool is_bad = check(diagnosis, gpu, GPU_REPAIR_FAILED, 1, SIG_REPAIR_FAILED);
    is_bad |= check(diagnosis, gpu, GPU_ECC_UNCORRECTED, 1, SIG_ECC_UNCORRECTED);
    is_bad |=
        check(diagnosis, gpu, GPU_ECC_SRAM_EVER, FIGURE_SRAM_ERRORS_LIMIT + 1, SIG_ECC_SRAM_WORN);
    is_bad |= check(diagnosis, gpu, GPU_REPAIR_PENDING, 1, SIG_REPAIR_PENDING);
    is_bad |=
        evidence_vendor(diagnosis->evidence) == VENDOR_NVIDIA &&
        check(diagnosis, gpu, GPU_PAGES_RETIRED, FIGURE_RETIRED_PAGES_LIMIT, SIG_PAGES_RUNNING_OUT);
    is_bad |=
        check(diagnosis, gpu, GPU_ECC_CORRECTED, MANY_CORRECTED_ERRORS, SIG_ECC_MANY_CORRECTED);
    if (!is_bad)
        check(diagnosis, gpu, GPU_ECC_UNCORRECTED_EVER, 1, SIG_ECC_IN_THE_PAST);
}

/* An idle link slows down to save power, and x8 is what two GPUs get on a desktop board. */
static void judge_link(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    check(diagnosis, gpu, GPU_LINK_REPLAYS, MANY_REPLAYS, SIG_LINK_REPLAYS);
    check(diagnosis, gpu, GPU_AER_CORRECTED, MANY_LINK_ERRORS, SIG_LINK_ERRORS_CORRECTED);
    if (!check(diagnosis, gpu, GPU_AER_FATAL, 1, SIG_LINK_ERRORS_UNCORRECTED))
        check(diagnosis, gpu, GPU_AER_NONFATAL, MORE_THAN_PROBING_MAKES,
              SIG_LINK_ERRORS_UNCORRECTED);

    if (!gpu_uses_pcie(gpu))
        return;
    bool is_busy = gpu_peak(gpu, GPU_LOAD) >= GPU_BUSY_PERCENT;
    double width = gpu_get(gpu, GPU_LINK_WIDTH);
    double full_width = gpu_get(gpu, GPU_LINK_WIDTH_MAX);
    bool saves_power =
        evidence_vendor(diagnosis->evidence) == VENDOR_AMD && !is_busy; /* on one lane */
    if (width > 0 && width <= full_width / 4 && !saves_power) {
        struct symptom *symptom = symptom_on_gpu(diagnosis, SIG_LINK_NARROW, gpu, GPU_LINK_WIDTH);
        symptom_set_count(symptom, "width", width);
        symptom_set_count(symptom, "full_width", full_width);
        if (!is_busy && (width > 2 || full_width < 16 || strstr(gpu->name, "Laptop")))
            symptom->severity = SEVERITY_NOTE;
    }
    if (is_busy && gpu_peak(gpu, GPU_LINK_GENERATION) == 1 &&
        gpu_get(gpu, GPU_LINK_GENERATION_MAX) >= 3)
        symptom_set_count(symptom_on_gpu(diagnosis, SIG_LINK_SLOW, gpu, GPU_LINK_GENERATION),
                          "generation", gpu_get(gpu, GPU_LINK_GENERATION_MAX));
}

/* A PCIe GPU with no link up has no bridge, and MIG turns the links off. */
static bool may_be_unlinked(const struct gpu *gpu)
{
    static struct pattern pcie_gpu = {.source = "(?i)^$|PCIe|NVL\\b|RTX|Quadro|TITAN|\\bA[34]0\\b"};
    return gpu_get(gpu, GPU_MIG) == 1 || pattern_in(&pcie_gpu, str_of(gpu->name));
}

static void judge_nvlinks(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    check(diagnosis, gpu, GPU_NVLINK_RECOVERIES, MORE_THAN_PROBING_MAKES, SIG_NVLINK_RECOVERIES);
    double up = gpu_get(gpu, GPU_NVLINKS_UP);
    double most_up = 0;
    LIST_EACH(twin, diagnosis->evidence->gpus)
        if (are_same_model(twin, gpu))
            most_up = fmax(most_up, gpu_get(twin, GPU_NVLINKS_UP));
    if (!(up < most_up) || (up == 0 && may_be_unlinked(gpu)))
        return;
    struct symptom *symptom = symptom_on_gpu(diagnosis, SIG_NVLINKS_DOWN, gpu, GPU_NVLINKS_UP);
    symptom_set_count(symptom, "value", up);
    symptom_set_count(symptom, "twin", most_up);
    symptom_set(symptom, "share", up == 0 ? "All" : "Some");
}

static void judge_fabric(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    const struct machine *machine = diagnosis->evidence->machine;
    if (gpu_get(gpu, GPU_FABRIC_FAILED) == 1)
        symptom_on_gpu(diagnosis, SIG_FABRIC_FAILED, gpu, GPU_FABRIC_FAILED);
    if (gpu_get(gpu, GPU_FABRIC_WAITING) != 1)
        return;
    struct symptom *symptom =
        symptom_on_gpu(diagnosis, SIG_FABRIC_WAITING, gpu, GPU_FABRIC_WAITING);
    if (machine && machine->readings[HOST_UPTIME] > FABRIC_START_S)
        symptom->severity = SEVERITY_FAULT;
}

/* What the driver asks for after a fault, through NVML or with an Xid 154. */
static void judge_recovery_action(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    double action = gpu_get(gpu, GPU_NEEDS_RESET);
    if (!(action > RECOVERY_NONE))
        return;
    enum signature_id id = action == RECOVERY_IMEX ? SIG_GPU_NEEDS_IMEX : SIG_GPU_NEEDS_P2P_DRAIN;
    if (gpu_asks_for_reset(gpu))
        id = SIG_GPU_NEEDS_RESET;
    else if (gpu_asks_for_reboot(gpu))
        id = SIG_GPU_NEEDS_REBOOT;
    symptom_on_gpu(diagnosis, id, gpu, GPU_NEEDS_RESET);
}

/* After a reset the GPU works again, so it is a fault only for what was being watched then. */
static void judge_dump(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    if (gpu_get(gpu, GPU_HAS_DUMP) != 1)
        return;
    struct symptom *symptom = symptom_on_gpu(diagnosis, SIG_RESET_LEFT_DUMP, gpu, GPU_HAS_DUMP);
    if (gpu->readings[GPU_HAS_DUMP].min == 0)
        symptom->severity = SEVERITY_FAULT;
}

static void judge_firmware(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    check(diagnosis, gpu, GPU_LOST, 1, SIG_GPU_LOST);
    judge_recovery_action(diagnosis, gpu);
    if (!check(diagnosis, gpu, GPU_FAILED_SENSORS, 2, SIG_SENSORS_FAILED))
        check(diagnosis, gpu, GPU_FAILED_SENSORS, 1, SIG_SENSOR_FAILED);
    judge_fabric(diagnosis, gpu);
    judge_dump(diagnosis, gpu);
    const struct vendor_names *vendor = &gpu_vendors[evidence_vendor(diagnosis->evidence)];
    if (!gpu->kernel_driver[0] || str_starts(str_of(gpu->kernel_driver), vendor->kernel_driver))
        return;
    struct symptom *symptom = symptom_on_gpu(diagnosis, SIG_OTHER_DRIVER_BOUND, gpu, GPU_LOAD);
    symptom_set(symptom, "driver", gpu->kernel_driver);
    symptom_set(symptom, "vendor", vendor->name);
    if (diagnosis->evidence->machine) /* anything but nouveau is there on purpose, for a guest */
        symptom->severity =
            strcmp(gpu->kernel_driver, "nouveau") == 0 ? SEVERITY_FAULT : SEVERITY_NOTE;
}

static void judge_saved_wrong_results(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    if (!gpu->wrong_results)
        return;
    struct symptom *symptom = symptom_on_gpu(diagnosis, SIG_GAVE_WRONG_RESULTS, gpu, GPU_LOAD);
    symptom_set(symptom, "when", gpu->wrong_results);
    symptom_set(symptom, "by_root", gpu->root_saw_wrong_results ? "yes" : "");
}

void judge_gpu_health(struct diagnosis *diagnosis)
{
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        bool is_hot = judge_heat(diagnosis, gpu);
        diagnosis->has_hot_gpu |= is_hot;
        judge_power(diagnosis, gpu, is_hot);
        judge_memory(diagnosis, gpu);
        judge_link(diagnosis, gpu);
        judge_nvlinks(diagnosis, gpu);
        judge_firmware(diagnosis, gpu);
        judge_saved_wrong_results(diagnosis, gpu);
    }
}

static bool hides_its_temperature(const struct gpu *gpu)
{
    bool has_failed = gpu->status.kind > DRIVER_OK || gpu_get(gpu, GPU_LOST) == 1 ||
                      gpu_get(gpu, GPU_FAILED_SENSORS) > 0;
    return has_failed && !gpu->readings[GPU_TEMPERATURE].present;
}

void rule_out_gpu_heat(struct diagnosis *diagnosis)
{
    const struct gpu *hottest = NULL;
    LIST_EACH(gpu, diagnosis->evidence->gpus)
        if (gpu_peak(gpu, GPU_TEMPERATURE) > (hottest ? gpu_peak(hottest, GPU_TEMPERATURE) : 0))
            hottest = gpu;
    if (!hottest || diagnosis->has_hot_gpu ||
        (diagnosis->evidence->machine && diagnosis_points_away_from(diagnosis, SUSPECT_COOLING)) ||
        LIST_ANY(gpu, diagnosis->evidence->gpus, hides_its_temperature(gpu)))
        return;
    const char *heat =
        diagnosis->evidence->machine ? "GPU heat, right now" : "heat while the readings were taken";
    double peak_c = gpu_peak(hottest, GPU_TEMPERATURE);
    if (!isnan(heat_limit_c(hottest)))
        rule_out(diagnosis, heat, "%.0f C at most; the GPU's limit is %.0f C", peak_c,
                 heat_limit_c(hottest));
    else if (peak_c < FIGURE_WARM_GPU_C - 5)
        rule_out(diagnosis, heat, "%.0f C at most", peak_c);
}

static bool is_the_only_suspect(const struct diagnosis *diagnosis, const struct symptom *request)
{
    LIST_EACH(symptom, diagnosis->symptoms)
        if (symptom->severity == SEVERITY_FAULT &&
            !symptom_is(symptom, FINDING_JOB_ILLEGAL_ACCESS) &&
            gpu_id_differs(&symptom->event.gpu, &request->event.gpu) &&
            !log_time_hosts_differ(&symptom->event.first, &request->event.first))
            return false;
    return true;
}

/* The driver sets that action on every GPU, so it does not show which one failed. */
void judge_reboot_requests(struct diagnosis *diagnosis)
{
    LIST(struct symptom) of_the_machine = {0};
    LIST_EACH(symptom, diagnosis->symptoms)
        if (symptom_asks_for_reboot(symptom) && !is_the_only_suspect(diagnosis, symptom))
            LIST_APPEND(diagnosis->arena, &of_the_machine, symptom);
    LIST_EACH(symptom, of_the_machine)
        symptom->event.gpu = GPU_ID_UNKNOWN;
}
