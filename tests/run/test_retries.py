"""`--retries`, `--resume-with`, `--stop-on-nan` and `--checkpoint-signal`."""

import json
import os
import signal
import struct
import subprocess
import sys

import pytest
from support.harness import xid
from support.jobs import is_alive, python, read_until, run, running, supervisor_pid

pytestmark = pytest.mark.clock_speed(4)

HEADER = json.dumps({"w": {"dtype": "U8", "shape": [8], "data_offsets": [0, 8]}}).encode()
WHOLE = struct.pack("<Q", len(HEADER)) + HEADER + bytes(8)
JOB = f"""
attempt = int(os.environ["GPUWHY_ATTEMPT"]); print(attempt, *sys.argv[1:])
def save(step, whole=True):
    open(f"step-{{step}}.safetensors", "wb").write({WHOLE!r}[: None if whole else -3]); time.sleep(0.02)
"""
NETWORK = "raise RuntimeError('NCCL error: remote process exited or there was a network error')"
ILLEGAL = "raise RuntimeError('CUDA error: an illegal memory access was encountered')"
RESUME = ("--resume-with", "--from '{checkpoint}' --note 'a b'")


@pytest.fixture
def machine(simulate_recorded):
    return simulate_recorded("four-2080ti")


def attempts(machine, source, *flags, retries=5):
    done = run(machine, "--retries", str(retries), *flags, *python(machine, JOB + source))
    decisions = [line for line in done.stderr.splitlines() if line.startswith("gpuwhy: attempt")]
    return done, done.stdout.splitlines(), decisions


@pytest.mark.parametrize(
    ("failure", "count", "why"),
    [
        ("{}['key']", 1, "another attempt would not help"),
        ("import no_such_module", 1, "another attempt would not help"),
        ("raise OSError(28, 'No space left on device')", 1, "another attempt would not help"),
        ("os.kill(os.getpid(), signal.SIGTERM)", 1, "another attempt would not help"),
        (ILLEGAL, 2, "so it is not chance"),
        (NETWORK, 3, "three attempts have made no new checkpoint"),
        ("os.kill(os.getpid(), signal.SIGKILL)", 3, "three attempts have made no new checkpoint"),
    ],
)
def test_the_diagnosis_decides_how_often_it_is_started(machine, failure, count, why):
    done, lines, decisions = attempts(machine, failure)
    assert lines == [str(attempt + 1) for attempt in range(count)]
    assert len(decisions) == count and why in decisions[-1] and "not retrying" in decisions[-1]
    assert done.returncode != 0


def test_it_resumes_from_the_newest_whole_checkpoint_as_one_run(machine):
    source = "if attempt == 1: save(1); save(2); save(3, False); os.kill(os.getpid(), 9)"
    done, lines, _ = attempts(machine, source, *RESUME)
    assert (done.returncode, lines) == (0, ["1", "2 --from ./step-2.safetensors --note a b"])
    assert "skipping the checkpoint ./step-3.safetensors" in done.stderr
    assert machine.path("/step-3.safetensors").exists()

    [record] = machine.history()["runs"]
    assert record["outcome"] == "succeeded"
    assert [(each["attempt"], each["status"]) for each in record["attempts"]] == [(1, 137), (2, 0)]
    assert "succeeded (attempt 2)" in machine.run("history").stdout


def test_new_checkpoints_keep_it_going_until_no_retry_is_left(machine):
    _, lines, decisions = attempts(machine, f"save(attempt); {ILLEGAL}", "--resume-with", "", retries=3)  # fmt: skip
    assert lines == ["1", "2", "3", "4"] and "no retry is left" in decisions[-1]


@pytest.mark.parametrize(
    ("saving", "flags", "why"),
    [
        ("save(1)", (), "add --resume-with"),
        ("open('model.pt', 'w').write('a format of its own')", RESUME, "no checkpoint can be used"),
    ],
)
def test_it_never_starts_from_step_0_over_good_work(machine, saving, flags, why):
    _, lines, decisions = attempts(machine, f"{saving}; {NETWORK}", *flags)
    assert lines == ["1"] and why in decisions[0]


