"""Finds the loads that can start early, such as before their iteration of a loop does."""

from collections.abc import Iterable, Iterator, Sequence

from ....analysis.ranges import Ranges
from ....ir import Builder, Function, Op, Trait, Value, ops
from ....ir.edit import exits
from ....passes.hoist import may_stop
from ..layouts import fragments
from ..layouts.coalescing import is_plain_load
from ..layouts.layout import REARRANGING


def runs_straight(loop: Op) -> bool:
    """Whether this is a counted loop whose every iteration reaches the end of the body."""
    body = loop.regions[0]
    return loop.spec is ops.for_ and list(exits(body)) == [body.terminator]


def independent_loads(code: Sequence[Op], unknown: Iterable[Value] = (), chained: bool = False) -> list[Op]:
    """The plain loads that wait for no access in `code`, and depend on none of the `unknown` values.

    If `chained`, they may use what the others among them load, as a gather uses its indices.
    """
    late, loads = set(unknown), []
    for op in code:
        ready = late.isdisjoint(op.operands)
        if ready and is_plain_load(op):
            loads.append(op)
            late.update(op.results[1:] if chained else op.results)
        elif not ready or not op.spec.pure:
            late.update(op.results)
    return loads


def undefined_elsewhere(code: Sequence[Op], changed: Iterable[Value], ranges: Ranges) -> Iterator[Value]:
    """What a divisor, an index or an assumption may leave undefined, if the `changed` values were others.

    So they are for an iteration or a block that does not exist.
    """
    varying = set(changed)
    for op in code:
        if not varying.isdisjoint(op.operands):
            varying.update(op.results)
            if op.spec.pure and ranges.risky(op) and not varying.isdisjoint(op.operands[1:] or op.operands):
                yield from op.results


def early_loads(loop: Op, ranges: Ranges, chained: bool = False) -> list[Op]:
    """The plain loads that depend on nothing in the loop but its counter, and wait for nothing in it.

    Every load waits for an assertion or a `while` loop, which may be what keeps it inside its array.
    """
    body = loop.regions[0]
    if not runs_straight(loop) or any(map(may_stop, body.walk())):
        return []
    unknown = *body.args[1:], *undefined_elsewhere(body.ops, body.args, ranges)
    return independent_loads(body.ops, unknown, chained)


def feeding(code: Sequence[Op], loads: Iterable[Op]) -> list[Op]:
    """The ops of `code` that lead to the operands of `loads`, in order."""
    needed, found = {value for load in loads for value in load.operands}, []
    for op in reversed(code):
        if not needed.isdisjoint(op.results):
            found.append(op)
            needed.update(op.operands)
    return found[::-1]


def only_multiplied(value: Value, function: Function, target: int) -> bool:
    """Whether a tile goes, at most rearranged, to tensor cores and nowhere else."""
    return all(
        only_multiplied(op.result, function, target)
        if op.spec in REARRANGING
        else op.spec.has(Trait.PRODUCT) and value is not op["acc"] and fragments.on_tensor_cores(op, target)
        for op in function.users.get(value, ())
    )


def has_loops(loop: Op) -> bool:
    return any(op.spec.has(Trait.LOOP) for op in loop.regions[0].walk())


def trip_count(builder: Builder, lower: Value, upper: Value, step: Value, unsigned: bool) -> Value:
    """How often a counted loop runs, as an unsigned integer. Nothing on the way can overflow."""
    zero, one = builder.constant(0, lower.type), builder.constant(1, lower.type)
    signedness = "unsigned" if unsigned else "signed"
    runs = builder.compare("less_than", lower, upper, signedness=signedness)
    runs = builder.emit(ops.andi, runs, builder.compare("greater_than", step, zero, signedness=signedness))
    reach = builder.emit(ops.subi, builder.emit(ops.subi, upper, lower), one)
    further = builder.emit(ops.divi, reach, step, signedness="unsigned")
    return builder.select(runs, builder.emit(ops.addi, further, one), zero)
