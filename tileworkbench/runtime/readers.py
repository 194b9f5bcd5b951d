"""Finds the earlier launch that a new one repeats, with code written for the types of its arguments.

A loop that classified each argument would take longer than the driver's launch. For a tensor and a
constant, `Reader.fill` is roughly:

    a0, a1 = args
    if type(a0) is not Tensor or type(a1) is not int: return None
    brief = (scope, get_ident(), dependent, a0.data_ptr() % 16, a1)
    if brief != latest.brief or not latest.same_layouts(a0):
        latest = table[brief, (a0.dtype, a0.shape, a0.stride(), a0.get_device())]
    latest.pack(a0.data_ptr())
    return prepared, ...
"""

import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..language.annotations import Annotation
from .arguments import members_of
from .arrays import is_tensor, read_array
from .records import weak_memory, weaken
from .specialise import ALIGNMENT

MOST_ENTRIES = 1024
_SOURCE = """\
def identify(args, scope, dependent):
    {lines}
    return {brief}, {layouts}, {tensors}

def fill(args, scope, dependent):
    global latest
    {lines}
    brief, entry = {brief}, latest
    if brief != entry.brief or not entry.same_layouts{tensors}:
        entry = latest = table[brief, {layouts}]
    varying, found, tensors = {varying}, entry.found, entry.tensors
    entry.pack(*varying)
    if varying != found[1] or {other_tensors}:
        entry.tensors = tensors = {references}
        entry.found = found = found[0], varying, {held}, {bases}
    return found
"""


@dataclass(slots=True)
class _Entry:
    """`found` is the last result of `fill`, which serves again for the same tensors and scalars."""

    brief: tuple[Any, ...]
    same_layouts: Callable[..., bool]
    pack: Callable[..., None]
    found: tuple[Any, ...]
    tensors: tuple[weakref.ref[Any], ...] = ()


class Reader:
    """Keeps launches whose arguments have the types of `args`, which `bind` has accepted.

    `fill(args, scope, dependent)` gives None for other types, and raises KeyError if no launch differs from
    this one only in addresses and scalars. Otherwise it packs those, and returns what was prepared, the
    packed values, the arguments held weakly, and for each array a weak reference to what it is a view of.
    """

    def __init__(self, args: tuple[Any, ...], annotations: Sequence[Annotation]) -> None:
        writer = _Writer()
        held = writer.sequence("args", "a", args, annotations)
        writer.varying += writer.listed
        parts = ("brief", "layouts", "tensors", "varying", "bases")
        others = [f"tensors[{i}]() is not {name}" for i, name in enumerate(writer.tensors)]
        source = _SOURCE.format(
            lines="\n    ".join(writer.lines),
            held=held,
            references=_tuple([f"ref({name})" for name in writer.tensors]),
            other_tensors=" or ".join(others) if others and "weaken" not in held else "True",
            **{name: _tuple(getattr(writer, name)) for name in parts},
        )
        self._table: dict[Any, _Entry] = {}
        self._names = {**writer.names, "table": self._table}
        exec(compile(source, "<argument reader>", "exec"), self._names)
        self.fill: Callable[[Any, object, bool], Any] = self._names["fill"]

    def keep(
        self, args: Any, scope: object, dependent: bool, pack: Callable[..., None], prepared: Any
    ) -> bool:
        """False if the arguments have other types."""
        if (identity := self._names["identify"](args, scope, dependent)) is None:
            return False
        brief, layouts, tensors = identity
        if len(self._table) >= MOST_ENTRIES:
            self._table.clear()
        self._names["latest"] = self._table[brief, layouts] = _Entry(
            brief, _layout_test(tensors), pack, (prepared, None)
        )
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
    """Each method writes the lines for one value, and returns an expression that holds it weakly."""

    def __init__(self) -> None:
        self.lines = ["if type(args) is list: args = tuple(args)"]
        self.brief = ["scope", "get_ident()", "dependent"]
        self.layouts: list[str] = []
        self.tensors: list[str] = []
        self.varying: list[str] = []
        self.listed: list[str] = []
        self.bases: list[str] = []
        self.names: dict[str, Any] = {
            "get_ident": threading.get_ident,
            "ref": weakref.ref,
            **{helper.__name__: helper for helper in (members_of, read_array, weak_memory, weaken)},
        }

    def _expect(self, name: str, value: Any, or_else: str = "") -> None:
        kind = f"type{len(self.names)}"
        self.names[kind] = type(value)
        self.lines.append(f"if type({name}) is not {kind}{or_else}: return None")

    def sequence(
        self, name: str, prefix: str, items: Sequence[Any], annotations: Sequence[Annotation]
    ) -> str:
        self._expect(name, items, f" or len({name}) != {len(items)}")
        return _tuple(self._members(name, prefix, items, annotations))

    def _members(
        self, source: str, prefix: str, items: Sequence[Any], annotations: Sequence[Annotation]
    ) -> list[str]:
        names = [f"{prefix}{i}" for i in range(len(items))]
        self.lines.append(f"{_tuple(names)} = {source}")
        return list(map(self._value, names, items, annotations))

    def _value(self, name: str, value: Any, annotation: Annotation) -> str:
        if isinstance(value, list):
            first = len(self.varying)
            held = self.sequence(name, f"{name}_", value, [Annotation()] * len(value))
            self.listed += self.varying[first:]
            del self.varying[first:]
            return f"[*{held}]"
        members = members_of(value)
        if members is not None:
            inner = [annotation.item(i, len(members)) for i in range(len(members))]
            if type(value) is tuple:
                return self.sequence(name, f"{name}_", value, inner)
            self._expect(name, value)
            self._members(f"members_of({name}).values()", f"{name}_", list(members.values()), inner)
            return f"weaken({name})"
        self._expect(name, value)
        if annotation.constant:
            self.brief.append(f"float({name}).hex()" if isinstance(value, float | np.floating) else name)
        elif is_tensor(value):
            self.lines.append(f"{name}_address = {name}.data_ptr()")
            self._array(name)
            self.tensors.append(name)
            self.layouts += [f"{name}.{fact}" for fact in ("dtype", "shape", "stride()", "get_device()")]
            self.bases.append(f"None if (base := {name}._base) is None else ref(base)")
            return f"tensors[{len(self.tensors) - 1}]"
        elif read_array(value) is not None:
            self.lines.append(f"{name}_address, *{name}_layout, _, _ = read_array({name})")
            self._array(name, f"*{name}_layout")
            self.bases.append(f"weak_memory({name})")
            return f"weaken({name})"
        else:
            self.varying.append(name)
        return name

    def _array(self, name: str, *layout: str) -> None:
        self.brief += [*layout, f"{name}_address % {ALIGNMENT}"]
        self.varying.append(f"{name}_address")
