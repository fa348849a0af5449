/* An allocator whose objects are all freed at once. A zeroed arena is ready for use. */
#pragma once

#include <stdlib.h>

#include "base/str.h"

struct arena {
    struct arena_block *newest;
};

/* All of these return memory that lives until arena_free(). New objects are zeroed. */
void *arena_alloc(struct arena *arena, size_t bytes) __attribute__((returns_nonnull));
const char *arena_copy(struct arena *arena, struct str text);
const char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
/* Copies `text` with every `from` replaced by `to`. */
const char *arena_replace(struct arena *arena, struct str text, const char *from, const char *to);
/* The same, but only where no letter or digit is beside it. */
const char *arena_replace_word(struct arena *arena, const char *text, const char *from,
                               const char *to);
void arena_free(struct arena *arena);

#define ARENA_NEW(arena, type) ((type *)arena_alloc(arena, sizeof(type)))

/* A growing, NULL-terminated list of pointers in an arena. The items themselves never move. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type **items; /* NOLINT(bugprone-macro-parentheses) */                                     \
        size_t count;                                                                              \
    }

#define LIST_APPEND(arena, list, item)                                                             \
    ((list)->items = arena_grow_list(arena, (list)->items, (list)->count),                         \
     (list)->items[(list)->count++] = (item))

/* Appends a zeroed item and returns it. */
#define LIST_NEW(arena, list) LIST_APPEND(arena, list, arena_alloc(arena, sizeof **(list)->items))

/* Declares `item` as a pointer to each item in turn. The body must not change the list. */
#define LIST_EACH(item, list)                                                                      \
    for (__typeof__(*(list).items) *item##_slot = (list).items, (item);                            \
         item##_slot && ((item) = *item##_slot); item##_slot++)

/* The first or the last `item` for which the condition holds, or NULL. */
#define LIST_FIND(item, list, condition)                                                           \
    ({                                                                                             \
        __typeof__(*(list).items) item##_found = NULL;                                             \
        LIST_EACH(item, list)                                                                      \
            if (condition) {                                                                       \
                item##_found = (item);                                                             \
                break;                                                                             \
            }                                                                                      \
        item##_found;                                                                              \
    })
#define LIST_FIND_LAST(item, list, condition)                                                      \
    ({                                                                                             \
        __typeof__(*(list).items) item##_found = NULL, (item);                                     \
        for (size_t item##_at = (list).count; !item##_found && item##_at-- > 0;) {                 \
            (item) = (list).items[item##_at];                                                      \
            item##_found = (condition) ? (item) : NULL;                                            \
        }                                                                                          \
        item##_found;                                                                              \
    })
#define LIST_ANY(item, list, condition) (LIST_FIND(item, list, condition) != NULL)

/* Keeps the items for which the condition holds, in their order. */
#define LIST_KEEP(item, list, condition)                                                           \
    do {                                                                                           \
        size_t item##_kept = 0;                                                                    \
        LIST_EACH(item, list)                                                                      \
            if (condition)                                                                         \
                (list).items[item##_kept++] = (item);                                              \
        LIST_TRUNCATE(list, item##_kept);                                                          \
    } while (0)

/* Keeps at most the first `kept` items. */
#define LIST_TRUNCATE(list, kept)                                                                  \
    while ((list).count > (size_t)(kept))                                                          \
    (list).items[--(list).count] = NULL

/* Moves the item at `index` to the front. The others keep their order. */
#define LIST_MOVE_TO_FRONT(list, index) arena_rotate_list((list).items, index)

/* `compare` is as for qsort(), so it gets pointers to the items' pointers. */
#define LIST_SORT(list, compare)                                                                   \
    ((list).count ? qsort((list).items, (list).count, sizeof *(list).items, compare) : (void)0)

void *arena_grow_list(struct arena *arena, void *items, size_t count);
void arena_rotate_list(void *items, size_t last);
