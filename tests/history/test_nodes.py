"""One job on several nodes, whose clocks disagree: from their logs, and from their black boxes."""

import contextlib
import json
import os
import shutil
import signal

import pytest
from support.harness import explain, gpuwhy, ids, quoted, xid
from support.jobs import children, python, run, running
from support.recorded_machine import FIRST_BOOT_S, HOUR_S, utc, wait_for

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
TIMEOUT = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE) ran for 600051 milliseconds before timing out."  # fmt: skip


def rank_log(rank, skew_s, fails_at_s, error=OOM, steps=20, host=True):
    """A step takes 3 s. The times that are given are the true ones."""
    lines = [(3 * step, f"INFO step {step} loss 2.1") for step in range(steps)] + [
        (fails_at_s, error)
    ]
    heading = f"node{rank}:70:70 [0] NCCL INFO comm ready\n" * host
    return heading + "".join(f"[rank{rank}]: {utc(FIRST_BOOT_S + at_s + skew_s)} {text}\n" for at_s, text in lines)  # fmt: skip


def lead_of(directory, *logs):
    for number, log in enumerate(logs):
        (directory / f"{number:03}.out").write_text(log)
    (finding,) = explain(files=[directory])["findings"]
    return finding


@pytest.mark.parametrize("skews_s", [(0, 40, 0), (-40, 0, 5), (0, 8 * HOUR_S, -HOUR_S)])
def test_the_steps_that_ranks_share_set_their_clocks_right(tmp_path, skews_s):
    logs = [rank_log(rank, skew_s, 60 if rank == 1 else 65) for rank, skew_s in enumerate(skews_s)]
    finding = lead_of(tmp_path, *logs)
    assert (finding["rank"], finding["host"]) == (1, "node1")
    assert "node0 only seems to have failed earlier" in quoted(finding)


def test_also_in_one_file_with_no_hosts(tmp_path):
    logs = [rank_log(rank, 90 * rank, 65 - 5 * rank, host=False).splitlines() for rank in range(2)]
    finding = lead_of(tmp_path, "".join(f"{a}\n{b}\n" for a, b in zip(*logs)))
    assert finding["rank"] == 1 and "its clock is 90 s behind" in quoted(finding)


def test_also_among_more_ranks_than_are_kept(tmp_path):
    logs = [rank_log(rank, rank % 7 * 20, 60 if rank == 62 else 65) for rank in range(100)]
    assert lead_of(tmp_path, *logs)["rank"] == 62


def test_a_rank_that_logs_no_steps_goes_by_its_nodes_clock(tmp_path):
    quiet = rank_log(9, 40, 60, steps=0, host=False)
    assert lead_of(tmp_path, rank_log(0, 0, 65), rank_log(8, 40, 0, "INFO saved") + quiet)["rank"] == 9  # fmt: skip


def test_an_xid_still_meets_the_error_on_its_own_skewed_node(tmp_path):
    failure = "RuntimeError: CUDA error: unspecified launch failure"
    kernel = f"{utc(FIRST_BOOT_S + 460)} node1 kernel: {xid(79, 'GPU has fallen off the bus.')}\n"
    finding = lead_of(tmp_path, rank_log(0, 0, 660, TIMEOUT), rank_log(1, 400, 60, failure), kernel)
    assert (finding["id"], finding["host"]) == ("gpu-off-bus", "node1")


def test_steps_at_another_pace_or_on_another_day_move_no_clock(tmp_path):
    slower = "".join(f"[rank1]: {utc(FIRST_BOOT_S + 40 + 9 * step)} step {step}\n" for step in range(3))  # fmt: skip
    assert lead_of(tmp_path, rank_log(0, 0, 65), slower + rank_log(1, 0, 70, steps=0))["rank"] == 0
    newest_incident = lead_of(tmp_path, rank_log(0, 0, 65), rank_log(1, 48 * HOUR_S, 70))
    assert newest_incident["rank"] == 1


def test_a_near_tie_between_hosts_is_called_one(tmp_path):
    assert "too close for their clocks" in quoted(lead_of(tmp_path, rank_log(0, 0, 61), rank_log(1, 0, 60)))  # fmt: skip


