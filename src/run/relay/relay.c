#include "run/relay/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "collect/host/lease_sockets.h"
#include "model/evidence.h"
#include "os/fd.h"
#include "os/spawn.h"
#include "run/relay/gpus_placeholder.h"
#include "run/relay/job_output.h"
#include "run/relay/job_terminal.h"
#include "run/relay/signal_dedup.h"

/* Before the job starts: the wait for its record to be synced, and then for the health check. */
#define SAVE_TIMEOUT_S 2.0
#define CHECK_TIMEOUT_S 0.25
/* After the job has ended: the wait for the supervisor, and for the reader of the output. */
#define SUCCESS_TIMEOUT_S 0.5
#define CLEANUP_TIMEOUT_S 5.0
#define FAILURE_TIMEOUT_S 40.0
#define READER_TIMEOUT_S 3.0
#define FIRST_LEASE_FD 200
#define TERMINAL_EVERY_S 0.05

struct relay {
    const struct relay_options *options;
    struct relay_shared *shared;
    struct arena arena;
    sigset_t original_mask;
    void (*original_sigchld)(int);
    int signal_fd, socket_fd;
    pid_t supervisor_pid, job_pid;
    struct job_output output;
    bool copier_timed_out; /* so do not wait for a copier again */
    bool has_terminal;
    int lease_fds[EVIDENCE_MAX_GPUS], lock_fds[EVIDENCE_MAX_GPUS];
    size_t lease_count, lock_count;
    LIST(char) variables; /* as they were at the start */
    const char *gpus;

    double deadline_s;
    bool may_start, supervisor_is_done, supervisor_is_stopped;
    int wait_status;
    bool job_has_ended;
    int interruption; /* a signal that came while there was no job to receive it */
    bool saw_ctrl_c, was_asked_to_end;
};

/* Applies a signal's default action to this process, so that the shell sees what happened to the
 * job. */
static void reraise(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
}

/* As a subreaper, the relay also reaps the job's orphans. */
static void reap(struct relay *relay)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        if (pid == relay->supervisor_pid) {
            relay->supervisor_is_stopped = WIFSTOPPED(status);
        } else if (pid == relay->job_pid && WIFSTOPPED(status) && WSTOPSIG(status) != SIGSTOP) {
            if (job_terminal_take_foreground(pid)) /* the rest of a pipeline must stop too */
                kill(0, WSTOPSIG(status));
            reraise(WSTOPSIG(status));
        } else if (pid == relay->job_pid && (WIFEXITED(status) || WIFSIGNALED(status))) {
            relay->wait_status = status;
            relay->job_has_ended = true;
            relay->saw_ctrl_c |= job_terminal_take_foreground(pid);
        }
    }
}

/* The kernel also sends timer and CPU limit signals. Without `run` the job would get those. */
static bool is_from_terminal(const struct signalfd_siginfo *signal)
{
    return signal->ssi_code == SI_KERNEL && signal->ssi_signo != SIGALRM &&
           signal->ssi_signo != SIGXCPU;
}

/* The terminal signals the whole group, and so do Slurm, `timeout` and a shell's `kill %1`. The job
 * must not get the signal twice: it may save a checkpoint on the first and exit on the second. */
static bool reached_the_job_too(const struct relay *relay, const struct signalfd_siginfo *signal)
{
    if (is_from_terminal(signal))
        return getsid(0) != getpid() ||
               (signal->ssi_signo != SIGHUP && signal->ssi_signo != SIGCONT);
    return signal->ssi_pid == (uint32_t)getpid() ||
           (signal_dedup_was_group_signal(relay->shared, relay->supervisor_pid,
                                          (int)signal->ssi_signo) &&
            getpgid(relay->job_pid) == getpgrp());
}

/* As `timeout` does. Without `run`, that would be the group that the terminal signals. */
static bool job_made_its_own_group(const struct relay *relay)
{
    return getpgid(relay->job_pid) == relay->job_pid && getsid(relay->job_pid) == getsid(0);
}

static void forward_signal(const struct relay *relay, const struct signalfd_siginfo *signal)
{
    if ((is_from_terminal(signal) || signal->ssi_signo == SIGCONT) && job_made_its_own_group(relay))
        kill(-relay->job_pid, (int)signal->ssi_signo);
    else if (!reached_the_job_too(relay, signal))
        kill(relay->job_pid, (int)signal->ssi_signo);
}

