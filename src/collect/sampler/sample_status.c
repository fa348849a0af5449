/* Decides whether the driver responds, for each GPU and as a whole, and finds the GPUs on the bus
 * that it failed to identify or does not list. */
#include "base/clock.h"
#include "collect/backends/backend_table.h"
#include "collect/host/pci_bus.h"
#include "collect/host/stuck_helpers.h"
#include "collect/sampler/sampler_internal.h"
#include "os/proc.h"

#define HUNG_AFTER_S 2.0

static bool is_starting(const struct sampler *sampler, size_t number)
{
    const struct helper_thread *thread = &sampler->driver.helper.threads[number];
    return number ? !sampler->gpus[number]->is_open : thread->step[0] || thread->since_s == 0;
}

/* How long one call may take before it counts as hung. On demand, that is half of the whole wait:
 * a driver that used the time for many calls is slow, and not hung. */
static double call_limit_s(const struct sampler *sampler, size_t number)
{
    if (sampler->on_demand)
        return (sampler->monotonic_s - sampler->driver.started_s) / 2;
    if (is_starting(sampler, number))
        return sampler->options.timeout_s;
    return fmin(sampler->options.timeout_s, HUNG_AFTER_S);
}

/* For a thread that has not failed, crashed or hung. */
static enum driver_state progress_of(const struct sampler *sampler, size_t number)
{
    const struct helper *helper = &sampler->driver.helper;
    const struct helper_thread *thread = &helper->threads[number];
    if (!sampler->on_demand)
        return is_starting(sampler, number) ? DRIVER_NOT_ASKED : DRIVER_OK;
    if (helper->has_finished || (!thread->step[0] && thread->since_s > 0))
        return DRIVER_OK;
    return helper->has_gone ? DRIVER_NOT_ASKED : DRIVER_SLOW;
}

static struct driver_status status_without_helper(const struct sampler *sampler, size_t number)
{
    struct process earlier = {.pid = sampler->driver.helper.unreaped_pid};
    if (number || !earlier.pid || !stuck_helpers_is_stuck(earlier.pid))
        return (struct driver_status){.kind = DRIVER_NOT_ASKED};
    proc_add_stat(&earlier);
    return (struct driver_status){.kind = DRIVER_STILL_HUNG,
                                  .took_s = proc_age_s(&earlier, sampler->now.uptime_s)};
}

/* Thread 0 stands for the driver as a whole. DRIVER_NOT_ASKED means that there is no result yet. */
static struct driver_status status_of_thread(const struct sampler *sampler, size_t number)
{
    const struct helper *helper = &sampler->driver.helper;
    const struct helper_thread *thread = &helper->threads[number];
    struct driver_status status = number ? sampler->gpus[number]->error : sampler->error;
    if (!helper->pid)
        return status_without_helper(sampler, number);
    if (status.kind != DRIVER_NOT_ASKED)
        return status;

    double in_call_s = sampler->monotonic_s - thread->since_s;
    if (thread->crash_signal || (!number && helper->has_gone && !helper->has_finished)) {
        status.kind = DRIVER_CRASHED;
        STR_COPY(status.error,
                 str_of(thread->crash_signal ? strsignal(thread->crash_signal) : "it exited"));
    } else if (thread->step[0] && !helper->has_gone && in_call_s > call_limit_s(sampler, number)) {
        status.kind = DRIVER_HUNG;
        status.took_s = in_call_s;
    } else {
        status.kind = progress_of(sampler, number);
    }

    if (status.kind >= DRIVER_SLOW) {
        STR_COPY(status.call, str_of(thread->step));
        status.since_s = sampler_uptime_of(sampler, thread->since_s);
    }
    if (status.kind == DRIVER_SLOW) {
        status.took_s = sampler->monotonic_s - sampler->driver.started_s;
    } else if (status.kind == DRIVER_OK && sampler->on_demand) {
        /* In real time: a fast clock must not make a healthy driver look slow. */
        status.took_s = fmax(thread->since_s - sampler->driver.started_s, 0) / clock_speed();
        STR_COPY(status.call, str_of(helper->slowest_step));
    }
    return status;
}

static void send_status(struct sampler *sampler, double source, const struct driver_status *status)
{
    /* The module's version distinguishes a missing library from a missing module. */
    AUTO(buf_free) struct buf module = {0};
    if (source == SOURCE_HOST && !sampler->on_demand)
        root_read_at_once(&module, "/sys/module/%s/version",
                          gpu_vendors[backend_chosen()->vendor].kernel_driver);
    SINK_SEND(sampler->sink, sampler->now, driver_status_entry, .source = source,
              .state = (int)status->kind, .driver_error = (int)status->driver_error,
              .call = str_of(status->call), .message = str_of(status->error),
              .since_s = status->since_s, .module_version = str_trim(buf_str(&module)),
              .took_s = status->took_s, .vendor = (int)backend_chosen()->vendor);
}

