#include "lease/choose_gpus.h"

#include "base/buf.h"
#include "base/format.h"
#include "diagnose/classify/gpu_allocation.h"
#include "diagnose/classify/process_kind.h"
#include "diagnose/classify/rocm_selection.h"
#include "model/gpu_memory.h"

/* The set of GPUs with the lowest cost is chosen. The largest penalties come first. */
#define COST_OF_WRONG_BUILD 1e9
#define COST_OF_WARNING 1e8
#define COST_OF_SHARING 1e7
#define COST_OF_DISPLAY 1e6
#define COST_OF_MIXING 1e5
#define COST_OF_BRIDGE 1e3

struct chooser {
    const struct evidence *evidence;
    const struct report *report;
    const struct gpu_request *request;
    struct arena *arena;
};

static bool is_named(const struct gpu *gpu, struct str name)
{
    if (name.len && str_is(name, gpu->id.uuid))
        return true;
    if (str_starts(name, "GPU-"))
        return gpu_id_has_uuid(&gpu->id, name);
    if (str_has(name, ":"))
        return pci_same_slot(pci_parse(name), gpu->id.pci);
    return gpu->id.index != NO_INDEX && str_whole_number(name) == gpu->id.index;
}

static bool is_too_faulty(const struct gpu_request *request, const struct gpu_row *row)
{
    return !request->allows_faulty && row->state == GPU_STATE_FAULTY;
}

/* Why the GPU cannot be used even after waiting, or NULL. */
static const char *why_unusable(const struct chooser *chooser, const struct gpu_row *row)
{
    double total_mib = gpu_get(row->gpu, GPU_MEMORY_TOTAL);
    /* A leftover process can be killed, and then its GPU is usable again. */
    bool has_only_unowned_use = true;
    LIST_EACH(finding, chooser->report->findings)
        LIST_EACH(id, finding->gpus)
            if (finding->severity == SEVERITY_FAULT && gpu_id_same(id, &row->gpu->id) &&
                finding_class(finding) != CLASS_BUILD)
                has_only_unowned_use &= finding_is(finding, FINDING_GPU_GHOST);

    if (row->gpu->status.kind != DRIVER_OK || !row->gpu->id.uuid[0])
        return "is not responding";
    bool is_amd = chooser->evidence->machine->vendor == VENDOR_AMD;
    if (is_amd && (!row->gpu->readings[GPU_CUDA_ORDER].present ||
                   evidence_fact(chooser->evidence, FACT_DENIED_DEVICE) ||
                   evidence_fact(chooser->evidence, FACT_MISSING_DEVICE)))
        return "cannot be opened by ROCm; see 'gpuwhy check'";
    if (!gpu_is_allocated(chooser->evidence, row->gpu))
        return is_amd ? "is outside your allocation, ROCR_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES"
                      : "is outside your allocation or CUDA_VISIBLE_DEVICES";
    if (gpu_is_secondary(chooser->evidence, row->gpu) && !chooser->request->names)
        return "is part of the CPU, so it is used only if --gpus names it";
    if (is_too_faulty(chooser->request, row) && !has_only_unowned_use)
        return "has a fault";
    if (gpu_get(row->gpu, GPU_MIG) == 1)
        return is_amd ? "is split into partitions" : "is split by MIG";
    if (gpu_get(row->gpu, GPU_PROHIBITED) == 1)
        return "has the compute mode Prohibited";
    bool knows_memory = !isnan(gpu_available_mib(row->gpu));
    if (!knows_memory && chooser->request->min_free_mib > 0)
        return "does not report how much memory is free";
    if (!knows_memory && row->gpu->holder_list == HOLDERS_UNKNOWN)
        return "does not report whether it is in use";
    if (total_mib < chooser->request->min_free_mib)
        return arena_printf(chooser->arena, "has only %s", format_mib(chooser->arena, total_mib));
    return NULL;
}

