"""Finds the loops in which a block waits for others."""

from ..ir import Function, Op, Trait, ops


def _is_atomic(op: Op) -> bool:
    """Whether a memory op is meant to be seen by blocks that run at the same time."""
    return op.get("order", "weak") != "weak"


def polls(loop: Op) -> bool:
    return any(_is_atomic(op) and op.spec.has(Trait.READS) for op in loop.regions[0].walk())


def waits_for_blocks(function: Function) -> bool:
    """Whether a `while` loop reads what other blocks may be writing."""
    return any(op.spec is ops.loop and polls(op) for op in function.ops)


def spins(op: Op) -> bool:
    """Whether this is a `while` loop that does nothing but poll, as for a lock."""
    inside = (each for region in op.regions for each in region.walk())
    accesses = (each for each in inside if each.spec.has(Trait.READS | Trait.WRITES))
    return op.spec is ops.loop and polls(op) and all(map(_is_atomic, accesses))
