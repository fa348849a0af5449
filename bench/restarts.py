#!/usr/bin/env python3
"""Whether real trainers survive a fault. Usage: restarts.py BUILD [TRAINER...]

Each fault comes once, under `gpuwhy run --retries` and under `torchrun --max-restarts`. This Python
needs transformers, accelerate and lightning. One rank uses a GPU if there is one.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

TIMEOUT_S = 150
LAST_STEP = 40
FAULTS = {"kill in mid-save": 1, "hang": 1, "lost rank": 2, "bug": 1}  # and the number of ranks

PRELUDE = f"""
import glob, os, sys, time, torch
fault, given, LAST = os.environ["FAULT"], sys.argv[1:], {LAST_STEP}
rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
on_cpu, now = ranks > 1 or not torch.cuda.is_available(), [0]
def is_due(name, step):
    if (fault, now[0], rank) == (name, step, ranks - 1) and not os.path.exists("came"):
        return open("came", "w")
def before_step(step):
    now[0] = step
    if rank == 0: print(step, file=open("steps", "a"))
    if fault == "bug" and step == 25: raise KeyError("label")
    if is_due("hang", 25): time.sleep(9999)
    if is_due("lost rank", 25): os.kill(os.getpid(), 9)
def save(value, file, save=torch.save, **options):
    save(value, file, **options)
    if is_due("kill in mid-save", 30):
        if isinstance(file, str): os.truncate(file, os.path.getsize(file) // 2)
        os.kill(os.getpid(), 9)
torch.save = save
def checkpoint(pattern):
    # Under torchrun, the newest, as resume_from_checkpoint=True and ckpt_path="last" choose.
    if "GPUWHY_ATTEMPT" in os.environ: return given[0] if given else None
    return max(glob.glob(pattern), key=os.path.getmtime, default=None)
"""

TRAINERS = {
    "transformers": """
import transformers as T
class Steps(T.TrainerCallback):
    def on_step_begin(self, args, state, *_, **__): before_step(state.global_step + 1)
model = T.GPT2LMHeadModel(T.GPT2Config(vocab_size=64, n_layer=1, n_embd=32, n_head=2))
data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(64, (999, 16))]
args = T.TrainingArguments("out", max_steps=LAST, save_steps=10, use_cpu=on_cpu, report_to="none")
trainer = T.Trainer(model, args, train_dataset=data, callbacks=[Steps()])
trainer.train(resume_from_checkpoint=checkpoint("out/checkpoint-*"))
""",
    "lightning": """
import lightning as L
class Model(L.LightningModule):
    def __init__(self): super().__init__(); self.layer = torch.nn.Linear(8, 8)
    def configure_optimizers(self): return torch.optim.Adam(self.parameters())
    def training_step(self, batch):
        before_step(self.global_step + 1); return self.layer(batch).square().mean()
saver = L.pytorch.callbacks.ModelCheckpoint("out", every_n_train_steps=10, save_top_k=-1)
trainer = L.Trainer(accelerator="cpu" if on_cpu else "gpu", devices=ranks, max_steps=LAST,
                    callbacks=[saver], logger=False)
data = torch.utils.data.DataLoader(torch.randn(999, 8))
trainer.fit(Model(), data, ckpt_path=checkpoint("out/*.ckpt"))
""",
}


def outcome(command: list[str], script: str, fault: str) -> str:
    with tempfile.TemporaryDirectory() as name:
        Path(name, "train.py").write_text(PRELUDE + script)
        variables = {"FAULT": fault, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        done = subprocess.run(
            ["timeout", "--kill-after=40", str(TIMEOUT_S), *command, "train.py"],
            cwd=name,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        steps = [int(step) for step in Path(name, "steps").read_text().split()]
    again = [str(step) for before, step in zip(steps, steps[1:]) if step <= before]
    end = {0: "finished", 124: "timed out", -9: "timed out"}.get(done.returncode, "failed")
    lines = [line for line in done.stderr.splitlines() if line.startswith("gpuwhy: ")]
    summary = f"{end} at step {steps[-1]}; went on from steps: {', '.join(again) or 'none'}"
    return "\n      ".join([summary, *lines])


def main() -> None:
    if len(sys.argv) < 2 or not TRAINERS.keys() >= set(sys.argv[2:]):
        sys.exit(__doc__)
    gpuwhy = [str(Path(sys.argv[1]).resolve() / "gpuwhy"), "run", "--dir", "box", "--retries", "2"]
    gpuwhy += ["--hang-after", "10", "--checkpoint-dir", "out", "--resume-with", "{checkpoint}"]
    for trainer in sys.argv[2:] or TRAINERS:
        for fault, ranks in FAULTS.items():
            torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
            torchrun += ["--local-addr", "127.0.0.1", "--nproc-per-node", str(ranks)]
            commands = {
                "gpuwhy": [*gpuwhy, "--", *(torchrun if ranks > 1 else [sys.executable])],
                "torchrun": [*torchrun, "--max-restarts", "2"],
            }
            for name, command in commands.items():
                result = outcome(command, TRAINERS[trainer], fault)
                print(f"{trainer}, {fault}, {name}: {result}", flush=True)


if __name__ == "__main__":
    main()
