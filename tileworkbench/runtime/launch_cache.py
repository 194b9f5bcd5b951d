"""Finds the earlier launch that a new one repeats, with code written for the types of its arguments.

A loop that classified each argument would take longer than the driver's launch. For a tensor and a
constant, `LaunchCache.find` is roughly:

    a0, a1 = args
    if type(a0) is not Tensor or type(a1) is not int: return None
    brief = (scope, get_ident(), dependent, a0.data_ptr() % 16, a1)
    if brief != latest.brief or not latest.same_layouts(a0):
        latest = table[brief, (a0.dtype, a0.shape, a0.stride(), a0.get_device(), a0.is_neg())]
    latest.call.pack(a0.data_ptr())
    return latest
"""

import operator
import struct
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..language.annotations import Annotation
from .arguments import members_of
from .arrays import Memory, is_foreign, is_tensor, read_array
from .gpu import Call
from .history import NO_TRACE, Log, Trace, logs
from .records import Launch
from .specialise import ALIGNMENT

MOST_ENTRIES = 1024
MOST_CACHES, MOST_ARRAYS = 16, 256
"""For one kernel. Each length of a list needs a cache of its own, with lines for every array."""
REFUSALS = (TypeError, ValueError, OverflowError, RuntimeError, struct.error)
"""What reading or packing a bad argument raises. The thorough path then says which one it is."""
_SOURCE = """\
def identify(args, scope, dependent):
        {lines}
        return {brief}, {layouts}, {tensors}

def find(args, scope, dependent):
    global latest
    try:
        {lines}
        brief, ready = {brief}, latest
        if brief != ready.brief or not ready.same_layouts{tensors}:
            if (ready := table.get((brief, {layouts}))) is None: return None
            latest = ready
        varying, {memories} = {varying}, ready.trace.memories
        if varying != ready.packed {or_freed} {or_zero}:
            ready.packed, call, key = None, ready.call, (ready.pattern, {addresses})
            call.pack(*varying)
            log = logs.get(key, unknown)
            trace = log[-1]
            {memories} = trace.memories
            {renewals}
            memories = {memories}
            if varying != trace.varying or memories != trace.memories or call.grid != trace.grid:
                trace = new(Trace)  # its __init__ would take twice as long
                trace.key, trace.grid, trace.varying = key, call.grid, varying
                trace.memories, trace.number = memories, 0
            ready.trace, ready.log, ready.packed = trace, log, varying
    except REFUSALS:
        return None
    if ready.written: increment_version(ready.written({tensors}))
    return ready
"""


@dataclass(slots=True)
class Ready:
    """A launch that is ready to be repeated.

    `unchanged()` says whether the globals that the kernel read are as they were. `written` picks the tensors
    that it may write to, and `sizes` are the bytes that each tensor needs.
    """

    call: Call
    unchanged: Callable[[], bool]
    current_stream: Callable[[], int]
    written: Callable[[tuple[Any, ...]], Sequence[Any]] | None
    sizes: Sequence[int]
    has_foreign: bool
    pattern: Launch
    trace: Trace
    """What the history is to note for the latest arguments."""
    log: Log = field(default_factory=lambda: Log([NO_TRACE]))
    """Where it notes that. A log whose last trace has no key is none of the history's."""
    packed: tuple[Any, ...] | None = None
    """The scalars and addresses that `call` holds now."""
    brief: tuple[Any, ...] = ()
    same_layouts: Callable[..., bool] = bool


def keep(
    launch: Launch, call: Call, current_stream: Callable[[], int], scope: object, dependent: bool
) -> None:
    """Lets later launches of this kernel, in this scope and thread, repeat `call`."""
    if len(launch.arrays) > MOST_ARRAYS:
        return
    tensors = [name for name, array in launch.arrays.items() if is_tensor(array.owner)]
    written = _picker([i for i, name in enumerate(tensors) if name in launch.may_write])
    sizes = [len(launch.arrays[name].span) for name in tensors]
    unchanged = launch.compilation.dependencies.unchanged
    has_foreign = any(is_foreign(array.owner) for array in launch.arrays.values())
    trace = Trace.of(launch)
    ready = Ready(call, unchanged, current_stream, written, sizes, has_foreign, trace.key[0], trace)
    caches, entry = launch.kernel.launch_caches, (launch.args, scope, dependent, ready)
    if not any(cache.add(*entry) for cache in caches) and len(caches) < MOST_CACHES:
        cache = LaunchCache(launch.args, launch.kernel.annotations)
        cache.add(*entry)
        caches.append(cache)


def _picker(positions: Sequence[int]) -> Callable[[tuple[Any, ...]], Sequence[Any]] | None:
    if len(positions) == 1:
        return operator.itemgetter(slice(positions[0], positions[0] + 1))
    return operator.itemgetter(*positions) if positions else None


