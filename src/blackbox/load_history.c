#include "blackbox/load_history.h"

#include <limits.h>

#include "blackbox/sample_packing.h"
#include "blackbox/summarize.h"

#define FIRST_MESSAGES_S 180.0
#define MAX_FIRST_MESSAGES 100

#define SAME_INCIDENT_S 60.0
#define CLOCK_SLACK_S 60.0
#define LAST_SECONDS_S 10.0
#define BUSY_ON_AVERAGE_PERCENT 10
#define SAME_POWER_FRACTION 0.03

struct history_loader {
    struct history *history;
    struct arena *arena;
    const struct load_history_options *options;
    const char *machine;
    bool is_from_witness;
    struct boot *boot;  /* of the current entry */
    uint64_t busy_gpus; /* in the period whose summaries are being read */
};

static void *move_first_to_end(void *items, size_t count)
{
    void **list = items, *first = list[0];
    memmove(list, list + 1, (count - 1) * sizeof *list);
    return list[count - 1] = first;
}

/* As LIST_NEW(), but a full list reuses its oldest item. The newest are read last. */
#define NEW_OR_OLDEST(arena, list, max)                                                            \
    ((list)->count < (max)                                                                         \
         ? LIST_NEW(arena, list)                                                                   \
         : (__typeof__(*(list)->items))move_first_to_end((list)->items, (list)->count))

/* The GPU's bit in `busy_gpus`, or 0 if it has no address or the table is full. */
static uint64_t bit_of_gpu(struct history_loader *loader, double source, int index)
{
    struct gpu_id id = gpu_id_of_source(source);
    struct history *history = loader->history;
    size_t place = 0;
    while (place < history->gpus.count && !pci_equal(history->gpus.items[place]->pci, id.pci))
        place++;
    if (!id.pci.known || place == EVIDENCE_MAX_GPUS)
        return 0;
    if (place == history->gpus.count)
        *LIST_NEW(loader->arena, &history->gpus) = id;
    if (index != NO_INDEX)
        history->gpus.items[place]->index = index;
    return 1ULL << place;
}

bool boot_is_covered(const struct boot *boot, unsigned number, double uptime_s)
{
    for (size_t i = 0; i < boot->intervals.count && boot->intervals.items[i]->box < number; i++)
        if (boot->intervals.items[i]->from_s <= uptime_s &&
            uptime_s <= boot->intervals.items[i]->to_s)
            return true;
    return false;
}

static bool continues(const struct interval *last, const struct interval *next)
{
    bool power_differs = fabs(next->peak_w - last->peak_w) > SAME_POWER_FRACTION * last->peak_w;
    return last->box == next->box && last->busy_gpus == next->busy_gpus &&
           fabs(next->from_s - last->to_s) < 1 && !(next->busy_gpus && power_differs);
}

static void add_interval(struct history_loader *loader, const struct interval *new)
{
    struct boot *boot = loader->boot;
    struct interval *last =
        boot->intervals.count ? boot->intervals.items[boot->intervals.count - 1] : NULL;
    if (last && continues(last, new)) {
        last->to_s = new->to_s;
        last->peak_w = fmax(last->peak_w, new->peak_w);
    } else if (!boot_is_covered(boot, new->box, (new->from_s + new->to_s) / 2)) {
        *LIST_NEW(loader->arena, &boot->intervals) = *new;
    }
}

static void take_summary(struct history_loader *loader, struct entry *entry)
{
    struct summary_entry summary = ENTRY_READ(summary_entry, entry);
    double source = summary.source;
    double span_s = fmin(fmax(summary.span_s, 0), entry->at.uptime_s);
    int wanted = source == SOURCE_HOST ? HOST_GPU_POWER : GPU_LOAD;
    struct min_mean_max values = {-1};
    while (values.reading != wanted && unpack_summary(&summary.packed, source, &values))
        continue;
    bool is_found = values.reading == wanted;

    if (source == SOURCE_HOST) {
        add_interval(loader, &(struct interval){.from_s = entry->at.uptime_s - span_s,
                                                .to_s = entry->at.uptime_s,
                                                .peak_w = is_found ? values.max : NAN,
                                                .busy_gpus = loader->busy_gpus,
                                                .box = loader->options->number});
        loader->busy_gpus = 0;
    } else if (is_found && values.max >= GPU_BUSY_PERCENT &&
               values.mean >= BUSY_ON_AVERAGE_PERCENT) {
        loader->busy_gpus |= bit_of_gpu(loader, source, NO_INDEX);
    }
}

