/* For LD_PRELOAD: a file server that is gone. Opening or examining a path under $LOST_DIR blocks.
 * A path under $NFS_DIR works, and seems to be on NFS. */
#include <dlfcn.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef int open_fn(const char *path, int flags, ...);
typedef int examine_fn(const char *path, void *result);

static void *once_it_answers(const char *function, const char *path)
{
    const char *lost = getenv("LOST_DIR");
    while (lost && strncmp(path, lost, strlen(lost)) == 0)
        pause();
    return dlsym(RTLD_NEXT, function);
}

int open64(const char *path, int flags, unsigned mode);
int stat64(const char *path, void *result);
int statfs64(const char *path, void *result);
int statvfs64(const char *path, void *result);

int open64(const char *path, int flags, unsigned mode)
{
    return ((open_fn *)once_it_answers("open64", path))(path, flags, mode);
}

int stat64(const char *path, void *result)
{
    return ((examine_fn *)once_it_answers("stat64", path))(path, result);
}

int statfs64(const char *path, void *result)
{
    int status = ((examine_fn *)once_it_answers("statfs64", path))(path, result);
    const char *nfs = getenv("NFS_DIR");
    if (status == 0 && nfs && strncmp(path, nfs, strlen(nfs)) == 0)
        *(long *)result = NFS_SUPER_MAGIC; /* f_type comes first */
    return status;
}

int statvfs64(const char *path, void *result)
{
    return ((examine_fn *)once_it_answers("statvfs64", path))(path, result);
}
