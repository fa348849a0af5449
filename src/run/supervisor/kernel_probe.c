/* The probe for a CUDA error. The driver writes a light core dump, which names the kernel, and then
 * aborts the process. Launches are made to wait, so Python's stacks at the abort show the call.
 * The files lie beside the run's record, in a directory that only the user can read. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "blackbox/run_records.h"
#include "collect/backends/backend_table.h"
#include "os/safe_fs.h"
#include "os/sysroot.h"
#include "parse/cuda/abort_stacks.h"
#include "parse/cuda/core_dump.h"
#include "run/supervisor/supervisor_internal.h"

/* Each follows the record's name, and is followed by a pid. The second is as in the hook. */
#define DUMP_SUFFIX ".core."
#define ABORT_SUFFIX ".abort."

/* Never skip_abort: the error could then be lost, and the job go on with bad data. */
#define LIGHT_DUMP                                                                                 \
    "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,"        \
    "skip_constbank_memory"
#define FIRST_DRIVER_WITH_FLAGS 550
#define MAX_STACKS_BYTES MIB

static void set_default(struct supervisor *supervisor, const char *name, const char *value)
{
    if (!getenv(name))
        supervisor_set_variable(supervisor, arena_printf(&supervisor->arena, "%s=%s", name, value));
}

static void arm_dump(struct supervisor *supervisor)
{
    struct arena *arena = &supervisor->arena;
    AUTO(free_pointer)
    char *dir = realpath(arena_printf(arena, "%s/" RUNS_DIR, supervisor->options->box.dir), NULL);
    if (!dir || strchr(dir, '%'))
        return;
    set_default(supervisor, "CUDA_COREDUMP_FILE",
                arena_printf(arena, "%s/%s" DUMP_SUFFIX "%%p", dir, supervisor->name));
    set_default(supervisor, "CUDA_COREDUMP_GENERATION_FLAGS", LIGHT_DUMP);
    if (root_number("/sys/module/nvidia/version") < FIRST_DRIVER_WITH_FLAGS)
        set_default(supervisor, "CUDA_ENABLE_LIGHTWEIGHT_COREDUMP", "1");
    /* These lines often name the kernel too, even if the disk is full. */
    set_default(supervisor, "CUDA_COREDUMP_SHOW_PROGRESS", "1");
    set_default(supervisor, "CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1");
}

void kernel_probe_arm(struct supervisor *supervisor, bool has_hook)
{
    struct run *run = &supervisor->run;
    if (!(run->debug & DEBUG_CUDA_ERROR))
        return;
    if (!getenv("CUDA_LAUNCH_BLOCKING")) {
        supervisor_set_variable(supervisor, LAUNCH_BLOCKING);
        run->settings = arena_printf(&supervisor->arena, LAUNCH_BLOCKING " %s",
                                     run->settings ? run->settings : "");
    }
    if (backend_chosen()->vendor == VENDOR_AMD) /* HIP's way to the same end */
        set_default(supervisor, "AMD_SERIALIZE_KERNEL", "3");
    /* A user who has turned dumps on also decides what they hold, and keeps them. */
    if (!supervisor->cannot_record && !getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION"))
        arm_dump(supervisor);
    if (!has_hook)
        set_default(supervisor, "PYTHONFAULTHANDLER", "1");
}

static DIR *list_runs(const struct supervisor *supervisor)
{
    return fdopendir(openat(supervisor->runs_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

/* The pid in the name of one of this run's files with that suffix, or 0. */
static int pid_of_file(const struct supervisor *supervisor, const char *name, const char *suffix)
{
    struct str rest = str_skip(str_of(name), strlen(supervisor->name));
    return str_starts(str_of(name), supervisor->name) && str_starts(rest, suffix)
               ? str_int(str_skip(rest, strlen(suffix)), 0)
               : 0;
}

/* Of several ranks' dumps, the first that was finished and can be read. Returns its pid, or 0. */
static int read_first_dump(struct supervisor *supervisor, struct kernel_fault *fault)
{
    int first_pid = 0;
    double first_s = INFINITY;
    AUTO(close_dir) DIR *dir = list_runs(supervisor);
    for (const char *name; (name = next_name(dir));) {
        int pid = pid_of_file(supervisor, name, DUMP_SUFFIX);
        AUTO(close_fd) int fd = pid ? safe_open_regular(supervisor->runs_fd, name) : -1;
        struct stat status;
        if (fd < 0 || fstat(fd, &status) < 0)
            continue;
        double written_s = clock_seconds(status.st_mtim);
        if (written_s >= first_s)
            continue;
        struct kernel_fault read = {0};
        struct error error;
        if (core_dump_read(fd, &read, &supervisor->arena, &error) == 0) {
            *fault = read;
            first_pid = pid;
            first_s = written_s;
        } else if (!first_pid) {
            fault->unread = arena_copy(&supervisor->arena, str_of(error.text));
        }
    }
    return first_pid;
}

/* `pid` is 0 for any process. */
static bool read_stacks(struct supervisor *supervisor, int pid, struct kernel_fault *fault)
{
    AUTO(close_dir) DIR *dir = list_runs(supervisor);
    for (const char *name; (name = next_name(dir));) {
        int owner = pid_of_file(supervisor, name, ABORT_SUFFIX);
        if (!owner || (pid && owner != pid))
            continue;
        AUTO(buf_free) struct buf text = {0};
        AUTO(close_fd) int fd = safe_open_regular(supervisor->runs_fd, name);
        fd_read(fd, &text, MAX_STACKS_BYTES);
        if (abort_stacks_read(buf_str(&text), fault, &supervisor->arena))
            return true;
    }
    return false;
}

void kernel_probe_read(struct supervisor *supervisor, struct str output)
{
    if (!(supervisor->run.debug & DEBUG_CUDA_ERROR))
        return;
    struct arena *arena = &supervisor->arena;
    struct kernel_fault *fault = ARENA_NEW(arena, struct kernel_fault);
    fault->device = -1;
    int pid = read_first_dump(supervisor, fault);
    /* A fork writes to its parent's file, and a job that enables faulthandler to its own output. */
    if (!read_stacks(supervisor, pid, fault) && !read_stacks(supervisor, 0, fault))
        abort_stacks_read(output, fault, arena);

    const char **texts[2 + MAX_LAUNCH_FRAMES] = {&fault->kernel, &fault->source};
    for (size_t i = 0; i < MAX_LAUNCH_FRAMES; i++)
        texts[2 + i] = &fault->launch[i];
    ARRAY_EACH(text, texts)
        if (**text)
            **text = secrets_mask(&supervisor->secrets, str_of(**text), arena);
    supervisor->run.kernel_fault = fault;
}

void kernel_probe_remove_files(const struct supervisor *supervisor)
{
    AUTO(close_dir) DIR *dir = supervisor->run.debug ? list_runs(supervisor) : NULL;
    for (const char *name; (name = next_name(dir));)
        if (pid_of_file(supervisor, name, DUMP_SUFFIX) ||
            pid_of_file(supervisor, name, ABORT_SUFFIX))
            unlinkat(supervisor->runs_fd, name, 0);
}
