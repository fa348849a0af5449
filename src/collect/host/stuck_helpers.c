#include "collect/host/stuck_helpers.h"

#include <unistd.h>

#include "base/clock.h"
#include "collect/host/processes.h"
#include "os/proc.h"

#define MAX_HELPER_WAIT_S 2.0
#define RECHECK_S 0.02

bool stuck_helpers_is_stuck(int pid)
{
    struct process helper = proc_read(pid);
    return (helper.uid == capture_number("uid", getuid()) || helper.uid == 0) && helper.is_killed &&
           !helper.is_gone;
}

void stuck_helpers_collect(struct collector *collector)
{
    /* A helper that was just killed may only need some time to close the GPUs. */
    double deadline_s =
        clock_monotonic_s() + fmin(collector->options->timeout_s / 4, MAX_HELPER_WAIT_S);
    bool has_waited = false;
    processes_list(collector);
    LIST_EACH(task, collector->tasks) {
        int pid = task->process.pid;
        struct str name = str_of(task->process.name);
        if (!task->process.is_killed || !str_starts(name, HELPER_NAME_PREFIX))
            continue;
        for (; stuck_helpers_is_stuck(pid) && clock_monotonic_s() < deadline_s; has_waited = true)
            clock_sleep(RECHECK_S);
        for (enum helper_kind kind = 0; kind < HELPER_KIND_COUNT; kind++)
            if (str_is(str_skip(name, strlen(HELPER_NAME_PREFIX)), helper_kind_name(kind)) &&
                stuck_helpers_is_stuck(pid))
                collector->stuck.pids[kind] = pid;
    }
    if (has_waited) { /* the list is out of date */
        LIST_TRUNCATE(collector->tasks, 0);
        processes_list(collector);
    }
}

struct stuck_helpers stuck_helpers_find(double timeout_s)
{
    struct collector collector = {.options = &(struct collect_options){.timeout_s = timeout_s}};
    stuck_helpers_collect(&collector);
    arena_free(&collector.scratch);
    return collector.stuck;
}
