"""Records of launches: for observers, and the last few for `tw.check` to consult."""

import collections
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..compiler import Compilation
from .arguments import Bound, Slot, map_leaves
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
        return self.bound.slots(lambda _: 0)

    @property
    def values(self) -> list[bool | int | float]:
        """The flat parameters. The address of a list's table, which is made later, reads 0."""
        return [slot.value for slot in self.slots]

    def remember(self) -> None:
        what = (self.kernel, self.compilation, self.device, self.slots)
        varying = [slot.value for slot in self.slots if slot.varying]
        bases: list[Any] = []
        RECENT.append((what, self.grid, varying, weaken(self.args, bases), bases))


@dataclass(frozen=True)
class PastLaunch:
    """`args` is None once one of the arrays has been freed; `owners` are then the arrays that are left.

    Among those is the array behind a temporary view, such as `out` for `out.view(-1)`.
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


def weaken(value: Any, bases: list[Any]) -> Any:
    """`value` with each array replaced by a weak reference. One to the base of each view joins `bases`."""

    def weak(leaf: Any) -> Any:
        if not hasattr(type(leaf), "__dlpack__") and not hasattr(leaf, "__cuda_array_interface__"):
            return leaf
        base = getattr(leaf, "_base", getattr(leaf, "base", None))
        if hasattr(base, "shape") and type(base).__weakrefoffset__:
            bases.append(weakref.ref(base))
        return weakref.ref(leaf if type(leaf).__weakrefoffset__ else _Gone())

    return map_leaves(value, weak)


def recent_launches() -> list[PastLaunch]:
    """The last launches made outside `observe(None)`, oldest first. Remembering them keeps no array alive."""
    return [_recall(*entry) for entry in RECENT.copy()]


def _recall(what: Any, grid: tuple[int, ...], varying: list[Any], held: Any, bases: list[Any]) -> PastLaunch:
    kernel, compilation, device, slots = what
    arrays = []

    def revive(leaf: Any) -> Any:
        if type(leaf) is not weakref.ref:
            return leaf
        arrays.append(leaf())
        return arrays[-1]

    args: tuple[Any, ...] | None = map_leaves(tuple(held), revive)
    owners = [array for array in arrays if array is not None]
    if len(owners) < len(arrays):
        args = None
        owners += [array for base in bases if (array := base()) is not None]
    latest = iter(varying)
    values = [next(latest) if slot.varying else slot.value for slot in slots]
    return PastLaunch(kernel, compilation, device, grid, values, args, owners)
