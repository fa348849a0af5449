#include "run/inspect/py_spy.h"

#include <errno.h>
#include <sys/syscall.h>

#include "diagnose/classify/time_use.h"
#include "os/program.h"
#include "run/job/source_line.h"

#define RATE_HZ 50
#define MAX_DURATION_S 45.0 /* within the time limit of a program */
#define MAX_OUTPUT_BYTES (256 * MIB)

static void *record(void *context)
{
    struct py_spy *py_spy = context;
    AUTO(arena_free) struct arena scratch = {0};
    py_spy->result = program_run(
        &scratch,
        ARGV(py_spy->path, "record", "--nonblocking", "--idle", "--threads", "--subprocesses",
             "--full-filenames", "--format", "raw", "--rate", arena_printf(&scratch, "%d", RATE_HZ),
             "--duration", arena_printf(&scratch, "%.0f", fmin(py_spy->duration_s, MAX_DURATION_S)),
             "--output", arena_printf(&scratch, "/proc/%d/fd/%d", getpid(), py_spy->output_fd),
             "--pid", arena_printf(&scratch, "%d", py_spy->pid)),
        NULL, NULL, &py_spy->error);
    return NULL;
}

/* Not thread_start(): py-spy would inherit its blocked signals, and survive Ctrl-C. */
int py_spy_start(struct py_spy *py_spy, struct error *error)
{
    py_spy->output_fd = (int)syscall(SYS_memfd_create, "py-spy", 0);
    int failure =
        py_spy->output_fd < 0 ? errno : pthread_create(&py_spy->thread, NULL, record, py_spy);
    if (!failure)
        return 0;
    close_fd(&py_spy->output_fd);
    return fail(error, "py-spy was not started: %s", strerror(failure));
}

static enum time_use use_of(int pid, struct str frames)
{
    struct frame_record innermost = {0};
    struct str path = STR_EMPTY;
    for (struct str rest = frames; frames_next(&rest, &innermost, &path);)
        continue;
    AUTO(buf_free) struct buf buf = {0};
    struct str line = source_line(&(struct process){pid}, path, innermost.line, &buf);
    return time_use_of(frames, str_split(&line, '#'), false);
}

/* A line has its process and those above it, its thread, its frames and a count of samples. */
static void read_line(struct profile *profile, struct str line)
{
    static struct pattern layout = {.source = "^(?:.*;)?process (?<pid>\\d+):\".*?\";thread "
                                              "\\((?<thread>\\w+)\\)(?:: (?<name>[^;]*))?;"
                                              "(?<frames>.*) (?<samples>\\d+)$"};
    struct match match;
    if (!pattern_find(&layout, line, 0, &match))
        return;
    int pid = str_int(match_get(&match, "pid"), 0);
    struct process_profile *process = profile_process(profile, pid);
    struct str frames = frames_since_fork(match_get(&match, "frames"));
    /* py-spy names no thread in a program that has not imported threading. */
    bool is_main = str_is(match_get(&match, "name"), "MainThread") ||
                   str_int(match_get(&match, "thread"), 0) == pid ||
                   (!match_get(&match, "name").len && str_starts(frames, "<module> "));
    if (process && is_main)
        profile_add_stack(
            profile, process,
            (struct sampled_stack){frames, use_of(pid, frames),
                                   str_number(match_get(&match, "samples")) / RATE_HZ});
}

void py_spy_read(struct profile *profile, struct str output)
{
    while (output.len)
        read_line(profile, str_split(&output, '\n'));
}

int py_spy_finish(struct py_spy *py_spy, struct profile *profile, struct error *error)
{
    AUTO(close_fd) int fd = py_spy->output_fd;
    AUTO(buf_free) struct buf output = {0};
    pthread_join(py_spy->thread, NULL);
    fd_read(fd, &output, MAX_OUTPUT_BYTES);
    py_spy_read(profile, buf_str(&output));
    if (LIST_ANY(process, profile->processes, process->stacks.count))
        return 0;
    return fail(error, "%s", py_spy->result < 0 ? py_spy->error.text : "py-spy read no stack");
}
