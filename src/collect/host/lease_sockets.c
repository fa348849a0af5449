#include "collect/host/lease_sockets.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <zlib.h>

#include "base/clock.h"
#include "os/proc.h"
#include "os/sysroot.h"

#define LISTENING 0x10000 /* among the flags in /proc/net/unix */
#define MAX_WAITERS 4096

static const char *const kind_names[] = {"lease", "queue", "job"};

/* A simulated machine must not see the leases of the real one. */
static const char *prefix(struct arena *arena)
{
    const char *root = root_dir();
    return root[0] ? arena_printf(arena, "gpuwhy-%08lx",
                                  crc32(0, (const Bytef *)root, (uInt)strlen(root)))
                   : "gpuwhy";
}

/* Makes a socket, and binds or connects it. */
static int open_socket(bool binds, int type, const char *name)
{
    AUTO(arena_free) struct arena scratch = {0};
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s/%s", prefix(&scratch), name);
    size_t len = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || (binds ? bind : connect)(fd, (struct sockaddr *)&address, (socklen_t)len) == 0)
        return fd;
    int reason = errno;
    close(fd);
    errno = reason;
    return -1;
}

/* The last part distinguishes waiting inside a lease from waiting for that lease to end. */
int lease_socket_open(enum lease_socket_kind kind, const char *uuid, int pid, uint64_t value)
{
    char name[128];
    snprintf(name, sizeof name, "%s/%s/%d/%u/%" PRIu64 "/%d", kind_names[kind], uuid, pid,
             geteuid(), value, str_int(env_get(LEASE_VARIABLE), 0));
    return open_socket(true, SOCK_STREAM, name);
}

int lease_lock_take(const char *uuid, int outer_pid)
{
    char name[128];
    snprintf(name, sizeof name, "%s/%d", uuid, outer_pid);
    return open_socket(true, SOCK_DGRAM, outer_pid ? name : uuid);
}

void lease_socket_withdraw(int fd)
{
    listen(fd, 0);
}

bool lease_lock_is_taken(const char *uuid)
{
    AUTO(close_fd) int fd = open_socket(false, SOCK_DGRAM, uuid);
    return fd >= 0;
}

/* A run that was stopped with Ctrl-Z keeps its place in the queue, but does not block others. */
static bool is_stopped(int pid)
{
    char name[32];
    snprintf(name, sizeof name, "stopped-%d", pid);
    return capture_number(name, capture_mode() != CAPTURE_REPLAYING &&
                                    proc_read_real(pid).state == 'T') == 1;
}

struct lease_socket {
    struct str kind, uuid;
    struct lease_owner owner;
    double value;
    int outer_pid;
};

struct socket_list {
    LIST(struct lease_socket) sockets;
};

static void take_name(struct socket_list *list, struct str name, struct arena *arena)
{
    struct lease_socket *listed = LIST_NEW(arena, &list->sockets);
    listed->kind = str_split(&name, '/');
    listed->uuid = str_split(&name, '/');
    listed->owner.pid = str_int(str_split(&name, '/'), 0);
    listed->owner.uid = (unsigned)fmin(fmax(str_number(str_split(&name, '/')), 0), UINT_MAX);
    listed->value = fmin(fmax(str_number(str_split(&name, '/')), 0), 1e15);
    listed->outer_pid = str_int(name, 0);
}

static void read_names(struct buf *names, struct arena *arena)
{
    AUTO(buf_free) struct buf buf = {0};
    const char *start = arena_printf(arena, " @%s/", prefix(arena));
    for (struct str lines = file_read(&buf, "/proc/net/unix"); lines.len;) {
        struct str line = str_split(&lines, '\n');
        const char *name = memmem(line.ptr, line.len, start, strlen(start));
        struct str fields = line;
        for (int skipped = 0; name && skipped < 3; skipped++)
            str_split(&fields, ' ');
        if (name && !(str_hex(fields) & LISTENING)) {
            buf_add(names, str_skip(line, (size_t)(name - line.ptr) + strlen(start)));
            buf_putc(names, '\n');
        }
    }
}

/* Its text lives in `buf`. */
static struct socket_list list_sockets(struct buf *buf, struct arena *arena)
{
    struct socket_list list = {0};
    if (capture_mode() != CAPTURE_REPLAYING)
        read_names(buf, arena);
    capture_text("leases", buf);
    for (struct str names = buf_str(buf); names.len;)
        take_name(&list, str_split(&names, '\n'), arena);
    return list;
}

static bool is_on(const struct lease_socket *listed, enum lease_socket_kind kind,
                  const struct gpu *gpu, int own_pid)
{
    return str_is(listed->kind, kind_names[kind]) && listed->uuid.len &&
           str_is(listed->uuid, gpu->id.uuid) && listed->owner.pid > 0 &&
           listed->owner.pid != own_pid;
}

