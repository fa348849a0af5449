"""Run ids, `explain --run` and `gpuwhy rerun`."""

import json
import os
import pty
import re
import shutil
import subprocess

import pytest
from support.harness import ROOT, gpuwhy
from support.jobs import python, reports, run
from support.project import Project

ILLEGAL = "raise RuntimeError('CUDA error: an illegal memory access was encountered')"
SHOWS_ITSELF = """
    import json, os, sys
    names = ["MODE", "OMP_NUM_THREADS", "HUB_TOKEN", "CUDA_LAUNCH_BLOCKING"]
    json.dump([os.getcwd(), sys.argv[1:], {name: os.getenv(name) for name in names}], open("seen", "w"))
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write(f"{SHOWS_ITSELF}    {ILLEGAL}")
    return project


def seen(project):
    path = project.dir / "seen"
    found = json.loads(path.read_text())
    path.unlink()
    return found


def test_it_repeats_the_last_failure_from_anywhere(project):
    project.fail("python fit.py --data 'my cats' '' -x\"'\" $(seq 900)", MODE="fast", OMP_NUM_THREADS="3")  # fmt: skip
    first = seen(project)
    first[2]["CUDA_LAUNCH_BLOCKING"] = "1"  # for the probe
    project.succeed("true")
    done = project.shell("gpuwhy rerun --yes", cwd="/", MODE="slow")
    assert done.returncode == 1 and seen(project) == first and first[2]["MODE"] == "fast"
    assert "may overwrite" in done.stdout and "export MODE=fast" in done.stdout
    assert "job-illegal-access" in done.stderr and len(project.runs()) == 3


def test_it_starts_nothing_without_consent(project):
    project.fail()
    seen(project)
    assert project.shell("gpuwhy rerun --dry-run --yes").returncode == 0
    refused = project.shell("echo y | gpuwhy rerun")
    assert refused.returncode == 2 and "--yes" in refused.stderr
    assert not (project.dir / "seen").exists()
    for answer, status in [(b"n\n", 2), (b"y\n", 1)]:
        screen, terminal = pty.openpty()
        with subprocess.Popen(["gpuwhy", "rerun"], env=project.variables, stdin=terminal, stdout=terminal, stderr=subprocess.DEVNULL) as asking:  # fmt: skip
            shown = b""
            while b"[y/N]" not in shown:
                shown += os.read(screen, 4096)
            os.write(screen, answer)
            assert asking.wait(60) == status and b"python fit.py" in shown
        os.close(screen), os.close(terminal)
        assert (project.dir / "seen").exists() == (status == 1)


@pytest.mark.parametrize(("error", "flag"), [("CUDA error: device-side assert triggered", "--debug=cuda "), ("CUDA out of memory. Tried to allocate 2.00 GiB", "--debug=memory "), ("no such layer", "")])  # fmt: skip
def test_the_probes_suit_the_finding(project, error, flag):
    project.write(f"raise RuntimeError({error!r})")
    project.fail()
    assert f"gpuwhy run {flag}--dir=" in project.shell("gpuwhy rerun --dry-run").stdout
    assert "--debug=all" in project.shell("gpuwhy rerun --dry-run --debug").stdout


def test_secrets_come_from_the_callers_environment(project):
    token = "hf_madeupMadeupMadeup"
    project.fail(f"python fit.py --token {token} --db=pg://a:madeup@h/x --lr 1 -u ada:madeup", HUB_TOKEN=token, MODE="https://x.example/madeup")  # fmt: skip
    first = seen(project)
    assert not any(b"madeup" in path.read_bytes() for path in project.box.rglob("*") if path.is_file())  # fmt: skip

    refused = project.shell("gpuwhy rerun --yes")
    assert refused.returncode == 2 and "HUB_TOKEN, ARG4_DB, ARG8_U" in refused.stderr
    secrets = {"HUB_TOKEN": token, "ARG4_DB": "pg://a:madeup@h/x", "ARG8_U": "ada:madeup"}
    done = project.shell("gpuwhy rerun --yes", **secrets)
    assert seen(project)[1] == first[1] and "madeup" not in done.stdout
    assert '--token "$HUB_TOKEN" --db="$ARG4_DB" --lr 1' in done.stdout
    assert "not set now: MODE." in done.stdout
    done = project.shell("gpuwhy rerun --yes " + " ".join(map("=".join, secrets.items())))
    assert seen(project)[1] == first[1] and "madeup" not in done.stdout


def test_explain_suggests_rerun_and_its_steps_work(project):
    failed = project.fail("python fit.py --data cats")["run"]
    seen(project)
    report = json.loads(project.shell("gpuwhy explain --format json").stdout)
    steps = [step["command"] or "" for step in report["findings"][0]["next"]]
    blocking = f"gpuwhy rerun {failed} CUDA_LAUNCH_BLOCKING=1"
    assert report["run"]["id"] == failed and blocking in steps and "python fit.py" not in str(steps)
    assert f"gpuwhy rerun {failed} --under 'compute-sanitizer --tool memcheck'" in steps
    project.shell(f"{blocking} --yes --under 'env MODE=wrapped' OMP_NUM_THREADS=", OMP_NUM_THREADS="2")  # fmt: skip
    assert seen(project)[1:] == [["--data", "cats"], {"MODE": "wrapped", "OMP_NUM_THREADS": None, "HUB_TOKEN": None, "CUDA_LAUNCH_BLOCKING": "1"}]  # fmt: skip


def test_each_run_has_an_id_that_explain_takes(project):
    said = project.shell("gpuwhy run -- python fit.py").stderr
    good = project.succeed("true")
    project.write("{}[1]")
    project.fail()
    first = project.runs()[0]["id"]
    assert re.search(rf"\n  Run +{first}\n", said) and first in project.shell("gpuwhy history").stdout  # fmt: skip
    done = project.shell(f"gpuwhy explain --run {first}")
    assert done.returncode == 1 and "job-illegal-access" in done.stdout
    done = project.shell(f"gpuwhy explain --run {good}")
    assert done.returncode == 0 and f"Run {good} (true) succeeded" in done.stdout


@pytest.mark.parametrize(("command", "words"), [("rerun nope", "no run 'nope'"), ("explain --run nope", "no run 'nope'"), ("rerun", "no failed run"), ("rerun a b", "only NAME=VALUE"), ("rerun --debug=x", "cuda, memory, nan and ranks"), ("explain --run a x.log", "takes no file")])  # fmt: skip
def test_bad_usage_is_named(project, command, words):
    project.succeed("true")
    done = project.shell(f"gpuwhy {command}")
    assert done.returncode == 2 and words in done.stderr


def test_a_damaged_record_or_a_lost_directory_is_not_repeated(project):
    project.fail("python fit.py $(seq 900)")
    (record,) = project.box.glob("runs/*.run")
    whole = record.read_bytes()
    record.write_bytes(whole.replace(b"a\x00450\x00", b"a\x00451\x00"))
    assert "lacks its arguments" in project.shell("gpuwhy rerun --yes").stderr
    record.write_bytes(whole)
    shutil.rmtree(project.dir)
    assert "cannot enter" in project.shell("gpuwhy rerun --yes", cwd="/").stderr


def test_a_record_from_release_0_1_has_an_id_but_cannot_be_repeated(tmp_path):
    box = shutil.copytree(ROOT / "tests/recordings/format-1-runs", tmp_path / "box")
    runs = json.loads(gpuwhy("history", "--format", "json", "--dir", box).stdout)["runs"]
    failed = next(each for each in runs if each["verdict"])
    assert len({each["id"] for each in runs}) == len(runs)
    assert failed["verdict"] in gpuwhy("explain", "--dir", box, "--run", failed["id"]).stdout
    assert "earlier release" in gpuwhy("rerun", "--dir", box, "--yes", failed["id"]).stderr


def test_it_chooses_gpus_as_the_run_did(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    job = python(machine, "print('got', os.environ['CUDA_VISIBLE_DEVICES'])\nsys.exit(1)")
    run(machine, "--gpus", "2,1", "--hang-after", "90s", "--", *job)
    done = machine.ask("rerun", "--yes")
    assert "--gpus=2,1 --hang-after=90 --" in done.stdout and "got 2,1\n" in done.stdout
    assert "got 3\n" in machine.ask("rerun", "--yes", "--gpus", "3").stdout


def test_a_user_with_one_gpu_is_not_told_to_try_another(simulate_recorded):
    machine = simulate_recorded("geforce-desktop")
    source = "print('step', sys.stdin.read())\nraise RuntimeError('Triton Error [HIP]: an illegal memory access was encountered')"  # fmt: skip
    job = python(machine, source)
    for step in ("10", "20"):
        said = run(machine, "--gpus", "0", "--format", "json", "--", *job, given=step).stderr
    steps = str(reports(said)[-1]["findings"][0]["next"])
    assert "Fix the random seeds" in steps and "another GPU" not in steps


def test_a_repeat_that_may_stop_the_job_also_asks_it_to_save(project):
    project.shell("gpuwhy run --kill-on-hang --checkpoint-signal usr1 python fit.py")
    plan = project.shell("gpuwhy rerun --dry-run").stdout
    assert "--kill-on-hang --checkpoint-signal=USR1" in plan
