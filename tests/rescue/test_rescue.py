"""gpuwhy rescue, on simulated machines whose nvidia-smi, rmmod and the rest are stand-ins."""

import contextlib
import itertools
import shutil
import signal
import subprocess
import threading

import pytest
from support.harness import SUDO_GPUWHY, verdict
from support.machine import UPTIME_S
from support.recorded_machine import wait_for
from support.rescuable_machine import IS_ROOT

pytestmark = pytest.mark.clock_speed(4)

needs_root = pytest.mark.skipif(not IS_ROOT, reason="only root resets a GPU")

USER = "[machine]\nordinary_user = yes\n"
NO_CHILD = "[process child]\ngone = yes\n[process bystander]\ngone = yes\n"
DAEMON = "[process daemon]\nuser = root\ncommand = nvidia-persistenced\nmonitors = yes\n"
XID = "[machine]\nlog = 60 s ago: NVRM: Xid (PCI:0000:21:00): 119, pid=7, Timeout waiting for RPC\n"
RESET = "nvidia-smi -i 0000:21:00.0 -r"
PERSISTENCE = "nvidia-smi -i 0000:21:00.0 -pm"
RELOAD = ["rmmod nvidia_uvm", "modprobe nvidia_uvm"]
FREES_GPU_1 = "printf '1 memory_used 0 0\\n1 computing 0 \\n1 field_230 0 0\\n' >>sim/state"


def test_a_well_machine_is_left_alone(simulate_rescuable):
    machine = simulate_rescuable("eight-healthy")
    assert machine.rescue(0, "--yes") == "The GPUs work: there is nothing to rescue."
    assert machine.is_untouched()


@pytest.mark.parametrize(
    ("changes", "ending"),
    [(USER, signal.SIGTERM), ("[process child]\nignores_term = yes", signal.SIGKILL)],
    ids=["without root", "it ignores SIGTERM"],
)
def test_story_1_the_leftover_is_ended_and_nothing_more(simulate_rescuable, changes, ending):
    machine = simulate_rescuable("ghost", changes)
    said = machine.rescue(0, "--yes", "--step-timeout", "4")
    assert (
        f"{machine.pids['child']} ada 2 h python train.py kill -TERM {machine.pids['child']}"
        in said
    )
    assert "The GPUs work again." in said
    assert ("Not checked: the kernel log" in said) == (changes == USER)
    assert (machine.ended(), machine.calls()) == ({"child": ending}, [])


def test_nothing_is_changed_without_consent(simulate_rescuable):
    machine = simulate_rescuable("ghost")
    said = machine.rescue(1, "--yes", "--dry-run")
    assert ("1. Kill this process" in said, " 2. " in said) == (True, False)
    assert "add --yes" in machine.rescue(2)
    assert machine.rescue_at_terminal(lambda: "n") == (2, "gpuwhy: nothing was changed\n")
    assert machine.is_untouched()


def test_a_pid_that_is_reused_at_the_prompt_is_spared(simulate_rescuable):
    machine = simulate_rescuable("ghost")

    def reuse():
        shutil.rmtree(machine.path(f"/proc/{machine.pids['child']}"))
        machine.add_process(machine.pids["child"], {"command": "vim thesis.tex", "age_s": 1})
        machine.set_gpus(memory_used={1: 0}, computing={1: ""})
        return "y"

    assert machine.rescue_at_terminal(reuse) == (0, "")
    assert machine.is_untouched()


