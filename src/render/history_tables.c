#include "render/history_tables.h"

#include "base/format.h"
#include "render/grid.h"

#define MAX_RUNS_SHOWN 20
#define TABLE_COUNT 5
#define SLOW_MARK "*"

static const char *time_of(struct arena *arena, const struct boot *boot, double at_s)
{
    return boot->is_undated ? "-" : format_time(arena, TO_THE_MINUTE, at_s);
}

static const char *offset_of(struct arena *arena, const struct history *history,
                             const struct boot *boot)
{
    return arena_printf(arena, "%d", history_boot_offset(history, boot));
}

static void add_boots(struct grid *grid, const struct history_view *view)
{
    struct arena *arena = grid->arena;
    const struct history *history = view->evidence->history;
    GRID_ADD(grid, COLOR_DIM, "Boot", "Started", "Last seen", "Recorded", "Busy", "GPU peak",
             "Ended");
    LIST_EACH(boot, history->boots) {
        if (!view_has_boot(view, boot))
            continue;
        GRID_ADD(grid, boot->ending == BOOT_END_ABRUPT ? COLOR_RED : COLOR_PLAIN,
                 offset_of(arena, history, boot), time_of(arena, boot, boot->start_s),
                 time_of(arena, boot, boot_last_seen_s(boot)),
                 boot->intervals.count ? format_duration(arena, boot_recorded_s(boot)) : "-",
                 boot_busy_s(boot) > 0 ? format_duration(arena, boot_busy_s(boot)) : "-",
                 isnan(boot_peak_w(boot))
                     ? "-"
                     : arena_printf(arena, "%s W", format_count(arena, boot_peak_w(boot))),
                 boot_end_names[boot->ending]);
    }
}

static void add_incidents(struct grid *grid, const struct history_view *view)
{
    const struct history *history = view->evidence->history;
    GRID_ADD(grid, COLOR_DIM, "Boot", "Incident at", "Finding", "What");
    LIST_EACH(incident, history->incidents)
        if (view_has_incident(view, incident) && !incident->run)
            GRID_ADD(grid, COLOR_PLAIN, offset_of(grid->arena, history, incident->boot),
                     time_of(grid->arena, incident->boot, incident_time_s(incident)),
                     incident_id(incident), incident_title(grid->arena, incident));
}

static const char *pace_of(struct arena *arena, const struct run *run)
{
    return arena_printf(arena, "%s%s", format_pace(arena, run->pace.steps_per_s),
                        run->slowdown.cause == SLOW_NONE ? "" : " " SLOW_MARK);
}

/* What its output said, or else what the hook counted. */
static const char *progress_of(struct arena *arena, const struct run *run)
{
    if (run->progress || !(run->pace.steps > 0))
        return run->progress ? run->progress : "-";
    return arena_printf(arena, "%s step%s", format_count(arena, run->pace.steps),
                        run->pace.steps == 1 ? "" : "s");
}

static void explain_slow_mark(struct grid *grid)
{
    const char *text = SLOW_MARK " marks a slow run; 'gpuwhy explain --run ID' says why.";
    grid->footnote =
        grid->footnote ? arena_printf(grid->arena, "%s %s", text, grid->footnote) : text;
}

static const char *outcome_of(struct arena *arena, const struct history *history,
                              const struct run *run)
{
    const char *outcome =
        run->verdict ? run->verdict : run_outcome_names[run_outcome(history, run)];
    return run->attempt > 1 ? arena_printf(arena, "%s (attempt %d)", outcome, run->attempt)
                            : outcome;
}

static void add_runs(struct grid *grid, const struct history_view *view)
{
    struct arena *arena = grid->arena;
    const struct history *history = view->evidence->history;
    bool has_slow_run = false;
    grid->may_wrap = true;
    GRID_ADD(grid, COLOR_DIM, "Run", "Started", "Duration", "GPUs", "Progress", "Pace", "Outcome",
             "Command");
    size_t count = 0;
    LIST_EACH(run, history->runs.runs)
        count += view_has_run(view, run);
    size_t omitted = view->since_s || view->only ? 0 : count - MIN(count, MAX_RUNS_SHOWN);
    if (omitted)
        grid->footnote =
            arena_printf(arena, "%zu earlier run%s not shown; add --since, as in --since 30d.",
                         omitted, omitted == 1 ? " is" : "s are");
    LIST_EACH(run, history->runs.runs) {
        if (!view_has_run(view, run) || (omitted && omitted--))
            continue;
        AUTO(buf_free) struct buf gpus = {0};
        LIST_EACH(gpu, run->gpus)
            buf_printf(&gpus, "%s%d", gpus.len ? "," : "", gpu->index);
        GRID_ADD(grid, COLOR_PLAIN, run_id(run, arena),
                 format_time(arena, TO_THE_MINUTE, run_first_attempt(run)->started.wall_s),
                 format_duration(arena, run_total_s(run)),
                 gpus.len ? arena_copy(arena, buf_str(&gpus)) : "-", progress_of(arena, run),
                 pace_of(arena, run), outcome_of(arena, history, run),
                 grid->is_for_sharing ? run->label : run->command);
        grid->rows.items[grid->rows.count - 1]->run = run;
        has_slow_run |= run->slowdown.cause != SLOW_NONE;
    }
    if (has_slow_run)
        explain_slow_mark(grid);
}

