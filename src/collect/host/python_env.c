#include "collect/host/python_env.h"

#include <stdlib.h>
#include <unistd.h>

#include "os/helper_child.h"
#include "os/paths.h"
#include "os/sysroot.h"

static const char *resolved(struct arena *arena, const char *path)
{
    AUTO(free_pointer) char *real = realpath(root_path("%s", path).text, NULL);
    bool is_inside = real && str_starts(str_of(real), root_dir());
    return is_inside ? arena_copy(arena, str_of(real + strlen(root_dir()))) : path;
}

static const char *interpreter_in(struct arena *arena, struct str dir)
{
    static const char *const names[] = {"python", "python3"};
    ARRAY_EACH(name, names) {
        const char *path = arena_printf(arena, "%.*s/%s", STR_ARG(dir), *name);
        child_announce(path);
        if (root_has("%s", path))
            return path;
    }
    return NULL;
}

/* pyenv's shims are scripts that pick a version. */
static const char *resolve_shim(struct arena *arena, const char *shim)
{
    AUTO(buf_free) struct buf buf = {0};
    const char *pyenv = path_parent(arena, path_parent(arena, shim));
    const char *set = getenv("PYENV_VERSION");
    struct str versions =
        set ? str_of(set) : root_read_plain(&buf, "/proc/self/cwd/.python-version");
    if (!versions.len)
        versions = root_read_plain(&buf, "%s/version", pyenv);
    struct str version = str_split(&versions, '\n');
    return interpreter_in(
        arena, str_of(arena_printf(arena, "%s/versions/%.*s/bin", pyenv, STR_ARG(version))));
}

static const char *find_interpreter(struct arena *arena, const char *chosen)
{
    if (chosen && strchr(chosen, '/')) {
        AUTO(free_pointer) char *here = chosen[0] == '/' ? NULL : getcwd(NULL, 0);
        const char *path = here ? arena_printf(arena, "%s/%s", here, chosen) : chosen;
        const char *inside = interpreter_in(arena, str_of(arena_printf(arena, "%s/bin", path)));
        if (inside)
            return inside;
        return root_has("%s", path) ? path : NULL;
    }
    for (struct str dirs = env_get("PATH"); dirs.len;) {
        struct str dir = str_split(&dirs, ':');
        const char *path = chosen ? arena_printf(arena, "%.*s/%s", STR_ARG(dir), chosen)
                                  : interpreter_in(arena, dir);
        if (path && root_has("%s", path) && str_ends(dir, "/shims"))
            path = resolve_shim(arena, path);
        if (path && root_has("%s", path))
            return path;
    }
    return chosen
               ? interpreter_in(arena, str_of(arena_printf(arena, "/proc/self/cwd/%s/bin", chosen)))
               : NULL;
}

/* "python3.12", from the interpreter's real name or else from the one such directory in lib/. */
static const char *versioned_name(struct arena *arena, const char *interpreter, const char *prefix)
{
    struct str name = path_name(str_of(resolved(arena, interpreter)));
    if (str_starts(name, "python") && str_has(name, "."))
        return arena_copy(arena, name);
    AUTO(close_dir) DIR *dir = root_list("%s/lib", prefix);
    for (const char *entry; (entry = next_name(dir));)
        if (str_starts(str_of(entry), "python3."))
            return arena_copy(arena, str_of(entry));
    return "python3";
}

static void add_prefix(struct python_scan *scan, const char *prefix, const char *name)
{
    /* Fedora's pip installs into the first two, and Debian's into the third. */
    static const char *const layouts[] = {
        "%s/local/lib64/%s/site-packages", "%s/local/lib/%s/site-packages",
        "%s/local/lib/%s/dist-packages",   "%s/lib64/%s/site-packages",
        "%s/lib/%s/site-packages",         "%s/lib/python3/dist-packages%.0s",
    };
    ARRAY_EACH(layout, layouts)
        LIST_APPEND(&scan->arena, &scan->dirs, arena_printf(&scan->arena, *layout, prefix, name));
}

void python_scan_start(struct python_scan *scan, const char *chosen)
{
    struct arena *arena = &scan->arena;
    const char *interpreter = find_interpreter(arena, chosen);
    if (!interpreter)
        return;

    /* A virtual environment's interpreter is a link, and the link's own directory counts. */
    AUTO(buf_free) struct buf buf = {0};
    const char *base = path_parent(arena, path_parent(arena, resolved(arena, interpreter)));
    const char *own = path_parent(arena, path_parent(arena, interpreter));
    struct str settings = root_read_plain(&buf, "%s/pyvenv.cfg", own);
    scan->prefix = settings.len ? own : base;
    const char *name = versioned_name(arena, interpreter, scan->prefix);
    scan->interpreter = interpreter;
    scan->name = name;

    for (struct str extra = env_get("PYTHONPATH"); extra.len;)
        LIST_APPEND(arena, &scan->dirs, arena_copy(arena, str_split(&extra, ':')));
    if (settings.len)
        add_prefix(scan, own, name);
    if (settings.len && !str_has(value_of_key(settings, "include-system-site-packages"), "true"))
        return;
    if (getenv("HOME") && !getenv("PYTHONNOUSERSITE"))
        LIST_APPEND(arena, &scan->dirs,
                    arena_printf(arena, "%s/.local/lib/%s/site-packages", getenv("HOME"), name));
    add_prefix(scan, base, name);
}

void python_scan_free(struct python_scan *scan)
{
    buf_free(&scan->file);
    arena_free(&scan->arena);
}
