#include "lease/lease.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/clock.h"
#include "collect/host/lease_sockets.h"
#include "diagnose/diagnose.h"

#define POLL_S 0.2
#define BUSY_RECHECK_S 2.0
#define IDLE_RECHECK_S 30.0
/* Jobs that are ahead in the queue need a moment to take the GPUs that became free. */
#define QUEUE_GRACE_S 3.0
#define MIN_SUGGESTED_SHARE_MIB 1024.0

/* The state of one lease_acquire(). */
struct acquisition {
    const struct lease_options *options;
    struct evidence evidence;
    struct report report;
    double checked_s;
    uint64_t since_ms;
    struct lease queue_places; /* one for each GPU that it waits for */
};

int lease_add(struct lease *lease, const struct gpu *gpu, int owner, double share_mib,
              struct error *error)
{
    ASSERT(lease->count < EVIDENCE_MAX_GPUS);
    const struct gpu_id *id = &gpu->id;
    int lock_fd = lease_lock_take(id->uuid, gpu->outer_lease.pid);
    bool may_lease = lock_fd >= 0 || (errno == EADDRINUSE && share_mib > 0);
    int socket_fd =
        may_lease ? lease_socket_open(SOCKET_LEASE, id->uuid, owner, (uint64_t)ceil(share_mib))
                  : -1;
    if (socket_fd < 0) {
        bool is_taken = errno == EADDRINUSE;
        fail_errno(error, "cannot take a lease");
        close_fd(&lock_fd);
        return is_taken ? LEASE_BUSY : -1;
    }
    lease->gpus[lease->count++] = (__typeof__(lease->gpus[0])){*id, socket_fd, lock_fd};
    return 0;
}

void lease_end(struct lease *lease)
{
    while (lease->count) {
        lease->count--;
        lease_socket_withdraw(lease->gpus[lease->count].socket_fd);
        close_fd(&lease->gpus[lease->count].socket_fd);
        close_fd(&lease->gpus[lease->count].lock_fd);
    }
}

static void acquisition_free(struct acquisition *state)
{
    lease_end(&state->queue_places);
    report_free(&state->report);
    evidence_free(&state->evidence);
}

static void check_machine(struct acquisition *state)
{
    report_free(&state->report);
    evidence_free(&state->evidence);
    collect_machine(&state->options->collect, &state->evidence);
    diagnose(&state->evidence, &state->report);
    state->checked_s = clock_monotonic_s();
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
}

static struct pick pick_now(struct acquisition *state, struct arena *arena)
{
    leases_collect(&state->evidence, state->options->owner, state->since_ms, arena);
    return choose_gpus(&state->evidence, &state->report, &state->options->request, arena);
}

/* It opens the lease first and lists the other leases afterwards. So if two jobs try the same GPU,
 * at least one sees the other. Fails with LEASE_BUSY if another job was first. */
static int try_lease(struct acquisition *state, const struct gpu_list *chosen, struct lease *lease,
                     struct error *error)
{
    const struct lease_options *options = state->options;
    AUTO(arena_free) struct arena scratch = {0};
    AUTO(buf_free) struct buf names = {0};
    for (size_t i = 0; i < chosen->count; i++) {
        const struct gpu_id *id = &chosen->gpus[i]->id;
        int result =
            lease_add(lease, chosen->gpus[i], options->owner, options->request.min_free_mib, error);
        if (result < 0)
            return result;
        buf_printf(&names, "%s,", id->uuid);
    }

    lease->variables = lease_variables_for(&state->evidence, chosen);
    struct gpu_request same_gpus = {0, arena_copy(&scratch, buf_str(&names)),
                                    options->request.min_free_mib, options->request.allows_faulty};
    leases_collect(&state->evidence, options->owner, 0, &scratch);
    struct pick pick = choose_gpus(&state->evidence, &state->report, &same_gpus, &scratch);
    return pick.availability == AVAILABLE_NOW ? 0 : LEASE_BUSY;
}