/* 1 for the run that started us, 2 for the one that started that, and so on; 0 for any other. */
static int nesting_depth(struct lease_owner owner)
{
    int depth = 1;
    for (struct str pids = env_get(LEASE_VARIABLE); pids.len && owner.uid == geteuid(); depth++)
        if (str_int(str_split(&pids, ','), 0) == owner.pid)
            return depth;
    return 0;
}

static void find_leases(const struct socket_list *list, struct gpu *gpu, int own_pid)
{
    gpu->lease = gpu->outer_lease = (struct lease_owner){0};
    gpu->leased_mib = 0;
    LIST_EACH(listed, list->sockets) {
        if (!is_on(listed, SOCKET_LEASE, gpu, own_pid))
            continue;
        int depth = nesting_depth(listed->owner);
        if (depth && (!gpu->outer_lease.pid || depth < nesting_depth(gpu->outer_lease)))
            gpu->outer_lease = listed->owner;
        if (depth)
            continue;
        gpu->lease = listed->owner;
        gpu->leased_mib += listed->value > 0 ? listed->value : INFINITY;
    }
}

static void find_queue(const struct socket_list *list, struct gpu *gpu, int own_pid,
                       uint64_t first_ms)
{
    gpu->queue = (struct lease_owner){0};
    LIST_EACH(listed, list->sockets) {
        uint64_t since_ms = (uint64_t)listed->value;
        bool is_ahead =
            since_ms < first_ms || (since_ms == first_ms && listed->owner.pid < own_pid);
        bool waits_for_our_lease =
            gpu->outer_lease.pid && listed->outer_pid != gpu->outer_lease.pid;
        if (is_on(listed, SOCKET_QUEUE, gpu, own_pid) && is_ahead && !waits_for_our_lease &&
            !is_stopped(listed->owner.pid)) {
            gpu->queue = listed->owner;
            first_ms = since_ms;
        }
    }
}

/* The script that starts us may have its own context on the GPU. */
static void mark_ancestors(struct gpu *gpu)
{
    for (int pid = getppid(); pid > 1 && pid != gpu->outer_lease.pid;
         pid = proc_read_real(pid).parent)
        for (size_t i = 0; i < gpu->holder_count; i++)
            gpu->holders[i].is_in_outer_lease |= gpu->holders[i].pid == pid;
}

static int compare_waiters(const void *a, const void *b)
{
    const struct waiter *first = *(struct waiter *const *)a, *second = *(struct waiter *const *)b;
    int order = compare_numbers(second->waited_s, first->waited_s);
    return order ? order : compare_numbers(first->pid, second->pid);
}

static void list_waiters(const struct socket_list *list, struct leased_jobs *jobs,
                         struct arena *arena)
{
    double now_s = capture_number("monotonic-time", clock_monotonic_s());
    LIST_EACH(listed, list->sockets) {
        if (!str_is(listed->kind, kind_names[SOCKET_QUEUE]) || listed->owner.pid <= 0 ||
            !listed->uuid.len || jobs->waiters.count == MAX_WAITERS)
            continue;
        struct waiter *waiter = LIST_NEW(arena, &jobs->waiters);
        *waiter = (struct waiter){.pid = listed->owner.pid,
                                  .uid = listed->owner.uid,
                                  .waited_s = fmax(now_s - listed->value / 1000, 0),
                                  .is_stopped = is_stopped(listed->owner.pid)};
        STR_COPY(waiter->gpu_uuid, listed->uuid);
    }
    LIST_SORT(jobs->waiters, compare_waiters);
}

static struct leased_jobs list_jobs(const struct socket_list *list, struct arena *arena)
{
    struct leased_jobs jobs = {0};
    LIST_EACH(listed, list->sockets)
        if (str_is(listed->kind, kind_names[SOCKET_JOB]))
            *LIST_NEW(arena, &jobs.list) = (struct leased_job){
                listed->owner.pid, (int)fmin(listed->value, INT_MAX), listed->owner.uid};
    return jobs;
}

struct leased_jobs leases_list_jobs(struct arena *arena)
{
    AUTO(buf_free) struct buf buf = {0};
    struct socket_list list = list_sockets(&buf, arena);
    return list_jobs(&list, arena);
}

struct leased_jobs leases_collect(struct evidence *evidence, int own_pid, uint64_t since_ms,
                                  struct arena *arena)
{
    AUTO(buf_free) struct buf buf = {0};
    struct socket_list list =
        evidence->gpus.count ? list_sockets(&buf, arena) : (struct socket_list){0};
    LIST_EACH(gpu, evidence->gpus) {
        find_leases(&list, gpu, own_pid);
        find_queue(&list, gpu, own_pid, since_ms);
        if (gpu->outer_lease.pid)
            mark_ancestors(gpu);
    }
    struct leased_jobs jobs = list_jobs(&list, arena);
    if (!own_pid) /* a process that waits calls this several times a second */
        list_waiters(&list, &jobs, arena);
    return jobs;
}
