#include "os/proc.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/pattern.h"
#include "os/fd.h"
#include "os/spawn.h"

#define FLAG_FORKED_WITHOUT_EXEC 0x40

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_SESSION = 6,
    STAT_FLAGS = 9,
    STAT_USER_TICKS = 14,
    STAT_SYSTEM_TICKS,
    STAT_CHILDREN_USER_TICKS,
    STAT_CHILDREN_SYSTEM_TICKS,
    STAT_START_TICKS = 22,
    STAT_RESIDENT_PAGES = 24,
    STAT_EXIT_CODE = 52,
};

struct path proc_path(const struct process *process, const char *format, ...)
{
    char name[NAME_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(name, sizeof name, format, args);
    va_end(args);
    if (!process->is_real)
        return root_path("/proc/%d/%s", process->pid, name);
    struct path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", process->pid, name);
    return path;
}

struct str proc_read_file(const struct process *process, const char *name, struct buf *buf)
{
    return file_read(buf, proc_path(process, "%s", name).text);
}

struct str proc_read_thread_file(const struct process *process, int thread, const char *name,
                                 struct buf *buf)
{
    return file_read(buf, proc_path(process, "task/%d/%s", thread, name).text);
}

/* If the line starts with `key`, leaves only its value. */
static inline bool take_key(struct str *line, const char *key)
{
    if (!str_starts(*line, key))
        return false;
    *line = str_trim(str_skip(*line, strlen(key)));
    return true;
}

/* This runs for every process on the machine, so it goes through the lines only once. */
static struct process read_status(int pid, bool is_real, const char *name)
{
    struct process process = {.pid = pid, .is_real = is_real, .age_s = NAN, .start_ticks = NAN};
    AUTO(buf_free) struct buf buf = {0};
    struct str lines = file_read_at_once(&buf, proc_path(&process, "%s", name).text);
    bool has_memory = false, has_threads = false;
    while (lines.len) {
        struct str line = str_split(&lines, '\n');
        if (take_key(&line, "Name:"))
            STR_COPY(process.name, line);
        else if (take_key(&line, "State:") && line.len)
            process.state = line.ptr[0];
        else if (take_key(&line, "PPid:"))
            process.parent = str_int(line, 0);
        else if (take_key(&line, "Uid:"))
            process.uid = (unsigned)fmin(fmax(str_number(line), 0), UINT_MAX);
        else if (take_key(&line, "VmSize:"))
            has_memory = true;
        else if (take_key(&line, "Threads:"))
            has_threads = str_int(line, 0) > 1;
        else if (take_key(&line, "SigPnd:") || take_key(&line, "ShdPnd:"))
            process.is_killed |= str_hex(line) >> (SIGKILL - 1) & 1;
        else if (take_key(&line, "voluntary_ctxt_switches:"))
            process.sleep_count = str_number(line);
    }
    process.is_zombie = is_one_of(process.state, "ZX");
    process.is_exiting = !has_memory && !process.is_zombie;
    process.is_gone = !process.state || (process.is_zombie && !has_threads);
    return process;
}

struct process proc_read(int pid)
{
    return read_status(pid, false, "status");
}

struct process proc_read_real(int pid)
{
    return read_status(pid, true, "status");
}

struct process proc_read_thread(const struct process *process, int thread)
{
    char name[32];
    snprintf(name, sizeof name, "task/%d/status", thread);
    return read_status(process->pid, process->is_real, name);
}

/* In the seconds of base/clock.h, so that a share of the CPU is the same on a fast clock. */
static double cpu_ticks_to_s(double ticks)
{
    return ticks / (double)sysconf(_SC_CLK_TCK) * clock_speed();
}

/* Fills the fields from STAT_STATE on. */
static void read_stat(const struct process *process, double *fields, size_t count)
{
    AUTO(buf_free) struct buf buf = {0};
    struct str stat = file_read_at_once(&buf, proc_path(process, "stat").text);
    /* The name before the state may contain anything, even ") ". */
    const char *name_end = memrchr(stat.ptr, ')', stat.len);
    struct str rest = name_end ? str_skip(stat, (size_t)(name_end - stat.ptr) + 2) : STR_EMPTY;
    for (size_t i = STAT_STATE; i < count; i++)
        fields[i] = str_number(str_split(&rest, ' '));
}

void proc_add_stat(struct process *process)
{
    double fields[STAT_RESIDENT_PAGES + 1];
    read_stat(process, fields, COUNT_OF(fields));
    process->start_ticks = fields[STAT_START_TICKS];
    process->leads_session = fields[STAT_SESSION] == process->pid;
    process->is_fork =
        (unsigned)fmin(fmax(fields[STAT_FLAGS], 0), UINT_MAX) & FLAG_FORKED_WITHOUT_EXEC;
    process->own_cpu_s = cpu_ticks_to_s(fields[STAT_USER_TICKS] + fields[STAT_SYSTEM_TICKS]);
    process->cpu_s = process->own_cpu_s + cpu_ticks_to_s(fields[STAT_CHILDREN_USER_TICKS] +
                                                         fields[STAT_CHILDREN_SYSTEM_TICKS]);
    process->ram_mib = fields[STAT_RESIDENT_PAGES] * getpagesize() / (double)MIB;
}

void proc_add_io(struct process *process)
{
    AUTO(buf_free) struct buf buf = {0};
    struct str io = file_read_at_once(&buf, proc_path(process, "io").text);
    process->read_bytes = str_number(value_of_key(io, "rchar"));
    process->written_bytes = str_number(value_of_key(io, "wchar"));
    process->disk_bytes =
        str_number(value_of_key(io, "read_bytes")) + str_number(value_of_key(io, "write_bytes"));
}

bool proc_is_running(const struct process *process)
{
    struct process now = read_status(process->pid, process->is_real, "status");
    if (now.is_gone)
        return false;
    proc_add_stat(&now);
    return now.start_ticks == process->start_ticks;
}

int proc_exit_status(const struct process *process)
{
    double fields[STAT_EXIT_CODE + 1];
    read_stat(process, fields, COUNT_OF(fields));
    return shell_status((int)fmin(fmax(fields[STAT_EXIT_CODE], 0), INT_MAX));
}

bool proc_has_signal(const struct process *process, const char *set, int number)
{
    AUTO(buf_free) struct buf buf = {0};
    return str_hex(value_of_key(proc_read_file(process, "status", &buf), set)) >> (number - 1) & 1;
}

double proc_age_s(const struct process *process, double uptime_s)
{
    return uptime_s - process->start_ticks / (double)sysconf(_SC_CLK_TCK);
}

struct str proc_read_command(const struct process *process, struct buf *buf)
{
    proc_read_file(process, "cmdline", buf);
    for (size_t i = 0; i < buf->len; i++)
        if (buf->ptr[i] == '\0' || buf->ptr[i] == '\n')
            buf->ptr[i] = ' ';
    return str_trim(buf_str(buf));
}

struct str proc_variable(struct str environ_text, const char *name)
{
    while (environ_text.len) {
        struct str value = str_split(&environ_text, '\0');
        if (str_is(str_split(&value, '='), name))
            return value;
    }
    return STR_EMPTY;
}

DIR *proc_list_threads(const struct process *process)
{
    return dir_open(proc_path(process, "task").text);
}

/* A zombie's descriptors are listed only under its remaining threads. */
DIR *proc_list_fds(const struct process *process)
{
    if (!process->is_zombie)
        return dir_open(proc_path(process, "fd").text);
    AUTO(close_dir) DIR *threads = proc_list_threads(process);
    for (int thread; (thread = proc_next_id(threads));) {
        if (thread == process->pid)
            continue;
        struct path path = proc_path(process, "task/%d/fd", thread);
        AUTO(close_dir) DIR *fds = dir_open(path.text);
        if (next_name(fds))
            return dir_open(path.text);
    }
    return NULL;
}

int proc_next_id(DIR *dir)
{
    for (const char *name; (name = next_name(dir));)
        if (is_digit(name[0]))
            return str_int(str_of(name), 0);
    return 0;
}

int proc_next_fd(DIR *fds, struct path *target)
{
    for (const char *name; fds && (name = next_name(fds));)
        if (dir_read_link(fds, name, target))
            return str_int(str_of(name), 0);
    return -1;
}

/* Unix sockets count only if they have a path: CUDA and DataLoader workers listen on others. */
static void list_listening_sockets(const struct process *process, struct buf *targets)
{
    static struct pattern listener = {
        .source = "(?m)^ *\\d+: \\S+ \\S+ 0A (?:\\S+ +){5}(?<inode>\\d+) |"
                  "^\\w+: \\w+ \\w+ 00010000 \\w+ \\w+ +(?<inode>\\d+) (?!@|.*/pymp-)"};
    static const char *const tables[] = {"net/tcp", "net/tcp6", "net/unix"};
    AUTO(buf_free) struct buf buf = {0};
    ARRAY_EACH(table, tables) {
        struct str rows = proc_read_file(process, *table, &buf);
        struct match match;
        for (size_t from = 0; pattern_find(&listener, rows, from, &match); from = match.end)
            buf_printf(targets, "socket:[%.*s]", STR_ARG(match_get(&match, "inode")));
    }
}

bool proc_is_listening(const struct process *process)
{
    AUTO(buf_free) struct buf listening = {0};
    AUTO(close_dir) DIR *fds = proc_list_fds(process);
    bool is_listed = false;
    for (struct path target; proc_next_fd(fds, &target) >= 0;) {
        if (!str_starts(str_of(target.text), "socket:["))
            continue;
        if (!is_listed)
            list_listening_sockets(process, &listening);
        is_listed = true;
        if (str_has(buf_str(&listening), target.text))
            return true;
    }
    return false;
}

double proc_private_mib(struct str statm)
{
    str_split(&statm, ' ');
    double pages = str_number(str_split(&statm, ' '));
    return (pages - str_number(statm)) * getpagesize() / (double)MIB;
}
