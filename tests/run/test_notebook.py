"""`%load_ext gpuwhy` in a real Jupyter kernel, on a simulated machine."""

import os
import shutil
import signal
import sys
import time

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec
from support.harness import GPUWHY, ROOT, read_proc
from support.jobs import is_alive
from support.machine import UPTIME_S
from support.recorded_machine import wait_for

WAIT_S = 120
LOAD = "%load_ext gpuwhy"
OUT_OF_MEMORY = (
    "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 79.65 GiB of which 1.00 GiB is free. "
    "Including non-PyTorch memory, this process has 8.00 GiB memory in use. Of the allocated memory 7.40 GiB is allocated "
    "by PyTorch, and 100.00 MiB is reserved by PyTorch but unallocated."
)
FAILS = f"raise RuntimeError({OUT_OF_MEMORY!r})"
KILL = "os.kill(os.getpid(), 9)"


class Notebook:
    """The module and the program are laid out as pip does, and neither is on the kernel's PATH."""

    def __init__(self, machine, name, *arguments):
        self.machine = machine
        library = machine.path("/venv/lib/python3/site-packages/gpuwhy.py")
        if not library.exists():
            shutil.copy(ROOT / "src/run/notebook/gpuwhy.py", library)
            machine.path("/venv/bin/gpuwhy").symlink_to(GPUWHY)
        self.temporary = machine.path("/tmp/x").parent
        self.log = machine.path(f"/{name}.log")
        self.manager = KernelManager(transport="ipc", connection_file=str(machine.path(f"/{name}.json")))  # fmt: skip
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", *arguments]
        self.manager._kernel_spec = KernelSpec(argv=argv, language="python")
        self.manager.ip = str(machine.path(f"/{name}"))
        variables = {"PYTHONPATH": str(library.parent), "TMPDIR": str(self.temporary), "IPYTHONDIR": str(machine.path(f"/{name}-ipython"))}  # fmt: skip
        self.log_file = self.log.open("w")
        self.manager.start_kernel(env=machine.environment(variables), cwd=machine.root, stderr=self.log_file)  # fmt: skip
        self.connect()

    def connect(self):
        self.client = self.manager.client()
        self.client.start_channels(hb=False)
        self.client.wait_for_ready(timeout=WAIT_S)
        self.pid = self.manager.provisioner.pid

    def close(self):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel(now=True)
        self.log_file.close()

    def outputs(self, code):
        messages = []
        self.client.execute_interactive(code, output_hook=messages.append, timeout=WAIT_S, stop_on_error=False)  # fmt: skip
        return [m["content"] for m in messages if m["msg_type"] in ("stream", "error")]

    def run(self, code):
        """What it printed."""
        return "".join(output.get("text", "") for output in self.outputs(code))

    def start(self, code):
        self.client.execute(f"open('started', 'w').close(); {code}", stop_on_error=False)
        wait_for((self.machine.root / "started").exists)

    def watchers(self):
        mark = f"\0kernel\0{self.pid}\0".encode()
        return [pid for pid in self.machine.helpers("gpuwhy") if mark in read_proc(pid, "cmdline")]

    def await_end(self):
        """Like Jupyter, which polls, it does not reap the kernel at once."""
        wait_for(lambda: not is_alive(self.pid) and not self.watchers())

    def restart(self, now=True):
        self.client.stop_channels()
        self.manager.restart_kernel(now=now)
        self.await_end()
        self.connect()

    def die(self, code):
        self.client.execute(code)
        self.await_end()

    def verdict_after(self, code):
        self.die(code)
        return self.log.read_text()

    def stored(self):
        return list(self.temporary.glob("gpuwhy*"))


@pytest.fixture
def open_notebook(simulate):
    notebooks = []

    def start(changes="", arguments=(), loads=True):
        machine = notebooks[0].machine if notebooks else simulate("geforce-desktop", changes)
        machine.write("/proc/vmstat", "oom_kill 3\n")
        notebooks.append(Notebook(machine, f"n{len(notebooks)}", *arguments))
        if loads:
            assert notebooks[-1].outputs(f"import ctypes, os, time\n{LOAD}") == []
        return notebooks[-1]

    yield start
    for notebook in notebooks:
        notebook.close()


def words(text):
    return " ".join(text.split())


