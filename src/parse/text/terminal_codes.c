#include "parse/text/terminal_codes.h"

#include <stdio.h>

#define MAX_TITLE_BYTES 512

/* What becomes of an ESC in a paste. */
static const char *const escapes[] = {"^[", "\\033", "\\x1b", "\\u001b", "#033", "\uFFFD", ""};

size_t terminal_sequence_len(struct str rest)
{
    size_t len = 1;
    if (str_starts(rest, "[")) {
        while (len < rest.len && rest.ptr[len] >= '0' && rest.ptr[len] <= '?')
            len++;
        return len + 1;
    }
    if (str_starts(rest, "]")) { /* a window title or a link; plain text if it has no end */
        while (len < MIN(rest.len, MAX_TITLE_BYTES) && !is_one_of(rest.ptr[len], "\a\033"))
            len++;
        if (len == MIN(rest.len, MAX_TITLE_BYTES))
            return 1;
        return rest.ptr[len] == '\a' ? len + 1 : len + 2;
    }
    if (rest.len && is_one_of(rest.ptr[0], "()"))
        return 2;
    return rest.len && is_one_of(rest.ptr[0], "78=>") ? 1 : 0;
}

size_t escaped_color_len(struct str text)
{
    ARRAY_EACH(escape, escapes) {
        if (**escape && **escape != text.ptr[0])
            continue;
        size_t len = strlen(*escape);
        if (!str_starts(text, *escape) || !str_starts(str_skip(text, len), "["))
            continue;
        size_t digits_start = ++len;
        while (len < text.len && (is_digit(text.ptr[len]) || text.ptr[len] == ';'))
            len++;
        /* With no trace of the ESC, "[5m]" and "[2ms" are more likely durations. */
        bool is_duration =
            !**escape &&
            (len == digits_start || (len + 1 < text.len && is_one_of(text.ptr[len + 1], "]s")));
        if (len < text.len && text.ptr[len] == 'm' && !is_duration)
            return len + 1;
    }
    return 0;
}

/* The length of the colour code that `text` starts with, in any spelling, or 0. */
static size_t color_len(struct str text)
{
    if (!str_starts(text, "\033["))
        return escaped_color_len(text);
    size_t len = 1 + terminal_sequence_len(str_skip(text, 1));
    return len <= text.len && is_one_of(text.ptr[len - 1], "mK") ? len : 0;
}

size_t remove_colors(char *text, size_t len, char first)
{
    char *end = text + len;
    char *out = text;
    char *kept = text;
    for (char *at = text; (at = memchr(at, first, (size_t)(end - at)));) {
        size_t code_len = color_len((struct str){at, (size_t)(end - at)});
        if (code_len) {
            out = (char *)memmove(out, kept, (size_t)(at - kept)) + (at - kept);
            kept = at + code_len;
        }
        at += MAX(code_len, 1);
    }
    if (out != kept)
        memmove(out, kept, (size_t)(end - kept));
    return len - (size_t)(kept - out);
}

char escaped_color_start(struct str text)
{
    ARRAY_EACH(escape, escapes) {
        char start[16];
        snprintf(start, sizeof start, "%s%s", *escape, **escape ? "[" : "[0m");
        if (str_has(text, start))
            return start[0];
    }
    return '\0';
}
