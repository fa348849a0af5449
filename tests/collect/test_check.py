"""`gpuwhy check` on simulated machines."""

import os

import pytest
from support.harness import alarms, commands, ids, quoted, verdict, xid
from support.recorded_machine import journal_record

TORCH = "/env/lib/python3.12/site-packages/torch"
PACKAGES = "/env/lib/python3.12/site-packages"
NO_TORCH = f"[files]\n{TORCH}/version.py =\n"


def states(report):
    return [gpu["state"] for gpu in report["gpus"]]


def unchecked(report):
    return {gap["what"]: gap["how"] for gap in report["not_checked"]}


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("eight-healthy", ["busy", "busy", "free", "free", "busy", "busy", "free", "free"]),
        ("geforce-desktop", ["free"]),
        ("four-2080ti", ["free"] * 4),
        ("container", ["busy"]),
        ("wsl", ["busy"]),
    ],
)
def test_a_healthy_machine_gives_no_warning(simulate, scenario, expected):
    machine = simulate(scenario)
    for report in (machine.check(), machine.who()):
        assert (verdict(report), states(report)) == ([], expected)
    bare = machine.run()
    assert bare.returncode == 0
    assert len(bare.stdout.splitlines()) <= 24


def test_readings_are_values_or_absent(simulate):
    readings = simulate("eight-healthy").check()["gpus"][0]["readings"]
    expected = {"memory_used": 61000, "power": 640, "temperature": 66, "capability": 90, "nvlinks_up": 18}  # fmt: skip
    assert {name: readings[name] for name in expected} == expected
    readings = simulate("geforce-desktop").check()["gpus"][0]["readings"]
    assert (readings["fan"], readings["ecc_uncorrected"], readings["needs_reset"]) == (None,) * 3


def test_no_gpu(simulate):
    report = simulate("four-2080ti", "[machine]\ngpus = 0\nlibrary = none\nmodule = none").check()
    assert (report["findings"], report["gpus"]) == ([], [])
    assert "no NVIDIA or AMD GPU" in report["summary"]
    assert report["host"]["ram_total"] == 128 * 1024


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("temperature = 90", "gpu-overheat"),
        ("clock_reasons = 128", "gpu-power-fault"),
        ("ecc_uncorrected = 2", "gpu-memory-fault"),
        ("repair_pending = 1", "gpu-memory-fault"),
        ("field_230 = 1", "gpu-firmware-hang"),
        ("nvlinks_up = 16", "gpu-nvlink-fault"),
        ("link_replays = 9000", "gpu-pcie-errors"),
        ("bridge_errors = 9000", "gpu-pcie-errors"),
        ("link_width = 1", "gpu-link-degraded"),
        ("xid = 119", "gpu-firmware-hang"),
        ("calls = error 8", "gpu-power-fault"),
        ("unlisted = yes", "gpu-init-failed"),
        ("bound_to = nouveau", "driver-not-loaded"),
    ],
)
def test_one_gpu_in_trouble(simulate, change, expected):
    (finding,) = alarms(simulate("eight-healthy", f"[gpu 7]\n{change}").check())
    assert (finding["id"], [gpu["pci"] for gpu in finding["gpus"]]) == (expected, ["0000:81:00.0"])


def test_a_gpu_kept_for_a_guest_and_an_iommu_are_only_notes(simulate):
    report = simulate("four-2080ti", "[gpus]\niommu = DMA-FQ\n[gpu 3]\nbound_to = vfio-pci").check()
    assert (verdict(report), ids(report["findings"])) == (
        [],
        ["driver-not-loaded", "job-p2p-blocked"],
    )
    assert "ACS" in simulate("four-2080ti", "[gpus]\nacs = yes").check()["findings"][0]["title"]


def test_a_lost_gpu_hides_no_other(simulate):
    report = simulate("gpu-lost").check()
    (finding,) = report["findings"]
    assert (finding["id"], finding["severity"]) == ("gpu-off-bus", "fault")
    assert [gpu["index"] for gpu in finding["gpus"]] == [1]
    assert "2 h ago" in [item["time"] for item in finding["evidence"]]
    assert states(report) == ["free", "sick", "free"]
    assert "heat" not in str(report["ruled_out"])


def test_story_2_the_ghost_the_blocked_task_and_the_usable_gpu(simulate):
    report = simulate("cuda-hangs").check()
    finding = report["findings"][0]
    assert verdict(report) == ["driver-hung", "gpu-ghost"]
    assert "os_acquire_semaphore" in quoted(finding)
    assert "GPU 1 still responds, with 10.0 GiB free." in [step["do"] for step in finding["next"]]
    assert states(report) == ["sick", "busy"]


