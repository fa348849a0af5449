#include "cli/cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/utf8.h"
#include "os/this_host.h"
#include "render/render.h"

#define MIN_COLUMNS 50
#define MAX_COLUMNS 100

void cli_print_error(const char *format, ...)
{
    char message[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    AUTO(buf_free) struct buf line = {0};
    utf8_add_printable(&line, str_of(message));
    fprintf(stderr, "gpuwhy: %.*s\n", STR_ARG(buf_str(&line)));
}

enum exit_status cli_reject(const char *message)
{
    cli_print_error("%s", message);
    return EXIT_ERROR;
}

enum exit_status cli_fail(const struct error *error)
{
    return cli_reject(error->text);
}

enum exit_status cli_print(struct str text)
{
    if (fwrite(text.ptr, 1, text.len, stdout) == text.len && fflush(stdout) == 0)
        return EXIT_NO_FAULT;
    if (errno != EPIPE) /* a closed pipe, as after `| head`, needs no message */
        cli_print_error("cannot write the output: %s", strerror(errno));
    return EXIT_ERROR;
}

static bool locale_has_utf8(void)
{
    static const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    ARRAY_EACH(name, names) {
        const char *locale = getenv(*name);
        if (locale && locale[0])
            return strcasestr(locale, "UTF-8") || strcasestr(locale, "utf8");
    }
    return false;
}

struct text_style cli_style(int fd)
{
    struct text_style style = {.columns = MAX_COLUMNS, .has_utf8 = locale_has_utf8()};
    if (!isatty(fd))
        return style;
    const char *no_color = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    style.color = !(no_color && no_color[0]) && !(terminal && strcmp(terminal, "dumb") == 0);
    struct winsize size;
    if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col)
        style.columns = MAX(MIN_COLUMNS, MIN(size.ws_col, MAX_COLUMNS));
    return style;
}

void cli_render(struct report *report, enum format format, struct text_style style, struct buf *out)
{
    if (format == FORMAT_JSON) {
        render_json(report, out);
    } else if (format == FORMAT_MARKDOWN || format == FORMAT_HTML) {
        host_add_own_names(report);
        (format == FORMAT_HTML ? render_html : render_markdown)(report, out);
    } else {
        render_text(report, style, out);
    }
}
