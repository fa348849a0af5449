/* The user's --on-finding or --on-end command. It is never waited for, and is killed if it takes
 * too long. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "model/report.h"

#define USER_COMMAND_MAX_RUNNING 8
#define USER_COMMAND_EXIT_WAIT_S 3.0 /* for the last user_command_reap(), before we exit */

/* Set `text`, and leave the rest zeroed. */
struct user_command {
    const char *text; /* for /bin/sh */
    struct {
        pid_t pid;
        double started_s;
    } running[USER_COMMAND_MAX_RUNNING];
};

/* Starts it with the report on its standard input, as masked JSON. Without a text it does
 * nothing. */
int user_command_start(struct user_command *command, struct report *report, struct error *error);
/* Reaps the commands that have exited, and waits for the others until they have run for `wait_s`.
 * Fails if one of them failed. */
int user_command_reap(struct user_command *command, double wait_s, struct error *error);