static void handle_signal(struct relay *relay)
{
    struct signalfd_siginfo signal;
    if (read(relay->signal_fd, &signal, sizeof signal) != sizeof signal)
        return;
    int number = (int)signal.ssi_signo;
    struct sigaction action;
    sigaction(number, NULL, &action);
    relay->saw_ctrl_c |= number == SIGINT && signal.ssi_code == SI_KERNEL;
    relay->was_asked_to_end |=
        action.sa_handler != SIG_IGN &&
        (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT);

    /* The job got SIGWINCH before its pseudo-terminal was resized, so it needs another. */
    ARRAY_EACH(copier, relay->output.copiers)
        if ((number == SIGWINCH || number == SIGCONT) && job_terminal_resize(copier))
            kill(0, SIGWINCH);

    if (number == SIGCHLD)
        reap(relay);
    else if (relay->job_pid && !relay->job_has_ended)
        forward_signal(relay, &signal);
    else if (number == SIGTSTP)
        reraise(number);
    else if (number != SIGCONT && number != SIGWINCH && number != SIGTTIN && number != SIGTTOU &&
             action.sa_handler != SIG_IGN)
        relay->interruption = number;
}

/* Whoever terminated the job may be waiting for us to end before reading any more. */
static bool was_terminated(const struct relay *relay)
{
    return relay->job_has_ended && shell_status(relay->wait_status) == 128 + SIGTERM;
}

static int poll_until(struct pollfd *fds, size_t count, double deadline_s)
{
    return clock_poll(fds, count, deadline_s - clock_monotonic_s());
}

/* Waits until a copier can receive a message or has sent one, and handles signals meanwhile. The
 * wait for a file always has a timeout. The wait for a reader has one only after a signal to exit.
 */
static bool wait_for_copier(struct relay *relay, const struct copier *copier, short event)
{
    struct pollfd fds[] = {{copier->socket_fd, event}, {relay->signal_fd, POLLIN}};
    double deadline_s = INFINITY;
    for (uint64_t bytes = 0; copier->pid && !fds[0].revents && !relay->copier_timed_out;) {
        if ((relay->interruption || was_terminated(relay) || copier->kind == COPIER_FILE) &&
            (isinf(deadline_s) || relay_shared_output_bytes(relay->shared) != bytes)) {
            bytes = relay_shared_output_bytes(relay->shared);
            deadline_s = clock_deadline_s(READER_TIMEOUT_S);
        }
        int ready = poll_until(fds, COUNT_OF(fds), deadline_s);
        if (ready == 0 && copier->kind == COPIER_FILE)
            return false;
        relay->copier_timed_out = ready == 0 && relay_shared_output_bytes(relay->shared) == bytes;
        if (ready > 0 && !fds[0].revents)
            handle_signal(relay);
    }
    return copier->pid && !relay->copier_timed_out;
}

/* Returns when all output and all messages so far have been written. */
static void drain(struct relay *relay)
{
    ARRAY_EACH(copier, relay->output.copiers) {
        for (enum message_kind answer = MESSAGE_NONE; answer != MESSAGE_DONE;) {
            if (answer == MESSAGE_NONE && wait_for_copier(relay, copier, POLLOUT))
                message_send(copier->socket_fd, MESSAGE_DRAIN, STR_EMPTY, -1);
            answer =
                wait_for_copier(relay, copier, POLLIN) ? job_output_receive(copier) : MESSAGE_DONE;
        }
    }
}

static void print_message(struct relay *relay, const char *text)
{
    const struct copier *copier = &relay->output.copiers[0];
    if (!copier->pid)
        fputs(text, stderr);
    else if (wait_for_copier(relay, copier, POLLOUT))
        message_send(copier->socket_fd, MESSAGE_PRINT, str_of(text), -1);
}

