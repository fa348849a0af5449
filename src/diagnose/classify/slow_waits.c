#include "diagnose/classify/slow_waits.h"
#include "model/gpu_memory.h"

#include <stdio.h>

#define MAX_LOST_SHARE 0.99
/* A job may well save or compile two or three times near its start. */
#define MIN_EPISODES 4
#define WANTED_SHARE 0.02 /* for checkpoints or logging */

#define MIN_TIMED_STEPS_PER_S 5
#define MIN_WAITING_CORES 0.5
#define MIN_THROTTLED_SHARE 0.5
#define FULL_SHARE 0.75 /* of some cores, or of one worker's time */
#define SLEEPING_SHARE 0.5
#define SPARE_WORKERS 1.25
#define MAX_SLEEPING_WORKERS 32

#define MAX_ERROR 0.05
#define MIN_SYNC_SHARE 0.25
#define MIN_SYNC_IDLE 0.4
#define MIN_LAUNCH_IDLE 0.6
#define FEW_OPERATIONS_PER_S 500
#define MANY_OPERATIONS_PER_S 8000

#define COMPUTING (USE_BIT(USE_MODEL) | USE_BIT(USE_BACKWARD))
#define RANK_WAITS (USE_BIT(USE_BACKWARD) | USE_BIT(USE_PEERS) | USE_BIT(USE_SYNC))

bool slow_blame(struct slow_search *search, enum slow_cause cause, double lost_share,
                struct hot_line line)
{
    struct slowdown *slow = &search->slow;
    slow->cause = cause;
    slow->lost_share = lost_share > MAX_LOST_SHARE ? MAX_LOST_SHARE : lost_share;
    slow->gain = 1 / (1 - slow->lost_share);
    if (line.frame.line) {
        struct str file = str_take(line.frame.file, sizeof slow->place - sizeof ":-2147483648");
        snprintf(slow->place, sizeof slow->place, "%.*s:%d", STR_ARG(file), line.frame.line);
        STR_COPY(slow->function,
                 str_starts(line.frame.function, "<") ? STR_EMPTY : line.frame.function);
    }
    return true;
}

static double lost_to(const struct slow_search *search, unsigned uses)
{
    return fmin(profile_share(search->lead, uses), search->idle);
}

/* A sample may wait some milliseconds for the GIL, so short waits are better timed. A long one may
 * be cut by the window's end, and the start of workers is never timed. */
static double data_share(const struct slow_search *search)
{
    const struct process_profile *lead = search->lead;
    double sampled = profile_share(lead, USE_BIT(USE_DATA));
    if (!(lead && sampled > 0 && lead->batch_wait_s > sampled * lead->timed_s / 2 &&
          search->profile->steps_per_s >= MIN_TIMED_STEPS_PER_S))
        return sampled;
    return fmin(
        lead->batch_wait_s / lead->timed_s + share_of_stacks(lead, PATTERN_WORKER_START_STACK), 1);
}

/* The line at which `slow` spends most time that `fast` does not. */
static struct hot_line extra_line(const struct process_profile *slow,
                                  const struct process_profile *fast)
{
    AUTO(arena_free) struct arena scratch = {0};
    struct hot_lines own = {0}, others = {0};
    hot_lines_add(&own, slow, ALL_USES & ~RANK_WAITS, &scratch);
    hot_lines_add(&others, fast, ALL_USES & ~RANK_WAITS, &scratch);
    struct hot_line found = {0};
    LIST_EACH(line, own.list) {
        const struct hot_line *same = hot_lines_find(&others, &line->frame);
        line->seconds -= same ? same->seconds * slow->sampled_s / fast->sampled_s : 0;
        found = line->seconds > found.seconds ? *line : found;
    }
    return found;
}

