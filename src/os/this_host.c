#include "os/this_host.h"

#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

#include "base/clock.h"
#include "model/machine.h"
#include "model/report.h"
#include "os/sysroot.h"

#define FIRST_PID_NAMESPACE "pid:[4026531836]"
#define MAX_CLOCK_SPEED 1000

static uint64_t boot_id(void)
{
    static uint64_t id;
    if (id)
        return id;
    AUTO(buf_free) struct buf buf = {0};
    struct str rest = root_read(&buf, "/proc/sys/kernel/random/boot_id");
    static const int bits_in_group[] = {32, 16, 16};
    ARRAY_EACH(bits, bits_in_group)
        id = id << *bits | str_hex(str_split(&rest, '-'));
    id = MAX(id, 1);
    return id;
}

static double round_to_ms(double seconds)
{
    return round(seconds * 1000) / 1000;
}

void host_init_clock(void)
{
    if (root_dir()[0])
        clock_set_speed(fmin(fmax(root_number("/clock_speed"), 1), MAX_CLOCK_SPEED));
}

struct boot_time host_time_now(void)
{
    double uptime_s = clock_read_s(CLOCK_BOOTTIME);
    double wall_s = clock_read_s(CLOCK_REALTIME);
    struct stat status;
    if (root_dir()[0] && stat(root_path("/proc/uptime").text, &status) == 0) {
        AUTO(buf_free) struct buf buf = {0};
        double written_s = clock_seconds(status.st_mtim);
        double elapsed_s = (wall_s - written_s) * clock_speed();
        uptime_s = fmax(root_number("/proc/uptime"), 0) + elapsed_s;
        double booted_s = str_number(value_of_key(root_read(&buf, "/proc/stat"), "btime"));
        wall_s = isnan(booted_s) ? written_s + elapsed_s : booted_s + uptime_s;
    }
    if (capture_mode() == CAPTURE_REPLAYING)
        uptime_s = fmax(root_number("/proc/uptime"), 0);
    return (struct boot_time){
        .boot = boot_id(), .uptime_s = round_to_ms(uptime_s), .wall_s = round_to_ms(wall_s)};
}

const char *host_name(struct arena *arena)
{
    AUTO(buf_free) struct buf buf = {0};
    buf_add(&buf, env_get("GPUWHY_HOST")); /* a pod's own name is not its node's */
    struct str name = buf.len ? buf_str(&buf) : root_read(&buf, "/proc/sys/kernel/hostname");
    name = str_split(&name, '.'); /* the domain depends on the network */
    for (size_t i = 0; i < buf.len; i++)
        if (!is_alnum(buf.ptr[i]) && !is_one_of(buf.ptr[i], "-_"))
            buf.ptr[i] = '_';
    return name.len ? arena_copy(arena, name) : "localhost";
}

void host_add_own_names(struct report *report)
{
    char with_domain[256] = "";
    gethostname(with_domain, sizeof with_domain - 1);
    const char *names[] = {with_domain, host_name(&report->arena), getenv("USER"),
                           getenv("SUDO_USER")};
    ARRAY_EACH(name, names)
        if (*name)
            LIST_APPEND(&report->arena, &report->private_names,
                        arena_copy(&report->arena, str_of(*name)));
}

const char *host_machine_hash(struct arena *arena)
{
    AUTO(buf_free) struct buf buf = {0};
    root_read(&buf, "/etc/machine-id");
    buf_puts(&buf, host_name(arena));
    return arena_printf(arena, "%08lx", crc32(0, (const Bytef *)buf.ptr, (uInt)buf.len));
}

bool host_is_wsl(void)
{
    AUTO(buf_free) struct buf buf = {0};
    return kernel_is_wsl(root_read(&buf, "/proc/sys/kernel/osrelease"));
}

bool host_has_own_pids(void)
{
    AUTO(buf_free) struct buf buf = {0};
    struct str namespace = root_link(&buf, "/proc/self/ns/pid");
    return namespace.len && !str_is(namespace, FIRST_PID_NAMESPACE);
}

bool host_is_contained(void)
{
    return host_is_wsl() || host_has_own_pids() || root_has("/.dockerenv") ||
           root_has("/run/.containerenv") || root_has("/.singularity.d");
}

double host_meminfo_mib(const char *key)
{
    AUTO(buf_free) struct buf buf = {0};
    return str_number(value_of_key(root_read_at_once(&buf, "/proc/meminfo"), key)) / 1024;
}
