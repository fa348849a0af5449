/* Follows the kernel log, and sends the messages that are worth keeping. */
#include <sys/stat.h>

#include "collect/host/kernel_log.h"
#include "collect/host/kernel_messages.h"
#include "collect/sampler/sampler_internal.h"

#define MAX_BYTES_AT_ONCE (256 * KIB)
#define MAX_MESSAGE_BYTES 400
#define ERROR_PRIORITY 3
/* journalctl does not mark where the old messages end, so their stamps must show it. */
#define BACKLOG_SLACK_S 2.0
#define FIRST_RETRY_S 1.0
#define LAST_RETRY_S 300.0

/* Returns whether it should be written to disk at once. */
static bool take_message(struct sampler *sampler, const struct kernel_message *message)
{
    struct kernel_feed *feed = &sampler->kernel;
    if (feed->is_journal_restarted && !(message->stamp_s > feed->resumes_after_s))
        return false;
    feed->newest_s = fmax(feed->newest_s, message->stamp_s);
    bool is_old =
        feed->is_backlog || (feed->fd < 0 && message->stamp_s < feed->started_s - BACKLOG_SLACK_S);
    bool is_wanted = log_is_known(&feed->literals, message->text);
    if (log_is_sensitive(message->text) ||
        (is_old && (message->stamp_s < sampler->options.known_until_s ||
                    (!is_wanted && message->priority > ERROR_PRIORITY))))
        return false;
    if (!rate_limit_allow(is_wanted ? &feed->known : &feed->others, sampler->monotonic_s)) {
        feed->has_dropped = true;
        return false;
    }

    SINK_SEND_AS(sampler->sink, sampler->hides_kernel_log, sampler->now, kernel_entry,
                 .uptime_s = is_old ? message->stamp_s : sampler->now.uptime_s,
                 .message = str_take(message->text, MAX_MESSAGE_BYTES), .is_known = is_wanted);
    bool is_suspending = !is_old && log_says_sleep(message->text);
    if (is_suspending)
        sampler_send_gap(sampler, GAP_FALLING_ASLEEP, NAN, NULL);
    /* We may have been frozen before the suspend message, and have read it only after resuming. */
    if (!is_old && log_says_wake(message->text))
        sampler_send_gap(sampler, GAP_SLEPT, 0, NULL);
    return !is_old && (is_wanted || is_suspending);
}

/* journalctl can be killed, or exit when its files are replaced. If it never sent a message, it
 * probably cannot read the journal, and is not started again. */
static void keep_journal_running(struct sampler *sampler)
{
    struct kernel_feed *feed = &sampler->kernel;
    struct restartable_helper *journal = &feed->journal;
    if (journal->helper.pid && journal->helper.has_gone) {
        helper_abandon(&journal->helper);
        bool had_messages = feed->newest_s > feed->resumes_after_s;
        feed->journal_retry_s =
            had_messages ? FIRST_RETRY_S : fmin(2 * feed->journal_retry_s, LAST_RETRY_S);
        feed->resumes_after_s = feed->newest_s;
        journal->due_s = sampler->monotonic_s + feed->journal_retry_s;
        if (!had_messages)
            kernel_feed_send_gaps(sampler);
    } else if (feed->fd < 0 && restartable_may_start(sampler, journal) && feed->newest_s > 0) {
        feed->is_journal_restarted = true;
        journal->due_s = sampler->monotonic_s + LAST_RETRY_S;
        kernel_log_start_journal(&feed->journal.helper, true);
    }
}

bool kernel_feed_read(struct sampler *sampler)
{
    struct kernel_feed *feed = &sampler->kernel;
    if (feed->fd >= 0)
        feed->has_dropped |= kernel_log_receive_device(feed->fd, &feed->records, MAX_BYTES_AT_ONCE);
    else
        kernel_log_receive_journal(&feed->journal.helper, 0, &feed->records, MAX_BYTES_AT_ONCE);

    bool is_urgent = false;
    struct str rest = buf_str(&feed->records);
    for (struct kernel_message message; kernel_log_next(&rest, &message);)
        is_urgent |= take_message(sampler, &message);
    feed->is_backlog &= feed->records.len >= MAX_BYTES_AT_ONCE;
    buf_keep_last(&feed->records, rest.len < MAX_BYTES_AT_ONCE ? rest.len : 0);
    keep_journal_running(sampler);
    return is_urgent;
}

/* A restarted journalctl has another pipe, which is read with each sample. */
int sampler_kernel_fd(const struct sampler *sampler)
{
    const struct kernel_feed *feed = &sampler->kernel;
    if (feed->is_device)
        return feed->fd;
    return feed->journal.helper.pid && !feed->is_journal_restarted ? feed->journal.helper.fd : -1;
}

void kernel_feed_start(struct sampler *sampler)
{
    struct kernel_feed *feed = &sampler->kernel;
    feed->known = (struct rate_limit){.burst = 400, .every_s = 1};
    feed->others = (struct rate_limit){.burst = 600, .every_s = 1};
    feed->started_s = sampler->monotonic_s;
    log_add_known_literals(&feed->literals);

    struct stat status;
    feed->fd = kernel_log_open_device();
    feed->is_device = feed->fd >= 0 && fstat(feed->fd, &status) == 0 && S_ISCHR(status.st_mode);
    feed->is_backlog = feed->fd >= 0;
    if (feed->fd < 0)
        kernel_log_start_journal(&feed->journal.helper, true);
}

void kernel_feed_send_gaps(struct sampler *sampler)
{
    struct kernel_feed *feed = &sampler->kernel;
    if (feed->fd < 0 && !feed->journal.helper.pid)
        sampler_send_gap(sampler, GAP_NO_KERNEL_LOG, NAN, NULL);
    if (feed->has_dropped)
        sampler_send_gap(sampler, GAP_DROPPED, NAN, "the kernel's messages");
    feed->has_dropped = false;
}

void kernel_feed_stop(struct kernel_feed *feed)
{
    close_fd(&feed->fd);
    helper_abandon(&feed->journal.helper);
    buf_free(&feed->records);
    prefilter_free(&feed->literals);
}
