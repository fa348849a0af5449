#include "blackbox/load_evidence.h"

#include "blackbox/sample_packing.h"
#include "model/history.h"

#define MAX_TICK_S 1.5

static struct gpu *gpu_of(struct evidence_loader *loader, double source)
{
    struct gpu_id id = gpu_id_of_source(source);
    size_t known = loader->evidence->gpus.count;
    struct gpu *gpu = gpu_id_is_known(&id) ? evidence_gpu(loader->evidence, &id) : NULL;
    if (gpu && loader->evidence->gpus.count > known) {
        gpu->status.kind = DRIVER_OK;
        gpu->clock_is_real = !loader->is_on_demand;
        gpu->seen = LOG_TIME_LIVE;
    }
    return gpu;
}

/* Two black boxes may have recorded the same time. */
static bool is_late(const struct series *series, double time_s)
{
    return series && series->count && time_s <= series_recent(series, 0).time_s;
}

static void set_on_host(struct evidence *evidence, const struct sample *sample)
{
    struct series **series = &evidence->machine->series[sample->reading];
    if (is_late(*series, sample->uptime_s))
        return;
    evidence->machine->readings[sample->reading] = sample->value;
    if (host_reading_info[sample->reading].cadence != CADENCE_FAST)
        return;
    if (!*series)
        *series = ARENA_NEW(&evidence->arena, struct series);
    series_add(*series, sample->uptime_s, sample->value);
}

static void set_on_gpu(struct gpu *gpu, const struct sample *sample)
{
    double newest_s = gpu->clock_s;
    if (is_late(gpu->readings[sample->reading].series, sample->uptime_s))
        return;
    gpu->clock_s = sample->uptime_s;
    gpu_set(gpu, sample->reading, sample->value);
    gpu->clock_s = fmax(newest_s, sample->uptime_s);
}

static void take_readings(struct evidence_loader *loader, struct entry *entry)
{
    struct unpacker unpacker = unpack_readings(entry);
    struct gpu *gpu = gpu_of(loader, unpacker.source);
    for (struct sample sample; unpack_sample(&unpacker, &sample);) {
        if (loader->is_thin && (unpacker.left || (gpu && sample.reading == GPU_POWER_SAMPLE)))
            continue;
        if (gpu)
            set_on_gpu(gpu, &sample);
        else if (unpacker.source == SOURCE_HOST)
            set_on_host(loader->evidence, &sample);
    }
}

static void take_exact_reading(struct evidence_loader *loader, struct exact_reading_entry sent)
{
    struct gpu *gpu = gpu_of(loader, sent.source);
    if (!reading_info_of(sent.source, (uint64_t)sent.reading))
        return;
    if (gpu) {
        gpu->seen = LOG_TIME_LIVE;
        gpu_set(gpu, sent.reading, sent.value);
    } else if (sent.source == SOURCE_HOST) {
        loader->evidence->machine->readings[sent.reading] = sent.value;
    }
}

static void take_gpu(struct evidence_loader *loader, struct entry *entry)
{
    struct gpu_entry stored = ENTRY_READ(gpu_entry, entry);
    struct gpu *gpu = gpu_of(loader, stored.source);
    if (!gpu)
        return;
    if (stored.uuid.len) /* the kernel log may have it where the driver does not */
        STR_COPY(gpu->id.uuid, stored.uuid);
    STR_COPY(gpu->name, stored.name);
    gpu->id.index = MAX(stored.index, NO_INDEX);
    gpu->holder_list =
        (unsigned)stored.holder_list <= HOLDERS_COMPLETE ? stored.holder_list : HOLDERS_UNKNOWN;
    gpu_set(gpu, GPU_MINOR, stored.minor);
    gpu_set(gpu, GPU_CUDA_ORDER, stored.cuda_order);
    gpu_set(gpu, GPU_POWER_LIMIT, stored.power_limit_w);
    while (stored.bridges.len) {
        evidence_add_bridge(loader->evidence, pci_parse(str_split(&stored.bridges, ' ')),
                            gpu->id.pci);
        loader->evidence->machine->has_pci_topology = true;
    }
}