def test_a_failed_cell_gets_its_verdict_under_the_traceback(open_notebook):
    notebook = open_notebook("[gpus]\nmemory_total = 81559\n[process other]\ncommand = llama-server\nholds = 0:72000")  # fmt: skip
    notebook.run(f"def step():\n    pass\n    {FAILS}")
    error, *rest = notebook.outputs("x = 1\nstep()")
    verdict = words("".join(output["text"] for output in rest))
    assert error["ename"] == "RuntimeError" and "gpuwhy" not in "".join(error["traceback"]).replace(str(notebook.machine.root), "")  # fmt: skip
    assert verdict.count("FAULT") == 1 and "Cell In[2]:3" in verdict and "gpuwhy run" not in verdict
    assert f"({notebook.machine.pids['other']})" in verdict
    assert notebook.run("import sys; print(x, 'torch' in sys.modules)") == "1 False\n"


def test_only_an_xid_of_that_cell_counts(open_notebook):
    notebook = open_notebook()
    fails = "raise RuntimeError('CUDA error: unspecified launch failure')"
    pci = notebook.machine.gpus[0]["pci"].removesuffix(".0")

    def log_xid(uptime_s):
        with notebook.machine.path("/dev/kmsg").open("a") as log:
            log.write(f"4,9,{uptime_s}000000,-;NVRM: Xid (PCI:{pci}): 79, pid={notebook.pid}, name=python, GPU has fallen off the bus.\n")  # fmt: skip

    log_xid(UPTIME_S - 3600)
    verdict = notebook.run(fails)
    assert "job-launch-failure" in verdict and "gpu-off-bus" not in verdict
    log_xid(UPTIME_S + WAIT_S)
    assert "gpu-off-bus" in notebook.run(fails)


def test_variables_are_set_in_a_cell_and_not_on_a_command_line(open_notebook):
    verdict = open_notebook().run("raise RuntimeError('CUDA error: an illegal memory access was encountered')")  # fmt: skip
    assert 'import os; os.environ["CUDA_LAUNCH_BLOCKING"] = "1"' in verdict
    assert "YOUR_" not in verdict


def test_an_error_that_a_magic_printed_gets_one_verdict(open_notebook):
    notebook = open_notebook()
    assert notebook.run(f"%%time\n{FAILS}").count("FAULT") == 1
    assert notebook.run("x = 1") == ""


def test_ordinary_mistakes_and_good_cells_get_nothing(open_notebook):
    notebook = open_notebook()
    mistakes = ["modle", "def f(:", "{}['cuda']", "import torhc", "os.pth", "open('none')", "%nosuch", "assert 0", "raise KeyboardInterrupt",
                "raise RuntimeError('mat1 and mat2 shapes cannot be multiplied (2x3 and 4x5)')",
                "1 / 0  # CUDA out of memory", "raise ConnectionRefusedError(111, 'Connection refused')",
                "import subprocess; raise subprocess.CalledProcessError(1, ['python', 'x.py'])"]  # fmt: skip
    for code in mistakes:
        assert "FAULT" not in notebook.run(code), code
    notebook.start("time.sleep(600)")
    notebook.manager.interrupt_kernel()
    assert notebook.run("import asyncio; await asyncio.sleep(0); print(1)") == "1\n"
    assert len(notebook.watchers()) == 1 and notebook.stored() == []


def test_a_missing_program_never_raises_into_a_cell(open_notebook):
    notebook = open_notebook()
    notebook.machine.path("/venv/bin/gpuwhy").unlink()
    assert [output.get("ename") for output in notebook.outputs(FAILS)] == ["RuntimeError"]
    [complaint] = notebook.outputs("%reload_ext gpuwhy")
    assert "cannot find the program" in complaint["text"]


def test_reloading_gives_one_verdict_and_unloading_none(open_notebook):
    notebook = open_notebook()
    notebook.run("%reload_ext gpuwhy")
    assert notebook.run(FAILS).count("FAULT") == 1
    notebook.run("%unload_ext gpuwhy")
    assert notebook.run(FAILS) == ""
    wait_for(lambda: not notebook.watchers())


def test_a_crash_is_told_once_with_its_line_and_only_to_its_notebook(open_notebook):
    notebook = open_notebook()
    notebook.run("def read():\n    token = 'hunter2'\n    ctypes.string_at(0)")
    notebook.die("x = 1\nread()")
    [stored] = notebook.stored()
    assert stored.stat().st_mode & 0o777 == 0o600 and "hunter2" not in stored.read_text()
    assert "job-segfault" in notebook.log.read_text()
    open_notebook()

    notebook.restart()
    verdict = notebook.run(LOAD)
    assert "at Cell In[2], line 3\n" in verdict and "job-segfault" in verdict
    assert notebook.run("%reload_ext gpuwhy") == "" and notebook.stored() == []


