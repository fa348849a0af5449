#include "top/data/snapshot.h"

#include "blackbox/source.h"
#include "os/helper_child.h"

/* Each of these two is followed by the `reading_record`s of the host, or of that GPU. */
RECORD_LAYOUT(snapshot_record, RECORD_SNAPSHOT, (int, resolution));
RECORD_LAYOUT(snapshot_gpu_record, RECORD_SNAPSHOT_GPU, (double, source), (int, index),
              (double, unowned_mib), (bool, is_faulty), (struct str, name), (int, state),
              (int, driver_error), (double, took_s), (struct str, call), (struct str, message));

/* GPUs without an index come last. */
static int compare_gpus(const void *left, const void *right)
{
    const struct snapshot_gpu *a = *(struct snapshot_gpu *const *)left;
    const struct snapshot_gpu *b = *(struct snapshot_gpu *const *)right;
    int order = compare_numbers((unsigned)a->gpu.id.index, (unsigned)b->gpu.id.index);
    return order ? order : compare_numbers(a->source, b->source);
}

void snapshot_init(struct snapshot *snapshot, const struct evidence *evidence, struct boot_time at)
{
    *snapshot = (struct snapshot){
        .at = at, .resolution = RESOLUTION_FULL, .driver = evidence->machine->driver};
    memcpy(snapshot->host, evidence->machine->readings, sizeof snapshot->host);
    LIST_EACH(gpu, evidence->gpus)
        *LIST_NEW(&snapshot->arena, &snapshot->gpus) =
            (struct snapshot_gpu){*gpu, source_of_gpu(&gpu->id), gpu_unowned_mib(gpu)};
    LIST_SORT(snapshot->gpus, compare_gpus);
}

void snapshot_add_process(struct snapshot *snapshot, struct snapshot_process process)
{
    process.user.ptr = arena_copy(&snapshot->arena, process.user);
    process.command.ptr = arena_copy(&snapshot->arena, process.command);
    struct process_row *row = snapshot_find_row(snapshot, process.source, process.pid);
    if (!row)
        row = LIST_NEW(&snapshot->arena, &snapshot->rows);
    *row = (struct process_row){process, .cpu = {NAN, NAN, NAN}, .ram_mib = NAN};
}

void snapshot_add_holders(struct snapshot *snapshot, const struct evidence *evidence)
{
    LIST_EACH(gpu, evidence->gpus) {
        for (size_t i = 0; i < gpu->holder_count; i++) {
            const struct holder *holder = &gpu->holders[i];
            struct snapshot_process process = {
                .source = source_of_gpu(&gpu->id),
                .gpu_index = gpu->id.index,
                .pid = holder->pid,
                .uid = NAN,
                .start_ticks = NAN,
                .memory_mib = holder->memory_mib,
                .age_s = holder->since_s > 0 ? snapshot->at.uptime_s - holder->since_s : NAN,
                .kind = holder->is_dead ? KIND_GONE : KIND_JOB,
                .user = STR_EMPTY,
                .command = str_of(holder->command),
            };
            snapshot_add_process(snapshot, process);
        }
    }
}

void snapshot_add_finding(struct snapshot *snapshot, struct snapshot_finding finding)
{
    if (LIST_ANY(known, snapshot->findings, str_equal(known->title, finding.title)))
        return;
    struct str *texts[] = {&finding.id, &finding.title, &finding.suspect, &finding.advice};
    ARRAY_EACH(text, texts)
        (*text)->ptr = (*text)->len ? arena_copy(&snapshot->arena, **text) : "";

    size_t place = snapshot->findings.count;
    LIST_NEW(&snapshot->arena, &snapshot->findings);
    struct snapshot_finding **items = snapshot->findings.items;
    for (; place > 0 && items[place - 1]->severity < finding.severity; place--)
        *items[place] = *items[place - 1];
    *items[place] = finding;
}

/* The command comes first, because a narrow screen cuts off the end. It may have a comment. */
static const char *format_advice(struct arena *arena, const struct step_text *step)
{
    if (!step->command)
        return step->action;
    return arena_printf(arena, "%s%s %s", step->command, strstr(step->command, " # ") ? "." : "  #",
                        step->action);
}

