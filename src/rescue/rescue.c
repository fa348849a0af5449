#include "rescue/rescue.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/collect.h"
#include "diagnose/classify/idle_leftovers.h"
#include "diagnose/classify/process_kind.h"
#include "diagnose/diagnose.h"

#include "lease/choose_gpus.h"
#include "os/kill.h"
#include "os/sysroot.h"
#include "rescue/gpu_reset.h"
#include "rescue/rescue_messages.h"

/* The driver may take a moment to free what a process held, and its load figure lags. */
#define DRIVER_LAG_S 2.0
/* Killing a job can orphan its workers, so there are several rounds, but not forever. */
#define MAX_KILL_ROUNDS 3

struct rescue {
    const struct rescue_options *options;
    struct rescue_scope scope;
    struct time_limit limit;
    struct rescue_check check;
    struct plan advice; /* its arena also holds the scope's lists */
    struct buf out, done;
    int kill_rounds;
    bool has_begun_step;
};

struct attempt {
    struct rescue *rescue;
    struct reset reset;
};

static void check_free(struct rescue_check *check)
{
    report_free(&check->report);
    evidence_free(&check->evidence);
    *check = (struct rescue_check){0};
}

static void rescue_free(struct rescue *rescue)
{
    check_free(&rescue->check);
    plan_free(&rescue->advice);
    buf_free(&rescue->out);
    buf_free(&rescue->done);
}

static int flush(struct rescue *rescue, struct error *error)
{
    struct str text = buf_str(&rescue->out);
    rescue->out.len = 0;
    return fwrite(text.ptr, 1, text.len, stdout) == text.len && fflush(stdout) == 0
               ? 0
               : fail_errno(error, "cannot write the output");
}

/* CUDA is only started where that will not add one more task to a stuck driver. */
static bool may_start_cuda(struct rescue_check *check)
{
    const char *why = NULL;
    LIST_EACH(row, check->report.gpus)
        if (row->gpu->status.kind != DRIVER_OK ||
            required_action_for_gpu(&check->report, row, &check->report.arena, &why) >= NEED_RESET)
            return false;
    return check->report.gpus.count && check->evidence.machine->vendor == VENDOR_NVIDIA &&
           required_action_for_driver(&check->evidence, &check->cuda, &check->report.arena, &why) ==
               NEED_NOTHING;
}

static void collect_with_leftovers(const struct rescue *rescue, struct evidence *evidence)
{
    const struct evidence *earlier = &rescue->check.evidence;
    leftovers_watch((struct collect_options){.timeout_s = rescue->options->timeout_s,
                                             .scope = COLLECT_GPUS_AND_OWN_FAULTS,
                                             .supply_w = NAN},
                    earlier->machine ? earlier : NULL, evidence);
}

/* A context takes memory, so a GPU that has a job gets none. */
static void start_cuda(struct rescue_check *check, double timeout_s)
{
    struct gpu_list free = choose_free_gpus(&check->evidence, &check->report, &check->report.arena);
    check->cuda = collect_cuda_start(&check->evidence, &free, timeout_s);
}

static void check_machine(struct rescue *rescue)
{
    struct rescue_check *check = &rescue->check;
    struct evidence evidence = {0};
    collect_with_leftovers(rescue, &evidence);
    check_free(check);
    check->evidence = evidence;
    diagnose(&check->evidence, &check->report);
    if (may_start_cuda(check))
        start_cuda(check, rescue->options->timeout_s);
    check->plan = rescue_plan_make(&check->evidence, &check->report, &check->cuda, &rescue->scope);
}

/* Under sudo, the user's own processes are still those of the person who typed it. */
static struct rescue_scope scope_of(const struct rescue_options *options)
{
    double sudo_uid = geteuid() == 0 ? str_number(env_get("SUDO_UID")) : NAN;
    return (struct rescue_scope){
        .is_root = geteuid() == 0,
        .uid = sudo_uid >= 0 && sudo_uid < UINT_MAX ? (unsigned)sudo_uid : geteuid(),
        .gpu = options->gpu,
        .named = {options->named.items, options->named.count},
    };
}

static int validate_options(struct rescue *rescue, struct error *error)
{
    const struct evidence *evidence = &rescue->check.evidence;
    struct rescue_scope *scope = &rescue->scope;
    scope->gpu_count = rescue->check.report.gpus.count;
    if (!evidence->gpus.count && !rescue->check.plan.restart)
        return fail(error, "no NVIDIA or AMD GPU was found, so there is none to rescue");
    if (gpu_id_is_known(&scope->gpu)) {
        const struct gpu *gpu = evidence_find_gpu(evidence, &scope->gpu);
        if (gpu)
            scope->gpu = gpu->id; /* its index may shift from here on */
        else if (evidence->machine->driver.kind == DRIVER_OK)
            return fail(error, "there is no such GPU; 'gpuwhy who' lists them");
    }
    LIST_EACH(pid, scope->named) {
        const struct process *process = machine_process(evidence->machine, *pid);
        bool is_holder = process && process->uses_driver;
        LIST_EACH(gpu, evidence->gpus)
            is_holder |= process && gpu_live_holder(gpu, *pid);
        if (!is_holder)
            return fail(error, "process %d is not using a GPU, so nothing was changed", *pid);
    }
    return 0;
}

