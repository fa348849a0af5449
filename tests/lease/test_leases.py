"""`gpuwhy pick`, and the leases of `gpuwhy run`."""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import time

import pytest
from support.harness import GPUWHY
from support.jobs import is_alive, python, read_until, run, running, supervisor_pid
from support.machine import UPTIME_S
from support.recorded_machine import wait_for

SHOW = ["sh", "-c", "echo $CUDA_DEVICE_ORDER $CUDA_VISIBLE_DEVICES"]
HOLD = ["sh", "-c", "echo GPUs $CUDA_VISIBLE_DEVICES $$; exec cat"]


def picked(machine, *args, **options):
    done = machine.ask("pick", *args, **options)
    return done.stderr if done.returncode else done.stdout.strip().rpartition("=")[2]


@contextlib.contextmanager
def holding(machine, *args):
    with running(machine, *args, *HOLD, stdin=subprocess.PIPE) as relay:
        _, relay.gpus, relay.job = read_until(relay.stdout, "GPUs").split()
        yield relay


@pytest.mark.parametrize(
    ("changes", "args", "env", "expected"),
    [
        ("", "", {}, "2"),
        ("", "-n 4", {}, "2,3,6,7"),
        ("[gpu 2]\ndisplay = 1", "-n 2", {}, "6,7"),
        ("[gpu 2]\necc_uncorrected = 3", "", {}, "3"),
        ("[gpu 2]\nname = NVIDIA A100", "-n 2", {}, "6,7"),
        ("", "--gpus 7,0000:31:00.0,GPU-00000003", {}, "7,2,3"),
        ("", "", {"CUDA_VISIBLE_DEVICES": "0,7,6"}, "6"),
        ("", "", {"SLURM_JOB_ID": "5", "SLURM_JOB_GPUS": "7"}, "7"),
        ("", "", {"NVIDIA_VISIBLE_DEVICES": "GPU-00000003-0000-4000-8000-5e6f7a8b9c0d"}, "3"),
        ("", "-n 5 --min-free 60G", {}, "2,3,4,6,7"),
        ("[gpu 0]\ncalls = error 15", "", {}, "GPU-00000002-0000-4000-8000-5e6f7a8b9c0d"),
        ("", "-n 5", {}, "5 GPUs requested, 4 free: GPU 0 is used by ada"),
        ("", "-n 9 --wait", {}, "9 GPUs requested, 8 usable"),
        ("", "--gpus 3", {"CUDA_VISIBLE_DEVICES": "2"}, "GPU 3 is outside your allocation"),
        ("", "", {"SLURM_JOB_ID": "5"}, "outside your allocation"),
        ("", "--gpus 8", {}, "there is no GPU '8'"),
        ("", "--gpus 2-3", {}, "there is no GPU '2-3'"),
        ("", "--min-free 200G", {}, "has only 79.6 GiB"),
        ("", "--min-free 20", {}, "must be like 20G"),
    ],
)
def test_which_gpus_are_picked(simulate_recorded, changes, args, env, expected):
    got = picked(simulate_recorded("eight-healthy", changes), *args.split(), env=env)
    assert (
        got == expected if expected[0] in "0123456789G" and " " not in expected else expected in got
    )


def test_picks_settings_work_in_a_shell_and_in_python(simulate_recorded):
    machine = simulate_recorded("eight-healthy")
    shell = subprocess.run(["sh", "-c", machine.ask("pick", "-n2").stdout + SHOW[2]], capture_output=True, text=True)  # fmt: skip
    assert shell.stdout == "PCI_BUS_ID 2,3\n"
    source = (
        machine.ask("pick", "--format", "python").stdout
        + "print(os.environ['CUDA_VISIBLE_DEVICES'])"
    )
    assert (
        subprocess.run(python(machine, source), cwd=machine.root, capture_output=True).stdout
        == b"2\n"
    )
    assert (
        json.loads(machine.ask("pick", "--format", "json").stdout)["gpus"][0]["pci"]
        == "0000:31:00.0"
    )


def test_the_job_gets_the_very_gpus_chosen(simulate_recorded):
    machine = simulate_recorded("mixed-gpus")
    assert run(machine, "--gpus", "1", *SHOW).stdout == "PCI_BUS_ID 1\n"
    assert (
        run(machine, "-n", "1", *SHOW, env={"CUDA_VISIBLE_DEVICES": "0"}).stdout == "PCI_BUS_ID 1\n"
    )
    assert run(machine, "-n", "2", "echo", '"device={gpus}"').stdout == '"device=0,1"\n'


