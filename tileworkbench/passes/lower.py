"""Spells out the surface ops in Tile IR: array loads and stores, Python's `%`, and `for` with `break`."""

from collections.abc import Callable

from ..ir import Block, Builder, Op, Value, ops, types
from ..ir.edit import exits, with_ops, with_regions
from ..ir.rewriter import Replacement, Rewriter, rule
from .base import Pass


def _compare(builder: Builder, predicate: str, x: Value, y: Value, **fields: str) -> Value:
    spec = ops.cmpf if x.type.element.is_float else ops.cmpi
    return builder.emit(spec, x, y, predicate=predicate, type=types.tile(types.i1, x.type.shape), **fields)


def _select(builder: Builder, condition: Value, if_true: Value, if_false: Value) -> Value:
    return builder.emit(ops.select, condition, if_true, if_false, type=if_true.type)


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
    signs_differ = _compare(rewriter, "less_than", rewriter.emit(ops.xori, remainder, y), zero)
    wrong = rewriter.emit(ops.andi, signs_differ, _compare(rewriter, "not_equal", remainder, zero))
    return _select(rewriter, wrong, rewriter.emit(ops.addi, remainder, y), remainder)


@rule(ops.modf)
def lower_float_modulo(op: Op, rewriter: Rewriter) -> Replacement:
    """% is the remainder, plus the divisor where their signs differ; a zero takes the divisor's sign"""
    x, y = op.operands
    remainder, zero = rewriter.emit(ops.remf, x, y), rewriter.constant(0.0, x.type)
    downwards = _compare(rewriter, "less_than", y, zero)
    signs_differ = rewriter.emit(ops.xori, _compare(rewriter, "less_than", remainder, zero), downwards)
    nonzero = _select(rewriter, signs_differ, rewriter.emit(ops.addf, remainder, y), remainder)
    signed_zero = _select(rewriter, downwards, rewriter.constant(-0.0, x.type), zero)
    return _select(rewriter, _compare(rewriter, "equal", remainder, zero), signed_zero, nonzero)


def _edit_continues(block: Block, edit: Callable[[Op], Op]) -> Block:
    edited = [
        with_regions(op, [_edit_continues(region, edit) for region in op.regions])
        if op.spec is ops.if_
        else edit(op)
        if op.spec is ops.continue_
        else op
        for op in block.ops
    ]
    return with_ops(block, edited)


@rule(ops.for_break)
def lower_for_break(op: Op, rewriter: Rewriter) -> Replacement:
    """Tile IR's for cannot be left early, so this becomes a loop that does its own counting"""
    [body] = op.regions
    if all(end.spec is not ops.break_ for end in exits(body)):
        rewriter.note("No break is left in this loop, so it is a plain for")
        return rewriter.op(ops.for_, op.results, *op.inputs, unsigned=op["unsigned"], regions=op.regions)

    def builder() -> Builder:
        return Builder(op.loc, rewriter.rule, (op,))

    (counter, *carried), upper, step = body.args, op["upper"], op["step"]
    head, stay, leave = builder(), builder(), builder()
    stay.op(ops.yield_, ())
    leave.op(ops.break_, (), carried)
    inside = _compare(
        head, "less_than", counter, upper, signedness="unsigned" if op["unsigned"] else "signed"
    )
    head.op(ops.if_, (), inside, regions=(stay.block(), leave.block()))
    following = head.emit(ops.addi, counter, step)
    if rewriter.number(step) != 1:
        # A longer step could carry the counter past the largest integer, and back into the range.
        fits = _compare(head, "less_than", step, head.emit(ops.subi, upper, counter), signedness="unsigned")
        following = _select(head, fits, following, upper)
    rest = _edit_continues(
        body, lambda end: end.replace(values=(following, *end.operands), rule=rewriter.rule)
    )
    region = Block(body.args, (*head.ops, *rest.ops))
    return rewriter.op(ops.loop, op.results, (op["lower"], *op["values"]), regions=(region,))


PASS = Pass.from_rules(
    "lower",
    "Spells out array loads and stores, Python's % and loops with break in Tile IR's own ops.",
    *(lower_array_access, lower_integer_modulo, lower_float_modulo, lower_for_break),
    required=True,
)
