"""`check --capture` saves a machine without its private data, and `--replay` gives the same report."""

import getpass
import json
import os
import re
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.amd_files import make_pipe
from support.captures import essence, replay, run_replay, unpack, words_in
from support.harness import CAPTURES, INPUTS, ROOT, gpuwhy, ids, quoted, verdict
from support.jobs import read_until, running
from support.machine import NOBODY, UPTIME_S

SCENARIOS = sorted(path.stem for path in (ROOT / "tests/scenarios").glob("*.ini"))
TOKEN = "hf_" + "Zq8" * 9
CONTAINER = "5e" * 32
PRIVATE = f"""
[process private]
user = grace
monitors = yes
command = /home/grace/moonshot/bin/python moonshot/train.py --token {TOKEN} --run=tuesday -p hunter2
    --master 10.20.30.40:29500 --config=/srv/moonshot/a.yaml --epochs 3
environ = DB_PASS=swordfish USER=grace RANK=0 TORCHELASTIC_RUN_ID=tuesday MASTER_ADDR=kestrel
cgroup = /moonshot.slice/docker-{CONTAINER}.scope
maps = /home/grace/moonshot/weights.bin

[process diary]
command = diary /home/ada/moonshot.txt

[files]
/proc/sys/kernel/hostname = kestrel.lab.example.edu
/proc/self/cgroup = 0::/user.slice/moonshot.scope
/sys/fs/cgroup/user.slice/moonshot.scope/memory.max = 34359738368
/srv/moonshot/bin/python =
/srv/moonshot/lib/python3/dist-packages/torch/version.py = __version__ = '2.9.0'
    cuda = '12.8'
"""
PRIVATE_LOG = [
    "usb 1-2: SerialNumber: SN99887766",
    "wlan0: associated with HomeNet",
    "[UFW BLOCK] IN=eth0 SRC=10.20.30.40",
    "Kernel command line: nvidia-drm.modeset=1 rd.lvm.lv=moonshot/root",
    'audit: type=1309 audit(1.0:2): argc=2 a0="nvidia-docker" a1="moonshot"',
    "NVRM: GPU Board Serial Number: 1652922012345",
    "nvidia 0000:11:00.0: asked by grace on kestrel from 10.20.30.40, aa:bb:cc:dd:ee:0f, opensesame",
]
PRIVATE_WORDS = [
    "ada", "grace", "kestrel", "example.edu", "moonshot", "tuesday", "diary", TOKEN, "hunter2",
    "swordfish", "opensesame", "10.20.30.40", "aa:bb:cc:dd:ee:0f", "HomeNet", "SN99887766",
    "1652922012345", CONTAINER, CONTAINER[:12], "5e6f7a8b9c0d",
    "e3a1b2c4d5f60718", str(0xE3A1B2C4D5F60718), "1111111111111111", str(0x1111111111111111),
]  # fmt: skip
PRIVATE_ENV = {
    "PATH": "/env/bin:/srv/moonshot/bin",
    "USER": "ada",
    "MY_TOKEN": "opensesame",
}


@pytest.fixture
def path():
    """Any user can create it."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o777)
        yield Path(directory) / "machine.tar.gz"


def add_to_log(machine, messages):
    log = machine.path("/dev/kmsg")
    mode = log.stat().st_mode
    log.chmod(0o600)
    with log.open("a") as file:
        file.writelines(f"4,0,{UPTIME_S - 60}000000,-;{message}\n" for message in messages)
    log.chmod(mode)


def capture_and_replay(machine, path, *args, **options):
    """Returns the replay's report, which must be that of the machine."""
    live = machine.check("--capture", path, *args, **options)
    replayed = replay(path)
    assert essence(replayed) == essence(live)
    return replayed


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_scenario_replays_and_holds_nothing_private(simulate, path, scenario):
    machine = simulate(scenario, PRIVATE)
    add_to_log(machine, PRIVATE_LOG)
    report = capture_and_replay(machine, path, env=PRIVATE_ENV)
    assert report["gpus"] or report["findings"] or scenario == "second-machine"
    assert words_in(path, [*PRIVATE_WORDS, machine.root.name]) == {}


