/* Finds the logs in a directory. Archives use the same rules and limits. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#define LOGS_MAX_DEPTH 32
#define LOGS_TOO_DEEP "it is more than 32 directories deep"

struct log_file {
    const char *path;
    const char *problem; /* why it cannot be read, or NULL */
};

/* A zeroed list is empty. Its arena owns everything in it. */
struct log_list {
    struct arena arena;
    LIST(struct log_file) files;
    uint64_t total_bytes;
    size_t skipped; /* source code, data, and empty, hidden and special files */
};

/* Fills an empty list with the files below `path`, sorted by name. Links are followed, but a file
 * is listed once. Fails, and leaves the list empty, if the directory has too many files. */
int logs_find(struct log_list *list, const char *path, struct error *error);
void log_list_free(struct log_list *list);

/* Whether a file or directory with this name is hidden, source code or data. */
bool logs_skip_name(struct str name);
/* Fails if there are too many logs, or too many entries including the skipped ones. */
int logs_check_count(size_t logs, size_t entries, struct error *error);
