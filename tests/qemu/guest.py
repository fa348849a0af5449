"""A virtual machine with a real kernel, disk and pstore, simulated GPUs, and a plug to pull."""

import base64
import csv
import itertools
import json
import os
import re
import select
import shutil
import socket
import struct
import subprocess
import threading
import time
import warnings
from pathlib import Path
from typing import NamedTuple

from support.harness import BUILD, GPUWHY, ROOT
from support.machine import GPU

PARTS = ROOT / "build-guest"  # from `tools/setup.sh qemu`
STANDARD = PARTS / "standard"  # from tools/guest_kernel.sh
INIT = Path(__file__).with_name("init")
DISK_MODULES = ("crc32c_generic", "crct10dif_generic", "crc64_rocksoft_generic", "nvme", "ext4")
PATIENCE_S = 90
BOOT_PATIENCE_S = 40
cores = itertools.cycle(sorted(os.sched_getaffinity(0)))
BOOT_TRIES = 3
LONGEST_LINE = 4095
GPUS = 2
BUSY = {"load": 97, "power": 450, "power_noise": 20, "temperature": 68, "memory_used": 9000}
UPTIME_STEP_S = 0.01
HEARTBEAT_S = 0.05
BOOT_TIME, RUN_LVL = 2, 1


def gpus_state():
    state = [(-1, "count", GPUS), (-1, "version", "580.65.06")]
    for index in range(GPUS):
        own = {
            "pci": f"0000:{0x10 * index + 0x11:02x}:00.0", "minor": index,
            "uuid": f"GPU-{index:08x}-0000-4000-8000-5e6f7a8b9c0d", "capability_major": 9,
            "capability_minor": 0, "computing": "HOLDER:9000", "drawing": "",
        }  # fmt: skip
        state += [(index, key, value) for key, value in (GPU | BUSY | own).items()]
    return "".join(f"{gpu} {key} 0 {value}\n" for gpu, key, value in state)


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def with_dependencies(names):
    """The files of those modules of the standard kernel, in an order in which they can be loaded."""
    files = {path.stem.replace("-", "_"): path for path in (STANDARD / "modules").rglob("*.ko")}
    ordered = {}

    def add(name):
        if name in files and name not in ordered:
            needs = re.search(rb"\0depends=([\w,-]*)\0", files[name].read_bytes())[1].decode()
            for needed in needs.replace("-", "_").split(","):
                add(needed)
            ordered[name] = files[name]

    for name in names:
        assert name in files, f"no module {name}"
        add(name)
    return list(ordered.values())


