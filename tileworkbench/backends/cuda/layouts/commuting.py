"""Proves that the body of a reduction commutes, so that threads may combine its elements in any order."""

import itertools
import math

import numpy as np

from ....ir import Block, Op, Trait, ops, semantics, types
from ....ir.numerics import Array, held_dtype

_MOST_PAIRS = 2


def _only_compares(body: Block) -> bool:
    """Whether the body does no more than compare each pair of arguments, and pick among them."""
    pairs = [set(body.args[k : k + 2]) for k in range(0, len(body.args), 2)]
    known = set(body.args)
    for op in body.ops[:-1]:
        if op.spec in (ops.cmpf, ops.cmpi):
            allowed = any(pair.issuperset(op.operands) for pair in pairs)
        else:
            on_masks = all(value.type == types.tile(types.i1) for value in op.operands + op.results)
            allowed = op.spec is ops.select or (on_masks and op.spec.numpy is not None)
        if not allowed or not known.issuperset(op.operands):
            return False
        known.update(op.results)
    return len(pairs) <= _MOST_PAIRS and known.issuperset(body.terminator.operands)


def _results(body: Block, arguments: list[Array]) -> list[Array]:
    values = dict(zip(body.args, arguments))
    for op in body.ops[:-1]:
        values[op.result] = semantics.evaluate(op, *(values[operand] for operand in op.operands))
    return [values[value] for value in body.terminator.operands]


def only_op(body: Block) -> Op | None:
    """The commutative op that is all of a body."""
    first, end = body.ops[0], body.terminator
    alone = len(body.ops) == 2 and set(first.operands) == set(body.args) and end.operands == first.results
    return first if alone and first.spec.has(Trait.COMMUTATIVE) else None


def commutes(op: Op) -> bool:
    """A body that only compares, as that of argmax, depends on nothing but the order of its arguments.

    Trying every order then proves it.
    """
    body = op.regions[0]
    if only_op(body):
        return True
    if not _only_compares(body):
        return False
    samples = [(0, 1, math.nan) if x.type.element.is_float else (0, 1, -1, -2) for x in body.args]
    cases = zip(*itertools.product(*samples))
    arguments = [np.array(column, held_dtype(x.type.element)) for column, x in zip(cases, body.args)]
    swapped = [arguments[k ^ 1] for k in range(len(arguments))]
    both = zip(_results(body, arguments), _results(body, swapped))
    return all(np.array_equal(a, b, equal_nan=True) for a, b in both)
