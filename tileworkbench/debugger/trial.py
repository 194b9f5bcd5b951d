"""A launch made ready for the interpreter, whose runs leave the arguments untouched."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .. import runtime
from ..interpreter import Context, Memory

MAX_ITERATIONS = 50_000

Block = int | Sequence[int]


class Trial:
    """It runs the front end's IR, in which every op still stands where the source has it.

    Arrays on a GPU are copied at once. Those on the CPU are copied when a run first writes to them.
    """

    def __init__(self, kernel: Any, grid: Sequence[int], args: Sequence[Any]) -> None:
        self.grid = (*runtime.checked_grid(grid), 1, 1, 1)[:3]
        self.size = math.prod(self.grid)
        compilation = runtime.compile(kernel, args)
        self.name, self.function = compilation.name, compilation.stages[0].function
        if runtime.bind(kernel, args).device() != "cpu":
            args = runtime.copy_arguments(args, to_host=True)
        self.values, self._arrays = runtime.host_arguments(kernel, args)

    def context(
        self, output: Callable[[str], object] = lambda text: None, max_iterations: int | None = MAX_ITERATIONS
    ) -> Context:
        """The state for one run, which starts from the arguments as they were given."""
        memory = Memory(self._arrays, copy_on_write=True)
        return Context(self.grid, memory, output=output, max_iterations=max_iterations)

    def number(self, block: Block) -> int:
        """The number of a block that is given by its number or its coordinates."""
        grid = self.grid
        try:
            if not isinstance(block, Iterable):
                if 0 <= operator.index(block) < self.size:
                    return operator.index(block)
            elif len(block) <= 3:
                return int(np.ravel_multi_index((*block, 0, 0, 0)[:3], grid, order="F"))
        except (TypeError, ValueError):
            pass
        raise ValueError(
            f"{block!r} is not a block of the grid {grid}: give its coordinates, or a number below "
            f"{self.size}."
        )

    def numbers(self, blocks: int | Iterable[Block] | None) -> list[int] | None:
        """The chosen blocks' numbers. A count picks that many, evenly spread, the first and last included."""
        if blocks is None:
            return None
        if isinstance(blocks, Iterable):
            chosen = sorted({self.number(block) for block in blocks})
        else:
            count = min(max(blocks, 0), self.size) if isinstance(blocks, int | np.integer) else 0
            chosen = np.linspace(0, self.size - 1, count).round().astype(int).tolist()
        if not chosen and self.size:
            raise ValueError(
                "`blocks` chooses no block: give a positive count, or a list such as [0, (3, 1)]."
            )
        return chosen