/* A process that had just begun to use the GPU has grown from nothing. */
static void follow_growth(struct holder *holder, const struct holder *known, double uptime_s)
{
    double size_mib = fmax(holder->memory_mib, 0);
    bool is_new = holder->since_s > 0 && uptime_s - holder->since_s < MAX_TICK_S;
    double before_mib = is_new ? 0 : size_mib;
    holder->least_mib = before_mib;
    if (known) {
        before_mib = fmax(known->memory_mib, 0);
        holder->least_mib = fmin(known->least_mib, size_mib);
        holder->grown_mib = holder_growth_mib(known, uptime_s);
    }
    holder->grown_mib = fmax(holder->grown_mib + size_mib - before_mib, 0);
    holder->grown_s = uptime_s;
}

static void take_holder(struct evidence_loader *loader, struct holder_entry stored, double uptime_s)
{
    struct gpu *gpu = gpu_of(loader, stored.source);
    if (!gpu)
        return;
    struct holder holder = {.pid = stored.pid,
                            .is_dead = stored.presence == PRESENCE_DEAD,
                            .memory_mib = stored.memory_mib,
                            .computes = stored.computes,
                            .since_s = fmax(stored.since_s, 0)};
    STR_COPY(holder.command, stored.name);
    if (loader->is_on_demand)
        holder.idleness.state = stored.idle_state;
    struct holder *known = gpu_find_holder(gpu, holder.pid);
    follow_growth(&holder, known, uptime_s);
    if (known)
        *known = stored.presence == PRESENCE_LEFT ? gpu->holders[--gpu->holder_count] : holder;
    else if (stored.presence != PRESENCE_LEFT)
        gpu_add_holder(gpu, &holder);
}

static void take_xid(struct evidence_loader *loader, struct entry *entry)
{
    if (entry->at.uptime_s < loader->messages_since_s)
        return;
    struct xid_entry xid = ENTRY_READ(xid_entry, entry);
    struct gpu_id id = gpu_id_of_source(xid.source);
    const struct gpu *gpu = id.pci.known ? gpu_of(loader, xid.source) : NULL;
    struct log_time at = log_time_local(ORIGIN_KERNEL, BLACK_BOX_SOURCE, entry->at.wall_s);
    at.uptime_s = entry->at.uptime_s;
    if (loader->is_on_demand) {
        at = LOG_TIME_UNKNOWN;
        at.origin = ORIGIN_KERNEL;
        at.uptime_s = loader->evidence->machine->readings[HOST_UPTIME];
    }
    struct log_event event = event_of_xid(xid.code, gpu ? &gpu->id : &id, &at);
    evidence_add_event(loader->evidence, &event);
}

static void take_kernel_message(struct evidence_loader *loader, struct entry *entry)
{
    size_t len_without = loader->kernel_log.len;
    if (kernel_entry_print(entry, &loader->kernel_log) < loader->messages_since_s)
        loader->kernel_log.len = len_without;
}

static void take_driver_status(struct evidence_loader *loader, struct driver_status_entry stored)
{
    struct gpu *gpu = gpu_of(loader, stored.source);
    struct driver_status *status = gpu ? &gpu->status : &loader->evidence->machine->driver;
    status->kind = (unsigned)stored.state <= DRIVER_CRASHED ? stored.state : DRIVER_NOT_ASKED;
    status->driver_error = (unsigned)stored.driver_error <= DRIVER_ERROR_NEEDS_RESET
                               ? stored.driver_error
                               : DRIVER_ERROR_OTHER;
    STR_COPY(status->call, stored.call);
    STR_COPY(status->error, stored.message);
    status->since_s = stored.since_s;
    status->took_s = fmax(stored.took_s, 0);
    if ((unsigned)stored.vendor < VENDOR_COUNT)
        loader->evidence->machine->vendor = stored.vendor;
    if (!gpu && !loader->is_on_demand)
        LIST_TRUNCATE(loader->evidence->facts[FACT_MODULE_VERSION], 0);
    if (stored.module_version.len && status->kind != DRIVER_OK)
        evidence_add_fact(loader->evidence, FACT_MODULE_VERSION, stored.module_version,
                          &LOG_TIME_LIVE, STR_EMPTY);
}

