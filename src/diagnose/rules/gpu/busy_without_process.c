/* A GPU that is busy or full with no process listed, one that refuses new jobs, and a display that
 * is short of memory. */
#include "diagnose/classify/gpu_activity.h"
#include "diagnose/rules/rules.h"
#include "model/gpu_memory.h"

/* A job that has only just started holds little more than its context and NCCL's buffers. */
#define STARTING_JOB_MIB 2048

/* Utilisation is averaged over up to a second, so it outlives the job that caused it. */
#define LOAD_LAG_S 2.0
#define HOLDER_LAG_S 5.0

static bool has_computing_holder(const struct gpu *gpu)
{
    HOLDER_EACH(holder, gpu)
        if (holder->computes && !holder->is_dead)
            return true;
    return false;
}

static struct symptom *report_unowned_use(struct diagnosis *diagnosis, enum signature_id id,
                                          const struct gpu *gpu, double unowned_mib)
{
    struct symptom *symptom = symptom_on_gpu(diagnosis, id, gpu, GPU_MEMORY_USED);
    symptom_set_count(symptom, "load", gpu_get(gpu, GPU_LOAD));
    symptom_set_mib(symptom, "used", gpu_get(gpu, GPU_MEMORY_USED));
    symptom_set_mib(symptom, "unowned", unowned_mib);
    return symptom;
}

/* A recorder's list of holders lags behind the memory that it should account for. */
static bool holders_may_lag(const struct evidence *evidence, const struct gpu *gpu)
{
    const struct series *memory = gpu->readings[GPU_MEMORY_USED].series;
    if (!memory || !evidence->machine || evidence->machine->view != VIEW_WATCHED)
        return false;
    struct bucket recent = series_span(memory, gpu->clock_s - HOLDER_LAG_S, INFINITY);
    return recent.min != recent.max;
}

/* A job often prints nvidia-smi's table as it starts, in a container that hides its processes. */
static bool may_be_own_table(const struct diagnosis *diagnosis, const struct gpu *gpu)
{
    if (diagnosis_has(diagnosis, FINDING_JOB_GPU_OOM) || diagnosis_has(diagnosis, FINDING_GPU_BUSY))
        return false;
    return (diagnosis->evidence->audiences & AUDIENCE_BIT(AUDIENCE_CONTAINER)) ||
           gpu_get(gpu, GPU_MEMORY_USED) < STARTING_JOB_MIB;
}

static void judge_unowned_use(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    bool is_computing = has_computing_holder(gpu);
    double used_mib = gpu_get(gpu, GPU_MEMORY_USED);
    double unowned_mib = gpu_unowned_mib(gpu);
    double steady_load = gpu_span(gpu, GPU_LOAD, gpu->clock_s - LOAD_LAG_S, gpu->clock_s).min;
    bool is_loaded = steady_load >= GPU_BUSY_PERCENT && !gpu_load_may_stick(gpu);
    bool is_virtual = gpu_get(gpu, GPU_VIRTUAL) == 1 || strstr(gpu->name, "GRID") ||
                      (str_ends(str_of(gpu->name), "Q") && !strstr(gpu->name, "Max-Q"));
    if (gpu_get(gpu, GPU_MIG) == 1 || is_virtual)
        return; /* a slice of a GPU also shows what belongs to the other slices */
    if (gpu_shares_ram(gpu))
        return; /* its memory in use may be only that of the processes that we can see */
    /* No process can be computing on a GPU with no memory in use, so this needs no list. */
    if (is_loaded && used_mib < FIGURE_MIN_CONTEXT_MIB && !is_computing) {
        /* Without persistence, nvidia-smi's own start-up makes a GPU look busy for a moment. */
        bool is_waking = gpu_get(gpu, GPU_PERSISTENT) == 0 && steady_load < 100;
        report_unowned_use(diagnosis, is_waking ? SIG_LOAD_FROM_WAKING : SIG_LOAD_WITHOUT_PROCESS,
                           gpu, NAN);
        return;
    }

    if (unowned_mib == 0 || holders_may_lag(diagnosis->evidence, gpu))
        return;

    /* Output from inside a container lists no process at all. A stuck load stays at 100% with
     * little power drawn; any other load is a healthy job's. */
    bool lists_any_holder = LIST_ANY(other, diagnosis->evidence->gpus,
                                     other->holder_count && gpus_share_machine(other, gpu));
    bool may_be_container = !diagnosis->evidence->machine && !lists_any_holder;
    bool is_stuck =
        gpu_get(gpu, GPU_LOAD) == 100 &&
        gpu_get(gpu, GPU_POWER) < FIGURE_STUCK_LOAD_SHARE_OF_LIMIT * gpu_get(gpu, GPU_POWER_LIMIT);
    bool looks_like_work = may_be_container && !is_stuck &&
                           (gpu_get(gpu, GPU_LOAD) > 0 || may_be_own_table(diagnosis, gpu));
    if (gpu->holder_list == HOLDERS_PARTIAL && gpu_has_dead_holder(gpu))
        return;
    enum signature_id id = SIG_MEMORY_WITHOUT_PROCESS;
    if (gpu->holder_list == HOLDERS_PARTIAL || looks_like_work)
        id = SIG_HOLDER_NOT_VISIBLE;
    else if (is_computing && unowned_mib < 0.5 * gpu_get(gpu, GPU_MEMORY_TOTAL))
        id = SIG_MEMORY_BEYOND_HOLDERS;
    else if (may_be_container && !diagnosis_has(diagnosis, FINDING_JOB_GPU_OOM))
        id = SIG_NO_PROCESS_OR_CONTAINER;
    else if (is_loaded && !is_computing)
        id = SIG_LOAD_WITHOUT_PROCESS;
    report_unowned_use(diagnosis, id, gpu, unowned_mib);
}

