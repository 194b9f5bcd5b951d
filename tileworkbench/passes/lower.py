"""Spells out the surface ops in Tile IR: array loads and stores, Python's `%`, and `for` with `break`."""

from ..ir import Op, ops, types
from ..ir.rewriter import Replacement, Rewriter, rule
from .base import Pass
from .lower_break import lower_for_break


@rule(ops.array_load, ops.array_store)
def lower_array_access(op: Op, rewriter: Rewriter) -> Replacement:
    loads = op.spec is ops.array_load
    shape, tensor = (op.result if loads else op["value"]).type.shape, op["view"]
    tiling = tensor.type, op["dim_map"], op.get("padding")
    if op["steps"] is None or op["steps"] == shape:
        view = rewriter.emit(ops.make_partition_view, tensor, type=types.PartitionView(shape, *tiling))
    else:
        view = rewriter.emit(
            ops.make_strided_view, tensor, type=types.StridedView(shape, op["steps"], *tiling)
        )
    fields = {name: op[name] for name in ("index", "token", "order", "scope", "hints", "inbounds")}
    rewriter.note(f"The {'load' if loads else 'store'} goes through a view of the array as tiles of {shape}")
    if loads:
        return rewriter.op(ops.load_view_tko, op.results, view, **fields)
    return rewriter.op(ops.store_view_tko, op.results, op["value"], view, **fields)


@rule(ops.modi)
def lower_integer_modulo(op: Op, rewriter: Rewriter) -> Replacement:
    """% is the remainder, plus the divisor where their signs differ"""
    x, y = op.operands
    remainder, zero = rewriter.emit(ops.remi, x, y), rewriter.constant(0, x.type)
    signs_differ = rewriter.compare("less_than", rewriter.emit(ops.xori, remainder, y), zero)
    wrong = rewriter.emit(ops.andi, signs_differ, rewriter.compare("not_equal", remainder, zero))
    return rewriter.select(wrong, rewriter.emit(ops.addi, remainder, y), remainder)


@rule(ops.modf)
def lower_float_modulo(op: Op, rewriter: Rewriter) -> Replacement:
    """% is the remainder, plus the divisor where their signs differ; a zero takes the divisor's sign"""
    x, y = op.operands
    remainder, zero = rewriter.emit(ops.remf, x, y), rewriter.constant(0.0, x.type)
    downwards = rewriter.compare("less_than", y, zero)
    signs_differ = rewriter.emit(ops.xori, rewriter.compare("less_than", remainder, zero), downwards)
    nonzero = rewriter.select(signs_differ, rewriter.emit(ops.addf, remainder, y), remainder)
    signed_zero = rewriter.select(downwards, rewriter.constant(-0.0, x.type), zero)
    return rewriter.select(rewriter.compare("equal", remainder, zero), signed_zero, nonzero)


@rule(ops.promise_inside)
def drop_promise(op: Op, rewriter: Rewriter) -> Replacement:
    """Dropped a promise that only tw.debug reads"""
    return ()


PASS = Pass.from_rules(
    "lower",
    "Spells out array loads and stores, Python's % and loops with break in Tile IR's own ops.",
    *(lower_array_access, lower_integer_modulo, lower_float_modulo, lower_for_break, drop_promise),
    required=True,
)
