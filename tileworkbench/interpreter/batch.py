"""Blocks that are at the same place in the kernel, and so can take each step together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..ir import Value
from ..ir.numerics import Array


@dataclass(slots=True)
class Batch:
    """Each block is a lane. A value has a leading axis of lanes, of length 1 if all lanes share it."""

    blocks: Array
    """Each lane's number in the grid, x fastest."""
    values: dict[Value, Array]
    shadows: dict[Value, Array] = field(default_factory=dict)
    """A monitor's notes on the elements of values, which travel with them. Absent means all zero."""

    def __len__(self) -> int:
        return len(self.blocks)

    def spread(self, x: Array) -> Array:
        """`x` with an entry for every lane."""
        return x if len(x) == len(self.blocks) else np.broadcast_to(x, (len(self.blocks), *x.shape[1:]))

    def take(self, lanes: Array, live: Iterable[Value]) -> Batch:
        """A batch of some lanes, with only the values that are still needed."""
        part = Batch(self.blocks[lanes], {})
        for value in live:
            for source, target in (self.values, part.values), (self.shadows, part.shadows):
                if (x := source.get(value)) is not None:
                    target[value] = x if len(x) == 1 else x[lanes]
        return part

    def assign(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        """Gives all the targets their sources' values at once."""
        self.values.update(zip(targets, [self.values[source] for source in sources]))
        if self.shadows:
            for target, shadow in zip(targets, [self.shadows.get(source) for source in sources]):
                if shadow is None:
                    self.shadows.pop(target, None)
                else:
                    self.shadows[target] = shadow


def merge(batches: Sequence[Batch], live: Iterable[Value]) -> Batch:
    """One batch of all the lanes, which have met again after a branch."""
    if len(batches) == 1:
        return batches[0]
    whole = Batch(np.concatenate([batch.blocks for batch in batches]), {})
    for value in live:
        whole.values[value] = _join(batches, [batch.values[value] for batch in batches])
        if any(value in batch.shadows for batch in batches):
            blank = np.zeros((1, *value.type.shape), np.uint8) if hasattr(value.type, "size") else _NO_NOTE
            whole.shadows[value] = _join(batches, [batch.shadows.get(value, blank) for batch in batches])
    return whole


_NO_NOTE = np.zeros(1, np.uint8)


def _join(batches: Sequence[Batch], parts: Sequence[Array]) -> Array:
    first = parts[0]
    if len(first) == 1 and all(part is first or _same_scalar(part, first) for part in parts):
        return first
    return np.concatenate([batch.spread(part) for batch, part in zip(batches, parts)])


def _same_scalar(x: Array, y: Array) -> bool:
    return x.size == y.size == 1 and x.tobytes() == y.tobytes()


def first_true(mask: Array) -> tuple[int, tuple[int, ...]]:
    """The lane and the element of the first true entry of a batched mask."""
    lane, *element = map(int, np.unravel_index(mask.argmax(), mask.shape))
    return lane, tuple(element)


def element_of(x: Array, lane: int, element: tuple[int, ...] = ()) -> bool | int | float:
    """One element of a batched value, whether or not the lanes share it."""
    return x[(lane if len(x) > 1 else 0, *element)].item()