static void handle_message(struct relay *relay)
{
    static struct message message;
    message_receive(relay->socket_fd, &message);
    bool may_start_anyway = !relay->job_pid && !relay->options->needs_supervisor;
    if (message.kind == MESSAGE_PRINT) {
        print_message(relay, message.text);
    } else if (message.kind == MESSAGE_VARIABLE) {
        putenv((char *)arena_copy(&relay->arena, str_of(message.text)));
    } else if (message.kind == MESSAGE_LEASE && relay->lease_count < COUNT_OF(relay->lease_fds)) {
        relay->lease_fds[relay->lease_count++] = message.fd;
    } else if (message.kind == MESSAGE_LOCK && relay->lock_count < COUNT_OF(relay->lock_fds)) {
        relay->lock_fds[relay->lock_count++] = message.fd;
    } else if (message.kind == MESSAGE_GUARDED && may_start_anyway) {
        relay->deadline_s = clock_deadline_s(SAVE_TIMEOUT_S);
    } else if (message.kind == MESSAGE_SAVED && may_start_anyway) {
        relay->deadline_s = clock_deadline_s(CHECK_TIMEOUT_S);
    } else if (message.kind == MESSAGE_GO) {
        relay->gpus = arena_copy(&relay->arena, str_of(message.text));
        relay->may_start = true;
    } else if (message.kind == MESSAGE_DONE || message.kind == MESSAGE_NONE) {
        relay->supervisor_is_done = true;
    }
}

static void service_terminal(struct relay *relay)
{
    ARRAY_EACH(copier, relay->output.copiers)
        job_terminal_pass_keys(copier);
    job_terminal_give_foreground(relay->job_pid);
}

/* Returns false at the deadline. */
static bool handle_next_event(struct relay *relay)
{
    struct copier *copiers = relay->output.copiers;
    struct pollfd fds[] = {{relay->supervisor_is_done ? -1 : relay->socket_fd, POLLIN},
                           {relay->signal_fd, POLLIN},
                           {copiers[0].socket_fd, POLLIN},
                           {copiers[1].socket_fd, POLLIN}};
    bool services_terminal = relay->has_terminal && relay->job_pid && !relay->job_has_ended;
    int ready =
        poll_until(fds, COUNT_OF(fds),
                   services_terminal ? clock_monotonic_s() + TERMINAL_EVERY_S : relay->deadline_s);
    if (fds[2].revents || fds[3].revents)
        job_output_receive(&copiers[!fds[2].revents]);
    else if (fds[0].revents)
        handle_message(relay);
    else if (fds[1].revents)
        handle_signal(relay);
    else if (services_terminal)
        service_terminal(relay);
    return ready != 0;
}

static void start_supervisor(struct relay *relay)
{
    int ends[2];
    relay->supervisor_is_done = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0;
    if (relay->supervisor_is_done)
        return;
    relay->supervisor_pid = fork();
    if (relay->supervisor_pid == 0) {
        /* If the supervisor kept our output open, its reader would wait for the supervisor too. */
        enum {
            SOCKET_FD = 3
        };
        dup2(ends[1], SOCKET_FD);
        fcntl(SOCKET_FD, F_SETFD, FD_CLOEXEC);
        fd_close_from(SOCKET_FD + 1);
        int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
        for (int fd = 0; fd < SOCKET_FD; fd++)
            dup2(null_fd, fd);
        relay->options->supervise(relay->options->context, relay->shared, SOCKET_FD);
        _exit(0);
    }
    close(ends[1]);
    relay->socket_fd = ends[0];
}

static _Noreturn void exec_job(const struct relay *relay, char **argv, int failure_fd)
{
    job_output_connect(&relay->output);
    /* With these open, the lease lasts even if every gpuwhy process is killed. */
    for (size_t i = 0; i < relay->lease_count; i++)
        fcntl(relay->lease_fds[i], F_DUPFD, FIRST_LEASE_FD);
    /* Where Yama allows only ancestors to attach, this lets the supervisor's py-spy do so. */
    prctl(PR_SET_PTRACER, getppid());
    signal(SIGCHLD, relay->original_sigchld);
    sigprocmask(SIG_SETMASK, &relay->original_mask, NULL);
    execvp(argv[0], argv);
    int reason = errno;
    _exit(write(failure_fd, &reason, sizeof reason) < 0 || reason != ENOENT ? 126 : 127);
}

static void print_error(struct relay *relay, const char *what, int reason)
{
    AUTO(buf_free) struct buf line = {0};
    utf8_add_printable(&line, str_of(what));
    print_message(relay, arena_printf(&relay->arena, "gpuwhy: %.*s: %s\n", STR_ARG(buf_str(&line)),
                                      strerror(reason)));
}

