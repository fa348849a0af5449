#include "render/grid.h"

#include "base/utf8.h"

#define MIN_LAST_CELL_COLUMNS 24
/* A second line is harder to read than a short cell. This fits "python train.py". */
#define MIN_UNWRAPPED_COLUMNS 15
#define GAP 2
#define MAX_CHARACTER_BYTES 4

void grid_add_line(struct grid *grid, enum text_color color, struct str line)
{
    if (line.len)
        *LIST_NEW(grid->arena, &grid->rows) =
            (struct grid_row){color, arena_copy(grid->arena, line)};
}

static void add_shortened(struct buf *line, const char *text, size_t room)
{
    struct str kept = str_of(text);
    bool is_cut = utf8_width(kept) > room;
    if (is_cut) /* each step below measures all that is left */
        kept = str_take(kept, MAX_CHARACTER_BYTES * room);
    while (is_cut &&
           (utf8_width(kept) > room - strlen("...") || (kept.ptr[kept.len] & 0xC0) == 0x80))
        kept.len--;
    buf_printf(line, "%.*s%s", STR_ARG(kept), is_cut ? "..." : "");
}

static void measure_columns(const struct grid *grid, size_t widths[MAX_CELLS])
{
    LIST_EACH(row, grid->rows)
        for (size_t i = 0; i < MAX_CELLS && row->cells[i]; i++)
            widths[i] = MAX(widths[i], utf8_width(str_of(row->cells[i])));
}

void grid_lay_out(struct grid *grid, size_t columns)
{
    size_t widths[MAX_CELLS] = {0};
    measure_columns(grid, widths);
    size_t min_last = grid->may_wrap ? MIN_UNWRAPPED_COLUMNS : MIN_LAST_CELL_COLUMNS;

    LIST_EACH(row, grid->rows) {
        AUTO(buf_free) struct buf line = {0};
        for (size_t i = 0; i < MAX_CELLS && row->cells[i]; i++) {
            size_t used = utf8_width(buf_str(&line));
            if (i + 1 < MAX_CELLS && row->cells[i + 1])
                buf_printf(&line, "%s%*s", row->cells[i],
                           (int)(widths[i] + GAP - utf8_width(str_of(row->cells[i]))), "");
            else
                add_shortened(&line, row->cells[i], MAX(columns - MIN(used, columns), min_last));
        }
        if (row->cells[0])
            row->line = arena_copy(grid->arena, buf_str(&line));
    }
}

/* The first column that does not fit, or 0 if all do. */
static size_t first_wrapped_column(const struct grid *grid, size_t columns)
{
    size_t widths[MAX_CELLS + 1] = {0};
    measure_columns(grid, widths);
    size_t used = widths[0];
    for (size_t i = 1; widths[i]; i++) {
        used += GAP + (widths[i + 1] ? widths[i] : MIN(widths[i], MIN_UNWRAPPED_COLUMNS));
        if (used > columns)
            return i;
    }
    return 0;
}

/* Moves the cells from that column on into a new grid, in which they start below the second. */
static struct grid split_off(struct grid *grid, size_t first)
{
    size_t widths[MAX_CELLS] = {0};
    measure_columns(grid, widths);
    const char *indent = arena_printf(grid->arena, "%*s", (int)widths[0], "");
    struct grid rest = {grid->arena, .may_wrap = true};
    LIST_EACH(row, grid->rows) {
        struct grid_row *moved = LIST_NEW(grid->arena, &rest.rows);
        *moved = (struct grid_row){row->color, .cells = {indent}};
        for (size_t i = first; i < MAX_CELLS; i++) {
            moved->cells[1 + i - first] = row->cells[i];
            row->cells[i] = NULL;
        }
    }
    return rest;
}

static void write_row(const struct grid_row *row, struct text_layout *layout)
{
    layout_write(layout, row->color, row->line);
    layout_end_line(layout);
}

void grid_write(struct grid *grid, struct text_layout *layout)
{
    size_t columns = grid->keeps_long_cells ? SIZE_MAX : layout->style.columns;
    size_t wrapped = grid->may_wrap ? first_wrapped_column(grid, columns) : 0;
    struct grid rest = wrapped ? split_off(grid, wrapped) : (struct grid){0};
    grid_lay_out(grid, columns);
    grid_lay_out(&rest, columns);
    for (size_t i = 0; i < grid->rows.count; i++) {
        write_row(grid->rows.items[i], layout);
        if (i < rest.rows.count)
            write_row(rest.rows.items[i], layout);
    }
    if (grid->footnote)
        layout_paragraph(layout, COLOR_PLAIN, 0, grid->footnote);
}
