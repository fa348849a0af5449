#include "run/job/stack_dump.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "blackbox/run_records.h"
#include "os/fd.h"
#include "os/safe_fs.h"

/* As in gpuwhy_hook.py. */
#define THREAD_NAME "gpuwhy-"
#define DUMP_SIGNAL (SIGRTMIN + 11)

#define ANSWER_TIMEOUT_S 2.0
#define POLL_INTERVAL_S 0.005
#define MAX_DUMP_BYTES MIB

/* Returns the descriptor that the hook writes to, or -1. */
static int find_stacks_file(const struct process *process, struct path *target)
{
    AUTO(close_dir) DIR *fds = proc_list_fds(process);
    for (int fd; (fd = proc_next_fd(fds, target)) >= 0;) {
        if (str_ends(str_of(target->text), " (deleted)"))
            *strrchr(target->text, ' ') = '\0';
        if (str_ends(str_of(target->text), ".run" STACKS_SUFFIX))
            return fd;
    }
    return -1;
}

static int find_pipe(const struct process *process, unsigned inode)
{
    char name[32];
    snprintf(name, sizeof name, "pipe:[%u]", inode);
    AUTO(close_dir) DIR *fds = proc_list_fds(process);
    struct path target;
    for (int fd; (fd = proc_next_fd(fds, &target)) >= 0;)
        if (strcmp(target.text, name) == 0)
            return fd;
    return -1;
}

struct str stack_dump_file(const struct process *process, struct buf *buf)
{
    buf->len = 0;
    struct path target;
    if (find_stacks_file(process, &target) >= 0)
        buf_puts(buf, target.text);
    return buf_str(buf);
}

static int open_descriptor(const struct process *process, int number, int flags)
{
    return number < 0
               ? -1
               : safe_open_target(proc_path(process, "fd/%d", number).text, flags, process->uid);
}

/* Returns the next thread that is named as a hook's, and the inode in its name; 0 at the end. */
static int next_hook_thread(const struct process *process, DIR *threads, unsigned *inode)
{
    AUTO(buf_free) struct buf buf = {0};
    for (int thread; (thread = proc_next_id(threads));) {
        struct str name = proc_read_thread_file(process, thread, "comm", &buf);
        if (str_starts(name, THREAD_NAME)) {
            *inode = (unsigned)str_hex(str_skip(name, strlen(THREAD_NAME)));
            return thread;
        }
    }
    return 0;
}

static int open_requests(const struct process *process, int mode)
{
    AUTO(close_dir) DIR *threads = proc_list_threads(process);
    for (unsigned inode; next_hook_thread(process, threads, &inode);) {
        int fd = open_descriptor(process, find_pipe(process, inode), mode | O_NONBLOCK);
        if (fd >= 0)
            return fd;
    }
    return -1;
}

int hook_find_thread(const struct process *process)
{
    AUTO(close_dir) DIR *threads = proc_list_threads(process);
    return next_hook_thread(process, threads, &(unsigned){0});
}

int hook_open(const struct process *process)
{
    return open_requests(process, O_WRONLY);
}

bool hook_request(const struct process *process, enum hook_request request)
{
    AUTO(close_fd) int fd = open_requests(process, O_RDWR); /* which cannot raise SIGPIPE */
    return fd >= 0 && write(fd, &(char){(char)request}, 1) == 1;
}

static struct str read_all(int fd, struct buf *buf)
{
    buf->len = 0;
    if (lseek(fd, 0, SEEK_SET) == 0)
        fd_read(fd, buf, MAX_DUMP_BYTES);
    return buf_str(buf);
}

/* All of a job's processes write to one file, and one that was asked before may answer late. */
static struct str wait_for_dump(const struct process *process, int fd, struct buf *buf)
{
    char heading[32];
    snprintf(heading, sizeof heading, "Process %d\n", process->pid);
    for (double deadline_s = clock_deadline_s(ANSWER_TIMEOUT_S); clock_monotonic_s() < deadline_s;
         clock_sleep(POLL_INTERVAL_S)) {
        struct str all = read_all(fd, buf);
        const char *start = memmem(all.ptr, all.len, heading, strlen(heading));
        const char *end =
            start ? memmem(start, (size_t)(all.ptr + all.len - start), "\nEnd\n", 5) : NULL;
        if (end)
            return (struct str){start, (size_t)(end - start)};
    }
    return STR_EMPTY;
}

/* A signal would end a sleep or a poll() early. It does nothing to a thread that is running, or
 * waits for a lock; and those are the ways in which one hangs with the GIL. */
static bool may_signal(const struct process *process)
{
    AUTO(buf_free) struct buf buf = {0};
    if (!proc_has_signal(process, "SigCgt", DUMP_SIGNAL) ||
        proc_has_signal(process, "SigBlk", DUMP_SIGNAL))
        return false;
    return str_has(proc_read_file(process, "wchan", &buf), "futex") ||
           proc_read_real(process->pid).state == 'R';
}

/* faulthandler writes in many pieces, and the signal stays blocked until it has finished. */
static struct str dump_by_signal(const struct process *process, int fd, struct buf *buf)
{
    if (!may_signal(process) || ftruncate(fd, 0) < 0 ||
        syscall(SYS_tgkill, process->pid, process->pid, DUMP_SIGNAL) < 0)
        return STR_EMPTY;
    double deadline_s = clock_deadline_s(ANSWER_TIMEOUT_S);
    while ((lseek(fd, 0, SEEK_END) <= 0 || proc_has_signal(process, "SigBlk", DUMP_SIGNAL)) &&
           clock_monotonic_s() < deadline_s)
        clock_sleep(POLL_INTERVAL_S);
    return read_all(fd, buf);
}

struct str stack_dump_request(const struct process *process, struct buf *buf)
{
    struct path target;
    AUTO(close_fd) int fd = open_descriptor(process, find_stacks_file(process, &target), O_RDWR);
    if (fd < 0 || is_one_of(process->state, "Tt") || ftruncate(fd, 0) < 0)
        return STR_EMPTY;
    struct str answer =
        hook_request(process, REQUEST_STACKS) ? wait_for_dump(process, fd, buf) : STR_EMPTY;
    return answer.len ? answer : dump_by_signal(process, fd, buf);
}
