/* Reads the figures of an out-of-memory error: did the job fill the GPU, or did other processes? */
#include "base/format.h"
#include "diagnose/rules/rules.h"
#include "model/gpu_memory.h"

/* No separate GPU that ROCm supports has so little. */
#define TINY_GPU_MIB 2048

/* JAX takes this share of a GPU unless it is told otherwise, and can be given up to the second. */
#define JAX_SHARE 0.75
#define JAX_MOST_SHARE 0.95

/* A start-up that succeeds can log a few failed allocations. */
#define MANY_FAILED_ALLOCATIONS 10

/* Gives `name` the size that the message had as a count of bytes, with or without commas. */
static void restate_bytes(struct symptom *symptom, const char *capture, const char *name)
{
    const char *digit = symptom_get(symptom, capture);
    if (!digit)
        return;
    double bytes = 0;
    for (; *digit; digit++)
        if (*digit != ',')
            bytes = 10 * bytes + (*digit - '0');
    if (bytes >= (double)MIB)
        symptom_set_mib(symptom, name, bytes / (double)MIB);
}

static bool input_shows(const struct diagnosis *diagnosis, enum audience_id id)
{
    return diagnosis->evidence->audiences & AUDIENCE_BIT(id);
}

bool is_fragmented(double idle_mib, double wanted_mib, double total_mib)
{
    return idle_mib > wanted_mib && idle_mib > total_mib / 10;
}

/* A job that fails at once was never seen on its GPU. */
static bool may_have_used(const struct job *job, const struct gpu *gpu)
{
    return !job || !job->run->gpus.count || run_uses(job->run, &gpu->id);
}

/* Names the process that holds most of what the message says others had. */
static void name_neighbour(const struct diagnosis *diagnosis, struct symptom *symptom,
                           double others_mib, double total_mib)
{
    const struct job *job = diagnosis->evidence->job;
    const struct holder *found = NULL;
    size_t gpu_count = 0;
    struct gpu_id id;
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        HOLDER_EACH(holder, gpu) {
            double share = holder->memory_mib / others_mib;
            if (job && may_have_used(job, gpu) && !job_owns(job, holder->pid) && share > 0.7 &&
                share < 1.05) {
                found = holder;
                id = gpu->id;
                gpu_count++;
            }
        }
    }
    if (gpu_count != 1)
        return;
    symptom->event.gpu = id;
    symptom_printf(symptom, "neighbour", "%.40s (%d)",
                   found->command[0] ? found->command : "process", found->pid);
    double beyond_jax_mib = found->memory_mib - JAX_SHARE * total_mib;
    if (beyond_jax_mib > 0 && beyond_jax_mib < FIGURE_CONTEXT_AND_LIBRARIES_MIB)
        symptom_set(symptom, "like_jax", "yes");
}

/* JAX's message has no figure but the size that it wanted. */
static void judge_jax_share(const struct diagnosis *diagnosis, struct symptom *symptom)
{
    double total = NAN;
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        if (!may_have_used(diagnosis->evidence->job, gpu))
            continue;
        if (!isnan(total) && total != gpu_get(gpu, GPU_MEMORY_TOTAL))
            return;
        total = gpu_get(gpu, GPU_MEMORY_TOTAL);
    }
    double wanted = symptom_get_mib(symptom, "wanted");
    if (!(wanted > JAX_SHARE * total) || (wanted > JAX_MOST_SHARE * total && wanted <= total))
        return;
    symptom_set_signature(symptom,
                          &signatures[wanted > total ? SIG_OOM_ONE_REQUEST : SIG_OOM_BY_JAX_SHARE]);
    symptom_set_mib(symptom, "total", total);
    symptom_set_mib(symptom, "allowed", JAX_SHARE * total);
}

