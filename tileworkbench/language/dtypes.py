"""The language's dtypes, and their counterparts in the IR, NumPy and torch."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from ..ir import types
from ..ir.numerics import stored_dtype


class Category(IntEnum):
    """Kinds of dtype, in the order of promotion. A restricted float is only stored, cast and fed to `mma`."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    RESTRICTED = 3


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """The type of a tile's or an array's elements. In a kernel, `ct.float16(1)` makes a scalar of it."""

    name: str
    element: types.Scalar
    category: Category
    signed: bool = True

    @property
    def bitwidth(self) -> int:
        """The bits that one element takes in memory."""
        return 8 if self.category is Category.BOOL else self.element.bits

    @property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy dtype that has the same bits."""
        if self.category is Category.INTEGER:
            return np.dtype(self.name)
        return stored_dtype(self.element)

    @property
    def is_float(self) -> bool:
        return self.element.is_float

    @property
    def is_integer(self) -> bool:
        return self.category is Category.INTEGER

    @property
    def range(self) -> range:
        """The values of an integer or boolean dtype."""
        half = 1 << self.element.bits - 1
        return range(-half, half) if self.signed else range(2 * half)

    @property
    def __name__(self) -> str:
        return self.name

    def __call__(self, value: Any, /) -> Any:
        raise TypeError(f"ct.{self.name}(...) makes a scalar only inside a kernel")

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<DType '{self.name}'>"

    def __reduce__(self) -> str:
        return self.name


bool_ = DType("bool_", types.i1, Category.BOOL, signed=False)
int8 = DType("int8", types.i8, Category.INTEGER)
int16 = DType("int16", types.i16, Category.INTEGER)
int32 = DType("int32", types.i32, Category.INTEGER)
int64 = DType("int64", types.i64, Category.INTEGER)
uint8 = DType("uint8", types.i8, Category.INTEGER, signed=False)
uint16 = DType("uint16", types.i16, Category.INTEGER, signed=False)
uint32 = DType("uint32", types.i32, Category.INTEGER, signed=False)
uint64 = DType("uint64", types.i64, Category.INTEGER, signed=False)
float16 = DType("float16", types.f16, Category.FLOAT)
bfloat16 = DType("bfloat16", types.bf16, Category.FLOAT)
float32 = DType("float32", types.f32, Category.FLOAT)
float64 = DType("float64", types.f64, Category.FLOAT)
tfloat32 = DType("tfloat32", types.tf32, Category.RESTRICTED)
float8_e4m3fn = DType("float8_e4m3fn", types.f8E4M3FN, Category.RESTRICTED)
float8_e5m2 = DType("float8_e5m2", types.f8E5M2, Category.RESTRICTED)
float8_e8m0fnu = DType("float8_e8m0fnu", types.f8E8M0FNU, Category.RESTRICTED, signed=False)
float8_e5m3fnu = DType("float8_e5m3fnu", types.f8E5M3FNU, Category.RESTRICTED, signed=False)
float4_e2m1fn = DType("float4_e2m1fn", types.f4E2M1FN, Category.RESTRICTED)

BY_NAME = {value.name: value for value in list(globals().values()) if isinstance(value, DType)}


def from_foreign(dtype: Any) -> DType | None:
    """Our dtype for a dtype of torch or NumPy, or a NumPy scalar type; `None` for anything else."""
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, np.dtype) or (isinstance(dtype, type) and issubclass(dtype, np.generic)):
        name = np.dtype(dtype).name
    elif (type(dtype).__module__, type(dtype).__name__) == ("torch", "dtype"):
        name = str(dtype).removeprefix("torch.")
    else:
        return None
    return BY_NAME.get("bool_" if name == "bool" else name)