class Nodes:
    """Simulated machines that leave their boxes in one directory, as in a shared home."""

    def __init__(self, simulate_recorded, directory, skews_s):
        self.directory, self.machines = directory, []
        for number, skew_s in enumerate(skews_s):
            machine = simulate_recorded("four-2080ti", "[machine]\ngpus = 1")
            machine.write("/proc/sys/kernel/hostname", f"node{number}\n")
            machine.boot_count = 10 * number
            machine.boot(FIRST_BOOT_S + skew_s)
            self.machines.append(machine)

    def task(self, rank, source, job="71"):
        """Its arguments and options. Every task is launched 100 s after its node booted."""
        machine = self.machines[rank]
        machine.set_clock(100)
        slurm = {"SLURM_JOB_ID": job, "SLURM_STEP_ID": "0", "SLURM_NTASKS": "9", "SLURM_PROCID": str(rank)}  # fmt: skip
        return (machine, "--", *python(machine, source)), {"env": slurm}

    def fail(self, rank, after_s, error, **job):
        uptime = "os.environ['GPUWHY_ROOT'] + '/proc/uptime'"
        source = f"open({uptime} + '.new', 'w').write('{100 + after_s} 0')\nos.rename({uptime} + '.new', {uptime})\nsys.exit({error!r})"  # fmt: skip
        args, options = self.task(rank, source, **job)
        assert run(*args, **options).returncode == 1

    def cut_off(self, rank):
        args, options = self.task(rank, "print('step 1'); time.sleep(600)")
        with running(*args, **options) as relay:
            assert relay.stdout.readline()
            wait_for(lambda: self.machines[rank].recorded("readings"))
            for pid in family_of(relay.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def ask(self, command, *args):
        for number, machine in enumerate(self.machines):
            if machine.box.exists():
                shutil.copytree(machine.box, self.directory / f"box{number}", dirs_exist_ok=True)
        return gpuwhy(command, "--dir", self.directory, *args, env=os.environ | {"TZ": "UTC"})

    def report(self, *args):
        return json.loads(self.ask("explain", "--format", "json", *args).stdout)

    def lead(self, *args):
        return self.report(*args)["findings"][0]


def family_of(pid):
    """The job last, so that nobody is left to record its end."""
    return [pid] + [member for child in sorted(children(pid)) for member in family_of(child)]


@pytest.fixture
def nodes(simulate_recorded, tmp_path):
    return lambda *skews_s: Nodes(simulate_recorded, tmp_path, skews_s)


def test_the_launch_sets_the_boxes_clocks_right(nodes):
    cluster = nodes(0, 500, -200)
    for rank, after_s in enumerate((330, 300, 360)):
        cluster.fail(rank, after_s, OOM)
    finding = cluster.lead()
    assert (finding["id"], finding["host"], finding["rank"]) == ("job-gpu-oom", "node1", 1)
    assert "node0 only seems to have failed earlier" in quoted(finding)
    assert finding["consequences"][-1]["text"].startswith("node0 and node2: ")
    assert "node" not in cluster.ask("explain", "--format", "markdown").stdout.replace("nodes", "")


def test_a_cause_leads_its_echoes_and_another_job_is_left_out(nodes):
    cluster = nodes(0, 0, 0)
    cluster.fail(0, 300, TIMEOUT)
    cluster.fail(1, 320, "KeyError: 'label'")
    cluster.fail(2, 100, OOM, job="70")
    # With a system recorder, a user's black box has only the runs.
    for machine in cluster.machines:
        for ring in filter(lambda path: path.is_file(), machine.box.iterdir()):
            ring.unlink()
    finding = cluster.lead()
    assert (finding["id"], finding["host"]) == ("job-code-error", "node1")
    assert ids(finding["consequences"]) == ["job-collective-timeout"]
    assert cluster.lead("--at", utc(FIRST_BOOT_S + 190))["host"] == "node2"


@pytest.mark.parametrize(("waited_s", "expected"), [(600, ("host-abrupt-stop", "node1")), (5, ("job-collective-timeout", "node0"))])  # fmt: skip
def test_a_node_that_fell_silent_well_before_the_rest_is_the_one(nodes, waited_s, expected):
    cluster = nodes(0, 900)
    cluster.cut_off(1)
    cluster.fail(0, waited_s, TIMEOUT)
    finding = cluster.lead()
    assert (finding["id"], finding["host"]) == expected


@pytest.fixture
def recorded(nodes):
    """Node 1 loses a GPU, a minute later node 2 crashes, and node 0 works on."""
    cluster = nodes(0, 0, 0)
    lost = "kernel " + xid(79, "GPU has fallen off the bus.", "0000:11:00")
    scripts = (["pass 1800"], ["pass 60", lost, "pass 60"], ["pass 120"])
    for machine, script in zip(cluster.machines, scripts):
        machine.fake_recording([*machine.load([0]), *script])
    cluster.machines[2].reboot()
    cluster.machines[2].fake_recording(["pass 10"])
    return cluster


def test_with_no_launch_on_record_the_clocks_are_taken_on_trust(recorded):
    report = recorded.report()
    finding = report["findings"][0]
    assert (finding["id"], finding["host"]) == ("gpu-off-bus", "node1")
    assert "later, on node2: " in quoted(finding)
    assert "the nodes' clocks" in [gap["what"] for gap in report["not_checked"]]
    nothing = recorded.ask("explain", "--since", utc(FIRST_BOOT_S + HOUR_S))
    assert nothing.returncode == 0 and "No crash, fault or failed run" in nothing.stdout


def test_history_has_a_row_for_each_node(recorded):
    rows = json.loads(recorded.ask("history", "--format", "json").stdout)["nodes"]
    assert [(row["host"], row["faults"], row["abrupt_stops"]) for row in rows] == [("node0", 0, 0), ("node1", 1, 0), ("node2", 0, 1)]  # fmt: skip
    assert rows[0]["gpu_seconds"] == pytest.approx(1800, abs=90) and not rows[0]["latest_incident"]
    heading, *lines = recorded.ask("history").stdout.splitlines()
    assert len(lines) == 3 and "gpu-off-bus" in lines[1]
    page = recorded.ask("history", "--format", "html").stdout
    assert "2 of 3 nodes" in page and "node1" not in page
    assert "badge>FAULT" in page and "no fault found" not in page.lower()

    partly = recorded.ask("history", "--dir", recorded.directory / "none")
    assert partly.returncode == 2 and "node2" in partly.stdout and "Not read: a black box" in partly.stdout  # fmt: skip
    refused = recorded.ask("history", "--format", "csv")
    assert refused.returncode == 2 and "choose one with --dir" in refused.stderr
