/* gpuwhy history: lists or exports what was recorded. */
#include <unistd.h>

#include "base/clock.h"
#include "cli/flags.h"
#include "cli/time_flags.h"
#include "diagnose/diagnose.h"
#include "os/this_host.h"
#include "render/history_tables.h"

#define DEFAULT_EXPORT_S 3600
#define CHUNK_BYTES (64 * KIB)

static struct {
    double since_s, until_s;
    const char *boot;
    bool wants_readings, wants_users;
} request = {.until_s = INFINITY};

struct output {
    struct readings_writer writer;
    struct buf text;
    enum exit_status status;
};

static bool write_row(void *context, const struct reading_row *row)
{
    struct output *output = context;
    render_reading(&output->writer, row, &output->text);
    if (output->text.len >= CHUNK_BYTES) {
        output->status = cli_print(buf_str(&output->text));
        output->text.len = 0;
    }
    return output->status == EXIT_NO_FAULT;
}

/* With no --since or --boot, the last `span_s` that were recorded. */
static struct history_range range_of(const struct history_reader *reader,
                                     const struct history_view *view, double span_s)
{
    struct history_range range = {view->since_s, view->until_s, view->only};
    if (!view->since_s && !view->only)
        range.since_s = fmax(history_reader_last_recorded_s(reader, range) - span_s, 0);
    return range;
}

static enum exit_status show_readings(struct history_reader *reader,
                                      const struct history_view *view, bool is_json)
{
    struct output output = {{is_json}};
    render_readings_start(&output.writer, &output.text);
    history_reader_export(reader, range_of(reader, view, DEFAULT_EXPORT_S), write_row, &output);
    render_readings_end(&output.writer, &output.text);
    if (output.status == EXIT_NO_FAULT)
        output.status = cli_print(buf_str(&output.text));
    buf_free(&output.text);
    if (output.writer.row_count == 0)
        cli_print_error("no readings were recorded in that time");
    return output.status;
}

static enum exit_status show_users(struct history_reader *reader, const struct history_view *view,
                                   enum format format)
{
    AUTO(buf_free) struct buf out = {0};
    history_reader_sum_usage(reader, view->only);
    if (format == FORMAT_JSON)
        render_usage_json(view, &out);
    else if (format == FORMAT_CSV)
        render_usage_csv(view, &out);
    else if (reader->history->usage.users.count)
        render_usage_text(view, cli_style(STDOUT_FILENO), &out);
    if (!reader->history->usage.users.count)
        cli_print_error("no GPU use was recorded in that time");
    if (format != FORMAT_JSON)
        LIST_EACH(item, view->evidence->unchecked)
            cli_print_error("not read: %s (%s)", item->what, item->why);
    return cli_print(buf_str(&out));
}

static void render_page(struct history_reader *reader, const struct history_view *view,
                        bool keeps_names, struct buf *out)
{
    AUTO(report_free) struct report report = {.keeps_names = keeps_names};
    struct timeline *timeline =
        history_reader_timeline(reader, range_of(reader, view, SECONDS_PER_DAY));
    history_reader_load_machine(reader, timeline ? timeline->to_s : reader->history->now_s);
    diagnose_history(view, &report);
    annotate_charts(view->evidence, timeline, &report);
    host_add_own_names(&report);
    render_history_html(view, &report, out);
}

static enum exit_status show_nodes(const struct settings *settings,
                                   const struct history_options *options, struct cluster *cluster)
{
    if (request.boot || request.wants_readings || settings->format == FORMAT_CSV)
        return cli_reject(
            "--boot and --readings need the recording of a single machine; choose one with --dir");
    if (request.wants_users)
        return cli_reject("--users needs the recording of a single machine; choose one with --dir");
    struct error error;
    if (cluster_read_nodes(cluster, options, &error) < 0)
        return cli_fail(&error);

    AUTO(buf_free) struct buf out = {0};
    AUTO(report_free) struct report report = {.keeps_names = settings->keeps_names};
    if (settings->format == FORMAT_HTML) {
        diagnose_nodes(cluster, &report);
        host_add_own_names(&report);
        render_nodes_html(cluster, &report, &out);
    } else if (settings->format == FORMAT_JSON) {
        render_nodes_json(cluster, &out);
    } else {
        render_nodes_text(cluster, cli_style(STDOUT_FILENO), &out);
    }
    enum exit_status status = cli_print(buf_str(&out));
    return cluster->unchecked.count ? EXIT_ERROR : status;
}

