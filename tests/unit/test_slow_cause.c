/* Each cause of slowness in a made-up profile, from its stacks to its finding. */
#include "diagnose/classify/slow_cause.h"
#include "diagnose/classify/time_use.h"
#include "diagnose/diagnose.h"
#include "run/profiler/pace_tracker.h"
#include "unit.h"

/* The environment has the name of a package. */
#define PACKAGES "/envs/torch/lib/python3.12/site-packages/"
#define LOOP(line) "<module> (/job/train.py:" #line ")"
#define FORWARD LOOP(20) ";Module._call_impl (" PACKAGES "torch/nn/modules/module.py:9)"
#define BACKWARD LOOP(21) ";_engine_run_backward (" PACKAGES "torch/autograd/graph.py:9)"
#define NEXT_BATCH LOOP(19) ";__next__ (" PACKAGES "torch/utils/data/dataloader.py:9)"
#define NEW_WORKERS LOOP(19) ";__init__ (" PACKAGES "torch/utils/data/dataloader.py:9)"
#define LOADING                                                                                    \
    "fetch (" PACKAGES "torch/utils/data/_utils/fetch.py:9);Images.__getitem__ (data.py:31)"
#define SAVING LOOP(30) ";save (" PACKAGES "torch/serialization.py:9)"
#define COMPILING FORWARD ";_compile (" PACKAGES "torch/_dynamo/convert_frame.py:9)"
#define PLOTTING LOOP(31) ";savefig (" PACKAGES "matplotlib/figure.py:9)"
#define NUMPY LOOP(32) ";sort (" PACKAGES "numpy/_core/fromnumeric.py:9)"
#define SPAN_S 12

static struct evidence evidence;
static struct profile profile;
static struct process_profile *lead;
static struct gpu_profile *row;
static struct gpu *gpu;

static struct process_profile *add_process(double cores)
{
    struct process_profile *process = LIST_NEW(&profile.arena, &profile.processes);
    *process = (struct process_profile){100 + (int)profile.processes.count, .rank = NO_RANK,
                                        .run_s = cores * SPAN_S, .busy_threads = 1,
                                        .facts = {NAN, NAN, NAN, NAN}};
    return process;
}

static void spend(struct process_profile *process, double share, const char *frames,
                  const char *line)
{
    enum time_use use = time_use_of(str_of(frames), str_of(line), false);
    profile_add_stack(&profile, process,
                      (struct sampled_stack){str_of(frames), use, share * SPAN_S});
    profile.totals.use_s[use] += share * SPAN_S;
    profile.totals.episodes[use] = SPAN_S;
}

static int clear(void **state)
{
    (void)state;
    arena_free(&profile.arena);
    evidence_free(&evidence);
    evidence = (struct evidence){0};
    return 0;
}

static void start_job(double load)
{
    clear(NULL);
    profile = (struct profile){.span_s = SPAN_S,
                               .cpu = {SPAN_S, 16, 16, NAN},
                               .could_use_gpu = true,
                               .has_trained = true,
                               .steps_per_s = 10,
                               .totals = {SPAN_S, 10 * SPAN_S}};
    gpu = evidence_gpu(&evidence, &(struct gpu_id){.index = 0});
    gpu_set(gpu, GPU_CAPABILITY, 8.6);
    row = LIST_NEW(&profile.arena, &profile.gpus);
    *row = (struct gpu_profile){gpu, load, 0.2, 200, .tensor_load = NAN, .float32_load = NAN};
    profile.lead = lead = add_process(1);
}

static void start_job_with_workers(int count, double cores_each)
{
    start_job(0.25);
    spend(lead, 0.75, NEXT_BATCH, "");
    spend(lead, 0.25, FORWARD, "");
    for (int i = 0; i < count; i++) {
        struct process_profile *worker = add_process(cores_each);
        worker->is_worker = true;
        spend(worker, 1, LOADING, "");
    }
}

static void expect(const char *title, const char *step)
{
    struct run run = {.command = "", .label = "", .dir = "", .slowdown = slow_cause_find(&profile)};
    struct job job = {&run};
    AUTO(evidence_free) struct evidence only_the_job = {.job = &job};
    AUTO(report_free) struct report report = {0};
    diagnose(&only_the_job, &report);
    assert_int_equal(report.findings.count, 1);
    const struct finding *finding = report.findings.items[0];
    assert_string_equal(finding->title, title);
    if (!strstr(finding->steps.items[0]->action, step))
        assert_string_equal(finding->steps.items[0]->action, step);
}

#define EXPECT_NOTHING() assert_int_equal(slow_cause_find(&profile).cause, SLOW_NONE)
#define WAITS_FOR_DATA "The GPU waits for data 75% of the time, in Images.__getitem__ (data.py:31)"

