#include "rescue/rescue_messages.h"

#include <unistd.h>

#include "base/format.h"
#include "base/sudo.h"
#include "diagnose/classify/idle_leftovers.h"
#include "diagnose/classify/process_kind.h"

#include "os/this_host.h"
#include "render/phrases.h"
#include "render/text_layout.h"

#define COLUMNS 80
#define LONGEST_COMMAND 44

void print_paragraph(struct buf *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(free_pointer) char *text = must_format(format, args);
    va_end(args);
    struct text_layout layout = {out, {.columns = COLUMNS}};
    layout_flow(&layout, COLOR_PLAIN, 0, text);
    layout_end_line(&layout);
}

static void print_problem(struct buf *out, enum severity severity, const char *title)
{
    struct text_layout layout = {out, {.columns = COLUMNS}};
    layout_write(&layout, COLOR_PLAIN, phrase_severity(severity));
    layout_write(&layout, COLOR_PLAIN, "  ");
    layout_flow(&layout, COLOR_PLAIN, layout.column, title);
    layout_end_line(&layout);
}

void print_problems(struct rescue_check *check, struct buf *out)
{
    LIST_EACH(finding, check->report.findings) {
        enum finding_class class = finding_class(finding);
        if (finding->severity >= SEVERITY_WARNING &&
            !finding_is(finding, FINDING_GPU_ORDER_MISMATCH) &&
            (class == CLASS_GPU || class == CLASS_DRIVER || class == CLASS_CONTAINER))
            print_problem(out, finding->severity, finding->title);
    }
    LIST_EACH(gpu, check->evidence.gpus)
        if (gpu->context_error)
            print_problem(
                out, SEVERITY_FAULT,
                arena_printf(&check->report.arena, "CUDA cannot create a context on %s (error %d)",
                             gpu_label(&check->report.arena, &gpu->id), gpu->context_error));
    if (check->cuda.kind >= DRIVER_FAILED)
        print_problem(
            out, SEVERITY_FAULT,
            arena_printf(&check->report.arena,
                         "CUDA cannot start, although the driver is loaded (%s)",
                         check->cuda.error[0] ? check->cuda.error : "it is not responding"));
}

void print_unchecked(const struct rescue_check *check, struct buf *out)
{
    LIST_EACH(item, check->report.not_checked)
        print_paragraph(out, "Not checked: %s (%s).", item->what, item->why);
}

static void add_process_line(struct buf *lines, const struct process *process, struct arena *arena)
{
    char command[LONGEST_COMMAND + 1];
    STR_COPY(command, str_of(process->command ? process->command : process->name));
    buf_printf(lines, "%7d  %-8s  %-7s  %s\n", process->pid,
               process->user ? process->user : arena_printf(arena, "%u", process->uid),
               isnan(process->age_s) ? "" : format_duration(arena, process->age_s), command);
}

const char *describe_processes(struct process_list processes, struct arena *arena)
{
    AUTO(buf_free) struct buf lines = {0};
    LIST_EACH(process, processes)
        add_process_line(&lines, process, arena);
    return arena_copy(arena, buf_str(&lines));
}

const char *join_pids(struct process_list processes, char separator, struct arena *arena)
{
    AUTO(buf_free) struct buf pids = {0};
    LIST_EACH(process, processes)
        buf_printf(&pids, "%c%d", separator, process->pid);
    return arena_copy(arena, str_skip(buf_str(&pids), 1));
}

static const char *command_to_kill(struct process_list processes, struct arena *arena)
{
    return arena_printf(arena, "sudo gpuwhy rescue --end %s", join_pids(processes, ',', arena));
}

static void advise_on_kill(const struct rescue_step *action, struct plan *advice)
{
    struct arena *arena = &advice->arena;
    const char *lines = describe_processes(action->processes, arena);
    if (action->obstacle == OBSTACLE_TRIED) {
        plan_add_notice(advice, "These processes could not be killed, or keep starting again:")
            ->command = lines;
        return;
    }
    if (action->obstacle == OBSTACLE_MAY_BE_WANTED) {
        bool is_own = !LIST_ANY(process, action->processes, process->uid != geteuid());
        plan_add_notice(advice, "These processes were not killed, because their job %s:",
                        keep_reason_describe(action->keep_reason))
            ->command = lines;
        plan_add_notice(advice, "If you know that the job has ended, kill them:")->command =
            command_to_kill(action->processes, arena) + (is_own ? strlen("sudo ") : 0);
        return;
    }
    plan_add_notice(advice, "These processes belong to another user, so they were not killed:")
        ->command = lines;
    plan_add_notice(advice, "Their owner can run 'gpuwhy rescue', or root can kill them:")
        ->command = command_to_kill(action->processes, arena);
}

