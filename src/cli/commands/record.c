/* gpuwhy record: runs, pauses or resumes the recorder. */
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/format.h"
#include "cli/crash_notification.h"
#include "cli/flags.h"
#include "cli/notify_setting.h"
#include "cli/time_flags.h"
#include "collect/sampler/recorder_pause.h"
#include "metrics/exporter.h"
#include "os/paths.h"
#include "os/this_host.h"
#include "recorder/recorder.h"

#define RETRY_S 0.5
/* Short, because recording starts only after the history has been read. */
#define JOURNAL_TIMEOUT_S 2.0

static struct {
    bool is_quiet, resumes;
    double pause_s;
} request;

/* A failure to serve metrics stops the recorder only if a flag, not a config file, asked for them.
 */
static bool needs_metrics(const struct settings *settings)
{
    return settings->was_given[FLAG_LISTEN] || settings->was_given[FLAG_TEXTFILE];
}

static enum exit_status pause_or_resume(void)
{
    AUTO(arena_free) struct arena scratch = {0};
    struct error error;
    if ((request.resumes ? pause_end(&error) : pause_begin(request.pause_s, &error)) < 0)
        return cli_fail(&error);
    if (request.resumes)
        return cli_print(str_of(pause_left_s(host_time_now().uptime_s) > 0
                                    ? "Your pause has ended, but root's pause is still active.\n"
                                    : "Recording has resumed.\n"));
    return cli_print(str_of(arena_printf(
        &scratch, "%s recorders will not use the GPUs for %s, or until 'gpuwhy record --resume'.\n",
        geteuid() == 0 ? "All" : "Your", format_duration(&scratch, request.pause_s))));
}

static int start_exporter(const struct settings *settings, const char *dir,
                          struct exporter **exporter, struct error *error)
{
    static struct address address;
    struct error why;
    if (settings->listen && address_parse(settings->listen, METRICS_PORT, &address, &why) < 0)
        return fail(error, "--listen %s", why.text);

    AUTO(evidence_free) struct evidence evidence = {0};
    AUTO(history_reader_close) struct history_reader reader = {0};
    if (history_reader_open(&reader,
                            &(struct history_options){
                                dir, 0, INFINITY, .timeout_s = JOURNAL_TIMEOUT_S, .supply_w = NAN},
                            &evidence, error) < 0)
        return -1;
    *exporter =
        exporter_start(&(struct exporter_options){settings->listen ? &address : NULL,
                                                  settings->textfile, settings->peak_window_s,
                                                  !needs_metrics(settings), cli_print_error},
                       reader.history, error);
    if (*exporter && settings->listen && !request.is_quiet)
        cli_print_error("serving http://%s/metrics", address.text);
    return *exporter ? 0 : -1;
}

static enum exit_status record(struct settings *settings, char **operands)
{
    (void)operands;
    if (request.pause_s || request.resumes)
        return pause_or_resume();

    notify_setting_take(settings);
    static struct writer writer; /* still in use at exit if the disk is not responding */
    struct box_options box;
    struct error error;
    if (settings_own_box(settings, &box, &error) < 0)
        return cli_fail(&error);

    int result;
    while ((result = writer_open(&writer, &box, &error)) == BOX_BUSY && settings->waits)
        clock_sleep(RETRY_S);
    if (result == BOX_BUSY && request.is_quiet)
        return EXIT_NO_FAULT;
    if (result == BOX_BUSY)
        fail(&error, "another recorder is already writing to %s", box.dir);
    if (result != 0)
        return cli_fail(&error);

    AUTO(exporter_stop) struct exporter *exporter = NULL;
    if ((settings->listen || settings->textfile) &&
        start_exporter(settings, box.dir, &exporter, &error) < 0) {
        cli_print_error("%s", error.text);
        if (needs_metrics(settings)) {
            writer_close(&writer);
            return EXIT_ERROR;
        }
    }
    signal(SIGPIPE, SIG_IGN);
    if (!request.is_quiet)
        cli_print_error("recording to %s, using at most %.0f MiB", box.dir, box.size_mib);
    if (!request.is_quiet && path_volatile_reason(box.dir))
        cli_print_error("warning: %s; choose another directory with --dir",
                        path_volatile_reason(box.dir));
    struct notifier notifier;
    crash_notification_start(settings, box.dir, &notifier);
    struct recorder_options options = {settings->timeout_s, settings->supply_w,
                                       settings->on_finding, cli_print_error, &notifier};
    if (exporter)
        options.subscriber = exporter_subscriber(exporter);
    if (settings->witness.port)
        options.witness = &settings->witness;
    return recorder_run(&writer, &options, &error) < 0 ? cli_fail(&error) : EXIT_NO_FAULT;
}

static const struct flag flags[] = {
    {.shared = FLAG_DIR,
     .help = "the black box directory (default /var/lib/gpuwhy for root, "
             "~/.local/state/gpuwhy/HOST for others)"},
    {.shared = FLAG_SIZE},
    {.shared = FLAG_ON_FINDING},
    {.shared = FLAG_NOTIFY,
     .help =
         "tell ntfy, Slack, Discord or a webhook of crashes, faults and serious warnings (or set "
         "GPUWHY_NOTIFY)"},
    {.shared = FLAG_WITNESS},
    {.shared = FLAG_PSU_WATTS},
    {.shared = FLAG_TIMEOUT},
    {.shared = FLAG_LISTEN},
    {.shared = FLAG_TEXTFILE},
    {.shared = FLAG_PEAK_WINDOW},
    {.shared = FLAG_WAIT, .help = "if another recorder uses the directory, wait until it exits"},
    {"quiet", NULL, "print only problems and errors; exit if another recorder is running",
     .is_on = &request.is_quiet},
    {"pause", "DURATION",
     "make your recorders (as root: all) release the GPUs, for a reset or a driver upgrade "
     "(default 30m)",
     .number = &request.pause_s, .convert = parse_duration, .implied_value = "30m", .min = 1,
     .max = MAX_DURATION_S},
    {"resume", NULL, "end the pause", .is_on = &request.resumes},
    {0},
};

const struct command command_record = {
    .name = "record",
    .summary = "record to the black box, which survives a power cut",
    .usage = "gpuwhy record [OPTION]...\n"
             "gpuwhy record --pause[=DURATION] | --resume",
    .description = "Record GPU and host readings in the black box. They are synced to disk every "
                   "second, so the last moments before a crash survive. It runs until you stop it, "
                   "and logs each fault that it finds. 'gpuwhy setup' starts it at each boot.",
    .examples = "gpuwhy record --psu-watts 1300\n"
                "gpuwhy record --listen 0.0.0.0:9599   # for Prometheus on another machine\n"
                "gpuwhy record --pause=10m             # before a driver upgrade",
    .exit_status = "0 it was stopped, 2 bad usage or it could not record.",
    .flags = flags,
    .run = record,
};
