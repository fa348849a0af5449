"""Which finding leads, and what is folded under it."""

import pytest
from support.harness import ROOT, commands, explain, first, ids, lead, quoted, verdict, xid

TIMEOUT = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE)"
TRACEBACK = """Traceback (most recent call last):
  File "run.py", line 9, in <module>
    main()
  File "/work/model.py", line 41, in forward
    return self.head(x)
  File "/env/lib/python3.11/site-packages/torch/nn/modules/linear.py", line 114, in forward
    return F.linear(input, self.weight, self.bias)
"""


def kernel(time, message, host="rig"):
    return f"{time} {host} kernel: {message}\n"


def test_the_bundled_example():
    (finding,) = explain(files=sorted(ROOT.glob("examples/*.log")))["findings"]
    assert finding["id"] == "gpu-off-bus"
    assert ids(finding["consequences"]) == ["job-launch-failure", "job-collective-timeout"]
    assert finding["gpus"][0]["uuid"].startswith("GPU-7c1e44d0")


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize(
    ("cause", "effect", "expected"),
    [
        (xid(48), TIMEOUT, "gpu-memory-fault"),
        ("k.cu:9: f: block: [0,0,0], thread: [1,0,0] Assertion `i < n` failed.", "RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED", "job-device-assert"),
        ("NVRM: API mismatch: the client has the version 550.120, but", "NVRM: GPU 0000:01:00.0: RmInitAdapter failed! (0x22:0x40:667)", "driver-version-mismatch"),
        ("Out of memory: Killed process 9 (python) total-vm:1kB", "RuntimeError: DataLoader worker (pid 9) is killed by signal: Killed.", "host-oom"),
        ("ValueError: no such split", "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:", "job-code-error"),
    ],
)  # fmt: skip
def test_the_cause_leads_wherever_it_stands(cause, effect, expected, flip):
    lines = [effect, cause] if flip else [cause, effect]
    assert verdict(explain("\n\n".join(lines))) == [expected]


def test_between_equals_the_earlier_leads_even_in_a_log_that_runs_backwards():
    early, late = kernel("Mar 03 10:00:00", xid(119)), kernel("Mar 03 10:00:30", xid(79))
    assert lead(early + late) == lead(late + early) == "gpu-firmware-hang"


def test_across_days_and_gpus_the_gravest_leads():
    log = kernel("Mar 01 10:00:00", xid(79)) + kernel("Mar 03 10:00:00", xid(31, pci="0000:0a:00"))
    assert verdict(explain(log)) == ["gpu-off-bus", "job-illegal-access"]


def test_an_xid_from_another_day_is_not_joined_to_the_job():
    job = "2026-03-03 10:00:00 RuntimeError: CUDA error: unspecified launch failure\n"
    for time, findings in [("03 10:00:01", 1), ("03 12:00:01", 1), ("01 10:17:00", 2)]:
        assert len(verdict(explain(job + kernel(f"Mar {time}", xid(31))))) == findings


def test_an_exception_is_named_with_the_users_last_frame():
    finding = first(TRACEBACK + "KeyError: 'labels'")
    assert finding["title"] == "The job raised KeyError at /work/model.py:41"
    assert "python -m pdb -c continue run.py" in commands(finding)


def test_a_checkpoint_from_data_parallel():
    finding = first(TRACEBACK + 'RuntimeError: Error(s) in loading state_dict for Net:\n\tMissing key(s) in state_dict: "fc.weight".\n\tUnexpected key(s) in state_dict: "module.fc.weight".')  # fmt: skip
    assert "DataParallel" in finding["title"]
    assert '{k.removeprefix("module.")' in finding["next"][0]["do"]


