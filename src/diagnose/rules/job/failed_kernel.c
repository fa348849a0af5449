/* Names the GPU kernel that failed and the line that launched it, or says how to find them. */
#include "base/demangle.h"
#include "diagnose/rules/rules.h"

#define MAX_NAME_BYTES 80

/* The numbers are those of CUDBGException_t, in NVIDIA's cudadebugger.h. */
static enum signature_id signature_of(int exception)
{
    switch (exception) {
    case 12:
        return SIG_DUMPED_ASSERT;
    case 6:
        return SIG_DUMPED_MISALIGNED;
    case 5:
    case 7:
    case 10:
    case 14:
    case 17:
    case 30:
        return SIG_DUMPED_BAD_ADDRESS;
    default:
        return SIG_DUMPED_EXCEPTION;
    }
}

static bool is_dumped(const struct symptom *symptom)
{
    return symptom_has_signature(symptom, SIG_DUMPED_ASSERT) ||
           symptom_has_signature(symptom, SIG_DUMPED_MISALIGNED) ||
           symptom_has_signature(symptom, SIG_DUMPED_BAD_ADDRESS) ||
           symptom_has_signature(symptom, SIG_DUMPED_EXCEPTION);
}

static bool is_cuda_error(const struct symptom *symptom)
{
    return symptom_origin(symptom) == ORIGIN_JOB && symptom->severity == SEVERITY_FAULT &&
           symptom_has_trait(symptom, TRAIT_PROBE_CUDA_ERROR);
}

static bool names_its_cure(const struct symptom *symptom)
{
    return is_cuda_error(symptom) && !is_dumped(symptom) &&
           symptom->signature->wording.steps[0].action;
}

static bool launches_waited(const struct run *run)
{
    return run->settings && strstr(run->settings, LAUNCH_BLOCKING);
}

/* Relative to the job's directory, or to the installed packages. */
static const char *shorten(const struct diagnosis *diagnosis, const char *place)
{
    static const char packages[] = "-packages/";
    if (!place)
        return NULL;
    if (strstr(place, packages))
        return strstr(place, packages) + strlen(packages);
    const struct job *job = diagnosis->evidence->job;
    size_t len = job ? strlen(job->run->dir) : 0;
    if (len && str_starts(str_of(place), job->run->dir) && place[len] == '/')
        return place + len + 1;
    return strlen(place) > MAX_NAME_BYTES ? path_name(str_of(place)).ptr : place;
}

static void set_kernel(struct symptom *symptom, const char *name)
{
    if (name)
        symptom_printf(symptom, "gpu_kernel", "%.*s%s", MAX_NAME_BYTES, name,
                       strlen(name) > MAX_NAME_BYTES ? "..." : "");
}

/* The caller is the next frame in another file, since that usually chose the arguments. */
static void set_launch(const struct diagnosis *diagnosis, struct symptom *symptom,
                       const struct kernel_fault *fault)
{
    const char *launch = fault->launch[0], *caller = fault->launch[1];
    if (!launch)
        return;
    size_t file_len = strcspn(launch, ":") + 1;
    for (size_t i = MAX_LAUNCH_FRAMES; i-- > 1;)
        if (fault->launch[i] && strncmp(fault->launch[i], launch, file_len) != 0)
            caller = fault->launch[i];
    symptom_set(symptom, "launch_line", shorten(diagnosis, launch));
    if (fault->is_in_backward)
        symptom_set(symptom, "in_backward", "yes");
    else
        symptom_set(symptom, "caller_line", shorten(diagnosis, caller));
}

/* The driver's progress lines may have reported the same exception. */
static struct symptom *add_dump(struct diagnosis *diagnosis, const struct kernel_fault *fault)
{
    enum signature_id id = signature_of(fault->exception);
    struct symptom *symptom =
        LIST_FIND(known, diagnosis->symptoms,
                  symptom_has_signature(known, id) && !symptom_get(known, "gpu_kernel"));
    struct log_time at = LOG_TIME_UNKNOWN;
    at.origin = ORIGIN_JOB;
    at.source = fault->input;
    if (!symptom)
        symptom = symptom_add(diagnosis, id, &at);
    set_kernel(symptom, fault->kernel);
    symptom_set(symptom, "kernel_line", shorten(diagnosis, fault->source));
    if (fault->source && !pattern_in(patterns[PATTERN_PYTHON_LIBRARY], str_of(fault->source)))
        symptom_set(symptom, "own_kernel", "yes");
    if (fault->exception && fault->exception != EXCEPTION_UNKNOWN)
        symptom_set_count(symptom, "exception_code", fault->exception);
    if (fault->device >= 0 && !diagnosis->evidence->job)
        symptom->event.gpu.index = fault->device;
    return symptom;
}

static void name_logged_kernels(struct diagnosis *diagnosis)
{
    LIST_EACH(symptom, diagnosis->symptoms)
        if (is_dumped(symptom) && symptom_get(symptom, "kernel_symbol"))
            set_kernel(symptom,
                       demangle(diagnosis->arena, str_of(symptom_get(symptom, "kernel_symbol"))));
}

