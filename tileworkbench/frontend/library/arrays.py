"""Loading and storing whole tiles of arrays, directly or through views."""

import dataclasses
from typing import Any

from ...ir import Value, ops, types
from ...ir.attributes import Bounded
from ...ir.errors import TileTypeError
from ...language import dtypes as dt
from ...language.modes import MemoryOrder, MemoryScope, PaddingMode
from ..emitter import Emitter
from ..values import Array, Slice, Tile, TiledView
from . import access, arguments
from .access import hints, inbounds, memory_op, tensor_view, tile_index
from .arguments import Shape, known, shape_of
from .arithmetic import MUL, SUB
from .conversion import cast, check_storable, coerce, reshaped
from .declare import builtin, method


def _axis_order(order: Any, rank: int) -> Shape:
    if isinstance(order, str):
        if order not in ("C", "F"):
            raise arguments.wrong(order, "order", '"C", "F" or a tuple of axes')
        return tuple(range(rank))[:: 1 if order == "C" else -1]
    return arguments.permutation(order, rank, "order")


def _tiling(shape: Shape, order: Shape) -> tuple[Shape, Shape]:
    """The tiles and the order of axes in the IR's view, where a scalar is a tile of one element."""
    order = order or (0,)
    return shape or (1,) * len(order), order


def _load(cx: Emitter, array: Array, index: Any, shape: Shape, dim_map: Shape, **attrs: Any) -> Tile:
    tile_shape, attrs["dim_map"] = _tiling(shape, dim_map)
    type = types.tile(array.dtype.element, tile_shape)
    position = tile_index(cx, array, index)
    value = memory_op(cx, ops.array_load, type, tensor_view(cx, array), position, **attrs)
    return Tile(cx, array.dtype, reshaped(cx, value, shape))


def _store(
    cx: Emitter, array: Array, index: Any, tile: Any, shape: Shape, dim_map: Shape, **attrs: Any
) -> None:
    tile_shape, attrs["dim_map"] = _tiling(shape, dim_map)
    position = tile_index(cx, array, index)
    value = coerce(cx, check_storable(tile, array.dtype, "The stored tile"), array.dtype, shape)
    value = reshaped(cx, value, tile_shape)
    memory_op(cx, ops.array_store, None, value, tensor_view(cx, array), position, **attrs)


@builtin
def load(
    cx: Emitter,
    array: Any,
    /,
    index: Any,
    shape: Any,
    *,
    order: Any = "C",
    padding_mode: Any = PaddingMode.UNDETERMINED,
    check_bounds: Any = True,
    latency: Any = None,
    allow_tma: Any = None,
    memory_order: Any = MemoryOrder.WEAK,
    memory_scope: Any = MemoryScope.NONE,
) -> Tile:
    """One tile of an array cut into tiles of `shape`. `index` counts tiles, not elements.

    A tile that hangs over the edge is filled by `padding_mode`, by default with anything at all; a tile
    wholly outside is undefined. `shape=()` loads a scalar. `order` permutes the array's axes first, so
    `(1, 0)` reads it transposed. `check_bounds=False` promises that the tile lies inside. `latency` (1 to 10,
    how much memory traffic to expect) and `allow_tma` are hints, chosen for you if left out.

    >>> print(ct.load(vector, (2,), (4,), padding_mode=ct.PaddingMode.ZERO))
    [8, 9, 0, 0]
    """
    array = arguments.array(array)
    return _load(
        cx,
        array,
        index,
        arguments.window(shape, array.ndim),
        dim_map=_axis_order(order, array.ndim),
        padding=access.padding(padding_mode, array.dtype),
        inbounds=inbounds(check_bounds, array.ndim),
        hints=hints(latency, allow_tma),
        **access.ordering(memory_order, memory_scope, (MemoryOrder.RELEASE, MemoryOrder.ACQ_REL), "a load"),
    )


@builtin
def store(
    cx: Emitter,
    array: Any,
    /,
    index: Any,
    tile: Any,
    *,
    order: Any = "C",
    check_bounds: Any = True,
    latency: Any = None,
    allow_tma: Any = None,
    memory_order: Any = MemoryOrder.WEAK,
    memory_scope: Any = MemoryScope.NONE,
) -> None:
    """Writes a tile into an array cut into tiles of its shape. What hangs over the edge is dropped.

    The tile's dtype may widen to the array's but never narrows by itself. The options are those of `load`.

    >>> ct.store(vector, (2,), ct.full((4,), -1, ct.int32))
    >>> print(ct.gather(vector, ct.arange(4, dtype=ct.int32, start=6)))
    [6, 7, -1, -1]
    """
    array = arguments.array(array)
    _store(
        cx,
        array,
        index,
        tile,
        arguments.window(shape_of(arguments.operand(tile, "The stored tile")), array.ndim),
        dim_map=_axis_order(order, array.ndim),
        inbounds=inbounds(check_bounds, array.ndim),
        hints=hints(latency, allow_tma),
        **access.ordering(memory_order, memory_scope, (MemoryOrder.ACQUIRE, MemoryOrder.ACQ_REL), "a store"),
    )


