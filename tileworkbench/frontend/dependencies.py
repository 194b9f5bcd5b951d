"""What a compilation read from outside its arguments, so that a change there compiles it again."""

import ctypes
import gc
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_MISSING = object()
_PLAIN = (bool, int, float, str)

State = Callable[[Any], Sequence[Any]]
"""Lists what an object holds now. The list keeps those objects alive, so that their identities stay valid."""


class Dependencies:
    def __init__(self) -> None:
        self._names: dict[tuple[int, str], tuple[Mapping[str, Any], str, Any]] = {}
        self._cells: dict[int, tuple[CellType, Any]] = {}
        self._helpers: dict[FunctionType, tuple[CodeType, Any, Any]] = {}
        self._watched: dict[tuple[int, State], Any] = {}
        self._bindings: tuple[tuple[Mapping[str, Any], str, Any], ...] = ()
        self._states: tuple[tuple[State, Any, Sequence[Any]], ...] = ()

    def name(self, namespace: Mapping[str, Any], name: str) -> None:
        """Notes a read of a global or of an attribute; that the name was absent counts too."""
        self._names[id(namespace), name] = namespace, name, namespace.get(name, _MISSING)

    def lookup(self, namespaces: Sequence[Mapping[str, Any]], name: str) -> Any:
        """Notes a search through namespaces up to the first that has the name, and gives its value there."""
        for namespace in namespaces:
            self.name(namespace, name)
            if name in namespace:
                return namespace[name]
        return _MISSING

    def attribute(self, owner: ModuleType | type, name: str) -> None:
        self.lookup(editable_namespaces(owner), name)

    def cell(self, cell: CellType) -> None:
        self._cells[id(cell)] = cell, cell.cell_contents

    def helper(self, function: FunctionType) -> None:
        """Notes a call. IPython's `%autoreload` edits a function in place, without rebinding its name."""
        self._helpers[function] = function.__code__, function.__defaults__, function.__kwdefaults__
        for name in function.__kwdefaults__ or ():
            self.name(function.__kwdefaults__ or {}, name)

    def contents(self, value: Any, state: State) -> None:
        """Notes a read inside an object, which can change without being rebound."""
        self._watched[id(value), state] = value

    def seal(self) -> None:
        """Records contents as they are once compile-time code, which may change them, has run."""
        self._states = tuple((state, value, state(value)) for (_, state), value in self._watched.items())
        self._bindings = tuple(self._names.values())

    def unchanged(self) -> bool:
        """Every launch asks this, so the usual case takes as few steps as it can."""
        for namespace, name, old in self._bindings:
            new = namespace.get(name, _MISSING)
            if new is not old and not _equal(new, old):
                return False
        if not self._helpers and not self._cells and not self._states:
            return True
        for helper, (code, defaults, named) in self._helpers.items():
            if helper.__code__ is not code or helper.__defaults__ is not defaults:
                return False
            if helper.__kwdefaults__ is not named:
                return False
        try:
            for cell, old in self._cells.values():
                if cell.cell_contents is not old and not _equal(cell.cell_contents, old):
                    return False
        except ValueError:  # the variable has been deleted
            return False
        for state, value, old in self._states:  # noqa: SIM110 - a generator would double the time
            if not _all_equal(state(value), old):
                return False
        return True


def _equal(new: Any, old: Any) -> bool:
    if type(new) is not type(old):
        return False
    if type(new) is tuple:
        return _all_equal(new, old)
    return new == old if type(new) is bytes else type(new) in _PLAIN and repr(new) == repr(old)


def _all_equal(new: Sequence[Any], old: Sequence[Any]) -> bool:
    return len(new) == len(old) and (
        all(map(operator.is_, new, old)) or all(a is b or _equal(a, b) for a, b in zip(new, old))
    )


def is_installed(module: str | None) -> bool:
    """Whether a module is the language's, Python's, NumPy's or torch's, which nobody edits."""
    package = (module or "").partition(".")[0]
    return package in ("tileworkbench", "torch", "numpy") or package in sys.stdlib_module_names


def editable_namespaces(owner: ModuleType | type) -> list[Mapping[str, Any]]:
    """Where Python looks for an attribute of a module or a class, as far as a user may edit it."""
    if isinstance(owner, ModuleType):
        return [] if is_installed(owner.__name__) else [vars(owner)]
    return [vars(kind) for kind in owner.__mro__ if not is_installed(kind.__module__)]


def entries(mapping: dict[Any, Any]) -> Sequence[Any]:
    return (*mapping, *mapping.values())


referents: State = gc.get_referents
"""The items of a list, set or deque, the slots of an instance, the parts of a method or a `partial`."""


def layout(array: Any) -> Sequence[Any]:
    """The sizes, strides and dtype of a NumPy array or a tensor."""
    return *array.shape, *(array.strides if isinstance(array, np.ndarray) else array.stride()), array.dtype


def elements(array: Any) -> Sequence[Any]:
    """Stands for the data of an array or a buffer. On a GPU, that is torch's count of writes to it."""
    if not hasattr(array, "untyped_storage"):
        return (np.asarray(array).tobytes(),)
    if not (array.is_cpu and array.data_ptr() > array.storage_offset() * array.itemsize):  # or has no memory
        return array.data_ptr(), None if array.is_inference() else array._version
    storage = array.untyped_storage()
    return array.storage_offset(), ctypes.string_at(storage.data_ptr(), storage.nbytes())
