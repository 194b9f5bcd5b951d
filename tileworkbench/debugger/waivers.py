"""Findings that the user has looked at and accepts: by line number, or by a comment in the source."""

from __future__ import annotations

import contextlib
import difflib
import functools
import linecache
import re
import tokenize
from collections.abc import Iterable, Sequence

from ..ir import Loc
from .findings import KINDS, Finding

_WAIVER = re.compile(r"#\s*tw:\s*waive\b[\s:=-]*(?P<rest>.*)")
_BRACKETS = re.compile(r"[\[({<]([^\])}>]*)")
_WORD = re.compile(r"\w[\w-]*")


class Waivers:
    """`finding in waivers` holds if its line is waived, or that of a call which leads there."""

    def __init__(self, lines: int | Iterable[int] = ()) -> None:
        self._lines = list(lines) if isinstance(lines, Iterable) else [lines]
        if not all(type(line) is int for line in self._lines):
            raise TypeError(f"`waive` takes line numbers, such as waive=[12], not {lines!r}.")

    def __contains__(self, finding: Finding) -> bool:
        return self.covers(finding.kind, finding.loc)

    def covers(self, kind: str, place: Loc) -> bool:
        return any(loc.line in self._lines or kind in _waived_at(loc) for loc in place.chain())


def _waived_at(loc: Loc) -> set[str]:
    """The kinds that the comments on the lines of an expression waive."""
    comments = _comments(tuple(linecache.getlines(loc.file)))
    kinds: set[str] = set()
    for line in range(loc.line, max(loc.line, loc.end_line) + 1):
        if found := _WAIVER.search(comments.get(line, "")):
            kinds.update(_named_by(found["rest"]))
    if unknown := sorted(kinds.difference(KINDS)):
        problem = f"This line waives {unknown[0]!r}, but the kinds of finding are {', '.join(KINDS)}."
        raise ValueError(f"{problem}\n{loc.excerpt()}")
    return kinds


def _named_by(rest: str) -> Sequence[str]:
    """The kinds in what follows `waive`. No slip in the brackets may widen a waiver to every kind."""
    if listed := _BRACKETS.match(rest):
        return _WORD.findall(listed[1]) or [""]
    words = _WORD.findall(rest)
    misspelt = [word for word in words[:1] if difflib.get_close_matches(word.lower(), KINDS, cutoff=0.55)]
    return [word for word in words if word in KINDS] or misspelt or KINDS


@functools.lru_cache(maxsize=16)
def _comments(lines: tuple[str, ...]) -> dict[int, str]:
    """By line. Only the tokenizer can tell a comment from a string that holds a `#`."""
    found = {}
    if any(map(_WAIVER.search, lines)):
        with contextlib.suppress(tokenize.TokenError, SyntaxError):  # the file has been edited since it ran
            for token in tokenize.generate_tokens(iter(lines).__next__):
                if token.type == tokenize.COMMENT:
                    found[token.start[0]] = token.string
    return found
