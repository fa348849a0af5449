/* What one message of the kernel says, for those that keep or follow the log without parsing it. */
#pragma once

#include "parse/text/prefilter.h"

/* Fills an empty prefilter for log_is_known(). */
void log_add_known_literals(struct prefilter *known);
/* Whether a signature that is not benign may match the message. */
bool log_is_known(const struct prefilter *known, struct str text);

/* Whether a message announces that the machine suspends or hibernates, or that it has resumed. */
bool log_says_sleep(struct str text);
bool log_says_wake(struct str text);
/* Whether it is the kernel's last message at a shutdown, or its first at a panic. */
bool log_says_shutdown(struct str text);
bool log_says_panic(struct str text);
/* Whether it reports a CPU that is stuck in the kernel. */
bool log_says_lockup(struct str text);
/* Whether it must not be stored, because it may hold a secret. */
bool log_is_sensitive(struct str text);
