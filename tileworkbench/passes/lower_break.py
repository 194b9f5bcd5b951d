"""Lowers a counted loop with a `break`, which Tile IR's `for` does not allow."""

from collections.abc import Callable

from ..ir import Block, Builder, Op, OpSpec, Value, ops, types
from ..ir.edit import exits, with_ops, with_regions
from ..ir.rewriter import Replacement, Rewriter, rule

_LONGEST_SKIP = 1 << 16
"""A loop with more iterations than this is meant to be left, and running through the rest would be slow."""


def _edit_exits(block: Block, edit: Callable[[Op], Op]) -> Block:
    """`block` with each `continue` and `break` of its own loop replaced."""
    edited = [
        with_regions(op, [_edit_exits(region, edit) for region in op.regions]) if op.spec is ops.if_ else op
        for op in block.ops
    ]
    if block.terminator.spec in (ops.continue_, ops.break_):
        edited[-1] = edit(block.terminator)
    return with_ops(block, edited)


def _beside(op: Op) -> Builder:
    return Builder(op.loc, "lower-for-break", (op,))


def _ending(op: Op, end: OpSpec, *values: Value) -> Block:
    builder = _beside(op)
    builder.op(end, (), values)
    return builder.block()


def _counting_loop(op: Op, rewriter: Rewriter) -> Op:
    [body], upper, step, head = op.regions, op["upper"], op["step"], _beside(op)
    counter, *carried = body.args
    inside = head.compare("less_than", counter, upper, signedness="unsigned" if op["unsigned"] else "signed")
    head.op(ops.if_, (), inside, regions=(_ending(op, ops.yield_), _ending(op, ops.break_, *carried)))
    following = head.emit(ops.addi, counter, step)
    if rewriter.number(step) != 1:
        # A longer step could carry the counter past the largest integer, and back into the range.
        fits = head.compare("less_than", step, head.emit(ops.subi, upper, counter), signedness="unsigned")
        following = head.select(fits, following, upper)

    def count(end: Op) -> Op:
        return (
            end if end.spec is ops.break_ else end.replace(values=(following, *end.operands), rule=head.rule)
        )

    region = Block(body.args, (*head.ops, *_edit_exits(body, count).ops))
    return rewriter.op(ops.loop, op.results, (op["lower"], *op["values"]), regions=(region,))


def _skipping_for(op: Op, rewriter: Rewriter) -> Op:
    [body], flag, head = op.regions, types.tile(types.i1), _beside(op)
    no, yes, done = rewriter.constant(False, flag), rewriter.constant(True, flag), Value(flag, "done")
    skip = _ending(op, ops.continue_, *body.args[1:], done)
    head.op(ops.if_, (), done, regions=(skip, _ending(op, ops.yield_)))

    # Handing `done` on, not a constant, shows it to be unchanged once a split has removed the break.
    def carry_on(end: Op) -> Op:
        return _ending(end, ops.continue_, *end.operands, yes if end.spec is ops.break_ else done).terminator

    region = Block((*body.args, done), (*head.ops, *_edit_exits(body, carry_on).ops))
    operands = *op.inputs[:3], (*op["values"], no)
    return rewriter.op(ops.for_, (*op.results, flag), *operands, unsigned=op["unsigned"], regions=(region,))


@rule(ops.for_break)
def lower_for_break(op: Op, rewriter: Rewriter) -> Replacement:
    [body] = op.regions
    if all(end.spec is not ops.break_ for end in exits(body)):
        rewriter.note("No break is left in this loop, so it is a plain for")
        return rewriter.op(ops.for_, op.results, *op.inputs, unsigned=op["unsigned"], regions=op.regions)
    lower, upper = rewriter.number(op["lower"]), rewriter.number(op["upper"])
    endless = upper is not None and upper - (lower or 0) > _LONGEST_SKIP
    if not endless and any(value.type.size > 1 for value in op["values"]):
        rewriter.note("Later iterations are skipped, not left: only a for keeps its tiles in registers")
        return _skipping_for(op, rewriter).results[:-1]
    rewriter.note("Tile IR's for cannot be left early, so this becomes a loop that does its own counting")
    return _counting_loop(op, rewriter)
