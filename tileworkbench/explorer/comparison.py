"""Compares the listings of two compilations, which share no op and number their values differently.

Statements are lined up by their shape. A pair is then the same only if its operands are the same values,
which a map between the two listings' names tells.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher

from . import diff
from .records import Pane, Row, Statement
from .statements import is_numbered, statements

_LONGEST_EXACT_MATCH = 2000
"""In longer listings, very common statements are not used as anchors, which would take quadratic time."""
_EDITED = None


def compare(before: Pane, after: Pane) -> list[Row]:
    """The rows of `after`, with those that differ marked "+" and those that only `before` has as "-"."""
    old_rows = [row.but(lines=None, callers=None, where=None, origins=None) for row in before.current_rows]
    new_rows = [row.but(sign=None) if row.sign else row for row in after.current_rows]
    old, new = statements(before), statements(after)
    rows: list[Row] = []
    i = j = shown = 0
    for next_i, next_j in [*_same(old, new), (len(old), len(new))]:
        removed = [old_rows[row] for statement in old[i:next_i] for row in statement.rows]
        added = [row for statement in new[j:next_j] for row in statement.rows]
        marked = diff.replaced(removed, [new_rows[row] for row in added])
        rows += marked[: len(removed)]
        for position, row in zip(added, marked[len(removed) :]):
            new_rows[position] = row
        end = new[next_j].rows.stop if next_j < len(new) else len(new_rows)
        rows += new_rows[shown:end]
        i, j, shown = next_i + 1, next_j + 1, end
    return rows


def _same(old: list[Statement], new: list[Statement]) -> Iterator[tuple[int, int]]:
    """The positions of the statements that do the same thing to the same values."""
    values = _ValueMap()
    i = j = 0
    for next_i, next_j in _line_up(old, new):
        values.edit(old[i:next_i], new[j:next_j])
        if values.match(old[next_i], new[next_j]):
            yield next_i, next_j
        i, j = next_i + 1, next_j + 1


class _ValueMap:
    """Which value each name of either listing now holds. Names with an equal value correspond."""

    def __init__(self) -> None:
        self._old: dict[str, object] = {}
        self._new: dict[str, object] = {}

    def edit(self, removed: Sequence[Statement], added: Sequence[Statement]) -> None:
        """Takes in statements with no counterpart. A variable of the user's stays itself through an edit."""
        old, new = ({name for each in side for name in each.writes} for side in (removed, added))
        self._old.update(dict.fromkeys(old, _EDITED))
        self._new.update(dict.fromkeys(new, _EDITED))
        for name in old & new:
            if not is_numbered(name):
                self._join(name, name)

    def match(self, old: Statement, new: Statement) -> bool:
        """Whether two statements of one shape read the same. Either way, their results correspond."""
        agreed = [self._agree(*names) for names in zip(old.reads, new.reads)]
        for names in zip(old.writes, new.writes):
            self._join(*names)
        return all(agreed)

    def _agree(self, old: str, new: str) -> bool:
        # An edit is shown where it was made, and not again at each use of its result.
        held = self._old.get(old, old), self._new.get(new, new)
        if held == (_EDITED, _EDITED):
            self._join(old, new)
        return held[0] == held[1] or (old == new and _EDITED in held)

    def _join(self, old: str, new: str) -> None:
        self._old[old] = self._new[new] = object()


def _line_up(old: list[Statement], new: list[Statement]) -> Iterator[tuple[int, int]]:
    """Pairs of one shape: first those whose operands come from like statements, then any between those."""
    old_shapes, new_shapes = ([statement.shape for statement in side] for side in (old, new))
    if old_shapes == new_shapes:
        yield from ((i, i) for i in range(len(old)))
        return
    i = j = 0
    for next_i, next_j in [*_common(_in_context(old), _in_context(new)), (len(old), len(new))]:
        yield from ((i + di, j + dj) for di, dj in _common(old_shapes[i:next_i], new_shapes[j:next_j]))
        if next_i < len(old):
            yield next_i, next_j
        i, j = next_i + 1, next_j + 1


def _in_context(listing: list[Statement]) -> list[Hashable]:
    made: dict[str, Hashable] = {}
    keys: list[Hashable] = []
    for statement in listing:
        keys.append((statement.shape, *map(made.get, statement.reads)))
        for position, name in enumerate(statement.writes):
            made[name] = (statement.shape, position) if is_numbered(name) else name
    return keys


def _common(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    if old and new:
        matcher = SequenceMatcher(None, old, new, autojunk=len(new) > _LONGEST_EXACT_MATCH)
        yield from ((i + k, j + k) for i, j, size in matcher.get_matching_blocks() for k in range(size))
