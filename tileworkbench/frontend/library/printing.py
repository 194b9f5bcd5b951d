"""Strings with run-time parts, and printing them."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any

from ...ir import ops
from ...ir.errors import TileTypeError
from ...language.dtypes import DType, uint8, uint16, uint32
from .. import limits
from ..emitter import Emitter
from ..values import Text, Tile, describe
from . import arguments
from .access import memory_op
from .arguments import known
from .conversion import as_tile, cast
from .declare import builtin

_INTEGER, _FLOAT = "diuoxX", "eEfFgGaA"
_C_FIELD = re.compile(r"%(?:%|[-+ #0]*\d*(?:\.\d+)?(?:hh|h|ll|l)?(?P<kind>.?))", re.DOTALL)
_PYTHON_SPEC = re.compile(rf"([<>^]?)([-+ ]?)(#?)(0?)(\d*(?:\.\d+)?)([{_INTEGER}{_FLOAT}]?)")


def join(parts: Iterable[Any], separator: Any = "") -> str | Text:
    """Strings, constant or not, joined into one."""
    pieces = [piece for part in parts for piece in (separator, part)][1:]
    for piece in pieces:
        if not isinstance(piece, str | Text):
            raise arguments.wrong(piece, "Each piece of a string", "a string")
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    texts = [_as_text(piece) for piece in pieces]
    return Text("".join(text.format for text in texts), tuple(tile for text in texts for tile in text.tiles))


def _as_text(string: str | Text) -> Text:
    return Text(string.replace("%", "%%"), ()) if isinstance(string, str) else string


def _check_kind(kind: str, dtype: DType, field: str) -> None:
    if not kind or kind not in (_FLOAT if dtype.is_float else _INTEGER):
        raise TileTypeError(f"The format {field!r} does not print {dtype}")


def formatted(cx: Emitter, value: Any, spec: str) -> str | Text:
    """`format(value, spec)`."""
    limits.check_size(max(map(int, re.findall(r"\d+", spec)), default=0))
    if not isinstance(known(value), Tile):
        try:
            return format(known(value), spec) if spec else to_string(cx, value)
        except (TypeError, ValueError):
            raise TileTypeError(f"The format {spec!r} does not print {describe(value)}") from None
    if not (match := _PYTHON_SPEC.fullmatch(spec)):
        raise TileTypeError(f"The format {spec!r} is not one that a GPU can print")
    align, sign, alternate, zero, size, kind = match.groups()
    dtype = value.dtype
    kind = kind or ("f" if dtype.is_float else "u" if dtype.is_integer and not dtype.signed else "d")
    _check_kind(kind, dtype, spec)
    flags = ("-" if align == "<" else zero) + sign.strip("-") + alternate
    length = "" if dtype.bitwidth < 64 else "l" if dtype.is_float else "ll"
    return Text(f"%{flags}{size}{length}{kind}", (value,))


def is_written(method: Any) -> bool:
    """Whether a class's method is its author's, not one that Python or `dataclass` supplied."""
    code = getattr(getattr(method, "__wrapped__", method), "__code__", None)
    return code is not None and code.co_filename != "<string>"


def to_string(cx: Emitter, value: Any) -> str | Text:
    """`str(value)`."""
    if isinstance(value, str | Text):
        return value
    if is_record(value) and is_written(type(value).__str__):
        return join([cx.call(type(value).__str__, value)])
    return to_repr(cx, value) if isinstance(value, Tile | tuple | dict) or is_record(value) else str(value)


def to_repr(cx: Emitter, value: Any) -> str | Text:
    """`repr(value)`."""
    if isinstance(value, Tile):
        return formatted(cx, value, "") if value.value else str(value.constant)
    if isinstance(value, Text):
        return Text(repr(value.format), value.tiles)
    if isinstance(value, tuple):
        return join(
            ["(", join([to_repr(cx, item) for item in value], ", "), ",)" if len(value) == 1 else ")"]
        )
    if isinstance(value, dict):
        return join(["{", join([join([f"{k!r}: ", to_repr(cx, v)]) for k, v in value.items()], ", "), "}"])
    if not is_record(value):
        return repr(value)
    if is_written(type(value).__repr__):
        return join([cx.call(type(value).__repr__, value)])
    names = [field.name for field in dataclasses.fields(value) if field.repr]
    fields = [join([f"{name}=", to_repr(cx, getattr(value, name))]) for name in names]
    return join([f"{type(value).__qualname__}(", join(fields, ", "), ")"])


def is_record(value: Any) -> bool:
    """Whether `value` is an instance of a user's dataclass."""
    kind = type(value)
    return dataclasses.is_dataclass(kind) and not kind.__module__.startswith(_OWN_MODULES)


_OWN_MODULES = ("tileworkbench.frontend", "tileworkbench.language")


def _emit(cx: Emitter, format: str, tiles: Iterable[Tile]) -> None:
    # The GPU would extend the sign bit of a narrow unsigned integer.
    wide = [cast(cx, tile, uint32) if tile.dtype in (uint8, uint16) else tile for tile in tiles]
    memory_op(cx, ops.print_tko, None, [tile.ir() for tile in wide], format=format)


@builtin
def print_(cx: Emitter, *args: Any, sep: Any = " ", end: Any = "\n") -> None:
    """Prints strings, f-strings, tiles and tuples from a kernel. Python's own `print` means the same there.

    Every block prints, and printing is slow: guard it with `if ct.bid(0) == 0`.

    >>> t = ct.arange(2, dtype=ct.float32)
    >>> ct.print("block", ct.bid(0), f"has {t / 3:.2f}")
    block 0 has [0.00, 0.33]
    """
    text = _as_text(join([join([to_string(cx, arg) for arg in args], sep), end]))
    _emit(cx, text.format, text.tiles)


@builtin
def printf(cx: Emitter, format: Any, *args: Any) -> None:
    r"""Prints tiles through a C format with integer and float fields. It adds no newline.

    >>> ct.printf("%d of %.1f\n", ct.arange(2, dtype=ct.int32), 2.5)
    [0, 1] of 2.5
    """
    format, tiles = arguments.string(format, "format"), [as_tile(cx, arg) for arg in args]
    fields = [match for match in _C_FIELD.finditer(format) if match["kind"] is not None]
    if len(fields) != len(tiles):
        raise TileTypeError(f"The format has {len(fields)} fields for {len(tiles)} values")
    for field, tile in zip(fields, tiles):
        _check_kind(field["kind"], tile.dtype, field[0])
    _emit(cx, format, tiles)
