"""Awkward programs must behave under `gpuwhy run` as they do without it.

Each runs both ways with its output on a file, a pipe and a terminal. The bytes on both streams, the
exit status, the files that it leaves and the processes that outlive it must be the same.
"""

import contextlib
import os
import pty
import re
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import GPUWHY, read_proc, real_pids
from support.jobs import NEW_PYTHON, imports_for, need_new_python
from support.recorded_machine import RecordedMachine, wait_for


def sh(script, sends=None):
    return ["bash", "job.sh"], {"job.sh": textwrap.dedent(script)}, sends


def py(source, sends=None, flags=(), python=sys.executable):
    files = {"job.py": f"{imports_for(source)}\n{textwrap.dedent(source)}"}
    return [str(python), *flags, "job.py"], files, sends


def new_py(source, **options):
    return py(source, python=NEW_PYTHON, **options)


def to_job(*numbers):
    return lambda pid: [os.kill(pid, number) for number in numbers]


def to_group(number):
    return lambda pid: os.killpg(pid, number)


READY = "open('ready', 'w').close()"
HOLDS_GPU = "os.open(os.environ['GPUWHY_ROOT'] + '/dev/nvidia-uvm', os.O_RDONLY | os.O_CREAT)"
CHILD = "[sys.executable, '-c', 'import os, sys; print(os.environ.get(\"PYTHONPATH\"), os.getenv(\"SET_IN_C\"), sys.path)']"  # fmt: skip

