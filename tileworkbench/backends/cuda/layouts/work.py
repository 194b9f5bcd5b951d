"""Rough counts of the instructions that ops take, for choosing between plans."""

from ....ir import Function, Op, Trait, ops, types

HEAVY = 12
"""The instructions for each element from which arithmetic starts to hold up a kernel that streams memory."""
_INSTRUCTIONS = {
    **dict.fromkeys((ops.exp2, ops.rsqrt), 4),
    **dict.fromkeys((ops.exp, ops.divf, ops.sqrt), 8),
    **dict.fromkeys((ops.tanh, ops.log, ops.log2, ops.divi, ops.remi, ops.modi), 20),
    **dict.fromkeys((ops.sin, ops.cos, ops.tan, ops.sinh, ops.cosh, ops.atan2, ops.remf), 30),
}


def instructions(op: Op) -> int:
    """For each element that `op` computes or combines."""
    if op.spec.has(Trait.COMBINES):
        return sum(map(instructions, op.regions[0].ops)) * (3 if op.spec is ops.scan else 1)
    return _INSTRUCTIONS.get(op.spec, int(op.spec.has(Trait.ELEMENTWISE)))


def instructions_per_element(function: Function, size: int) -> int:
    """Those of the ops on float tiles with at least `size` elements."""
    tiles = ((op, op.operands[0].type) for op in function.ops if op.operands)
    return sum(
        instructions(op)
        for op, type in tiles
        if isinstance(type, types.TileType) and type.element.is_float and type.size >= size
    )
