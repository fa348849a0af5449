"""`run --debug` on a CUDA error. The jobs are real Python, with a stand-in for the driver."""

import json

import pytest
from support.cuda_core import ASSERT, BAD_INSTRUCTION, core_dump
from support.harness import commands, quoted, xid
from support.jobs import python, reports, run, torch_python

# As the driver does: it dumps if asked, and then aborts from a thread that Python does not know.
DRIVER = """
import ctypes, os, sys

def launch(message=""):
    print(message, file=sys.stderr, flush=True)
    if os.environ.get("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") != "1" or not os.path.exists("dump"):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    with open("dump", "rb") as dump, open(os.environ["CUDA_COREDUMP_FILE"].replace("%p", str(os.getpid())), "wb") as file:
        file.write(dump.read())
    libc = ctypes.CDLL(None)
    libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.abort, None)
    libc.pause()
"""
LAYERS = "import driver\ndef centre():\n    driver.launch()\n"
TRAIN = """
    sys.path.append("site-packages")
    import driver, layers, threading
    threading.Thread(target=lambda: time.sleep(600), daemon=True).start()
    print("step 7")
"""
TITLE = "The GPU kernel centre_rows used a bad address"
LAUNCH = ", launched at layers.py:3 from train.py:6"
DUMP = core_dump("rows", "centre", 0xA0, has_warp=False)
LABEL = "Loss.cu:250: nll_loss_rows: block: [0,0,0], thread: [5,0,0] Assertion `t >= 0 && t < n_classes` failed."


@pytest.fixture
def machine(simulate_recorded):
    return simulate_recorded("four-2080ti", has_wtmp=True)


def fail(machine, *flags, last="layers.centre()", dump=DUMP, env=None):
    machine.write("site-packages/driver.py", DRIVER)
    machine.write("layers.py", LAYERS)
    if dump is not None:
        (machine.root / "dump").write_bytes(dump)
    job = python(machine, f"{TRAIN}    {last}\n")
    done = run(machine, "--format", "json", "--gpus", "0", *flags, *job, env=env)
    return reports(done.stderr)[-1]["findings"][0]


def test_a_plain_run_offers_the_probes_which_name_the_kernel_and_the_line(machine):
    plain = fail(machine)
    assert "layers.py:3 may not be the cause" in quoted(plain)
    assert commands(plain)[0].startswith("gpuwhy rerun")

    probed = fail(machine, "--debug")
    assert (probed["id"], probed["title"]) == ("job-illegal-access", TITLE + LAUNCH)
    assert "rows.py:8 inside its tensor" in probed["next"][0]["do"]
    assert "rerun" not in str(commands(probed))
    assert not [*machine.root.rglob("*.core.*"), *machine.root.rglob("*.abort.*")]

    later = json.loads(machine.run("explain", "--format", "json").stdout)["findings"][0]
    assert (later["title"], later["next"][0]) == (probed["title"], probed["next"][0])


@pytest.mark.parametrize(
    ("flags", "env"), [(["--no-hook"], {}), ([], {"PYTHONFAULTHANDLER": "1"})], ids=["no hook", "its own handler"]
)  # fmt: skip
def test_the_stacks_may_be_in_the_jobs_output(machine, flags, env):
    finding = fail(machine, "--debug", *flags, env=env)
    assert finding["title"] == TITLE + LAUNCH


def test_a_fork_and_a_thread(machine):
    last = "os.fork() and sys.exit(os.wait() and 1); t = threading.Thread(target=layers.centre); t.start(); t.join()"
    assert fail(machine, "--debug", last=last)["title"] == TITLE + ", launched at layers.py:3"


def test_the_backward_pass(machine):
    machine.write("site-packages/autograd/__init__.py", "import driver\ndef backward(): driver.launch()")  # fmt: skip
    finding = fail(machine, "--debug", last="import autograd; autograd.backward()")
    assert finding["title"] == TITLE + ", launched at train.py:6 by the backward pass"


def test_a_backward_function_in_autograds_thread(machine):
    machine.write("site-packages/autograd/function.py", "def apply(function): function()")
    machine.write("site-packages/autograd/__init__.py", "import _thread, time\nfrom .function import apply\ndef backward(f): _thread.start_new_thread(apply, (f,)); time.sleep(600)")  # fmt: skip
    finding = fail(machine, "--debug", last="import autograd; autograd.backward(layers.centre)")
    assert finding["title"] == TITLE + ", launched at layers.py:3"


def test_an_assertion_that_names_its_cure_keeps_it_as_the_first_step(machine):
    last, dump = f"driver.launch({LABEL!r})", core_dump("lookup-no-lines", "nll", 0x80, ASSERT)
    plain, probed = (fail(machine, *flags, last=last, dump=dump) for flags in ([], ["--debug"]))
    assert "num_classes" in plain["next"][0]["do"]
    assert probed["title"] == f"{plain['title']}, at train.py:6 (kernel nll_loss_rows)"
    assert "num_classes" in probed["next"][0]["do"]


