"""`gpuwhy run` warns of a failure that is coming, and names the process that causes it."""

import os
import signal

import pytest
from support.harness import quoted, xid
from support.jobs import python, read_until, reports, run, running

pytestmark = pytest.mark.clock_speed(4)

JSON = ("--format", "json")


@pytest.fixture
def machine(simulate_recorded):
    return simulate_recorded("four-2080ti", has_wtmp=True)


def test_early_warnings(simulate_recorded):
    """All at once, since each takes a while; and on a second GPU, the same with a plateau."""
    machine = simulate_recorded("four-2080ti", "[process theirs]\nuser = grace\nname = blender")
    job = python(machine, f"""
        import simjob
        gpu = int(os.environ["CUDA_VISIBLE_DEVICES"])
        simjob.hold(gpu, 2000, load=95)
        for second in range(120):
            used = 2000 + 80 * (second if gpu == 0 else min(second, 8))
            holders = f"{{os.getpid()}}:{{used}}" + " {machine.pids['theirs']}:10" * (gpu == 0 and second > 4)
            simjob.set_gpu(gpu, memory_used=used, computing=holders, temperature=89 if gpu == 0 else 60)
            print(second, flush=True)
            time.sleep(1 / SPEED)
    """)  # fmt: skip
    with (
        running(machine, "--gpus", "0", *job) as leaking,
        running(machine, "--gpus", "1", *job) as healthy,
    ):
        said = read_until(leaking.stderr, "will be out of memory in")
        assert "Another job has started on GPU 0" in said and "gpu-overheat" in said
        machine.log_kernel(xid(79, "GPU has fallen off the bus.", "0000:41:00"))
        said = read_until(healthy.stderr, "Save a checkpoint now")
    assert said.count("gpuwhy:") == said.count("gpuwhy: report on this run\n") == 1


@pytest.mark.parametrize(("their_mib", "is_warned"), [(1000, False), (8000, True)])
def test_a_job_that_asked_to_share_is_warned_only_if_its_share_is_taken(simulate_recorded, their_mib, is_warned):  # fmt: skip
    machine = simulate_recorded("four-2080ti", "[process theirs]\nuser = grace\nname = blender")
    job = python(machine, f"""
        import simjob
        simjob.hold(0, 2000, load=95); time.sleep(5 / SPEED)
        simjob.set_gpu(0, memory_used=2000 + {their_mib}, computing=f"{{os.getpid()}}:2000 {machine.pids['theirs']}:{their_mib}")
        time.sleep(15 / SPEED)
    """)  # fmt: skip
    done = run(machine, "--gpus", "0", "--min-free", "4G", *job)
    assert ("Another job has started" in done.stderr) == is_warned, done.stderr


def test_ram_that_runs_out_is_foretold(machine):
    with running(machine, "sleep", "90") as relay:
        os.set_blocking(relay.stderr.fileno(), False)
        said = b""
        for step in range(300):
            machine.write("/proc/draft2", f"MemTotal: {128 << 20} kB\nMemAvailable: {(100 << 20) - step * (100 << 10)} kB\n")  # fmt: skip
            machine.path("/proc/draft2").rename(machine.path("/proc/meminfo"))
            machine.sleep(0.2)
            said += relay.stderr.buffer.read() or b""
            if said:
                break
        relay.send_signal(signal.SIGINT)
    assert b"At this rate the RAM will run out in" in said


def warning_for(machine, job, grow):
    """Calls `grow` five times a second, until `run` warns that memory runs out."""
    with running(machine, *JSON, "--gpus", "0", *job) as relay:
        pid = int(read_until(relay.stdout, "\n"))
        os.set_blocking(relay.stderr.fileno(), False)
        said, started_s = b"", machine.uptime_s()
        while (step := int(5 * (machine.uptime_s() - started_s))) < 400:
            grow(pid, step)
            machine.sleep(0.2)
            said += relay.stderr.buffer.read() or b""
            if b"At this rate" in said:
                break
        relay.send_signal(signal.SIGINT)
    return next(
        each["findings"][0] for each in reports(said.decode()) if "At this rate" in str(each)
    )


def replace(machine, name, text):
    machine.write("/proc/draft2", text)
    machine.path("/proc/draft2").rename(machine.path(name))


LEAKER = """
    print(os.getpid())
    kept, started_s = [], time.monotonic()
    while True:
        while len(kept) < 5 * SPEED * (time.monotonic() - started_s): kept.append(b"x" * {})
        time.sleep(0.2 / SPEED)
"""


@pytest.mark.parametrize("is_own", [True, False])
def test_the_process_that_uses_up_the_ram_is_named(simulate_recorded, is_own):
    machine = simulate_recorded("four-2080ti", "[process other]\ncommand = chrome")

    def grow(_, step):
        replace(machine, "/proc/meminfo", f"MemTotal: {4 << 20} kB\nMemAvailable: {(2 << 20) - step * 3072} kB\n")  # fmt: skip
        replace(
            machine,
            f"/proc/{machine.pids['other']}/statm",
            f"0 {9000 + step * 768 * (not is_own)} 100",
        )

    finding = warning_for(machine, python(machine, LEAKER.format(3 << 20 if is_own else 1)), grow)
    assert finding["id"] == ("job-host-leak" if is_own else "host-oom")
    assert "its process python" in quoted(finding) if is_own else f"chrome ({machine.pids['other']})" in finding["title"]  # fmt: skip


@pytest.mark.parametrize("is_own", [True, False])
def test_the_process_that_fills_the_gpu_is_named(simulate_recorded, is_own):
    machine = simulate_recorded("four-2080ti", "[process other]\ncommand = julia")
    job = python(
        machine, "import simjob\nsimjob.appear(os.getpid())\nprint(os.getpid())\ntime.sleep(99)"
    )

    def grow(pid, step):
        own, other = (1000 + 20 * step, 1000)[:: 1 if is_own else -1]
        held = f"{pid}:{own} {machine.pids['other']}:{other}"
        machine.set_gpus(computing={0: held}, memory_used={0: own + other}, load={0: 90})

    finding = warning_for(machine, job, grow)
    assert finding["id"] == ("job-gpu-leak" if is_own else "gpu-busy")
    assert ("julia" in finding["title"]) == (not is_own)