def test_a_command_keeps_only_its_shape(simulate, path):
    machine = simulate("ghost", PRIVATE)
    holders = capture_and_replay(machine, path)["gpus"][1]["holders"]
    (holder,) = [row for row in holders if row["pid"] == machine.pids["private"]]
    assert holder["command"].startswith("python train.py --token TOKEN --run=VALUE -p VALUE")
    assert holder["command"].endswith("--config=VALUE --epochs 3")
    assert holder["user"] == "user1001"
    assert re.fullmatch("[0-9a-f]{12}", holder["container"])


@pytest.mark.parametrize(
    "command",
    ["/mnt/c/Users/Augusta Lovelace/bin/python\0a.py\0", "/env/python /srv/a.py\0\0\0"],
    ids=["a path with a space", "a title"],
)
def test_a_programs_directory_is_left_out(simulate, path, command):
    machine = simulate("four-2080ti", "[process job]\nholds = 0:900")
    machine.write(f"/proc/{machine.pids['job']}/cmdline", command)
    (holder,) = capture_and_replay(machine, path)["gpus"][0]["holders"]
    assert holder["command"].split()[:2] == ["python", "a.py"]


def test_a_uuid_is_the_same_everywhere_but_differs_between_captures(simulate, path):
    uuid = "GPU-00000001-0000-4000-8000-5e6f7a8b9c0d"
    saved = f"[files]\n/var/lib/gpuwhy/wrong-results = {uuid} in a burn, on Monday"
    machine = simulate("gpu-lost", saved)
    env = {"CUDA_VISIBLE_DEVICES": uuid[:12]}
    masked = capture_and_replay(machine, path, env=env)["gpus"][1]["uuid"]
    files = unpack(path)
    assert files["1/environment"].decode() == f"CUDA_VISIBLE_DEVICES={masked[:12]}\n"
    assert files["1/root/var/lib/gpuwhy/wrong-results"].decode().startswith(masked)
    path.unlink()
    assert capture_and_replay(machine, path, env=env)["gpus"][1]["uuid"] not in (masked, uuid)


@pytest.mark.parametrize(
    ("changes", "finding"),
    [
        ("[machine]\nnvmlInit_v2 = sleep 4", "driver-slow"),
        ("[machine]\nnvmlInit_v2 = exit", "driver-crashed"),
        ("[machine]\nlibrary = none", "driver-not-loaded"),
        ("[gpu 1]\nvanished = yes\ncalls = error 15", "gpu-off-bus"),
        ("[gpus]\necc_uncorrected = 2", "gpu-memory-fault"),
        (
            "[files]\n/proc/meminfo = MemTotal: 9000000 kB\n MemAvailable: 9 kB",
            "host-oom",
        ),
    ],
)
def test_faults_replay(simulate, path, changes, finding):
    report = capture_and_replay(simulate("four-2080ti", changes), path, "--timeout", "30")
    assert finding in ids(report["findings"])


@pytest.mark.parametrize(
    ("changes", "env"),
    [
        ("[gpu 1]\nthrottle_bits = 0x800000000\ntemperature = 101\nras = 2 5", {}),
        ("[gpu 1]\nasleep = yes", {}),
        ("[machine]\nordinary_user = yes\nrender_group = no\nrocm = yes", {}),
        ("[process job]\nholds = 1:9000", {"ROCR_VISIBLE_DEVICES": "GPU-e3a1b2c4"}),
    ],
    ids=["hot", "asleep", "no render group", "chosen by id"],
)
def test_a_radeon_replays(simulate, path, changes, env):
    machine = simulate("radeon", changes)
    masked_id = capture_and_replay(machine, path, env=env)["gpus"][1]["uuid"].removeprefix("GPU-")
    files = unpack(path)
    assert f"unique_id {int(masked_id, 16)}\n".encode() in b"".join(files.values())
    metrics = f"/sys/bus/pci/devices/{machine.gpus[1]['pci']}/gpu_metrics"
    if "asleep" in changes:
        assert f"1/root{metrics}" not in files
    else:
        assert files[f"1/root{metrics}"] == machine.path(metrics).read_bytes()


