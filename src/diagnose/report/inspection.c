/* The report of `gpuwhy inspect`: each job's state, and where its time and its memory go. */
#include "base/format.h"

#include "diagnose/classify/time_use.h"
#include "diagnose/report/report_parts.h"
#include "diagnose/report/reports.h"

#define MIN_SHOWN_SHARE 0.005
#define MIN_SHOWN_MIB 1.0
#define MAX_FLAMES 8

static const char *place_of(struct arena *arena, struct hot_line line)
{
    return line.frame.line
               ? arena_printf(arena, "%.*s:%d", STR_ARG(line.frame.file), line.frame.line)
               : NULL;
}

static int compare_shares(const void *a, const void *b)
{
    return compare_numbers((*(struct time_row *const *)b)->share,
                           (*(struct time_row *const *)a)->share);
}

static void add_times(struct job_row *row, const struct process_profile *lead, struct arena *arena)
{
    for (enum time_use use = 0; use < USE_COUNT; use++)
        if (profile_share(lead, USE_BIT(use)) >= MIN_SHOWN_SHARE)
            *LIST_NEW(arena, &row->times) =
                (struct time_row){use, profile_share(lead, USE_BIT(use)),
                                  place_of(arena, hottest_line(lead, USE_BIT(use)))};
    LIST_SORT(row->times, compare_shares);
}

static struct flame *add_callee(struct flame *caller, struct frame_record frame, double seconds,
                                struct arena *arena)
{
    AUTO(buf_free) struct buf name = {0};
    buf_printf(&name, "%.*s (%.*s", STR_ARG(frame.function), STR_ARG(frame.file));
    buf_printf(&name, frame.is_library ? ")" : ":%d)", frame.line);
    struct flame *callee = LIST_FIND(known, caller->callees, str_is(buf_str(&name), known->name));
    if (!callee) {
        callee = LIST_NEW(arena, &caller->callees);
        *callee = (struct flame){arena_copy(arena, buf_str(&name)), frame.is_library};
    }
    callee->seconds += seconds;
    return callee;
}

static void add_to_flame(struct flame *root, const struct sampled_stack *stack, struct arena *arena)
{
    struct flame *flame = root;
    struct str frames = stack->frames;
    root->seconds += stack->seconds;
    for (struct frame_record frame; frames_next(&frames, &frame, NULL);)
        if (!frame.is_library || !flame->is_library || !frames.len)
            flame = add_callee(flame, frame, stack->seconds, arena);
}

static void add_flames(struct job_row *row, const struct profile *profile, struct arena *arena)
{
    struct flame workers = {"DataLoader workers"};
    LIST_EACH(process, profile->processes) {
        bool is_shown = process == profile->lead || process->rank != NO_RANK;
        if (!process->stacks.count ||
            !(process->is_worker || (is_shown && row->flames.count < MAX_FLAMES)))
            continue;
        struct flame *root = process->is_worker ? &workers : LIST_NEW(arena, &row->flames);
        if (!process->is_worker)
            root->name = process->rank == NO_RANK
                             ? arena_printf(arena, "process %d", process->pid)
                             : arena_printf(arena, "rank %d (pid %d)", process->rank, process->pid);
        LIST_EACH(stack, process->stacks)
            add_to_flame(root, stack, arena);
    }
    if (workers.seconds > 0)
        *LIST_NEW(arena, &row->flames) = workers;
}

/* Returns the size, or 0 if it is too small to show. */
static double add_owner(struct job_row *row, const struct gpu_id *gpu, const char *owner,
                        double mib, struct arena *arena)
{
    if (!(mib >= MIN_SHOWN_MIB))
        return 0;
    struct memory_row *known =
        LIST_FIND(each, row->memory, each->gpu == gpu && strcmp(each->owner, owner) == 0);
    if (known)
        known->mib += mib;
    else
        *LIST_NEW(arena, &row->memory) = (struct memory_row){owner, gpu, mib};
    return mib;
}

