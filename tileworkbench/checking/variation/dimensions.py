"""The dimensions of a problem: which axes of the inputs must change size together."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from tileworkbench.checking.variation.inputs import Inputs

MOST_SPLIT = 6
"""How many axes of one size are tried in all their groupings."""

Axis = tuple[int, int]
"""An input's leaf, and one of its axes."""


@dataclass(frozen=True)
class Dimension:
    """Axes of one `size`, or of a multiple of it. `label` tells it from others of the same size."""

    size: int
    axes: tuple[Axis, ...]
    label: str = ""


def ragged(size: int) -> int:
    """An odd size a little below `size`, which no tile divides."""
    return size - 2 if size % 2 else size - 3 if size > 8 else size - 1


def whole(size: int) -> int:
    """The next power of two, which leaves no tile partial. There `n // T + 1` and `n % T` go wrong."""
    return 1 << (size - 1).bit_length()


def larger(size: int) -> int:
    """A size a little past the next power of two, which needs another tile."""
    return whole(size) + 3


def by_size(inputs: Inputs, keep: Collection[int]) -> list[Dimension]:
    """Takes all the axes of one size to be one dimension."""
    axes: dict[int, list[Axis]] = {}
    for leaf, tensor in inputs.tensors.items():
        for axis, size in enumerate(tensor.shape):
            if size > 1 and size not in keep:
                axes.setdefault(size, []).append((leaf, axis))
    return [Dimension(size, tuple(places)) for size, places in axes.items()]


def discovered(
    inputs: Inputs, keep: Collection[int], accepts: Callable[[Dimension], bool], *, split: bool
) -> list[Dimension]:
    """The dimensions that the reference `accepts` a change of.

    One that it refuses is tried with its multiples, such as twice a size. With `split`, the axes of a square
    input are parted, since a square hides a mix-up of rows and columns.
    """
    found: list[Dimension] = []
    tied = by_size(inputs, keep)
    for dimension in tied:
        multiples = [
            other
            for other in tied
            if other.size in (2 * dimension.size, 3 * dimension.size, 4 * dimension.size)
        ]
        joined = (Dimension(dimension.size, dimension.axes + other.axes) for other in multiples)
        if accepts(dimension):
            found += (split and _parts(inputs, dimension, accepts)) or [dimension]
        else:
            found += itertools.islice(filter(accepts, joined), 1)
    return found


def _parts(inputs: Inputs, tied: Dimension, accepts: Callable[[Dimension], bool]) -> list[Dimension]:
    """The smallest groups of axes that can change alone, if they make up the whole.

    A reference often allows more than the op, such as keys longer than queries, so inputs of one shape are
    kept alike unless that gives no parts.
    """
    leaves = [leaf for leaf, _ in tied.axes]
    if len(set(leaves)) == len(leaves) or len(leaves) > MOST_SPLIT:
        return []
    alike: dict[object, list[Axis]] = {}
    for leaf, axis in tied.axes:
        alike.setdefault((inputs.tensors[leaf].shape, axis), []).append((leaf, axis))
    for units in list(alike.values()), [[axis] for axis in tied.axes]:
        parts: list[Dimension] = []
        for axes in _unions(units):
            if all(set(axes).isdisjoint(part.axes) for part in parts):
                leaf, axis = axes[0]
                part = Dimension(tied.size, axes, f" along axis {axis} of {inputs.names[leaf]}")
                parts += [part] * accepts(part)
        if sum(len(part.axes) for part in parts) == len(tied.axes):
            return parts
    return []


def _unions(units: Sequence[list[Axis]]) -> Iterator[tuple[Axis, ...]]:
    """The unions of some but not all of the units, smallest first."""
    for count in range(1, len(units)):
        for chosen in itertools.combinations(units, count):
            yield tuple(itertools.chain(*chosen))
