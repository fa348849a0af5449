#include "diagnose/classify/idle_leftovers.h"

#include "diagnose/classify/gpu_activity.h"
#include "diagnose/classify/process_kind.h"

bool is_leftover(const struct evidence *evidence, const struct process *process)
{
    bool is_left = false;
    LIST_EACH(gpu, evidence->gpus) {
        if (!process_holds(evidence, process, gpu))
            continue;
        if (process_kind_of(evidence, process, gpu) == KIND_LEFTOVER)
            is_left = true;
        else if (gpu_live_holder(gpu, process->pid))
            return false;
    }
    return is_left;
}

static bool has_other(const struct evidence *evidence, const struct gpu *gpu,
                      const struct process *process)
{
    HOLDER_EACH(holder, gpu) {
        const struct process *other = machine_process(evidence->machine, holder->pid);
        if (holder->computes && !holder->is_dead &&
            !(other && are_ranks_of_one_job(process, other)))
            return true;
    }
    return false;
}

/* A rank that waits in a collective keeps its GPU spinning, and a core too. */
static bool waits_in_collective(const struct evidence *evidence, const struct process *process)
{
    return LIST_ANY(gpu, evidence->gpus,
                    gpu_live_holder(gpu, process->pid) && gpu_spins_now(gpu) &&
                        !has_other(evidence, gpu, process));
}

static enum keep_reason keep_by_gpus(const struct evidence *evidence, const struct process *process)
{
    bool is_listed = false;
    LIST_EACH(gpu, evidence->gpus) {
        is_listed |= gpu_live_holder(gpu, process->pid) != NULL;
        if (gpu_live_holder(gpu, process->pid) && gpu_works_now(gpu))
            return KEEP_USES_GPU;
        /* In a container, an older driver lists our own processes by other numbers. */
        HOLDER_EACH(holder, gpu)
            if (process_holds(evidence, process, gpu) && !gpu_live_holder(gpu, process->pid) &&
                !holder->command[0] && !holder->is_dead)
                return KEEP_MAY_BE_LISTED;
    }
    return is_listed && !process->is_zombie && !waits_in_collective(evidence, process)
               ? KEEP_IDLE_RANK
               : KEEP_NONE;
}

static enum keep_reason keep_by_counters(const struct evidence *evidence,
                                         const struct process *process,
                                         const struct process *before, double passed_s)
{
    if (process->written_bytes > before->written_bytes || process->state == 'D')
        return KEEP_WRITES;
    if (process->read_bytes - before->read_bytes > WORKING_BYTES_PER_S * passed_s)
        return KEEP_READS;
    bool uses_cpu = process->cpu_s - before->cpu_s > WORKING_CPU_SHARE * fmax(passed_s, 1);
    return uses_cpu && !waits_in_collective(evidence, process) ? KEEP_USES_CPU : KEEP_NONE;
}

void leftovers_follow(struct evidence *now, const struct evidence *before, double passed_s)
{
    LIST_EACH(process, now->machine->processes) {
        const struct process *earlier =
            machine_process(before ? before->machine : NULL, process->pid);
        process->keep_reason = keep_by_gpus(now, process);
        if (!earlier || earlier->start_ticks != process->start_ticks)
            continue;
        enum keep_reason seen = keep_by_counters(now, process, earlier, passed_s);
        process->watched_s = earlier->watched_s + passed_s;
        process->keep_reason = MAX(process->keep_reason, MAX(earlier->keep_reason, seen));
    }
}

/* There is no way to know which dead job a fork came from, so each user's forks count as one job.
 */
static bool is_part_of_job(const struct evidence *evidence, const struct process *leftover,
                           const struct process *process)
{
    for (int depth = 0; process && depth < MAX_ANCESTORS; depth++) {
        bool are_forks = leftover->is_fork && process->is_fork && process->uid == leftover->uid &&
                         is_leftover(evidence, process);
        if (process == leftover || are_forks || are_ranks_of_one_job(leftover, process))
            return true;
        process = machine_process(evidence->machine, process->parent);
    }
    return false;
}

/* Ranks listen too, but only for each other. A data worker has merely inherited its sockets. */
static enum keep_reason keep_by_properties(const struct evidence *evidence,
                                           const struct process *leftover)
{
    const struct machine *machine = evidence->machine;
    if (waits_in_collective(evidence, leftover))
        return leftover->has_remote_ranks ? KEEP_REMOTE_RANKS : KEEP_NONE;
    if (leftover->is_zombie)
        return KEEP_NONE;
    if (leftover->listens && !process_is_data_worker(leftover))
        return KEEP_LISTENS;
    bool is_detached = leftover->is_fork && leftover->leads_session;
    return is_detached || !process_is_orphan(machine, process_job(machine, leftover->pid))
               ? KEEP_DETACHED
               : KEEP_NONE;
}

enum keep_reason leftover_keep_reason(const struct evidence *evidence,
                                      const struct process *leftover)
{
    enum keep_reason keep_reason = keep_by_properties(evidence, leftover);
    LIST_EACH(process, evidence->machine->processes) {
        if (!is_part_of_job(evidence, leftover, process))
            continue;
        keep_reason = MAX(keep_reason, process->keep_reason);
        if (process->watched_s < LEFTOVER_WATCH_S)
            keep_reason = MAX(keep_reason, KEEP_TOO_NEW);
    }
    return keep_reason;
}

const char *keep_reason_describe(enum keep_reason keep_reason)
{
    static const char *const words[] = {
        [KEEP_NONE] = "does nothing",
        [KEEP_TOO_NEW] = "keeps starting new processes",
        [KEEP_MAY_BE_LISTED] = "may be a process that the driver lists under another pid",
        [KEEP_IDLE_RANK] = "has an idle GPU, so it may be a server, or busy elsewhere",
        [KEEP_DETACHED] = "may have been left running on purpose",
        [KEEP_REMOTE_RANKS] = "may be waiting for a rank on another machine",
        [KEEP_LISTENS] = "listens for connections, so it may be a server",
        [KEEP_USES_CPU] = "is using the CPU",
        [KEEP_USES_GPU] = "is using a GPU",
        [KEEP_READS] = "is reading data",
        [KEEP_WRITES] = "is writing, perhaps a checkpoint",
    };
    return words[keep_reason];
}