def build_initramfs(directory, programs=(), modules=(), init=INIT):
    """With `modules` it is for the standard kernel, and loads them at each boot."""
    assert (PARTS / "vmlinuz").exists(), "run `make test-qemu`, which fetches the guest's kernel"
    root = directory / "root"
    files = {
        "init": init,
        "bin/busybox": PARTS / "busybox",
        "bin/gpuwhy": GPUWHY,
        "sim/libnvidia-ml.so.1": BUILD / "tests/libnvml-580.so",
        "sim/libcuda.so.1": BUILD / "tests/libcuda.so",
    }
    loaded = with_dependencies([*DISK_MODULES, *modules]) if modules else []
    files |= {f"modules/{number:02}-{path.name}": path for number, path in enumerate(loaded)}
    files |= {f"bin/{program.name}": program for program in programs}
    files |= {path[1:]: path for path in re.findall(r"(/\S+) \(0x", output_of("ldd", GPUWHY))}
    for name in ("dev", "etc", "proc", "root", "run", "sys", "tmp", "var"):
        (root / name).mkdir(parents=True)
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / name)
    for applet in set(output_of(PARTS / "busybox", "--list").split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")
    (root / "sim/state").write_text(gpus_state())
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")

    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    archive = directory / "initramfs"
    output_of("cpio", "-o", "--quiet", "-H", "newc", "-R", "0:0", "-O", archive, input=names, cwd=root)  # fmt: skip
    return archive


class Cut(NamedTuple):
    boot_id: str
    uptime_s: float  # the latest that it can have been
    error_s: float  # how much earlier it may really have been


def qemu_program():
    """It never outlives the tests. It gets one core, because an older QEMU has no memory barriers
    between a single emulated CPU and the devices' thread, and can then lose a disk request."""
    core = str(next(cores))
    return ["setpriv", "--pdeathsig", "KILL", "taskset", "-c", core, "qemu-system-x86_64"]


class Guest:
    patience_s, boot_patience_s = PATIENCE_S, BOOT_PATIENCE_S

    def __init__(
        self, directory, initramfs, disk_mib=1024, ram_mib=256, cache="writeback", devices=None
    ):
        """With `devices`, which are arguments for QEMU, it boots the standard kernel."""
        self.devices = devices
        self.ram_mib, self.cache = ram_mib, cache
        self.directory, self.initramfs = directory, initramfs
        self.qemu = None
        with (directory / "disk").open("wb") as disk:
            disk.truncate(disk_mib << 20)
        # With nothing left to initialise in the background, a quiet disk is quiet.
        mkfs = shutil.which("mkfs.ext4", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
        output_of(mkfs, "-q", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0", directory / "disk")  # fmt: skip

    def boot(self):
        assert not self.qemu, "it is still on"
        command = [
            *qemu_program(), "-accel", "tcg", "-m", str(self.ram_mib), "-nodefaults", "-no-reboot",
            "-display", "none", "-serial", "file:console", "-serial", "stdio",
            "-monitor", "unix:monitor,server,nowait",
            "-kernel", (PARTS if self.devices is None else STANDARD) / "vmlinuz", "-initrd", self.initramfs,
            # A stalled host would fail the kernel's check of its timer.
            "-append", "console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests",
            "-drive", f"file=disk,format=raw,if=none,id=disk,cache={self.cache}",
            "-device", "nvme,drive=disk,serial=gpuwhy",
            "-object", "memory-backend-file,id=erst,mem-path=erst,size=64K,share=on",
            "-device", "acpi-erst,memdev=erst", *(self.devices or []),
        ]  # fmt: skip
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        # Now and then an emulated boot hangs before it reaches its shell, and so before gpuwhy.
        for _ in range(BOOT_TRIES):
            self.switch_off()
            self.qemu = subprocess.Popen(command, cwd=self.directory, **pipes)
            if select.select([self.qemu.stdout], [], [], self.boot_patience_s)[0]:
                break
            warnings.warn(f"the guest did not boot\n{self.console()}", stacklevel=1)
        self.await_shell()

    def await_shell(self):
        self.answer()
        self.boot_id = self.run("cat /proc/sys/kernel/random/boot_id").replace("-", "")[:16]

    def switch_off(self):
        if self.qemu:
            with self.qemu:
                self.qemu.kill()
        self.qemu = None

    def close(self):
        self.switch_off()
        (self.directory / "disk").unlink()

    def console(self):
        return (self.directory / "console").read_text(errors="replace")

    def answer(self):
        text = b""
        while not (end := re.search(rb"@@ (\d+)\r?\n\Z", text)):
            is_ready = select.select([self.qemu.stdout], [], [], self.patience_s)[0]
            assert is_ready, f"the guest is silent after {text[-500:]}\n{self.console()}"
            if not (more := self.qemu.stdout.read(1 << 16)):
                raise BrokenPipeError(f"the guest has stopped\n{self.console()}")
            text += more
        return int(end[1]), text[: end.start()].decode()

    def send(self, line):
        assert len(line.encode()) <= LONGEST_LINE, "the guest's terminal would cut it"
        self.qemu.stdin.write(f"{line}\n".encode())

    def run(self, line, allowed=(0,)):
        self.send(line)
        status, text = self.answer()
        assert status in allowed, f"{line}: status {status}\n{text}"
        return text

    def run_last(self, line):
        """For a command that takes the machine down."""
        self.send(line)
        self.qemu.wait(PATIENCE_S)
        self.switch_off()

    def run_until_reset(self, line):
        """For a command after which the machine restarts, where QEMU has `-action reboot=reset`."""
        self.send(line)
        for _ in range(BOOT_TRIES):
            if select.select([self.qemu.stdout], [], [], self.boot_patience_s)[0]:
                break
            warnings.warn(f"the guest did not boot\n{self.console()}", stacklevel=1)
            self.tell_monitor("system_reset")
        self.await_shell()

    def tell_monitor(self, command):
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.connect(f"/proc/{self.qemu.pid}/cwd/monitor")  # a short path to it
            monitor.sendall(f"{command}\n".encode())
            said = b""
            while said.count(b"(qemu)") < 2 and (more := monitor.recv(4096)):
                said += more

    def wait_for(self, condition):
        deadline = time.monotonic() + self.patience_s
        while not (result := condition()):
            assert time.monotonic() < deadline, f"it never happened\n{self.recorder_log()}"
            time.sleep(0.2)
        return result

    def uptime_s(self):
        return float(self.run("read -r up _ </proc/uptime; echo $up"))

    def cut_power(self, after_s):
        """Kills QEMU from a timer, which the guest cannot influence.

        Meanwhile the guest is asked for its uptime, over and over. It reads its clock at some point
        between a question and the answer, and that clock runs with the host's, so each heartbeat
        bounds the uptime at the cut from both sides. The upper bound is the one that counts.
        """
        beats, cut_between = [], []

        def beat():
            asked_s = time.monotonic()
            beats.append((asked_s, self.uptime_s(), time.monotonic()))

        def cut():
            cut_between.append(time.monotonic())
            self.qemu.kill()
            cut_between.append(time.monotonic())

        beat()
        timer = threading.Timer(after_s, cut)
        timer.start()
        try:
            while True:
                time.sleep(HEARTBEAT_S)
                beat()
        except BrokenPipeError:
            assert cut_between, f"the guest stopped by itself\n{self.console()}"
        finally:
            timer.cancel()
            timer.join()
        self.switch_off()

        beats = beats[-20:]  # so that the clocks have no time to drift
        earliest_s = max(up_s + cut_between[0] - answered_s for _, up_s, answered_s in beats)
        latest_s = min(up_s + UPTIME_STEP_S + cut_between[1] - asked_s for asked_s, up_s, _ in beats)  # fmt: skip
        return Cut(self.boot_id, latest_s, latest_s - earliest_s)

    def shut_down(self):
        """As an init does: SIGTERM to all, a moment for them to go, then the disks."""
        self.run("kill -TERM -1; wait; while pidof gpuwhy; do sleep 0.1; done; sync; umount /var")
        self.run_last("reboot -f")

    def add_to_wtmp(self, kind, user):
        now_s, kernel = self.run("date +%s; uname -r").encode().split()
        record = struct.pack("<hxxi32s4s32s256s8xii36x", kind, 0, b"~", b"~~", user.encode(), kernel, int(now_s), 0)  # fmt: skip
        self.run(f"mkdir -p /var/log; echo {base64.b64encode(record).decode()} | base64 -d >>/var/log/wtmp")  # fmt: skip

    def start_recorder(self, args=""):
        self.recorder = int(self.run(f"gpuwhy record {args} >/tmp/record.log 2>&1 & echo $!"))

    def recorder_log(self):
        return self.run("cat /tmp/record.log")

    def gpuwhy(self, args, allowed=(0,)):
        return self.run(f"gpuwhy {args}", allowed)

    def explain(self):
        return json.loads(self.gpuwhy("explain --format json", allowed=(0, 1)))

    def history(self):
        return json.loads(self.gpuwhy("history --format json"))

    def power_until_s(self, boot_id):
        """The uptime up to which every GPU has its power samples on record, or 0."""
        self.gpuwhy(f"history --format csv --boot {boot_id} >/tmp/readings")
        last_of_each = 'NR == 1; $6 == "power_sample" { last[$5] = $0 } END { for (pci in last) print last[pci] }'  # fmt: skip
        rows = list(csv.DictReader(self.run(f"awk -F, '{last_of_each}' /tmp/readings").splitlines()))  # fmt: skip
        return min(float(row["uptime_s"]) for row in rows) if len(rows) == GPUS else 0

    def record_past(self, uptime_s):
        def reached():
            until_s = self.power_until_s(self.boot_id)
            return until_s > uptime_s and until_s

        return self.wait_for(reached)

    def wait_until_synced(self, uptime_s=0):
        """Returns a later uptime whose samples must survive a cut, however slow the host is.

        What can be read may still be only in the page cache. But the recorder syncs each batch
        before it writes the next, so it is enough to see a sample that was taken afterwards.
        """
        written_s = self.record_past(uptime_s)
        self.record_past(self.uptime_s() + UPTIME_STEP_S)
        return written_s
