"""Records of launches: for observers, and the last few for `tw.check` to consult."""

import collections
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..compiler import Compilation
from .arguments import Bound, Slot, map_leaves
from .arrays import is_array, is_tensor
from .kernel import Kernel

RECENT: collections.deque[tuple[Any, ...]] = collections.deque(maxlen=32)
"""Each holds (kernel, compilation, device, slots), the grid, the varying values, and weak references to the
arguments and to the arrays that they are views of."""


@dataclass(frozen=True, eq=False)
class Launch:
    """A launch that is about to run. `device` is "cuda" or "cpu"."""

    kernel: Kernel
    grid: tuple[int, ...]
    args: tuple[Any, ...]
    stream: Any
    compilation: Compilation
    device: str
    bound: Bound

    @cached_property
    def slots(self) -> list[Slot]:
        return self.bound.slots()

    @property
    def values(self) -> list[bool | int | float]:
        """The flat parameters. The address of a list's table, which is made later, reads 0."""
        return [slot.value for slot in self.slots]

    def remember(self) -> None:
        what = (self.kernel, self.compilation, self.device, self.slots)
        varying = [slot.value for slot in self.slots if slot.varying]
        bases = [weak_memory(array.owner) for array in self.bound.arrays]
        RECENT.append((what, self.grid, varying, weaken(self.args), bases))


@dataclass(frozen=True)
class PastLaunch:
    """`args` is None once one of the arrays has been freed; `owners` are then the arrays that are left.

    A temporary view, such as `out.view(-1)`, leaves the array or the torch storage that it showed.
    """

    kernel: Kernel
    compilation: Compilation
    device: str
    grid: tuple[int, ...]
    values: Sequence[bool | int | float]
    args: tuple[Any, ...] | None
    owners: Sequence[Any]


class _Gone:
    """Stands for an array that cannot be referred to weakly."""


def _weak(value: Any) -> weakref.ref[Any]:
    return weakref.ref(value if type(value).__weakrefoffset__ else _Gone())


def weaken(value: Any) -> Any:
    """`value` with each array replaced by a weak reference."""
    return map_leaves(value, lambda leaf: _weak(leaf) if is_array(leaf) else leaf)


def weak_memory(array: Any) -> weakref.ref[Any] | None:
    """What may outlive `array`, if that is a view."""
    base = array.untyped_storage() if is_tensor(array) else getattr(array, "base", None)
    return _weak(base) if is_tensor(array) or is_array(base) else None


def recent_launches() -> list[PastLaunch]:
    """The last launches made outside `observe(None)`, oldest first. Remembering them keeps no array alive."""
    return [_recall(*entry) for entry in RECENT.copy()]


def _recall(what: Any, grid: tuple[int, ...], varying: list[Any], held: Any, bases: Any) -> PastLaunch:
    kernel, compilation, device, slots = what
    arrays = []

    def revive(leaf: Any) -> Any:
        if type(leaf) is not weakref.ref:
            return leaf
        arrays.append(leaf())
        return arrays[-1]

    args = map_leaves(tuple(held), revive)
    left = [base() if array is None and base else array for array, base in zip(arrays, bases)]
    owners = [array for array in left if array is not None]
    if any(array is None for array in arrays):
        args = None
    latest = iter(varying)
    values = [next(latest) if slot.varying else slot.value for slot in slots]
    return PastLaunch(kernel, compilation, device, grid, values, args, owners)
