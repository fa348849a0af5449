/* Sends the settings of the machine that are compared between boots. */
#include "collect/sampler/sampler_internal.h"
#include "os/sysroot.h"
#include "os/this_host.h"

static void send_setting(struct sampler *sampler, const char *name, struct str value)
{
    if (value.len)
        SINK_SEND(sampler->sink, sampler->now, setting_entry, .name = str_of(name), .value = value);
}

/* The other kernel options do not affect the GPUs, and may contain secrets. */
static void add_hardware_options(struct str line, struct buf *out)
{
    static struct pattern relevant = {.source =
                                          "^(?:\\w*iommu|pcie?[_=]|nvidia|nouveau|nomodeset|idle=|"
                                          "\\w+\\.max_cstate|acpi|amd_pstate|rcu_nocbs)"};
    while (line.len) {
        struct str option = str_split(&line, ' ');
        if (pattern_in(&relevant, option))
            buf_printf(out, "%s%.*s", out->len ? " " : "", STR_ARG(option));
    }
}

void settings_send(struct sampler *sampler)
{
    AUTO(buf_free) struct buf buf = {0};
    AUTO(buf_free) struct buf options = {0};
    AUTO(arena_free) struct arena scratch = {0};
    send_setting(sampler, SETTING_KERNEL, root_read(&buf, "/proc/sys/kernel/osrelease"));
    send_setting(sampler, SETTING_DRIVER, str_of(sampler->driver_version));
    send_setting(sampler, SETTING_BIOS, root_read(&buf, "/sys/class/dmi/id/bios_version"));
    send_setting(sampler, "board", root_read(&buf, "/sys/class/dmi/id/board_name"));

    add_hardware_options(root_read(&buf, "/proc/cmdline"), &options);
    send_setting(sampler, SETTING_KERNEL_OPTIONS, options.len ? buf_str(&options) : str_of("none"));

    /* Rounded, because each kernel reserves a different amount. */
    double ram_gib = host_meminfo_mib("MemTotal") / 1024;
    if (ram_gib > 0)
        send_setting(sampler, "RAM",
                     str_of(arena_printf(&scratch, "%.0f GiB",
                                         ram_gib < 8 ? ceil(ram_gib) : ceil(ram_gib / 4) * 4)));
    if (sampler->options.supply_w > 0)
        send_setting(sampler, SETTING_SUPPLY,
                     str_of(arena_printf(&scratch, "%.0f W", sampler->options.supply_w)));
}
