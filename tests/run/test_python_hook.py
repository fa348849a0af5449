"""How `gpuwhy run` gets the stacks of a job's Python processes."""

import signal
import subprocess
import sys

import pytest
from support.jobs import python, read_until, run, running

# With a GPU to lease, the job waits for the supervisor however slow it is, and so can give its stacks.
LEASED = ("--gpus", "0")


@pytest.fixture
def machine(simulate_recorded):
    return simulate_recorded("four-2080ti")


def stacks_of(machine, *job, **options):
    """The job says when it is ready."""
    with running(machine, *LEASED, *job, **options) as relay:
        read_until(relay.stdout, "ready")
        return machine.ask("run", "--stacks", str(relay.pid)).stdout


@pytest.mark.parametrize("wait", ["signal.pause()", "ctypes.CDLL(None).sleep(60)", "ctypes.PyDLL(None).sleep(60)"])  # fmt: skip
def test_asking_for_stacks_wakes_nothing(machine, wait):
    with running(machine, *LEASED, *python(machine, f"import ctypes\nprint('ready')\n{wait}\nprint('woke')")) as relay:  # fmt: skip
        read_until(relay.stdout, "ready")
        for _ in range(2):
            dump = machine.ask("run", "--stacks", str(relay.pid)).stdout
        assert ("gave no stack" if "PyDLL" in wait else "train.py:4") in dump
        relay.terminate()
        assert relay.stdout.read() == ""


def test_a_process_that_hangs_with_the_gil_gives_its_stack(machine):
    job = python(machine, "import ctypes\nmutex = ctypes.create_string_buffer(64)\nprint('ready')\nfor _ in 'ab': ctypes.PyDLL(None).pthread_mutex_lock(mutex)")  # fmt: skip
    assert "train.py:5" in stacks_of(machine, *job)


STARTS = {
    "a fork": "if os.fork() == 0: exec(compile(open('child.py').read(), 'child.py', 'exec'))",
    "subprocess": "subprocess.run([sys.executable, 'child.py'])",
    "a clean environment": "subprocess.run([sys.executable, 'child.py'], env={})",
    "posix_spawn": "subprocess.run([sys.executable, 'child.py'], close_fds=False)",
    "a shell": "subprocess.run('python3 child.py; true', shell=True)",
    "exec": "os.fork() or os.execvp('python3', ['python3', 'child.py'])",
    "exec with a keyword": "os.fork() or os.execve(sys.executable, ['python3', 'child.py'], env={})",
}


@pytest.mark.parametrize("how", STARTS)
def test_children_give_their_stacks_and_so_does_their_parent(machine, how):
    machine.write("/child.py", "import time\nprint('ready', flush=True); time.sleep(60)")
    dump = stacks_of(machine, *python(machine, STARTS[how] + "\ntime.sleep(60)"))
    assert ("child.py:2" in dump, "gave no stack" in dump) == (True, False)


@pytest.mark.parametrize(
    ("start", "env", "is_hooked"),
    [("", {}, True), ("export PYTHONPATH=$PYTHONPATH:src", {}, True), ("# PYTHONPATH is not used", {}, True),
     ("export PYTHONPATH=${PYTHONPATH:-src}", {}, False), ("export PYTHONPATH=${PYTHONPATH:-src}", {"PYTHONPATH": "lib"}, True)],
)  # fmt: skip
def test_the_hook_goes_through_a_script_unless_that_would_notice(machine, start, env, is_hooked):
    job = python(machine, "print('ready'); time.sleep(60)")
    machine.write("/train.sh", f"{start}\n{' '.join(job)}\n")
    assert ("train.py:2" in stacks_of(machine, "bash", "train.sh", env=env)) == is_hooked


def test_gpuwhy_owns_up_where_it_could_not_see_a_default_for_pythonpath(machine):
    machine.write("/src/mine.py", "")
    machine.write("/settings", "export PYTHONPATH=${PYTHONPATH:-src}\n")
    machine.write("/train.sh", "eval $(cat sett*)\npython3 -c 'import mine'\n")
    assert "--no-hook" in run(machine, *LEASED, "bash", "train.sh").stderr
    assert run(machine, *LEASED, "--no-hook", "bash", "train.sh").returncode == 0


def test_no_hook_leaves_python_alone(machine):
    job = python(machine, "print(len(os.listdir('/proc/self/task')), b'PYTHONPATH' in open('/proc/self/environ', 'rb').read())")  # fmt: skip
    assert run(machine, *LEASED, *job).stdout == "2 True\n"
    assert run(machine, *LEASED, "--no-hook", *job).stdout == "1 False\n"


def test_a_very_long_pythonpath_reaches_the_job_whole(machine):
    path = ":".join(f"/nix/store/{n:060}" for n in range(600))
    job = python(machine, "print(os.environ['PYTHONPATH'])")
    assert run(machine, *LEASED, *job, env={"PYTHONPATH": path}).stdout == path + "\n"


def test_a_process_with_no_handler_is_never_signalled(machine):
    with running(machine, "--hang-after", "1", sys.executable, "-I", "-c", "import time; time.sleep(60)") as relay:  # fmt: skip
        read_until(relay.stderr, "gave no stack")
        relay.terminate()
        assert relay.wait(60) == 128 + signal.SIGTERM


def test_the_users_own_sitecustomize_still_runs(machine):
    machine.write("/mine/sitecustomize.py", "MINE = 'yes'")
    job = python(machine, "import sitecustomize\nprint(sitecustomize.MINE, sum('gpuwhy/runs' in p or '/runs/' in p for p in sys.path))")  # fmt: skip
    assert (
        run(machine, *LEASED, *job, env={"PYTHONPATH": str(machine.path("/mine"))}).stdout
        == "yes 0\n"
    )


def test_a_busy_thread_pool_survives_a_hundred_dumps(machine):
    job = python(machine, """
        from concurrent.futures import ThreadPoolExecutor
        def dive(depth): return depth and sum(dive(depth - 1) for _ in range(2))
        def churn():
            while True: dive(9)
        sys.setswitchinterval(0.001)
        pool = ThreadPoolExecutor(4)
        [pool.submit(churn) for _ in range(4)]
        print("ready")
        sys.stdin.read()
        os._exit(0)
    """)  # fmt: skip
    with running(machine, *LEASED, *job, stdin=subprocess.PIPE) as relay:
        read_until(relay.stdout, "ready")
        for _ in range(100):
            dump = machine.ask("run", "--stacks", str(relay.pid)).stdout
            assert "train.py:" in dump and "another thread: train.py" in dump
        relay.communicate("")
    assert relay.returncode == 0


def test_py_spy_and_the_flight_recorder_add_what_they_have(machine):
    machine.write("/env/bin/py-spy", "#!/bin/sh\necho 'Thread 1 (idle)'; echo '    cudaStreamSynchronize (libcudart.so)'\n")  # fmt: skip
    machine.path("/env/bin/py-spy").chmod(0o755)
    job = python(machine, """
        import threading
        pipe = os.environ["TORCH_NCCL_DEBUG_INFO_PIPE_FILE"] + "0.pipe"
        os.mkfifo(pipe)
        asked = os.open(pipe, os.O_RDWR)
        threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
        print(os.read(asked, 9))
        time.sleep(60)
    """)  # fmt: skip
    with running(machine, *LEASED, "--hang-after", "1", *job, env={"RANK": "0", "TORCH_FR_BUFFER_SIZE": "2000"}) as relay:  # fmt: skip
        read_until(relay.stderr, "cudaStreamSynchronize")
        assert relay.stdout.readline() == "b'1\\n'\n"
