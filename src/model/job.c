#include "model/job.h"

#define XXH_INLINE_ALL
#include <inttypes.h>
#include <strings.h>
#include <xxhash.h>

#include "model/secrets.h"

#define DIGESTS 4095

/* The wall time is left out, because readers correct it. */
const char *run_id(const struct run *run, struct arena *arena)
{
    const char *start = arena_printf(arena, "%" PRIx64 " %lld %d", run->started.boot,
                                     llround(run->started.uptime_s * 1000), run->pid);
    return arena_printf(arena, "%06" PRIx64, XXH3_64bits(start, strlen(start)) & 0xffffff);
}

const struct run *run_find(const struct run_list *list, const char *id)
{
    AUTO(arena_free) struct arena scratch = {0};
    return LIST_FIND_LAST(run, list->runs, strcasecmp(run_id(run, &scratch), id) == 0);
}

bool run_is_repeatable(const struct run *run)
{
    return run->dir && run->dir[0] && setup_find(run->setup, PART_ARGUMENT, NULL).value;
}

/* The wall clock may have been set in between. */
bool run_began_before(const struct run *a, const struct run *b)
{
    return a->started.boot == b->started.boot
               ? a->started.uptime_s < b->started.uptime_s && a->pid != b->pid
               : a->started.wall_s < b->started.wall_s;
}

unsigned debug_probes_for(const struct finding_kind *kind)
{
    return (kind->traits & TRAIT_PROBE_CUDA_ERROR ? DEBUG_CUDA_ERROR : 0) |
           (kind->traits & TRAIT_PROBE_MEMORY ? DEBUG_MEMORY : 0) |
           (kind->traits & TRAIT_PROBE_NAN ? DEBUG_NAN : 0) |
           (kind->traits & TRAIT_PROBE_RANKS ? DEBUG_RANKS : 0);
}

bool variable_is_from_scheduler(const char *name, bool is_under_slurm)
{
    return is_under_slurm && str_ends(str_of(name), "_VISIBLE_DEVICES");
}

bool run_uses(const struct run *run, const struct gpu_id *gpu)
{
    return LIST_ANY(own, run->gpus, gpu_id_same(own, gpu));
}

bool is_script_name(const char *word)
{
    return str_ends(str_of(word), ".py") || str_ends(str_of(word), ".sh");
}

/* After -m, Python takes a module, but another program may take a URL or any other value. */
static bool label_has_value(const struct run *run, struct str command)
{
    static struct pattern no_module = {.source = " -m (?![\\w.]+(?: |$))"};
    return pattern_in(&no_module, command) && !is_script_name(run->label);
}

/* The digest is too short to check a guessed password against. It is never 0. */
void run_set_command(struct run *run, struct str command, struct arena *arena)
{
    if (label_has_value(run, command)) {
        struct str label = str_of(run->label);
        run->label = arena_copy(arena, str_split(&label, ' '));
    }
    run->command = secrets_mask_command(command, arena);
    run->command_digest = (unsigned)(XXH3_64bits(command.ptr, command.len) % DIGESTS) + 1;
}

void run_add_gpu(struct run *run, struct arena *arena, const struct gpu_id *gpu)
{
    if (!run_uses(run, gpu) && run->gpus.count < EVIDENCE_MAX_GPUS)
        *LIST_NEW(arena, &run->gpus) = *gpu;
}

void run_add_held_gpus(struct run *run, const struct job *job, const struct evidence *evidence,
                       struct arena *arena)
{
    LIST_EACH(gpu, evidence->gpus)
        HOLDER_EACH(holder, gpu)
            if (holder->computes && job_owns(job, holder->pid))
                run_add_gpu(run, arena, &gpu->id);
}

int run_signal(const struct run *run)
{
    return run->status > 128 && run->status < 128 + 32 ? run->status - 128 : 0;
}

void run_copy_versions(const struct run *run, struct evidence *evidence)
{
    if (run->settings)
        evidence_add_fact(evidence, FACT_SETTINGS, str_of(run->settings), &LOG_TIME_LIVE,
                          STR_EMPTY);
    for (enum fact_id key = 0; key < FACT_COUNT; key++) {
        const char *value = run->versions[key];
        if (!value)
            continue;
        struct str name = str_of(fact_names[key]);
        struct str first_word = str_split(&name, '_');
        evidence_add_fact(
            evidence, key, str_of(value), &LOG_TIME_LIVE,
            str_of(arena_printf(&evidence->arena, "it ran with %.*s%s%.*s %s", STR_ARG(first_word),
                                name.len ? " " : "", STR_ARG(name), value)));
    }
}

double run_end_s(const struct run *run)
{
    return run->started.uptime_s + run->duration_s;
}

bool run_has_verdict(const struct run *run, enum finding_id finding)
{
    return run->verdict && strcmp(run->verdict, finding_kinds[finding].id) == 0;
}

const char *run_last_line(const struct run *run, struct arena *arena)
{
    struct str output = str_trim(str_or_empty(run->output));
    const char *newline = memrchr(output.ptr, '\n', output.len);
    return arena_copy(arena, str_skip(output, newline ? (size_t)(newline - output.ptr) + 1 : 0));
}

bool run_was_cancelled(const struct run *run)
{
    return run_has_verdict(run, FINDING_JOB_CANCELLED);
}

const struct run *run_first_attempt(const struct run *run)
{
    while (run->attempt_before)
        run = run->attempt_before;
    return run;
}

double run_total_s(const struct run *run)
{
    return run_end_s(run) - run_first_attempt(run)->started.uptime_s;
}

bool share_explains(const struct share *share, double from_s, double growth_mib)
{
    struct bucket span = series_span(&share->own_mib, from_s, INFINITY);
    return span.count && series_recent(&share->own_mib, 0).value - span.min >= growth_mib / 2;
}

/* A job that fails at once can end before the sampler has listed the GPUs. */
bool job_has_the_only_gpu(const struct evidence *evidence)
{
    return evidence->job &&
           MAX(evidence->gpus.count, (size_t)evidence->job->run->machine_gpus) == 1;
}

const struct share *job_share_of(const struct job *job, const struct gpu_id *gpu)
{
    for (size_t i = 0; i < job->gpu_shares.count; i++)
        if (gpu_id_same(job->run->gpus.items[i], gpu) && job->gpu_shares.items[i]->own_mib.count)
            return job->gpu_shares.items[i];
    return NULL;
}

bool job_owns(const struct job *job, int pid)
{
    if (pid <= 0 || pid >= PID_LIMIT)
        return false;
    return pid == job->pid || (job->seen_pids && job->seen_pids[pid / 8] >> pid % 8 & 1);
}

bool job_is_beside(const struct job *job, const struct holder *holder)
{
    return holder && job->knows_pids && !job_owns(job, holder->pid) && !holder_is_mps(holder);
}

bool job_shares(const struct job *job, const struct gpu *gpu)
{
    HOLDER_EACH(holder, gpu)
        if (holder->computes && job_is_beside(job, holder))
            return true;
    return gpu_unowned_mib(gpu) > 0;
}

bool job_grew_on(const struct job *job, const struct gpu *gpu, double from_s, double growth_mib)
{
    const struct share *share = job_share_of(job, &gpu->id);
    if (share)
        return share_explains(share, from_s, growth_mib);
    size_t others = 0;
    HOLDER_EACH(holder, gpu)
        others += holder->computes && !job_owns(job, holder->pid);
    return others <= (job->knows_pids ? 0 : 1);
}
