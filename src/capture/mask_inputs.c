#include "capture/mask_inputs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>

#include "capture/masker.h"
#include "capture/variables.h"
#include "collect/files_answers.h"
#include "collect/host/kernel_log.h"
#include "model/secrets.h"
#include "os/sysroot.h"

#define CGROUPS "/sys/fs/cgroup"
#define FIRST_PERSONAL_UID 1000
#define FABRIC_UUID_DIGITS 32

static bool is_binary(struct str bytes)
{
    return memchr(bytes.ptr, '\0', bytes.len) != NULL;
}

static void mask_hardware(struct masker *masker, struct str text, struct buf *out)
{
    if (is_binary(text))
        buf_add(out, text);
    else
        mask_uuids(masker, text, out);
}

static void mask_all(struct masker *masker, struct str text, struct buf *out)
{
    (void)masker;
    if (str_trim(text).len)
        buf_puts(out, "MASKED\n");
}

/* Of the header of a PCIe capability. That of the serial number is followed by half of it. */
static void mask_capability(struct masker *masker, struct str text, struct buf *out)
{
    (void)masker;
    bool is_serial_number = text.len > 4 && text.ptr[0] == 3 && text.ptr[1] == 0;
    for (size_t i = 0; i < text.len; i++)
        buf_putc(out, (char)(is_serial_number && i >= 4 ? 0 : text.ptr[i]));
}

/* The answer starts with the UUID of the NVLink cluster. */
static void mask_fabric(struct masker *masker, struct str text, struct buf *out)
{
    struct str result = str_split(&text, '\n');
    buf_printf(out, "%.*s\n", STR_ARG(result));
    mask_hex(masker, str_take(text, FABRIC_UUID_DIGITS), out);
    buf_add(out, str_skip(text, FABRIC_UUID_DIGITS));
}

static void add_matches(struct pattern *pattern, struct str text, struct buf *out)
{
    struct match match;
    for (size_t from = 0; pattern_find(pattern, text, from, &match); from = match.end)
        buf_add(out, str_skip(str_take(text, match.end), match.start));
}

static void mask_modules(struct masker *masker, struct str text, struct buf *out)
{
    static struct pattern of_gpus = {.source = "/(?:nvidia|nouveau|amdgpu)[\\w-]*\\.ko[\\w.]*:"};
    (void)masker;
    add_matches(&of_gpus, text, out);
    if (text.len)
        buf_puts(out, "\n# other modules\n");
}

/* One that is not the system's may be named after a person or a team. */
static void mask_group(struct masker *masker, struct str text, struct buf *out)
{
    if (!text.len || str_is(text, "render") || str_is(text, "video"))
        buf_add(out, text);
    else
        mask_word(masker, text, out);
}

static void mask_gres_conf(struct masker *masker, struct str text, struct buf *out)
{
    static struct pattern keys = {.source = "(?im)\\bAutoDetect=\\w+ ?|\\b(?:NodeName|Name|File)=|"
                                            "^[ \\t]*Include |#|\\n| (?=\\w+=)"};
    (void)masker;
    add_matches(&keys, text, out);
}

/* A shared report keeps a path's last name, which here is that of a project or an environment. A
 * path may have spaces, so it ends only at the words that are known to follow one. */
static void mask_directories(struct masker *masker, struct str text, struct buf *out)
{
    static struct pattern personal = {
        .source = "(?<![\\w.])(?!/(?:usr/lib|usr/local/cuda|opt/rocm)|"
                  "/(?:usr|usr/local|opt/conda|dev/shm|tmp)/?(?: is | has |$))"
                  "(?<masked>/.*?)(?=, whose | is built | has (?:code|no) |$)"};
    static const struct mask_rule rules[] = {{.replacement = "/FOLDER", .pattern = &personal}, {0}};
    mask_prose(masker, str_of(mask_by_rules(rules, text, &masker->mask.arena)), out);
}

/* A version, such as 9.1.0.70, can look like an address. */
static void mask_answers(struct masker *masker, struct str text, struct buf *out)
{
    for (; text.len; buf_putc(out, '\n')) {
        for (struct str line = str_split(&text, '\n'); line.len; buf_putc(out, '\t')) {
            struct str value = str_split(&line, '\t');
            (str_has(value, "/") ? mask_directories : mask_known_names)(masker, value, out);
        }
        while (str_ends(buf_str(out), "\t"))
            out->len--;
    }
}

static void mask_other(struct masker *masker, struct str text, struct buf *out)
{
    if (is_binary(text))
        return;
    while (text.len) {
        size_t left = text.len;
        struct str line = str_split(&text, '\n');
        mask_prose(masker, line, out);
        if (line.len < left)
            buf_putc(out, '\n');
    }
}

#define PROCESS "^/proc/(?:\\d+|self)/(?:task/\\d+/)?"