/* While a new helper is starting, the previous helper's result remains valid. */
static void update_status(struct sampler *sampler, size_t thread, double source,
                          struct driver_status *sent)
{
    struct driver_status status = {.kind = DRIVER_NOT_ASKED};
    if (!sampler->is_paused)
        status = status_of_thread(sampler, thread);
    bool has_result = status.kind != DRIVER_NOT_ASKED || sampler->is_paused;
    bool has_changed = status.kind != sent->kind || status.driver_error != sent->driver_error ||
                       strcmp(status.call, sent->call) != 0;
    if (has_result && (has_changed || sampler->on_demand))
        *sent = status;
    if ((has_result && has_changed) || sampler->is_repeating)
        send_status(sampler, source, sent);
}

static bool is_tracked(const struct sampler *sampler, const struct gpu *gpu)
{
    for (size_t thread = 1; thread <= sampler->gpu_count; thread++)
        if (sampler->gpus[thread]->id.pci.known &&
            pci_same_slot(sampler->gpus[thread]->id.pci, gpu->id.pci))
            return true;
    return false;
}

static bool has_its_driver(const struct gpu *gpu)
{
    return strcmp(gpu->kernel_driver, gpu_vendors[backend_chosen()->vendor].kernel_driver) == 0;
}

static bool is_lost(const struct evidence *bus, const struct gpu *gpu)
{
    return LIST_ANY(event, bus->events[SIG_XID_79].events, gpu_id_same(&event->gpu, &gpu->id)) ||
           gpu_get(gpu, GPU_LOST) == 1;
}

/* A faulty GPU may not report its address. It is then known twice: to the driver by its index, and
 * to the bus by its address. The two are matched by elimination. Returns the thread of the first
 * GPU for which that is impossible, or 0. */
static size_t find_addresses(struct sampler *sampler, const struct evidence *bus)
{
    struct gpu_list untracked = {0}, lost = {0};
    LIST_EACH(gpu, bus->gpus) {
        if (!has_its_driver(gpu) || is_tracked(sampler, gpu))
            continue;
        untracked.gpus[untracked.count++] = gpu;
        if (is_lost(bus, gpu))
            lost.gpus[lost.count++] = gpu;
    }
    size_t threads[HELPER_MAX_THREADS] = {0};
    size_t count = 0;
    for (size_t thread = 1; thread <= sampler->gpu_count; thread++)
        if (!sampler->gpus[thread]->id.pci.known)
            threads[count++] = thread;

    const struct gpu_list *matches = count == untracked.count ? &untracked : &lost;
    bool is_ambiguous = count != matches->count && count < untracked.count && !sampler->hides_gpus;
    for (size_t i = 0; i < count; i++) {
        sampler->gpus[threads[i]]->is_ambiguous = is_ambiguous;
        if (count == matches->count)
            sampler->gpus[threads[i]]->id.pci = matches->gpus[i]->id.pci;
    }
    return is_ambiguous ? threads[0] : 0;
}

static void match_bus(struct sampler *sampler, const struct evidence *bus)
{
    static const struct driver_status unlisted = {.kind = DRIVER_NOT_ASKED};
    static const struct driver_status lost = {.kind = DRIVER_FAILED,
                                              .driver_error = DRIVER_ERROR_LOST,
                                              .call = "reading its configuration space"};
    size_t ambiguous = find_addresses(sampler, bus);
    struct driver_status shared = status_of_thread(sampler, ambiguous);
    /* On demand, the evidence already has the GPUs on the bus. */
    bool sends_unlisted = !sampler->on_demand && !sampler->hides_gpus &&
                          sampler->driver_gpu_count <= EVIDENCE_MAX_GPUS;
    LIST_EACH(gpu, bus->gpus) {
        if (is_tracked(sampler, gpu))
            continue;
        if (ambiguous && has_its_driver(gpu)) /* it failed to identify each */
            send_status(sampler, source_of_gpu(&gpu->id), &shared);
        else if (sends_unlisted && backend_chosen()->is_for_jobs(gpu->kernel_driver))
            send_status(sampler, source_of_gpu(&gpu->id),
                        gpu_get(gpu, GPU_LOST) == 1 ? &lost : &unlisted);
    }
    sampler->has_matched_bus = true;
}

static bool has_all_results(const struct sampler *sampler)
{
    for (size_t thread = 0; thread <= sampler->gpu_count; thread++)
        if (status_of_thread(sampler, thread).kind == DRIVER_NOT_ASKED)
            return false;
    return sampler->gpu_count > 0 || sampler->driver.helper.has_finished;
}

void status_send(struct sampler *sampler)
{
    update_status(sampler, 0, SOURCE_HOST, &sampler->sent_status);
    if (sampler->on_demand) {
        match_bus(sampler, sampler->on_demand->evidence);
    } else if ((!sampler->has_matched_bus || sampler->is_repeating) && has_all_results(sampler)) {
        AUTO(evidence_free) struct evidence bus = {0};
        evidence_add_machine(&bus, VIEW_NOW);
        pci_bus_read(&bus, false);
        match_bus(sampler, &bus);
    }
    for (size_t thread = 1; thread < HELPER_MAX_THREADS; thread++) {
        struct tracked_gpu *gpu = sampler->gpus[thread];
        if (gpu && gpu_is_identified(sampler, gpu))
            update_status(sampler, thread, source_of_gpu(&gpu->id), &gpu->sent_status);
    }
}
