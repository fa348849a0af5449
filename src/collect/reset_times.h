/* When each GPU was last reset. The kernel log does not show it, so the Xid that led to a reset
 * would still count as a fault. */
#pragma once

#include "base/error.h"
#include "model/evidence.h"

/* It needs root, and lasts until the next boot. */
int reset_time_save(struct pci address, struct error *error);
void reset_times_collect(struct evidence *evidence);
