/* Faults that a later check cannot see again: a GPU that gave wrong results, and one that is no
 * longer on the bus at all. They are saved in the default black box directory, whatever --dir is,
 * so that every command finds them. Root's apply to all users, and a user's only to that user. */
#pragma once

#include "base/error.h"
#include "model/evidence.h"

/* Saves the GPUs that gave wrong results in that stage, except in copies between GPUs. A failure
 * to save is listed in the evidence as not checked. */
void saved_faults_add_wrong_results(const struct stage *stage, struct evidence *evidence);

/* As root: saves the list of GPUs, unless the saved list is longer. */
void saved_faults_keep_gpus(const struct evidence *evidence);

/* Deletes both, and returns how many GPUs had given wrong results, or -1. */
int saved_faults_clear(struct error *error);

/* Root's files are read directly. The user's can block, so a helper sends their lines. */
void saved_faults_collect(struct evidence *evidence);
void saved_faults_serve(void);
void saved_faults_take(struct evidence *evidence, struct str line, bool is_from_root);
