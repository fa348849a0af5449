"""Suspects, steps and what is ruled out fit the evidence, and each other."""

import pytest
from support.harness import ROOT, commands, explain, first, gpuwhy, ids, quoted, verdict, xid
from support.jobs import python, reports, run

JSON = ("--format", "json")
FULL = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.50 GiB. GPU 0 has a total "
    "capacity of 23.64 GiB of which 412.00 MiB is free. Including non-PyTorch memory, this process "
    "has 23.22 GiB memory in use. Of the allocated memory 22.10 GiB is allocated by PyTorch\n"
)


def timeouts(*calls):
    """Each call is its sequence number, its type and its size."""
    return "".join(
        f"[rank{rank}]:[E ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog caught collective operation timeout: "
        f"WorkNCCL(SeqNum={number}, OpType={kind}, NumelIn={size}, NumelOut={size}, Timeout(ms)=600000) ran for 600012 milliseconds before timing out.\n"
        for rank, (number, kind, size) in enumerate(calls)
    )  # fmt: skip


REDUCE = (812, "ALLREDUCE", 4096)


@pytest.mark.parametrize(
    ("calls", "title"),
    [
        ([(812, "BROADCAST", 1), REDUCE, REDUCE], "Rank 0 called BROADCAST, while ranks 1 and 2 called ALLREDUCE"),
        ([REDUCE, REDUCE, (812, "ALLREDUCE", 1)], "Rank 2 called ALLREDUCE of one number (as in a barrier), while ranks 0 and 1 called ALLREDUCE"),
        ([REDUCE, (812, "ALLGATHER", 8)], "Rank 0 called ALLREDUCE, while rank 1 called ALLGATHER"),
    ],
)  # fmt: skip
def test_timeouts_in_different_calls_name_the_odd_rank(calls, title):
    report = explain(timeouts(*calls))
    assert verdict(report) == ["job-collective-mismatch"]
    assert report["findings"][0]["title"] == title
    assert "failed first" not in gpuwhy("explain", text=timeouts(*calls)).stdout


@pytest.mark.parametrize(
    "calls",
    [[REDUCE, REDUCE], [(40, "BROADCAST", 1), REDUCE], [(812, "SEND", 64), (812, "RECV", 64)]],
)
def test_the_same_call_another_group_or_a_send_is_no_mismatch(calls):
    assert verdict(explain(timeouts(*calls))) == ["job-collective-timeout"]


@pytest.mark.parametrize(
    ("before", "suspect"),
    [
        ("step 41200 loss 0.41\nstep 41300 loss 0.40\n", "memory-leak"),
        ("Epoch 1 loss 0.9\nEpoch 2 loss 0.8\nEpoch 3 loss 0.7\n", "memory-leak"),
        ("Resuming\nstep 41200 loss 0.41\nstep 41201 loss 0.40\n", "batch-too-large"),
        ("step 100 loss 0.9\nstep 900 loss 0.4\nstep 1 loss 2.3\n", "batch-too-large"),
        ("Map:  1%| | 10/900 [00:01<00:09]\nMap: 100%|#| 900/900 [00:09<00:00]\n", "batch-too-large"),
    ],
)  # fmt: skip
def test_a_lack_of_memory_after_long_training_is_first_a_leak(before, suspect):
    finding = first(before + FULL)
    assert ids(finding["suspects"])[0] == suspect
    assert ("loss.item()" in finding["next"][0]["do"]) == (suspect == "memory-leak")


def test_other_jobs_that_are_ruled_out_are_no_suspect():
    report = explain(FULL)
    finding = report["findings"][0]
    assert report["ruled_out"][0]["what"] == "other jobs on the GPU"
    assert "other-users-job" not in ids(finding["suspects"])
    assert "gpuwhy who" not in commands(finding) and "other processes" not in str(finding["next"])
    assert "other-users-job" in ids(first("RuntimeError: CUDA out of memory.")["suspects"])


@pytest.mark.parametrize(
    ("error", "start"),
    [
        (FULL, "gpuwhy run -- "),
        ("RuntimeError: CUDA error: an illegal memory access was encountered", "gpuwhy run --debug=cuda"),
        ("RuntimeError: CUDA error: device-side assert triggered", "gpuwhy run --debug=cuda"),
        ("RuntimeError: CUDA error: unspecified launch failure", "gpuwhy run --debug=cuda"),
    ],
)  # fmt: skip
def test_a_pasted_error_is_told_what_run_would_name(error, start):
    assert start in str(first(error)["next"])


def test_a_virtual_machine_is_suggested_only_for_the_error_that_it_gives():
    unknown = "Unable to determine the device handle for GPU 0000:00:05.0: Unknown Error"
    assert "virtual machine" in str(first(unknown)["next"])
    assert "virtual machine" not in str(first(xid(79, "GPU has fallen off the bus."))["next"])


def test_another_machines_recorder_is_not_set_up_here():
    text = gpuwhy("explain", "-v", "--dir", ROOT / "examples/real-h200-run").stdout
    assert "sudo gpuwhy setup  # on the machine that this black box is from" in text


@pytest.mark.parametrize(("slurm", "suspect"), [({}, "kill-command"), ({"SLURM_JOB_ID": "4711", "SLURM_STEP_ID": "0"}, "scheduler")])  # fmt: skip
@pytest.mark.parametrize("script", ["kill -9 $$", "echo Received 15 death signal; exit 1"])
def test_a_scheduler_leads_only_where_one_ran_the_job(simulate_recorded, script, slurm, suspect):
    done = run(simulate_recorded("four-2080ti"), *JSON, "sh", "-c", script, env=slurm)
    assert ids(reports(done.stderr)[-1]["findings"][0]["suspects"])[0] == suspect


@pytest.mark.clock_speed(4)
def test_a_hang_on_a_lock_has_one_suspect_and_gpuwhy_owns_its_kill(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    job = python(machine, """
        import signal, sys, threading
        signal.signal(signal.SIGTERM, lambda *_: sys.exit("Received 15 death signal"))
        print("step 3")
        lock = threading.Lock()
        lock.acquire()
        lock.acquire()
    """)  # fmt: skip
    done = run(machine, "--gpus", "0", "--hang-after", "6", "--kill-on-hang", *job)
    assert "death signal" in done.stderr
    (finding,) = machine.explain()["findings"]
    assert "waits for a lock" in finding["title"] and ids(finding["suspects"]) == ["user-code"]
    assert not finding["consequences"] and "gpuwhy then stopped the job" in quoted(finding)


def test_a_fault_is_not_followed_by_checks_of_what_nobody_suspects(simulate):
    wrong_build = simulate("wrong-build").check()
    assert "heat" not in str(wrong_build["ruled_out"])
    assert "power budget" not in str(wrong_build["not_checked"])
    assert "power budget" in str(simulate("gpu-lost").check()["not_checked"])
    healthy = simulate("eight-healthy").check()
    assert "heat" in str(healthy["ruled_out"]) and "power budget" in str(healthy["not_checked"])
