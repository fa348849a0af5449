/* The table of a live machine's GPUs, or of their holders. */

#include "base/format.h"
#include "model/gpu_memory.h"
#include "render/grid.h"
#include "render/phrases.h"

static const char *memory_of(struct arena *arena, const struct gpu *gpu)
{
    double total_mib = gpu_get(gpu, GPU_MEMORY_TOTAL);
    return isnan(total_mib)
               ? "-"
               : arena_printf(arena, "%.1f/%.0f GiB%s", gpu_unavailable_mib(gpu) / 1024,
                              total_mib / 1024, gpu_shares_ram(gpu) ? " shared" : "");
}

static const char *name_of(struct arena *arena, const struct report *report, const struct gpu *gpu)
{
    return phrase_gpu_name(gpu)[0]
               ? phrase_gpu_name(gpu)
               : arena_printf(arena, "%s GPU", gpu_vendors[report->machine->vendor].name);
}

static enum text_color color_of(const struct gpu_row *row, enum text_color otherwise)
{
    return row->state == GPU_STATE_FAULTY ? COLOR_RED : otherwise;
}

static void add_gpu_rows(struct grid *grid, const struct report *report)
{
    struct arena *arena = grid->arena;
    GRID_ADD(grid, COLOR_DIM, "GPU", "State", "Load", "Memory", "Temp", "Power",
             gpu_vendors[report->machine->vendor].runtime, "/dev", "PCI", "Name");
    LIST_EACH(row, report->gpus) {
        const struct gpu *gpu = row->gpu;
        const char *power = cell_number(arena, gpu_get(gpu, GPU_POWER), " W");
        if (gpu_get(gpu, GPU_ASLEEP) == 1)
            power = "asleep";
        else if (gpu->readings[GPU_POWER_LIMIT].present)
            power =
                arena_printf(arena, "%s/%.0f W", cell_number(arena, gpu_get(gpu, GPU_POWER), ""),
                             gpu_get(gpu, GPU_POWER_LIMIT));
        GRID_ADD(
            grid, color_of(row, COLOR_PLAIN), cell_index(arena, gpu->id.index),
            gpu_state_names[row->state], cell_number(arena, gpu_get(gpu, GPU_LOAD), "%"),
            memory_of(arena, gpu), cell_number(arena, gpu_get(gpu, GPU_TEMPERATURE), " C"), power,
            cell_index(arena, row->cuda_index), cell_number(arena, gpu_get(gpu, GPU_MINOR), ""),
            gpu->id.pci.known ? pci_format(gpu->id.pci, arena) : "-", name_of(arena, report, gpu));
    }
}

static void add_other_gpu_rows(struct grid *grid, const struct machine *machine)
{
    LIST_EACH(gpu, machine->other_gpus)
        grid_add_line(grid, COLOR_DIM,
                      str_of(arena_printf(grid->arena, "Not used for jobs: %s at %s", gpu->name,
                                          pci_format(gpu->pci, grid->arena))));
}

static void add_host_part(struct buf *line, struct arena *arena, const char *name, double free_mib)
{
    if (!isnan(free_mib))
        buf_printf(line, "%s%s %s", line->len ? ", " : "Free on this machine: ", name,
                   format_mib(arena, free_mib));
}

static void add_host_row(struct grid *grid, const struct machine *machine)
{
    const double *readings = machine->readings;
    const struct disk_space *spaces = machine->spaces;
    AUTO(buf_free) struct buf line = {0};
    add_host_part(&line, grid->arena, "RAM",
                  fmin(readings[HOST_RAM_AVAILABLE],
                       readings[HOST_CGROUP_LIMIT] - readings[HOST_CGROUP_USED]));
    add_host_part(&line, grid->arena, "swap",
                  readings[HOST_SWAP_TOTAL] > 0 ? readings[HOST_SWAP_FREE] : NAN);
    add_host_part(&line, grid->arena, "disk",
                  spaces[SPACE_WORK].path ? spaces[SPACE_WORK].free_mib : NAN);
    add_host_part(&line, grid->arena, "/dev/shm",
                  spaces[SPACE_SHARED_MEMORY].path ? spaces[SPACE_SHARED_MEMORY].free_mib : NAN);
    if (line.len && !isnan(readings[HOST_CPU_TEMPERATURE]))
        buf_printf(&line, "; CPU at %.0f C", readings[HOST_CPU_TEMPERATURE]);
    grid_add_line(grid, COLOR_PLAIN, buf_str(&line));
}

static const char *command_of(const struct grid *grid, const struct gpu_row *row,
                              const struct holder_row *holder)
{
    static struct pattern option = {.source = " (?:-(?![mu] )|\\S*=)"};
    if (!holder->command)
        return holder->is_hidden ? "(it no longer exists)" : "(not visible from here)";
    AUTO(buf_free) struct buf tags = {0};
    phrase_add_tags(&tags, holder);
    if (count_workers(row, holder))
        buf_printf(&tags, "[+%zu forked] ", count_workers(row, holder));
    struct str command = str_of(holder->command);
    struct match match;
    if (grid->is_for_sharing && pattern_find(&option, command, 0, &match))
        command.len = match.start;
    return arena_printf(grid->arena, "%.*s%.*s", STR_ARG(buf_str(&tags)), STR_ARG(command));
}

static const char *idle_of(struct arena *arena, struct idleness idleness)
{
    if (idleness.state != IDLE_YES)
        return idleness.state == IDLE_NO ? "no" : "-";
    if (!idleness.seconds)
        return "now";
    return arena_printf(arena, "%s%s", format_duration(arena, idleness.seconds),
                        idleness.is_lower_bound ? "+" : "");
}

