/* A row for each GPU of a live machine: whether it is free, busy or faulty, and who holds it. */
#include "diagnose/classify/gpu_activity.h"
#include "diagnose/classify/gpu_allocation.h"
#include "diagnose/classify/process_kind.h"
#include "diagnose/report/report_parts.h"
#include "model/gpu_memory.h"

static enum holder_state holder_state_of(const struct process *process)
{
    if (process->is_exiting)
        return HOLDER_EXITING;
    if (process->is_zombie)
        return HOLDER_ZOMBIE;
    if (is_one_of(process->state, "Tt"))
        return HOLDER_STOPPED;
    if (process->state == 'D')
        return HOLDER_BLOCKED;
    return process->state == 'R' ? HOLDER_RUNNING : HOLDER_SLEEPING;
}

/* A process that the driver does not list is known to be idle only if the whole GPU is. */
static struct idleness idleness_of(const struct gpu *gpu, const struct holder *listing,
                                   enum process_kind kind)
{
    if (kind == KIND_DISPLAY || kind == KIND_SERVICE || (!listing && kind == KIND_WORKER))
        return (struct idleness){IDLE_UNKNOWN};
    if (listing)
        return listing->idleness;
    return (struct idleness){gpu_get(gpu, GPU_LOAD) == 0 ? IDLE_YES : IDLE_UNKNOWN};
}

static void add_process_row(struct diagnosis *diagnosis, struct gpu_row *row,
                            const struct process *process)
{
    const struct holder *listing = gpu_live_holder(row->gpu, process->pid);
    enum process_kind kind = process_kind_of(diagnosis->evidence, process, row->gpu);
    *LIST_NEW(diagnosis->arena, &row->holders) = (struct holder_row){
        .pid = process->pid,
        .job = process_job(diagnosis->evidence->machine, process->pid),
        .user = process->user ? process->user : arena_printf(diagnosis->arena, "%u", process->uid),
        .command = process->command ? process->command : process->name,
        .container = process->container,
        .slurm_job = process->slurm_job,
        .kind = kind,
        .state = holder_state_of(process),
        .memory_mib = listing ? listing->memory_mib : NAN,
        .age_s = process->age_s,
        .idleness = idleness_of(row->gpu, listing, kind),
        .is_hidden = !listing,
        .is_minor = (kind == KIND_WORKER || kind == KIND_SERVICE) && !listing && !process->is_stuck,
    };
}

/* Returns whether any of them keeps a new job from having the GPU to itself. */
static bool list_holders(struct diagnosis *diagnosis, struct gpu_row *row)
{
    const struct evidence *evidence = diagnosis->evidence;
    bool is_taken = false;
    LIST_EACH(process, evidence->machine->processes) {
        const struct holder *listing = gpu_live_holder(row->gpu, process->pid);
        bool is_another_with_its_pid = listing && !listing->command[0];
        if (!is_another_with_its_pid && process_holds(evidence, process, row->gpu))
            add_process_row(diagnosis, row, process);
    }
    HOLDER_EACH(holder, row->gpu) {
        is_taken |= holder->computes && !holder->is_in_outer_lease;
        if (!holder->command[0])
            *LIST_NEW(diagnosis->arena, &row->holders) = (struct holder_row){
                .pid = holder->pid,
                .job = holder->pid,
                .kind = holder->is_dead ? KIND_GONE : KIND_UNSEEN,
                .memory_mib = holder->memory_mib,
                .age_s = NAN,
                .idleness = holder->idleness,
                .is_hidden = holder->is_dead,
            };
    }
    return is_taken;
}

static enum gpu_state state_of(const struct diagnosis *diagnosis, const struct gpu_row *row)
{
    if (diagnosis_blames(diagnosis, row->gpu, SEVERITY_FAULT))
        return GPU_STATE_FAULTY;
    if (row->gpu->status.kind != DRIVER_OK)
        return GPU_STATE_UNKNOWN;
    return row->is_in_use || row->gpu->lease.pid ? GPU_STATE_BUSY : GPU_STATE_FREE;
}

