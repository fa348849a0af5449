/* Starting the recorder, and setting the power limit, through the user's crontab. */
#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "os/kill.h"
#include "os/proc.h"
#include "os/program.h"
#include "os/sysroot.h"
#include "setup/install.h"

#define MARKER " # added by gpuwhy setup"
#define LINE_END " >/dev/null 2>&1" MARKER "\n"
#define RETRY_MINUTES 5
#define MAX_LINE_BYTES 990 /* Vixie cron needs less than 1,000 */

/* The lines of a crontab that setup wrote, and all the others. */
struct table {
    struct buf ours, others;
};

static void table_free(struct table *table)
{
    buf_free(&table->ours);
    buf_free(&table->others);
}

/* Treating an unreadable table as empty would delete the user's other jobs. */
static int read_table(struct arena *arena, struct table *table, struct error *error)
{
    const char *text = "";
    if (program_run(arena, ARGV("crontab", "-l"), NULL, &text, error) < 0) {
        struct str reason = str_of(error->text);
        bool is_busybox = str_has(reason, "can't open") && str_has(reason, "No such file");
        return str_has(reason, "no crontab for") || is_busybox ? 0 : -1;
    }
    for (struct str rest = str_of(text); rest.len;) {
        struct str line = str_split(&rest, '\n');
        struct buf *lines = str_ends(str_trim(line), MARKER) ? &table->ours : &table->others;
        buf_add(lines, line);
        buf_putc(lines, '\n');
    }
    return 0;
}

/* It reads the table again: it may have been edited while the user was asked to confirm. */
static int replace_our_lines(struct arena *arena, const void *lines, struct error *error)
{
    AUTO(table_free) struct table table = {0};
    if (read_table(arena, &table, error) < 0)
        return -1;
    buf_puts(&table.others, lines);
    if (table.others.len)
        return program_run(arena, ARGV("crontab", "-"), arena_copy(arena, buf_str(&table.others)),
                           NULL, error);
    return table.ours.len ? program_run(arena, ARGV("crontab", "-r"), NULL, NULL, error) : 0;
}

/* The same program may be running a job, which would get the signal too. Reading the command line
 * cannot block, because only helpers call the driver. */
static bool runs_record(const struct process *process)
{
    AUTO(buf_free) struct buf buf = {0};
    struct str words = proc_read_file(process, "cmdline", &buf);
    str_split(&words, '\0');
    return str_is(str_split(&words, '\0'), "record");
}

/* A recorder is recognized by the directory of its program, because a replaced file has another
 * name. Its helpers have different process names, and exit with it. */
static int stop_recorders(struct arena *arena, const void *dir, struct error *error)
{
    const char *prefix = arena_copy(arena, str_of(root_path("%s/", (const char *)dir).text));
    AUTO(buf_free) struct buf buf = {0};
    AUTO(close_dir) DIR *pids = root_list("/proc");
    for (int pid; (pid = proc_next_id(pids));) {
        struct process process = proc_read(pid);
        /* The user matters too: anyone can run root's copy. */
        if (pid == 1 || pid == getpid() || process.uid != geteuid() ||
            strcmp(process.name, "gpuwhy") != 0)
            continue;
        proc_add_stat(&process);
        if (!isnan(process.start_ticks) &&
            str_starts(root_link(&buf, "/proc/%d/exe", pid), prefix) && runs_record(&process) &&
            kill_send(&process, SIGTERM, error) < 0)
            return fail_within(error, "cannot stop the recorder");
    }
    return 0;
}

/* Cron ends a command at a bare "%". Outside the quotes, "\%" also works with those that do not. */
static void add_word(struct buf *line, char separator, const char *word)
{
    AUTO(buf_free) struct buf quoted = {0};
    buf_add_shell_word(&quoted, word);
    buf_putc(line, separator);
    for (size_t i = 0; i < quoted.len; i++) {
        if (quoted.ptr[i] == '%')
            buf_puts(line, "'\\%'");
        else
            buf_putc(line, quoted.ptr[i]);
    }
}

