#include "run/relay/output_copier.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/fd.h"
#include "run/relay/output_file.h"

#define CHUNK_BYTES (64 * KIB)
/* More than any pipe holds. The limit stops a process that writes forever from delaying exit. */
#define MAX_DRAINED_BYTES (2 * MIB)
/* poll() does not report new data in a file, or a change of terminal modes. */
#define POLL_INTERVAL_S 0.05

enum {
    FROM_FD = 0,
    SOCKET_FD = 3
};

struct copy_state {
    struct copier copier;
    struct output_file file;
    struct termios modes; /* of the pseudo-terminal, as last seen */
    pid_t relay_group;
    bool ends_mid_line;
};

/* curses sets the keyboard's modes through its output. */
static void forward_modes(struct copy_state *state)
{
    const struct copier *copier = &state->copier;
    struct termios modes;
    if (copier->kind != COPIER_TERMINAL || tcgetattr(copier->from, &modes) < 0 ||
        (modes.c_iflag == state->modes.c_iflag && modes.c_oflag == state->modes.c_oflag &&
         modes.c_lflag == state->modes.c_lflag))
        return;
    state->modes = modes;
    modes.c_oflag |= OPOST;
    pid_t foreground = tcgetpgrp(copier->to);
    if (foreground == state->relay_group || foreground == copier->shared->job_pid)
        tcsetattr(copier->to, TCSADRAIN, &modes);
}

/* The job's next write then fails, as it would without `run`. */
static void end_stream(struct copier *copier)
{
    close(copier->from);
    copier->from = -1;
    if (!copier->is_both)
        close(STDOUT_FILENO);
    message_send(copier->socket_fd, MESSAGE_ENDED, STR_EMPTY, -1);
}

static void keep_copy(struct copy_state *state, struct str bytes)
{
    relay_shared_add_output(state->copier.shared, state->copier.to == STDERR_FILENO, bytes);
    state->ends_mid_line = bytes.ptr[bytes.len - 1] != '\n';
}

/* Each of these two returns how many bytes there were. */
static size_t copy_chunk(struct copy_state *state)
{
    struct copier *copier = &state->copier;
    char bytes[CHUNK_BYTES];
    if (copier->from < 0)
        return 0;
    ssize_t got = read(copier->from, bytes, sizeof bytes);
    bool is_open = got > 0 || (got < 0 && errno == EAGAIN);
    struct str chunk = {bytes, (size_t)MAX(got, 0)};
    forward_modes(state);
    if (chunk.len) {
        keep_copy(state, chunk);
        int *is_blocked = &copier->shared->is_blocked[copier->to == STDERR_FILENO];
        __atomic_store_n(is_blocked, true, __ATOMIC_RELAXED);
        is_open = fd_write(copier->to, chunk);
        __atomic_store_n(is_blocked, false, __ATOMIC_RELAXED);
    }
    if (!is_open)
        end_stream(copier);
    return chunk.len;
}

static size_t follow_chunk(struct copy_state *state)
{
    char bytes[CHUNK_BYTES];
    struct str chunk = output_file_read(&state->file, bytes, sizeof bytes);
    if (chunk.len)
        keep_copy(state, chunk);
    return chunk.len;
}

static void catch_up(struct copy_state *state)
{
    size_t (*take)(struct copy_state *) =
        state->copier.kind == COPIER_FILE ? follow_chunk : copy_chunk;
    for (size_t done = 0, len; done < MAX_DRAINED_BYTES && (len = take(state));)
        done += len;
}

static void print_message(struct copy_state *state, const char *text)
{
    AUTO(buf_free) struct buf line = {0};
    buf_printf(&line, "%s%s", state->ends_mid_line ? "\n" : "", text);
    state->ends_mid_line = false;
    if (fd_write(state->copier.to, buf_str(&line)) && state->copier.kind == COPIER_FILE)
        output_file_skip(&state->file, line.len);
}

static void handle_message(struct copy_state *state)
{
    static struct message message;
    struct copier *copier = &state->copier;
    message_receive(copier->socket_fd, &message);
    catch_up(state);
    if (message.kind == MESSAGE_PRINT)
        print_message(state, message.text);
    else if (message.kind == MESSAGE_DRAIN)
        message_send(copier->socket_fd, MESSAGE_DONE, STR_EMPTY, -1);
    else if (message.kind == MESSAGE_NONE)
        copier->socket_fd = -1;
}

/* The copier also holds the job's registration socket for as long as the job runs. */
static bool has_work(const struct copier *copier)
{
    pid_t job_pid = __atomic_load_n(&copier->shared->job_pid, __ATOMIC_RELAXED);
    return copier->socket_fd >= 0 || copier->from >= 0 || (job_pid && kill(job_pid, 0) == 0);
}

static void copy_until_the_end(struct copy_state *state)
{
    struct copier *copier = &state->copier;
    while (has_work(copier)) {
        bool must_poll =
            copier->kind == COPIER_FILE || copier->kind == COPIER_TERMINAL || copier->socket_fd < 0;
        /* The last entry asks for no events, so it reports only that the reader has gone. */
        struct pollfd fds[] = {{copier->socket_fd, POLLIN},
                               {copier->from, POLLIN},
                               {copier->from < 0 ? -1 : copier->to}};
        clock_poll(fds, COUNT_OF(fds), must_poll ? POLL_INTERVAL_S : INFINITY);
        if (fds[2].revents)
            end_stream(copier);
        if (fds[0].revents)
            handle_message(state);
        else if (copier->kind == COPIER_FILE)
            catch_up(state);
        else
            copy_chunk(state);
    }
}

/* `pkill -f` matches the command line, which holds our arguments and then the job's. */
static void set_process_name(char **job_argv)
{
    while (job_argv[1])
        job_argv++;
    size_t len = (size_t)(job_argv[0] + strlen(job_argv[0]) - program_invocation_name);
    memset(program_invocation_name, 0, len);
    str_copy(program_invocation_name, len, str_of(COPIER_NAME));
    prctl(PR_SET_NAME, COPIER_NAME);
}

/* An inherited descriptor would delay end of file on another stream, or keep a lock held. */
static void keep_only_own_fds(struct copier *copier, int socket_fd)
{
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(copier->from < 0 ? null_fd : copier->from, FROM_FD);
    if (!copier->is_both)
        dup2(null_fd, copier->to == STDOUT_FILENO ? STDERR_FILENO : STDOUT_FILENO);
    dup2(socket_fd, SOCKET_FD);
    fd_close_from(SOCKET_FD + 1);
    copier->from = copier->from < 0 ? -1 : FROM_FD;
    copier->socket_fd = SOCKET_FD;
}

static _Noreturn void copier_main(const struct copier *copier, int socket_fd)
{
    struct copy_state state = {*copier, .relay_group = getpgrp()};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setpgid(0, 0);
    set_process_name(copier->argv);
    keep_only_own_fds(&state.copier, socket_fd);
    if (copier->kind == COPIER_TERMINAL)
        tcgetattr(state.copier.from, &state.modes);
    if (copier->kind == COPIER_FILE)
        output_file_open(&state.file, copier->to, copier->is_both ? STDOUT_FILENO : copier->to);
    if (state.file.is_shared)
        copier->shared->output_is_shared = true;
    copy_until_the_end(&state);
    _exit(0);
}

void copier_start(struct copier *copier)
{
    int ends[2];
    copier->pid = 0;
    copier->socket_fd = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    pid_t pid = fork();
    if (pid == 0)
        copier_main(copier, ends[1]);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return;
    }
    copier->pid = pid;
    copier->socket_fd = ends[0];
}
