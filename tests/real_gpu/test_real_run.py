"""`gpuwhy run` on one real, otherwise idle GPU, with real PyTorch."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import GPUWHY, quoted
from support.jobs import is_alive, leads, reports, run_here
from test_real_gpu import job

START = "import os, time, torch\nx = torch.randn(4096, 4096, device='cuda')\n"
WORK = "for _ in range(8): y = x @ x"


@pytest.fixture
def run(tmp_path):
    def run(source, *flags, name="job"):
        done = run_here(tmp_path, START + textwrap.dedent(source), *flags, name=name, timeout=60)
        print(name, leads(done.stderr), *(quoted(r["findings"][0]) for r in reports(done.stderr)), sep="\n")  # fmt: skip
        return done

    return run


FAULTS = {
    "job-device-assert": "x[0][torch.tensor([9999], device='cuda')].sum().item()",
    "job-illegal-access": """
        class Wild: __cuda_array_interface__ = {"shape": (1 << 36,), "typestr": "<f4", "data": (x.data_ptr(), False), "version": 2}
        torch.as_tensor(Wild(), device="cuda")[-4096:].fill_(1); torch.cuda.synchronize()
    """,
    "job-gpu-oom": "torch.empty(1 << 38, device='cuda')",
    "job-worker-died": """
        class Data(torch.utils.data.Dataset):
            def __len__(self): return 4
            def __getitem__(self, _): os.kill(os.getpid(), 9)
        list(torch.utils.data.DataLoader(Data(), num_workers=1))
    """,
}  # fmt: skip


def test_each_fault_gets_its_own_verdict_even_side_by_side(run):
    with ThreadPoolExecutor() as pool:
        done = dict(zip(FAULTS, pool.map(lambda name: run(FAULTS[name], name=name), FAULTS)))
    assert {name: leads(done[name].stderr)[-1] for name in FAULTS} == {
        name: name for name in FAULTS
    }
    assert "Xid" in quoted(reports(done["job-illegal-access"].stderr)[-1]["findings"][0])


LEAK = f"""
        kept, share = [], torch.cuda.mem_get_info()[1] // 140
        while True:
            end = time.time() + 0.1
            while time.time() < end:
                {WORK}
                torch.cuda.synchronize()
            kept.append(torch.empty(share, dtype=torch.uint8, device="cuda"))
    """


def test_a_leak(run):
    assert leads(run(LEAK, "-n", "1").stderr)[-1] == "job-gpu-leak"


@pytest.mark.parametrize(
    ("stall", "words"),
    [("time.sleep(12)", "nothing on the CPU"), ("torch.cuda._sleep(int(1.6e10)); torch.cuda.synchronize()", "100% load")],
    ids=["asleep", "spinning"],
)  # fmt: skip
def test_a_stall(run, stall, words):
    done = run(f"print('step 5', flush=True)\n{stall}", "--hang-after", "2", "--kill-on-hang")
    assert leads(done.stderr) == ["job-hang"]
    assert words in quoted(reports(done.stderr)[0]["findings"][0])
    assert "job.py:4" in quoted(reports(done.stderr)[0]["findings"][0])


def test_a_leftover_child_is_ended(run):
    done = run("""
        if os.fork() == 0:
            print(os.getpid(), flush=True); time.sleep(30); os._exit(0)
        time.sleep(0.3); os.kill(os.getpid(), 9)
    """)  # fmt: skip
    assert not is_alive(int(done.stdout))
    assert "killed the job's leftover processes" in done.stderr
    time.sleep(0.5)
    assert (
        json.loads(subprocess.check_output([GPUWHY, "who", "--format", "json"]))["findings"] == []
    )


def test_healthy_and_silent_training_gets_no_word(run):
    source = """
        model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(8))).cuda()
        optimizer, end = torch.optim.Adam(model.parameters()), time.time() + 9
        while time.time() < end:
            model(x).square().mean().backward(); optimizer.step(); optimizer.zero_grad()
    """
    done = run(source, "-n", "1", "--hang-after", "2")
    assert (done.returncode, done.stderr) == (0, "")


SAVER = """
    import signal, sys
    def save(*_):
        with open(sys.argv[1], "wb") as checkpoint:
            for _ in range(20):
                checkpoint.write(x[:256].cpu().numpy().tobytes()); checkpoint.flush(); time.sleep(1)
        sys.exit(0)
    signal.signal(signal.SIGTERM, save)
    print("ready", flush=True)
    time.sleep(60)
"""


def test_a_20_s_save_after_sigterm_is_whole(tmp_path):
    (tmp_path / "job.py").write_text(START + textwrap.dedent(SAVER))
    command = [GPUWHY, "run", "--dir", tmp_path, "-n", "1", "bash", "-c", f"{sys.executable} job.py saved; true"]  # fmt: skip
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, cwd=tmp_path, text=True, **options) as relay:
        assert relay.stdout.readline() == "ready\n"
        os.killpg(relay.pid, signal.SIGTERM)
        print(relay.communicate(timeout=60)[1])
    assert (tmp_path / "saved").stat().st_size == 20 * 256 * 4096 * 4
    time.sleep(2)


def beside(tmp_path, source):
    """A neighbour on the same GPU, and the lines with which the job tells it to go ahead."""
    go = f"GO = {str(tmp_path / 'go')!r}\n"
    wait = "print('ready', flush=True)\nwhile not os.path.exists(GO): time.sleep(0.1)\n"
    return job(None, START + go + wait + textwrap.dedent(source)), f"{go}open(GO, 'w').close()\n"


@pytest.mark.parametrize("own", ["job-gpu-oom", "job-device-assert"])
def test_a_neighbours_xid_is_not_cited(run, tmp_path, own):
    other, go = beside(tmp_path, "time.sleep(2)\n" + textwrap.dedent(FAULTS["job-illegal-access"]))
    with other as (process, _):
        done = run(f"{go}time.sleep(6)\n{FAULTS[own]}")
        assert process.wait(5) == 1
    assert leads(done.stderr)[-1] == own
    assert not re.search(r"\): (31|13),|Xid (31|13)\b", json.dumps(reports(done.stderr)))


def test_a_neighbours_leak_is_not_cited(run, tmp_path):
    other, go = beside(tmp_path, LEAK.replace("// 140", "// 500").replace("while True", "for _ in range(400)"))  # fmt: skip
    work = f"end = time.time() + 38\nwhile time.time() < end:\n    {WORK}\n    torch.cuda.synchronize()\n"  # fmt: skip
    with other as (process, _):
        done = run(f"{go}{work}torch.empty(torch.cuda.mem_get_info()[1] // 2, dtype=torch.uint8, device='cuda')")  # fmt: skip
    assert done.returncode == 1 and "job-gpu-leak" not in done.stderr
    assert re.search(rf"\({process.pid}\) is growing", done.stderr)


def test_a_deadlock_is_found_while_a_neighbour_loads_the_gpu(run, tmp_path):
    other, go = beside(tmp_path, f"for _ in range(1200):\n    {WORK}\n    torch.cuda.synchronize()")
    with other as (process, _):
        done = run(f"{go}import threading\nlock = threading.Lock(); lock.acquire(); lock.acquire()", "--hang-after", "5", "--kill-on-hang")  # fmt: skip
        assert process.poll() is None
    assert leads(done.stderr) == ["job-hang"]
    assert "job.py:6" in quoted(reports(done.stderr)[0]["findings"][0])
