/* Whether a job that failed should be started again. It does no I/O. */
#pragma once

#include "run/relay/relay_shared.h"

/* The counts are since the last progress, which is a newer whole checkpoint. It starts zeroed. */
struct retry_counts {
    int retries; /* in all */
    int failures, chance_failures;
};

struct retry_decision {
    bool retries;
    bool needs_healthy_gpu;
    const char *why; /* a few words */
};

/* Why no checkpoint could make another attempt worthwhile; or NULL. */
const char *retry_refusal(const struct retry_counts *counts, int max_retries,
                          const struct attempt_end *end);
/* For a failure with no such refusal. Also counts it. */
struct retry_decision retry_decide(struct retry_counts *counts, const struct attempt_end *end,
                                   bool has_progressed);
/* It doubles with each failure since the last progress. */
double retry_delay_s(const struct retry_counts *counts);