def test_a_simulation_signals_only_its_own_processes(simulate_rescuable):
    machine = simulate_rescuable("ghost", NO_CHILD)
    command = ["sh", "-c", "sleep 600 & echo $!; read line; kill -USR1 $!; wait $!"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        machine.add_process(int(shell.stdout.readline()), {"forked": "yes", "inherits": "1"})
        assert "no signal was sent" in machine.rescue(1, "--yes")
    assert shell.returncode == 128 + signal.SIGUSR1


def rank(name, gpu, more="", readings="load = 100\nmemory_load = 0"):
    return f"[process {name}]\nenviron = TORCHELASTIC_RUN_ID=7\nholds = {gpu}:5000\n{more}\n[gpu {gpu}]\n{readings}\n"


def test_a_rank_that_works_on_another_gpu_is_a_live_job(simulate_rescuable):
    machine = simulate_rescuable(
        "four-2080ti", rank("rank", 1, readings="load = 98").replace("1:5000", "1:5000 2:500")
    )
    said = " ".join(machine.run("who").stdout.split())
    assert ("leftover" in said, "The launcher of rank" in said) == (False, True)
    assert machine.rescue(0, "--yes").endswith("there is nothing to rescue.")
    assert machine.is_untouched()


def test_ranks_that_all_wait_in_a_collective_with_no_launcher_are_ended(simulate_rescuable):
    machine = simulate_rescuable("four-2080ti", rank("rank0", 0) + rank("rank1", 1))
    machine.frees = {"rank0": 0, "rank1": 1}
    machine.rescue(0, "--yes")
    assert (sorted(machine.ended()), machine.calls()) == (["rank0", "rank1"], [])


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        (rank("a", 0) + rank("b", 1, readings="load = 98"), 0, "nothing to rescue"),
        (rank("a", 0) + rank("b", 1, readings="load = 0"), 1, "has an idle GPU"),
        (rank("a", 0) + rank("b", 1, readings="load = 100\nmemory_load = 0, 30 after 2 s, 0 after 4 s"), 0, "nothing to rescue"),
        (rank("server", 0, readings="load = 0"), 1, "may be a server"),
        (rank("a", 0).replace("=7", "=7 WORLD_SIZE=8 LOCAL_WORLD_SIZE=1"), 1, "on another machine"),
        (rank("a", 0) + "[process saver]\nparent = a\nstate = D\n", 1, "is writing"),
        ("[process launcher]\nname = init_and_serve.py\n" + rank("a", 0, "parent = launcher"), 0, "nothing to rescue"),
    ],
    ids=["at a barrier while one works", "while one is off its GPU", "one works for a moment", "an idle server", "several machines", "its child saves", "a launcher named like init"],
)  # fmt: skip
@pytest.mark.clock_speed(1)
def test_ranks_that_may_be_wanted_are_left(simulate_rescuable, changes, status, words):
    machine = simulate_rescuable("four-2080ti", changes)
    said = machine.rescue(status, "--yes")
    assert (words in said, "rescue --end" in said, machine.is_untouched()) == (
        True,
        status == 1,
        True,
    )


@contextlib.contextmanager
def writing(machine, name):
    def write():
        for count in itertools.count():
            machine.write("/sim/io", f"rchar: 0\nwchar: {count}\n")
            with contextlib.suppress(FileNotFoundError):
                machine.path("/sim/io").rename(machine.root / f"proc/{machine.pids[name]}/io")
            if is_over.wait(0.3 / machine.speed):
                return

    is_over, writer = threading.Event(), threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        is_over.set()
        writer.join()


def test_a_rank_that_saves_after_its_launcher_died_is_ended_only_by_name(simulate_rescuable):
    machine = simulate_rescuable("four-2080ti", rank("rank0", 0) + rank("rank1", 1))
    machine.frees = {"rank0": 0, "rank1": 1}
    with writing(machine, "rank0"):
        assert "is writing, perhaps a checkpoint" in machine.rescue(1, "--yes")
    assert machine.is_untouched()
    machine.rescue(0, "--yes", "--end", f"{machine.pids['rank0']},{machine.pids['rank1']}")
    assert len(machine.ended()) == 2


def test_sigkill_waits_while_a_process_writes(simulate_rescuable):
    machine = simulate_rescuable("ghost", "[process child]\nignores_term = yes")
    with writing(machine, "child"):
        said = machine.rescue(
            1, "--yes", "--step-timeout", "4", "--end", str(machine.pids["child"])
        )
    assert ("is still writing" in said, machine.ended()) == (True, {})


def test_it_looks_again_after_the_user_agrees(simulate_rescuable):
    machine = simulate_rescuable("four-2080ti", rank("rank", 0))
    machine.rescue_at_terminal(lambda: machine.set_gpus(memory_load={0: 40}) or "y")
    assert machine.is_untouched()


def test_a_gpu_on_which_no_context_can_be_made_is_not_well(simulate_rescuable):
    machine = simulate_rescuable(
        "four-2080ti", USER + "[gpu 1]\ncuDevicePrimaryCtxRetain = error 999"
    )
    said = machine.rescue(1, "--yes")
    assert "CUDA cannot create a context on GPU 1 (error 999)" in said
    assert "Resetting GPU 1 needs root" in said


def test_no_context_is_made_on_a_gpu_that_has_a_job(simulate_rescuable):
    machine = simulate_rescuable(
        "four-2080ti", "[process job]\nholds = 1:5000\n[gpu 1]\ncuDevicePrimaryCtxRetain = crash"
    )
    machine.rescue(0, "--yes")