static char **job_command(struct relay *relay)
{
    char **argv = relay->options->argv;
    if (!relay->gpus || !relay->gpus[0] || !placeholder_is_in(argv))
        return argv;
    print_message(relay,
                  arena_printf(&relay->arena, "gpuwhy: " PLACEHOLDER " in the command becomes %s\n",
                               relay->gpus));
    return placeholder_fill(argv, relay->gpus, &relay->arena);
}

/* This socket lets `who` identify the job if the relay is killed. */
static void register_job(const struct relay *relay)
{
    AUTO(close_fd) int fd = lease_socket_open(SOCKET_JOB, "", getpid(), (uint64_t)relay->job_pid);
    message_send(relay->output.copiers[0].socket_fd, MESSAGE_LEASE, STR_EMPTY, fd);
}

static bool start_job(struct relay *relay)
{
    char **words = job_command(relay);
    int failure[2] = {-1, -1};
    drain(relay);
    if (relay->interruption)
        return false;
    pid_t pid = pipe2(failure, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid == 0)
        exec_job(relay, words, failure[1]);
    relay->job_pid = MAX(pid, 0);
    __atomic_store_n(&relay->shared->job_pid, relay->job_pid, __ATOMIC_RELAXED);
    if (pid < 0)
        print_error(relay, "cannot start the job", errno);
    else
        register_job(relay);
    close_fd(&failure[1]);
    job_output_close_job_ends(&relay->output);
    int reason;
    if (pid > 0 && read(failure[0], &reason, sizeof reason) == sizeof reason)
        print_error(relay, words[0], reason);
    close_fd(&failure[0]);
    return pid > 0;
}

/* The signal that ended the job may still be pending for the relay. */
static void handle_pending_signals(struct relay *relay)
{
    while (poll(&(struct pollfd){relay->signal_fd, POLLIN}, 1, 0) > 0)
        handle_signal(relay);
    relay->interruption = 0;
}

/* After a success, wait longer for the supervisor only if it must release a lease that the next
 * command may need, list the processes that the job left running, or announce the end. */
static double timeout_for_supervisor_s(const struct relay *relay)
{
    AUTO(buf_free) struct buf buf = {0};
    if (shell_status(relay->wait_status) != 0 ||
        __atomic_load_n(&relay->shared->end.was_stopped, __ATOMIC_ACQUIRE) ||
        __atomic_load_n(&relay->shared->end.was_asked_to_save, __ATOMIC_ACQUIRE) ||
        __atomic_load_n(&relay->shared->announces_end, __ATOMIC_RELAXED))
        return FAILURE_TIMEOUT_S;
    if (relay->lease_count)
        return CLEANUP_TIMEOUT_S;
    const struct copier *copiers = relay->output.copiers;
    for (struct str pids = file_read(&buf, "/proc/thread-self/children"); pids.len;) {
        int pid = str_int(str_split(&pids, ' '), 0);
        if (pid != relay->supervisor_pid && pid != copiers[0].pid && pid != copiers[1].pid)
            return CLEANUP_TIMEOUT_S;
    }
    return SUCCESS_TIMEOUT_S;
}

/* A launcher may exit long before its ranks have saved. If we went on then, a scheduler would kill
 * them, or the next attempt would start beside them. So the timeout starts again. */
static void wait_for_verdict(struct relay *relay)
{
    double timeout_s = timeout_for_supervisor_s(relay);
    relay->deadline_s = clock_deadline_s(timeout_s);
    while (!relay->supervisor_is_done && !relay->supervisor_is_stopped && !relay->interruption) {
        if (handle_next_event(relay))
            continue;
        if (!__atomic_exchange_n(&relay->shared->saw_saving, false, __ATOMIC_RELAXED))
            return;
        relay->deadline_s = clock_deadline_s(timeout_s);
    }
}

