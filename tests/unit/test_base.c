#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/format.h"
#include "base/utf8.h"
#include "render/grid.h"

#include "unit.h"

TEST(versions_compare_number_by_number)
{
    assert_true(version_compare("570.124.06", "570.26") > 0);
    assert_true(version_compare("9.2", "10.0") < 0);
    assert_int_equal(version_compare("12", "12.0"), 0);
}

TEST(only_plain_decimals_are_numbers)
{
    assert_true(str_number(str_of("-12.5 W")) == -12.5);
    assert_true(isnan(str_number(str_of("inf"))));
    assert_true(isnan(str_number(str_of("N/A"))));
    assert_int_equal(str_int(str_of("99999999999999"), -1), -1);
}

TEST(a_number_that_does_not_fit_is_not_cast)
{
    assert_int_equal(int_or(-2.5, 7), -2);
    assert_int_equal(int_or(2.3e251, 7), 7);
    assert_int_equal(int_or(-INFINITY, 7), 7);
    assert_int_equal(int_or(NAN, 7), 7);
    assert_int_equal(calendar_whole_s(1798761600.5), 1798761600);
    assert_int_equal(calendar_whole_s(1e300), 0);
}

TEST(a_number_is_rounded_as_by_strtod)
{
    unsigned seed = 1;
    for (int i = 0; i < 100000; i++) {
        char text[24] = "";
        int len = 1 + rand_r(&seed) % 20;
        for (int at = 0; at < len; at++)
            text[at] = "0123456789."[rand_r(&seed) % (at ? 11 : 10)];
        assert_true(str_number(str_of(text)) == strtod(text, NULL));
    }
}

TEST(a_copy_never_ends_in_half_a_character)
{
    char small[4];
    STR_COPY(small, str_of("ab\u00e9"));
    assert_string_equal(small, "ab");
}

TEST(invalid_and_invisible_text_is_replaced)
{
    AUTO(buf_free) struct buf out = {0};
    /* A combining accent, a wide character, an escape and an invalid byte. */
    assert_int_equal(utf8_width(str_of("e\u0301\u4e2d\033\xFF")), 1 + 0 + 2 + 1 + 1);
    utf8_add_printable(&out, str_of("a\033b\xC0\xAF\xED\xA0\x80\xC2\x9B\u00e9"));
    assert_true(str_is(buf_str(&out), "a\uFFFDb\uFFFD\uFFFD\uFFFD\uFFFD\uFFFD\uFFFD\u00e9"));
}

TEST(a_cell_with_no_whole_character_can_be_shortened)
{
    AUTO(arena_free) struct arena arena = {0};
    struct grid grid = {&arena};
    char cell[200] = "";
    memset(cell, 0x80, sizeof cell - 1);
    GRID_ADD(&grid, COLOR_DIM, cell);
    grid_lay_out(&grid, 40);
    assert_string_equal(grid.rows.items[0]->line, "...");
}

TEST(lists_keep_their_items_as_they_grow)
{
    AUTO(arena_free) struct arena arena = {0};
    LIST(int) list = {0};
    for (int i = 0; i < 10000; i++)
        *LIST_NEW(&arena, &list) = i;
    int expected = 0;
    LIST_EACH(number, list)
        assert_int_equal(*number, expected++);
    assert_int_equal(expected, 10000);
}

TEST(the_calendar_knows_leap_years)
{
    assert_true(calendar_day_s(1970, 1, 1) == 0);
    assert_true(calendar_day_s(2000, 3, 1) == 951868800);
    assert_true(calendar_day_s(2100, 3, 1) - calendar_day_s(2100, 2, 28) == SECONDS_PER_DAY);
}

TEST(counts_are_grouped)
{
    AUTO(arena_free) struct arena arena = {0};
    assert_string_equal(format_count(&arena, 1234567), "1,234,567");
    assert_string_equal(format_count(&arena, -123), "-123");
}

TEST(a_pace_below_one_a_second_is_in_seconds)
{
    AUTO(arena_free) struct arena arena = {0};
    assert_string_equal(format_pace(&arena, 1250.4), "1,250/s");
    assert_string_equal(format_pace(&arena, 99.97), "100/s");
    assert_string_equal(format_pace(&arena, 78), "78.0/s");
    assert_string_equal(format_pace(&arena, 1), "1.0/s");
    assert_string_equal(format_pace(&arena, 0.4), "2.5 s/step");
    assert_string_equal(format_pace(&arena, 1 / 12.0), "12 s/step");
    assert_string_equal(format_pace(&arena, 0), "-");
    assert_string_equal(format_pace(&arena, NAN), "-");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(versions_compare_number_by_number),
        cmocka_unit_test(only_plain_decimals_are_numbers),
        cmocka_unit_test(a_number_that_does_not_fit_is_not_cast),
        cmocka_unit_test(a_number_is_rounded_as_by_strtod),
        cmocka_unit_test(a_copy_never_ends_in_half_a_character),
        cmocka_unit_test(invalid_and_invisible_text_is_replaced),
        cmocka_unit_test(a_cell_with_no_whole_character_can_be_shortened),
        cmocka_unit_test(lists_keep_their_items_as_they_grow),
        cmocka_unit_test(the_calendar_knows_leap_years),
        cmocka_unit_test(counts_are_grouped),
        cmocka_unit_test(a_pace_below_one_a_second_is_in_seconds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
