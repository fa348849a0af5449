/* Whether ROCm can use a machine's AMD GPUs: the driver, the user's rights, the firmware, and the
 * framework's build. */
#include <stdio.h>

#include "diagnose/classify/rocm_selection.h"
#include "diagnose/rules/rules.h"

#define STRIX_HALO 110501
#define WITHDRAWN_MES_FIRMWARE 0x83

/* A desktop that only draws with its GPU needs none of this. */
static struct symptom *report(struct diagnosis *diagnosis, enum signature_id id,
                              const struct gpu *gpu)
{
    struct symptom *symptom = symptom_add(diagnosis, id, &LOG_TIME_LIVE);
    if (gpu)
        symptom->event.gpu = gpu->id;
    if (!is_meant_for_rocm(diagnosis->evidence) ||
        (gpu && gpu_is_secondary(diagnosis->evidence, gpu)))
        symptom->severity = SEVERITY_NOTE;
    return symptom;
}

static void judge_access(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    const struct machine *machine = evidence->machine;
    if (machine->driver.kind == DRIVER_FAILED)
        report(diagnosis,
               machine->driver.driver_error == DRIVER_ERROR_NOT_LOADED ? SIG_AMDGPU_NOT_LOADED
                                                                       : SIG_AMD_GPUS_NOT_PASSED_IN,
               NULL);
    else if (evidence_fact(evidence, FACT_MISSING_DEVICE))
        report(diagnosis, machine->hides_gpus ? SIG_AMD_GPUS_NOT_PASSED_IN : SIG_KFD_MISSING, NULL);
    else if (evidence_fact(evidence, FACT_DENIED_DEVICE))
        report(diagnosis, machine->in_container ? SIG_KFD_DENIED_IN_CONTAINER : SIG_KFD_DENIED,
               NULL);
}

/* 110501 is "1151", and 90010 is "90a". */
static const char *target_name(int target, struct arena *arena)
{
    return arena_printf(arena, "%d%x%x", target / 10000, target / 100 % 100, target % 100);
}

static bool build_has(const struct fact *targets, int target, struct arena *arena)
{
    for (struct str rest = str_of(targets->value); rest.len;)
        if (str_is(str_split(&rest, ' '), target_name(target, arena)))
            return true;
    return false;
}

/* HSA_OVERRIDE_GFX_VERSION makes every GPU pass for another. */
static int target_for_jobs(const struct evidence *evidence, int own)
{
    const struct fact *override = evidence_fact(evidence, FACT_TARGET_OVERRIDE);
    struct str parts = str_of(override ? override->value : "");
    int target = 0;
    for (int i = 0; i < 3; i++) {
        int part = str_int(str_split(&parts, '.'), -1);
        if (part < 0 || part > 99)
            return own;
        target = 100 * target + part;
    }
    return target;
}

/* The GPUs of RDNA2, and those of RDNA3, run the code of the first of their family. */
static const char *override_for(const struct fact *targets, int own, struct arena *arena)
{
    int first = own / 100 * 100;
    return (first == 100300 || first == 110000) && build_has(targets, first, arena)
               ? arena_printf(arena, "%d.%d.0", first / 10000, first / 100 % 100)
               : NULL;
}

static void judge_target(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    const struct fact *targets = evidence_fact(diagnosis->evidence, FACT_ROCM_TARGETS);
    struct arena *arena = diagnosis->arena;
    int own = int_or(fmin(gpu_get(gpu, GPU_GFX_TARGET), 999999), 0);
    int used = target_for_jobs(diagnosis->evidence, own);
    bool is_other_family = used / 10000 != own / 10000;
    if (!targets || (build_has(targets, used, arena) && !is_other_family))
        return;
    bool is_overridden = is_other_family || (used != own && build_has(targets, own, arena));
    struct symptom *symptom =
        report(diagnosis, is_overridden ? SIG_TARGET_OVERRIDE_WRONG : SIG_TARGET_NOT_IN_BUILD, gpu);
    symptom->facts[0] = targets;
    symptom_set(symptom, "gpu_model", gpu->name);
    symptom_printf(symptom, "target", "gfx%s", target_name(own, arena));
    symptom_set(symptom, "override", override_for(targets, own, arena));
}

/* Most laptops have AMD graphics that nobody means to train on. */
static void judge_framework(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    const struct fact *torch = evidence_fact(evidence, FACT_TORCH_VERSION);
    if (!torch || evidence_fact(evidence, FACT_ROCM_BUILD))
        return;
    struct symptom *symptom = report(diagnosis, SIG_BUILD_WITHOUT_ROCM, NULL);
    symptom->facts[0] = torch;
    if (LIST_ANY(gpu, evidence->gpus,
                 gpu_get(gpu, GPU_SHARES_RAM) == 0 && gpu->readings[GPU_GFX_TARGET].present))
        symptom->severity = SEVERITY_WARNING;
}

static void judge_rocm_build_on_nvidia(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    const struct fact *build = evidence_fact(evidence, FACT_ROCM_BUILD);
    if (!build || !evidence->gpus.count)
        return;
    struct symptom *symptom = symptom_add(diagnosis, SIG_ROCM_BUILD_ON_NVIDIA, &LOG_TIME_LIVE);
    symptom->facts[0] = build;
    if (evidence->machine->other_gpus.count)
        symptom_set(symptom, "other_gpu", evidence->machine->other_gpus.items[0]->name);
}

void judge_rocm_setup(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    if (evidence->machine->vendor != VENDOR_AMD) {
        judge_rocm_build_on_nvidia(diagnosis);
        return;
    }
    judge_access(diagnosis);
    judge_framework(diagnosis);
    LIST_EACH(gpu, evidence->gpus) {
        if (gpu_get(gpu, GPU_GFX_TARGET) == STRIX_HALO &&
            gpu_get(gpu, GPU_MES_FIRMWARE) == WITHDRAWN_MES_FIRMWARE &&
            !evidence->machine->only_holders)
            report(diagnosis, SIG_MES_FIRMWARE_WITHDRAWN, gpu);
        if (gpu_get(gpu, GPU_GFX_TARGET) > 0 && gpu_cuda_index(evidence, gpu) != NO_INDEX)
            judge_target(diagnosis, gpu);
    }
}
