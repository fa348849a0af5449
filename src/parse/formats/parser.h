/* The state of one input while its lines pass through the readers. Internal to parse/.
 *
 * Each parsed line goes to every reader, so formats can alternate freely. A reader returns true for
 * a line that it recognises, and the scanner then keeps parsing. A reader's triggers are the
 * literals that make the scanner start parsing in the middle of a long log. */
#pragma once

#include "base/buf.h"
#include "model/evidence.h"
#include "parse/formats/nvidia_smi_fields.h"
#include "parse/formats/rank_clocks.h"
#include "parse/text/job_progress.h"
#include "parse/text/prefilter.h"

struct parser;

/* bmc_log.c */
struct bmc_reader {
    struct log_time host, bmc; /* the two clocks at one moment; line 0 if not seen */
    bool is_corrected;
};

/* Sets the time of a line of a BMC's event log. */
bool bmc_log_read(struct parser *parser, struct line *line);

/* boot_boundaries.c */
struct last_line {
    struct log_time at; /* line 0 if there is none */
    char text[200];
};

struct boot_reader {
    unsigned number; /* of the current boot; 0 until something needs one */
    const char *host;
    char id[40];
    bool saw_banner;
    bool saw_separator;
    bool began_without_banner;
    bool saw_services;            /* more than the kernel writes to this log */
    int64_t forward_steps;        /* minus backward steps: negative if the log is newest first */
    struct log_time shutdown;     /* the latest shutdown message; line 0 if there is none */
    struct log_time service_stop; /* the same for a service that has not started again */
    uint64_t nul_line;
    struct last_line latest;
    struct last_line before_jump; /* before the last clock jump, which suggests a reboot */
};

/* Call it for each line, after its messages have been read. */
void boots_read(struct parser *parser, const struct line *line);
void boots_note_signature(struct parser *parser, const struct line *line,
                          const struct signature *signature);
void boots_note_id(struct parser *parser, const struct line *line, struct str id);
/* Call it when lines were skipped. */
void boots_note_skip(struct boot_reader *boots);
/* The last line that was read is known to be the last of its boot. */
void boots_note_end(struct parser *parser);

/* The boot that `line` belongs to, or 0. */
unsigned boots_number(const struct boot_reader *boots, const struct line *line);

/* dcgm_json.c */
struct dcgm_reader {
    int depth;     /* of braces, from wherever reading began */
    char test[48]; /* empty until its name has been read */
    int test_depth, result_depth;
    bool has_gpu, has_failed, result_is_over;
    int gpu;
};

/* Adds a line to `results` for each failed result that `raw` completes. */
void dcgm_json_read(struct dcgm_reader *reader, struct str raw, struct buf *results);

/* gpu_burn.c */
bool gpu_burn_read(struct parser *parser, const struct line *line);

/* gpustat.c */
struct gpustat_reader {
    struct log_time heading; /* the time above the rows; line 0 if there is none */
};

bool gpustat_read(struct parser *parser, const struct line *line);

/* known_messages.c */
struct message_reader {
    struct log_event pending; /* held back while later lines may refine it; no signature if none */
    uint64_t window_end;      /* the last line that may refine it */
};

/* `in_table` means that a table reader recognised the line, so "Error" in it is ignored.
 * Marks the line as the kernel's if its message is. */
bool messages_read(struct parser *parser, struct line *line, bool in_table);
/* Whether the line that was just read reports a fault. */
bool messages_found_fault(const struct parser *parser, const struct line *line);
void messages_finish(struct parser *parser);

/* later_progress.c */
#define ADVANCES_OF_PROGRESS 3
#define KEPT_ADVANCES 96

/* A line on which the job's step or epoch rose. */
struct advance {
    struct log_time at;
    bool has_finite_loss;
};

/* A count of steps or epochs, since it last fell. */
struct rise {
    bool is_known;
    double from, to;
};

struct progress_reader {
    struct rise trained_steps, trained_epochs; /* in the lines that have a loss */
    uint64_t last_loss_line;
    unsigned wanted; /* advances; lines are searched only until the last error has enough */
    double epoch, step;
    size_t count;
    struct advance advances[KEPT_ADVANCES]; /* the newest */
};

/* Also gives the event the value "trained_to", if the job had trained for long just before it. */
void progress_note_error(struct progress_reader *reader, const struct line *line,
                         struct log_event *event);
void progress_read(struct progress_reader *reader, const struct line *line);
/* Sets `later_progress` and `lines_after` in the events of this input. */
void progress_finish(struct parser *parser);

/* message_events.c */
void message_make_event(struct parser *parser, const struct line *line,
                        const struct signature *signature, const struct match *match,
                        struct log_event *event);
/* For a later line that refines the event. */
void message_add_captures(struct parser *parser, struct log_event *event,
                          const struct match *match);
void message_quote(struct quote *quote, const struct line *line, const struct match *match);

/* notebook.c */
struct notebook_reader {
    bool is_notebook, in_source;
    bool was_cut;      /* the last line was a piece of a longer one */
    bool in_string;    /* and it ended in a string that is longer than the overlap */
    size_t read_bytes; /* of the next piece, which overlaps it */
};

