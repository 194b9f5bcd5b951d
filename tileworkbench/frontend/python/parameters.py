"""A kernel's parameters: flat IR values as the calling convention passes them, and what is known of them."""

from collections.abc import Callable, Sequence
from typing import Any

from ...ir import Value, ops, types
from ...language import dtypes as dt
from ...language.annotations import Annotation, ArrayAnnotation
from ...language.signature import (
    ArrayConstraint,
    ConstantConstraint,
    DataclassConstraint,
    ListConstraint,
    ScalarConstraint,
    TupleConstraint,
    static_axes,
)
from ..emitter import Emitter
from ..library import arguments
from ..library.access import memory_op
from ..library.arithmetic import ADD, MUL
from ..library.conversion import cast, coerce, constant
from ..values import Array, ArrayList, Tile
from .constants import adopt, make_record, record_fields

Source = Callable[[types.TileType, str], Value]
"""Gives the next part of an array, from its type and a name for it."""


def parameter(cx: Emitter, name: str, constraint: Any, annotation: Annotation, flat: list[Value]) -> Any:
    """The value of one parameter. The IR parameters that it needs are added to `flat`."""

    def take(type: types.TileType, part: str) -> Value:
        flat.append(Value(type, part))
        return flat[-1]

    match constraint:
        case ConstantConstraint():
            return adopt(cx, constraint.value, name)
        case ScalarConstraint():
            passed = Tile(cx, constraint.dtype, take(types.tile(constraint.dtype.element), name))
            return cast(cx, passed, annotation.dtype or constraint.dtype)
        case ArrayConstraint():
            return _array(cx, name, constraint, annotation.array, _regions(name, constraint), take)
        case ListConstraint():
            table = take(types.tile(types.Pointer(types.i64)), f"{name}_table")
            length = take(types.tile(types.i32), f"{name}_length")
            table = _known(cx, table, divisor=8, memory=_regions(f"{name}.table", constraint))
            each = annotation.list.element if annotation.list else None
            return ArrayList(name, constraint, each, table, Tile(cx, dt.int32, _known(cx, length, lower=0)))
        case TupleConstraint(items=items):
            return tuple(
                parameter(cx, f"{name}_{i}", item, annotation.item(i, len(items)), flat)
                for i, item in enumerate(items)
            )
    assert isinstance(constraint, DataclassConstraint)
    fields = zip(record_fields(constraint.cls), constraint.fields)
    return make_record(
        constraint.cls, [parameter(cx, f"{name}_{key}", item, annotation, flat) for key, item in fields]
    )


def _regions(name: str, constraint: Any) -> tuple[str, ...]:
    return name, *(f"group {group}" for group in constraint.alias_groups)


def _known(cx: Emitter, value: Value, **facts: Any) -> Value:
    return cx.emit(ops.known, value, type=Value(value.type, value.name), **facts)


def _array(
    cx: Emitter,
    name: str,
    known: ArrayConstraint,
    annotation: ArrayAnnotation | None,
    regions: tuple[str, ...],
    take: Source,
    overlaps: bool = False,
) -> Array:
    annotation, dtype = annotation or ArrayAnnotation(), known.index_dtype

    def extents(
        kind: str,
        static: Sequence[int],
        constants: Sequence[Any],
        divisors: Sequence[int],
        lowers: Sequence[Any],
    ) -> tuple[Tile, ...]:
        parts = []
        for axis, (value, divisor, lower) in enumerate(zip(constants, divisors, lowers)):
            given = take(types.tile(dtype.element), f"{name}_{kind}{axis}")
            if axis in static_axes(static, known.ndim):
                parts.append(constant(cx, value, dtype))
            else:
                parts.append(Tile(cx, dtype, _known(cx, given, constant=value, divisor=divisor, lower=lower)))
        return tuple(parts)

    base = _known(
        cx,
        take(types.tile(types.Pointer(known.dtype.element)), name),
        divisor=known.base_addr_divisible_by,
        memory=regions,
        overlaps_itself=overlaps or known.may_alias_internally,
    )
    shape = extents(
        "shape",
        annotation.static_shape_dims,
        known.shape_constant,
        known.shape_divisible_by,
        [0] * known.ndim,
    )
    strides = extents(
        "stride",
        annotation.static_stride_dims,
        known.stride_constant,
        known.stride_divisible_by,
        known.stride_lower_bound_incl,
    )
    return Array(known.dtype, dtype, base, shape, strides)


def list_item(cx: Emitter, arrays: ArrayList, index: Any) -> Array:
    """One array of a list, read from the list's table."""
    element, index = arrays.constraint.element, arguments.index(arguments.plain(index), "A list's index")
    if type(index) is int and index < 0:
        index = ADD(cx, arrays.length, index)
    words = 1 + 2 * element.ndim
    row, position = MUL(cx, cast(cx, index, dt.int64), words), iter(range(words))

    def take(type: types.TileType, part: str) -> Value:
        address = cx.emit(ops.offset, arrays.table, coerce(cx, ADD(cx, row, next(position)), dt.int64, ()))
        value = memory_op(cx, ops.load_ptr_tko, types.tile(types.i64), address)
        if type != value.type:
            value = cx.emit(
                ops.int_to_ptr if isinstance(type.element, types.Pointer) else ops.trunci, value, type=type
            )
        value.name = part
        return value

    regions = _regions(arrays.name, element)
    return _array(
        cx, arrays.name, element, arrays.annotation, regions, take, arrays.constraint.elements_may_alias
    )
