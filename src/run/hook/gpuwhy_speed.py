"""Samples the stack of the training thread, and notes what bears on the job's speed.

It has no timer: gpuwhy asks for each sample, and for a report of those taken since the last.
"""

import dis
import gc
import os
import sys
from _thread import get_ident
from itertools import islice
from time import monotonic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

    from gpuwhy_probes import Probes

    # Whether the job was evaluating, and the frames from the innermost on.
    Stack = tuple[bool, tuple[tuple[CodeType, int], ...]]

MAX_FRAMES, MAX_NAME = 1000, 200
GC_MARGIN = 400  # objects that one sample may make, at two for each frame
KEPT_AT_EACH_END = 48  # a compiler is hundreds of frames deep, and the outer ones show that it runs
MAX_THREADS = 32
MAX_STACKS = 400  # between two reports
MAX_WEIGHT_S = 2.0
READER_LASTS_S = 5.0
MAX_CODES = 500
GRAPH_STEP, MAX_NODES = 4, 4000
PRODUCTS = ("MmBackward", "AddmmBackward", "BmmBackward", "BaddbmmBackward")
MIN_EVALUATION_BATCHES = 2  # a loader that reads ahead may do so with gradients off


class Training:
    """What the job's own thread notes. The hook's thread reads no tensor."""

    def __init__(self) -> None:
        self.facts: dict[str, Any] = {}
        self.batches = self.batches_without_gradients = 0
        self.waited_s = 0.0  # for batches
        self.advanced_s = self.longest_pause_s = 0.0  # between batches and steps

    def advance(self, probes: "Probes") -> None:
        now_s = monotonic()
        since_s = self.advanced_s or probes.batch_asked_s or now_s
        self.advanced_s, self.longest_pause_s = now_s, max(self.longest_pause_s, now_s - since_s)

    def is_evaluating(self, probes: "Probes") -> bool:
        return self.batches_without_gradients >= MIN_EVALUATION_BATCHES and probes.steps > 0

    def see_batch(self, probes: "Probes", iterator: "dict[str, Any]") -> None:
        self.batches += 1
        self.advance(probes)
        if probes.batch_asked_s and not self.is_evaluating(probes):
            self.waited_s += monotonic() - probes.batch_asked_s
        if probes.torch.is_grad_enabled():
            self.batches_without_gradients = 0
        else:
            self.batches_without_gradients += 1
        if not self.batches_without_gradients or "workers" not in self.facts:
            self.facts["workers"] = iterator["_num_workers"]

    def see_step(self, probes: "Probes", loss: "Any") -> None:
        self.batches_without_gradients = 0
        self.advance(probes)
        if probes.steps == GRAPH_STEP and type(loss) is probes.torch.Tensor:
            with probes.torch._C.DisableTorchFunction():
                self.facts.update(describe_graph(probes.torch, loss))


def describe_graph(torch: "Any", loss: "Any") -> "dict[str, Any]":
    nodes = [loss.grad_fn] if loss.grad_fn else []
    seen = set(nodes)
    for node in nodes:  # it grows meanwhile
        new = {each for each, _ in node.next_functions if each} - seen
        if len(nodes) < MAX_NODES:
            seen |= new
            nodes += new
    products = [node for node in nodes if node.name().startswith(PRODUCTS)]
    types = [each.dtype for node in products for each in getattr(node, "_input_metadata", ())]
    return {
        "is_on_cpu": loss.is_cpu and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"),
        "has_gpu_build": bool(torch.version.cuda or torch.version.hip),
        "operations": len(nodes),
        "float32_products": types.count(torch.float32),
        "other_products": len(types)
        - types.count(torch.float32)
        + sum(node.name().startswith("Convolution") for node in nodes),
        "allows_tf32": allows_tf32(torch),
    }


def allows_tf32(torch: "Any") -> bool:
    """From 2.9 on, the older setting raises an error once the newer one has been used."""
    matmul = torch.backends.cuda.matmul
    precision = getattr(matmul, "fp32_precision", None)
    return bool(matmul.allow_tf32 if precision is None else precision == "tf32")