/* The others wait for it in a collective, in their backward pass, or for their spinning GPUs. */
bool find_slow_rank(struct slow_search *search)
{
    const struct process_profile *slowest = NULL, *next = NULL;
    LIST_EACH(process, search->profile->processes) {
        if (process->rank == NO_RANK || process->is_worker ||
            !(profile_share(process, USE_BIT(USE_MODEL) | RANK_WAITS) > 0))
            continue;
        double waits = profile_share(process, RANK_WAITS);
        if (!slowest || waits < profile_share(slowest, RANK_WAITS)) {
            next = slowest;
            slowest = process;
        } else if (!next || waits < profile_share(next, RANK_WAITS)) {
            next = process;
        }
    }
    double lost = profile_share(next, RANK_WAITS) - profile_share(slowest, RANK_WAITS);
    if (!next || next->rank == slowest->rank || lost < MIN_LOST_SHARE)
        return false;
    search->slow.slow_rank = slowest->rank;
    return slow_blame(search, SLOW_RANK, lost, extra_line(slowest, next));
}

/* One of these may fill a whole window, so its share is that of the whole run. Where steps are not
 * counted, the window must show other work too. */
static double repeated_share(const struct slow_search *search, enum time_use use)
{
    const struct use_totals *totals = &search->profile->totals;
    double share = profile_share(search->lead, USE_BIT(use));
    if (totals->steps == 0)
        return profile_share(search->lead, COMPUTING) > 0 ? share : 0;
    return share > 0 && totals->episodes[use] >= MIN_EPISODES ? totals->use_s[use] / totals->span_s
                                                              : 0;
}

static double first_digit_of(double number)
{
    double unit = pow(10, floor(log10(number)));
    return round(number / unit) * unit;
}

bool find_repeated_work(struct slow_search *search)
{
    static const struct {
        enum time_use use;
        enum slow_cause cause;
    } kinds[] = {{USE_COMPILING, SLOW_COMPILING},
                 {USE_CHECKPOINT, SLOW_CHECKPOINTS},
                 {USE_LOGGING, SLOW_LOGGING}};
    const struct use_totals *totals = &search->profile->totals;
    ARRAY_EACH(kind, kinds) {
        double share = repeated_share(search, kind->use);
        if (fmin(share, search->idle) < MIN_LOST_SHARE)
            continue;
        /* A logger may wait for the GPU's work. The others first let it finish, and the GPU's load
         * of once a second says little about pauses as long as theirs. */
        slow_blame(search, kind->cause,
                   kind->use == USE_LOGGING ? fmin(share, search->idle) : share,
                   hottest_line(search->lead, USE_BIT(kind->use)));
        search->slow.is_estimate = totals->steps == 0;
        search->slow.wanted =
            first_digit_of(search->slow.lost_share * search->slow.gain / WANTED_SHARE);
        /* The steady pace leaves these out. */
        search->slow.steps_per_s = totals->steps / totals->span_s;
        search->slow.earlier_steps_per_s = 0;
        return true;
    }
    return false;
}

struct cpu_use {
    double count, run_cores, wait_cores, most_threads;
};

static struct cpu_use cpu_use_of(const struct profile *profile, bool only_workers)
{
    struct cpu_use use = {0};
    LIST_EACH(process, profile->processes) {
        if (only_workers && !process->is_worker)
            continue;
        use.count += process->busy_threads > 0 || process->sampled_s > 0 || only_workers;
        use.run_cores += process->run_s / profile->cpu.measured_s;
        use.wait_cores += process->wait_s / profile->cpu.measured_s;
        use.most_threads = fmax(use.most_threads, process->busy_threads);
    }
    return use;
}

/* Where the loader's time goes: in its workers, if it has any. */
static struct hot_line loader_line(const struct slow_search *search)
{
    AUTO(arena_free) struct arena scratch = {0};
    struct hot_lines lines = {0};
    LIST_EACH(process, search->profile->processes)
        if (process->is_worker)
            hot_lines_add(&lines, process, USE_BIT(USE_DATA), &scratch);
    return lines.list.count ? *lines.list.items[0] : hottest_line(search->lead, USE_BIT(USE_DATA));
}

