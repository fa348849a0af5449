#include "base/clock.h"
#include "model/evidence.h"
#include "model/secrets.h"

#include "unit.h"

static struct log_time on_day(int year, int month, int day)
{
    struct log_time log_time = LOG_TIME_UNKNOWN;
    log_time.has_year = year != 0;
    log_time.wall_s = calendar_day_s(year ? year : PLACEHOLDER_YEAR, month, day);
    return log_time;
}

TEST(dates_without_a_year_are_ordered_across_new_year)
{
    struct log_time december = on_day(0, 12, 31);
    struct log_time january = on_day(2027, 1, 1);
    assert_int_equal(log_time_order(&december, &january), ORDER_BEFORE);
    assert_true(log_time_delta_s(&december, &january) == SECONDS_PER_DAY);
}

TEST(zones_count_only_where_both_are_known)
{
    struct log_time utc = on_day(2026, 3, 3);
    struct log_time east = utc;
    east.has_zone = true;
    east.zone_s = 7200;
    assert_true(log_time_delta_s(&utc, &east) == 0);
    utc.has_zone = true;
    assert_true(log_time_delta_s(&utc, &east) == -7200);
}

TEST(line_order_means_nothing_between_different_writers)
{
    struct log_time first = LOG_TIME_UNKNOWN;
    first.line = 1;
    struct log_time second = first;
    second.line = 2;
    assert_int_equal(log_time_order(&first, &second), ORDER_BEFORE);
    second.origin = ORIGIN_KERNEL;
    assert_int_equal(log_time_order(&first, &second), ORDER_UNKNOWN);
}

TEST(every_spelling_of_an_address_is_one_gpu)
{
    struct pci sysfs = pci_parse(str_of("0000:0a:00.0"));
    assert_true(pci_equal(sysfs, pci_parse(str_of("00000000:0A:00.0"))));
    assert_true(pci_equal(sysfs, pci_parse(str_of("0000:0a:00"))));
    assert_true(pci_same_slot(sysfs, pci_parse(str_of("0a:00.1"))));
    assert_false(pci_same_slot(sysfs, pci_parse(str_of("0001:0a:00.0"))));
    assert_false(pci_parse(str_of("0000:xx:00")).known);
}

TEST(a_series_keeps_its_peaks_and_its_end)
{
    AUTO(series_free) struct series series = {0};
    for (int second = 0; second < 100000; second++)
        series_add(&series, second, second == 777 ? 970 : 300);
    struct bucket all = series_span(&series, 0, 100000);
    assert_int_equal(all.count, 100000);
    assert_true(all.max == 970 && all.min == 300);
    assert_int_equal(series_span(&series, 99940, 100000).count, 60);
    assert_true(series_recent(&series, 0).time_s == 99999);
}

TEST(a_full_event_set_keeps_the_earliest_and_the_count)
{
    AUTO(arena_free) struct arena arena = {0};
    struct event_set set = {0};
    for (int rank = 0; rank < 1000; rank++) {
        struct log_event event = {
            .first = on_day(2026, 3, 3), .count = 1, .gpu = GPU_ID_UNKNOWN, .rank = rank};
        event.first.wall_s += rank == 613 ? -5 : rank;
        event.last = event.first;
        event_set_add(&set, &arena, &event);
    }
    uint64_t total = 0;
    bool has_earliest = false;
    LIST_EACH(event, set.events) {
        total += event->count;
        has_earliest |= event->rank == 613;
    }
    assert_int_equal(set.events.count, EVENTS_PER_SIGNATURE);
    assert_int_equal(total, 1000);
    assert_true(has_earliest);
}

TEST(a_secret_that_contains_another_is_masked_whole)
{
    AUTO(arena_free) struct arena arena = {0};
    struct secrets secrets = {0};
    secrets_learn(&secrets, (char *[]){"DB_PASSWORD=winter", "API_TOKEN=winter-9f3k", NULL},
                  &arena);
    assert_string_equal(secrets_mask(&secrets, str_of("sent winter-9f3k"), &arena), "sent TOKEN");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_that_contains_another_is_masked_whole),
        cmocka_unit_test(dates_without_a_year_are_ordered_across_new_year),
        cmocka_unit_test(zones_count_only_where_both_are_known),
        cmocka_unit_test(line_order_means_nothing_between_different_writers),
        cmocka_unit_test(every_spelling_of_an_address_is_one_gpu),
        cmocka_unit_test(a_series_keeps_its_peaks_and_its_end),
        cmocka_unit_test(a_full_event_set_keeps_the_earliest_and_the_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
