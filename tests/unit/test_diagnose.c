#include "diagnose/classify/gpu_activity.h"
#include "diagnose/classify/gpu_limits.h"
#include "diagnose/classify/idle_leftovers.h"
#include "diagnose/classify/stack_lines.h"
#include "model/evidence.h"

#include "unit.h"

/* A 700 W GPU works at 680 W for ten seconds, and then stays at 100% load with `later_w`. */
static enum activity activity_after_work(double later_w, bool has_memory_load)
{
    AUTO(evidence_free) struct evidence evidence = {0};
    struct gpu *gpu = evidence_gpu(&evidence, &(struct gpu_id){.index = 0});
    for (int second = 0; second < 20; second++) {
        gpu->clock_s = second;
        gpu_set(gpu, GPU_POWER_LIMIT, 700);
        gpu_set(gpu, GPU_LOAD, 100);
        gpu_set(gpu, GPU_POWER, second < 10 ? 680 : later_w);
        if (has_memory_load)
            gpu_set(gpu, GPU_MEMORY_LOAD, second < 10 ? 40 : 0);
    }
    return gpu_activity(gpu, 12);
}

TEST(without_memory_load_only_a_low_draw_is_a_spin)
{
    assert_int_equal(activity_after_work(300, true), ACTIVITY_SPINNING);
    assert_int_equal(activity_after_work(300, false), ACTIVITY_WORKING);
    assert_int_equal(activity_after_work(125, false), ACTIVITY_SPINNING);
    assert_int_equal(activity_after_work(600, true), ACTIVITY_WORKING);
}

TEST(a_stored_id_from_a_newer_version_keeps_its_class)
{
    assert_null(finding_kind_named(str_of("job-new-failure")));
    assert_int_equal(finding_class_named(str_of("job-new-failure")), CLASS_JOB);
    assert_int_equal(finding_class_named(str_of("gpu-off-bus")), CLASS_GPU);
    assert_int_equal(finding_class_named(str_of("jobless")), CLASS_LOG);
}

static enum keep_reason keep_reason_of_listener(const char *name)
{
    AUTO(evidence_free) struct evidence evidence = {0};
    evidence_add_machine(&evidence, VIEW_NOW);
    *LIST_NEW(&evidence.arena, &evidence.machine->processes) = (struct process){1, .name = "init"};
    struct process *orphan = LIST_NEW(&evidence.arena, &evidence.machine->processes);
    *orphan = (struct process){40, 1, .is_fork = true, .listens = true, .watched_s = 60};
    STR_COPY(orphan->name, str_of(name));
    return leftover_keep_reason(&evidence, orphan);
}

TEST(a_data_worker_is_no_server_whatever_sockets_it_has_inherited)
{
    assert_int_equal(keep_reason_of_listener("pt_data_worker"), KEEP_NONE);
    assert_int_equal(keep_reason_of_listener("python"), KEEP_LISTENS);
}

TEST(a_limit_of_zero_does_not_hide_the_other)
{
    struct gpu gpu = {0};
    gpu_set(&gpu, GPU_TEMPERATURE_MAX, 0);
    gpu_set(&gpu, GPU_TEMPERATURE_SLOWDOWN, 92);
    assert_true(heat_limit_c(&gpu) == 92);
}

static void add_frame(struct arena *arena, struct stack *stack, enum frame_kind kind,
                      const char *file, const char *function)
{
    *LIST_NEW(arena, &stack->frames[kind]) = (struct frame){file, 7, function};
}

TEST(stacks_leave_out_the_launcher_addresses_and_template_arguments)
{
    AUTO(arena_free) struct arena arena = {0};
    struct stack_list list = {0};
    struct stack *launcher = LIST_NEW(&arena, &list.stacks), *rank = LIST_NEW(&arena, &list.stacks);
    *launcher = (struct stack){.pid = 10, .rank = NO_RANK, .worker = NO_WORKER};
    *rank = (struct stack){.pid = 11, .parent = launcher, .is_peer = true, .worker = NO_WORKER};
    add_frame(&arena, launcher, FRAME_MAIN, "torch/distributed/run.py", "main");
    add_frame(&arena, rank, FRAME_MAIN, "train.py", "<module>");
    add_frame(&arena, rank, FRAME_NATIVE, "", "0x7f3a1c2 (libc.so.6)");
    add_frame(&arena, rank, FRAME_NATIVE, "", "call<ptr<Work, null<Work> > >::wait (libtorch.so)");
    add_frame(&arena, rank, FRAME_NATIVE, "", "pybind11::initialize<ptr<Wo");
    add_frame(&arena, rank, FRAME_NATIVE, "", "<module> (train.py:7)");

    AUTO(buf_free) struct buf text = {0};
    stack_lines_add(&list, &text);
    assert_string_equal(arena_copy(&arena, buf_str(&text)),
                        "rank 0 (pid 11):\n"
                        "  train.py:7 in <module>\n"
                        "pid 10: the launcher, which waits for its ranks\n"
                        "rank 0 (pid 11), as py-spy sees it:\n"
                        "  call::wait (libtorch.so)\n"
                        "  pybind11::initialize\n"
                        "  <module> (train.py:7)\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stacks_leave_out_the_launcher_addresses_and_template_arguments),
        cmocka_unit_test(a_limit_of_zero_does_not_hide_the_other),
        cmocka_unit_test(without_memory_load_only_a_low_draw_is_a_spin),
        cmocka_unit_test(a_data_worker_is_no_server_whatever_sockets_it_has_inherited),
        cmocka_unit_test(a_stored_id_from_a_newer_version_keeps_its_class),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