@pytest.mark.parametrize(("flags", "line"), [((), "1"), (("--checkpoint-dir", "out"), "1 --from out/old.safetensors --note a b")])  # fmt: skip
def test_an_older_checkpoint_counts_only_in_a_named_directory(machine, flags, line):
    machine.write("/out/old.safetensors", "")
    machine.path("/out/old.safetensors").write_bytes(WHOLE)
    os.utime(machine.path("/out/old.safetensors"), (1e9, 1e9))
    _, lines, _ = attempts(machine, f"if attempt == 1: {NETWORK}", *RESUME, *flags)
    assert lines == [line, line.replace("1", "2", 1)]


@pytest.mark.parametrize(
    ("flags", "words", "link"),
    [
        ((), ["--out", "../far"], None),
        (RESUME, ["--out=../far"], None),
        (RESUME, [], "out"),
        ((*RESUME, "--checkpoint-dir", "mistyped"), ["../far"], None),
    ],
)
def test_a_checkpoint_outside_the_search_is_not_overwritten(machine, flags, words, link):
    machine.write("/far/notes", "")
    machine.write("/work/notes", "")
    if link:
        machine.path(f"/work/{link}").symlink_to("../far")
    job = python(machine, f"{JOB}os.chdir('../far'); save(1); {NETWORK}", "work/train.py")
    done = run(machine, "--retries", "2", *flags, *job[:-1], "train.py", *words, cwd=machine.path("/work"))  # fmt: skip
    assert len(done.stdout.splitlines()) == 1
    assert f"could overwrite {link or '../far'}/step-1.safetensors; name its" in done.stderr


def test_it_does_not_resume_from_the_checkpoint_of_another_run_of_a_sweep(machine):
    source = f"""
if sys.argv[1] == "other": save(7); sys.exit(0)
print("ready")
while not os.path.exists("go"): time.sleep(0.02)
{NETWORK}
"""
    job = python(machine, JOB + source)
    with running(machine, "--retries", "2", *RESUME, *job, "own") as relay:
        read_until(relay.stdout, "ready")
        assert run(machine, *job, "other", env={"GPUWHY_ATTEMPT": "1"}).returncode == 0
        machine.write("/go", "")
        stdout, stderr = relay.communicate(timeout=60)
    assert stdout == "" and "./step-7.safetensors may be from another run" in stderr


@pytest.mark.clock_speed(10)
def test_a_checkpoint_with_nan_is_still_skipped_after_a_later_attempt(machine):
    source = """
if attempt == 1: save(1); os.utime("step-1.safetensors", (1e9, 1e9)); save(2)
if attempt == 2: time.sleep(60 / SPEED)
for n in range(9999):
    print(f"step {n} loss: {0.5 if n < 3 else 'nan'}", file=sys.stderr); time.sleep(0.05)
    if attempt == 1: os.utime("step-2.safetensors")
"""
    _, lines, decisions = attempts(machine, source, *RESUME, "--checkpoint-dir", ".", "--stop-on-nan")  # fmt: skip
    assert lines == ["1", "2 --from ./step-1.safetensors --note a b"]
    assert "so it is not chance" in decisions[-1]


def test_each_attempt_reads_the_whole_of_an_input_file(machine):
    machine.write("/job.py", f"print('started'); {NETWORK}")
    with machine.path("/job.py").open() as script:
        done = run(machine, "--retries", "1", sys.executable, "-", stdin=script)
    assert (done.returncode, done.stdout) == (1, "started\n" * 2)


@pytest.mark.parametrize(("words", "count"), [(["-"], 1), (["job.py"], 2)])
def test_a_job_that_has_read_from_a_pipe_is_not_started_again(machine, words, count):
    source = f"print('started'); {NETWORK}"
    machine.write("/job.py", source)
    with subprocess.Popen(["echo", source], stdout=subprocess.PIPE) as writer:
        writer.wait()
        done = run(machine, "--retries", "1", sys.executable, *words, stdin=writer.stdout)
    assert (done.returncode, done.stdout) == (1, "started\n" * count)
    assert ("its input is a pipe" in done.stderr) == (count == 1)


