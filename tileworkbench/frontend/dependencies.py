"""What a compilation read from outside its arguments, so that a change there compiles it again."""

import sys
from collections.abc import Hashable, Iterator, Mapping
from enum import Enum
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_MISSING = object()
_PLAIN = (bool, int, float, str)
_DEPTH = 4


class Dependencies:
    def __init__(self) -> None:
        self._names: dict[tuple[int, str], tuple[Mapping[str, Any], str, Any]] = {}
        self._cells: dict[int, tuple[CellType, Any]] = {}
        self._contents: dict[int, tuple[Any, Hashable]] = {}
        self._helpers: dict[FunctionType, tuple[CodeType, Any]] = {}
        self._followed: set[CodeType] = set()
        self._bindings: tuple[tuple[Mapping[str, Any], str, Any], ...] = ()

    def name(self, namespace: Mapping[str, Any], name: str) -> None:
        """Notes a read of a global or of an attribute; that the name was absent counts too."""
        self._names[id(namespace), name] = namespace, name, namespace.get(name, _MISSING)

    def attribute(self, owner: ModuleType | type, name: str) -> None:
        if not _is_installed(owner):
            for holder in getattr(owner, "__mro__", (owner,))[: -1 if isinstance(owner, type) else None]:
                self.name(vars(holder), name)

    def cell(self, cell: CellType) -> None:
        self._cells[id(cell)] = cell, cell.cell_contents

    def helper(self, function: FunctionType) -> None:
        """Notes a call. IPython's `%autoreload` edits a function in place, without rebinding its name."""
        self._helpers[function] = function.__code__, function.__defaults__

    def contents(self, value: Any) -> None:
        """Notes a read inside a list, dict or object, which can change without being rebound."""
        self._contents[id(value)] = value, None

    def python(self, value: Any, code: CodeType) -> None:
        """Notes all that `code`, run as plain Python, may reach through `value`."""
        if isinstance(value, ModuleType | type):
            for name in _names(code):
                if name in vars(value) and (id(vars(value)), name) not in self._names:
                    self.attribute(value, name)
                    if not _is_installed(value):
                        self.python(vars(value)[name], code)
        elif isinstance(value, FunctionType):
            self._follow(value)
        elif isinstance(value, np.ndarray) or _members(value) is not None:
            self.contents(value)

    def _follow(self, function: FunctionType) -> None:
        code = function.__code__
        if code in self._followed or _is_installed(function):
            return
        self._followed.add(code)
        self.helper(function)
        for name in _names(code):
            if name in function.__globals__:
                self.name(function.__globals__, name)
                self.python(function.__globals__[name], code)
        for cell in function.__closure__ or ():
            self.cell(cell)
            self.python(cell.cell_contents, code)

    def seal(self) -> None:
        """Records contents as they are once compile-time code, which may change them, has run."""
        self._contents = {key: (value, _fingerprint(value)) for key, (value, _) in self._contents.items()}
        self._bindings = tuple(self._names.values())

    def unchanged(self) -> bool:
        """Every launch asks this, so the usual case takes as few steps as it can."""
        for namespace, name, old in self._bindings:
            new = namespace.get(name, _MISSING)
            if new is not old and not _equal(new, old):
                return False
        if not self._helpers and not self._cells and not self._contents:
            return True
        for function, (code, defaults) in self._helpers.items():
            if function.__code__ is not code or function.__defaults__ is not defaults:
                return False
        for cell, old in self._cells.values():
            if cell.cell_contents is not old and not _equal(cell.cell_contents, old):
                return False
        return all(_fingerprint(value) == old for value, old in self._contents.values())


def _equal(new: Any, old: Any) -> bool:
    if type(new) is tuple and type(old) is tuple:
        return len(new) == len(old) and all(a is b or _equal(a, b) for a, b in zip(new, old))
    return type(new) is type(old) and type(new) in _PLAIN and repr(new) == repr(old)


def _is_installed(value: Any) -> bool:
    """Whether a module, class or function is the language's, Python's or torch's, which nobody edits."""
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    package = module.partition(".")[0]
    return package in ("tileworkbench", "torch", "numpy") or package in sys.stdlib_module_names


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _members(value: Any) -> Any:
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, list | tuple | set):
        return value
    if isinstance(value, ModuleType | type | FunctionType | Enum):
        return None
    return vars(value).items() if hasattr(value, "__dict__") else None


def _fingerprint(value: Any, depth: int = 2 * _DEPTH) -> Hashable:
    if type(value) in _PLAIN:
        return repr(value)
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    members = _members(value) if depth else None
    return id(value) if members is None else tuple(_fingerprint(member, depth - 1) for member in members)