static enum exit_status show_history(struct settings *settings, char **operands)
{
    (void)operands;
    if (request.since_s > request.until_s)
        return cli_reject("--since is later than --until");
    if (request.wants_users && request.wants_readings)
        return cli_reject("give only one of --users and --readings");

    AUTO(cluster_free) struct cluster cluster = {0};
    bool has_nodes = settings_name_nodes(settings, &cluster);
    struct history_options options = settings_for_history(settings);
    options.since_s = request.since_s;
    options.until_s = request.until_s;
    if (has_nodes)
        return show_nodes(settings, &options, &cluster);

    bool shows_users = request.wants_users && settings->format != FORMAT_HTML;
    options.only_usage = shows_users && !request.boot;
    AUTO(evidence_free) struct evidence evidence = {0};
    AUTO(history_reader_close) struct history_reader reader = {0};
    struct boot *only = NULL;
    struct error error;
    if (history_reader_open(&reader, &options, &evidence, &error) < 0 ||
        (request.boot && history_reader_find_boot(&reader, request.boot, &only, &error) < 0))
        return cli_fail(&error);
    struct history_view view = {&evidence, request.since_s, request.until_s, only};
    if (shows_users)
        return show_users(&reader, &view, settings->format);
    if ((request.wants_readings && settings->format != FORMAT_HTML) ||
        settings->format == FORMAT_CSV)
        return show_readings(&reader, &view, settings->format == FORMAT_JSON);

    history_reader_sum_usage(&reader, only);
    AUTO(buf_free) struct buf out = {0};
    if (settings->format == FORMAT_HTML)
        render_page(&reader, &view, settings->keeps_names, &out);
    else if (settings->format == FORMAT_JSON)
        render_history_json(&view, &out);
    else
        render_history_text(&view, cli_style(STDOUT_FILENO), &out);
    return cli_print(buf_str(&out));
}

static const struct choice formats[] = {
    {"text", FORMAT_TEXT}, {"json", FORMAT_JSON}, {"html", FORMAT_HTML}, {"csv", FORMAT_CSV}, {0}};

static const struct flag flags[] = {
    {"since", "TIME", "start at this time, such as '2026-12-24 03:12', 03:12, yesterday or 2h",
     .number = &request.since_s, .convert = parse_time},
    {"until", "TIME", "end at this time", .number = &request.until_s, .convert = parse_time},
    {"boot", "N", "only this boot: 0 (current), -1 (previous), or a boot id",
     .text = &request.boot},
    {"readings", NULL,
     "export the readings (default: the last recorded hour); --format csv does this too",
     .is_on = &request.wants_readings},
    {"users", NULL, "show only the GPU hours and idle GPU hours of each user; also as csv",
     .is_on = &request.wants_users},
    {.shared = FLAG_FORMAT, .choices = formats},
    {.shared = FLAG_KEEP_NAMES, .help = "do not mask names, addresses and tokens in html"},
    {.shared = FLAG_DIR,
     .help = "read this black box, which may be from another machine; give several, or a directory "
             "of them, for one row per node"},
    {.shared = FLAG_TIMEOUT, .help = "how long to wait for the journal (default 10)"},
    {0},
};

const struct command command_history = {
    .name = "history",
    .summary = "list boots, incidents, GPU use by user, and recorded readings",
    .usage = "gpuwhy history [OPTION]...",
    .description = "List this machine's boots, incidents, runs, notes and GPU use by user, or "
                   "export its recorded readings.",
    .examples = "gpuwhy history --since 7d\n"
                "gpuwhy history --users --since 30d --format csv > users.csv\n"
                "gpuwhy history --format html > day.html\n"
                "gpuwhy history --format csv --since 03:00 --until 03:15 > night.csv\n"
                "gpuwhy history --readings --format json --boot -1",
    .exit_status = "0 done, 2 bad usage or it failed.",
    .flags = flags,
    .run = show_history,
};
