/* A machine's past, boot by boot. history/ reads it from black boxes, wtmp, the journal and pstore.
 * It is allocated in the evidence's arena.
 *
 * Times are UTC seconds, unless they are called uptimes. A "stop" is a boot that ended with no
 * shutdown: a freeze, a reset or a loss of power. */
#pragma once

#include "model/bmc_event.h"
#include "model/gpu.h"
#include "model/job.h"
#include "model/stress_results.h"
#include "model/witness.h"

#define HISTORY_MAX_BOOTS 2048
#define HISTORY_MAX_INCIDENTS 4096
#define HISTORY_MAX_BMC_EVENTS 1024

/* How much is kept of the time before an incident. */
#define BEFORE_INCIDENT_S 600.0

/* What wtmp or the journal shows about a boot's end. */
enum shutdown_record {
    SHUTDOWN_UNKNOWN,
    SHUTDOWN_LOGGED,
    SHUTDOWN_ASLEEP,
    SHUTDOWN_MISSING,
};

/* Why a recorder stopped. The values are stored. */
enum stop_reason {
    STOP_REASON_NONE,
    STOP_REASON_TERMINATED,
    STOP_REASON_INTERRUPTED,
    STOP_REASON_HUNG_UP,
};

/* What the user saw when the machine stopped, as given by --saw. */
enum user_report {
    SAW_NOTHING,
    SAW_FROZE,
    SAW_REBOOTED,
    SAW_POWERED_OFF,
};

enum boot_end {
    BOOT_END_UNKNOWN,
    BOOT_END_NOT_YET,
    BOOT_END_CLEAN,
    BOOT_END_RECORDER_STOPPED,
    BOOT_END_ASLEEP,
    BOOT_END_ABRUPT,
};

/* The rows of knowledge/tables/boot-ends.txt. */
extern const struct boot_verdict {
    enum boot_end end;
    const char *reason;
} boot_verdicts[BOOT_VERDICT_COUNT];

/* A part of a boot that was recorded without a break, under about the same load. */
struct interval {
    double from_s, to_s; /* uptimes */
    double peak_w;       /* of all the GPUs together; NAN without any */
    uint64_t busy_gpus;  /* a bit for each item of `history->gpus` */
    unsigned box;        /* which of the black boxes recorded it */
};

/* A property of the machine that can differ between boots. */
struct setting {
    const char *name, *value;
};

/* One user's use of the GPUs. */
struct usage {
    unsigned uid;
    const char *user;     /* NULL if not known */
    struct gpu_time time; /* of the GPUs on which the user had a compute process */
    double peak_mib;
    double last_s;
};

struct usage_table {
    LIST(struct usage) users;
};

/* These names are in black boxes or in JSON, so they cannot change. Those about a GPU are followed
 * by its address. */
#define SETTING_KERNEL "kernel"
#define SETTING_KERNEL_OPTIONS "kernel options"
#define SETTING_DRIVER "driver"
#define SETTING_BIOS "BIOS"
#define SETTING_SUPPLY "power supply"
#define SETTING_GPU "card at "
#define SETTING_ORDER "CUDA's number for "
#define SETTING_LIMIT "power limit of "
#define SETTING_LINK "link of "

/* The setting's name as people should read it. */
const char *setting_label(const struct setting *setting, struct arena *arena);

struct boot {
    uint64_t id; /* the first half of the kernel's boot id; 0 if only wtmp has this boot */
    double start_s;
    double next_start_s; /* NAN if no later boot is known */
    double earliest_s;   /* a lower bound for sorting, from its order in a black box; or 0 */
    bool is_current;
    bool is_undated; /* it is only known to come before the next boot */
    LIST(struct setting) settings;

    /* From black boxes. */
    double recorded_until_s; /* an uptime; NAN if it was not recorded */
    enum stop_reason stop_reason;
    double fell_asleep_s; /* the uptime at which it suspended, if it never resumed; or 0 */
    bool is_contained;    /* recorded in a container or WSL, which can end at any time */
    LIST(struct interval) intervals;
    struct usage_table usage;
    struct interval last_seconds; /* before an abrupt stop; `to_s` is 0 if they are not known */
    /* Known kernel messages from its first minutes, which may show how the previous boot ended. */
    LIST(const char) first_messages;

    /* As read during this boot, so mostly about the one before. */
    struct {
        const char *identity;
        bool has_reset;
        double timeout_s; /* 0 unless it was seen running */
    } watchdog;
    bool has_bmc;
    int last_power_event;

