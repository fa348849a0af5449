/* A table of text cells. It can be laid out in columns, or written as HTML. */
#pragma once

#include "model/job.h"
#include "render/text_layout.h"

#define MAX_CELLS 10

/* The text may hold any bytes. A COLOR_DIM row of cells is a header. */
struct grid_row {
    enum text_color color;
    const char *line; /* the whole row; if it has cells, grid_lay_out() sets this */
    const char *cells[MAX_CELLS];
    const struct run *run; /* the one that the row is about, or NULL */
};

struct grid {
    struct arena *arena;
    const char *title;    /* for HTML */
    const char *footnote; /* may be NULL */
    LIST(struct grid_row) rows;
    /* Omit the options of commands, because no mask can know which of them are secret. */
    bool is_for_sharing;
    bool keeps_long_cells;
    bool may_wrap; /* in text, the cells that do not fit go on a second line */
};

#define GRID_ADD(grid, row_color, ...)                                                             \
    (*LIST_NEW((grid)->arena, &(grid)->rows) = (struct grid_row){row_color, .cells = {__VA_ARGS__}})
/* Adds a copy of `line` as a row that spans all columns, unless it is empty. */
void grid_add_line(struct grid *grid, enum text_color color, struct str line);

/* Sets each row's `line`. The last cells are shortened to fit `columns`. */
void grid_lay_out(struct grid *grid, size_t columns);
void grid_write(struct grid *grid, struct text_layout *layout);

/* In gpu_table.c. It has no rows for a report on logs. */
struct grid gpu_table(struct arena *arena, const struct report *report, bool is_for_sharing);
/* In sparklines.c. One row for each reading that was taken, laid out in at most `columns`. */
struct grid sparklines(struct arena *arena, const struct timeline *timeline, size_t columns,
                       bool has_utf8);
/* In job_tables.c. Each may have no rows. */
struct grid time_table(struct arena *arena, const struct job_row *job);
struct grid memory_table(struct arena *arena, const struct job_row *job);
/* "GPU 0" or "RAM". */
const char *memory_place(struct arena *arena, const struct memory_row *row);
