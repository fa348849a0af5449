/* The part of an input that is in memory, and a cursor that moves through its lines. */
#pragma once

#include "parse/input/stream.h"

#define BLOCK_BYTES (384 * KIB)

/* Set `bytes` and `line`, and zero the rest. */
struct block {
    char *bytes; /* has room for BLOCK_BYTES; the caller owns it */
    size_t len, cursor;
    uint64_t start;     /* of the block, within the input */
    uint64_t line;      /* the one that the cursor is in */
    char escaped_color; /* see escaped_color_start() */
    bool has_newlines;
    bool ends_in_newline; /* the last byte read was a newline */
};

/* Drops what is before the cursor, fills the block, and removes colour codes, which could hide a
 * literal from the prefilter. Returns 1 if more may follow, 0 at the end, and -1 on failure. */
int block_refill(struct block *block, struct stream *stream, struct error *error);
/* If the first `sample_bytes` have colour codes whose ESC is spelled out or lost, those are removed
 * too, from now on. */
void block_detect_escaped_colors(struct block *block, size_t sample_bytes);

static inline struct str block_unread(const struct block *block)
{
    return (struct str){block->bytes + block->cursor, block->len - block->cursor};
}

/* The line at the cursor, or a piece of it if it is very long. */
struct str block_peek_line(const struct block *block);
/* Moves the cursor past the result of block_peek_line(). */
void block_consume_line(struct block *block, struct str line);
