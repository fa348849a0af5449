/* The black box's rings under torn, lost and garbled writes, and the packing of readings. */
#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "blackbox/box.h"
#include "blackbox/load_history.h"
#include "blackbox/ring_file.h"
#include "blackbox/sample_packing.h"
#include "blackbox/summarize.h"

#define RING_BYTES (512 * KIB)
#define SECTOR_BYTES 512
#define MAX_ENTRIES 8000
#define SEEDS 400

static uint64_t random_state;

static size_t below(size_t limit)
{
    random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (size_t)(random_state >> 33) % limit;
}

/* What was written, as the test itself knows it. */
struct trial {
    int fd;
    struct ring ring;
    char *disk;
    char before[RING_BYTES]; /* as it was before the last commit */
    size_t count;
    struct {
        char text[600];
        size_t len, offset, bytes;
        uint32_t lap;
    } entries[MAX_ENTRIES];
};

static void make_entry(const struct trial *trial, size_t number, struct entry *entry)
{
    struct boot_time at = {7, (double)number, 1e9};
    ENTRY_MAKE(entry, at, note_entry,
               .text = (struct str){trial->entries[number].text, trial->entries[number].len});
}

static struct str encoded(const struct trial *trial, size_t number, struct buf *out)
{
    struct entry entry;
    make_entry(trial, number, &entry);
    entry_encode(&entry, trial->entries[number].lap, out);
    return buf_str(out);
}

/* It works out where each entry must land from the format alone. */
static void commit_some(struct trial *trial, size_t *head, uint32_t *lap)
{
    size_t used = RING_BLOCK_BYTES;
    for (size_t left = 1 + below(below(4) ? 6 : 60); left > 0; left--) {
        __typeof__(&trial->entries[0]) written = &trial->entries[trial->count];
        written->len = below(sizeof written->text);
        for (size_t i = 0; i < written->len; i++)
            written->text[i] = (char)below(256);
        struct entry entry;
        make_entry(trial, trial->count++, &entry);
        ring_append(&trial->ring, &entry);

        written->bytes = entry_bytes(&entry);
        if (used + written->bytes > RING_BLOCK_BYTES) {
            *lap += *head == RING_BYTES;
            *head = *head % RING_BYTES + RING_BLOCK_BYTES;
            used = 0;
        }
        written->offset = *head - RING_BLOCK_BYTES + used;
        written->lap = *lap;
        used += written->bytes;
    }
    struct error error;
    memcpy(trial->before, trial->disk, RING_BYTES);
    assert_int_equal(ring_commit(&trial->ring, &error), 0);
}

/* Some of the last commit's sectors never arrive, or arrive in part. */
static void tear(struct trial *trial)
{
    for (size_t at = 0; at < RING_BYTES; at += SECTOR_BYTES) {
        size_t arrived = below(2) ? 0 : below(SECTOR_BYTES);
        if (below(3) == 0)
            memcpy(trial->disk + at + arrived, trial->before + at + arrived,
                   SECTOR_BYTES - arrived);
    }
}

static void garble(struct trial *trial)
{
    for (size_t left = below(12); left > 0; left--) {
        size_t at = below(RING_BYTES);
        size_t len = below(2) ? 1 : below(3 * RING_BLOCK_BYTES);
        size_t how = below(3);
        for (size_t i = at; i < MIN(at + len, RING_BYTES); i++)
            trial->disk[i] = (char)(how == 0   ? 0
                                    : how == 1 ? below(256)
                                               : (size_t)trial->disk[i] ^ 1U << below(8));
    }
}

static bool is_intact(const struct trial *trial, size_t number)
{
    AUTO(buf_free) struct buf bytes = {0};
    encoded(trial, number, &bytes);
    return memcmp(trial->disk + trial->entries[number].offset, bytes.ptr, bytes.len) == 0;
}

/* Every intact entry comes back, whole and in order, and nothing else does. What the newest of
 * them was written to replace no longer counts, even where that write was lost. */
static void check_reading(struct trial *trial)
{
    size_t newest = trial->count - 1;
    while (newest > 0 && !is_intact(trial, newest))
        newest--;
    uint64_t end = trial->entries[newest].lap * RING_BYTES +
                   (trial->entries[newest].offset / RING_BLOCK_BYTES + 1) * RING_BLOCK_BYTES;

    AUTO(ring_close) struct ring ring;
    ring_open(&ring, dup(trial->fd), 0);
    struct ring_reader reader;
    ring_read(&reader, &ring, WINDOW_ALL);
    struct entry entry;
    for (size_t number = 0; number < trial->count; number++) {
        if (trial->entries[number].lap * RING_BYTES + trial->entries[number].offset + RING_BYTES <
                end ||
            !is_intact(trial, number))
            continue;
        assert_true(ring_next(&reader, &entry));
        assert_int_equal((size_t)entry.at.uptime_s, number);
        struct str text = ENTRY_READ(note_entry, &entry).text;
        assert_int_equal(text.len, trial->entries[number].len);
        assert_true(memcmp(text.ptr, trial->entries[number].text, text.len) == 0);
    }
    assert_false(ring_next(&reader, &entry));
}

