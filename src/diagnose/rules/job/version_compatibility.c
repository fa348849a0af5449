/* Whether the framework's build, the driver and the GPUs suit each other. */
#include <stdio.h>

#include "diagnose/classify/gpu_allocation.h"
#include "diagnose/rules/rules.h"

struct setup {
    const char *framework; /* as a sentence names it */
    const struct fact *torch, *cuda, *driver, *architectures;
    char torch_version[16], cuda_version[16]; /* "2.4", "12.1"; empty if not known */
};

static const char *value_of(const struct fact *fact)
{
    return fact ? fact->value : "";
}

/* "12.1.105" and the "121" of "+cu121" both give "12.1". */
static void major_minor(char out[16], const char *written)
{
    struct str rest = str_of(written);
    int major = str_int(str_split(&rest, '.'), -1);
    if (major < 0)
        out[0] = '\0';
    else if (strchr(written, '.'))
        snprintf(out, 16, "%d.%d", major % 100, str_int(str_split(&rest, '.'), 0) % 100);
    else
        snprintf(out, 16, "%d.%d", major / 10 % 100, major % 10);
}

static bool is_between(const char *version, const char *first, const char *last)
{
    return version_compare(version, first) >= 0 && version_compare(version, last) <= 0;
}

static struct symptom *report(struct diagnosis *diagnosis, enum signature_id id,
                              const struct setup *setup, const struct fact *basis,
                              const struct fact *other)
{
    struct symptom *symptom = symptom_add(diagnosis, id, &basis->at);
    symptom->event.first.origin = ORIGIN_TOOL;
    symptom->facts[0] = basis;
    symptom->facts[1] = other;
    symptom_set(symptom, "cuda", setup->cuda_version);
    return symptom;
}

/* From CUDA 11 on, a build runs on any driver of its major version. */
static const char *oldest_driver_for(const char *cuda)
{
    char first_of_major[16];
    int major = str_int(str_of(cuda), 0);
    snprintf(first_of_major, sizeof first_of_major, "%d.0", major);
    for (const struct cuda_release *release = cuda_releases; release->cuda; release++)
        if (strcmp(release->cuda, major >= 11 ? first_of_major : cuda) == 0)
            return release->driver;
    return NULL;
}

/* An old driver shows before the first step, as an error of the driver, the build or a kernel. */
static bool may_be_old_driver(const struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->evidence->job;
    if (job && (job->run->progress || job->run->pace.steps > 0 || run_signal(job->run)))
        return false;
    bool has_fault = false;
    LIST_EACH(symptom, diagnosis->symptoms) {
        if (symptom->severity < SEVERITY_FAULT)
            continue;
        enum finding_class class = symptom_class(symptom);
        if (class == CLASS_DRIVER || class == CLASS_BUILD || class == CLASS_CONTAINER ||
            symptom_has_trait(symptom, TRAIT_GPU_ERROR))
            return true;
        has_fault = true;
    }
    return !has_fault;
}

static void judge_driver_age(struct diagnosis *diagnosis, const struct setup *setup)
{
    const char *needed = oldest_driver_for(setup->cuda_version);
    if (!needed || !setup->driver)
        return;
    if (version_compare(setup->driver->value, needed) >= 0) {
        if (!diagnosis_has(diagnosis, FINDING_DRIVER_TOO_OLD) && may_be_old_driver(diagnosis))
            rule_out(diagnosis, "a driver too old for the build",
                     "%s with CUDA %s needs driver %s, and this is %s", setup->framework,
                     setup->cuda_version, needed, setup->driver->value);
        return;
    }
    struct symptom *symptom =
        report(diagnosis, SIG_DRIVER_BELOW_BUILD, setup, setup->cuda, setup->driver);
    symptom_set(symptom, "needed", needed);
    if (evidence_fact(diagnosis->evidence, FACT_CUDA_WORKS) ||
        evidence_fact(diagnosis->evidence, FACT_COMPAT_LIBRARY)) /* cuda-compat */
        symptom->severity = SEVERITY_NOTE;
}

