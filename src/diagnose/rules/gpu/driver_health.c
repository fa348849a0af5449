/* A driver that fails, hangs or is slow, and GPUs on the bus that it does not list. */
#include "diagnose/classify/rocm_selection.h"
#include "diagnose/rules/rules.h"

static bool is_left_to_driver(const struct evidence *evidence, const struct gpu *gpu)
{
    return !gpu->kernel_driver[0] ||
           strcmp(gpu->kernel_driver, gpu_vendors[evidence->machine->vendor].kernel_driver) == 0;
}

static bool has_to_wake(const struct evidence *evidence)
{
    if (evidence->machine->in_wsl)
        return false;
    LIST_EACH(gpu, evidence->gpus)
        if (gpu->readings[GPU_PERSISTENT].present)
            return gpu_get(gpu, GPU_PERSISTENT) == 0;
    return evidence->machine->vendor == VENDOR_NVIDIA &&
           !evidence_fact(evidence, FACT_PERSISTENCE_DAEMON);
}

static struct symptom *report(struct diagnosis *diagnosis, enum signature_id id,
                              const struct driver_status *status, const struct gpu *gpu)
{
    struct symptom *symptom = symptom_add(diagnosis, id, &LOG_TIME_LIVE);
    if (gpu)
        symptom->event.gpu = gpu->id;
    symptom_set(symptom, "call", status->call);
    symptom_set(symptom, "error", status->error);
    symptom_printf(symptom, "took", "%.1f s", status->took_s);
    if (has_to_wake(diagnosis->evidence))
        symptom_set(symptom, "waking", "persistence mode is off");
    return symptom;
}

static enum signature_id why_not_loaded(const struct evidence *evidence)
{
    const struct fact *on_disk = evidence_fact(evidence, FACT_MODULE_ON_DISK);
    bool lacks_library = evidence->machine->driver.kind == DRIVER_NO_LIBRARY;
    bool is_loaded = evidence_fact(evidence, FACT_MODULE_VERSION) != NULL;
    if (is_loaded && evidence->machine->hides_gpus)
        return SIG_GPUS_NOT_PASSED_IN;
    if (is_loaded)
        return lacks_library ? SIG_LIBRARY_MISSING : SIG_DEVICE_FILES_MISSING;
    if (on_disk && strcmp(on_disk->value, "no") == 0)
        return lacks_library ? SIG_DRIVER_NOT_INSTALLED : SIG_MODULE_NOT_BUILT;
    return evidence_fact(evidence, FACT_SECURE_BOOT) ? SIG_MODULE_PROBABLY_REFUSED
                                                     : SIG_MODULE_NOT_LOADED;
}

static void judge_driver_error(struct diagnosis *diagnosis, const struct driver_status *status,
                               const struct gpu *gpu)
{
    const struct evidence *evidence = diagnosis->evidence;
    bool is_confined = evidence->machine->hides_gpus;
    if (evidence->machine->vendor == VENDOR_AMD && !gpu) /* see rocm_setup.c */
        return;
    switch (status->kind == DRIVER_NO_LIBRARY ? DRIVER_ERROR_NOT_LOADED : status->driver_error) {
    case DRIVER_ERROR_NOT_LOADED:
        if (LIST_ANY(known, evidence->gpus, is_left_to_driver(evidence, known)))
            report(diagnosis, why_not_loaded(evidence), status, NULL);
        break;
    case DRIVER_ERROR_VERSION_MISMATCH:
        report(diagnosis, SIG_QUERY_VERSION_MISMATCH, status, NULL);
        break;
    case DRIVER_ERROR_NO_PERMISSION:
        if (!gpu || !is_confined)
            report(diagnosis, is_confined ? SIG_GPUS_NOT_PASSED_IN : SIG_QUERY_DENIED, status, gpu);
        break;
    case DRIVER_ERROR_NO_POWER:
        report(diagnosis, SIG_QUERY_NO_POWER, status, gpu);
        break;
    case DRIVER_ERROR_NEEDS_RESET:
        report(diagnosis, SIG_GPU_NEEDS_RESET, status, gpu);
        break;
    case DRIVER_ERROR_LOST:
    case DRIVER_ERROR_OTHER:
        if (gpu)
            report(diagnosis, SIG_QUERY_GPU_LOST, status, gpu);
        else
            report(diagnosis,
                   evidence->machine->in_container ? SIG_GPUS_TAKEN_AWAY : SIG_QUERY_FAILED, status,
                   NULL);
        break;
    }
}

/* WSL has no GPU on its bus, so only the library from Windows shows that there is one. That library
 * has no version in its name, and one from a Linux package does. */
static void judge_wsl_error(struct diagnosis *diagnosis, const struct driver_status *status)
{
    const struct evidence *evidence = diagnosis->evidence;
    bool is_for_linux = evidence_fact(evidence, FACT_LIBRARY_VERSION) != NULL;
    if (!evidence->machine->has_wsl_library && (is_for_linux || status->kind == DRIVER_NO_LIBRARY))
        note_unchecked_text(diagnosis, UNCHECKED_WSL_GPUS);
    else
        report(diagnosis, is_for_linux ? SIG_WSL_LIBRARY_HIDDEN : SIG_WSL_GPU_UNREACHABLE, status,
               NULL);
}

