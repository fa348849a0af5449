"""What `gpuwhy run` records about a job, and how it explains a failure."""

import json
import os
import shlex
import stat
import subprocess

import pytest
from support.harness import CAPTURES, ids, preloading, quoted, verdict, xid
from support.jobs import has_supervisor, leads, python, reports, run, running
from support.recorded_machine import wait_for

pytestmark = pytest.mark.clock_speed(2)

JSON = ("--format", "json")
# With a GPU to lease, the job waits for the supervisor however slow it is, and so can give its stacks.
LEASED = ("--gpus", "0")


@pytest.fixture
def machine(simulate_recorded):
    return simulate_recorded("four-2080ti", has_wtmp=True)


def recorded(machine, key):
    return [record[key] for record in machine.history()["runs"]]


def run_once_watched(machine, source):
    """The job goes ahead only when what it does to the machine will be news to the supervisor."""
    with running(machine, *JSON, *python(machine, "import simjob\ninput()\n" + source), stdin=subprocess.PIPE) as relay:  # fmt: skip
        wait_for(lambda: machine.recorded("readings"))
        return reports(relay.communicate("\n", timeout=120)[1])


def test_a_run_keeps_the_black_box_and_another_takes_over(machine):
    with running(machine, "cat", stdin=subprocess.PIPE) as first:
        machine.wait_until_recorded(0)
        with running(machine, "cat", stdin=subprocess.PIPE):
            wait_for(lambda: len(machine.history()["runs"]) == 2)
            assert len(machine.recorded("start")) == 1
            first.communicate("")
            wait_for(lambda: len(machine.recorded("start")) == 2)
            until_s = machine.uptime_s()
            wait_for(
                lambda: any(float(row["uptime_s"]) > until_s for row in machine.readings("load"))
            )


@pytest.mark.clock_speed(1)
def test_on_a_stalled_disk_the_job_runs_and_its_record_follows(machine):
    done = run(machine, "sh", "-c", "echo 'KeyError: 7'; exit 3", env=preloading("slow_disk"))
    assert (done.returncode, done.stdout) == (3, "KeyError: 7\n")
    assert recorded(machine, "outcome") == ["failed"]
    assert verdict(machine.explain()) == ["job-code-error"]


def test_after_a_crash_explain_names_the_job_and_where_it_had_got_to(machine):
    job = python(machine, """
        import simjob
        print(len(os.listdir(sys.argv[1])) > 0)
        simjob.hold(2)
        print("Epoch 31: 40%|####  | 400/1000 [00:10<00:15]", end="\\r")
        time.sleep(60)
    """)  # fmt: skip
    with running(machine, "--gpus", "2", *job, machine.box / "runs", "--token", "hunter2") as relay:
        assert relay.stdout.readline() == "True\n"
        wait_for(lambda: recorded(machine, "progress") == ["epoch 31, step 400"])
        machine.wait_until_recorded(0)
    wait_for(lambda: not machine.helpers())
    machine.reboot()
    assert "your job, python3 train.py, had run for" in quoted(machine.explain()["findings"][0])
    assert "on GPU 2 and got to epoch 31, step 400" in quoted(machine.explain()["findings"][0])
    (record,) = machine.history()["runs"]
    assert (record["outcome"], record["versions"]["driver_version"]) == ("cut-off", "410.48")
    assert record["gpus"][0]["uuid"].startswith("GPU-00000002")
    assert stat.S_IMODE((machine.box / "runs").stat().st_mode) == 0o700
    assert not any(
        b"hunter2" in path.read_bytes() for path in machine.box.iterdir() if path.is_file()
    )


@pytest.mark.parametrize(
    ("capture", "lead"),
    [("device_assert", "job-device-assert"), ("gpu_oom", "job-gpu-oom"), ("worker_died", "job-worker-died")],
)  # fmt: skip
def test_a_failure_gets_a_few_lines_after_the_jobs_own(machine, capture, lead):
    own = (CAPTURES / f"{capture}.stderr").read_text()
    done = run(machine, "sh", "-c", f"cat {CAPTURES}/{capture}.stderr >&2; exit 1")
    assert done.stderr.startswith(own)
    assert lead in done.stderr[len(own) :]
    assert len(done.stderr[len(own) :].splitlines()) < 16
    assert recorded(machine, "verdict") == verdict(machine.explain())[:1] == [lead]


