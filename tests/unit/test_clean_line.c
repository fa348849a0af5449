#include "parse/text/clean_line.h"

#include "unit.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzabcdefghijklmnopqrstuvwxyz"

/* Plain text is passed over in chunks, so each change is tried at every distance from both ends. */
TEST(a_line_is_cleaned_alike_at_every_place)
{
    static const struct {
        const char *raw, *clean;
    } cases[] = {
        {"  ", " "},        {" \t ", " "},      {"\x7F", ""},     {"\033[1m", ""},
        {"^[[1m", ""},      {"\\033[m", ""},    {"#012", " "},    {"&amp;", "&"},
        {"[31m", ""},       {"\u2019", "'"},    {"[3] ", "[3] "}, {"\u00E9", "\u00E9"},
        {"\xFF", "\uFFFD"}, {"#&^\\", "#&^\\"},
    };
    ARRAY_EACH(item, cases) {
        for (int before = 1; before < 40; before++) {
            for (int after = 1; after < 40; after++) {
                AUTO(buf_free) struct buf raw = {0};
                AUTO(buf_free) struct buf expected = {0};
                AUTO(buf_free) struct buf clean = {0};
                buf_printf(&raw, " %.*s%s%.*s ", before, LETTERS, item->raw, after, LETTERS);
                buf_printf(&expected, "%.*s%s%.*s", before, LETTERS, item->clean, after, LETTERS);
                clean_line(buf_str(&raw), &clean);
                assert_true(str_equal(buf_str(&clean), buf_str(&expected)));
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_is_cleaned_alike_at_every_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
