/* What the commands share: exit statuses, messages, and showing a report. */
#pragma once

#include "base/error.h"
#include "model/report.h"
#include "render/render.h"

enum exit_status {
    EXIT_NO_FAULT = 0,
    EXIT_FAULT = 1,
    EXIT_ERROR = 2, /* bad usage, or the work could not be done */
};

enum format {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_MARKDOWN,
    FORMAT_HTML,
    FORMAT_CSV,
    FORMAT_PYTHON,
};

/* Prints one line on standard error, with unprintable characters replaced. */
void cli_print_error(const char *format, ...) PRINTF_LIKE(1);

/* Both print an error, and return EXIT_ERROR. */
enum exit_status cli_reject(const char *message);
enum exit_status cli_fail(const struct error *error);

struct text_style cli_style(int fd);

/* Writes to standard output, and returns EXIT_ERROR if that fails. */
enum exit_status cli_print(struct str text);
void cli_render(struct report *report, enum format format, struct text_style style,
                struct buf *out);