    /* From other sources. */
    enum shutdown_record wtmp, journal;
    const char *journal_id;   /* the full boot id; NULL if the journal does not have this boot */
    double logged_until_s;    /* its last time in wtmp, the journal, a run or a note; or NAN */
    const char *last_message; /* the last message in the journal, or NULL */
    struct witness_report witnesses[WITNESS_COUNT];
    bool announced_shutdown;  /* over netconsole */
    bool recorder_was_killed; /* a second machine found the kernel running, and the recorder gone */
    bool has_crash_signs;     /* the next boot found signs of an abrupt stop */
    bool went_silent;         /* its records end during a job whose other nodes then failed */
    enum user_report saw;
    struct stage *open_stage; /* the stress stage that was running at its end, or NULL */

    /* The conclusion that diagnose/ draws from the fields above. */
    enum boot_end ending;
    const char *reason;
    enum stop_kind stop_kind; /* of an abrupt end, as far as a witness shows it */
    enum witness decided_by;  /* if that is a loss of power, a freeze or a panic */
};

/* An abrupt stop, a fault that a recorder found, or a run that failed. */
struct incident {
    struct boot *boot;
    double uptime_s;
    const char *finding, *title; /* both NULL for a stop */
    const struct run *run;       /* or NULL */
};

/* A comment that the user added with `gpuwhy note`. */
struct note {
    double at_s;
    const char *text;
    struct boot_time made; /* by the clock at the time, which may have been wrong */
};

struct history {
    double now_s;
    const char *dir;         /* as given with --dir, or NULL */
    const char *witness_dir; /* the same machine's box from a witness, or NULL */
    const char *host;        /* as stored in the black box, or NULL */
    bool is_foreign;         /* the black box is another machine's */
    bool is_being_recorded;
    bool has_unread_box;             /* so it is not known whether a recorder runs, or ran */
    LIST(struct boot) boots;         /* oldest first */
    LIST(struct incident) incidents; /* oldest first */
    struct run_list runs;
    LIST(struct note) notes; /* oldest first */
    LIST(struct bmc_event) bmc_events;
    struct usage_table usage;
    LIST(struct gpu_id) gpus; /* by address, at most 64 */

    /* The incident or time that the rest of the evidence is about. If its `boot` is NULL, there is
     * none. */
    struct incident focus;
    bool focus_is_incident;
    bool has_readings_before; /* the evidence has readings from just before the focus */
    double since_s;           /* the start of the search for an incident, or 0 */
};

/* The last time at which anything shows that the boot was still running. */
double boot_last_seen_s(const struct boot *boot);
/* False if the recorder stopped first, or the machine is known to have kept running without it. */
bool boot_was_recorded_to_its_end(const struct boot *boot);
/* Whether only the recording dates its end, and the next boot came too late to confirm that. */
bool boot_end_is_uncertain(const struct boot *boot);
/* The value of a setting, or NULL. */
const char *boot_setting(const struct boot *boot, const char *name);
/* Copies the name and value, and replaces an earlier value. */
void boot_set(struct boot *boot, struct arena *arena, const char *name, struct str value);
/* The recorded seconds, and those in which a GPU was busy. */
double boot_recorded_s(const struct boot *boot);
double boot_busy_s(const struct boot *boot);
/* The highest total power of its GPUs, or NAN. */
double boot_peak_w(const struct boot *boot);

/* Finds the boot with that id, or adds it. Id 0 always adds one. NULL if the table is full. */
struct boot *history_boot(struct history *history, struct arena *arena, uint64_t id);
/* NULL if there is no such boot, and for id 0. */
struct boot *history_find_boot(const struct history *history, uint64_t id);
/* Sorts the boots, incidents, runs and notes, and sets each boot's `next_start_s`. It first
 * corrects the times of notes and runs by the final clock of their boot. */
void history_sort(struct history *history);
/* The last boot that began at or before that time, or NULL. */
struct boot *history_boot_at(const struct history *history, double at_s);
/* 0 for the last boot, -1 for the one before, as journalctl counts. */
int history_boot_offset(const struct history *history, const struct boot *boot);
static inline bool history_is_about_a_stop(const struct history *history)
{
    return history->focus_is_incident && history->focus.boot && !history->focus.finding;
}

/* Whether this machine is known to have no recorder running. */
static inline bool history_lacks_recorder(const struct history *history)
{
    return !history->is_being_recorded && !history->is_foreign && !history->has_unread_box;
}

double incident_time_s(const struct incident *incident);
/* The id and title of its finding. These also work for a stop. */
const char *incident_id(const struct incident *incident);
const char *incident_title(struct arena *arena, const struct incident *incident);
/* Whether a note was made after it. */
bool history_has_note_after(const struct history *history, const struct incident *incident);

void usage_add(struct usage_table *table, struct arena *arena, const struct usage *more);

/* "clean", "abrupt" and so on. */
extern const char *const boot_end_names[];

/* One exported row: a sample, or a summary of the `span_s` seconds up to its time. */
struct reading_row {
    struct boot_time at;
    const struct gpu_id *gpu; /* NULL for the host */
    const struct reading_info *info;
    double value, min, max, span_s;
};
