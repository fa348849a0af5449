/* A run as the entries of its record. docs/black-box.md describes them. */
#pragma once

#include "base/buf.h"
#include "model/job.h"

void run_encode(const struct run *run, struct buf *out);
/* The run's texts live in `arena`. Damaged entries are skipped. False if there is no ENTRY_RUN. */
bool run_decode(struct str bytes, struct arena *arena, struct run *run);