static void take_gap(struct evidence_loader *loader, struct gap_entry gap)
{
    AUTO(arena_free) struct arena scratch = {0};
    const char *text = arena_copy(&scratch, gap.text);
    struct evidence *evidence = loader->evidence;
    if (gap.kind == GAP_SLOW_SYNC)
        evidence->machine->slowest_sync_s = fmax(evidence->machine->slowest_sync_s, gap.seconds);
    else if (gap.kind == GAP_HELD_UP)
        evidence->machine->longest_stall_s = fmax(evidence->machine->longest_stall_s, gap.seconds);
    else if (gap.kind == GAP_DISK_ERROR)
        evidence_add_unchecked(evidence, "some of the recording", text, NULL);
    else if (gap.kind == GAP_DROPPED)
        evidence_add_unchecked(evidence, text, "they arrived too fast to record", NULL);
    else if (gap.kind == GAP_TOO_MANY_GPUS)
        evidence_add_unchecked_text(evidence, UNCHECKED_UNRECORDED_GPUS);
    else if (gap.kind == GAP_PAUSED)
        evidence_add_unchecked_text(evidence, UNCHECKED_RECORDER_PAUSED);
    else if (gap.kind == GAP_NO_KERNEL_LOG)
        evidence_add_unchecked_text(evidence, UNCHECKED_UNRECORDED_KERNEL_LOG);
}

/* A new recorder lists the current holders, and does not know which have exited. A running recorder
 * also repeats its ENTRY_START, but with no pause before it. */
static void take_start(struct evidence_loader *loader, double uptime_s)
{
    if (uptime_s - loader->last.uptime_s < (loader->has_stopped ? 0 : MAX_TICK_S))
        return;
    loader->holders_since_s = uptime_s;
    LIST_EACH(gpu, loader->evidence->gpus)
        gpu_forget_holders(gpu);
}

static void take(void *context, struct entry *entry)
{
    struct evidence_loader *loader = context;
    struct record *record = &entry->record;
    if (record->type == ENTRY_START)
        take_start(loader, entry->at.uptime_s);
    if (entry->at.uptime_s >= loader->last.uptime_s) {
        loader->last = entry->at;
        loader->has_stopped = record->type == ENTRY_STOP;
    }

    if (record->type == ENTRY_READINGS) {
        take_readings(loader, entry);
    } else if (record->type == ENTRY_EXACT_READING && loader->is_on_demand) {
        take_exact_reading(loader, ENTRY_READ(exact_reading_entry, entry));
    } else if (record->type == ENTRY_GPU) {
        take_gpu(loader, entry);
    } else if (record->type == ENTRY_HOLDER && entry->at.uptime_s >= loader->holders_since_s) {
        take_holder(loader, ENTRY_READ(holder_entry, entry), entry->at.uptime_s);
    } else if (record->type == ENTRY_XID) {
        take_xid(loader, entry);
    } else if (record->type == ENTRY_DRIVER_STATUS) {
        take_driver_status(loader, ENTRY_READ(driver_status_entry, entry));
    } else if (record->type == ENTRY_SETTING) {
        struct setting_entry setting = ENTRY_READ(setting_entry, entry);
        if (str_is(setting.name, SETTING_KERNEL))
            loader->evidence->machine->in_wsl = kernel_is_wsl(setting.value);
    } else if (record->type == ENTRY_GAP) {
        take_gap(loader, ENTRY_READ(gap_entry, entry));
    } else if (record->type == ENTRY_KERNEL) {
        take_kernel_message(loader, entry);
    }
}

struct sink evidence_loader_sink(struct evidence_loader *loader)
{
    return (struct sink){take, loader};
}

static void update_hang_time(struct driver_status *status, double now_s)
{
    status->took_s = status->kind == DRIVER_HUNG ? fmax(now_s - status->since_s, 0) : 0;
}

void evidence_loader_update(struct evidence_loader *loader)
{
    struct machine *machine = loader->evidence->machine;
    machine->readings[HOST_UPTIME] = loader->last.uptime_s;
    update_hang_time(&machine->driver, loader->last.uptime_s);
    LIST_EACH(gpu, loader->evidence->gpus)
        update_hang_time(&gpu->status, loader->last.uptime_s);

    for (size_t use = 0; use < SPACE_COUNT; use++) {
        const double *readings = &machine->readings[HOST_READING_OF_SPACE(use)];
        machine->spaces[use] =
            (struct disk_space){.path = isnan(readings[0]) ? NULL : recorded_spaces[use],
                                .free_mib = readings[0],
                                .total_mib = readings[1],
                                .used_mib = NAN,
                                .free_files = NAN};
    }
}

void evidence_loader_free(struct evidence_loader *loader)
{
    buf_free(&loader->kernel_log);
}
