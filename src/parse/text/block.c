#include "parse/text/block.h"

#include "parse/text/line.h"
#include "parse/text/terminal_codes.h"

#define LONGEST_COLOR_BYTES 32

static int read_more(struct block *block, struct stream *stream, struct error *error)
{
    while (BLOCK_BYTES - block->len >= KIB) {
        ssize_t got =
            stream_read(stream, block->bytes + block->len, BLOCK_BYTES - block->len, error);
        if (got <= 0)
            return (int)got;
        block->len += (size_t)got;
        block->ends_in_newline = block->bytes[block->len - 1] == '\n';
    }
    return 1;
}

/* Until an input shows a newline, its carriage returns are taken for its line ends. */
static void replace_lone_returns(struct block *block, size_t from)
{
    char *text = block->bytes + from;
    char *end = block->bytes + block->len;
    if (block->has_newlines || text >= end)
        return;
    block->has_newlines = memchr(text, '\n', (size_t)(end - text));
    if (block->has_newlines)
        return;
    while ((text = memchr(text, '\r', (size_t)(end - text))))
        *text = '\n';
    block->ends_in_newline = end[-1] == '\n';
}

/* A code may have been cut in two at `from`. */
static void remove_new_colors(struct block *block, size_t from)
{
    from -= MIN(from, LONGEST_COLOR_BYTES);
    char *text = block->bytes + from;
    block->len = from + remove_colors(text, block->len - from, '\033');
    if (block->escaped_color)
        block->len = from + remove_colors(text, block->len - from, block->escaped_color);
}

int block_refill(struct block *block, struct stream *stream, struct error *error)
{
    size_t kept = block->len - block->cursor;
    memmove(block->bytes, block->bytes + block->cursor, kept);
    block->start += block->cursor;
    block->cursor = 0;
    block->len = kept;
    int status = read_more(block, stream, error);
    replace_lone_returns(block, kept);
    remove_new_colors(block, kept);
    return status;
}

void block_detect_escaped_colors(struct block *block, size_t sample_bytes)
{
    block->escaped_color = escaped_color_start(str_take(block_unread(block), sample_bytes));
    remove_new_colors(block, block->cursor);
}

/* A carriage return ends a line too: each redraw of a progress bar is one. */
struct str block_peek_line(const struct block *block)
{
    struct str window = str_take(block_unread(block), LINE_PIECE_BYTES);
    struct str line = str_split(&window, '\n');
    return str_split(&line, '\r');
}

void block_consume_line(struct block *block, struct str line)
{
    if (line.len == LINE_PIECE_BYTES) {
        block->cursor += LINE_PIECE_BYTES - LINE_OVERLAP_BYTES;
        return;
    }
    block->cursor += line.len;
    for (int returns = 0; returns < 2 && str_starts(block_unread(block), "\r"); returns++)
        block->cursor++;
    if (str_starts(block_unread(block), "\n")) {
        block->cursor++;
        block->line++;
    }
}
