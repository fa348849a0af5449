"""Eight things that happen to people, lived through as docs/guide.md tells them to."""

import re
import shlex
import signal

import pytest
from support.harness import ROOT, commands, ids, quoted, verdict, xid
from support.jobs import python, run
from support.recorded_machine import DAY_S, HOUR_S, wait_for

pytestmark = pytest.mark.clock_speed(4)

USER = "[machine]\nordinary_user = yes\n"
EVERYWHERE = "[process job]\nholds = 0:9000 1:9000 2:9000 3:9000\n"


def plain(text):
    """Without what differs from one run to the next."""
    return " ".join(re.sub(r"\d+(?:[,.]\d+)*", "0", text).split())


def assert_guide_shows(heading, *outputs):
    section = (ROOT / "docs/guide.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    said = plain(" ".join(done.stdout + done.stderr for done in outputs))
    lines = "".join(re.findall(r"(?s)```text\n(.*?)```", section)).splitlines()
    assert lines
    for line in lines:
        assert line.startswith("$") or plain(line).removesuffix("...") in said


def follow(machine, command, *more):
    """Types a command that gpuwhy suggested."""
    program, *args = shlex.split(command)
    assert program == "gpuwhy"
    return machine.ask(*args, *more)


def whys(report):
    return {item["what"]: item["why"] for item in report["ruled_out"]}


def suspects(report):
    return ids(report["findings"][0]["suspects"])


def test_1_two_jobs_share_gpus_and_the_killed_one_leaves_a_ghost(simulate_rescuable):
    machine = simulate_rescuable("overlap", USER)
    (overlap,) = machine.check()["findings"]
    assert (overlap["id"], len(overlap["evidence"])) == ("job-overlap", 1)
    assert "ipykernel_launcher" in follow(machine, commands(overlap)[0]).stdout
    assert "gpuwhy who" not in commands(machine.who()["findings"][0])
    third = run(machine, "-n", "2", "--", "echo", "started")
    assert (third.returncode, third.stdout) == (125, "")

    machine = simulate_rescuable("ghost", USER)
    who = machine.ask("who")
    (ghost,) = machine.who()["findings"]
    assert str(machine.pids["child"]) in ghost["title"]
    assert ids(ghost["suspects"]) == ["leftover-process"]
    rescue = machine.ask("rescue", "--yes")
    assert (rescue.returncode, machine.ended()) == (0, {"child": signal.SIGTERM})
    assert verdict(machine.check()) == []
    assert_guide_shows("Memory is used, but no process is listed", who, rescue)


def test_2_cuda_hangs_and_ignores_ctrl_c(simulate_rescuable):
    machine = simulate_rescuable("cuda-hangs", USER)
    check = machine.ask("check")
    assert verdict(machine.check()) == ["driver-hung", "gpu-ghost"]
    assert check.stdout.count("CUDA_VISIBLE_DEVICES=1 python") == 1
    assert "gpuwhy rescue" in check.stdout, "the cure stays on the screen"
    assert "GPU 0 has a fault" in machine.ask("pick").stderr
    assert machine.ask("pick", "--min-free", "8G").stdout.endswith("CUDA_VISIBLE_DEVICES=1\n")
    assert "gpuwhy check" in machine.ask("explain").stdout

    rescue = machine.ask("rescue", "--yes")
    assert "celery worker" in rescue.stdout, "whose jobs a reboot would end"
    assert (rescue.returncode, machine.is_untouched()) == (1, True)
    assert_guide_shows("My job hangs", check, rescue)


@pytest.mark.clock_speed(1)
def test_3_it_powers_off_on_three_or_four_gpus_and_never_on_two(simulate_recorded):
    machine = simulate_recorded("four-2080ti", EVERYWHERE, has_wtmp=True)
    assert machine.fake_recording([*machine.load([0, 1]), f"pass {31 * HOUR_S} 60", "stop"]) == []
    machine.reboot(clean=True)
    for gpus in (3, 4):
        machine.fake_recording(
            [*machine.load([]), "pass 600 30", *machine.load(range(gpus), 290), "pass 50 0"]
        )
        machine.reboot(HOUR_S)

    every = range(4)
    machine.set_gpus(power=dict.fromkeys(every, 60), load=dict.fromkeys(every, 0))
    with machine.recorder("--psu-watts", "1300", ends_by=signal.SIGKILL):
        wait_for(
            lambda: any(row["value"] == "240" for row in machine.readings("gpu_power", gpu=""))
        )
        machine.set_gpus(power=dict.fromkeys(every, 295), load=dict.fromkeys(every, 99))
        wait_for(
            lambda: any(row["value"] == "1180" for row in machine.readings("gpu_power", gpu=""))
        )
    machine.reboot(42)

    report = machine.explain()
    assert verdict(report) == ["host-abrupt-stop"]
    text = quoted(report["findings"][0])
    assert "drew up to 1,180 W together in the last 10 s, with 4 of 4 under load, up from 240 W" in text  # fmt: skip
    assert "3 recorded crashes came at 900 W or above, on 3 GPUs or more" in text
    assert "31 h on 2 GPUs or fewer passed without a crash" in text
    assert "not for proof" in text
    assert suspects(report)[:2] == ["power-supply", "power-cable"]
    assert "1,300 W" in report["findings"][0]["suspects"][0]["why"]
    assert commands(report["findings"][0])[0] == "sudo nvidia-smi -pl 205"
    assert "cooling" not in suspects(report)
    assert "34 C" in whys(report)["GPU heat"]
    assert not any("supply" in what for what in whys(report))
    assert "host-power-budget" in verdict(machine.check("--psu-watts", "1300"))
    assert_guide_shows("My machine turns off", machine.ask())

    follow(machine, commands(report["findings"][0])[-1])
    assert "too early to tell" in quoted(machine.explain()["findings"][0])
    machine.reboot(clean=True)
    machine.fake_recording([*machine.load(every, 290), f"pass {40 * HOUR_S} 60"])
    text = quoted(machine.explain()["findings"][0])
    assert "3 crashes in 31 h of load before it, and no crash in 40 h of load since, so it seems to have helped" in text  # fmt: skip


def test_4_it_freezes_with_empty_logs_after_a_gpu_is_lost(simulate_recorded):
    machine = simulate_recorded("four-2080ti", EVERYWHERE, has_wtmp=True)
    with machine.recorder(ends_by=signal.SIGKILL):
        machine.wait_until_recorded(2)
        machine.set_gpus(calls={2: "error 15"})
        wait_for(lambda: machine.recorded("finding"))
        machine.log_kernel(xid(79, "GPU has fallen off the bus.", "0000:31:00"))
        machine.wait_until_recorded(4)
    machine.reboot(HOUR_S)

    report = machine.explain("--saw", "froze")
    lead = report["findings"][0]
    assert (verdict(report), [gpu["index"] for gpu in lead["gpus"]]) == (["gpu-off-bus"], [2])
    assert ids(lead["consequences"]) == ["host-freeze"]
    assert "GPU 2 stopped responding" in quoted(lead)
    assert "RAM and swap" in whys(report)
    assert "GPU heat" not in whys(report), "the lost GPU's readings do not reach the stop"
    assert (suspects(report)[0], "cooling" in suspects(report)) == ("pcie-power-management", False)
    assert "pcie_aspm=off" in lead["next"][0]["do"]
    assert not any("off and on" in step["do"] for step in lead["next"]), "it has been since"
    assert "other incidents" not in [gap["what"] for gap in report["not_checked"]]
    assert_guide_shows("My machine freezes, and the logs are empty", machine.ask("explain", "--saw", "froze"))  # fmt: skip


def test_5_the_freezes_end_when_the_gpus_change_places(simulate_recorded):
    machine = simulate_recorded("mixed-gpus", has_wtmp=True)
    check = machine.ask("check")
    assert verdict(machine.check()) == ["gpu-order-mismatch"]
    for _ in range(2):
        machine.fake_recording([*machine.load([0, 1]), f"pass {2 * HOUR_S} 60", "pass 20 0"])
        machine.reboot(HOUR_S)
    machine.record(3)
    machine.reboot(HOUR_S)
    assert machine.history()["boots"][2]["inventory"]["CUDA's number for 0000:11:00.0"] == "1"

    for index, gpu in enumerate(machine.gpus):
        gpu["uuid"] = f"GPU-{index:08x}"
    machine.gpus.reverse()
    machine.fake_recording([*machine.load([0, 1]), f"pass {3 * DAY_S} 60"])
    question = ("--boot", "-2", "--saw", "froze")
    report = machine.explain(*question)
    assert "GPU at 0000:11:00.0: NVIDIA GeForce GTX 1080 (00000000) at all 3 crashes, but NVIDIA GeForce RTX 2080 Ti (00000001) for 3 days of load without a crash" in quoted(report["findings"][0])  # fmt: skip
    assert suspects(report)[0] == "riser-or-slot"
    assert "power limit" not in quoted(report["findings"][0]), "it moved with its GPU"
    assert_guide_shows("It began, or ended, when I moved the GPUs", check, machine.ask("explain", *question))  # fmt: skip


LAUNCH_FAILURE = """
    import simjob
    if "EPOCH" not in os.environ:
        sys.exit()
    simjob.hold(1, load=95)
    print("Epoch", os.environ["EPOCH"], "loss 0.31")
    if "XID" in os.environ:
        time.sleep(14 / SPEED)
        simjob.log_kernel(os.environ["XID"].replace("290", str(os.getpid())))
    simjob.set_gpu(1, computing="", memory_used=0, load=0)
    raise RuntimeError("CUDA error: unspecified launch failure")
"""


def test_6_a_launch_failure_at_a_different_epoch_each_time(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    machine.write("/usr/lib/python3/dist-packages/torch/version.py", "__version__ = '1.5.0'\ncuda = '10.0'\n")  # fmt: skip
    machine.write("/usr/bin/python3", "")
    train = ("--gpus", "1", *python(machine, LAUNCH_FAILURE))
    run(machine, *train, env={"EPOCH": "31"})
    run(machine, *train, env={"EPOCH": "39"})
    run(machine, "--gpus", "0", *train[2:])
    third = run(machine, *train, env={"EPOCH": "17", "XID": xid(69, "Class Error: ChId 0010", "0000:21:00")})  # fmt: skip
    assert third.returncode == 1
    assert_guide_shows('My job fails with "unspecified launch failure"', third)
    assert "1. Do not run the job on GPU 1" in third.stderr

    report = machine.explain()
    (finding,) = report["findings"]
    text = quoted(finding)
    assert "Xid (PCI:0000:21:00): 69" in text and "unspecified launch failure" in text
    assert "on GPU 1, at different points: epoch 17; epoch 39; epoch 31" in text
    assert "PyTorch 1.5.0" in text
    assert suspects(report)[0] == "faulty-gpu"
    assert "a GPU memory leak" in whys(report)


def test_7_tensors_land_on_gpu_0_and_a_new_gpu_needs_a_newer_build(simulate):
    machine = simulate("eight-healthy", "[process rank1]\nholds = 1:61000 0:520")
    (stray,) = machine.who()["findings"]
    assert stray["id"] == "job-stray-context"
    assert str(machine.pids["rank1"]) in quoted(stray)
    assert_guide_shows("GPU 0 fills up, although my job is on another GPU", machine.run("who"))

    machine = simulate("wrong-build")
    assert verdict(machine.check()) == ["build-arch-unsupported"]
    assert_guide_shows("My new GPU does not work with PyTorch", machine.run("check"))


@pytest.mark.clock_speed(1)
def test_8_nvidia_smi_hangs_or_is_slow(simulate_recorded):
    machine = simulate_recorded("driver-blocks", USER)
    said = {name: machine.ask(name, "--timeout", "2") for name in "check who pick health rescue stress".split()}  # fmt: skip
    for done in said.values():
        assert done.returncode in (1, 2)
        assert "is not responding" in done.stdout + done.stderr
    assert str(machine.pids["job"]) in said["who"].stdout
    assert run(machine, "--timeout", "2", "--", "echo", "started").stdout == "started\n"

    slow = simulate_recorded("driver-slow", USER).ask("check", "--timeout", "60")
    assert slow.returncode == 0
    assert_guide_shows("nvidia-smi hangs, or is very slow", said["check"], slow)
