/* Adapts suggested commands to a log that came from Windows, and to WSL. */
#include "base/buf.h"
#include "diagnose/engine/finding_builder.h"

bool uses_powershell(audience_set readers)
{
    return (readers & AUDIENCE_BIT(AUDIENCE_WINDOWS)) &&
           !(readers & (AUDIENCE_BIT(AUDIENCE_WSL) | AUDIENCE_BIT(AUDIENCE_CONTAINER)));
}

static bool has_only(struct str text, const char *punctuation)
{
    for (size_t i = 0; i < text.len; i++)
        if (!is_alnum(text.ptr[i]) && !is_one_of(text.ptr[i], punctuation))
            return false;
    return true;
}

bool is_safe_on_windows(const char *value)
{
    return has_only(str_of(value), "_=.,:-+/\\ ");
}

/* NAME=value, with nothing in it that a shell would interpret. */
static bool is_plain_setting(struct str word)
{
    return has_only(word, "_=.,:-") && str_has(word, "=") && is_upper(word.ptr[0]);
}

/* PowerShell has no sudo, "export A=1" or "A=1 command". */
const char *powershell_command(struct arena *arena, const char *command)
{
    struct str rest = str_or_empty(command);
    if (str_starts(rest, "sudo "))
        return arena_printf(arena, "%s  # as administrator", command + strlen("sudo "));
    bool is_export = str_starts(rest, "export ");
    if (is_export)
        str_split(&rest, ' ');

    AUTO(buf_free) struct buf out = {0};
    for (struct str after = rest; rest.len; rest = after) {
        struct str value = str_split(&after, ' ');
        if (!is_plain_setting(value))
            break;
        struct str name = str_split(&value, '=');
        buf_printf(&out, "$env:%.*s='%.*s'%s", STR_ARG(name), STR_ARG(value),
                   after.len ? "; " : "");
    }
    if (!out.len || (is_export && rest.len))
        return command;
    buf_add(&out, rest);
    buf_puts(&out, "  # in PowerShell");
    return arena_copy(arena, buf_str(&out));
}

const char *wsl_command(struct arena *arena, const char *command)
{
    if (!str_starts(str_or_empty(command), "sudo nvidia-smi "))
        return command;
    const char *text = arena_replace(arena, str_of(command), "sudo ", "");
    struct str own = str_trim((struct str){text, strcspn(text, "&#")});
    const char *rest = arena_replace(arena, str_of(text + own.len), "  #", ";");
    return arena_printf(arena, "%.*s  # in PowerShell, as administrator%s", STR_ARG(own),
                        arena_replace(arena, str_of(rest), " &&", "; then in WSL:"));
}
