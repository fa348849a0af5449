/* Run records: one small file of entries for each `gpuwhy run`, readable only by its user. */
#pragma once

#include "blackbox/box.h"
#include "blackbox/run_encoding.h"

#define RUNS_DIR "runs"         /* inside a black box's directory */
#define STACKS_SUFFIX ".stacks" /* after a run's file name; locked while the run is alive */

/* Returns a descriptor of RUNS_DIR, or -1. Creates it, and the box's directory, if needed. */
int runs_open_dir(const struct box_options *box, struct error *error);
/* The name of that run's file, which sorts by time. */
const char *run_file_name(const struct run *run, struct arena *arena);

/* Replaces the file atomically, and syncs it. */
int run_save(int dir_fd, const char *name, struct str encoded, struct error *error);
/* Creates and locks the run's file for stacks. Returns a descriptor, or -1. The run's files are not
 * pruned while the descriptor is open. */
int run_lock(int dir_fd, const char *name);
void run_unlock(int dir_fd, const char *name);
/* Keeps the newest few hundred runs of each outcome, and all that are alive, and removes the files
 * of the rest. It also masks the secrets in records from release 0.1. */
void runs_prune(const char *box_dir);

/* Appends the runs that can be read to `list`. */
void runs_load(const char *box_dir, struct arena *arena, struct run_list *list);
/* The same, for only those whose lock is held. It reads no other record. */
void runs_load_alive(const char *box_dir, struct arena *arena, struct run_list *list);