@pytest.mark.parametrize("driver", ["", "nvmlInit_v2 = sleep 0.5"], ids=["quick", "slow"])
def test_with_no_flag_a_busy_gpu_is_only_a_warning(simulate_recorded, driver):
    """The job does not wait for a slow check, which then counts only holders older than the job."""
    machine = simulate_recorded("eight-healthy", f"[machine]\n{driver}")
    machine.set_clock(UPTIME_S)  # the scenario's processes have their ages at this uptime
    job = [*SHOW[:-1], SHOW[-1] + "; cat"]
    with running(machine, *job, stdin=subprocess.PIPE) as relay:
        read_until(relay.stderr, "warning: GPU 0 is used by ada")
        assert (relay.communicate("")[0], relay.returncode) == ("\n", 0)


def test_a_lease_keeps_others_off_until_the_job_ends(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    with holding(machine, "-n", "3") as first:
        assert machine.who()["gpus"][0]["leased_by"] == first.pid
        refused = run(machine, "-n", "2", "echo", "ran")
        assert (refused.returncode, refused.stdout) == (125, "")
        assert f"(pid {first.pid})" in refused.stderr
        assert picked(machine) == "3"
        first.communicate("")
        assert picked(machine, "-n", "4") == "0,1,2,3"


def test_a_lease_outlives_gpuwhy_but_not_the_job(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    with holding(machine, "-n", "4") as relay:
        for pid in (supervisor_pid(relay), relay.pid):
            os.kill(pid, signal.SIGKILL)
        relay.wait()
        assert "is leased to" in picked(machine)
        os.kill(int(relay.job), signal.SIGKILL)
        wait_for(lambda: picked(machine) == "0")


def test_shared_leases_count_what_each_asked_for(simulate_recorded):
    machine = simulate_recorded("four-2080ti", "[machine]\ngpus = 1")
    with holding(machine, "--min-free", "4G"), holding(machine, "--min-free", "4G"):
        assert "is leased to" in picked(machine, "--min-free", "4G")
        assert "is leased to" in picked(machine)
        assert picked(machine, "--min-free", "2G") == "0"
        assert ", 8.0 GiB leased\n" in machine.ask("who").stdout


def test_a_refusal_offers_to_share_only_what_can_be_shared(simulate_recorded):
    machine = simulate_recorded("four-2080ti", "[machine]\ngpus = 1")
    with holding(machine, "--min-free", "4G"):
        for refusal in picked(machine), run(machine, "-n", "1", "true").stderr:
            assert (
                "--wait to wait for them, or --min-free SIZE to share (up to 6G is free)" in refusal
            )
        assert picked(machine, "--min-free", "6G") == "0"
    wait_for(lambda: picked(machine) == "0")
    with holding(machine, "-n", "1") as relay:
        assert picked(machine).endswith("; add --wait to wait for them\n")
        assert f", leased to gpuwhy run ({relay.pid})\n" in machine.ask("who").stdout


def test_the_queue_is_first_come_first_served(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(holding(machine, "-n", "2"))
        waiting = []
        for count in ("4", "1", "1"):
            waiting.append(stack.enter_context(running(machine, "-n", count, "--wait", *HOLD, stdin=subprocess.PIPE)))  # fmt: skip
            obstacle = read_until(waiting[-1].stderr, "waiting")
            assert f"(pid {first.pid})" in obstacle
        large, small, quitter = waiting
        assert f"(pid {large.pid}), who is ahead in the queue" in obstacle
        quitter.terminate()
        assert quitter.wait(30) == 143

        first.communicate("")
        assert "GPUs 0,1,2,3" in read_until(large.stdout, "GPUs")
        large.communicate("")
        read_until(small.stdout, "GPUs")


def test_who_shows_the_queue_of_each_gpu(simulate_recorded):
    uid = os.geteuid()
    machine = simulate_recorded("four-2080ti", f"[files]\n/etc/passwd = hedy:x:{uid}:0::/:/bin/sh")
    with contextlib.ExitStack() as stack:
        stack.enter_context(holding(machine, "-n", "3"))
        first = stack.enter_context(running(machine, "--gpus", "0,1", "--wait", *HOLD, stdin=subprocess.PIPE))  # fmt: skip
        read_until(first.stderr, "waiting")
        second = stack.enter_context(machine.start("pick", "--gpus", "0,1,2", "--wait"))
        stack.callback(second.kill)
        wait_for(lambda: machine.who()["gpus"][2]["queue"])
        second.send_signal(signal.SIGSTOP)
        wait_for(lambda: machine.who()["gpus"][2]["queue"][0]["stopped"])
        wait_for(lambda: machine.who()["gpus"][0]["queue"][0]["waiting_seconds"] >= 1)

        queues = [gpu["queue"] for gpu in machine.who()["gpus"]]
        both = [first.pid, second.pid]
        assert [[waiter["pid"] for waiter in queue] for queue in queues] == [both, both, [second.pid], []]  # fmt: skip
        assert [(w["user"], w["uid"], w["stopped"]) for w in queues[0]] == [("hedy", uid, False), ("hedy", uid, True)]  # fmt: skip
        assert 600 > queues[0][0]["waiting_seconds"] >= queues[0][1]["waiting_seconds"]

        lines = re.findall(r"Waiting: (.*)", re.sub(r"for \d+ s", "for N s", machine.run("who").stdout))  # fmt: skip
        stopped = f"hedy (pid {second.pid}), for N s; stopped, so others go first"
        assert lines == [f"hedy (pid {first.pid}), for N s", stopped, "the same 2 as for GPU 0", stopped]  # fmt: skip
        for form in ("markdown", "html"):
            page = machine.run("who", "--format", form).stdout
            assert f"Waiting: NAME (pid {first.pid})" in page and "hedy" not in page
            assert "Waiting: hedy" in machine.run("who", "--format", form, "--keep-names").stdout

        second.kill()
        second.wait()
        assert [len(gpu["queue"]) for gpu in machine.who()["gpus"]] == [1, 1, 0, 0]


def test_it_waits_for_a_colleague_who_does_not_use_gpuwhy(simulate_recorded):
    machine = simulate_recorded(
        "four-2080ti", "[machine]\ngpus = 1\n[process theirs]\nuser = grace\nholds = 0:5000"
    )
    with running(machine, "--wait", *SHOW) as relay:
        read_until(relay.stderr, "GPU 0 is used by grace")
        machine.set_gpus(computing={0: ""}, memory_used={0: 0})
        assert relay.communicate(timeout=30)[0] == "PCI_BUS_ID 0\n"


def test_a_build_that_cannot_run_is_named_before_the_queue(simulate_recorded):
    machine = simulate_recorded("wrong-build")
    with (
        holding(machine, "--gpus", "0"),
        running(machine, "--gpus", "0", "--wait", "true") as relay,
    ):
        assert "build-arch-unsupported" in read_until(relay.stderr, "waiting")


CONTENDER = """
    import fcntl
    locks = [open(f"locks/{gpu}") for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",")]
    try:
        for lock in locks:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        open(f"locks/shared-{os.getpid()}", "w")
    open(f"locks/ran-{os.getpid()}", "w")
    time.sleep(0.4)
"""


@pytest.mark.long
def test_fifty_contenders_never_share_a_gpu(simulate_recorded):
    machine, chance = simulate_recorded("four-2080ti"), random.Random(6)
    for gpu in range(4):
        machine.write(f"/locks/{gpu}", "")
    machine.path("/locks").chmod(0o777)
    job = ["/usr/bin/python3", *python(machine, CONTENDER)[1:]]
    with contextlib.ExitStack() as stack:
        relays = []
        for number in range(50):
            machine.settings["ordinary_user"] = "yes" if number % 2 else "no"
            relays.append(stack.enter_context(running(machine, "-n", str(chance.randint(1, 3)), "--wait", *job)))  # fmt: skip
        victims = relays[3::5]
        for victim in victims:
            time.sleep(chance.uniform(0, 0.8))
            with contextlib.suppress(ProcessLookupError):
                chance.choice([os.kill, os.killpg])(victim.pid, signal.SIGKILL)
        statuses = [relay.wait(240) for relay in relays if relay not in victims]
    assert statuses == [0] * 40
    assert len(list(machine.path("/locks").glob("ran-*"))) >= 40
    assert not list(machine.path("/locks").glob("shared-*"))


def test_survivors_of_a_success_keep_their_lease_and_their_output(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    os.mkfifo(machine.path("/go"))
    with running(machine, "-n", "4", "sh", "-c", "(read line < go; echo late) & echo $!") as relay:
        survivor = int(relay.stdout.readline())
        assert relay.wait(30) == 0
        read_until(relay.stderr, f"still running, and keeping the lease: sh ({survivor})")
        assert "is leased to" in picked(machine)
        machine.write("/go", "\n")
        assert relay.stdout.read() == "late\n"
        wait_for(lambda: picked(machine) == "0")


@pytest.mark.parametrize("job", [["tmux", "0"], ["sh", "-c", "tmux 9 >&- 2>&- & sleep 0.2"]])
def test_a_job_that_is_handed_to_tmux_is_told_that_its_lease_ends(simulate_recorded, job):
    machine = simulate_recorded("four-2080ti")
    machine.path("/env/bin/tmux").symlink_to("/bin/sleep")
    path = {"PATH": f"{machine.root}/env/bin:/usr/bin:/bin"}
    assert "put 'gpuwhy run' inside the session" in run(machine, "-n", "1", *job, env=path).stderr


LEAVES_SOME = """
    import simjob, socket
    simjob.hold()
    simjob.appear(os.getppid())
    def leave(name, life):
        ready, tell = os.pipe()
        if os.fork() == 0:
            simjob.appear(os.getpid())
            for _ in range(9): os.open(simjob.ROOT / "dev/nvidia0", os.O_RDONLY | os.O_CREAT)
            open("/proc/self/comm", "w").write(name)
            os.write(1, f"{name} {os.getpid()}\\n".encode())
            os.closerange(1, 3)
            exec(life, globals(), {"ready": lambda: os.write(tell, b"!")})
            os._exit(0)
        os.read(ready, 1)
    for name, life in zip(sys.argv[1::2], sys.argv[2::2]): leave(name, life)
    os.kill(os.getpid(), 9)
"""
IDLE = "ready(); time.sleep(60)"


def survivors_of(machine, **lives):
    with running(machine, "-n", "4", *python(machine, LEAVES_SOME), *(word for pair in lives.items() for word in pair)) as relay:  # fmt: skip
        stdout, stderr = relay.communicate(timeout=90)
        pids = {name: int(pid) for name, pid in map(str.split, stdout.splitlines())}
        alive = {name for name, pid in pids.items() if is_alive(pid)}
        assert ("is leased to" in picked(machine, "--gpus", "1")) == bool(alive)
    for name in alive:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pids[name], signal.SIGKILL)
    assert all(f"{name} ({pid})" in stderr for name, pid in pids.items())
    return alive, stderr


@pytest.mark.clock_speed(3)
def test_the_idle_forks_of_a_failed_job_are_ended(simulate_recorded):
    stubborn = "signal.signal(signal.SIGTERM, signal.SIG_IGN); " + IDLE
    assert (
        survivors_of(simulate_recorded("four-2080ti"), worker=IDLE, stubborn=stubborn)[0] == set()
    )


@pytest.mark.parametrize(
    ("life", "words", "spares_all"),
    [
        ("ready()\nfor _ in range(30): print(file=open('checkpoint', 'a'), flush=True); time.sleep(2 / SPEED)", "is writing", True),
        ("ready()\nwhile True: pass", "is using the CPU", True),
        ("server = socket.create_server(('127.0.0.1', 0)); " + IDLE, "may be a server", False),
        ("os.setsid(); " + IDLE, "on purpose", False),
    ],
)  # fmt: skip
@pytest.mark.clock_speed(3)
def test_what_may_still_be_wanted_is_named_and_keeps_the_lease(
    simulate_recorded, life, words, spares_all
):
    alive, said = survivors_of(simulate_recorded("four-2080ti"), wanted=life, worker=IDLE)
    assert (alive, words in said) == ({"wanted", "worker"} if spares_all else {"wanted"}, True)


def test_only_the_placeholder_is_replaced_and_that_is_said(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    done = run(machine, "-n", "2", "sh", "-c", "gpus=4; echo ${gpus} device={gpus}")
    assert (done.stdout, done.stderr) == ("4 device=0,1\n", "gpuwhy: {gpus} in the command becomes 0,1\n")  # fmt: skip
    done = run(machine, "-n", "2", "python3", "-u", "-c", "gpus = 4; print(f'{gpus}')")
    assert (done.stdout, done.stderr) == ("4\n", "")


def test_runs_inside_a_lease_share_it_out_among_themselves(simulate_recorded):
    """Though someone outside waits for the same GPUs, and the script has a context on one."""
    machine = simulate_recorded("four-2080ti")
    job = python(machine, f"""
        import simjob
        simjob.hold(2, 300)
        print("ready"); input()
        inner = [{str(GPUWHY)!r}, "run", "--wait", "-n"]
        script = "mkdir taken$CUDA_VISIBLE_DEVICES && echo $CUDA_VISIBLE_DEVICES && sleep 1 && rmdir taken$CUDA_VISIBLE_DEVICES"
        print([job.wait() for job in [subprocess.Popen([*inner, "1", "sh", "-c", script]) for _ in range(4)]])
        print(subprocess.run([*inner, "3", "true"]).returncode)
    """)  # fmt: skip
    with running(machine, "--gpus", "2,3", *job, stdin=subprocess.PIPE) as outer:
        read_until(outer.stdout, "ready")
        with running(machine, "-n", "4", "--wait", "true") as outsider:
            read_until(outsider.stderr, "waiting")
            *gpus, statuses, too_many = outer.communicate("\n", timeout=90)[0].splitlines()
    assert (set(gpus), statuses, too_many) == ({"2", "3"}, "[0, 0, 0, 0]", "125")