/* `gpu` is NULL for the status of the driver as a whole. */
static void judge_status(struct diagnosis *diagnosis, const struct driver_status *status,
                         const struct gpu *gpu)
{
    static const enum signature_id failures[] = {
        [DRIVER_SLOW] = SIG_QUERY_UNFINISHED,
        [DRIVER_HUNG] = SIG_QUERY_HUNG,
        [DRIVER_STILL_HUNG] = SIG_QUERY_STILL_HUNG,
        [DRIVER_CRASHED] = SIG_QUERY_CRASHED,
    };
    bool has_failed = status->kind == DRIVER_NO_LIBRARY || status->kind == DRIVER_FAILED;
    if (has_failed && !gpu && diagnosis->evidence->machine->in_wsl)
        judge_wsl_error(diagnosis, status);
    else if (has_failed)
        judge_driver_error(diagnosis, status, gpu);
    else if (status->kind >= DRIVER_SLOW)
        report(diagnosis, failures[status->kind], status, gpu);
}

static void judge_speed(struct diagnosis *diagnosis)
{
    const struct driver_status *slowest = &diagnosis->evidence->machine->driver;
    LIST_EACH(gpu, diagnosis->evidence->gpus)
        if (gpu->status.kind == DRIVER_OK && gpu->status.took_s > slowest->took_s)
            slowest = &gpu->status;
    if (slowest->kind == DRIVER_OK && slowest->took_s > FIGURE_SLOW_DRIVER_S)
        report(diagnosis, SIG_QUERY_SLOW, slowest, NULL);
}

static void judge_missing_gpus(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    if (LIST_ANY(gpu, evidence->gpus, !gpu->id.pci.known))
        return;
    size_t missing = 0;
    LIST_EACH(gpu, evidence->gpus) {
        if (gpu->status.kind != DRIVER_NOT_ASKED || !is_left_to_driver(evidence, gpu) ||
            gpu_get(gpu, GPU_LOST) == 1)
            continue;
        missing++;
        /* Nothing tells AMD graphics that were turned off on purpose from a GPU that failed. */
        if (!evidence->machine->hides_gpus &&
            (evidence->machine->vendor == VENDOR_NVIDIA || is_meant_for_rocm(evidence)))
            symptom_on_gpu(diagnosis, SIG_GPU_NOT_IN_DRIVER, gpu, GPU_LOAD);
    }
    if (missing && evidence->machine->hides_gpus)
        note_unchecked(diagnosis,
                       arena_printf(diagnosis->arena, "%zu more GPU%s on the bus", missing,
                                    missing == 1 ? "" : "s"),
                       "not given to this container or job", NULL);
}

/* Harmless on most machines, but the first thing to know when a multi-GPU job hangs. */
static void judge_peer_paths(struct diagnosis *diagnosis)
{
    if (diagnosis->evidence->machine->vendor != VENDOR_NVIDIA)
        return;
    size_t translated = 0;
    size_t redirected = 0;
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        bool needs_pcie = gpu->status.kind == DRIVER_OK && !(gpu_get(gpu, GPU_NVLINKS_UP) > 0);
        translated += needs_pcie && gpu_get(gpu, GPU_BEHIND_IOMMU) == 1;
        redirected += needs_pcie && gpu_get(gpu, GPU_BEHIND_ACS) == 1;
    }
    if (translated > 1 || redirected > 1)
        symptom_set(symptom_add(diagnosis, SIG_PEER_PATH_INDIRECT, &LOG_TIME_LIVE), "obstacle",
                    translated > 1 ? "the IOMMU translates their transfers"
                                   : "ACS redirects their transfers");
}

void judge_cuda_start(struct diagnosis *diagnosis)
{
    const struct driver_status *cuda = &diagnosis->evidence->machine->cuda;
    if (cuda->kind > DRIVER_SLOW)
        symptom_set(symptom_add(diagnosis, SIG_CUDA_BLOCKED, &LOG_TIME_LIVE), "step", "cuInit");
    bool awaits_fabric = strcmp(cuda->error, "error 802") == 0;
    if (cuda->kind != DRIVER_FAILED || (cuda->driver_error != DRIVER_ERROR_OTHER && !awaits_fabric))
        return;
    struct symptom *symptom =
        symptom_add(diagnosis, awaits_fabric ? SIG_CUDA_AWAITS_FABRIC : SIG_CUDA_WOULD_NOT_START,
                    &LOG_TIME_LIVE);
    symptom_set(symptom, "step", cuda->call);
    symptom_set(symptom, "detail", cuda->error);
}

void judge_driver(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    judge_status(diagnosis, &evidence->machine->driver, NULL);
    LIST_EACH(gpu, evidence->gpus)
        judge_status(diagnosis, &gpu->status, gpu);
    judge_speed(diagnosis);
    LIST_EACH(address, evidence->machine->missing_gpus)
        symptom_add(diagnosis, SIG_GPU_GONE, &LOG_TIME_LIVE)->event.gpu.pci = *address;
    if (evidence->machine->driver.kind == DRIVER_OK)
        judge_missing_gpus(diagnosis);
    judge_peer_paths(diagnosis);
    if (!evidence->machine->only_holders &&
        LIST_ANY(gpu, evidence->gpus, gpu_get(gpu, GPU_ASLEEP) == 1))
        note_unchecked_text(diagnosis, UNCHECKED_ASLEEP);
}
