"""What is announced, through --on-end and --notify."""

import json
import signal

import pytest
from support.harness import verdict, xid
from support.jobs import python, read_until, run, running
from support.recorded_machine import wait_for
from support.run_records import write_run

LEASED = ("--gpus", "0")


@pytest.mark.parametrize(
    ("source", "status", "findings", "words"),
    [
        ("pass", 0, [], "succeeded after"),
        ("{}['lr']", 1, ["job-code-error"], "failed with status 1 after"),
        ("os._exit(3)", 3, None, "failed with status 3 after"),
        ("os._exit(130)", 130, [], "was interrupted after"),
        ("for n in range(30, 41): print(f'step {n} loss: nan')", 0, ["job-nan-loss"], "exited with 0 despite a problem after"),
    ],
)  # fmt: skip
def test_every_end_is_announced_once(machine, server, source, status, findings, words):
    told = machine.path("/told")
    hook = f"cat > {told}.part && mv {told}.part {told}"
    job = python(machine, f"print('step 40 loss: 2.5')\n{source}")
    done = run(machine, *LEASED, "--on-end", hook, "--notify", server.url, *job)
    assert done.returncode == status
    wait_for(told.exists)
    report, [record] = json.loads(told.read_text()), machine.history()["runs"]
    assert report["run"] == {"id": record["id"], "host": "rig", "status": status, "seconds": record["seconds"], "attempt": 1, "last_step": 40}  # fmt: skip
    assert findings is None or verdict(report) == findings

    sent = server.received(1)[0].json()
    assert (sent["event"], sent["host"], sent["run"]) == ("end", "rig", report["run"])
    assert sent["finding"] == record["verdict"]
    headline, job_line, *_ = sent["text"].splitlines()
    assert headline.startswith(f"Run {record['id']} on rig {words} ")
    assert job_line.endswith("train.py, at step 40")


def test_a_failure_of_the_command_is_said(machine):
    done = run(machine, *LEASED, "--on-end", "exit 7", "true")
    assert (done.returncode, done.stderr) == (0, "gpuwhy: --on-end failed: it exited with 7\n")


def test_a_job_that_gets_no_gpus_is_announced(machine, server):
    assert run(machine, "-n", "9", "--notify", server.url, "true").returncode == 125
    sent = server.received(1)[0].json()
    assert (sent["run"]["id"], sent["run"]["status"]) == (None, 125)
    assert "did not start" in sent["text"]


def test_a_job_that_outlives_gpuwhy_is_announced_when_it_ends(machine, server):
    job = python(machine, "import simjob; print('up'); simjob.wait_for_file('go'); print('step 7')")
    with running(machine, *LEASED, "--notify", server.url, *job) as relay:
        read_until(relay.stdout, "up")
        relay.kill()
        relay.wait()
        machine.write("/go", "")
        sent = server.received(1)[0].json()
    assert (sent["event"], sent["run"]["status"]) == ("end", None)


@pytest.mark.clock_speed(2)
def test_a_hang_is_announced_before_the_end(machine, server):
    job = python(machine, "import simjob; print('step 12'); simjob.wait_for_file('go')")
    with running(machine, *LEASED, "--hang-after", "3.5", "--notify", server.url, *job) as relay:
        hang = server.received(1)[0].json()
        machine.write("/go", "")
        assert relay.wait(60) == 0
    assert (hang["event"], hang["finding"], hang["run"]["status"]) == ("hang", "job-hang", None)
    assert hang["text"].startswith(f"Run {hang['run']['id']} on rig hangs\n")
    assert server.received(2)[1].json()["event"] == "end"


def test_the_recorder_sends_a_fault(machine, server):
    with machine.recorder(env={"GPUWHY_NOTIFY": server.url}):
        machine.log_kernel(xid(79, "GPU has fallen off the bus."))
        sent = server.received(1)[0].json()
    assert (sent["event"], sent["finding"], sent["run"]) == ("finding", "gpu-off-bus", None)
    assert sent["text"].startswith("The machine rig has a problem\nFAULT gpu-off-bus: ")


@pytest.mark.clock_speed(2)
def test_the_next_recorder_sends_the_verdict_on_a_crash_until_it_is_delivered(machine, server):
    machine.fake_recording([*machine.load([0]), "pass 60 0"])
    write_run(machine, 700, 50, status=None)
    machine.reboot()
    server.replies = [(404, {})]
    with machine.recorder("--notify", server.url) as recorder:
        read_until(recorder.stderr, "not delivered: the server answered 404")
    with machine.recorder("--notify", server.url):
        wait_for((machine.box / "notified").exists)
    machine.record(1, "--notify", server.url, ends_by=signal.SIGTERM)

    sent, run_id = server.received(2)[1].json(), machine.history()["runs"][0]["id"]
    assert (sent["event"], sent["finding"], sent["run"]) == ("crash", "host-abrupt-stop", {"id": run_id})  # fmt: skip
    assert sent["text"].startswith(f"The machine rig crashed during run {run_id}, ")
    assert machine.explain()["findings"][0]["title"] in sent["text"]


@pytest.mark.clock_speed(2)
def test_a_clean_reboot_is_not_announced(machine, server):
    machine.record(1, ends_by=signal.SIGTERM)
    machine.reboot(clean=True)
    machine.record(1, "--notify", server.url, ends_by=signal.SIGTERM)
    assert server.requests == []


@pytest.mark.parametrize("flags", [(), ("--checkpoint-signal", "TERM")])
def test_a_hung_job_that_exits_with_0_when_it_is_killed_has_not_succeeded(machine, server, flags):
    job = python(machine, "signal.signal(signal.SIGTERM, lambda *_: os._exit(0)); time.sleep(600)")
    done = run(machine, *LEASED, "--hang-after", "3.5", "--kill-on-hang", *flags, "--notify", server.url, *job)  # fmt: skip
    [end] = [post.json() for post in server.received(2) if post.json()["event"] == "end"]
    assert (done.returncode, end["finding"], "succeeded" in end["text"]) == (0, "job-hang", False)
    assert machine.history()["runs"][0]["verdict"] == "job-hang"
