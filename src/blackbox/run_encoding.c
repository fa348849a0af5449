#include "blackbox/run_encoding.h"

#include "blackbox/entry.h"

#define PIECE_BYTES 1000
#define LARGEST_FIGURE 1e12

static void append(void *out, struct entry *entry)
{
    entry_encode(entry, 0, out);
}

static void send_in_pieces(struct sink sink, struct boot_time at, enum entry_type type,
                           struct str text)
{
    for (struct str rest = text; rest.len; rest = str_skip(rest, PIECE_BYTES)) {
        struct entry entry;
        ENTRY_MAKE(&entry, at, run_text_entry, .piece = str_take(rest, PIECE_BYTES));
        entry.record.type = type;
        sink_give(sink, &entry);
    }
}

static void send_kernel_fault(struct sink sink, struct boot_time at,
                              const struct kernel_fault *fault)
{
    SINK_SEND(sink, at, run_kernel_entry, .exception = fault->exception, .device = fault->device,
              .is_in_backward = fault->is_in_backward, .unread = str_or_empty(fault->unread),
              .kernel = str_take(str_or_empty(fault->kernel), PIECE_BYTES / 4),
              .source = str_or_empty(fault->source));
    for (int i = 0; i < MAX_LAUNCH_FRAMES && fault->launch[i]; i++)
        SINK_SEND(sink, at, run_launch_entry, .depth = i, .place = str_of(fault->launch[i]));
}

static void send_speed(struct sink sink, const struct run *run)
{
    const struct pace *pace = &run->pace;
    const struct slowdown *slow = &run->slowdown;
    if (pace->steps > 0)
        SINK_SEND(sink, run->started, run_pace_entry, pace->steps, pace->steps_per_s,
                  pace->recent_steps_per_s, pace->start_up_s, pace->compiling_s, pace->training_s,
                  pace->evaluation_s, pace->checkpoint_s);
    if (slow->cause == SLOW_NONE)
        return;
    SINK_SEND(sink, run->started, run_slowdown_entry, slow->cause, slow->is_estimate,
              slow->lost_share, slow->gain, slow->setting, slow->wanted, str_of(slow->place),
              str_of(slow->function));
    SINK_SEND(sink, run->started, run_slow_span_entry, source_of_gpu(&slow->gpu), slow->gpu.index,
              slow->span_s, slow->gpu_load, slow->used_cores, slow->cores, slow->steps_per_s,
              slow->earlier_steps_per_s, str_of(slow->earlier_run));
}

void run_encode(const struct run *run, struct buf *out)
{
    struct sink sink = {append, out};
    SINK_SEND(sink, run->started, run_entry, .pid = run->pid, .duration_s = run->duration_s,
              .status = run->has_ended ? (double)run->status : NAN,
              .saw_oom_kill = run->saw_oom_kill, .label = str_or_empty(run->label),
              .progress = str_or_empty(run->progress), .verdict = str_or_empty(run->verdict),
              .title = str_or_empty(run->title), .command_digest = (int)run->command_digest,
              .settings = str_or_empty(run->settings), .had_enough_ram = run->had_enough_ram);
    SINK_SEND(sink, run->started, run_dir_entry, .path = str_or_empty(run->dir),
              .debug = (int)run->debug, .setup_bytes = (int)run->setup.len);
    SINK_SEND(sink, run->started, run_place_entry, .host = str_or_empty(run->host),
              .machine = str_or_empty(run->machine), .launch = str_or_empty(run->launch),
              .launched_s = run->launched_s, .rank = run->rank, .machine_gpus = run->machine_gpus,
              .attempt = run->attempt);
    LIST_EACH(id, run->gpus)
        SINK_SEND(sink, run->started, short_gpu_entry, .source = source_of_gpu(id),
                  .uuid = str_of(id->uuid), .index = id->index);
    for (enum fact_id key = 0; key < FACT_COUNT; key++)
        if (run->versions[key])
            SINK_SEND(sink, run->started, setting_entry, .name = str_of(fact_names[key]),
                      .value = str_of(run->versions[key]));
    if (run->hung_s > 0) {
        SINK_SEND(sink, run->started, run_hang_entry, .hung_s = run->hung_s,
                  .is_spinning = run->hangs_spinning, .odd_rank = run->odd_rank);
        send_in_pieces(sink, run->started, ENTRY_RUN_STACKS, str_or_empty(run->stacks));
    }
    if (run->kernel_fault)
        send_kernel_fault(sink, run->started, run->kernel_fault);
    const struct guard_stop *stop = &run->guard_stop;
    if (stop->cause)
        SINK_SEND(sink, run->started, run_guard_entry, stop->cause, stop->was_killed,
                  stop->available_mib, stop->total_mib, stop->own_mib, stop->stall_percent,
                  stop->was_asked_to_save, stop->needed_no_term, stop->gpu_mib);
    send_speed(sink, run);
    send_in_pieces(sink, run->started, ENTRY_RUN_COMMAND, str_or_empty(run->command));
    send_in_pieces(sink, run->started, ENTRY_RUN_SETUP, run->setup);
    send_in_pieces(sink, run->started, ENTRY_RUN_OUTPUT, str_or_empty(run->output));
    send_in_pieces(sink, run->started, ENTRY_RUN_PROBES, run->probe_messages);
    send_in_pieces(sink, run->started, ENTRY_RUN_STACK_RECORDS, run->stack_records);
}