@pytest.mark.parametrize(
    ("options", "title", "words"),
    [
        (
            {"dump": None},
            "A GPU kernel used a bad address, launched at layers.py:3",
            "no core dump",
        ),
        ({"dump": DUMP[:5000]}, "A GPU kernel stopped on an exception" + LAUNCH, "cut off"),
        ({"env": {"CUDA_LAUNCH_BLOCKING": "0"}}, TITLE, "CUDA_LAUNCH_BLOCKING is not 1"),
    ],
    ids=["no dump", "full disk", "launches do not wait"],
)
def test_a_probe_that_fails_costs_only_its_own_evidence(machine, options, title, words):
    finding = fail(machine, "--debug", **options)
    assert finding["title"] == title
    assert words in quoted(finding)


@pytest.mark.parametrize(("code", "dump"), [(31, DUMP), (13, core_dump("rows", "centre", 0xA0, BAD_INSTRUCTION))])  # fmt: skip
def test_neither_an_xid_nor_a_launchers_summary_hides_the_kernel(machine, code, dump):
    message = xid(code, "pid=%d, name=python, Ch 00000008", pci="0000:11:00")
    summary = "failed (exitcode: -6) local_rank: 0 (pid: 7) of binary: python\n  traceback : Signal 6 (SIGABRT) received by PID 7"
    last = f"import simjob; simjob.log_kernel({message!r} % os.getpid()); print({summary!r}); layers.centre()"
    assert commands(fail(machine, last=last, dump=dump))[0].startswith("gpuwhy rerun")
    finding = fail(machine, "--debug", last=last, dump=dump)
    assert finding["title"].startswith("The GPU kernel centre_rows")
    assert "rows.py:8" in finding["next"][0]["do"]


def test_another_abort_is_still_a_crash(machine):
    finding = fail(machine, "--debug", last="os.abort()")
    assert finding["id"] == "job-segfault"
    assert "kernel" not in quoted(finding)


def test_the_variables(machine):
    def variables(*flags, **env):
        lines = run(machine, "--gpus", "0", *flags, "env", env=env).stdout.splitlines()
        return dict(
            line.split("=", 1) for line in lines if "COREDUMP" in line or "BLOCKING" in line
        )

    assert variables() == {}
    armed = variables("--debug")
    assert "skip_global_memory" in armed["CUDA_COREDUMP_GENERATION_FLAGS"]
    assert "skip_abort" not in str(armed)
    own = {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION": "1", "CUDA_LAUNCH_BLOCKING": "0"}
    assert variables("--debug", **own) == own
    assert variables("--debug", CUDA_COREDUMP_FILE="mine")["CUDA_COREDUMP_FILE"] == "mine"


LABELLED = """
    sys.path.append("site-packages"); import driver
    weight = torch.ones(1, requires_grad=True)
    samples = [{{"number": n, "labels": {{41: 77, 18: 50}}.get(n, n % 2)}} for n in range(100)]
    for step, batch in enumerate(torch.utils.data.DataLoader(samples, 2, num_workers={workers})):
        if step == {failing_step}: driver.launch({message!r})
        weight.sum().backward()
"""


@pytest.mark.long
@pytest.mark.parametrize(("workers", "failing_step", "is_named"), [(0, 20, True), (2, 20, True), (0, 30, False)])  # fmt: skip
def test_the_sample_with_an_odd_label_is_named_only_if_it_is_in_use(machine, workers, failing_step, is_named):  # fmt: skip
    machine.write("site-packages/driver.py", DRIVER)
    source = LABELLED.format(workers=workers, failing_step=failing_step, message=LABEL)
    done = run(machine, "--format", "json", "--gpus", "0", "--debug=cuda", *torch_python(machine, source))  # fmt: skip
    title = reports(done.stderr)[-1]["findings"][0]["title"]
    assert title.startswith("A class label is outside")
    assert title.endswith("on batch 21: sample 41 has 77 in 'labels', where earlier batches had 0 to 50") == is_named  # fmt: skip
    assert ("batch" in title) == is_named


@pytest.mark.long
def test_a_batch_that_is_longer_than_all_before_is_named(machine):
    machine.write("site-packages/driver.py", DRIVER)
    source = """
        sys.path.append("site-packages"); import driver
        for ids in torch.utils.data.DataLoader([torch.ones(n, dtype=int) for n in [8] * 9 + [13]]):
            if ids.numel() > 8: driver.launch()
    """
    done = run(machine, "--format", "json", "--gpus", "0", "--debug=cuda", *torch_python(machine, source))  # fmt: skip
    finding = reports(done.stderr)[-1]["findings"][0]
    assert "on batch 10: item 0 has a length of 13" in finding["title"]
    assert finding["next"][0]["do"].startswith("Cut the samples to a length of 8")


def test_the_offer_repeats_this_run_and_not_the_last_that_failed(machine):
    machine.write("site-packages/driver.py", DRIVER)
    job = python(machine, "sys.path.append('site-packages'); import driver; driver.launch()")
    report = reports(run(machine, "--format", "json", "--gpus", "0", *job).stderr)[-1]
    assert commands(report["findings"][0])[0].split()[:3] == [
        "gpuwhy",
        "rerun",
        report["run"]["id"],
    ]


def test_a_progress_bar_is_left_out_of_the_quote(machine):
    finding = fail(machine, last=f"driver.launch({' 44%|##  | 66/150 [00:07<00:05, 14.81it/s]' + LABEL!r})")  # fmt: skip
    assert LABEL in quoted(finding) and "it/s" not in quoted(finding)
    assert "finds the line and the sample" in quoted(finding)
