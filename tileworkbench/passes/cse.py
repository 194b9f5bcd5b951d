"""Common subexpressions: a pure op that repeats one still in scope is replaced by it."""

import array
from collections.abc import Hashable

from ..ir import Block, Function, Op, Trait, Value, ops
from ..ir.edit import with_body, with_ops, with_regions
from .base import Context, Pass, count


def _key(op: Op) -> Hashable:
    type = op.results[0].type if op.results else None
    if op.spec is ops.constant:
        number = op["value"]
        if op.result.type.element.is_float:
            # By bits: 0.0 equals -0.0, and NaN does not equal itself.
            number = array.array("d", number if isinstance(number, tuple) else [number]).tobytes()
        # Constants cost nothing, so those of different variables stay apart and keep their names.
        return type, number, op.result.name
    unordered = op.spec.has(Trait.COMMUTATIVE) and not op.result.type.element.is_float
    return op.spec, frozenset(op.operands) if unordered else op.inputs, type, *op.attrs.values()


def share(function: Function, context: Context) -> Function:
    available: dict[Hashable, Op] = {}
    substitutes: dict[Value, Value] = {}
    successors: dict[Op, Op] = {}
    repeats: list[Op] = []

    def merge(first: Op, repeat: Op) -> None:
        """Where `first` has an unused result, it takes over the repeat's, which has the user's name."""
        current = successors.get(first, first)
        results = current.results
        if len(results) > 1:
            results = tuple(
                new if new in function.users and old not in function.users else old
                for old, new in zip(results, repeat.results)
            )
        if results != current.results:
            parents = *(current.parents if first in successors else (first,)), repeat
            successors[first] = Op(
                first.spec, first.inputs, first.attrs, results, (), first.loc, "cse", parents
            )
        substitutes.update((old, new) for old, new in zip(repeat.results, results) if old is not new)
        repeats.append(repeat)

    def visit(block: Block) -> Block:
        outer, kept = len(available), []
        for op in block.ops:
            op = op.rewire(substitutes)
            if op.regions:
                op = with_regions(op, [visit(region) for region in op.regions])
            elif op.spec.pure and (first := available.setdefault(_key(op), op)) is not op:
                merge(first, op)
                continue
            kept.append(op)
        while len(available) > outer:
            available.popitem()
        return with_ops(block, [successors.get(op, op) for op in kept] if successors else kept)

    body = visit(function.body)
    if repeats:
        context.applied(None, f"Reused an earlier result in place of {count(len(repeats), 'repeated op')}")
    return with_body(function, body)


PASS = Pass("cse", "Computes each repeated expression only once.", share)