static const char *text_or_unknown(struct arena *arena, struct str text)
{
    return text.len ? arena_copy(arena, text) : NULL;
}

static void take_run(struct run *run, struct arena *arena, struct entry *entry)
{
    struct run_entry stored = ENTRY_READ(run_entry, entry);
    run->started = entry->at;
    run->pid = stored.pid;
    run->duration_s = fmin(fmax(stored.duration_s, 0), 1e9);
    run->has_ended = !isnan(stored.status);
    run->status =
        stored.status >= 0 && stored.status < 256 ? (int)stored.status : RUN_STATUS_UNKNOWN;
    run->saw_oom_kill = stored.saw_oom_kill;
    run->had_enough_ram = stored.had_enough_ram;
    run->label = arena_copy(arena, stored.label);
    run->progress = text_or_unknown(arena, stored.progress);
    run->verdict = text_or_unknown(arena, stored.verdict);
    run->title = arena_copy(arena, stored.title);
    run->command_digest = (unsigned)MAX(stored.command_digest, 0);
    run->settings = text_or_unknown(arena, stored.settings);
}

static void take_kernel_fault(struct run *run, struct arena *arena, struct entry *entry)
{
    struct run_kernel_entry stored = ENTRY_READ(run_kernel_entry, entry);
    run->kernel_fault = ARENA_NEW(arena, struct kernel_fault);
    *run->kernel_fault = (struct kernel_fault){.exception = MAX(stored.exception, 0),
                                               .device = stored.device,
                                               .kernel = text_or_unknown(arena, stored.kernel),
                                               .source = text_or_unknown(arena, stored.source),
                                               .unread = text_or_unknown(arena, stored.unread),
                                               .is_in_backward = stored.is_in_backward};
}

static void take_guard_stop(struct guard_stop *stop, struct run_guard_entry stored)
{
    bool is_known = stored.cause > GUARD_NONE && stored.cause <= GUARD_STALLED;
    *stop = (struct guard_stop){is_known ? stored.cause : GUARD_RAM_FULL,
                                stored.was_killed,
                                stored.available_mib,
                                stored.total_mib,
                                stored.own_mib,
                                stored.stall_percent,
                                stored.was_asked_to_save,
                                stored.needed_no_term,
                                fmax(stored.gpu_mib, 0)};
}

static double in_range(double figure)
{
    return fmin(fmax(figure, 0), LARGEST_FIGURE);
}

static void take_pace(struct pace *pace, struct run_pace_entry stored)
{
    *pace = (struct pace){in_range(stored.steps),
                          in_range(stored.steps_per_s),
                          in_range(stored.recent_steps_per_s),
                          in_range(stored.start_up_s),
                          in_range(stored.compiling_s),
                          in_range(stored.training_s),
                          in_range(stored.evaluation_s),
                          in_range(stored.checkpoint_s)};
}

/* A cause that this release does not know is SLOW_UNKNOWN. */
static void take_slowdown(struct slowdown *slow, struct run_slowdown_entry stored)
{
    bool is_known = stored.cause > SLOW_NONE && stored.cause < SLOW_CAUSE_COUNT;
    *slow = (struct slowdown){is_known ? stored.cause : SLOW_UNKNOWN,
                              stored.is_estimate,
                              stored.lost_share,
                              stored.gain,
                              .setting = stored.setting,
                              .wanted = stored.wanted,
                              .gpu = GPU_ID_UNKNOWN};
    STR_COPY(slow->place, stored.place);
    STR_COPY(slow->function, stored.function);
}

static void take_span(struct slowdown *slow, struct run_slow_span_entry stored)
{
    slow->gpu = (struct gpu_id){.pci = pci_of_number(stored.gpu_source),
                                .index = MAX(stored.gpu_index, NO_INDEX)};
    slow->span_s = in_range(stored.span_s);
    slow->gpu_load = stored.gpu_load;
    slow->used_cores = stored.used_cores;
    slow->cores = stored.cores;
    slow->steps_per_s = stored.steps_per_s;
    slow->earlier_steps_per_s = stored.earlier_steps_per_s;
    STR_COPY(slow->earlier_run, stored.earlier_run);
}