def test_without_its_supervisor_it_does_not_blame_the_job(machine):
    with running(machine, "--retries", "1", "sh", "-c", "echo $$ ready; exec sleep 600") as relay:
        job_pid = int(read_until(relay.stdout, "ready").split()[0])
        os.kill(supervisor_pid(relay), signal.SIGKILL)
        read_until(relay.stderr, "supervisor has died")
        os.kill(job_pid, signal.SIGKILL)
        read_until(relay.stderr, "not retrying, because the cause is not known")


def test_a_hang_is_killed_and_its_processes_are_gone_before_the_next_attempt(machine):
    source = """
if attempt == 1:
    open("child", "w").write(str(subprocess.Popen(["sleep", "600"]).pid))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0)); time.sleep(600)
"""
    done, lines, decisions = attempts(machine, source, "--hang-after", "4")
    assert (done.returncode, lines) == (0, ["1", "2"]) and "retrying in 5 s" in decisions[0]
    assert not is_alive(int(machine.path("/child").read_text()))


def test_the_next_attempt_waits_for_a_long_save_that_outlasts_its_launcher(machine):
    """The relay's usual wait for the supervisor is 40 real seconds."""
    source = """
def save_slowly(*_):
    for _ in range(450): open("part", "ab").write(bytes(9999)); time.sleep(0.1)
    save(1); os._exit(0)
if attempt == 1: signal.signal(signal.SIGTERM, save_slowly); time.sleep(600)
"""
    launcher = ["sh", "-c", '"$@"; exit', "sh", *python(machine, JOB + source)]
    done = run(machine, "--retries", "1", "--hang-after", "8", *RESUME, *launcher)
    assert done.stdout.splitlines() == ["1", "2 --from ./step-1.safetensors --note a b"]


def test_after_a_gpus_fault_the_job_gets_a_healthy_one_and_its_own_variables(machine):
    source = f"""
import simjob; print(os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("PYTHONPATH"))
if attempt == 1:
    simjob.hold(); time.sleep(8 / SPEED); simjob.log_kernel({xid(79, "GPU has fallen off the bus.", "0000:11:00")!r})
    raise RuntimeError("CUDA error: unspecified launch failure")
"""
    done, lines, decisions = attempts(machine, source)
    assert "gpu-off-bus" in decisions[0] and done.returncode == 0
    assert lines[1] == "None None"
    gpu, path = lines[3].split()
    assert (gpu not in ("None", "0"), path) == (True, "None")


@pytest.mark.parametrize("when", ["during the job", "between attempts"])
def test_a_request_to_end_is_never_followed_by_a_retry(machine, when):
    source = f"signal.signal(signal.SIGTERM, lambda *_: os.kill(os.getpid(), 9)); print('ready')\nif {when == 'during the job'}: time.sleep(600)\n{NETWORK}"
    with running(machine, "--retries", "5", *python(machine, JOB + source)) as relay:
        read_until(*((relay.stdout, "ready") if when == "during the job" else (relay.stderr, "retrying in")))  # fmt: skip
        relay.send_signal(signal.SIGTERM)
        assert "2\n" not in relay.communicate(timeout=60)[0]


def test_a_diverged_job_is_stopped_with_that_verdict(machine):
    job = python(machine, "for n in range(9999): print(f'step {n} loss: {0.5 if n < 3 else \"nan\"}'); time.sleep(0.1)")  # fmt: skip
    done = run(machine, "--stop-on-nan", *job)
    assert done.returncode == 143 and "job-cancelled" not in done.stderr
    assert machine.history()["runs"][0]["verdict"] == "job-nan-loss"
    assert machine.explain()["findings"][0]["id"] == "job-nan-loss"


