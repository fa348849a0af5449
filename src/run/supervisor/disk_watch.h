/* Measures the space on the disks that a job writes to. It has a thread of its own, because a job
 * that hangs on its file server must still get its record saved. */
#pragma once

#include "model/job.h"

/* Adds the last measurement to `resources`, and starts the next. It never waits. */
void disk_watch_tick(double uptime_s, struct resource resources[RESOURCE_COUNT]);
