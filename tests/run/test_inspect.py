"""`gpuwhy inspect`, on real jobs: under `run`, and from outside with the real py-spy."""

import contextlib
import json
import os
import signal
import subprocess

import pytest
from support.jobs import NEW_PYTHON, need_new_python, python, read_until, running
from support.recorded_machine import wait_for
from support.slow_jobs import LOADING_LINE, MODEL_LINE, training

pytestmark = pytest.mark.long

PY_SPY = NEW_PYTHON.parent / "py-spy"
PATH = {"PATH": "/env/bin:/usr/bin:/bin"}


@pytest.fixture
def machine(simulate_recorded):
    return simulate_recorded("four-2080ti")


@contextlib.contextmanager
def started(machine, job, how):
    """Yields the job's pid. `how` is "run", "py-spy" or "bare"."""
    if how == "py-spy":
        need_new_python()
        machine.path("/env/bin").mkdir(parents=True, exist_ok=True)
        machine.write("/env/bin/py-spy", f'#!/bin/sh\nexec {PY_SPY} "$@"\n')
        machine.path("/env/bin/py-spy").chmod(0o755)
    if how == "run":
        with running(machine, *job) as relay:
            yield int(read_until(relay.stdout, "pid").split()[1])
        return
    env = os.environ | {"GPUWHY_ROOT": str(machine.root)}
    with subprocess.Popen(job, cwd=machine.root, env=env, stdout=subprocess.PIPE, start_new_session=True) as bare:  # fmt: skip
        try:
            yield int(read_until(bare.stdout, "pid").split()[1])
        finally:
            os.killpg(bare.pid, signal.SIGKILL)


def inspect(machine, *args, form="json", duration=("--duration", "4s")):
    return machine.run("inspect", *duration, "--format", form, *map(str, args), env=PATH)


def report_on(machine, job, how, *, by_pid=True):
    with started(machine, job, how) as pid:
        done = inspect(machine, *[pid] * by_pid)
    assert done.returncode in (0, 1), done.stderr
    report = json.loads(done.stdout)
    return done.returncode, report, report["jobs"][0]


@pytest.mark.parametrize("how", ["run", "py-spy"])
def test_a_slow_loader_is_named(machine, how):
    job = training(machine, load=30, loading="time.sleep(0.14)", workers=2, seconds=90)
    status, report, seen = report_on(machine, job, how)
    assert (status, seen["state"], seen["time"][0]["id"]) == (0, "slow", "data")
    assert report["findings"][0]["title"].endswith(f"__getitem__ ({LOADING_LINE})")
    assert (seen["steps_per_second"] is None) == (how == "py-spy")


@pytest.mark.parametrize("how", ["run", "py-spy"])
def test_with_no_pid_it_finds_the_users_working_job(machine, how):
    status, report, seen = report_on(machine, training(machine, load=97, seconds=90), how, by_pid=False)  # fmt: skip
    assert (status, report["findings"], seen["state"], seen["gpu_load"]) == (0, [], "working", 97)
    assert len(report["jobs"]) == 1
    assert (seen["time"][0]["id"], seen["time"][0]["place"]) == ("model", MODEL_LINE)
    assert [row["bytes"] for row in seen["memory"] if row["gpu"]] == [4000 << 20]


WAITING = """
    import threading
    lock = threading.Lock(); print("pid", os.getpid())
    {wait}
    with lock:
        pass
"""


@pytest.mark.parametrize("how", ["run", "py-spy"])
@pytest.mark.parametrize(
    ("wait", "status", "state", "place"),
    [("lock.acquire()", 1, "stuck", "train.py:5"), ("time.sleep(90)", 0, "idle", "train.py:4")],
)
def test_a_deadlock_is_told_from_idleness(machine, how, wait, status, state, place):
    found, report, seen = report_on(machine, python(machine, WAITING.format(wait=wait)), how)
    assert (found, seen["state"], seen["place"]) == (status, state, place)
    assert [finding["id"] for finding in report["findings"]] == ["job-hang"] * status


LONG_BATCH = "time.sleep({first} if index == 0 else 90)"


@pytest.mark.parametrize(
    ("how", "workers", "first_s", "state"),
    [
        ("run", 1, 8, "slow"),
        ("run", 0, 8, "slow"),
        ("py-spy", 1, 0, "slow"),
        ("run", 1, 0, "stuck"),
    ],
)
def test_a_long_batch_is_told_from_a_loader_that_has_stopped(machine, how, workers, first_s, state):
    loading = LONG_BATCH.format(first=first_s)
    job = training(machine, load=0, loading=loading, workers=workers, after="open('stepped', 'w').close()", seconds=200)  # fmt: skip
    with started(machine, job, how) as pid:
        wait_for(machine.path("/stepped").exists)
        if state == "stuck":  # on a busy computer, even its first batch took seconds
            wait_for(lambda: inspect(machine, pid).returncode)
            # The job answers that watch's last request when it next wakes, which is during this one.
            done = inspect(machine, pid, duration=())
        else:
            done = inspect(machine, pid)
    report = json.loads(done.stdout)
    assert (done.returncode, report["jobs"][0]["state"]) == (state == "stuck", state)
    doubts = [gap["what"] for gap in report["not_checked"] if "stuck" in gap["what"]]
    assert doubts == [f"whether {pid} is stuck"] * (state != "stuck")


def test_with_no_pid_it_finds_a_job_under_run_that_has_no_gpu(machine):
    job = python(machine, WAITING.format(wait="time.sleep(90)"))
    _, report, seen = report_on(machine, job, "run", by_pid=False)
    assert (len(report["jobs"]), seen["state"], seen["place"]) == (1, "idle", "train.py:4")


def test_without_py_spy_it_says_what_was_missed_and_how_to_get_it(machine):
    _, report, seen = report_on(machine, training(machine, load=97, seconds=90), "bare")
    assert (seen["state"], seen["time"]) == ("working", [])
    assert [gap["how"] for gap in report["not_checked"]] == ["python -m pip install py-spy"]


def test_a_failure_of_py_spy_is_quoted(machine):
    machine.write("/env/bin/py-spy", "#!/bin/sh\necho 'Permission Denied' >&2; exit 1\n")
    machine.path("/env/bin/py-spy").chmod(0o755)
    _, report, _ = report_on(
        machine, python(machine, WAITING.format(wait="time.sleep(90)")), "bare"
    )
    [gap] = report["not_checked"]
    assert "Permission Denied" in gap["why"] and gap["how"].startswith("sudo ")


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_a_files_name_stays_text_in_every_format(machine, form):
    job = python(machine, WAITING.format(wait="time.sleep(90)"), name="<b>\x1b[2J.py")
    with started(machine, job, "run") as pid:
        shown = inspect(machine, pid, form=form).stdout
    assert "is idle" in shown and "\x1b" not in shown
    assert form != "html" or ("class=flame" in shown and "&#60;b&#62;" in shown)


@pytest.mark.parametrize(
    ("args", "words"),
    [(["4194000"], "no process 4194000"), (["x"], "give one pid"), (["1", "2"], "give one pid")],
)
def test_a_bad_pid_is_refused(machine, args, words):
    done = inspect(machine, *args)
    assert (done.returncode, words in done.stderr) == (2, True)


def test_with_no_job_it_says_so_at_once(machine):
    report = json.loads(inspect(machine).stdout)
    assert (report["jobs"], report["summary"].split(".")[0]) == ([], "None of your processes uses a GPU or is under 'gpuwhy run'")  # fmt: skip
