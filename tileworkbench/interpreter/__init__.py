"""Runs a kernel on the CPU, at any stage, a batch of blocks at a time."""

from collections.abc import Callable, Mapping, Sequence

from ..ir import Function
from ..ir.numerics import Array
from .batch import Batch
from .context import Context, Monitor
from .faults import Fault
from .memory import Memory
from .scheduler import execute
from .token_order import TokenOrder

__all__ = ["Batch", "Context", "Fault", "Memory", "Monitor", "TokenOrder", "execute", "run"]


def run(
    function: Function,
    grid: Sequence[int],
    values: Sequence[bool | int | float],
    memory: Mapping[str, Array],
    *,
    output: Callable[[str], object] | None = None,
    deadline: float | None = None,
    monitor: Monitor | None = None,
) -> None:
    """Runs every block of `grid`, changing the arrays of `memory` in place.

    `values` are the function's parameters; a pointer is the address of one of the arrays.
    `output` takes what the kernel prints. A kernel that fails raises `Fault`, and one still
    running when `time.monotonic()` passes `deadline` raises `TimeoutError`. A `monitor` watches the run.
    """
    context = Context(grid, Memory(memory), output=output, deadline=deadline)
    context.monitor = monitor or context.monitor
    execute(function, values, context)
