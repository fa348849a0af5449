"""The costly part of the memory probe. It is loaded when memory grows, or has run out."""

import os
import sys
from time import monotonic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from gpuwhy_heap import Heap, Holder
    from gpuwhy_probes import Probes

HOST = -1
MAX_HOLDERS = 3
MIN_BYTES = 1 << 20
MIN_GRAPHS = 3
# Looking may take this long, and after that this share of the time.
FIRST_BUDGET_S, BUDGET_SHARE = 2.0, 0.01
# One look. After a failure there is no later one to make up for a look that was cut short.
LOOK_S, FAILURE_LOOK_S = 0.2, 3.0


def resident_bytes() -> int:
    """As proc_private_mib() in proc.c."""
    with open("/proc/self/statm", "rb", buffering=0) as statm:
        pages = statm.read().split()
    return (int(pages[1]) - int(pages[2])) * os.sysconf("SC_PAGE_SIZE")


class Budget:
    def __init__(self) -> None:
        self.left_s, self.counted_s = FIRST_BUDGET_S, monotonic()

    def start(self) -> bool:
        now_s = monotonic()
        self.left_s = min(self.left_s + (now_s - self.counted_s) * BUDGET_SHARE, FIRST_BUDGET_S)
        self.counted_s = now_s
        return self.left_s > 0

    def stop(self) -> None:
        self.left_s -= monotonic() - self.counted_s


def bytes_in(holder: "Holder", is_gpu: bool) -> float:
    return sum(size for device, size in holder.bytes.items() if (device != HOST) == is_gpu)


def chains_graphs(holder: "Holder", node: "int | None") -> bool:
    """Whether it has autograd nodes from both before and after the one with that number."""
    return (
        node is not None
        and holder.oldest_node < node <= holder.newest_node
        and (holder.has_scalar_graph or holder.graphs >= MIN_GRAPHS or holder.oldest_node < 0)
    )


def is_temporary(probes: "Probes", holder: "Holder") -> bool:
    """A local variable of a library, or of a model's forward pass."""
    scope = holder.scope
    return bool(
        scope and (scope.co_name == "forward" or not probes.is_user_code(scope.co_filename))
    )


def describe(
    probes: "Probes", heap: "Heap", sizes: "dict[Holder, dict[str, float]]", node: "int | None"
) -> "list[dict[str, Any]]":
    """The first holders in `sizes`, and those that keep graphs, as `struct memory_owner`."""
    large = [holder for holder in sizes if min(sizes[holder].values()) >= MIN_BYTES]
    chains = sorted((h for h in sizes if chains_graphs(h, node)), key=lambda h: h.oldest_node)
    find_lines = probes.load("lines")["find_lines"]
    return [
        {
            "name": holder.name,
            "lines": find_lines(holder, heap.user_code.values()),
            "tensors": round(holder.tensors),
            "has_graph": holder.graphs > 0,
            "chains_graphs": holder in chains,
            "is_temporary": is_temporary(probes, holder),
            **{name: round(size) for name, size in sizes[holder].items()},
        }
        for holder in dict.fromkeys(large[:MAX_HOLDERS] + chains[:MAX_HOLDERS])
    ]


class Growth:
    """Compares each look with the one before."""

    def __init__(self) -> None:
        self.pid, self.budget = os.getpid(), Budget()
        self.totals: dict[bool, int] = {}
        self.holders: dict[object, Holder] = {}
        self.steps, self.has_sent = 0, False

    def compare(self, probes: "Probes", heap: "Heap", is_gpu: bool, total: int) -> "dict[str, Any]":
        sizes = {}
        for key, holder in heap.holders.items():
            # One that was not there may be the local variable of a function that has just begun.
            if key in self.holders and (holder.bytes or holder.graphs):
                size = bytes_in(holder, is_gpu)
                sizes[holder] = {"bytes": size, "grown": size - bytes_in(self.holders[key], is_gpu)}
        sizes = dict(sorted(sizes.items(), key=lambda pair: -pair[1]["grown"]))
        newest = max((holder.newest_node for holder in self.holders.values()), default=-1)
        grown = total - self.totals[is_gpu]
        holders = describe(probes, heap, sizes, newest + 1 or None) if grown > 0 else []
        steps = probes.steps - self.steps
        return {"bytes": total, "grown": grown, "steps": steps, "holders": holders}

    def look(self, probes: "Probes") -> None:
        heap: Heap = probes.load("heap")["Heap"](probes, LOOK_S)
        on_gpus = probes.load("memory")["allocated_bytes"](probes.torch) if probes.torch else ()
        totals = {False: resident_bytes(), True: sum(on_gpus)}
        if self.totals:
            host, gpu = (self.compare(probes, heap, *total) for total in totals.items())
            if host["holders"] or gpu["holders"] or self.has_sent:
                probes.send("growth", host=host, gpu=gpu)
                self.has_sent = True
        self.totals, self.holders, self.steps = totals, heap.holders, probes.steps