static void take_gpu(struct history_loader *loader, struct entry *entry)
{
    AUTO(arena_free) struct arena scratch = {0};
    struct gpu_entry gpu = ENTRY_READ(gpu_entry, entry);
    if (!bit_of_gpu(loader, gpu.source, MAX(gpu.index, NO_INDEX)))
        return;
    struct str serial = str_take(str_skip(gpu.uuid, strlen("GPU-")), 8);
    const struct setting settings[] = {
        {SETTING_GPU, arena_printf(&scratch, "%.*s (%.*s)", STR_ARG(gpu.name), STR_ARG(serial))},
        {SETTING_ORDER, gpu.cuda_order >= 0 ? arena_printf(&scratch, "%.0f", gpu.cuda_order) : ""},
        {SETTING_LIMIT,
         gpu.power_limit_w > 0 ? arena_printf(&scratch, "%.0f W", gpu.power_limit_w) : ""},
        {SETTING_LINK, gpu.link_width > 0 ? arena_printf(&scratch, "x%.0f", gpu.link_width) : ""},
    };
    const char *address = pci_format(pci_of_number(gpu.source), &scratch);
    ARRAY_EACH(setting, settings)
        boot_set(loader->boot, loader->arena,
                 arena_printf(&scratch, "%s%s", setting->name, address), str_of(setting->value));
}

static void take_setting(struct history_loader *loader, struct setting_entry setting)
{
    char name[64];
    STR_COPY(name, setting.name);
    boot_set(loader->boot, loader->arena, name, setting.value);
}

static void take_message(struct history_loader *loader, struct entry *entry)
{
    AUTO(buf_free) struct buf line = {0};
    if (kernel_entry_print(entry, &line) < FIRST_MESSAGES_S &&
        loader->boot->first_messages.count < MAX_FIRST_MESSAGES)
        LIST_APPEND(loader->arena, &loader->boot->first_messages,
                    arena_copy(loader->arena, buf_str(&line)));
}

static void take_finding(struct history_loader *loader, struct finding_entry finding, double at_s)
{
    struct history *history = loader->history;
    if (finding.severity != SEVERITY_FAULT || finding.id.len == 0)
        return;
    LIST_EACH(known, history->incidents)
        if (known->boot == loader->boot && fabs(known->uptime_s - at_s) < SAME_INCIDENT_S &&
            str_is(finding.id, known->finding))
            return;

    *NEW_OR_OLDEST(loader->arena, &history->incidents, HISTORY_MAX_INCIDENTS) =
        (struct incident){loader->boot, at_s, arena_copy(loader->arena, finding.id),
                          arena_copy(loader->arena, finding.title)};
}

static void take_use(struct history_loader *loader, struct entry *entry)
{
    struct use_entry use = ENTRY_READ(use_entry, entry);
    if (!(use.uid >= 0 && use.uid <= UINT_MAX) || entry->at.wall_s < loader->options->since_s ||
        entry->at.wall_s > loader->options->until_s ||
        boot_is_covered(loader->boot, loader->options->number, entry->at.uptime_s))
        return;
    struct usage usage = {
        .uid = (unsigned)use.uid,
        .last_s = entry->at.wall_s,
        .time = {fmax(use.gpu_s, 0), fmax(use.measured_s, 0), fmax(use.idle_s, 0)},
        .peak_mib = fmax(use.peak_mib, 0)};
    usage_add(&loader->boot->usage, loader->arena, &usage);
}

