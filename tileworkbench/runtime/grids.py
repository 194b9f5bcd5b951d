"""The grids that a launch accepts."""

import operator
from collections.abc import Sequence

from ..standalone.signatures import MOST_BLOCKS


def checked_grid(grid: Sequence[int]) -> tuple[int, ...]:
    """`grid` as Python integers, or an error that says what is wrong with it."""
    if not isinstance(grid, tuple | list):
        example = (
            f"({grid},), not {grid}"
            if isinstance(grid, int)
            else f"(ct.cdiv(n, TILE),), not {type(grid).__name__}"
        )
        raise TypeError(f"The grid is a tuple of block counts such as {example}.")
    if len(grid) > len(MOST_BLOCKS):
        raise ValueError(f"The grid {grid} has {len(grid)} axes: fold it into at most 3.")
    try:
        blocks = tuple(map(operator.index, grid))
    except TypeError:
        raise TypeError(f"The grid {grid} must hold integers: use ct.cdiv(n, TILE) or //, not /.") from None
    for axis, (count, most) in enumerate(zip(blocks, MOST_BLOCKS)):
        if not 0 <= count <= most:
            advice = (
                "a count cannot be negative" if count < 0 else f"use larger tiles to stay within {most:,}"
            )
            raise ValueError(f"The grid has {count:,} blocks along axis {axis}: {advice}.")
    return grid if type(grid) is tuple and all(map(operator.is_, grid, blocks)) else blocks