growth, failures = Growth(), Budget()


def is_importing(probes: "Probes") -> bool:
    """A program may also do all its work while it is being imported, but not in a library."""
    frame: FrameType | None = sys._getframe()
    while frame and not probes.is_user_code(frame.f_code.co_filename):
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False


def can_read_tensors(probes: "Probes") -> bool:
    in_backward = probes.torch and probes.torch._C._current_graph_task_id() >= 0
    return probes.training_thread == probes.main_thread and not in_backward


def look(probes: "Probes") -> None:
    global growth
    if growth.pid != os.getpid():
        growth = Growth()
    if can_read_tensors(probes) and not is_importing(probes) and growth.budget.start():
        growth.look(probes)
        growth.budget.stop()


class PendingLook:
    """Python calls it in the main thread between two instructions, as it does a signal handler.
    The call is a test of its truth, because a ctypes callback would lose a KeyboardInterrupt."""

    def __init__(self) -> None:
        self.look: Callable[[Probes], None] | None = None

    def request(self, probes: "Probes", look: "Callable[[Probes], None]" = look) -> None:
        import ctypes

        if self.look:
            return
        self.probes, self.look = probes, probes.outside_compiler(probes.guard("holders", look))
        api = ctypes.PyDLL(None)
        if api.Py_AddPendingCall(api.PyObject_IsTrue, ctypes.py_object(self)) < 0:
            self.look = None

    def __bool__(self) -> bool:
        try:
            if self.look and not sys.is_finalizing():
                self.look(self.probes)
        finally:
            self.look = None
        return False


answer = PendingLook().request


def allocating_lines(probes: "Probes", device: int) -> "list[dict[str, Any]]":
    """Only if PyTorch keeps the stack of each allocation."""
    lines: dict[tuple[str, int], dict[str, Any]] = {}
    for segment in probes.torch.cuda.memory._snapshot()["segments"]:
        for block in segment["blocks"] if segment["device"] == device else ():
            frames = block.get("frames", ()) if block["state"] != "inactive" else ()
            frame = next((each for each in frames if probes.is_user_code(each["filename"])), None)
            if frame:
                place = {"file": frame["filename"], "line": frame["line"]}
                new = {"lines": [place], "bytes": 0, "tensors": 0}
                line = lines.setdefault((frame["filename"], frame["line"]), new)
                line["bytes"] += block["size"]
                line["tensors"] += 1
    return sorted(lines.values(), key=lambda line: -line["bytes"])[:MAX_HOLDERS]


def contents(
    probes: "Probes", device: int, node: "int | None", limit_s: float = FAILURE_LOOK_S
) -> "dict[str, Any]":
    """What is on the device. Nothing if the job runs out so often that it must be catching it."""
    if sys.is_finalizing() or not failures.start():
        return {}
    heap: Heap = probes.load("heap")["Heap"](probes, limit_s)
    holders = sorted(heap.holders.values(), key=lambda holder: -holder.bytes.get(device, 0))
    sizes = {holder: {"bytes": holder.bytes.get(device, 0)} for holder in holders}
    found: dict[str, Any] = {role.name: round(role.bytes.get(device, 0)) for role in heap.roles}
    found["holders"] = describe(probes, heap, sizes, node)
    if "memory" in probes.debug:
        found["lines"] = allocating_lines(probes, device)
    failures.stop()
    return found


pending_owners = PendingLook()


def answer_owners(probes: "Probes", address: bytes) -> None:
    """For `gpuwhy inspect`: what is on the GPU of which the process uses most."""

    def send(probes: "Probes") -> None:
        sizes = probes.load("memory")["allocated_bytes"](probes.torch)
        if any(sizes) and can_read_tensors(probes):
            device = sizes.index(max(sizes))
            counters = probes.torch.cuda.memory_stats_as_nested_dict(device)
            probes.send_to(
                address,
                "owners",
                allocated=sizes[device],
                reserved=counters["reserved_bytes"]["all"]["current"],
                **contents(probes, device, None, LOOK_S),
            )

    if probes.torch:
        pending_owners.request(probes, send)
