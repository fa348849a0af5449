"""Lets `gpuwhy run` look into a Python process, in a way that the job does not notice.

It is found through PYTHONPATH, which it restores, and passes on only to children that are also
Python. A thread answers the requests: it blocks every signal, and ends before each fork.
It imports only what is built into the interpreter, and runs on Python 3.6 and later.
"""

import _posixsubprocess
import _signal  # type: ignore[import-not-found]
import faulthandler
import os
import posix
import sys
from _functools import partial  # type: ignore[import-not-found]
from _thread import allocate_lock, get_ident, start_new_thread
from fcntl import F_DUPFD_CLOEXEC, fcntl
from itertools import starmap
from time import sleep

import gpuwhy_probes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import FrameType
    from typing import Any

# As in stack_dump.c.
THREAD_NAME = b"gpuwhy-%x"
DUMP_SIGNAL = _signal.SIGRTMIN + 11

FIRST_FD = 200  # above the numbers that programs expect to be free
MAX_FRAMES = 100
STOP, STACKS = b".", b"?"
SOCKET_NAME_BYTES = 5  # as the kernel chooses it
OWN_VARIABLES = (b"GPUWHY_STACKS", b"GPUWHY_PROBES", b"GPUWHY_TRACER")
PYTHON_PROGRAMS = (b"python", b"torchrun", b"accelerate", b"deepspeed")


class Descriptor:
    """A descriptor of the hook. The job may close it, and give its number to a file of its own."""

    def __init__(self, low_fd: int) -> None:
        try:
            self.fd = fcntl(low_fd, F_DUPFD_CLOEXEC, FIRST_FD)
        finally:
            posix.close(low_fd)
        self.status = posix.fstat(self.fd)

    def is_open(self) -> bool:
        try:
            return os.path.samestat(posix.fstat(self.fd), self.status)
        except OSError:
            return False

    def write(self, data: bytes) -> None:
        if self.is_open():
            posix.write(self.fd, data)

    def close(self) -> None:
        if self.is_open():
            posix.close(self.fd)


def format_stack(heading: str, frame: "FrameType | None") -> str:
    """As faulthandler does."""
    lines = [heading]
    while frame and len(lines) <= MAX_FRAMES:
        code = frame.f_code
        lines.append(f'  File "{code.co_filename}", line {frame.f_lineno} in {code.co_name}')
        frame = frame.f_back
    return "\n".join(lines) + "\n"


class Listener:
    """The thread. Its name has the inode of the pipe on which it takes requests."""

    def __init__(self, stacks: Descriptor, probes: gpuwhy_probes.Probes) -> None:
        self.stacks, self.probes, self.pid = stacks, probes, posix.getpid()
        self.requests, self.own_requests = map(Descriptor, posix.pipe())
        self.directory = ""
        ready = allocate_lock()
        ready.acquire()
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
        try:
            _signal.pthread_sigmask(_signal.SIG_BLOCK, [*range(1, 32), *range(34, _signal.NSIG)])
            start_new_thread(self.run, (ready.release,))
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
        ready.acquire()  # until then it has a descriptor with a low number

    def set_name(self) -> None:
        self.directory = "/proc/" + posix.readlink("/proc/thread-self")
        with open(self.directory + "/comm", "wb", buffering=0) as name:
            name.write(THREAD_NAME % self.requests.status.st_ino)

    def write_stacks(self) -> None:
        stacks = [
            format_stack("Stack of main" if thread == self.probes.main_thread else "Thread", frame)
            for thread, frame in sys._current_frames().items()
            if thread != get_ident()
        ]
        worker = getattr(sys.modules.get("torch.utils.data._utils.worker"), "_worker_info", None)
        if worker:
            stacks.append(f"Worker {worker.id}\n")
        if self.pid in self.probes.rank_of_process:
            stacks.append(f"Rank {self.probes.rank_of_process[self.pid]}\n")
        text = f"Process {self.pid}\n{''.join(stacks)}End\n"
        self.stacks.write(text.encode(errors="replace"))

    def run(self, signal_ready: "Callable[[], None]") -> None:
        try:
            try:
                self.set_name()
            finally:
                signal_ready()
            while self.requests.is_open():
                request = posix.read(self.requests.fd, 1)
                if request in (STOP, b""):
                    break
                if request == STACKS:
                    self.write_stacks()
                elif request.isupper():
                    self.probes.answer(request, posix.read(self.requests.fd, SOCKET_NAME_BYTES))
                else:
                    self.probes.answer(request)
        except Exception:
            pass

    def stop(self) -> None:
        """Waits for the kernel's thread to be gone, since that is what a fork counts."""
        if self.pid == posix.getpid() and self.requests.is_open():
            self.own_requests.write(STOP)
            for _ in range(5000):
                if not posix.access(self.directory, posix.F_OK):
                    break
                sleep(0.00005)
        self.requests.close()
        self.own_requests.close()