/* A job that has its lease may not have allocated its memory yet. */
static double available_mib(const struct evidence *evidence, const struct gpu *gpu)
{
    double taken_mib = 0;
    for (size_t i = 0; i < gpu->holder_count; i++)
        if (process_is_under_run(evidence->machine, gpu->holders[i].pid))
            taken_mib += fmax(gpu->holders[i].memory_mib, 0);
    return gpu_available_mib(gpu) - fmax(gpu->leased_mib - taken_mib, 0);
}

static enum availability availability_of(const struct chooser *chooser, const struct gpu_row *row)
{
    const struct gpu_request *request = chooser->request;
    const struct gpu *gpu = row->gpu;
    bool shares = request->min_free_mib > 0 && !(gpu_get(gpu, GPU_EXCLUSIVE) > 0);
    if (gpu->lease.pid &&
        (!shares || gpu_get(gpu, GPU_MEMORY_TOTAL) - gpu->leased_mib < request->min_free_mib))
        return AVAILABLE_AFTER_LEASES;
    if (gpu->queue.pid)
        return AVAILABLE_AFTER_QUEUE;
    if (is_too_faulty(request, row) || (row->is_in_use && !shares) ||
        available_mib(chooser->evidence, gpu) < request->min_free_mib)
        return AVAILABLE_AFTER_JOBS;
    return AVAILABLE_NOW;
}

static const char *describe_owner(const struct evidence *evidence, struct lease_owner owner,
                                  struct arena *arena)
{
    LIST_EACH(process, evidence->machine->processes)
        if (process->uid == owner.uid && process->user)
            return arena_printf(arena, "%s (pid %d)", process->user, owner.pid);
    return arena_printf(arena, "user %u (pid %d)", owner.uid, owner.pid);
}

const char *describe_use(const struct evidence *evidence, const struct gpu_row *row,
                         struct arena *arena)
{
    const char *label = gpu_label(arena, &row->gpu->id);
    LIST_EACH(holder, row->holders)
        if (!holder->is_minor && holder->user && holder->kind != KIND_DISPLAY)
            return arena_printf(arena, "%s is used by %s (%s %d, for %s)", label, holder->user,
                                holder->kind == KIND_JOB ? "pid" : process_kind_names[holder->kind],
                                holder->pid, format_duration(arena, fmax(holder->age_s, 0)));
    if (row->gpu->lease.pid)
        return arena_printf(arena, "%s is leased to %s", label,
                            describe_owner(evidence, row->gpu->lease, arena));
    if (row->is_in_use && evidence->machine->in_wsl)
        return arena_printf(arena, "%s is in use, in WSL or by programs in Windows", label);
    return row->is_in_use ? arena_printf(arena, "%s is in use", label) : NULL;
}

static const char *describe_obstacle(const struct chooser *chooser, const struct gpu_row *row)
{
    const char *use = describe_use(chooser->evidence, row, chooser->arena);
    const char *label = gpu_label(chooser->arena, &row->gpu->id);
    if (use)
        return use;
    if (row->gpu->queue.pid)
        return arena_printf(chooser->arena, "%s is reserved for %s, who is ahead in the queue",
                            label,
                            describe_owner(chooser->evidence, row->gpu->queue, chooser->arena));
    return arena_printf(chooser->arena, "%s has only %s free", label,
                        format_mib(chooser->arena, available_mib(chooser->evidence, row->gpu)));
}

static double gpu_cost(const struct chooser *chooser, const struct gpu_row *row)
{
    double cost = COST_OF_DISPLAY * (gpu_get(row->gpu, GPU_DRIVES_DISPLAY) == 1);
    double free_share =
        available_mib(chooser->evidence, row->gpu) / gpu_get(row->gpu, GPU_MEMORY_TOTAL);
    if (row->is_in_use || row->gpu->lease.pid)
        cost += COST_OF_SHARING * (2 - fmax(free_share, 0));
    LIST_EACH(finding, chooser->report->findings)
        LIST_EACH(id, finding->gpus)
            if (finding->severity >= SEVERITY_WARNING && gpu_id_same(id, &row->gpu->id) &&
                !finding_is(finding, FINDING_GPU_ORDER_MISMATCH))
                cost +=
                    finding_class(finding) == CLASS_BUILD ? COST_OF_WRONG_BUILD : COST_OF_WARNING;
    return cost;
}