@pytest.mark.parametrize(
    ("code", "finding"),
    [
        ("os.abort()", "job-segfault"),
        (KILL, "job-cancelled"),
        ("ctypes.CDLL(None)._exit(3)", "job-worker-died"),
        (f"os.write(os.open('proc/vmstat', os.O_WRONLY), b'oom_kill 4') and {KILL}", "host-oom"),
    ],
    ids=["abort", "kill", "exit", "oom"],
)
def test_each_death_has_its_own_cause(open_notebook, code, finding):
    verdict = open_notebook().verdict_after(f"x = 1\n\n{code}\nx = 2")
    assert "Cell In[2], line 3\n" in verdict
    assert verdict.count("FAULT") == 1 and finding in verdict


def test_the_kernel_log_says_whom_linux_killed_for_ram(open_notebook):
    notebook = open_notebook()
    for is_own, finding in (False, "job-cancelled"), (True, "host-oom"):
        pid = notebook.pid if is_own else 290
        with notebook.machine.path("/dev/kmsg").open("a") as log:
            log.write(f"3,9,{UPTIME_S + WAIT_S}000000,-;Memory cgroup out of memory: Killed process {pid} (python) total-vm:41250112kB\n")  # fmt: skip
        os.kill(notebook.pid, signal.SIGKILL)
        notebook.await_end()
        notebook.restart()
        verdict = notebook.run(LOAD)
        assert "while no cell was running" in verdict and finding in verdict


def test_sigterm_as_the_ram_runs_out_is_no_restart(open_notebook):
    notebook = open_notebook()
    notebook.machine.write(
        "/proc/meminfo", f"MemTotal: {64 << 20} kB\nMemAvailable: {5 << 20} kB\n"
    )
    verdict = notebook.verdict_after("time.sleep(3); os.kill(os.getpid(), 15); time.sleep(600)")
    assert "ended as the RAM ran out" in verdict and "5.0 GiB of RAM was left" in verdict


def test_a_crash_is_told_though_the_parent_reaped_the_kernel_at_once(open_notebook):
    notebook = open_notebook()
    [watcher] = notebook.watchers()
    os.kill(watcher, signal.SIGSTOP)
    notebook.client.execute("ctypes.string_at(0)")
    notebook.manager.provisioner.process.wait()
    os.kill(watcher, signal.SIGCONT)
    notebook.await_end()
    assert "job-segfault" in notebook.log.read_text()


def test_a_forked_workers_crash_is_not_the_kernels(open_notebook):
    notebook = open_notebook()
    notebook.run("if os.fork() == 0:\n    ctypes.string_at(0)\nos.wait()")
    verdict = notebook.verdict_after(KILL)
    assert "Cell In[3], line 1\n" in verdict and "job-cancelled" in verdict


def test_loaded_by_the_configuration_it_waits_for_the_first_cell(open_notebook):
    notebook = open_notebook(arguments=["--ext=gpuwhy"], loads=False)
    notebook.die("import os; os.abort()")
    notebook.restart()
    assert "job-segfault" in notebook.run("x = 1")
    assert notebook.run("x = 2") == ""


@pytest.mark.parametrize("how", ["shutdown", "restart", "kill", "busy restart", "SIGTERM", "exit"])
def test_an_end_that_was_asked_for_raises_no_alarm(open_notebook, how):
    notebook = open_notebook()
    if how == "busy restart":  # it holds the GIL, so only a signal ends it
        notebook.manager.shutdown_wait_time = 0.4
        notebook.start("sum(range(10**15))")
    if how == "shutdown":
        notebook.manager.shutdown_kernel()
    elif how == "SIGTERM":
        notebook.die("os.kill(os.getpid(), 15); time.sleep(600)")
    elif how == "exit":
        notebook.die("os._exit(0)")
    else:
        notebook.manager.shutdown_kernel(now=how == "kill", restart=True)
    notebook.await_end()
    assert notebook.stored() == [] and "gpuwhy:" not in notebook.log.read_text()


def test_a_verdict_that_nobody_came_for_is_removed_after_a_week(open_notebook):
    notebook = open_notebook(loads=False)
    old, new = (notebook.temporary / f"gpuwhy-kernel-{os.getuid()}-{name}" for name in "ab")
    old.touch()
    new.touch()
    os.utime(old, (0, time.time() - 8 * 86400))
    assert notebook.run(LOAD) == "" and notebook.stored() == [new]
