#include "collect/sampler/sampler.h"

#include <sys/wait.h>

#include "base/clock.h"
#include "collect/host/pci_bus.h"
#include "collect/host/platform.h"
#include "collect/host/stuck_helpers.h"
#include "collect/sampler/sampler_internal.h"
#include "os/sysroot.h"
#include "os/this_host.h"

#define FULL_HOST_EVERY_S 10.0
#define LINKS_EVERY_S 10.0
#define DISK_SPACE_EVERY_S 15.0
/* Ticks are only about a second apart. */
#define JITTER_S 0.2
#define CLOCK_JUMP_S 1.0
#define STALL_S 3.0
#define STUCK_HELPER_TIMEOUT_S 0.4

void sampler_send_gap(struct sampler *sampler, enum gap_kind kind, double seconds, const char *text)
{
    SINK_SEND(sampler->sink, sampler->now, gap_entry, .kind = (int)kind, .seconds = seconds,
              .text = str_or_empty(text));
}

/* The stored format rounds each reading to a whole number. */
void sampler_send_batch(struct sampler *sampler, struct batch *batch, double source)
{
    if (!sampler->on_demand) {
        batch_send(batch, source, sampler->now, sampler->sink);
        return;
    }
    for (size_t i = 0; i < batch->count; i++)
        SINK_SEND(sampler->sink, sampler->now, exact_reading_entry, .source = source,
                  .reading = batch->samples[i].reading, .value = batch->samples[i].value);
    batch->count = 0;
}

double sampler_uptime_of(const struct sampler *sampler, double monotonic_s)
{
    return sampler->now.uptime_s - (sampler->monotonic_s - monotonic_s);
}

static bool is_due(const struct sampler *sampler, double *due_s, double every_s)
{
    if (sampler->monotonic_s + JITTER_S < *due_s)
        return false;
    *due_s = sampler->monotonic_s + every_s;
    return true;
}

/* waitpid() fails for the helper of an earlier recorder. */
static void reap(struct helper *helper)
{
    pid_t result = helper->unreaped_pid ? waitpid(helper->unreaped_pid, NULL, WNOHANG) : 0;
    if (result > 0 || (result < 0 && !stuck_helpers_is_stuck(helper->unreaped_pid)))
        helper->unreaped_pid = 0;
}

bool restartable_may_start(const struct sampler *sampler, struct restartable_helper *helper)
{
    reap(&helper->helper);
    return !helper->helper.pid && !helper->helper.unreaped_pid &&
           sampler->monotonic_s + JITTER_S >= helper->due_s;
}

bool restartable_start(struct sampler *sampler, struct restartable_helper *helper,
                       enum helper_kind kind)
{
    bool is_brief = kind == HELPER_WATCH && sampler->options.is_low_rate;
    const char *args[] = {is_brief ? DRIVER_HELPER_BRIEF : NULL, NULL};
    if (!restartable_may_start(sampler, helper))
        return false;
    helper->started_s = sampler->monotonic_s;
    return helper_start(&helper->helper, helper_kind_name(kind), args, &(struct error){0}) == 0;
}

bool restartable_next(struct restartable_helper *helper, struct record *record)
{
    reap(&helper->helper);
    return helper->helper.pid && helper_next(&helper->helper, 0, 0, record);
}

void restartable_release_if_ended(struct restartable_helper *helper)
{
    if (helper->helper.has_finished || helper->helper.has_gone)
        helper_abandon(&helper->helper);
}

static void read_clocks(struct sampler *sampler)
{
    struct boot_time before = sampler->now;
    double awake_s = clock_monotonic_s() - sampler->monotonic_s;
    sampler->now = host_time_now();
    sampler->monotonic_s += awake_s;
    sampler->now.uptime_s = fmax(sampler->now.uptime_s, before.uptime_s);
    if (!before.boot)
        return;

    double passed_s = sampler->now.uptime_s - before.uptime_s;
    double wall_jump_s = sampler->now.wall_s - before.wall_s - passed_s;
    if (passed_s - awake_s > CLOCK_JUMP_S)
        sampler_send_gap(sampler, GAP_SLEPT, passed_s - awake_s, NULL);
    else if (awake_s > STALL_S)
        sampler_send_gap(sampler, GAP_HELD_UP, awake_s, NULL);
    if (fabs(wall_jump_s) > CLOCK_JUMP_S)
        sampler_send_gap(sampler, GAP_CLOCK_SET, wall_jump_s, NULL);
    holders_count_use(sampler, awake_s);
}

