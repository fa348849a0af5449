/* Takes the records of the helper that reads the GPUs, and keeps that helper running. */
#include <fcntl.h>

#include "collect/backends/backend_table.h"
#include "collect/sampler/recorder_pause.h"
#include "collect/sampler/sampler_internal.h"

#define FIRST_RETRY_S 2.0
#define LAST_RETRY_S 30.0
#define RETRY_AFTER_CRASH_S 60.0
/* Several seconds of eight GPUs, because the pipe is read only once a second. */
#define PIPE_BYTES (1024 * 1024)

static struct tracked_gpu *gpu_on_thread(struct sampler *sampler, size_t thread)
{
    ASSERT(thread > 0 && thread < HELPER_MAX_THREADS);
    if (!sampler->gpus[thread]) {
        struct tracked_gpu *gpu = sampler->gpus[thread] = must_calloc(sizeof *gpu);
        gpu->id.index = (int)thread - 1;
        gpu->widest_link = gpu->peak_load = gpu->left_s = NAN;
        ARRAY_EACH(reading, gpu->latest)
            *reading = NAN;
    }
    return sampler->gpus[thread];
}

static void take_identity(struct sampler *sampler, size_t thread, struct gpu_record sent)
{
    struct pci pci = pci_parse(sent.address);
    struct tracked_gpu *gpu = gpu_on_thread(sampler, thread);
    if (pci.known && gpu->id.pci.known && !pci_equal(pci, gpu->id.pci)) { /* they were renumbered */
        free(gpu);
        sampler->gpus[thread] = NULL;
        gpu = gpu_on_thread(sampler, thread);
    }
    if (pci.known) {
        gpu->id.pci = pci;
        gpu->is_ambiguous = false;
    }
    STR_COPY(gpu->id.uuid, sent.uuid);
    STR_COPY(gpu->name, sent.name);
    gpu->is_open = true;
    sampler->bus_due_s = 0;
}

/* The driver lists only some processes on a partitioned or virtual GPU. */
static void take_holders_end(struct sampler *sampler, struct tracked_gpu *gpu, bool is_complete)
{
    bool may_hide_some = sampler->hides_processes || gpu->has_too_many_holders ||
                         gpu->latest[GPU_MIG] == 1 || gpu->latest[GPU_VIRTUAL] == 1;
    gpu->holder_list = is_complete && !may_hide_some ? HOLDERS_COMPLETE : HOLDERS_PARTIAL;
    holders_end_list(sampler, gpu);
}

static void take_gpu_record(struct sampler *sampler, size_t thread, const struct record *record)
{
    struct tracked_gpu *gpu = gpu_on_thread(sampler, thread);
    if (record->type == RECORD_READING) {
        struct reading_record sent = RECORD_READ(reading_record, record);
        double read_s = sampler->driver.helper.threads[thread].since_s - fmax(sent.age_s, 0);
        gpu_add_sample(gpu, sent.reading, sampler_uptime_of(sampler, read_s), sent.value);
    } else if (record->type == RECORD_GPU) {
        take_identity(sampler, thread, RECORD_READ(gpu_record, record));
    } else if (record->type == RECORD_DRIVER_STATUS) {
        if (gpu->error.kind == DRIVER_NOT_ASKED ||
            gpu->error.driver_error == DRIVER_ERROR_NEEDS_RESET)
            gpu->error = driver_status_read(record);
    } else if (record->type == RECORD_HOLDER) {
        holders_take(sampler, gpu, RECORD_READ(holder_record, record));
    } else if (record->type == RECORD_HOLDERS_END) {
        take_holders_end(sampler, gpu, RECORD_READ(holders_end_record, record).is_complete);
    } else if (record->type == RECORD_USAGE) {
        idleness_take_user(gpu, RECORD_READ(usage_record, record).pid);
    } else if (record->type == RECORD_SPAN_END) {
        idleness_end_span(sampler, gpu, RECORD_READ(span_end_record, record).span_s);
    } else if (record->type == RECORD_XID) {
        SINK_SEND(sampler->sink, sampler->now, xid_entry, .source = source_of_gpu(&gpu->id),
                  .code = RECORD_READ(xid_record, record).code);
    }
}

static void take_fact(struct sampler *sampler, const struct record *record)
{
    struct fact_record fact = RECORD_READ(fact_record, record);
    if (sampler->on_demand) {
        collector_take_fact(sampler->on_demand, record);
    } else if (fact.fact_id == FACT_DRIVER_VERSION) {
        STR_COPY(sampler->driver_version, fact.value);
        settings_send(sampler);
    }
}

static void take_gpu_count(struct sampler *sampler, int count)
{
    sampler->driver_gpu_count = count;
    sampler->gpu_count = (size_t)MAX(0, MIN(count, HELPER_MAX_THREADS - 1));
    for (size_t thread = 1; thread <= sampler->gpu_count; thread++)
        gpu_on_thread(sampler, thread)->last_power_s = sampler->now.uptime_s;
}

