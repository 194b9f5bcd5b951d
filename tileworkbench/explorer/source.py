"""The source listing: every Python function that a compilation draws on, as it was when first shown."""

from __future__ import annotations

import inspect
import linecache
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

from ..ir import Loc
from .records import Selection
from .syntax import python_tokens

_PLACES_NAMED = 3


@dataclass
class SourceRow:
    """A line of source or, with no `line`, the heading of another file."""

    text: str
    file: str
    line: int | None = None
    label: str | None = None
    tokens: list[tuple[str, str]] | None = None
    index: int | None = None
    """Its place in the listing."""
    where: str | None = None
    """Its name in a sentence."""
    heat: float | None = None
    why: str | None = None

    @property
    def selection(self) -> Selection:
        return Selection(None if self.index is None else (self.index,))


class Sources:
    """The functions around some places, in order of first appearance."""

    def __init__(self, locs: Iterable[Loc | None], *, read: bool = True) -> None:
        self._spans: list[list[SourceRow]] = []
        self._index: dict[tuple[str, int], int] = {}
        self._length = 0
        self._read = read
        self._home: str | None = None
        for loc in dict.fromkeys(locs):
            for place in loc.chain() if loc else ():
                if (place.file, place.line) not in self._index:
                    self._add(place, linecache.getlines(place.file) if read else [])

    def _add(self, place: Loc, lines: list[str]) -> None:
        span = [n for n in _function_lines(place, lines) if (place.file, n) not in self._index]
        texts = [lines[n - 1].rstrip().expandtabs(4) if 0 < n <= len(lines) else "" for n in span]
        if not self._spans and self._read:
            self._home = place.file
        if self._spans:
            same_file = place.file == self._spans[-1][0].file
            self._spans.append([SourceRow("" if same_file else PurePath(place.file).name, place.file)])
            self._length += 1
        texts = textwrap.dedent("\n".join(texts)).split("\n")
        self._index.update({(place.file, n): self._length + i for i, n in enumerate(span)})
        self._spans.append(
            [
                SourceRow(
                    text,
                    place.file,
                    n,
                    str(n),
                    index=self._index[place.file, n],
                    where=place_name(place._replace(line=n), self._home),
                )
                for n, text in zip(span, texts)
            ]
        )
        self._length += len(span)

    @cached_property
    def rows(self) -> list[SourceRow]:
        for span in self._spans:
            for row, tokens in zip(span, python_tokens([row.text for row in span])):
                row.tokens = tokens
        return [row for span in self._spans for row in span]

    def row_of(self, loc: Loc | None) -> int | None:
        return self._index.get((loc.file, loc.line)) if loc else None

    def rows_of(self, locs: Iterable[Loc | None]) -> tuple[int, ...] | None:
        return tuple(dict.fromkeys(row for row in map(self.row_of, locs) if row is not None)) or None

    def callers_of(self, locs: Iterable[Loc | None]) -> tuple[int, ...] | None:
        return self.rows_of(caller for loc in locs if loc for caller in loc.chain()[-2::-1])

    def describe(self, locs: Iterable[Loc | None]) -> str | None:
        """Each place with the calls that led to it, as in "line 2, called from line 9; also line 11"."""
        chains = (
            [place_name(place, self._home) for place in reversed(loc.chain())]
            for loc in dict.fromkeys(locs)
            if loc
        )
        places = list(dict.fromkeys(", called from ".join(chain) for chain in chains))
        more = f"; and {len(places) - _PLACES_NAMED} more" * (len(places) > _PLACES_NAMED)
        return "; also ".join(places[:_PLACES_NAMED]) + more or None


def place_name(place: Loc, home: str | None) -> str:
    """A line of the kernel's own file, `home`, goes by its number. Any other also names its file or cell."""
    return f"line {place.line}" if place.file == home else f"{PurePath(place.file).name}:{place.line}"


def _function_lines(place: Loc, lines: list[str]) -> range:
    """The line numbers of the function around a place, decorators included; failing that, its own."""
    heading = re.compile(rf"\s*def\s+{re.escape(place.function)}\b")
    for start in reversed(range(min(place.line, len(lines)))):
        if heading.match(lines[start]):
            end = start + len(inspect.getblock(lines[start:]))
            while start and lines[start - 1].lstrip().startswith("@"):
                start -= 1
            return range(start + 1, max(end, place.line) + 1)
    return range(place.line, place.line + 1)
