/* Removes the changes that terminals, forums and editors make to a line. */
#pragma once

#include "base/buf.h"

/* Adds `raw` to `out` as valid, printable UTF-8 with single spaces and none at either end.
 * Colour codes, control bytes and Markdown's bold are removed; typographic quotes, dashes, box
 * lines and HTML entities become the ASCII that the program wrote. */
void clean_line(struct str raw, struct buf *out);