/* The first row that matches an input's name applies. Without a function, it is left out. */
static struct rule {
    struct pattern names;
    mask_fn *mask;
} rules[] = {
    {{"^/(?:home|root|tmp|dev/shm|proc/net|sys/class/net)/|/"
      "(?:passwd|group|machine-id|boot_id|hostname|"
      "mounts|mountinfo|edid|vpd)$|^/proc/cmdline$"}},
    {{"^/sys/.*(?:serial|serial_number|asset_tag|/address)$"}, mask_all},
    {{"^/sys/.*/unique_id$"}, mask_hex},
    {{"^/sys/.*/(?:topology/nodes/\\d+/properties|xgmi_(?:device|hive)_id)$"}, mask_kfd_properties},
    {{"^/sys/.*/config\\" CAPTURED_PART "[1-9]"}, mask_capability},
    {{"^" CGROUPS "/.*\\" CAPTURED_LIST "$|" PROCESS "cgroup$"}, mask_cgroup},
    {{"^/sys/|^/usr/share/libdrm/"}, mask_hardware},
    {{PROCESS "status$"}, mask_status},
    {{PROCESS "stat$"}, mask_stat},
    {{PROCESS "cmdline$"}, mask_command_line},
    {{PROCESS "environ$"}, mask_environment},
    {{PROCESS "maps$"}, mask_mappings},
    {{PROCESS "fd/\\d+\\" CAPTURED_LINK "$"}, mask_open_file},
    {{PROCESS "(?:comm|(?:cwd|exe)\\" CAPTURED_LINK ")$"}, mask_all},
    {{"^/proc(?:/\\d+/(?:task|(?:task/\\d+/)?fd))?\\" CAPTURED_LIST
      "$|^/proc/(?:meminfo|vmstat|stat)$"},
     mask_hardware},
    {{PROCESS "fdinfo/|/osrelease$|^(?:" VARIABLES_INPUT "|leases)$"}, mask_known_names},
    {{"/modules\\.dep$"}, mask_modules},
    {{"^device-group$"}, mask_group},
    {{"/gres\\.conf$"}, mask_gres_conf},
    {{"^library/.*FabricInfo"}, mask_fabric},
    {{"^library/thread-|^numbers/"}, mask_uuids},
    {{"^" KERNEL_LOG_INPUT "$"}, mask_kernel_log},
    {{"^" FILES_ANSWERS_INPUT "$"}, mask_answers},
    {{"^" STUCK_FILE_INPUT "$"}, mask_directories},
    {{""}, mask_other},
};

static const struct rule *rule_for(const char *name)
{
    struct rule *rule = rules;
    while (!pattern_in(&rule->names, str_of(name)))
        rule++;
    return rule;
}

/* The path must be the one that a replay will make from the masked inputs. */
static void mask_path(struct masker *masker, struct str path, struct buf *out)
{
    struct str name = path_name(path);
    if (str_is(name, "gres.conf")) { /* $SLURM_CONF may name the cluster */
        buf_puts(out, "/etc/slurm/gres.conf");
    } else if (str_starts(path, CGROUPS "/")) {
        buf_puts(out, CGROUPS);
        mask_cgroup(masker, str_skip(str_take(path, path.len - name.len), strlen(CGROUPS)), out);
        mask_known_names(masker, name, out);
    } else if (str_starts(path, "/sys/firmware/efi/efivars/")) { /* its UUID is a standard's */
        buf_add(out, path);
    } else if (path.ptr[0] != '/' || str_starts(path, "/sys/") || str_starts(path, "/proc/")) {
        mask_uuids(masker, path, out);
    } else {
        mask_known_names(masker, path, out);
    }
}

static void add_input(struct masker *masker, const struct input *raw, struct inputs *masked)
{
    struct str path = str_of(raw->name);
    const struct rule *rule = rule_for(raw->name);
    if (!rule->mask || (str_ends(path, "/gres.conf") && !raw->bytes.len))
        return;
    masker->pid = str_starts(path, "/proc/") ? str_int(str_skip(path, strlen("/proc/")), 0) : 0;
    AUTO(buf_free) struct buf name = {0};
    AUTO(buf_free) struct buf bytes = {0};
    mask_path(masker, path, &name);
    buf_putc(&name, '\0');
    rule->mask(masker, raw->bytes, &bytes);

    struct input input = *raw;
    input.name = name.ptr;
    input.bytes = buf_str(&bytes);
    if (str_starts(path, "/proc/")) /* if it was slow, then the helper had no CPU */
        input.took_s = 0;
    /* Most descriptors are of no GPU. One that was in an earlier pass must not seem to stay so. */
    if (rule->mask == mask_open_file && !bytes.len) {
        const struct input *before =
            masked->list.count ? masked->list.items[masked->list.count - 1] : NULL;
        if (!before || strcmp(before->name, input.name) != 0)
            return;
        input.code = ENOENT;
    }
    inputs_add(masked, &input);
}

static void add_machine_names(struct mask *mask)
{
    AUTO(buf_free) struct buf buf = {0};
    mask_add_name(mask, root_read(&buf, "/proc/sys/kernel/hostname"));
    mask_add_name(mask, path_name(env_get("HOME")));
    static const char *const variables[] = {"USER",        "LOGNAME",         "SUDO_USER",
                                            "GPUWHY_HOST", "SLURMD_NODENAME", "SLURM_CLUSTER_NAME"};
    ARRAY_EACH(variable, variables)
        mask_add_name(mask, env_get(*variable));
    for (struct str lines = root_read(&buf, "/etc/passwd"); lines.len;) {
        struct str fields = str_split(&lines, '\n');
        struct str user = str_split(&fields, ':');
        str_split(&fields, ':');
        if (str_number(fields) >= FIRST_PERSONAL_UID)
            mask_add_name(mask, user);
    }
}

static uint64_t random_key(void)
{
    uint64_t key = 0;
    AUTO(close_fd) int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, &key, sizeof key) != sizeof key)
        memcpy(&key, (const void *)getauxval(AT_RANDOM), sizeof key); /* NOLINT(performance-*) */
    return key;
}

void mask_inputs(const struct inputs *raw, const struct evidence *evidence,
                 const struct report *report, struct inputs *masked)
{
    struct secrets secrets = {0};
    struct masker masker = {mask_for(report), random_key(), evidence->machine};
    secrets_learn(&secrets, environ, &masker.mask.arena);
    masker.mask.secrets = &secrets;
    masker.mask.is_off = false;
    add_machine_names(&masker.mask);
    LIST_EACH(input, raw->list)
        add_input(&masker, input, masked);
    inputs_sort(masked);
    mask_free(&masker.mask);
}