static void add_tensors(struct job_row *row, const struct gpu_id *gpu,
                        const struct gpu_memory *memory, double held_mib, struct arena *arena)
{
    double named_mib = add_owner(row, gpu, "parameters", memory->parameters_mib, arena);
    named_mib += add_owner(row, gpu, "gradients", memory->gradients_mib, arena);
    named_mib += add_owner(row, gpu, "optimizer", memory->optimizer_mib, arena);
    LIST_EACH(variable, memory->variables.list)
        if (variable->name && !variable->is_temporary)
            named_mib += add_owner(row, gpu, arena_printf(arena, "'%s'", variable->name),
                                   variable->mib, arena);
    add_owner(row, gpu, "activations and other tensors", memory->allocated_mib - named_mib, arena);
    add_owner(row, gpu, "PyTorch's cache", memory->reserved_mib - memory->allocated_mib, arena);
    add_owner(row, gpu, "CUDA and its libraries", held_mib - memory->reserved_mib, arena);
}

static const char *process_label(const struct profile *profile, int pid, struct arena *arena)
{
    const struct process_profile *process = profile_process(profile, pid);
    if (!process)
        return "other programs";
    return process->is_worker ? "DataLoader workers"
                              : arena_printf(arena, "%s (%d)", process->name, pid);
}

/* A hook describes only the GPU of which its process uses most. */
static void add_memory(struct job_row *row, const struct inspection *job, struct arena *arena)
{
    const struct profile *profile = job->profile;
    LIST_EACH(used, profile->gpus) {
        HOLDER_EACH(holder, used->gpu) {
            const struct process_memory *process =
                LIST_FIND(each, job->memory, each->pid == holder->pid);
            bool has_larger = LIST_ANY(other, profile->gpus,
                                       other != used && gpu_find_holder(other->gpu, holder->pid) &&
                                           gpu_find_holder(other->gpu, holder->pid)->memory_mib >=
                                               holder->memory_mib);
            if (process && process->owners && !has_larger)
                add_tensors(row, &used->gpu->id, process->owners, holder->memory_mib, arena);
            else
                add_owner(row, &used->gpu->id, process_label(profile, holder->pid, arena),
                          holder->memory_mib, arena);
        }
    }
    LIST_EACH(process, job->memory)
        add_owner(row, NULL, process_label(profile, process->pid, arena), process->ram_mib, arena);
}

static const char *label_of(const struct inspection *job, struct arena *arena)
{
    const struct process_profile *top = profile_process(job->profile, job->pid);
    const struct process_profile *lead = job->profile->lead;
    const char *name = lead ? lead->name : top ? top->name : "job";
    struct str frames = lead && lead->stacks.count ? lead->stacks.items[0]->frames : STR_EMPTY;
    for (struct frame_record frame; frames_next(&frames, &frame, NULL);)
        if (!frame.is_library)
            return arena_printf(arena, "%s %.*s", name, STR_ARG(frame.file));
    return name;
}

static const char *headline_of(const struct job_row *row, const struct inspection *job,
                               struct arena *arena)
{
    const char *figures = NULL;
    if (row->steps_per_s > 0)
        figures = join(arena, figures, ", ", "pace %s", format_pace(arena, row->steps_per_s));
    if (row->gpu_load >= 0)
        figures = join(arena, figures, ", ", "GPU load %.0f%%", 100 * row->gpu_load);
    if (row->used_cores >= 0)
        figures = join(arena, figures, ", ", "%.1f CPU cores", row->used_cores);
    bool waits = row->state == JOB_STATE_STUCK || row->state == JOB_STATE_IDLE;
    return arena_printf(
        arena, "%s (%d) is %s%s%s%s%s%s", row->label, row->pid, job_state_names[row->state],
        job->is_stopped ? " (stopped by a signal)" : "", waits && row->place ? " at " : "",
        waits && row->place ? row->place : "", figures ? ": " : "", figures ? figures : "");
}

