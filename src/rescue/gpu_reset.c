#include "rescue/gpu_reset.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "collect/collect.h"
#include "collect/reset_times.h"
#include "collect/sampler/recorder_pause.h"
#include "os/sysroot.h"
#include "os/this_host.h"

#define UVM "nvidia_uvm"
#define HELPERS_EXIT_S 2.0
#define POLL_INTERVAL_S 0.01
/* The pause must outlast the commands, and yet end by itself if we are killed. */
#define PAUSE_IN_LIMITS 10

struct command {
    const char *const *argv;
    const char *const *only_if; /* a command that must succeed first, or NULL */
    const char *const *undo;    /* or NULL */
    bool was_run;
};

struct script {
    LIST(struct command) preparation, work;
};

/* By address, as the index of a faulty GPU can change. */
static const char *const *smi(struct arena *arena, const struct gpu *gpu, const char *flag,
                              const char *value)
{
    const char *selector = gpu->id.pci.known ? pci_format(gpu->id.pci, arena) : gpu->id.uuid;
    return program_keep_argv(arena, ARGV("nvidia-smi", "-i", selector, flag, value));
}

static struct script write_script(const struct reset *reset, struct arena *arena)
{
    const struct gpu *gpu = reset->action->gpu;
    struct script script = {0};
    LIST_EACH(service, reset->action->services) {
        const char *unit = unit_of_service(service);
        *LIST_NEW(arena, &script.preparation) = (struct command){
            program_keep_argv(arena, ARGV("systemctl", "stop", unit)),
            program_keep_argv(arena, ARGV("systemctl", "is-active", unit)),
            program_keep_argv(arena, ARGV("systemctl", "start", unit)),
        };
    }
    if (gpu && gpu_get(gpu, GPU_PERSISTENT) == 1 &&
        !evidence_fact(reset->before, FACT_PERSISTENCE_DAEMON))
        *LIST_NEW(arena, &script.preparation) =
            (struct command){smi(arena, gpu, "-pm", "0"), .undo = smi(arena, gpu, "-pm", "1")};

    if (gpu) {
        LIST_NEW(arena, &script.work)->argv = smi(arena, gpu, "-r", NULL);
        return script;
    }
    /* Not modprobe -r, which would go on to unload the driver itself if that is idle. */
    if (root_has("/sys/module/" UVM))
        LIST_NEW(arena, &script.work)->argv = program_keep_argv(arena, ARGV("rmmod", UVM));
    LIST_NEW(arena, &script.work)->argv = program_keep_argv(arena, ARGV("modprobe", UVM));
    return script;
}

const char *reset_commands(const struct reset *reset, struct arena *arena)
{
    struct script script = write_script(reset, arena);
    AUTO(buf_free) struct buf lines = {0};
    LIST_EACH(command, script.preparation)
        buf_printf(&lines, "%s\n", program_as_typed(arena, command->argv));
    LIST_EACH(command, script.work)
        buf_printf(&lines, "%s\n", program_as_typed(arena, command->argv));
    for (size_t i = script.preparation.count; i-- > 0;)
        buf_printf(&lines, "%s\n", program_as_typed(arena, script.preparation.items[i]->undo));
    return arena_copy(arena, buf_str(&lines));
}

/* Our own helpers are clients of the driver until they have exited. */
static void wait_for_helpers(void)
{
    double deadline_s = clock_deadline_s(HELPERS_EXIT_S);
    while (waitpid(-1, NULL, WNOHANG) >= 0 && clock_monotonic_s() < deadline_s)
        clock_sleep(POLL_INTERVAL_S);
}

/* The plan may have waited at the prompt for an hour. */
static int verify_unused(const struct reset *reset, struct arena *arena, struct error *error)
{
    AUTO(evidence_free) struct evidence now = {0};
    collect_machine(&(struct collect_options){reset->timeout_s, COLLECT_HOLDERS, .supply_w = NAN},
                    &now);
    const char *why = NULL;
    if (required_action_for_driver(&now, &(struct driver_status){0}, arena, &why) >= NEED_REBOOT)
        return fail(error, "the driver has stopped responding");
    const struct gpu *planned = reset->action->gpu;
    const struct gpu *gpu = planned ? evidence_find_gpu(&now, &planned->id) : NULL;
    if (planned && !gpu)
        return fail(error, "the GPU has disappeared");

    struct rescue_step action = rescue_step_check(&now, gpu, (struct process_list){0}, arena);
    struct process_list holders = action.processes.count ? action.processes : action.services;
    if (holders.count)
        return fail(error, "process %d (%s) is using it", holders.items[0]->pid,
                    holders.items[0]->name);
    if (action.obstacle)
        return fail(error, "another job has started to use it");
    wait_for_helpers();
    return 0;
}