static void judge_figures(struct diagnosis *diagnosis, struct symptom *symptom)
{
    double total = symptom_get_mib(symptom, "total");
    double spare = symptom_get_mib(symptom, "free");
    double wanted = symptom_get_mib(symptom, "wanted");
    double allocated = symptom_get_mib(symptom, "allocated");
    /* PyTorch has reported its cache in three ways. */
    double idle =
        fmax(fmax(symptom_get_mib(symptom, "unallocated"), symptom_get_mib(symptom, "cached")),
             symptom_get_mib(symptom, "reserved") - allocated);
    double own = fmax(symptom_get_mib(symptom, "process_total"), allocated + fmax(idle, 0));
    double others = total - spare - own;
    symptom->needed_mib = fmax(own, 0) + fmax(wanted, 0);
    symptom_set_mib(symptom, "own", own);
    symptom_set_mib(symptom, "others", others);
    symptom_set_mib(symptom, "idle", idle);

    /* Without the size of its cache, what looks like others' memory may be the job's. */
    bool knows_own = !isnan(idle) || symptom_get(symptom, "process_total");
    bool had_room = spare <= total && spare > wanted + FIGURE_CONTEXT_AND_LIBRARIES_MIB / 2.0;
    if (total <= TINY_GPU_MIB && input_shows(diagnosis, AUDIENCE_AMD)) {
        symptom_set_signature(symptom, &signatures[SIG_OOM_ON_INTEGRATED_GPU]);
    } else if (wanted > total) {
        symptom_set_signature(symptom, &signatures[SIG_OOM_ONE_REQUEST]);
    } else if (symptom_get_mib(symptom, "allowed") < total && spare > wanted) {
        symptom_set_signature(symptom, &signatures[SIG_OOM_CAPPED]);
    } else if (had_room &&
               (input_shows(diagnosis, AUDIENCE_WINDOWS) || input_shows(diagnosis, AUDIENCE_WSL))) {
        symptom_set_signature(symptom, &signatures[SIG_OOM_WITH_ROOM]);
    } else if (knows_own && others > total / 2 && others > FIGURE_CONTEXT_AND_LIBRARIES_MIB &&
               own + fmax(wanted, 0) + FIGURE_CONTEXT_AND_LIBRARIES_MIB / 2.0 < total) {
        symptom_set_signature(symptom, &signatures[SIG_OOM_CROWDED_OUT]);
        name_neighbour(diagnosis, symptom, others, total);
    } else if (others > total / 5 && others > wanted + FIGURE_CONTEXT_AND_LIBRARIES_MIB) {
        symptom_set_signature(symptom, &signatures[SIG_OOM_BESIDE_OTHERS]);
        name_neighbour(diagnosis, symptom, others, total);
    } else if (is_fragmented(idle, wanted, total)) {
        symptom_set_signature(symptom, &signatures[SIG_OOM_FRAGMENTED]);
    } else if (others < FIGURE_CONTEXT_AND_LIBRARIES_MIB) {
        symptom_set(symptom, "had_gpu_alone", "yes");
        rule_out(diagnosis, "other jobs on the GPU", "this job itself held %s of %s",
                 format_mib(diagnosis->arena, own), format_mib(diagnosis->arena, total));
    }
}

/* A job that could not even start, beside a listing of a GPU that is full or reserved. A listing
 * without processes may show the job's own memory. */
static void judge_listing(struct diagnosis *diagnosis)
{
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        double used = gpu_unavailable_mib(gpu);
        double total = gpu_get(gpu, GPU_MEMORY_TOTAL);
        if (used > 0.9 * total && gpu->holder_count) {
            struct symptom *symptom = symptom_on_gpu(diagnosis, SIG_GPU_FULL, gpu, GPU_MEMORY_USED);
            symptom_set_mib(symptom, "used", used);
            symptom_set_mib(symptom, "total", total);
        }
    }
}

/* On a GPU with memory of its own, a program survives the driver's failed allocation or reports it.
 * Where the GPU shares the RAM, it is often the last message before the machine freezes. */
static void judge_driver_allocation(const struct diagnosis *diagnosis, struct symptom *symptom)
{
    if (!input_shows(diagnosis, AUDIENCE_SHARED_MEMORY) &&
        !evidence_shares_ram(diagnosis->evidence))
        return;
    const struct history *history = diagnosis->evidence->history;
    bool did_harm = symptom->event.count >= MANY_FAILED_ALLOCATIONS ||
                    (history && history_is_about_a_stop(history)) ||
                    LIST_ANY(other, diagnosis->symptoms, other->severity == SEVERITY_FAULT);
    symptom_set_signature(symptom, &signatures[SIG_SHARED_RAM_RAN_OUT]);
    if (!did_harm)
        symptom->severity = SEVERITY_WARNING;
}

void judge_out_of_memory(struct diagnosis *diagnosis)
{
    bool failed_to_start = false;
    LIST_EACH(symptom, diagnosis->symptoms) {
        failed_to_start |= symptom_has_signature(symptom, SIG_CUDA_OUT_OF_MEMORY) ||
                           symptom_has_signature(symptom, SIG_LIBRARY_HANDLE_FAILED);
        if (symptom_has_signature(symptom, SIG_TORCH_OUT_OF_MEMORY))
            judge_figures(diagnosis, symptom);
        if (symptom_has_signature(symptom, SIG_DRIVER_ALLOCATION_FAILED) ||
            symptom_has_signature(symptom, SIG_DRIVER_LACKS_RAM))
            judge_driver_allocation(diagnosis, symptom);
        restate_bytes(symptom, "wanted_bytes", "wanted");
        restate_bytes(symptom, "needed_bytes", "needed");
        if (symptom_has_signature(symptom, SIG_FRAMEWORK_OUT_OF_MEMORY) &&
            input_shows(diagnosis, AUDIENCE_JAX))
            judge_jax_share(diagnosis, symptom);
    }
    if (failed_to_start)
        judge_listing(diagnosis);
}
