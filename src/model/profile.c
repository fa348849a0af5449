#include "model/profile.h"

#include "base/pattern.h"

#define AS_ID(constant, id, name) id,
#define AS_NAME(constant, id, name) name,
const char *const time_use_ids[USE_COUNT] = {TIME_USES(AS_ID)};
const char *const time_use_names[USE_COUNT] = {TIME_USES(AS_NAME)};

struct process_profile *profile_process(const struct profile *profile, int pid)
{
    return LIST_FIND(process, profile->processes, process->pid == pid);
}

/* NULL if it is new. A stack may be there once for evaluation, and once for another use. */
static struct sampled_stack *find_stack(const struct process_profile *process, struct str frames,
                                        bool is_evaluation)
{
    return LIST_FIND(stack, process->stacks,
                     (stack->use == USE_EVALUATION) == is_evaluation &&
                         str_equal(stack->frames, frames));
}

void profile_add_stack(struct profile *profile, struct process_profile *process,
                       struct sampled_stack stack)
{
    process->sampled_s += stack.seconds;
    process->use_s[stack.use] += stack.seconds;
    struct sampled_stack *known = find_stack(process, stack.frames, stack.use == USE_EVALUATION);
    if (known) {
        known->seconds += stack.seconds;
    } else if (process->stacks.count < PROFILE_MAX_STACKS) {
        stack.frames = str_of(arena_copy(&profile->arena, stack.frames));
        *LIST_NEW(&profile->arena, &process->stacks) = stack;
    }
}

double profile_share(const struct process_profile *process, unsigned uses)
{
    double seconds = 0;
    for (enum time_use use = 0; process && use < USE_COUNT; use++)
        seconds += uses & USE_BIT(use) ? process->use_s[use] : 0;
    return process && seconds > 0 ? seconds / process->sampled_s : 0;
}

double profile_used_cores(const struct profile *profile)
{
    double run_s = 0;
    LIST_EACH(process, profile->processes)
        run_s += process->run_s;
    return profile->cpu.measured_s > 0 ? run_s / profile->cpu.measured_s : NAN;
}

bool frames_next(struct str *frames, struct frame_record *frame, struct str *path)
{
    static struct pattern layout = {.source = "^(?<function>.*?) \\((?<path>.*):(?<line>\\d+)\\)$"};
    struct match match;
    while (frames->len) {
        if (!pattern_find(&layout, str_split(frames, ';'), 0, &match))
            continue;
        *frame = frame_record_of(match_get(&match, "path"), str_int(match_get(&match, "line"), 0),
                                 match_get(&match, "function"));
        if (path)
            *path = match_get(&match, "path");
        return true;
    }
    return false;
}

struct frame_record frames_own(struct str frames)
{
    struct frame_record own = {.file = STR_EMPTY, .function = STR_EMPTY};
    for (struct frame_record frame; frames_next(&frames, &frame, NULL);)
        own = frame.is_library ? own : frame;
    return own;
}

struct str frames_since_fork(struct str frames)
{
    static struct pattern start = {
        .source = "^.*;(?=(?:\\w+\\.)?_bootstrap \\([^;]*multiprocessing/process\\.py)"};
    struct match match;
    return pattern_find(&start, frames, 0, &match) ? str_skip(frames, match.end) : frames;
}
