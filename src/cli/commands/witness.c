/* gpuwhy witness: on a second machine, keeps the last messages of others. */
#include <unistd.h>

#include "cli/flags.h"
#include "cli/notify_setting.h"
#include "os/paths.h"
#include "os/sysroot.h"
#include "witness/listener.h"

/* Each machine takes a dozen descriptors, of the usual 1,024. */
#define MAX_HOSTS 80

static const char *listen_at; /* in a config file, `listen` is for the recorder's metrics */
static struct listener_options options = {.max_hosts = 16, .watch.silence_s = 15};

static int store_sender(const char *text, struct error *error)
{
    struct address ip;
    if (!address_parse_ip(text, &ip))
        return fail(error, "must be an IP address, like 192.168.1.20, not '%s'", text);
    LIST_APPEND(&shared_settings.arena, &options.senders,
                arena_copy(&shared_settings.arena, str_of(ip.text)));
    return 0;
}

/* GPUWHY_DIR is not used, as it names this machine's own black box. */
static int choose_dir(struct settings *settings, struct error *error)
{
    const char *usual = path_of_witness(&settings->arena, geteuid() == 0);
    if (settings->was_given[FLAG_DIR])
        options.dir = settings->dir;
    else if (usual)
        options.dir = arena_copy(&settings->arena, str_of(root_path("%s", usual).text));
    else
        return fail(error, "HOME is not set; choose a directory with --dir");
    return path_check_for_writing(options.dir, error);
}

static enum exit_status witness(struct settings *settings, char **operands)
{
    (void)operands;
    static struct notifier notifier;
    notifier = notify_setting_notifier(notify_setting_take(settings));
    options.watch.notifier = &notifier;
    options.watch.log = cli_print_error;

    if (!listen_at)
        return cli_reject("say where to listen, such as --listen 0.0.0.0:6666");
    struct error error, why;
    if (address_parse(listen_at, WITNESS_PORT, &options.address, &why) < 0)
        fail(&error, "--listen %s", why.text);
    else if (choose_dir(settings, &error) == 0 && listener_run(&options, &error) == 0)
        return EXIT_NO_FAULT;
    return cli_fail(&error);
}

static const struct flag flags[] = {
    {"listen", "ADDRESS", "receive UDP at IP:PORT, or at PORT on loopback only",
     .text = &listen_at},
    {"from", "IP", "accept only this machine; give it once for each (default: any)",
     .store = store_sender},
    {.shared = FLAG_DIR,
     .help = "keep a black box for each machine here (default /var/lib/gpuwhy-witness for root, "
             "~/.local/state/gpuwhy-witness/HOST for others)"},
    {"max-hosts", "N", "keep at most N machines, of 74 MiB each (default 16)",
     .integer = &options.max_hosts, .min = 1, .max = MAX_HOSTS},
    {"silence", "SECONDS", "report a machine that has been silent for this long (default 15)",
     .number = &options.watch.silence_s, .min = 5, .max = 50},
    {.shared = FLAG_NOTIFY,
     .help = "tell ntfy, Slack, Discord or a webhook when a machine goes silent (or set "
             "GPUWHY_NOTIFY)"},
    {0},
};

const struct command command_witness = {
    .name = "witness",
    .summary = "on a second machine, keep another's last messages, and say when it stops",
    .usage = "gpuwhy witness --listen ADDRESS:PORT [OPTION]...",
    .description = "Keep the heartbeats and readings that 'gpuwhy record --witness' sends, and the "
                   "kernel's messages from netconsole. When a machine goes silent, ping it, and "
                   "say whether it still answers. It needs no root and no GPU, and runs until you "
                   "stop it. 'gpuwhy explain --dir' reads what it has kept.",
    .examples = "gpuwhy witness --listen 0.0.0.0:6666 --dir ~/witness\n"
                "gpuwhy record --witness 192.168.1.5   # on the GPU machine\n"
                "gpuwhy explain --dir ~/witness        # after a crash",
    .exit_status = "0 it was stopped, 2 bad usage or it could not listen.",
    .flags = flags,
    .run = witness,
};
