/* `gpuwhy inspect`: watches running jobs for some seconds. */
#pragma once

#include "base/error.h"
#include "model/report.h"

#define INSPECT_MAX_JOBS 16

struct inspect_options {
    int pid; /* or 0 for the user's jobs on a GPU or under `gpuwhy run` */
    double duration_s, timeout_s;
    const char *py_spy; /* a path; or NULL to search PATH */
    /* Called each second. */
    void (*on_progress)(void *context, size_t job_count, double left_s);
    void *context;
};

struct inspector;

/* Fills an empty report, which the result must outlive. Returns NULL on failure. */
struct inspector *inspect(const struct inspect_options *options, struct report *report,
                          struct error *error);
void inspector_free(struct inspector **inspector);
