/* Before the job starts: creates its record, checks the machine, and leases its GPUs. */
#include <unistd.h>

#include "base/clock.h"
#include "blackbox/run_records.h"
#include "collect/host/lease_sockets.h"
#include "diagnose/classify/gpu_allocation.h"
#include "diagnose/diagnose.h"
#include "os/paths.h"
#include "os/sysroot.h"
#include "os/this_host.h"
#include "run/hook/probe_socket.h"
#include "run/hook/python_hook.h"
#include "run/relay/gpus_placeholder.h"
#include "run/supervisor/run_saver.h"
#include "run/supervisor/supervisor_internal.h"

#define SAVE_TIMEOUT_S 2.0
/* If no GPUs are requested, a driver that is not responding must not delay the supervisor. */
#define SHORT_TIMEOUT_S 3.0

static void describe_launch(struct run *run, struct arena *arena)
{
    struct str job = env_get("SLURM_JOB_ID"), step = env_get("SLURM_STEP_ID");
    run->host = host_name(arena);
    run->machine = host_machine_hash(arena);
    run->launched_s = run->started.uptime_s;
    run->rank = str_int(env_get("RANK"), str_int(env_get("OMPI_COMM_WORLD_RANK"), NO_RANK));
    if (!job.len || !step.len) /* a batch script's own commands are no step */
        return;
    run->launch = arena_printf(arena, "%.20s.%.20s.%d", job.ptr, step.ptr,
                               str_int(env_get("SLURM_RESTART_COUNT"), 0));
    if (run->rank == NO_RANK && str_int(env_get("SLURM_NTASKS"), 1) > 1)
        run->rank = str_int(env_get("SLURM_PROCID"), NO_RANK);
}

/* A finding may be sent to a chat through --on-finding, so secrets must stay out of its commands.
 * Omitting a command costs little, so any word that suggests a secret is enough. */
static bool is_safe_to_quote(const char *command, struct arena *arena)
{
    static struct pattern unsafe = {
        .source =
            "(?i)^.{160}|[\\x00-\\x1f]|\\{gpus}|token\\b|key|secret|passw|auth|credential|://"};
    return !pattern_in(&unsafe, str_of(command)) &&
           strcmp(secrets_mask(NULL, str_of(command), arena), command) == 0;
}

/* The settings that the job already has, so that no finding suggests them. */
static const char *list_settings(struct supervisor *supervisor)
{
    AUTO(buf_free) struct buf list = {0};
    char **places[] = {environ, supervisor->options->argv};
    struct match match;
    ARRAY_EACH(place, places)
        for (char **word = *place; *word; word++)
            if (pattern_find(signatures[SIG_SETTING].pattern, str_of(*word), 0, &match))
                buf_printf(&list, "%.*s ", STR_ARG(match_get(&match, "settings")));
    if (supervisor->options->guards_memory)
        buf_puts(&list, "--guard-memory ");
    if (supervisor->options->kills_on_hang)
        buf_puts(&list, "--kill-on-hang");
    return list.len ? arena_copy(&supervisor->arena, buf_str(&list)) : NULL;
}

static void describe_run(struct supervisor *supervisor)
{
    struct run *run = &supervisor->run;
    char **argv = supervisor->options->argv;
    AUTO(buf_free) struct buf command = {0};
    const char *script = NULL;
    buf_add_shell_word(&command, argv[0]);
    for (char **word = argv + 1; *word; word++) {
        buf_putc(&command, ' ');
        buf_add_shell_word(&command, *word);
        if (!script && (is_script_name(*word) || strcmp(word[-1], "-m") == 0))
            script = path_name(str_of(*word)).ptr;
    }
    AUTO(free_pointer) char *dir = getcwd(NULL, 0);
    run->started = host_time_now();
    run->pid = supervisor->shared->relay_pid;
    const char *whole = arena_copy(&supervisor->arena, str_take(buf_str(&command), 32 * KIB));
    run->label = arena_printf(&supervisor->arena, "%.60s%s%.60s", path_name(str_of(argv[0])).ptr,
                              script ? " " : "", script ? script : "");
    run_set_command(run, str_of(whole), &supervisor->arena);
    run->debug = supervisor->options->debug;
    run->attempt = MAX(supervisor->options->attempt, 1);
    run->settings = list_settings(supervisor);
    secrets_learn(&supervisor->secrets, argv, &supervisor->arena);
    secrets_learn(&supervisor->secrets, environ, &supervisor->arena);
    run->dir = arena_copy(&supervisor->arena, str_of(dir ? dir : ""));
    supervisor->job.rerun = is_safe_to_quote(whole, &supervisor->arena) ? whole : NULL;
    describe_launch(run, &supervisor->arena);
}

void supervisor_set_variable(const struct supervisor *supervisor, const char *assignment)
{
    message_send(supervisor->socket_fd, MESSAGE_VARIABLE, str_of(assignment), -1);
}

