"""Finds all that compile-time Python may have read, by following the names that its code loads.

Any name that some reached code loads is looked up in every reached module, class and instance. That may
find too much, which only costs a needless compilation. What no code names, such as the rest of a model, is
left out.
"""

import array
import contextlib
import dataclasses
import dis
import itertools
import os
import sys
from collections.abc import Collection, Mapping
from functools import lru_cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..language.dtypes import DType
from .dependencies import (
    Dependencies,
    editable_namespaces,
    elements,
    entries,
    is_installed,
    layout,
    referents,
)

_LAYOUT = {"shape", "ndim", "dim", "size", "numel", "stride", "strides", "dtype", "itemsize", "element_size"}
_BY_STRING = {"getattr", "hasattr", "attrgetter", "globals"}
_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
_ATOMS = {bool, int, float, complex, bytes, type(None), object, DType}
_IMMUTABLE = (tuple, frozenset, range, slice, MethodType, property, staticmethod, classmethod)


class _Load(NamedTuple):
    name: str
    whole: bool = True
    """False where the code goes on to read only an array's shape, strides or dtype."""


class _Code(NamedTuple):
    variables: set[_Load]
    attributes: set[_Load]
    constants: list[Any]
    imports: set[str]


@lru_cache(maxsize=512)
def _scan(code: CodeType) -> _Code:
    """What `code` loads, with the functions and comprehensions inside it."""
    found = _Code(set(), set(), [], set())
    for this, following in itertools.pairwise(dis.get_instructions(code)):
        whole = following.opname not in ("LOAD_ATTR", "LOAD_METHOD") or following.argval not in _LAYOUT
        if this.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"):
            found.variables.add(_Load(this.argval, whole))
        elif this.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            found.attributes.add(_Load(this.argval, whole))
        elif this.opname == "IMPORT_NAME":
            found.imports.add(this.argval)
    for constant in code.co_consts:
        inner = _scan(constant) if isinstance(constant, CodeType) else _Code(set(), set(), [constant], set())
        found.variables.update(inner.variables)
        found.attributes.update(inner.attributes)
        found.constants.extend(inner.constants)
        found.imports.update(inner.imports)
    return found


