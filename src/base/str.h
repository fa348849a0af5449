/* A string view: it does not own its text. It need not end in NUL. */
#pragma once

#include <string.h>

#include "base/util.h"

struct str {
    const char *ptr;
    size_t len;
};

#define STR_EMPTY ((struct str){"", 0})
/* The two arguments that "%.*s" takes. It evaluates `s` twice. */
#define STR_ARG(s) (int)(s).len, (s).ptr

static inline struct str str_of(const char *text)
{
    return (struct str){text, strlen(text)};
}

/* The same, but accepts NULL. */
static inline struct str str_or_empty(const char *text)
{
    return str_of(text ? text : "");
}

static inline bool str_starts(struct str s, const char *prefix)
{
    size_t len = strlen(prefix);
    return s.len >= len && memcmp(s.ptr, prefix, len) == 0;
}

static inline bool str_is(struct str s, const char *text)
{
    return s.len == strlen(text) && memcmp(s.ptr, text, s.len) == 0;
}

static inline bool str_equal(struct str a, struct str b)
{
    return a.len == b.len && memcmp(a.ptr, b.ptr, a.len) == 0;
}

/* Unlike <ctype.h>, these ignore the locale and take any char. */
static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

static inline bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static inline bool is_alnum(char c)
{
    return is_digit(c) || is_lower(c) || is_upper(c);
}

static inline bool is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c) != NULL;
}

bool str_ends(struct str s, const char *suffix);
bool str_has(struct str s, const char *needle);

/* Lengths past the end are clamped. */
static inline struct str str_skip(struct str s, size_t len)
{
    len = MIN(len, s.len);
    return (struct str){s.ptr + len, s.len - len};
}

static inline struct str str_take(struct str s, size_t len)
{
    return (struct str){s.ptr, MIN(len, s.len)};
}

struct str str_trim(struct str s);

/* Returns the text before the first `separator`, and leaves what follows it in `rest`. */
struct str str_split(struct str *rest, char separator);

/* The number that `s` starts with. Without one: NAN, or `otherwise`. */
double str_number(struct str s);
int str_int(struct str s, int otherwise);
uint64_t str_hex(struct str s);
/* For what a user typed: -1 unless it has only digits, and fits. */
int str_whole_number(struct str s);

/* Copies what fits, never half of a UTF-8 character, and always ends with NUL. */
void str_copy(char *to, size_t size, struct str from);
#define STR_COPY(array, from) str_copy(array, sizeof(array), from)

/* The part after the last slash. */
struct str path_name(struct str path);

/* Compares dotted versions number by number, as strcmp does: 570.124.06 is above 570.26. */
int version_compare(const char *a, const char *b);
