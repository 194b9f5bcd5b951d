"""Merges two listings into one whose rows carry signs."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence
from os.path import commonprefix

from .records import Row

_PIECE = re.compile(r"\w+|\W")


def merge(before: Sequence[Row], after: Sequence[Row], pairs: Iterable[tuple[int, int]]) -> list[Row]:
    """Both listings as one, given the ascending pairs of positions that hold the same line."""
    rows: list[Row] = []
    old = new = 0
    for i, j in [*pairs, (len(before), len(after))]:
        rows += replaced(before[old:i], after[new:j])
        rows += after[j : j + 1]
        old, new = i + 1, j + 1
    return rows


def replaced(before: Sequence[Row], after: Sequence[Row]) -> list[Row]:
    """Some rows as removed, and others as added in their place."""
    removed = [row.but(sign="-", label=None, heat=None, why=None) for row in before]
    added = [row.but(sign="+") for row in after]
    if len(removed) == len(added):
        for pair in zip(removed, added):
            _emphasise(*pair)
    return removed + added


def _emphasise(old: Row, new: Row) -> None:
    """Marks the middle in which two versions of one op differ, in whole words."""
    if old.op and old.op == new.op and not old.fields and old.text.strip() != new.text.strip():
        start = _common_length(old.text, new.text)
        tail = _common_length(old.text[start:][::-1], new.text[start:][::-1])
        old.emphasis, new.emphasis = (start, len(old.text) - tail), (start, len(new.text) - tail)


def _common_length(first: str, second: str) -> int:
    return sum(map(len, commonprefix([_PIECE.findall(first), _PIECE.findall(second)])))


def common_order(before: Sequence[Hashable], after: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The longest run of shared keys that keeps its order. Keys are unique, so this takes n log n."""
    position = {key: i for i, key in enumerate(before)}
    shared = [(position[key], j) for j, key in enumerate(after) if key in position]
    tails: list[int] = []
    lengths = []
    for i, _ in shared:
        length = bisect_left(tails, i)
        tails[length : length + 1] = [i]
        lengths.append(length)
    pairs: list[tuple[int, int]] = []
    for pair, length in zip(reversed(shared), reversed(lengths)):
        if length == len(tails) - len(pairs) - 1:
            pairs.append(pair)
    return pairs[::-1]
