#include "os/file_server.h"

#include <sys/vfs.h>
#include <unistd.h>

#include "base/arena.h"
#include "os/paths.h"
#include "os/thread.h"

#define TIMEOUT_S 5

/* A thread is enough: unlike a call to a GPU's driver, this one ends when the process does. */
struct query {
    pthread_t thread;
    pid_t pid; /* that has the thread: a fork inherits the query, and must ask again */
    struct query *next;
    char path[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct query *unanswered;

bool is_on_file_server(const char *path)
{
    /* NFS, SMB, SMB2, Ceph, Lustre, GPFS, BeeGFS, AFS, and FUSE as for sshfs. */
    static const uint32_t types[] = {0x6969,     0xFF534D42, 0xFE534D42, 0x00C36400, 0x0BD00BD0,
                                     0x47504653, 0x19830326, 0x5346414F, 0x65735546};
    AUTO(arena_free) struct arena scratch = {0};
    struct statfs system = {0};
    for (const char *rest = path; rest[0] && statfs(rest, &system) < 0;)
        rest = path_parent(&scratch, rest);
    ARRAY_EACH(type, types)
        if ((uint32_t)system.f_type == *type)
            return true;
    return false;
}

/* Unlike stat(), statfs() is never answered from a cache. */
static void *ask(void *path)
{
    is_on_file_server(path);
    return NULL;
}

static bool responds(const char *path)
{
    struct query **slot = &unanswered;
    while (*slot && strcmp((*slot)->path, path) != 0)
        slot = &(*slot)->next;
    bool is_new = !*slot;
    if (is_new) {
        *slot = must_calloc(sizeof **slot + strlen(path) + 1);
        memcpy((*slot)->path, path, strlen(path) + 1);
    }
    struct query *query = *slot;
    bool is_asked = query->pid == getpid() || thread_start(&query->thread, ask, query->path);
    query->pid = getpid();
    if (is_asked && !thread_join_within(query->thread, is_new ? TIMEOUT_S : 0))
        return false;
    *slot = query->next;
    free(query);
    return true;
}

int file_server_check(const char *path, struct error *error)
{
    pthread_mutex_lock(&lock);
    bool is_responding = responds(path);
    pthread_mutex_unlock(&lock);
    if (is_responding)
        return 0;
    return fail(error, "%s: its disk or file server is not responding", path);
}
