/* Starts child processes.
 *
 * A child gets no descriptor but those named here. Unless it is this program, it runs with the
 * environment that environment_clear() leaves. If exec fails, it exits with 127. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/str.h"

#define SPAWN_SELF "/proc/self/exe"
#define SPAWN_FD_COUNT 4

enum spawn_kind {
    /* It dies with its parent, and ignores the signals that a terminal sends to both. */
    SPAWN_HELPER,
    /* It inherits ignored and blocked signals, and prints its messages in English. */
    SPAWN_TOOL,
    /* A user's command. It has its own process group, default signal actions and OOM score, and
     * the parent's standard output and error. */
    SPAWN_USER_COMMAND,
};

struct spawn_options {
    enum spawn_kind kind;
    const char *path;
    const char *const *argv;
    /* All of it is in the pipe before the child starts. So the child never acts on a part, and
     * cannot block the parent by not reading. */
    struct str input;
    int input_fd; /* if not 0, the child's standard input in place of that */
    /* Where one is not NULL, the child's descriptor of that number writes to a pipe, and the read
     * end is stored there on success. The other standard streams are /dev/null. */
    int *outputs[SPAWN_FD_COUNT];
};

/* Returns the child's pid, or -1. */
pid_t spawn_start(const struct spawn_options *options, struct error *error);

/* Reaps the child. Returns false if it still runs at the deadline; 0 means not to wait at all.
 * `status` may be NULL. */
bool spawn_wait(pid_t pid, double deadline_s, int *status);
/* A status from waitpid() as a shell gives it: the exit code, or 128 plus the signal. */
int shell_status(int wait_status);