class Reach:
    """Collects the compile-time expressions of one kernel. `note` then adds what they reach."""

    def __init__(self, dependencies: Dependencies) -> None:
        self._dependencies = dependencies
        self._pending: list[tuple[Any, bool]] = []
        self._seen: dict[tuple[int, bool], Any] = {}
        self._owners: list[tuple[list[Mapping[str, Any]], set[_Load]]] = []
        """The namespaces of each module, class and instance, and the attributes already looked up there."""
        self._attributes: set[_Load] = set()
        self._names: set[str] = set()
        self._strings: set[str] = set()

    def expression(self, code: CodeType, variables: Mapping[str, Any]) -> None:
        for name, whole in self._enter(code):
            self._pending.append((variables.get(name), whole))

    def note(self) -> None:
        """Call it once the expressions have run, since they may fill caches."""
        while self._pending:
            while self._pending:
                value, whole = self._pending.pop()
                if (id(value), whole) not in self._seen:
                    self._seen[id(value), whole] = value
                    self._visit(value, whole)
            self._look_up_attributes()
        if not self._names.isdisjoint(("environ", "getenv")):
            for name in filter(str.isidentifier, self._strings):
                self._dependencies.name(os.environ, name)

    def _enter(self, code: CodeType) -> set[_Load]:
        found = _scan(code)
        self._attributes |= found.attributes
        self._names.update(load.name for load in found.variables | found.attributes)
        self._follow(*found.constants, *map(sys.modules.get, found.imports))
        return found.variables

    def _follow(self, *values: Any) -> None:
        self._pending += [(value, True) for value in values]

    def _look_up_attributes(self) -> None:
        spelled = self._strings if self._names & _BY_STRING else set()
        everything = not self._names.isdisjoint(("vars", "__dict__"))
        for namespaces, done in self._owners:
            names = spelled.union(namespaces[0]) if everything else spelled
            for load in self._attributes.union(map(_Load, names)) - done:
                done.add(load)
                if load.name in spelled or any(load.name in namespace for namespace in namespaces):
                    self._pending.append((self._dependencies.lookup(namespaces, load.name), load.whole))

    def _own(self, namespaces: list[Mapping[str, Any]]) -> None:
        if namespaces:
            self._owners.append((namespaces, set()))

    def _visit(self, value: Any, whole: bool) -> None:
        if type(value) is str:
            self._strings.add(value)
        elif type(value) in _ATOMS or isinstance(value, np.generic | np.dtype) or value is os.environ:
            pass
        elif isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, ModuleType):
            self._own(editable_namespaces(value))
        elif isinstance(value, type):
            self._class(value, editable_namespaces(value), constructed=True)
        elif isinstance(value, np.ndarray) or hasattr(type(value), "untyped_storage"):
            for state in (layout, elements) if whole else (layout,):
                self._dependencies.contents(value, state)
        elif isinstance(value, bytearray | array.array | memoryview):
            self._dependencies.contents(value, elements)
        elif not type(value).__module__.startswith(__package__ or ""):
            self._instance(value)
        elif callable(value):  # a method that the kernel has looked up
            self._follow(getattr(value, "function", None), getattr(value, "receiver", None))

    def _function(self, function: FunctionType) -> None:
        self._follow(vars(function).get("__wrapped__"))
        if is_installed(function.__globals__.get("__name__")):
            return
        self._dependencies.helper(function)
        self._follow(function.__defaults__, *(function.__kwdefaults__ or {}).values())
        self._own([vars(function)])
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        for name, whole in self._enter(function.__code__):
            if name not in cells:
                self._pending.append((self._dependencies.lookup([function.__globals__], name), whole))
                continue
            with contextlib.suppress(ValueError):  # not assigned yet
                self._dependencies.cell(cells[name])
                self._pending.append((cells[name].cell_contents, whole))
        if "globals" in self._names:
            self._own([function.__globals__])

    def _class(self, kind: type, namespaces: list[Mapping[str, Any]], constructed: bool) -> None:
        """Python calls special methods without any code naming them."""
        self._own(namespaces)
        for namespace in editable_namespaces(kind):
            for name, member in namespace.items():
                special = name.startswith("__") and isinstance(
                    member, FunctionType | staticmethod | classmethod
                )
                if special and (constructed or name not in _CONSTRUCTORS):
                    self._dependencies.name(namespace, name)
                    self._follow(member)
        for namespace in editable_namespaces(kind)[1:]:
            self._own([namespace])  # an overridden method is still reached through super()

    def _instance(self, value: Any) -> None:
        kind, fields = type(value), getattr(value, "__dict__", None)
        if type(fields) is not dict:
            fields = None
        namespaces = [*([] if fields is None else [fields]), *editable_namespaces(kind)]
        if fields and hasattr(kind, "__getattr__"):
            # As torch's modules do, it may keep attributes in dicts of its own.
            namespaces += [member for member in fields.values() if isinstance(member, dict)]
        self._class(kind, namespaces, constructed=False)
        state = entries if isinstance(value, dict) else referents
        parts = [part for part in state(value) if part is not fields and part is not kind]
        self._follow(*parts)
        if (parts or isinstance(value, Collection)) and not isinstance(value, _IMMUTABLE):
            self._dependencies.contents(value, state)
        if fields and _read_whole(value):
            self._follow(fields)


def _read_whole(value: Any) -> bool:
    """Whether code that we do not follow, such as `asdict` or `UserDict`'s, reads all its attributes."""
    return isinstance(value, Collection) or dataclasses.is_dataclass(value) or hasattr(type(value), "__get__")