@pytest.mark.clock_speed(10)
def test_nan_in_a_file_that_others_may_write_stops_no_job(machine):
    job = python(machine, "for n in range(80): print(f'step {n} loss: {0.5 if n < 3 else \"nan\"}'); time.sleep(1 / SPEED)")  # fmt: skip
    with machine.path("/log").open("w") as log:
        os.chmod(log.fileno(), 0o666)
        done = run(machine, "--stop-on-nan", *job, stdout=log)
    assert done.returncode == 0 and "the job was not stopped" in done.stderr


@pytest.mark.parametrize("handles", [True, False])
def test_a_job_is_asked_to_save_only_if_it_handles_the_signal(machine, handles):
    source = f"""
        if {handles}: signal.signal(signal.SIGUSR1, lambda *_: open("saved", "wb").write(bytes(9999)))
        time.sleep(600)
    """
    flags = ("--hang-after", "4", "--kill-on-hang", "--checkpoint-signal", "USR1")
    done = run(machine, *flags, *python(machine, source))
    assert (done.returncode, machine.path("/saved").exists()) == (143, handles)
    assert ("has no handler" in done.stderr) != handles


@pytest.mark.clock_speed(10)
def test_a_job_that_saved_for_a_fault_is_asked_again_before_it_is_killed(machine):
    source = f"""
        import simjob
        signal.signal(signal.SIGUSR1, lambda *_: open("saves", "a").write("saved\\n"))
        simjob.hold(0); time.sleep(3 / SPEED)
        simjob.log_kernel({xid(79, "GPU has fallen off the bus.", "0000:41:00")!r})
        while not os.path.exists("saves"): print("working"); time.sleep(1 / SPEED)
        for _ in range(40): print("working"); time.sleep(1 / SPEED)
        time.sleep(600)
    """
    flags = ("--gpus", "0", "--hang-after", "8", "--kill-on-hang", "--checkpoint-signal", "USR1")
    done = run(machine, *flags, *python(machine, source))
    assert (done.returncode, machine.path("/saves").read_text()) == (143, "saved\n" * 2)


@pytest.mark.clock_speed(10)
@pytest.mark.parametrize(
    ("name", "then", "count"),
    [
        ("USR1", "sys.exit(0)", 2),
        ("TERM", "sys.exit(143)", 2),
        ("USR1", "for n in range(90): print('step', 10 + n, file=sys.stderr); time.sleep(1 / SPEED)", 1),
    ],
)  # fmt: skip
def test_a_job_that_exits_when_asked_to_save_has_not_finished(machine, name, then, count):
    source = f"""
import simjob
if attempt == 1:
    signal.signal(signal.SIG{name}, lambda *_: save(1))
    time.sleep(3 / SPEED)
    simjob.log_kernel({xid(79, "GPU has fallen off the bus.", "0000:41:00")!r})
    while not os.path.exists("step-1.safetensors"): time.sleep(0.02)
    {then}
"""
    done, lines, _ = attempts(machine, source, "--gpus", "0", "--checkpoint-signal", name, *RESUME)
    assert (done.returncode, lines) == (
        0,
        ["1", "2 --from ./step-1.safetensors --note a b"][:count],
    )
    assert ("may not have finished" in done.stderr) == (count == 2)
    if name == "USR1" and count == 2:
        first, _ = machine.history()["runs"][0]["attempts"]
        assert machine.explain("--run", first["id"])["findings"][0]["id"] == "gpu-off-bus", first


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--resume-with", "x"), "needs --checkpoint-dir or --retries"),
        (("--retries", "1", "--resume-with", "$(id)"), "takes only arguments"),
        (("--resume-with", "x", "--checkpoint-dir", "proc/meminfo"), "Not a directory"),
        (("--checkpoint-signal", "KILL"), "takes USR1"),
    ],
)
def test_bad_flags_start_nothing(machine, flags, words):
    done = run(machine, *flags, "echo", "started")
    assert (done.returncode, done.stdout, words in done.stderr) == (125, "", True)
