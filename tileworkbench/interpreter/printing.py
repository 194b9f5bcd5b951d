"""`printf` for tiles, with each block's lines kept together."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ..ir.numerics import Array

_CONVERSION = re.compile(r"%(?:%|([-+ #0]*)(\d*)(\.\d*)?(hh|h|ll|l)?([diuoxXeEfFgGaA]))")
_MOST_HELD = 10_000


class Printer:
    """Holds what a batch prints, so that it comes out block by block and not interleaved."""

    def __init__(self, output: Callable[[str], object] | None) -> None:
        self._output = output
        self._held: list[tuple[int, str]] = []

    def print(self, blocks: Array, format: str, tiles: Sequence[Array]) -> None:
        for lane, block in enumerate(blocks.tolist()):
            self._held.append((block, render(format, [x[lane if len(x) > 1 else 0] for x in tiles])))
        if len(self._held) > _MOST_HELD:
            self.flush()

    def flush(self) -> None:
        held, self._held = self._held, []
        if held:
            held.sort(key=lambda entry: entry[0])
            (self._output or sys.stdout.write)("".join(text for _, text in held))


def render(format: str, tiles: Sequence[Array]) -> str:
    """The format with each conversion applied to every element of its tile, in nested brackets."""
    remaining = iter(tiles)

    def convert(match: re.Match[str]) -> str:
        tile = None if match[0] == "%%" else next(remaining, None)
        return match[0].replace("%%", "%") if tile is None else _nested(match, tile.tolist(), tile.itemsize)

    return _CONVERSION.sub(convert, format)


def _nested(match: re.Match[str], item: Any, itemsize: int) -> str:
    if isinstance(item, list):
        return f"[{', '.join(_nested(match, inner, itemsize) for inner in item)}]"
    flags, width, precision, _, letter = match.groups("")
    if letter in "uoxX":
        item = int(item) % (1 << 8 * itemsize)
    if letter in "aA":
        text = re.sub(r"\.?0*p", "p", float(item).hex())
        return f"%{'-' * ('-' in flags)}{width}s" % (text.upper() if letter == "A" else text)
    if not math.isfinite(item):
        flags, letter = flags.replace("0", ""), letter if letter in "eEfFgG" else "f"
    return f"%{flags}{width}{precision}{letter}" % item