@pytest.mark.parametrize(("limit_w", "supply_w", "margin"), [(450, 850, "13% over, and an ATX 3.0"), (575, 1000, "14% over"), (450, 900, "7% over, and any ATX")])  # fmt: skip
def test_a_supply_of_the_makers_own_size_gets_no_warning_and_its_margin_is_told(simulate, limit_w, supply_w, margin):  # fmt: skip
    cpu = "/sys/class/powercap/intel-rapl:0"
    machine = simulate("four-2080ti", f"[machine]\ngpus = 1\n[gpus]\npower_limit = {limit_w}")
    machine.write(f"{cpu}/name", "package-0")
    machine.write(f"{cpu}/constraint_0_power_limit_uw", "253000000")
    report = machine.check(f"--psu-watts={supply_w}")
    assert not report["findings"] and margin in str(report["ruled_out"])


def test_story_3_the_power_budget(simulate):
    machine = simulate("four-2080ti")
    (finding,) = machine.check("--psu-watts", "1300")["findings"]
    assert (finding["id"], commands(finding)) == ("host-power-budget", ["sudo nvidia-smi -pl 205"])
    assert machine.check("--psu-watts=1600")["findings"] == []
    assert "even at their lowest" in machine.check("--psu-watts=600")["findings"][0]["title"]
    assert simulate("four-2080ti", "[gpus]\npower_limit = 205").check("--psu-watts=1300")["findings"] == []  # fmt: skip


def test_the_supply_is_not_ruled_out_by_only_some_of_the_gpus(simulate):
    machine = simulate("container")
    report = machine.check("--psu-watts=2000")
    assert "power supply" not in str(report["ruled_out"]) and "the power budget" in unchecked(
        report
    )
    assert verdict(machine.check("--psu-watts=600")) == ["host-power-budget"]


def test_different_gpus_get_their_own_limits_within_their_own_range(simulate):
    report = simulate("mixed-gpus", "[gpu 0]\npower_limit_min = 170").check("--psu-watts=700")
    assert commands(report["findings"][0]) == ["sudo nvidia-smi -i 0 -pl 170; sudo nvidia-smi -i 1 -pl 190"]  # fmt: skip


def test_the_config_file(simulate):
    machine = simulate("four-2080ti", "[files]\n/home/ada/.config/gpuwhy/config =\n psu-watts = 1300\n colour = red")  # fmt: skip
    assert verdict(machine.check()) == ["host-power-budget"]
    assert verdict(machine.check("--psu-watts", "2000")) == []
    assert "config:2: ignoring the unknown setting 'colour'" in machine.run("who").stderr

    machine.write("/etc/gpuwhy/config", "# ours\ntimeout = soon\n")
    done = machine.run()
    assert (done.returncode, done.stdout) == (2, "")
    assert "/etc/gpuwhy/config:2: timeout must be a number" in done.stderr


def test_story_5_the_four_numberings(simulate):
    machine = simulate("mixed-gpus")
    report = machine.check()
    assert verdict(report) == ["gpu-order-mismatch"]
    numbers = [(g["index"], g["cuda_index"], g["readings"]["minor"], g["pci"]) for g in report["gpus"]]  # fmt: skip
    assert numbers == [(0, 1, 1, "0000:11:00.0"), (1, 0, 0, "0000:21:00.0")]
    assert verdict(machine.check(env={"CUDA_DEVICE_ORDER": "PCI_BUS_ID"})) == []


@pytest.mark.parametrize(
    ("value", "numbers", "is_valid"),
    [
        ("2,1", [None, 1, 0, None], True),
        ("GPU-00000003", [None, None, None, 0], True),
        ("1gpu", [None, 0, None, None], True),
        ("", [None] * 4, True),
        ("0,7,1", [0, None, None, None], False),
        ("0,0", [None] * 4, False),
        ("0,GPU-00000003", [0, None, None, None], False),
        ("GPU-0000", [None] * 4, False),
    ],
)
def test_cuda_visible_devices(simulate, value, numbers, is_valid):
    report = simulate("four-2080ti").check(env={"CUDA_VISIBLE_DEVICES": value})
    assert [gpu["cuda_index"] for gpu in report["gpus"]] == numbers
    assert verdict(report) == ([] if is_valid else ["job-bad-ordinal"])


