"""A launch made ready for the interpreter, on copies of its arguments."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .. import runtime
from ..interpreter import Context, Memory

MAX_ITERATIONS = 50_000

Block = int | Sequence[int]


class Trial:
    """It runs the front end's IR, in which every op still stands where the source has it."""

    def __init__(
        self,
        kernel: Any,
        grid: Sequence[int],
        args: Sequence[Any],
        max_iterations: int | None = MAX_ITERATIONS,
    ) -> None:
        grid = runtime.checked_grid(grid)
        self.compilation = runtime.compile(kernel, args)
        self.function = self.compilation.stages[0].function
        self.args = runtime.copy_arguments(args, to_host=True)
        self.values, arrays = runtime.host_arguments(kernel, self.args)
        self.printed: list[str] = []
        self.context = Context(
            grid, Memory(arrays), output=self.printed.append, max_iterations=max_iterations
        )

    def number(self, block: Block) -> int:
        """The number of a block that is given by its number or its coordinates."""
        grid = self.context.grid
        try:
            if not isinstance(block, Iterable):
                if 0 <= operator.index(block) < self.context.size:
                    return operator.index(block)
            elif len(block) <= 3:
                return int(np.ravel_multi_index((*block, 0, 0, 0)[:3], grid, order="F"))
        except (TypeError, ValueError):
            pass
        raise ValueError(
            f"{block!r} is not a block of the grid {grid}: give its coordinates, or a number below "
            f"{self.context.size}."
        )

    def numbers(self, blocks: int | Iterable[Block] | None) -> list[int] | None:
        """The chosen blocks' numbers. A count picks that many, evenly spread, the first and last included."""
        if blocks is None:
            return None
        if isinstance(blocks, Iterable):
            chosen = sorted({self.number(block) for block in blocks})
        else:
            count = min(max(blocks, 0), self.context.size) if isinstance(blocks, int | np.integer) else 0
            chosen = np.linspace(0, self.context.size - 1, count).round().astype(int).tolist()
        if not chosen and self.context.size:
            raise ValueError(
                "`blocks` chooses no block: give a positive count, or a list such as [0, (3, 1)]."
            )
        return chosen
