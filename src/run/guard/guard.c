#include "run/guard/guard.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/fd.h"
#include "os/helper.h"
#include "os/own_memory.h"
#include "run/guard/copied_pages.h"
#include "run/guard/locked_memory.h"
#include "run/guard/shortage.h"

#define MEASURE_EVERY_S 1.0
#define MEASURE_IF_SHORT_S 0.1
#define STOPPING_INTERVAL_S 0.01
/* A process that only draws but holds more may run a model through Vulkan. */
#define MAX_DESKTOP_MIB 2048.0

struct watch {
    struct guard *guard;
    struct relay_shared *shared;
    struct ram_pools pools;
    struct shortage shortages[MAX_POOLS];
    struct job_members members;
    struct copied_pages copies;
    struct gpu_report gpu_report;
    unsigned gpu_sequence;
    double measured_s;
};

enum guard_phase guard_phase(const struct guard *guard)
{
    return __atomic_load_n(&guard->phase, __ATOMIC_ACQUIRE);
}

static void set_phase(struct guard *guard, enum guard_phase phase)
{
    __atomic_store_n(&guard->phase, phase, __ATOMIC_RELEASE);
}

static void read_levels(struct watch *watch)
{
    for (size_t i = 0; i < watch->pools.count; i++)
        shortage_add_level(&watch->shortages[i], ram_pools_read(&watch->pools, i),
                           clock_monotonic_s());
}

static enum guard_cause cause_in(const struct watch *watch, size_t pool)
{
    return shortage_cause(&watch->shortages[pool], watch->pools.items[pool].cgroup != NULL);
}

/* A cgroup is not charged for a GPU's memory, so this concerns only the machine's pool. */
static void take_gpu_report(struct watch *watch)
{
    const struct gpu_report *report = &watch->gpu_report;
    if (!gpu_report_take(&watch->guard->gpus, &watch->gpu_sequence, &watch->gpu_report))
        return;
    struct gpu_use use = {.has_rival = !report->is_complete};
    for (size_t i = 0; report->knows_pids && i < report->count; i++) {
        const struct reported_holder *holder = &report->holders[i];
        bool is_own = job_members_has(&watch->members, holder->pid);
        *(is_own ? &use.own_mib : &use.others_mib) += holder->mib;
        use.has_rival |= !is_own && (holder->computes || holder->mib > MAX_DESKTOP_MIB);
    }
    use.is_known = report->is_complete || use.own_mib > 0;
    shortage_add_gpu_use(&watch->shortages[0], use);
}

static void measure_job(struct watch *watch)
{
    job_members_scan(&watch->members);
    read_levels(watch); /* again, since the scan of a large job takes a while */
    struct job_size size = job_members_measure(&watch->members);
    int copied_mib = __atomic_exchange_n(&watch->copies.copied_mib, 0, __ATOMIC_RELAXED);
    bool is_near = false;
    shortage_add_reservation(&watch->shortages[0], size.reserved_mib);
    for (size_t i = 0; i < watch->pools.count; i++) {
        shortage_add_size(&watch->shortages[i], size.own_mib, copied_mib);
        is_near |= shortage_is_near(&watch->shortages[i]);
    }
    take_gpu_report(watch);
    __atomic_store_n(&watch->copies.is_wanted, is_near, __ATOMIC_RELAXED);
    watch->measured_s = clock_monotonic_s();
}

static bool is_measurement_due(const struct watch *watch)
{
    double age_s = clock_monotonic_s() - watch->measured_s;
    for (size_t i = 0; i < watch->pools.count; i++) {
        const struct shortage *shortage = &watch->shortages[i];
        if (shortage_needs_size(shortage) ||
            (cause_in(watch, i) && (shortage_is_from_job(shortage) || age_s >= MEASURE_IF_SHORT_S)))
            return true;
    }
    return age_s >= MEASURE_EVERY_S ||
           __atomic_load_n(&watch->guard->gpus.sequence, __ATOMIC_RELAXED) != watch->gpu_sequence;
}

/* Its cause is GUARD_NONE if the job may go on. */
static struct guard_stop decide(const struct watch *watch)
{
    for (size_t i = 0; watch->members.count && i < watch->pools.count; i++) {
        const struct shortage *shortage = &watch->shortages[i];
        if (cause_in(watch, i) && shortage_is_from_job(shortage))
            return (struct guard_stop){.cause = cause_in(watch, i),
                                       .available_mib = fmax(shortage->level.available_mib, 0),
                                       .total_mib = shortage->level.total_mib,
                                       .own_mib = shortage->own_mib,
                                       .gpu_mib = shortage_gpu_mib(shortage),
                                       .stall_percent = fmin(100 * shortage->stall_share, 100)};
    }
    return (struct guard_stop){GUARD_NONE};
}

