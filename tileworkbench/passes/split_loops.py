"""Splits a loop that branches on its counter into two loops without the branch."""

from ..ir import Block, Builder, Function, Op, Value, ops
from ..ir.edit import clone, fresh
from ..ir.rewriter import Replacement, Rewriter, rewrite, rule
from .base import Context, Pass
from .fold import decided_branch

_NESTED_SPLITS = 2
"""Each level doubles the code."""


def _thresholds(loop: Op) -> list[Op]:
    """The comparisons of the counter with a fixed bound that the body branches on."""
    [body] = loop.regions
    conditions = {op["condition"] for op in body.ops if op.spec is ops.if_}
    if not conditions:
        return []
    counter, inside = body.args[0], {*body.args, *(result for op in body.ops for result in op.results)}
    return [
        op
        for op in body.ops
        if op.spec is ops.cmpi
        and op.result in conditions
        and op["predicate"] not in ("equal", "not_equal")
        and (op["signedness"] == "unsigned") == loop["unsigned"]
        and counter in op.operands
        and not inside.issuperset(op.operands)
    ]


def _splits_inside(block: Block) -> int:
    levels = (
        (op.spec is ops.for_ and op.rule == "split-loop") + _splits_inside(region)
        for op in block.ops
        for region in op.regions
    )
    return max(levels, default=0)


def _decided(body: Block, test: Op, outcome: bool) -> Block:
    builder = Builder(test.loc, "split-loop", (test,))
    constant = builder.op(ops.constant, test.results, value=outcome)
    return Block(body.args, tuple(constant if op is test else op for op in body.ops))


def _turning_point(loop: Op, test: Op, builder: Builder) -> tuple[Value, bool]:
    """Where the test's outcome changes, at most the loop's upper bound; and the outcome before that."""
    counter_first = test["lhs"] is loop.regions[0].args[0]
    bound, upper, sign = test["rhs" if counter_first else "lhs"], loop["upper"], test["signedness"]
    before = test["predicate"].startswith("less") == counter_first
    if test["predicate"].endswith("or_equal") != before:
        return builder.emit(ops.mini, bound, upper, signedness=sign), before
    # The bound itself is on the early side. Adding one cannot wrap round while it is below `upper`.
    below = builder.compare("less_than", bound, upper, signedness=sign)
    beyond = builder.emit(ops.addi, bound, builder.constant(1, bound.type))
    return builder.select(below, beyond, upper), before


@rule(ops.for_)
def split_loop(op: Op, rewriter: Rewriter) -> Replacement:
    """Split the loop where its branch changes direction, so that neither part has the branch"""
    tests, [body] = _thresholds(op), op.regions
    if not tests:
        return None
    if len(tests) > 1:
        return rewriter.decline("Not split: the loop branches on more than one bound")
    if rewriter.number(op["step"]) != 1:
        return rewriter.decline("Not split: the loop's step is not the constant 1")
    if _splits_inside(body) >= _NESTED_SPLITS:
        return rewriter.decline(
            "Not split: loops inside it are split already, and the code would grow too much"
        )
    [test] = tests
    middle, before = _turning_point(op, test, rewriter)
    resume = rewriter.emit(ops.maxi, op["lower"], middle, signedness=test["signedness"])
    early = op.replace(
        upper=middle, results=fresh(op.results), regions=[_decided(body, test, before)], rule=rewriter.rule
    )
    rewriter.ops.append(early)
    late = clone(_decided(body, test, not before), "split-loop", {})
    return op.replace(lower=resume, values=early.results, regions=[late])


def split_loops(function: Function, context: Context) -> Function:
    split = rewrite(function, [split_loop], context.remarks)
    return function if split is function else rewrite(split, [decided_branch])


PASS = Pass(
    "split-loops", "Splits a loop that branches on its counter into two without the branch.", split_loops
)
