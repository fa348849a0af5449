"""The pace of each run, in the table and the JSON of `history`."""

import re

import pytest
from support.run_records import alive, write_run


@pytest.fixture
def machine(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    write_run(machine, 101, 1000, steps=39000, per_s=78, recent_per_s=3, phases=(50, 100, 500, 350, 0))  # fmt: skip
    write_run(machine, 102, 400, steps=25, per_s=1 / 12, phases=(100, 0, 0, 0, 0), is_slow=True)
    write_run(machine, 103, 9, steps=1, phases=(8, 0, 0, 0, 0))
    write_run(machine, 104, 5, status=1)
    return machine


def table_of_runs(machine):
    return re.search(r"(?ms)^Run .*?(?=\n\n)", machine.ask("history").stdout)[0].splitlines()


def cells(line):
    return re.split("  +", line.strip())


def test_the_table_has_the_steady_pace_and_marks_a_slow_run(machine):
    *rows, footnote = table_of_runs(machine)
    assert [cells(row)[5:] for row in rows] == [
        ["Pace", "Outcome", "Command"],
        ["78.0/s", "succeeded", "python train.py"],
        ["12 s/step *", "succeeded", "python train.py"],
        ["-", "succeeded", "python train.py"],
        ["-", "failed", "python train.py"],
    ]
    assert footnote == "* marks a slow run; 'gpuwhy explain --run ID' says why."


def test_json_has_the_phases_and_null_for_what_is_not_known(machine):
    runs = machine.history()["runs"]
    assert [run["slow"] for run in runs] == [False, True, False, False]
    assert runs[0]["pace"] == {
        "steps": 39000,
        "steps_per_second": 78,
        "start_up_seconds": 50,
        "compiling_seconds": 100,
        "training_seconds": 500,
        "evaluation_seconds": 350,
        "checkpoint_seconds": 0,
    }
    assert list(runs[1]["pace"].values()) == [25, pytest.approx(1 / 12), 100, *[None] * 4]
    assert runs[2]["pace"]["steps_per_second"] is None
    assert runs[3]["pace"] is None


def test_steps_that_the_hook_counted_are_the_progress(machine):
    rows = table_of_runs(machine)[1:-1]
    assert [cells(row)[4] for row in rows] == ["39,000 steps", "25 steps", "1 step", "-"]


@pytest.mark.parametrize("gpu_count", [1, 8])
def test_only_a_wide_row_wraps_and_within_100_columns(machine, gpu_count):
    before = table_of_runs(machine)[:-1]
    command = "python train.py" + " --epochs 90" * 20
    write_run(machine, 105, 60, 1, command, range(gpu_count), "epoch 31, step 12400", "job-illegal-access")  # fmt: skip
    *others, line, second_line, _ = table_of_runs(machine)
    assert others == before and len(line) <= len(second_line) == 100
    *_, progress, pace, outcome, shortened = cells(line + "  " + second_line)
    assert (progress, pace, outcome) == ("epoch 31, step 12400", "-", "job-illegal-access")
    assert command.startswith(shortened.removesuffix("..."))


def test_a_suspended_run_is_not_cut_off(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    record = write_run(machine, 101, 5, status=None)
    machine.advance_clock(3600)
    with alive(record):
        assert machine.history()["runs"][0]["outcome"] == "running"
    assert machine.history()["runs"][0]["outcome"] == "cut-off"


def test_a_command_with_very_many_arguments_is_cut_to_its_column(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    write_run(machine, 101, 5, command="python 训练.py" + " VALUE" * 70_000)
    lines = machine.ask("history").stdout.splitlines()
    [row] = [line for line in lines if "训练.py" in line]
    assert row.endswith("...") and len(row) <= max(100, *map(len, lines[:2]))
