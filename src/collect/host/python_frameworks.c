/* Reads what PyTorch, TensorFlow and JAX were built for, and which libraries would replace theirs.
 */
#include "base/pattern.h"
#include "collect/host/python_env.h"
#include "model/evidence.h"
#include "os/helper_child.h"
#include "os/sysroot.h"

static void send_fact(enum fact_id key, struct str value, const char *quote)
{
    if (value.len)
        CHILD_SEND(fact_record, .fact_id = (int)key, .value = value, .quote = str_or_empty(quote));
}

static struct str find_value(struct pattern *pattern, struct str text)
{
    struct match match;
    return pattern_find(pattern, text, 0, &match) ? match_get(&match, "value") : STR_EMPTY;
}

/* Reads a package's file into `scan->file`, and returns the directory where it was found. */
static const char *read_package_file(struct python_scan *scan, const char *file)
{
    LIST_EACH(dir, scan->dirs) {
        child_announce(dir);
        if (root_read_plain(&scan->file, "%s/%s", dir, file).len)
            return dir;
    }
    return NULL;
}

/* The group "value" in the first name in `dir` that matches. */
static const char *find_in_dir(struct python_scan *scan, const char *dir, struct pattern *pattern)
{
    child_announce(dir);
    AUTO(close_dir) DIR *names = root_list("%s", dir);
    for (const char *name; (name = next_name(names));) {
        struct str value = find_value(pattern, str_of(name));
        if (value.len)
            return arena_copy(&scan->arena, value);
    }
    return NULL;
}

static const char *find_installed(struct python_scan *scan, struct pattern *pattern)
{
    const char *found = NULL;
    LIST_EACH(dir, scan->dirs)
        found = found ? found : find_in_dir(scan, dir, pattern);
    return found;
}

static void send_architectures(struct python_scan *scan, enum fact_id key, struct pattern *entry,
                               const char *framework)
{
    AUTO(buf_free) struct buf list = {0};
    struct match match;
    for (size_t from = 0; pattern_find(entry, buf_str(&scan->file), from, &match); from = match.end)
        buf_printf(&list, "%s%.*s", list.len ? " " : "", STR_ARG(match_get(&match, "value")));
    send_fact(key, buf_str(&list),
              arena_printf(&scan->arena, "%s in %s is built for %.*s", framework, scan->prefix,
                           STR_ARG(buf_str(&list))));
}

/* Returns false if the directory has code for whole families, whose members are not known here. */
static bool add_targets(struct python_scan *scan, const char *dir, struct buf *targets)
{
    static struct pattern target = {.source = "gfx(?<value>\\d{2,3}[\\da-f])"};
    child_announce(dir);
    AUTO(close_dir) DIR *names = root_list("%s/rocblas/library", dir);
    for (const char *name; (name = next_name(names));) {
        const char *word =
            arena_printf(&scan->arena, " %.*s ", STR_ARG(find_value(&target, str_of(name))));
        if (strstr(name, "-generic"))
            return false;
        if (strlen(word) > 2 && !str_has(buf_str(targets), word))
            buf_puts(targets, targets->len ? word + 1 : word);
    }
    return true;
}

/* No file lists what PyTorch itself was built for, but no model runs without rocBLAS, whose files
 * are named by target. It comes with PyTorch, in packages beside it, or with ROCm. */
static void send_rocm_targets(struct python_scan *scan, const char *packages)
{
    struct arena *arena = &scan->arena;
    AUTO(buf_free) struct buf targets = {0};
    bool is_known = add_targets(scan, arena_printf(arena, "%s/torch/lib", packages), &targets);
    AUTO(close_dir) DIR *names = root_list("%s", packages);
    for (const char *name; (name = next_name(names));)
        if (str_starts(str_of(name), "_rocm_sdk_libraries"))
            is_known &=
                add_targets(scan, arena_printf(arena, "%s/%s/lib", packages, name), &targets);
    if (!targets.len)
        is_known &= add_targets(scan, "/opt/rocm/lib", &targets);
    struct str list = str_trim(buf_str(&targets));
    if (is_known && list.len < sizeof(struct fact){0}.value)
        send_fact(FACT_ROCM_TARGETS, list,
                  arena_printf(arena, "PyTorch in %s has code for gfx%s", scan->prefix,
                               arena_replace(arena, list, " ", ", gfx")));
}

static bool read_torch(struct python_scan *scan)
{
    static struct pattern version = {.source =
                                         "(?m)^__version__\\b[^=\\n]*= ['\"](?<value>[^'\"]+)"};
    static struct pattern cuda = {.source = "(?m)^cuda\\b[^=\\n]*= ['\"](?<value>[\\d.]+)"};
    static struct pattern hip = {.source = "(?m)^hip\\b[^=\\n]*= ['\"](?<value>[\\d.]+)"};
    /* Only "code=": "arch=compute_50" does not mean that PTX is included. */
    static struct pattern architecture = {.source = "\\bcode=(?<value>(?:sm|compute)_\\w+)"};
    const char *dir = read_package_file(scan, "torch/version.py");
    if (!dir)
        return false;

    struct str text = buf_str(&scan->file);
    struct str built_with = find_value(&cuda, text);
    struct str rocm = find_value(&hip, text);
    const char *kind = built_with.len ? "for CUDA " : "without CUDA";
    const char *quote = arena_printf(
        &scan->arena, "PyTorch %.*s in %s is built %s%.*s", STR_ARG(find_value(&version, text)),
        scan->prefix, rocm.len ? "for ROCm " : kind, STR_ARG(rocm.len ? rocm : built_with));
    send_fact(FACT_TORCH_VERSION, find_value(&version, text), quote);
    send_fact(FACT_ROCM_BUILD, rocm, quote);
    if (rocm.len)
        send_rocm_targets(scan, dir);
    send_fact(built_with.len ? FACT_TORCH_CUDA : FACT_CPU_BUILD,
              built_with.len ? built_with : str_of("cpu"), quote);

    root_read_plain(&scan->file, "%s/torch/include/ATen/cuda/CUDAConfig.h", dir);
    if (!scan->file.len) /* conda moves it */
        root_read_plain(&scan->file, "%s/include/ATen/cuda/CUDAConfig.h", scan->prefix);
    if (built_with.len)
        send_architectures(scan, FACT_TORCH_ARCHITECTURES, &architecture, "PyTorch");
    return true;
}