class LaunchCache:
    """Keeps launches whose arguments have the types of `args`, which `bind` has accepted.

    `find(args, scope, dependent)` gives the one that differs from these arguments only in addresses and
    scalars, with those packed and the written tensors' version counters advanced; or else None.
    """

    def __init__(self, args: tuple[Any, ...], annotations: Sequence[Annotation]) -> None:
        writer = _Writer()
        writer.sequence("args", "a", args, annotations)
        writer.varying += writer.listed
        memories = [f"{name}_memory" for name in writer.arrays]
        source = _SOURCE.format(
            lines="\n        ".join(writer.lines),
            renewals="\n            ".join(writer.renewals),
            addresses=", ".join(f"{name}_address" for name in writer.arrays),
            memories=_tuple(memories),
            or_freed=" ".join(f"or {memory}() is None" for memory in memories),
            or_zero=" ".join(f"or not {name}" for name in writer.floats),  # -0.0 equals 0.0
            **{name: _tuple(getattr(writer, name)) for name in ("brief", "layouts", "tensors", "varying")},
        )
        unknown = Log([Trace((), (-1,), (), (weakref.ref(set()),) * len(memories))])
        self._table: dict[Any, Ready] = {}
        self._names = {**writer.names, "table": self._table, "unknown": unknown}
        if writer.tensors:
            self._names["increment_version"] = sys.modules["torch"]._C._increment_version
        exec(compile(source, "<launch cache>", "exec"), self._names)
        self.find: Callable[[Any, object, bool], Ready | None] = self._names["find"]

    def add(self, args: Any, scope: object, dependent: bool, ready: Ready) -> bool:
        """False if the arguments have other types."""
        if (identity := self._names["identify"](args, scope, dependent)) is None:
            return False
        ready.brief, layouts, tensors = identity
        ready.same_layouts = _layout_test(tensors)
        if len(self._table) >= MOST_ENTRIES:
            self._table.clear()
        self._names["latest"] = self._table[ready.brief, layouts] = ready
        return True


def _layout_test(tensors: Sequence[Any]) -> Callable[..., bool]:
    """A quick test that may say yes only for the types, dtypes, devices, sizes and strides of `tensors`.

    torch's own guards do in one call what takes four for each tensor in Python. They are not public.
    """
    sizes, strides = [list(t.shape) for t in tensors], [list(t.stride()) for t in tensors]
    try:
        guards = sys.modules["torch"]._C._dynamo.guards
        return guards.TensorGuards(*tensors, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides).check
    except (KeyError, AttributeError, TypeError):
        return lambda *_: False


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


class _Writer:
    """Writes the lines that take the arguments apart, and collects the expressions for `_SOURCE`."""

    def __init__(self) -> None:
        self.lines = ["if type(args) is list: args = tuple(args)"]
        self.brief = ["scope", "get_ident()", "dependent"]
        self.layouts: list[str] = []
        self.tensors: list[str] = []
        self.varying: list[str] = []
        self.listed: list[str] = []
        self.floats: list[str] = []
        self.arrays: list[str] = []
        self.renewals: list[str] = []
        helpers = (threading.get_ident, members_of, read_array, Memory, Trace)
        self.names: dict[str, Any] = {helper.__name__: helper for helper in helpers}
        self.names |= {"ref": weakref.ref, "REFUSALS": REFUSALS, "logs": logs, "new": object.__new__}

    def _expect(self, name: str, value: Any, or_else: str = "") -> None:
        kind = f"type{len(self.names)}"
        self.names[kind] = type(value)
        self.lines.append(f"if type({name}) is not {kind}{or_else}: return None")

    def sequence(
        self, name: str, prefix: str, items: Sequence[Any], annotations: Sequence[Annotation]
    ) -> None:
        self._expect(name, items, f" or len({name}) != {len(items)}")
        self._members(name, prefix, items, annotations)

    def _members(
        self, source: str, prefix: str, items: Sequence[Any], annotations: Sequence[Annotation]
    ) -> None:
        names = [f"{prefix}{i}" for i in range(len(items))]
        self.lines.append(f"{_tuple(names)} = {source}")
        for name, item, annotation in zip(names, items, annotations):
            self._value(name, item, annotation)

    def _value(self, name: str, value: Any, annotation: Annotation) -> None:
        if isinstance(value, list):
            first = len(self.varying)
            self.sequence(name, f"{name}_", value, [Annotation()] * len(value))
            self.listed += self.varying[first:]
            del self.varying[first:]
        elif (members := members_of(value)) is None:
            self._leaf(name, value, annotation)
        else:
            inner = [annotation.item(i, len(members)) for i in range(len(members))]
            if type(value) is tuple:
                self.sequence(name, f"{name}_", value, inner)
            else:
                self._expect(name, value)
                self._members(f"members_of({name}).values()", f"{name}_", list(members.values()), inner)

    def _leaf(self, name: str, value: Any, annotation: Annotation) -> None:
        self._expect(name, value)
        if annotation.constant:
            self.brief.append(f"float({name}).hex()" if isinstance(value, float | np.floating) else name)
        elif is_tensor(value):
            self.lines.append(f"{name}_address = {name}.data_ptr()")
            too_small = f"(storage := {name}.untyped_storage()).nbytes() < ready.sizes[{len(self.tensors)}]"
            self._array(name, f"{too_small} or not storage.data_ptr()", "ref(storage)")
            self.tensors.append(name)
            facts = ("dtype", "shape", "stride()", "get_device()", "is_neg()")
            self.layouts += [f"{name}.{fact}" for fact in facts]
        elif read_array(value) is not None:
            self.lines.append(f"{name}_address, *{name}_layout, _, _ = read_array({name})")
            self.brief.append(f"*{name}_layout")
            self._array(name, f"not {name}_address", f"Memory.of({name}).reference")
        else:
            self.varying.append(name)
            self.floats += [name] * isinstance(value, float | np.floating)

    def _array(self, name: str, unallocated: str, reference: str) -> None:
        self.brief.append(f"{name}_address % {ALIGNMENT}")
        self.varying.append(f"{name}_address")
        self.arrays.append(name)
        self.renewals += [
            f"if {name}_memory() is None:",
            f"    if {unallocated}: return None",
            f"    {name}_memory = {reference}",
        ]
