"""Runs a block's last pass over its data backwards, so that it starts with what the caches still hold.

A cache that is too small for the data drops the oldest first. A second pass in the same order would thus miss
all of it.
"""

from ....analysis.iterations import Iterations
from ....ir import Block, Builder, Function, Op, Trait, Value, ops, types
from ....ir.edit import fresh, with_regions
from ....ir.rewriter import Replacement, Rewriter, rewrite, rule
from ....passes import Context, Pass
from ..layouts.streams import last_passes
from .ahead import runs_straight, trip_count


def _in_any_order(loop: Op, function: Function) -> bool:
    """Whether the iterations hand on only tokens that nothing in the loop waits for."""
    body = loop.regions[0]

    def only_handed_on(value: Value, position: int) -> bool:
        return all(
            only_handed_on(op.result, position)
            if op.spec is ops.join_tokens
            else op is body.terminator and op.operands.index(value) == position
            for op in function.users.get(value, ())
        )

    plain = all(
        op.get("order", "weak") == "weak" and not op.spec.has(Trait.EFFECT | Trait.LOOP) for op in body.walk()
    )
    return plain and all(
        arg.type is types.token and only_handed_on(arg, k) for k, arg in enumerate(body.args[1:])
    )


def _is_argument(value: Value, function: Function) -> bool:
    """Whether a view is of a whole argument, and not of a slice."""
    op = function.definitions.get(value)
    if op and op.spec.has(Trait.VIEWS | Trait.ASSUMES):
        return _is_argument(op.operands[0], function)
    return value in function.params


def _safe_in_place(loop: Op, accesses: set[Op], function: Function) -> bool:
    """Whether no iteration would touch another's tile, if one array were passed for several arguments."""
    iterations = Iterations(loop, function.definitions)

    def apart(store: Op, other: Op) -> bool:
        if store["value"].type.element != (other.get("value") or other.result).type.element:
            return True
        if not all(op.get("view") and _is_argument(op["view"], function) for op in (store, other)):
            return False
        return len(store["index"]) != len(other["index"]) or iterations.move_in_step([store, other])

    stores = (op for op in accesses if op.spec.has(Trait.WRITES))
    return all(apart(store, other) for store in stores for other in accesses)


def reverse(function: Function, context: Context) -> Function:
    if not (accesses := last_passes(function)):
        return function

    @rule(ops.for_)
    def start_from_the_end(op: Op, rewriter: Rewriter) -> Replacement:
        """This pass reads the data again, so it runs backwards and finds the end of it in the caches"""
        body, (lower, upper, step) = op.regions[0], op.operands[:3]
        if not accesses.issubset(body.walk()) or op["unsigned"] or not runs_straight(op):
            return None
        if not _in_any_order(op, function):
            return rewriter.decline(
                "This pass reads the data again, but its iterations must keep their order"
            )
        if not _safe_in_place(op, accesses, function):
            return rewriter.decline(
                "This pass reads the data again, but backwards it could not work in place"
            )
        trips = trip_count(rewriter, lower, upper, step, unsigned=False)
        further = rewriter.emit(ops.subi, trips, rewriter.constant(1, trips.type))
        last = rewriter.emit(ops.addi, lower, rewriter.emit(ops.muli, further, step))
        (forwards,), inner = fresh(body.args[:1]), Builder(op.loc, rewriter.rule, (op,))
        backwards = inner.emit(ops.subi, last, inner.emit(ops.subi, forwards, lower))
        # This changes no value, but keeps what is known of the counter's range.
        inner.emit(ops.maxi, backwards, lower, type=body.args[0])
        return with_regions(op, [Block((forwards, *body.args[1:]), (*inner.ops, *body.ops))])

    return rewrite(function, [start_from_the_end], context.remarks)


PASS = Pass("reverse", "Runs a last pass over the same data backwards, for the sake of the caches.", reverse)