static void judge_dead_holders(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    HOLDER_EACH(holder, gpu) {
        if (!holder->is_dead)
            continue;
        struct symptom *symptom =
            symptom_on_gpu(diagnosis, SIG_MEMORY_OF_DEAD_PROCESS, gpu, GPU_MEMORY_USED);
        symptom_printf(symptom, "pid", "%d", holder->pid);
        symptom_set_mib(symptom, "used", holder->memory_mib);
    }
}

/* fuser shows a CUDA process, while nvidia-smi shows idle GPUs with no process. */
static void judge_openers(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    const struct fact *opener = evidence_fact(evidence, FACT_DEVICE_OPENER);
    bool is_denied = false;
    LIST_EACH(gpu, evidence->gpus) {
        if (has_computing_holder(gpu) || gpu_get(gpu, GPU_LOAD) >= GPU_BUSY_PERCENT)
            return;
        is_denied |= gpu->holder_list != HOLDERS_UNKNOWN;
    }
    if (opener && is_denied)
        symptom_add(diagnosis, SIG_UNLISTED_PROCESS_HAS_DEVICE_OPEN, &opener->at)->facts[0] =
            opener;
}

static void judge_display(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    double spare_mib = gpu_available_mib(gpu);
    if (gpu_get(gpu, GPU_DRIVES_DISPLAY) == 1 && has_computing_holder(gpu) &&
        !gpu_shares_ram(gpu) && spare_mib < 0.03 * gpu_get(gpu, GPU_MEMORY_TOTAL))
        symptom_set_mib(symptom_on_gpu(diagnosis, SIG_DISPLAY_STARVED, gpu, GPU_MEMORY_USED),
                        "spare", spare_mib);
}

void judge_holders(struct diagnosis *diagnosis)
{
    bool was_refused = diagnosis_has(diagnosis, FINDING_GPU_BUSY);
    judge_openers(diagnosis);
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        judge_unowned_use(diagnosis, gpu);
        judge_dead_holders(diagnosis, gpu);
        judge_display(diagnosis, gpu);
        if (gpu_get(gpu, GPU_PROHIBITED) == 1)
            symptom_on_gpu(diagnosis, SIG_GPU_PROHIBITED, gpu, GPU_PROHIBITED)->severity =
                was_refused ? SEVERITY_FAULT : SEVERITY_NOTE;
        if (was_refused && gpu_get(gpu, GPU_EXCLUSIVE) >= 1 &&
            gpu_get(gpu, GPU_MEMORY_USED) > FIGURE_MIN_CONTEXT_MIB)
            symptom_set_mib(symptom_on_gpu(diagnosis, SIG_GPU_EXCLUSIVE, gpu, GPU_MEMORY_USED),
                            "used", gpu_get(gpu, GPU_MEMORY_USED));
    }
}
