"""Merges two listings into one whose rows carry signs."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence
from difflib import SequenceMatcher
from os.path import commonprefix

from .records import Pane, Row

# Numbered values, registers, labels and addresses shift with any edit, so comparisons leave them out.
_INCIDENTAL = {
    "ir": re.compile(r"(?<=%)\d+|(?<=[^\W\d])\.\d+\b"),
    "bytecode": re.compile(r"(?<=%)\d+"),
    "ptx": re.compile(r"(?<=%[rpf])d?s?\d+|\$L__\w+|(?<=\.loc).*"),
    "sass": re.compile(r"/\*\w+\*/|(?<=[RP])\d+|(?<=\.L_x_)\d+|\.reuse"),
}


def merge(before: Sequence[Row], after: Sequence[Row], pairs: Iterable[tuple[int, int]]) -> list[Row]:
    """Both listings as one, given the ascending pairs of positions that hold the same line."""
    rows: list[Row] = []
    old = new = 0
    for i, j in [*pairs, (len(before), len(after))]:
        if i > old or j > new:
            removed = [row.but(sign="-", label=None) for row in before[old:i]]
            added = [row.but(sign="+") for row in after[new:j]]
            if len(removed) == len(added):
                for pair in zip(removed, added):
                    _emphasise(*pair)
            rows += removed + added
        rows += after[j : j + 1]
        old, new = i + 1, j + 1
    return rows


def _emphasise(old: Row, new: Row) -> None:
    """Marks the middle in which two versions of one op differ."""
    if old.op and old.op == new.op and not old.fields and old.text.strip() != new.text.strip():
        start = len(commonprefix([old.text, new.text]))
        tail = len(commonprefix([old.text[start:][::-1], new.text[start:][::-1]]))
        old.emphasis, new.emphasis = (start, len(old.text) - tail), (start, len(new.text) - tail)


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


def compare(before: Pane, after: Pane) -> list[Row]:
    """The rows of `after` against those of another compilation, with which it shares no op."""
    incidental = _INCIDENTAL[after.language]
    old = [row.but(lines=None, callers=None, origins=None) for row in before.current_rows]
    new = [row.but(sign=None) if row.sign else row for row in after.current_rows]
    keys = [[incidental.sub("", row.text) for row in rows] for rows in (old, new)]
    if keys[0] == keys[1]:
        return new
    blocks = SequenceMatcher(None, keys[0], keys[1], autojunk=len(new) > 2000).get_matching_blocks()
    return merge(old, new, ((i + k, j + k) for i, j, size in blocks for k in range(size)))