@needs_root
def test_another_users_leftover_must_be_named(simulate_rescuable):
    machine = simulate_rescuable("ghost", "[process child]\nuser = grace")
    pid = str(machine.pids["child"])
    assert f"{SUDO_GPUWHY} rescue --end {pid}" in machine.rescue(1, "--yes")
    assert "GPU 0 works" in machine.rescue(0, "--yes", "--gpu", "0")
    assert machine.is_untouched()
    machine.rescue(0, "--yes", "--end", pid)
    assert (list(machine.ended()), machine.calls()) == (["child"], [])


def test_the_admin_is_not_asked_to_kill_what_may_be_a_server(simulate_rescuable):
    server = rank("server", 0, "user = grace", readings="load = 0")
    said = simulate_rescuable("four-2080ti", USER + server).rescue(1, "--yes")
    assert ("may be a server" in said, "A note to send" in said) == (True, False)


def test_the_admin_is_asked_for_a_rescue_that_watches_before_it_kills(simulate_rescuable):
    """Without root, it cannot be seen whether another user's process is writing."""
    machine = simulate_rescuable("four-2080ti", USER + rank("rank", 0, "user = grace"))
    assert machine.rescue(1, "--yes").endswith(("sudo gpuwhy rescue", f"{SUDO_GPUWHY} rescue"))
    pid = str(machine.pids["rank"])
    assert machine.rescue(1, "--yes", "--end", pid).endswith(f"rescue --end {pid}")


def test_without_root_it_writes_to_the_admin(simulate_rescuable):
    machine = simulate_rescuable("ordinary-user")
    note = machine.rescue(1, "--yes").partition("A note to send to the admin")[2]
    assert note.startswith(" On rig, at 2026-")
    assert "FAULT Memory is in use on GPU 1, but no listed process owns it" in note
    assert note.endswith(("sudo gpuwhy rescue", f"{SUDO_GPUWHY} rescue"))
    assert machine.is_untouched()


@needs_root
@pytest.mark.parametrize("cure", ["reload", "reset"])
def test_it_climbs_only_until_the_gpu_is_well(simulate_rescuable, cure):
    machine = simulate_rescuable("ghost", "[process bystander]\ngone = yes")
    machine.frees.clear()
    machine.stand_in("rmmod", FREES_GPU_1 * (cure == "reload"))
    machine.on_reset(FREES_GPU_1)
    machine.rescue(0, "--yes")
    reset = [f"{PERSISTENCE} 0", RESET, f"{PERSISTENCE} 1"]
    assert (list(machine.ended()), machine.calls()) == (
        ["child"],
        RELOAD + reset * (cure == "reset"),
    )


@needs_root
def test_each_step_is_asked_for(simulate_rescuable):
    machine = simulate_rescuable("ghost")
    machine.frees.clear()
    status, complaint = machine.rescue_at_terminal(lambda: "y", lambda: "n")
    assert (status, complaint) == (2, "gpuwhy: nothing more was changed\n")
    assert (list(machine.ended()), machine.calls()) == (["child"], [])


@needs_root
def test_a_reset_has_all_let_go_and_puts_all_back(simulate_rescuable):
    machine = simulate_rescuable("overlap", f"{XID}{DAEMON}[process training]\nholds = 0:9000\n[process notebook]\nholds =\n[gpu 1]\npower_limit = 450")  # fmt: skip
    daemon = f"proc/{machine.pids['daemon']}"
    machine.stand_in("systemctl", f"case $1 in stop) mv {daemon} sim/d;; start) mv sim/d {daemon};; esac")  # fmt: skip
    machine.on_reset(
        "echo '1 power_limit 0 700' >>sim/state; until [ -e sim/go ]; do sleep 0.05; done"
    )
    with machine.recorder():
        wait_for(lambda: machine.recorded("holder"))
        with machine.start("rescue", "--yes") as process:
            wait_for(lambda: RESET in machine.calls() or process.poll() is not None)
            helpers = machine.helpers()
            process.send_signal(signal.SIGINT)
            machine.write("/sim/go", "")
            process.communicate(timeout=60)
        wait_for(machine.helpers)
    assert (helpers, process.returncode, machine.ended()) == ([], -signal.SIGINT, {})
    assert machine.calls() == [
        "systemctl stop nvidia-persistenced",
        RESET,
        "systemctl start nvidia-persistenced",
        "nvidia-smi -i 0000:21:00.0 -pl 450",
    ]

    assert verdict(machine.check()) == []
    machine.advance_clock(5)
    machine.log_kernel("NVRM: Xid (PCI:0000:21:00): 119, pid=7, Timeout waiting for RPC")
    assert verdict(machine.check()) == ["gpu-firmware-hang"]


