/* A short message to the user's phone or chat, before it is put in a service's format. */
#pragma once

#include "model/report.h"

enum notify_service {
    SERVICE_WEBHOOK,
    SERVICE_NTFY,
    SERVICE_SLACK,
    SERVICE_DISCORD,
};

enum notify_event {
    NOTIFY_END,     /* of the report's run */
    NOTIFY_HANG,    /* of the report's run */
    NOTIFY_FINDING, /* a fault or a serious warning */
    NOTIFY_CRASH,   /* the previous boot stopped abruptly */
    NOTIFY_SILENCE, /* a witness no longer hears another machine */
};

/* It owns nothing. */
struct notification {
    enum notify_event event;
    const char *host;
    const struct report *report; /* only its first finding is sent, and it may have none */
    const char *headline;        /* for NOTIFY_SILENCE; it is not masked */
};