/* The user's line in the error's traceback, or NULL. */
static const char *raised_at(const struct diagnosis *diagnosis)
{
    const struct symptom *raised = LIST_FIND(
        symptom, diagnosis->symptoms, is_cuda_error(symptom) && symptom_get(symptom, "place"));
    return raised ? arena_copy(diagnosis->arena, str_of(symptom_get(raised, "place"))) : NULL;
}

/* A process that was not aborted raises an exception, and at the right line if launches waited. */
static void judge_probed_run(struct diagnosis *diagnosis, const struct run *run,
                             struct symptom *error)
{
    struct kernel_fault fault = *run->kernel_fault;
    if (!fault.launch[0])
        fault.launch[0] = raised_at(diagnosis);
    if (!launches_waited(run))
        annotation_add(diagnosis, SIG_LAUNCHES_DID_NOT_WAIT);
    else if (!fault.launch[0])
        annotation_add(diagnosis, SIG_NO_LAUNCH_STACK);
    else if (is_dumped(error))
        set_launch(diagnosis, error, &fault);
    else
        symptom_set(error, "launch_line", shorten(diagnosis, fault.launch[0]));

    if (fault.unread)
        symptom_set(annotation_add(diagnosis, SIG_CORE_DUMP_UNREAD), "why", fault.unread);
    else if (!symptom_get(error, "gpu_kernel"))
        annotation_add(diagnosis, fault.exception ? SIG_KERNEL_NOT_IN_DUMP : SIG_NO_CORE_DUMP);
}

static void blame_sample(struct diagnosis *diagnosis, struct symptom *lead)
{
    if (!diagnosis->evidence->probes.odd_indexes.count)
        return;
    const struct odd_index *odd = diagnosis->evidence->probes.odd_indexes.items[0];
    struct symptom *annotation =
        annotation_add(diagnosis, odd->is_length ? SIG_ODD_LENGTH : SIG_ODD_INDEX);
    symptom_printf(annotation, "batch", "%.0f", odd->batch);
    if (odd->sample >= 0)
        symptom_printf(annotation, "sample", "%.0f", odd->sample);
    symptom_set(annotation, "field", odd->field);
    symptom_printf(annotation, "item", "%.0f", odd->item);
    symptom_printf(annotation, "value", "%.0f", odd->value);
    symptom_printf(annotation, "high", "%.0f", odd->high);
    if (odd->low < odd->high)
        symptom_printf(annotation, "low", "%.0f", odd->low);
    annotation->comes_first = true;
    lead->remark = annotation_title(diagnosis, annotation);
}

static struct symptom *most_serious_cuda_error(const struct diagnosis *diagnosis)
{
    struct symptom *found = NULL;
    LIST_EACH(symptom, diagnosis->symptoms)
        if (is_cuda_error(symptom) &&
            (!found || symptom->signature->finding->gravity > found->signature->finding->gravity))
            found = symptom;
    return found;
}

void judge_failed_kernels(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    const struct run *run = evidence->job ? evidence->job->run : NULL;
    const struct kernel_fault *probed = run ? run->kernel_fault : NULL;
    struct symptom *error = probed && probed->exception ? add_dump(diagnosis, probed) : NULL;
    LIST_EACH(fault, evidence->kernel_faults)
        add_dump(diagnosis, fault);
    name_logged_kernels(diagnosis);

    if (!error)
        error = LIST_FIND(symptom, diagnosis->symptoms, is_dumped(symptom));
    /* The driver writes a dump only for an exception. */
    if (!error && probed && probed->unread)
        error = add_dump(diagnosis, probed);
    if (!error && probed)
        error = most_serious_cuda_error(diagnosis);
    if (!error)
        return;
    if (probed)
        judge_probed_run(diagnosis, run, error);

    /* An assertion's own text says more than its exception, and takes the values from it. */
    struct symptom *lead = LIST_FIND(symptom, diagnosis->symptoms,
                                     names_its_cure(symptom) && symptom_get(symptom, "assertion"));
    if (lead || is_dumped(error) || symptom_get(error, "launch_line"))
        (lead ? lead : error)->comes_first = true;
    blame_sample(diagnosis, lead ? lead : error);
}

void offer_rerun(struct diagnosis *diagnosis)
{
    const struct run *run = diagnosis->evidence->job->run;
    struct symptom *error = diagnosis->annotated;
    if (!error || !is_cuda_error(error) || (run->debug & DEBUG_CUDA_ERROR) ||
        !(audience_of(diagnosis->evidence, (struct symptom *[]){error, NULL}) &
          AUDIENCE_BIT(AUDIENCE_NVIDIA)))
        return;
    bool blames_gpu = LIST_ANY(annotation, diagnosis->annotations,
                               symptom_has_signature(annotation, SIG_RUNS_FAIL_ON_ONE_GPU));
    struct symptom *offer = annotation_add(diagnosis, SIG_OFFER_RERUN);
    offer->comes_first = !blames_gpu && !LIST_ANY(symptom, diagnosis->symptoms,
                                                  symptom->comes_first || names_its_cure(symptom));
    symptom_set(offer, "has_cure", offer->comes_first || blames_gpu ? "" : "yes");
    if (!launches_waited(run))
        symptom_set(offer, "place", shorten(diagnosis, raised_at(diagnosis)));
}
