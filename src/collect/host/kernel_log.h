/* Reads this boot's kernel log, from /dev/kmsg or else through journalctl. Both sources give
 * records in the format of /dev/kmsg: "PRIORITY,NUMBER,MICROSECONDS,FLAGS;TEXT\n". */
#pragma once

#include "os/helper.h"

#define KERNEL_LOG_INPUT "kernel-log" /* its name in a capture */

struct kernel_message {
    struct str record, text;
    double stamp_s; /* by the kernel's clock, which drifts from the uptime and stops in suspend */
    int priority;
};

/* Returns a non-blocking descriptor, or -1. */
int kernel_log_open_device(void);
/* False if there is no journalctl. With `follows`, it also sends new messages until it is killed.
 */
bool kernel_log_start_journal(struct helper *journal, bool follows);
/* Both add records until there are no more, or `records` holds `max_bytes`. The first returns
 * whether the kernel overwrote some before they were read. The second waits until the deadline. */
bool kernel_log_receive_device(int fd, struct buf *records, size_t max_bytes);
void kernel_log_receive_journal(struct helper *journal, double deadline_s, struct buf *records,
                                size_t max_bytes);
/* Takes the next complete record off `records`. It skips those that user space wrote. */
bool kernel_log_next(struct str *records, struct kernel_message *message);

enum kernel_log_status {
    KERNEL_LOG_UNREADABLE,
    KERNEL_LOG_TIMED_OUT, /* its end is missing */
    KERNEL_LOG_COMPLETE,
};

/* Adds to `log` the records with a stamp after `after_s`; 0 for all. */
enum kernel_log_status kernel_log_read(double deadline_s, double after_s, struct buf *log);
/* The stamp of the latest message, or NAN. */
double collect_kernel_log_end_s(void);

/* Runs journalctl on the system's journal, and adds its output to `out`. `args` ends with NULL.
 * False if it did not finish by the deadline. */
bool journal_gather(const char *const *args, double deadline_s, struct buf *out);
