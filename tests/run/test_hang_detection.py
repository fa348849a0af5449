"""When `gpuwhy run` counts a job as hung, and what it does then."""

import json
import os
import signal
import subprocess
import sys

import pytest
from support.harness import preloading, quoted, verdict, xid
from support.jobs import leads, python, read_until, reports, run, running, torch_python
from support.recorded_machine import wait_for

pytestmark = pytest.mark.clock_speed(2)

JSON = ("--format", "json")
# With a GPU to lease, the job waits for the supervisor however slow it is, and so can give its stacks.
LEASED = ("--gpus", "0")
# Longer than a crowded machine keeps a job from running.
IMPATIENT = ("--hang-after", "3.5", "--kill-on-hang", *JSON)


@pytest.fixture
def machine(simulate_recorded):
    return simulate_recorded("four-2080ti", has_wtmp=True)


def recorded(machine, key):
    return [record[key] for record in machine.history()["runs"]]


SLEEPER = """
    import simjob
    def load(): simjob.wait_for_file("loaded")
    print("step 12")
    load()
    print("woke")
    simjob.wait_for_file("finished")
"""


def test_a_sleeping_job_is_a_hang_and_may_wake(machine):
    with running(machine, *LEASED, "--hang-after", "3.5", *python(machine, SLEEPER)) as relay:
        said = read_until(relay.stderr, "train.py:3 in load")
        assert "job-hang" in said and "at step 12" in said
        machine.write("/loaded", "")
        read_until(relay.stderr, "making progress again")
        machine.write("/finished", "")
        assert (relay.stdout.read(), relay.wait(60)) == ("step 12\nwoke\n", 0)


def test_a_hung_job_is_killed_if_asked(machine):
    told = machine.path("/told")
    done = run(machine, *LEASED, *IMPATIENT, "--on-finding", f"cat > {told}.part && mv {told}.part {told}", *python(machine, SLEEPER))  # fmt: skip
    assert "train.py:3 in load" in quoted(machine.explain()["findings"][0])
    assert (done.returncode, leads(done.stderr)) == (143, ["job-hang"])
    wait_for(told.exists)
    assert verdict(json.loads(told.read_text())) == recorded(machine, "verdict") == ["job-hang"]


def test_an_earlier_jobs_xid_does_not_swallow_a_hang(machine):
    machine.log_kernel(xid(31, pci="0000:11:00"))
    assert leads(run(machine, *IMPATIENT, "sleep", "60").stderr) == ["job-hang"]


def test_an_xid_13_that_names_a_bystander_does_not_swallow_its_hang(machine):
    """A real driver gave a neighbour's fault the pid of a rank that was waiting at a barrier."""
    line = xid(13, pci="0000:11:00").replace("290", "{os.getpid()}")
    job = python(machine, f"import simjob\ntime.sleep(2 / SPEED)\nsimjob.log_kernel(f{line!r})\ntime.sleep(60)")  # fmt: skip
    assert leads(run(machine, *LEASED, *IMPATIENT, *job).stderr) == ["job-hang"]


def test_a_spinning_job_is_a_hang(machine):
    job = python(
        machine, "import simjob\nsimjob.hold(load=100, memory_load=0, power=60)\nwhile True: pass"
    )
    (report,) = reports(run(machine, *LEASED, *IMPATIENT, *job).stderr)
    assert "shows 100% load" in quoted(report["findings"][0])
    assert "train.py:4" in quoted(report["findings"][0])


def test_a_spinning_job_that_shares_its_gil_does_not_poll(machine):
    source = """
        import simjob, threading
        def ask():
            while True: time.sleep(0.05); sum(range(20000))
        threading.Thread(target=ask, daemon=True).start()
        simjob.hold(load=100, memory_load=0, power=60)
        while True: pass
    """
    assert leads(run(machine, *LEASED, *IMPATIENT, *python(machine, source)).stderr) == ["job-hang"]