static void advise_on_reset(const struct rescue_check *check, const struct rescue_step *action,
                            struct plan *advice)
{
    struct arena *arena = &advice->arena;
    const char *step = action->gpu
                           ? arena_printf(arena, "Resetting %s", gpu_label(arena, &action->gpu->id))
                           : "Reloading nvidia_uvm";
    switch (action->obstacle) {
    case OBSTACLE_NOT_ROOT:
        plan_add_notice(advice,
                        "%s needs root. Root also sees other users' hidden processes:", step)
            ->command = "sudo gpuwhy rescue";
        break;
    case OBSTACLE_CONTAINED:
        if (check->evidence.machine->in_wsl)
            plan_add_notice(advice, "Under WSL the GPU belongs to Windows. Restart WSL from there:")
                ->command = "wsl --shutdown";
        else
            plan_add_notice(advice,
                            "%s is not safe from here, where some processes cannot be seen. Run "
                            "this on the host:",
                            step)
                ->command = "sudo gpuwhy rescue";
        break;
    case OBSTACLE_DISPLAY:
        plan_add_notice(advice,
                        "%s is not possible while it drives a screen. Reboot, or close the desktop "
                        "from a text console and try again:",
                        step)
            ->command = "sudo systemctl isolate multi-user.target";
        break;
    case OBSTACLE_HOLDERS:
        plan_add_notice(advice, "%s must wait until these processes exit:", step)->command =
            describe_processes(action->processes, arena);
        plan_add_notice(advice, "To kill them now, and lose their unsaved work:")->command =
            command_to_kill(action->processes, arena);
        break;
    case OBSTACLE_LEASE:
        plan_add_notice(advice, "%s must wait for a gpuwhy run that has a lease:", step)->command =
            "gpuwhy who";
        break;
    case OBSTACLE_NOT_STARTED:
        plan_add_notice(advice, "%s did not work. Fix the problem shown above, and try again.",
                        step);
        break;
    default:
        break;
    }
}

/* One process for each job, and the desktop. */
static void list_affected_jobs(const struct rescue_check *check, struct plan *advice)
{
    const struct machine *machine = check->evidence.machine;
    struct process_list jobs = {0};
    bool may_have_more =
        machine->hides_processes || (machine->hides_files && machine->driver.kind != DRIVER_OK);
    LIST_EACH(row, check->report.gpus) {
        LIST_EACH(holder, row->holders) {
            const struct process *process = machine_process(machine, holder->pid);
            bool is_new =
                process && holder->command && !holder->is_minor && holder->kind != KIND_LEFTOVER;
            LIST_EACH(known, jobs)
                is_new = is_new && process_job(machine, known->pid) != holder->job;
            if (is_new)
                LIST_APPEND(&advice->arena, &jobs, process);
        }
    }
    if (jobs.count)
        plan_add_notice(advice, "That would end these jobs, so warn their owners first:")->command =
            describe_processes(jobs, &advice->arena);
    else
        plan_add_notice(advice, "No GPU job was found that this would end.");
    if (may_have_more)
        plan_add_notice(advice, "There may be more jobs, which cannot be seen from here.");
}

static void advise_amd_reset(const struct rescue_plan *plan, struct plan *advice)
{
    LIST_EACH(gpu, plan->not_resettable)
        if (plan->restart == NEED_REBOOT)
            plan_add_notice(advice,
                            "As a last resort, which ends every job on %s and can freeze the "
                            "machine: have the driver reset it.",
                            gpu_label(&advice->arena, &gpu->id))
                ->command =
                arena_printf(&advice->arena, "sudo cat /sys/kernel/debug/dri/%s/amdgpu_gpu_recover",
                             pci_format(gpu->id.pci, &advice->arena));
}

