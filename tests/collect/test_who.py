"""`gpuwhy who` on simulated machines."""

import inspect

import pytest
from support.harness import SUDO_GPUWHY, alarms, commands, verdict


def holders(machine, report, index):
    names = {pid: name for name, pid in machine.pids.items()}
    return {names[holder["pid"]]: holder for holder in report["gpus"][index]["holders"]}


def kinds(machine, report, index):
    return {name: holder["kind"] for name, holder in holders(machine, report, index).items()}


def test_a_busy_server(simulate):
    machine = simulate("eight-healthy")
    report = machine.who()
    assert kinds(machine, report, 0) == {"rank0": "job", "loader": "worker", "daemon": "service"}
    assert kinds(machine, report, 4) == {"notebook": "notebook", "daemon": "service"}
    assert holders(machine, report, 1)["rank1"]["job"] == machine.pids["launcher"]
    assert holders(machine, report, 5)["nohup"] == {
        "pid": machine.pids["nohup"], "user": "grace", "command": "python finetune.py",
        "memory_bytes": 30000 << 20, "hidden": False, "kind": "job", "state": "sleeping",
        "job": machine.pids["nohup"], "age_seconds": 7200, "container": None, "slurm_job": "5120",
        "idle": True, "idle_seconds": None, "idle_is_lower_bound": None,
    }  # fmt: skip


def test_the_table(simulate):
    machine = simulate("eight-healthy", "[process own]\ncommand = /usr/bin/gpuwhy --helper nvml\nmonitors = yes")  # fmt: skip
    lines = [" ".join(line.split()) for line in machine.run("who").stdout.splitlines()]
    job = f"{machine.pids['rank0']} {machine.pids['launcher']}"
    assert lines[0] == "GPU 0 H100 80GB HBM3: busy, 59.6/80 GiB, load 98%"
    assert lines[2] == f"{job} ada 59.6 GiB 2 h no sleeping job [+1 forked] python train.py"
    assert f"Open, but using no GPU memory: nvidia-persistenced ({machine.pids['daemon']})" in lines


def test_a_container_is_named(simulate):
    machine = simulate("overlap", f"[process training]\ncgroup = /system.slice/docker-{'ab12' * 16}.scope")  # fmt: skip
    assert holders(machine, machine.who(), 0)["training"]["container"] == "ab12ab12ab12"


@pytest.mark.parametrize("driver", ["390.48", "535.54.03", "580.65.06"])
def test_each_layout_of_the_process_list(simulate, driver):
    many = "".join(f"[process p{n}]\nholds = 0:{500 + n}\n" for n in range(5))
    machine = simulate("four-2080ti", f"[machine]\ndriver = {driver}\n{many}")
    found = holders(machine, machine.who(), 0)
    assert {name: h["memory_bytes"] >> 20 for name, h in found.items()} == {f"p{n}": 500 + n for n in range(5)}  # fmt: skip


def test_story_1_the_overlap(simulate):
    machine = simulate("overlap")
    assert verdict(machine.check()) == verdict(machine.who()) == ["job-overlap"]


def test_two_jobs_of_one_process_for_each_gpu_overlap_too(simulate):
    second = "[process other]\n" + "".join(f"[process r{n}]\nparent = other\nholds = {n}:9000\n" for n in (0, 1))  # fmt: skip
    assert verdict(simulate("eight-healthy", second).who()) == ["job-overlap"]


def test_story_7_a_stray_context(simulate):
    machine = simulate("eight-healthy", "[process rank1]\nholds = 1:61000 0:520")
    (finding,) = machine.who()["findings"]
    assert finding["id"] == "job-stray-context"
    assert str(machine.pids["rank1"]) in finding["evidence"][0]["text"]


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ("", "sleeping"),
        ("[process child]\nforked = no\ninherits =\nmaps = /dev/nvidia1", "sleeping"),
        ("[process child]\nforked = no\nstate = Z", "zombie"),
        ("[machine]\ncontainer = yes\n[gpu 1]\ncomputing =", "sleeping"),
    ],
    ids=["forked child", "mapping", "zombie leader", "in a container"],
)
def test_story_1_the_hidden_holder_is_named(simulate, changes, state):
    machine = simulate("ghost", changes)
    report = machine.who()
    (finding,) = alarms(report)
    assert (finding["id"], finding["severity"]) == ("gpu-ghost", "fault")
    assert commands(finding) == [f"kill -9 {machine.pids['child']}"]
    child = holders(machine, report, 1)["child"]
    assert (child["kind"], child["hidden"], child["state"]) == ("leftover", True, state)
    assert kinds(machine, report, 0) == {"bystander": "service"}
    assert [gpu["state"] for gpu in report["gpus"]] == ["free", "sick"]


