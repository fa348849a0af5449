"""Made-up run records, written from docs/black-box.md alone."""

import contextlib
import fcntl
import math

from support.recorded_machine import encode

GPU, RUN, COMMAND, PACE, SLOWDOWN = 67, 96, 98, 108, 109
STARTED_S = 5  # an uptime


def write_run(
    machine,
    pid,
    seconds,
    status=0,
    command="python train.py",
    gpus=(0,),
    progress="",
    verdict="",
    steps=0,
    per_s=0,
    recent_per_s=0,
    phases=(0, 0, 0, 0, 0),
    is_slow=False,
):
    """Replaces the record of that pid, and returns its path. A status of None: it has not ended."""
    texts = (text.encode() for text in ("python train.py", progress, verdict, ""))
    whole = command.encode()
    entries = [
        (RUN, pid, seconds, math.nan if status is None else status, 0, *texts, 1),
        *((COMMAND, whole[start : start + 1000]) for start in range(0, len(whole), 1000)),
        *((GPU, (index + 1) << 8, f"GPU-{index:08x}".encode(), b"", index) for index in gpus),
    ]
    if steps:
        entries.append((PACE, steps, per_s, recent_per_s, *phases))
    if is_slow:
        entries.append((SLOWDOWN, 2, 0, 0.7, 3, 0, 8, b"train.py:12", b"main"))
    wall_s = machine.booted_s + STARTED_S
    started = (int(machine.boot_id[:16], 16), STARTED_S, wall_s)
    path = machine.box / f"runs/{wall_s:015.3f}-{pid}.run"
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name("draft")
    draft.write_bytes(b"".join(encode(*started, *entry) for entry in entries))
    return draft.rename(path)


@contextlib.contextmanager
def alive(record):
    """Holds the run's lock, as its `gpuwhy run` would."""
    with record.with_suffix(".run.stacks").open("w") as stacks:
        fcntl.flock(stacks, fcntl.LOCK_EX)
        yield