CU128 = f"[files]\n{TORCH}/version.py = cuda = '12.8'\n"
ARCHITECTURES = f"{TORCH}/include/ATen/cuda/CUDAConfig.h = -gencode;arch=compute_90,code="
TENSORFLOW = f"{NO_TORCH}{PACKAGES}/tensorflow/python/platform/build_info.py = "


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ("", ["build-arch-unsupported"]),
        (CU128, []),
        (CU128 + ARCHITECTURES + "sm_90", ["build-arch-unsupported"]),
        (CU128 + ARCHITECTURES + "compute_90", []),
        (CU128.replace("12.8", "13.0") + "[machine]\ndriver = 570.26", ["driver-too-old"]),
        (CU128.replace("'12.8'", "None"), ["build-cpu-only"]),
        (TENSORFLOW + "('cuda_version', '12.5.1'), ['sm_80']", ["build-arch-unsupported"]),
        (f"{NO_TORCH}{PACKAGES}/jax_cuda12_plugin-0.6.0.dist-info/METADATA =", []),
        (f"{NO_TORCH}{PACKAGES}/jax_cuda13_plugin-0.8.0.dist-info/METADATA =\n[machine]\ndriver = 570.26", ["driver-too-old"]),
    ],
)  # fmt: skip
def test_story_7_the_build_against_driver_and_gpu(simulate, changes, expected):
    assert verdict(simulate("wrong-build", changes).check()) == expected


@pytest.mark.parametrize(
    ("by_pip", "by_the_system"),
    [
        ("local/lib64/python3.12/site-packages", "lib64/python3.12/site-packages"),
        ("local/lib/python3.12/site-packages", "lib/python3.12/site-packages"),
        ("local/lib/python3.12/dist-packages", "lib/python3/dist-packages"),
    ],
)
def test_what_pip_installed_comes_before_the_systems_package(simulate, by_pip, by_the_system):
    machine = simulate("four-2080ti", "[files]\n/usr/bin/python3.12 =")
    machine.path("/usr/bin/python3").symlink_to("python3.12")
    machine.write(f"/usr/{by_pip}/torch/version.py", "__version__ = '2.8.0'\ncuda = '12.8'\n")
    machine.write(f"/usr/{by_the_system}/torch/version.py", "__version__ = '2.4.0'\ncuda = None\n")
    report = machine.check(env={"PATH": "/usr/bin"})
    assert not [name for name in ids(report["findings"]) if name.startswith("build-")]
    assert "your framework's build" not in unchecked(report)


@pytest.mark.parametrize(("visible", "expected"), [("0", []), ("0,1", ["build-arch-unsupported"])])
def test_the_build_need_not_suit_a_gpu_that_jobs_cannot_see(simulate, visible, expected):
    old = "[machine]\ngpus = 2\n[gpu 1]\nname = NVIDIA GeForce GT 710\ncapability = 3.5\n"
    report = simulate("wrong-build", old + CU128).check(env={"CUDA_VISIBLE_DEVICES": visible})
    assert verdict(report) == expected


def test_another_python_can_be_named(simulate):
    machine = simulate("wrong-build")
    elsewhere = {"PATH": "/usr/bin"}
    assert "your framework's build" in unchecked(machine.check(env=elsewhere))
    for path in ("/env", "/env/bin/python"):
        assert verdict(machine.check("--python", path, env=elsewhere)) == ["build-arch-unsupported"]
    assert "no Python at /nowhere" in str(machine.check("--python", "/nowhere")["not_checked"])


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("/cuda/lib/libnvJitLink.so.12.1.105", ["build-library-conflict"]),
        ("/cuda/lib/libnvJitLink.so.12.9.41", []),
        ("/cuda/lib/stubs/libcuda.so.1", ["build-library-conflict"]),
    ],
)
def test_libraries_on_the_library_path(simulate, file, expected):
    changes = f"{CU128}{PACKAGES}/nvidia_nvjitlink_cu12-12.8.93.dist-info/METADATA =\n{file} ="
    report = simulate("wrong-build", changes).check(env={"LD_LIBRARY_PATH": os.path.dirname(file)})
    assert verdict(report) == expected


@pytest.mark.parametrize(
    ("age_s", "message", "severity", "words"),
    [
        (60, xid(31, pci="0000:11:00"), "note", "60 s ago"),
        (60, xid(48, pci="0000:11:00"), "fault", "60 s ago"),
        (20000, xid(48, pci="0000:11:00"), "warning", "6 h ago"),
        (500000, xid(48, pci="0000:11:00"), "warning", "6 days ago"),
        (500000, xid(63, pci="0000:11:00"), "note", "6 days ago"),
        (72000, "nfs: server files not responding, still trying", "note", "20 h ago"),
        (60, "Out of memory: Killed process 9 (python) total-vm:1kB", "warning", "python"),
        (9000, "Out of memory: Killed process 9 (python) total-vm:1kB", "note", "python"),
        (
            60,
            "Memory cgroup out of memory: Killed process 9 (python) total-vm:1kB",
            "note",
            "limit",
        ),
        (9000, "NVRM: API mismatch: the client has the version 550.120, but", "note", "versions"),
    ],
)
def test_old_events_count_by_their_age(simulate, age_s, message, severity, words):
    (finding,) = simulate("four-2080ti", f"[machine]\nlog = {age_s} s ago: {message}").check()["findings"]  # fmt: skip
    assert finding["severity"] == severity
    assert words in finding["title"]


