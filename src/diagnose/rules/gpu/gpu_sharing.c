/* Jobs that get in each other's way: stray contexts, and multi-GPU jobs that overlap. */
#include "diagnose/classify/process_kind.h"
#include "diagnose/rules/rules.h"

/* What a process, or a whole job, holds on one GPU. */
static double held_mib(const struct evidence *evidence, const struct gpu *gpu, int pid,
                       bool whole_job)
{
    double sum_mib = 0;
    HOLDER_EACH(holder, gpu) {
        bool is_daemon = holder_is_mps(holder) || strstr(holder->command, "nv-hostengine");
        if (holder->computes && !holder->is_dead && !is_daemon &&
            holder->memory_mib > FIGURE_MIN_CONTEXT_MIB &&
            (whole_job ? process_job(evidence->machine, holder->pid) : holder->pid) == pid)
            sum_mib += holder->memory_mib;
    }
    return sum_mib;
}

struct spread {
    double here_mib, largest_mib;
    size_t working_gpus; /* where it has more than a bare context */
    bool works_here;
};

static struct spread spread_of(const struct evidence *evidence, const struct gpu *here, int pid,
                               bool whole_job)
{
    double held[EVIDENCE_MAX_GPUS];
    struct spread spread = {0};
    for (size_t i = 0; i < evidence->gpus.count; i++) {
        const struct gpu *gpu = evidence->gpus.items[i];
        held[i] = gpus_share_machine(gpu, here) ? held_mib(evidence, gpu, pid, whole_job) : 0;
        spread.largest_mib = fmax(spread.largest_mib, held[i]);
    }
    for (size_t i = 0; i < evidence->gpus.count; i++) {
        bool works = held[i] > FIGURE_MAX_BARE_CONTEXT_MIB || held[i] > 0.7 * spread.largest_mib;
        spread.working_gpus += works;
        if (evidence->gpus.items[i] == here) {
            spread.here_mib = held[i];
            spread.works_here = works;
        }
    }
    return spread;
}

static void judge_stray_contexts(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    const char *pids = NULL;
    double wasted_mib = 0;
    HOLDER_EACH(holder, gpu) {
        struct spread spread = spread_of(diagnosis->evidence, gpu, holder->pid, false);
        if (spread.here_mib > 0 && !spread.works_here && spread.working_gpus == 1) {
            pids = join(diagnosis->arena, pids, ", ", "%d", holder->pid);
            wasted_mib += spread.here_mib;
        }
    }
    if (!pids)
        return;
    struct symptom *symptom = symptom_on_gpu(diagnosis, SIG_STRAY_CONTEXTS, gpu, GPU_MEMORY_USED);
    symptom_set(symptom, "pids", pids);
    symptom_set_mib(symptom, "wasted", wasted_mib);
}

static void judge_overlap(struct diagnosis *diagnosis, const struct gpu *gpu)
{
    int jobs[GPU_MAX_HOLDERS];
    const char *pids = NULL;
    size_t wide_jobs = 0;
    for (size_t i = 0; i < gpu->holder_count; i++) {
        jobs[i] = process_job(diagnosis->evidence->machine, gpu->holders[i].pid);
        size_t first = 0;
        while (jobs[first] != jobs[i])
            first++;
        if (first < i)
            continue;
        struct spread spread = spread_of(diagnosis->evidence, gpu, jobs[i], true);
        if (spread.works_here && spread.working_gpus > 1 &&
            spread.largest_mib > FIGURE_MAX_BARE_CONTEXT_MIB / 2.0) {
            pids = join(diagnosis->arena, pids, ", ", "%d", jobs[i]);
            wide_jobs++;
        }
    }
    if (wide_jobs > 1)
        symptom_set(symptom_on_gpu(diagnosis, SIG_JOBS_OVERLAP, gpu, GPU_MEMORY_USED), "pids",
                    pids);
}

void judge_sharing(struct diagnosis *diagnosis)
{
    if (diagnosis->evidence->gpus.count < 2)
        return;
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        judge_stray_contexts(diagnosis, gpu);
        judge_overlap(diagnosis, gpu);
    }
}
