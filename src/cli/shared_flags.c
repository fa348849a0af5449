/* The flags that several commands or the config files use, and their defaults. */
#include "base/pattern.h"
#include "cli/flags.h"
#include "cli/notify_setting.h"

struct settings shared_settings = {
    .timeout_s = 10, .supply_w = NAN, .size_mib = NAN, .peak_window_s = 60};

static int store_dir(const char *text, struct error *error)
{
    shared_settings.dir = LIST_APPEND(&shared_settings.arena, &shared_settings.dirs, text);
    return text[0] ? 0 : fail(error, "needs a directory");
}

static int store_witness(const char *text, struct error *error)
{
    shared_settings.witness = (struct destination){0};
    return text[0] ? destination_parse(text, WITNESS_PORT, &shared_settings.witness, error) : 0;
}

static int parse_size(const char *text, double *mib, struct error *error)
{
    static struct pattern size = {.source =
                                      "(?i)^(?<count>\\d+(?:\\.\\d+)?) ?(?<unit>[MG])(?:i?B)?$"};
    struct match match;
    *mib = NAN;
    if (pattern_find(&size, str_of(text), 0, &match))
        *mib = str_number(match_get(&match, "count")) *
               (is_one_of(match_get(&match, "unit").ptr[0], "gG") ? 1024 : 1);
    return *mib >= 1 && *mib < 1e9 ? 0 : fail(error, "must be like 20G or 500M, not '%s'", text);
}

static const struct choice report_formats[] = {{"text", FORMAT_TEXT},
                                               {"json", FORMAT_JSON},
                                               {"markdown", FORMAT_MARKDOWN},
                                               {"html", FORMAT_HTML},
                                               {0}};

const struct flag shared_flags[SHARED_FLAG_COUNT] = {
    [FLAG_COUNT] = {"count", "N", "use N free, healthy GPUs that are close to each other", 'n',
                    .integer = &shared_settings.gpus.count, .min = 1, .max = EVIDENCE_MAX_GPUS},
    [FLAG_DIR] = {"dir", "PATH", "the black box directory", .store = store_dir, .is_path = true},
    [FLAG_DRY_RUN] = {"dry-run", NULL, "show the plan and change nothing",
                      .is_on = &shared_settings.is_dry_run},
    [FLAG_FORMAT] = {"format", "FORMAT", "output format (default text)",
                     .choice = &shared_settings.format, .choices = report_formats},
    [FLAG_GPUS] =
        {"gpus", "LIST",
         "use these GPUs (nvidia-smi indexes, UUIDs or PCI addresses); with -n, choose among them",
         .text = &shared_settings.gpus.names},
    [FLAG_KEEP_NAMES] = {"keep-names", NULL,
                         "do not mask names, addresses and tokens in markdown and html",
                         .is_on = &shared_settings.keeps_names},
    [FLAG_LISTEN] = {"listen", "ADDRESS",
                     "serve /metrics and /healthz at PORT (loopback only) or at IP:PORT",
                     .text = &shared_settings.listen, .in_config = true},
    [FLAG_MIN_FREE] = {"min-free", "SIZE",
                       "share GPUs that have this much free memory, such as 20G or 500M",
                       .number = &shared_settings.gpus.min_free_mib, .convert = parse_size},
    [FLAG_NOTIFY] = {"notify", "URL",
                     "tell ntfy, Slack, Discord or a webhook of ends, hangs, crashes and serious "
                     "warnings (or set GPUWHY_NOTIFY)",
                     .store = notify_setting_store, .in_config = true},
    [FLAG_ON_END] = {"on-end", "CMD",
                     "run this shell command when the job ends; it gets JSON on standard input",
                     .text = &shared_settings.on_end, .in_config = true},
    [FLAG_ON_FINDING] =
        {"on-finding", "CMD",
         "run this shell command for each new finding; it gets JSON on standard input",
         .text = &shared_settings.on_finding, .in_config = true},
    [FLAG_PEAK_WINDOW] = {"peak-window", "SECONDS",
                          "the time span of the peak metrics (default 60)",
                          .number = &shared_settings.peak_window_s, .min = 1, .max = 3600,
                          .in_config = true},
    [FLAG_PSU_WATTS] = {"psu-watts", "WATTS", "the rating of the power supply",
                        .number = &shared_settings.supply_w, .min = 100, .max = 100000,
                        .in_config = true},
    [FLAG_PYTHON] = {"python", "PATH",
                     "check this Python or environment instead of the one on PATH",
                     .text = &shared_settings.python, .is_path = true, .in_config = true},
    [FLAG_SIZE] = {"size", "MIB",
                   "size limit of the black box (default 512 for root, 64 for others)",
                   .number = &shared_settings.size_mib, .min = 4, .max = 65536, .in_config = true},
    [FLAG_TEXTFILE] = {"textfile", "PATH",
                       "write the metrics to this directory or .prom file, for node_exporter",
                       .text = &shared_settings.textfile, .is_path = true, .in_config = true},
    [FLAG_TIMEOUT] = {"timeout", "SECONDS", "how long to wait for the driver (default 10)",
                      .number = &shared_settings.timeout_s, .min = 0.1, .max = 3600,
                      .in_config = true},
    [FLAG_VERBOSE] = {"verbose", NULL, "show the whole report, even if it does not fit one screen",
                      'v', .is_on = &shared_settings.is_verbose},
    [FLAG_WAIT] = {"wait", NULL, "wait in a queue until the GPUs are free",
                   .is_on = &shared_settings.waits},
    [FLAG_WITNESS] = {"witness", "ADDRESS",
                      "send heartbeats and readings to 'gpuwhy witness' at HOST or HOST:PORT "
                      "(default port 6666)",
                      .store = store_witness, .in_config = true},
    [FLAG_YES] = {"yes", NULL, "do not ask for confirmation",
                  .is_on = &shared_settings.is_confirmed},
};
