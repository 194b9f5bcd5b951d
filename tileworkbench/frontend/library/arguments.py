"""Reads the arguments of the language's functions, or says what is wrong with them."""

import builtins
import math
from enum import Enum
from typing import Any, TypeVar

from ...ir.attributes import Number
from ...ir.errors import TileError, TileTypeError, TileUndefinedVariableError, TileValueError
from ...language.dtypes import DType
from .. import limits
from ..values import LITERALS, Array, Tile, describe, literal_dtype

Operand = Tile | Number
Shape = tuple[int, ...]
E = TypeVar("E", bound=Enum)


def is_python_builtin(value: Any) -> bool:
    return callable(value) and getattr(builtins, str(getattr(value, "__name__", "")), None) is value


def wrong(value: Any, what: str, wanted: str) -> TileError:
    if is_python_builtin(value) and what != "dtype":
        name = value.__name__
        return TileUndefinedVariableError(
            f"Undefined variable {name}: `{name}` here is Python's builtin, as no such variable is defined"
        )
    return TileTypeError(f"{what} must be {wanted}, not {describe(value)}")


def operand(value: Any, what: str = "The operand") -> Operand:
    if type(value) is Tile or type(value) in LITERALS:
        return value
    raise wrong(value, what, "a tile or a number")


def dtype_of(x: Operand) -> DType:
    return x.dtype if isinstance(x, Tile) else literal_dtype(x)


def shape_of(x: Operand) -> Shape:
    return x.shape if isinstance(x, Tile) else ()


def known(value: Any) -> Any:
    """A scalar's Python value if it is a constant; anything else as it is."""
    return value.constant if type(value) is Tile and value.value is None else value


def plain(value: Any) -> Any:
    """The number that a member of an `IntEnum` stands for, also inside a tuple; anything else as it is."""
    if type(value) is tuple:
        return tuple(map(plain, value))
    return value.value if isinstance(value, Enum) and isinstance(value, int | float) else value


def scalar(value: Any, what: str) -> Operand:
    if shape_of(operand(value, what)):
        raise wrong(value, what, "a scalar")
    return value


def index(value: Any, what: str = "An index") -> Operand:
    if not dtype_of(scalar(value, what)).is_integer:
        raise wrong(value, what, "an integer")
    return value


def signed(value: Any, what: str) -> Operand:
    if not dtype_of(index(value, what)).signed:
        raise wrong(value, what, "a signed integer")
    return value


def indices(value: Any, count: int, what: str = "index") -> tuple[Any, ...]:
    """One entry per axis; where there is one axis, the entry may stand alone."""
    entries = value if isinstance(value, tuple) else (value,)
    if len(entries) != count:
        raise TileTypeError(f"{what} needs one entry per axis, which is {count}, but has {len(entries)}")
    return entries


def integer(value: Any, what: str) -> int:
    if type(known(value)) is int:
        return known(value)
    if isinstance(value, Tile) and value.dtype.is_integer and not value.shape:
        raise TileTypeError(
            f"{what} must be an integer constant, but is known only at run time; "
            "annotate the kernel's parameter as ct.Constant[int]"
        )
    raise wrong(value, what, "an integer constant")


def integers(value: Any, what: str) -> Shape:
    return tuple(integer(item, what) for item in (value if isinstance(value, tuple) else (value,)))


def flag(value: Any, what: str) -> bool:
    if type(known(value)) is not bool:
        raise wrong(value, what, "a constant True or False")
    return known(value)


def string(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise wrong(value, what, "a constant string")
    return value


def member(value: Any, kind: type[E], what: str) -> E:
    if not isinstance(value, kind):
        raise wrong(value, what, f"a ct.{kind.__name__}")
    return value


def dtype(value: Any) -> DType:
    if not isinstance(value, DType):
        raise wrong(value, "dtype", "a dtype such as ct.float32")
    return value


def array(value: Any) -> Array:
    if not isinstance(value, Array):
        raise wrong(value, "The first argument", "an array")
    return value


def tile_shape(value: Any, what: str = "A tile's size") -> Shape:
    shape = integers(value, what)
    for size in shape:
        if size < 1 or size & size - 1:
            raise TileTypeError(f"{what} must be a power of 2, not {size}")
    return within_limit(shape)


def within_limit(shape: Shape) -> Shape:
    if math.prod(shape) > limits.TILE_ELEMENTS:
        raise TileValueError(
            f"A tile of shape {shape} is over the limit of {limits.TILE_ELEMENTS:,} elements"
        )
    return shape


def window(value: Any, rank: int) -> Shape:
    """The shape of a tile cut from something with `rank` axes; `()` cuts out a scalar."""
    shape = tile_shape(value)
    return shape and indices(shape, rank, "The tile's shape")


def axis(value: Any, rank: int) -> int:
    number = integer(value, "axis")
    if not -rank <= number < rank:
        raise TileTypeError(f"Axis {number} is out of range for {rank} dimensions")
    return number % rank


def permutation(value: Any, rank: int, what: str) -> Shape:
    order = tuple(axis(item, rank) for item in indices(value, rank, what))
    if len(set(order)) != rank:
        raise TileTypeError(f"{what} must name each axis once, but is {order}")
    return order
