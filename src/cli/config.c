#include "cli/config.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/flags.h"
#include "os/safe_fs.h"
#include "os/sysroot.h"

/* Returns whether the line is valid. */
static bool read_line(const char *path, int number, struct str line)
{
    if (!str_has(line, "=")) {
        cli_print_error("%s:%d: expected 'name = value'", path, number);
        return false;
    }
    struct str name = str_trim(str_split(&line, '='));
    ARRAY_EACH(flag, shared_flags) {
        if (!flag->in_config || !str_is(name, flag->name))
            continue;
        struct error error;
        if (flags_store(flag, arena_copy(&shared_settings.arena, str_trim(line)), &error) == 0)
            return true;
        cli_print_error("%s:%d: %s %s", path, number, flag->name, error.text);
        return false;
    }
    cli_print_error("%s:%d: ignoring the unknown setting '%.*s'", path, number, STR_ARG(name));
    return true;
}

static bool read_file(const char *path)
{
    /* `sudo -E` keeps HOME, and root must not trust an ordinary user's file. */
    struct stat status;
    struct error error;
    if (stat(root_path("%s", path).text, &status) < 0)
        return true;
    if (geteuid() == 0 && safe_check_file(path, &error) < 0) {
        cli_print_error("ignoring %s: %s", path, error.text);
        return true;
    }

    AUTO(buf_free) struct buf file = {0};
    root_read(&file, "%s", path);
    if (file.len == 0 && status.st_size > 0)
        cli_print_error("%s: cannot read it: %s", path, strerror(errno));

    bool is_valid = true;
    struct str lines =
        str_skip(buf_str(&file), str_starts(buf_str(&file), "\uFEFF") ? strlen("\uFEFF") : 0);
    for (int number = 1; lines.len; number++) {
        struct str line = str_trim(str_split(&lines, '\n'));
        if (line.len && !str_starts(line, "#"))
            is_valid &= read_line(path, number, line);
    }
    return is_valid;
}

bool config_read(void)
{
    bool is_valid = read_file("/etc/gpuwhy/config");
    /* These are for the system's recorder. A witness follows one recorder of each machine, and a
     * user's jobs are announced only where that user chose. */
    if (geteuid() != 0) {
        shared_settings.listen = shared_settings.textfile = NULL;
        shared_settings.witness = (struct destination){0};
        shared_settings.notify = (struct notify_target){0};
    }

    AUTO(arena_free) struct arena scratch = {0};
    const char *dir = getenv("XDG_CONFIG_HOME");
    if ((!dir || dir[0] != '/') && getenv("HOME"))
        dir = arena_printf(&scratch, "%s/.config", getenv("HOME"));
    if (dir)
        is_valid &= read_file(arena_printf(&scratch, "%s/gpuwhy/config", dir));
    return is_valid;
}
