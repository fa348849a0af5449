#include "parse/formats/parser.h"

#include "parse/formats/json_logs.h"
#include "parse/text/clean_line.h"
#include "parse/text/line_prefix.h"

/* Fewer NUL bytes than this come from an encoding, not from a lost disk block. */
#define NUL_RUN_BYTES 16

/* clang-format off */
static const char *const triggers[] = {
    "NVIDIA-SMI", "| Processes:", "Default |",                           /* nvidia-smi */
    "NVSMI LOG", "<nvidia_smi_log", "Product Name", "Remapped Rows",     /* nvidia-smi -q */
    "GPU Current Temp", "HW Slowdown", "<gpu id=",
    "utilization.gpu", "memory.used", "temperature.gpu", "power.draw",   /* its CSV, and dmon */
    "--query-gpu", " gtemp ",
    " gpuId ", "Link 0: ",                                               /* NVLink status */
    "NVIDIA Corporation", "PCI bridge", "GPU at PCI", "] type 00 class 0x0", /* PCI devices */
    "most recent call", "  File \"",                                     /* Python */
    "[01;31m",                                                           /* grep's colour */
    ":\"Fail\"",                                                         /* DCGM's JSON */
    "\"cells\": [", "\"cells\":[",                                       /* a notebook */
    "Gflop/s",                                                           /* gpu-burn */
    "  swpd  ",                                                          /* vmstat */
    /* gpustat: a temperature, and the start of the right-aligned number after it */
    "°C,   ", "°C,  1", "°C,  2", "°C,  3", "°C,  4", "°C,  5", "°C,  6",
    "°C,  7", "°C,  8", "°C,  9", "°C,  ?", "°C, 10",
};
/* clang-format on */

static void add_signature(struct prefilter *prefilter, unsigned id)
{
    for (const char *const *literal = signatures[id].literals; *literal; literal++)
        prefilter_add(prefilter, *literal, id);
}

void parser_add_literals(struct prefilter *prefilter)
{
    for (unsigned id = 0; id < SIGNATURE_COUNT; id++)
        add_signature(prefilter, id);
}

void parser_add_triggers(struct prefilter *prefilter)
{
    ARRAY_EACH(trigger, triggers)
        prefilter_add(prefilter, *trigger, 0);
    for (unsigned id = 0; id < SIGNATURE_COUNT; id++)
        if (!signatures[id].only_nearby)
            add_signature(prefilter, id);
}

void parser_start(struct parser *parser, const char *source)
{
    parser->source = arena_copy(&parser->evidence->arena, str_of(source));
    parser->rank_of_source = prefix_rank_of_path(source);
    parser->job_clock = LOG_TIME_UNKNOWN;
}

static const char *host_of_job(const struct parser *parser, const struct line *line)
{
    return line->at.host || parser->has_several_hosts ? line->at.host : parser->sole_host;
}

struct log_time parser_log_time(const struct parser *parser, const struct line *line,
                                enum origin origin)
{
    struct log_time at = line->at;
    if (origin != ORIGIN_KERNEL && !line_is_stamped(line)) {
        at = parser->job_clock;
        at.wall_is_borrowed = true;
        at.source = line->at.source;
        at.line = line->at.line;
        at.host = line->at.host;
    }
    at.origin = origin;
    if (origin == ORIGIN_KERNEL || line->from_syslog)
        at.boot = boots_number(&parser->boots, line);
    if (origin == ORIGIN_JOB)
        at.host = host_of_job(parser, line);
    return at;
}

int parser_set_readings(struct gpu *gpu, const struct match *row)
{
    static const struct {
        const char *capture;
        enum reading reading;
    } columns[] = {
        {"temperature", GPU_TEMPERATURE},
        {"fan", GPU_FAN},
        {"load", GPU_LOAD},
        {"power", GPU_POWER},
        {"limit", GPU_POWER_LIMIT},
        {"used", GPU_MEMORY_USED},
        {"total", GPU_MEMORY_TOTAL},
    };
    int failed = 0;
    ARRAY_EACH(column, columns) {
        struct str value = match_get(row, column->capture);
        gpu_set(gpu, column->reading, str_number(value));
        failed += str_is(value, "ERR!");
    }
    return failed;
}

static void remember_context(struct parser *parser, const struct line *line)
{
    if (line->from_kernel || line->from_syslog)
        return;
    if (!isnan(line->at.wall_s))
        parser->job_clock = line->at;
    if (line->at.host) {
        parser->has_several_hosts |= parser->sole_host && parser->sole_host != line->at.host;
        parser->sole_host = line->at.host;
    }
}

/* The spaces around the text let a literal such as " Killed " match a whole line. */
static struct str clean_padded(struct buf *cleaned, struct str raw)
{
    cleaned->len = 0;
    buf_putc(cleaned, ' ');
    clean_line(raw, cleaned);
    buf_add(cleaned, (struct str){" ", sizeof " "});
    cleaned->len--; /* the NUL stays after the end, for line_has() */
    return (struct str){cleaned->ptr + 1, cleaned->len - 2};
}

static bool read_tables(struct parser *parser, const struct line *line)
{
    return gpustat_read(parser, line) || gpu_burn_read(parser, line) ||
           nvlinks_read(parser, line) || vmstat_read(parser, line) ||
           smi_table_read(parser, line) || smi_query_read(parser, line) ||
           smi_csv_read(parser, line);
}

static bool read_text(struct parser *parser, struct line line)
{
    line.body = clean_padded(&parser->cleaned, line.raw);
    if (line.body.len)
        parser->last_text_line = line.at.line;
    prefix_read(&line, parser->evidence);
    clocks_read(parser->clocks, &line, host_of_job(parser, &line));

    bool is_from_bmc = bmc_log_read(parser, &line);
    bool in_table = read_tables(parser, &line);
    bool names_device = devices_read(parser, &line);
    bool is_frame = traceback_read(parser, &line);
    bool is_message = messages_read(parser, &line, in_table);
    if (!is_frame && !messages_found_fault(parser, &line))
        progress_read(&parser->progress, &line);
    if (!is_from_bmc) { /* its clock is not that of the lines around it */
        boots_read(parser, &line);
        remember_context(parser, &line);
    }
    return in_table || names_device || is_frame || is_message;
}

bool parser_read_line(struct parser *parser, struct str raw, uint64_t number)
{
    static const char nuls[NUL_RUN_BYTES];
    struct line line = {.raw = raw, .at = LOG_TIME_UNKNOWN, .rank = parser->rank_of_source};
    line.at.source = parser->source;
    line.at.line = number;
    line.after_nuls = memchr(raw.ptr, '\0', raw.len) && memmem(raw.ptr, raw.len, nuls, sizeof nuls);

    AUTO(buf_free) struct buf message = {0};
    bool in_notebook = notebook_read(&parser->notebook, raw, &message);
    /* No key of a notebook may be skipped, even after a long list of numbers. */
    bool is_useful = in_notebook || (parser->notebook.is_notebook && str_starts(raw, " "));
    if (in_notebook) {
        parser->last_text_line = number;
    } else if (!journal_read(parser, &line, &message)) {
        is_useful |= read_text(parser, line);
        dcgm_json_read(&parser->dcgm, raw, &message);
    }

    /* One record may hold several lines, as the driver's longer messages do. */
    for (struct str rest = buf_str(&message); rest.len;) {
        line.raw = str_split(&rest, '\n');
        is_useful |= read_text(parser, line);
    }
    return is_useful;
}

void parser_finish(struct parser *parser)
{
    messages_finish(parser);
    progress_finish(parser);
    buf_free(&parser->cleaned);
}