static void set_hook(struct supervisor *supervisor)
{
    const struct supervisor_options *options = supervisor->options;
    local_hook_open(supervisor);
    const char *dir = supervisor->local_hook_dir
                          ? supervisor->local_hook_dir
                          : arena_printf(&supervisor->arena, "%s/" RUNS_DIR, options->box.dir);
    struct assignments set =
        python_hook_prepare(options->argv, dir, supervisor->name, &supervisor->arena);
    const char *socket_name = NULL;
    /* The relay would get a longer one in parts. */
    if (set.list.count && !LIST_ANY(assignment, set.list, strlen(assignment) > MESSAGE_MAX_BYTES))
        supervisor->probes_fd = probe_socket_open(&supervisor->arena, &socket_name);
    if (supervisor->probes_fd < 0)
        return;
    supervisor_set_variable(supervisor, arena_printf(&supervisor->arena, "GPUWHY_PROBES=%s %u",
                                                     socket_name, options->debug));
    LIST_EACH(assignment, set.list)
        supervisor_set_variable(supervisor, assignment);
    supervisor->has_made_python_path = set.is_seen_by_scripts;
}

static void open_record(struct supervisor *supervisor, const char *python)
{
    const struct box_options *box = &supervisor->options->box;
    struct error error = supervisor->options->why_no_box;
    supervisor->run.started = host_time_now();
    supervisor->name = run_file_name(&supervisor->run, &supervisor->arena);
    supervisor->runs_fd = box->dir ? runs_open_dir(box, &error) : -1;
    supervisor->cannot_record = supervisor->runs_fd < 0;
    supervisor->saver = run_saver_start(supervisor->runs_fd, supervisor->name);
    if (supervisor->cannot_record) {
        kernel_probe_arm(supervisor, false);
        supervisor_print(supervisor, "this run is not being recorded: %s", error.text);
        return;
    }
    job_setup_start(&supervisor->setup, supervisor->options->flags, supervisor->options->argv,
                    python, &supervisor->secrets);
    supervisor_read_setup(supervisor, 0);
    supervisor->job.named_box =
        supervisor->options->box_was_named ? path_for_dir_flag(box->dir) : NULL;
    supervisor_save(supervisor, 0);
    supervisor->stacks_fd = run_lock(supervisor->runs_fd, supervisor->name);
    if (supervisor->stacks_fd >= 0 && !supervisor->options->has_no_hook)
        set_hook(supervisor);
    kernel_probe_arm(supervisor, supervisor->probes_fd >= 0);
    if (run_saver_flush(supervisor->saver, SAVE_TIMEOUT_S, &error) < 0)
        supervisor_print(supervisor, "the record of this run: %s; still trying", error.text);
    message_send(supervisor->socket_fd, MESSAGE_SAVED, STR_EMPTY, -1);
}

/* The interpreter that the command names, or the one next to its launcher; NULL for PATH's. */
static const char *python_of(struct supervisor *supervisor)
{
    struct str program = str_of(supervisor->options->argv[0]);
    struct str name = path_name(program);
    if (str_starts(name, "python"))
        return program.ptr;
    struct str dir = str_take(program, program.len - name.len);
    const char *beside = arena_printf(&supervisor->arena, "%.*spython3", STR_ARG(dir));
    return str_ends(dir, "/bin/") && !str_starts(dir, "/usr/") && !str_is(dir, "/bin/") &&
                   root_has("%s", beside)
               ? beside
               : supervisor->options->lease.collect.python;
}

static bool affects_job(const struct finding *finding, const struct gpu_list *gpus)
{
    if (finding->severity == SEVERITY_NOTE || finding_class(finding) == CLASS_JOB ||
        (finding_is(finding, FINDING_GPU_ORDER_MISMATCH) && finding->gpus.count))
        return false;
    LIST_EACH(gpu, finding->gpus)
        for (size_t i = 0; i < gpus->count; i++)
            if (gpu_id_same(gpu, &gpus->gpus[i]->id))
                return true;
    return !finding->gpus.count || (!gpus->count && finding->severity == SEVERITY_FAULT);
}

static void on_first_check(void *context, const struct evidence *evidence,
                           const struct report *report, const struct gpu_list *gpus)
{
    static const enum fact_id versions[] = {
        FACT_KERNEL,     FACT_DRIVER_VERSION,  FACT_PYTHON,   FACT_TORCH_VERSION,
        FACT_TORCH_CUDA, FACT_TENSORFLOW_CUDA, FACT_JAX_CUDA, FACT_LIBRARY_VERSION};
    struct supervisor *supervisor = context;
    ARRAY_EACH(key, versions)
        if (evidence_fact(evidence, *key))
            supervisor->run.versions[*key] =
                arena_copy(&supervisor->arena, str_of(evidence_fact(evidence, *key)->value));
    supervisor->run.machine_gpus = (int)evidence->gpus.count;
    supervisor->job.knows_pids = machine_knows_pids(evidence->machine);

    LIST_EACH(finding, report->findings) {
        AUTO(report_free) struct report single = report_of_finding(report, finding);
        if (affects_job(finding, gpus)) {
            LIST_APPEND(&supervisor->arena, &supervisor->reported_at_start, finding->id);
            supervisor_report(supervisor, &single);
        }
    }
}

