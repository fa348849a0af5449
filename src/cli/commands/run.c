/* gpuwhy run: runs a job under the supervisor. */
#include <limits.h>
#include <unistd.h>

#include "base/pattern.h"
#include "base/utf8.h"
#include "cli/notify_setting.h"
#include "cli/progress.h"
#include "cli/run_flags.h"
#include "cli/time_flags.h"
#include "diagnose/diagnose.h"
#include "run/job/stacks.h"
#include "run/retry/retry.h"

#define HANG_AFTER_S 300.0

static struct retry_options retry = {.print = cli_print_error};
static int stacks_pid;

struct output {
    const struct settings *settings;
    struct text_style style;
    struct progress progress;
};

static void format_report(void *context, struct report *report, struct buf *out)
{
    const struct output *output = context;
    if (output->settings->format == FORMAT_TEXT) {
        report_shorten(report);
        buf_puts(out, "gpuwhy: report on this run\n");
    }
    AUTO(buf_free) struct buf text = {0};
    report->keeps_names = output->settings->keeps_names;
    cli_render(report, output->settings->format, output->style, &text);
    buf_add(out, buf_str(&text));
}

static void format_waiting(void *context, const char *obstacle, struct buf *out)
{
    struct output *output = context;
    AUTO(buf_free) struct buf text = {0};
    progress_format(&output->progress, progress_waiting_text(obstacle, &text), out);
}

static enum exit_status show_stacks(int pid)
{
    AUTO(buf_free) struct buf lines = {0};
    AUTO(buf_free) struct buf out = {0};
    struct error error;
    if (stacks_show(pid, &lines, &error) < 0) {
        cli_fail(&error);
        return EXIT_OWN_FAILURE;
    }
    for (struct str rest = buf_str(&lines); rest.len; buf_putc(&out, '\n'))
        utf8_add_printable(&out, str_split(&rest, '\n'));
    return cli_print(buf_str(&out));
}

/* Such a shell does job control through standard error, which must stay the real terminal. */
static bool is_interactive_shell(char *const *argv)
{
    static struct pattern shell = {.source = "^(?:ba|da|z|k|tc|c|fi)?sh$"};
    bool has_script = false;
    for (char *const *word = argv + 1; *word; word++)
        has_script |= (*word)[0] != '-';
    return !has_script && isatty(STDIN_FILENO) && pattern_in(&shell, path_name(str_of(argv[0])));
}

static enum exit_status run_job(struct settings *settings, char **operands)
{
    if (stacks_pid)
        return show_stacks(stacks_pid);
    if (!*operands) {
        cli_print_error("run needs a command, as in: gpuwhy run -- python train.py");
        return EXIT_OWN_FAILURE;
    }

    struct output output = {settings, cli_style(STDERR_FILENO), progress_start(0, true)};
    struct supervisor_options supervisor = run_flags;
    supervisor.format_report = format_report;
    supervisor.format_waiting = format_waiting;
    supervisor.context = &output;
    supervisor.argv = operands;
    supervisor.flags = run_flags_list(settings, &settings->arena);
    supervisor.hang_after_s = isnan(run_flags.hang_after_s) ? HANG_AFTER_S : run_flags.hang_after_s;
    supervisor.kills_on_hang |= retry.retries > 0;
    supervisor.lease = (struct lease_options){
        .request = settings->gpus,
        .waits = settings->waits,
        .collect = {settings->timeout_s, .python = settings->python,
                    .supply_w = settings->supply_w},
    };
    supervisor.wants_gpus = settings->gpus.count || settings->gpus.names ||
                            settings->gpus.min_free_mib > 0 || settings->waits;
    supervisor.on_finding = settings->on_finding;
    supervisor.on_end = settings->on_end;
    supervisor.notify = notify_setting_take(settings);
    supervisor.box_was_named = settings->dir != NULL;
    settings_own_box(settings, &supervisor.box, &supervisor.why_no_box);
    bool is_interactive = is_interactive_shell(operands);
    if (is_interactive)
        supervisor.hang_after_s = 0;
    struct relay_options relay = {
        .argv = operands,
        .operands = operands,
        .needs_supervisor = supervisor.wants_gpus,
        .relays_terminal = !is_interactive,
        .may_run_again = retry.retries > 0,
        .waits_for_guard = supervisor.guards_memory,
        .is_unattended = supervisor.guards_memory || supervisor.kills_on_hang ||
                         supervisor.stops_on_nan || supervisor.on_end || supervisor.notify.url,
        .supervise = supervisor_run,
        .context = &supervisor,
    };
    return retry_run(&retry, &relay, &supervisor);
}

