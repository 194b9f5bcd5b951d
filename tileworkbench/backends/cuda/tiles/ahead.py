"""Finds the loads of a loop that can start before their iteration does."""

from collections.abc import Iterable
from typing import NamedTuple

from ....ir import Builder, Function, Op, Trait, Value, ops
from ....ir.edit import exits
from ..layouts import fragments
from ..layouts.layout import REARRANGING


class Ahead(NamedTuple):
    """Loads, and the ops of the loop's body that lead from its counter to their operands, in order."""

    loads: list[Op]
    feeding: list[Op]


def runs_straight(loop: Op) -> bool:
    """Whether this is a counted loop whose every iteration reaches the end of the body."""
    body = loop.regions[0]
    return loop.spec is ops.for_ and list(exits(body)) == [body.terminator]


def early_loads(loop: Op) -> list[Op]:
    """The plain loads that depend on nothing in the loop but its counter, and wait for nothing in it."""
    if not runs_straight(loop):
        return []
    body = loop.regions[0]
    late, loads = set(body.args[1:]), []
    for op in body.ops:
        ready = late.isdisjoint(op.operands)
        if ready and op.spec is ops.load_ptr_tko and op["order"] == "weak":
            loads.append(op)
        if not ready or not op.spec.pure:
            late.update(op.results)
    return loads


def ahead_of(loop: Op, loads: Iterable[Op]) -> Ahead:
    chosen = list(loads)
    needed, feeding = {value for load in chosen for value in load.operands}, []
    for op in reversed(loop.regions[0].ops):
        if not needed.isdisjoint(op.results):
            feeding.append(op)
            needed.update(op.operands)
    return Ahead(chosen, feeding[::-1])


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
