"""Every command on sixteen GPUs, and what is said of more than gpuwhy can hold."""

import contextlib
import json
import signal

from support import jobs
from support.harness import verdict
from support.recorded_machine import wait_for
from support.scraper import free_port, scrape
from support.tmux import Pane

ALL = list(range(16))
FREE = ",".join(str(index) for index in ALL if index != 12)


def test_sixteen_gpus(simulate_recorded):
    machine = simulate_recorded("sixteen-gpus")
    for report in (machine.check("--deep"), machine.who()):
        assert (verdict(report), [gpu["index"] for gpu in report["gpus"]]) == ([], ALL)
        assert [gpu["index"] for gpu in report["gpus"] if gpu["holders"]] == [12]
    assert "cuda:15 is GPU 15" in str(machine.check("--deep")["ruled_out"])
    assert machine.ask("health").stdout == "ok: 16 GPUs\n"
    assert "nothing to rescue" in machine.ask("rescue").stdout
    assert machine.ask("pick", "-n", "15").stdout.endswith(f"={FREE}\n")

    with contextlib.closing(Pane(machine, 120, 60)) as pane:
        pane.start_top()
        pane.wait_for(*(rf"^.? *{index} .*/700W" for index in ALL))

    port = free_port()
    with machine.recorder("--listen", str(port), ends_by=signal.SIGKILL):
        wait_for(lambda: len(scrape(port).labels("gpu_power_watts")) == 16)
        machine.wait_until_recorded(1)
    assert machine.readings("power", gpu="15")
    assert "GPU 15" in machine.ask("history", "--format", "html").stdout
    machine.reboot()
    assert machine.endings()[0] == "abrupt"
    assert "all 16 responded" in str(machine.explain()["ruled_out"])

    # Last, as each starts a recorder of its own.
    assert jobs.run(machine, "-n", "15", "printenv", "CUDA_VISIBLE_DEVICES").stdout == f"{FREE}\n"
    stress = "stress --yes --force --format json --stages peers --duration 0.2"
    assert "14 and 15 together" in str(json.loads(machine.ask(*stress.split()).stdout)["ruled_out"])


def test_gpus_beyond_the_limit_are_counted(simulate_recorded):
    slots = "".join(f"[gpu {index}]\npci = 0000:{2 * index + 2:02x}:00.0\n" for index in range(66))
    machine = simulate_recorded("four-2080ti", f"[machine]\ngpus = 66\n{slots}")
    words = "2 of this machine's 66 GPUs"
    for report in (machine.check("--timeout", "60"), machine.who("--timeout", "60")):
        assert (verdict(report), len(report["gpus"])) == ([], 64)
        assert [gap["what"] for gap in report["not_checked"] if "GPUs" in gap["what"]] == [words]
    assert words in machine.ask("rescue", "--timeout", "60").stdout
    with machine.recorder(ends_by=signal.SIGKILL):
        wait_for(lambda: "too-many-gpus" in machine.gaps())
    machine.reboot()
    assert "only the first 64 are recorded" in str(machine.explain()["not_checked"])