static bool read_tensorflow(struct python_scan *scan)
{
    static struct pattern cuda = {.source = "'cuda_version'[,:] '(?<value>\\d+\\.\\d+)"};
    static struct pattern architecture = {.source = "'(?<value>(?:sm|compute)_\\w+)'"};
    if (!read_package_file(scan, "tensorflow/python/platform/build_info.py"))
        return false;
    struct str built_with = find_value(&cuda, buf_str(&scan->file));
    send_fact(FACT_TENSORFLOW_CUDA, built_with,
              arena_printf(&scan->arena, "TensorFlow in %s is built for CUDA %.*s", scan->prefix,
                           STR_ARG(built_with)));
    send_architectures(scan, FACT_TENSORFLOW_ARCHITECTURES, &architecture, "TensorFlow");
    return true;
}

static bool read_jax(struct python_scan *scan)
{
    static struct pattern plugin = {
        .source = "^(?:jax_cuda|jaxlib-[\\d.]+\\+cuda)(?<value>\\d\\d)[_.].*dist-info$"};
    const char *major = find_installed(scan, &plugin);
    if (major)
        send_fact(
            FACT_JAX_CUDA, str_of(arena_printf(&scan->arena, "%s.x", major)),
            arena_printf(&scan->arena, "JAX in %s is built for CUDA %s", scan->prefix, major));
    return major != NULL;
}

/* Of a wheel's libraries, these two are known to break when an older one is loaded first. */
static void check_library_dir(struct python_scan *scan, const char *dir)
{
    static struct library {
        const char *name;
        struct pattern file, package;
    } libraries[] = {
        {"libnvJitLink",
         {.source = "^libnvJitLink\\.so\\.(?<value>\\d+\\.\\d+)"},
         {.source = "^nvidia_nvjitlink\\w*-(?<value>\\d+\\.\\d+)"}},
        {"libcudnn",
         {.source = "^libcudnn\\.so\\.(?<value>\\d+\\.\\d+)"},
         {.source = "^nvidia_cudnn(?:_cu\\d+)?-(?<value>\\d+\\.\\d+)"}},
    };
    ARRAY_EACH(library, libraries) {
        const char *found = find_in_dir(scan, dir, &library->file);
        const char *own = found ? find_installed(scan, &library->package) : NULL;
        if (own && str_int(str_of(found), 0) == str_int(str_of(own), 0) &&
            version_compare(found, own) < 0)
            send_fact(
                FACT_SHADOWING_LIBRARY, str_of(library->name),
                arena_printf(&scan->arena,
                             "LD_LIBRARY_PATH has %s, whose %s is %s; the environment's own is %s",
                             dir, library->name, found, own));
    }
    if (str_has(str_of(dir), "/compat") && root_has("%s/libcuda.so.1", dir))
        send_fact(FACT_COMPAT_LIBRARY, str_of(dir), "");
    if (str_has(str_of(dir), "/stubs") && root_has("%s/libcuda.so.1", dir))
        send_fact(FACT_STUB_LIBRARY, str_of(dir),
                  arena_printf(&scan->arena, "LD_LIBRARY_PATH has %s, whose libcuda is only a stub",
                               dir));
}

static const char *why_not_found(struct python_scan *scan, const char *chosen)
{
    if (scan->prefix)
        return arena_printf(&scan->arena,
                            "the Python in %s/ has no PyTorch, TensorFlow or JAX for CUDA",
                            scan->prefix);
    return chosen ? arena_printf(&scan->arena, "there is no Python at %s", chosen)
                  : "there is no Python on PATH";
}

void python_send_frameworks(const char *chosen)
{
    AUTO(python_scan_free) struct python_scan scan = {0};
    python_scan_start(&scan, chosen);
    bool has_framework = read_torch(&scan);
    has_framework |= read_tensorflow(&scan);
    has_framework |= read_jax(&scan);
    if (has_framework)
        send_fact(FACT_PYTHON, str_of(scan.prefix), "");
    else
        CHILD_SEND(unchecked_record, .what = str_of("your framework's build"),
                   .why = str_of(why_not_found(&scan, chosen)),
                   .how = str_of("gpuwhy check --python PATH"));

    for (struct str dirs = env_get("LD_LIBRARY_PATH"); dirs.len;)
        check_library_dir(&scan, arena_copy(&scan.arena, str_split(&dirs, ':')));
}
