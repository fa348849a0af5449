/* The flags that `run` and `rerun` share, and their way back to text. */
#pragma once

#include "cli/flags.h"
#include "run/supervisor/supervisor.h"

/* The flags store into it. Its `hang_after_s` is NAN until one is given. */
extern struct supervisor_options run_flags;

extern const struct choice run_formats[];

/* For --debug. */
int run_flags_store_probes(const char *text, struct error *error);
const char *run_flags_for_probes(unsigned probes, struct arena *arena);
/* For --checkpoint-signal. */
int run_flags_store_signal(const char *text, struct error *error);

/* Those that were given and that a repeat of the run needs, except --debug; up to a NULL. */
const char *const *run_flags_list(const struct settings *settings, struct arena *arena);
