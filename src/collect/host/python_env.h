/* Finds a Python environment on disk, and reads it without running it. For helpers only.
 * `chosen` is an interpreter or an environment's directory; NULL means the one on PATH. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

/* Paths are as the machine sees them: without the substitute root. */
struct python_scan {
    struct arena arena;
    struct buf file;
    const char *prefix;             /* NULL if no interpreter was found */
    const char *interpreter, *name; /* the second is as "python3.12" */
    LIST(const char) dirs;          /* in the order that Python searches them */
};

/* Fills a zeroed scan. Release it with python_scan_free(). */
void python_scan_start(struct python_scan *scan, const char *chosen);
void python_scan_free(struct python_scan *scan);

/* python_frameworks.c. Sends what the frameworks were built for, as facts. */
void python_send_frameworks(const char *chosen);
/* python_packages.c. Sends each installed package, and then the interpreter, as parts of a run's
 * setup. */
void python_send_packages(const char *chosen);
