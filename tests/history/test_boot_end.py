"""How `explain` tells an abrupt stop from everything else that ends a recording."""

import os
import shutil
import signal

import pytest
from support.harness import commands, ids, quoted, verdict
from support.recorded_machine import DAY_S, HOUR_S, wait_for

PANIC = """Panic#1 Part1
<1>[  500.100000] BUG: kernel NULL pointer dereference, address: 0000000000000008
<4>[  500.100100] RIP: 0010:_nv012345rm+0x1a/0x90 [nvidia]
<0>[  500.200000] Kernel panic - not syncing: Fatal exception
"""


def train(machine, *more):
    machine.fake_recording([*machine.load([0, 1]), "pass 480 0", *more])


def ruled_out(report):
    return " ".join(item["what"] for item in report["ruled_out"])


@pytest.mark.parametrize(
    ("ends_by", "after_s", "ending"),
    [
        (signal.SIGTERM, 40, "clean"),
        (signal.SIGTERM, 9 * HOUR_S, "recorder-stopped"),
        (signal.SIGINT, 40, "recorder-stopped"),
        (signal.SIGHUP, 40, "recorder-stopped"),
        (signal.SIGKILL, 9 * HOUR_S, "unknown"),
        (signal.SIGKILL, 40, "abrupt"),
    ],
)
@pytest.mark.clock_speed(4)
def test_by_the_recording_alone(simulate_recorded, ends_by, after_s, ending):
    machine = simulate_recorded("four-2080ti")
    machine.record(1, ends_by=ends_by)
    machine.reboot(after_s)
    assert machine.endings() == [ending, "running"]
    alarm = ["host-abrupt-stop"] if ending == "abrupt" else []
    assert verdict(machine.explain()) == verdict(machine.check()) == alarm
    assert ("cannot tell" in (machine.explain()["summary"] or "")) == (ending == "unknown")


@pytest.mark.parametrize("source", ["has_wtmp", "has_journal"])
@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize("clean", [True, False])
def test_the_systems_own_account_decides(simulate_recorded, source, is_recorded, clean):
    machine = simulate_recorded("four-2080ti", **{source: True})
    train(machine) if is_recorded else machine.advance_clock(490)
    machine.reboot(40 if clean else 9 * HOUR_S, clean=clean)
    assert machine.endings() == ["clean" if clean else "abrupt", "running"]
    assert (
        verdict(machine.explain())
        == verdict(machine.check())
        == ([] if clean else ["host-abrupt-stop"])
    )


def test_a_recorder_killed_in_this_boot_is_no_crash(simulate_recorded):
    machine = simulate_recorded("four-2080ti", has_wtmp=True, has_journal=True)
    train(machine)
    machine.advance_clock(HOUR_S)
    assert (machine.endings(), verdict(machine.explain())) == (["running"], [])


@pytest.mark.parametrize("witness", ["recorder", "journal"])
def test_a_suspend_that_never_ended_is_no_crash(simulate_recorded, witness):
    machine = simulate_recorded("four-2080ti", has_wtmp=True, has_journal=witness == "journal")
    machine.log("kernel: PM: suspend entry (deep)")
    if witness == "recorder":
        with machine.recorder(ends_by=signal.SIGKILL):
            machine.wait_until_recorded(1)
            machine.log_kernel("PM: suspend entry (deep)")
            wait_for(lambda: "falling-asleep" in machine.gaps())
    machine.reboot(DAY_S)
    assert (machine.endings(), verdict(machine.explain())) == (["asleep", "running"], [])


def test_the_end_of_wsl_is_no_crash(simulate_recorded):
    machine = simulate_recorded("wsl", has_wtmp=True)
    machine.record(1)
    machine.reboot(20)
    assert verdict(machine.explain()) == []


@pytest.mark.parametrize(
    ("line", "lead"),
    [
        ("EXT4-fs (nvme0n1p2): recovery complete", "host-abrupt-stop"),
        ("x86/amd: Previous system reset reason [0x00000200]: internal CPU thermal limit was tripped", "host-overheat"),
        ("x86/amd: Previous system reset reason [0x08000000]: an uncorrected error caused a data fabric sync flood event", "host-machine-check"),
        ("x86/amd: Previous system reset reason [0x00080000]: software wrote 0x6 to reset control register 0xCF9", None),
    ],
)  # fmt: skip
@pytest.mark.parametrize("is_recorded", [True, False])
def test_the_next_boot_may_know_why(simulate_recorded, line, lead, is_recorded):
    machine = simulate_recorded("four-2080ti")
    if is_recorded:
        train(machine)
    machine.reboot(9 * HOUR_S, kernel_messages=[line])
    assert verdict(machine.explain()) == ([lead] if lead else [])


@pytest.mark.parametrize("directory", ["/sys/fs/pstore", "/var/lib/systemd/pstore/179000051"])
def test_a_panic_is_read_from_pstore(simulate_recorded, directory):
    machine = simulate_recorded("four-2080ti")
    train(machine)
    panicked_s = machine.booted_s + 500
    machine.reboot(9 * HOUR_S)
    machine.write(f"{directory}/dmesg-efi-1", PANIC)
    written_s = panicked_s if directory.startswith("/sys") else machine.booted_s + 8
    os.utime(machine.path(f"{directory}/dmesg-efi-1"), (written_s, written_s))
    report = machine.explain()
    assert verdict(report) == ["host-kernel-panic"]
    assert ids(report["findings"][0]["consequences"]) == ["host-abrupt-stop"]

    train(machine)
    machine.reboot(40)
    assert verdict(machine.explain()) == ["host-abrupt-stop"], "the dump is an earlier boot's"