TEST(a_loader_gets_the_cure_that_its_cpu_use_allows)
{
    start_job_with_workers(2, 1);
    expect(WAITS_FOR_DATA, "2 workers use 2 of 16 cores: try num_workers=10, for up to 4 times");
    start_job_with_workers(8, 1);
    expect(WAITS_FOR_DATA, "try num_workers=15, for up to 1.9 times");
    start_job_with_workers(15, 1);
    expect(WAITS_FOR_DATA, "Make data.py:31 cheaper");
    start_job_with_workers(4, 0.05);
    expect(WAITS_FOR_DATA, "mostly waits, so let more reads overlap: try num_workers=20");
    start_job_with_workers(32, 0.05);
    expect(WAITS_FOR_DATA, "Copy the data to a local SSD or to /dev/shm");

    start_job_with_workers(2, 1);
    spend(lead, 2, NEW_WORKERS, "");
    expect("The GPU waits 75% of the time for the DataLoader's workers to start and stop, at "
           "train.py:19",
           "persistent_workers=True");
}

TEST(one_worker_is_never_the_cure)
{
    start_job(0.25);
    spend(lead, 0.75, NEXT_BATCH ";" LOADING, "");
    spend(lead, 0.25, FORWARD, "");
    profile.cpu.allowed_cores = 2;
    expect(WAITS_FOR_DATA, "try num_workers=2, for up to");
    profile.cpu.allowed_cores = 1;
    expect(WAITS_FOR_DATA, "Make data.py:31 cheaper");
}

TEST(a_wait_costs_only_the_gpus_idle_time)
{
    start_job_with_workers(2, 1);
    row->load = 0.6;
    assert_float_equal(slow_cause_find(&profile).lost_share, 0.4, 1e-6);
    row->load = 0.9;
    EXPECT_NOTHING();
}

static void wait_for_cores(double threads)
{
    LIST_EACH(process, profile.processes) {
        process->wait_s = 3 * process->run_s;
        process->busy_threads = threads;
    }
}

TEST(a_lack_of_cores_is_put_down_to_its_limit)
{
    start_job_with_workers(8, 0.125);
    profile.cpu.quota_cores = 2;
    profile.cpu.throttled_share = 0.9;
    expect("The GPU waits 75% of the time, because the job has a CPU quota of 2 cores; most of its "
           "time is spent in Images.__getitem__ (data.py:31)",
           "Give the job 8 cores, for up to 4 times");

    start_job_with_workers(8, 0.125);
    wait_for_cores(1);
    expect("The GPU waits 75% of the time, because other programs use the job's cores", "renice");
    profile.cpu.allowed_cores = 2;
    assert_int_equal(slow_cause_find(&profile).cause, SLOW_FEW_CORES);

    start_job_with_workers(7, 2);
    wait_for_cores(16);
    expect(
        "The GPU waits 75% of the time, because too many threads compete for the job's cores, in "
        "Images.__getitem__ (data.py:31)",
        "threads of each process to 2");
}

TEST(a_wait_for_the_gpus_own_work_is_no_fault)
{
    start_job(0.95);
    spend(lead, 0.9, LOOP(22), " loss .item");
    spend(lead, 0.1, FORWARD, "");
    EXPECT_NOTHING();
    row->load = 0.1;
    expect("The job loses 90% of its time by reading values from the GPU again and again, at "
           "train.py:22",
           "Keep the values of train.py:22 on the GPU");
}

TEST(copies_are_put_down_to_the_link_if_it_is_narrow)
{
    start_job(0.2);
    spend(lead, 0.8, LOOP(18), "x = batch.cuda()");
    spend(lead, 0.2, FORWARD, "");
    expect("The job loses 80% of its time by copying data to or from the GPU, at train.py:18",
           "Copy less");
    gpu_set(gpu, GPU_LINK_WIDTH, 1);
    gpu_set(gpu, GPU_LINK_WIDTH_MAX, 16);
    expect("The job loses 75% of its time, because it copies at train.py:18 over only 1 of GPU 0's "
           "16 PCIe lanes",
           "a slot with 16 lanes");
}

TEST(tiny_kernels_are_told_from_other_work_on_the_cpu)
{
    start_job(0.2);
    spend(lead, 0.5, FORWARD, "");
    spend(lead, 0.5, BACKWARD, "");
    expect("The GPU is idle 80% of the time, because its kernels are too small, most of all at "
           "train.py:20",
           "larger batch");
    row->load = 0.5;
    EXPECT_NOTHING();
    row->load = 0.2;
    spend(lead, 3, NUMPY, "");
    expect("The GPU is idle 75% of the time, while the job runs other code at train.py:32",
           "out of the loop");
}

TEST(saving_compiling_and_logging_count_only_if_they_repeat)
{
    static const struct {
        const char *frames, *title, *step;
    } cases[] = {
        {SAVING, "The job spends 50% of its time saving checkpoints, at train.py:30",
         "50 times less often"},
        {COMPILING, "The job spends 50% of its time compiling again and again, at train.py:20",
         "same shapes"},
        {PLOTTING, "The GPU is idle 50% of the time, while the job logs or plots, at train.py:31",
         "less often"},
    };
    ARRAY_EACH(each, cases) {
        start_job(0.5);
        spend(lead, 0.5, each->frames, "");
        spend(lead, 0.5, BACKWARD, "");
        expect(each->title, each->step);
        ARRAY_EACH(episodes, profile.totals.episodes)
            *episodes = 2;
        EXPECT_NOTHING();
    }
}

