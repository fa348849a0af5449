/* Decides when a job counts as hung: it has made no progress for --hang-after (job_activity.h),
 * and it is not waiting for a normal reason (normal_waits.h). */
#pragma once

#include "run/job/job_activity.h"
#include "run/job/stacks.h"

struct supervisor;

enum hang_state {
    HANG_WATCHING,
    HANG_CHECKING_STACKS, /* they decide whether the job is only waiting for work */
    HANG_READING_STACKS,  /* the job is hung, and they are for the report */
    HANG_ASKING_RANKS,    /* one has failed in a collective call, and the others may be to blame */
    HANG_KILL_DUE,        /* on the next tick, after the report */
};

struct hang_detector {
    enum hang_state state;
    double checked_s, progress_s; /* by the monotonic clock */
    uint64_t checked_bytes;       /* of the job's output */
    enum job_activity activity;
    struct stacks stacks;
    bool has_seen_training, has_reported_proxy, has_asked_ranks;
};

/* Call it every second. A hang is stored in the supervisor's run, where the rules find it. */
void hang_detect_tick(struct supervisor *supervisor);
/* A rank has failed in a collective call. Asks the others where they are, before they are ended. */
void hang_detect_ask_ranks(struct supervisor *supervisor);
/* After the job's exit, stores the answers that have come. */
void hang_detect_finish(struct supervisor *supervisor);
