/* Checks the structure of one torch.save, safetensors or JSON file. */
#pragma once

#include <jansson.h>

#include "run/checkpoints/checkpoints.h"

struct file_check {
    enum checkpoint_state state;
    const char *problem; /* static words that follow the file's name, such as "is cut short" */
    /* What a trainer wrote in a torch.save file. A number that is absent is NAN. */
    double step, data_parallel_ranks;
    bool is_lightning, has_lightning_optimizer;
};

bool has_checkpoint_suffix(struct str name);

/* It compares some of a torch.save file's tensors with their checksums. It reads at most `*budget`
 * bytes for that, and subtracts them. */
struct file_check check_tensor_file(const char *path, uint64_t *budget);

/* If it is whole, sets `*object` to a new reference. Its numbers are all reals, and those that
 * Python writes as NaN or Infinity are 0. */
struct file_check check_json_file(const char *path, json_t **object);