@needs_root
def test_the_fabric_manager_stays_up_through_a_reset(simulate_rescuable):
    manager = "[process manager]\nuser = root\ncommand = nv-fabricmanager\nmonitors = yes\n"
    machine = simulate_rescuable("four-2080ti", XID + manager)
    machine.rescue(0, "--yes", "--gpu", "1")
    assert machine.calls() == [f"{PERSISTENCE} 0", RESET, f"{PERSISTENCE} 1"]
    assert machine.ended() == {}


@needs_root
@pytest.mark.parametrize("name", ["nv-fabricmanager", "nvidia-persistenced"])
def test_a_users_process_cannot_pass_for_a_daemon(simulate_rescuable, name):
    machine = simulate_rescuable(
        "four-2080ti", f"{XID}[process sham]\nuser = grace\ncommand = {name}\nholds = 1:900"
    )
    assert name in machine.rescue(1, "--yes", "--gpu", "1")
    assert machine.is_untouched()


@needs_root
@pytest.mark.parametrize("links", ["0", "12"])
def test_the_plan_tells_of_locked_clocks_and_of_linked_gpus(simulate_rescuable, links):
    said = simulate_rescuable("four-2080ti", f"{XID}[gpus]\nnvlinks_up = {links}").rescue(
        1, "--dry-run"
    )
    assert "If you have locked the clocks of GPU 1, lock them again" in said
    assert ("only together with its peers" in said) == (links == "12")


@needs_root
def test_cuda_that_cannot_start_gets_a_reload_and_keeps_an_earlier_pause(simulate_rescuable):
    machine = simulate_rescuable("four-2080ti", "[machine]\ncuInit = error 999")
    machine.stand_in("modprobe", "echo '-1 cuInit 0 none' >>sim/state")
    machine.write("/run/gpuwhy.pause", f"{UPTIME_S + 9999}\n")
    assert "FAULT CUDA cannot start" in machine.rescue(0, "--yes")
    assert machine.calls() == RELOAD
    assert float(machine.path("/run/gpuwhy.pause").read_text()) >= UPTIME_S + 9999


@needs_root
@pytest.mark.parametrize(
    ("scenario", "changes", "words"),
    [
        ("overlap", XID, "Resetting GPU 1 must wait until these processes exit"),
        ("overlap", "[machine]\ncuInit = error 999", "Reloading nvidia_uvm must wait"),
        ("overlap", "[machine]\ncuInit = error 802", "a reset does not fix"),
        ("geforce-desktop", "[gpu 0]\nfield_230 = 1", "while it drives a screen"),
        ("container", "[gpu 2]\nfield_230 = 1", "Run this on the host"),
        ("four-2080ti", "[gpu 1]\nclock_reasons = 128", "a reset does not fix"),
    ],
    ids=["jobs", "jobs use CUDA", "fabric", "desktop", "container", "power brake"],
)
def test_what_stands_in_the_way_is_told_and_left_alone(
    simulate_rescuable, scenario, changes, words
):
    machine = simulate_rescuable(scenario, changes)
    assert words in machine.rescue(1, "--yes")
    assert machine.is_untouched()


@needs_root
def test_a_job_known_only_to_the_driver_prevents_a_reload(simulate_rescuable):
    machine = simulate_rescuable("four-2080ti", "[machine]\ncuInit = error 999\n[process job]")
    machine.set_gpus(computing={0: f"{machine.pids['job']}:900"}, memory_used={0: 900})
    assert "Reloading nvidia_uvm must wait" in machine.rescue(1, "--yes")
    assert machine.is_untouched()


@needs_root
def test_named_jobs_are_ended_before_the_reset(simulate_rescuable):
    machine = simulate_rescuable("overlap", XID + "[process training]\nholds = 0:9000")
    machine.frees = {"notebook": 1}
    machine.set_gpus(computing={0: f"{machine.pids['training']}:9000"}, memory_used={0: 9000})
    named = ("--end", str(machine.pids["notebook"]))
    assert "2. Reset GPU 1" in machine.rescue(1, "--dry-run", *named)
    machine.rescue(0, "--yes", *named)
    assert (list(machine.ended()), RESET in machine.calls()) == (["notebook"], True)


@needs_root
def test_a_job_that_starts_at_the_prompt_stops_the_reset(simulate_rescuable):
    machine = simulate_rescuable("four-2080ti", XID + "[process late]\ngone = yes")

    def start_job():
        machine.add_process(machine.pids["late"], {"holds": "1:900"})
        machine.set_gpus(computing={1: f"{machine.pids['late']}:900"}, memory_used={1: 900})
        return "y"

    assert machine.rescue_at_terminal(start_job) == (1, "")
    assert (machine.ended(), RESET in machine.calls()) == ({}, False)