static void add_host_readings(struct sampler *sampler)
{
    for (int reading = 0; reading < HOST_READING_COUNT; reading++)
        batch_add(&sampler->host, reading, sampler->now.uptime_s,
                  sampler->host_reader.readings[reading]);
}

static void sample_host(struct sampler *sampler)
{
    double *readings = sampler->host_reader.readings;
    if (is_due(sampler, &sampler->full_host_due_s, FULL_HOST_EVERY_S)) {
        host_read_all(&sampler->host_reader);
        readings[HOST_SUPPLY] = sampler->options.supply_w;
        /* The recorder's own cgroup is not that of the jobs. */
        readings[HOST_CGROUP_LIMIT] = readings[HOST_CGROUP_USED] = readings[HOST_CGROUP_OOM_KILLS] =
            NAN;
    } else {
        host_read_load(&sampler->host_reader);
    }
    add_host_readings(sampler);
}

static void sample_disk_space(struct sampler *sampler)
{
    struct restartable_helper *helper = &sampler->disk_space;
    for (struct record record; restartable_next(helper, &record);) {
        struct space_record space = RECORD_READ(space_record, &record);
        if (space.disk_use < 0 || space.disk_use >= SPACE_COUNT)
            continue;
        double uptime_s = sampler_uptime_of(sampler, helper->helper.threads[0].since_s);
        batch_add(&sampler->host, HOST_READING_OF_SPACE(space.disk_use), uptime_s, space.free_mib);
        batch_add(&sampler->host, HOST_READING_OF_SPACE(space.disk_use) + 1, uptime_s,
                  space.total_mib);
    }
    restartable_release_if_ended(helper);
    if (restartable_start(sampler, helper, HELPER_DISK_SPACE))
        helper->due_s = sampler->monotonic_s + DISK_SPACE_EVERY_S;
}

static bool mount_hides_pids(void)
{
    static struct pattern option = {.source = "(?m) /proc .*\\bhidepid=(?!0|off)"};
    AUTO(buf_free) struct buf buf = {0};
    /* A service may have its own /proc, so that of the first process is checked too. */
    return pattern_in(&option, root_read(&buf, "/proc/1/mounts")) ||
           pattern_in(&option, root_read(&buf, "/proc/self/mounts"));
}

static void read_privacy(struct sampler *sampler)
{
    sampler->hides_users = mount_hides_pids();
    sampler->hides_kernel_log = root_number("/proc/sys/kernel/dmesg_restrict") != 0;
}

static void send_start(struct sampler *sampler)
{
    AUTO(arena_free) struct arena scratch = {0};
    read_clocks(sampler);
    SINK_SEND(sampler->sink, sampler->now, start_entry, .version = str_of(GPUWHY_VERSION),
              .host = str_or_empty(host_name(&scratch)),
              .machine = str_or_empty(host_machine_hash(&scratch)),
              .is_contained = host_is_contained());
}

void sampler_restart_stream(struct sampler *sampler)
{
    send_start(sampler);
    sampler->options.is_low_rate = false;
    sampler->repeat_due_s = sampler->full_host_due_s = sampler->bmc.due_s = 0;
    memset(sampler->users, 0, sizeof sampler->users); /* the previous recorder counted them */
    sampler->user_count = 0;
    driver_release(sampler);
}

struct sampler *sampler_start(const struct sampler_options *options, struct sink sink)
{
    struct sampler *sampler = must_calloc(sizeof *sampler);
    sampler->options = *options;
    sampler->sink = sink;
    struct machine machine = {0};
    platform_read_visibility(&machine);
    sampler->hides_gpus = machine.hides_gpus;
    sampler->hides_processes = machine.hides_processes;
    read_privacy(sampler);

