"""What held the memory, with real PyTorch on the CPU. tests/sim/simallocator.py stands for the GPU."""

import json
import os
import signal
import textwrap

import pytest
from support.harness import ROOT, quoted
from support.jobs import python, read_until, reports, run, running, torch_python

TRAINING = """
    sys.path.append(os.path.abspath("site-packages")); import simallocator; simallocator.start(total_mib=100)
    model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.Linear(256, 256))
    optimizer = torch.optim.Adam(model.parameters(), 1e-5)
    class Samples:
        def __len__(self): return 120
        def __getitem__(self, index): return {length}
    def collate(lengths): return torch.ones(len(lengths), max(lengths), 64)
    history, total = [], 0
    {before}
    for batch in torch.utils.data.DataLoader(Samples(), batch_size=2, collate_fn=collate):
        output = model(batch)
        loss = output.tanh().mean()
        optimizer.zero_grad(); loss.backward(retain_graph={retains}); optimizer.step()
        {after}
"""
USUAL = {"length": 1024, "before": "", "after": "", "retains": False}


@pytest.fixture
def machine(simulate_recorded):
    return simulate_recorded("four-2080ti")


def train(machine, **changes):
    machine.write("site-packages/simallocator.py", (ROOT / "tests/sim/simallocator.py").read_text())
    job = torch_python(machine, TRAINING.format(**USUAL | changes))
    return run(machine, "--gpus", "0", "--format", "json", *job)


DEEPER = "model.append(torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(110)))); optimizer = torch.optim.Adam(model.parameters())"
# As on a busy machine, the job loses the CPU for a moment while its variables are searched.
DELAYED = (
    "; import gc; delays = [0.5]; gc.set_threshold(100); gc.callbacks.append(lambda *_: "
    "delays and sys._getframe(1).f_code.co_name == 'add' and 'gpuwhy_heap' in sys._getframe(1).f_code.co_filename and time.sleep(delays.pop()))"
)
CASES = {
    "a list of outputs": ({"after": "history.append(output.detach())"}, "job-gpu-leak", "'history' keeps growing, at train.py:15", "'history' at train.py:15"),
    "a sum of losses": ({"after": "total += loss", "retains": True}, "job-gpu-leak", "'total' keeps the autograd graph of every step, at train.py:15", ".item()"),
    "a sum in an attribute": ({"after": "model.sum = getattr(model, 'sum', 0) + loss", "retains": True}, "job-gpu-leak", "'Sequential.sum' keeps the autograd graph of every step, at train.py:15", ".item()"),
    "one long sample": ({"length": "30000 if index == 41 else 1024"}, "job-gpu-oom", "on batch 21: its shape is 2 x 30000 x 64, and earlier ones were at most 2 x 1024 x 64", "length of 1024"),
    "a large batch": ({"length": 30000}, "job-gpu-oom", "a batch of shape 2 x 30000 x 64 is too large", "batch size"),
    "a large model": ({"before": DEEPER, "length": 8}, "job-gpu-oom", "The model is too large", "LoRA"),
    "a large model on a busy machine": ({"before": DEEPER + DELAYED, "length": 8}, "job-gpu-oom", "The model is too large", "LoRA"),
    "data on the GPU": ({"before": "table = torch.ones(92 << 18)"}, "job-gpu-oom", "'table' holds 92 MiB", "Keep 'table' on the CPU"),
}  # fmt: skip


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_a_lack_of_gpu_memory_names_its_case(machine, case):
    changes, finding_id, title, step = CASES[case]
    done = train(machine, **changes)
    finding = reports(done.stderr)[-1]["findings"][0]
    assert title in finding["title"] and finding["id"] == finding_id, quoted(finding)
    assert step in finding["next"][0]["do"]
    assert "PyTorch held" in quoted(finding)
    assert json.loads(machine.ask("explain", "--format", "json").stdout)["findings"][0]["title"] == finding["title"]  # fmt: skip


@pytest.mark.long
def test_the_cure_and_a_caught_failure_give_no_finding(machine):
    caught = "try: torch.ones(1 << 25)\n    except torch.OutOfMemoryError: pass"
    done = train(machine, before=caught, after="history.append(loss.item())")
    assert (done.returncode, reports(done.stderr)) == (0, [])


LEAKS = {
    "a list": ("kept.append(torch.ones(1 << 20))", "'kept' keeps growing, at train.py:10"),
    "an attribute": ("log.rows[step] = b'x' * (4 << 20)", "'Log.rows' keeps growing, at train.py:10"),
    "a graph": ("total += (weight * torch.ones(1 << 20)).sum()", "'total' keeps the autograd graph of every step, at train.py:10"),
}  # fmt: skip
LEAKING = """
    class Log:
        def __init__(self): self.rows = {{}}
    def main():
        kept, log, total, weight = [], Log(), 0, torch.ones(1, requires_grad=True)
        for step in range(150):
            print(step)
            time.sleep(0.1)
            {}
        print("full"); time.sleep(60)
    main()
"""


