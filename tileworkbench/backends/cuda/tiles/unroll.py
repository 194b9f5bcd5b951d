"""Unrolls short loops wholly, and long ones so far that several iterations' loads are in flight at once."""

from collections.abc import Sequence

from ....ir import Block, Builder, Function, Op, Trait, Value, ops, types
from ....ir.edit import clone, fresh
from ....ir.rewriter import Replacement, Rewriter, rewrite, rule
from ....passes import Context, Pass
from ....passes.cleanup import clean_up
from ..layouts.coalescing import element_bytes, in_vectors, is_plain_load
from ..layouts.layout import log2
from ..layouts.plan import team_for
from ..layouts.steps import Steps
from ..layouts.streams import last_passes
from .ahead import early_loads, feeding, has_loops, runs_straight, trip_count
from .shapes import both, stretched

_MOST_TRIPS, _MOST_OPS = 8, 400
_MOST_WRITTEN_OUT = 800
"""The ops of a loop that is unrolled wholly: enough for a 3 by 3 stencil, with its addresses."""


def _copy(part: Sequence[Op], copies: dict[Value, Value], rewriter: Rewriter) -> tuple[Op, ...]:
    return clone(Block((), tuple(part)), str(rewriter.rule), copies).ops


def _multiplies(loop: Op) -> bool:
    return any(op.spec.has(Trait.PRODUCT) for op in loop.regions[0].walk())


@rule(ops.for_)
def unroll_short_loop(op: Op, rewriter: Rewriter) -> Replacement:
    lower, upper, step = (rewriter.number(bound) for bound in op.operands[:3])
    if (
        lower is None
        or upper is None
        or step is None
        or step <= 0
        or (op["unsigned"] and min(lower, upper) < 0)
    ):
        return None
    counters, body = range(int(lower), int(upper), int(step)), op.regions[0]
    small = len(counters) <= _MOST_TRIPS and len(counters) * sum(1 for _ in body.walk()) <= _MOST_WRITTEN_OUT
    if not small or not runs_straight(op) or has_loops(op) or _multiplies(op) or not op.results:
        return None
    carried = op["values"]
    for counter in counters:
        copies = dict(zip(body.args, (rewriter.constant(counter, body.args[0].type), *carried)))
        *copied, end = _copy(body.ops, copies, rewriter)
        rewriter.ops += copied
        carried = end.operands
    rewriter.note(f"The loop's {len(counters)} iterations are written out")
    return carried


def _bytes_in_flight(loop: Op, function: Function, steps: Steps) -> int:
    """For one thread. More would take registers from other blocks, which hide latency as well."""
    if passes := last_passes(function):
        return 128 if all(in_vectors(op, steps) for op in passes if op["pointers"].type.size > 1) else 32
    return 64 if any(op.spec.has(Trait.WRITES) for op in loop.regions[0].walk()) else 128


def _depth(loads: list[Op], loop: Op, threads: int, in_flight: int) -> int:
    """How many iterations it takes for a thread to load `in_flight` bytes."""
    each = sum(max(load["pointers"].type.size // threads * element_bytes(load), 4) for load in loads)
    most = min(in_flight // each, _MOST_TRIPS, _MOST_OPS // sum(1 for _ in loop.regions[0].walk()))
    return 1 << log2(max(most, 1))


def _overlapped(op: Op, loads: list[Op], depth: int, rewriter: Rewriter) -> Op:
    """A loop over groups of `depth` iterations, in which all the loads come first."""
    body, (lower, upper, step) = op.regions[0], op.operands[:3]
    early = {*loads, *feeding(body.ops, loads)}
    first, rest = ([inner for inner in body.ops if (inner in early) == side] for side in (True, False))
    trips = trip_count(rewriter, lower, upper, step, op["unsigned"])
    group, *carried = args = fresh(body.args)
    inner = Builder(op.loc, rewriter.rule, (op,))
    iterations = []
    for k in range(depth):
        number = inner.emit(ops.addi, group, inner.constant(k, group.type))
        exists = inner.compare("less_than", number, trips, signedness="unsigned") if k else None
        counter = Value(group.type, body.args[0].name)
        copies = {body.args[0]: inner.emit(ops.addi, lower, inner.emit(ops.muli, number, step), type=counter)}
        for copy in _copy(first, copies, rewriter):
            if exists and is_plain_load(copy):
                mask = both(inner, copy["mask"], stretched(inner, exists, copy.result.type.shape))
                copy = copy.replace(mask=mask, rule=rewriter.rule)
            inner.ops.append(copy)
        iterations.append((exists, copies))
    for exists, copies in iterations:
        *copied, end = _copy(rest, copies | dict(zip(body.args[1:], carried)), rewriter)
        if exists is None:
            inner.ops += copied
            carried = list(end.operands)
            continue
        arms = Builder(op.loc, rewriter.rule, (op,)), Builder(op.loc, rewriter.rule, (op,))
        arms[0].ops += copied
        for arm, values in zip(arms, (end.operands, carried)):
            arm.op(ops.yield_, (), values)
        carried = list(
            inner.op(ops.if_, fresh(args[1:]), exists, regions=[arm.block() for arm in arms]).results
        )
    inner.op(ops.continue_, (), carried)
    bounds = rewriter.constant(0, group.type), trips, rewriter.constant(depth, group.type)
    return rewriter.op(
        ops.for_, op.results, *bounds, op["values"], unsigned=True, regions=[inner.block(args)]
    )


def unroll(function: Function, context: Context) -> Function:
    if not any(op.spec is ops.for_ for op in function.ops):
        return function
    unrolled = rewrite(function, [unroll_short_loop], context.remarks)
    threads = team_for(unrolled, context, steps := Steps(unrolled)).threads

    @rule(ops.for_)
    def overlap_iterations(op: Op, rewriter: Rewriter) -> Replacement:
        if has_loops(op) or _multiplies(op) or op["lower"].type.element.bits < types.i32.bits:
            return None
        if not (loads := early_loads(op, steps.ranges, chained=True)):
            if any(inner.spec is ops.load_ptr_tko for inner in op.regions[0].walk()):
                return rewriter.decline("No load can start early: each waits for something in the loop")
            return None
        in_flight = _bytes_in_flight(op, unrolled, steps)
        if (depth := _depth(loads, op, threads, in_flight >> len(context.spills))) == 1:
            return rewriter.decline("One iteration's loads already keep enough bytes in flight")
        rewriter.note(f"The loads of {depth} iterations start together")
        return _overlapped(op, loads, depth, rewriter)

    unrolled = rewrite(unrolled, [overlap_iterations], context.remarks)
    return function if unrolled is function else clean_up(unrolled, Context())


PASS = Pass("unroll", "Unrolls loops, so that the loads of several iterations are in flight at once.", unroll)
