"""A failure is compared with the job's last good run."""

import importlib.util
from pathlib import Path

import pytest
from support.harness import commands, ids, quoted
from support.jobs import is_alive, python, reports, run
from support.project import Project
from support.recorded_machine import wait_for

CHANGED = "changed-software"
WORKS = "def load(): pass"
BREAKS = "def load(): raise ValueError('bad header')"
OOM = "raise RuntimeError('CUDA out of memory. Tried to allocate 3.00 GiB')"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_the_package_in_the_traceback_comes_first_and_step_1_cures_it(project):
    if not importlib.util.find_spec("pip"):
        pytest.skip("this Python has no pip")
    (site,) = project.top.glob("env/lib/python3*/site-packages")
    (site / "pip").symlink_to(Path(importlib.util.find_spec("pip").origin).parent)
    project.write("import shards, tables\nshards.load()")
    others = ["aaa", "bbb", "ccc", "tables", "zzz"]
    for name in others:
        project.install(name, "1.0")
    project.install("shard_kit", "1.4.2", WORKS, module="shards")
    good = project.succeed()
    for name in others:
        project.install(name, "1.1")
    project.install("shard_kit", "2.0.0", BREAKS, module="shards")

    finding = project.fail()
    assert f"since run {good} worked" in quoted(finding)
    assert ": shard-kit 1.4.2 is now 2.0.0; tables 1.0 is now 1.1;" in quoted(finding)
    assert "and 2 more" in quoted(finding) and ids(finding["suspects"])[0] == CHANGED
    step = finding["next"][0]["command"]
    assert step == f"{project.python} -m pip install shard-kit==1.4.2"
    assert step in project.shell(f"gpuwhy explain --run {finding['run']}").stdout
    assert project.shell(step).returncode == 0
    project.succeed()


def test_a_removed_package_and_a_removed_name_are_traced_to_their_package(project):
    project.write("import os, grids\ngrids.load()")
    project.install("grids", "0.9", WORKS)
    project.succeed()
    project.install("grids", "1.0")
    assert project.fail()["next"][0]["command"].endswith("pip install grids==0.9")
    project.uninstall("grids")
    finding = project.fail()
    assert "grids 0.9 was removed" in quoted(finding)
    assert finding["next"][0]["command"].endswith("pip install grids==0.9")


def test_no_package_is_imported_to_record_it(project):
    project.write("pass")
    project.install("loud", "1.0", f"open({str(project.top / 'imported')!r}, 'w')")
    project.succeed()
    assert not (project.top / "imported").exists()


def test_a_change_that_cannot_explain_the_failure_leaves_the_cure_first(project):
    project.write("import grids\ngrids.load()")
    project.write("x", "data.csv")
    project.install("grids", "0.9", "def load(): open('data.csv')")
    project.succeed()
    project.install("grids", "1.0", "def load(): open('data.csv')")
    (project.dir / "data.csv").unlink()
    finding = project.fail()
    assert "unlikely to be the cause: grids 0.9 is now 1.0" in quoted(finding)
    assert CHANGED not in ids(finding["suspects"]) and "data.csv" in finding["next"][0]["do"]
    assert not any("pip install" in command for command in commands(finding))


def test_an_upgraded_framework_is_only_the_second_suspect_for_a_lack_of_memory(project):
    project.write("import torch\ntorch.load()")
    project.install("torch", "2.5.0+cu121", WORKS)
    project.succeed()
    project.install("torch", "2.6.0+cu124", f"def load(): {OOM}")
    finding = project.fail()
    assert finding["id"] == "job-gpu-oom" and ids(finding["suspects"])[1] == CHANGED
    assert finding["next"][1]["command"].endswith("torch==2.5.0+cu121 --extra-index-url https://download.pytorch.org/whl/cu121")  # fmt: skip


