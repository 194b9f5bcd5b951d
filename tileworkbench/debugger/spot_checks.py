"""Runs of a few blocks, which answer one question about a launch quickly enough for every `tw.check`."""

import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from .. import runtime
from ..interpreter import Context, Fault, Monitor, execute
from ..runtime.arrays import Array
from ..runtime.sandbox import Replay
from .blocks import block_number, three_axes
from .limits import MAX_ITERATIONS, deadline, time_limit

WHOLE_GRID = 8
"""A grid of up to this many blocks runs whole."""
COPIED_BYTES = 4 << 20
"""Larger arrays of floats are replaced by zeros. Where a kernel goes hardly depends on what they hold."""

Watcher = TypeVar("Watcher", bound=Monitor)


def spot_check(
    launch: runtime.Launch,
    blocks: Collection[int],
    watcher: Callable[[Context], Watcher],
    *,
    true_values: bool = False,
) -> Watcher:
    """Runs some blocks of the front end's IR, and gives the monitor that watched them."""
    replay = Replay(launch, blank=lambda array: not true_values and _is_bulk(array))
    context = replay.context(output=len, max_iterations=MAX_ITERATIONS, deadline=deadline(time_limit(None)))
    context.monitor = monitor = watcher(context)
    chosen = None if math.prod(launch.grid) <= WHOLE_GRID else sorted(blocks)
    with contextlib.suppress(Fault, TimeoutError):  # a block may wait for one that was not chosen
        execute(launch.compilation.tile_stages[0].function, replay.values, context, chosen)
    return monitor


def corners(grid: Sequence[int]) -> set[int]:
    return {block_number(grid, at) for at in itertools.product(*({0, n - 1} for n in three_axes(grid)))}


def _is_bulk(array: Array) -> bool:
    return array.dtype.element.is_float and len(array.span) > COPIED_BYTES
