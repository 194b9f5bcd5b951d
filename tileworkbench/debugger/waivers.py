"""Findings that the user has looked at and accepts: by line number, or by a comment in the source."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterable

from ..ir import Loc
from .findings import KINDS, Finding

_COMMENT = re.compile(r"#\s*tw:\s*waive\b(?:\s*\[([^\]]*))?")
"""Loose about the brackets, since a slip in them must not widen a waiver to every kind."""


class Waivers:
    """`finding in waivers` holds if its line is waived, or that of a call which leads there."""

    def __init__(self, lines: int | Iterable[int] = ()) -> None:
        self._lines = list(lines) if isinstance(lines, Iterable) else [lines]
        if not all(type(line) is int for line in self._lines):
            raise TypeError(f"`waive` takes line numbers, such as waive=[12], not {lines!r}.")

    def __contains__(self, finding: Finding) -> bool:
        return any(loc.line in self._lines or finding.kind in _waived_at(loc) for loc in finding.loc.chain())


def _waived_at(loc: Loc) -> set[str]:
    """The kinds that `# tw: waive` or `# tw: waive[kind, ...]` names on the lines of an expression."""
    kinds: set[str] = set()
    for line in range(loc.line, max(loc.line, loc.end_line) + 1):
        if found := _COMMENT.search(linecache.getline(loc.file, line)):
            kinds.update(KINDS if found[1] is None else map(str.strip, found[1].split(",")))
    if unknown := sorted(kinds.difference(KINDS)):
        problem = f"This line waives {unknown[0]!r}, but the kinds of finding are {', '.join(KINDS)}."
        raise ValueError(f"{problem}\n{loc.excerpt()}")
    return kinds