    struct stuck_helpers stuck = stuck_helpers_find(STUCK_HELPER_TIMEOUT_S);
    sampler->driver.helper.unreaped_pid = stuck.pids[HELPER_WATCH];
    sampler->cuda.helper.unreaped_pid = stuck.pids[HELPER_CUDA_ORDER];
    sampler->disk_space.helper.unreaped_pid = stuck.pids[HELPER_DISK_SPACE];
    sampler->bmc.helper.unreaped_pid = stuck.pids[HELPER_BMC];

    send_start(sampler);
    kernel_feed_start(sampler);
    return sampler;
}

bool sampler_read_kernel(struct sampler *sampler)
{
    read_clocks(sampler);
    return kernel_feed_read(sampler);
}

struct boot_time sampler_sample(struct sampler *sampler)
{
    sampler_read_kernel(sampler);
    sampler->is_repeating = is_due(sampler, &sampler->repeat_due_s, SAMPLER_REPEAT_EVERY_S);
    if (sampler->is_repeating) {
        read_privacy(sampler);
        settings_send(sampler);
        kernel_feed_send_gaps(sampler);
        holders_send_use(sampler);
    }
    driver_sample(sampler);
    if (is_due(sampler, &sampler->host_due_s, 1 - JITTER_S))
        sample_host(sampler);
    if (is_due(sampler, &sampler->bus_due_s, LINKS_EVERY_S))
        gpus_read_links(sampler);
    sample_disk_space(sampler);
    witnesses_sample(sampler);
    total_power_add(sampler);
    gpus_send(sampler);
    sampler_send_batch(sampler, &sampler->host, SOURCE_HOST);
    return sampler->now;
}

void sampler_stop(struct sampler *sampler, enum stop_reason stop_reason)
{
    sampler_sample(sampler);
    holders_send_use(sampler);
    SINK_SEND(sampler->sink, sampler->now, stop_entry, .stop_reason = (int)stop_reason);

    kernel_feed_stop(&sampler->kernel);
    sampler_free(&sampler);
}

void sampler_free(struct sampler **sampler)
{
    helper_abandon(&(*sampler)->driver.helper);
    helper_abandon(&(*sampler)->cuda.helper);
    helper_abandon(&(*sampler)->disk_space.helper);
    helper_abandon(&(*sampler)->bmc.helper);
    ARRAY_EACH(gpu, (*sampler)->gpus)
        free(*gpu);
    free(*sampler);
}

struct sampler *sampler_new_on_demand(struct collector *collector, struct sink sink)
{
    struct sampler *sampler = must_calloc(sizeof *sampler);
    sampler->on_demand = collector;
    sampler->sink = sink;
    sampler->is_repeating = true;
    sampler->driver.helper.unreaped_pid = collector->stuck.pids[HELPER_QUERY];
    return sampler;
}

bool sampler_request(struct sampler *sampler, enum sample_scope scope)
{
    ASSERT(sampler->on_demand);
    const char *args[] = {scope == SAMPLE_HOLDERS ? DRIVER_HELPER_BRIEF : NULL, NULL};
    sampler->driver.started_s = clock_monotonic_s();
    bool has_started =
        collector_start_helper(sampler->on_demand, &sampler->driver.helper, HELPER_QUERY, args);
    if (scope == SAMPLE_ALL) {
        host_read_all(&sampler->host_reader);
        add_host_readings(sampler);
    }
    return has_started;
}

void sampler_await(struct sampler *sampler)
{
    struct collector *collector = sampler->on_demand;
    sampler->hides_gpus = collector->machine->hides_gpus;
    sampler->hides_processes = collector->machine->hides_processes;
    for (struct record record;
         helper_next(&sampler->driver.helper, collector->deadline_s, INFINITY, &record);)
        driver_take_record(sampler, &record);
    gpu_count_check(collector->evidence, sampler->driver_gpu_count);
    if (sampler->host.count) {
        host_read_power(&sampler->host_reader);
        add_host_readings(sampler);
    }

    sampler->now = host_time_now();
    sampler->monotonic_s = clock_monotonic_s();
    status_send(sampler);
    gpus_send(sampler);
    sampler_send_batch(sampler, &sampler->host, SOURCE_HOST);
    driver_release(sampler);
    pci_bus_sort_gpus(collector->evidence);
}