@pytest.mark.parametrize(
    ("figures", "expected", "words"),
    [
        ("20.00 MiB (GPU 0; 10.76 GiB total capacity; 9.71 GiB already allocated; 3.44 MiB free; 9.88 GiB reserved in total by PyTorch)", "job-gpu-oom", "asking for 20.00 MiB"),
        ("20.00 MiB (GPU 0; 10.76 GiB total capacity; 1.00 GiB already allocated; 3.44 MiB free; 1.02 GiB reserved in total by PyTorch)", "gpu-busy", "other processes used 9.7 GiB"),
        ("2.00 MiB. GPU 1 has a total capacity of 79.15 GiB of which 1.25 MiB is free. Process 77 has 79.1 GiB memory in use. Of the allocated memory 77.90 GiB is allocated by PyTorch, and 300.00 MiB is reserved by PyTorch but unallocated.", "job-gpu-oom", "asking for"),
        ("64.00 GiB (GPU 0; 10.76 GiB total capacity; 0 bytes already allocated; 1.00 GiB free; 0 bytes cached)", "job-gpu-oom", "in one allocation"),
    ],
)  # fmt: skip
def test_the_arithmetic_of_running_out_of_memory(figures, expected, words):
    finding = first(f"RuntimeError: CUDA out of memory. Tried to allocate {figures}")
    assert finding["id"] == expected
    assert words in finding["title"]


def test_a_launch_failure_in_prose_gets_the_known_remedies():
    finding = first("After two hours I get ‘RuntimeError: cuda runtime error (4) : unspecified launch failure at THCTensorCopy.c:18’. Should I reinstall?")  # fmt: skip
    assert finding["id"] == "job-launch-failure"
    for remedy in [
        "num_workers=0",
        "compute-sanitizer",
        "halve the data",
        "another GPU",
        "Reinstalling",
    ]:
        assert remedy in str(finding)


def test_among_many_ranks_the_first_to_fail_is_named(tmp_path):
    for rank in range(64):
        log = f"node{rank // 8}:70:70 [0] NCCL INFO comm ready\n2026-03-03 10:00:05 INFO step 50\n"
        if rank == 43:
            log += (
                TRACEBACK + "RuntimeError: CUDA error: an illegal memory access was encountered\n"
            )
        else:
            log += f"[E0303 10:10:05.{rank:06} ProcessGroupNCCL.cpp:616] [Rank {rank}] {TIMEOUT}\n"
        (tmp_path / f"rank{rank}.log").write_text(log)
    (finding,) = explain(files=[tmp_path])["findings"]
    assert (finding["id"], finding["rank"], finding["host"]) == ("job-illegal-access", 43, "node5")
    assert ids(finding["consequences"]) == ["job-collective-timeout"]


def test_with_the_same_error_everywhere_the_earliest_rank_is_named(tmp_path):
    for rank in range(100):
        line = f"[rank{rank}]:[E0303 10:00:{5 if rank == 77 else 9:02}.000000 g.cpp:1] {TIMEOUT}\n"
        (tmp_path / f"{rank}.out").write_text(line)
    assert explain(files=[tmp_path])["findings"][0]["rank"] == 77


def test_unknown_errors_are_shown_and_nothing_is_called_healthy():
    report = explain("loading\nval error: 0.31\n[ERROR] shard 7 rejected the manifest\n")
    (note,) = report["findings"]
    assert note["id"] == "log-unknown-errors"
    assert quoted(note) == "[ERROR] shard 7 rejected the manifest"
    assert "does not prove" in report["summary"]
    assert "sudo dmesg | gpuwhy explain" in [gap["how"] for gap in report["not_checked"]]


def test_a_story_of_freezes_yields_the_checklist():
    report = explain("The whole machine freezes after ten minutes.\nGPU Slowdown Temp : 91 C\n")
    assert report["findings"] == []
    for topic in ["power supply", "heat", "display", "swap", "num_workers=0", "CUDA_DEVICE_ORDER"]:
        assert topic in str(report["not_checked"])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Mar 03 09:00:01 rig myapp[9]: bind: Address already in use", None),
        ("11月 15 14:15:47 rig myapp[9]: bind: Address already in use", None),
        ("Mar 03 09:00:01 rig torchrun[9]: bind: Address already in use", "job-network"),
        ("Mar 03 09:00:01 rig myapp[9]: CUDA error: out of memory", "job-gpu-oom"),
        ("W0303 10:00:00.000 1 torch/_dynamo/convert_frame.py:1] AssertionError: x", None),
        ("Mar 03 09:00:01 rig python3[9]: ConnectionRefusedError: refused", None),
        (
            'Mar 03 09:00:01 rig sudo[9]: ada : COMMAND=/usr/bin/grep "GPU has fallen off the bus" x',
            None,
        ),
        ("train-0/0 [default1]:KeyError: 3", "job-code-error"),
    ],
)
def test_who_speaks_and_how_loudly(line, expected):
    assert lead(line) == expected


