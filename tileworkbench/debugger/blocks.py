"""The blocks of a grid that a user chooses, by number or by coordinates."""

import math
import operator
from collections.abc import Iterable, Sequence

import numpy as np

Block = int | Sequence[int]
Blocks = int | Iterable[Block] | None


def three_axes(grid: Sequence[int]) -> tuple[int, ...]:
    return (*grid, 1, 1, 1)[:3]


def block_number(grid: Sequence[int], block: Block) -> int:
    """The number of a block that is given by its number or its coordinates."""
    grid, size = three_axes(grid), math.prod(grid)
    try:
        if not isinstance(block, Iterable):
            if 0 <= operator.index(block) < size:
                return operator.index(block)
        elif len(block) <= 3:
            return int(np.ravel_multi_index((*block, 0, 0, 0)[:3], grid, order="F"))
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"{block!r} is not a block of the grid {grid}: give its coordinates, or a number below {size}."
    )


def block_numbers(grid: Sequence[int], blocks: Blocks) -> list[int] | None:
    """The chosen blocks' numbers. A count picks that many, evenly spread, the first and last included."""
    if blocks is None:
        return None
    size = math.prod(grid)
    if isinstance(blocks, Iterable):
        chosen = sorted({block_number(grid, block) for block in blocks})
    else:
        count = min(max(blocks, 0), size) if isinstance(blocks, int | np.integer) else 0
        chosen = np.linspace(0, size - 1, count).round().astype(int).tolist()
    if not chosen and size:
        raise ValueError("`blocks` chooses no block: give a positive count, or a list such as [0, (3, 1)].")
    return chosen
