"""Places in the user's source, with the chain of calls that led to them."""

from __future__ import annotations

import itertools
import linecache
import os
import unicodedata
from typing import NamedTuple

TYPED_CELLS: dict[str, str] = {}
"""The whole text of each notebook cell as it was typed, by its file name, such as "<cell 3>".

`linecache` has the Python that IPython made of it: the same line numbers, but no magics or extra indent.
"""


def register_cell(label: str, typed: str, python: str) -> str:
    """Enters a cell's Python in `linecache` for good, and gives its file name, which no other text has."""
    lines = [line + "\n" for line in python.split("\n")]
    for number in itertools.count(1):
        file = f"<{label}>" if number == 1 else f"<{label}, run {number}>"
        # An entry with no modification time is never evicted by `linecache.checkcache`.
        entry = (len(python), None, lines, file)
        if linecache.cache.setdefault(file, entry) == entry:
            break
    TYPED_CELLS[file] = typed
    return file


class Loc(NamedTuple):
    """A span of source. Lines count from 1; columns from 0, in UTF-8 bytes, as in Python's `ast`."""

    file: str
    line: int
    column: int = 0
    end_line: int = 0
    end_column: int = 0
    function: str = ""
    caller: Loc | None = None

    def chain(self) -> list[Loc]:
        """The call sites from the kernel's own line inwards, ending with this place."""
        places = [self]
        while (caller := places[-1].caller) is not None:
            places.append(caller)
        return places[::-1]

    def source(self) -> str:
        """The text of the first line, or "" where the file cannot be read."""
        return linecache.getline(self.file, self.line).rstrip()

    def typed(self) -> tuple[str, int]:
        """The first line as it stands in the editor, and the bytes to add to a column to find it there."""
        line = self.source()
        typed = "".join(TYPED_CELLS.get(self.file, "").split("\n")[self.line - 1 : self.line]).rstrip()
        return (typed, len(typed.encode()) - len(line.encode())) if typed.endswith(line) else (line, 0)

    def where(self, here: str | None = None) -> str:
        """The place in words. It names a helper, and a file or cell other than `here` or the kernel's."""
        helper = f", in {self.function}" if self.caller and self.function else ""
        if self.file == (here or self.chain()[0].file):
            return f"line {self.line}{helper}"
        return f"line {self.line} of {os.path.basename(self.file).strip('<>')}{helper}"

    def excerpt(self) -> str:
        """The place, its line of source, and carets under the span."""
        heading = f'  File "{self.file}", line {self.line}' + (
            f", in {self.function}" if self.function else ""
        )
        line = self.source().encode()
        if not line:
            return heading
        end = self.end_column if self.end_line == self.line else len(line)
        before = line[: self.column].decode(errors="replace").lstrip()
        span = line[self.column : end].decode(errors="replace")
        carets = " " * _width(before) + "^" * max(_width(span), 1)
        return f"{heading}\n    {line.decode().lstrip()}\n    {carets}"

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
