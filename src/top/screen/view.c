#include "top/screen/view.h"

#include <stdio.h>

#include "blackbox/summarize.h"

const double zoom_steps_s[ZOOM_COUNT] = {1, 5, 30, SUMMARY_PERIOD_S};

void view_set_message(struct view *view, const char *format, ...)
{
    if (view->is_asking)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(view->message, sizeof view->message, format, args);
    va_end(args);
}

/* Lower values sort first: the largest amounts, and last the unknown ones. */
static double sort_value(const struct process_row *row, enum sort_key key)
{
    const double values[SORT_KEY_COUNT] = {
        [SORT_GPU] = (unsigned)row->process.gpu_index,
        [SORT_MEMORY] = -row->process.memory_mib,
        [SORT_CPU] = -row->cpu.percent,
        [SORT_RAM] = -row->ram_mib,
        [SORT_AGE] = -row->process.age_s,
        [SORT_PID] = row->process.pid,
    };
    return isnan(values[key]) ? INFINITY : values[key];
}

static int compare_by(const struct process_row *a, const struct process_row *b, enum sort_key key)
{
    if (key == SORT_USER)
        return strcmp(a->process.user.ptr, b->process.user.ptr);
    return compare_numbers(sort_value(a, key), sort_value(b, key));
}

static int compare_processes(const void *a, const void *b, void *context)
{
    const struct view *view = context;
    const enum sort_key keys[] = {view->sort_key, SORT_GPU, SORT_PID};
    int order = 0;
    for (size_t i = 0; i < COUNT_OF(keys) && order == 0; i++)
        order =
            compare_by(*(struct process_row *const *)a, *(struct process_row *const *)b, keys[i]);
    return view->is_reversed ? -order : order;
}

void view_sort(struct view *view)
{
    struct snapshot *snapshot = view->snapshot;
    if (snapshot->rows.count)
        qsort_r(snapshot->rows.items, snapshot->rows.count, sizeof(void *), compare_processes,
                view);
}

int view_selected(const struct view *view)
{
    for (size_t i = 0; view->selected_pid && i < view->snapshot->rows.count; i++) {
        const struct snapshot_process *process = &view->snapshot->rows.items[i]->process;
        if (process->pid == view->selected_pid && process->source == view->selected_source)
            return (int)i;
    }
    return -1;
}

void view_move_selection(struct view *view, int by_rows)
{
    const struct snapshot *snapshot = view->snapshot;
    int row = MIN(view_selected(view) + by_rows, (int)snapshot->rows.count - 1);
    view->selected_pid = row < 0 ? 0 : snapshot->rows.items[row]->process.pid;
    view->selected_source = row < 0 ? NAN : snapshot->rows.items[row]->process.source;
}

const struct snapshot_gpu *view_charted(const struct view *view)
{
    bool is_gpu = view->charted && view->charted <= view->snapshot->gpus.count;
    return is_gpu ? view->snapshot->gpus.items[view->charted - 1] : NULL;
}
