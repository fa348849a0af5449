/* The cache must change no result. Each search is compared with one that does not use it. */
#include <stdlib.h>

#include "base/buf.h"
#include "base/pattern_cache.h"
#include "model/knowledge.h"

#include "unit.h"

/* More than a pattern needs before it is cached. */
#define WARM_UP_USES 256
#define VARIANTS 24

static const struct example {
    enum signature_id id;
    const char *place, *text;
} examples[] = {
#include "knowledge_examples.h"
};

static void describe_search(struct pattern *pattern, struct str text, struct buf *out)
{
    struct match match;
    if (!pattern_find(pattern, text, 0, &match))
        return;
    buf_printf(out, "%zu-%zu", match.start, match.end);
    const char *name;
    struct str value;
    for (size_t cursor = 0; match_next(&match, &cursor, &name, &value);)
        buf_printf(out, " %s@%td=%.*s", name, value.ptr - text.ptr, STR_ARG(value));
}

static void check_search(struct pattern_cache *cache, struct pattern *pattern, struct str text)
{
    AUTO(buf_free) struct buf cached = {0};
    AUTO(buf_free) struct buf direct = {0};
    pattern_set_cache(cache);
    describe_search(pattern, text, &cached);
    pattern_set_cache(NULL);
    describe_search(pattern, text, &direct);
    bool is_same = str_equal(buf_str(&cached), buf_str(&direct));
    if (!is_same)
        print_error("'%s' differs on '%.*s'\n", pattern->source, STR_ARG(text));
    assert_true(is_same);
}

static void warm_up(struct pattern *pattern)
{
    for (int i = 0; i < WARM_UP_USES; i++)
        pattern_in(pattern, STR_EMPTY);
}

/* The text itself, and then copies with a few digits changed. */
static void check_variants(struct pattern_cache *cache, struct pattern *pattern, struct str text,
                           int variants, unsigned *seed)
{
    check_search(cache, pattern, text);
    for (int variant = 0; variant < variants; variant++) {
        AUTO(buf_free) struct buf changed = {0};
        buf_add(&changed, text);
        for (size_t i = 0; i < changed.len; i++)
            if (is_digit(changed.ptr[i]) && rand_r(seed) % 3 == 0)
                changed.ptr[i] = (char)('0' + rand_r(seed) % 10);
        check_search(cache, pattern, buf_str(&changed));
    }
}

TEST(each_signature_finds_the_same_in_its_examples_with_other_digits)
{
    AUTO(free_pointer) struct pattern_cache *cache = pattern_cache_new();
    unsigned seed = 1;
    ARRAY_EACH(example, examples) {
        struct pattern *pattern = signatures[example->id].pattern;
        if (!pattern)
            continue;
        warm_up(pattern);
        for (struct str rest = str_of(example->text); rest.len;)
            check_variants(cache, pattern, str_split(&rest, '\n'), VARIANTS, &seed);
    }
}

TEST(each_named_pattern_finds_the_same_in_examples_with_other_digits)
{
    AUTO(free_pointer) struct pattern_cache *cache = pattern_cache_new();
    unsigned seed = 2;
    ARRAY_EACH(pattern, patterns) {
        warm_up(*pattern);
        for (int i = 0; i < 200; i++) {
            struct str text = str_of(examples[(size_t)rand_r(&seed) % COUNT_OF(examples)].text);
            check_variants(cache, *pattern, text, 2, &seed);
        }
    }
}

TEST(digits_are_alike_only_above_those_that_a_pattern_names)
{
    static struct {
        struct pattern pattern;
        int alike_from;
    } cases[] = {
        {{"(?<rank>\\d{1,3}) \\w{2}\\b"}, 0},
        {{"[0-9a-f]{2,}[^]0-9]\\x20"}, 0},
        {{"(?<a>\\d)(?<b>\\d)(?<c>.)(?<d>.)(?<e>.)(?<f>.)(?<g>.)"}, 0}, /* too many to keep */
        {{"CPU:0| 0"}, 1},
        {{"Xid 13|13"}, 4},
        {{" [0-7]"}, 8},
        {{" [5-z]"}, 6},
        {{" [{2}]"}, 3},
        {{" []{2}]"}, 3},
        {{"\\{2}"}, 3},
        {{"2{1,x}"}, 3},
        {{"0-9"}, NO_DIGITS_ALIKE},
        {{"\\[?0-9"}, NO_DIGITS_ALIKE},
        {{" [+-0-9]"}, NO_DIGITS_ALIKE},
        {{" [[:alpha:]{2}]"}, NO_DIGITS_ALIKE},
        {{"\\x35"}, NO_DIGITS_ALIKE},
        {{"\\065"}, NO_DIGITS_ALIKE},
        {{"(\\d)\\1"}, NO_DIGITS_ALIKE},
        {{"(?<d>\\d)\\k<d>"}, NO_DIGITS_ALIKE},
        {{"(?<d>\\d)(?P=d)"}, NO_DIGITS_ALIKE},
    };
    AUTO(free_pointer) struct pattern_cache *cache = pattern_cache_new();
    unsigned seed = 3;
    ARRAY_EACH(item, cases) {
        assert_int_equal(digits_alike_from(item->pattern.source), item->alike_from);
        warm_up(&item->pattern);
        check_variants(cache, &item->pattern, str_of("Xid 13 on {2} at 0-9 and so on"), 500, &seed);
    }
}

TEST(a_text_is_found_again_only_for_its_pattern_and_with_alike_digits)
{
    AUTO(free_pointer) struct pattern_cache *cache = pattern_cache_new();
    int pattern, other;
    struct captured group = {"step", 13, 16};
    struct search_result result = {.groups = &group};
    assert_false(pattern_cache_get(cache, &pattern, str_of("rank 3: step 120"), 3, &result));
    pattern_cache_put(cache, &(struct search_result){true, 8, 16, 1, &group});

    group = (struct captured){0};
    assert_true(pattern_cache_get(cache, &pattern, str_of("rank 9: step 120"), 3, &result));
    assert_true(result.found && result.start == 8 && result.end == 16 && result.count == 1);
    assert_true(group.start == 13 && group.end == 16);
    assert_false(pattern_cache_get(cache, &pattern, str_of("rank 2: step 120"), 3, &result));
    assert_false(pattern_cache_get(cache, &pattern, str_of("rank :: step 120"), 3, &result));
    assert_false(pattern_cache_get(cache, &other, str_of("rank 3: step 120"), 3, &result));
}

TEST(a_pattern_that_is_in_heavy_use_can_backtrack_as_far_as_before)
{
    static struct pattern quoted = {.source = "\"(?:[^\"\\\\]|\\\\.)*\""};
    AUTO(buf_free) struct buf text = {0};
    buf_printf(&text, "\"%*s\"", 5000, "");
    assert_true(pattern_in(&quoted, buf_str(&text)));
    warm_up(&quoted);
    assert_true(pattern_in(&quoted, buf_str(&text)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_signature_finds_the_same_in_its_examples_with_other_digits),
        cmocka_unit_test(each_named_pattern_finds_the_same_in_examples_with_other_digits),
        cmocka_unit_test(digits_are_alike_only_above_those_that_a_pattern_names),
        cmocka_unit_test(a_text_is_found_again_only_for_its_pattern_and_with_alike_digits),
        cmocka_unit_test(a_pattern_that_is_in_heavy_use_can_backtrack_as_far_as_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