/* The recorder stays in the foreground: where cron's jobs get a session from logind, it would be
 * killed when that ends. */
static int make_lines(const struct install *install, struct buf *lines, struct error *error)
{
    AUTO(buf_free) struct buf command = {0};
    LIST_EACH(assignment, install->variables) {
        struct str value = str_of(assignment);
        struct str name = str_split(&value, '=');
        buf_printf(&command, " %.*s", STR_ARG(name));
        add_word(&command, '=', value.ptr);
    }
    add_word(&command, ' ', install->program);
    buf_puts(&command, " record --quiet");
    LIST_EACH(argument, install->arguments)
        add_word(&command, ' ', argument);
    buf_puts(&command, LINE_END);
    if (command.len > MAX_LINE_BYTES)
        return fail(error, "the paths are too long for a line of a crontab");

    buf_printf(lines, "@reboot%.*s", STR_ARG(buf_str(&command)));
    buf_printf(lines, "*/%d * * * *%.*s", RETRY_MINUTES, STR_ARG(buf_str(&command)));
    const char *smi = program_find(install->arena, "nvidia-smi");
    if (install->now.power_limit_w)
        buf_printf(lines, "@reboot (%s -pm 1; %s -pl %d)" LINE_END, smi, smi,
                   install->now.power_limit_w);
    return 0;
}

int cron_plan(struct install *install, bool program_is_new, struct error *error)
{
    struct plan *plan = install->plan;
    AUTO(buf_free) struct buf wanted = {0};
    if (make_lines(install, &wanted, error) < 0)
        return -1;
    const char *lines = arena_copy(install->arena, buf_str(&wanted));
    plan_call(plan, "Add these lines to your crontab", replace_our_lines, lines)->shown = lines;
    /* Each stop leaves a gap in the recording. */
    if (install->cron_lines[0] && (program_is_new || strcmp(install->cron_lines, lines) != 0))
        plan_call(plan, "Stop the recorder, so that cron starts the new one", stop_recorders,
                  install->dir);

    if (install->now.power_limit_w && install->can_set_power_now) {
        const char *watts = arena_printf(install->arena, "%d", install->now.power_limit_w);
        plan_run(plan, "Keep the driver loaded", ARGV("nvidia-smi", "-pm", "1"))->may_fail = true;
        plan_run(plan, "Set the power limit now", ARGV("nvidia-smi", "-pl", watts));
    }
    plan_add_notice(
        plan,
        "Cron starts the recorder at boot, and within %d minutes whenever it is not "
        "running. It is outside your login session, so logging out does not stop it%s.",
        RETRY_MINUTES,
        systemd_kills_at_logout(install) ? ", even with this machine's KillUserProcesses" : "");
    if (!root_has("/run/crond.pid") && !root_has("/run/cron.pid") &&
        !root_has("/var/run/crond.pid"))
        plan_add_notice(
            plan, "No cron daemon seems to be running. The recorder will not start without one.");
    return 0;
}

/* Someone who may not use cron, or has none, must still be able to use the other methods. */
int cron_read(struct install *install, struct error *error)
{
    AUTO(table_free) struct table table = {0};
    bool uses_cron = install->before.method == METHOD_CRON || install->now.method == METHOD_CRON;
    bool has_failed =
        program_find(install->arena, "crontab") && read_table(install->arena, &table, error) < 0;
    install->cron_lines = arena_copy(install->arena, buf_str(&table.ours));
    return has_failed && uses_cron ? -1 : 0;
}

void cron_plan_removal(struct install *install)
{
    if (install->cron_lines[0])
        plan_call(install->plan, "Remove these lines from your crontab", replace_our_lines, "")
            ->shown = install->cron_lines;
}

void cron_plan_stop(struct install *install)
{
    if (install->cron_lines[0] || install->before.method == METHOD_CRON)
        plan_call(install->plan, "Stop the recorder that cron started", stop_recorders,
                  install->dir);
}
