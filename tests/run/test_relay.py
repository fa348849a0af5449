"""`gpuwhy run` stays out of the job's way: bytes, signals, terminals, and its own failures."""

import contextlib
import fcntl
import os
import pty
import select
import signal
import socket
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest
from support.harness import GPUWHY
from support.jobs import (
    children,
    copier_pids,
    is_alive,
    python,
    read_until,
    run,
    running,
    supervisor_pid,
)
from support.recorded_machine import wait_for


@pytest.fixture
def machine(simulate_recorded):
    return simulate_recorded("four-2080ti")


def test_bytes_pass_unchanged_and_apart(machine):
    data = os.urandom(5_000_000)
    job = python(machine, "data = sys.stdin.buffer.read(); sys.stdout.buffer.write(data); sys.stderr.buffer.write(data[::-1])")  # fmt: skip
    done = run(machine, "--", *job, given=data, text=False)
    assert (done.returncode, done.stdout == data, done.stderr == data[::-1]) == (0, True, True)


def test_both_streams_keep_their_order_where_they_meet(machine):
    job = python(machine, "for n in range(2000): os.write(1 + n % 2, b'%d\\n' % n)")
    done = run(machine, *job, stderr=subprocess.STDOUT)
    assert done.stdout.split() == [str(n) for n in range(2000)]


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        (["sh", "-c", "exit 7"], 7, ""),
        (["sh", "-c", "kill -TERM $$"], 143, "job-cancelled"),
        (["sh", "-c", "kill -SEGV $$"], 139, "job-segfault"),
        (["no-such-program"], 127, "gpuwhy: no-such-program: No such file"),
        (["/etc/passwd"], 126, "Permission denied"),
        (["--hang-after", "soon", "true"], 125, "--hang-after must be like"),
        (["-n", "0", "true"], 125, "--count must be from 1"),
        ([], 125, "needs a command"),
    ],
)
def test_the_status_is_the_jobs(machine, command, status, words):
    done = run(machine, *command)
    assert done.returncode == status
    assert words in done.stderr if words else done.stderr == ""


