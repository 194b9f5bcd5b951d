"""Results that are right by luck. Values cannot show these, so the interpreter runs a few blocks."""

import contextlib
import math
import warnings
from collections.abc import Iterator

import numpy as np

from tileworkbench import debugger, interpreter, runtime
from tileworkbench.checking.effects import arguments_before, effects_of, lost_contents
from tileworkbench.checking.objections import Objection
from tileworkbench.debugger.findings import loc_of
from tileworkbench.debugger.limits import MAX_ITERATIONS
from tileworkbench.debugger.waivers import Waivers
from tileworkbench.runtime import sandbox

UNDEFINED_PADDING = "undefined padding that reaches the result"
OUT_OF_BOUNDS = "an access outside an array"
UNDEFINED = (UNDEFINED_PADDING, OUT_OF_BOUNDS)
"""Doubts that hold whatever the values are."""
MOST_COPIED_BYTES = 16 << 20


def about_undefined(launch: runtime.Launch) -> Iterator[Objection]:
    effects, rivals = effects_of(launch), _rivals(launch)
    has_indices = not lost_contents(launch, effects.indices)
    has_changed = launch.freed or effects.before.keys() & effects.read
    if has_changed and (args := arguments_before(launch)) is not None:
        launch = runtime.prepare(launch.kernel, launch.grid, args)
    if launch.freed:
        return
    for finding in debugger.out_of_bounds(launch, effects.outline, has_data=has_indices):
        line = f"Out of bounds in {launch.name}, at line {finding.line}. {finding.message} {finding.fix}"
        if effects.follows_data and (unsaved := [n for n in effects.indices if n not in effects.before]):
            line += f" That assumes no change to {' or '.join(unsaved)} since the launch; a cell would know."
        yield Objection(OUT_OF_BOUNDS, line, explains=True)
    for finding in debugger.undefined_padding(launch, effects.outline):
        line = f"Undefined padding in {launch.name}, at line {finding.line}. {finding.message} {finding.fix}"
        yield Objection(UNDEFINED_PADDING, line, explains=True)
    if rivals and has_indices and _order_matters(launch, rivals):
        blocks = f"{', '.join(map(str, rivals[:-1]))} and {rivals[-1]}"
        line = f"The result of {launch.name} depends on the order of its blocks {blocks}, which is not fixed."
        yield Objection("blocks that race", f"{line} tw.debug finds the line.", explains=True)


def _order_matters(launch: runtime.Launch, blocks: list[int]) -> bool:
    results = []
    for order in (blocks, blocks[::-1]):
        values, memory = runtime.host_arguments(launch.kernel, sandbox.copy(launch.args, to_host=True))
        context = interpreter.Context(
            launch.grid, interpreter.Memory(memory), output=len, max_iterations=MAX_ITERATIONS
        )
        with contextlib.suppress(interpreter.Fault), warnings.catch_warnings(action="ignore"):
            for block in order:
                interpreter.execute(effects_of(launch).function, values, context, [block])
        results.append([memory[name].tobytes() for name in launch.may_write])
    return results[0] != results[1]


def _rivals(launch: runtime.Launch) -> list[int]:
    """Blocks whose order may matter, with no atomic to order them and no waiver.

    They are two that store the same tile. Where places are not known, or the work is in place, they are the
    first and the last few, if the arrays are small.
    """
    effects, size = effects_of(launch), math.prod(launch.grid)
    accesses = effects.outline.accesses
    if any(access.reads and access.writes for access in accesses):
        return []
    if any(Waivers().covers("race", loc) for loc in {loc_of(each.op) for each in accesses if each.writes}):
        return []
    for store in (access for access in accesses if access.writes and access.index is not None):
        assert store.layout and store.tile is not None and store.index is not None
        blocks = np.flatnonzero(store.times > 0)
        tiles = np.zeros(len(blocks), np.int64)
        for index, length in zip(store.index, store.layout.shape):
            tiles = tiles * (length + 1) + np.broadcast_to(index, store.times.shape)[blocks]
        order = np.argsort(tiles, kind="stable")
        if len(twins := np.flatnonzero(np.diff(tiles[order]) == 0)):
            return blocks[order[twins[0] : twins[0] + 2]].tolist()
    may_meet = effects.updated or any(access.writes and access.index is None for access in accesses)
    if size > 1 and may_meet and sum(launch.extents) <= MOST_COPIED_BYTES:
        return sorted({0, 1, size - 2, size - 1})
    return []
