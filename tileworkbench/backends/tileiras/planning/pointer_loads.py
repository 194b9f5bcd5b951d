"""Loads a tile through masked pointers instead of through a view.

Without TMA, `tileiras` guards each 16-byte piece of a view's tile with a branch, and unpacks narrow elements
inside that branch: a thread waits for one piece before it asks for the next. Masked pointer loads are
predicated instead, so all the pieces are in flight together.
"""

import math
from collections.abc import Sequence

from ....ir import Builder, Op, Value, ops, types

_PADDING = {None: 0, "zero": 0, "neg_zero": -0.0, "nan": math.nan, "pos_inf": math.inf, "neg_inf": -math.inf}
_NARROW = (types.f16, types.bf16, types.i16, types.i8, types.f8E4M3FN, types.f8E5M2)


def is_possible(load: Op) -> bool:
    """Whether `load_through_pointers` can stand for this load."""
    view = load["view"].type
    return (
        isinstance(view, types.PartitionView)
        and (view.tensor.element in _NARROW or view.tensor.element.bits > 8)
        and load["order"] == "weak"
        and all(index.type.element.bits >= 32 for index in load["index"])
    )


def gains(load: Op) -> bool:
    """Whether this is a guarded load of narrow elements that lie next to each other."""
    view = load["view"].type
    return (
        is_possible(load)
        and view.tensor.element in _NARROW
        and view.tensor.strides[view.dim_map[-1]] == 1
        and not any(load["inbounds"])
    )


def load_through_pointers(load: Op, array: Op, builder: Builder) -> Op:
    """Emits the same load as `load_ptr_tko`, defining the same results. `array` is its tensor view."""
    view, shape = load["view"].type, load.result.type.shape
    sizes = _extents(view.tensor.shape, array["shape"], builder)
    strides = _extents(view.tensor.strides, array["strides"], builder)
    offsets, masks = [], []
    for axis, (index, length, along) in enumerate(zip(load["index"], shape, view.dim_map)):
        first = builder.emit(
            ops.muli, _widen(index, builder), builder.constant(length, types.tile(types.i64))
        )
        steps = builder.emit(ops.iota, type=types.tile(types.i64, (length,)))
        positions = builder.emit(ops.addi, _spread(first, 0, (length,), builder), steps)
        inside = builder.emit(
            ops.cmpi,
            positions,
            _spread(sizes[along], 0, (length,), builder),
            predicate="less_than",
            signedness="unsigned",
            type=types.tile(types.i1, (length,)),
        )
        if view.tensor.strides[along] != 1:
            positions = builder.emit(ops.muli, positions, _spread(strides[along], 0, (length,), builder))
        offsets.append(_spread(positions, axis, shape, builder))
        masks.append(_spread(inside, axis, shape, builder))
    pointers, mask = _spread(array["base"], 0, shape, builder), masks[0]
    for offset in offsets:
        pointers = builder.emit(ops.offset, pointers, offset)
    for other in masks[1:]:
        mask = builder.emit(ops.andi, mask, other)
    padding = builder.constant(_PADDING[view.padding], load.result.type)
    return builder.op(
        ops.load_ptr_tko, load.results, pointers, mask, padding, load["token"], hints=load["hints"]
    )


def _widen(scalar: Value, builder: Builder) -> Value:
    if scalar.type.element is types.i64:
        return scalar
    return builder.emit(ops.exti, scalar, type=types.tile(types.i64))


def _extents(static: Sequence[int | None], dynamic: Sequence[Value], builder: Builder) -> list[Value]:
    """An array's sizes or strides, as 64-bit scalars."""
    operands = iter(dynamic)
    return [
        _widen(next(operands), builder) if extent is None else builder.constant(extent, types.tile(types.i64))
        for extent in static
    ]


def _spread(value: Value, axis: int, shape: tuple[int, ...], builder: Builder) -> Value:
    """A scalar, or a vector laid along `axis`, repeated to fill `shape`."""
    upright = tuple(value.type.size if i == axis else 1 for i in range(len(shape)))
    for spec, target in ((ops.reshape, upright), (ops.broadcast, shape)):
        if value.type.shape != target:
            value = builder.emit(spec, value, type=types.tile(value.type.element, target))
    return value
