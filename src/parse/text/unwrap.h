/* Rejoins lines that a terminal, a mail program or a table wrapped at a fixed width. */
#pragma once

#include "base/buf.h"

struct wrapping {
    size_t width;   /* in characters; 0 if the text is not wrapped */
    bool mid_word;  /* a terminal breaks inside words; an editor breaks at spaces */
    size_t longest; /* the bytes of the longest line so far; SIZE_MAX if no terminal is that wide */
};

/* Takes the first line from `rest`, and returns it without its LF or CRLF. */
struct str split_line(struct str *rest);

/* Estimates the width from the start of an input. */
struct wrapping wrapping_detect(struct str head);

/* A log of short lines shows its width only when a long one comes. Call it for each line that is
 * longer than `longest`, with `text` starting at that line. */
void wrapping_revise(struct wrapping *wrapping, struct str text);

/* Whether `next` is the rest of `line`. */
bool wrapping_continues(struct wrapping wrapping, struct str line, struct str next);

/* Adds `next` to `joined`, which ends with `line`. */
void wrapping_join(struct wrapping wrapping, struct str line, struct str next, struct buf *joined);

/* If `next` only continues the text in the second and last cell of the row `joined`, as in dcgmi's
 * tables, adds it to that cell. `line` is the last line that went into the row. */
bool wrapping_join_cell(struct str line, struct str next, struct buf *joined);
