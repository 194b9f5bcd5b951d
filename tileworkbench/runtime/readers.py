"""Writes a straight-line function that reads arguments of given types, as a repeated launch must.

A loop that classifies each argument would take as long as the driver's launch itself. For a tensor and a
constant, the function is roughly:

    def read(args, scope, dependent):
        if type(args) is not type0 or len(args) != 2: return None
        a0, a1, = args
        if type(a0) is not type1: return None
        a0_address = a0.data_ptr()
        if type(a1) is not type2: return None
        return (identity, scope, get_ident(), dependent, a0.dtype, a0.shape, ..., a1), (a0_address,), ...
"""

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..language.annotations import Annotation
from .arguments import members_of
from .arrays import is_tensor, read_array
from .records import weak_memory, weaken
from .specialise import ALIGNMENT

Reading = tuple[tuple[Any, ...], tuple[Any, ...], tuple[Any, ...], tuple[Any, ...]]
"""The key that two launches share if they differ only in the varying values; those values; the arguments
held weakly; and for each array, a weak reference to what it is a view of."""
Reader = Callable[[Any, object, bool], Reading | None]
"""Of the arguments, the scope's token and whether the launch is dependent. None if the types differ."""


def make_reader(args: tuple[Any, ...], annotations: Sequence[Annotation]) -> Reader:
    """For arguments that hold no list, and that `bind` has accepted."""
    writer = _Writer()
    writer.lines.append("if type(args) is list: args = tuple(args)")
    held = writer.sequence("args", "a", args, annotations)
    key = ["identity", "scope", "get_ident()", "dependent", *writer.key]
    result = ", ".join([_tuple(key), _tuple(writer.varying), held, _tuple(writer.bases)])
    source = "\n    ".join(["def read(args, scope, dependent):", *writer.lines, f"return {result}"])
    exec(compile(source, "<argument reader>", "exec"), writer.names)
    return writer.names["read"]


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


class _Writer:
    """Each method writes the lines for one value, and returns an expression that holds it weakly."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.key: list[str] = []
        self.varying: list[str] = []
        self.bases: list[str] = []
        self.names: dict[str, Any] = {
            "identity": object(),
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
            self.key.append(f"float({name}).hex()" if isinstance(value, float | np.floating) else name)
        elif is_tensor(value):
            self.lines.append(f"{name}_address = {name}.data_ptr()")
            self._array(name, *(f"{name}.{fact}" for fact in ("dtype", "shape", "stride()", "get_device()")))
            self.bases.append(f"None if (base := {name}._base) is None else ref(base)")
            return f"ref({name})"
        elif read_array(value) is not None:
            self.lines.append(f"{name}_address, *{name}_layout, _, _ = read_array({name})")
            self._array(name, f"*{name}_layout")
            self.bases.append(f"weak_memory({name})")
            return f"weaken({name})"
        else:
            self.varying.append(name)
        return name

    def _array(self, name: str, *layout: str) -> None:
        self.key += [*layout, f"{name}_address % {ALIGNMENT}"]
        self.varying.append(f"{name}_address")