static void note_missing_stacks(struct diagnosis *diagnosis, const struct inspection *job)
{
    struct arena *arena = diagnosis->arena;
    const char *what = arena_printf(arena, "the Python stacks of %d, and so its lines", job->pid);
    if (job->stack_source == STACKS_HOOK_WAS_SILENT)
        note_unchecked(diagnosis, what,
                       "its hook did not answer, as when one call holds Python's lock",
                       arena_printf(arena, "gpuwhy run --stacks %d", job->pid));
    if (job->stack_source == STACKS_NEED_PY_SPY)
        note_unchecked(diagnosis, what,
                       "gpuwhy run did not start it, and py-spy is not on the PATH",
                       "python -m pip install py-spy");
    if (job->stack_source == STACKS_PY_SPY_FAILED)
        note_unchecked(
            diagnosis, what,
            arena_printf(arena, "%s. A job that gpuwhy run starts needs no py-spy and no root",
                         job->py_spy_error),
            arena_printf(arena, "sudo gpuwhy inspect --py-spy \"$(command -v py-spy)\" %d",
                         job->pid));
    if (job->stack_source == STACKS_FROM_PY_SPY)
        note_unchecked(diagnosis, arena_printf(arena, "the pace of %d, and its tensors", job->pid),
                       "gpuwhy run did not start it", NULL);
}

void summarize_inspection(struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->evidence->job;
    const struct inspection *seen = job->inspection;
    const struct profile *profile = seen->profile;
    struct arena *arena = diagnosis->arena;
    enum job_state state = seen->is_progressing ? JOB_STATE_WORKING : JOB_STATE_IDLE;
    if (job->run->hung_s > 0)
        state = JOB_STATE_STUCK;
    else if (job->run->slowdown.cause != SLOW_NONE)
        state = JOB_STATE_SLOW;
    struct bucket loads = {0};
    LIST_EACH(gpu, profile->gpus)
        bucket_add(&loads, 0, gpu->load);

    struct job_row *row = LIST_NEW(arena, &diagnosis->report->jobs);
    *row = (struct job_row){seen->pid,
                            label_of(seen, arena),
                            state,
                            .place = place_of(arena, hottest_line(profile->lead, ALL_USES)),
                            .span_s = profile->span_s,
                            .steps_per_s = profile->steps_per_s > 0 ? profile->steps_per_s : NAN,
                            .gpu_load = bucket_mean(loads),
                            .used_cores = profile_used_cores(profile)};
    row->headline = headline_of(row, seen, arena);
    add_times(row, profile->lead, arena);
    add_flames(row, profile, arena);
    add_memory(row, seen, arena);
    if (seen->is_in_long_step)
        note_unchecked(
            diagnosis, arena_printf(arena, "whether %d is stuck", seen->pid),
            "it finished no step while it was watched, but one may take longer than that",
            arena_printf(arena, "gpuwhy inspect --duration 6m %d", seen->pid));
    note_missing_stacks(diagnosis, seen);
    LIST_EACH(finding, diagnosis->report->findings)
        finding_cite(finding, arena,
                     arena_printf(arena, "the job is %s (%d)", row->label, row->pid));
}

void report_add_inspection(struct report *report, const struct report *job)
{
    struct arena *arena = &report->arena;
    report_add_private(report, job);
    LIST_EACH(row, job->jobs)
        LIST_APPEND(arena, &report->jobs, row);
    LIST_EACH(finding, job->findings) {
        LIST_APPEND(arena, &report->findings, finding);
        if (finding->severity > report->findings.items[0]->severity)
            LIST_MOVE_TO_FRONT(report->findings, report->findings.count - 1);
    }
    LIST_EACH(gap, job->not_checked)
        LIST_APPEND(arena, &report->not_checked, gap);
}

void report_end_inspection(struct report *report)
{
    report->is_of_jobs = true;
    if (!report->jobs.count)
        report->summary = "None of your processes uses a GPU or is under 'gpuwhy run'. Give the "
                          "pid of a job, or see 'gpuwhy who'.";
    else if (!report->findings.count)
        report->summary = "No job is slow or stuck.";
}
