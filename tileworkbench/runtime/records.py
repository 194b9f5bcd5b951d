"""The one record of a launch, which observers, the sandbox and the history all use."""

import itertools
import weakref
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..analysis.aliasing import Aliasing
from ..analysis.aliasing import Memory as Reach
from ..compiler import Compilation
from ..ir import Trait, ops
from .arguments import Bound
from .arrays import Array, Memory
from .kernel import Kernel
from .tensors import tensor_of

clock = itertools.count(1)
_reached: weakref.WeakKeyDictionary[Compilation, dict[Trait, frozenset[int]]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Launch:
    """A compiled kernel with its grid and arguments.

    `device` is "cuda" or "cpu", and `stream` is the driver's handle. A `captured` launch is being recorded
    in a CUDA graph. In one recalled from the history, arrays that have since been freed are None in `args`.
    """

    kernel: Kernel
    grid: tuple[int, ...]
    args: tuple[Any, ...]
    compilation: Compilation
    bound: Bound
    device: str
    memories: dict[str, Memory]
    stream: int = 0
    captured: bool = False
    number: int = field(default_factory=clock.__next__)
    """Rises with time."""

    @property
    def name(self) -> str:
        return self.kernel.name

    @cached_property
    def values(self) -> list[bool | int | float]:
        """The flat parameters. The address of a list's table, which is made later, reads 0."""
        return [slot.value for slot in self.bound.slots()]

    @cached_property
    def arrays(self) -> dict[str, Array]:
        """Each array's address and layout, by the expression that names it in the kernel."""
        return dict(self.bound.named_arrays())

    @cached_property
    def extents(self) -> list[int]:
        """How many bytes each array spans."""
        return [len(array.span) for array in self.arrays.values()]

    @cached_property
    def tensors(self) -> dict[str, Any]:
        """The arrays that still exist, as tensors that share their memory."""
        return {name: tensor_of(array) for name, array in self.arrays.items() if array.owner is not None}

    @property
    def freed(self) -> bool:
        return any(array.owner is None for array in self.arrays.values())

    @cached_property
    def may_write(self) -> list[str]:
        """The arrays that a store or an atomic in the kernel can reach, whether or not it runs."""
        return self._reached_by(Trait.WRITES)

    @cached_property
    def may_read(self) -> list[str]:
        """The same for loads and atomics."""
        return self._reached_by(Trait.READS)

    def _reached_by(self, trait: Trait) -> list[str]:
        known = _reached.setdefault(self.compilation, {})
        if trait not in known:
            known[trait] = _reached_parameters(self.compilation, trait)
        return self.bound.names_at(known[trait])


class _ArgumentsReached(Aliasing):
    """A pointer made from a number is a list's item, which `known` then names, or fills an untaken path."""

    transfer = {**Aliasing.transfer, ops.int_to_ptr: lambda op, address: Reach(frozenset(), False)}


def _reached_parameters(compilation: Compilation, trait: Trait) -> frozenset[int]:
    """The positions, among the flat parameters, of the arrays and lists that ops with a trait access."""
    function = compilation.tile_stages[0].function
    aliasing = _ArgumentsReached(function)
    reached = [aliasing.accessed(op).regions for op in function.ops if op.spec.has(trait)]
    positions = {value: i for i, value in enumerate(function.body.args)}
    return frozenset(
        positions[op["source"]]
        for op in function.ops
        if op.spec is ops.known and op["memory"] and op["source"] in positions
        if any(regions is None or op["memory"][0].removesuffix(".table") in regions for regions in reached)
    )
