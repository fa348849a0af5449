/* The few macros that every file uses, and allocation that cannot fail. */
#pragma once

#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/assertion.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* The one way to clean up: `release(&variable)` runs when the variable leaves its scope. */
#define AUTO(release) __attribute__((cleanup(release)))

#define ARRAY_EACH(item, array)                                                                    \
    for (__typeof__ (&(array)[0])(item) = (array); (item) < (array) + COUNT_OF(array); (item)++)

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* For sorting: -1, 0 or 1. NAN compares equal to everything. */
static inline int compare_numbers(double a, double b)
{
    return (a > b) - (a < b);
}

/* All our memory is bounded and small, so running out of it ends the program, with status 2. */
_Noreturn void out_of_memory(void);
void *must_calloc(size_t bytes) __attribute__((returns_nonnull));
void *must_realloc(void *memory, size_t bytes) __attribute__((returns_nonnull));
char *must_format(const char *format, va_list args) __attribute__((returns_nonnull));

/* For AUTO. They accept NULL and -1. */
void free_pointer(void *pointer_to_pointer);
void close_fd(const int *fd);

/* A plain cast is undefined for NAN, and for a number that does not fit. */
static inline int int_or(double number, int otherwise)
{
    return number >= -INT_MAX && number <= INT_MAX ? (int)number : otherwise;
}
