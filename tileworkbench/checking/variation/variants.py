"""A recipe for one set of arguments, and how it is made from the user's."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from tileworkbench.checking.variation import values
from tileworkbench.checking.variation.dimensions import Dimension
from tileworkbench.checking.variation.inputs import Inputs
from tileworkbench.checking.variation.layouts import DENSE, Layout, Placed
from tileworkbench.runtime import sandbox

AS_GIVEN = "as given"


class Scaling(NamedTuple):
    leaves: tuple[int, ...]
    factor: float = 1
    shift: float = 0
    """In standard deviations."""


@dataclass(frozen=True)
class Variant:
    """What differs from the inputs as given. The same variant always makes the same arguments."""

    kind: str
    text: str = ""
    sizes: Mapping[Dimension, int] = field(default_factory=dict)
    seed: int | None = None
    scaling: Scaling | None = None
    layout: Layout = DENSE
    laid_out: int | None = None
    """The one leaf that takes the layout; by default all do."""
    reverse_blocks: bool = False
    numbers_follow: bool = True
    """Whether an integer argument that equals a size changes with it."""

    @property
    def is_given(self) -> bool:
        """Whether nothing differs. A shrunk case keeps its kind, but has other sizes."""
        return self.kind == AS_GIVEN and not self.sizes

    @property
    def description(self) -> str:
        resized = (f"{old.size} → {new}{old.label}" for old, new in self.sizes.items())
        return ", ".join(filter(None, [self.text, *resized]))


class Unbuildable(Exception):
    """No valid arguments fit a variant."""


@dataclass
class Maker:
    """`fixed` leaves keep their values: tensors are only cut to size, and integers stay as they are."""

    inputs: Inputs
    fixed: set[int] = field(default_factory=set)
    indices_may_repeat: bool = False
    """Whether indices that were distinct may stop being so, where a size leaves no room for them."""

    def measured(self) -> list[int]:
        """The leaves whose magnitude may change."""
        return [i for i, x in self.inputs.tensors.items() if i not in self.fixed and values.is_measured(x)]

    def numbers(self, variant: Variant) -> dict[int, int]:
        """The new values of the integer arguments that stand for a size."""
        sizes = {
            old.size: new for old, new in variant.sizes.items() if variant.numbers_follow and not old.label
        }
        leaves = enumerate(self.inputs.leaves)
        return {i: sizes[n] for i, n in leaves if type(n) is int and n in sizes and i not in self.fixed}

    def tensors(self, variant: Variant) -> dict[int, torch.Tensor]:
        """The values of the arrays, which may share memory with the user's."""
        given = self.inputs.tensors
        shapes = {leaf: list(tensor.shape) for leaf, tensor in given.items()}
        sizes: dict[int, int] = {}
        for dimension, new in variant.sizes.items():
            for leaf, axis in dimension.axes:
                old = given[leaf].shape[axis]
                shapes[leaf][axis] = old // dimension.size * new
                sizes[old] = min(sizes.get(old, shapes[leaf][axis]), shapes[leaf][axis])
        made = {}
        for leaf, tensor in given.items():
            x = values.resized(tensor, shapes[leaf], sizes, may_repeat=self.indices_may_repeat)
            if x is None:
                raise Unbuildable(f"the indices in {self.inputs.names[leaf]} cannot stay distinct")
            if variant.seed is not None and leaf not in self._steady():
                x = values.reseeded(tensor, x, generator_for(tensor, variant.seed, leaf))
            if variant.scaling and leaf in variant.scaling.leaves:
                x = values.scaled(x, variant.scaling.factor, variant.scaling.shift)
            made[leaf] = x
        return made

    def _steady(self) -> Collection[int]:
        """Several tensors of indices may belong together, as rows and columns do, so none is shuffled."""
        indices = {i for i, x in self.inputs.tensors.items() if x.dtype in (torch.int32, torch.int64)}
        return self.fixed | indices if len(indices) > 1 else self.fixed

    def arguments(
        self, variant: Variant, tensors: Mapping[int, torch.Tensor]
    ) -> tuple[tuple[Any, ...], list[Placed]]:
        """Fresh arguments that hold `tensors`, and the buffers that they lie in."""
        if variant.is_given:
            return self.inputs.rebuilt(dict(zip(tensors, sandbox.copy(list(tensors.values()))))), []
        placed = {
            leaf: Placed(
                x, self.inputs.tensors[leaf], variant.layout if variant.laid_out in (None, leaf) else DENSE
            )
            for leaf, x in tensors.items()
        }
        changed = {leaf: each.tensor for leaf, each in placed.items()} | self.numbers(variant)
        return self.inputs.rebuilt(changed), list(placed.values())


def generator_for(tensor: torch.Tensor, seed: int, leaf: int) -> torch.Generator:
    """Far from the small seeds that made the user's own data, and different for each leaf."""
    return torch.Generator(tensor.device).manual_seed(hash((seed, leaf)) % (1 << 62))
