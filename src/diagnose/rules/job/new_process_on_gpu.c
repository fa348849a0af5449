/* Warns a running job that another process has started to use its GPU. */
#include "diagnose/rules/rules.h"
#include "model/gpu_memory.h"

static bool is_new_process(const struct job *job, const struct holder *holder)
{
    return holder->computes && !holder->is_dead && holder->since_s > job->run->started.uptime_s &&
           job_is_beside(job, holder);
}

/* The leak rule has then named the other process already. */
static bool is_memory_being_taken(const struct diagnosis *diagnosis, const struct gpu *gpu)
{
    return LIST_ANY(symptom, diagnosis->symptoms,
                    symptom_has_signature(symptom, SIG_GPU_MEMORY_TAKEN) &&
                        gpu_id_same(&symptom->event.gpu, &gpu->id));
}

/* A job that asked to share expects others, as long as they leave it what it asked for. */
static bool still_has_its_share(const struct job *job, const struct gpu *gpu)
{
    double mib = gpu_available_mib(gpu);
    HOLDER_EACH(holder, gpu)
        mib += job_owns(job, holder->pid) ? fmax(holder->memory_mib, 0) : 0;
    return job->share_mib > 0 && mib >= job->share_mib;
}

void judge_new_processes(struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->evidence->job;
    LIST_EACH(gpu, diagnosis->evidence->gpus) {
        if (!run_uses(job->run, &gpu->id) || is_memory_being_taken(diagnosis, gpu) ||
            still_has_its_share(job, gpu))
            continue;
        HOLDER_EACH(holder, gpu) {
            if (!is_new_process(job, holder))
                continue;
            struct symptom *symptom =
                symptom_on_gpu(diagnosis, SIG_OTHER_PROCESS_ON_GPU, gpu, GPU_MEMORY_USED);
            symptom->stands_alone = true;
            symptom_set(symptom, "process", holder->command);
            symptom_printf(symptom, "pid", "%d", holder->pid);
            symptom_set_mib(symptom, "held", holder->memory_mib);
        }
    }
}
