#include "cli/run_flags.h"

#include <signal.h>
#include <strings.h>

struct supervisor_options run_flags = {.hang_after_s = NAN};

const struct choice run_formats[] = {
    {"text", FORMAT_TEXT}, {"json", FORMAT_JSON}, {"markdown", FORMAT_MARKDOWN}, {0}};

static const struct choice probe_names[] = {{"all", DEBUG_ALL},       {"cuda", DEBUG_CUDA_ERROR},
                                            {"memory", DEBUG_MEMORY}, {"nan", DEBUG_NAN},
                                            {"ranks", DEBUG_RANKS},   {0}};

int run_flags_store_probes(const char *text, struct error *error)
{
    struct str rest = str_of(text);
    do {
        struct str name = str_split(&rest, ',');
        const struct choice *probe = probe_names;
        while (probe->name && !str_is(name, probe->name))
            probe++;
        if (!probe->name)
            return fail(error, "takes a list of cuda, memory, nan and ranks, not '%s'", text);
        run_flags.debug |= probe->value;
    } while (rest.len);
    return 0;
}

const char *run_flags_for_probes(unsigned probes, struct arena *arena)
{
    AUTO(buf_free) struct buf list = {0};
    for (const struct choice *probe = probe_names; probe->name; probe++) {
        if ((probes & probe->value) != probe->value)
            continue;
        buf_printf(&list, "%s%s", list.len ? "," : "", probe->name);
        probes &= ~probe->value;
    }
    return arena_printf(arena, "--debug=%.*s", STR_ARG(buf_str(&list)));
}

/* Python handles SIGINT whatever the script does, so that one shows nothing. */
static const struct choice checkpoint_signals[] = {
    {"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"TERM", SIGTERM}, {"HUP", SIGHUP}, {0}};

int run_flags_store_signal(const char *text, struct error *error)
{
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    for (const struct choice *choice = checkpoint_signals; choice->name; choice++)
        if (strcasecmp(choice->name, name) == 0 ||
            str_whole_number(str_of(name)) == (int)choice->value)
            run_flags.checkpoint_signal = (int)choice->value;
    return run_flags.checkpoint_signal
               ? 0
               : fail(error, "takes USR1, USR2, TERM or HUP, not '%s'", text);
}

static const char *signal_name(int number)
{
    const struct choice *choice = checkpoint_signals;
    while (choice->name && (int)choice->value != number)
        choice++;
    return choice->name;
}

const char *const *run_flags_list(const struct settings *settings, struct arena *arena)
{
    const struct gpu_request *gpus = &settings->gpus;
    const char *flags[] = {
        gpus->count ? arena_printf(arena, "--count=%d", gpus->count) : NULL,
        gpus->names ? arena_printf(arena, "--gpus=%s", gpus->names) : NULL,
        gpus->min_free_mib > 0 ? arena_printf(arena, "--min-free=%.0fM", gpus->min_free_mib) : NULL,
        settings->waits ? "--wait" : NULL,
        settings->was_given[FLAG_PYTHON] ? arena_printf(arena, "--python=%s", settings->python)
                                         : NULL,
        isnan(run_flags.hang_after_s)
            ? NULL
            : arena_printf(arena, "--hang-after=%.10g", run_flags.hang_after_s),
        run_flags.kills_on_hang ? "--kill-on-hang" : NULL,
        run_flags.stops_on_nan ? "--stop-on-nan" : NULL,
        run_flags.has_no_hook ? "--no-hook" : NULL,
        run_flags.guards_memory ? "--guard-memory" : NULL,
        run_flags.checkpoint_signal ? arena_printf(arena, "--checkpoint-signal=%s",
                                                   signal_name(run_flags.checkpoint_signal))
                                    : NULL,
    };
    const char **given = arena_alloc(arena, sizeof flags + sizeof *flags);
    size_t count = 0;
    ARRAY_EACH(flag, flags)
        if (*flag)
            given[count++] = *flag;
    return given;
}
