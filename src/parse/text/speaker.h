/* Tells who wrote a message, and whether it reports an error or only mentions one. */
#pragma once

#include "parse/text/line.h"

/* A program that does not run jobs, such as sshd or Xorg. */
bool is_from_a_service(const struct line *line);
/* One whose complaints are known to be about itself. */
bool is_from_unrelated_service(const struct line *line);

/* For both, `start` is where the message starts in the line's body. A message is only mentioned in
 * source code, advice, a command, or the name of a test or a service. */
bool is_only_mentioned(const struct line *line, size_t start);
bool is_logged_as_warning(const struct line *line, size_t start);