/* The user may have taken minutes to agree. A process that has exited since is not an error. */
static int kill_after_recheck(struct rescue *rescue, struct process_list processes,
                              struct error *error)
{
    AUTO(evidence_free) struct evidence evidence = {0};
    collect_with_leftovers(rescue, &evidence);
    LIST_EACH(planned, processes) {
        const struct process *process = machine_process(evidence.machine, planned->pid);
        if (!process || process->start_ticks != planned->start_ticks ||
            scope_names_process(&rescue->scope, process))
            continue;
        if (!is_leftover(&evidence, process))
            return fail(error, "process %d is no longer a leftover, so nothing was killed",
                        process->pid);
        enum keep_reason keep_reason = leftover_keep_reason(&evidence, process);
        if (keep_reason)
            return fail(error, "the job of process %d %s, so nothing was killed", process->pid,
                        keep_reason_describe(keep_reason));
    }
    return kill_processes(processes, &rescue->limit, error);
}

static int execute_action(struct arena *arena, const void *context, struct error *error)
{
    (void)arena;
    const struct attempt *attempt = context;
    const struct rescue_step *action = attempt->reset.action;
    attempt->rescue->has_begun_step = true;
    return action->kind == RESCUE_KILL
               ? kill_after_recheck(attempt->rescue, action->processes, error)
               : reset_execute(&attempt->reset, error);
}

/* The driver does not say whether clocks are locked, nor which GPUs a link joins. */
static void add_reset_notices(const struct gpu *gpu, struct plan *plan)
{
    const char *name = gpu_label(&plan->arena, &gpu->id);
    plan_add_notice(plan, "If you have locked the clocks of %s, lock them again afterwards.", name);
    if (gpu_get(gpu, GPU_NVLINKS_UP) > 0)
        plan_add_notice(
            plan,
            "%s has NVLinks. Before Ampere, or behind an NVSwitch with no Fabric Manager "
            "running, it can be reset only together with its peers. If this is refused, "
            "stop the jobs on every GPU and reset them all:",
            name)
            ->command = "sudo nvidia-smi -r";
}

/* Returns a short description of the action. */
static const char *plan_action(struct rescue *rescue, const struct rescue_step *action,
                               struct plan *plan)
{
    struct arena *arena = &plan->arena;
    struct attempt *attempt = ARENA_NEW(arena, struct attempt);
    *attempt = (struct attempt){rescue,
                                {.action = action,
                                 .before = &rescue->check.evidence,
                                 .timeout_s = rescue->options->timeout_s,
                                 .limit = &rescue->limit,
                                 .left_undone = &rescue->advice,
                                 .failed_to_start = &rescue->scope.failed_to_start}};
    struct step *step = plan_call(plan, NULL, execute_action, attempt);
    if (action->kind == RESCUE_KILL) {
        const char *pids = join_pids(action->processes, ' ', arena);
        bool is_one = action->processes.count == 1;
        step->sentence =
            arena_printf(arena, "Kill %s%s", is_one ? "this process" : "these processes",
                         rescue->scope.named.count ? "; unsaved work is lost"
                                                   : ", left over from a job that has ended");
        step->shown = arena_printf(
            arena,
            "%skill -TERM %s\nkill -KILL %s  # if still running, and not writing, after %g s",
            describe_processes(action->processes, arena), pids, pids, kill_grace_s(&rescue->limit));
        return arena_printf(arena, "killing process%s %s", is_one ? "" : "es", pids);
    }

    const char *gpu = action->gpu ? gpu_label(arena, &action->gpu->id) : NULL;
    step->sentence = arena_printf(
        arena, "%s. Recorders%s are paused meanwhile, and power limits are restored",
        gpu ? arena_printf(arena, "Reset %s, when no job is using it", gpu)
            : "Reload nvidia_uvm, when no job is using it; no job can start for a moment",
        action->services.count ? " and these services" : "");
    step->shown = reset_commands(&attempt->reset, arena);
    if (action->gpu)
        add_reset_notices(action->gpu, plan);
    return gpu ? arena_printf(arena, "resetting %s", gpu) : "reloading nvidia_uvm";
}

static const struct rescue_step *next_action(const struct rescue *rescue)
{
    return LIST_FIND(action, rescue->check.plan.steps, !action->obstacle);
}

