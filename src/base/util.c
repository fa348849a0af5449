#include "base/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void out_of_memory(void)
{
    fputs("gpuwhy: out of memory\n", stderr);
    _exit(2);
}

void *must_calloc(size_t bytes)
{
    void *memory = calloc(1, MAX(bytes, 1));
    if (!memory)
        out_of_memory();
    return memory;
}

void *must_realloc(void *memory, size_t bytes)
{
    void *moved = realloc(memory, MAX(bytes, 1));
    if (!moved)
        out_of_memory();
    return moved;
}

char *must_format(const char *format, va_list args)
{
    char *text;
    if (vasprintf(&text, format, args) < 0)
        out_of_memory();
    return text;
}

void free_pointer(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}

void close_fd(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}