def _steps(view: TiledView) -> Shape | None:
    """A view's steps, unless its tiles are adjacent."""
    return (
        None if view.traversal_steps == (view.tile_shape or (1,) * view.array.ndim) else view.traversal_steps
    )


def cut(cx: Emitter, array: Array, shape: Shape, order: Shape, steps: Shape | None = None) -> Value:
    """The IR's view of an array cut into tiles."""
    tensor, (shape, order) = tensor_view(cx, array), _tiling(shape, order)
    if steps:
        return cx.emit(
            ops.make_strided_view, tensor, type=types.StridedView(shape, steps, tensor.type, order)
        )
    return cx.emit(ops.make_partition_view, tensor, type=types.PartitionView(shape, tensor.type, order))


def view_value(cx: Emitter, view: TiledView) -> Value:
    return cut(cx, view.array, view.tile_shape, tuple(range(view.array.ndim)), _steps(view))


def _count(cx: Emitter, view: Value, rank: int, axis: Any) -> Tile:
    axis = arguments.axis(axis, rank)
    return Tile(
        cx, dt.int32, cx.op(ops.get_index_space_shape, [types.tile(types.i32)] * rank, view).results[axis]
    )


@builtin
def num_tiles(cx: Emitter, array: Any, /, axis: Any, shape: Any, order: Any = "C") -> Tile:
    """How many tiles of `shape` cover an array along one axis, a partial last one included.

    >>> print(ct.num_tiles(vector, 0, (4,)))
    3
    """
    array = arguments.array(array)
    view = cut(cx, array, arguments.window(shape, array.ndim), _axis_order(order, array.ndim))
    return _count(cx, view, array.ndim, axis)


@method(Array)
def slice_(cx: Emitter, self: Array, axis: Any, start: Any, stop: Any) -> Array:
    """The part of the array from element `start` up to `stop` along one axis, sharing its memory.

    >>> print(ct.load(vector.slice(0, 3, 7), (0,), (4,)))
    [3, 4, 5, 6]
    """
    axis = arguments.axis(axis, self.ndim)
    bounds = [known(arguments.signed(start, "start")), known(arguments.signed(stop, "stop"))]
    constants = [bound for bound in bounds if not isinstance(bound, Tile)]
    if constants != sorted(constants) or any(bound < 0 for bound in constants):
        raise TileTypeError("A slice needs 0 <= start <= stop")
    skipped = MUL(cx, cast(cx, start, dt.int64), cast(cx, self.strides[axis], dt.int64))
    base = cx.emit(ops.offset, self.base, coerce(cx, skipped, dt.int64, ()))
    size = cast(cx, SUB(cx, stop, start), self.index_dtype)
    if size.value:
        size = Tile(cx, size.dtype, cx.emit(ops.assume, size.value, predicate=Bounded(0)))
    return dataclasses.replace(self, base=base, shape=(*self.shape[:axis], size, *self.shape[axis + 1 :]))


@method(Array)
def tiled_view(
    cx: Emitter,
    self: Array,
    tile_shape: Any,
    *,
    padding_mode: Any = PaddingMode.UNDETERMINED,
    traversal_steps: Any = None,
) -> TiledView:
    """The array cut into tiles, to load and store by index. Tiles start `traversal_steps` apart.

    >>> print(vector.tiled_view((4,), traversal_steps=(3,)).load((1,)))
    [3, 4, 5, 6]
    """
    shape = arguments.window(tile_shape, self.ndim)
    steps = shape or (1,) * self.ndim
    if traversal_steps is not None:
        steps = arguments.indices(arguments.integers(traversal_steps, "A step"), self.ndim, "traversal_steps")
        if any(step < 1 for step in steps):
            raise TileTypeError(f"traversal_steps must be positive, not {steps}")
    return TiledView(shape, steps, arguments.member(padding_mode, PaddingMode, "padding_mode"), self)


def _view_attributes(view: TiledView, check_bounds: Any, latency: Any, allow_tma: Any) -> dict[str, Any]:
    return {
        "dim_map": tuple(range(view.array.ndim)),
        "steps": _steps(view),
        "inbounds": inbounds(check_bounds, view.array.ndim),
        "hints": hints(latency, allow_tma),
    }


