#include "run/supervisor/disk_watch.h"

#include "os/paths.h"
#include "os/thread.h"

/* The one most likely to block is last. */
static const struct {
    enum resource_kind kind;
    enum disk_use use;
} disks[] = {{RESOURCE_SHARED_MEMORY, SPACE_SHARED_MEMORY},
             {RESOURCE_TEMPORARY_DISK, SPACE_TEMPORARY},
             {RESOURCE_WORK_DISK, SPACE_WORK}};

/* Static, because the thread works until the process ends. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t is_wanted = PTHREAD_COND_INITIALIZER;
static struct disk_space spaces[RESOURCE_COUNT]; /* a total of 0 is no news */

static void *work(void *unused)
{
    pthread_mutex_lock(&lock);
    for (;;) {
        ARRAY_EACH(disk, disks) {
            struct disk_space space = {0};
            pthread_mutex_unlock(&lock);
            path_measure_space(path_of_disk_use(disk->use), &space);
            pthread_mutex_lock(&lock);
            spaces[disk->kind] = space;
        }
        pthread_cond_wait(&is_wanted, &lock);
    }
    return unused;
}

void disk_watch_tick(double uptime_s, struct resource resources[RESOURCE_COUNT])
{
    static bool has_thread;
    has_thread = has_thread || thread_start(&(pthread_t){0}, work, NULL);

    pthread_mutex_lock(&lock);
    ARRAY_EACH(disk, disks) {
        struct disk_space *space = &spaces[disk->kind];
        if (space->total_mib > 0) {
            series_add(&resources[disk->kind].used_mib, uptime_s, space->used_mib);
            resources[disk->kind].total_mib = space->used_mib + space->free_mib;
        }
        space->total_mib = 0;
    }
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&is_wanted);
}