/* Follows the job and the RAM for a moment. Returns whether the job still runs, and may go on. */
static bool wait_a_moment(struct watch *watch, double asked_s)
{
    clock_sleep(STOPPING_INTERVAL_S);
    job_members_scan(&watch->members);
    read_levels(watch);
    for (size_t i = 0; i < watch->pools.count; i++)
        if (shortage_is_critical(&watch->shortages[i], clock_monotonic_s() - asked_s))
            return false;
    return watch->members.count > 0;
}

static bool is_save_over(const struct guard *guard)
{
    return __atomic_load_n(&guard->is_save_over, __ATOMIC_RELAXED) ||
           __atomic_load_n(&guard->is_dismissed, __ATOMIC_RELAXED);
}

/* Returns false if the job has exited or must be killed at once. */
static bool let_job_save(struct watch *watch, double asked_s)
{
    for (size_t i = 0; i < watch->pools.count; i++)
        if (!shortage_leaves_time_to_save(&watch->shortages[i]))
            return true;
    for (double deadline_s = clock_deadline_s(GUARD_SAVE_S);
         !is_save_over(watch->guard) && clock_monotonic_s() < deadline_s;) {
        set_phase(watch->guard, GUARD_SAVING);
        if (!wait_a_moment(watch, asked_s))
            return false;
    }
    if (guard_phase(watch->guard) == GUARD_SAVING) /* it may have exited just now */
        job_members_scan(&watch->members);
    return true;
}

static void stop_job(struct watch *watch)
{
    struct job_members *members = &watch->members;
    __atomic_store_n(&watch->shared->end.was_stopped, true, __ATOMIC_RELEASE);
    double asked_s = clock_monotonic_s();
    bool has_time = let_job_save(watch, asked_s);
    watch->guard->stop.needed_no_term = !members->count;
    set_phase(watch->guard, GUARD_STOPPING);
    job_members_signal(members, SIGTERM);
    for (double deadline_s = clock_deadline_s(GUARD_GRACE_S);
         has_time && clock_monotonic_s() < deadline_s;)
        has_time = wait_a_moment(watch, asked_s);

    for (double deadline_s = clock_deadline_s(GUARD_KILL_TIMEOUT_S);
         members->count && clock_monotonic_s() < deadline_s; job_members_scan(members)) {
        watch->guard->stop.was_killed = true;
        job_members_signal(members, SIGKILL);
        clock_sleep(STOPPING_INTERVAL_S);
    }
}

static void watch_job(struct watch *watch)
{
    while (!__atomic_load_n(&watch->guard->is_dismissed, __ATOMIC_RELAXED)) {
        read_levels(watch);
        if (is_measurement_due(watch)) {
            measure_job(watch);
            watch->guard->stop = decide(watch);
        }
        if (watch->guard->stop.cause) {
            stop_job(watch);
            return;
        }
        double interval_s = INFINITY;
        for (size_t i = 0; i < watch->pools.count; i++)
            interval_s = fmin(interval_s, shortage_interval_s(&watch->shortages[i]));
        clock_sleep(interval_s);
    }
}

static _Noreturn void guard_main(struct guard *guard, struct relay_shared *shared,
                                 int supervisor_pid)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_NAME, HELPER_NAME_PREFIX "guard");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != supervisor_pid)
        _exit(0);
    fd_close_from(STDERR_FILENO + 1);

    struct watch *watch = must_calloc(sizeof *watch);
    watch->guard = guard;
    watch->shared = shared;
    ram_pools_open(&watch->pools);
    job_members_init(&watch->members, shared, supervisor_pid);
    job_members_init(&watch->copies.members, shared, supervisor_pid);
    copied_pages_start(&watch->copies);
    /* These two need privileges, and the guard works without them. */
    setpriority(PRIO_PROCESS, 0, PRIO_MIN);
    oom_score_set("-900");
    mlock(guard, sizeof *guard);
    mlock(shared, offsetof(struct relay_shared, output_lock));
    measure_job(watch);
    /* The first call of a library's function runs the loader, which is not locked. */
    kill(getpid(), 0);
    guard->is_locked = locked_memory_take(watch, sizeof *watch);

    set_phase(guard, GUARD_WATCHING);
    watch_job(watch);
    set_phase(guard, GUARD_DONE);
    _exit(0);
}

struct guard *guard_start(struct relay_shared *shared, bool lets_job_save)
{
    struct guard *guard =
        mmap(NULL, sizeof *guard, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (guard == MAP_FAILED)
        return NULL;
    guard->is_save_over = !lets_job_save;
    int supervisor_pid = getpid();
    pid_t pid = fork();
    if (pid == 0)
        guard_main(guard, shared, supervisor_pid);
    guard->pid = pid;
    return pid < 0 ? NULL : guard;
}