/* The order of boots in a ring is right even if their clocks were wrong. */
static void enter_boot(struct history_loader *loader, uint64_t id)
{
    const struct boot *before = loader->boot;
    size_t known = loader->history->boots.count;
    loader->boot = id ? history_boot(loader->history, loader->arena, id) : NULL;
    if (before && loader->boot && loader->history->boots.count > known)
        loader->boot->earliest_s = fmax(before->start_s, before->earliest_s) + 1;
}

/* A witness dates entries by its own clock, which must not be mixed with the machine's. */
static bool may_date_boot(const struct history_loader *loader)
{
    const struct boot *boot = loader->boot;
    return !loader->is_from_witness || !boot->intervals.count ||
           boot->intervals.items[0]->box == loader->options->number;
}

/* Dates the boot by its latest entry, when the clock had had most time to be corrected. */
static bool advance_boot(struct history_loader *loader, struct boot_time at)
{
    if (!loader->boot || loader->boot->id != at.boot)
        enter_boot(loader, at.boot);
    struct boot *boot = loader->boot;
    if (boot && !(at.uptime_s <= boot->recorded_until_s)) {
        boot->recorded_until_s = at.uptime_s;
        if (may_date_boot(loader))
            boot->start_s = at.wall_s - at.uptime_s;
        boot->stop_reason = STOP_REASON_NONE;
    }
    return boot != NULL;
}

static void take_start(struct history_loader *loader, struct start_entry start)
{
    if (start.host.len)
        loader->history->host = arena_copy(loader->arena, start.host);
    loader->machine = arena_copy(loader->arena, start.machine);
    loader->boot->is_contained = start.is_contained;
}

/* Each recorder reads the BMC's log again, and corrects its times a little differently. */
static void take_bmc_event(struct history *history, struct arena *arena,
                           struct bmc_event_entry stored)
{
    struct bmc_event event = {bmc_event_kind(stored.sensor_type, stored.offset), stored.wall_s,
                              stored.sensor};
    if (!event.kind || isnan(event.wall_s) ||
        LIST_ANY(known, history->bmc_events,
                 known->kind == event.kind && known->sensor == event.sensor &&
                     fabs(known->wall_s - event.wall_s) < SAME_INCIDENT_S))
        return;
    *NEW_OR_OLDEST(arena, &history->bmc_events, HISTORY_MAX_BMC_EVENTS) = event;
}

void load_witness(struct history *history, struct arena *arena, struct boot *boot,
                  struct record *record)
{
    if (record->type == ENTRY_WATCHDOG) {
        struct watchdog_entry stored = RECORD_READ(watchdog_entry, record);
        if (stored.has_reset || !boot->watchdog.has_reset)
            boot->watchdog.identity = arena_copy(arena, stored.identity);
        boot->watchdog.has_reset |= stored.has_reset;
        boot->watchdog.timeout_s = fmax(boot->watchdog.timeout_s, stored.timeout_s);
    } else if (record->type == ENTRY_BMC_POWER) {
        boot->has_bmc = true;
        boot->last_power_event = MAX(RECORD_READ(bmc_power_entry, record).last_power_event, 0);
    } else if (record->type == ENTRY_BMC_EVENT) {
        take_bmc_event(history, arena, RECORD_READ(bmc_event_entry, record));
    }
}

