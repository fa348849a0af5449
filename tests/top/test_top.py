"""`gpuwhy top`, in tmux."""

import itertools
import os
import re
import signal
import subprocess

import pytest
from support.harness import ROOT, xid
from support.jobs import is_alive, python, run, running
from support.recorded_machine import HOUR_S, wait_for
from support.run_records import alive, write_run
from support.tmux import Pane

EXAMPLE = ROOT / "examples/simulated-power-cut"
SETTLED = ("No fault found", r"640/700W", r"grace +29\.3 GiB .* \[Slurm 5120\] python finetune\.py")  # fmt: skip


@pytest.fixture
def open_pane(simulate, simulate_recorded):
    """It asks for the machines' fixtures so that they outlive the panes."""
    panes = []

    def build(machine, *size):
        panes.append(Pane(machine, *size))
        return panes[-1]

    yield build
    for pane in panes:
        pane.close()


@pytest.fixture
def top(simulate, open_pane):
    def start(scenario, changes="", args=(), **env):
        pane = open_pane(simulate(scenario, changes))
        pane.start_top(*args, **env)
        return pane

    return start


def listed_pids(screen):
    return [int(pid) for pid in re.findall(r"^ +[\d-] +(\d+) ", screen.partition("PID")[2], re.M)]


def colours(pane):
    return re.findall(r"\x1b\[(?:\d+;)*3[0-7]m", pane.screen("-e"))


def terminal_state(pane):
    flags = [pane.ask(name) for name in ("alternate_on", "cursor_flag", "keypad_cursor_flag")]
    modes = subprocess.run(["stty", "-g", "-F", pane.ask("pane_tty")], capture_output=True)
    return flags, modes.stdout


def wait_for_four_jobs(pane, *patterns):
    """A screen may be caught while it is half drawn, so all that it should show is waited for."""
    pane.wait_until(lambda screen: len(listed_pids(screen)) == 4)
    return pane.wait_for(*SETTLED, *patterns)


def test_eight_gpus_and_their_jobs_fit_in_80_by_24(top):
    pane = top("eight-healthy")
    gpus = [rf"^  {index} H100 80GB HBM3" for index in range(8)]
    wait_for_four_jobs(pane, *gpus, r"^  7 .* 70/700W", "Power of all GPUs +peak 1,130 W")
    pane.wait_for(r"^  0 .* 98% .* 59\.6/80G .* 640/700W +66C", r"\A(.*\n){23}q quit")
    assert colours(pane)

    pane.press("Tab")
    pane.wait_for("GPU 0 load +peak 98%", r"GPU 0 memory +peak 59\.6 GiB")
    pane.press("?")
    pane.wait_for("to the previous or the next incident")
    pane.press("x", "Left")
    pane.wait_for("Nothing is recorded", *SETTLED)


def test_it_follows_the_size_of_the_window(top):
    pane = top("eight-healthy")
    pane.wait_for(*SETTLED)
    for size in ((1, 1), (20, 3), (300, 90), (5, 40)):
        pane.resize(*size)
        pane.press("Tab")
    pane.resize(40, 10)
    pane.wait_for(r"\+6: Tab", r"\(\+2 more\)")
    pane.resize(160, 50)
    pane.wait_until(lambda screen: re.fullmatch(r".{140,}LIVE \S+", screen.splitlines()[0]))
    pane.wait_for(*SETTLED, r"\A(.*\n){49}q quit")


def test_without_colour_or_utf8_it_is_plain_ascii(top):
    pane = top("eight-healthy", NO_COLOR="1", LC_ALL="C")
    screen = pane.wait_for(*SETTLED, "##### +98%", "^q quit .*help")
    assert screen.isascii()
    assert screen.count("?") == 1  # the key for help
    assert not colours(pane)


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_hostile_names_stay_text(simulate, open_pane, locale):
    machine = simulate("eight-healthy")
    hostile = (
        b"evil\x1b]2;owned\x07\x1b[2J\r\n\xc2\x9b2J\xff%s%n\xe2\x80\xae\0" + "漢".encode() * 500
    )
    machine.write(f"/proc/{machine.pids['rank0']}/cmdline", hostile)
    pane = open_pane(machine)
    pane.start_top(LC_ALL=locale)
    screen = wait_for_four_jobs(pane, "evil.*owned.*%s%n", "^q quit")
    assert "\u202e" not in screen
    assert pane.ask("pane_title") != "owned"


