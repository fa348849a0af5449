/* Finds any of several thousand literals in one pass, faster than grep finds three.
 *
 * The search hashes the text in steps of four bytes (a gram). Any seven bytes of a literal contain
 * one whole gram. So each literal's rarest seven bytes are its window, and a bitmap holds the four
 * grams of each window. On a bitmap hit, the four windows around the gram are looked up. */
#pragma once

#include "base/str.h"

#define PREFILTER_MIN_LITERAL 7
#define PREFILTER_WORD_BITS 12
#define PREFILTER_BIT_CHOICES 1024
#define PREFILTER_CHAINS 16384

/* A zeroed prefilter is empty. Release it with prefilter_free(), which empties it. */
struct prefilter {
    uint64_t bitmap[1U << PREFILTER_WORD_BITS];
    uint64_t bit_choices[PREFILTER_BIT_CHOICES]; /* a lookup is faster than computing them */
    uint16_t chains[PREFILTER_CHAINS];           /* an index into `literals`, from 1 */
    struct literal *literals;
    size_t count, capacity;
    uint8_t *gram_counts; /* in the sample, by hash; NULL if there is none */
};

/* Returns true to stop the search. */
typedef bool prefilter_hit_fn(void *context, unsigned tag);

/* Makes the literals that are added from now on use windows that are rare in `sample`. */
void prefilter_set_sample(struct prefilter *prefilter, struct str sample);
/* Keeps the pointer to `literal`. */
void prefilter_add(struct prefilter *prefilter, const char *literal, unsigned tag);
void prefilter_free(struct prefilter *prefilter);

/* Calls `hit` for each literal in `text`. Returns the offset of the one that stopped the search,
 * or `text.len`. */
size_t prefilter_search(const struct prefilter *prefilter, struct str text, prefilter_hit_fn *hit,
                        void *context);