static void take(void *context, struct entry *entry)
{
    struct history_loader *loader = context;
    struct record *record = &entry->record;
    if (!advance_boot(loader, entry->at))
        return;
    struct boot *boot = loader->boot;

    if (record->type == ENTRY_SUMMARY) {
        take_summary(loader, entry);
    } else if (record->type == ENTRY_START) {
        take_start(loader, ENTRY_READ(start_entry, entry));
    } else if (record->type == ENTRY_STOP && entry->at.uptime_s == boot->recorded_until_s) {
        int stop_reason = ENTRY_READ(stop_entry, entry).stop_reason;
        boot->stop_reason = stop_reason > STOP_REASON_NONE && stop_reason <= STOP_REASON_HUNG_UP
                                ? stop_reason
                                : STOP_REASON_INTERRUPTED;
    } else if (record->type == ENTRY_SETTING) {
        take_setting(loader, ENTRY_READ(setting_entry, entry));
    } else if (record->type == ENTRY_GPU) {
        take_gpu(loader, entry);
    } else if (record->type == ENTRY_KERNEL) {
        take_message(loader, entry);
    } else if (record->type == ENTRY_FINDING) {
        take_finding(loader, ENTRY_READ(finding_entry, entry), entry->at.uptime_s);
    } else if (record->type == ENTRY_USE) {
        take_use(loader, entry);
    } else if (record->type == ENTRY_GAP) {
        int kind = ENTRY_READ(gap_entry, entry).kind;
        if (kind == GAP_FALLING_ASLEEP || kind == GAP_SLEPT)
            boot->fell_asleep_s = kind == GAP_SLEPT ? 0 : entry->at.uptime_s;
    } else {
        load_witness(loader->history, loader->arena, boot, record);
    }
}

/* The private ring can be older than the summaries, and has no ENTRY_STOP. */
static void take_private(void *context, struct entry *entry)
{
    struct history_loader *loader = context;
    take(loader, entry);
    if (loader->boot && !loader->boot->intervals.count)
        loader->boot->stop_reason = STOP_REASON_INTERRUPTED;
}

/* Incidents are kept longer than the summaries, so each repeats its cause. */
static void take_incident(struct history_loader *loader, struct entry *entry)
{
    struct incident_entry incident = ENTRY_READ(incident_entry, entry);
    double at_s = incident.uptime_s;
    struct record cause;
    if (!(at_s >= entry->at.uptime_s && at_s <= entry->at.uptime_s + BEFORE_INCIDENT_S + 1) ||
        !record_decode(&incident.cause, &cause))
        return;
    struct boot_time at = {entry->at.boot, at_s, entry->at.wall_s + at_s - entry->at.uptime_s};
    if (!advance_boot(loader, at))
        return;
    if (cause.type == ENTRY_SUCCESSOR) {
        double next_s = RECORD_READ(successor_entry, &cause).start_s;
        /* If it is earlier, that boot's clock was not set yet. */
        if (next_s > at.wall_s - CLOCK_SLACK_S && may_date_boot(loader))
            loader->boot->next_start_s = fmin(loader->boot->next_start_s, next_s);
        if (at_s >= loader->boot->recorded_until_s)
            loader->boot->stop_reason = STOP_REASON_NONE;
    } else if (cause.type == ENTRY_FINDING) {
        take_finding(loader, RECORD_READ(finding_entry, &cause), at_s);
        /* The rest of that boot may have been overwritten, which must not look like a crash. */
        if (!loader->boot->intervals.count)
            loader->boot->stop_reason = STOP_REASON_INTERRUPTED;
    }
}

/* Intervals are adjacent, so a boundary belongs to the one that ends there. */
static bool is_summarized(const struct history *history, struct boot_time at)
{
    const struct boot *boot = history_find_boot(history, at.boot);
    for (size_t i = 0; boot && i < boot->intervals.count; i++)
        if (boot->intervals.items[i]->from_s < at.uptime_s &&
            at.uptime_s <= boot->intervals.items[i]->to_s)
            return true;
    return false;
}

static void take_if_missing(void *context, struct entry *entry)
{
    struct history_loader *loader = context;
    unsigned type = entry->record.type;
    bool would_count_twice = type == ENTRY_SUMMARY || type == ENTRY_USE || type == ENTRY_KERNEL;
    if (!would_count_twice || !is_summarized(loader->history, entry->at))
        take(loader, entry);
}

static int compare_intervals(const void *a, const void *b)
{
    const struct interval *first = *(struct interval *const *)a,
                          *second = *(struct interval *const *)b;
    return first->box != second->box ? compare_numbers(first->box, second->box)
                                     : compare_numbers(first->from_s, second->from_s);
}