static enum slow_cause cpu_limit_of(const struct slow_search *search, struct cpu_use use)
{
    const struct cpu_profile *cpu = &search->profile->cpu;
    bool is_throttled = cpu->throttled_share >= MIN_THROTTLED_SHARE;
    if (!is_throttled &&
        !(use.wait_cores >= fmax(MIN_WAITING_CORES, MIN_LOST_SHARE * use.run_cores)))
        return SLOW_NONE;
    if (!is_throttled && use.run_cores < FULL_SHARE * cpu->allowed_cores)
        return SLOW_BUSY_CPU;
    /* The thread that trains has a few helpers that are no fault of the user's. */
    double threads_per_process = fmax(search->slow.cores / use.count, 1);
    if (use.most_threads > 2 * threads_per_process + 2)
        return SLOW_THREADS;
    if (is_throttled)
        return SLOW_CPU_QUOTA;
    return cpu->allowed_cores < cpu->machine_cores ? SLOW_FEW_CORES : SLOW_NONE;
}

bool find_cpu_shortage(struct slow_search *search)
{
    const struct profile *profile = search->profile;
    if (!(profile->cpu.measured_s > 0) || !search->gpu || search->idle < MIN_LOST_SHARE)
        return false;
    struct cpu_use use = cpu_use_of(profile, false);
    enum slow_cause cause = cpu_limit_of(search, use);
    if (cause == SLOW_NONE)
        return false;
    double data = fmin(data_share(search), search->idle);
    struct slowdown *slow = &search->slow;
    slow->is_estimate = data < MIN_LOST_SHARE;
    if (slow->is_estimate) {
        double delay =
            fmax(use.wait_cores / (use.run_cores + use.wait_cores), profile->cpu.throttled_share);
        slow_blame(search, cause, fmin(search->idle, delay), hottest_line(search->lead, ALL_USES));
    } else {
        slow_blame(search, cause, data, loader_line(search));
    }
    slow->setting = cause == SLOW_THREADS ? use.most_threads : slow->cores;
    slow->wanted = cause == SLOW_THREADS
                       ? fmax(floor(slow->cores / use.count), 1)
                       : fmin(ceil(slow->cores * slow->gain), profile->cpu.machine_cores);
    if (cause == SLOW_CPU_QUOTA || cause == SLOW_FEW_CORES)
        slow->gain = fmin(slow->gain, slow->wanted / slow->setting);
    return true;
}

/* The share of its own time in which a loader uses a CPU, or waits for one. */
static double loader_cpu_share(const struct slow_search *search, double workers)
{
    const struct process_profile *lead = search->lead;
    struct cpu_use use = cpu_use_of(search->profile, true);
    if (workers > 0 || !lead)
        return use.count ? (use.run_cores + use.wait_cores) / fmin(use.count, workers) : NAN;
    double share = data_share(search);
    return 1 - fmax(1 - (lead->run_s + lead->wait_s) / search->profile->cpu.measured_s, 0) / share;
}

static void choose_workers(struct slow_search *search, double workers, bool is_sleeping)
{
    struct slowdown *slow = &search->slow;
    double ranks = 0;
    LIST_EACH(process, search->profile->processes)
        ranks += process->rank != NO_RANK && !process->is_worker;
    double cores = floor(slow->cores / fmax(ranks, 1));
    /* One worker loads no faster than none, so of two cores none is kept for the training thread.
     */
    double most = is_sleeping ? MAX_SLEEPING_WORKERS : cores == 2 ? cores : cores - 1;
    double needed = workers > 0 ? workers * slow->gain : slow->gain - 1;
    slow->setting = workers;
    slow->wanted = fmin(fmax(2 * ceil(SPARE_WORKERS * needed / 2), 2), most);
    if (!(slow->wanted >= SPARE_WORKERS * workers && slow->wanted > 0)) {
        slow->wanted = NAN;
        slow->cause = is_sleeping ? SLOW_STORAGE : SLOW_COSTLY_SAMPLES;
    } else if (slow->wanted < needed) {
        slow->gain *= slow->wanted / needed;
    }
}

