/* Lists the installed packages, by the names of their metadata directories. */
#include <ctype.h>

#include "base/pattern.h"
#include "collect/host/python_env.h"
#include "model/run_setup.h"
#include "os/helper_child.h"
#include "os/sysroot.h"

#define MAX_MODULES_OF_PACKAGE 4

/* As pip spells it. */
static const char *normal_name(struct arena *arena, struct str name)
{
    char *normal = arena_alloc(arena, name.len + 1);
    for (size_t i = 0; i < name.len; i++)
        normal[i] = is_alnum(name.ptr[i]) ? (char)tolower(name.ptr[i]) : '-';
    return normal;
}

static void send_modules(struct python_scan *scan, const char *package, struct str modules)
{
    for (size_t count = 0; modules.len && count < MAX_MODULES_OF_PACKAGE; count++) {
        struct str module = str_trim(str_split(&modules, '\n'));
        if (module.len && strcmp(normal_name(&scan->arena, module), package) != 0)
            CHILD_QUEUE(part_record, .kind = PART_MODULE, .name = module, .value = str_of(package));
    }
}

void python_send_packages(const char *chosen)
{
    static struct pattern metadata = {
        .source = "^(?<name>\\w[\\w.]*)-(?<version>\\d[^-]*?)(?:-py.*)?\\.(?:dist|egg)-info$"};
    AUTO(python_scan_free) struct python_scan scan = {.interpreter = "", .name = ""};
    LIST(const char) sent = {0};
    python_scan_start(&scan, chosen);
    LIST_EACH(dir, scan.dirs) {
        child_announce(dir);
        AUTO(close_dir) DIR *entries = dir[0] == '/' ? root_list("%s", dir) : NULL;
        struct match match;
        for (const char *entry; (entry = next_name(entries));) {
            if (!pattern_find(&metadata, str_of(entry), 0, &match))
                continue;
            const char *name = normal_name(&scan.arena, match_get(&match, "name"));
            if (LIST_ANY(known, sent, strcmp(known, name) == 0)) /* Python takes the first */
                continue;
            LIST_APPEND(&scan.arena, &sent, name);
            CHILD_SEND(part_record, .kind = PART_PACKAGE, .name = str_of(name),
                       .value = match_get(&match, "version"));
            send_modules(&scan, name,
                         root_read_plain(&scan.file, "%s/%s/top_level.txt", dir, entry));
        }
    }
    CHILD_SEND(part_record, .kind = PART_PYTHON,
               .name = str_of(arena_replace(&scan.arena, str_of(scan.interpreter), "/./", "/")),
               .value = str_of(scan.name));
}
