#include "run/notebook/kernel_watcher.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/host/resources.h"
#include "model/job.h"
#include "os/fd.h"
#include "os/kill.h"
#include "os/proc.h"
#include "os/safe_fs.h"
#include "run/notebook/verdict.h"

#define TICK_S 1.0
/* Without a pidfd, the kernel must be seen before its parent reaps it. */
#define TICK_WITHOUT_PIDFD_S 0.1
/* By default, earlyoom sends SIGTERM when 10% of the RAM is left. */
#define LOW_RAM_SHARE 0.12
#define MAX_RECORD_BYTES (64 * MIB)

static bool is_empty(int fd)
{
    struct stat status;
    return fstat(fd, &status) < 0 || status.st_size == 0;
}

/* It may have fallen as much again since the last reading. */
static double free_mib_if_low(struct ram before, struct ram last)
{
    double free_mib = last.total_mib - last.used_mib;
    return free_mib - fmax(last.used_mib - before.used_mib, 0) < LOW_RAM_SHARE * last.total_mib
               ? free_mib
               : NAN;
}

/* Returns early if the record is emptied. */
static struct kernel_death await_end(const struct process *kernel, int record_fd)
{
    AUTO(close_fd) int pidfd = kill_open_pidfd(kernel->pid);
    struct ram last = collect_ram(), before = last;
    while (proc_is_running(kernel) && !is_empty(record_fd)) {
        struct ram ram = collect_ram();
        struct process now = proc_read_real(kernel->pid);
        if (!now.is_killed && !now.is_exiting && !now.is_zombie && !now.is_gone) {
            before = last;
            last = ram;
        }
        clock_poll(&(struct pollfd){pidfd, POLLIN}, 1, pidfd < 0 ? TICK_WITHOUT_PIDFD_S : TICK_S);
    }
    int status = proc_exit_status(kernel);
    return (struct kernel_death){kernel->pid, status, collect_ram().oom_kills - last.oom_kills,
                                 free_mib_if_low(before, last)};
}

static int likely_status(const struct kernel_death *death)
{
    if (death->status)
        return death->status;
    if (death->record.crash_signal)
        return 128 + death->record.crash_signal;
    return death->oom_kills > 0 ? 128 + SIGKILL : 0;
}

/* Other frontends restart a kernel with SIGTERM, and an idle one exits when its server has gone. */
static bool was_intended(const struct kernel_death *death)
{
    int number = run_signal(&(struct run){.status = death->status});
    return number ? (number == SIGTERM && isnan(death->free_ram_mib)) || number == SIGINT
                  : !death->status || !death->record.cell;
}

static void watch(const struct process *kernel, int record_fd, const char *verdict_path)
{
    struct kernel_death death = await_end(kernel, record_fd);
    setsid(); /* Jupyter kills the old group when it restarts a dead kernel */
    AUTO(buf_free) struct buf text = {0};
    if (lseek(record_fd, 0, SEEK_SET) < 0 || !fd_read(record_fd, &text, MAX_RECORD_BYTES) ||
        !text.len)
        return;
    AUTO(arena_free) struct arena arena = {0};
    death.record = kernel_record_read(buf_str(&text), &arena);
    death.status = likely_status(&death);
    if (was_intended(&death))
        return;

    AUTO(close_fd) int fd = safe_open_own(AT_FDCWD, verdict_path, 0600, &(struct error){0});
    bool can_store = fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && ftruncate(fd, 0) == 0;
    AUTO(buf_free) struct buf verdict = {0};
    verdict_on_death(&death, &verdict);
    if (can_store)
        fd_write(fd, buf_str(&verdict));
    close_fd(&fd);
    fd = -1;
    fd_write(STDERR_FILENO, buf_str(&verdict));
}

int kernel_watcher_start(int pid, int record_fd, const char *verdict_path)
{
    struct process kernel = proc_read_real(pid);
    proc_add_stat(&kernel);
    signal(SIGINT, SIG_IGN); /* interrupting a cell sends it to the group */
    signal(SIGPIPE, SIG_IGN);
    pid_t child = chdir("/") < 0 ? -1 : fork();
    if (child != 0)
        return child < 0 ? -1 : 0;
    watch(&kernel, record_fd, verdict_path);
    exit(EXIT_SUCCESS);
}