static const char *architectures_of(const struct setup *setup)
{
    if (setup->architectures)
        return setup->architectures->value;
    for (const struct torch_build *build = torch_builds; setup->torch && build->architectures;
         build++)
        if (is_between(setup->torch_version, build->first_torch, build->last_torch) &&
            is_between(setup->cuda_version, build->first_cuda, build->last_cuda))
            return build->architectures;
    return NULL;
}

/* sm_XY runs on X.Z for Z >= Y, and compute_XY is compiled on the spot for anything newer. */
static bool runs_on(const char *architectures, int capability)
{
    static struct pattern entry = {.source =
                                       "(?:sm|(?<ptx>compute))_(?<number>\\d{2,3})(?<exact>a)?"};
    struct match match;
    for (size_t from = 0; pattern_find(&entry, str_of(architectures), from, &match);
         from = match.end) {
        int built = str_int(match_get(&match, "number"), 0);
        if (match_get(&match, "exact").len ? built == capability
                                           : built <= capability && (match_get(&match, "ptx").len ||
                                                                     built / 10 == capability / 10))
            return true;
    }
    return false;
}

/* The name is needed only if the GPU does not report its capability. */
static const struct gpu_model *model_of(const char *name, const struct gpu *gpu)
{
    double capability = gpu ? gpu_get(gpu, GPU_CAPABILITY) : NAN;
    for (const struct gpu_model *model = gpu_models; model->name; model++)
        if (isnan(capability) ? pattern_in(model->name, str_of(name))
                              : model->capability == capability)
            return model;
    return NULL;
}

static void judge_gpu(struct diagnosis *diagnosis, const struct setup *setup, const char *name,
                      const struct fact *named_by, const struct gpu *gpu)
{
    const struct gpu_model *model = model_of(name, gpu);
    const struct fact *basis = setup->architectures ? setup->architectures : setup->cuda;
    if (!model || !basis)
        return;

    const char *architectures = architectures_of(setup);
    /* "12.x" may be as new as any 12. */
    bool has_minor = !str_ends(str_of(value_of(setup->cuda)), ".x");
    const char *newest_meant = has_minor ? setup->cuda_version
                                         : arena_printf(diagnosis->arena, "%d.99",
                                                        str_int(str_of(setup->cuda_version), 0));
    enum signature_id id;
    if (setup->cuda && version_compare(newest_meant, model->first_cuda) < 0)
        id = SIG_GPU_NEWER_THAN_BUILD;
    else if ((setup->cuda && version_compare(setup->cuda_version, model->last_cuda) > 0) ||
             (architectures && !runs_on(architectures, model->capability)))
        id = SIG_GPU_NOT_IN_BUILD;
    else
        return;

    struct symptom *symptom = report(diagnosis, id, setup, basis, named_by);
    symptom_set(symptom, "gpu_model", name);
    symptom_printf(symptom, "capability", "%d.%d", model->capability / 10, model->capability % 10);
    symptom_set(symptom, "first_cuda", model->first_cuda);
    symptom_set(symptom, "is_torch", strcmp(setup->framework, "PyTorch") == 0 ? "yes" : NULL);
    symptom_set(symptom, "built_for", architectures);
    if (gpu)
        symptom->event.gpu = gpu->id;
}

/* Such as an old GPU that only drives the display. */
static bool is_hidden_from_jobs(const struct evidence *evidence, const struct gpu *gpu)
{
    return evidence->machine && gpu->readings[GPU_CUDA_ORDER].present &&
           gpu_cuda_index(evidence, gpu) == NO_INDEX && gpu_selection(evidence).count > 0;
}

