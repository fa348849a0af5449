/* Reads a Jupyter notebook. What its cells printed is a log; their source only mentions errors. */

#include <jansson.h>

#include "parse/formats/parser.h"

/* The length of the JSON string that `text` starts with, quotes included; all of `text` if the
 * string has no end. */
static size_t string_len(struct str text)
{
    size_t len = 1;
    while (len < text.len && text.ptr[len] != '"')
        len += text.ptr[len] == '\\' ? 2 : 1;
    return MIN(len + 1, text.len);
}

static void add_decoded(struct str string, struct buf *out)
{
    json_auto_t *decoded = json_loadb(string.ptr, string.len, JSON_DECODE_ANY, NULL);
    buf_add(out, json_is_string(decoded) ? str_of(json_string_value(decoded)) : string);
    if (!str_ends(buf_str(out), "\n"))
        buf_putc(out, '\n');
}

static bool starts_as_a_notebook(struct notebook_reader *reader, struct str raw)
{
    static struct pattern key = {
        .source = "\"cells\": *\\[ *(?:\\{|$)|\"cell_type\": *\"(?:code|markdown|raw)\""};
    raw = str_trim(raw);
    if (!str_starts(raw, "\"") && !str_starts(raw, "{"))
        return false;
    reader->is_notebook = reader->is_notebook || pattern_in(&key, raw);
    return reader->is_notebook;
}

/* Takes the next string from `rest`, or returns an empty one. For a string that the last piece left
 * open, the first byte stands in for the quote. */
static struct str take_string(struct notebook_reader *reader, struct str *rest)
{
    const char *quote = reader->in_string ? rest->ptr : memchr(rest->ptr, '"', rest->len);
    reader->in_string = false;
    if (!quote)
        return STR_EMPTY;
    *rest = str_skip(*rest, (size_t)(quote - rest->ptr));
    struct str string = str_take(*rest, string_len(*rest));
    *rest = str_skip(*rest, string.len);
    return string;
}

bool notebook_read(struct notebook_reader *reader, struct str raw, struct buf *output)
{
    if (!reader->was_cut && !starts_as_a_notebook(reader, raw))
        return false;
    struct str rest = str_skip(raw, reader->was_cut ? reader->read_bytes : 0);
    reader->was_cut = raw.len == LINE_PIECE_BYTES;
    reader->read_bytes = LINE_OVERLAP_BYTES;

    for (struct str string; (string = take_string(reader, &rest)).len;) {
        bool is_cut = reader->was_cut && !rest.len;
        if (is_cut && string.len <= LINE_OVERLAP_BYTES) {
            reader->read_bytes -= string.len; /* the next piece has all of it */
            break;
        }
        if (str_starts(rest, ":"))
            reader->in_source = str_is(string, "\"source\"");
        else if (!reader->in_source)
            add_decoded(string, output);
        if (is_cut) {
            reader->in_string = true;
            reader->read_bytes--;
            break;
        }
    }
    return true;
}