@method(TiledView, name="load")
def _view_load(
    cx: Emitter,
    self: TiledView,
    index: Any,
    *,
    check_bounds: Any = True,
    latency: Any = None,
    allow_tma: Any = None,
) -> Tile:
    """The tile at `index`. The options are those of `ct.load`.

    >>> print(vector.tiled_view((2,)).load((3,)))
    [6, 7]
    """
    attrs = _view_attributes(self, check_bounds, latency, allow_tma)
    return _load(
        cx, self.array, index, self.tile_shape, padding=access.padding(self.padding_mode, self.dtype), **attrs
    )


@method(TiledView, name="store")
def _view_store(
    cx: Emitter,
    self: TiledView,
    index: Any,
    tile: Any,
    *,
    check_bounds: Any = True,
    latency: Any = None,
    allow_tma: Any = None,
) -> None:
    """Writes `tile`, broadcast to the view's tile shape, at `index`. The options are those of `ct.store`.

    >>> vector.tiled_view((2,)).store((1,), -1)
    >>> print(ct.load(vector, (0,), (4,)))
    [0, 1, -1, -1]
    """
    _store(
        cx,
        self.array,
        index,
        tile,
        self.tile_shape,
        **_view_attributes(self, check_bounds, latency, allow_tma),
    )


@method(TiledView, name="num_tiles")
def _view_num_tiles(cx: Emitter, self: TiledView, axis: Any) -> Tile:
    """How many tiles the view has along one axis.

    >>> print(vector.tiled_view((4,)).num_tiles(0))
    3
    """
    return _count(cx, view_value(cx, self), self.array.ndim, axis)


def _sparse_view(cx: Emitter, array: Array, indices: Any, padding: str | None) -> tuple[Value, list[Value]]:
    """The view and the index operands for one tile of positions and a `Slice` for every other axis."""
    if array.ndim < 2:
        raise TileTypeError("Advanced indexing needs two or more dimensions; use ct.gather or ct.scatter")
    entries = arguments.indices(indices, array.ndim, "indices")
    sparse = [axis for axis, entry in enumerate(entries) if not isinstance(entry, Slice)]
    if len(sparse) != 1:
        raise TileTypeError(
            f"Exactly one index must be a tile and the rest ct.Slice, but {len(sparse)} are not slices"
        )
    positions = entries[sparse[0]]
    if not (isinstance(positions, Tile) and positions.ndim == 1 and positions.dtype.is_integer):
        raise arguments.wrong(positions, f"The index of axis {sparse[0]}", "a one-dimensional integer tile")
    starts = [
        entry if entry is positions else arguments.index(entry.start, "A slice's start") for entry in entries
    ]
    shape = arguments.tile_shape(tuple(e.shape[0] if e is positions else e.length for e in entries))
    index = [coerce(cx, start, dt.int32, shape_of(start)) for start in starts]
    tensor = tensor_view(cx, array)
    type = types.GatherScatterView(shape, tensor.type, sparse[0], padding)
    return cx.emit(ops.make_gather_scatter_view, tensor, type=type), index


@builtin
def load_advanced_indexing(
    cx: Emitter,
    array: Any,
    indices: Any,
    /,
    *,
    padding_mode: Any = PaddingMode.UNDETERMINED,
    latency: Any = None,
    allow_tma: Any = None,
) -> Tile:
    """A tile of chosen rows: one index is a tile of positions, and each other a `ct.Slice` of elements.

    >>> rows = ct.astile((3, 0), dtype=ct.int32)
    >>> print(ct.load_advanced_indexing(matrix, (rows, ct.Slice(1, 2))))
    [[13, 14], [1, 2]]
    """
    array = arguments.array(array)
    view, index = _sparse_view(cx, array, indices, access.padding(padding_mode, array.dtype))
    type = types.tile(array.dtype.element, view.type.tile_shape)
    return Tile(
        cx, array.dtype, memory_op(cx, ops.load_view_tko, type, view, index, hints=hints(latency, allow_tma))
    )


@builtin
def store_advanced_indexing(
    cx: Emitter, array: Any, indices: Any, tile: Any, /, *, latency: Any = None, allow_tma: Any = None
) -> None:
    """Writes a tile to chosen rows, indexed as for `load_advanced_indexing`.

    >>> rows = ct.astile((1,), dtype=ct.int32)
    >>> ct.store_advanced_indexing(matrix, (rows, ct.Slice(1, 2)), ct.zeros((1, 2), ct.int32))
    >>> print(ct.load(matrix, (1, 0), (1, 4)))
    [[4, 0, 0, 7]]
    """
    array = arguments.array(array)
    view, index = _sparse_view(cx, array, indices, None)
    shape, tile = view.type.tile_shape, check_storable(tile, array.dtype, "The stored tile")
    if shape_of(tile) != shape:
        raise TileTypeError(f"The indices select shape {shape}, but the tile has shape {shape_of(tile)}")
    value = coerce(cx, tile, array.dtype, shape)
    memory_op(cx, ops.store_view_tko, None, value, view, index, hints=hints(latency, allow_tma))
