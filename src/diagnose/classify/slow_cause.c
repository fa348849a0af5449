#include "diagnose/classify/slow_cause.h"

#include "diagnose/classify/slow_waits.h"

#define BUSY_LOAD 0.7
#define IDLE_TENSOR_LOAD 0.03
#define BUSY_FLOAT32_LOAD 0.3
#define COMPUTE_BOUND_MEMORY_LOAD 0.4
#define FIRST_TENSOR_CAPABILITY 7.0
#define AT_POWER_LIMIT 0.9
#define LOWERED_POWER_LIMIT 0.75
/* A smaller model may be on the CPU because it is faster there. */
#define MIN_CPU_STEP_S 0.02
#define MIN_LIKE_RUN_S 10.0

static bool is_shared(const struct gpu_profile *gpu)
{
    return gpu->neighbour && gpu->others_load >= MIN_LOST_SHARE;
}

/* A model that is split over GPUs uses one at a time. */
static double idle_share(const struct profile *profile)
{
    double load = 0, users = 0;
    LIST_EACH(gpu, profile->gpus)
        load += is_shared(gpu) ? gpu->own_load : gpu->load;
    LIST_EACH(process, profile->processes)
        users += !process->is_worker &&
                 LIST_ANY(gpu, profile->gpus, gpu_find_holder(gpu->gpu, process->pid));
    users = users ? fmin(users, (double)profile->gpus.count) : (double)profile->gpus.count;
    return profile->gpus.count ? fmax(1 - load / users, 0) : 1;
}

/* Programs take turns on a GPU. One that gets far less than its turn does not always have work
 * waiting, and loses only the time for which it visibly waits. */
static bool find_neighbour(struct slow_search *search)
{
    const struct gpu_profile *gpu = LIST_FIND(each, search->profile->gpus, is_shared(each));
    if (!gpu || gpu->load < BUSY_LOAD)
        return false;
    double lost = gpu->others_load / fmax(gpu->others_load + gpu->own_load, gpu->load);
    bool fills_its_turn = gpu->own_load >= BUSY_LOAD / (gpu->busy_neighbours + 1);
    double waits = profile_share(search->lead, USE_BIT(USE_SYNC) | USE_BIT(USE_COPY));
    lost = fills_its_turn ? lost : fmin(lost, waits - gpu->own_load);
    if (lost < MIN_LOST_SHARE)
        return false;
    search->slow.is_estimate = !fills_its_turn;
    slow_blame(search, SLOW_NEIGHBOUR, lost, (struct hot_line){0});
    search->slow.gpu = gpu->gpu->id;
    search->slow.neighbour_pid = gpu->neighbour->pid;
    STR_COPY(search->slow.function, str_of(gpu->neighbour->command));
    return true;
}

/* Beside a neighbour, the time at those lines is partly the neighbour's. */
static bool find_idling_loop(struct slow_search *search)
{
    return !LIST_ANY(gpu, search->profile->gpus, is_shared(gpu)) &&
           (find_sync_or_copies(search) || find_slow_launches(search));
}

static bool find_low_clock(struct slow_search *search)
{
    LIST_EACH(row, search->profile->gpus) {
        const struct gpu *gpu = row->gpu;
        double lost = row->load * (1 - gpu_get(gpu, GPU_CLOCK) / gpu_get(gpu, GPU_CLOCK_MAX));
        double limit_w = gpu_get(gpu, GPU_POWER_LIMIT), most_w = gpu_get(gpu, GPU_POWER_LIMIT_MAX);
        bool is_hot =
            gpu_get(gpu, GPU_SLOWED_BY_HEAT_SW) > 0 || gpu_get(gpu, GPU_SLOWED_BY_HEAT_HW) > 0;
        bool is_capped =
            row->power_w >= AT_POWER_LIMIT * limit_w && limit_w <= LOWERED_POWER_LIMIT * most_w;
        if (!(lost >= MIN_LOST_SHARE && row->load >= BUSY_LOAD && (is_hot || is_capped)))
            continue;
        search->slow.gpu = gpu->id;
        search->slow.is_estimate = true;
        search->slow.setting = is_hot ? gpu_get(gpu, GPU_CLOCK) : limit_w;
        search->slow.wanted = is_hot ? gpu_get(gpu, GPU_CLOCK_MAX) : most_w;
        return slow_blame(search, is_hot ? SLOW_HEAT : SLOW_POWER_LIMIT, lost,
                          (struct hot_line){0});
    }
    return false;
}

bool counters_may_show_float32(const struct profile *profile)
{
    const struct gpu_profile *gpu = profile->gpus.count ? profile->gpus.items[0] : NULL;
    return gpu && gpu->load >= BUSY_LOAD && !is_shared(gpu) &&
           gpu_get(gpu->gpu, GPU_CAPABILITY) >= FIRST_TENSOR_CAPABILITY;
}