def test_what_user_space_wrote_to_the_kernel_log_is_not_believed(simulate):
    machine = simulate("four-2080ti")
    machine.write("/dev/kmsg", f"6,0,0,-;hello\n12,1,863999000000,-;{xid(79)}\n")
    assert machine.check()["findings"] == []


def test_without_root_the_journal_is_tried_and_then_the_gap_is_named(simulate):
    machine = simulate("four-2080ti", "[machine]\nordinary_user = yes")
    assert "sudo" in unchecked(machine.check())["the kernel log"]

    fault = journal_record("0", 0, 863990, f"kernel: {xid(48, pci='0000:11:00')}")
    forged = journal_record("0", 0, 863991, f"systemd-shutdown[1]: {xid(79, pci='0000:21:00')}")
    machine.write("/sim/journal", fault + forged)
    machine.write("/usr/bin/journalctl", '#!/bin/sh\nexec /bin/cat "$GPUWHY_ROOT/sim/journal"\n')
    machine.path("/usr/bin/journalctl").chmod(0o755)
    assert verdict(machine.check()) == ["gpu-memory-fault"]

    machine.write("/usr/bin/journalctl", "#!/bin/sh\nexec /bin/sleep 600\n")
    report = machine.check("--timeout", "5")
    assert (states(report), "the end of the kernel log" in unchecked(report)) == (
        ["free"] * 4,
        True,
    )


UNLOADED = "[gpus]\nbound_to = none\n[machine]\nmodule = none\nnvmlInit_v2 = error 9\n"
MODULES = "[files]\n/lib/modules/6.8.0-45-generic/modules.dep = "


@pytest.mark.parametrize(
    ("changes", "suspect"),
    [
        (UNLOADED + MODULES + "kernel/fs/xfs.ko:", "kernel-upgrade"),
        (UNLOADED + "library = none\n" + MODULES + "kernel/fs/xfs.ko:", "driver-install"),
        (UNLOADED + MODULES + "updates/dkms/nvidia.ko:", "secure-boot"),
        ("[machine]\nlibrary = none", "driver-install"),
        ("[machine]\nnvmlInit_v2 = error 4", "driver-install"),
    ],
)
def test_why_the_driver_is_not_there(simulate, changes, suspect):
    machine = simulate("four-2080ti", changes)
    machine.write("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c", b"\6\0\0\0\1")  # fmt: skip
    report = machine.check()
    (finding,) = report["findings"]
    assert (finding["id"], finding["suspects"][0]["id"]) == ("driver-not-loaded", suspect)
    assert len(report["gpus"]) == 4


def test_a_version_mismatch_names_both_versions(simulate):
    (finding,) = simulate("version-mismatch").check()["findings"]
    assert finding["id"] == "driver-version-mismatch"
    assert "(550.120) and its libraries (550.144.03)" in finding["title"]


def test_a_container_that_was_given_no_gpu(simulate):
    assert verdict(simulate("container", "[machine]\nlibrary = none").check()) == [
        "container-no-gpu"
    ]


CGROUP = "/sys/fs/cgroup/user.slice"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("/proc/meminfo =\n MemTotal: 9000000 kB\n MemAvailable: 90000 kB", ["host-oom"]),
        ("/proc/pressure/memory = full avg10=50.00 avg60=31.00 avg300=9.00", ["host-swap-thrash"]),
        ("/proc/pressure/memory = full avg10=50.00 avg60=2.00 avg300=1.00", []),
        (f"{CGROUP}/memory.max = 8000000000\n{CGROUP}/memory.stat = anon 7900000000", ["host-oom"]),
        (f"{CGROUP}/memory.max = 8000000000\n{CGROUP}/memory.stat =\n anon 9000\n file 7900000000", []),
        ("/sys/class/hwmon/hwmon1/name = k10temp\n/sys/class/hwmon/hwmon1/temp1_input = 104000", ["host-overheat"]),
        ("/sys/class/hwmon/hwmon1/name = k10temp\n/sys/class/hwmon/hwmon1/temp1_input = 95000", []),
        ("/proc/vmstat = oom_kill 3", []),
    ],
)  # fmt: skip
def test_the_host(simulate, files, expected):
    assert verdict(simulate("four-2080ti", "[files]\n" + files).check()) == expected


def test_gpus_that_a_scheduler_withholds_are_no_fault(simulate):
    changes = "[machine]\ncontainer = no\n[files]\n/proc/self/cgroup = 0::/pbs_jobs.service/jobid/7"
    assert (
        verdict(simulate("container", changes + "\n[process ours]\nholds = 2:41000").check()) == []
    )
