#include "blackbox/summarize.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"
#include "blackbox/sample_packing.h"
#include "model/evidence.h"

/* Limits, so that a flood of events cannot overwrite months. The recent ring has the rest. */
#define EVENTS_PER_PERIOD 24
#define EVENTS_AT_FIRST 120
/* A longer silence was a suspend or a freeze, which must not count as time without a crash. */
#define MAX_SILENCE_S 60.0
#define KEPT_SLOTS 256

struct source {
    double source;
    struct bucket readings[READING_LIMIT];
};

struct summarizer {
    struct sink out;
    struct boot_time last;
    double started_s; /* of the open period, or NAN */
    int64_t events_left;
    size_t source_count;
    struct source sources[1 + EVIDENCE_MAX_GPUS]; /* the host first */
    /* The recorder repeats the inventory every few minutes. Summaries need it only once a day. */
    struct kept_entry {
        uint32_t key, contents;
        double at_s;
    } kept[KEPT_SLOTS];
};

struct summarizer *summarizer_new(struct sink out)
{
    struct summarizer *summarizer = must_calloc(sizeof *summarizer);
    summarizer->out = out;
    summarizer->started_s = NAN;
    summarizer->events_left = EVENTS_AT_FIRST;
    summarizer->sources[summarizer->source_count++].source = SOURCE_HOST;
    return summarizer;
}

bool summarizer_is_due(const struct summarizer *summarizer, const struct entry *next)
{
    double silence_s = next->at.boot == summarizer->last.boot
                           ? next->at.uptime_s - summarizer->last.uptime_s
                           : INFINITY;
    return silence_s > ENTRY_NUDGE_S && !isnan(summarizer->started_s) &&
           (summarizer->last.uptime_s - summarizer->started_s >= SUMMARY_PERIOD_S ||
            silence_s > MAX_SILENCE_S);
}

static void take_readings(struct summarizer *summarizer, struct entry *entry)
{
    struct unpacker unpacker = unpack_readings(entry);
    struct source *source = summarizer->sources;
    struct source *end = summarizer->sources + summarizer->source_count;
    while (source < end && source->source != unpacker.source)
        source++;
    if (source == summarizer->sources + COUNT_OF(summarizer->sources))
        return;
    summarizer->source_count += source == end;
    source->source = unpacker.source;
    for (struct sample sample; unpack_sample(&unpacker, &sample);)
        bucket_add(&source->readings[sample.reading], sample.uptime_s, sample.value);
}

static uint32_t hash_of(struct str bytes)
{
    return (uint32_t)XXH3_64bits(bytes.ptr, bytes.len);
}

static bool is_new_or_changed(struct summarizer *summarizer, struct entry *entry)
{
    uint32_t key = hash_of(record_key(&entry->record));
    struct kept_entry now = {key, hash_of(record_encoded(&entry->record)), entry->at.uptime_s};
    struct kept_entry *before = &summarizer->kept[key % KEPT_SLOTS];
    while (before->key && before->key != key && before + 1 < summarizer->kept + KEPT_SLOTS)
        before++;
    if (before->key == key && before->contents == now.contents &&
        now.at_s - before->at_s < SECONDS_PER_DAY)
        return false;
    *before = now;
    return true;
}

static bool is_worth_keeping(struct summarizer *summarizer, struct entry *entry)
{
    switch (entry->record.type) {
    case ENTRY_HOLDER:
        return false;
    case ENTRY_SETTING:
    case ENTRY_WATCHDOG:
        return is_new_or_changed(summarizer, entry);
    case ENTRY_GPU:
    case ENTRY_DRIVER_STATUS: /* one that is over the limit must still be new when it is repeated */
        return summarizer->events_left > 0 && is_new_or_changed(summarizer, entry) &&
               summarizer->events_left-- > 0;
    case ENTRY_KERNEL:
        return ENTRY_READ(kernel_entry, entry).is_known && summarizer->events_left-- > 0;
    case ENTRY_XID:
        return summarizer->events_left-- > 0;
    case ENTRY_GAP:
        return ENTRY_READ(gap_entry, entry).kind <= GAP_SLEPT || summarizer->events_left-- > 0;
    default:
        return true;
    }
}

void summarizer_take(struct summarizer *summarizer, struct entry *entry)
{
    if (summarizer->last.boot && summarizer->last.boot != entry->at.boot)
        memset(summarizer->kept, 0, sizeof summarizer->kept);
    if (isnan(summarizer->started_s)) {
        bool is_adjacent = summarizer->last.boot == entry->at.boot &&
                           entry->at.uptime_s - summarizer->last.uptime_s <= MAX_SILENCE_S;
        summarizer->started_s = is_adjacent ? summarizer->last.uptime_s : entry->at.uptime_s;
    }
    summarizer->last = entry->at;
    if (entry->record.type == ENTRY_READINGS)
        take_readings(summarizer, entry);
    else if (is_worth_keeping(summarizer, entry))
        sink_give(summarizer->out, entry);
}

static void send_summary(struct summarizer *summarizer, struct source *source)
{
    AUTO(buf_free) struct buf packed = {0};
    for (int reading = 0; reading < READING_LIMIT; reading++) {
        struct bucket bucket = source->readings[reading];
        enum cadence cadence =
            bucket.count ? reading_info_of(source->source, reading)->cadence : CADENCE_FIXED;
        if (cadence == CADENCE_FAST || (cadence != CADENCE_FIXED && bucket.max != 0))
            pack_summary(&packed, &(struct min_mean_max){reading, bucket.min, bucket_mean(bucket),
                                                         bucket.max});
    }
    if (packed.len || source->source == SOURCE_HOST)
        SINK_SEND(summarizer->out, summarizer->last, summary_entry, .source = source->source,
                  .span_s = summarizer->last.uptime_s - summarizer->started_s,
                  .packed = buf_str(&packed));
    memset(source->readings, 0, sizeof source->readings);
}

void summarizer_close_period(struct summarizer *summarizer)
{
    if (isnan(summarizer->started_s))
        return;
    for (size_t i = 1; i <= summarizer->source_count; i++)
        send_summary(summarizer, &summarizer->sources[i % summarizer->source_count]);
    summarizer->started_s = NAN;
    summarizer->events_left = EVENTS_PER_PERIOD;
}

void summarize_window(struct ring *ring, struct window window, struct sink out)
{
    AUTO(free_pointer) struct summarizer *summarizer = summarizer_new(out);
    struct ring_reader reader;
    ring_read(&reader, ring, window);
    for (struct entry entry; ring_next(&reader, &entry);) {
        if (summarizer_is_due(summarizer, &entry))
            summarizer_close_period(summarizer);
        summarizer_take(summarizer, &entry);
    }
    summarizer_close_period(summarizer);
}
