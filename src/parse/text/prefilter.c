#include "parse/text/prefilter.h"

#include <limits.h>
#include <stdlib.h>

#define STRIDE 4
#define BITS_PER_GRAM 5
#define SAMPLE_HASH_BITS 18
/* One occurrence in a sample says more than any estimate. */
#define SEEN_WEIGHT 64

struct literal {
    const char *text;
    uint64_t window; /* see load_window() */
    uint16_t len, window_start;
    uint16_t next; /* in its chain */
    unsigned tag;
};

static uint32_t load_gram(const char *text)
{
    uint32_t bytes;
    memcpy(&bytes, text, sizeof bytes);
    return bytes;
}

static uint64_t mix(uint64_t bytes)
{
    return bytes * 0x9E3779B97F4A7C15U;
}

static size_t hash(uint32_t gram)
{
    return mix(gram) >> (64 - SAMPLE_HASH_BITS);
}

/* Each gram sets a few bits in one word of the bitmap, so few others are mistaken for it. */
static size_t word_of(uint32_t gram)
{
    return mix(gram) >> (64 - PREFILTER_WORD_BITS);
}

static uint64_t bits_of(const struct prefilter *prefilter, uint32_t gram)
{
    return prefilter->bit_choices[(mix(gram) >> 32) % PREFILTER_BIT_CHOICES];
}

static void choose_bits(struct prefilter *prefilter)
{
    unsigned seed = 1;
    ARRAY_EACH(bits, prefilter->bit_choices)
        while (__builtin_popcountll(*bits) < BITS_PER_GRAM)
            *bits |= (uint64_t)1 << (rand_r(&seed) >> 8) % 64;
}

/* A window's first and last gram, which together are all of it. */
static uint64_t load_window(const char *text)
{
    return (uint64_t)load_gram(text) << 32 | load_gram(text + PREFILTER_MIN_LITERAL - STRIDE);
}

static size_t chain_of(uint64_t window)
{
    return (mix(window) >> 40) % PREFILTER_CHAINS;
}

/* An estimate of how frequent a byte is in a training log; 0 for rare ones. */
static int frequency(char c)
{
    static const uint8_t known[UINT8_MAX + 1] = {
        [' '] = 3,         [',' ... ':'] = 3, ['='] = 3, ['['] = 3, [']'] = 3, ['a'] = 2,
        ['e'] = 2,         ['i'] = 2,         ['l'] = 2, ['n'] = 2, ['o'] = 2, ['r' ... 't'] = 2,
        ['b' ... 'd'] = 1, ['f' ... 'h'] = 1, ['m'] = 1, ['p'] = 1, ['u'] = 1,
    };
    return known[(uint8_t)c];
}

static int gram_score(const struct prefilter *prefilter, const char *gram)
{
    int estimate =
        frequency(gram[0]) + frequency(gram[1]) + frequency(gram[2]) + frequency(gram[3]);
    int seen = prefilter->gram_counts ? prefilter->gram_counts[hash(load_gram(gram))] : 0;
    return seen * SEEN_WEIGHT + estimate;
}

static size_t rarest_window(const struct prefilter *prefilter, struct str literal)
{
    size_t best = 0;
    int best_score = INT_MAX;
    int grams[STRIDE] = {0}; /* the scores of the last four grams */
    int score = 0;
    for (size_t start = 0; start + STRIDE <= literal.len; start++) {
        score -= grams[start % STRIDE];
        score += grams[start % STRIDE] = gram_score(prefilter, literal.ptr + start);
        if (start >= STRIDE - 1 && score < best_score) {
            best_score = score;
            best = start - (STRIDE - 1);
        }
    }
    return best;
}

void prefilter_set_sample(struct prefilter *prefilter, struct str sample)
{
    ASSERT(!prefilter->gram_counts);
    uint8_t *counts = prefilter->gram_counts = must_calloc((size_t)1 << SAMPLE_HASH_BITS);
    for (size_t at = 0; at + STRIDE <= sample.len; at++) {
        uint8_t *count = &counts[hash(load_gram(sample.ptr + at))];
        *count += *count < UINT8_MAX;
    }
}

void prefilter_add(struct prefilter *prefilter, const char *literal, unsigned tag)
{
    struct str text = str_of(literal);
    ASSERT(text.len >= PREFILTER_MIN_LITERAL && prefilter->count < UINT16_MAX);
    if (prefilter->count == 0)
        choose_bits(prefilter);
    if (prefilter->count == prefilter->capacity) {
        prefilter->capacity = MAX(2 * prefilter->capacity, 2048);
        prefilter->literals =
            must_realloc(prefilter->literals, prefilter->capacity * sizeof(struct literal));
    }

    size_t window = rarest_window(prefilter, text);
    for (size_t offset = window; offset < window + STRIDE; offset++) {
        uint32_t gram = load_gram(literal + offset);
        prefilter->bitmap[word_of(gram)] |= bits_of(prefilter, gram);
    }
    uint16_t *chain = &prefilter->chains[chain_of(load_window(literal + window))];
    prefilter->literals[prefilter->count++] =
        (struct literal){.text = literal,
                         .window = load_window(literal + window),
                         .len = (uint16_t)text.len,
                         .window_start = (uint16_t)window,
                         .next = *chain,
                         .tag = tag};
    *chain = (uint16_t)prefilter->count;
}

void prefilter_free(struct prefilter *prefilter)
{
    free(prefilter->literals);
    free(prefilter->gram_counts);
    memset(prefilter, 0, sizeof *prefilter);
}

static bool may_be_in_a_window(const struct prefilter *prefilter, uint32_t gram)
{
    return !(bits_of(prefilter, gram) & ~prefilter->bitmap[word_of(gram)]);
}

/* Not inlined, so that the search loop stays only a few instructions long. */
__attribute__((noinline)) static size_t confirm(const struct prefilter *prefilter, struct str text,
                                                size_t at, prefilter_hit_fn *hit, void *context)
{
    for (size_t window = at - MIN(at, STRIDE - 1);
         window <= at && window + PREFILTER_MIN_LITERAL <= text.len; window++) {
        uint64_t bytes = load_window(text.ptr + window);
        for (uint16_t next = prefilter->chains[chain_of(bytes)]; next;) {
            const struct literal *literal = &prefilter->literals[next - 1];
            next = literal->next;
            size_t start = window - literal->window_start;
            if (literal->window == bytes && literal->window_start <= window &&
                start + literal->len <= text.len &&
                memcmp(text.ptr + start, literal->text, literal->len) == 0 &&
                hit(context, literal->tag))
                return start;
        }
    }
    return text.len;
}

size_t prefilter_search(const struct prefilter *prefilter, struct str text, prefilter_hit_fn *hit,
                        void *context)
{
    const char *end = text.ptr + text.len / STRIDE * STRIDE;
#pragma GCC unroll 4
    for (const char *at = text.ptr; at != end; at += STRIDE) {
        if (__builtin_expect(may_be_in_a_window(prefilter, load_gram(at)), 0)) {
            size_t start = confirm(prefilter, text, (size_t)(at - text.ptr), hit, context);
            if (start < text.len)
                return start;
        }
    }
    return text.len;
}
