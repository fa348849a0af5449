#include "base/arena.h"

#include <stdalign.h>

#include "base/buf.h"

/* The first block is small: most arenas are short-lived, and every block must be zeroed. */
#define FIRST_BLOCK_BYTES KIB
#define BLOCK_BYTES (32 * KIB)

struct arena_block {
    struct arena_block *older;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

void *arena_alloc(struct arena *arena, size_t bytes)
{
    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    struct arena_block *block = arena->newest;
    if (!block || block->size - block->used < bytes) {
        size_t size = MAX(bytes, block ? BLOCK_BYTES : FIRST_BLOCK_BYTES);
        block = must_calloc(sizeof *block + size);
        block->size = size;
        block->older = arena->newest;
        arena->newest = block;
    }
    block->used += bytes;
    ASSERT(block->used <= block->size);
    return block->bytes + block->used - bytes;
}

const char *arena_copy(struct arena *arena, struct str text)
{
    return memcpy(arena_alloc(arena, text.len + 1), text.ptr, text.len);
}

const char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(free_pointer) char *text = must_format(format, args);
    va_end(args);
    return arena_copy(arena, str_of(text));
}

const char *arena_replace(struct arena *arena, struct str text, const char *from, const char *to)
{
    ASSERT(from[0] != '\0');
    AUTO(buf_free) struct buf out = {0};
    for (const char *found; (found = memmem(text.ptr, text.len, from, strlen(from)));) {
        size_t start = (size_t)(found - text.ptr);
        buf_add(&out, str_take(text, start));
        buf_puts(&out, to);
        text = str_skip(text, start + strlen(from));
    }
    buf_add(&out, text);
    return arena_copy(arena, buf_str(&out));
}

const char *arena_replace_word(struct arena *arena, const char *text, const char *from,
                               const char *to)
{
    AUTO(buf_free) struct buf out = {0};
    size_t len = strlen(from);
    ASSERT(len > 0);
    for (const char *c = text; *c;) {
        bool is_here =
            (c == text || !is_alnum(c[-1])) && strncmp(c, from, len) == 0 && !is_alnum(c[len]);
        buf_add(&out, is_here ? str_of(to) : (struct str){c, 1});
        c += is_here ? len : 1;
    }
    return arena_copy(arena, buf_str(&out));
}

void arena_free(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
}

void arena_rotate_list(void *items, size_t last)
{
    void *moved;
    memcpy(&moved, (char *)items + last * sizeof moved, sizeof moved);
    memmove((char *)items + sizeof moved, items, last * sizeof moved);
    memcpy(items, &moved, sizeof moved);
}

void *arena_grow_list(struct arena *arena, void *items, size_t count)
{
    /* With its terminator, a list is full whenever count + 1 is a power of two. */
    if (count & (count + 1))
        return items;
    void *grown = arena_alloc(arena, 2 * (count + 1) * sizeof(void *));
    return count ? memcpy(grown, items, count * sizeof(void *)) : grown;
}