def test_a_hidden_holder_is_listed_under_its_finding(top):
    pane = top("ghost")
    child = pane.machine.pids["child"]
    pane.wait_for(rf"^  1 +{child} ada .* hidden leftover python train\.py", "^ !1 H100")
    pane.wait_for(rf"\A.*\n FAULT +A leftover process, {child} ", rf"Next +kill -9 {child}")


def test_memory_whose_owner_cannot_be_seen_is_no_fault(top):
    top("container").wait_for(
        "No fault found", r"40\.0 GiB is in use, but not by any visible process"
    )


def test_a_new_fault_comes_to_the_top(simulate_recorded, open_pane):
    machine = simulate_recorded("eight-healthy")
    pane = open_pane(machine)
    pane.start_top()
    pane.wait_for("No fault found", "640/700W")
    machine.log_kernel(xid(79, "GPU has fallen off the bus.", pci="0000:21:00"))
    pane.wait_for(r"\A.*\n FAULT +GPU 1 fell off the PCIe bus", "^ !1 ")


def test_it_stays_alive_when_the_driver_never_starts(top):
    pane = top("driver-blocks", args=("--timeout", "1"))
    silence = r"0000:21:00\.0 not responding for .*, in nvmlInit_v2"
    first = re.search(silence, pane.wait_for("FAULT +The driver is not responding", silence))[0]
    pane.wait_until(lambda screen: re.search(silence, screen) and first not in screen)
    pane.wait_for(rf"{pane.machine.pids['job']} ada .* python train\.py")
    pane.press("q")
    pane.wait_for_shell()


def test_a_gpu_that_hangs_shows_no_stale_readings_and_spares_the_others(
    simulate_recorded, open_pane
):
    machine = simulate_recorded("eight-healthy")
    pane = open_pane(machine)
    pane.start_top()
    pane.wait_for(r"^  1 H100.*\d/700W")
    machine.set_gpus(calls={1: "block"})
    pane.wait_for(
        "FAULT +The driver is not responding", "^ !1 .* not responding for", "^  0 .* 640/700W"
    )


def test_it_lets_go_of_the_driver_during_a_pause(simulate_recorded, open_pane):
    machine = simulate_recorded("four-2080ti")
    pane = open_pane(machine)
    pane.start_top()
    pane.wait_for("70/250W")
    machine.ask("record", "--pause")
    pane.wait_for("monitoring is paused", "^  3 RTX 2080 Ti +paused")
    wait_for(lambda: not machine.helpers())
    machine.ask("record", "--resume")
    pane.wait_for("70/250W")


def test_the_hosts_load_leaves_out_waiting_and_counts_guests_once(top):
    pane = top("four-2080ti")
    ticks = itertools.count()

    def let_the_cpu_run(screen):
        n = next(ticks)
        pane.machine.write("/proc/draft", f"cpu  {2 * n} 0 {n} {5 * n} {2 * n} 0 0 0 {n} 0\n")
        pane.machine.path("/proc/draft").rename(pane.machine.path("/proc/stat"))
        return re.search("^Host .* 30% ", screen, re.M)

    pane.wait_until(let_the_cpu_run)


def test_the_list_sorts_by_each_column(top):
    pane = top("eight-healthy")
    pane.wait_for(*SETTLED)
    for keys, names in (
        ("s", "rank0 rank1 nohup notebook"),
        ("r", "notebook nohup rank1 rank0"),
        ("rsss", "notebook rank0 rank1 nohup"),
    ):
        pane.press(*keys)
        wanted = [pane.machine.pids[name] for name in names.split()]
        pane.wait_until(lambda screen, wanted=wanted: listed_pids(screen) == wanted)


def make_own(machine, pid):
    status = machine.path(f"/proc/{pid}/status")
    status.write_text(re.sub(r"Uid:\t\d+", f"Uid:\t{os.getuid()}", status.read_text()))