QUIET = {
    "preprocessing": "end = time.time() + 7 / SPEED\nwhile time.time() < end: pass",
    "compiling": "subprocess.run(['timeout', str(7 / SPEED), 'sh', '-c', 'while :; do sh -c :; done'])",
    "a checkpoint": "with open('model', 'wb', 0) as out:\n    for _ in range(35): out.write(bytes(9000)); time.sleep(0.2 / SPEED)",
    "a server": "import socket\nserver = socket.create_server(('127.0.0.1', 0))\ntime.sleep(7 / SPEED)",
    "a server in a thread": "import http.server, threading\nprint('Loading: 100%|##| 4/4 [00:01<00:00]')\nthreading.Thread(target=http.server.HTTPServer(('127.0.0.1', 0), None).serve_forever, daemon=True).start()\ntime.sleep(9 / SPEED)",
    "a server that counts its batches": "import socket\nprint('batch 12')\nserver = socket.create_server(('127.0.0.1', 0))\nserver.settimeout(9 / SPEED)\ntry: server.accept()\nexcept OSError: pass",
    "a worker that polls a directory": "import simjob\nsimjob.hold()\nprint('epoch 3 is evaluated')\nfor _ in range(9): os.listdir(); time.sleep(1 / SPEED)",
    "a worker that polls a queue": "import threading\nfor _ in range(9): threading.Event().wait(1 / SPEED)",
    "a script that polls": "os.execv('/bin/sh', ['sh', '-c', f'for n in 1 2 3 4 5 6 7 8; do sleep {1 / SPEED}; done'])",
    "quiet GPU work beside a neighbour": "import simjob\nsimjob.hold(load=100, memory_load=40, power=230)\nsimjob.set_gpu(computing=f'{os.getpid()}:2000 1:2000', loading=f'1 {os.getpid()}')\ntime.sleep(9 / SPEED)",
    "quiet GPU work": "import simjob\nsimjob.hold(load=100, memory_load=2, power=230)\ntime.sleep(7 / SPEED)",
    "a sweep": "os.symlink(sys.executable, 'wandb')\nsubprocess.run(['./wandb', '-c', f'import time\\nend = time.time() + {7 / SPEED}\\nwhile time.time() < end: pass'])",
    "only a monitor": "os.symlink('/bin/sleep', 'tensorboard')\nos.execv('tensorboard', ['sleep', str(7 / SPEED)])",
    "a container": "os.symlink('/bin/sleep', 'docker')\nsubprocess.run(['./docker', str(7 / SPEED)])",
}  # fmt: skip


@pytest.mark.parametrize("what", QUIET)
def test_what_is_no_hang(machine, what):
    done = run(machine, *IMPATIENT, *python(machine, QUIET[what]))
    assert (done.returncode, leads(done.stderr)) == (0, [])
    assert ("cannot be detected" in done.stderr) == (what == "a container")


METRICS = "import http.server, threading\nthreading.Thread(target=http.server.HTTPServer(('127.0.0.1', 0), None).serve_forever, daemon=True).start()\n"  # fmt: skip
NEIGHBOUR = "import simjob\nsimjob.hold(load=100, memory_load=40, power=230)\nsimjob.set_gpu(computing=f'{os.getpid()}:2000 1:2000')\n"  # fmt: skip
STUCK_LOADER = """
import threading, torch
lock = threading.Lock()
lock.acquire()
class Rows(list):
    def __getitem__(self, index):
        with lock: pass
list(torch.utils.data.DataLoader(Rows([1]), num_workers=1))
"""
HUNG = {
    "beside a neighbour": NEIGHBOUR + "time.sleep(60)",
    "beside a neighbour that the driver names": NEIGHBOUR + "simjob.set_gpu(loading=1)\ntime.sleep(60)",
    "amid its steps, with a metrics port": METRICS + "print('step 7 loss 0.3')\ntime.sleep(60)",
    "on a lock, with a metrics port": METRICS + "guard = threading.Lock()\nfor _ in 'ab': guard.acquire()",
    "in its DataLoader, with a metrics port": METRICS + STUCK_LOADER,
    "under a supervisor that polls": "job = subprocess.Popen(['sleep', '60'])\nwhile job.poll() is None: time.sleep(0.5 / SPEED)",
}  # fmt: skip


@pytest.mark.parametrize("how", HUNG)
def test_what_is_a_hang(machine, how):
    assert "job-hang" in leads(
        run(machine, *LEASED, *IMPATIENT, *python(machine, HUNG[how])).stderr
    )


TRAINING = """
import time
weight = torch.ones(4, requires_grad=True)
for _ in range(70): weight.sum().backward(); time.sleep(0.1)
"""


@pytest.mark.clock_speed(1)
def test_a_silent_trainer_that_listens_is_no_server(machine):
    job = torch_python(machine, METRICS + TRAINING + "time.sleep(60)")
    assert "job-hang" in leads(run(machine, *LEASED, *IMPATIENT, *job).stderr)


