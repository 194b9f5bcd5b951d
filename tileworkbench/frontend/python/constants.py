"""Which Python objects a kernel may use as compile-time values."""

import dataclasses
from collections.abc import Iterable
from enum import Enum
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

from ...ir.errors import TileTypeError
from ...language.dtypes import DType, from_foreign
from ..dependencies import entries
from ..emitter import Emitter
from ..library.conversion import constant
from ..library.printing import is_record
from ..values import Tile
from .callables import BoundMethod

_PLAIN = {bool, int, float, str, type(None), type(...), type(NotImplemented), Tile, DType, slice}
_PLAIN |= {FunctionType, BuiltinFunctionType, MethodDescriptorType, ModuleType}


def adopt(cx: Emitter, value: Any, what: str) -> Any:
    """`value` as the front end holds it: torch's dtypes become ours, NumPy's scalars typed constants."""
    kind = type(value)
    if kind in _PLAIN or isinstance(value, Enum | ModuleType):
        return value
    if dtype := from_foreign(value):
        return dtype
    if dtype := from_foreign(kind):
        return constant(cx, value.item(), dtype)
    if isinstance(value, tuple):
        return remake_tuple(value, [adopt(cx, item, what) for item in value])
    if isinstance(value, dict):
        cx.dependencies.contents(value, entries)
        return {key: adopt(cx, item, what) for key, item in value.items()}
    if is_record(value):
        return make_record(kind, [adopt(cx, getattr(value, name), what) for name in record_fields(kind)])
    if kind is MethodType:
        return BoundMethod(value.__func__, adopt(cx, value.__self__, what))
    if isinstance(value, type) or dataclasses.is_dataclass(kind):
        return value
    advice = (
        "pass it as an argument" if hasattr(value, "shape") else "use a tuple, or read it in ct.static_eval"
    )
    raise TileTypeError(f"{what} is a {kind.__name__}, which a kernel cannot hold as a constant; {advice}")


def remake_tuple(original: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    return getattr(original, "_make", tuple)(items)


def record_fields(kind: Any) -> list[str]:
    """The fields of a dataclass, if it is one whose instances are nothing but their fields."""
    fields = dataclasses.fields(kind)
    faults = {
        "is not frozen": not kind.__dataclass_params__.frozen,
        "inherits from a dataclass without being one": "__dataclass_params__" not in vars(kind),
        "has its own __new__": kind.__new__ is not object.__new__,
        "has a field with init=False": not all(field.init for field in fields),
        "has a default_factory": any(field.default_factory is not dataclasses.MISSING for field in fields),
    }
    for fault, present in faults.items():
        if present:
            raise TileTypeError(f"A kernel cannot use the dataclass {kind.__name__}, which {fault}")
    return [field.name for field in fields]


def make_record(kind: Any, values: Iterable[Any]) -> Any:
    """A dataclass instance, made without running any of its code."""
    record = object.__new__(kind)
    for field, value in zip(dataclasses.fields(kind), values, strict=True):
        object.__setattr__(record, field.name, value)
    return record
