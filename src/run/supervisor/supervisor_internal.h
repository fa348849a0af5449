/* What the parts of the supervisor share. */
#pragma once

#include "blackbox/writer.h"
#include "model/job.h"
#include "model/secrets.h"
#include "notify/notifier.h"
#include "os/helper.h"
#include "parse/text/job_progress.h"
#include "recorder/user_command.h"
#include "run/job/process_tree.h"
#include "run/supervisor/growth_watch.h"
#include "run/supervisor/hang_detect.h"
#include "run/supervisor/job_setup.h"
#include "run/supervisor/memory_shares.h"
#include "run/supervisor/speed_watch.h"
#include "run/supervisor/supervisor.h"

struct supervisor {
    struct job job;
    const struct supervisor_options *options;
    struct relay_shared *shared;
    int socket_fd; /* -1 once the relay has exited */
    struct arena arena;

    struct run run;
    const char *name;           /* of its record */
    int runs_fd;                /* or -1 */
    int stacks_fd;              /* or -1; open for its lock */
    int probes_fd;              /* or -1 */
    const char *local_hook_dir; /* NULL if the hook's files are beside the record */
    struct buf probe_messages;
    struct job_setup setup;
    struct run_saver *saver;
    struct job_progress steps;
    char progress[64];
    struct buf output;
    uint64_t read_bytes, saved_bytes; /* the size of the output at the last read and save */
    double saved_s;

    struct lease lease;
    struct sampling_loop *loop;
    struct writer writer;
    bool is_recording, cannot_record;
    struct user_command on_finding, on_end;
    struct notifier notifier;
    bool job_has_exited, has_announced_end;
    struct boot_time now;
    unsigned ticks;

    struct process_tree tree;
    struct resource resources[RESOURCE_COUNT];
    struct shares shares;
    struct growth_watch growth;
    struct guard *guard;    /* or NULL */
    struct secrets secrets; /* of its command and its environment */
    double oom_kills, oom_kill_s;
    double asked_to_save_s, save_ends_s; /* on the monotonic clock, or 0 */
    bool has_tried_checkpoint_signal;
    struct {
        const char *id, *title; /* of the finding */
        double training_s;      /* of the job's pace, at that moment */
    } saved_for;
    bool has_failed;
    bool has_made_python_path;
    LIST(const char) reported_at_start, reported; /* findings' ids */
    bool has_only_survivors; /* the relay has exited, but some of the job still runs */
    unsigned ticks_to_wait;  /* if not 0, the loop ends after so many */

    struct hang_detector hang;
    struct speed_watch speed;
    double nan_reported_s; /* on the monotonic clock, or 0 */
};

/* supervisor.c */
void supervisor_print(struct supervisor *supervisor, const char *format, ...) PRINTF_LIKE(2);
/* Prints a report, and passes it to the --on-finding command. */
void supervisor_report(struct supervisor *supervisor, struct report *report);
void supervisor_set_verdict(struct supervisor *supervisor, const struct finding *finding);
/* Updates the run record with that much of the job's last output, and queues it for saving. */
void supervisor_save(struct supervisor *supervisor, size_t output_bytes);
/* Takes what is new of the run's setup, as job_setup_receive() does. */
bool supervisor_read_setup(struct supervisor *supervisor, double timeout_s);
struct evidence *supervisor_evidence(const struct supervisor *supervisor);
double supervisor_run_age_s(const struct supervisor *supervisor);
void supervisor_read_progress(struct supervisor *supervisor);
/* Scans the job's processes, and records which GPUs they use. */
void supervisor_scan(struct supervisor *supervisor);

/* job_start.c. Returns whether the job may start. */
bool job_start_prepare(struct supervisor *supervisor);
/* Gives the job a variable, as NAME=value. NAME alone removes it. */
void supervisor_set_variable(const struct supervisor *supervisor, const char *assignment);

/* job_tick.c: the sampling loop's callbacks. */
void supervisor_on_tick(void *context, struct boot_time now);
void supervisor_on_finding(void *context, struct report *report);
void supervisor_try_recording(struct supervisor *supervisor);
void supervisor_measure_ram(struct supervisor *supervisor);

/* announce.c. Failures are printed. Only the last two wait, for a few seconds at most. */
void announce_start(struct supervisor *supervisor);
/* Sends it if it is grave and the job is running. */
void announce_finding(struct supervisor *supervisor, const struct report *report);
/* Takes the report with the run's verdict. Only the first call counts. */
void announce_end(struct supervisor *supervisor, const struct report *report);
/* Announces an end that had no such report. */
void announce_finish(struct supervisor *supervisor);
void announce_not_started(struct supervisor *supervisor);

/* guard_watch.c. They do nothing without --guard-memory. Call the first before any thread starts.
 * The last waits while the guard is stopping the job, and sets the run's `guard_stop`. */
void guard_watch_start(struct supervisor *supervisor);
void guard_watch_tick(struct supervisor *supervisor);
void guard_watch_finish(struct supervisor *supervisor);

/* local_hook.c. The first may set `local_hook_dir`, and creates the run's file for stacks there. */
void local_hook_open(struct supervisor *supervisor);
void local_hook_remove_files(const struct supervisor *supervisor);

/* probe_inbox.c. Takes the messages that are waiting. */
void probe_inbox_receive(struct supervisor *supervisor);

/* nan_watch.c. Warns of a loss that stays NaN. The second also gives a job that exited with 0 its
 * verdict. */
void nan_watch_tick(struct supervisor *supervisor);
void nan_watch_finish(struct supervisor *supervisor);
/* checkpoint_signal.c */
/* For a fault that the job may survive. It asks only a job that has never been asked. */
void checkpoint_signal_on_fault(struct supervisor *supervisor, const struct finding *fault);
/* After the job's exit. If that was its answer to such a request, the fault is the run's verdict.
 */
void checkpoint_signal_finish(struct supervisor *supervisor);
/* Before the job is stopped. The first returns whether it has been asked. After that, the second is
 * true until the job has saved or does not seem to begin, and the third waits that long. */
bool checkpoint_signal_send(struct supervisor *supervisor);
bool checkpoint_signal_is_saving(struct supervisor *supervisor);
void checkpoint_signal_await(struct supervisor *supervisor);

/* speed_watch.c */
void speed_watch_tick(struct supervisor *supervisor);

/* kernel_probe.c. The first two do nothing without DEBUG_CUDA_ERROR. */
void kernel_probe_arm(struct supervisor *supervisor, bool has_hook);
/* Sets the run's `kernel_fault`. `output` is the end of the job's. */
void kernel_probe_read(struct supervisor *supervisor, struct str output);
void kernel_probe_remove_files(const struct supervisor *supervisor);

/* job_exit.c */
void job_exit_explain(struct supervisor *supervisor);
/* For a job that exited with 0: warns of what a longer run would suffer from. */
void job_exit_warn(struct supervisor *supervisor);

/* job_kill.c */
/* Kills all the job's processes except daemons. `what` names the job in the message. */
void job_kill(struct supervisor *supervisor, const char *what, bool asks_to_save);
/* Kills the job's idle leftovers. If it has leftovers, checking them takes some seconds. */
void job_kill_leftovers(struct supervisor *supervisor);
/* Lists the processes that are still running, and returns whether there are any. */
bool job_report_survivors(struct supervisor *supervisor);