def test_it_says_when_nothing_changed_and_compares_only_with_the_same_job(project):
    source = "import os, sys\nassert '--help' in sys.argv or not os.path.exists('full')"
    for name in ("fit.py", "other.py", "sub/fit.py"):
        project.write(source, name)
    good = project.succeed("python3 ./fit.py")
    project.succeed("python sub/fit.py --x 1")
    project.write("", "full")
    project.succeed("python fit.py --help")
    finding = project.fail(SSH_AGENT_PID="77", UNREAD="new")
    assert f"run {good} worked" in quoted(finding) and "with the same code" in quoted(finding)
    assert CHANGED not in ids(finding["suspects"])
    assert "worked" not in quoted(project.fail("python other.py"))


def test_changed_code_is_named_with_the_commit_to_go_back_to(project):
    project.write("import model\nmodel.load()")
    project.write(WORKS, "model.py")
    old = project.commit()
    project.succeed()
    project.write(BREAKS, "model.py")
    finding = project.fail()
    assert "earlier: model.py changed" in quoted(finding)
    assert f"git stash, then git checkout {old}" in finding["next"][0]["do"]

    new = project.commit()
    finding = project.fail()
    assert f"model.py changed (commit {old} is now {new})" in quoted(finding)
    assert finding["next"][0]["command"] == f"git diff {old}" and "stash" not in finding["next"][0]["do"]  # fmt: skip
    assert f"git -C {project.dir} diff {old}" in project.shell("gpuwhy explain", cwd="/").stdout
    project.shell(f"git checkout -q {old}")
    project.succeed()


def test_changed_code_is_named_without_git_too(project):
    project.write("pass")
    project.succeed()
    project.write("{}[3]")
    finding = project.fail()
    assert "fit.py changed" in quoted(finding) and ids(finding["suspects"])[0] == CHANGED
    assert not any("git" in command for command in commands(finding))


def test_the_argument_that_fits_comes_first_and_the_good_run_can_be_repeated(project):
    project.write(f"import sys\nif '512' in sys.argv: {OOM}")
    good = project.succeed("python fit.py --seed=1 --tag a --batch-size 16 --fast")
    finding = project.fail("python fit.py --tag a --seed 2 --batch-size 512")
    assert ": --batch-size 16 is now --batch-size 512; --seed 1 is now --seed 2; --fast was left out" in quoted(finding)  # fmt: skip
    assert finding["next"][0]["command"] == f"gpuwhy rerun {good}"
    assert project.shell(f"gpuwhy rerun {good} --yes").returncode == 0


def test_the_only_change_is_the_first_suspect_for_an_error_in_the_code(project):
    project.write("import sys\nassert 64 % int(sys.argv[2]) == 0, 'it must divide the width'")
    good = project.succeed("python fit.py --heads 4")
    finding = project.fail("python fit.py --heads 5")
    assert ids(finding["suspects"])[0] == CHANGED
    assert finding["next"][0]["command"] == f"gpuwhy rerun {good}"


def test_variables_of_the_frameworks_and_of_the_source_are_compared(project):
    project.write("import os\n{'wide': 1}[os.environ['LAYOUT']]\nos.environ['HUB_TOKEN']")
    project.succeed(LAYOUT="wide", HUB_TOKEN="madeup-one")
    finding = project.fail(LAYOUT="tall", HUB_TOKEN="madeup-two", NCCL_DEBUG="INFO")
    assert ": LAYOUT=wide is now LAYOUT=tall; NCCL_DEBUG=INFO was added" in quoted(finding)
    assert "HUB_TOKEN" not in quoted(finding)
    assert finding["next"][0]["command"] == "LAYOUT=wide python fit.py"
    finding = project.fail(LAYOUT="wide")
    assert "HUB_TOKEN is no longer set" in quoted(finding)
    assert finding["next"][0]["do"] == "Set HUB_TOKEN again."


def test_another_environment_is_the_change_and_not_its_packages(project):
    project.write("import grids")
    project.install("grids", "0.9")
    good = project.succeed()
    other = project.make_environment("other")
    path = f"{other.parent}:{project.variables['PATH']}"
    finding = project.fail(PATH=path)
    assert "/env/bin/python3" in quoted(finding) and "/other/bin/python3" in quoted(finding)
    assert finding["next"][0]["command"] == f"gpuwhy rerun {good}"
    assert project.shell(f"gpuwhy rerun {good} --yes", PATH=path).returncode == 0