@pytest.mark.long
@pytest.mark.parametrize("leak", LEAKS)
def test_a_job_that_is_killed_for_ram_names_the_variable(machine, leak):
    line, title = LEAKS[leak]
    job = torch_python(machine, "print(os.getpid())\n" + textwrap.dedent(LEAKING.format(line)).lstrip())  # fmt: skip
    with running(machine, "--gpus", "0", "--format", "json", *job) as relay:
        pid = int(read_until(relay.stdout, "\n").split()[0])
        read_until(relay.stdout, "full")
        machine.log_kernel(f"Out of memory: Killed process {pid} (python3) total-vm:900000kB, anon-rss:800000kB")  # fmt: skip
        os.kill(pid, signal.SIGKILL)
        finding = reports(relay.communicate(timeout=60)[1])[-1]["findings"][0]
    assert finding["title"] == "The job ran out of RAM because " + title


TRIAL = """
    weight, kept = torch.ones(1, requires_grad=True), []
    for step in range(110):
        {work}
        kept.append(torch.ones(16 << 20, dtype=torch.uint8)); time.sleep(0.1)
    os._exit(0)  # on a busy machine, unloading PyTorch takes so long that the growth seems over
"""


@pytest.mark.long
@pytest.mark.parametrize("work", ["weight.sum().backward()", "pass"])
def test_a_short_training_run_is_told_of_its_leak_but_inference_may_collect_results(machine, work):
    done = run(machine, "--format", "json", *torch_python(machine, TRIAL.format(work=work)))
    titles = [report["findings"][0]["title"].partition(": ")[0] for report in reports(done.stderr)]
    assert titles == ["The job finished, but 'kept' kept growing, at train.py:5"] * (work != "pass")
    assert done.returncode == 0


WATCHFUL = """
    import weakref
    calls = []
    def spy(name): return lambda *_: calls.append(name) or 0
    hooks = {name: spy(name) for name in "__getattr__ __len__ __iter__ __sizeof__ __eq__ __bool__ __repr__".split()}
    spies = [type("Spy", (base,), {**hooks, "__class__": property(spy("class"))})() for base in (object, list, dict, str)]
    class Item: pass
    def work(kept):
        for step in range(60):
            item = Item(); alive = weakref.ref(item)
            kept.append(b"x" * (4 << 20)); time.sleep(0.1)
            del item
            assert alive() is None, "a look kept an object alive"
        print(step, len(kept), calls)
    if sys.argv[1] == "profiled": sys.setprofile(lambda *_: None)
    work([])
"""


@pytest.mark.long
@pytest.mark.parametrize("mode", ["plain", "profiled"])
@pytest.mark.parametrize("make_job", [python, torch_python])
def test_a_look_at_the_variables_changes_nothing(machine, make_job, mode):
    done = run(machine, "--gpus", "0", *make_job(machine, WATCHFUL), mode)
    assert (done.stdout, done.stderr) == ("59 60 []\n", "")
    [record] = (machine.box / "runs").glob("*.run")
    assert (b'"kept"' in record.read_bytes()) == (mode == "plain")


# The job asks its own hook for far more looks than gpuwhy would, and lifts their budget.
UNDER_LOOKS = """
    import signal, threading
    probes = next(finder.probes for finder in sys.meta_path if hasattr(finder, "probes"))
    holders = probes.load("holders")
    holders["Budget"].start = lambda _: True
    def ask():
        while True: probes.answer(b"m"); time.sleep(0.002)
    threading.Thread(target=ask, daemon=True).start()
    model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(8)))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    {}
    assert holders["growth"].holders and not probes.failed
    os._exit(0)
"""
BUSY = {
    "training": """
    end = time.time() + 5
    while time.time() < end:
        optimizer.zero_grad(); loss = model(torch.ones(4)).square().sum(); loss.backward(); optimizer.step()""",
    "signals": """
    def interrupt(*_): raise RuntimeError
    signal.signal(signal.SIGALRM, interrupt)
    for _ in range(100):
        try:
            end = time.time() + 20; signal.setitimer(signal.ITIMER_REAL, 0.03)
            while time.time() < end: pass
            sys.exit("the handler's exception was lost")
        except RuntimeError: pass""",
    "compiled": """
    step = torch.compile(lambda x: model(x).sum(), backend="eager")
    from torch._dynamo.utils import counters
    for _ in range(300): step(torch.ones(4)).backward()
    assert counters["stats"]["unique_graphs"] == 1 and not counters["graph_break"], counters""",
}


@pytest.mark.long
@pytest.mark.parametrize("work", BUSY)
def test_a_busy_job_survives_constant_looks(machine, work):
    done = run(machine, "--gpus", "0", *torch_python(machine, UNDER_LOOKS.format(BUSY[work])))
    assert (done.returncode, done.stderr) == (0, "")
