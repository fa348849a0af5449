#!/usr/bin/env python3
"""What the recorder costs. Usage: record.py BUILD [gpu]

Without `gpu`: what it writes for eight busy simulated GPUs, and how long `explain` takes on a full
box. With it: its CPU and memory beside `nvidia-smi dmon` under real training, and the slowdown.
"""

from __future__ import annotations

import importlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from training import Training, mean_with_interval

WATCH_S = 40
PAIRS = 14
WINDOW_S = 2.0
SETTLE_S = 1.3
BUSY = "[gpus]\nload = 98\npower = 600\npower_noise = 150\n[process job]\nholds = " + " ".join(
    f"{gpu}:9000" for gpu in range(8)
)


def process_tree(pid: int) -> list[Path]:
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout
    return [Path(f"/proc/{entry}") for entry in [pid, *children.split()]]


def figure(path: Path, key: str) -> int:
    lines = path.read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(key))


def cpu_s(pid: int) -> float:
    """Of every thread of it and its living helpers, and of the helpers that have ended."""
    living_ns = sum(
        int(path.read_text().split()[0])
        for entry in process_tree(pid)
        for path in entry.glob("task/*/schedstat")
    )
    ended_ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[1].split()[13:15]
    return living_ns / 1e9 + sum(map(int, ended_ticks)) / 100


def start_recorder(build: Path, directory: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen([build / "gpuwhy", "record", "--quiet", "--dir", directory])


def compare_with_dmon(build: Path, directory: str) -> None:
    peer = subprocess.Popen(["nvidia-smi", "dmon"], stdout=subprocess.DEVNULL)
    both = {"gpuwhy record": start_recorder(build, directory), "nvidia-smi dmon": peer}
    time.sleep(3)
    before = {name: cpu_s(process.pid) for name, process in both.items()}
    time.sleep(WATCH_S)
    shares = []
    for name, process in both.items():
        shares.append((cpu_s(process.pid) - before[name]) / WATCH_S)
        resident, private = (
            sum(figure(entry / "status", key) for entry in process_tree(process.pid)) / 1024
            for key in ("VmRSS", "RssAnon")
        )
        print(f"{name:16} {shares[-1]:.3%} of a core, {resident:.1f} MiB resident", end=", ")
        print(f"{private:.1f} MiB of it private")
    print(f"CPU ratio {shares[0] / shares[1]:.2f}")
    for process in both.values():
        process.terminate()
        process.wait()


def measure_slowdown(build: Path, directory: str, training: Training) -> None:
    def step_s(is_recorded: bool) -> float:
        recorder = start_recorder(build, directory) if is_recorded else None
        time.sleep(SETTLE_S if recorder else 0.2)
        taken_s = training.step_s(WINDOW_S)
        if recorder:
            recorder.terminate()
            recorder.wait()
        return taken_s

    slowdowns = []
    for pair in range(PAIRS):
        times = {is_recorded: step_s(is_recorded) for is_recorded in (pair % 2 == 0, pair % 2 == 1)}
        slowdowns.append(times[True] / times[False] - 1)
    print(f"training slowed by {mean_with_interval(slowdowns)}")


def median_s(*command: str | Path) -> float:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure_simulated(build: Path) -> None:
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    machine = importlib.import_module("support.recorded_machine").RecordedMachine(
        "eight-healthy", BUSY
    )
    try:
        with machine.recorder() as recorder:
            time.sleep(3)
            before = figure(Path(f"/proc/{recorder.pid}/io"), "write_bytes")
            time.sleep(120)
            written = figure(Path(f"/proc/{recorder.pid}/io"), "write_bytes") - before
        print(f"eight busy GPUs: {written * 720 / 1e9:.2f} GB written a day")

        fast = {"NO_ALERTS": "1"}
        machine.reboot(40)
        machine.fake_recording([*machine.load(range(8), 600), "pass 86400 0"], 512, fast)
        page = [
            "env",
            f"GPUWHY_ROOT={machine.root}",
            f"{build}/gpuwhy",
            "history",
            "--format",
            "html",
        ]
        ours, theirs = median_s(*page), median_s("cksum", *machine.box.iterdir())
        size_mb = len(subprocess.run(page, capture_output=True).stdout) / 1e6
        print(f"a day's page: {size_mb:.2f} MB in {ours:.3f} s, {ours / theirs:.2f} times cksum")

        for seconds in ["10500000 60"] + ["620 0"] * 200:
            machine.reboot(40)
            machine.fake_recording([*machine.load(range(8), 600), f"pass {seconds}"], 512, fast)
        machine.reboot(40)
        files = sorted(machine.box.iterdir())
        ours = median_s("env", f"GPUWHY_ROOT={machine.root}", build / "gpuwhy", "explain")
        theirs = median_s("cksum", *files)
        size_mib = sum(path.stat().st_size for path in files) / 2**20
        print(f"explain on {size_mib:.0f} MiB: {ours:.3f} s, {ours / theirs:.2f} times cksum")
    finally:
        machine.close()


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()
    if sys.argv[2:] != ["gpu"]:
        measure_simulated(build)
        return
    with Training() as training, tempfile.TemporaryDirectory(dir=".") as directory:
        compare_with_dmon(build, directory)
        measure_slowdown(build, directory, training)


if __name__ == "__main__":
    main()