def test_it_ends_ones_own_process_only_after_a_yes(simulate_recorded, open_pane):
    machine = simulate_recorded("four-2080ti")
    pane = open_pane(machine)
    # Under a substitute root, only a sibling of gpuwhy can be signalled.
    pane.type(f"(trap 'touch {machine.root}/termed' TERM; while :; do sleep 0.1; done) &")
    pid = int(pane.output_of("echo $!"))
    machine.add_process(pid, {"holds": "0:900", "command": "python mine.py", "age_s": 864_000})
    make_own(machine, pid)
    machine.set_gpus(computing={0: f"{pid}:900"})
    pane.start_top()
    pane.wait_for(r"python mine\.py")

    pane.press("k")
    pane.wait_for("First select a process")
    for answer in ("n", "Enter"):
        pane.press("Down", "k")
        pane.wait_for(rf"Kill {pid}\? .* python mine\.py")
        pane.press(answer)
        pane.wait_for("Cancelled")
    pane.press("-l", "ky")  # as if pasted
    pane.wait_for(rf"Kill {pid}\?")
    assert not machine.path("/termed").exists()

    pane.press("y")
    pane.wait_for("Sent SIGTERM to process")
    wait_for(machine.path("/termed").exists)
    pane.press("k")
    pane.wait_for(rf"Kill {pid}\?")
    assert is_alive(pid)
    pane.press("K")
    wait_for(lambda: not is_alive(pid))


@pytest.mark.clock_speed(4)
def test_no_message_replaces_the_question(simulate_recorded, open_pane):
    machine = simulate_recorded("four-2080ti", "[process mine]\nholds = 0:900")
    make_own(machine, machine.pids["mine"])
    pane = open_pane(machine)
    pane.start_top()
    pane.wait_for(r"python train\.py")
    machine.sleep(12)  # so that a move must wait for the history to be read again
    pane.press("Down", "Left", "k")
    pane.wait_until(lambda screen: "Kill " in screen and "loading" not in screen)
    pane.press("n", "Left")
    pane.wait_for("Nothing is recorded")


def test_it_will_not_end_the_process_of_another_user(top):
    other = "ada" if os.getuid() != 1000 else "grace"
    pane = top("eight-healthy", f"[process rank0]\nuser = {other}")
    pane.wait_for(*SETTLED)
    pane.press("Down", "k")
    pane.wait_for(f"belongs to {other}. You can kill only your own")
    pane.press("y", "q")
    pane.wait_for_shell()
    assert is_alive(pane.machine.pids["rank0"])


def test_it_jumps_to_the_power_cut_in_the_example(top):
    pane = top("eight-healthy", args=("--dir", EXAMPLE))
    pane.wait_for("LIVE")
    pane.press("[")
    pane.wait_for(
        "PAST 2026-09-21 14:15:05",
        "FAULT +This machine stopped abruptly, 55 s after a 4-GPU job started",
        "Suspect +power supply",
        "^  3 RTX 2080 Ti",
        "▲",
    )
    pane.press("Down", "k")
    pane.wait_for("This is a recording")
    pane.press("Left")
    pane.wait_for("PAST 2026-09-21 14:14:55", "Nothing was found")
    pane.press("-l", "\x1b[1;9q,")  # a key that nobody knows, and then one step
    pane.wait_for("PAST 2026-09-21 14:14:54")
    pane.press("Escape")
    pane.wait_for("LIVE", "H100")


def test_it_scrolls_across_reboots_and_between_incidents(simulate_recorded, open_pane):
    machine = simulate_recorded("four-2080ti", has_wtmp=True)
    fault = f"kernel {xid(79, 'GPU has fallen off the bus.', pci='0000:01:00')}"
    machine.fake_recording([*machine.load([0], 111), "pass 20 0", fault, "pass 20 0", "stop"])
    machine.reboot(HOUR_S, clean=True)
    machine.fake_recording([*machine.load([1], 222), "pass 30 0"])
    machine.reboot(HOUR_S)
    pane = open_pane(machine)
    pane.start_top()
    pane.wait_for("LIVE")

    pane.press("Left")
    pane.wait_for("boot -1", r"^  1 .* 2[123]\d/250W", "FAULT +This machine stopped abruptly")
    pane.press("PgUp", "Left")
    pane.wait_for("boot -2", r"^  0 .* 1[01]\d/250W")
    pane.press("[")
    pane.wait_for("boot -2 +up 3[01] s", "FAULT .* fell off the PCIe bus")
    pane.press("[")
    pane.wait_for("No earlier incident")
    pane.press("]")
    pane.wait_for("boot -1", "stopped abruptly")
    pane.press("-")
    pane.wait_for(r"-2\.5 min")
    pane.press("Right")
    pane.wait_for("LIVE", "Last incident, .* ago: Stopped abruptly")