def test_the_journal_adds_the_cause_and_nothing_long_past(simulate_recorded):
    machine = simulate_recorded("four-2080ti", has_journal=True)
    machine.log("kernel: Out of memory: Killed process 8 (python) total-vm:9kB")
    machine.advance_clock(3 * DAY_S)
    machine.log("kernel: watchdog: BUG: soft lockup - CPU#3 stuck for 26s! [python:9]")
    machine.reboot(HOUR_S)
    assert verdict(machine.explain()) == ["host-cpu-lockup"]


@pytest.mark.parametrize(
    ("saw", "lead"),
    [
        ("froze", "host-freeze"),
        ("rebooted", "host-abrupt-stop"),
        ("powered-off", "host-power-loss"),
    ],
)
@pytest.mark.parametrize("is_recorded", [True, False])
def test_the_users_own_account_is_a_second_sign(simulate_recorded, saw, lead, is_recorded):
    machine = simulate_recorded("four-2080ti")
    if is_recorded:
        train(machine)
    machine.reboot(9 * HOUR_S)
    assert verdict(machine.explain()) == []
    assert verdict(machine.explain("--saw", saw)) == [lead]


def test_installed_after_the_crash_without_root(simulate_recorded):
    machine = simulate_recorded("four-2080ti", "[machine]\nordinary_user = yes", has_wtmp=True)
    for clean in (True, False, False):
        machine.advance_clock(DAY_S)
        machine.reboot(clean=clean)
    assert machine.endings() == ["clean", "abrupt", "abrupt", "running"]
    report = machine.explain("--psu-watts", "1300", "--saw", "powered-off")
    finding = report["findings"][0]
    assert "2 of the 3 recorded boots" in quoted(finding)
    assert "1,300 W is not enough" in finding["suspects"][0]["why"]
    assert commands(finding)[:3] == ["sudo nvidia-smi -pl 205", "gpuwhy setup", "gpuwhy stress"]
    assert report["ruled_out"] == []
    assert (
        ids(machine.explain("--psu-watts", "2400")["findings"][0]["suspects"])[0] != "power-supply"
    )


@pytest.mark.parametrize("how", ["stopped", "killed"])
def test_readings_that_end_early_rule_nothing_out(simulate_recorded, how):
    machine = simulate_recorded("four-2080ti", has_wtmp=True, has_journal=True)
    train(machine, *["stop"] * (how == "stopped"))
    machine.advance_clock(HOUR_S)
    machine.log("CRON[9]: (root) CMD (true)")
    machine.reboot()
    report = machine.explain()
    assert (verdict(report), report["ruled_out"]) == (["host-abrupt-stop"], [])
    assert "drew" not in quoted(report["findings"][0])
    assert any("the recording ends before it" in gap["why"] for gap in report["not_checked"])


def test_check_fails_for_a_crash_until_it_is_noted_or_old(simulate_recorded):
    machine = simulate_recorded("four-2080ti", has_wtmp=True)
    train(machine)
    machine.reboot()
    bare = machine.ask()
    assert (bare.returncode, bare.stdout.startswith("FAULT  This machine stopped")) == (1, True)
    assert "heat" in ruled_out(machine.check())
    machine.advance_clock(8 * DAY_S)
    assert machine.ask("check").returncode == 0

    machine.reboot()
    assert machine.ask("check").returncode == 1
    assert machine.ask("note", "reseated", "the", "cables").returncode == 0
    assert machine.ask("check").returncode == 0
    assert machine.ask("explain").returncode == 1


def test_choosing_an_incident(simulate_recorded):
    machine = simulate_recorded("four-2080ti", has_wtmp=True)
    seen, boot_ids = [], []
    for watts in (201, 222, 243):
        machine.fake_recording(
            [*machine.load([0], watts), f"level 0 power {watts} 0", "pass 120 0"]
        )
        seen.append(machine.now_s())
        boot_ids.append(machine.boot_id)
        machine.reboot(DAY_S)

    def chosen(*args):
        text = quoted(machine.explain(*args)["findings"][0])
        return next(n for n, day in enumerate(("09-21", "09-22", "09-23")) if f"seen at 2026-{day}" in text)  # fmt: skip

    assert chosen() == chosen("--boot", "-1") == 2
    assert chosen("--boot", "-3") == chosen("--at", "2026-09-21 14:20") == 0
    assert chosen("--boot", boot_ids[1]) == chosen("--at", f"@{seen[1] + HOUR_S}") == 1
    assert chosen("--since", "2026-09-22T14:17:00Z") == 1
    machine.advance_clock(HOUR_S)
    assert (
        verdict(machine.explain("--since", "30m")) == verdict(machine.explain("--boot", "0")) == []
    )


def test_a_copy_from_another_machine_is_read_alone(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    train(machine)
    machine.reboot(40)
    train(machine)
    desk = simulate_recorded("geforce-desktop", has_wtmp=True)
    desk.write("/proc/sys/kernel/hostname", "desk\n")
    desk.boot_count = 50
    desk.reboot(DAY_S)
    copy = shutil.copytree(machine.box, desk.path("/copy"))
    assert desk.endings("--dir", copy) == ["abrupt", "unknown"]
    report = desk.explain("--dir", copy)
    assert "with 2 of 4 under load" in quoted(report["findings"][0])
    assert verdict(desk.explain("--saw", "froze", env={"GPUWHY_DIR": str(copy)})) == ["host-freeze"]


def test_check_points_to_a_noted_crash_in_the_box_that_it_was_given(simulate_recorded):
    machine = simulate_recorded("four-2080ti", has_wtmp=True)
    train(machine)
    machine.reboot()
    machine.ask("note", "new supply", "--dir", machine.box)
    [finding] = machine.check("--dir", machine.box)["findings"]
    assert commands(finding) == [f"gpuwhy explain --dir {machine.box}"]