/* A PCI bridge that is above only one of the two GPUs is on the path between them. */
static double pair_cost(const struct evidence *evidence, const struct gpu *a, const struct gpu *b)
{
    double cost = COST_OF_MIXING * (strcmp(a->name, b->name) != 0) +
                  abs(a->id.pci.bus - b->id.pci.bus) +
                  256.0 * (a->id.pci.domain != b->id.pci.domain);
    LIST_EACH(bridge, evidence->devices)
        cost += COST_OF_BRIDGE *
                (device_is_above(bridge, a->id.pci) != device_is_above(bridge, b->id.pci));
    return cost;
}

struct rows {
    size_t count;
    const struct gpu_row *gpus[EVIDENCE_MAX_GPUS];
};

/* The cost of adding one more GPU to those in `taken`, which has a bit for each. */
static double cost_of_adding(const struct chooser *chooser, const struct rows *free, uint64_t taken,
                             size_t added, size_t wanted)
{
    double cost = gpu_cost(chooser, free->gpus[added]);
    for (size_t i = 0; i < free->count; i++)
        if (taken >> i & 1)
            cost += pair_cost(chooser->evidence, free->gpus[added]->gpu, free->gpus[i]->gpu) /
                    (double)wanted;
    return cost;
}

/* Starts from one GPU, and adds the cheapest until there are enough. Returns the cost. */
static double grow_from(const struct chooser *chooser, const struct rows *free, size_t seed,
                        size_t wanted, uint64_t *taken)
{
    ASSERT(wanted <= free->count);
    double total = gpu_cost(chooser, free->gpus[seed]);
    *taken = 1ULL << seed;
    for (size_t count = 1; count < wanted; count++) {
        double least = INFINITY;
        size_t best = 0;
        for (size_t i = 0; i < free->count; i++) {
            double cost =
                *taken >> i & 1 ? INFINITY : cost_of_adding(chooser, free, *taken, i, wanted);
            best = cost < least ? i : best;
            least = fmin(least, cost);
        }
        total += least;
        *taken |= 1ULL << best;
    }
    return total;
}

static struct gpu_list pick_best(const struct chooser *chooser, const struct rows *free,
                                 size_t wanted)
{
    uint64_t best = 0;
    double least = INFINITY;
    for (size_t seed = 0; seed < free->count; seed++) {
        uint64_t taken;
        double cost = grow_from(chooser, free, seed, wanted, &taken);
        best = cost < least || !best ? taken : best;
        least = fmin(least, cost);
    }
    struct gpu_list chosen = {0};
    for (size_t i = 0; i < free->count; i++)
        if (best >> i & 1)
            chosen.gpus[chosen.count++] = free->gpus[i]->gpu;
    return chosen;
}

/* Lists the GPUs in the order that the user named them. Returns an error message, or NULL. */
static const char *find_candidates(const struct chooser *chooser, struct rows *rows)
{
    if (!chooser->request->names)
        LIST_EACH(row, chooser->report->gpus)
            rows->gpus[rows->count++] = row;
    for (struct str rest = str_of(chooser->request->names ? chooser->request->names : "");
         rest.len;) {
        struct str name = str_trim(str_split(&rest, ','));
        const struct gpu_row *named = NULL;
        size_t matches = 0;
        LIST_EACH(row, chooser->report->gpus) {
            if (is_named(row->gpu, name)) {
                named = row;
                matches++;
            }
        }
        for (size_t i = 0; i < rows->count; i++)
            matches += rows->gpus[i] == named;
        if (matches != 1)
            return arena_printf(chooser->arena,
                                matches ? "'%.*s' names several GPUs, or one twice"
                                        : "there is no GPU '%.*s' here",
                                STR_ARG(name));
        rows->gpus[rows->count++] = named;
    }
    return NULL;
}

