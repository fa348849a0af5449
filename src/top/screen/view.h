/* The input for drawing a frame: the data, and the user's display settings. */
#pragma once

#include "top/data/history_index.h"
#include "top/data/peaks.h"
#include "top/data/snapshot.h"

enum sort_key {
    SORT_GPU,
    SORT_MEMORY,
    SORT_CPU,
    SORT_RAM,
    SORT_AGE,
    SORT_PID,
    SORT_USER,
    SORT_KEY_COUNT,
};

#define ZOOM_COUNT 4
/* The seconds in one column of a chart. */
extern const double zoom_steps_s[ZOOM_COUNT];

struct view {
    struct snapshot *snapshot;
    const struct peaks *peaks;
    const struct history_index *index;
    const struct snapshot_finding *incident; /* the one at exactly this moment, or NULL */
    const char *host;
    bool is_past;
    bool is_loading; /* the moment that the user has moved to */
    bool is_paused;  /* by `record --pause` */

    size_t zoom;
    size_t charted; /* 0 for the whole machine, or else a GPU's position, from 1 */
    enum sort_key sort_key;
    bool is_reversed;
    int selected_pid; /* 0 if no process is selected */
    double selected_source;
    bool shows_help;
    bool is_asking;
    char message[600]; /* a question or a notice, shown instead of the key hints; or empty */
};

/* Does nothing while a question is shown, because the next key answers that. */
void view_set_message(struct view *view, const char *format, ...) PRINTF_LIKE(2);
/* Puts the snapshot's processes in the selected order. */
void view_sort(struct view *view);
/* The selected row; -1 if there is none, or its process has exited. */
int view_selected(const struct view *view);
/* Moves the selection up or down. Above the first row, nothing is selected. */
void view_move_selection(struct view *view, int by_rows);
/* NULL for the whole machine. */
const struct snapshot_gpu *view_charted(const struct view *view);
