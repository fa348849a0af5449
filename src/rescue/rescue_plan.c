#include "rescue/rescue_plan.h"

#include "diagnose/classify/idle_leftovers.h"
#include "diagnose/classify/process_kind.h"

#define FIRST_PERSONAL_UID 1000

struct planner {
    const struct evidence *evidence;
    const struct rescue_scope *scope;
    struct arena *arena;
    struct rescue_plan plan;
    struct process_list leaving;
};

/* Anyone can give a process any name. */
static bool is_daemon(const struct process *process, const char *name)
{
    return process->uid < FIRST_PERSONAL_UID && strcmp(process->name, name) == 0;
}

const char *unit_of_service(const struct process *process)
{
    static const struct {
        const char *name, *unit;
    } services[] = {
        {"nvidia-persiste", "nvidia-persistenced"},
        {"nvidia-powerd", "nvidia-powerd"},
        {"nv-hostengine", "nvidia-dcgm"},
        {"dcgm-exporter", "dcgm-exporter"},
    };
    ARRAY_EACH(service, services)
        if (is_daemon(process, service->name) && !process->container)
            return service->unit;
    return NULL;
}

static bool computes(const struct evidence *evidence, const struct process *process)
{
    return LIST_ANY(gpu, evidence->gpus,
                    gpu_live_holder(gpu, process->pid) &&
                        gpu_live_holder(gpu, process->pid)->computes) ||
           process->uses_cuda;
}

/* It is neither stopped nor waited for. Jobs on the other GPUs would fail without it, and
 * nvidia-smi can reset a single GPU behind an NVSwitch only while it runs. */
static bool is_fabric_manager(const struct process *process)
{
    return is_daemon(process, "nv-fabricmanage");
}

/* Where the driver would not say who is on the GPU, anyone who uses the driver may be. */
static bool blocks_step(const struct evidence *evidence, const struct process *process,
                        const struct gpu *gpu)
{
    if (!gpu)
        return computes(evidence, process);
    if (is_fabric_manager(process))
        return false;
    return process_holds(evidence, process, gpu) ||
           (process->uses_driver && gpu->holder_list != HOLDERS_COMPLETE);
}

struct rescue_step rescue_step_check(const struct evidence *evidence, const struct gpu *gpu,
                                     struct process_list leaving, struct arena *arena)
{
    const struct machine *machine = evidence->machine;
    struct rescue_step action = {gpu ? RESCUE_RESET : RESCUE_RELOAD, gpu};
    LIST_EACH(process, machine->processes) {
        struct process_list *list = unit_of_service(process) ? &action.services : &action.processes;
        if (blocks_step(evidence, process, gpu) && !LIST_ANY(other, leaving, other == process))
            LIST_APPEND(arena, list, process);
    }
    bool is_leased = LIST_ANY(other, evidence->gpus, other->lease.pid && (other == gpu || !gpu));

    if (machine->in_container || machine->hides_processes || machine->hides_files)
        action.obstacle = OBSTACLE_CONTAINED;
    else if (gpu && gpu_get(gpu, GPU_DRIVES_DISPLAY) == 1)
        action.obstacle = OBSTACLE_DISPLAY;
    else if (action.processes.count)
        action.obstacle = OBSTACLE_HOLDERS;
    else if (is_leased)
        action.obstacle = OBSTACLE_LEASE;
    return action;
}

static bool is_chosen(const struct rescue_scope *scope, const struct gpu *gpu)
{
    return !gpu_id_is_known(&scope->gpu) || gpu_id_same(&scope->gpu, &gpu->id);
}

static bool is_on_chosen_gpu(const struct planner *planner, const struct process *process)
{
    return LIST_ANY(gpu, planner->evidence->gpus,
                    is_chosen(planner->scope, gpu) &&
                        process_holds(planner->evidence, process, gpu));
}

/* Processes that are kept for the same reason share one step. */
static void add_kept_process(struct planner *planner, const struct process *process,
                             enum keep_reason keep_reason)
{
    struct rescue_step *action =
        LIST_FIND(known, planner->plan.steps, known->keep_reason == keep_reason);
    if (!action) {
        action = LIST_NEW(planner->arena, &planner->plan.steps);
        *action = (struct rescue_step){RESCUE_KILL, .obstacle = OBSTACLE_MAY_BE_WANTED,
                                       .keep_reason = keep_reason};
    }
    LIST_APPEND(planner->arena, &action->processes, process);
}

bool scope_names_process(const struct rescue_scope *scope, const struct process *process)
{
    return LIST_ANY(pid, scope->named, *pid == process->pid);
}

static void plan_kills(struct planner *planner)
{
    const struct rescue_scope *scope = planner->scope;
    struct rescue_step ours = {RESCUE_KILL,
                               .obstacle = scope->is_done_killing ? OBSTACLE_TRIED : OBSTACLE_NONE};
    struct rescue_step others = {RESCUE_KILL, .obstacle = scope->is_root ? OBSTACLE_NOT_NAMED
                                                                         : OBSTACLE_NOT_ROOT};
    LIST_EACH(process, planner->evidence->machine->processes) {
        bool was_named = scope_names_process(scope, process);
        if (!was_named && (!is_leftover(planner->evidence, process) ||
                           !is_on_chosen_gpu(planner, process) || is_unkillable(process)))
            continue;
        enum keep_reason keep_reason =
            was_named ? KEEP_NONE : leftover_keep_reason(planner->evidence, process);
        if (keep_reason) {
            add_kept_process(planner, process, keep_reason);
            continue;
        }
        bool is_ours = process->uid == scope->uid || (was_named && scope->is_root);
        struct process_list *list = is_ours ? &ours.processes : &others.processes;
        LIST_APPEND(planner->arena, list, process);
    }
    if (ours.processes.count)
        *LIST_NEW(planner->arena, &planner->plan.steps) = ours;
    if (others.processes.count)
        *LIST_NEW(planner->arena, &planner->plan.steps) = others;
    if (!ours.obstacle)
        planner->leaving = ours.processes;
}