PROGRAMS = {
    # Bytes
    "every byte": py("os.write(1, bytes(range(256)) * 9); os.write(2, bytes(range(255, -1, -1)))"),
    "a megabyte": py("sys.stdout.write('0123456789abcde\\n' * 65536)"),
    "no last newline": sh("printf out; printf err >&2"),
    "progress bars": sh("for n in 1 2 3; do printf '\\r%s/3' $n >&2; done"),
    "one byte at a time": py("for n in range(2000): os.write(1, b'%d' % (n % 10))"),
    "nothing": sh("true"),
    "reopens its output": sh("echo one; echo two >>/dev/stdout; echo three >>/dev/stderr"),
    "closes its output": py("print('last', flush=True); os.close(1); time.sleep(0.2); os.write(2, b'on')"),
    "swaps its streams": sh("exec 3>&1 1>&2 2>&3; echo out; echo err >&2"),
    "reads its input": sh("cat; echo end"),
    # Errors
    "syncs": py("print('step', flush=True); os.fsync(1)"),
    "seeks": py("os.write(1, b'abcdef'); os.lseek(1, 1, 0); os.write(1, b'X')"),
    "truncates": py("os.write(1, b'abcdef'); os.ftruncate(1, 2)"),
    "asks what its output is": py("import stat; print([(stat.S_IFMT(os.fstat(fd).st_mode), os.isatty(fd)) for fd in range(3)])"),
    "locks its output": py("import fcntl; fcntl.flock(1, fcntl.LOCK_EX | fcntl.LOCK_NB); print('locked')"),
    "a limit on file size": sh("ulimit -f 1; trap '' XFSZ; head -c 5000 /dev/zero; echo $? >status"),
    "an exception": py("def train(): {}['loss']\ntrain()"),
    "a failed exec": py("os.execv('/nowhere/python', ['python'])"),
    "a failed child": py("subprocess.run(['/nowhere/python'])"),
    # Exit statuses
    "exits with 125": sh("exit 125"),
    "exits with 255": py("sys.exit(255)"),
    "aborts": py("os.abort()"),
    "kills itself": sh("kill -9 $$"),
    "replaces itself": py(f"os.execv(sys.executable, {CHILD})"),
    # Signals
    "its first mask": sh("grep -E '^Sig(Blk|Ign)' /proc/self/status"),
    "Python's handlers": py("print([signal.getsignal(n) for n in range(1, 32)], signal.pthread_sigmask(0, []))"),
    "SIGTERM": py(f"{READY}; time.sleep(30)", to_job(signal.SIGTERM)),
    "SIGABRT": py(f"signal.signal(signal.SIGABRT, lambda *_: sys.exit(4)); {READY}\nwhile True: time.sleep(0.1)", to_job(signal.SIGABRT)),
    "a blocked SIGTERM": new_py(f"""
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]); {READY}
        while not signal.sigpending(): time.sleep(0.05)
        print(signal.sigwait([signal.SIGTERM]))""", sends=to_job(signal.SIGTERM)),
    "every signal, blocked": new_py("""
        numbers = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT}
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        for number in numbers: os.kill(os.getpid(), number)
        time.sleep(0.2)
        print(sorted(signal.sigpending()), flush=True); os._exit(0)"""),
    "counts signals": py(f"""
        got = []; signal.signal(signal.SIGUSR1, lambda *_: got.append(1)); {READY}
        while not got: time.sleep(0.05)
        time.sleep(0.5); print(len(got))""", to_group(signal.SIGUSR1)),
    "an alarm": py("signal.signal(signal.SIGALRM, lambda *_: print('rang')); signal.alarm(1); signal.pause()"),
    "signals its own group": sh("trap 'echo got' USR2; kill -USR2 0; sleep 0.3; echo end"),
    # Survivors
    "saves after its script has ended": sh(f"""
        python3 -c "import os, signal, time; {HOLDS_GPU}
        signal.pthread_sigmask(signal.SIG_BLOCK, [15]); {READY}; signal.sigwait([15])
        for part in range(8): print(part, file=open('checkpoint', 'a')); time.sleep(0.5)
        print('saved')"
        echo never""", to_group(signal.SIGTERM)),
    "nohup": sh(f"""nohup python3 -c "import os, time; {HOLDS_GPU}; {READY}; time.sleep(60)" >log 2>&1\necho never""", to_group(signal.SIGHUP)),
    "leaves a trainer and fails": sh(f"""python3 -c "import os, time; {HOLDS_GPU}; {READY}; time.sleep(60)" >&- 2>&- &\nuntil [ -e ready ]; do sleep 0.05; done; exit 1"""),
    "leaves a daemon": sh("setsid sh -c ': >ready; exec sleep 60' >&- 2>&- & until [ -e ready ]; do sleep 0.05; done; sleep 0.1"),
    "a late writer": sh("(sleep 0.5; echo late) & echo early"),
    "a daemon outlives SIGKILL": sh("setsid sh -c ': >ready; sleep 0.7; echo late' & wait", to_group(signal.SIGKILL)),
    # Python
    "a fork": new_py("""
        for _ in range(20):
            if os.fork() == 0: os._exit(0)
            os.wait()
        print('forked')""", flags=["-W", "always"]),
    "a fork beside its own thread": new_py("""
        import threading, warnings; threading.Thread(target=time.sleep, args=(9,), daemon=True).start()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter('always')
            if os.fork() == 0: os._exit(0)
        print([(warning.filename[-6:], warning.lineno) for warning in caught])"""),
    "threads at a fork": new_py("os.register_at_fork(before=lambda: print(len(os.listdir('/proc/self/task'))))\nif os.fork() == 0: os._exit(0)"),
    "pools": new_py("""
        import multiprocessing
        if __name__ == '__main__':
            for method in ('fork', 'spawn', 'forkserver'):
                with multiprocessing.get_context(method).Pool(2) as pool: print(pool.map(abs, [-1, -2]))""", flags=["-W", "always"]),
    "its variables": py("print(sorted(os.environ.items()), sys.path)"),
    "its threads and modules": py("import threading; print(threading.active_count(), getattr(sys.modules.get('sitecustomize'), '__file__', None))"),
    "its descriptors": py("print([os.open('/dev/null', 0) for _ in range(3)]); os.dup2(1, 7)"),
    "closes every descriptor": py("""
        os.closerange(3, 1000)
        for fd in range(200, 210): os.dup2(os.open('mine', os.O_WRONLY | os.O_CREAT), fd)
        if os.fork() == 0: os._exit(0)
        os.wait(); print([os.write(fd, b'x') for fd in range(200, 210)])"""),
    "its children's variables": py(f"os.putenv('SET_IN_C', '1'); subprocess.run({CHILD}); os.system('echo ${{PYTHONPATH-unset}}')"),
    "an isolated Python": py("print(os.environ.get('PYTHONPATH'))", flags=["-I"]),
    "the variables of a program": (["env"], {}, None),
    "a default for PYTHONPATH": sh("export PYTHONPATH=${PYTHONPATH:-src}; python3 -c 'import sys; print(sys.path)'"),
    "the same in a file that it sources": (["bash", "job.sh"], {"job.sh": '. "$PWD/env.sh"; python3 -c "import sys; print(sys.path)"', "env.sh": '[ -z "$PYTHONPATH" ] && export PYTHONPATH=src'}, None),
    "adds to PYTHONPATH": sh("export PYTHONPATH=$PYTHONPATH:src; python3 -c 'import os, sys; print(os.environ[\"PYTHONPATH\"], sys.path)'"),
    "braces": (["bash", "-c", "gpus=4; echo ${gpus} '{gpus}'"], {}, None),
}  # fmt: skip