def test_a_plain_error_is_not_put_down_to_a_strangers_xid(machine):
    (report,) = run_once_watched(machine, f"simjob.log_kernel({xid(31, pci='0000:21:00')!r})\n{{}}['cuda']")  # fmt: skip
    assert verdict(report) == ["job-code-error"]
    assert "train.py:5" in json.dumps(report)


@pytest.mark.parametrize(
    ("pid", "ending", "expected"),
    [
        ("{os.getpid()}", "raise RuntimeError('CUDA error: device-side assert triggered')", "job-device-assert"),
        ("290", "raise RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')", "job-gpu-oom"),
        ("{os.getpid()}", "raise RuntimeError('CUDA error: unspecified launch failure')", "gpu-engine-hang"),
    ],
)  # fmt: skip
def test_a_gpus_timeout_explains_only_a_failure_that_it_can_cause(machine, pid, ending, expected):
    line = xid(109, pci="0000:11:00").replace("290", pid)
    assert verdict(run_once_watched(machine, f"simjob.log_kernel(f{line!r})\n{ending}")[-1])[0] == expected  # fmt: skip


def test_advice_suits_the_framework_in_the_jobs_output(machine):
    error = "jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9.50GiB"
    finding = run_once_watched(
        machine, f"simjob.hold(); time.sleep(3 / SPEED); sys.exit({error!r})"
    )[-1]["findings"][0]
    assert finding["next"][0]["command"].startswith("XLA_PYTHON_CLIENT_MEM_FRACTION=0.95 ")


WITNESSES = {
    "log": "simjob.log_kernel(f'Out of memory: Killed process {os.getpid()} (python) total-vm:9kB')",
    "counter": "os.rename('proc/later', 'proc/vmstat')",
    None: "",
}  # fmt: skip


@pytest.mark.parametrize("witness", WITNESSES)
def test_a_kill_is_joined_to_the_oom_killer(machine, witness):
    machine.write("/proc/vmstat", "oom_kill 4\n")
    machine.write("/proc/later", "oom_kill 5\n")
    report = run_once_watched(machine, f"{WITNESSES[witness]}\nos.kill(os.getpid(), 9)")[-1]
    assert ids(report["findings"])[0] == ("host-oom" if witness else "job-cancelled")


KILLED_RANK = """
import subprocess
rank = subprocess.Popen(["sleep", "600"]); time.sleep(4 / SPEED); {}
rank.kill(); rank.wait()
sys.exit(f"  traceback : Signal 9 (SIGKILL) received by PID {{{}}}")
"""


@pytest.mark.parametrize(
    ("before", "pid", "verdict"),
    [
        ("pass", "rank.pid", "job-cancelled"),
        ("pass", "290", "host-oom"),  # on another machine
        (WITNESSES["counter"], "rank.pid", "host-oom"),
        ("os.rename('proc/full', 'proc/meminfo')", "rank.pid", "host-oom"),
    ],
)
def test_a_killed_rank_is_out_of_memory_unless_the_machine_shows_otherwise(machine, before, pid, verdict):  # fmt: skip
    machine.write("/proc/vmstat", "oom_kill 4\n")
    machine.write("/proc/later", "oom_kill 5\n")
    machine.write("/proc/full", f"MemTotal: {128 << 20} kB\nMemAvailable: {12 << 20} kB\n")
    report = run_once_watched(machine, KILLED_RANK.format(before, pid))[-1]
    stored = machine.explain("--run", machine.history()["runs"][0]["id"])
    assert ids(report["findings"])[0] == ids(stored["findings"])[0] == verdict


@pytest.mark.parametrize("slurm", [{}, {"SLURM_JOB_ID": "4711", "SLURM_STEP_ID": "0"}])
def test_a_job_that_was_cancelled_is_sent_to_slurm_only_under_slurm(machine, slurm):
    step = reports(run(machine, *JSON, "sh", "-c", "kill $$", env=slurm).stderr)[-1]["findings"][0]["next"][0]  # fmt: skip
    assert step["command"].startswith("sacct -j 4711 ") if slurm else "time limit" in step["do"]


@pytest.mark.parametrize(
    ("before", "ending", "is_told"),
    [
        ("", "", True),
        ("print('Epoch 3')", "", False),
        ("", "os.kill(os.getpid(), 15)", False),
        ("", "raise RuntimeError('CUDA out of memory. Tried to allocate 3.00 GiB')", False),
    ],
)
def test_an_old_driver_is_ruled_out_only_where_it_might_have_been_the_cause(machine, before, ending, is_told):  # fmt: skip
    machine.write("/usr/lib/python3/dist-packages/torch/version.py", "__version__ = '1.4.0'\ncuda = '10.0'\n")  # fmt: skip
    machine.write("/usr/bin/python3", "")
    source = f"import os\n{before}\n{ending}\nraise RuntimeError('CUDA error: unspecified launch failure')"  # fmt: skip
    report = reports(run(machine, *JSON, *LEASED, *python(machine, source)).stderr)[-1]
    whys = [item["why"] for item in report["ruled_out"]]
    assert any(why.startswith("PyTorch with CUDA 10.0 needs driver") for why in whys) == is_told