static void note_hidden_holders(struct diagnosis *diagnosis)
{
    const struct machine *machine = diagnosis->evidence->machine;
    bool lacks_an_owner = false;
    bool is_guessed = false;
    LIST_EACH(row, diagnosis->report->gpus) {
        is_guessed |= row->holders.count && !row->gpu->readings[GPU_MINOR].present &&
                      !machine->hides_processes;
        lacks_an_owner |= gpu_unowned_mib(row->gpu) > 0 || row->gpu->status.kind >= DRIVER_SLOW;
        LIST_EACH(holder, row->holders)
            lacks_an_owner |= !holder->command;
    }
    if (LIST_ANY(gpu, diagnosis->evidence->gpus, gpu_name_is_tegra(gpu->name)))
        note_unchecked_text(diagnosis, UNCHECKED_TEGRA_HOLDERS);
    if (is_guessed && diagnosis->report->gpus.count > 1)
        note_unchecked_text(diagnosis, UNCHECKED_GPU_OF_PROCESS);
    if (lacks_an_owner && machine->in_wsl)
        note_unchecked_text(diagnosis, UNCHECKED_WSL_HOLDERS);
    else if (lacks_an_owner && machine->hides_processes)
        note_unchecked(diagnosis, "who holds the rest of the GPU memory",
                       "that memory belongs to processes that cannot be seen from here",
                       machine->in_container ? NULL : "sudo gpuwhy who");
    else if (lacks_an_owner && machine->hides_files)
        note_unchecked_text(diagnosis, UNCHECKED_OTHER_USERS_HOLDERS);
}

static bool lacks_idle_time(const struct gpu_row *row)
{
    return LIST_ANY(holder, row->holders,
                    holder->idleness.state == IDLE_YES && !holder->idleness.seconds &&
                        !holder->is_hidden);
}

static void note_idle_times(struct diagnosis *diagnosis)
{
    static const struct {
        const char *why, *how;
    } reasons[IDLE_SOURCE_RECORDER + 1] = {
        [IDLE_SOURCE_TIMED_OUT] = {"the black box could not be read in time"},
        [IDLE_SOURCE_NO_RECORDER] = {"no recorder is running", "gpuwhy setup"},
        [IDLE_SOURCE_OLD_RECORDER] = {"the running recorder is an older gpuwhy; restart it"},
        [IDLE_SOURCE_PRIVATE] = {"only root may read the recorded processes", "sudo gpuwhy who"},
    };
    enum idle_source source = diagnosis->evidence->machine->idle_source;
    if (reasons[source].why && LIST_ANY(row, diagnosis->report->gpus, lacks_idle_time(row)))
        note_unchecked(diagnosis, "how long the processes have been idle", reasons[source].why,
                       reasons[source].how);
}

void list_gpus(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    diagnosis->report->machine = evidence->machine;
    LIST_EACH(gpu, evidence->gpus) {
        bool is_not_ours = evidence->machine->hides_gpus &&
                           evidence->machine->driver.kind == DRIVER_OK &&
                           gpu->status.kind == DRIVER_NOT_ASKED &&
                           !diagnosis_blames(diagnosis, gpu, SEVERITY_FAULT);
        if (is_not_ours)
            continue;
        struct gpu_row *row = LIST_NEW(diagnosis->arena, &diagnosis->report->gpus);
        row->gpu = gpu;
        row->cuda_index = gpu_cuda_index(evidence, gpu);
        row->is_in_use = list_holders(diagnosis, row) || gpu_unowned_mib(gpu) > 0 ||
                         (gpu_get(gpu, GPU_LOAD) >= GPU_BUSY_PERCENT && !gpu_load_may_stick(gpu));
        row->state = state_of(diagnosis, row);
        LIST_EACH(waiter, evidence->machine->waiters)
            if (strcmp(waiter->gpu_uuid, gpu->id.uuid) == 0)
                LIST_APPEND(diagnosis->arena, &row->waiters, waiter);
    }
    note_hidden_holders(diagnosis);
    note_idle_times(diagnosis);
}
