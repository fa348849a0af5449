/* gpuwhy inspect: watches a running job, and says what it is doing. */
#include "run/inspect/inspect.h"

#include "cli/flags.h"
#include "cli/progress.h"
#include "cli/time_flags.h"

static struct inspect_options options = {.duration_s = 10};

static void show_progress(void *progress, size_t job_count, double left_s)
{
    AUTO(buf_free) struct buf text = {0};
    if (left_s >= 1)
        buf_printf(&text, "gpuwhy: watching %zu job%s for %.0f s", job_count,
                   job_count == 1 ? "" : "s", left_s);
    progress_show(progress, buf_str(&text));
}

static enum exit_status run_inspect(struct settings *settings, char **operands)
{
    options.pid = operands[0] ? str_whole_number(str_of(operands[0])) : 0;
    if (operands[0] && (operands[1] || options.pid < 1))
        return cli_reject("give one pid, or none for all your jobs");
    struct progress progress = progress_start(0, settings->format == FORMAT_TEXT);
    options.timeout_s = settings->timeout_s;
    options.on_progress = show_progress;
    options.context = &progress;

    struct error error;
    AUTO(report_free) struct report report = {0};
    AUTO(inspector_free) struct inspector *inspector = inspect(&options, &report, &error);
    progress_show(&progress, STR_EMPTY);
    return inspector ? settings_show_report(settings, &report) : cli_fail(&error);
}

static const struct flag flags[] = {
    {"duration", "TIME", "how long to watch (default 10s)", .number = &options.duration_s,
     .convert = parse_duration, .min = 3, .max = 3600},
    {"py-spy", "PATH", "the py-spy program, if it is not on the PATH", .text = &options.py_spy,
     .is_path = true},
    {.shared = FLAG_TIMEOUT},
    {.shared = FLAG_VERBOSE},
    {.shared = FLAG_FORMAT},
    {.shared = FLAG_KEEP_NAMES},
    {0},
};

const struct command command_inspect = {
    .name = "inspect",
    .summary = "is a running job working, slow, stuck or idle, and where?",
    .usage = "gpuwhy inspect [OPTION]... [PID]",
    .description =
        "Watch that process and its children for some seconds, and say where their time and memory "
        "go. Without a PID, watch your jobs on a GPU or under gpuwhy run.\n"
        "A job that gpuwhy run did not start is neither stopped nor changed. Its Python lines then "
        "need py-spy, and on many systems root.",
    .examples = "gpuwhy inspect\n"
                "gpuwhy inspect --duration 30s --format html 4711 > job.html",
    .exit_status = "0 no job is stuck, 1 one is stuck, 2 bad usage or there is no such job.",
    .flags = flags,
    .operands = OPERANDS_TEXT,
    .run = run_inspect,
};
