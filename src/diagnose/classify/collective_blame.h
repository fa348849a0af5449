/* Finds the ranks that keep the others of a job waiting, from their collective calls. */
#pragma once

#include "diagnose/classify/rank_set.h"
#include "model/collectives.h"

/* In order of precedence. */
enum blame_kind {
    BLAME_NONE,
    BLAME_OTHER_CALL,   /* the culprits made another call than the waiters */
    BLAME_OTHER_TENSOR, /* the same call, with another size or type */
    BLAME_ABSENT,       /* they are in no call, and never made the waiters' */
    BLAME_UNFINISHED,   /* they are in a call that other ranks have finished */
    BLAME_NO_DUMP,
    BLAME_STUCK, /* they are in a call that all its ranks have reached */
    BLAME_CYCLE, /* they wait, in another call, for those that wait for them */
};

struct blame {
    enum blame_kind kind;
    struct rank_set culprits, waiters;
    struct rank_set other_culprits; /* of the same kind, for which other ranks wait */
    const struct process_group *group;
    const struct call *awaited;
    const struct call *culprit_call; /* NULL if they are in none */
    bool is_doubtful;                /* dumps of a healthy job could look the same */
};

/* `has_failed`: other evidence shows that ranks hung or timed out. The result lives in `arena`. */
struct blame collective_blame(const struct collectives *collectives, bool has_failed,
                              struct arena *arena);
