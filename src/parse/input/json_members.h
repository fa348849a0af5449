/* Reads JSON from outside, in which anything may be missing or of another type. */
#pragma once

#include <jansson.h>
#include <math.h>

#include "base/str.h"

/* Empty unless it is a string. It points into `value`, and is followed by a NUL. */
static inline struct str value_text(const json_t *value)
{
    return json_is_string(value) ? (struct str){json_string_value(value), json_string_length(value)}
                                 : STR_EMPTY;
}

static inline struct str member_text(const json_t *object, const char *key)
{
    return value_text(json_object_get(object, key));
}

/* NAN unless it is a number. */
static inline double member_number(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static inline bool member_is_true(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}