def test_the_job_starts_as_it_would_have(machine):
    for show in (["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        assert (
            run(machine, *show).stdout
            == subprocess.run(show, capture_output=True, text=True).stdout
        )
    assert "CUDA" not in run(machine, "env").stdout


def test_a_reader_that_leaves_ends_the_job_as_it_would_have(machine):
    with running(machine, "yes") as relay:
        relay.stdout.readline()
        relay.stdout.close()
        assert (relay.wait(30), relay.stderr.read()) == (141, "")


def test_on_a_full_disk_the_jobs_own_write_fails(machine):
    machine.write("/data", "precious")
    with open("/dev/full", "w") as full:
        done = run(machine, "sh", "-c", "cat data && rm data", stdout=full)
    assert (done.returncode, machine.path("/data").exists()) == (1, True)


def test_the_very_next_write_after_the_reader_has_left_fails(machine):
    with running(
        machine, "sh", "-c", "read go; echo lost && touch done", stdin=subprocess.PIPE
    ) as relay:
        wait_for(lambda: len(copier_pids(relay)) == 2)
        relay.stdout.close()
        wait_for(lambda: has_closed_output(relay))
        relay.stdin.close()
        assert (relay.wait(30), machine.path("/done").exists()) == (141, False)


def has_closed_output(relay):
    return Path(f"/proc/{relay.pid}/fd/1").readlink() == Path("/dev/null")


def test_a_closed_stream_stays_closed(machine):
    done = run(machine, "sh", "-c", "echo out", preexec_fn=lambda: os.close(1))
    assert (done.returncode, "I/O error" in done.stderr) == (1, True)


def test_a_socket_stays_a_socket_and_is_read(machine):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        done = run(
            machine, "sh", "-c", "test -S /dev/stdout && echo 'KeyError: 7'; exit 1", stdout=theirs
        )
        assert (ours.recv(99), "job-code-error" in done.stderr) == (b"KeyError: 7\n", True)


@pytest.mark.parametrize("mode", ["w", "a"])
def test_a_file_is_followed_from_where_the_job_began(machine, mode):
    machine.write("/log", "RuntimeError: CUDA error: device-side assert triggered\n")
    with machine.path("/log").open(mode) as log:
        run(machine, "sh", "-c", "printf 'step 41\\nKeyError: 7'; exit 1", stdout=log, stderr=log)
    assert "KeyError: 7\ngpuwhy: report on this run\n" in machine.path("/log").read_text()
    (record,) = machine.history()["runs"]
    assert (record["verdict"], record["progress"]) == ("job-code-error", "step 41")


def test_neither_a_neighbours_lines_in_a_file_nor_gpuwhys_own_are_progress(machine):
    path = machine.path("/log")
    with (
        path.open("a") as log,
        running(machine, "--hang-after", "3.5", "sleep", "60", stdout=log, stderr=log),
    ):
        for step in range(300):
            with path.open("a") as other:
                print("step", step, file=other)
            time.sleep(0.2)
            if "job-hang" in path.read_text():
                break
        machine.wait_until_recorded(3)
    assert ("job-hang" in path.read_text(), "making progress again" in path.read_text()) == (
        True,
        False,
    )


@pytest.mark.parametrize("victims", ["relay", "every gpuwhy", "pumps"])
def test_a_job_and_its_output_outlive_a_kill(machine, victims):
    job = python(machine, "import simjob\nsimjob.hold()\nprint(os.getpid())\ninput()\nfor n in range(50_000): print(n); os.write(2, b'.')")  # fmt: skip
    with running(machine, *job, stdin=subprocess.PIPE) as relay:
        pid = int(relay.stdout.readline())
        named = [relay.pid, *children(relay.pid)]
        pids = {
            "relay": [relay.pid],
            "every gpuwhy": [each for each in named if b"gpuwhy" in Path(f"/proc/{each}/cmdline").read_bytes() + Path(f"/proc/{each}/comm").read_bytes() and each != pid],
            "pumps": copier_pids(relay),
        }[victims]  # fmt: skip
        for victim in pids:
            os.kill(victim, signal.SIGKILL)
        wait_for(lambda: not any(map(is_alive, pids)))
        said = (
            f"Job {pid} (python3) is still running, but the gpuwhy run that started it was killed"
        )
        assert (said in " ".join(machine.run("who").stdout.split())) == (victims != "pumps")
        stdout, stderr = relay.communicate("\n", timeout=60)
    assert (stdout.split(), stderr.count(".")) == ([str(n) for n in range(50_000)], 50_000)


SIGNALS = [signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGINT, signal.SIGHUP]
# The last signal is passed on after any other that is waiting, and ends the job.
COUNTER = f"""
    wanted = {[*map(int, SIGNALS)]} + [signal.SIGRTMIN]
    signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    print("ready")
    while (number := signal.sigtimedwait(wanted, 60).si_signo) != signal.SIGRTMIN:
        print(int(number))
"""


@contextlib.contextmanager
def counting_signals(machine):
    """Afterwards the job must have got no more than have been read."""
    with running(machine, "--gpus", "0", *python(machine, COUNTER)) as relay:
        read_until(relay.stdout, "ready")
        yield relay
        relay.send_signal(signal.SIGRTMIN)
        assert (relay.stdout.read(), relay.stderr.read(), relay.wait(60)) == ("", "", 0)


def test_each_signal_arrives_once(machine):
    with counting_signals(machine) as relay:
        for number in SIGNALS:
            relay.send_signal(number)
            assert relay.stdout.readline() == f"{number:d}\n"
        for number in SIGNALS:
            os.killpg(relay.pid, number)
            assert relay.stdout.readline() == f"{number:d}\n"


def test_a_signal_to_the_group_arrives_once_though_gpuwhy_is_late(machine):
    with counting_signals(machine) as relay:
        relay.send_signal(signal.SIGSTOP)
        os.killpg(relay.pid, signal.SIGUSR1)
        time.sleep(0.3)
        relay.send_signal(signal.SIGCONT)
        assert relay.stdout.readline() == f"{signal.SIGUSR1:d}\n"


def test_nohup(machine):
    ignore = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    with running(machine, "sh", "-c", "echo ready; cat; echo fine", stdin=subprocess.PIPE, **ignore) as relay:  # fmt: skip
        read_until(relay.stdout, "ready")
        os.killpg(relay.pid, signal.SIGHUP)
        assert relay.communicate("", timeout=30)[0] == "fine\n"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_job_needs_no_other_gpuwhy_process(machine, number):
    with running(machine, "--gpus", "0", "sh", "-c", "echo ready; cat; head -c 3000000 /dev/zero; exit 3", stdin=subprocess.PIPE) as relay:  # fmt: skip
        read_until(relay.stdout, "ready")
        os.kill(supervisor_pid(relay), number)
        assert len(relay.communicate("", timeout=60)[0]) == 3_000_000
    assert relay.returncode == 3


@pytest.mark.parametrize("changes", ["nvmlInit_v2 = block", "nvmlInit_v2 = crash", "gpus = 0\nlibrary = none"])  # fmt: skip
def test_the_job_runs_whatever_the_driver_does(simulate_recorded, changes):
    assert (
        run(simulate_recorded("four-2080ti", f"[machine]\n{changes}"), "echo", "ran").stdout
        == "ran\n"
    )


def test_the_job_runs_with_no_home_and_a_bad_configuration(machine):
    machine.write("/etc/gpuwhy/config", "timeout = never\n")
    done = run(machine, "--dir", "/dev/null/box", "echo", "ran")
    assert (done.returncode, done.stdout, "not being recorded" in done.stderr) == (0, "ran\n", True)


def test_newer_runs_push_out_only_those_that_have_ended(machine):
    directory = machine.box / "runs"
    with running(machine, "cat", stdin=subprocess.PIPE):
        wait_for(lambda: any(directory.glob("*.run")) and machine.recorded("start"))
        [stacks] = directory.glob("*.stacks")
        dead = [directory / "0-1.run", directory / "0-1.run.stacks"]
        for path in dead + [directory / f"9{n}-1.run" for n in range(200)]:
            path.touch()
        machine.ask("run", "/bin/true")
        wait_for(lambda: not any(path.exists() for path in dead))
        assert (stacks.exists(), stacks.with_suffix("").exists()) == (True, True)


class Terminal:
    """A real interactive shell on a pseudo-terminal."""

    def __init__(self, machine):
        self.fd, other = pty.openpty()
        self.resize(30, 90)
        self.unread = b""
        variables = {"GPUWHY_ROOT": str(machine.root), "LD_LIBRARY_PATH": f"{machine.root}/usr/lib", "HOME": "/home/ada", "PATH": f"{GPUWHY.parent}:/usr/bin:/bin", "PS1": "shell> ", "TERM": "xterm"}  # fmt: skip
        self.shell = subprocess.Popen(["setsid", "-c", "bash", "--norc", "--noediting", "-i"], stdin=other, stdout=other, stderr=other, env=variables, cwd=machine.root)  # fmt: skip
        os.close(other)
        self.expect("shell> ")

    def resize(self, rows, columns):
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def expect(self, words):
        while words.encode() not in self.unread:
            assert select.select([self.fd], [], [], 30)[0], f"no {words!r} in {self.unread}"
            self.unread += os.read(self.fd, 4096)
        before, _, self.unread = self.unread.partition(words.encode())
        return before.decode()

    def status(self):
        self.expect("shell> ")
        self.type("echo status=$?.\n")
        self.expect("\nstatus=")
        return int(self.expect("."))


@pytest.fixture
def terminal(machine):
    terminal = Terminal(machine)
    yield terminal
    os.close(terminal.fd)
    terminal.shell.wait(30)


# Longer than a crowded machine keeps a job from running.
IMPATIENT = "--hang-after 3.5 --kill-on-hang"
HANG_NOTICED_S = 7
# Python does not wake for a signal that comes just before a sleep.
IDLE = "for _ in range(600): time.sleep(0.1)"


def start(terminal, machine, source, flags=""):
    terminal.type(f"gpuwhy run {flags} -- {' '.join(python(machine, source))}\n")


def test_on_a_terminal_the_job_has_one_and_learns_of_a_new_size(machine, terminal):
    start(terminal, machine, """
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
        print([os.isatty(fd) for fd in range(3)], *os.get_terminal_size(1), "\\x1b[32m 1/2\\r2/2\\x1b[0m")
        while signal.sigtimedwait([signal.SIGWINCH], 60) and os.get_terminal_size(1) == (90, 30): pass
        print("size", *os.get_terminal_size(1), *os.get_terminal_size(2))
    """)  # fmt: skip
    terminal.expect("[True, True, True] 90 30 \x1b[32m 1/2\r2/2\x1b[0m\r\n")
    terminal.resize(40, 120)
    terminal.expect("size 120 40 120 40")
    assert terminal.status() == 0


def test_pdb_works_and_is_no_hang(machine, terminal):
    start(terminal, machine, "x = 41\nbreakpoint()\nprint('x is', x)", IMPATIENT)
    terminal.expect("(Pdb) ")
    time.sleep(HANG_NOTICED_S)
    terminal.type("x += 1\ncontinue\n")
    assert "progress" not in terminal.expect("x is 42")
    assert terminal.status() == 0


def test_curses_gets_its_keys(machine, terminal):
    start(terminal, machine, "import curses\nprint('got', curses.wrapper(lambda screen: (screen.addstr('press'), screen.getkey())[1]))")  # fmt: skip
    terminal.expect("press")
    wait_for(lambda: not termios.tcgetattr(terminal.fd)[3] & termios.ICANON)
    terminal.type("q")
    terminal.expect("got q")
    assert terminal.status() == 0


def test_ctrl_z_and_fg(machine, terminal):
    start(terminal, machine, "print('pid', os.getpid(), end='.')\nprint('read', input())", IMPATIENT)  # fmt: skip
    terminal.expect("pid ")
    pid = int(terminal.expect("."))
    terminal.type("\x1a")
    assert terminal.status() == 128 + signal.SIGTSTP
    time.sleep(HANG_NOTICED_S)
    assert is_alive(pid)
    terminal.type("fg\nagain\n")
    terminal.expect("read again")
    assert terminal.status() == 0


def test_ctrl_c_ends_the_job_and_a_loop_around_it_without_a_word(machine, terminal):
    job = " ".join(python(machine, f"print('training')\n{IDLE}"))
    terminal.type(f"for n in 1 2; do gpuwhy run -- {job}; done\n")
    terminal.expect("training")
    terminal.type("\x03")
    terminal.expect("KeyboardInterrupt")
    assert "gpuwhy" not in terminal.expect("shell> ")


def test_keys_reach_a_job_that_makes_its_own_group(machine, terminal):
    job = " ".join(python(machine, f"print('pid', os.getpid(), end='.')\n{IDLE}"))
    terminal.type(f"gpuwhy run -- timeout 50 {job}\n")
    terminal.expect("pid ")
    status = Path(f"/proc/{terminal.expect('.')}/status")
    terminal.type("\x1a")
    assert terminal.status() == 128 + signal.SIGTSTP
    wait_for(lambda: "(stopped)" in status.read_text())
    terminal.type("fg\n")
    wait_for(lambda: "(stopped)" not in status.read_text())
    terminal.type("\x03")
    terminal.expect("KeyboardInterrupt")


def test_a_job_that_makes_its_own_group_can_read_the_terminal(machine, terminal):
    job = " ".join(python(machine, "print('read', input(f'ask {os.getpid()}.'))\nprint('then', input())"))  # fmt: skip
    terminal.type(f"gpuwhy run -- timeout 50 {job}\n")
    terminal.expect("ask ")
    status = Path(f"/proc/{terminal.expect('.')}/status")
    terminal.type("one\n")
    terminal.expect("read one")
    terminal.type("\x1a")
    wait_for(lambda: "(stopped)" in status.read_text())  # until then it may read the shell's keys
    assert terminal.status() == 128 + signal.SIGTSTP
    terminal.type("fg\ntwo\n")
    terminal.expect("then two")
    assert terminal.status() == 0


def test_a_pager_gets_its_keys(machine, terminal):
    start(
        terminal, machine, "subprocess.run('seq 1000 | less', shell=True)\nprint('left', input())"
    )
    terminal.expect("29")
    wait_for(lambda: not termios.tcgetattr(terminal.fd)[3] & termios.ICANON)
    terminal.type("G")
    terminal.expect("1000")
    terminal.type("q")
    wait_for(lambda: termios.tcgetattr(terminal.fd)[3] & termios.ICANON)
    terminal.type("it\n")
    terminal.expect("left it")


def test_a_shell_has_job_control(machine, terminal):
    terminal.type("gpuwhy run -n 1 -- bash --norc --noediting\necho $-.$CUDA_VISIBLE_DEVICES.\n")
    assert "job control" not in terminal.expect("mBHs.0.")
    terminal.type("exit\n")


def test_a_reader_that_does_not_read_can_still_terminate_the_job(machine):
    job = python(
        machine, "os.write(1, bytes(120_000))\nprint('full', file=sys.stderr)\ntime.sleep(60)"
    )
    with running(machine, *job) as relay:
        read_until(relay.stderr, "full")
        relay.terminate()
        assert relay.wait(60) == 143


def test_gpuwhy_can_be_terminated_while_it_holds_the_output_of_a_job_that_has_ended(machine):
    with running(machine, "sh", "-c", "head -c 120000 /dev/zero; echo $$ >&2") as relay:
        pid = int(relay.stderr.readline())
        wait_for(lambda: not Path(f"/proc/{pid}").exists())
        wait_for(lambda: relay.terminate() or relay.poll() is not None)
        assert len(relay.stdout.read()) == 120_000
    assert relay.returncode == 0


def test_signals_pass_while_nobody_reads_what_gpuwhy_says(machine):
    job = python(machine, """
        signal.signal(signal.SIGUSR1, lambda *_: print("got it"))
        os.write(2, bytes(100_000))
        print("full")
        for _ in range(600): time.sleep(0.1)
    """)  # fmt: skip
    told = machine.path("/told")
    with running(machine, "--on-finding", f"touch {told}", *job) as relay:
        read_until(relay.stdout, "full")
        wait_for(lambda: machine.recorded("readings"))
        machine.log_kernel("NVRM: Xid (PCI:0000:21:00): 79, GPU has fallen off the bus.")
        wait_for(told.exists)
        time.sleep(0.3)
        relay.send_signal(signal.SIGUSR1)
        assert select.select([relay.stdout], [], [], 30)[0]
        assert relay.stdout.readline() == "got it\n"
        relay.terminate()
        assert relay.wait(60) == 143
