/* Sends notifications in the background, and says which ones were not delivered. Without a target
 * it does nothing. */
#pragma once

#include <sys/types.h>

#include "notify/target.h"

#define NOTIFIER_MAX_SENDING 8

/* Set the first four members, and leave the rest zeroed. Release it with notifier_finish(). */
struct notifier {
    struct notify_target target;
    void (*say)(void *context, const char *line);
    void (*on_delivered)(void *context, enum notify_event event); /* may be NULL */
    void *context;
    struct delivery {
        pid_t pid; /* 0 in a free slot */
        enum notify_event event;
        int reasons_fd;
        struct error last_failure;
    } deliveries[NOTIFIER_MAX_SENDING];
};

/* Whether a finding is worth a notification of its own. */
bool finding_is_worth_notifying(const struct finding *finding);
/* Never waits. It calls host_add_own_names() on the report. */
void notifier_send(struct notifier *notifier, enum notify_event event, struct report *report);
/* The same, for one line about another machine. */
void notifier_send_silence(struct notifier *notifier, const char *host, const char *headline);
/* Call it every second. Never waits. */
void notifier_poll(struct notifier *notifier);
/* Waits until the deadline at most. What is not delivered by then is still tried after we exit. */
void notifier_finish(struct notifier *notifier, double deadline_s);
