/* Starting the recorder, and setting the power limit, through systemd. */
#include "base/clock.h"
#include "os/program.h"
#include "os/sysroot.h"
#include "setup/host_settings.h"

#define HEADER "# Written by gpuwhy setup, which will overwrite it. Use `systemctl edit` instead.\n"
#define RECORDER_UNIT "gpuwhy.service"
#define POWER_UNIT "gpuwhy-power-limit.service"
#define STARTUP_S 0.5

/* Units stop in the reverse of this order, so the recorder stops after logins and jobs. It cannot
 * go before basic.target: with its directory on the network, that would be a cycle. */
static const char system_order[] =
    "DefaultDependencies=no\n"
    "After=local-fs.target systemd-journald.socket systemd-modules-load.service\n"
    "After=network.target\n" /* or a witness would not hear of a clean stop */
    "Before=systemd-user-sessions.service slurmd.service docker.service containerd.service\n"
    "Before=shutdown.target\n"
    "Conflicts=shutdown.target\n";

/* A helper that is stuck in the driver never exits, and must not delay a shutdown for long. */
static const char supervision[] = "Restart=on-failure\n"
                                  "RestartSec=5\n"
                                  "KillMode=mixed\n"
                                  "TimeoutStopSec=10\n";

/* docs/record.md explains why the other usual settings would hide data from the recorder.
 * The calls are a deny list because an older systemd skips the groups that it does not know. */
static const char hardening[] =
    "LimitMEMLOCK=infinity\n"
    "# To read the kernel log and all processes, to stay in memory, and to make /dev/nvidia*:\n"
    "CapabilityBoundingSet=CAP_SYSLOG CAP_SYS_PTRACE CAP_DAC_READ_SEARCH CAP_IPC_LOCK\n"
    "CapabilityBoundingSet=CAP_SYS_RESOURCE CAP_MKNOD\n"
    "# For a mail program that on-finding may run:\n"
    "CapabilityBoundingSet=CAP_DAC_OVERRIDE CAP_CHOWN CAP_FOWNER CAP_SETUID CAP_SETGID\n"
    "NoNewPrivileges=yes\n"
    "ProtectSystem=full\n"
    "ProtectKernelTunables=yes\n"
    "ProtectKernelModules=yes\n"
    "ProtectControlGroups=yes\n"
    "RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK\n"
    "RestrictNamespaces=yes\n"
    "RestrictRealtime=yes\n"
    "RestrictSUIDSGID=yes\n"
    "LockPersonality=yes\n"
    "SystemCallArchitectures=native\n"
    "SystemCallFilter=~@clock @cpu-emulation @debug @module @mount @obsolete @raw-io @reboot "
    "@swap\n"
    "SystemCallErrorNumber=EPERM\n";

struct unit {
    const char *name, *path;
    const char *scope; /* systemctl's flag */
};

static struct unit system_unit(const struct install *install, const char *name)
{
    return (struct unit){name, arena_printf(install->arena, SYSTEM_UNITS "/%s", name), "--system"};
}

/* Not under XDG_CONFIG_HOME: a shell's profile sets that, and the user manager never sees it. */
static struct unit recorder_unit(const struct install *install)
{
    if (install->is_root)
        return system_unit(install, RECORDER_UNIT);
    const char *name = arena_printf(install->arena, "gpuwhy-%s.service", install->host);
    return (struct unit){
        name, arena_printf(install->arena, "%s/.config/systemd/user/%s", install->home, name),
        "--user"};
}

bool systemd_units_has_system_recorder(void)
{
    return own_file_exists(SYSTEM_UNITS "/" RECORDER_UNIT);
}

/* systemd expands "%" everywhere, but "$" only in a command's arguments. */
static void add_word(struct buf *text, const char *word, bool is_argument)
{
    bool needs_quotes = strpbrk(word, " \"';") != NULL;
    buf_puts(text, needs_quotes ? "\"" : "");
    for (const char *c = word; *c; c++) {
        if (*c == '"')
            buf_putc(text, '\\');
        if (*c == '%' || (*c == '$' && is_argument))
            buf_putc(text, *c);
        buf_putc(text, *c);
    }
    buf_puts(text, needs_quotes ? "\"" : "");
}

static void add_setting(struct buf *text, const char *key, const char *value)
{
    buf_printf(text, "%s=", key);
    add_word(text, value, false);
    buf_putc(text, '\n');
}

const char *systemd_units_recorder_text(const struct install *install)
{
    AUTO(buf_free) struct buf text = {0};
    buf_puts(&text, "[Unit]\nDescription=gpuwhy black box recorder\nStartLimitIntervalSec=0\n");
    if (install->is_root) {
        buf_puts(&text, system_order);
        add_setting(&text, "RequiresMountsFor", install->dir);
        add_setting(&text, "RequiresMountsFor", install_box_dir(install, &install->now));
    } else {
        add_setting(&text, "ConditionHost", install->host);
    }

    buf_puts(&text, "\n[Service]\nExecStart=");
    add_word(&text, install->program, false);
    buf_puts(&text, " record --wait");
    LIST_EACH(argument, install->arguments) {
        buf_putc(&text, ' ');
        add_word(&text, argument, true);
    }
    buf_putc(&text, '\n');
    LIST_EACH(assignment, install->variables)
        add_setting(&text, "Environment", assignment);
    buf_puts(&text, supervision);

    /* A user's unit has no privilege to drop, and a sandbox would hide other users' processes. */
    if (install->is_root) {
        if (install->now.dir)
            add_setting(&text, "ReadWritePaths", install->now.dir);
        else
            buf_puts(&text, "StateDirectory=gpuwhy\n");
        buf_puts(&text, hardening);
    }
    buf_printf(&text, "\n[Install]\nWantedBy=%s.target\n",
               install->is_root ? "multi-user" : "default");
    return arena_copy(install->arena, buf_str(&text));
}