def test_a_sensor_that_blocks_does_so_again(simulate, path):
    machine = simulate("radeon")
    sensor = f"/sys/bus/pci/devices/{machine.gpus[1]['pci']}/gpu_busy_percent"
    make_pipe(machine, sensor)
    assert verdict(capture_and_replay(machine, path)) == ["driver-hung"]
    assert unpack(path)[f"1/root{sensor}.status"].startswith(b"end blocked")


def test_secure_boot_replays(simulate, path):
    modules = "/lib/modules/6.8.0-45-generic/modules.dep = updates/dkms/nvidia.ko:"
    unloaded = f"[machine]\nmodule = none\nnvmlInit_v2 = error 9\n[files]\n{modules}"
    machine = simulate("four-2080ti", unloaded)
    machine.write("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c", b"\6\0\0\0\1")  # fmt: skip
    (finding,) = capture_and_replay(machine, path)["findings"]
    assert finding["suspects"][0]["id"] == "secure-boot"


@pytest.mark.parametrize("has_torch", [True, False])
@pytest.mark.parametrize(
    "prefix", ["/mnt/c/Users/Augusta Lovelace/my moonshot", "/opt/conda/envs/moonshot"]
)
def test_an_environments_directory_is_masked_whole(simulate, path, prefix, has_torch):
    machine = simulate("four-2080ti")
    machine.write(f"{prefix}/bin/python", "")
    if has_torch:
        machine.write(f"{prefix}/lib/python3/dist-packages/torch/version.py", "__version__ = '2.9.0'\ncuda = '12.8'\n")  # fmt: skip
    capture_and_replay(machine, path, env={"PATH": f"{prefix}/bin", "TMPDIR": prefix})
    assert words_in(path, ["Augusta", "Lovelace", "moonshot"]) == {}


def test_a_directory_that_blocks_is_masked(simulate, path):
    machine = simulate("four-2080ti", "[files]\n/env/bin/python =")
    os.mkfifo(machine.path("/srv/moonshot/torch/version.py"))
    machine.check("--capture", path, "--timeout", "2", env={"PYTHONPATH": "/srv/moonshot"})
    assert "host-storage-stall" in verdict(replay(path))
    assert words_in(path, ["moonshot"]) == {}


def test_the_supply_is_saved_and_can_be_changed(simulate, path):
    report = capture_and_replay(simulate("four-2080ti"), path, "--psu-watts", "850")
    assert "host-power-budget" in verdict(report)
    assert "host-power-budget" not in verdict(replay(path, "--psu-watts", "3000"))


def test_a_lease_replays_after_its_job_has_ended(simulate_recorded, path):
    machine = simulate_recorded("four-2080ti")
    with running(
        machine, "-n", "1", "sh", "-c", "echo started; exec cat", stdin=subprocess.PIPE
    ) as relay:
        read_until(relay.stdout, "started")
        machine.check("--capture", path)
    assert relay.pid in [gpu["leased_by"] for gpu in replay(path)["gpus"]]


@pytest.mark.parametrize(
    "log",
    [*sorted(CAPTURES.glob("*dmesg*")), INPUTS / "kernel-blocked-task.log"],
    ids=lambda p: p.name,
)
def test_a_kernel_log_gives_the_same_findings(simulate, path, log):
    machine = simulate("four-2080ti")
    lines = [re.sub(r"^(?:.*kernel: )?(?:\[.*?\] )?", "", s) for s in log.read_text().splitlines()]
    add_to_log(machine, [*filter(None, lines), "NVRM: Xid (PCI:0000:11:00): 48, pid=290, name=x"])
    assert "Xid" in "".join(map(quoted, capture_and_replay(machine, path)["findings"]))