@pytest.fixture(scope="module")
def machine():
    machine = RecordedMachine("four-2080ti")
    yield machine
    machine.close()


def read_to_end(fd, into):
    with contextlib.suppress(OSError):  # a terminal ends with EIO
        while data := os.read(fd, 65536):
            into += data
    os.close(fd)


class Stream:
    def __init__(self, kind, path):
        self.path, self.data, self.reader = path, bytearray(), None
        if kind == "file":
            self.fd = os.open(path, os.O_WRONLY | os.O_CREAT)
        else:
            ours, self.fd = os.pipe() if kind == "pipe" else pty.openpty()
            self.reader = threading.Thread(target=read_to_end, args=(ours, self.data), daemon=True)
            self.reader.start()

    def content(self):
        if not self.reader:
            return self.path.read_bytes()
        self.reader.join(60)
        assert not self.reader.is_alive(), "the stream never ended"
        return bytes(self.data)


def processes_in(directory):
    """The job's own, by name."""
    found = {}
    for pid in real_pids():
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/cwd") == str(directory) and not GPUWHY.samefile(
                f"/proc/{pid}/exe"
            ):
                found[pid] = read_proc(pid, "cmdline")
    return found


def observe(machine, program, kind, prefix, directory):
    command, files, sends = program
    directory.mkdir()
    for name, text in files.items():
        (directory / name).write_text(text)
    out, err = (Stream(kind, directory.with_suffix(suffix)) for suffix in (".out", ".err"))
    variables = machine.environment({"PATH": "/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE": "1"})
    job = subprocess.Popen([*prefix, *command], stdin=subprocess.PIPE, stdout=out.fd, stderr=err.fd, cwd=directory, env=variables, start_new_session=True)  # fmt: skip
    for stream in (out, err):
        os.close(stream.fd)
    try:
        if sends:
            wait_for((directory / "ready").exists, 90)
            sends(job.pid)
        job.communicate(b"input\n", timeout=120)
        wait_for(lambda: all(b"60" in command for command in processes_in(directory).values()))
        survivors = sorted(processes_in(directory).values())
    finally:
        for pid in processes_in(directory):
            os.kill(pid, signal.SIGKILL)

    def neutral(data):
        return data.replace(bytes(directory), b"FOLDER")

    return {
        "status": job.returncode if job.returncode >= 0 else 128 - job.returncode,
        "out": neutral(out.content()),
        "err": neutral(err.content()),
        "files": {path.name: path.read_bytes() for path in directory.iterdir()},
        "survivors": survivors,
    }


def without_messages(err, expected):
    """gpuwhy's own lines come whole, and only on standard error."""
    err = re.sub(rb"(?m)^gpuwhy: (?!report on).*\n", b"", err)
    verdict = re.search(rb"(?m)^gpuwhy: report on this run\r?\n", err)
    err = err[: verdict.start()] if verdict else err
    return expected if re.fullmatch(re.escape(expected) + rb"\r?\n", err) and verdict else err


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_job_behaves_as_it_does_alone(machine, tmp_path, name):
    program = PROGRAMS[name]
    if program[0][0] == str(NEW_PYTHON):
        need_new_python()
    ways = {"alone": [], "watched": [GPUWHY, "run", "--"]}
    with ThreadPoolExecutor(6) as pool:
        seen = {
            (kind, way): pool.submit(observe, machine, program, kind, prefix, tmp_path.resolve() / f"{kind}-{way}")
            for kind in ("file", "pipe", "terminal")
            for way, prefix in ways.items()
        }  # fmt: skip
    for kind in ("file", "pipe", "terminal"):
        alone, watched = seen[kind, "alone"].result(), seen[kind, "watched"].result()
        watched["err"] = without_messages(watched["err"], alone["err"])
        assert watched == alone, kind
