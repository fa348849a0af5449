/* Judges a notebook's kernel as a job that has failed, with what the machine shows now. Both
 * functions add text for the user to `out`, or nothing. */
#pragma once

#include "base/buf.h"
#include "run/notebook/kernel_record.h"

/* An ordinary mistake gets no verdict, and the machine is not read for it. */
void verdict_on_cell(int pid, double duration_s, struct str traceback, struct buf *out);

struct kernel_death {
    int pid;
    int status;          /* as a shell gives it */
    double oom_kills;    /* how many Linux counted as it died; NAN if not known */
    double free_ram_mib; /* when last seen, if it was then running out; or NAN */
    struct kernel_record record;
};

void verdict_on_death(const struct kernel_death *death, struct buf *out);
