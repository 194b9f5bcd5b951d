"""Starts the loads of a block together, so that a thread waits for memory once and not for each.

NVRTC does that itself only within straight code. A division or a path for the array's edge is a branch, and
a store might change what a later load reads.
"""

from collections.abc import Callable, Sequence
from itertools import takewhile

from ....ir import Block, Function, Op, Trait, ops
from ....ir.edit import with_body, with_ops, with_regions
from ....passes import Context, Pass
from ..layouts.coalescing import element_bytes, in_vectors, is_plain_load
from ..layouts.plan import team_for
from ..layouts.steps import Steps
from .ahead import feeding, independent_loads

_MOST_REGISTERS = 48
"""For the loads of one group. More would take room from other blocks, which hide latency as well."""


def _may_pass(op: Op) -> bool:
    """Whether a load should start before `op`, if no token forbids it. A reduction needs the registers."""
    if op.spec is ops.store_ptr_tko:
        return op["order"] == "weak"
    return is_plain_load(op) or (op.spec.pure and not op.regions)


def _grouped(block: Block, registers: Callable[[Op], int], room: int, context: Context) -> Block:
    done: list[Op] = []
    left = [
        with_regions(op, [_grouped(region, registers, room, context) for region in op.regions])
        for op in block.ops
    ]
    while (first := next((k for k, op in enumerate(left) if is_plain_load(op)), None)) is not None:
        done, left = done + left[:first], left[first:]
        stretch = list(takewhile(_may_pass, left))
        loads = _fitting(independent_loads(stretch), registers, room)
        moved = {*loads, *feeding(stretch, loads)}
        group = [op for op in stretch if op in moved]
        if group != left[: len(group)]:
            context.applied(loads[-1], f"This load starts together with {len(loads) - 1} before it")
        done, left = done + group, [op for op in left if op not in moved]
    return with_ops(block, done + left)


def _fitting(loads: Sequence[Op], registers: Callable[[Op], int], room: int) -> list[Op]:
    """The first load, and those after it while there is room."""
    chosen: list[Op] = []
    for load in loads:
        room -= registers(load)
        if room < 0 and chosen:
            break
        chosen.append(load)
    return chosen


def group_loads(function: Function, context: Context) -> Function:
    if sum(map(is_plain_load, function.ops)) < 2 or any(op.spec.has(Trait.PRODUCT) for op in function.ops):
        return function
    steps = Steps(function)
    threads = team_for(function, context, steps).threads

    def registers(load: Op) -> int:
        """Narrow elements share a register only if they arrive in vectors."""
        width = element_bytes(load) if in_vectors(load, steps) else max(element_bytes(load), 4)
        return max(load.result.type.size * width // (4 * threads), 1)

    room = _MOST_REGISTERS >> len(context.spills)
    return with_body(function, _grouped(function.body, registers, room, context))


PASS = Pass("group-loads", "Starts loads together that do not depend on each other.", group_loads)
