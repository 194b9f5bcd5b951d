"""Which elements of an op's result depend on which elements of its operands.

A mark is an array shaped like a batched tile, of bools or bit sets; `None` marks nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ..ir import Op, Trait, ops, types
from ..ir.numerics import Array

Marks = Sequence[Array | None]
_MOVES = {ops.reshape: 1, ops.broadcast: 1, ops.permute: 1, ops.extract: 1, ops.cat: 2, ops.insert: 2}
"""Ops that only move elements, with how many of their operands are moved; the rest are indices."""
_DECIDES = {ops.muli: 0, ops.andi: 0, ops.ori: -1}
"""The value of one operand that fixes the result, whatever the other is. No float does: 0 * NaN is NaN."""


def union(marks: Marks) -> Array | None:
    present = [mark for mark in marks if mark is not None]
    return reduce(np.bitwise_or, present) if present else None


def carry(op: Op, operands: Sequence[Array], marks: Marks) -> Array:
    """The marks of a pure op's results, given the values and marks of its operands; some are marked."""
    result = _carry(op, operands, marks)
    assert result is not None
    if not isinstance(op.result.type, types.TileType):
        return result
    shape = op.result.type.shape
    return result if result.shape[1:] == shape else np.broadcast_to(result, (len(result), *shape))


def _carry(op: Op, operands: Sequence[Array], marks: Marks) -> Array | None:
    spec = op.spec
    if spec is ops.select:
        condition, x, y = marks
        chosen = np.where(operands[0], *(np.uint8(0) if mark is None else mark for mark in (x, y)))
        return union([condition, chosen])
    if spec in _DECIDES:
        return union([_unless_decided(op, marks[i], operands[1 - i], marks[1 - i]) for i in (0, 1)])
    if spec in _MOVES:
        return _moved(op, operands, marks)
    if spec.has(Trait.PRODUCT):
        rows, columns = union([_along(m, -1) for m in marks[0::3]]), [_along(m, -2) for m in marks[1::3]]
        return union([rows, *columns, marks[2]])
    merged = union(marks)
    assert merged is not None
    if spec is ops.reduce:
        return np.bitwise_or.reduce(merged, op["dim"] + 1)
    if spec is ops.scan:
        axis = op["dim"] + 1
        flip = (axis,) if op["reverse"] else ()
        return np.flip(np.bitwise_or.accumulate(np.flip(merged, flip), axis), flip)
    if spec in (ops.pack, ops.unpack):
        old, new = merged.shape[1], op.result.type.size
        spread = merged.repeat(max(new // old, 1), axis=1)
        return np.bitwise_or.reduce(spread.reshape(len(merged), new, -1), -1)
    return merged


def _along(mark: Array | None, axis: int) -> Array | None:
    return None if mark is None else np.bitwise_or.reduce(mark, axis, keepdims=True)


def _unless_decided(op: Op, mark: Array | None, other: Array, other_mark: Array | None) -> Array | None:
    if mark is None:
        return None
    decided = other == np.array(_DECIDES[op.spec]).astype(other.dtype)
    return mark * ~(decided if other_mark is None else decided & (other_mark == 0))


def _moved(op: Op, operands: Sequence[Array], marks: Marks) -> Array | None:
    count = _MOVES[op.spec]
    dtype = np.result_type(*(mark for mark in marks if mark is not None))
    tiles = [
        np.zeros((1, *value.type.shape), dtype) if mark is None else mark.astype(dtype, copy=False)
        for value, mark in zip(op.operands[:count], marks)
    ]
    assert op.spec.numpy is not None
    moved = op.spec.numpy(op, *tiles, *operands[count:])
    index = union(marks[count:])
    return moved if index is None else moved | index.reshape(-1, *[1] * (moved.ndim - 1))