def test_the_charts_start_with_what_the_recorder_saw(simulate_recorded, open_pane):
    machine = simulate_recorded("four-2080ti")
    machine.fake_recording([*machine.load([]), "level 0 temperature 83 0", "pass 600 0"])
    pane = open_pane(machine)
    pane.start_top()
    pane.wait_for("LIVE")
    pane.press("-")
    pane.wait_for("LIVE", r"^  0 .* 34C", "Hottest GPU +peak 83 C")


def test_where_only_summaries_are_left_it_shows_their_peaks(simulate_recorded, open_pane):
    machine = simulate_recorded("four-2080ti", has_wtmp=True)
    fault = f"kernel {xid(79, 'GPU has fallen off the bus.', pci='0000:01:00')}"
    script = [*machine.load([1], 111), "level 1 temperature 77 0", "pass 1000 30", fault, "pass 1000 30"]  # fmt: skip
    machine.fake_recording([*script, *machine.load([]), f"pass {HOUR_S} 0", "stop"], size_mib=6)
    machine.reboot(HOUR_S, clean=True)
    pane = open_pane(machine)
    pane.start_top()
    pane.wait_for("LIVE")
    pane.press("[")
    pane.wait_for("PAST", "fell off the PCIe bus")
    pane.press(*"---..")  # beyond what is kept in full around an incident
    pane.wait_for("up 27 min +5-min peaks", r"^  1 RTX 2080 Ti .* 11\d.*W +77C")
    pane.wait_for("Hottest GPU +peak 77 C", "process list for this time is no longer stored")


def test_a_directory_that_cannot_be_read_is_named(top):
    top("eight-healthy", args=("--dir", "/no/such/box")).wait_for("/no/such/box: No such file")


@pytest.mark.parametrize(
    ("ending", "status"),
    [("q", 0), ("C-c", 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGABRT, 134)],
)
def test_the_terminal_is_restored(simulate, open_pane, ending, status):
    pane = open_pane(simulate("eight-healthy"))
    before = terminal_state(pane)
    pane.start_top()
    pane.wait_for("640/700W")
    assert terminal_state(pane) != before
    if isinstance(ending, str):
        pane.press(ending)
    else:
        os.kill(pane.top_pid(), ending)
    pane.wait_for_shell()
    assert terminal_state(pane) == before
    assert pane.output_of("echo $?") == str(status)
    wait_for(lambda: not pane.machine.helpers())


def test_it_can_be_suspended_resumed_and_killed_while_suspended(simulate, open_pane):
    pane = open_pane(simulate("eight-healthy"))
    before = terminal_state(pane)
    pane.start_top()
    pane.wait_for("640/700W")
    pid, during = pane.top_pid(), terminal_state(pane)
    pane.press("C-z")
    pane.wait_for_shell()
    assert terminal_state(pane) == before

    pane.type("bg; wait; fg")
    pane.wait_for("640/700W")
    wait_for(lambda: terminal_state(pane) == during)
    pane.press("Tab")
    pane.wait_for("GPU 0 load")

    pane.press("C-z")
    pane.wait_for_shell()
    pane.type("kill %1")
    wait_for(lambda: not is_alive(pid))
    assert terminal_state(pane) == before


def test_it_ends_when_its_terminal_goes(top):
    pane = top("eight-healthy")
    pane.wait_for("640/700W")
    pid = pane.top_pid()
    pane.tmux("respawn-pane", "-k")
    wait_for(lambda: not is_alive(pid) and not pane.machine.helpers())