TEST(a_low_clock_counts_only_with_heat_or_a_lowered_limit)
{
    start_job(1);
    gpu_set(gpu, GPU_CLOCK, 1000);
    gpu_set(gpu, GPU_CLOCK_MAX, 2000);
    gpu_set(gpu, GPU_POWER_LIMIT, 200);
    gpu_set(gpu, GPU_POWER_LIMIT_MAX, 220);
    EXPECT_NOTHING();
    gpu_set(gpu, GPU_POWER_LIMIT_MAX, 450);
    expect("The job loses about 50% of its time, because GPU 0 is limited to 200 W, of up to 450 W",
           "power supply");
    gpu_set(gpu, GPU_SLOWED_BY_HEAT_SW, 1);
    expect("The job loses about 50% of its time, because GPU 0 is too hot and runs at 1000 of 2000 "
           "MHz",
           "fans");
}

TEST(float32_counts_only_while_tensor_cores_are_idle)
{
    start_job(1);
    spend(lead, 1, FORWARD, "");
    lead->facts = (struct training_facts){0, 100, .float32_products = 12};
    assert_int_equal(slow_cause_find(&profile).cause, SLOW_FLOAT32);
    row->memory_load = 0.8;
    EXPECT_NOTHING();
    row->float32_load = 0.71;
    row->tensor_load = 0.3;
    EXPECT_NOTHING();
    row->tensor_load = 0;
    expect("The job loses about 67% of its time by computing in float32 at train.py:20, with the "
           "GPU's "
           "tensor cores idle",
           "torch.bfloat16");
    gpu_set(gpu, GPU_CAPABILITY, 7.5);
    assert_true(slow_cause_find(&profile).wanted == 7.5);
    gpu_set(gpu, GPU_CAPABILITY, 6.1);
    EXPECT_NOTHING();
}

TEST(a_neighbour_costs_a_light_job_only_the_time_that_it_waits)
{
    start_job(1);
    spend(lead, 1, FORWARD, "");
    row->neighbour = &(struct holder){4711, "python"};
    row->busy_neighbours = 1;
    row->own_load = row->others_load = 0.5;
    expect("The job loses 50% of its time to python (4711), which also uses GPU 0",
           "up to 2 times");
    row->own_load = 0.05;
    row->others_load = 0.95;
    EXPECT_NOTHING();
    spend(lead, 1, LOOP(22), " .item");
    expect("The job loses about 45% of its time to python (4711), which also uses GPU 0", "4711");
}

TEST(a_job_that_has_slowed_for_no_known_reason_is_told_so)
{
    start_job(1);
    spend(lead, 1, FORWARD, "");
    profile.earlier_steps_per_s = 14;
    EXPECT_NOTHING();
    profile.earlier_steps_per_s = 40;
    expect("The job is 4 times slower than it was; most of its time is spent at train.py:20",
           "time goes");
}

TEST(the_pace_leaves_out_start_up_evaluation_and_the_exit)
{
    struct pace_tracker tracker = {100};
    double use_s[USE_COUNT] = {[USE_COMPILING] = 6}, steps = 1;
    pace_tracker_add(&tracker, (struct step_count){STEPS_IN_OUTPUT, 3, 102});
    for (int second = 0; second <= 40; second++) {
        bool is_evaluating = second > 10 && second <= 15;
        use_s[USE_EVALUATION] += is_evaluating;
        steps += second > 0 && second <= 35 && !is_evaluating ? 20 : 0;
        pace_tracker_add(&tracker, (struct step_count){STEPS_BACKWARD, steps, 110 + second, use_s});
    }
    struct pace expected = {601, 20, 20, 4, 6, 30, 5, 0};
    assert_memory_equal(&tracker.pace, &expected, sizeof expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loader_gets_the_cure_that_its_cpu_use_allows),
        cmocka_unit_test(one_worker_is_never_the_cure),
        cmocka_unit_test(a_wait_costs_only_the_gpus_idle_time),
        cmocka_unit_test(a_lack_of_cores_is_put_down_to_its_limit),
        cmocka_unit_test(a_wait_for_the_gpus_own_work_is_no_fault),
        cmocka_unit_test(copies_are_put_down_to_the_link_if_it_is_narrow),
        cmocka_unit_test(tiny_kernels_are_told_from_other_work_on_the_cpu),
        cmocka_unit_test(saving_compiling_and_logging_count_only_if_they_repeat),
        cmocka_unit_test(a_low_clock_counts_only_with_heat_or_a_lowered_limit),
        cmocka_unit_test(float32_counts_only_while_tensor_cores_are_idle),
        cmocka_unit_test(a_neighbour_costs_a_light_job_only_the_time_that_it_waits),
        cmocka_unit_test(a_job_that_has_slowed_for_no_known_reason_is_told_so),
        cmocka_unit_test(the_pace_leaves_out_start_up_evaluation_and_the_exit),
    };
    return cmocka_run_group_tests(tests, NULL, clear);
}
