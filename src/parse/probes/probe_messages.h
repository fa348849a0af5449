/* The messages of the hook's probes: JSON objects, one on each line. */
#pragma once

#include "base/buf.h"
#include "model/evidence.h"
#include "parse/input/json_members.h"

/* Adds a message from `pid` to `lines`, in place of that process's last one of the same name. It is
 * ignored if it is malformed, or would take them past PROBE_MESSAGES_MAX_BYTES. Returns whether it
 * was added. */
bool probe_messages_add(struct buf *lines, struct str message, int pid);

/* Replaces `evidence->probes` with what the lines say. Unknown messages are ignored. */
void probe_messages_read(struct evidence *evidence, struct str lines);

/* For the reader of each message. They give a NULL text for what is missing, or of another type. */
const char *probe_text(struct probes *probes, const json_t *value);
struct code_place probe_place(struct probes *probes, const json_t *value);
