"""Two profiles side by side. Lines are paired by their text, so an edit above does not part them."""

import difflib
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tileworkbench.display.results import Shown
from tileworkbench.display.text import duration, table

from .estimates import ISSUED
from .evidence import Evidence
from .records import Record, records
from .wording import LEAST_SHOWN, Table, as_html, names

ALIKE = 0.5
"""The share of their words that an edited line has in common with the old one."""
_WORD = re.compile(r"\w+")


def _paired(before: Sequence[Record], after: Sequence[Record]) -> list[tuple[Record, Record]]:
    """Pairs the most alike lines, then those above them and those below. A line with no like stands alone."""

    def likeness(pair: tuple[int, int]) -> float:
        old, new = before[pair[0]]["source"], after[pair[1]]["source"]
        return difflib.SequenceMatcher(None, _WORD.findall(old), _WORD.findall(new)).ratio()

    old, new = ([record["source"] for record in side] for side in (before, after))
    i, j, length = difflib.SequenceMatcher(None, old, new, autojunk=False).find_longest_match()
    if not length:
        best = max(itertools.product(range(len(old)), range(len(new))), key=likeness, default=None)
        if best is None or likeness(best) < ALIKE:
            return [*((record, {}) for record in before), *(({}, record) for record in after)]
        (i, j), length = best, 1
    middle = zip(before[i : i + length], after[j : j + length])
    return [*_paired(before[:i], after[:j]), *middle, *_paired(before[i + length :], after[j + length :])]


@dataclass(repr=False, eq=False)
class Comparison(Shown):
    """The result of `Profile.compare`."""

    kind = "Profile"
    before: Sequence[Evidence]
    after: Sequence[Evidence]

    @property
    def estimated(self) -> bool:
        return any(each.estimated for each in (*self.before, *self.after))

    @property
    def speedup(self) -> float | None:
        """The time before over the time after; None unless both were timed."""
        before, after = self._seconds()
        return before / after if before and after else None

    def _seconds(self) -> list[float | None]:
        return [
            sum(each.launches * (each.seconds or 0) for each in side)
            if all(e.seconds for e in side)
            else None
            for side in (self.before, self.after)
        ]

    @property
    def headline(self) -> str:
        before, after = names(self.before), names(self.after)
        return (
            f"Profiles of {before}, before and after"
            if before == after
            else f"Profiles of {before} and {after}"
        )

    def records(self) -> list[Record]:
        """For each pair of lines, the `line`, `source` and figures of the later, and those `_before`."""
        fields = ("line", "source", "us", "share", "bytes", "sectors", "instructions")
        return [
            {name: new.get(name) for name in fields} | {f"{name}_before": old.get(name) for name in fields}
            for old, new in _paired(records(self.before, "line"), records(self.after, "line"))
        ]

    def _summary(self) -> str:
        before, after = self._seconds()
        if not (before and after):
            return "These are estimates: at least one of the two was not timed."
        change = f"{before / after:.2f}× as fast" if after <= before else f"{after / before:.2f}× as slow"
        return f"From {duration(before)} to {duration(after)}: {change}."

    def _table(self) -> Table:
        def both(record: Record, name: str, form: str) -> str:
            old, new = (record[key] for key in (f"{name}_before", name))
            return " → ".join("–" if value is None else format(value, form) for value in (old, new))

        def length(record: Record, when: str) -> float:
            us, sectors, instructions = (
                record[name + when] or 0 for name in ("us", "sectors", "instructions")
            )
            return sectors + instructions / ISSUED if self.estimated else us  # a sector takes about a cycle

        fields = [("sectors", ",d"), ("instructions", ",d")] if self.estimated else [("us", ",.1f")]
        header = ["line", *("µs" if name == "us" else f"estimated {name}" for name, _ in fields), "source"]
        rows, bars = [], []
        for record in self.records():
            if max(record["share"] or 0, record["share_before"] or 0) >= LEAST_SHOWN:
                figures = (both(record, name, form) for name, form in fields)
                rows.append(
                    [both(record, "line", "d"), *figures, record["source"] or record["source_before"]]
                )
                bars.append([length(record, when) for when in ("_before", "")])
        return Table(header, rows, bars)

    def details(self) -> list[str]:
        header, rows, _ = self._table()
        return [self._summary(), *table([header, *rows])]

    def html(self) -> str:
        return as_html(self.headline, [self._summary(), self._table()])
