"""Builds the small expressions that these passes share."""

from ....ir import Builder, Value, ops, types

Shape = tuple[int, ...]


def reshaped(builder: Builder, x: Value, shape: Shape) -> Value:
    return (
        x if x.type.shape == shape else builder.emit(ops.reshape, x, type=types.tile(x.type.element, shape))
    )


def stretched(builder: Builder, x: Value, shape: Shape, axis: int | None = None) -> Value:
    """`x` broadcast to `shape`: a scalar, a tile of the same rank, or a flat tile laid along `axis`."""
    if axis is not None or len(x.type.shape) != len(shape):
        x = reshaped(builder, x, tuple(x.type.size if k == axis else 1 for k in range(len(shape))))
    return (
        x if x.type.shape == shape else builder.emit(ops.broadcast, x, type=types.tile(x.type.element, shape))
    )


def resized(builder: Builder, x: Value, element: types.Scalar, signedness: str = "signed") -> Value:
    """Integers as wider or narrower ones."""
    type = types.tile(element, x.type.shape)
    if element.bits > x.type.element.bits:
        return builder.emit(ops.exti, x, type=type, signedness=signedness)
    return x if x.type == type else builder.emit(ops.trunci, x, type=type)


def recast(builder: Builder, x: Value, element: types.Scalar) -> Value:
    """The same bits as another type."""
    type = types.tile(element, x.type.shape)
    return x if x.type == type else builder.emit(ops.bitcast, x, type=type)


def as_floats(builder: Builder, x: Value, element: types.Scalar) -> Value:
    type = types.tile(element, x.type.shape)
    return x if x.type == type else builder.emit(ops.ftof, x, type=type)


def counting(builder: Builder, size: int, element: types.Scalar = types.i32) -> Value:
    return builder.emit(ops.iota, type=types.tile(element, (size,)))


def both(builder: Builder, mask: Value | None, other: Value) -> Value:
    return other if mask is None else builder.emit(ops.andi, mask, other)


def _integers(bits: int) -> types.Scalar:
    return types.SCALARS[f"i{bits}"]


def split_bits(builder: Builder, x: Value, element: types.Scalar, axis: int = 0) -> Value:
    """Each element as several narrower ones along `axis`, the low bits first."""
    shape, wide = x.type.shape, _integers(x.type.element.bits)
    parts = wide.bits // element.bits
    before, after = shape[: axis + 1], shape[axis + 1 :]
    grid = (*before, parts, *after)
    copies = stretched(builder, reshaped(builder, recast(builder, x, wide), (*before, 1, *after)), grid)
    shifted = builder.emit(ops.shri, copies, _shifts(builder, grid, axis + 1, wide), signedness="unsigned")
    pieces = recast(builder, resized(builder, shifted, _integers(element.bits)), element)
    return reshaped(builder, pieces, (*shape[:axis], shape[axis] * parts, *after))


def join_bits(builder: Builder, x: Value, element: types.Scalar, axis: int = 0) -> Value:
    """The reverse of `split_bits`."""
    shape, wide = x.type.shape, _integers(element.bits)
    parts = element.bits // x.type.element.bits
    before, after = (*shape[:axis], shape[axis] // parts), shape[axis + 1 :]
    grid = (*before, parts, *after)
    pieces = recast(builder, reshaped(builder, x, grid), _integers(x.type.element.bits))
    shifted = builder.emit(
        ops.shli, resized(builder, pieces, wide, "unsigned"), _shifts(builder, grid, axis + 1, wide)
    )
    joined = None
    for part in range(parts):
        indices = [builder.constant(part * (k == axis + 1), types.tile(types.i32)) for k in range(len(grid))]
        piece = builder.emit(ops.extract, shifted, indices, type=types.tile(wide, (*before, 1, *after)))
        joined = piece if joined is None else builder.emit(ops.ori, joined, piece)
    assert joined is not None
    return recast(builder, reshaped(builder, joined, (*before, *after)), element)


def _shifts(builder: Builder, grid: Shape, axis: int, wide: types.Scalar) -> Value:
    parts = counting(builder, grid[axis], wide)
    shifts = builder.emit(ops.muli, parts, builder.constant(wide.bits // grid[axis], parts.type))
    return stretched(builder, shifts, grid, axis)
