/* What the parts of the sampler share. */
#pragma once

#include "base/rate_limit.h"
#include "blackbox/sample_packing.h"
#include "collect/common/collector.h"
#include "collect/host/resources.h"
#include "collect/sampler/sampler.h"
#include "parse/text/prefilter.h"

#define MAX_USERS 64
#define POWER_SLOTS 1024

struct power_sample {
    double uptime_s, power_w;
};

struct tracked_holder {
    int pid;
    double uid; /* NAN if the process cannot be seen */
    char name[16];
    double memory_mib, sent_mib, since_s;
    bool computes;
    bool is_listed; /* in the list that is being received */
    enum presence presence, sent_presence;

    bool has_caused_load;       /* in the span that is being received */
    enum idle_state span_state; /* in the last complete span */
    struct idleness idleness;   /* its `seconds` are not set */
    enum idle_state sent_idle_state;
    double worked_s, idle_from_s; /* uptimes; the first is NAN if it was never seen to work */
    double user_idle_s;           /* how long all its user's processes on this GPU have been idle */
};

/* Since the last ENTRY_USE. */
struct tracked_user {
    double uid, gpu_s, measured_s, idle_s, peak_mib;
};

struct tracked_gpu {
    struct gpu_id id;
    char name[64];
    char bridges[128];
    double latest[READING_COUNT];
    double widest_link; /* some GPUs narrow their link while idle */
    double peak_load;   /* in the span that is being received, or NAN */
    double left_s;      /* the uptime at which a holder last left, or NAN */
    bool names_users;   /* the driver has said, at some time, which holder caused its load */
    struct batch batch;
    struct power_sample power[POWER_SLOTS]; /* a ring, indexed by time */
    double last_power_s; /* the uptime of its latest power sample, or since when the first is due */
    bool is_open;        /* in the helper that is running now */
    bool is_ambiguous;   /* it is one of several GPUs on the bus, and it is not known which */
    struct driver_status error, sent_status;
    struct entry sent_gpu;
    enum holder_list holder_list;
    bool has_too_many_holders;
    size_t holder_count;
    struct tracked_holder holders[GPU_MAX_HOLDERS];
};

#define TRACKED_EACH(holder, gpu)                                                                  \
    for (struct tracked_holder *holder = (gpu)->holders; /* NOLINT(bugprone-macro-parentheses) */  \
         (holder) < (gpu)->holders + (gpu)->holder_count; (holder)++)

/* A helper that is started many times, but never while the previous process still exists. */
struct restartable_helper {
    struct helper helper;
    double started_s, due_s;
};

struct kernel_feed {
    int fd; /* /dev/kmsg, or -1 */
    bool is_device;
    struct restartable_helper journal;
    double journal_retry_s;
    bool is_journal_restarted;
    double newest_s, resumes_after_s; /* the newest stamp: now, and when journalctl last exited */
    struct buf records;
    bool is_backlog; /* the messages being read are from before the start */
    double started_s;
    struct rate_limit known, others;
    bool has_dropped;
    struct prefilter literals;
};

struct sampler {
    struct sampler_options options;
    struct collector *on_demand; /* NULL if it samples continuously */
    struct sink sink;
    struct boot_time now;
    double monotonic_s; /* at `now` */
    bool is_repeating;  /* this sample also sends what has not changed */
    double repeat_due_s, host_due_s, bus_due_s, full_host_due_s, witnesses_due_s;

    struct host_reader host_reader;
    struct batch host;
    bool hides_gpus, hides_processes; /* as in `struct machine` */
    bool hides_users;                 /* hidepid keeps other users from seeing who runs what */
    bool hides_kernel_log;            /* dmesg_restrict keeps them from reading the kernel log */

    struct restartable_helper driver, cuda, disk_space, bmc;
    double retry_s;
    bool is_paused;
    char driver_version[32];
    struct driver_status error, sent_status; /* of the driver as a whole */
    int driver_gpu_count;
    size_t gpu_count;                             /* of those, the ones that have a thread */
    struct tracked_gpu *gpus[HELPER_MAX_THREADS]; /* by thread */
    bool has_matched_bus;                         /* since the driver's helper last started */
    double total_power_sent_s;

    struct tracked_user users[MAX_USERS];
    size_t user_count;

    struct kernel_feed kernel;
};

/* sampler.c */
bool restartable_may_start(const struct sampler *sampler, struct restartable_helper *helper);
/* Returns whether it was started. */
bool restartable_start(struct sampler *sampler, struct restartable_helper *helper,
                       enum helper_kind kind);
/* The next record that has already arrived. */
bool restartable_next(struct restartable_helper *helper, struct record *record);
void restartable_release_if_ended(struct restartable_helper *helper);
void sampler_send_gap(struct sampler *sampler, enum gap_kind kind, double seconds,
                      const char *text);
void sampler_send_batch(struct sampler *sampler, struct batch *batch, double source);
double sampler_uptime_of(const struct sampler *sampler, double monotonic_s);

/* sample_driver.c */
void driver_take_record(struct sampler *sampler, const struct record *record);
/* Keeps the helper running, and sends what is new. */
void driver_sample(struct sampler *sampler);
/* Kills the helpers that have the GPUs open. */
void driver_release(struct sampler *sampler);

/* sample_status.c. Sends the status of the driver and of each GPU, where it has changed. */
void status_send(struct sampler *sampler);

/* sample_gpus.c */
void gpu_add_sample(struct tracked_gpu *gpu, int reading, double uptime_s, double value);
/* Whether entries may name it yet. A GPU that was sent by index and then by address would count as
 * two. */
bool gpu_is_identified(const struct sampler *sampler, const struct tracked_gpu *gpu);
void gpus_read_links(struct sampler *sampler);
void gpus_send(struct sampler *sampler);

/* sample_total_power.c. Adds up the power samples in the GPUs' batches, into the host's batch. */
void total_power_add(struct sampler *sampler);

/* sample_holders.c */
void holders_take(struct sampler *sampler, struct tracked_gpu *gpu, struct holder_record sent);
/* Ends a list. A holder that was not in it has left. */
void holders_end_list(struct sampler *sampler, struct tracked_gpu *gpu);
/* Sends the holders that have changed, or all of them. */
void holders_send(struct sampler *sampler, struct tracked_gpu *gpu, bool sends_all);
void holders_count_use(struct sampler *sampler, double seconds);
void holders_send_use(struct sampler *sampler);

/* sample_idleness.c */
void idleness_take_user(struct tracked_gpu *gpu, int pid);
void idleness_end_span(struct sampler *sampler, struct tracked_gpu *gpu, double span_s);

/* sample_kernel_log.c */
void kernel_feed_start(struct sampler *sampler);
bool kernel_feed_read(struct sampler *sampler);
void kernel_feed_send_gaps(struct sampler *sampler);
void kernel_feed_stop(struct kernel_feed *feed);

/* sample_witnesses.c */
void witnesses_sample(struct sampler *sampler);

/* sample_settings.c */
void settings_send(struct sampler *sampler);