def test_an_unknown_terminal_is_taken_for_xterm_and_a_dumb_one_is_refused(top):
    # ncurses leaks a little when it does not know a terminal.
    pane = top("eight-healthy", TERM="new-fangled", LSAN_OPTIONS="detect_leaks=0")
    pane.wait_for("TERM=new-fangled is unknown here", "640/700W")
    pane.press("q")
    pane.wait_for_shell()
    pane.start_top(TERM="dumb")
    pane.wait_for("cannot move its cursor")


@pytest.mark.skipif(os.getuid() != 0, reason="needs root")
@pytest.mark.parametrize("who", [{"SUDO_UID": "1000"}, {}])
def test_under_sudo_a_users_own_terminal_descriptions_are_not_read(top, tmp_path, who):
    (tmp_path / "o").mkdir()
    (tmp_path / "o/own").symlink_to("/lib/terminfo/d/dumb")
    pane = top("eight-healthy", TERM="own", TERMINFO=tmp_path, LSAN_OPTIONS="detect_leaks=0", **who)
    pane.wait_for("TERM=own is unknown here" if who else "cannot move its cursor")


@pytest.mark.parametrize(
    ("args", "complaint"),
    [((), "needs a terminal"), (("--interval", "0"), "--interval must"), (("x",), "no argument")],
)
def test_it_refuses_bad_usage(simulate, args, complaint):
    done = simulate("eight-healthy").run("top", *args, stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_the_past_of_a_box_that_runs_kept_in_turn_shows_no_dead_process(
    simulate_recorded, open_pane
):
    machine = simulate_recorded("four-2080ti")
    job = python(machine, "import simjob\nsimjob.hold(0, 9000)\nprint(os.getpid())\ntime.sleep(float(sys.argv[1]))")  # fmt: skip
    dead = run(machine, *job, "3").stdout.strip()
    with running(machine, *job, "999") as relay:
        alive = relay.stdout.readline().strip()
        machine.wait_until_recorded(14)
        pane = open_pane(machine, 120, 40)
        pane.start_top()
        pane.wait_for(alive)
        pane.press("Left")
        assert dead not in pane.wait_for("(?i)past", rf"\b{alive}\b")


RUNS = """
[process relay]
command = gpuwhy run torchrun train.py
[process launcher]
command = torchrun train.py
parent = relay
[process rank0]
parent = launcher
holds = 0:4000
[process rank1]
parent = launcher
holds = 1:4000
[process killed]
command = gpuwhy run python old.py
[process old]
command = python old.py
parent = killed
holds = 2:4000
[process shell]
command = bash
[process other]
command = python other.py
parent = shell
holds = 3:4000
"""


def test_each_process_of_a_run_shows_its_recent_pace(simulate_recorded, open_pane):
    machine = simulate_recorded("four-2080ti", RUNS)
    pids = machine.pids
    record = write_run(machine, pids["relay"], 5, status=None, steps=90, per_s=50, recent_per_s=78)
    killed = write_run(machine, pids["killed"], 5, status=None, steps=90, recent_per_s=11)
    killed.with_suffix(".run.stacks").touch()
    in_container = write_run(machine, pids["shell"], 5, status=None, steps=90, recent_per_s=22)
    others = [r" - +python old\.py$", r" - +python other\.py$"]

    def ranks(pattern):
        return [rf" {pids[name]} .* {pattern}python train\.py$" for name in ("rank0", "rank1")]

    pane = open_pane(machine, 100, 30)
    with alive(record), alive(in_container):
        pane.start_top()
        pane.wait_for("Pace +Command", *ranks(r"78\.0/s +"), *others)
        write_run(machine, pids["relay"], 5, status=None, steps=91, recent_per_s=1 / 12, is_slow=True)  # fmt: skip
        pane.wait_for(*ranks("12 s/step +slow "), *others)
    assert "slow" not in pane.wait_for("Age +Command", *ranks(r"(?<!slow )"))


def test_a_gpu_that_shares_the_ram_shows_all_that_is_taken_of_it(top):
    meminfo = f"[files]\n/proc/meminfo = MemTotal: {120 << 20} kB\n  MemAvailable: {70 << 20} kB"
    top("gb10", meminfo).wait_for("GB10 .*50/120G")
