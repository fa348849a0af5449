/* Any bytes as each file that the search for checkpoints reads. */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/fd.h"
#include "run/checkpoints/checkpoints.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* In RAM, since each truncation would wait for a disk. */
static char top[] = "/dev/shm/fuzz_checkpoint.XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_files(void)
{
    nftw(top, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

/* Each reader has a directory of its own, since a check ends at the first torn file. */
static int make_files(void)
{
    static const char *const dirs[] = {"checkpoint-1", "checkpoint-2", "sharded", "tag"};
    static const char *const links[] = {"checkpoint-1/trainer_state.json",
                                        "checkpoint-2/model.safetensors.index.json",
                                        "sharded/.metadata",
                                        "sharded/__0_0.distcp",
                                        "tag/mp_rank_00_model_states.pt",
                                        "latest"};
    if (!mkdtemp(top) || atexit(remove_files) != 0)
        abort();
    AUTO(close_fd) int dir = open(top, O_RDONLY | O_DIRECTORY);
    int fd = dir < 0 ? -1 : openat(dir, "last.ckpt", O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (fd < 0)
        abort();
    ARRAY_EACH(name, dirs)
        if (mkdirat(dir, *name, 0700) < 0)
            abort();
    ARRAY_EACH(name, links)
        if (linkat(dir, "last.ckpt", dir, *name, 0) < 0)
            abort();
    return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static int fd = -1;
    if (fd < 0)
        fd = make_files();
    if (ftruncate(fd, 0) < 0 || !fd_write(fd, (struct str){(const char *)data, size}))
        abort();
    AUTO(arena_free) struct arena arena = {0};
    struct checkpoint_list found = checkpoints_find(top, &arena);
    LIST_EACH(item, found.list)
        if ((item->state == CHECKPOINT_WHOLE) != (item->why == NULL))
            abort();
    return 0;
}