static void add_notes(struct grid *grid, const struct history_view *view)
{
    grid->keeps_long_cells = true;
    GRID_ADD(grid, COLOR_DIM, "Time", "Note");
    LIST_EACH(note, view->evidence->history->notes)
        if (view_has_time(view, note->at_s, note->at_s))
            GRID_ADD(grid, COLOR_PLAIN, format_time(grid->arena, TO_THE_MINUTE, note->at_s),
                     note->text);
}

/* Fills `tables` with those that have more than a header, and returns their count. */
static size_t make_tables(const struct history_view *view, struct arena *arena, bool is_for_sharing,
                          struct grid tables[TABLE_COUNT])
{
    static const struct {
        const char *title;
        void (*add_rows)(struct grid *grid, const struct history_view *view);
    } kinds[TABLE_COUNT] = {{"Boots", add_boots},
                            {"Incidents", add_incidents},
                            {"Runs", add_runs},
                            {"Notes", add_notes},
                            {"Use by user", add_usage_rows}};
    size_t count = 0;
    ARRAY_EACH(kind, kinds) {
        tables[count] = (struct grid){arena, kind->title, .is_for_sharing = is_for_sharing};
        kind->add_rows(&tables[count], view);
        count += tables[count].rows.count > 1;
    }
    return count;
}

static void write_unread(struct text_layout *layout, struct arena *arena,
                         const struct unchecked *item)
{
    layout_paragraph(layout, COLOR_DIM, 2,
                     arena_printf(arena, "Not read: %s (%s).", item->what, item->why));
}

void render_history_text(const struct history_view *view, struct text_style style, struct buf *out)
{
    const struct history *history = view->evidence->history;
    AUTO(arena_free) struct arena arena = {0};
    struct text_layout layout = {.out = out, .style = style};
    struct grid tables[TABLE_COUNT];
    size_t count = make_tables(view, &arena, false, tables);
    for (size_t i = 0; i < count; i++) {
        grid_write(&tables[i], &layout);
        layout_end_line(&layout);
    }
    const char *status = "It is not known whether a recorder is running.";
    if (history->is_being_recorded)
        status = "A recorder is running.";
    else if (history_lacks_recorder(history))
        status = "No recorder is running; 'gpuwhy setup' starts one at each boot.";
    else if (history->is_foreign)
        status = arena_printf(&arena, "This black box is from %s.",
                              history->host ? history->host : "another machine");
    layout_paragraph(&layout, COLOR_PLAIN, 0, status);
    LIST_EACH(item, view->evidence->unchecked)
        write_unread(&layout, &arena, item);
}

void render_history_html(const struct history_view *view, const struct report *report,
                         struct buf *out)
{
    AUTO(arena_free) struct arena arena = {0};
    struct grid tables[TABLE_COUNT];
    size_t count = make_tables(view, &arena, !report->keeps_names, tables);
    render_html_with_tables(report, tables, count, out);
}

static const char *count_or_dash(struct arena *arena, size_t count)
{
    return count ? format_count(arena, (double)count) : "-";
}

static struct grid node_table(struct arena *arena, const struct cluster *cluster)
{
    struct grid grid = {.arena = arena, .title = "Nodes", .keeps_long_cells = true};
    GRID_ADD(&grid, COLOR_DIM, "Node", "Last seen", "Crashes", "Faults", "Failed runs", "GPU hours",
             "Idle hours", "Latest incident");
    LIST_EACH(node, cluster->nodes) {
        const struct node_failure *latest = node_latest_failure(node);
        GRID_ADD(&grid, node->stops || node->faults ? COLOR_RED : COLOR_PLAIN, node->host,
                 isnan(node->last_seen_s) ? "-"
                                          : format_time(arena, TO_THE_MINUTE, node->last_seen_s),
                 count_or_dash(arena, node->stops), count_or_dash(arena, node->faults),
                 count_or_dash(arena, node->failed_runs),
                 arena_printf(arena, "%.1f", node->time.held_s / 3600),
                 cell_idle_hours(arena, &node->time),
                 latest ? arena_printf(arena, "%s, %s", latest->id,
                                       format_time(arena, TO_THE_MINUTE, latest->at_s))
                        : "-");
    }
    return grid;
}

void render_nodes_text(const struct cluster *cluster, struct text_style style, struct buf *out)
{
    AUTO(arena_free) struct arena arena = {0};
    struct text_layout layout = {.out = out, .style = style};
    struct grid table = node_table(&arena, cluster);
    grid_write(&table, &layout);
    LIST_EACH(item, cluster->unchecked)
        write_unread(&layout, &arena, item);
}

void render_nodes_html(const struct cluster *cluster, const struct report *report, struct buf *out)
{
    AUTO(arena_free) struct arena arena = {0};
    struct grid table = node_table(&arena, cluster);
    render_html_with_tables(report, &table, 1, out);
}