static void judge_architectures(struct diagnosis *diagnosis, const struct setup *setup)
{
    const struct evidence *evidence = diagnosis->evidence;
    LIST_EACH(fact, evidence->facts[FACT_GPU_NAME])
        judge_gpu(diagnosis, setup, fact->value, fact, NULL);
    if (!evidence_fact(evidence, FACT_GPU_NAME))
        LIST_EACH(gpu, evidence->gpus)
            if (!is_hidden_from_jobs(evidence, gpu))
                judge_gpu(diagnosis, setup, gpu->name, NULL, gpu);
}

/* A version list from a machine that has no GPU. */
static bool lacks_gpu(const struct evidence *evidence, const struct setup *setup)
{
    return evidence->machine ? !evidence->gpus.count
                             : evidence_fact(evidence, FACT_NO_GPU) && !setup->driver;
}

static void judge_packages(struct diagnosis *diagnosis, const struct setup *setup)
{
    const struct evidence *evidence = diagnosis->evidence;
    const struct fact *cpu_only = evidence_fact(evidence, FACT_CPU_BUILD);
    if (cpu_only && !evidence_fact(evidence, FACT_CUDA_WORKS) &&
        !evidence_fact(evidence, FACT_ROCM_BUILD)) {
        struct symptom *symptom = report(diagnosis, SIG_BUILD_WITHOUT_CUDA, setup, cpu_only, NULL);
        if (lacks_gpu(evidence, setup))
            symptom->severity = SEVERITY_NOTE;
    }

    LIST_EACH(companion, evidence->facts[FACT_COMPANION_CUDA]) {
        char version[16];
        major_minor(version, companion->value);
        if (setup->cuda && str_int(str_of(version), 0) != str_int(str_of(setup->cuda_version), 0))
            symptom_set(report(diagnosis, SIG_PACKAGES_DISAGREE, setup, setup->cuda, companion),
                        "other_cuda", version);
    }

    /* The known bugs are in GPU code. */
    bool shows_gpu = setup->cuda || setup->driver || evidence->gpus.count ||
                     diagnosis_has(diagnosis, FINDING_JOB_ILLEGAL_ACCESS) ||
                     diagnosis_has(diagnosis, FINDING_JOB_LAUNCH_FAILURE);
    if (!setup->torch || !shows_gpu || cpu_only || lacks_gpu(evidence, setup))
        return;
    for (const struct torch_bug *bug = torch_bugs; bug->version; bug++)
        if (str_starts(str_of(setup->torch->value), bug->version))
            report(diagnosis, bug->rule, setup, setup->torch, NULL);
}

static void judge_driver_parts(struct diagnosis *diagnosis, const struct setup *setup)
{
    const struct fact *module = evidence_fact(diagnosis->evidence, FACT_MODULE_VERSION);
    const struct fact *library = evidence_fact(diagnosis->evidence, FACT_LIBRARY_VERSION);
    /* Several module versions mean that the log spans an upgrade. A live driver reports a mismatch
     * itself. */
    if (module && library && !diagnosis->evidence->machine &&
        diagnosis->evidence->facts[FACT_MODULE_VERSION].count == 1 &&
        !str_starts(str_of(module->value), library->value))
        report(diagnosis, SIG_DRIVER_PARTS_DIFFER, setup, module, library);
}

static void judge_other_framework(struct diagnosis *diagnosis, struct setup setup, const char *name,
                                  enum fact_id cuda, const struct fact *architectures)
{
    setup.framework = name;
    setup.torch = NULL;
    setup.cuda = evidence_fact(diagnosis->evidence, cuda);
    setup.architectures = architectures;
    major_minor(setup.cuda_version, value_of(setup.cuda));
    judge_driver_age(diagnosis, &setup);
    judge_architectures(diagnosis, &setup);
}

static void judge_library_path(struct diagnosis *diagnosis, const struct setup *setup)
{
    LIST_EACH(library, diagnosis->evidence->facts[FACT_SHADOWING_LIBRARY])
        report(diagnosis, SIG_LIBRARY_SHADOWED, setup, library, NULL);
    LIST_EACH(stub, diagnosis->evidence->facts[FACT_STUB_LIBRARY])
        report(diagnosis, SIG_LIBRARY_IS_A_STUB, setup, stub, NULL);
}

