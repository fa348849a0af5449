#include "os/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/environment.h"
#include "os/fd.h"
#include "os/own_memory.h"

#define POLL_INTERVAL_S 0.005

/* The ends of the pipes, by the child's descriptor number; -1 where there is none. */
struct pipes {
    int parent[SPAWN_FD_COUNT], child[SPAWN_FD_COUNT];
};

static void pipes_close(struct pipes *pipes)
{
    for (int fd = 0; fd < SPAWN_FD_COUNT; fd++) {
        close_fd(&pipes->parent[fd]);
        close_fd(&pipes->child[fd]);
    }
}

static bool fill_pipe(int fd, struct str input)
{
    if (input.len > (size_t)fcntl(fd, F_GETPIPE_SZ) && fcntl(fd, F_SETPIPE_SZ, (int)input.len) < 0)
        return false;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    return write(fd, input.ptr, input.len) == (ssize_t)input.len;
}

static bool pipes_open(struct pipes *pipes, const struct spawn_options *options)
{
    for (int fd = 0; fd < SPAWN_FD_COUNT; fd++) {
        bool is_input = fd == STDIN_FILENO && options->input.len;
        if (!is_input && !options->outputs[fd])
            continue;
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return false;
        pipes->parent[fd] = ends[is_input];
        pipes->child[fd] = ends[!is_input];
        if (is_input && !fill_pipe(pipes->parent[fd], options->input))
            return false;
    }
    return true;
}

/* A stuck helper that kept our standard output open would make `gpuwhy | less` wait forever. */
static void set_descriptors(const struct pipes *pipes, const struct spawn_options *options)
{
    bool inherits_output = options->kind == SPAWN_USER_COMMAND;
    /* Copy them all first: any of them may have a number that another is about to get. */
    int copies[SPAWN_FD_COUNT];
    int null_fd = open("/dev/null", O_RDWR);
    for (int fd = 0; fd < SPAWN_FD_COUNT; fd++) {
        int source = fd == STDIN_FILENO && options->input_fd ? options->input_fd : pipes->child[fd];
        if (source < 0 && fd <= STDERR_FILENO)
            source = inherits_output && fd != STDIN_FILENO ? fd : null_fd;
        copies[fd] = fcntl(source, F_DUPFD, SPAWN_FD_COUNT);
    }
    for (int fd = 0; fd < SPAWN_FD_COUNT; fd++)
        if (copies[fd] < 0 || dup2(copies[fd], fd) < 0)
            close(fd);
    fd_close_from(SPAWN_FD_COUNT);
}

static _Noreturn void exec_child(const struct spawn_options *options, const struct pipes *pipes,
                                 pid_t parent)
{
    static const int group_signals[] = {SIGINT,  SIGQUIT, SIGHUP, SIGTERM,
                                        SIGTSTP, SIGUSR1, SIGUSR2};
    if (strcmp(options->path, SPAWN_SELF) != 0)
        environment_clear();
    switch (options->kind) {
    case SPAWN_HELPER:
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
            _exit(1);
        ARRAY_EACH(number, group_signals)
            signal(*number, SIG_IGN);
        break;
    case SPAWN_TOOL:
        setenv("LC_ALL", "C", 1);
        break;
    case SPAWN_USER_COMMAND:
        setpgid(0, 0);
        for (int number = 1; number < NSIG; number++)
            signal(number, SIG_DFL);
        oom_score_set("0");
        break;
    }
    set_descriptors(pipes, options);
    execv(options->path, (char *const *)options->argv);
    fd_write(STDERR_FILENO, str_of(strerror(errno)));
    _exit(127);
}

pid_t spawn_start(const struct spawn_options *options, struct error *error)
{
    ASSERT(!options->outputs[STDIN_FILENO]);
    AUTO(pipes_close) struct pipes pipes = {{-1, -1, -1, -1}, {-1, -1, -1, -1}};
    pid_t parent = getpid();
    pid_t pid = pipes_open(&pipes, options) ? fork() : -1;
    if (pid < 0)
        return fail(error, "cannot start %s: %s", path_name(str_of(options->argv[0])).ptr,
                    strerror(errno));
    if (pid == 0)
        exec_child(options, &pipes, parent);

    for (int fd = 0; fd < SPAWN_FD_COUNT; fd++) {
        if (options->outputs[fd]) {
            *options->outputs[fd] = pipes.parent[fd];
            pipes.parent[fd] = -1;
        }
    }
    return pid;
}

bool spawn_wait(pid_t pid, double deadline_s, int *status)
{
    while (waitpid(pid, status, WNOHANG) == 0) {
        if (clock_monotonic_s() >= deadline_s)
            return false;
        clock_sleep(POLL_INTERVAL_S);
    }
    return true;
}

int shell_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
