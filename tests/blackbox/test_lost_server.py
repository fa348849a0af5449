"""A black box on a file server that is gone. tests/systemd does this with real NFS."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import preloading
from support.jobs import python, read_until, run, running
from support.recorded_machine import wait_for

SILENT = "its disk or file server is not responding"


def test_every_command_answers_and_a_job_runs(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    machine.fake_recording(["pass 5 0"])
    lost = preloading("lost_server") | {"LOST_DIR": str(machine.box)}
    refused = [["note", "new fan"], ["record"], ["explain", "--dir", machine.box]]
    if os.getuid() == 0:
        refused.append(["setup", "--dry-run", "--dir", "/var/lib/gpuwhy"])
    with ThreadPoolExecutor(8) as pool:
        job = pool.submit(run, machine, "sh", "-c", "echo trained; exit 3", env=lost)
        check = pool.submit(machine.run, "check", "--format", "json", env=lost)
        for done in pool.map(lambda args: machine.run(*args, env=lost), refused):
            assert done.returncode == 2 and SILENT in done.stderr, done
    assert (job.result().returncode, job.result().stdout) == (3, "trained\n")
    assert "this run is not being recorded" in job.result().stderr
    assert len(json.loads(check.result().stdout)["gpus"]) == 4


@pytest.mark.clock_speed(4)
def test_a_run_is_recorded_when_one_of_the_jobs_disks_is_gone(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    lost = preloading("lost_server") | {"LOST_DIR": str(machine.path("/scratch")), "TMPDIR": "/scratch"}  # fmt: skip
    run(machine, "--timeout", "1", "--gpus", "0", *python(machine, "time.sleep(8 / SPEED); sys.exit(3)"), env=lost)  # fmt: skip
    assert [record["status"] for record in machine.history()["runs"]] == [3]


def test_a_box_that_cannot_be_read_is_no_reason_to_start_a_recorder(simulate_recorded):
    machine = simulate_recorded("four-2080ti", has_wtmp=True, has_journal=True)
    machine.fake_recording(["pass 60 0"])
    machine.reboot()
    lost = preloading("lost_server") | {"LOST_DIR": str(machine.box)}
    asked = [["explain", "--verbose"], ["explain", "--boot", "0"], ["history"]]
    with ThreadPoolExecutor(3) as pool:
        for done in pool.map(lambda args: machine.ask(*args, env=lost), asked):
            text = " ".join(done.stdout.split())
            assert SILENT in text and "gpuwhy setup" not in text and "o recorder" not in text


@pytest.mark.clock_speed(30)
def test_the_recorder_says_when_a_sync_does_not_end(simulate_recorded):
    machine = simulate_recorded("four-2080ti", "[machine]\ngpus = 1\n")
    with machine.recorder(env=preloading("slow_disk"), ends_by=signal.SIGKILL) as recorder:
        assert SILENT in read_until(recorder.stderr, "still trying")


def test_a_job_uses_no_file_of_a_box_on_a_server_and_still_gives_its_stacks(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    box = machine.path("/boxes/rig")
    child = "import os, time; print(*open('/proc/self/environ'), *(os.path.realpath(f'/proc/self/fd/{n}') for n in os.listdir('/proc/self/fd')), 'ready'); time.sleep(600)"
    job = python(machine, f"subprocess.run([sys.executable, '-uc', {child!r}])")
    env = preloading("lost_server") | {"NFS_DIR": str(box)}
    with running(machine, "--dir", box, *job, env=env) as relay:
        used = read_until(relay.stdout, "ready")
        assert "gpuwhy-hook" in used and f"{box}/" not in used
        assert "train.py:2" in machine.run("run", "--stacks", str(relay.pid)).stdout
        [stacks] = machine.root.glob("**/gpuwhy-hook/**/*.stacks")
        assert stacks.parent.stat().st_mode & 0o077 == 0
        os.killpg(relay.pid, signal.SIGTERM)
        wait_for(lambda: not stacks.exists())