@pytest.mark.clock_speed(1)
def test_a_job_may_serve_once_it_has_trained(machine):
    done = run(machine, *LEASED, *IMPATIENT, *torch_python(machine, TRAINING + METRICS + "time.sleep(7)"))  # fmt: skip
    assert (done.returncode, leads(done.stderr)) == (0, [])


def test_the_work_of_the_hooks_thread_is_no_progress(machine):
    source = """
        import threading
        def work():
            with open("/proc/thread-self/comm", "w") as name: name.write("gpuwhy-0")
            while True: sum(range(2_000_000)); time.sleep(0.01)
        threading.Thread(target=work, daemon=True).start()
        time.sleep(30)
    """
    done = run(machine, *LEASED, *IMPATIENT, "--no-hook", *python(machine, source))
    assert leads(done.stderr) == ["job-hang"]


def test_text_in_a_file_that_others_may_write_ends_no_job(machine):
    job = python(machine, METRICS + "print('step 7 loss 0.3')\ntime.sleep(10 / SPEED)")
    with machine.path("/log").open("w") as log:
        os.chmod(log.fileno(), 0o666)
        done = run(machine, *LEASED, *IMPATIENT, *job, stdout=log)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_hang_is_reported_and_recorded_while_the_jobs_files_in_proc_block(machine):
    with running(machine, *LEASED, "--hang-after", "3.5", *python(machine, "time.sleep(60)"), env=preloading("stuck_proc")) as relay:  # fmt: skip
        assert "job-hang" in read_until(relay.stderr, "train.py:2")
        machine.wait_until_recorded(1)


def test_a_hung_job_that_saves_on_sigterm_is_left_to_finish(machine):
    job = python(machine, """
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        signal.sigwait([signal.SIGTERM])
        with open("checkpoint", "wb", 0) as out:
            for _ in range(8): out.write(b"x"); time.sleep(1 / SPEED)
    """)  # fmt: skip
    assert run(machine, *LEASED, *IMPATIENT, *job).returncode == 0
    assert machine.path("/checkpoint").read_text() == "x" * 8


def test_waiting_for_input_is_no_hang_but_a_pipeline_can_hang(machine):
    with running(machine, *IMPATIENT, "cat", stdin=subprocess.PIPE) as relay:
        assert leads(run(machine, *IMPATIENT, "sh", "-c", "sleep 60 | cat").stderr) == ["job-hang"]
        machine.sleep(2)
        assert relay.communicate("") == ("", "")


@pytest.mark.clock_speed(4)
def test_time_spent_suspended_is_no_hang(machine):
    """As by `scontrol suspend`, which stops the supervisor too."""
    job = python(machine, "import simjob\ninput()\nprint('quiet')\nsimjob.wait_for_file('finished')")  # fmt: skip
    with running(
        machine, "--hang-after", "8", "--kill-on-hang", *job, stdin=subprocess.PIPE
    ) as relay:
        wait_for(lambda: machine.recorded("readings"))
        print(file=relay.stdin, flush=True)
        read_until(relay.stdout, "quiet")
        os.killpg(relay.pid, signal.SIGSTOP)
        machine.sleep(9)
        os.killpg(relay.pid, signal.SIGCONT)
        machine.wait_until_recorded(1.5)
        machine.write("/finished", "")
        assert (relay.wait(60), relay.stderr.read()) == (0, "")


def test_time_spent_waiting_for_input_is_no_hang(machine):
    job = ["sh", "-c", f"echo ready; read answer; sleep {4 / machine.speed}"]
    with running(
        machine, "--hang-after", "9", "--kill-on-hang", *job, stdin=subprocess.PIPE
    ) as relay:
        read_until(relay.stdout, "ready")
        machine.sleep(7.5)
        assert relay.communicate("yes\n", timeout=30) == ("", "")


@pytest.mark.clock_speed(1)
def test_a_stalled_rank_of_a_real_pytorch_job_is_named(machine):
    python(machine, """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        for step in range(5):
            if step == 3 and dist.get_rank() == 1:
                time.sleep(600)
            dist.all_reduce(torch.ones(4))
    """)  # fmt: skip
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node=2"]
    done = run(machine, *LEASED, "--hang-after", "8", "--kill-on-hang", *JSON, *launcher, "--redirects=1", "--tee=1", "train.py", env={"GLOO_SOCKET_IFNAME": "lo"})  # fmt: skip
    finding = reports(done.stderr)[0]["findings"][0]
    assert (
        finding["title"]
        == "Rank 1 is at train.py:6, while rank 0 waits in all_reduce at train.py:7"
    )
    assert "has no flight recorder" in quoted(finding)  # Debian's PyTorch is too old
