#include "collect/host/kernel_log.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <math.h>

#include "base/clock.h"
#include "os/fd.h"
#include "os/program.h"
#include "os/sysroot.h"

#define MAX_LOG_BYTES (32 * MIB)
#define MAX_ARGS 12
#define JOURNAL_TIMEOUT_S 1.0
/* Without a deadline, how long journalctl's output is read if it keeps coming. */
#define MAX_DRAIN_S 0.05
#define PRIORITY_INFO 6
/* A higher number includes a facility, so user space wrote the record and it cannot be trusted. */
#define MAX_KERNEL_PRIORITY 7
/* A stamp that was saved as text may be rounded. */
#define STAMP_TOLERANCE_S 0.5e-6

static bool start_journalctl(struct helper *journal, const char *const *args)
{
    const char *argv[MAX_ARGS + 1] = {"journalctl", "--system", "--quiet", "--no-pager"};
    for (size_t count = 4; *args && count < MAX_ARGS; count++)
        argv[count] = *args++;
    return helper_start_program(journal, argv);
}

bool journal_gather(const char *const *args, double deadline_s, struct buf *out)
{
    AUTO(helper_abandon) struct helper journal = {0};
    if (!start_journalctl(&journal, args))
        return true;
    helper_receive_all(&journal, deadline_s, MAX_LOG_BYTES);
    buf_add(out, buf_str(&journal.inbox));
    return journal.has_gone;
}

int kernel_log_open_device(void)
{
    return open(root_path("/dev/kmsg").text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

bool kernel_log_start_journal(struct helper *journal, bool follows)
{
    return start_journalctl(journal,
                            follows ? ARGV("--dmesg", "--output=json", "--follow", "--lines=3000")
                                    : ARGV("--dmesg", "--output=json"));
}

bool kernel_log_receive_device(int fd, struct buf *records, size_t max_bytes)
{
    bool has_overrun = false;
    while (!fd_read(fd, records, max_bytes) && errno == EPIPE)
        has_overrun = true;
    return has_overrun;
}

static struct str field_of(const json_t *entry, const char *key)
{
    return str_or_empty(json_string_value(json_object_get(entry, key)));
}

static void add_journal_entry(struct str line, struct buf *records)
{
    json_auto_t *entry = json_loadb(line.ptr, line.len, 0, NULL);
    if (!str_is(field_of(entry, "SYSLOG_IDENTIFIER"), "kernel"))
        return;
    struct str stamp_us = field_of(entry, "_SOURCE_MONOTONIC_TIMESTAMP");
    if (!stamp_us.len)
        stamp_us = field_of(entry, "__MONOTONIC_TIMESTAMP");
    int priority = str_int(field_of(entry, "PRIORITY"), PRIORITY_INFO);
    for (struct str lines = field_of(entry, "MESSAGE"); lines.len;) {
        struct str text = str_split(&lines, '\n');
        buf_printf(records, "%d,0,%.*s,-;%.*s\n", priority, STR_ARG(stamp_us), STR_ARG(text));
    }
}

void kernel_log_receive_journal(struct helper *journal, double deadline_s, struct buf *records,
                                size_t max_bytes)
{
    struct buf *inbox = &journal->inbox;
    double stop_s = fmax(deadline_s, clock_deadline_s(MAX_DRAIN_S));
    while (records->len < max_bytes && clock_monotonic_s() < stop_s &&
           helper_receive(journal, deadline_s)) {
        struct str rest = buf_str(inbox);
        while (memchr(rest.ptr, '\n', rest.len))
            add_journal_entry(str_split(&rest, '\n'), records);
        buf_keep_last(inbox, rest.len < max_bytes ? rest.len : 0);
    }
}

bool kernel_log_next(struct str *records, struct kernel_message *message)
{
    while (records->len && memchr(records->ptr, '\n', records->len)) {
        message->record = message->text = str_split(records, '\n');
        struct str header = str_split(&message->text, ';');
        /* The lines that continue a record start with a space, and have no priority. */
        message->priority = str_int(str_split(&header, ','), INT_MAX);
        str_split(&header, ',');
        message->stamp_s = str_number(header) / 1e6;
        if (message->priority <= MAX_KERNEL_PRIORITY && message->text.len)
            return true;
    }
    return false;
}

/* Returns whether `records` has any message of the kernel's. */
static bool add_records_after(struct buf *records, double after_s, struct buf *log)
{
    buf_putc(records, '\n');
    struct str rest = buf_str(records);
    bool has_any = false;
    bool is_wanted = !(after_s > 0);
    for (struct kernel_message message; kernel_log_next(&rest, &message); has_any = true) {
        is_wanted |= message.stamp_s > after_s + STAMP_TOLERANCE_S;
        if (is_wanted) {
            buf_add(log, message.record);
            buf_putc(log, '\n');
        }
    }
    records->len = 0;
    return has_any;
}

enum kernel_log_status kernel_log_read(double deadline_s, double after_s, struct buf *log)
{
    AUTO(buf_free) struct buf records = {0};
    AUTO(close_fd) int fd = kernel_log_open_device();
    if (fd >= 0)
        kernel_log_receive_device(fd, &records, MAX_LOG_BYTES);
    if (add_records_after(&records, after_s, log))
        return KERNEL_LOG_COMPLETE;

    AUTO(helper_abandon) struct helper journal = {0};
    if (!kernel_log_start_journal(&journal, false))
        return KERNEL_LOG_UNREADABLE;
    kernel_log_receive_journal(&journal, deadline_s, &records, MAX_LOG_BYTES);
    bool has_any = add_records_after(&records, after_s, log);
    if (!journal.has_gone)
        return KERNEL_LOG_TIMED_OUT;
    return has_any ? KERNEL_LOG_COMPLETE : KERNEL_LOG_UNREADABLE;
}

double collect_kernel_log_end_s(void)
{
    AUTO(buf_free) struct buf log = {0};
    if (kernel_log_read(clock_deadline_s(JOURNAL_TIMEOUT_S), 0, &log) != KERNEL_LOG_COMPLETE)
        return NAN;
    double end_s = NAN;
    struct str rest = buf_str(&log);
    for (struct kernel_message message; kernel_log_next(&rest, &message);)
        end_s = fmax(end_s, message.stamp_s);
    return end_s;
}
