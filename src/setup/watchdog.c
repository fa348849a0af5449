/* Having systemd feed the hardware watchdog. Its device is never opened here: that would start it,
 * and it would reset the machine once setup had ended. */
#include <math.h>

#include "base/clock.h"
#include "base/pattern.h"
#include "os/program.h"
#include "os/sysroot.h"
#include "setup/host_settings.h"

#define WATCHDOG "/sys/class/watchdog/watchdog0" /* the one that systemd takes */
#define DROP_IN "/systemd/system.conf.d/zz-gpuwhy.conf"
#define DRIVER_UNIT "gpuwhy-watchdog-driver.service"
#define MIN_S 10
#define MAX_S 600
#define START_TIMEOUT_S 10
#define POLL_S 0.1

static bool file_is(const char *name, const char *text)
{
    AUTO(buf_free) struct buf buf = {0};
    return str_is(root_read(&buf, WATCHDOG "/%s", name), text);
}

/* It is a timer of the kernel, which freezes with it. */
static bool is_software(void)
{
    return file_is("identity", "Software Watchdog");
}

bool watchdog_is_unused(void)
{
    return file_is("state", "inactive") && !is_software();
}

static int check_device(struct arena *arena, struct error *error)
{
    static struct pattern is_off = {.source = "^(?:|0+[a-z]*|off|no)$"};
    if (!root_has(WATCHDOG) || is_software())
        return fail(error, "no hardware watchdog was found; load its driver first, with 'modprobe "
                           "iTCO_wdt' on an Intel board, 'modprobe sp5100_tco' on an AMD board, or "
                           "'modprobe wdat_wdt', and check that the BIOS allows it");
    if (file_is("state", "active") &&
        pattern_in(&is_off, str_of(systemd_setting(arena, "system", "RuntimeWatchdogSec"))))
        return fail(error, "another program already uses the watchdog, so it needs no setup");
    return 0;
}

/* Ubuntu blacklists these drivers, and modules-load.d obeys the blacklist. */
static int plan_driver(struct install *install, struct error *error)
{
    static struct pattern is_name = {.source = "^\\w+\\z"};
    AUTO(buf_free) struct buf link = {0};
    struct str module = path_name(root_link(&link, WATCHDOG "/device/driver/module"));
    const char *modprobe = program_find(install->arena, "modprobe");
    if (!modprobe || !pattern_in(&is_name, module))
        return 0;
    const char *text = arena_printf(install->arena,
                                    "[Unit]\n"
                                    "Description=Watchdog driver, chosen with gpuwhy setup\n"
                                    "\n[Service]\n"
                                    "Type=oneshot\n"
                                    "ExecStart=%s %.*s\n",
                                    modprobe, STR_ARG(module));
    return systemd_units_plan_system(install, "Write a service that loads the watchdog's driver",
                                     DRIVER_UNIT, text, error);
}

static void plan_reexecute(struct plan *plan, const char *sentence)
{
    plan_run(plan, sentence, ARGV("systemctl", "daemon-reexec"));
}

static int check_it_runs(struct arena *arena, const void *context, struct error *error)
{
    (void)arena;
    (void)context;
    for (double deadline_s = clock_deadline_s(START_TIMEOUT_S); file_is("state", "inactive");
         clock_sleep(POLL_S))
        if (clock_monotonic_s() > deadline_s)
            return fail(error, "systemd did not start the watchdog; see journalctl -b _PID=1");
    return 0;
}

int watchdog_plan(struct install *install, const char *seconds, struct error *error)
{
    struct plan *plan = install->plan;
    double timeout_s = seconds[strspn(seconds, "0123456789")] ? NAN : str_number(str_of(seconds));
    if (!(timeout_s >= MIN_S && timeout_s <= MAX_S))
        return fail(error,
                    "--watchdog must be a whole number of seconds from %d to %d, or off, not '%s'",
                    MIN_S, MAX_S, seconds);
    const char *text = arena_printf(
        install->arena, OWN_FILE_HEADER "[Manager]\nRuntimeWatchdogSec=%.0f\n", timeout_s);
    if (check_device(install->arena, error) < 0 || plan_driver(install, error) < 0 ||
        own_file_plan(plan, "Make systemd use the watchdog", "/etc" DROP_IN, text, error) < 0)
        return -1;
    plan_reexecute(plan, "Make systemd start it now; no service is stopped");
    plan_call(plan, "Check that the watchdog runs", check_it_runs, NULL);

    plan_add_notice(plan,
                    "--watchdog REBOOTS this machine when it has been frozen for %.0f s, as its "
                    "reset button would. That kills every job, and loses unsaved data. Very heavy "
                    "swapping can look like a freeze.",
                    timeout_s);
    if (file_is("nowayout", "1"))
        plan_add_notice(plan, "This watchdog cannot be stopped once it has started. If you undo "
                              "this, it runs until the next boot.");
    return 0;
}

void watchdog_plan_removal(struct install *install)
{
    struct plan *plan = install->plan;
    if (own_file_exists("/etc" DROP_IN)) {
        /* systemd would let go of it at its next reload, and it would then reset the machine. */
        bool is_unstoppable = file_is("nowayout", "1") && file_is("state", "active");
        if (is_unstoppable) {
            AUTO(buf_free) struct buf file = {0};
            root_read(&file, "/etc" DROP_IN);
            plan_write(plan, "Keep the watchdog until the next boot, since it cannot be stopped",
                       "/run" DROP_IN, buf_str(&file), 0644);
        }
        own_file_plan_removal(plan, "/etc" DROP_IN);
        if (systemd_is_running() && !is_unstoppable)
            plan_reexecute(plan, "Make systemd go back to its earlier setting for the watchdog");
    }
    systemd_units_plan_system_removal(install, DRIVER_UNIT);
}