class Forks:
    """Keeps a listener running in this process and its forks, but never at the fork itself."""

    def __init__(self, stacks: Descriptor, probes: gpuwhy_probes.Probes) -> None:
        self.stacks, self.probes, self.pid = stacks, probes, posix.getpid()
        self.listeners: list[Listener] = []

    def pause(self) -> "tuple[()]":
        listeners, self.listeners = self.listeners, []
        for listener in listeners:
            listener.stop()
        return ()

    def resume(self, result: object = None) -> object:
        if self.pid != posix.getpid():
            self.pid = posix.getpid()
            self.probes.main_thread = self.probes.training_thread = get_ident()
        try:
            if self.stacks.is_open():
                self.listeners.append(Listener(self.stacks, self.probes))
        except (OSError, RuntimeError):
            pass
        return result

    def wrap(self, name: str) -> None:
        """os.register_at_fork() does not work: some releases count the threads after its callbacks.
        And a Python function around the call would show in tracebacks and warnings."""
        forks = starmap(getattr(posix, name), iter(self.pause, None))
        wrapper = partial(next, map(self.resume, forks))
        wrapper.__name__ = name
        setattr(posix, name, wrapper)
        setattr(os, name, wrapper)


def runs_python(arguments: "Iterable[Any]") -> bool:
    words = [os.fsencode(argument) for argument in arguments]
    if os.path.basename(words[0]) in (b"sh", b"bash", b"env"):
        text = b" ".join(words)
        words = [] if b"PYTHONPATH" in text else text.split()
    else:
        words = words[:1]
    return any(os.path.basename(word).startswith(PYTHON_PROGRAMS) for word in words)


def inherited_environment() -> "dict[bytes, bytes]":
    """os.environ lacks what putenv() and C libraries have set."""
    import ctypes

    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    count = 0
    while entries[count]:
        count += 1
    return dict(entry.partition(b"=")[::2] for entry in entries[:count])


