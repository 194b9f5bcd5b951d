"""The values of a kernel that are not plain Python.

Whatever is known at compile time stays a Python object: a literal is an `int`, a shape a `tuple`. The
methods and operators of the classes here are declared in `library`, beside the functions they mirror.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..ir import Value, types
from ..ir.attributes import Number
from ..ir.errors import TileValueError
from ..language import dtypes
from ..language.dtypes import DType
from ..language.modes import PaddingMode
from .emitter import Emitter

LITERALS = (bool, int, float)

FIXED = {"fixed": True}
"""Marks a field as part of the value's type: paths that meet must agree on it."""


class Tile:
    """An immutable block of elements whose dtype and shape, all powers of 2, are known at compile time.

    A tile with shape `()` is a scalar. Arithmetic broadcasts as in NumPy, and `t[:, None]` adds an axis.

    >>> t = ct.arange(2, dtype=ct.int32)
    >>> print(t[:, None] * 10 + t, t.shape, t.dtype)
    [[0, 1], [10, 11]] (2,) int32
    """

    __slots__ = ("constant", "cx", "dtype", "shape", "value")

    def __init__(
        self, cx: Emitter, dtype: DType, value: Value | None, constant: Number | None = None
    ) -> None:
        self.cx = cx
        self.dtype = dtype
        self.shape: tuple[int, ...] = value.type.shape if value else ()
        self.value = value
        self.constant = constant
        """A scalar known at compile time has no `value`; it is written into the IR where it is used."""
        if value and value.unsigned is None:
            value.unsigned = dtype.is_integer and not dtype.signed

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def ir(self) -> Value:
        if self.value:
            return self.value
        assert self.constant is not None
        return self.cx.constant(self.constant, types.tile(self.dtype.element))

    def _known(self) -> Any:
        if self.constant is None:
            raise TypeError(f"{describe(self)} has no value at compile time")
        return self.constant

    def __bool__(self) -> bool:
        return bool(self._known())

    def __index__(self) -> int:
        return self._known().__index__()

    def __float__(self) -> float:
        return float(self._known())

    def __hash__(self) -> int:
        return hash(self.value or self.constant)

    def __repr__(self) -> str:
        return f"<tile[{self.dtype}, {self.shape}]>" if self.value else str(self.constant)


@dataclass(frozen=True, eq=False, repr=False)
class Array:
    """A tensor in memory, passed to the kernel. Its `shape` and `strides` are run-time scalars.

    >>> print(matrix.shape, matrix.strides, matrix.dtype, matrix.ndim)
    (4, 4) (4, 1) int32 2
    """

    dtype: DType = field(metadata=FIXED)
    index_dtype: DType = field(metadata=FIXED)
    base: Value
    shape: tuple[Tile, ...]
    strides: tuple[Tile, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        sizes = ", ".join("?" if size.value else str(size.constant) for size in self.shape)
        return f"<array[{self.dtype}, ({sizes})]>"


@dataclass(frozen=True, eq=False)
class ArrayList:
    """A list argument: a table in memory with a row of pointer, sizes and strides for each array."""

    name: str = field(metadata=FIXED)
    constraint: Any = field(metadata=FIXED)
    annotation: Any = field(metadata=FIXED)
    table: Value
    length: Tile


@dataclass(frozen=True, eq=False)
class TiledView:
    """An array cut into tiles of one shape, made by `Array.tiled_view`.

    >>> view = matrix.tiled_view((2, 2))
    >>> print(view.load((1, 0)), view.tile_shape)
    [[8, 9], [12, 13]] (2, 2)
    """

    tile_shape: tuple[int, ...] = field(metadata=FIXED)
    traversal_steps: tuple[int, ...] = field(metadata=FIXED)
    padding_mode: PaddingMode = field(metadata=FIXED)
    array: Array

    @property
    def dtype(self) -> DType:
        return self.array.dtype


@dataclass(frozen=True, eq=False)
class RawArrayMemory:
    """An array's memory, addressed by element offsets with no bounds check. See `Array.get_raw_memory`."""

    dtype: DType = field(metadata=FIXED)
    base: Value


@dataclass(frozen=True, eq=False)
class Slice:
    """`length` elements from the element offset `start`, for `load_advanced_indexing`.

    >>> rows = ct.astile((3, 0), dtype=ct.int32)
    >>> print(ct.load_advanced_indexing(matrix, (rows, ct.Slice(2, 2))))
    [[14, 15], [2, 3]]
    """

    start: Any
    length: Any


@dataclass(frozen=True, eq=False)
class Range:
    start: Tile
    stop: Tile
    step: Tile


@dataclass(frozen=True, eq=False)
class Text:
    """A string with run-time parts: a printf format and the tiles that fill it."""

    format: str = field(metadata=FIXED)
    tiles: tuple[Tile, ...]


def literal_dtype(value: Number) -> DType:
    """The dtype that a literal takes when nothing else decides."""
    if type(value) is not int:
        return dtypes.bool_ if type(value) is bool else dtypes.float32
    for dtype in (dtypes.int32, dtypes.int64, dtypes.uint64):
        if value in dtype.range:
            return dtype
    raise TileValueError(f"The integer {value} does not fit in 64 bits")


def describe(value: Any) -> str:
    """A value's type, as errors and the editor's hover name it."""
    match value:
        case Tile(shape=()):
            return f"{value.dtype} scalar" + ("" if value.value else f" {value.constant}")
        case Tile():
            return f"{value.dtype} tile of shape {value.shape}"
        case Array():
            return f"{value.ndim}-dimensional {value.dtype} array"
        case ArrayList():
            return f"list of {value.constraint.element.dtype} arrays"
        case TiledView():
            return f"view of {value.dtype} tiles of shape {value.tile_shape}"
        case Text():
            return "string"
        case tuple():
            return f"tuple ({', '.join(repr(v) if type(v) in LITERALS else describe(v) for v in value)})"
        case bool() | int() | float() | str():
            return f"constant {value!r}"
        case None | DType():
            return str(value)
    name = getattr(value, "__name__", None)
    return f"{type(value).__name__} {name}" if isinstance(name, str) else f"{type(value).__name__} object"