@needs_root
def test_a_service_that_systemd_does_not_run_is_not_started(simulate_rescuable):
    machine = simulate_rescuable("four-2080ti", XID + DAEMON)
    machine.stand_in("systemctl", "exit 3")
    said = machine.rescue(1, "--yes")
    assert f"process {machine.pids['daemon']} (nvidia-persiste) is using it" in said
    assert ("reboot" in said, machine.is_untouched()) == (False, True)


@needs_root
def test_after_a_refused_reset_the_harsher_steps_are_only_printed(simulate_rescuable):
    machine = simulate_rescuable("four-2080ti", XID + "[process job]\nuser = grace\nholds = 0:900")
    machine.on_reset("echo Not Supported; exit 3")
    said = machine.rescue(1, "--yes")
    assert "That failed: nvidia-smi failed: Not Supported." in said
    assert f"owners first: {machine.pids['job']} grace" in said
    assert "/sys/bus/pci/devices/0000:21:00.0/remove" in said
    assert "sudo modprobe -r" in said
    assert machine.calls() == [f"{PERSISTENCE} 0", RESET, f"{PERSISTENCE} 1"]


@needs_root
@pytest.mark.clock_speed(1)
def test_nothing_follows_a_reset_that_hangs(simulate_rescuable):
    machine = simulate_rescuable("four-2080ti", XID + "[gpu 2]\nrepair_pending = 1")
    machine.on_reset("exec sleep 60")
    said = machine.rescue(1, "--yes", "--step-timeout", "4")
    assert "Only a reboot will help" in said
    assert f"restored (the driver may be stuck). Run: sudo {PERSISTENCE} 1" in said
    assert machine.calls() == [f"{PERSISTENCE} 0", RESET]
    assert not machine.path("/run/gpuwhy.pause").exists()


def test_nothing_follows_a_process_that_survives_sigkill(simulate_rescuable):
    machine = simulate_rescuable("ghost", XID + "[process bystander]\ngone = yes")
    machine.unkillable.add("child")
    said = machine.rescue(1, "--yes", "--step-timeout", "0.4")
    assert "is still running after SIGKILL" in said
    assert ("Only a reboot will help" in said, machine.calls()) == (True, [])


def test_story_2_only_a_reboot_helps_and_it_says_whose_jobs_would_end(simulate_rescuable):
    machine = simulate_rescuable("cuda-hangs")
    said = machine.rescue(1, "--yes")
    assert f"Process {machine.pids['stuck']} (python) is stuck and cannot be killed" in said
    assert "Only a reboot will help" in said
    assert f"{machine.pids['worker']} grace 2 h celery worker" in said
    assert ("modprobe" in said, machine.is_untouched()) == (False, True)


@pytest.mark.parametrize(
    ("scenario", "changes", "words"),
    [
        ("gpu-lost", "", "Only a power cycle will help"),
        ("driver-blocks", "", "so a reset would hang too"),
        ("version-mismatch", "", "not the version that is installed"),
        ("four-2080ti", "[machine]\ndriver = 580.65.06\n[gpu 1]\nfield_230 = 2", "a reset is not enough"),
    ],
    ids=["off the bus", "silent", "mismatch", "the driver says so"],
)  # fmt: skip
@pytest.mark.clock_speed(1)
def test_what_no_step_can_cure_is_said_at_once(simulate_rescuable, scenario, changes, words):
    machine = simulate_rescuable(scenario, changes)
    assert words in machine.rescue(1, "--yes", *["--timeout", "2"] * (scenario == "driver-blocks"))
    assert machine.is_untouched()


def test_bad_usage(simulate_rescuable):
    machine = simulate_rescuable("overlap", "[process editor]\ncommand = vim")
    for args, words in [
        (["1"], "name a GPU with --gpu"),
        (["--gpu", "7"], "no such GPU"),
        (["--gpu", "first"], "must be an index"),
        (["--end", "-1"], "pids above 1"),
        (["--end", "1"], "pids above 1"),
        (["--end", "12x"], "pids above 1"),
        (["--end", f"{machine.pids['training']},{machine.pids['editor']}"], "is not using a GPU"),
        (["--step-timeout", "0"], "must be a number"),
    ]:
        assert words in machine.rescue(2, "--yes", *args)
    assert machine.is_untouched()