void driver_take_record(struct sampler *sampler, const struct record *record)
{
    int thread = RECORD_READ(thread_record, record).thread;
    if (record->type == RECORD_FACT)
        take_fact(sampler, record);
    else if (record->type == RECORD_GPU_COUNT)
        take_gpu_count(sampler, RECORD_READ(gpu_count_record, record).count);
    else if (record->type == RECORD_DRIVER_STATUS && thread == 0)
        sampler->error = driver_status_read(record);
    else if (thread > 0 && thread < HELPER_MAX_THREADS)
        take_gpu_record(sampler, (size_t)thread, record);
}

void driver_release(struct sampler *sampler)
{
    helper_abandon(&sampler->driver.helper);
    helper_abandon(&sampler->cuda.helper);
    ARRAY_EACH(slot, sampler->gpus) {
        struct tracked_gpu *gpu = *slot;
        if (!gpu)
            continue;
        if (!sampler->on_demand) { /* nothing watches them now, so their list would go stale */
            holders_end_list(sampler, gpu);
            gpu->holder_list = HOLDERS_UNKNOWN;
        }
        gpu->is_open = false;
        gpu->error = (struct driver_status){0};
    }
    sampler->error = (struct driver_status){0};
    sampler->gpu_count = 0;
    sampler->has_matched_bus = false;
}

static void apply_pause(struct sampler *sampler)
{
    double left_s = pause_left_s(sampler->now.uptime_s);
    if (left_s > 0 && (!sampler->is_paused || sampler->is_repeating))
        sampler_send_gap(sampler, GAP_PAUSED, left_s, NULL);
    sampler->is_paused = left_s > 0;
    if (sampler->is_paused) {
        driver_release(sampler);
        sampler->driver.due_s = sampler->retry_s = 0;
    }
}

/* The helper exits when the driver is unloaded or every GPU is lost. Both can be repaired. */
static void keep_running(struct sampler *sampler)
{
    struct restartable_helper *driver = &sampler->driver;
    bool is_over = driver->helper.has_finished || driver->helper.has_gone;
    ARRAY_EACH(thread, driver->helper.threads)
        is_over |=
            thread->crash_signal && sampler->monotonic_s - thread->since_s > RETRY_AFTER_CRASH_S;
    if (driver->helper.pid && is_over) {
        bool ran_long = sampler->monotonic_s - driver->started_s > LAST_RETRY_S;
        sampler->retry_s = ran_long ? FIRST_RETRY_S
                                    : fmin(fmax(2 * sampler->retry_s, FIRST_RETRY_S), LAST_RETRY_S);
        driver->due_s = sampler->monotonic_s + sampler->retry_s;
        driver_release(sampler);
    }
    if (sampler->is_paused || !restartable_start(sampler, driver, HELPER_WATCH))
        return;
    backend_choose(); /* as the helper does now */
    fcntl(driver->helper.fd, F_SETPIPE_SZ, PIPE_BYTES);
}

/* CUDA's order is that of the bus unless the GPUs differ. It is read only once. */
static void read_cuda_order(struct sampler *sampler)
{
    bool all_are_open = sampler->gpu_count > 0 && backend_chosen()->check_runtime;
    bool are_alike = true;
    for (size_t thread = 1; thread <= sampler->gpu_count; thread++) {
        all_are_open &= sampler->gpus[thread]->is_open;
        are_alike &= strcmp(sampler->gpus[thread]->name, sampler->gpus[1]->name) == 0;
    }
    if (all_are_open && !are_alike && restartable_start(sampler, &sampler->cuda, HELPER_CUDA_ORDER))
        sampler->cuda.due_s = INFINITY;

    for (struct record record; restartable_next(&sampler->cuda, &record);) {
        if (record.type != RECORD_CUDA_DEVICE)
            continue;
        struct cuda_device_record device = RECORD_READ(cuda_device_record, &record);
        struct pci pci = pci_parse(device.address);
        ARRAY_EACH(gpu, sampler->gpus)
            if (*gpu && pci_same_slot((*gpu)->id.pci, pci))
                (*gpu)->latest[GPU_CUDA_ORDER] = device.number;
    }
    restartable_release_if_ended(&sampler->cuda);
}

void driver_sample(struct sampler *sampler)
{
    bool had_too_many = sampler->driver_gpu_count > EVIDENCE_MAX_GPUS;
    for (struct record record; restartable_next(&sampler->driver, &record);)
        driver_take_record(sampler, &record);
    if (sampler->driver_gpu_count > EVIDENCE_MAX_GPUS && (!had_too_many || sampler->is_repeating))
        sampler_send_gap(sampler, GAP_TOO_MANY_GPUS, NAN, NULL);
    apply_pause(sampler);
    read_cuda_order(sampler);
    status_send(sampler);
    keep_running(sampler);
}
