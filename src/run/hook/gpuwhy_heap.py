"""Finds which of the job's variables hold its memory, in RAM and on each GPU.

It runs none of the job's code: each object is read through the methods of its built-in base type.
Of a large container it reads a sample, and it stops at a deadline.

It must run in the thread that trains. PyTorch changes gradients and graphs without the GIL, so
reading them from another thread can crash the job.
"""

import gc
import sys
from _thread import get_ident
from collections import deque
from itertools import islice
from time import monotonic
from types import (
    CodeType,
    FrameType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    ModuleType,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from gpuwhy_probes import Probes

    Reader = Callable[["Node"], None]

HOST = -1  # as in Tensor.get_device()
MAX_NODES = 100_000
FEW_ITEMS = 16  # a container with more holds all that is in them, whatever its name there
SAMPLE_ITEMS, NESTED_SAMPLE_ITEMS = 512, 16
MAX_SKIPPED_ITEMS = 1_000_000
MAX_GRAPH_DEPTH = 20_000
LEAF_SEQUENCE = 2**63  # the node of a parameter has a sequence number above this
IS_FUNCTION = 1  # CO_OPTIMIZED

bases_of = vars(type)["__mro__"].__get__
members_of = vars(type)["__dict__"].__get__
name_of = vars(type)["__name__"].__get__
globals_of = vars(ModuleType)["__dict__"].__get__


class Holder:
    """A variable, or an attribute of all objects of one class."""

    def __init__(self, name: str, words: "set[str]", scope: "CodeType | None" = None) -> None:
        self.name, self.scope = name, scope
        self.words = words  # by which the code may refer to it
        self.bytes: dict[int, float] = {}  # by device
        self.tensors = self.graphs = 0.0
        self.has_scalar_graph = False
        # The sequence numbers of the autograd nodes that it reaches.
        self.oldest_node, self.newest_node = LEAF_SEQUENCE, -1


class Node:
    """An object that was reached. In a sample it stands for `weight` objects."""

    __slots__ = ("bytes", "device", "holder", "is_in_bulk", "value", "weight")

    def __init__(self, value: "Any", holder: Holder, weight: float, is_in_bulk: bool) -> None:
        self.value, self.holder, self.weight, self.is_in_bulk = value, holder, weight, is_in_bulk
        self.bytes, self.device = 0, HOST


def variables_of(frame: FrameType) -> "dict[str, Any]":
    """Before Python 3.13, f_locals is a copy that stays with the frame. It would keep objects
    alive, so it is emptied, and it is left alone where the job or a debugger may be using it."""
    code = frame.f_code
    is_traced = frame.f_trace or sys.gettrace() or sys.getprofile()
    if not code.co_flags & IS_FUNCTION or is_traced or {"locals", "exec"} & {*code.co_names}:
        return {}
    copy = frame.f_locals
    variables = dict(copy)
    if type(copy) is dict and sys.getrefcount(copy) == 3:
        copy.clear()
    return variables


def frames_of_job(probes: "Probes") -> "list[tuple[CodeType, dict[str, Any]]]":
    """Outermost first. The thread of a backward pass acts for the one that waits in backward()."""
    frames = sys._current_frames()
    frame: FrameType | None = frames[get_ident()]
    if probes.torch and probes.torch._C._current_graph_task_id() >= 0:
        frame = frames.get(probes.training_thread)
    frames.clear()  # it has this frame, and so would keep all the others alive
    found = []
    while frame:
        if not frame.f_code.co_filename.startswith(probes.directory):
            found.append((frame.f_code, variables_of(frame)))
        frame = frame.f_back
    return found[::-1]


class Heap:
    """One look. Afterwards it refers to none of the job's objects, except for their code."""

    def __init__(self, probes: "Probes", limit_s: float) -> None:
        self.is_user_code, self.torch = probes.is_user_code, probes.torch
        self.holders: dict[object, Holder] = {}
        self.parameters = Holder("parameters", set())
        self.gradients = Holder("gradients", set())
        self.optimizer = Holder("optimizer", set())
        self.roles = (self.parameters, self.gradients, self.optimizer)
        self.user_code: dict[int, CodeType] = {}
        self.user_modules: set[str] = set()
        self.nodes: dict[int, Node] = {}
        self.waiting: deque[tuple[Reader, Node]] = deque()
        self.readers: dict[int, Reader] = {}
        self.layouts: dict[int, tuple[Any, dict[str, Any]]] = {}
        self.array: Any = None
        self.deadline_s = monotonic() + limit_s
        try:
            if self.torch:
                with self.torch._C.DisableTorchFunction():
                    self.walk(probes)
            else:
                self.walk(probes)
        finally:
            self.nodes, self.readers, self.layouts = {}, {}, {}
            self.waiting.clear()

    def walk(self, probes: "Probes") -> None:
        frames = frames_of_job(probes)
        self.add_modules()
        for wants_users in (True, False):
            for code, variables in frames:
                if self.is_user_code(code.co_filename) == wants_users:
                    self.add_code(code)
                    self.add_variables(variables, code)
        while self.waiting and monotonic() < self.deadline_s:
            read, node = self.waiting.popleft()
            try:
                read(node)
            except (RuntimeError, TypeError, AttributeError, ValueError) as error:
                if probes.is_from_signal_handler(error):  # and not from a sparse tensor, say
                    raise
        for node in self.nodes.values():
            if node.bytes:
                sizes = node.holder.bytes
                sizes[node.device] = sizes.get(node.device, 0) + node.bytes * node.weight

    def add_modules(self) -> None:
        for name, module in sys.modules.copy().items():
            variables = globals_of(module) if issubclass(type(module), ModuleType) else {}
            file = variables.get("__file__", "" if name == "__main__" else None)
            if name == "numpy":
                self.array = variables.get("ndarray")
            if type(file) is str and self.is_user_code(file):
                self.user_modules.add(name)
                self.add_variables(variables, None)

    def add_code(self, code: CodeType) -> None:
        if self.is_user_code(code.co_filename):
            self.user_code[id(code)] = code

    def add_variables(self, variables: "dict[str, Any]", scope: "CodeType | None") -> None:
        for name, value in islice(variables.copy().items(), SAMPLE_ITEMS * 4):
            if type(name) is str and not name.startswith("__"):
                self.add(value, self.holder(name, name, scope), word=name)

    def holder(self, name: str, word: str, scope: "CodeType | None" = None) -> Holder:
        key = (name, id(scope))
        if key not in self.holders:
            self.holders[key] = Holder(name, {word}, scope)
        return self.holders[key]

    def add(
        self,
        value: object,
        holder: Holder,
        weight: float = 1,
        is_in_bulk: bool = False,
        word: str = "",
    ) -> None:
        known = self.nodes.get(id(value))
        # An optimizer's local variables, for one, may have reached its tensors first.
        if known and (known.holder in self.roles or holder not in self.roles):
            known.weight = 1  # it is shared, so the items outside of the sample have no others
            if word and type(value) in (list, dict, set, deque) and len(known.holder.words) < 8:
                known.holder.words.add(word)
        elif len(self.nodes) < MAX_NODES:
            node = self.nodes[id(value)] = Node(value, holder, weight, is_in_bulk)
            kind = type(value)
            if id(kind) not in self.readers:
                self.readers[id(kind)] = self.reader_for(kind)
            self.waiting.append((self.readers[id(kind)], node))

    def reader_for(self, kind: type) -> "Reader":
        for base in (str, bytes, bytearray, int, float):
            if issubclass(kind, base):
                return lambda node: setattr(node, "bytes", base.__sizeof__(node.value))
        for container in (list, tuple, dict, set, frozenset, deque):
            if issubclass(kind, container):
                return lambda node: self.read_container(node, container)
        readers: list[tuple[Any, Reader]] = [
            ((ModuleType, FrameType, CodeType), lambda _: None),
            (FunctionType, self.read_function),
            (type, self.read_class),
            (self.array or (), self.read_array),
            (self.torch.Tensor if self.torch else (), self.read_tensor),
        ]
        return next((read for base, read in readers if issubclass(kind, base)), self.read_object)

    def read_container(self, node: Node, base: "Any") -> None:
        value, count = node.value, base.__len__(node.value)
        node.bytes = base.__sizeof__(value)
        if type(value) is not base:
            self.read_attributes(node)
        if not count:
            return
        most = NESTED_SAMPLE_ITEMS if node.is_in_bulk else SAMPLE_ITEMS
        step = ((min(count, MAX_SKIPPED_ITEMS) - 1) // most + 1) | 1  # odd, for items in turns
        is_in_bulk = node.is_in_bulk or count > FEW_ITEMS
        views = (dict.values(value), dict.keys(value)) if base is dict else (base.__iter__(value),)
        for items in views:
            sample = list(islice(items, 0, MAX_SKIPPED_ITEMS, step))
            for item in sample:
                self.add(item, node.holder, node.weight * count / len(sample), is_in_bulk)

    def layout_of(self, kind: type) -> "tuple[Any, dict[str, Any]]":
        """The built-in descriptors of its __dict__, and of its slots."""
        if id(kind) not in self.layouts:
            dictionary, slots = None, {}
            for members in map(members_of, bases_of(kind)):
                found = members.get("__dict__")
                if type(found) is GetSetDescriptorType or type(found) is MemberDescriptorType:
                    dictionary = found
                for name, member in members.items() if "__slots__" in members else ():
                    if type(member) is MemberDescriptorType:
                        slots[name] = member
            self.layouts[id(kind)] = dictionary, slots
        return self.layouts[id(kind)]

    def attributes_of(self, value: object) -> "list[tuple[Any, Any]]":
        dictionary, slots = self.layout_of(type(value))
        attributes: list[tuple[Any, Any]] = []
        if dictionary:
            found = dictionary.__get__(value)
            self.nodes.setdefault(id(found), Node(found, self.parameters, 1, False))
            attributes += islice(dict.items(found), SAMPLE_ITEMS)
        for name, slot in slots.items():
            try:  # noqa: SIM105
                attributes.append((name, slot.__get__(value)))
            except AttributeError:
                pass
        return attributes

    def read_attributes(self, node: Node) -> None:
        kind = type(node.value)
        roles = {}
        if self.torch and issubclass(kind, self.torch.nn.Module):
            roles = {"_parameters": self.parameters, "_buffers": self.parameters}
        elif self.torch and issubclass(kind, self.torch.optim.Optimizer):
            roles = {"state": self.optimizer}
        for name, value in self.attributes_of(node.value):
            if type(name) is not str or value is None or (type(value) is dict and not value):
                continue
            if name == "_modules" and roles:  # however many, they are parts and not items
                for module in islice(dict.values(value), SAMPLE_ITEMS):
                    self.add(module, node.holder, node.weight, node.is_in_bulk)
            elif name in roles:
                self.add(value, roles[name], node.weight)
            elif node.is_in_bulk or node.holder in self.roles:
                self.add(value, node.holder, node.weight, node.is_in_bulk)
            else:
                self.add(value, self.holder(f"{name_of(kind)}.{name}", name), word=name)

    def read_object(self, node: Node) -> None:
        node.bytes = object.__sizeof__(node.value)
        self.add(type(node.value), node.holder)
        self.read_attributes(node)
        self.add_parts(node, gc.get_referents(node.value))

    def add_parts(self, node: Node, parts: "Iterable[object]") -> None:
        for part in islice(parts, SAMPLE_ITEMS):
            if id(part) not in self.nodes:
                self.add(part, node.holder, node.weight, node.is_in_bulk)

    def read_class(self, node: Node) -> None:
        members = members_of(node.value)
        module = members.get("__module__")
        if type(module) is str and module in self.user_modules:
            self.add_parts(node, bases_of(node.value))
            for name, value in members.items():
                self.add(value, self.holder(f"{name_of(node.value)}.{name}", name), word=name)

    def read_function(self, node: Node) -> None:
        function, code = node.value, node.value.__code__
        self.add_code(code)
        self.read_attributes(node)
        defaults = zip(
            code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1]
        )
        self.add_variables(dict(defaults), code)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            for value in gc.get_referents(cell):
                self.add(value, self.holder(name, name), node.weight, word=name)

    def read_array(self, node: Node) -> None:
        base = self.array.base.__get__(node.value)
        if base is None:
            node.bytes = self.array.nbytes.__get__(node.value)
        else:
            self.add(base, node.holder, node.weight, node.is_in_bulk)

    def read_tensor(self, node: Node) -> None:
        tensor, base = node.value, self.torch.Tensor
        if issubclass(type(tensor), self.torch.nn.Parameter):
            node.holder = self.parameters
        node.holder.tensors += node.weight
        if base.is_leaf.__get__(tensor):
            self.add(base.grad.__get__(tensor), self.gradients, node.weight)
        else:
            self.read_graph(node)
        subclasses = bases_of(type(tensor))[: -len(bases_of(base))]
        if any("__torch_dispatch__" in members_of(kind) for kind in subclasses):
            # Like DTensor, it has no memory but that of the tensors in it.
            self.add_parts(node, (value for _, value in self.attributes_of(tensor)))
        else:
            self.add_storage(node, base.untyped_storage(tensor))

    def add_storage(self, node: Node, storage: "Any") -> None:
        known = self.nodes.get(storage._cdata)
        if known:
            known.weight = 1
            known.holder = node.holder if node.holder in self.roles else known.holder
        elif storage.device.type != "meta":
            known = self.nodes[storage._cdata] = Node(None, node.holder, node.weight, False)
            known.bytes = storage.nbytes()
            known.device = HOST if storage.device.type == "cpu" else storage.device.index

    def read_graph(self, node: Node) -> None:
        """Follows the oldest input of each operation, which takes few steps through a whole one."""
        holder, operation = node.holder, self.torch.Tensor.grad_fn.__get__(node.value)
        holder.graphs += node.weight
        holder.has_scalar_graph |= self.torch.Tensor.numel(node.value) == 1
        holder.newest_node = max(holder.newest_node, operation._sequence_nr())
        for _ in range(1 if node.is_in_bulk else MAX_GRAPH_DEPTH):
            holder.oldest_node = min(holder.oldest_node, operation._sequence_nr())
            inputs = [each for each, _ in operation.next_functions if each is not None]
            if not inputs or monotonic() > self.deadline_s:
                return
            operation = min(inputs, key=lambda each: each._sequence_nr())
        if not node.is_in_bulk:
            holder.oldest_node = -1
