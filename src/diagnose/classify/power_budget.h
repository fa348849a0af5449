/* What the GPUs, with their spikes, and the rest of the machine need from the power supply. */
#pragma once

#include "model/evidence.h"

struct power_budget {
    double limits_w, spikes_w, rest_w;
    bool is_known, fits;
    bool lacks_a_limit;  /* of some GPU, so the true need is higher */
    const char *command; /* that caps the GPUs to fit, or by a quarter; NULL if no cap would do */
};

struct power_budget power_budget_of(const struct evidence *evidence, struct arena *arena);
/* The command that sets each GPU to that share of its present limit. */
const char *power_cap_command(const struct evidence *evidence, double share, struct arena *arena);
