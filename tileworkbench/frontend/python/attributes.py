"""Reading `value.name`."""

import difflib
import functools
import inspect
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any

from ...ir.errors import TileTypeError
from ...language.dtypes import DType
from ..emitter import Emitter
from ..library import arguments
from ..library.conversion import as_tile
from ..library.printing import is_record
from ..values import LITERALS, Array, RawArrayMemory, Slice, Text, Tile, TiledView, describe
from .callables import BoundMethod
from .constants import adopt

_PROPERTIES: dict[type, tuple[str, ...]] = {
    Tile: ("dtype", "shape", "ndim"),
    Array: ("dtype", "shape", "strides", "ndim", "foreign_pointer"),
    TiledView: ("dtype", "tile_shape", "traversal_steps"),
    RawArrayMemory: ("dtype",),
    Slice: ("start", "length"),
    DType: ("name", "bitwidth"),
}
_METHODS = {dict: ("get", "keys", "values", "items"), str: ("join",), Text: ("join",)}
_HABITS: dict[type, dict[str, str]] = {
    Tile: {
        **{name: f"ct.{name}(tile)" for name in ("sum", "max", "min", "argmax", "argmin", "exp", "sqrt")},
        **dict.fromkeys(("to", "float", "half"), ".astype(dtype)"),
        **dict.fromkeys(("T", "t", "mT"), "ct.transpose(tile)"),
        "view": ".reshape(shape)",
        "unsqueeze": "tile[:, None] or ct.expand_dims",
        "size": ".shape",
    },
    Array: {"size": ".shape", "stride": ".strides"},
}
"""What to write in place of the members that torch and NumPy users reach for."""
_HELPERS = (
    "argsort",
    "erf",
    "flip",
    "narrow",
    "philox",
    "rand",
    "randint",
    "randn",
    "roll",
    "shift",
    "sort",
    "topk",
)


def attribute(cx: Emitter, value: Any, name: str) -> Any:
    kind = Tile if type(value) in LITERALS else type(value)
    if kind in _PROPERTIES:
        if name in _PROPERTIES[kind]:
            return getattr(as_tile(cx, value) if kind is Tile else value, name)
        methods = {key: member for key, member in vars(kind).items() if hasattr(member, "implementation")}
        if name in methods:
            return BoundMethod(methods[name], value)
        raise _missing(value, name, [*_PROPERTIES[kind], *methods])
    if name in _METHODS.get(kind, ()):
        return BoundMethod(getattr(dict if kind is dict else str, name), value)
    if isinstance(value, ModuleType | type):
        cx.dependencies.attribute(value, name)
    elif is_record(value) or isinstance(value, Enum) or hasattr(value, "_fields"):
        cx.dependencies.attribute(kind, name)
        member = inspect.getattr_static(value, name, None)
        if isinstance(member, property | functools.cached_property):
            return cx.call(member.fget if isinstance(member, property) else member.func, value)
        if isinstance(member, FunctionType) and name not in getattr(value, "__dataclass_fields__", ()):
            return BoundMethod(member, value)
    else:
        raise _missing(value, name, [])
    try:
        return adopt(cx, getattr(value, name), name)
    except AttributeError:
        raise _missing(value, name, dir(value)) from None


def _missing(value: Any, name: str, names: list[str]) -> Exception:
    if arguments.is_python_builtin(value):
        return arguments.wrong(value, "This", "a tile")
    if instead := _HABITS.get(type(value), {}).get(name):
        advice = f"; use {instead}"
    elif name in _HELPERS and (type(value) is Tile or getattr(value, "__name__", "") == "tileworkbench.tile"):
        advice = f"; use helpers.{name}, after `from tileworkbench import helpers`"
    else:
        close = difflib.get_close_matches(name, names, 1, cutoff=0.7)
        advice = f"; did you mean {close[0]}?" if close else ""
    return TileTypeError(f"{describe(value)} has no attribute {name!r}{advice}")
