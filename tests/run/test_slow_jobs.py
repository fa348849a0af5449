"""`job-slow` and the pace, with real PyTorch on the CPU. unit/test_slow_cause.c has every cause."""

import re

import pytest
from support.harness import quoted
from support.jobs import python, reports, run, torch_python
from support.slow_jobs import AFTER_LINE, LOADING_LINE, training

pytestmark = pytest.mark.long


@pytest.fixture
def machine(simulate_recorded):
    return simulate_recorded("four-2080ti")


def warnings_of(machine, job, **options):
    done = run(machine, "--format", "json", *job, checks_speed=True, **options)
    assert done.returncode == 0, done.stderr
    return [report["findings"][0] for report in reports(done.stderr)], done.stdout


def percent_in(finding):
    return int(re.search(r"(\d+)% of", finding["title"])[1])


@pytest.mark.parametrize("workers", [0, 2])
def test_a_slow_loader_is_named_once_with_the_share_that_the_job_measures(machine, workers):
    job = training(machine, loading=f"time.sleep({0.05 + 0.045 * workers})", workers=workers)
    [finding], output = warnings_of(machine, job)
    assert (finding["id"], finding["severity"]) == ("job-slow", "warning")
    assert finding["title"].startswith("The GPU waits for data")
    assert finding["title"].endswith(f"in Images.__getitem__ ({LOADING_LINE})")
    assert percent_in(finding) == pytest.approx(float(output.split()[-1]), abs=5)
    assert int(re.search(r"num_workers=(\d+)", finding["next"][0]["do"])[1]) > workers

    [record] = machine.history()["runs"]
    assert (record["outcome"], record["verdict"], record["slow"]) == ("succeeded", None, True)
    assert machine.explain("--run", record["id"])["findings"][0]["title"] == finding["title"]


def test_a_wait_costs_nothing_while_the_gpu_is_busy(machine):
    assert warnings_of(machine, training(machine, load=97, loading="time.sleep(0.05)"))[0] == []


def test_the_warning_can_be_turned_off_and_the_pace_is_still_recorded(machine):
    job = training(machine, loading="time.sleep(0.05)")
    assert warnings_of(machine, ["--no-speed-check", *job])[0] == []
    assert machine.history()["runs"][0]["pace"]["steps"] > 0


def test_a_short_job_gets_nothing(machine):
    assert warnings_of(machine, training(machine, loading="time.sleep(0.05)", seconds=6))[0] == []


SAVING = "torch.save(type('Large', (), {'__reduce__': lambda _: time.sleep(0.06) or (int, ())})(), 'state.pt')"


def test_frequent_checkpoints_are_named_and_are_no_part_of_the_pace(machine):
    [finding], _ = warnings_of(machine, training(machine, after=SAVING))
    assert "of its time saving checkpoints" in finding["title"] and AFTER_LINE in finding["title"]
    pace = machine.history()["runs"][0]["pace"]
    assert pace["checkpoint_seconds"] > pace["training_seconds"] > 0


def test_a_pace_is_read_from_the_output_of_any_program(machine):
    """It is read once a second, so some steps at the start and end of each epoch are not seen."""
    job = python(machine, "for n in range(240): print(f'step {n % 120}/120'); time.sleep(0.06)")
    assert warnings_of(machine, job)[0] == []
    assert 120 < machine.history()["runs"][0]["pace"]["steps"] <= 240


RANKS = """
    import torch.distributed as dist
    def train(rank):
        dist.init_process_group("gloo", init_method="file://" + os.path.abspath("store"), rank=rank, world_size=3)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
        for step in range(190):
            if rank == 1: time.sleep(0.08)
            time.sleep(0.02)
            model(torch.ones(4)).sum().backward()
    if __name__ == "__main__":
        ranks = [torch.multiprocessing.get_context("fork").Process(target=train, args=[rank]) for rank in range(3)]
        for rank in ranks: rank.start()
        for rank in ranks: rank.join()
"""


def test_a_slow_rank_is_named_with_the_line_that_only_it_runs(machine):
    [finding], _ = warnings_of(machine, torch_python(machine, RANKS), env={"GLOO_SOCKET_IFNAME": "lo"})  # fmt: skip
    assert finding["title"].endswith("for rank 1, which spends it in train (train.py:7)")
    assert 50 < percent_in(finding) < 88


@pytest.mark.parametrize(("env", "count"), [({}, 1), ({"CUDA_VISIBLE_DEVICES": ""}, 0)])
def test_training_on_the_cpu_is_named_unless_the_gpus_were_hidden(machine, env, count):
    findings, _ = warnings_of(machine, training(machine, load=None), env=env)
    assert ["trains on the CPU" in finding["title"] for finding in findings] == [True] * count


def test_a_job_is_compared_with_its_last_like_run(machine):
    job = training(machine, load=97, loading="time.sleep(float(os.environ['DELAY']))")
    assert warnings_of(machine, job, env={"DELAY": "0"})[0] == []
    machine.set_gpus(computing={0: ""}, memory_used={0: 0}, load={0: 0})
    [finding], _ = warnings_of(machine, job, env={"DELAY": "0.1"})
    earlier = machine.history()["runs"][0]["id"]
    assert f"times slower than in run {earlier}" in finding["title"]
    assert LOADING_LINE in finding["title"] and f"in run {earlier}" in quoted(finding)