class Sampler:
    def __init__(self) -> None:
        self.pid, self.sampled_s = os.getpid(), monotonic()
        self.readers: dict[bytes, tuple[float, dict[Stack, float]]] = {}  # when each last asked
        self.names: dict[CodeType, dict[int, str]] = {}

    def take(self, probes: "Probes") -> None:
        """A call that holds the GIL delays the sample, which then stands for all of that time."""
        before_s, self.sampled_s = self.sampled_s, monotonic()
        avoid_collection()
        frames = training_frames(probes)
        del frames[KEPT_AT_EACH_END:-KEPT_AT_EACH_END]
        stack = (training.is_evaluating(probes), tuple(frames))
        for _, stacks in self.readers.values():
            if frames and (stack in stacks or len(stacks) < MAX_STACKS):
                stacks[stack] = stacks.get(stack, 0) + min(self.sampled_s - before_s, MAX_WEIGHT_S)

    def names_on_line(self, code: "CodeType", line: int) -> str:
        """A call such as .item() has no frame, so only the line shows it."""
        if code not in self.names:
            if len(self.names) >= MAX_CODES:
                self.names.clear()
            self.names[code] = names_by_line(code)
        return self.names[code].get(line, "")[:MAX_NAME]

    def describe(self, stack: "Stack", seconds: float) -> "dict[str, Any]":
        is_evaluating, frames = stack
        text = ";".join(
            f"{getattr(code, 'co_qualname', code.co_name)} ({code.co_filename[-MAX_NAME:]}:{line})"
            for code, line in reversed(frames)
        )
        return {
            "frames": text,
            "names": self.names_on_line(*frames[0]),
            "is_evaluating": is_evaluating,
            "seconds": seconds,
        }

    def report(self, probes: "Probes", address: bytes) -> None:
        now_s = monotonic()
        _, stacks = self.readers.get(address, (0, {}))
        self.readers = {a: r for a, r in self.readers.items() if now_s - r[0] < READER_LASTS_S}
        if not self.readers:
            self.sampled_s = now_s
        self.readers[address] = (now_s, {})
        for stack, seconds in stacks.items():
            probes.send_to(address, "stack", **self.describe(stack, seconds))
        worker = getattr(sys.modules.get("torch.utils.data._utils.worker"), "_worker_info", None)
        counts = {"steps": probes.steps, "batches": training.batches, **training.facts}
        counts["waited"] = training.waited_s
        if training.longest_pause_s:
            counts.update(pause=now_s - training.advanced_s, longest_pause=training.longest_pause_s)
        probes.send_to(address, "speed", **({"worker": worker.id} if worker else counts))


def frames_from(frame: "FrameType | None") -> "list[tuple[CodeType, int]]":
    frames: list[tuple[CodeType, int]] = []
    while frame and len(frames) < MAX_FRAMES:
        frames.append((frame.f_code, frame.f_lineno or 0))
        frame = frame.f_back
    return frames


def training_frames(probes: "Probes") -> "list[tuple[CodeType, int]]":
    """On a GPU the backward pass has a thread of its own, in which torch.compile also compiles."""
    threads = sys._current_frames()
    del threads[get_ident()]  # this very frame, which would make a cycle that keeps the others
    frames = frames_from(threads.pop(probes.training_thread, None))
    if frames and frames[0][0].co_name == "_engine_run_backward":
        for other in map(frames_from, islice(threads.values(), MAX_THREADS)):
            if other[-1][0].co_filename.endswith("torch/autograd/function.py"):
                return other + frames
    return frames


def avoid_collection() -> None:
    """Before 3.12, a garbage collection can start in the midst of reading another thread's frames,
    and then deadlock or crash the interpreter (CPython's issues 106883 and 110052)."""
    is_near = gc.get_count()[0] + GC_MARGIN > gc.get_threshold()[0] > 0
    if sys.version_info < (3, 12) and is_near and gc.isenabled():
        gc.collect(0)


def names_by_line(code: "CodeType") -> "dict[int, str]":
    starts = dict(dis.findlinestarts(code))
    names: dict[int, str] = {}
    line = 0
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset) or line
        if instruction.opcode in dis.hasname and instruction.opname.startswith("LOAD_"):
            dot = "." if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") else ""
            names[line] = f"{names.get(line, '')} {dot}{instruction.argval}"
    return names


training, sampler = Training(), Sampler()


def own_sampler() -> Sampler:
    global sampler
    if sampler.pid != os.getpid():
        sampler = Sampler()
    return sampler


def take_sample(probes: "Probes") -> None:
    own_sampler().take(probes)


def report(probes: "Probes", address: bytes) -> None:
    own_sampler().report(probes, address)


def attach(probes: "Probes") -> None:
    probes.batch_observers.append(lambda iterator, *_: training.see_batch(probes, iterator))
    probes.step_observers.append(probes.guard("graph", lambda x: training.see_step(probes, x)))
