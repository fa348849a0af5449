#include "cli/notify_setting.h"

#include "cli/flags.h"

#define VARIABLE "GPUWHY_NOTIFY"

int notify_setting_store(const char *text, struct error *error)
{
    struct settings *settings = &shared_settings;
    settings->notify = (struct notify_target){0};
    if (!text[0])
        return 0;
    int result = notify_target_parse(text, &settings->arena, &settings->notify, error);
    /* /proc shows the original arguments and variables, also for a forked child. */
    memset((char *)text, 'x', strlen(text));
    return result;
}

struct notify_target notify_setting_take(struct settings *settings)
{
    struct notify_target given = settings->notify;
    struct error error;
    const char *value = getenv(VARIABLE);
    bool is_invalid = value && notify_setting_store(value, &error) < 0;
    unsetenv(VARIABLE);
    if (settings->was_given[FLAG_NOTIFY])
        settings->notify = given;
    else if (is_invalid)
        cli_print_error("nothing will be sent: " VARIABLE " %s", error.text);
    return settings->notify;
}

static void say(void *context, const char *line)
{
    (void)context;
    cli_print_error("%s", line);
}

struct notifier notify_setting_notifier(struct notify_target target)
{
    return (struct notifier){target, say};
}