static enum exit_status on_usage_error(char **argv)
{
    (void)argv;
    return EXIT_OWN_FAILURE;
}

/* It may be empty. */
static int store_resume_arguments(const char *text, struct error *error)
{
    (void)error;
    retry.resume_with = text;
    return 0;
}

static const struct flag flags[] = {
    {.shared = FLAG_COUNT},
    {.shared = FLAG_WAIT},
    {.shared = FLAG_NOTIFY},
    {"guard-memory", NULL, "stop the job if it grows until the RAM is about to run out",
     .is_on = &run_flags.guards_memory},
    {.shared = FLAG_GPUS, .heading = "To choose GPUs"},
    {.shared = FLAG_MIN_FREE},
    {"hang-after", "TIME",
     "show the stack traces after this long without progress (default 5m; 0 means never)",
     .number = &run_flags.hang_after_s, .convert = parse_duration, .heading = "To find a cause"},
    {"stacks", "PID", "show the Python stack traces of that running job now",
     .integer = &stacks_pid, .min = 1, .max = INT_MAX},
    {"debug", "PROBES",
     "turn on probes that slow the job down: a list of cuda, memory, nan and ranks (default all)",
     .implied_value = "all", .store = run_flags_store_probes},
    {"no-hook", NULL, "load nothing into the job's Python; there are then no stack traces",
     .is_on = &run_flags.has_no_hook},
    {"no-speed-check", NULL, "do not warn if the job is slow; its pace is still recorded",
     .is_on = &run_flags.has_no_speed_check},
    {"retries", "N",
     "start the job again up to N times, after a failure that may be temporary; implies "
     "--kill-on-hang",
     .integer = &retry.retries, .min = 0, .max = 1000, .heading = "For a job that nobody watches"},
    {"resume-with", "ARGS",
     "add these arguments if there is a whole checkpoint, with " CHECKPOINT_PLACEHOLDER
     " for its path; empty if the job resumes by itself",
     .store = store_resume_arguments},
    {"checkpoint-dir", "PATH",
     "where the checkpoints are (default: what the job saves under this directory)",
     .text = &retry.checkpoint_dir, .is_path = true},
    {"checkpoint-signal", "SIG",
     "ask the job to save with this signal, before gpuwhy or a serious fault ends it",
     .store = run_flags_store_signal},
    {"kill-on-hang", NULL, "also kill the job when it hangs", .is_on = &run_flags.kills_on_hang},
    {"stop-on-nan", NULL, "stop the job if its loss stays NaN", .is_on = &run_flags.stops_on_nan},
    {.shared = FLAG_ON_END},
    {.shared = FLAG_ON_FINDING},
    {.shared = FLAG_FORMAT,
     .help = "format of findings on standard error (default text)",
     .choices = run_formats,
     .heading = "Output and settings"},
    {.shared = FLAG_KEEP_NAMES, .help = "do not mask names, addresses and tokens in markdown"},
    {.shared = FLAG_PSU_WATTS},
    {.shared = FLAG_PYTHON,
     .help = "the job's Python environment, if the command does not show it"},
    {.shared = FLAG_DIR, .help = "the directory for the black box and the run records"},
    {.shared = FLAG_TIMEOUT},
    {0},
};

const struct command command_run = {
    .name = "run",
    .summary = "run a job on free GPUs, watch it, and explain a failure",
    .usage = "gpuwhy run [OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "gpuwhy run --stacks PID",
    .description =
        "Run a job without changing it, and say why if it fails, hangs or is slow. gpuwhy records "
        "to the black box meanwhile, and kills dead leftovers on the GPUs afterwards. Without -n, "
        "--gpus, --min-free or --wait, the job sees the same GPUs as it would without gpuwhy.",
    .examples = "gpuwhy run -- python train.py\n"
                "gpuwhy run -n 2 --wait -- torchrun --nproc-per-node 2 train.py\n"
                "gpuwhy run -n 1 -- docker run --gpus '\"device={gpus}\"' IMAGE",
    .exit_status = "that of the job, as in a shell; 125 if gpuwhy itself failed or found no GPUs.",
    .flags = flags,
    .run = run_job,
    .on_usage_error = on_usage_error,
    .operands = OPERANDS_PROGRAM,
    .config = CONFIG_MAY_BE_INVALID, /* it must not keep a job from starting */
};