def test_an_oom_kill_counts_from_the_jobs_first_moment(machine):
    machine.write("/proc/vmstat", "oom_kill 4\n")
    machine.write("/proc/later", "oom_kill 5\n")
    done = run(machine, *JSON, *LEASED, "sh", "-c", "mv proc/later proc/vmstat; kill -9 $$")
    assert leads(done.stderr)[-1] == "host-oom"


LAUNCH_FAILURE = """
    import simjob
    gpu = int(os.environ["CUDA_VISIBLE_DEVICES"])
    simjob.hold(gpu, load=95)
    print("Epoch", os.environ["EPOCH"], "loss 0.31")
    simjob.set_gpu(gpu, computing="", memory_used=0, load=0)
    raise RuntimeError("CUDA error: unspecified launch failure")
"""


def fail_at(machine, epoch, gpu):
    """The job fails only after the driver has listed the GPUs, however slow it is to start."""
    listed = len(machine.recorded("gpu"))
    job = python(machine, "\n    sys.stdin.read()" + LAUNCH_FAILURE)
    options = {"env": {"EPOCH": epoch}, "stdin": subprocess.PIPE}
    with running(machine, *JSON, "--gpus", gpu, *job, **options) as relay:
        wait_for(lambda: len(machine.recorded("gpu")) >= listed + len(machine.gpus))
        stderr = relay.communicate("", timeout=120)[1]
        wait_for(lambda: not has_supervisor(relay))
    return reports(stderr)[-1]


def test_the_same_step_on_any_gpu_points_at_code_or_data(machine):
    fail_at(machine, "7", "0")
    machine.set_clock(machine.uptime_s(), machine.booted_s - 86400)
    finding = fail_at(machine, "7", "1")["findings"][0]
    assert "both failures of this command came at epoch 7, on different GPUs" in quoted(finding)
    assert "same point" in finding["suspects"][0]["why"]


@pytest.mark.parametrize("epoch", ["7", "3"])
def test_a_repeated_lack_of_memory_is_not_put_down_to_a_sample_or_the_gpu(machine, epoch):
    job = python(machine, "print('epoch', os.environ['EPOCH'])\nraise RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')")  # fmt: skip
    run(machine, "--gpus", "0", *job, env={"EPOCH": "7"})
    finding = reports(run(machine, *JSON, "--gpus", "0", *job, env={"EPOCH": epoch}).stderr)[-1]["findings"][0]  # fmt: skip
    assert "this command" in quoted(finding)
    assert "batch size" in finding["next"][0]["do"]


@pytest.mark.parametrize(("scenario", "advice"), [("four-2080ti", "another GPU"), ("geforce-desktop", "test GPU 0")])  # fmt: skip
def test_changing_steps_on_one_gpu_do_not_blame_the_gpu(simulate_recorded, scenario, advice):
    machine = simulate_recorded(scenario, "[machine]\nnvmlInit_v2 = sleep 1")
    fail_at(machine, "7", "0")
    finding = fail_at(machine, "3", "0")["findings"][0]
    assert "at different points: epoch 3; epoch 7" in quoted(finding)
    assert (
        finding["suspects"][0]["id"] == "user-code" and "shuffled" in finding["suspects"][0]["why"]
    )
    assert "random seeds" in finding["next"][1]["do"] and advice in finding["next"][1]["do"]


@pytest.mark.parametrize(
    ("arguments", "is_quoted"),
    [(["--name", "a b"], True), (["--tokenizer", "bpe"], True), (["--hf-token", "hunter2"], False),
     (["--login", "hf_" + "aB3" * 11], False), (["sk-" + "x7" * 10], False),
     (["--db", "redis://a:hunter2@b"], False), (["a\nb"], False), (["x" * 200], False)],
)  # fmt: skip
def test_a_suggested_command_is_the_jobs_own_unless_that_holds_a_secret(
    machine, arguments, is_quoted
):
    job = [*python(machine, "raise RuntimeError('CUDA error: device-side assert triggered')"), *arguments]  # fmt: skip
    finding = reports(run(machine, *JSON, *job).stderr)[-1]["findings"][0]
    [command] = [step["command"] for step in finding["next"] if "BLOCKING" in str(step["command"])]
    rerun = ["gpuwhy", "rerun", *recorded(machine, "id"), "CUDA_LAUNCH_BLOCKING=1"]
    assert shlex.split(command) == (["CUDA_LAUNCH_BLOCKING=1", *job] if is_quoted else rerun)