/* The build to install depends on the GPU, which an error message seldom names. */
static void describe_gpu_for_advice(struct diagnosis *diagnosis, const struct setup *setup)
{
    if (LIST_ANY(symptom, diagnosis->symptoms, symptom_get(symptom, "gpu_model") != NULL))
        return; /* a rule found the GPU that does not suit the build */
    const struct evidence *evidence = diagnosis->evidence;
    const struct fact *named = evidence_fact(evidence, FACT_GPU_NAME);
    const struct fact *stated = evidence_fact(evidence, FACT_GPU_CAPABILITY);
    const struct gpu *gpu = !named && evidence->gpus.count ? evidence->gpus.items[0] : NULL;
    const char *name = gpu ? gpu->name : value_of(named);
    const struct gpu_model *model = model_of(name, gpu);

    char version[16];
    major_minor(version, value_of(stated));
    struct str rest = str_of(version);
    int capability = 10 * str_int(str_split(&rest, '.'), 0);
    capability += str_int(rest, 0);
    if (!capability && model)
        capability = model->capability;
    if (!capability)
        return;

    const char *architectures = architectures_of(setup);
    bool torch_has_gpu = architectures && runs_on(architectures, capability) &&
                         !evidence->events[SIG_TORCH_REFUSES_GPU].events.count;
    LIST_EACH(symptom, diagnosis->symptoms) {
        if (!symptom->signature->finding || symptom_class(symptom) != CLASS_BUILD)
            continue;
        symptom_printf(symptom, "capability", "%d.%d", capability / 10, capability % 10);
        symptom_set(symptom, "torch_has_gpu", torch_has_gpu ? "yes" : NULL);
        if (model && model->capability == capability)
            symptom_set(symptom, "gpu_model", name);
    }
}

void judge_versions(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    if (evidence_vendor(evidence) == VENDOR_AMD) /* see rocm_setup.c */
        return;
    struct setup setup = {
        .torch = evidence_fact(evidence, FACT_TORCH_VERSION),
        .cuda = evidence_fact(evidence, FACT_TORCH_CUDA),
        .driver = evidence_fact(evidence, FACT_DRIVER_VERSION),
        .architectures = evidence_fact(evidence, FACT_TORCH_ARCHITECTURES),
    };
    setup.framework = setup.cuda ? "PyTorch" : "a build";
    if (!setup.cuda)
        setup.cuda = evidence_fact(evidence, FACT_RUNTIME_CUDA);
    if (!setup.driver)
        setup.driver = evidence_fact(evidence, FACT_MODULE_VERSION);
    major_minor(setup.torch_version, value_of(setup.torch));
    major_minor(setup.cuda_version, value_of(setup.cuda));

    judge_driver_age(diagnosis, &setup);
    judge_architectures(diagnosis, &setup);
    judge_other_framework(diagnosis, setup, "TensorFlow", FACT_TENSORFLOW_CUDA,
                          evidence_fact(evidence, FACT_TENSORFLOW_ARCHITECTURES));
    judge_other_framework(diagnosis, setup, "JAX", FACT_JAX_CUDA, NULL);
    judge_library_path(diagnosis, &setup);
    judge_packages(diagnosis, &setup);
    judge_driver_parts(diagnosis, &setup);
    describe_gpu_for_advice(diagnosis, &setup);

    const struct fact *unavailable = evidence_fact(evidence, FACT_CUDA_UNAVAILABLE);
    if (unavailable && setup.cuda && !evidence_fact(evidence, FACT_CUDA_WORKS))
        report(diagnosis, setup.driver ? SIG_CUDA_FAILS_WITH_DRIVER : SIG_CUDA_FAILS_WITHOUT_DRIVER,
               &setup, unavailable, setup.driver);
}