static int prepare(const struct reset *reset, const struct script *script, struct arena *arena,
                   struct error *error)
{
    LIST_EACH(command, script->work)
        if (!program_find(arena, command->argv[0]))
            return fail(error, "%s is not installed", command->argv[0]);
    LIST_EACH(command, script->preparation) {
        if (command->only_if &&
            program_run_within(arena, command->only_if, reset->limit, error) < 0) {
            if (reset->limit->was_hit)
                return -1;
            continue;
        }
        command->was_run = true;
        if (program_run_within(arena, command->argv, reset->limit, error) < 0)
            return -1;
    }
    return verify_unused(reset, arena, error);
}

static int do_work(const struct reset *reset, const struct script *script, struct arena *arena,
                   struct error *error)
{
    LIST_EACH(command, script->work)
        if (program_run_within(arena, command->argv, reset->limit, error) < 0)
            return -1;
    const struct gpu *gpu = reset->action->gpu;
    struct error ignored; /* the GPU's old messages then still count as its faults */
    if (gpu && gpu->id.pci.known)
        reset_time_save(gpu->id.pci, &ignored);
    return 0;
}

/* After a command has hung, any other use of the driver would hang too. */
static void restore(const struct reset *reset, const char *const *argv)
{
    struct arena *arena = &reset->left_undone->arena;
    struct error error = {"the driver may be stuck"};
    if (reset->limit->was_hit || program_run_within(arena, argv, reset->limit, &error) < 0)
        plan_add_notice(reset->left_undone, "This could not be restored (%s). Run:", error.text)
            ->command = arena_printf(arena, "sudo %s", program_as_typed(arena, argv));
}

/* A GPU forgets its settings in a reset, and so does an idle one when the persistence daemon
 * stops. A power limit may be all that keeps the power supply from switching off. */
static void restore_settings(const struct reset *reset, struct arena *arena)
{
    AUTO(evidence_free) struct evidence now = {0};
    collect_machine(&(struct collect_options){reset->timeout_s, .supply_w = NAN}, &now);
    LIST_EACH(old, reset->before->gpus) {
        const struct gpu *gpu = evidence_find_gpu(&now, &old->id);
        double limit_w = gpu_get(old, GPU_POWER_LIMIT);
        if (gpu && gpu_get(gpu, GPU_PERSISTENT) < gpu_get(old, GPU_PERSISTENT))
            restore(reset, smi(arena, gpu, "-pm", "1"));
        if (gpu && gpu_get(gpu, GPU_POWER_LIMIT) > limit_w)
            restore(reset, smi(arena, gpu, "-pl", arena_printf(arena, "%g", limit_w)));
    }
}

static void restore_signals(const sigset_t *before)
{
    sigprocmask(SIG_SETMASK, before, NULL);
}

/* Ctrl-C, or a lost connection, takes effect only after everything has been restored. */
static sigset_t block_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t held;
    sigset_t before;
    sigemptyset(&held);
    ARRAY_EACH(number, numbers)
        sigaddset(&held, *number);
    sigprocmask(SIG_BLOCK, &held, &before);
    return before;
}

int reset_execute(const struct reset *reset, struct error *error)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(restore_signals) __attribute__((unused)) sigset_t signals = block_signals();
    struct script script = write_script(reset, &arena);
    double paused_s = pause_left_s(host_time_now().uptime_s);
    double pause_s = PAUSE_IN_LIMITS * fmax(reset->limit->seconds, reset->timeout_s);
    int result = pause_begin(fmax(paused_s, pause_s), error);
    if (result == 0)
        result = prepare(reset, &script, &arena, error);
    if (result == 0)
        result = do_work(reset, &script, &arena, error);
    else
        *reset->failed_to_start = true;

    for (size_t i = script.preparation.count; i-- > 0;)
        if (script.preparation.items[i]->was_run)
            restore(reset, script.preparation.items[i]->undo);
    if (!reset->limit->was_hit)
        restore_settings(reset, &arena);
    /* A pause that was there before us is someone else's to end. */
    struct error why;
    if (paused_s == 0 && pause_end(&why) < 0)
        plan_add_notice(reset->left_undone, "The recorders are still paused (%s):", why.text)
            ->command = "sudo gpuwhy record --resume";
    return result;
}
