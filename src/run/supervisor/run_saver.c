#include "run/supervisor/run_saver.h"

#include "base/clock.h"
#include "blackbox/run_records.h"
#include "os/thread.h"

struct run_saver {
    int runs_fd;
    const char *name;
    pthread_mutex_t lock; /* over all below */
    pthread_cond_t is_wanted;
    struct buf record;
    bool is_saving;
    struct error failure; /* of the last save; empty if that worked */
};

static void *work(void *context)
{
    struct run_saver *saver = context;
    for (struct error failure = {0};;) {
        pthread_mutex_lock(&saver->lock);
        saver->failure = failure;
        saver->is_saving = false;
        while (!saver->record.len)
            pthread_cond_wait(&saver->is_wanted, &saver->lock);
        AUTO(buf_free) struct buf record = saver->record;
        saver->record = (struct buf){0};
        saver->is_saving = true;
        pthread_mutex_unlock(&saver->lock);

        failure.text[0] = '\0';
        run_save(saver->runs_fd, saver->name, buf_str(&record), &failure);
    }
    return NULL;
}

struct run_saver *run_saver_start(int runs_fd, const char *name)
{
    static struct run_saver saver; /* it works until the process ends */
    saver = (struct run_saver){runs_fd, name, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    pthread_t thread;
    return runs_fd >= 0 && thread_start(&thread, work, &saver) ? &saver : NULL;
}

void run_saver_save(struct run_saver *saver, const struct run *run)
{
    if (!saver)
        return;
    pthread_mutex_lock(&saver->lock);
    saver->record.len = 0;
    run_encode(run, &saver->record);
    pthread_mutex_unlock(&saver->lock);
    pthread_cond_signal(&saver->is_wanted);
}

int run_saver_flush(struct run_saver *saver, double timeout_s, struct error *error)
{
    for (double deadline_s = clock_deadline_s(timeout_s);
         saver && clock_monotonic_s() < deadline_s;) {
        pthread_mutex_lock(&saver->lock);
        bool is_done = !saver->record.len && !saver->is_saving;
        *error = saver->failure;
        pthread_mutex_unlock(&saver->lock);
        if (is_done)
            return error->text[0] ? -1 : 0;
        clock_sleep(0.001);
    }
    return 0;
}