bool may_lack_tensor_cores(const struct profile *profile)
{
    const struct training_facts *facts = profile->lead ? &profile->lead->facts : NULL;
    return counters_may_show_float32(profile) && facts && !facts->allows_tf32 &&
           facts->float32_products > facts->other_products;
}

/* Without counters, a GPU that is busy but moves little memory must be multiplying. */
static bool find_float32(struct slow_search *search)
{
    const struct gpu_profile *gpu = search->gpu;
    if (!counters_may_show_float32(search->profile))
        return false;
    bool has_counters = gpu->tensor_load >= 0;
    if (has_counters
            ? gpu->tensor_load > IDLE_TENSOR_LOAD || !(gpu->float32_load >= BUSY_FLOAT32_LOAD)
            : !may_lack_tensor_cores(search->profile) ||
                  !(gpu->memory_load <= COMPUTE_BOUND_MEMORY_LOAD))
        return false;
    double in_products = fmin(gpu->float32_load / FIGURE_FLOAT32_LOAD_IN_PRODUCTS, gpu->load);
    search->slow.is_estimate = true;
    search->slow.float32_percent = 100 * gpu->float32_load;
    search->slow.capability = gpu_get(gpu->gpu, GPU_CAPABILITY);
    struct hot_line line = hottest_line(search->lead, USE_BIT(USE_MODEL));
    return slow_blame(search, SLOW_FLOAT32, in_products * (1 - 1.0 / FIGURE_TENSOR_CORE_GAIN),
                      line.frame.line ? line : hottest_line(search->lead, ALL_USES));
}

static bool find_cpu_training(struct slow_search *search)
{
    const struct profile *profile = search->profile;
    const struct process_profile *lead = search->lead;
    double share = profile_share(lead, USE_BIT(USE_MODEL) | USE_BIT(USE_BACKWARD));
    if (!lead || !lead->facts.is_on_cpu || !profile->could_use_gpu || share < 0.5 ||
        (search->gpu && search->idle < 1 - MIN_LOST_SHARE / 10) ||
        !(share / profile->steps_per_s >= MIN_CPU_STEP_S))
        return false;
    search->slow.is_estimate = true;
    search->slow.has_gpu_build = lead->facts.has_gpu_build;
    return slow_blame(search, SLOW_ON_CPU, share * (1 - 1.0 / FIGURE_GPU_GAIN),
                      hottest_line(lead, USE_BIT(USE_MODEL)));
}

static bool find_lower_pace(struct slow_search *search)
{
    double share = search->profile->steps_per_s / search->profile->earlier_steps_per_s;
    unsigned phases = USE_BIT(USE_EVALUATION) | USE_BIT(USE_CHECKPOINT) | USE_BIT(USE_COMPILING);
    return share > 0 && share <= SLOWED_TO_SHARE &&
           profile_share(search->lead, phases) < MIN_LOST_SHARE &&
           slow_blame(search, SLOW_UNKNOWN, 1 - share, hottest_line(search->lead, ALL_USES));
}

struct slowdown slow_cause_find(const struct profile *profile)
{
    /* A cause comes before those that it could be mistaken for. */
    static bool (*const finders[])(struct slow_search *) = {
        find_slow_rank, find_repeated_work, find_cpu_training, find_cpu_shortage, find_slow_loader,
        find_neighbour, find_low_clock,     find_idling_loop,  find_float32,      find_lower_pace};
    const struct gpu_profile *gpu = profile->gpus.count ? profile->gpus.items[0] : NULL;
    struct slow_search search = {
        profile,
        profile->lead,
        gpu,
        idle_share(profile),
        {.setting = NAN,
         .wanted = NAN,
         .gpu = gpu ? gpu->gpu->id : GPU_ID_UNKNOWN,
         .span_s = profile->span_s,
         .cores = fmin(profile->cpu.allowed_cores, profile->cpu.quota_cores),
         .steps_per_s = profile->steps_per_s}};
    struct slowdown *slow = &search.slow;
    slow->gpu_load = gpu ? 1 - search.idle : NAN;
    slow->used_cores = profile_used_cores(profile);
    if (profile->steps_per_s <= SLOWED_TO_SHARE * profile->earlier_steps_per_s) {
        slow->earlier_steps_per_s = profile->earlier_steps_per_s;
        STR_COPY(slow->earlier_run, str_or_empty(profile->earlier_run));
    }
    ARRAY_EACH(find, finders)
        if ((*find)(&search))
            break;
    return *slow;
}

const struct run *last_good_run_of_command(const struct run_list *runs, const struct run *run)
{
    return LIST_FIND_LAST(
        other, runs->runs,
        other->has_ended && other->status == 0 && !other->debug &&
            other->pace.training_s >= MIN_LIKE_RUN_S && other->gpus.count == run->gpus.count &&
            other->command_digest == run->command_digest &&
            strcmp(other->command, run->command) == 0 && strcmp(other->dir, run->dir) == 0 &&
            strcmp(str_or_empty(other->machine).ptr, str_or_empty(run->machine).ptr) == 0);
}
