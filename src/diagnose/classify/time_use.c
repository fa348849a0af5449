#include "diagnose/classify/time_use.h"

static bool shows(struct str text, enum pattern_id pattern)
{
    return pattern_in(patterns[pattern], text);
}

enum time_use time_use_of(struct str frames, struct str line, bool is_evaluating)
{
    static const struct {
        enum time_use use;
        enum pattern_id pattern;
        bool is_of_line;
    } tests[] = {
        {USE_CHECKPOINT, PATTERN_CHECKPOINT_STACK}, {USE_COMPILING, PATTERN_COMPILING_STACK},
        {USE_EVALUATION, PATTERN_EVALUATION_STACK}, {USE_DATA, PATTERN_DATA_STACK},
        {USE_LOGGING, PATTERN_LOGGING_STACK},       {USE_PEERS, PATTERN_PEERS_STACK},
        {USE_BACKWARD, PATTERN_BACKWARD_STACK},     {USE_SYNC, PATTERN_SYNC_LINE, true},
        {USE_COPY, PATTERN_COPY_LINE, true},        {USE_LOGGING, PATTERN_LOGGING_LINE, true},
        {USE_MODEL, PATTERN_MODEL_STACK},
    };
    ARRAY_EACH(test, tests)
        if (shows(test->is_of_line ? line : frames, test->pattern) ||
            (test->use == USE_EVALUATION && is_evaluating))
            return test->use;
    return USE_OTHER;
}

struct hot_line *hot_lines_find(const struct hot_lines *lines, const struct frame_record *frame)
{
    return LIST_FIND(known, lines->list,
                     known->frame.line == frame->line && str_equal(known->frame.file, frame->file));
}

static int compare_times(const void *a, const void *b)
{
    return compare_numbers((*(struct hot_line *const *)b)->seconds,
                           (*(struct hot_line *const *)a)->seconds);
}

void hot_lines_add(struct hot_lines *lines, const struct process_profile *process, unsigned uses,
                   struct arena *arena)
{
    LIST_EACH(stack, process->stacks) {
        if (!(uses & USE_BIT(stack->use)))
            continue;
        struct frame_record frame = frames_own(stack->frames);
        struct hot_line *known = hot_lines_find(lines, &frame);
        if (known)
            known->seconds += stack->seconds;
        else if (frame.line)
            *LIST_NEW(arena, &lines->list) = (struct hot_line){frame, stack->seconds};
    }
    LIST_SORT(lines->list, compare_times);
}

struct hot_line hottest_line(const struct process_profile *process, unsigned uses)
{
    AUTO(arena_free) struct arena scratch = {0};
    struct hot_lines lines = {0};
    if (process)
        hot_lines_add(&lines, process, uses, &scratch);
    return lines.list.count ? *lines.list.items[0] : (struct hot_line){0};
}

double share_of_stacks(const struct process_profile *process, enum pattern_id pattern)
{
    double seconds = 0;
    LIST_EACH(stack, process->stacks)
        seconds += shows(stack->frames, pattern) ? stack->seconds : 0;
    return seconds / process->sampled_s;
}
