#include "parse/text/clean_line.h"

#include <endian.h>

#include "base/utf8.h"
#include "parse/text/terminal_codes.h"

/* The text for an escape or an HTML entity, or NULL. */
static const char *unescape(struct str text, size_t *len)
{
    static const struct {
        const char *escaped, *plain;
    } escapes[] = {
        {"\\x0a", " "},  {"#012", " "},   {"&quot;", "\""},   {"&#39;", "'"},
        {"&#x27;", "'"}, {"&lt;", "<"},   {"&gt;", ">"},      {"&amp;", "&"},
        {"&nbsp;", " "}, {"&#160;", " "}, {"&#8230;", "..."}, {"&#8217;", "'"},
    };
    ARRAY_EACH(escape, escapes) {
        if (escape->escaped[0] == text.ptr[0] && str_starts(text, escape->escaped)) {
            *len = strlen(escape->escaped);
            return escape->plain;
        }
    }
    return NULL;
}

/* The ASCII to put in a character's place, or NULL to keep it. */
static const char *plain_form(uint32_t c)
{
    if (c == '\t' || c == '\n' || c == '\0' || c == 0xA0 || (c >= 0x2000 && c <= 0x200A) ||
        c == 0x202F || c == 0x3000)
        return " ";
    if (c == 0x2018 || c == 0x2019 || c == 0x201A)
        return "'";
    if (c == 0x201C || c == 0x201D || c == 0x201E)
        return "\"";
    if ((c >= 0x2010 && c <= 0x2014) || c == 0x2212)
        return "-";
    if (c == 0x2026)
        return "...";
    if (c == 0xB1) /* Discourse turns the "+-" of a table's corner into one sign */
        return "+-";
    if (c == 0x2502 || c == 0x2503)
        return "|";
    return utf8_is_unprintable(c) ? "" : NULL;
}

/* Cleans the one character or sequence that `text` starts with, and returns its length. */
static size_t clean_special(struct str text, struct str *cleaned)
{
    *cleaned = STR_EMPTY;
    if (text.ptr[0] == '\033')
        return 1 + terminal_sequence_len(str_skip(text, 1));
    size_t len = escaped_color_len(text);
    if (len)
        return len;

    const char *plain = unescape(text, &len);
    if (!plain) {
        uint32_t code_point;
        len = utf8_read(text, &code_point);
        plain = len ? plain_form(code_point) : UTF8_REPLACEMENT_TEXT;
    }
    *cleaned = plain ? str_of(plain) : str_take(text, len);
    return MAX(len, 1);
}

/* With no ESC before it, a bracket starts a colour code only if digits and ';' lead to an 'm'. */
static bool is_plain_bracket(struct str text, size_t at)
{
    if (text.ptr[at] != '[')
        return false;
    do
        at++;
    while (at < text.len && (is_digit(text.ptr[at]) || text.ptr[at] == ';'));
    return at == text.len || text.ptr[at] != 'm';
}

typedef signed char chunk __attribute__((vector_size(16)));

/* The index of the first byte of a chunk that may need cleaning, or the chunk's size. It also reads
 * the byte after the chunk. */
static size_t first_special(const char *text)
{
    chunk c, next;
    memcpy(&c, text, sizeof c);
    memcpy(&next, text + 1, sizeof next);
    /* Bytes that are not ASCII are negative. */
    chunk is_special = (c < ' ') | (c == 0x7F) | (c == '#') | (c == '&') | (c == '[') |
                       (c == '\\') | (c == '^') | ((c == ' ') & (next == ' '));
    uint64_t halves[2];
    memcpy(halves, &is_special, sizeof halves);
    if (halves[0])
        return (size_t)__builtin_ctzll(le64toh(halves[0])) / 8;
    return halves[1] ? 8 + (size_t)__builtin_ctzll(le64toh(halves[1])) / 8 : sizeof c;
}

/* The same for a text of any length. */
static size_t next_special(struct str text, size_t at)
{
    for (; at + sizeof(chunk) < text.len; at += sizeof(chunk)) {
        size_t found = first_special(text.ptr + at);
        if (found < sizeof(chunk))
            return at + found;
    }
    char rest[sizeof(chunk) + 1] = {0};
    memcpy(rest, text.ptr + at, text.len - at);
    return at + first_special(rest);
}

/* The length of the words and single spaces that `text` starts with, up to the last word's end. */
static size_t clean_start_len(struct str text)
{
    if (str_starts(text, " "))
        return 0;
    size_t len = next_special(text, 0);
    while (len < text.len && is_plain_bracket(text, len))
        len = next_special(text, len + 1);
    return len - (len && text.ptr[len - 1] == ' ');
}

/* Users mark an important line as **bold**. More than two stars come from the program. */
static struct str without_bold(struct str line)
{
    size_t mark = strlen("**");
    bool is_bold = line.len > 2 * mark && str_starts(line, "**") && str_ends(line, "**") &&
                   !is_one_of(line.ptr[mark], "* ");
    return is_bold ? str_skip(str_take(line, line.len - mark), mark) : line;
}

void clean_line(struct str raw, struct buf *out)
{
    size_t start = out->len;
    bool needs_space = false;
    for (raw = without_bold(raw); raw.len;) {
        size_t len = clean_start_len(raw);
        struct str cleaned = str_take(raw, MAX(len, 1));
        if (len == 0)
            len = raw.ptr[0] == ' ' ? 1 : clean_special(raw, &cleaned);
        raw = str_skip(raw, len);

        if (str_is(cleaned, " ")) {
            needs_space = out->len > start;
        } else if (cleaned.len) {
            if (needs_space)
                buf_putc(out, ' ');
            needs_space = false;
            buf_add(out, cleaned);
        }
    }
}