class Children:
    """Passes the hook on to the Python programs that this process starts."""

    def __init__(self, directory: bytes, variables: "dict[bytes, bytes]") -> None:
        self.directory, self.variables = directory, variables

    def environment(self, arguments: "Any", given: "Any") -> "dict[bytes, bytes] | None":
        """None to leave it as it is. `given` is a mapping, a list of assignments, or None."""
        try:
            if not runs_python(arguments):
                return None
            if given is None:
                variables = inherited_environment()
            elif isinstance(given, list):
                variables = dict(entry.partition(b"=")[::2] for entry in given)
            else:
                variables = {os.fsencode(k): os.fsencode(v) for k, v in given.items()}
        except Exception:  # the call itself will say what is wrong with its arguments
            return None
        path = variables.get(b"PYTHONPATH")
        variables[b"PYTHONPATH"] = self.directory + (b":" + path if path else b"/")
        return {**variables, **self.variables}

    def wrap(self) -> None:
        fork_exec: Any = _posixsubprocess.fork_exec

        def hooked_fork_exec(*args: "Any") -> "Any":
            variables = self.environment(args[0], args[5])
            assignments = [b"=".join(pair) for pair in variables.items()] if variables else args[5]
            return fork_exec(*args[:5], assignments, *args[6:])

        _posixsubprocess.fork_exec = hooked_fork_exec
        if hasattr(sys.modules.get("subprocess"), "_fork_exec"):
            vars(sys.modules["subprocess"])["_fork_exec"] = hooked_fork_exec
        for name in ("execv", "execve", "posix_spawn"):
            if hasattr(os, name):
                setattr(os, name, self.wrap_call(getattr(os, name)))

    def wrap_call(self, call: "Any") -> "Any":
        def hooked(*args: "Any", **options: "Any") -> "Any":
            others = dict(options)
            given = args[2] if len(args) > 2 else others.pop("env", None)
            variables = len(args) > 1 and self.environment(args[1], given)
            try:
                if variables:
                    with_variables = posix.execve if call is posix.execv else call
                    return with_variables(args[0], args[1], variables, **others)
            except OSError:
                pass  # nothing was started, and the job's own call gives the job's own error
            try:
                return call(*args, **options)
            except OSError as error:
                error.__traceback__ = None
                raise

        return hooked


def restore_python_path(directory: str) -> None:
    """With a slash at its end our entry stands for an empty value, to which a script may have
    added. An empty entry is the current directory."""
    entries = os.environ["PYTHONPATH"].split(":")
    entries = ["" if entry == directory + "/" else entry for entry in entries if entry != directory]
    if entries in ([], [""]):
        del os.environ["PYTHONPATH"]
        return
    os.environ["PYTHONPATH"] = ":".join(entries)
    if "" in entries and os.getcwd() not in sys.path:
        sys.path[sys.path.index(directory)] = os.getcwd()


def allow_tracer(pid: int) -> None:
    import ctypes

    pr_set_ptracer = 0x59616D61
    ctypes.CDLL(None).prctl(pr_set_ptracer, pid, 0, 0, 0)


def offer_flight_recorder_pipe(stacks_path: str) -> None:
    """A user who has sized the recorder also gets its dump files. A pipe in a missing directory
    would end the job, so it is named only here, where the directory exists."""
    sizes = map(os.environ.get, ("TORCH_NCCL_TRACE_BUFFER_SIZE", "TORCH_FR_BUFFER_SIZE"))
    if any(size and size != "0" for size in sizes):
        os.environ.setdefault("TORCH_NCCL_DEBUG_INFO_PIPE_FILE", stacks_path + ".rank")


def record_abort(stacks_path: str) -> None:
    """The driver aborts the process after a CUDA core dump, and kernel_probe.c then reads this."""
    path = f"{os.path.splitext(stacks_path)[0]}.abort.{posix.getpid()}"
    try:
        if not faulthandler.is_enabled():
            faulthandler.enable(Descriptor(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)).fd)
    except OSError:
        pass


def start(directory: str) -> None:
    variables = {name: os.environb.pop(name) for name in OWN_VARIABLES if name in os.environb}
    restore_python_path(directory)
    path = variables[b"GPUWHY_STACKS"]
    stacks = Descriptor(os.open(path, os.O_WRONLY | os.O_APPEND))
    Children(os.fsencode(directory), variables).wrap()
    offer_flight_recorder_pipe(os.fsdecode(path))

    # For when the thread cannot answer, because another never releases the GIL.
    faulthandler.register(DUMP_SIGNAL, stacks.fd, all_threads=False)
    probes = gpuwhy_probes.start(variables[b"GPUWHY_PROBES"])
    if "cuda_error" in probes.debug:
        record_abort(os.fsdecode(path))
    forks = Forks(stacks, probes)
    forks.wrap("fork")
    forks.wrap("forkpty")
    forks.resume()
    if b"GPUWHY_TRACER" in variables:
        allow_tracer(int(variables[b"GPUWHY_TRACER"]))