/* It is a separate unit, so that the recorder needs no permission to change a GPU. */
static const char *power_text(const struct install *install)
{
    const char *smi = program_find(install->arena, "nvidia-smi");
    return arena_printf(install->arena,
                        "[Unit]\n"
                        "Description=GPU power limit, chosen with gpuwhy setup\n"
                        "After=nvidia-persistenced.service\n"
                        "\n[Service]\n"
                        "Type=oneshot\n"
                        "RemainAfterExit=yes\n"
                        "TimeoutStartSec=45\n"
                        "ExecStart=-%s -pm 1\n"
                        "ExecStart=%s -pl %d\n",
                        smi, smi, install->now.power_limit_w);
}

static struct step *plan_systemctl(struct plan *plan, const char *sentence, const char *verb,
                                   struct unit unit)
{
    return plan_run(plan, sentence, ARGV("systemctl", unit.scope, verb, unit.name));
}

static struct step *plan_reload(struct plan *plan, struct unit unit)
{
    return plan_run(plan, "Make systemd reload its unit files",
                    ARGV("systemctl", unit.scope, "daemon-reload"));
}

static int plan_unit(struct install *install, const char *sentence, struct unit unit,
                     const char *text, struct error *error)
{
    if (own_file_plan(install->plan, sentence, unit.path, text, error) < 0)
        return -1;
    plan_reload(install->plan, unit);
    plan_systemctl(install->plan, "Start it at each boot", "enable", unit);
    return 0;
}

static void plan_unit_removal(struct plan *plan, struct unit unit)
{
    if (!own_file_exists(unit.path))
        return;
    /* Where systemd is not running, as in a rescue shell, there is nothing to stop. */
    if (systemd_is_running())
        plan_systemctl(plan, "Stop the service", "stop", unit);
    plan_systemctl(plan, "Do not start it at boot any more", "disable", unit);
    plan_remove(plan, unit.path);
    plan_reload(plan, unit)->may_fail = true;
}

int systemd_units_plan_system(struct install *install, const char *sentence, const char *name,
                              const char *text, struct error *error)
{
    text = arena_printf(install->arena, HEADER "%s\n[Install]\nWantedBy=multi-user.target\n", text);
    return plan_unit(install, sentence, system_unit(install, name), text, error);
}

void systemd_units_plan_system_removal(struct install *install, const char *name)
{
    plan_unit_removal(install->plan, system_unit(install, name));
}

static bool has_package(void)
{
    return root_has("/lib/systemd/system/" RECORDER_UNIT) ||
           root_has("/usr/lib/systemd/system/" RECORDER_UNIT);
}

bool systemd_units_package_is_enabled(void)
{
    return has_package() && !systemd_units_has_system_recorder() &&
           install_path_exists(SYSTEM_UNITS "/multi-user.target.wants/" RECORDER_UNIT);
}

void systemd_units_plan_package_start(struct install *install)
{
    if (!has_package())
        return;
    struct unit unit = system_unit(install, RECORDER_UNIT);
    plan_systemctl(install->plan, "Go back to the package's service", "enable", unit);
    if (systemd_is_running())
        plan_systemctl(install->plan, "Start that service", "start", unit);
}

/* `systemctl restart` succeeds even if the program exits at once. */
static int check_it_runs(struct arena *arena, const void *context, struct error *error)
{
    const struct unit *unit = context;
    clock_sleep(STARTUP_S);
    if (program_run(arena, ARGV("systemctl", unit->scope, "is-active", unit->name), NULL, NULL,
                    error) == 0)
        return 0;
    return fail(error, "the recorder did not keep running; see systemctl %s status %s", unit->scope,
                unit->name);
}

int systemd_units_plan(struct install *install, struct error *error)
{
    struct plan *plan = install->plan;
    if (strpbrk(install->program, "\"'"))
        return fail(error,
                    "systemd cannot run a program with a quote in its path; use --method cron");
    struct unit *recorder = ARENA_NEW(install->arena, struct unit);
    *recorder = recorder_unit(install);
    const char *text =
        arena_printf(install->arena, HEADER "%s", systemd_units_recorder_text(install));
    if (plan_unit(install, "Write the recorder's service", *recorder, text, error) < 0)
        return -1;
    plan_systemctl(plan, "Start it now, or restart it", "restart", *recorder);
    plan_call(plan, "Check that it keeps running", check_it_runs, recorder);
    if (!install->is_root)
        return 0;

    struct unit power = system_unit(install, POWER_UNIT);
    if (!install->now.power_limit_w) {
        plan_unit_removal(plan, power);
        return 0;
    }
    const char *sentence =
        arena_printf(install->arena, "Write a service that limits every GPU to %d W",
                     install->now.power_limit_w);
    if (systemd_units_plan_system(install, sentence, POWER_UNIT, power_text(install), error) < 0)
        return -1;
    if (install->can_set_power_now)
        plan_systemctl(plan, "Set the limit now", "restart", power);
    return 0;
}

void systemd_units_plan_removal(struct install *install)
{
    plan_unit_removal(install->plan, recorder_unit(install));
    if (install->is_root)
        plan_unit_removal(install->plan, system_unit(install, POWER_UNIT));
}