/* The recent ring may still have what damaged summaries have lost. */
static void fill_in_from_recent(struct history_loader *loader, struct box *box,
                                struct window window)
{
    struct ring *summaries = &box->rings[RING_SUMMARIES], *recent = &box->rings[RING_RECENT];
    struct ring_reader reader;
    struct entry entry;
    for (ring_read_firsts(&reader, recent); ring_next(&reader, &entry);) {
        const struct boot *boot = history_find_boot(loader->history, entry.at.boot);
        summaries->damaged += entry.at.wall_s >= window.since_s &&
                              !(boot && entry.at.uptime_s <= boot->recorded_until_s);
    }
    if (!summaries->damaged && !summaries->read_errno)
        return;

    loader->boot = NULL;
    summarize_window(recent, window, (struct sink){take_if_missing, loader});
    LIST_EACH(boot, loader->history->boots)
        LIST_SORT(boot->intervals, compare_intervals);
}

const char *load_history(struct evidence *evidence, struct box *box,
                         const struct load_history_options *options)
{
    struct history_loader loader = {evidence->history, &evidence->arena, options,
                                    .is_from_witness = box_is_from_witness(box)};
    struct sink sink = {take, &loader};
    struct window window = WINDOW_ALL;
    window.since_s = options->is_quick ? options->since_s : 0;
    ring_play(&box->rings[RING_SUMMARIES], window, sink);
    struct window tail;
    if (box_unsummarized(box, &tail))
        summarize_window(&box->rings[RING_RECENT], tail, sink);
    fill_in_from_recent(&loader, box, window);
    loader.boot = NULL; /* each of the other rings starts at its own oldest boot */
    ring_play(&box->rings[RING_PRIVATE], window, (struct sink){take_private, &loader});

    struct ring_reader reader;
    struct entry entry;
    for (enum ring_name name = RING_INCIDENTS; name <= RING_SHORTAGES; name++) {
        loader.boot = NULL;
        for (ring_read_firsts(&reader, &box->rings[name]); ring_next(&reader, &entry);)
            if (entry.record.type == ENTRY_INCIDENT)
                take_incident(&loader, &entry);
    }
    for (ring_read(&reader, &box->rings[RING_NOTES], WINDOW_ALL); ring_next(&reader, &entry);)
        if (entry.record.type == ENTRY_NOTE)
            *LIST_NEW(loader.arena, &loader.history->notes) = (struct note){
                entry.at.wall_s, arena_copy(loader.arena, ENTRY_READ(note_entry, &entry).text),
                entry.at};
    return loader.machine;
}

static void take_last_readings(void *context, struct entry *entry)
{
    struct history_loader *loader = context;
    struct interval *last = &loader->boot->last_seconds;
    if (entry->record.type != ENTRY_READINGS)
        return;
    struct unpacker unpacker = unpack_readings(entry);
    for (struct sample sample; unpack_sample(&unpacker, &sample);) {
        if (unpacker.source == SOURCE_HOST && sample.reading == HOST_GPU_POWER) {
            last->peak_w = fmax(last->peak_w, sample.value);
            last->to_s = loader->boot->recorded_until_s;
        } else if (unpacker.source != SOURCE_HOST && sample.reading == GPU_LOAD &&
                   sample.value >= GPU_BUSY_PERCENT) {
            last->busy_gpus |= bit_of_gpu(loader, unpacker.source, NO_INDEX);
        }
    }
}

void load_last_seconds(struct evidence *evidence, struct box *box, struct boot *boot)
{
    struct history_loader loader = {evidence->history, &evidence->arena, .boot = boot};
    boot->last_seconds.from_s = boot->recorded_until_s - LAST_SECONDS_S;
    box_play(box, (struct window){boot->id, boot->last_seconds.from_s, INFINITY},
             (struct sink){take_last_readings, &loader});
}