@pytest.mark.parametrize(("day", "reboots"), [("01 13:30", True), ("20 12:00", False)])
def test_a_lost_gpu_does_not_explain_a_job_after_a_reboot_or_weeks_later(day, reboots):
    log = kernel("Mar 01 12:00:00", xid(79)) + reboots * kernel(
        "Mar 01 13:00:00", "Linux version 6.8.0"
    )
    job = f"2026-03-{day}:17 RuntimeError: CUDA error: an illegal memory access was encountered"
    assert verdict(explain(log + job)) == ["gpu-off-bus", "job-illegal-access"]


def test_a_strangers_bad_pointer_does_not_explain_a_killed_worker():
    killed = "RuntimeError: DataLoader worker (pid 55) is killed by signal: Killed."
    assert verdict(explain(f"{xid(31)}\n{killed}")) == ["job-illegal-access", "job-worker-died"]


def test_an_error_that_the_job_survived_does_not_explain_a_later_one():
    log = "CUDA out of memory; retrying\n" + "step\n" * 5000 + "KeyError: 3"
    assert verdict(explain(log)) == ["job-code-error", "job-gpu-oom"]


def test_a_rank_that_failed_minutes_before_the_others_leads():
    log = "[rank1]: 2026-03-03 10:00:05 KeyError: 3\n[rank0]: 2026-03-03 10:10:00 CUDA error: unspecified launch failure"
    assert (lead(log), first(log)["rank"]) == ("job-code-error", 1)


@pytest.mark.parametrize("hosts", [("node1", "node2"), ("10.0.0.1", "10.0.0.12")])
def test_a_fault_on_one_host_does_not_explain_one_on_another(hosts):
    lost, silent = xid(79, "GPU has fallen off the bus."), xid(119, "Timeout after 6s of waiting")
    text = (
        f"Mar  3 10:00:00 {hosts[0]} kernel: {lost}\nMar  3 10:00:05 {hosts[1]} kernel: {silent}\n"
    )
    found = {finding["host"]: finding["id"] for finding in explain(text)["findings"]}
    assert found == {hosts[0]: "gpu-off-bus", hosts[1]: "gpu-firmware-hang"}


@pytest.mark.parametrize(("host", "is_cleared"), [("node1", True), ("node2", False)])
def test_a_recovery_clears_only_the_problem_of_its_own_host(host, is_cleared):
    problem = "Mar  3 10:00:00 node1 ollama[900]: load_tensors: offloaded 0/41 layers to GPU\n"
    recovery = f"Mar  3 10:05:00 {host} ollama[900]: load_tensors: offloaded 41/41 layers to GPU\n"
    start = "Mar  3 09:59:00 gateway cron[5]: started\n"
    assert (explain(start + problem + recovery)["findings"] == []) == is_cleared


@pytest.mark.parametrize("last", ["PM: suspend entry (deep)", "PM: hibernation: hibernation entry"])
def test_a_boot_that_ends_on_its_way_to_sleep_did_not_crash(last):
    text = (
        "Mar 03 22:00:00 lab systemd[1]: Started cron.service.\n"
        f"Mar 03 22:10:00 lab kernel: {last}\n"
        "-- Reboot --\n"
        "Mar 04 08:00:00 lab kernel: Linux version 6.8.0-45-generic (builder)\n"
    )
    finding = first(text)
    assert "sleep" in finding["title"] and finding["severity"] != "fault"