def test_the_serial_number_in_a_bridge_is_masked(simulate, path):
    machine = simulate("ghost")
    config = bytes(256) + b"\3\0\xc1\x10WXYZwxyz" + b"\x0d\0\1\0\0\0\x1d\0"
    machine.write("/sys/bus/pci/devices/0000:10:01.0/config", config)
    assert capture_and_replay(machine, path)["gpus"][0]["readings"]["behind_acs"] == 1
    assert words_in(path, ["WXYZ"]) == {}


def test_this_machine(path):
    env = os.environ | {"DB_PASSWORD": "swordfish", "GPUWHY_DIR": str(path.parent)}
    live = json.loads(gpuwhy("check", "--format", "json", "--capture", path, env=env).stdout)
    replayed = replay(path)
    assert [gpu["pci"] for gpu in replayed["gpus"]] == [gpu["pci"] for gpu in live["gpus"]]
    assert essence(replayed)["host"] == essence(live)["host"]
    assert replayed["host"]["ram_available"] > 0
    assert set(verdict(replayed)) <= set(verdict(live))  # it lacks an earlier crash
    names = {socket.gethostname(), getpass.getuser(), "swordfish", str(path.parent)}
    common = {"root", "user", "admin", "ubuntu", "debian", "localhost"}
    assert words_in(path, [name for name in names - common if len(name) > 5]) == {}


def test_the_user_is_told_what_was_saved_and_how_to_look(simulate, path):
    machine = simulate("ghost")
    done = machine.run("check", "--capture", path)
    assert done.returncode == 1
    assert "FAULT" in done.stdout
    assert f"saved {path}" in done.stderr
    assert path.stat().st_mode & 0o777 == 0o600
    subprocess.run(done.stderr.rpartition(": ")[2], shell=True, cwd=path.parent, check=True)
    top = path.parent / "gpuwhy-capture"
    assert (top / "1/root/sys/module/nvidia/version").read_text() == "580.65.06"

    (top / "1/library/thread-1/nvmlDeviceGetTemperature-h1-0").write_text("0\n77\n")
    subprocess.run(["tar", "-czf", "edited.tar.gz", top.name], cwd=path.parent, check=True)
    assert replay(path.parent / "edited.tar.gz")["gpus"][0]["readings"]["temperature"] == 77
    assert "do not run its commands here" in run_replay(path).stderr


def test_no_file_is_replaced_and_no_link_is_followed(simulate, path):
    machine = simulate("ghost")
    target = path.parent / "target"
    path.symlink_to(target)
    for name, problem in [(path, "exists already"), (target / "x", "No such file")]:
        done = machine.run("check", "--capture", name)
        assert (done.returncode, done.stdout) == (2, "")
        assert problem in done.stderr
    assert not target.exists()


@pytest.mark.skipif(os.getuid() != 0, reason="needs root")
def test_under_sudo_the_file_is_made_with_the_users_rights(path):
    env = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY), "ASAN_OPTIONS": "detect_leaks=0"}
    gpuwhy("check", "--capture", path, env=env)
    assert (path.stat().st_uid, path.stat().st_gid) == (NOBODY, NOBODY)
    path.unlink()
    path.parent.chmod(0o755)
    assert "Permission denied" in gpuwhy("check", "--capture", path, env=env).stderr


@pytest.mark.parametrize(
    "args", ["--deep --capture x", "--capture x --replay y", "--replay y --python z"]
)
def test_flags_that_do_not_go_together(args, tmp_path):
    done = gpuwhy("check", *args.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout, os.listdir(tmp_path)) == (2, "", [])
    assert "--replay" in done.stderr
