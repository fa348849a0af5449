/* gpuwhy explain: diagnoses logs, or this machine's history. */
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "blackbox/box.h"
#include "cli/flags.h"
#include "cli/input_files.h"
#include "cli/time_flags.h"
#include "diagnose/cluster/cluster_incident.h"
#include "diagnose/diagnose.h"
#include "history/slurm_verdicts.h"

#define SILENT_PIPE_S 5.0

static struct incident_query query;

static bool has_black_box(const char *path)
{
    AUTO(box_close) struct box box = {0};
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
           box_open(&box, path, &(struct error){0}) == 0;
}

static enum exit_status explain_inputs(char *const *paths, const struct settings *settings)
{
    size_t count = 0;
    for (; paths[count]; count++)
        if (has_black_box(paths[count]))
            cli_print_error("%s has a black box, which only --dir reads", paths[count]);
    AUTO(evidence_free) struct evidence evidence = {0};
    bool all_were_read = inputs_read(&evidence, paths, count);
    if (evidence.input_count == 0)
        return EXIT_ERROR;

    AUTO(report_free) struct report report = {0};
    diagnose(&evidence, &report);
    annotate_charts(&evidence, timeline_of_log(&evidence, &report.arena), &report);
    enum exit_status status = settings_show_report(settings, &report);
    return status == EXIT_NO_FAULT && !all_were_read ? EXIT_ERROR : status;
}

static void diagnose_focus(const struct settings *settings, struct history_reader *reader,
                           struct report *report)
{
    diagnose(reader->evidence, report);
    double span_s = settings->format == FORMAT_HTML ? BEFORE_INCIDENT_S : TIMELINE_FINE_S;
    annotate_charts(reader->evidence, history_reader_focus_timeline(reader, span_s), report);
}

static enum exit_status explain_nodes(const struct settings *settings, struct cluster *cluster)
{
    if (query.boot || query.saw || query.run)
        return cli_reject("--boot, --run and --saw need the recording of a single machine; choose "
                          "one with --dir");
    struct history_options options = settings_for_history(settings);
    struct error error;
    if (cluster_read_nodes(cluster, &options, &error) < 0)
        return cli_fail(&error);

    AUTO(evidence_free) struct evidence evidence = {0};
    AUTO(history_reader_close) struct history_reader reader = {0};
    AUTO(report_free) struct report report = {0};
    struct cluster_incident incident =
        cluster_incident_find(cluster, query.at_s, query.since_s, &cluster->arena);
    if (incident.aligned.count) {
        const struct node_failure *first = incident.aligned.items[0]->failure;
        options.dir = first->node->dir;
        options.witness_dir = first->node->witness_dir;
        if (history_reader_open(&reader, &options, &evidence, &error) < 0 ||
            cluster_select_failure(&reader, first, &error) < 0)
            return cli_fail(&error);
        diagnose_focus(settings, &reader, &report);
    }
    cluster_incident_report(&incident, &report);
    enum exit_status status = settings_show_report(settings, &report);
    return status == EXIT_NO_FAULT && cluster->unchecked.count ? EXIT_ERROR : status;
}

static enum exit_status explain_past(struct settings *settings)
{
    AUTO(cluster_free) struct cluster cluster = {0};
    if (settings_name_nodes(settings, &cluster))
        return explain_nodes(settings, &cluster);

    AUTO(evidence_free) struct evidence evidence = {0};
    AUTO(history_reader_close) struct history_reader reader = {0};
    struct history_options options = settings_for_history(settings);
    struct error error;
    if (history_reader_open(&reader, &options, &evidence, &error) < 0 ||
        history_reader_select(&reader, &query, &error) < 0)
        return cli_fail(&error);

    AUTO(report_free) struct report report = {0};
    diagnose_focus(settings, &reader, &report);
    return settings_show_report(settings, &report);
}

static enum exit_status explain_job(const struct settings *settings, const char *job)
{
    AUTO(report_free) struct report report = {0};
    struct error error;
    if (verdicts_load(settings->dir, job, &report, &error) < 0)
        return cli_fail(&error);
    return settings_show_report(settings, &report);
}