@pytest.mark.parametrize("is_read_halfway", [False, True])
def test_lines_stay_whole_when_the_two_streams_take_turns(machine, is_read_halfway):
    """Each piece has been passed on before the job writes the next."""
    pieces = [(2, "\r 5%|#  | 50/1000 ["), (1, "Epoch"), (2, "\n" + "a warning\n" * 30 + "RuntimeError: CUDA error: unspec"), (1, " 31 loss"), (2, "ified launch failure\n")]  # fmt: skip
    job = python(machine, f"for fd, piece in {pieces}:\n    os.write(fd, piece.encode())\n    os.read(0, 1)\nsys.exit(1)")  # fmt: skip
    with running(machine, *LEASED, *job, stdin=subprocess.PIPE) as relay:
        for fd, piece in pieces:
            assert (relay.stdout, relay.stderr)[fd - 1].buffer.read(len(piece)) == piece.encode()
            if is_read_halfway and "warning" in piece:
                wait_for(lambda: recorded(machine, "progress") == ["step 50"])
            os.write(relay.stdin.fileno(), b"x")
        wait_for(lambda: any(recorded(machine, "verdict")))
    assert recorded(machine, "progress") == ["epoch 31, step 50"]
    assert "CUDA error: unspecified launch failure" in quoted(machine.explain()["findings"][0])


def test_an_unfinished_line_from_before_the_driver_answered_is_saved(simulate_recorded):
    machine = simulate_recorded("four-2080ti", "[machine]\nnvmlInit_v2 = sleep 1")
    with running(machine, "sh", "-c", "printf 'epoch 5'; cat", stdin=subprocess.PIPE):
        wait_for(lambda: recorded(machine, "progress") == ["epoch 5"])


@pytest.mark.parametrize("container", [None, "/.dockerenv", "/.singularity.d"])
def test_a_neighbours_xid_is_not_cited_beside_the_jobs_own(machine, container):
    """These containers share the host's pids."""
    if container:
        machine.write(container, "")
    own = xid(31, pci="0000:11:00").replace("290", "{os.getpid()}")
    said = run_once_watched(machine, f"""simjob.log_kernel({xid(43, pci="0000:11:00")!r})
simjob.log_kernel(f{own!r})
raise RuntimeError("CUDA error: an illegal memory access was encountered")""")  # fmt: skip
    text = quoted(said[-1]["findings"][0])
    assert ("): 31, pid" in text, "): 43, pid" in text) == (True, False)


@pytest.mark.parametrize("code", [31, 43])
def test_the_drivers_bare_xid_gives_way_to_the_kernels_line(machine, code):
    """Whether that line is the job's own or a neighbour's, and though it came first."""
    own = xid(31, pci="0000:11:00").replace("290", "{os.getpid()}")
    said = run_once_watched(machine, f"""simjob.log_kernel({xid(43, pci="0000:11:00")!r})
simjob.log_kernel(f{own!r})
time.sleep(1.5 / SPEED)
simjob.set_gpu(xid={code})
time.sleep(1.5 / SPEED)
raise RuntimeError("CUDA error: an illegal memory access was encountered")""")  # fmt: skip
    (cited,) = [item for item in said[-1]["findings"][0]["evidence"] if "Xid" in item["text"]]
    assert "): 31, pid" in cited["text"]


def test_an_earlier_jobs_xids_are_not_counted_as_the_jobs_own(simulate_recorded):
    machine = simulate_recorded("four-2080ti", has_wtmp=True, has_journal=True)
    line = xid(31, pci="0000:11:00")
    machine.log_kernel(line, line)
    machine.log(f"kernel: {line}")
    machine.advance_clock(30)
    said = run_once_watched(machine, f"""time.sleep(2 / SPEED)
simjob.log_kernel({line!r}.replace("290", str(os.getpid())))
raise RuntimeError("CUDA error: an illegal memory access was encountered")""")  # fmt: skip
    for report in (said[-1], machine.explain()):
        (cited,) = [item for item in report["findings"][0]["evidence"] if "Xid" in item["text"]]
        assert cited["count"] == 1