def test_a_failure_with_no_known_error_still_gets_its_changes(project):
    project.write("import sys\nsys.exit(int(sys.argv[2]))")
    project.succeed("python fit.py --level 0")
    assert "--level 0 is now --level 3" in project.shell("gpuwhy run -- python fit.py --level 3").stderr  # fmt: skip
    said = project.shell(f"gpuwhy explain --run {project.runs()[-1]['id']}").stdout
    assert "exited with 3" in said and "--level 0 is now --level 3" in " ".join(said.split())


def test_a_value_in_doubt_is_shown_to_its_user_but_is_never_shared(project):
    project.write("import os, sys\nassert len(sys.argv[1]) == 7 or os.getenv('LOGIN') is None")
    project.succeed("python fit.py madeupa --phrase madeupb word=madeupc", LOGIN="madeupd")
    hook = f"--on-finding 'cat > {project.top}/sent'"
    shared = project.shell(f"gpuwhy run --format markdown {hook} -- python fit.py madeupee -pmadeup h --phrase=madeupf \"word=it's madeup\"", LOGIN="madeupg").stderr  # fmt: skip
    shared += (project.top / "sent").read_text()
    for command in ["explain --format markdown", "explain --format html", "history", "history --format json", "history --format html"]:  # fmt: skip
        shared += project.shell(f"gpuwhy {command}").stdout
    assert "--phrase VALUE is now --phrase VALUE" in shared and "madeup" not in shared
    assert "madeupb" in project.shell("gpuwhy explain").stdout


def test_a_suggested_command_is_shared_without_its_values(project):
    project.write("import os\n{'a': 1}[os.environ['LAYOUT']]")
    project.succeed("python fit.py madeup", LAYOUT="a")
    said = project.shell("gpuwhy run --format markdown -- python fit.py madeup", LAYOUT="b").stderr
    assert "LAYOUT=VALUE python fit.py VALUE" in said and "madeup" not in said


def test_a_git_that_hangs_costs_only_the_commit(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    machine.write("/usr/bin/git", "#!/bin/sh\necho $$ > git-pid\nexec /bin/sleep 1000\n")
    machine.path("/usr/bin/git").chmod(0o755)
    job = python(machine, "while not os.path.exists('git-pid'): time.sleep(0.01)\nassert len(sys.argv) == 1")  # fmt: skip
    assert run(machine, *job).stderr == ""
    pid = int(machine.path("/git-pid").read_text())
    wait_for(lambda: not is_alive(pid))
    assert "--fast was added" in " ".join(run(machine, *job, "--fast").stderr.split())


def test_a_new_driver_is_the_first_suspect_only_for_an_error_of_the_driver(simulate_recorded):
    machine = simulate_recorded("four-2080ti")
    job = python(machine, "if text := open('error').read(): raise RuntimeError(text)")

    def finding_after(error):
        machine.write("error", error)
        said = reports(run(machine, "-n", "1", "--format", "json", "--", *job).stderr)
        return said and said[-1]["findings"][0]

    assert not finding_after("")
    old = machine.history()["runs"][0]["versions"]["driver_version"]
    for path in map(machine.path, ["/sim/state", "/sys/module/nvidia/version"]):  # fmt: skip
        path.write_text(path.read_text().replace(old, "470.57.02"))
    finding = finding_after("CUDA driver version is insufficient for CUDA runtime version")
    assert f"driver {old} is now 470.57.02" in quoted(finding)
    assert ids(finding["suspects"])[0] == CHANGED
    assert finding["next"][1]["command"] == f"sudo apt install nvidia-driver-{old.split('.')[0]}"
    assert CHANGED not in ids(finding_after("shapes differ")["suspects"])


def test_a_named_pipe_in_the_command_is_left_to_the_job(project):
    project.write("""
        import signal, sys, time
        time.sleep(2)
        signal.alarm(10)
        print(open(sys.argv[1]).read(), end="")
    """)
    writer = "mkfifo job.yaml; timeout 30 sh -c 'echo rate: 3 >job.yaml' &"
    done = project.shell(f"{writer} gpuwhy run -- python fit.py job.yaml")
    assert (done.returncode, done.stdout) == (0, "rate: 3\n")
