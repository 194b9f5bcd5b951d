"""`reduce` and `scan`: one NumPy call for the usual bodies, and a tree of batched calls for any other."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..ir import Op, Value, ops, types
from ..ir.numerics import Array, held_dtype, rounded, unsigned
from .batch import Batch
from .context import Context, Step

_UFUNCS = {
    ops.addf: np.add,
    ops.mulf: np.multiply,
    ops.maxf: np.maximum,
    ops.minf: np.minimum,
    ops.addi: np.add,
    ops.muli: np.multiply,
    ops.maxi: np.maximum,
    ops.mini: np.minimum,
    ops.andi: np.bitwise_and,
    ops.ori: np.bitwise_or,
    ops.xori: np.bitwise_xor,
}
_IGNORING_NAN = {ops.maxf: np.fmax, ops.minf: np.fmin}
_NEGATIVE_ZERO_IF = {ops.addf: np.logical_and, ops.maxf: np.logical_and, ops.minf: np.logical_or}
"""A result of zero is -0 if all the elements are negative, or if any is. NumPy leaves that to chance."""

Tiles = list[Array]
Body = Callable[[Tiles, Tiles], Tiles]


def captured(op: Op) -> list[Value]:
    """The values from outside that the body of a reduce or scan reads."""
    body = op.regions[0]
    inner = {*body.args, *(result for each in body.ops for result in each.results)}
    return list(dict.fromkeys(v for each in body.ops for v in each.operands if v not in inner))


def combine(op: Op, prepare: Callable[[Op], Step]) -> Step:
    """The step for a reduce or scan; `prepare` makes the steps of its body."""
    axis, reverse = op["dim"] + 1, op.get("reverse")
    usual = _usual_body(op)
    steps = [] if usual else [prepare(each) for each in op.regions[0].ops[:-1]]
    per_block = any(each.spec is ops.get_tile_block_id for each in op.regions[0].ops)
    outer = captured(op)

    def step(batch: Batch, context: Context) -> None:
        tiles = [batch.values[value] for value in op.operands]
        if reverse:
            tiles = [np.flip(x, axis) for x in tiles]
        if usual:
            tiles = [_with_ufunc(op, usual, tiles[0], axis)]
        else:
            if per_block or any(len(batch.values[value]) > 1 for value in (*op.operands, *outer)):
                tiles = [batch.spread(x) for x in tiles]
            body = _batched_body(op, steps, outer, batch, context)
            tiles = [np.moveaxis(x, axis, -1) for x in tiles]
            if op.spec is ops.scan:
                tiles = [np.moveaxis(x, -1, axis) for x in _scan(body, tiles)]
            else:
                tiles = _reduce(body, tiles)
        batch.values.update(zip(op.results, [np.flip(x, axis) for x in tiles] if reverse else tiles))

    return step


def _usual_body(op: Op) -> Op | None:
    """The body's one op, if NumPy has a reduction that does the same."""
    body = op.regions[0]
    if len(op.operands) != 1 or len(body.ops) != 2:
        return None
    inner = body.ops[0]
    plain = inner.get("rounding", "nearest_even") == "nearest_even" and not inner.get("flush_to_zero")
    direct = set(inner.operands) == set(body.args) and body.terminator.operands == inner.results
    if inner.spec not in _UFUNCS or not plain or not direct:
        return None
    on_bits = op.result.type.element is types.i1
    return None if on_bits and inner.spec not in (ops.andi, ops.ori, ops.xori) else inner


def _with_ufunc(op: Op, inner: Op, x: Array, axis: int) -> Array:
    """Narrow floats are combined in float32 and rounded once: the order of combining is not specified."""
    element = op.result.type.element
    # NumPy's order of summation follows the layout, which must not depend on how the tile was made.
    x = np.ascontiguousarray(unsigned(x) if inner.get("signedness") == "unsigned" else x)
    method = "accumulate" if op.spec is ops.scan else "reduce"
    result = getattr(_UFUNCS[inner.spec], method)(x, axis, x.dtype)
    if inner.spec in _IGNORING_NAN and not inner["propagate_nan"] and np.isnan(result).any():
        result = getattr(_IGNORING_NAN[inner.spec], method)(x, axis)
    if inner.spec in _NEGATIVE_ZERO_IF and not result.all():
        negative = getattr(_NEGATIVE_ZERO_IF[inner.spec], method)(_signs(inner, x), axis)
        result = np.where(result == 0, np.where(negative, -0.0, 0.0).astype(x.dtype), result)
    return rounded(result.view(held_dtype(element)), element)


def _signs(inner: Op, x: Array) -> Array:
    """Which elements count as negative. A NaN that is skipped has no say."""
    return np.where(np.isnan(x), inner.spec is ops.maxf, np.signbit(x))


def _batched_body(
    op: Op, steps: Sequence[Step], outer: Sequence[Value], batch: Batch, context: Context
) -> Body:
    """The body, applied to whole arrays by running it with a lane for each pair of elements."""
    region = op.regions[0]

    def body(earlier: Tiles, later: Tiles) -> Tiles:
        shape = earlier[0].shape
        pairs = batch.take(np.arange(shape[0]).repeat(earlier[0].size // shape[0]), outer)
        arguments = [x.reshape(-1) for pair in zip(earlier, later) for x in pair]
        pairs.values.update(zip(region.args, arguments))
        for step in steps:
            step(pairs, context)
        return [pairs.spread(pairs.values[value]).reshape(shape) for value in region.terminator.operands]

    return body


def _reduce(body: Body, tiles: Tiles) -> Tiles:
    """Combines neighbours along the last axis, whose length is a power of 2, until one is left."""
    while tiles[0].shape[-1] > 1:
        tiles = body([x[..., ::2] for x in tiles], [x[..., 1::2] for x in tiles])
    return [x[..., 0] for x in tiles]


def _scan(body: Body, tiles: Tiles) -> Tiles:
    """Scans the sums of neighbours along the last axis, then fills in the even places."""
    if tiles[0].shape[-1] == 1:
        return tiles
    odd = _scan(body, body([x[..., ::2] for x in tiles], [x[..., 1::2] for x in tiles]))
    results = [x.copy() for x in tiles]
    for result, x in zip(results, odd):
        result[..., 1::2] = x
    if tiles[0].shape[-1] > 2:
        for result, x in zip(results, body([x[..., :-1] for x in odd], [x[..., 2::2] for x in tiles])):
            result[..., 2::2] = x
    return results
