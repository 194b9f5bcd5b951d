"""Common subexpressions: a pure op that repeats one still in scope is replaced by it."""

import struct
from collections.abc import Hashable

from ..ir import Block, Function, Op, Trait, Value, ops
from ..ir.edit import with_body, with_ops, with_regions
from .base import Context, Pass, count


def _key(op: Op) -> Hashable:
    type = op.results[0].type if op.results else None
    if op.spec is ops.constant and op.result.type.element.is_float:
        # By bits: 0.0 equals -0.0, and NaN does not equal itself.
        numbers = op["value"] if isinstance(op["value"], tuple) else (op["value"],)
        return type, struct.pack(f"{len(numbers)}d", *numbers)
    unordered = op.spec.has(Trait.COMMUTATIVE) and not op.result.type.element.is_float
    return op.spec, frozenset(op.operands) if unordered else op.inputs, type, *op.attrs.values()


def share(function: Function, context: Context) -> Function:
    available: dict[Hashable, Op] = {}
    substitutes: dict[Value, Value] = {}
    repeats: list[Op] = []

    def visit(block: Block) -> Block:
        outer, kept = len(available), []
        for op in block.ops:
            op = op.rewire(substitutes)
            if op.regions:
                op = with_regions(op, [visit(region) for region in op.regions])
            elif op.spec.pure and (first := available.setdefault(_key(op), op)) is not op:
                substitutes.update(zip(op.results, first.results))
                repeats.append(op)
                continue
            kept.append(op)
        while len(available) > outer:
            available.popitem()
        return with_ops(block, kept)

    body = visit(function.body)
    if repeats:
        context.applied(None, f"Reused an earlier result in place of {count(len(repeats), 'repeated op')}")
    return with_body(function, body)


PASS = Pass("cse", "Computes each repeated expression only once.", share)
