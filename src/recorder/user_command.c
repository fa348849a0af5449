#include "recorder/user_command.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "os/program.h"
#include "os/spawn.h"
#include "os/sysroot.h"
#include "os/this_host.h"
#include "render/render.h"

#define TIMEOUT_S 60

static int start_command(struct user_command *command, struct str input, struct error *error)
{
    size_t slot = 0;
    while (slot < USER_COMMAND_MAX_RUNNING && command->running[slot].pid)
        slot++;
    if (slot == USER_COMMAND_MAX_RUNNING)
        return fail(error, "%d earlier commands are still running", USER_COMMAND_MAX_RUNNING);

    struct spawn_options options = {
        .kind = SPAWN_USER_COMMAND,
        .path = "/bin/sh",
        .argv = ARGV("sh", "-c", command->text),
        .input = input,
    };
    pid_t pid = spawn_start(&options, error);
    if (pid < 0)
        return -1;
    command->running[slot].pid = pid;
    command->running[slot].started_s = clock_monotonic_s();
    return 0;
}

int user_command_start(struct user_command *command, struct report *report, struct error *error)
{
    if (!command->text)
        return 0;
    AUTO(buf_free) struct buf json = {0};
    host_add_own_names(report);
    render_masked_json(report, &json);
    return start_command(command, buf_str(&json), error);
}

int user_command_reap(struct user_command *command, double wait_s, struct error *error)
{
    int result = 0;
    ARRAY_EACH(child, command->running) {
        int status = 0;
        bool is_late = clock_monotonic_s() - child->started_s > TIMEOUT_S;
        if (child->pid && spawn_wait(child->pid, child->started_s + wait_s, &status))
            child->pid = 0;
        else if (child->pid && is_late)
            kill(-child->pid, SIGKILL);

        if (WIFSIGNALED(status))
            result = is_late ? fail(error, "it was killed after %d s", TIMEOUT_S)
                             : fail(error, "%s", strsignal(WTERMSIG(status)));
        else if (WEXITSTATUS(status))
            result = fail(error, "it exited with %d", WEXITSTATUS(status));
    }
    return result;
}