static void add_holder_rows(struct grid *grid, const struct gpu_row *row)
{
    struct arena *arena = grid->arena;
    LIST_EACH(holder, row->holders) {
        if (holder->is_minor)
            continue;
        GRID_ADD(grid, holder->kind == KIND_LEFTOVER ? COLOR_RED : COLOR_PLAIN, "",
                 cell_index(arena, holder->pid), cell_index(arena, holder->job),
                 holder->user ? holder->user : "-", cell_mib(arena, holder->memory_mib),
                 cell_duration(arena, holder->age_s), idle_of(arena, holder->idleness),
                 holder->state ? holder_state_names[holder->state] : "-",
                 holder->is_hidden && holder->command
                     ? arena_printf(arena, "%s, hidden", process_kind_names[holder->kind])
                     : process_kind_names[holder->kind],
                 command_of(grid, row, holder));
    }
}

static bool have_same_queue(const struct gpu_row *a, const struct gpu_row *b)
{
    bool is_same = a->waiters.count == b->waiters.count;
    for (size_t i = 0; is_same && i < a->waiters.count; i++)
        is_same = a->waiters.items[i]->pid == b->waiters.items[i]->pid;
    return is_same;
}

/* A job that can use any GPU waits for all of them, so a long queue is listed only once. */
static void add_queue_rows(struct grid *grid, const struct report *report,
                           const struct gpu_row *row)
{
    struct arena *arena = grid->arena;
    const struct gpu_row *first = LIST_FIND(other, report->gpus, have_same_queue(other, row));
    if (first != row && row->waiters.count > 1) {
        grid_add_line(grid, COLOR_PLAIN,
                      str_of(arena_printf(arena, "  Waiting: the same %zu as for %s",
                                          row->waiters.count, gpu_label(arena, &first->gpu->id))));
        return;
    }
    LIST_EACH(waiter, row->waiters) {
        const char *user =
            waiter->user ? waiter->user : arena_printf(arena, "user %u", waiter->uid);
        grid_add_line(
            grid, COLOR_PLAIN,
            str_of(arena_printf(arena, "  Waiting: %s (pid %d), for %s%s", user, waiter->pid,
                                format_duration(arena, waiter->waited_s),
                                waiter->is_stopped ? "; stopped, so others go first" : "")));
    }
}

static bool has_own_row(const struct report *report, int pid)
{
    LIST_EACH(row, report->gpus)
        if (LIST_ANY(holder, row->holders, holder->pid == pid && !holder->is_minor))
            return true;
    return false;
}

/* Monitors and daemons open every GPU, so they are listed only once. Ours are left out. */
static void add_services_row(struct grid *grid, const struct report *report)
{
    AUTO(buf_free) struct buf names = {0};
    LIST_EACH(row, report->gpus) {
        LIST_EACH(holder, row->holders) {
            if (!holder->is_minor || holder->kind != KIND_SERVICE ||
                has_own_row(report, holder->pid))
                continue;
            struct str command = str_of(holder->command);
            struct str program = path_name(str_split(&command, ' '));
            const char *name =
                arena_printf(grid->arena, " %.*s (%d)", STR_ARG(program), holder->pid);
            if (!str_is(program, "gpuwhy") && !str_has(buf_str(&names), name))
                buf_printf(&names, "%s%s",
                           names.len ? "," : "Open, but using no GPU memory:", name);
        }
    }
    grid_add_line(grid, COLOR_DIM, buf_str(&names));
}

static void add_who_rows(struct grid *grid, const struct report *report)
{
    struct arena *arena = grid->arena;
    bool has_header = false;
    LIST_EACH(row, report->gpus) {
        const struct gpu *gpu = row->gpu;
        const char *label = gpu->id.index == NO_INDEX ? pci_format(gpu->id.pci, arena)
                                                      : cell_index(arena, gpu->id.index);
        AUTO(buf_free) struct buf line = {0};
        buf_printf(&line, "GPU %s  %s: %s", label ? label : "-", name_of(arena, report, gpu),
                   gpu_state_names[row->state]);
        if (!isnan(gpu_unavailable_mib(gpu)))
            buf_printf(&line, ", %s, load %s", memory_of(arena, gpu),
                       cell_number(arena, gpu_get(gpu, GPU_LOAD), "%"));
        if (gpu->lease.pid && isinf(gpu->leased_mib))
            buf_printf(&line, ", leased to gpuwhy run (%d)", gpu->lease.pid);
        else if (gpu->lease.pid)
            buf_printf(&line, ", %s leased", format_mib(arena, gpu->leased_mib));
        grid_add_line(grid, color_of(row, COLOR_BOLD), buf_str(&line));
        bool has_rows = LIST_ANY(holder, row->holders, !holder->is_minor);
        if (has_rows && !has_header)
            GRID_ADD(grid, COLOR_DIM, "", "PID", "Job", "User", "Memory", "Age", "Idle", "State",
                     "Kind", "Command");
        has_header |= has_rows;
        add_holder_rows(grid, row);
        add_queue_rows(grid, report, row);
    }
}

struct grid gpu_table(struct arena *arena, const struct report *report, bool is_for_sharing)
{
    struct grid grid = {.arena = arena, .title = "The GPUs now", .is_for_sharing = is_for_sharing};
    if (report->machine && report->machine->only_holders) {
        add_who_rows(&grid, report);
        add_services_row(&grid, report);
        add_other_gpu_rows(&grid, report->machine);
    } else if (report->machine) {
        if (report->gpus.count)
            add_gpu_rows(&grid, report);
        add_other_gpu_rows(&grid, report->machine);
        add_host_row(&grid, report->machine);
    }
    return grid;
}
