/* Finds the codes that programs write to control a terminal, such as colours. */
#pragma once

#include "base/str.h"

/* The length of a sequence, given what follows its ESC. It may be past the end of `rest`. */
size_t terminal_sequence_len(struct str rest);
/* The length of a colour code whose ESC was escaped or lost in a paste, or 0. `text` must not be
 * empty. */
size_t escaped_color_len(struct str text);

/* Removes, in place, the colour codes that start with the byte `first`. Returns the new length. */
size_t remove_colors(char *text, size_t len, char first);
/* The first byte of a colour code whose ESC is spelled out or lost, as in "^[[31m"; NUL if none.
 */
char escaped_color_start(struct str text);
