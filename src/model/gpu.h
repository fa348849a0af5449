/* One GPU: its identity, its readings, and its holders (the processes that use it). */
#pragma once

#include "model/driver_status.h"
#include "model/idleness.h"
#include "model/log_time.h"
#include "model/pci_address.h"
#include "model/reading.h"
#include "model/series.h"

#define NO_INDEX (-1)
#define GPU_MAX_HOLDERS 256
#define GPU_BUSY_PERCENT 50 /* of load */

/* The UUID and the address identify a GPU. The index can change, so it is compared only when
 * neither of those can be. */
struct gpu_id {
    char uuid[48];
    struct pci pci;
    int index;
};

#define GPU_ID_UNKNOWN ((struct gpu_id){.index = NO_INDEX})

/* The recovery action that the driver requests, in NVML's numbering. GPU_NEEDS_RESET holds it. */
enum recovery {
    RECOVERY_NONE,
    RECOVERY_RESET,
    RECOVERY_NODE_REBOOT,
    RECOVERY_DRAIN_P2P,
    RECOVERY_DRAIN_AND_RESET,
    RECOVERY_IMEX,
    RECOVERY_BUS_RESET,
    RECOVERY_SYSTEM_REBOOT,
};

struct holder {
    int pid;
    char command[128];
    double memory_mib;        /* NAN if the driver does not report it */
    bool computes;            /* it uses compute, and not only graphics */
    bool is_dead;             /* the driver lists it, but no such process exists */
    bool is_in_outer_lease;   /* it belongs to the lease that we run under */
    double since_s;           /* the uptime at which a recorder first saw it, or 0 */
    struct idleness idleness; /* only on the live machine */
    /* Only in a recording: its smallest size, and what holder_growth_mib() gave at `grown_s`. */
    double least_mib, grown_mib, grown_s;
};

/* How complete the list of holders is. The values are stored. */
enum holder_list {
    HOLDERS_UNKNOWN, /* no list was seen */
    HOLDERS_PARTIAL, /* a container, WSL or truncated text may hide some */
    HOLDERS_COMPLETE,
};

/* All the values of one reading. */
struct measured {
    bool present;
    double latest, min, max;
    uint64_t line, max_line; /* the input lines of the latest and highest values */
    struct series *series;   /* only for fast readings */
};

/* A `gpuwhy run` that has a GPU, or is waiting for it. */
struct lease_owner {
    int pid; /* 0 if there is none */
    unsigned uid;
};

struct gpu {
    struct gpu_id id;
    const char *source, *host; /* of the text that shows it, as in a log_time; or NULL */
    char name[64];
    char kernel_driver[24];
    struct driver_status status; /* the driver's response about this GPU */
    struct log_time seen;        /* the time of the latest sample */
    double clock_s;              /* that time on the series' axis */
    bool clock_is_real;          /* otherwise the axis counts samples */
    struct measured readings[READING_COUNT];
    enum holder_list holder_list;
    struct holder *holders;
    size_t holder_count;
    double reset_s;            /* the uptime at which `gpuwhy rescue` last reset it, or 0 */
    int context_error;         /* the CUDA error when `gpuwhy rescue` tested it, or 0 */
    const char *wrong_results; /* when a test last got wrong results from it, or NULL */
    bool root_saw_wrong_results;
    struct lease_owner lease;
    struct lease_owner
        outer_lease;          /* of the `gpuwhy run` that started us; not counted as a lease */
    double leased_mib;        /* by all leases together; INFINITY if one is exclusive */
    struct lease_owner queue; /* the first run that waits for it, if it is ahead of us */
};

/* Declares `item` as a pointer to each of a GPU's holders in turn. */
#define HOLDER_EACH(item, gpu)                                                                     \
    for (const struct holder *(item) = (gpu)->holders;                                             \
         (item) && (item) < (gpu)->holders + (gpu)->holder_count; (item)++)

/* "GPU 1", or "the GPU at 0000:01:00.0", or "the GPU". */
const char *gpu_label(struct arena *arena, const struct gpu_id *id);
bool gpu_id_is_known(const struct gpu_id *id);
/* Both are false if too little is known to compare. */
bool gpu_id_same(const struct gpu_id *a, const struct gpu_id *b);
bool gpu_id_differs(const struct gpu_id *a, const struct gpu_id *b);
/* Whether its UUID starts with `name`. CUDA accepts such prefixes too. */
bool gpu_id_has_uuid(const struct gpu_id *id, struct str name);
/* For sorting: by address, and then those with no address by index. */
int gpu_id_compare(const struct gpu_id *a, const struct gpu_id *b);
/* Fills in the parts of `id` that are unknown. */
void gpu_id_complete(struct gpu_id *id, const struct gpu_id *more);

/* Addresses, indexes and pids can be compared only between GPUs on the same machine. */
bool gpus_share_machine(const struct gpu *a, const struct gpu *b);

/* Starts a new sample; the readings that follow belong to it. */
void gpu_begin_sample(struct gpu *gpu, const struct log_time *at);

/* Adds a value to the current sample. Ignores NAN. */
void gpu_set(struct gpu *gpu, enum reading reading, double value);

/* Sets the GPU_SLOWED_BY readings from NVML's bit mask, which nvidia-smi prints too. */
void gpu_set_clock_reasons(struct gpu *gpu, uint64_t mask);

/* The latest and the highest value, or NAN. Every comparison with NAN is false, so a rule needs no
 * separate check. */
double gpu_get(const struct gpu *gpu, enum reading reading);
double gpu_peak(const struct gpu *gpu, enum reading reading);

/* By the current recovery action. An action that this release does not know counts as a reset. */
bool gpu_asks_for_reset(const struct gpu *gpu);
bool gpu_asks_for_reboot(const struct gpu *gpu);

/* Beyond GPU_MAX_HOLDERS, the list becomes partial. */
void gpu_add_holder(struct gpu *gpu, const struct holder *holder);
/* Memory in use that no live holder accounts for. 0 if the driver, a display or Linux could
 * explain it. */
double gpu_unowned_mib(const struct gpu *gpu);
void gpu_forget_holders(struct gpu *gpu);
bool gpu_has_dead_holder(const struct gpu *gpu);
/* By how much it had grown at that uptime. Growth fades to a third in a minute. */
double holder_growth_mib(const struct holder *holder, double uptime_s);
/* The server of MPS does the work of other processes. */
bool holder_is_mps(const struct holder *holder);
/* NULL if the pid is not a holder. */
struct holder *gpu_find_holder(const struct gpu *gpu, int pid);
void gpu_free(struct gpu *gpu);
