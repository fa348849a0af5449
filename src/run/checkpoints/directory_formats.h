/* Recognises and checks the checkpoints that are directories. */
#pragma once

#include "run/checkpoints/checkpoints.h"
#include "run/checkpoints/listing.h"

enum directory_format {
    DIRECTORY_NONE,
    DIRECTORY_TRANSFORMERS,
    DIRECTORY_DEEPSPEED, /* the directory of one tag */
    DIRECTORY_DISTRIBUTED,
};

/* It goes by names alone. The listing's path must not end in a slash. */
enum directory_format directory_format_of(const struct listing *listing);

/* `checkpoint` comes with the directory's path and time, and the step in its name. This sets its
 * state, and corrects the others from the files. New text lives in `arena`. `budget` is as for
 * check_tensor_file(). */
void check_directory(enum directory_format format, struct checkpoint *checkpoint, uint64_t *budget,
                     struct arena *arena);

/* The number after "step", "iter" or "checkpoint-" in the last part of a path, or NAN. */
double step_in_name(const char *path);
