#include "rescue/required_action.h"

#include "diagnose/classify/process_kind.h"

static bool includes(const struct finding *finding, enum finding_id kind)
{
    return finding_is(finding, kind) ||
           LIST_ANY(consequence, finding->consequences, consequence->kind == &finding_kinds[kind]);
}

static const struct finding *finding_on_gpu(const struct report *report, const struct gpu *gpu,
                                            enum finding_id kind, enum severity at_least)
{
    LIST_EACH(finding, report->findings)
        LIST_EACH(id, finding->gpus)
            if (finding->severity >= at_least && gpu_id_same(id, &gpu->id) &&
                includes(finding, kind))
                return finding;
    return NULL;
}

static bool needs_reset(const struct report *report, const struct gpu *gpu)
{
    if (gpu_get(gpu, GPU_REPAIR_FAILED) >= 1)
        return false;
    for (enum finding_id id = 0; id < FINDING_COUNT; id++) {
        if (!(finding_kinds[id].traits & TRAIT_RESET_FIXES))
            continue;
        const struct finding *finding = finding_on_gpu(report, gpu, id, SEVERITY_FAULT);
        if (finding && !finding->needs_no_reset)
            return true;
    }
    return gpu_asks_for_reset(gpu) || gpu_get(gpu, GPU_REPAIR_PENDING) >= 1;
}

enum required_action required_action_for_gpu(const struct report *report, const struct gpu_row *row,
                                             struct arena *arena, const char **why)
{
    const struct gpu *gpu = row->gpu;
    const char *name = gpu_label(arena, &gpu->id);
    if (gpu_get(gpu, GPU_LOST) == 1 ||
        finding_on_gpu(report, gpu, FINDING_GPU_OFF_BUS, SEVERITY_FAULT)) {
        *why = arena_printf(arena, "%s has fallen off the bus, so it cannot be reset", name);
        return NEED_POWER_CYCLE;
    }
    if (finding_on_gpu(report, gpu, FINDING_GPU_INIT_FAILED, SEVERITY_FAULT) &&
        gpu->status.kind != DRIVER_OK) {
        *why = arena_printf(arena, "The driver could not start %s, so it cannot reset it", name);
        return NEED_POWER_CYCLE;
    }
    if (gpu_asks_for_reboot(gpu)) {
        *why = "The driver says that a reset is not enough";
        return NEED_REBOOT;
    }
    if (needs_reset(report, gpu))
        return NEED_RESET;
    if (finding_on_gpu(report, gpu, FINDING_GPU_GHOST, SEVERITY_WARNING) || gpu->context_error)
        return NEED_CLEARING;
    bool has_failed = gpu->status.kind > DRIVER_OK && !report->machine->hides_gpus;
    return row->state == GPU_STATE_FAULTY || has_failed ? NEED_OTHER_REPAIR : NEED_NOTHING;
}

bool is_unkillable(const struct process *process)
{
    return process->is_exiting ||
           (process->is_stuck && (process_waits_in_driver(process) || process->is_killed));
}

static bool is_hung_status(const struct driver_status *status)
{
    return status->kind == DRIVER_HUNG || status->kind == DRIVER_STILL_HUNG;
}

/* Ignores processes that are stuck on something else, such as a disk. */
static const struct process *find_stuck(const struct evidence *evidence)
{
    LIST_EACH(process, evidence->machine->processes) {
        bool is_on_a_gpu =
            process->uses_driver ||
            LIST_ANY(gpu, evidence->gpus, gpu_live_holder(gpu, process->pid) != NULL);
        if (is_unkillable(process) && (is_on_a_gpu || process_waits_in_driver(process)))
            return process;
    }
    return NULL;
}

enum required_action required_action_for_driver(const struct evidence *evidence,
                                                const struct driver_status *cuda,
                                                struct arena *arena, const char **why)
{
    const struct driver_status *driver = &evidence->machine->driver;
    const struct process *stuck = find_stuck(evidence);
    bool is_hung = is_hung_status(driver) || is_hung_status(cuda);
    LIST_EACH(gpu, evidence->gpus)
        is_hung |= is_hung_status(&gpu->status);

    const char *reason = NULL;
    if (stuck)
        reason = arena_printf(arena, "Process %d (%s) is stuck and cannot be killed%s", stuck->pid,
                              stuck->name,
                              stuck->is_exiting ? ", unless it is only slow to exit: a large job "
                                                  "can take a minute"
                                                : ", and a reset would get stuck too");
    else if (is_hung)
        reason = "The driver is not responding, so a reset would hang too (if it may only be very "
                 "slow, try --timeout 60 first)";
    else if (driver->kind == DRIVER_FAILED && driver->driver_error == DRIVER_ERROR_VERSION_MISMATCH)
        reason = "The running module is not the version that is installed";
    else if (cuda->kind == DRIVER_FAILED && evidence->events[SIG_UVM_FATAL].events.count)
        reason = "nvidia_uvm has logged a fatal error, and asks for a reboot";
    if (reason) {
        *why = reason;
        return NEED_REBOOT;
    }

    if (cuda->kind == DRIVER_FAILED && cuda->driver_error == DRIVER_ERROR_OTHER)
        return NEED_CLEARING;
    return driver->kind != DRIVER_OK || cuda->kind >= DRIVER_FAILED ? NEED_OTHER_REPAIR
                                                                    : NEED_NOTHING;
}
