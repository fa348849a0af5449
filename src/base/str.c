#include "base/str.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

bool str_ends(struct str s, const char *suffix)
{
    size_t len = strlen(suffix);
    return s.len >= len && memcmp(s.ptr + s.len - len, suffix, len) == 0;
}

bool str_has(struct str s, const char *needle)
{
    return memmem(s.ptr, s.len, needle, strlen(needle)) != NULL;
}

struct str str_trim(struct str s)
{
    while (s.len && is_one_of(s.ptr[0], " \t\r\n"))
        s = str_skip(s, 1);
    while (s.len && is_one_of(s.ptr[s.len - 1], " \t\r\n"))
        s.len--;
    return s;
}

struct str str_split(struct str *rest, char separator)
{
    const char *found = memchr(rest->ptr, separator, rest->len);
    struct str head = {rest->ptr, found ? (size_t)(found - rest->ptr) : rest->len};
    *rest = str_skip(*rest, head.len + 1);
    return head;
}

/* A double holds this many digits exactly, so one division rounds as strtod() does. */
#define EXACT_DIGITS 15

static double short_number(struct str s)
{
    int64_t digits = 0, scale = 1;
    size_t i = 0;
    for (; i < s.len && is_digit(s.ptr[i]); i++)
        digits = digits * 10 + (s.ptr[i] - '0');
    for (i++; i < s.len && is_digit(s.ptr[i]); i++, scale *= 10)
        digits = digits * 10 + (s.ptr[i] - '0');
    return (double)digits / (double)scale;
}

double str_number(struct str s)
{
    /* Only plain decimals: strtod alone would also take "inf", "nan" and "0x10". */
    size_t sign = str_starts(s, "-") || str_starts(s, "+");
    size_t len = sign;
    while (len < s.len && (is_digit(s.ptr[len]) || (len > sign && s.ptr[len] == '.')))
        len++;
    if (len == sign)
        return NAN;

    if (!sign && len <= EXACT_DIGITS)
        return short_number(str_take(s, len));
    char digits[32];
    STR_COPY(digits, str_take(s, len));
    return strtod(digits, NULL);
}

int str_int(struct str s, int otherwise)
{
    return int_or(str_number(s), otherwise);
}

int str_whole_number(struct str s)
{
    for (size_t i = 0; i < s.len; i++)
        if (!is_digit(s.ptr[i]))
            return -1;
    return str_int(s, -1);
}

uint64_t str_hex(struct str s)
{
    char digits[20];
    STR_COPY(digits, s);
    return strtoull(digits, NULL, 16);
}

void str_copy(char *to, size_t size, struct str from)
{
    ASSERT(size > 0);
    size_t len = MIN(from.len, size - 1);
    while (len > 0 && len < from.len && (from.ptr[len] & 0xC0) == 0x80)
        len--;
    memmove(to, from.ptr, len);
    to[len] = '\0';
}

int version_compare(const char *a, const char *b)
{
    struct str left = str_of(a);
    struct str right = str_of(b);
    while (left.len || right.len) {
        int x = str_int(str_split(&left, '.'), 0);
        int y = str_int(str_split(&right, '.'), 0);
        if (x != y)
            return x < y ? -1 : 1;
    }
    return 0;
}

struct str path_name(struct str path)
{
    const char *slash = memrchr(path.ptr, '/', path.len);
    return slash ? str_skip(path, (size_t)(slash - path.ptr) + 1) : path;
}