@pytest.mark.parametrize(
    ("changes", "expected", "state"),
    [
        ("state = T", "gpu-busy", "stopped"),
        ("exiting = yes\nstate = D", "gpu-ghost", "exiting"),
        ("state = Z", "gpu-ghost", "zombie"),
        ("environ = TORCHELASTIC_RUN_ID=7", "gpu-ghost", "sleeping"),
        ("thread_state = D\nwaits_in = uvm_spin_loop", "driver-hung", "blocked"),
        ("thread_state = D\nwaits_in = nvme_poll", None, "blocked"),
    ],
)
def test_listed_holders_in_odd_states(simulate, changes, expected, state):
    machine = simulate("eight-healthy", f"[process nohup]\n{changes}")
    report = machine.who()
    assert verdict(report) == ([expected] if expected else [])
    assert holders(machine, report, 5)["nohup"]["state"] == state


def test_a_job_that_ends_as_we_look_is_no_ghost(simulate):
    ending = "[gpu 1]\nmemory_used = 4614, 0 after 0.5 s\nload = 100, 0 after 0.5 s\ncomputing =\n"
    assert simulate("ghost", ending + "[process child]\ngone = yes").who()["findings"] == []


def test_what_only_the_second_look_sees_is_looked_at_again(simulate):
    one_ends_and_one_starts = """
        [gpu 0]
        memory_used = 0, 4614 after 0.5 s, 0 after 1.6 s
        [gpu 1]
        memory_used = 4614, 0 after 0.5 s
        load = 0
        computing =
        [process child]
        gone = yes
    """
    machine = simulate("ghost", inspect.cleandoc(one_ends_and_one_starts))
    assert machine.who()["findings"] == []


def test_an_ordinary_user_is_told_what_is_out_of_sight(simulate):
    machine = simulate("ordinary-user")
    report = machine.who()
    assert verdict(report) == ["gpu-ghost"]
    assert holders(machine, report, 0)["job"]["user"] == "grace"
    assert kinds(machine, report, 1) == {"killed": "gone"}
    assert [gap["how"] for gap in report["not_checked"]] in (
        ["sudo gpuwhy who", "gpuwhy setup"],
        [f"{SUDO_GPUWHY} who", "gpuwhy setup"],
    )


def test_under_hidepid_a_holder_is_unseen_not_dead(simulate):
    machine = simulate("ghost", "[process child]\ngone = yes")
    machine.path("/proc/1/status").unlink()
    report = machine.who()
    assert (verdict(report), kinds(machine, report, 1)["job"]) == ([], "unseen")
    assert "cannot be seen" in report["not_checked"][0]["why"]


def test_a_hostile_command_stays_text(simulate):
    machine = simulate("overlap")
    machine.write(f"/proc/{machine.pids['training']}/cmdline", b"\x1b[2J\xff\n```\0-p\0hunter2")  # fmt: skip
    for form in ("text", "json", "markdown"):
        assert "\x1b" not in machine.run("who", "--format", form).stdout
    page = machine.run("who", "--format", "markdown").stdout
    assert "hunter2" not in page
    assert " ada " not in page


@pytest.mark.parametrize(
    "changes",
    [
        "[machine]\ncontainer = yes\n[files]\n/proc/1/status =\n Name: uvicorn\n State: S\n VmSize: 9 kB",
        "[gpu 5]\nload = 98",
    ],
    ids=["its launcher is the first process", "it is getting work done"],
)
def test_a_wanted_rank_is_no_leftover(simulate, changes):
    rank = "[process nohup]\nenviron = TORCHELASTIC_RUN_ID=7\n"
    assert verdict(simulate("eight-healthy", rank + changes).who()) == []


def test_a_kill_command_spares_daemons_and_never_mixes_owners(simulate):
    others = (
        "[process daemon]\nforked = yes\nmonitors = yes\n"
        "[process master]\nforked = yes\ninherits = 1\n[process serving]\nparent = master\nholds = 0:900\n"
        "[process job2]\nholds = 0:5000\ngone = yes\n[process child2]\nuser = grace\nforked = yes\ninherits = 0\n"
    )
    machine = simulate("ghost", others)
    (finding,) = alarms(machine.who())
    assert commands(finding) == [f"kill -9 {machine.pids[name]}" for name in ("child2", "child")]


@pytest.mark.parametrize("second", ["Name:\tkthreadd\n", "Name:\tkthreadd\nVmSize:\t9 kB\n"])
def test_only_the_kernels_own_threads_are_passed_over(simulate, second):
    """In a container, process 2 is an ordinary one, whatever it calls itself."""
    machine = simulate("ghost")
    machine.write("/proc/2/status", f"{second}State:\tS\n")
    machine.write("/proc/2/task/2/children", f"3 {machine.pids['child']} 4 ")
    assert ("child" in holders(machine, machine.who(), 1)) == ("VmSize" in second)


def test_a_hidden_holder_cannot_pass_for_a_recorder(simulate):
    machine = simulate("four-2080ti", "[process a]\nname = gpuwhy-watch\ninherits = 1\n[process b]\nname = gpuwhy-watch\nmonitors = yes")  # fmt: skip
    assert [holder["pid"] for gpu in machine.who()["gpus"] for holder in gpu["holders"]] == [machine.pids["a"]]  # fmt: skip
