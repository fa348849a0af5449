#include "base/pattern.h"

#include <stdio.h>
#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/pattern_cache.h"

/* JIT compilation costs about as much as trying a pattern at this many places in a text, whatever
 * the pattern's size. Small inputs are faster without it. */
#define PLACES_BEFORE_JIT 2000
/* A call costs as much as this many places. An anchored pattern is tried at only one. */
#define PLACES_PER_CALL 10

/* A hit saves about as much time as this many misses cost. */
#define MISSES_PER_HIT 3
#define MISSES_BEFORE_PAUSE 4096
#define USES_PER_RETRY 17

/* A line that makes a pattern backtrack this much counts as not matching. */
#define LIMITS "(*LIMIT_MATCH=200000)(*LIMIT_HEAP=4096)"

struct compiled_pattern {
    pcre2_code *code;
    pcre2_match_data *data;
    size_t uses;
    size_t places;   /* at which it was tried, up to PLACES_BEFORE_JIT */
    unsigned misses; /* of the cache, less what its hits have made up for */
    uint8_t alike_from;
    bool has_jit;
    PCRE2_SPTR names; /* each entry: a big-endian 16-bit group number, then the name */
    uint32_t name_count, name_entry_bytes;
    struct search_result result; /* of the last search */
    struct captured groups[];
};

static _Thread_local struct pattern_cache *cache;

static struct compiled_pattern *compile(const struct pattern *pattern)
{
    AUTO(free_pointer) char *source = NULL;
    if (asprintf(&source, LIMITS "%s", pattern->source) < 0)
        out_of_memory();

    int problem;
    PCRE2_SIZE offset;
    uint32_t options = PCRE2_DUPNAMES | (pattern->anchored ? PCRE2_ANCHORED : 0);
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED, options, &problem, &offset, NULL);
    if (!code) {
        fprintf(stderr, "gpuwhy: internal error: regex error %d at byte %zu of %s\n", problem,
                offset, source);
        abort();
    }

    uint32_t name_count;
    pcre2_pattern_info(code, PCRE2_INFO_NAMECOUNT, &name_count);
    struct compiled_pattern *compiled =
        must_calloc(sizeof *compiled + name_count * sizeof *compiled->groups);
    compiled->name_count = name_count;
    compiled->result.groups = compiled->groups;
    compiled->code = code;
    compiled->data = pcre2_match_data_create_from_pattern(code, NULL);
    if (!compiled->data)
        out_of_memory();
    pcre2_pattern_info(code, PCRE2_INFO_NAMETABLE, &compiled->names);
    pcre2_pattern_info(code, PCRE2_INFO_NAMEENTRYSIZE, &compiled->name_entry_bytes);
    return compiled;
}

static struct compiled_pattern *compiled_form(struct pattern *pattern)
{
    if (!pattern->compiled)
        pattern->compiled = compile(pattern);
    return pattern->compiled;
}

static void search(struct compiled_pattern *compiled, struct str text, size_t from)
{
    /* The direct call is faster, but checks no argument. */
    __auto_type run = compiled->has_jit && from < text.len ? pcre2_jit_match : pcre2_match;
    int groups = run(compiled->code, (PCRE2_SPTR)text.ptr, text.len, from, 0, compiled->data, NULL);
    if (groups == PCRE2_ERROR_JIT_STACKLIMIT) /* the interpreter has more room to backtrack */
        groups = pcre2_match(compiled->code, (PCRE2_SPTR)text.ptr, text.len, from, PCRE2_NO_JIT,
                             compiled->data, NULL);
    struct search_result *result = &compiled->result;
    result->found = groups >= 0;
    if (!result->found)
        return;

    const PCRE2_SIZE *offsets = pcre2_get_ovector_pointer(compiled->data);
    result->start = offsets[0];
    result->end = offsets[1];
    result->count = 0;
    for (size_t i = 0; i < compiled->name_count; i++) {
        PCRE2_SPTR entry = compiled->names + i * compiled->name_entry_bytes;
        const PCRE2_SIZE *group = offsets + 2 * (size_t)(entry[0] << 8 | entry[1]);
        if (group[1] > group[0]) /* both are equal if it is unset */
            result->groups[result->count++] =
                (struct captured){(const char *)entry + 2, group[0], group[1]};
    }
}

/* A pattern whose texts do not repeat would only push out the entries of others. */
static bool is_worth_caching(const struct compiled_pattern *compiled, struct str text, size_t from)
{
    return cache && from == 0 && compiled->places >= PLACES_BEFORE_JIT &&
           text.len >= PATTERN_CACHE_MIN_BYTES && text.len <= PATTERN_CACHE_MAX_BYTES &&
           (compiled->misses < MISSES_BEFORE_PAUSE || compiled->uses % USES_PER_RETRY == 0);
}

static void search_cached(struct compiled_pattern *compiled, struct str text)
{
    if (pattern_cache_get(cache, compiled, text, compiled->alike_from, &compiled->result)) {
        compiled->misses -= MIN(compiled->misses, MISSES_PER_HIT);
        return;
    }
    search(compiled, text, 0);
    pattern_cache_put(cache, &compiled->result);
    compiled->misses += compiled->misses < MISSES_BEFORE_PAUSE;
}

void pattern_set_cache(struct pattern_cache *next)
{
    cache = next;
}

static void count_places(const struct pattern *pattern, size_t places)
{
    struct compiled_pattern *compiled = pattern->compiled;
    compiled->places += PLACES_PER_CALL + (pattern->anchored ? 0 : places);
    if (compiled->places < PLACES_BEFORE_JIT)
        return;
    compiled->has_jit = pcre2_jit_compile(compiled->code, PCRE2_JIT_COMPLETE) == 0;
    compiled->alike_from = digits_alike_from(pattern->source);
}

bool pattern_find(struct pattern *pattern, struct str text, size_t from, struct match *match)
{
    struct compiled_pattern *compiled = compiled_form(pattern);
    compiled->uses++;
    if (compiled->places < PLACES_BEFORE_JIT)
        count_places(pattern, str_skip(text, from).len);
    if (is_worth_caching(compiled, text, from))
        search_cached(compiled, text);
    else
        search(compiled, text, from);

    const struct search_result *result = &compiled->result;
    if (result->found)
        *match = (struct match){pattern, text.ptr, result->start, result->end};
    return result->found;
}

bool pattern_in(struct pattern *pattern, struct str text)
{
    struct match match;
    return pattern_find(pattern, text, 0, &match);
}

bool match_next(const struct match *match, size_t *cursor, const char **name, struct str *value)
{
    const struct search_result *result = &match->pattern->compiled->result;
    if (*cursor >= result->count)
        return false;
    const struct captured *group = &result->groups[(*cursor)++];
    *name = group->name;
    *value = (struct str){match->subject + group->start, group->end - group->start};
    return true;
}

struct str match_get(const struct match *match, const char *name)
{
    const char *found;
    struct str value;
    for (size_t cursor = 0; match_next(match, &cursor, &found, &value);)
        if (capture_is(found, name))
            return value;
    return STR_EMPTY;
}