static void take_detail(struct run *run, struct arena *arena, struct entry *entry)
{
    struct record *record = &entry->record;
    if (record->type == ENTRY_RUN_DIR) {
        struct run_dir_entry dir = ENTRY_READ(run_dir_entry, entry);
        run->dir = arena_copy(arena, dir.path);
        run->debug = (unsigned)MAX(dir.debug, 0) & DEBUG_ALL;
        run->setup.len = (size_t)MAX(dir.setup_bytes, 0);
    } else if (record->type == ENTRY_RUN_PLACE) {
        struct run_place_entry place = ENTRY_READ(run_place_entry, entry);
        run->host = text_or_unknown(arena, place.host);
        run->machine = text_or_unknown(arena, place.machine);
        run->launch = text_or_unknown(arena, place.launch);
        run->launched_s = fmin(fmax(place.launched_s, 0), run->started.uptime_s);
        run->rank = place.rank;
        run->machine_gpus = MAX(place.machine_gpus, 0);
        run->attempt = MAX(place.attempt, 1);
    } else if (record->type == ENTRY_RUN_HANG) {
        struct run_hang_entry hang = ENTRY_READ(run_hang_entry, entry);
        run->hung_s = fmax(hang.hung_s, 0);
        run->hangs_spinning = hang.is_spinning;
        run->odd_rank = hang.odd_rank;
    } else if (record->type == ENTRY_RUN_KERNEL) {
        take_kernel_fault(run, arena, entry);
    } else if (record->type == ENTRY_RUN_LAUNCH) {
        struct run_launch_entry frame = ENTRY_READ(run_launch_entry, entry);
        if (run->kernel_fault && frame.depth >= 0 && frame.depth < MAX_LAUNCH_FRAMES)
            run->kernel_fault->launch[frame.depth] = text_or_unknown(arena, frame.place);
    } else if (record->type == ENTRY_RUN_GUARD) {
        take_guard_stop(&run->guard_stop, ENTRY_READ(run_guard_entry, entry));
    } else if (record->type == ENTRY_GPU) {
        struct gpu_entry gpu = ENTRY_READ(gpu_entry, entry);
        struct gpu_id id = {.pci = pci_of_number(gpu.source), .index = MAX(gpu.index, NO_INDEX)};
        STR_COPY(id.uuid, gpu.uuid);
        run_add_gpu(run, arena, &id);
    } else if (record->type == ENTRY_SETTING) {
        struct setting_entry version = ENTRY_READ(setting_entry, entry);
        for (enum fact_id key = 0; key < FACT_COUNT; key++)
            if (str_is(version.name, fact_names[key]))
                run->versions[key] = arena_copy(arena, version.value);
    } else if (record->type == ENTRY_RUN_PACE) {
        take_pace(&run->pace, ENTRY_READ(run_pace_entry, entry));
    } else if (record->type == ENTRY_RUN_SLOWDOWN) {
        take_slowdown(&run->slowdown, ENTRY_READ(run_slowdown_entry, entry));
    } else if (record->type == ENTRY_RUN_SLOW_SPAN) {
        take_span(&run->slowdown, ENTRY_READ(run_slow_span_entry, entry));
    }
}

/* The text that send_in_pieces() sent as that type. It ends with NUL. */
static struct str join_pieces(const struct buf pieces[], enum entry_type type, struct arena *arena)
{
    const struct buf *text = &pieces[type - ENTRY_RUN];
    return (struct str){arena_copy(arena, buf_str(text)), text->len};
}

static bool is_piece(unsigned type)
{
    return type == ENTRY_RUN_COMMAND || type == ENTRY_RUN_OUTPUT || type == ENTRY_RUN_STACKS ||
           type == ENTRY_RUN_PROBES || type == ENTRY_RUN_SETUP || type == ENTRY_RUN_STACK_RECORDS;
}

bool run_decode(struct str bytes, struct arena *arena, struct run *run)
{
    struct buf pieces[ENTRY_RUN_STACK_RECORDS - ENTRY_RUN + 1] = {0};
    *run = (struct run){.dir = "", .rank = NO_RANK, .attempt = 1};
    for (struct entry entry; entry_decode(&bytes, &entry, &(uint64_t){0});) {
        if (entry.record.type == ENTRY_RUN)
            take_run(run, arena, &entry);
        else if (is_piece(entry.record.type))
            buf_add(&pieces[entry.record.type - ENTRY_RUN],
                    ENTRY_READ(run_text_entry, &entry).piece);
        else
            take_detail(run, arena, &entry);
    }
    run->command = join_pieces(pieces, ENTRY_RUN_COMMAND, arena).ptr;
    run->output = join_pieces(pieces, ENTRY_RUN_OUTPUT, arena).ptr;
    run->stacks = join_pieces(pieces, ENTRY_RUN_STACKS, arena).ptr;
    run->probe_messages = str_of(join_pieces(pieces, ENTRY_RUN_PROBES, arena).ptr);
    run->stack_records = join_pieces(pieces, ENTRY_RUN_STACK_RECORDS, arena);
    /* With a piece missing, it would repeat another command. */
    struct str setup = join_pieces(pieces, ENTRY_RUN_SETUP, arena);
    run->setup = setup.len == run->setup.len && setup.len <= SETUP_MAX_BYTES ? setup : STR_EMPTY;
    ARRAY_EACH(text, pieces)
        buf_free(text);
    return run->label != NULL;
}
