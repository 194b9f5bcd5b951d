"""The typing rules of elementwise operations, each described by a row of data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...ir import OpSpec, Value, ops, types
from ...ir.errors import TileTypeError, TileValueError
from ...language import dtypes as dt
from ...language.dtypes import Category, DType
from ...language.modes import RoundingMode
from ..emitter import Emitter
from ..values import Tile
from . import arguments
from .arguments import Operand, dtype_of, known, operand, shape_of
from .conversion import coerce, common_dtype, common_shape, constant, exact, signedness
from .folding import folded

Emit = OpSpec | Callable[..., Value]
DIRECTED = (RoundingMode.RN, RoundingMode.RZ, RoundingMode.RM, RoundingMode.RP)


@dataclass(frozen=True)
class Elementwise:
    """An operation on one or two operands. Calling it applies it, at compile time if the operands allow."""

    name: str
    fold: Callable[..., Any]
    """Its value on literals and on constant integers."""
    floats: Emit | None = None
    integers: Emit | None = None
    bools: Emit | None = None
    widens: dict[Category, DType] = field(default_factory=dict)
    """The dtype that operands of a category are first converted to."""
    roundings: tuple[RoundingMode, ...] = ()
    predicate: str | None = None
    """For a comparison."""

    def __call__(self, cx: Emitter, *operands: Any, **modes: Any) -> Operand:
        if any(type(x).__name__ == "SymInt" for x in operands):  # a size in host code that torch is tracing
            return self.fold(*operands)
        for x in operands:
            operand(x, f"An operand of {self.name}")
        if not any(isinstance(x, Tile) for x in operands):
            return self._folded(*operands, **modes)
        dtype = self._dtype(*operands)
        emit = self._emitter(dtype)
        attrs = self.attributes(dtype, **modes)
        if any(isinstance(known(x), Tile) for x in operands) or attrs.keys() - {"propagate_nan"}:
            return self._emitted(cx, emit, dtype, operands, attrs)
        if dtype.is_float:
            return folded(cx, lambda: self._emitted(cx, emit, dtype, operands, attrs))
        # Python's integers, wrapped, are the GPU's, and Python refuses what is undefined there.
        value = self._folded(*(exact(known(x), dtype) for x in operands))
        return constant(cx, value, dt.bool_ if self.predicate else dtype)

    def _emitted(
        self, cx: Emitter, emit: Emit, dtype: DType, operands: Sequence[Operand], attrs: dict[str, Any]
    ) -> Tile:
        shape = common_shape(*map(shape_of, operands))
        values = [coerce(cx, x, dtype, shape) for x in operands]
        if not isinstance(emit, OpSpec):
            return Tile(cx, dtype, emit(cx, dtype, *values))
        if "signedness" in emit.defaults:
            attrs["signedness"] = signedness(dtype)
        if not self.predicate:
            return Tile(cx, dtype, cx.emit(emit, *values, **attrs))
        if emit is ops.cmpf and self.predicate == "not_equal":
            attrs["ordering"] = "unordered"
        mask = cx.emit(emit, *values, type=types.tile(types.i1, shape), predicate=self.predicate, **attrs)
        return Tile(cx, dt.bool_, mask)

    def _folded(self, *numbers: Any, propagate_nan: Any = False, **modes: Any) -> Any:
        if known(propagate_nan) is True and any(x != x for x in numbers):
            return float("nan")
        try:
            result = self.fold(*numbers)
        except (ArithmeticError, ValueError) as error:
            raise TileValueError(f"{self.name} of {' and '.join(map(str, numbers))} fails: {error}") from None
        except TypeError:
            raise TileTypeError(f"{self.name} does not apply to {' and '.join(map(repr, numbers))}") from None
        if isinstance(result, complex):
            raise TileValueError(f"{self.name} of {' and '.join(map(str, numbers))} is not a real number")
        return result

    def _dtype(self, x: Operand, y: Operand | None = None) -> DType:
        if y is None:
            return self.widens.get(dtype_of(x).category, dtype_of(x))
        if Category.INTEGER in self.widens and int in (type(x), type(y)):
            x, y = (float(v) if type(v) is int else v for v in (x, y))  # so it need not fit the other's dtype
        dtype = common_dtype(x, y)
        return self.widens.get(dtype.category, dtype)

    def _emitter(self, dtype: DType) -> Emit:
        if dtype.category is Category.RESTRICTED and not self.predicate:
            raise TileTypeError(f"{self.name} does not apply to {dtype}; convert it with .astype(ct.float32)")
        emit = self.floats if dtype.is_float else self.integers if dtype.is_integer else self.bools
        if emit is None:
            raise TileTypeError(f"{self.name} does not apply to {dtype}; convert it with .astype()")
        return emit

    def attributes(
        self, dtype: DType, rounding_mode: Any = None, flush_to_zero: Any = False, propagate_nan: Any = False
    ) -> dict[str, Any]:
        """The IR attributes for the modes that a call chose."""
        attrs: dict[str, Any] = {}
        if rounding_mode is not None:
            mode = arguments.member(rounding_mode, RoundingMode, "rounding_mode")
            if mode not in self.roundings:
                offered = ", ".join(mode.name for mode in self.roundings)
                raise TileTypeError(f"{self.name} rounds by {offered}, not by {mode.name}")
            if not dtype.is_float or (mode not in DIRECTED and dtype is not dt.float32):
                needed = "floats" if mode in DIRECTED else "float32"
                raise TileTypeError(f"RoundingMode.{mode.name} applies to {needed}, not to {dtype}")
            attrs["rounding"] = mode.value
        if flush_to_zero is not False and arguments.flag(flush_to_zero, "flush_to_zero"):
            if dtype is not dt.float32:
                raise TileTypeError(f"flush_to_zero applies to float32, not to {dtype}")
            attrs["flush_to_zero"] = True
        if propagate_nan is not False and arguments.flag(propagate_nan, "propagate_nan") and dtype.is_float:
            attrs["propagate_nan"] = True
        return attrs
