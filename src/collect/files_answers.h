/* The files helper reads the user's own directories. So a capture has none of those files, but only
 * what the helper concluded: a line for each record, with tabs between its values. */
#pragma once

#include "base/buf.h"
#include "model/record.h"

#define FILES_ANSWERS_INPUT "disks-and-python"
#define STUCK_FILE_INPUT "stuck-file" /* the path at which it blocked */

/* Ignores a record of a type that this helper does not send. */
void files_answers_add(struct buf *lines, const struct record *record);
/* Takes the next line that it knows off `lines`. False at their end. */
bool files_answers_next(struct str *lines, struct record *record);
