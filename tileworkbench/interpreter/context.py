"""What all the blocks of one run share, and the hooks through which a debugger watches them."""

from __future__ import annotations

import collections
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from ..ir import Op, Value
from ..ir.numerics import Array
from .access import Access
from .batch import Batch
from .faults import Fault, Position, TileOutside
from .memory import Memory
from .printing import Printer
from .shared_memory import SharedMemory

_shown: dict[str, dict[Any, Any]] = collections.defaultdict(dict)
"""By source file, what Python needs to show a warning once and not at every launch."""


class Monitor:
    """Watches a run. This one stops it at the first fault, or warns of one that a GPU would survive."""

    _warned: frozenset[Op] = frozenset()

    def fault(self, fault: Fault, batch: Batch) -> None:
        """If this returns, the run goes on: a bad load gives padding, and a bad store is dropped."""
        if not isinstance(fault, TileOutside):
            raise fault
        if fault.op not in self._warned:
            self._warned |= {fault.op}
            file, line = fault.loc[:2] if fault.loc else ("<kernel>", 0)
            warnings.warn_explicit(fault.message, RuntimeWarning, file, line, registry=_shown[file])

    def accessing(self, op: Op, batch: Batch, access: Access) -> None:
        """A load, store or atomic is about to touch memory."""

    def computed(self, op: Op, batch: Batch) -> None:
        """An op without control flow has run; its operands and results are in the batch."""

    def entering(self, op: Op, batch: Batch) -> None:
        """An `if` or a loop is about to start."""

    def iterating(self, op: Op, batch: Batch) -> None:
        """A loop's body is about to run; its arguments are in the batch."""


class Context:
    """`max_iterations`, if given, is how long a `while` loop may run before it counts as endless."""

    def __init__(
        self,
        grid: Sequence[int],
        memory: Memory,
        *,
        output: Callable[[str], object] | None = None,
        max_iterations: int | None = None,
        deadline: float | None = None,
    ) -> None:
        self.grid = (*map(int, grid), 1, 1, 1)[:3]
        self.size = math.prod(self.grid)
        self.memory = memory
        self.printer = Printer(output)
        self.monitor = Monitor()
        self.max_iterations = max_iterations
        self.deadline = deadline
        self.threads = 1
        """The lanes of one block. In thread IR, a lane's number is that of its thread in the grid."""
        self.shared = SharedMemory(0, 0)

    def coordinates(self, blocks: Array) -> tuple[Array, Array, Array]:
        """The x, y and z of numbered blocks."""
        width, height, _ = self.grid
        rest, x = divmod(blocks // self.threads, width)
        z, y = divmod(rest, height)
        return x, y, z

    def position(self, block: int | Array) -> Position:
        """The x, y and z of one numbered block."""
        return tuple(map(int, self.coordinates(block)))  # type: ignore[arg-type]

    def fault(
        self,
        kind: str,
        op: Op,
        batch: Batch,
        lane: int,
        problem: str,
        fix: str,
        element: Position = (),
        culprit: Value | None = None,
    ) -> None:
        block = self.position(batch.blocks[lane])
        self.monitor.fault(Fault(kind, op, problem, fix, block, element, culprit), batch)


Step = Callable[[Batch, Context], None]
"""An op made ready to run: it reads its operands from the batch and leaves its results there."""
