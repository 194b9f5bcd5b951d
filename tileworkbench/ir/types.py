"""The types of Tile IR. Integers are signless: ops say how to read them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

from .version import Version


@dataclass(frozen=True, eq=False, slots=True)
class Scalar:
    """An element type. There is one object per type, so identity is equality."""

    name: str
    bits: int
    tag: int
    is_float: bool = False
    since: Version = Version.V13_1

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__

    def __reduce__(self) -> str:
        return self.name


i1 = Scalar("i1", 1, 0)
i4 = Scalar("i4", 4, 22, since=Version.V13_3)
i8 = Scalar("i8", 8, 1)
i16 = Scalar("i16", 16, 2)
i32 = Scalar("i32", 32, 3)
i64 = Scalar("i64", 64, 4)
f16 = Scalar("f16", 16, 5, True)
bf16 = Scalar("bf16", 16, 6, True)
f32 = Scalar("f32", 32, 7, True)
tf32 = Scalar("tf32", 32, 8, True)
f64 = Scalar("f64", 64, 9, True)
f8E4M3FN = Scalar("f8E4M3FN", 8, 10, True)
f8E5M2 = Scalar("f8E5M2", 8, 11, True)
f8E8M0FNU = Scalar("f8E8M0FNU", 8, 18, True, Version.V13_2)
f4E2M1FN = Scalar("f4E2M1FN", 4, 19, True, Version.V13_3)
f8E5M3FNU = Scalar("f8E5M3FNU", 8, 130, True, Version.V13_4)
SCALARS = {value.name: value for value in list(globals().values()) if isinstance(value, Scalar)}

MAX_TILE_ELEMENTS = 1 << 24
"""The most that Tile IR allows in one tile."""

PADDINGS = ("zero", "neg_zero", "nan", "pos_inf", "neg_inf")
"""What a view may yield outside its array, in bytecode order. `None` leaves it undetermined."""


@dataclass(frozen=True, slots=True)
class Pointer:
    pointee: Scalar
    bits = 64
    is_float = False

    def __str__(self) -> str:
        return f"ptr<{self.pointee}>"


Element = Scalar | Pointer


def bytes_of(element: Element) -> int:
    """The bytes that one element takes when it stands alone. A bit or half a byte takes a whole one."""
    return max(element.bits // 8, 1)


def _dims(sizes: tuple[int | None, ...]) -> list[str]:
    return ["?" if size is None else str(size) for size in sizes]


@dataclass(frozen=True, slots=True)
class TileType:
    """A tile; with an empty shape, a scalar."""

    element: Element
    shape: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"tile<{'x'.join([*_dims(self.shape), str(self.element)])}>"


@cache
def tile(element: Element, shape: tuple[int, ...] = ()) -> TileType:
    """The shared `TileType` of this element and shape."""
    return TileType(element, shape)


@dataclass(frozen=True, slots=True)
class TokenType:
    """Orders memory operations; it holds no data."""

    def __str__(self) -> str:
        return "token"


token = TokenType()


@dataclass(frozen=True, slots=True)
class TensorView:
    """An array in memory. `None` marks a size or stride that is an operand of `make_tensor_view`."""

    element: Scalar
    shape: tuple[int | None, ...]
    strides: tuple[int | None, ...]

    def __str__(self) -> str:
        strides = f", strides=[{','.join(_dims(self.strides))}]" if self.strides else ""
        return f"tensor_view<{'x'.join([*_dims(self.shape), str(self.element)])}{strides}>"


def _tiling(kind: str, view: TiledView, *details: str) -> str:
    padding = f"padding={view.padding}" if view.padding else ""
    parts = [f"tile=({'x'.join(_dims(view.tile_shape))})", *details, padding, str(view.tensor)]
    return f"{kind}<{', '.join(filter(None, parts))}>"


def _dim_map(order: tuple[int, ...]) -> str:
    return "" if order == tuple(range(len(order))) else f"dim_map=[{','.join(_dims(order))}]"


@dataclass(frozen=True, slots=True)
class PartitionView:
    """An array cut into adjacent tiles. Axis `i` of a tile runs along axis `dim_map[i]` of the array."""

    tile_shape: tuple[int, ...]
    tensor: TensorView
    dim_map: tuple[int, ...]
    padding: str | None = None

    def __str__(self) -> str:
        return _tiling("partition_view", self, _dim_map(self.dim_map))


@dataclass(frozen=True, slots=True)
class StridedView:
    """An array cut into tiles that start `steps` elements apart, so they may overlap or leave gaps."""

    tile_shape: tuple[int, ...]
    steps: tuple[int, ...]
    tensor: TensorView
    dim_map: tuple[int, ...]
    padding: str | None = None

    def __str__(self) -> str:
        return _tiling("strided_view", self, f"steps=[{','.join(_dims(self.steps))}]", _dim_map(self.dim_map))


@dataclass(frozen=True, slots=True)
class GatherScatterView:
    """An array indexed by a tile of positions along `sparse_dim` and by element offsets elsewhere."""

    tile_shape: tuple[int, ...]
    tensor: TensorView
    sparse_dim: int
    padding: str | None = None

    def __str__(self) -> str:
        return _tiling("gather_scatter_view", self, f"sparse_dim={self.sparse_dim}")


TiledView = PartitionView | StridedView | GatherScatterView
Type = TileType | TokenType | TensorView | TiledView