struct snapshot_finding snapshot_finding_of(const struct finding *finding, struct arena *arena)
{
    struct snapshot_finding result = {finding->severity, str_of(finding->id),
                                      str_of(finding->title)};
    if (finding->suspects.count)
        result.suspect = str_of(arena_printf(arena, "%s: %s", finding->suspects.items[0]->name,
                                             finding->suspects.items[0]->why));
    if (finding->steps.count)
        result.advice = str_of(format_advice(arena, finding->steps.items[0]));
    return result;
}

void snapshot_add_diagnosed(struct snapshot *snapshot, const struct finding *finding)
{
    if (finding->severity != SEVERITY_NOTE)
        snapshot_add_finding(snapshot, snapshot_finding_of(finding, &snapshot->arena));
    LIST_EACH(id, finding->gpus)
        LIST_EACH(shown, snapshot->gpus)
            shown->is_faulty |=
                finding->severity == SEVERITY_FAULT && gpu_id_same(id, &shown->gpu.id);
}

struct process_row *snapshot_find_row(const struct snapshot *snapshot, double source, int pid)
{
    return LIST_FIND(row, snapshot->rows, row->process.source == source && row->process.pid == pid);
}

void snapshot_send(const struct snapshot *snapshot)
{
    struct record record;
    CHILD_QUEUE(snapshot_record, snapshot->resolution);
    for (int reading = 0; reading < HOST_READING_COUNT; reading++)
        CHILD_QUEUE(reading_record, .reading = reading,
                    .value =
                        snapshot->resolution == RESOLUTION_NONE ? NAN : snapshot->host[reading]);
    LIST_EACH(shown, snapshot->gpus) {
        const struct gpu *gpu = &shown->gpu;
        CHILD_QUEUE(snapshot_gpu_record, .source = shown->source, .index = gpu->id.index,
                    .unowned_mib = shown->unowned_mib, .is_faulty = shown->is_faulty,
                    .name = str_of(gpu->name), .state = gpu->status.kind,
                    .driver_error = gpu->status.driver_error, .took_s = gpu->status.took_s,
                    .call = str_of(gpu->status.call), .message = str_of(gpu->status.error));
        for (int reading = 0; reading < READING_COUNT; reading++)
            CHILD_QUEUE(reading_record, .reading = reading, .value = gpu_get(gpu, reading));
    }
    LIST_EACH(row, snapshot->rows)
        child_queue(snapshot_process_write(&record, &row->process));
    LIST_EACH(finding, snapshot->findings)
        child_queue(snapshot_finding_write(&record, finding));
}

static struct gpu *receive_gpu(struct snapshot *snapshot, struct snapshot_gpu_record from)
{
    struct snapshot_gpu *shown = LIST_NEW(&snapshot->arena, &snapshot->gpus);
    *shown = (struct snapshot_gpu){
        .gpu.id = {.pci = gpu_id_of_source(from.source).pci, .index = from.index},
        .gpu.status = {from.state, from.driver_error, .took_s = from.took_s},
        .source = from.source,
        .unowned_mib = from.unowned_mib,
        .is_faulty = from.is_faulty,
    };
    STR_COPY(shown->gpu.name, from.name);
    STR_COPY(shown->gpu.status.call, from.call);
    STR_COPY(shown->gpu.status.error, from.message);
    return &shown->gpu;
}

void snapshot_receive(struct snapshot *snapshot, struct str records, struct boot_time at)
{
    struct gpu *gpu = NULL;
    arena_free(&snapshot->arena);
    *snapshot = (struct snapshot){.at = at};
    for (struct record record; record_decode(&records, &record);) {
        if (record.type == RECORD_SNAPSHOT) {
            snapshot->resolution = RECORD_READ(snapshot_record, &record).resolution;
        } else if (record.type == RECORD_SNAPSHOT_GPU) {
            gpu = receive_gpu(snapshot, RECORD_READ(snapshot_gpu_record, &record));
        } else if (record.type == RECORD_READING) {
            struct reading_record got = RECORD_READ(reading_record, &record);
            if (gpu)
                gpu->readings[got.reading] = (struct measured){!isnan(got.value), got.value};
            else
                snapshot->host[got.reading] = got.value;
        } else if (record.type == RECORD_SNAPSHOT_PROCESS) {
            snapshot_add_process(snapshot, RECORD_READ(snapshot_process, &record));
        } else if (record.type == RECORD_SNAPSHOT_FINDING) {
            snapshot_add_finding(snapshot, RECORD_READ(snapshot_finding, &record));
        }
    }
}