static void on_waiting(void *context, const char *obstacle)
{
    struct supervisor *supervisor = context;
    AUTO(buf_free) struct buf text = {0};
    if (getppid() != supervisor->shared->relay_pid)
        _exit(0);
    supervisor->options->format_waiting(supervisor->options->context, obstacle, &text);
    if (text.len)
        message_send(supervisor->socket_fd, MESSAGE_PRINT, buf_str(&text), -1);
}

static bool lease_gpus(struct supervisor *supervisor, struct lease_options *wanted)
{
    struct lease *lease = &supervisor->lease;
    struct error error;
    wanted->owner = supervisor->shared->relay_pid;
    wanted->on_first_check = on_first_check;
    wanted->on_waiting = on_waiting;
    wanted->context = supervisor;
    wanted->suggests_flags = true;
    int result = lease_acquire(lease, wanted, &error);
    on_waiting(supervisor, NULL);
    if (result < 0) {
        supervisor_print(supervisor, "%s", error.text);
        return false;
    }

    for (size_t i = 0; i < lease->count; i++) {
        run_add_gpu(&supervisor->run, &supervisor->arena, &lease->gpus[i].id);
        message_send(supervisor->socket_fd, MESSAGE_LEASE, STR_EMPTY, lease->gpus[i].socket_fd);
        if (lease->gpus[i].lock_fd >= 0)
            message_send(supervisor->socket_fd, MESSAGE_LOCK, STR_EMPTY, lease->gpus[i].lock_fd);
    }
    struct str outer = env_get(LEASE_VARIABLE);
    supervisor_set_variable(supervisor,
                            arena_printf(&supervisor->arena, LEASE_VARIABLE "=%d%s%s",
                                         wanted->owner, outer.len ? "," : "", outer.ptr));
    struct variable variables[MAX_LEASE_VARIABLES];
    size_t count = lease_variables_list(&lease->variables, variables);
    for (const struct variable *variable = variables; variable < variables + count; variable++)
        supervisor_set_variable(supervisor, variable->value
                                                ? arena_printf(&supervisor->arena, "%s=%s",
                                                               variable->name, variable->value)
                                                : variable->name);
    return true;
}

/* If the check was slow, the job is already running, and may be the GPU's only user. */
static bool was_in_use_before(const struct supervisor *supervisor, const struct gpu_row *row)
{
    double job_age_s = supervisor_run_age_s(supervisor);
    return !supervisor->shared->job_pid ||
           (row->holders.count && !LIST_ANY(holder, row->holders, !(holder->age_s > job_age_s)));
}

/* By default a job uses the first GPU that it sees, so warn if that one is in use. */
static void check_visible_gpus(struct supervisor *supervisor, struct collect_options *collect)
{
    AUTO(evidence_free) struct evidence evidence = {0};
    AUTO(report_free) struct report report = {0};
    collect->timeout_s = fmin(collect->timeout_s, clock_timeout_s(SHORT_TIMEOUT_S));
    collect_machine(collect, &evidence);
    diagnose(&evidence, &report);

    struct gpu_list visible = {0};
    LIST_EACH(row, report.gpus) {
        if (row->cuda_index != NO_INDEX || !has_selection(evidence.machine))
            visible.gpus[visible.count++] = row->gpu;
        const char *use =
            row->cuda_index == 0 || (row->cuda_index > 0 && has_selection(evidence.machine))
                ? describe_use(&evidence, row, &report.arena)
                : NULL;
        if (use && was_in_use_before(supervisor, row))
            supervisor_print(supervisor, "warning: %s; 'gpuwhy run -n 1 --wait' gets a free one",
                             use);
    }
    on_first_check(supervisor, &evidence, &report, &visible);
}

bool job_start_prepare(struct supervisor *supervisor)
{
    struct lease_options wanted = supervisor->options->lease;
    describe_run(supervisor);
    supervisor->job.share_mib = wanted.request.min_free_mib;
    wanted.collect.python = python_of(supervisor);
    if (supervisor->options->wants_gpus && !lease_gpus(supervisor, &wanted))
        return false;
    supervisor->oom_kills = collect_ram().oom_kills;
    open_record(supervisor, wanted.collect.python);
    if (!supervisor->options->wants_gpus) {
        check_visible_gpus(supervisor, &wanted.collect);
        supervisor_save(supervisor, 0);
        if (placeholder_is_in(supervisor->options->argv))
            supervisor_print(supervisor,
                             "warning: {gpus} is replaced only with -n, --gpus or --min-free");
    }
    message_send(supervisor->socket_fd, MESSAGE_GO, str_of(supervisor->lease.variables.gpus), -1);
    return true;
}
