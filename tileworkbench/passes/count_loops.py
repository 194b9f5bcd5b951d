"""Turns a `while` that only counts into a `for`, the one kind of loop that `tileiras` pipelines."""

from typing import NamedTuple

from ..analysis.ranges import Ranges
from ..ir import Block, Function, Op, Value, ops
from ..ir.edit import exits, fresh
from ..ir.rewriter import Replacement, Rewriter, rewrite, rule
from .base import Context, Pass


class _Head(NamedTuple):
    """The start of a loop that runs while `counter < bound`."""

    ops: tuple[Op, ...]
    """What comes before the branch that leaves the loop."""
    test: Op
    leave: Op
    counter: Value
    bound: Value


def _head(body: Block, rewriter: Rewriter) -> _Head | None:
    length = next(i for i, op in enumerate(body.ops) if not op.spec.pure)
    branch = body.ops[length]
    if branch.spec is not ops.if_:
        return None
    stay, leave = (region.ops[0] for region in branch.regions)
    test = rewriter.definition(branch["condition"], ops.cmpi)
    if not test or branch.results or (stay.spec, leave.spec) != (ops.yield_, ops.break_):
        return None
    if test["predicate"] not in ("less_than", "greater_than") or test["signedness"] != "signed":
        return None
    counter, bound = test.operands if test["predicate"] == "less_than" else test.operands[::-1]
    if counter not in body.args or bound in body.args or len(rewriter.users(test.result)) > 1:
        return None
    before = body.ops[:length]
    if any(op is not test and not set(body.args).isdisjoint(op.operands) for op in before):
        return None
    return _Head(before, test, leave, counter, bound)


def _step(body: Block, head: _Head, rewriter: Rewriter) -> int | None:
    """The positive constant that every iteration adds to the counter."""
    steps = set()
    for end in exits(body):
        if end is head.leave:
            continue
        if end.spec is not ops.continue_:
            return None
        increment = rewriter.definition(end.operands[body.args.index(head.counter)], ops.addi)
        if increment is None or head.counter not in increment.operands:
            return None
        steps.add(rewriter.number(increment.operands[increment.operands[0] is head.counter]))
    step = steps.pop() if len(steps) == 1 else None
    return int(step) if step and step > 0 else None


def count_loops(function: Function, context: Context) -> Function:
    if not any(op.spec is ops.loop for op in function.ops):
        return function
    ranges = Ranges(function)

    @rule(ops.loop)
    def while_to_for(op: Op, rewriter: Rewriter) -> Replacement:
        """This while only counts, so it becomes a for, which the back end can pipeline"""
        [body] = op.regions
        head = _head(body, rewriter)
        if head is None:
            return None
        step = _step(body, head, rewriter)
        if step is None:
            return rewriter.decline("Not made a for: it has another exit, or no constant positive step")
        # A counter that wraps round in steps of a power of two never reaches the bound at all.
        if step & step - 1 and ranges[head.bound].high + step > 1 << head.bound.type.element.bits - 1:
            return rewriter.decline("Not made a for: its counter may wrap round")
        rewriter.ops += [each for each in head.ops if each is not head.test]
        carried, results = fresh(body.args), fresh(body.args)
        carried = tuple(new if old is head.counter else old for old, new in zip(body.args, carried))
        lower = op["values"][body.args.index(head.counter)]
        region = Block((head.counter, *carried), body.ops[len(head.ops) + 1 :])
        bounds = lower, head.bound, rewriter.constant(step, lower.type)
        rewriter.op(ops.for_, results, *bounds, op["values"], regions=[region])
        final = dict(zip(body.args, results))
        return [final.get(value, value) for value in head.leave.operands]

    return rewrite(function, [while_to_for], context.remarks)


PASS = Pass("count-loops", "Turns a while that only counts into a for, which can be pipelined.", count_loops)