/* With no stacks, workers that are all busy beside an idle GPU show it. */
bool find_slow_loader(struct slow_search *search)
{
    const struct process_profile *lead = search->lead;
    double workers = cpu_use_of(search->profile, true).count;
    bool has_stacks = lead && lead->sampled_s > 0;
    workers = has_stacks && lead->facts.workers >= 0 ? lead->facts.workers : workers;
    double lost = has_stacks ? fmin(data_share(search), search->idle) : search->idle;
    if (lost < MIN_LOST_SHARE || (!has_stacks && !(search->gpu && workers > 0 &&
                                                   loader_cpu_share(search, workers) > FULL_SHARE)))
        return false;
    search->slow.is_estimate = !has_stacks;
    if (has_stacks && workers > 0 && share_of_stacks(lead, PATTERN_WORKER_START_STACK) > lost / 2)
        return slow_blame(search, SLOW_WORKER_START, lost, hottest_line(lead, USE_BIT(USE_DATA)));

    bool is_sleeping = loader_cpu_share(search, workers) < SLEEPING_SHARE;
    slow_blame(search, is_sleeping ? SLOW_STORAGE : SLOW_FEW_WORKERS, lost, loader_line(search));
    choose_workers(search, workers, is_sleeping);
    if (workers > 0)
        search->slow.used_cores = cpu_use_of(search->profile, true).run_cores;
    return true;
}

static bool find_narrow_link(struct slow_search *search, double lost, struct hot_line line)
{
    double lanes = gpu_get(search->gpu->gpu, GPU_LINK_WIDTH);
    double most = gpu_get(search->gpu->gpu, GPU_LINK_WIDTH_MAX);
    if (!(lanes <= most / 4) || !gpu_uses_pcie(search->gpu->gpu))
        return false;
    search->slow.setting = lanes;
    search->slow.wanted = most;
    return slow_blame(search, SLOW_NARROW_LINK, lost * (1 - lanes / most), line);
}

/* The time at such a line is the GPU's own work, unless there is more of it than of that work. The
 * GPU's load includes the copies themselves, so the loss is between its idle time and all of it. */
bool find_sync_or_copies(struct slow_search *search)
{
    double sync = profile_share(search->lead, USE_BIT(USE_SYNC));
    double copy = profile_share(search->lead, USE_BIT(USE_COPY));
    double beyond_work = sync + copy - (1 - search->idle);
    if (!search->gpu || search->idle < MIN_SYNC_IDLE || sync + copy < MIN_SYNC_SHARE ||
        beyond_work < MIN_SYNC_SHARE / 2)
        return false;
    double lost = (fmin(sync + copy, search->idle) + sync + copy) / 2;
    search->slow.is_estimate = sync + copy - lost > MAX_ERROR;
    struct hot_line line = hottest_line(search->lead, USE_BIT(copy > sync ? USE_COPY : USE_SYNC));
    return (copy > sync && find_narrow_link(search, lost, line)) ||
           slow_blame(search, copy > sync ? SLOW_COPIES : SLOW_SYNC, lost, line);
}

/* A loop that does not train may be idle on purpose, so it must at least keep a core busy. */
bool find_slow_launches(struct slow_search *search)
{
    const struct profile *profile = search->profile;
    const struct process_profile *lead = search->lead;
    if (!search->gpu || !lead ||
        !(profile->has_trained ||
          (search->idle < 1 && lead->run_s > FULL_SHARE * profile->cpu.measured_s)))
        return false;
    double operations_per_s = lead->facts.operations * profile->steps_per_s;
    bool launches_few = operations_per_s > 0 && operations_per_s < FEW_OPERATIONS_PER_S;
    unsigned on_cpu = USE_BIT(USE_OTHER) | (launches_few ? USE_BIT(USE_MODEL) : 0);
    double other = lost_to(search, on_cpu);
    if (other >= MIN_LOST_SHARE && other > search->idle / 2 &&
        !(operations_per_s > MANY_OPERATIONS_PER_S))
        return slow_blame(search, SLOW_CPU_CODE, other, hottest_line(lead, on_cpu));
    unsigned launching = COMPUTING | USE_BIT(USE_OTHER);
    if (search->idle < MIN_LAUNCH_IDLE || profile_share(lead, launching) < MIN_LAUNCH_IDLE)
        return false;
    search->slow.operations = lead->facts.operations;
    struct hot_line line = hottest_line(lead, USE_BIT(USE_MODEL) | USE_BIT(USE_OTHER));
    return slow_blame(search, SLOW_TINY_KERNELS, search->idle, line);
}
