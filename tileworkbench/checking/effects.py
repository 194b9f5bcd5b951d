"""What one launch reads and writes, and what was recorded of its arrays as it ran."""

import types
import weakref
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
import torch

from tileworkbench import runtime
from tileworkbench.analysis.outline import Access, Outline, Reduction, outline
from tileworkbench.ir import Function
from tileworkbench.runtime.arrays import Array, Memory, read_array


class Effects:
    """Arrays go by the expression that names them in the kernel. It keeps none of them alive."""

    def __init__(self, launch: runtime.Launch) -> None:
        self.function: Function = launch.compilation.interpreted
        self._grid, self._values = launch.grid, launch.values
        self._arrays = {name: a._replace(owner=None, lease=None) for name, a in launch.arrays.items()}
        lists = bool(launch.bound.lists)
        self._may_read, self._may_write = (launch.may_read, launch.may_write) if lists else ([], [])
        self.before: dict[str, torch.Tensor] = {}
        """What arrays held just before the launch, where that matters and an `Evidence` saw it."""
        self.versions: dict[str, tuple[int, int]] = {}
        """Torch's count of changes to each written tensor, before and after the launch."""
        self.in_backward = False
        """Whether autograd made the launch."""
        self.stack: list[tuple[types.CodeType, int]] = []
        """The code and the instruction of each call that led to the launch, where an `Evidence` saw it."""
        self.older: set[Memory] = set()
        """If it works in place, the arrays that those calls had in their variables."""
        self.uninitialised: list[str] = []
        """The arrays that it adds to, and that the launching code took straight from `torch.empty`."""
        self.repeats = 1
        """How often this very launch was made since the last check."""
        self.times_made = 1
        """The same for all of the run."""
        self.masks: dict[str, torch.Tensor] = {}
        """The elements that were written, for arrays where it took a run on poison to tell."""

    @cached_property
    def outline(self) -> Outline:
        return outline(self.function, self._grid, self._values)

    def accesses(self, name: str) -> list[Access]:
        """The accesses to an array. One through a pointer read from memory may reach any item of its list."""
        memory = self._arrays[name].span
        starts = {array.address for array in self._arrays.values()} - {memory.start}

        def reaches(access: Access) -> bool:
            if access.base is None:
                return "[" in name and name in (self._may_write if access.writes else self._may_read)
            return access.base in memory and access.base not in starts

        return [access for access in self.outline.accesses if reaches(access) and access.elements]

    def stores(self, name: str) -> list[Access]:
        return [access for access in self.accesses(name) if access.writes]

    def elements_read(self, name: str) -> float:
        return sum(access.elements for access in self.accesses(name) if access.reads)

    def reads_all(self, name: str) -> bool:
        """Whether it reads as many elements as an array has, from its first tiles to its last."""
        array = self._arrays[name]
        ends = outline(self.function, self._grid, self._values, loop_ends=True).accesses
        loads = [each for each in ends if each.reads and each.base == array.address and each.elements]
        places = [(each, each.index, each.tile) for each in loads if each.index is not None and each.tile]
        for axis, size in enumerate(array.shape) if loads and len(places) == len(loads) else ():
            first = [np.where(each.times > 0, index[axis], size).min() for each, index, _ in places]
            stops = [
                ((index[axis] + 1) * (each.times > 0)).max() * tile[axis] for each, index, tile in places
            ]
            if min(first) > 0 or max(stops) < size:
                return False
        return self.elements_read(name) >= size_of(array)

    @cached_property
    def read(self) -> list[str]:
        return [name for name in self._arrays if self.elements_read(name)]

    @cached_property
    def written(self) -> list[str]:
        return [name for name in self._arrays if self.stores(name)]

    @property
    def updated(self) -> list[str]:
        """The arrays whose result depends on what they held before."""
        return [name for name in self.written if name in self.read]

    @property
    def reworked(self) -> list[str]:
        """The updated arrays that it loads, and does not only reach with atomics."""
        return [name for name in self.updated if not all(access.writes for access in self.accesses(name))]

    @property
    def indices(self) -> list[str]:
        """The arrays of integers that it reads, which may decide where it goes."""
        return [name for name in self.read if not self._arrays[name].dtype.is_float]

    @property
    def follows_data(self) -> bool:
        """Whether data decide where it reads or writes."""
        return any(access.from_data for access in self.outline.accesses)

    @property
    def steered(self) -> list[str]:
        """The arrays in which data decide what is written."""
        return [name for name in self.written if any(store.from_data for store in self.stores(name))]

    def additions(self, name: str) -> list[Access]:
        """The atomic additions to an array."""
        return [store for store in self.stores(name) if store.op.get("mode") in ("add", "addf")]

    def reductions(self) -> set[Reduction]:
        """The kernel's own sums, and those that its blocks build up together with atomics."""
        found = set(self.outline.reductions)
        for name in self.written:
            if adds := [access for access in self.additions(name) if access.element.is_float]:
                length = round(sum(access.elements for access in adds) / size_of(self._arrays[name]))
                found.add(Reduction(adds[0].element, length, length))
        return found


EFFECTS: weakref.WeakKeyDictionary[runtime.Launch, Effects] = weakref.WeakKeyDictionary()


def effects_of(launch: runtime.Launch) -> Effects:
    if launch not in EFFECTS:
        EFFECTS[launch] = Effects(launch)
    return EFFECTS[launch]


def described(tensor: torch.Tensor | None) -> Array:
    """The address and layout of a tensor that a kernel could take."""
    array = read_array(tensor)
    assert array is not None
    return array


def size_of(array: Array) -> int:
    return torch.Size(array.shape).numel()


def lost_contents(launch: runtime.Launch, names: Collection[str]) -> list[str]:
    """Those of some arrays that have been overwritten or freed, with no record of what they held."""
    effects = effects_of(launch)
    return [n for n in names if n not in effects.before and (n in effects.written or n not in launch.tensors)]


def arguments_before(launch: runtime.Launch, needed: Collection[str] = ()) -> tuple[Any, ...] | None:
    """Arguments to repeat a launch with: as they were where that is on record, and zeros for freed arrays.

    None if the kernel's code has changed since, or the earlier contents of a `needed` array are lost.
    """
    effects, names = effects_of(launch), iter(launch.arrays)
    if lost_contents(launch, needed) or not launch.compilation.dependencies.unchanged():
        return None

    def argument(array: Array) -> torch.Tensor:
        name = next(names)
        if (known := effects.before.get(name, launch.tensors.get(name))) is not None:
            return known
        dtype = getattr(torch, array.dtype.name.rstrip("_"))
        zeros = torch.zeros(len(array.span) // array.itemsize, dtype=dtype, device=array.device)
        return zeros.as_strided(array.shape, array.strides)

    return launch.bound.arguments(argument)