static int wait_for_job(struct relay *relay)
{
    relay->deadline_s = INFINITY;
    reap(relay);
    while (!relay->job_has_ended && !relay->supervisor_is_done)
        handle_next_event(relay);
    relay->shared->end.lost_supervisor = relay->supervisor_is_done;
    if (relay->supervisor_is_done && relay->options->is_unattended)
        print_message(relay, "gpuwhy: warning: gpuwhy's supervisor has died. The job goes on, but "
                             "it will not be stopped, retried or announced\n");
    while (!relay->job_has_ended)
        handle_next_event(relay);
    int status = shell_status(relay->wait_status);

    handle_pending_signals(relay);
    drain(relay);

    message_send(relay->socket_fd, MESSAGE_ENDED, str_of(arena_printf(&relay->arena, "%d", status)),
                 -1);
    wait_for_verdict(relay);
    return status;
}

/* Returns whether the job may start. */
static bool wait_for_supervisor(struct relay *relay)
{
    bool is_needed = relay->options->needs_supervisor;
    double guard_s = relay->options->waits_for_guard ? GUARD_START_TIMEOUT_S : 0;
    relay->deadline_s = is_needed ? INFINITY : clock_deadline_s(guard_s + SAVE_TIMEOUT_S);
    while (!relay->may_start && !relay->supervisor_is_done && !relay->interruption &&
           handle_next_event(relay))
        continue;
    return !relay->interruption && (relay->may_start || !is_needed);
}

static int cancel_start(const struct relay *relay)
{
    if (relay->interruption && relay->supervisor_pid > 0)
        kill(relay->supervisor_pid, SIGKILL);
    return relay->interruption ? 128 + relay->interruption : EXIT_OWN_FAILURE;
}

/* A signal that comes after this ends the process, so nothing is started again. */
static void restore_process(struct relay *relay)
{
    while (poll(&(struct pollfd){relay->signal_fd, POLLIN}, 1, 0) > 0)
        handle_signal(relay);
    clearenv();
    LIST_EACH(variable, relay->variables)
        putenv(variable);
    for (size_t i = 0; i < relay->lease_count; i++)
        close_fd(&relay->lease_fds[i]);
    for (size_t i = 0; i < relay->lock_count; i++)
        close_fd(&relay->lock_fds[i]);
    ARRAY_EACH(copier, relay->output.copiers)
        close_fd(&copier->socket_fd);
    munmap(relay->shared, sizeof *relay->shared);
    close_fd(&relay->socket_fd);
    close_fd(&relay->signal_fd);
    arena_free(&relay->arena);
    signal(SIGCHLD, relay->original_sigchld);
    sigprocmask(SIG_SETMASK, &relay->original_mask, NULL);
}

int relay_run(const struct relay_options *options, struct attempt_end *end)
{
    static struct relay relay; /* the environment points into it */
    relay = (struct relay){options, relay_shared_new(), .socket_fd = -1};
    *end = (struct attempt_end){0};
    for (char **variable = environ; variable && *variable; variable++)
        LIST_APPEND(&relay.arena, &relay.variables, *variable);
    job_output_reserve(&relay.output);
    sigset_t taken;
    forwarded_signals(&taken);
    sigaddset(&taken, SIGCHLD);
    relay.signal_fd = signalfd(-1, &taken, SFD_CLOEXEC);
    if (!relay.shared || relay.signal_fd < 0) {
        print_error(&relay, "cannot watch the job", errno);
        if (!options->needs_supervisor)
            execvp(options->argv[0], options->argv);
        return EXIT_OWN_FAILURE;
    }

    sigprocmask(SIG_BLOCK, &taken, &relay.original_mask);
    relay.original_sigchld = signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    start_supervisor(&relay);
    assertions_ignore();
    job_output_open(&relay.output, relay.shared, options->operands, options->relays_terminal);
    relay.has_terminal = isatty(STDIN_FILENO) || isatty(STDOUT_FILENO) || isatty(STDERR_FILENO);

    int status = wait_for_supervisor(&relay) && start_job(&relay) ? wait_for_job(&relay)
                                                                  : cancel_start(&relay);
    drain(&relay);
    job_output_close(&relay.output);
    /* A shell leaves a loop only if its child really died of Ctrl-C. */
    if (relay.saw_ctrl_c && status == 128 + SIGINT &&
        !(relay.job_has_ended && WIFEXITED(relay.wait_status)))
        reraise(SIGINT);
    *end = relay.shared->end;
    if (options->may_run_again)
        restore_process(&relay);
    end->was_asked_to_end = relay.was_asked_to_end || relay.saw_ctrl_c;
    return status;
}
