/* The URL of --notify, which is a secret: it is taken out of what ps and our children can see. */
#pragma once

#include "cli/settings.h"
#include "notify/notifier.h"

/* For the flag and the config file. It overwrites `text`, which must be writable. */
int notify_setting_store(const char *text, struct error *error);
/* The target from the flag, or else from GPUWHY_NOTIFY, or else from a config file. It removes
 * that variable, so call it once, before starting any child. A bad value is printed as an error,
 * and then nothing is sent. */
struct notify_target notify_setting_take(struct settings *settings);
/* A notifier for that target, which prints its failures as errors. */
struct notifier notify_setting_notifier(struct notify_target target);