/* False for a terminal, and for the /dev/null that cron and systemd provide. */
static bool has_piped_input(void)
{
    struct stat status;
    if (fstat(STDIN_FILENO, &status) < 0 || S_ISCHR(status.st_mode))
        return false;
    /* ssh provides a pipe that may never get any data. */
    if (clock_poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, SILENT_PIPE_S) == 0)
        cli_print_error(
            "waiting for standard input; for this machine's own records, add </dev/null");
    return true;
}

static enum exit_status explain(struct settings *settings, char **operands)
{
    bool selects_incident = query.boot || query.at_s || query.since_s || query.saw;
    if (query.run && (*operands || selects_incident || query.job))
        return cli_reject("--run takes no file, and no --at, --since, --boot, --job or --saw");
    if (query.job && (*operands || selects_incident))
        return cli_reject("--job takes no file, and no --at, --since, --boot or --saw");
    if (query.job)
        return explain_job(settings, query.job);

    bool wants_history = selects_incident || query.run || settings->was_given[FLAG_DIR];
    if (*operands && wants_history)
        return cli_reject("--at, --since, --boot, --saw and --dir read this machine's records, so "
                          "they take no file");
    if (*operands)
        return explain_inputs(operands, settings);
    if (!wants_history && has_piped_input())
        return explain_inputs((char *[]){"-", NULL}, settings);
    return settings->config_is_invalid ? EXIT_ERROR : explain_past(settings);
}

static const struct choice user_reports[] = {
    {"froze", SAW_FROZE}, {"rebooted", SAW_REBOOTED}, {"powered-off", SAW_POWERED_OFF}, {0}};

static const struct flag flags[] = {
    {.shared = FLAG_VERBOSE},
    {.shared = FLAG_FORMAT},
    {.shared = FLAG_KEEP_NAMES},
    {"at", "TIME", "the incident nearest to this time, such as '2026-12-24 03:12', 03:12 or 2h",
     .number = &query.at_s, .convert = parse_time, .heading = "With no input"},
    {"since", "TIME", "the first incident after this time", .number = &query.since_s,
     .convert = parse_time},
    {"boot", "N", "the incident of this boot: 0 (current), -1 (previous), or a boot id",
     .text = &query.boot},
    {"run", "ID", "this run of a job, as 'gpuwhy history' lists it", .text = &query.run},
    {"job", "ID", "what Slurm's epilog found at the end of this job", .text = &query.job},
    {"saw", "WHAT", "how the machine crashed, if you saw it", .choice = &query.saw,
     .choices = user_reports},
    {.shared = FLAG_PSU_WATTS},
    {.shared = FLAG_DIR,
     .help = "read this black box, which may be from another machine; give several, or a directory "
             "of them, to find the node that failed first"},
    {.shared = FLAG_TIMEOUT,
     .help = "how long to wait for the journal and the driver (default 10)"},
    {0},
};

const struct command command_explain = {
    .name = "explain",
    .summary = "find the cause of the last crash, or of an error in a log",
    .usage = "gpuwhy explain [OPTION]... [FILE|DIRECTORY|-]...",
    .description =
        "Show what went wrong, the evidence, and what to do next.\n"
        "It reads kernel logs, job output, nvidia-smi output, version lists and bug "
        "reports, in any mix, also compressed or in tar or zip files. Use '-' or a pipe for "
        "standard input. With no input, it explains this machine's latest incident, "
        "from the black box and the system logs.",
    .examples = "gpuwhy explain                               # after a crash\n"
                "gpuwhy explain --saw froze --psu-watts 850   # add what only you know\n"
                "gpuwhy explain --format html > crash.html    # a web page with charts\n"
                "gpuwhy explain train.log                     # a job that failed\n"
                "gpuwhy explain --run 3fa2c1                  # a job that ran under gpuwhy run\n"
                "sudo dmesg | gpuwhy explain train.log -      # the job and the kernel together\n"
                "nvidia-smi | gpuwhy explain                  # a GPU that looks stuck\n"
                "gpuwhy explain logs/                         # which rank failed first\n"
                "gpuwhy explain --dir ~/.local/state/gpuwhy   # which node failed first\n"
                "gpuwhy explain --format markdown job.out     # to ask for help in a forum",
    .exit_status = "0 no fault found, 1 a fault was found, 2 bad usage or an unreadable input.",
    .flags = flags,
    .run = explain,
    .operands = OPERANDS_FILES,
    .config = CONFIG_MAY_BE_INVALID, /* reading a log does not need it */
};