static void add_reason(struct buf *reasons, const char *reason)
{
    buf_printf(reasons, "%s%s", reasons->len ? "; " : "", reason);
}

struct pick choose_gpus(const struct evidence *evidence, const struct report *report,
                        const struct gpu_request *request, struct arena *arena)
{
    struct chooser chooser = {evidence, report, request, arena};
    struct rows candidates = {0}, free = {0};
    struct pick pick = {AVAILABLE_NEVER};
    pick.obstacle = report->gpus.count ? find_candidates(&chooser, &candidates)
                                       : "this machine has no NVIDIA or AMD GPU that you can use";
    if (pick.obstacle)
        return pick;

    AUTO(buf_free) struct buf unusable = {0};
    AUTO(buf_free) struct buf obstacles = {0};
    size_t counts[AVAILABLE_NEVER] = {0};
    for (size_t i = 0; i < candidates.count; i++) {
        const struct gpu_row *row = candidates.gpus[i];
        const char *reason = why_unusable(&chooser, row);
        if (reason) {
            add_reason(&unusable,
                       arena_printf(arena, "%s %s", gpu_label(arena, &row->gpu->id), reason));
            continue;
        }
        pick.eligible.gpus[pick.eligible.count++] = row->gpu;
        counts[availability_of(&chooser, row)]++;
        if (availability_of(&chooser, row) == AVAILABLE_NOW)
            free.gpus[free.count++] = row;
        else
            add_reason(&obstacles, describe_obstacle(&chooser, row));
    }

    size_t default_count = request->names ? candidates.count : 1;
    size_t wanted = request->count ? (size_t)request->count : default_count;
    size_t reachable = 0;
    for (pick.availability = AVAILABLE_NOW;
         pick.availability < AVAILABLE_NEVER && (reachable += counts[pick.availability]) < wanted;)
        pick.availability++;
    if (pick.availability == AVAILABLE_NOW)
        pick.chosen = pick_best(&chooser, &free, wanted);
    else if (pick.availability == AVAILABLE_NEVER)
        pick.obstacle = arena_printf(arena, "%zu GPU%s requested, %zu usable%s%.*s", wanted,
                                     wanted == 1 ? "" : "s", pick.eligible.count,
                                     unusable.len ? ": " : "", STR_ARG(buf_str(&unusable)));
    else
        pick.obstacle =
            arena_printf(arena, "%zu GPU%s requested, %zu free: %.*s%s%.*s", wanted,
                         wanted == 1 ? "" : "s", free.count, STR_ARG(buf_str(&obstacles)),
                         unusable.len ? "; " : "", STR_ARG(buf_str(&unusable)));
    return pick;
}

double shareable_mib(const struct evidence *evidence, const struct report *report,
                     const struct gpu_request *request)
{
    AUTO(arena_free) struct arena scratch = {0};
    struct gpu_request sharing = *request;
    double most_mib = 0;
    LIST_EACH(row, report->gpus) {
        sharing.min_free_mib = available_mib(evidence, row->gpu);
        if (sharing.min_free_mib > most_mib &&
            choose_gpus(evidence, report, &sharing, &scratch).availability == AVAILABLE_NOW)
            most_mib = sharing.min_free_mib;
    }
    return most_mib;
}

const char *describe_exclusion(const struct evidence *evidence, const struct report *report,
                               const struct gpu_row *row, struct arena *arena)
{
    struct chooser chooser = {evidence, report, &(struct gpu_request){0}, arena};
    const char *reason = why_unusable(&chooser, row);
    if (reason)
        return arena_printf(arena, "%s %s", gpu_label(arena, &row->gpu->id), reason);
    return availability_of(&chooser, row) == AVAILABLE_NOW ? NULL
                                                           : describe_obstacle(&chooser, row);
}

struct gpu_list choose_free_gpus(const struct evidence *evidence, const struct report *report,
                                 struct arena *arena)
{
    struct gpu_list free = {0};
    LIST_EACH(row, report->gpus)
        if (!describe_exclusion(evidence, report, row, arena))
            free.gpus[free.count++] = row->gpu;
    return free;
}
