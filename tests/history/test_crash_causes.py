"""What the hours before a stop, and earlier stops, say of its cause."""

import pytest
from support.harness import ids, quoted, verdict
from support.recorded_machine import DAY_S, HOUR_S


def whys(report):
    return {item["what"]: item["why"] for item in report["ruled_out"]}


def suspects(report):
    return ids(report["findings"][0]["suspects"])


GUESSES = {
    "GPU heat": (["level 1 temperature 88 0"], "cooling"),
    "RAM and swap": (["level -1 ram_available 900 0", "level -1 memory_stall 60 0"], "memory-leak"),
    "a display short of GPU memory": (["level 0 drives_display 1 0", "level 0 memory_used 10900 0"], "display-load"),
    "a failing PCIe link": (["level 1 link_replays 700 0"], "riser-or-slot"),
    "a full disk, or temporary files": (["level -1 tmp_free 30 0"], "storage"),
}  # fmt: skip


@pytest.mark.parametrize("guess", [None, *GUESSES])
def test_each_guess_about_a_freeze_is_borne_out_or_ruled_out(simulate_recorded, guess):
    machine = simulate_recorded("four-2080ti", has_wtmp=True)
    healthy = [f"level {gpu} {name} 0 0" for gpu in range(4) for name in ("drives_display", "link_replays")]  # fmt: skip
    healthy += ["level -1 tmp_total 50000 0", "level -1 tmp_free 20000 0"]
    trouble, suspect = GUESSES.get(guess, ([], None))
    machine.fake_recording([*healthy, *machine.load([1]), "pass 400 0", *trouble, "pass 8 0"])
    machine.reboot(HOUR_S)
    report = machine.explain("--saw", "froze")
    assert verdict(report)[0] == "host-freeze"
    assert set(GUESSES) - set(whys(report)) == {guess} - {None}
    if guess:
        assert suspects(report)[0] == suspect
        assert ("--guard-memory" in str(report["findings"][0]["next"])) == (guess == "RAM and swap")
    else:
        assert whys(report)["RAM and swap"] == "32% of the RAM was in use at most"
        assert not {"cooling", "memory-leak"} & set(suspects(report))


def test_one_gpu_is_at_work_in_every_stop(simulate_recorded):
    machine = simulate_recorded("four-2080ti", has_wtmp=True)
    for busy in ([0, 2], [2, 3]):
        machine.fake_recording(
            [*machine.load([0, 1]), f"pass {5 * HOUR_S} 60", *machine.load(busy), "pass 90 0"]
        )
        machine.reboot(HOUR_S)
    report = machine.explain()
    assert suspects(report)[0] == "faulty-gpu"
    assert "only the GPU at 0000:31:00.0" in quoted(report["findings"][0])
    assert "little evidence" in quoted(report["findings"][0])


def test_a_stop_at_rest_does_not_blame_the_load(simulate_recorded):
    machine = simulate_recorded("four-2080ti", has_wtmp=True)
    machine.fake_recording([*machine.load([]), "pass 300 0"])
    machine.reboot()
    assert suspects(machine.explain())[0] == "faulty-ram-or-cpu"


def test_the_stops_began_with_a_new_kernel(simulate_recorded):
    machine = simulate_recorded("four-2080ti", has_wtmp=True)
    machine.advance_clock(20 * DAY_S)
    machine.write("/proc/sys/kernel/osrelease", "6.11.0-9-generic")
    for clean in (True, False, False):
        machine.reboot(clean=clean)
        machine.advance_clock(HOUR_S)
    report = machine.explain()
    assert "kernel: 6.11.0-9-generic at both crashes, but 6.8.0-45-generic for 20 days" in quoted(report["findings"][0])  # fmt: skip
    assert "kernel-upgrade" in suspects(report)[:2]


@pytest.mark.long
def test_a_healthy_month_raises_nothing_and_is_kept(simulate_recorded):
    machine = simulate_recorded("eight-healthy", has_wtmp=True, has_journal=True)
    for week in range(4):
        script = ["kernel nvidia 0000:11:00.0: enabling device (0000 -> 0003)"]
        for day in range(8):
            growing = [line for step in range(1, 6) for line in (f"level 0 memory_used {9000 + 3000 * step} 0", "pass 60 60")]  # fmt: skip
            script += [*machine.load(range(1 + day), 690), *growing, f"pass {14 * HOUR_S} 60"]
            script += ["level 0 load 0 0", "level 0 power 120 2", f"pass {2 * HOUR_S} 60"]
            script += [*machine.load([]), f"pass {7 * HOUR_S} 60"]
        assert machine.fake_recording(script + ["stop"] * (week % 2), size_mib=200) == []
        machine.reboot(clean=True)
    assert machine.endings() == ["clean"] * 4 + ["running"]
    assert (
        verdict(machine.explain()),
        verdict(machine.check()),
        machine.history()["incidents"],
    ) == (
        [],
        [],
        [],
    )
    assert sum(boot["recorded_seconds"] for boot in machine.history()["boots"]) > 30 * DAY_S
    assert (
        machine.box / "summaries"
    ).stat().st_size < 23 * 2**20, "a personal box would hold it too"


@pytest.mark.parametrize(("watts", "was_idle"), [(100, False), (30, True)])
def test_gpus_that_work_below_half_their_limit_were_not_idle(simulate_recorded, watts, was_idle):
    machine = simulate_recorded("four-2080ti", has_wtmp=True)
    machine.fake_recording([*machine.load(range(4), watts), "pass 400 0"])
    machine.reboot()
    report = machine.explain()
    assert ("the GPUs were idle" in quoted(report["findings"][0])) == was_idle
    assert ("a spike of GPU load" in whys(report)) == was_idle
