/* Child processes, signals and safe paths, on the real machine. */
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "unit.h"

#include "os/cgroup.h"
#include "os/fd.h"
#include "os/kill.h"
#include "os/proc.h"
#include "os/safe_fs.h"
#include "os/spawn.h"

static struct str run_shell(enum spawn_kind kind, const char *command, struct str input,
                            struct buf *buf)
{
    int fd = -1;
    struct spawn_options options = {
        .kind = kind,
        .path = "/bin/sh",
        .argv = ARGV("sh", "-c", command),
        .input = input,
        .outputs = {[STDOUT_FILENO] = &fd},
    };
    pid_t pid = spawn_start(&options, &(struct error){0});
    assert_true(pid > 0);
    struct str output = fd_read_text(fd, buf);
    assert_true(spawn_wait(pid, INFINITY, NULL));
    return output;
}

TEST(a_hook_gets_input_that_is_larger_than_a_default_pipe)
{
    static const char input[200000];
    AUTO(buf_free) struct buf buf = {0};
    struct str count =
        run_shell(SPAWN_USER_COMMAND, "wc -c", (struct str){input, sizeof input}, &buf);
    assert_int_equal(str_int(count, 0), sizeof input);
}

TEST(no_kind_of_child_inherits_a_descriptor)
{
    AUTO(buf_free) struct buf buf = {0};
    AUTO(close_fd) int fd = dup2(STDERR_FILENO, 40);
    assert_int_equal(fd, 40);
    const char *command = "test -e /proc/self/fd/40 || echo closed";
    for (enum spawn_kind kind = SPAWN_HELPER; kind <= SPAWN_USER_COMMAND; kind++)
        assert_true(str_is(run_shell(kind, command, STR_EMPTY, &buf), "closed"));
}

TEST(a_process_that_reused_a_pid_is_not_signalled)
{
    struct error error;
    struct spawn_options options = {
        .kind = SPAWN_TOOL, .path = "/bin/sleep", .argv = ARGV("sleep", "60")};
    struct process process = proc_read_real(spawn_start(&options, &error));
    assert_int_equal(kill_send(&process, SIGKILL, &error), -1);

    proc_add_stat(&process);
    struct process earlier = process;
    earlier.start_ticks--;
    assert_int_equal(kill_send(&earlier, SIGKILL, &error), 0);
    assert_int_equal(kill_send(&process, SIGTERM, &error), 0);
    int status = 0;
    assert_true(spawn_wait(process.pid, INFINITY, &status));
    assert_int_equal(WTERMSIG(status), SIGTERM);
    assert_false(proc_is_running(&process));
}

TEST(an_empty_entry_in_path_is_the_current_directory)
{
    AUTO(arena_free) struct arena arena = {0};
    const char *path = arena_copy(&arena, env_get("PATH"));
    assert_int_equal(chdir("/bin"), 0);
    setenv("PATH", ":/bin", 1);
    assert_string_equal(program_resolve(&arena, "sh"), "./sh");
    assert_string_equal(program_find_in_path(&arena, "sh"), "/bin/sh");
    setenv("PATH", path, 1);
}

TEST(links_and_parent_entries_lead_to_no_unchecked_directory)
{
    AUTO(arena_free) struct arena arena = {0};
    char top[] = "/tmp/gpuwhy-test-XXXXXX";
    assert_non_null(mkdtemp(top));
    assert_int_equal(chdir(top), 0);
    assert_int_equal(mkdir("own", 0700) | mkdir("shared", 0700) | chmod("shared", 0777), 0);
    assert_int_equal(symlink("../shared", "own/out") | symlink("loop", "loop"), 0);

    struct error error;
    const char *resolved = NULL;
    assert_int_equal(safe_check_dir(&arena, top, "/missing/../own/./new", &resolved, &error), 0);
    assert_string_equal(resolved, "/own/new");
    static const char *const unsafe[] = {"/missing/../shared/new", "/own/out/new", "/loop"};
    ARRAY_EACH(dir, unsafe)
        assert_int_equal(safe_check_dir(&arena, top, *dir, NULL, &error), -1);

    const char *const entries[] = {"loop", "own/out", "own", "shared", top};
    ARRAY_EACH(entry, entries)
        assert_int_equal(remove(*entry), 0);
}

static void add_group(void *groups, bool is_v1, struct str group)
{
    buf_printf(groups, "v%d:%.*s ", is_v1 ? 1 : 2, STR_ARG(group));
}

/* The kernel of CentOS 7 lists the two controllers in this order. */
TEST(a_cgroup_is_found_under_any_of_its_controllers)
{
    AUTO(buf_free) struct buf groups = {0};
    cgroup_walk(str_of("5:cpuset:/x\n4:cpuacct,cpu:/slurm/job\n0::/user\n"), "cpu", add_group,
                &groups);
    buf_putc(&groups, '\0');
    assert_string_equal(groups.ptr, "v1:/slurm/job v1:/slurm v1: v2:/user v2: ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hook_gets_input_that_is_larger_than_a_default_pipe),
        cmocka_unit_test(no_kind_of_child_inherits_a_descriptor),
        cmocka_unit_test(a_process_that_reused_a_pid_is_not_signalled),
        cmocka_unit_test(an_empty_entry_in_path_is_the_current_directory),
        cmocka_unit_test(links_and_parent_entries_lead_to_no_unchecked_directory),
        cmocka_unit_test(a_cgroup_is_found_under_any_of_its_controllers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