static void mark_tried(struct rescue *rescue, const struct rescue_step *action, bool has_failed)
{
    struct rescue_scope *scope = &rescue->scope;
    if (action->kind == RESCUE_KILL) {
        scope->is_done_killing = has_failed || ++rescue->kill_rounds == MAX_KILL_ROUNDS;
        if (!has_failed) /* from here on, those pids may be anyone's */
            memset(&scope->named, 0, sizeof scope->named);
    }
    scope->has_reloaded |= action->kind == RESCUE_RELOAD;
    if (action->kind == RESCUE_RESET)
        *LIST_NEW(&rescue->advice.arena, &scope->reset) = action->gpu->id;
}

/* Fails only without consent. */
static int take_step(struct rescue *rescue, const struct rescue_step *action, struct error *error)
{
    AUTO(plan_free) struct plan plan = {0};
    const char *what = plan_action(rescue, action, &plan);
    if (rescue->check.plan.restart)
        plan_add_notice(&plan, "%s. Unless this step changes that, only a %s will help.",
                        rescue->check.plan.why_restart,
                        rescue->check.plan.restart == NEED_REBOOT ? "reboot" : "power cycle");
    buf_putc(&rescue->out, '\n');
    if (flush(rescue, error) < 0)
        return -1;

    rescue->has_begun_step = false;
    struct error why;
    bool has_failed = consent_execute(&plan, rescue->options->consent, &why) < 0;
    if (!rescue->has_begun_step)
        return fail(error, "%s", rescue->done.len ? "nothing more was changed" : why.text);
    buf_printf(&rescue->done, "%s\n", what);
    mark_tried(rescue, action, has_failed);
    if (has_failed)
        print_paragraph(&rescue->out, "That failed: %s.", why.text);
    else
        print_paragraph(&rescue->out, "Done. Checking again.");
    return flush(rescue, error);
}

static int show_dry_run(struct rescue *rescue, struct error *error)
{
    AUTO(plan_free) struct plan plan = {0};
    LIST_EACH(action, rescue->check.plan.steps)
        if (!action->obstacle)
            plan_action(rescue, action, &plan);
    plan_add_notice(&plan, "After each step it checks again. It stops when the GPUs work, and "
                           "otherwise offers the next step.");
    buf_putc(&rescue->out, '\n');
    return flush(rescue, error) < 0 ? -1 : consent_execute(&plan, CONSENT_DRY_RUN, error);
}

static int take_steps(struct rescue *rescue, struct error *error)
{
    struct rescue_check *check = &rescue->check;
    for (const struct rescue_step *action; (action = next_action(rescue));) {
        if (take_step(rescue, action, error) < 0)
            return -1;
        if (rescue->limit.was_hit) {
            check->has_timed_out = true;
            check->plan = (struct rescue_plan){
                .restart = MAX(check->plan.restart, NEED_REBOOT),
                .why_restart = "A step has timed out, and any further step would get stuck too",
            };
            return 0;
        }
        check_machine(rescue);
        const struct rescue_step *next = next_action(rescue);
        if (!check->plan.is_healthy && !(next && next->kind == RESCUE_KILL)) {
            clock_sleep(DRIVER_LAG_S);
            check_machine(rescue);
        }
        print_problems(check, &rescue->out);
    }
    return 0;
}

static void print_result(struct rescue *rescue)
{
    struct rescue_check *check = &rescue->check;
    const struct gpu_id *gpu = &rescue->scope.gpu;
    if (check->plan.is_healthy) {
        bool is_one = gpu_id_is_known(gpu) || check->report.gpus.count == 1;
        const char *all = is_one ? "The GPU" : "The GPUs";
        print_paragraph(&rescue->out, "%s %s%s.",
                        gpu_id_is_known(gpu) ? gpu_label(&rescue->advice.arena, gpu) : all,
                        is_one ? "works" : "work",
                        rescue->done.len ? " again" : ": there is nothing to rescue");
        print_unchecked(check, &rescue->out);
    }
    add_advice(check, &rescue->advice);
    if (rescue->advice.notices.count)
        buf_puts(&rescue->out, "\nWhat is left to do\n");
    plan_show_notices(&rescue->advice, &rescue->out);
    print_note_for_admin(check, &rescue->scope, buf_str(&rescue->done), &rescue->out);
}

int rescue_gpus(const struct rescue_options *options, bool *is_healthy, struct error *error)
{
    AUTO(rescue_free)
    struct rescue rescue = {
        .options = options, .scope = scope_of(options), .limit = {options->step_timeout_s}};
    check_machine(&rescue);
    if (validate_options(&rescue, error) < 0)
        return -1;
    print_problems(&rescue.check, &rescue.out);
    bool is_dry = options->consent == CONSENT_DRY_RUN;
    int result = 0;
    if (next_action(&rescue))
        result = is_dry ? show_dry_run(&rescue, error) : take_steps(&rescue, error);
    if (result < 0 && !rescue.done.len)
        return -1;

    print_result(&rescue);
    *is_healthy = rescue.check.plan.is_healthy;
    return flush(&rescue, error) < 0 ? -1 : result;
}
