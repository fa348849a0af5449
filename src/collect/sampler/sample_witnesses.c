/* Records what the machine's own witnesses say of the boot before. The watchdog says it only during
 * this boot, and only root may ask the BMC, so without this neither could be read later. */
#include "collect/host/bmc.h"
#include "collect/host/watchdog.h"
#include "collect/sampler/sampler_internal.h"

/* Their drivers may load after the recorder has started. */
#define EARLY_S 300.0
#define EARLY_EVERY_S 10.0

void witnesses_sample(struct sampler *sampler)
{
    struct restartable_helper *bmc = &sampler->bmc;
    bool is_early =
        sampler->now.uptime_s < EARLY_S && sampler->monotonic_s >= sampler->witnesses_due_s;
    if (!sampler->options.is_low_rate && (sampler->is_repeating || is_early)) {
        sampler->witnesses_due_s = sampler->monotonic_s + EARLY_EVERY_S;
        watchdogs_send(sampler->sink, sampler->now);
        if (!isinf(bmc->due_s) && bmc_is_readable() && restartable_start(sampler, bmc, HELPER_BMC))
            bmc->due_s = INFINITY;
    }
    for (struct entry entry = {.at = sampler->now}; restartable_next(bmc, &entry.record);)
        if (entry.record.type == ENTRY_BMC_EVENT || entry.record.type == ENTRY_BMC_POWER)
            sink_give(sampler->sink, &entry);
    restartable_release_if_ended(bmc);
}
