#include "top/keys.h"

#include <signal.h>
#include <unistd.h>

#include "os/kill.h"
#include "top/screen/terminal.h"

#define ARROW_COLUMNS 10
#define PAGE_COLUMNS 60
#define CTRL_L ('L' & 0x1F)

static void ask_to_kill(struct top_state *state)
{
    struct view *view = &state->view;
    int row = view_selected(view);
    const struct snapshot_process *selected =
        row < 0 ? NULL : &view->snapshot->rows.items[row]->process;
    if (view->is_past) {
        view_set_message(view, "This is a recording. Press l for the live view.");
    } else if (!selected) {
        view_set_message(view, "First select a process with ↑ and ↓.");
    } else if (isnan(selected->start_ticks)) {
        view_set_message(view, "Process %d is not visible from here; try 'gpuwhy rescue'.",
                         selected->pid);
    } else if (selected->uid != getuid()) {
        view_set_message(view, "Process %d belongs to %s. You can kill only your own here.",
                         selected->pid, selected->user.ptr);
    } else {
        state->to_kill = (struct process){selected->pid, .start_ticks = selected->start_ticks};
        view_set_message(view, "Kill %d? y: SIGTERM, K: SIGKILL, n: no.  %s", selected->pid,
                         selected->command.ptr);
        view->is_asking = true;
    }
}

static void handle_answer(struct top_state *state, int key)
{
    int number = key == 'K' ? SIGKILL : SIGTERM;
    struct error error;
    state->view.is_asking = false;
    if (key != 'y' && key != 'K')
        view_set_message(&state->view, "Cancelled.");
    else if (kill_send(&state->to_kill, number, &error) < 0)
        view_set_message(&state->view, "%s", error.text);
    else
        view_set_message(&state->view, "Sent %s to process %d.",
                         number == SIGKILL ? "SIGKILL" : "SIGTERM", state->to_kill.pid);
    live_view_rescan(&state->live);
}

static void handle_navigation_key(struct navigation *navigation, int key)
{
    static const struct {
        int key;
        struct move move;
    } moves[] = {
        {KEY_LEFT, {-ARROW_COLUMNS}},
        {KEY_RIGHT, {ARROW_COLUMNS}},
        {KEY_PPAGE, {-PAGE_COLUMNS}},
        {KEY_NPAGE, {PAGE_COLUMNS}},
        {',', {-1}},
        {'.', {1}},
        {'[', {-1, .by_incidents = true}},
        {']', {1, .by_incidents = true}},
    };
    ARRAY_EACH(known, moves)
        if (known->key == key)
            navigation_move(navigation, known->move);
    if (key == 'l' || key == KEY_END || key == KEY_ESCAPE)
        navigation_go_live(navigation);
}

static void handle_key(struct top_state *state, int key)
{
    struct view *view = &state->view;
    size_t chart_count = view->snapshot->gpus.count + 1;
    switch (key) {
    case 'q':
        state->wants_to_quit = true;
        break;
    case '?':
    case 'h':
        view->shows_help = true;
        break;
    case KEY_UP:
    case KEY_DOWN:
        view_move_selection(view, key == KEY_UP ? -1 : 1);
        break;
    case '\t':
    case KEY_BTAB:
        view->charted = (view->charted + (key == '\t' ? 1 : chart_count - 1)) % chart_count;
        break;
    case '+':
    case '=':
        view->zoom -= view->zoom > 0;
        break;
    case '-':
        view->zoom += view->zoom + 1 < ZOOM_COUNT;
        break;
    case 's':
        view->sort_key = (view->sort_key + 1) % SORT_KEY_COUNT;
        break;
    case 'r':
        view->is_reversed = !view->is_reversed;
        break;
    case 'k':
        ask_to_kill(state);
        break;
    case CTRL_L:
        terminal_resize();
        break;
    default:
        handle_navigation_key(&state->navigation, key);
    }
}

void keys_handle(struct top_state *state)
{
    struct view *view = &state->view;
    for (int key; !state->wants_to_quit && (key = terminal_key()) != ERR;) {
        view->message[0] = '\0';
        if (view->is_asking)
            handle_answer(state, key);
        else if (view->shows_help)
            view->shows_help = false;
        else
            handle_key(state, key);
        view_sort(view);
        /* Keys that were typed or pasted before the question appeared must not answer it. */
        while (view->is_asking && terminal_key() != ERR)
            continue;
    }
}