TEST(intact_entries_come_back_and_damaged_ones_never)
{
    static struct trial trial;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        random_state = seed;
        trial.count = 0;
        trial.fd = (int)syscall(SYS_memfd_create, "ring", 0); /* glibc 2.17 has no wrapper */
        assert_int_equal(ftruncate(trial.fd, RING_BYTES), 0);
        trial.disk = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, trial.fd, 0);
        ring_open(&trial.ring, dup(trial.fd), RING_BYTES);

        size_t head = 0;
        uint32_t lap = 0;
        for (size_t commits = 1 + below(250); commits > 0; commits--) {
            commit_some(&trial, &head, &lap);
            if (below(40) == 0) { /* another recorder takes over */
                ring_close(&trial.ring);
                ring_open(&trial.ring, dup(trial.fd), RING_BYTES);
            }
            if (commits > 1 && below(30) == 0) /* the disk lied about a sync */
                tear(&trial);
            assert_int_equal(trial.ring.head, head);
            if (commits > 1 && !is_intact(&trial, trial.count - 1))
                commit_some(&trial, &head, &lap);
        }
        tear(&trial);
        garble(&trial);
        check_reading(&trial);

        ring_close(&trial.ring);
        munmap(trial.disk, RING_BYTES);
        close(trial.fd);
    }
}

static void count_samples(void *context, struct entry *entry)
{
    struct batch *got = context;
    assert_true(entry->record.len < RECORD_MAX_BYTES);
    struct unpacker unpacker = unpack_readings(entry);
    for (struct sample sample; unpack_sample(&unpacker, &sample);)
        batch_add(got, sample.reading, sample.uptime_s, sample.value);
}

TEST(the_wildest_samples_survive_packing)
{
    static struct batch sent, kept, got;
    for (int i = 0; i < BATCH_SAMPLES; i++)
        batch_add(&sent, i / 100, 1000 + (double)(i * i) / 8, (i % 2 ? -1e14 : 1e14) + i);
    kept = sent;
    batch_send(&sent, 0, (struct boot_time){1, 80000, 1e9}, (struct sink){count_samples, &got});
    assert_int_equal(got.count, BATCH_SAMPLES);
    for (size_t i = 0; i < got.count; i++) {
        assert_int_equal(got.samples[i].reading, kept.samples[i].reading);
        assert_true(got.samples[i].value == kept.samples[i].value);
        assert_true(fabs(got.samples[i].uptime_s - kept.samples[i].uptime_s) < 0.001);
    }
}

TEST(samples_that_came_in_any_order_are_stored_by_reading_and_time)
{
    static struct batch sent, got;
    for (int i = 0; i < 60; i++) {
        int place = i * 37 % 60, reading = place / 20;
        batch_add(&sent, reading, place % 20, place - 30.4);
    }
    batch_send(&sent, 0, (struct boot_time){1, 20, 1e9}, (struct sink){count_samples, &got});
    assert_int_equal(got.count, 60);
    for (int place = 0; place < 60; place++)
        assert_true(got.samples[place].value == place - 30);
}

TEST(a_ring_that_cannot_be_opened_is_not_taken_for_absent)
{
    struct rlimit usual;
    struct box box;
    int next_fd = dup(0);
    close(next_fd);
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)next_fd + 1, usual.rlim_max});
    int result = box_open_recent(&box, "/", &(struct error){0});
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_int_equal(result, 0);
    assert_int_equal(box.rings[RING_RECENT].read_errno, EMFILE);
}

static void count_gpu_entries(void *count, struct entry *entry)
{
    *(int *)count += entry->record.type == ENTRY_GPU;
}

TEST(a_flood_of_messages_only_delays_the_inventory_in_the_summaries)
{
    int count = 0;
    AUTO(free_pointer)
    struct summarizer *summarizer = summarizer_new((struct sink){count_gpu_entries, &count});
    struct entry message, gpu;
    ENTRY_MAKE(&message, ((struct boot_time){7, 10, 1e9}), kernel_entry, .is_known = true);
    ENTRY_MAKE(&gpu, message.at, gpu_entry, .source = 256);
    for (int i = 0; i < 1000; i++)
        summarizer_take(summarizer, &message);
    for (int period = 0; period < 3; period++) {
        summarizer_take(summarizer, &gpu);
        summarizer_close_period(summarizer);
    }
    assert_int_equal(count, 1);
}

TEST(a_long_log_of_a_bmc_loses_its_oldest_events)
{
    AUTO(arena_free) struct arena arena = {0};
    struct history history = {0};
    struct record record;
    for (int hour = 0; hour <= HISTORY_MAX_BMC_EVENTS; hour++)
        load_witness(&history, &arena, NULL,
                     RECORD_WRITE(&record, bmc_event_entry, .wall_s = 3600.0 * hour,
                                  .sensor_type = 0x08, .offset = 0x3));
    assert_int_equal(history.bmc_events.count, HISTORY_MAX_BMC_EVENTS);
    for (size_t i = 0; i < history.bmc_events.count; i++)
        assert_int_equal(history.bmc_events.items[i]->wall_s, 3600 * (i + 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_log_of_a_bmc_loses_its_oldest_events),
        cmocka_unit_test(a_flood_of_messages_only_delays_the_inventory_in_the_summaries),
        cmocka_unit_test(a_ring_that_cannot_be_opened_is_not_taken_for_absent),
        cmocka_unit_test(intact_entries_come_back_and_damaged_ones_never),
        cmocka_unit_test(the_wildest_samples_survive_packing),
        cmocka_unit_test(samples_that_came_in_any_order_are_stored_by_reading_and_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
