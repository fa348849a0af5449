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
    while (is_cut && kept.len &&
           (utf8_width(kept) > room - strlen("...") || (kept.ptr[kept.len] & 0xC0) == 0x80))
        kept.len--;
    buf_printf(line, "%.*s%s", STR_ARG(kept), is_cut ? "..." : "");
}

static bool is_last_cell(const struct grid_row *row, size_t index)
{
    return index + 1 == MAX_CELLS || !row->cells[index + 1];
}

static void measure_row(const struct grid_row *row, size_t widths[MAX_CELLS])
{
    for (size_t i = 0; i < MAX_CELLS && row->cells[i]; i++)
        widths[i] = MAX(widths[i], utf8_width(str_of(row->cells[i])));
}

static void measure_columns(const struct grid *grid, size_t widths[MAX_CELLS])
{
    LIST_EACH(row, grid->rows)
        measure_row(row, widths);
}

void grid_lay_out(struct grid *grid, size_t columns)
{
    size_t widths[MAX_CELLS] = {0};
    measure_columns(grid, widths);

    LIST_EACH(row, grid->rows) {
        AUTO(buf_free) struct buf line = {0};
        for (size_t i = 0; i < MAX_CELLS && row->cells[i]; i++) {
            size_t used = utf8_width(buf_str(&line));
            if (!is_last_cell(row, i))
                buf_printf(&line, "%s%*s", row->cells[i],
                           (int)(widths[i] + GAP - utf8_width(str_of(row->cells[i]))), "");
            else
                add_shortened(&line, row->cells[i],
                              MAX(columns - MIN(used, columns), MIN_LAST_CELL_COLUMNS));
        }
        if (row->cells[0])
            row->line = arena_copy(grid->arena, buf_str(&line));
    }
}

/* The columns that a cell needs on its line. The last can be shortened. */
static size_t need_of(const struct grid_row *row, size_t index, size_t width)
{
    return is_last_cell(row, index) ? MIN(width, MIN_UNWRAPPED_COLUMNS) : width;
}

/* Widens the columns for that row, if they then still fit. */
static bool make_room(const struct grid_row *row, size_t columns, size_t widths[MAX_CELLS])
{
    size_t wider[MAX_CELLS], used = 0;
    memcpy(wider, widths, sizeof wider);
    measure_row(row, wider);
    for (size_t i = 0; i < MAX_CELLS && row->cells[i]; i++)
        used += (i ? GAP : 0) + need_of(row, i, wider[i]);
    if (used <= columns)
        memcpy(widths, wider, sizeof wider);
    return used <= columns;
}

static void write_line(struct text_layout *layout, enum text_color color, const char *line)
{
    layout_write(layout, color, line);
    layout_end_line(layout);
}

/* A cell that is wider than its column moves the next ones. Those that do not fit go on another
 * line, below the second column. */
static void write_wrapped_row(struct arena *arena, const struct grid_row *row,
                              const size_t widths[MAX_CELLS], struct text_layout *layout)
{
    AUTO(buf_free) struct buf line = {0};
    size_t columns = layout->style.columns, column_start = 0;
    bool has_wrapped = false;
    for (size_t i = 0; i < MAX_CELLS && row->cells[i]; column_start += widths[i++] + GAP) {
        size_t used = utf8_width(buf_str(&line));
        size_t start = i ? MAX(has_wrapped ? 0 : column_start, used + GAP) : 0;
        if (i > 1 && start + need_of(row, i, utf8_width(str_of(row->cells[i]))) > columns) {
            write_line(layout, row->color, arena_copy(arena, buf_str(&line)));
            line.len = used = 0;
            start = widths[0] + GAP;
            has_wrapped = true;
        }
        buf_printf(&line, "%*s", (int)(start - used), "");
        if (is_last_cell(row, i))
            add_shortened(&line, row->cells[i],
                          MAX(columns - MIN(start, columns), MIN_UNWRAPPED_COLUMNS));
        else
            buf_puts(&line, row->cells[i]);
    }
    write_line(layout, row->color, arena_copy(arena, buf_str(&line)));
}

/* A few wide rows do not widen the columns, which would put every row on two lines. */
static void write_wrapped(const struct grid *grid, struct text_layout *layout)
{
    size_t widths[MAX_CELLS] = {0}, fitting = 0;
    LIST_EACH(row, grid->rows)
        fitting += make_room(row, layout->style.columns, widths);
    if (2 * fitting <= grid->rows.count)
        measure_columns(grid, widths);
    LIST_EACH(row, grid->rows)
        write_wrapped_row(grid->arena, row, widths, layout);
}

void grid_write(struct grid *grid, struct text_layout *layout)
{
    if (grid->may_wrap) {
        write_wrapped(grid, layout);
    } else {
        grid_lay_out(grid, grid->keeps_long_cells ? SIZE_MAX : layout->style.columns);
        LIST_EACH(row, grid->rows)
            write_line(layout, row->color, row->line);
    }
    if (grid->footnote)
        layout_paragraph(layout, COLOR_PLAIN, 0, grid->footnote);
}
