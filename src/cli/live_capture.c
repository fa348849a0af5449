#include "cli/live_capture.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/capture_file.h"
#include "capture/mask_inputs.h"
#include "capture/variables.h"
#include "cli/live_report.h"
#include "diagnose/diagnose.h"
#include "os/this_host.h"

/* A driver that hung makes a replay wait too, but a stranger's file must not choose for how long.
 */
#define MAX_SAVED_TIMEOUT_S 30.0
#define MAX_REPLAY_CPU_S 30

static enum exit_status reject(const char *action, const char *path, const struct error *error)
{
    cli_print_error("cannot %s %s: %s", action, path, error->text);
    return EXIT_ERROR;
}

static void tell_what_was_saved(const char *path, ssize_t bytes, bool lacks_crash)
{
    AUTO(buf_free) struct buf word = {0};
    buf_add_shell_word(&word, path);
    cli_print_error("saved %s (%zu KiB). Nothing was sent anywhere.", path,
                    (size_t)bytes / KIB + 1);
    cli_print_error(
        "it has what was read of the GPUs, their processes, the host and the kernel log.");
    cli_print_error("names, directories, secrets, addresses and serial numbers are masked.");
    if (lacks_crash)
        cli_print_error("it lacks the earlier crash; for that, add the output of: "
                        "gpuwhy explain --format markdown");
    cli_print_error("to look inside before you send it: tar -xzf %.*s", STR_ARG(buf_str(&word)));
}

enum exit_status live_capture_save(struct settings *settings, const char *path)
{
    struct error error;
    if (capture_file_check_new(path, &error) < 0 || capture_start_saving(&error) < 0)
        return reject("save", path, &error);
    variables_capture();
    capture_number("timeout", settings->timeout_s / clock_speed());
    capture_number("psu-watts", settings->supply_w);
    AUTO(evidence_free) struct evidence evidence = {0};
    AUTO(report_free) struct report report = {0};
    live_report_collect(settings, SCOPE_ALL, &evidence, &report);

    AUTO(inputs_free) struct inputs raw = {0};
    AUTO(inputs_free) struct inputs masked = {0};
    ssize_t bytes = capture_stop_saving(&raw, &error);
    if (bytes == 0) {
        host_add_own_names(&report);
        mask_inputs(&raw, &evidence, &report, &masked);
        bytes = capture_file_write(path, &masked, &error);
    }
    bool has_crash;
    enum exit_status status =
        live_report_finish(settings, SCOPE_ALL, &evidence, &report, &has_crash);
    if (bytes < 0)
        return reject("save", path, &error);
    tell_what_was_saved(path, bytes, has_crash);
    return status;
}

static void give_up(int signal_number)
{
    (void)signal_number;
    static const char message[] =
        "gpuwhy: the replay takes too long; no real machine is like this\n";
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_ERROR);
}

/* The readers expect what a kernel writes, and may be very slow on what a person made up. */
static void limit_cpu_time(void)
{
    signal(SIGXCPU, give_up);
    setrlimit(RLIMIT_CPU, &(struct rlimit){MAX_REPLAY_CPU_S, MAX_REPLAY_CPU_S + 1});
}

enum exit_status live_capture_replay(struct settings *settings, const char *path)
{
    struct error error;
    AUTO(inputs_free) struct inputs inputs = {0};
    limit_cpu_time();
    if (capture_file_read(path, &inputs, &error) < 0 || capture_start_replay(&inputs, &error) < 0)
        return reject("replay", path, &error);
    variables_capture();
    if (!settings->was_given[FLAG_TIMEOUT])
        settings->timeout_s = fmax(fmin(capture_number("timeout", NAN), MAX_SAVED_TIMEOUT_S), 0.1);
    if (!settings->was_given[FLAG_PSU_WATTS])
        settings->supply_w = capture_number("psu-watts", NAN);
    clock_set_speed(1);

    AUTO(evidence_free) struct evidence evidence = {0};
    AUTO(report_free) struct report report = {0};
    live_report_collect(settings, SCOPE_ALL, &evidence, &report);
    annotate_charts(&evidence, NULL, &report);
    enum exit_status status = settings_show_report(settings, &report);
    cli_print_error("this report is about the machine in %s, so do not run its commands here",
                    path);
    return status;
}
