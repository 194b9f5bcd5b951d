"""Fuses a multiplication and the addition that uses it, which `tileiras` does not do."""

from ..ir import Op, ops, types
from ..ir.rewriter import Replacement, Rewriter, rule
from .base import Pass


def _obstacle(product: Op, total: Op, rewriter: Rewriter) -> str | None:
    if len(rewriter.users(product.result)) > 1:
        return "the product has a second use"
    if product["rounding"] != total["rounding"]:
        return "the two ops round differently"
    if product["flush_to_zero"] != total["flush_to_zero"]:
        return "only one of the two ops flushes subnormals to zero"
    if total.result.type.element not in (types.f16, types.bf16, types.f32, types.f64):
        return f"there is no fma for {total.result.type.element}"
    return None


@rule(ops.addf, ops.subf)
def fuse_multiply_add(op: Op, rewriter: Rewriter) -> Replacement:
    """Fused a multiplication and an addition into one fma, which rounds once"""
    obstacle = None
    for side, operand in enumerate(op.operands):
        product = rewriter.definition(operand, ops.mulf)
        if product is None or (obstacle := _obstacle(product, op, rewriter)):
            continue
        rewriter.parents = op, product
        rewriter.erase(product)
        (x, y), addend = product.operands, op.operands[1 - side]
        if op.spec is ops.subf and side == 0:
            addend = rewriter.emit(ops.negf, addend)
        elif op.spec is ops.subf:
            x = rewriter.emit(ops.negf, x)
        return rewriter.emit(
            ops.fma, x, y, addend, rounding=op["rounding"], flush_to_zero=op["flush_to_zero"]
        )
    return rewriter.decline(f"Not fused into an fma: {obstacle}") if obstacle else None


PASS = Pass.from_rules("fma", "Fuses x * y + z into one instruction that rounds once.", fuse_multiply_add)