static bool has_leftover(const struct evidence *evidence, const struct gpu *gpu)
{
    return LIST_ANY(process, evidence->machine->processes,
                    process_holds(evidence, process, gpu) &&
                        process_kind_of(evidence, process, gpu) == KIND_LEFTOVER);
}

/* A reset of `gpu`, or without one a reload. */
static struct rescue_step plan_reset(const struct planner *planner, const struct gpu *gpu)
{
    const struct rescue_scope *scope = planner->scope;
    struct rescue_step action =
        rescue_step_check(planner->evidence, gpu, planner->leaving, planner->arena);
    bool was_tried =
        gpu ? LIST_ANY(id, scope->reset, gpu_id_same(id, &gpu->id)) : scope->has_reloaded;
    if (!scope->is_root && !planner->evidence->machine->in_container &&
        !planner->evidence->machine->in_wsl)
        action.obstacle = OBSTACLE_NOT_ROOT;
    else if (was_tried && !action.obstacle)
        action.obstacle = scope->failed_to_start ? OBSTACLE_NOT_STARTED : OBSTACLE_TRIED;
    return action;
}

static void add_need(struct rescue_plan *plan, enum required_action need, const char *why)
{
    plan->is_healthy &= need == NEED_NOTHING;
    plan->needs_other_repair |= need == NEED_OTHER_REPAIR;
    if (need >= NEED_REBOOT && need > plan->restart) {
        plan->restart = need;
        plan->why_restart = why;
    }
}

/* When every step has been tried and has failed, only a reboot remains. */
static void fall_back_to_reboot(struct planner *planner)
{
    struct rescue_plan *plan = &planner->plan;
    bool has_more = false;
    bool has_failed = false;
    LIST_EACH(action, plan->steps) {
        bool was_tried = action->obstacle == OBSTACLE_TRIED && action->kind != RESCUE_KILL;
        has_more |= !action->obstacle;
        has_failed |= was_tried;
        if (was_tried && action->gpu)
            LIST_APPEND(planner->arena, &plan->not_resettable, action->gpu);
    }
    if (has_failed && !has_more)
        add_need(plan, NEED_REBOOT, "Every safe step has been tried");
}

struct rescue_plan rescue_plan_make(const struct evidence *evidence, struct report *report,
                                    const struct driver_status *cuda,
                                    const struct rescue_scope *scope)
{
    struct arena *arena = &report->arena;
    struct planner planner = {evidence, scope, arena, {.is_healthy = true}};
    struct rescue_plan *plan = &planner.plan;
    plan_kills(&planner);
    plan->is_healthy = plan->steps.count == 0;

    const char *why = NULL;
    enum required_action driver_need = required_action_for_driver(evidence, cuda, arena, &why);
    add_need(plan, driver_need, why);
    if (report->gpus.count < scope->gpu_count)
        add_need(plan, NEED_POWER_CYCLE, "A GPU has disappeared since the first check");

    LIST(const struct gpu) to_reset = {0};
    bool has_unowned_use = false;
    LIST_EACH(row, report->gpus) {
        if (!is_chosen(scope, row->gpu))
            continue;
        enum required_action need = required_action_for_gpu(report, row, arena, &why);
        /* A leftover explains unowned memory, so no reset is planned while there is one. */
        if (need == NEED_CLEARING && has_leftover(evidence, row->gpu)) {
            plan->is_healthy &= row->state != GPU_STATE_FAULTY;
            continue;
        }
        add_need(plan, need, why);
        has_unowned_use |= need == NEED_CLEARING;
        if (need == NEED_CLEARING || need == NEED_RESET)
            LIST_APPEND(arena, &to_reset, row->gpu);
        if (need == NEED_POWER_CYCLE)
            LIST_APPEND(arena, &plan->not_resettable, row->gpu);
    }
    if (to_reset.count && evidence->machine->vendor != VENDOR_NVIDIA &&
        !LIST_ANY(step, plan->steps, !step->obstacle)) {
        add_need(plan, NEED_REBOOT, "gpuwhy cannot reset AMD's GPUs");
        LIST_EACH(gpu, to_reset)
            LIST_APPEND(arena, &plan->not_resettable, gpu);
    }
    if (plan->restart || evidence->machine->vendor != VENDOR_NVIDIA)
        return *plan;

    /* A reload rarely frees unowned memory, so it is no reason to end anyone's job. */
    struct rescue_step reload = plan_reset(&planner, NULL);
    if (driver_need == NEED_CLEARING || (has_unowned_use && !reload.obstacle))
        *LIST_NEW(arena, &plan->steps) = reload;
    LIST_EACH(gpu, to_reset)
        *LIST_NEW(arena, &plan->steps) = plan_reset(&planner, gpu);
    fall_back_to_reboot(&planner);
    return *plan;
}
