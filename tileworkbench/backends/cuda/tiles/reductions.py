"""Rules that leave a kernel with fewer reductions, each of which makes threads wait for each other."""

from ....ir import Block, Op, Value, ops, types
from ....ir.edit import clone
from ....ir.rewriter import Replacement, Rewriter, rule
from ..layouts.commuting import only_op
from .shapes import reshaped


@rule(ops.reduce)
def reduce_one_element(op: Op, rewriter: Rewriter) -> Replacement:
    """There is nothing to combine along an axis of size 1"""
    if op.operands[0].type.shape[op["dim"]] > 1:
        return None
    return [reshaped(rewriter, x, op.result.type.shape) for x in op.operands]


def _reduction_behind(x: Value, rewriter: Rewriter) -> Op | None:
    """The reduction whose result is `x`, apart from axes of size 1, and goes nowhere else."""
    op = rewriter.definition(x)
    if op is None or len(rewriter.users(x)) > 1:
        return None
    if op.spec is ops.reshape and _long_axes(x) == _long_axes(op["source"]):
        return _reduction_behind(op["source"], rewriter)
    return op if op.spec is ops.reduce else None


def _long_axes(x: Value) -> list[int]:
    return [size for size in x.type.shape if size > 1]


def _same_work(first: Op, second: Op) -> bool:
    """Whether two reductions may be one. Float sums and products may if they come from one call."""
    a, b = only_op(first.regions[0]), only_op(second.regions[0])
    if not a or not b or (a.spec, a.attrs) != (b.spec, b.attrs):
        return False
    return a.spec not in (ops.addf, ops.mulf) or first.loc == second.loc


@rule(ops.reduce)
def reduce_axes_together(op: Op, rewriter: Rewriter) -> Replacement:
    """Both axes are combined at once, so that each thread first combines all that it holds"""
    inner = _reduction_behind(op.operands[0], rewriter)
    if not inner or not _same_work(inner, op):
        return None
    source, first = inner.operands[0], inner["dim"]
    shape = source.type.shape
    others = [axis for axis, size in enumerate(shape) if axis != first and size > 1]
    second = others[sum(size > 1 for size in op.operands[0].type.shape[: op["dim"]])]
    low, high = sorted((first, second))
    between = range(low + 1, high)
    if any(shape[axis] > 1 for axis in between):
        order = (*range(low + 1), high, *between, *range(high + 1, len(shape)))
        moved = types.tile(source.type.element, tuple(shape[axis] for axis in order))
        source = rewriter.emit(ops.permute, source, type=moved, permutation=order)
    before, after = shape[:low], (*shape[low + 1 : high], *shape[high + 1 :])
    joined = reshaped(rewriter, source, (*before, shape[low] * shape[high], *after))
    body: Block = clone(op.regions[0], str(rewriter.rule), {})
    result = types.tile(source.type.element, (*before, *after))
    both = rewriter.op(ops.reduce, [result], [joined], regions=[body], **{**op.attrs, "dim": low})
    return reshaped(rewriter, both.result, op.result.type.shape)