static void join_queue(struct acquisition *state, const struct gpu_list *eligible)
{
    struct lease *queue_places = &state->queue_places;
    for (size_t i = 0; i < eligible->count; i++) {
        const struct gpu_id *id = &eligible->gpus[i]->id;
        int fd = lease_socket_open(SOCKET_QUEUE, id->uuid, state->options->owner, state->since_ms);
        if (fd >= 0 && queue_places->count < EVIDENCE_MAX_GPUS)
            queue_places->gpus[queue_places->count++] =
                (__typeof__(queue_places->gpus[0])){*id, fd, -1};
        else
            close_fd(&fd);
    }
}

/* With jitter, so that two jobs that collided do not retry at the same time. */
static void back_off(double seconds)
{
    double now_s = clock_monotonic_s();
    clock_sleep_until(now_s + seconds * (0.5 + fmod(now_s * 1e6 + getpid(), 1000) / 1000));
}

/* How old the last check of the machine may be. A GPU is leased only right after one. */
static double max_check_age_s(enum availability availability, bool is_fresh)
{
    if (availability == AVAILABLE_NOW)
        return is_fresh ? BUSY_RECHECK_S : 0;
    return availability == AVAILABLE_AFTER_JOBS ? BUSY_RECHECK_S : IDLE_RECHECK_S;
}

static const char *suggest_flags(const struct acquisition *state, struct arena *arena)
{
    const struct gpu_request *request = &state->options->request;
    double mib =
        request->min_free_mib > 0 ? 0 : shareable_mib(&state->evidence, &state->report, request);
    const char *sharing = arena_printf(arena, ", or --min-free SIZE to share (up to %.0fG is free)",
                                       floor(mib / 1024));
    return arena_printf(arena, "; add --wait to wait for them%s",
                        mib >= MIN_SUGGESTED_SHARE_MIB ? sharing : "");
}

int lease_acquire(struct lease *lease, const struct lease_options *options, struct error *error)
{
    AUTO(acquisition_free)
    struct acquisition state = {.options = options,
                                .since_ms = (uint64_t)(clock_monotonic_s() * 1000)};
    check_machine(&state);
    double give_up_s = options->waits ? INFINITY : state.checked_s + QUEUE_GRACE_S;
    lease->count = 0;

    for (bool is_fresh = true, is_first = true;; is_first = false) {
        AUTO(arena_free) struct arena scratch = {0};
        struct pick pick = pick_now(&state, &scratch);
        if (is_first && options->on_first_check)
            options->on_first_check(options->context, &state.evidence, &state.report,
                                    pick.chosen.count ? &pick.chosen : &pick.eligible);

        if (pick.availability == AVAILABLE_NOW && is_fresh) {
            int result = try_lease(&state, &pick.chosen, lease, error);
            if (result == 0)
                return 0;
            lease_end(lease);
            if (result != LEASE_BUSY)
                return -1;
            pick.obstacle = "another job has just taken the GPU";
        }
        bool may_wait = pick.availability == AVAILABLE_NOW ||
                        pick.availability == AVAILABLE_AFTER_QUEUE ||
                        (options->waits && pick.availability != AVAILABLE_NEVER);
        if (pick.obstacle && (!may_wait || clock_monotonic_s() > give_up_s)) {
            bool is_busy = pick.availability != AVAILABLE_NEVER;
            const char *hint =
                is_busy && options->suggests_flags ? suggest_flags(&state, &scratch) : "";
            struct str obstacle =
                str_take(str_of(pick.obstacle), sizeof error->text - strlen(hint) - 1);
            fail(error, "%.*s%s", STR_ARG(obstacle), hint);
            return is_busy ? LEASE_BUSY : -1;
        }
        if (options->waits)
            join_queue(&state, &pick.eligible);
        if (options->waits && options->on_waiting && pick.availability != AVAILABLE_NOW)
            options->on_waiting(options->context, pick.obstacle);

        /* Leases are cheap to list, so the driver is queried only when they leave a GPU free. */
        bool is_due =
            clock_monotonic_s() - state.checked_s > max_check_age_s(pick.availability, is_fresh);
        if (is_due)
            check_machine(&state);
        else
            back_off(pick.availability == AVAILABLE_NOW ? POLL_S / 10 : POLL_S);
        is_fresh = is_due || (is_fresh && pick.availability == AVAILABLE_NOW);
    }
}