static void advise_restart(const struct rescue_check *check, struct plan *advice)
{
    const struct rescue_plan *plan = &check->plan;
    bool needs_power = plan->restart == NEED_POWER_CYCLE;
    if (check->evidence.machine->in_wsl) {
        plan_add_notice(advice,
                        "%s. Under WSL the GPU belongs to Windows. Restart WSL from there, "
                        "which ends all its programs. If that is not enough, %s.",
                        plan->why_restart,
                        needs_power ? "switch the computer off and on" : "restart Windows")
            ->command = "wsl --shutdown";
        return;
    }
    plan_add_notice(advice, "%s. %s", plan->why_restart,
                    needs_power
                        ? "Only a power cycle will help: switch the machine off and on, as a "
                          "warm reboot may not bring the GPU back."
                        : "Only a reboot will help.")
        ->command = needs_power ? "sudo poweroff" : "sudo reboot";
    list_affected_jobs(check, advice);

    /* If a process is stuck in the driver, these commands would get stuck too. */
    const char *why = NULL;
    const struct driver_status *driver = &check->evidence.machine->driver;
    if (check->has_timed_out || (required_action_for_driver(&check->evidence, &check->cuda,
                                                            &advice->arena, &why) >= NEED_REBOOT &&
                                 driver->driver_error != DRIVER_ERROR_VERSION_MISMATCH))
        return;
    if (check->evidence.machine->vendor == VENDOR_AMD) {
        advise_amd_reset(plan, advice);
        return;
    }
    LIST_EACH(gpu, plan->not_resettable)
        if (gpu->id.pci.known)
            plan_add_notice(advice,
                            "As a last resort, which can freeze the machine: with "
                            "nothing using %s, remove it from the bus and rescan.",
                            gpu_label(&advice->arena, &gpu->id))
                ->command = arena_printf(&advice->arena,
                                         "echo 1 | sudo tee /sys/bus/pci/devices/%s/remove\n"
                                         "echo 1 | sudo tee /sys/bus/pci/rescan",
                                         pci_format(gpu->id.pci, &advice->arena));
    plan_add_notice(advice, "%s: with every GPU program and the desktop closed, reload the driver.",
                    plan->not_resettable.count ? "Or, with the same risk"
                                               : "As a last resort, which can freeze the machine")
        ->command = "sudo modprobe -r nvidia_uvm nvidia_drm nvidia_modeset nvidia\n"
                    "sudo modprobe nvidia";
}

void add_advice(struct rescue_check *check, struct plan *advice)
{
    if (check->plan.restart)
        advise_restart(check, advice);
    LIST_EACH(action, check->plan.steps) {
        if (action->obstacle && action->kind == RESCUE_KILL)
            advise_on_kill(action, advice);
        else
            advise_on_reset(check, action, advice);
    }
    if (check->plan.needs_other_repair && !check->plan.restart)
        plan_add_notice(
            advice,
            "There is a fault that a reset does not fix. For its likely causes and next steps:")
            ->command = check->cuda.kind >= DRIVER_FAILED ? "gpuwhy check --deep" : "gpuwhy check";
}

void print_note_for_admin(struct rescue_check *check, const struct rescue_scope *scope,
                          struct str done, struct buf *out)
{
    struct arena *arena = &check->report.arena;
    const struct rescue_plan *plan = &check->plan;
    const struct rescue_step *blocked =
        LIST_FIND(step, plan->steps,
                  step->obstacle && step->obstacle != OBSTACLE_TRIED &&
                      step->obstacle != OBSTACLE_MAY_BE_WANTED);
    const struct machine *machine = check->evidence.machine;
    if ((scope->is_root && !machine->in_container) || machine->in_wsl ||
        (!blocked && !plan->restart))
        return;

    buf_puts(out, "\nA note to send to the admin\n\n");
    print_paragraph(out, "On %s%s, at %s, gpuwhy found:", host_name(arena),
                    machine->in_container ? " (a container)" : "",
                    format_time(arena, TO_THE_MINUTE " %Z", host_time_now().wall_s));
    print_problems(check, out);
    LIST_EACH(row, check->report.gpus)
        if (row->state == GPU_STATE_FAULTY && row->gpu->id.pci.known)
            print_paragraph(out, "%s is at %s.", gpu_label(arena, &row->gpu->id),
                            pci_format(row->gpu->id.pci, arena));
    while (done.len)
        print_paragraph(out, "Already tried: %s.", arena_copy(arena, str_split(&done, '\n')));
    if (plan->restart)
        print_paragraph(out, "%s. Could you %s the machine? This lists whose jobs would end:",
                        plan->why_restart,
                        plan->restart == NEED_POWER_CYCLE ? "power-cycle" : "reboot");
    else
        print_paragraph(out,
                        "Could you run this%s? It shows each step, and asks before it takes it:",
                        machine->in_container ? " on the host" : "");
    /* Only root sees whether another user's job is idle, and --end would skip that check. A
     * container's host has other pids, and other paths. */
    const char *command = "sudo gpuwhy rescue";
    if (plan->restart)
        command = "sudo gpuwhy rescue --dry-run";
    else if (blocked->kind == RESCUE_KILL && scope->named.count && !machine->in_container)
        command = command_to_kill(blocked->processes, arena);
    buf_printf(out, "    %s\n", machine->in_container ? command : sudo_expand_path(arena, command));
}
