/* Reads processes from /proc into a `struct process`.
 *
 * The files "cmdline", "environ" and "maps" block while their process is stuck in the driver, so
 * only a helper may read those. A value that cannot be read is NAN. */
#pragma once

#include "model/machine.h"
#include "os/sysroot.h"

/* Both read /proc/PID/status, and set `is_gone` if there is no such process. The second ignores
 * GPUWHY_ROOT, as does every later call on its result: gpuwhy's own processes and its job's are
 * real even on a simulated machine. */
struct process proc_read(int pid);
struct process proc_read_real(int pid);
struct process proc_read_thread(const struct process *process, int thread);

/* Add the fields from /proc/PID/stat (start time, CPU time, RAM) and from /proc/PID/io. */
void proc_add_stat(struct process *process);
void proc_add_io(struct process *process);

/* Whether it still runs, and its pid has not been reused. It needs `start_ticks`. */
bool proc_is_running(const struct process *process);
/* As a shell gives it. Only a zombie shows it, so it is 0 once the parent has reaped it. */
int proc_exit_status(const struct process *process);
/* `set` is a line of /proc/PID/status, such as "SigCgt". */
bool proc_has_signal(const struct process *process, const char *set, int number);
double proc_age_s(const struct process *process, double uptime_s);

/* Files below /proc/PID. The text replaces the content of `buf`, and is empty on failure. */
struct path proc_path(const struct process *process, const char *format, ...) PRINTF_LIKE(2);
struct str proc_read_file(const struct process *process, const char *name, struct buf *buf);
struct str proc_read_thread_file(const struct process *process, int thread, const char *name,
                                 struct buf *buf);
/* Its command line, with the arguments joined by spaces. */
struct str proc_read_command(const struct process *process, struct buf *buf);
/* Of its "statm", which cannot block: what is resident, less what files could give back. */
double proc_private_mib(struct str statm);
/* The value of a variable in the text of its "environ"; empty if it is not set. */
struct str proc_variable(struct str environ_text, const char *name);

/* Both return NULL, with errno set, on failure. The next two accept that. */
DIR *proc_list_threads(const struct process *process);
DIR *proc_list_fds(const struct process *process);
/* The next id in a list of threads or in /proc itself; 0 at the end. */
int proc_next_id(DIR *dir);
/* Returns the next descriptor, and sets `target` to what it refers to; -1 at the end. */
int proc_next_fd(DIR *fds, struct path *target);

/* Whether it has a socket that waits for connections. */
bool proc_is_listening(const struct process *process);
