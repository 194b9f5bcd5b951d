"""Results that are right by luck. Values cannot show these, so the interpreter runs a few blocks."""

import contextlib
from collections.abc import Iterator

import numpy as np

from tileworkbench import debugger, interpreter, runtime
from tileworkbench.checking.effects import arguments_before, effects_of, lost_contents
from tileworkbench.checking.objections import Objection
from tileworkbench.runtime import sandbox

UNDEFINED_PADDING = "undefined padding that reaches the result"
OUT_OF_BOUNDS = "an access outside an array"
UNDEFINED = (UNDEFINED_PADDING, OUT_OF_BOUNDS)
"""Doubts that hold whatever the values are."""


def about_undefined(launch: runtime.Launch) -> Iterator[Objection]:
    effects, rivals = effects_of(launch), _rivals(launch)
    has_indices = not lost_contents(launch, effects.indices)
    has_changed = launch.freed or effects.before.keys() & effects.read
    if (has_changed or rivals) and (args := arguments_before(launch)) is not None:
        launch = runtime.prepare(launch.kernel, launch.grid, args)
    if launch.freed:
        return
    for finding in debugger.out_of_bounds(launch, effects.outline, has_data=has_indices):
        line = f"Out of bounds in {launch.name}, at line {finding.line}. {finding.message} {finding.fix}"
        yield Objection(OUT_OF_BOUNDS, line, explains=True)
    for finding in debugger.undefined_padding(launch, effects.outline):
        line = f"Undefined padding in {launch.name}, at line {finding.line}. {finding.message} {finding.fix}"
        yield Objection(UNDEFINED_PADDING, line, explains=True)
    if rivals and _order_matters(launch, rivals):
        line = f"Blocks {rivals[0]} and {rivals[1]} of {launch.name} store different values to the same tile."
        yield Objection("blocks that race to store one tile", f"{line} Either may win.", explains=True)


def _order_matters(launch: runtime.Launch, blocks: list[int]) -> bool:
    results = []
    for order in (blocks, blocks[::-1]):
        copy = runtime.prepare(launch.kernel, launch.grid, sandbox.copy(launch.args, to_host=True))
        values, memory = runtime.host_arguments(copy.kernel, copy.args)
        context = interpreter.Context(launch.grid, interpreter.Memory(memory), output=len)
        with contextlib.suppress(interpreter.Fault):
            for block in order:
                interpreter.execute(effects_of(launch).function, values, context, [block])
        results.append([copy.tensors[name] for name in copy.may_write])
    return not all(runtime.same_bits(first, second).all() for first, second in zip(*results))


def _rivals(launch: runtime.Launch) -> list[int]:
    """Two blocks that store the same tile, if the outline shows any and there is no atomic to order them."""
    accesses = effects_of(launch).outline.accesses
    if any(access.reads and access.writes for access in accesses):
        return []
    for store in (access for access in accesses if access.writes and access.index is not None):
        assert store.layout and store.tile is not None and store.index is not None
        blocks = np.flatnonzero(store.times > 0)
        tiles = np.zeros(len(blocks), np.int64)
        for index, size in zip(store.index, store.layout.shape):
            tiles = tiles * (size + 1) + np.broadcast_to(index, store.times.shape)[blocks]
        order = np.argsort(tiles, kind="stable")
        if len(twins := np.flatnonzero(np.diff(tiles[order]) == 0)):
            return blocks[order[twins[0] : twins[0] + 2]].tolist()
    return []