/* Returns whether `raw` is a line of a notebook, and then adds the output in it to `output`. */
bool notebook_read(struct notebook_reader *reader, struct str raw, struct buf *output);

/* nvidia_smi_csv.c */
#define CSV_MAX_COLUMNS 128

struct smi_csv_reader {
    const struct smi_field *columns[CSV_MAX_COLUMNS]; /* NULL for an unused column */
    size_t column_count;                              /* 0 until they are known */
    size_t time_column;                               /* CSV_MAX_COLUMNS if there is none */
    char separator;
    bool names_gpus;
    int unnamed_gpu; /* the index to assume if rows do not identify their GPU */
    double last_time_s, midnight_s;
    uint64_t latest_line;
};

bool smi_csv_read(struct parser *parser, const struct line *line);

/* nvidia_smi_query.c */
struct smi_query_reader {
    struct gpu *gpu;
    /* Pasting loses indentation, so a field belongs to the last heading above it. */
    char section[96];
    const char *ecc_scope; /* "volatile" or "aggregate", which have headings of their own below */
    struct holder holder;  /* the process being described */
    uint64_t latest_line;
};

bool smi_query_read(struct parser *parser, const struct line *line);

/* nvidia_smi_table.c */
struct smi_table_reader {
    struct gpu *gpus[EVIDENCE_MAX_GPUS]; /* those of the current table */
    size_t gpu_count;
    struct gpu *awaiting_readings; /* its first row has been read */
    bool in_processes, saw_process;
    bool hides_processes; /* Windows and WSL */
    uint64_t latest_line;
};

bool smi_table_read(struct parser *parser, const struct line *line);

/* nvlink_status.c */
struct nvlink_reader {
    struct gpu_id id; /* the GPU whose links follow */
    char name[64];
    int links_up;
    uint64_t latest_line; /* 0 if no links are expected */
};

bool nvlinks_read(struct parser *parser, const struct line *line);

/* pci_devices.c */
struct device_reader {
    struct device *listed; /* the device of the current lspci entry */
    uint64_t listed_line;
};

bool devices_read(struct parser *parser, const struct line *line);

/* python_traceback.c */
/* Ranks write to one log at once, so their frames interleave. */
#define TRACEBACKS_AT_ONCE 16

struct traceback {
    int rank;
    uint64_t latest_line;                   /* 0 if this slot is unused */
    char script[160];                       /* the user's outermost frame */
    char file[160], line[12], function[64]; /* the innermost one */
    uint64_t frame_line;
    bool awaits_first_frame;
    enum manner manner;
    char package[40]; /* of the innermost frame; empty if that is the user's */
    char caller[40];  /* the package before that one */
    const struct signature
        *gpu_error; /* for an exception from that frame, if it is in a GPU library */
};

struct traceback_reader {
    struct traceback slots[TRACEBACKS_AT_ONCE];
};

/* True for a traceback's heading and its frames. */
bool traceback_read(struct parser *parser, const struct line *line);

/* Whether `line` could be the exception that ends a traceback. */
bool traceback_is_open(const struct traceback_reader *reader, const struct line *line);

/* Adds the manner and the user's frame to an event from the end of a traceback. */
void traceback_annotate(const struct traceback_reader *reader, const struct line *line,
                        struct log_event *event);

/* vmstat.c */
struct vmstat_reader {
    uint64_t latest_line;    /* 0 before its heading */
    unsigned thrashing_rows; /* consecutive */
};

bool vmstat_read(struct parser *parser, const struct line *line);

struct parser {
    struct evidence *evidence;
    const struct prefilter *prefilter;
    struct rank_clocks *clocks;
    const char *source;
    int rank_of_source;
    const char *sole_host; /* while all the lines that name a host agree */
    bool has_several_hosts;
    struct log_time job_clock; /* the latest time that was not the kernel's */
    uint64_t last_text_line;   /* 0 while all lines are blank */
    struct buf cleaned;

    struct bmc_reader bmc;
    struct boot_reader boots;
    struct device_reader devices;
    struct gpustat_reader gpustat;
    struct message_reader messages;
    struct notebook_reader notebook;
    struct dcgm_reader dcgm;
    struct nvlink_reader nvlinks;
    struct progress_reader progress;
    struct smi_csv_reader csv;
    struct smi_query_reader query;
    struct smi_table_reader table;
    struct traceback_reader traceback;
    struct vmstat_reader vmstat;
};

/* Adds the literals of all signatures. */
void parser_add_literals(struct prefilter *prefilter);
/* Adds the literals around which the middle of a long log must be parsed. */
void parser_add_triggers(struct prefilter *prefilter);

void parser_start(struct parser *parser, const char *source);
/* Returns whether any reader recognised the line. */
bool parser_read_line(struct parser *parser, struct str raw, uint64_t number);
void parser_finish(struct parser *parser);

/* When and where `line` was written, filled in from the lines before it. */
struct log_time parser_log_time(const struct parser *parser, const struct line *line,
                                enum origin origin);
/* Sets the readings that a table's row has captured. Returns how many of them are "ERR!". */
int parser_set_readings(struct gpu *gpu, const struct match *row);
