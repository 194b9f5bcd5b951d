"""What a checked run found, and how it reads."""

from __future__ import annotations

import html
from dataclasses import dataclass

from ..interpreter.faults import Fault, Position, place
from ..ir import Loc, Op

_NOWHERE = Loc("<unknown>", 0)


def loc_of(op: Op) -> Loc:
    return op.loc or _NOWHERE


@dataclass(frozen=True, repr=False)
class Finding:
    """One cause of wrong or undefined results.

    `loc` is the source that causes it, and `related` the other places involved, such as the second
    access of a race. `block` is an (x, y, z), and `element` a position in the tile of the op at `loc`.
    """

    kind: str
    loc: Loc
    problem: str
    fix: str
    block: Position
    element: Position = ()
    related: tuple[Loc, ...] = ()

    @classmethod
    def of(cls, fault: Fault) -> Finding:
        return cls(fault.kind, loc_of(fault.op), fault.problem, fault.fix, fault.block, fault.element)

    @property
    def line(self) -> int:
        return self.loc.line

    @property
    def lines(self) -> tuple[int, ...]:
        """The line of the cause, then those of the related places."""
        return tuple(dict.fromkeys(loc.line for loc in (self.loc, *self.related)))

    @property
    def message(self) -> str:
        """What happened, in which block and at which element."""
        return f"In {place(self.block, self.element)}: {self.problem[0].lower()}{self.problem[1:]}."

    @property
    def title(self) -> str:
        return f"{self.kind} on line {self.line}"

    def details(self) -> str:
        others = [loc for loc in self.related if (loc.file, loc.line) != (self.loc.file, self.line)]
        excerpts = [loc.excerpt() for loc in (*self.loc.chain(), *others)]
        return "\n".join([self.message, *excerpts, f"Fix: {self.fix}"])

    def __str__(self) -> str:
        return f"{self.title}: {self.details()}"

    def __repr__(self) -> str:
        return f"<Finding: {self.title}>"


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `tw.debug`. `checked` of the grid's `total` blocks were chosen to run."""

    kernel: str
    findings: list[Finding]
    checked: int
    total: int
    output: str = ""
    """What the kernel printed."""

    @property
    def passed(self) -> bool:
        return not self.findings

    @property
    def headline(self) -> str:
        count = len(self.findings)
        return f"{count or 'No'} finding{'s' * (count != 1)} in {self.kernel}"

    @property
    def coverage(self) -> str:
        if any(finding.kind == "no-progress" for finding in self.findings):
            return "The run ended at the loop that makes no progress; what follows it was not checked."
        if self.checked == self.total:
            return f"Checked the whole grid of {self.total:,} block{'s' * (self.total != 1)}."
        return f"Checked {self.checked:,} of {self.total:,} blocks; races with the others cannot be seen."

    @property
    def summary(self) -> str:
        return "\n\n".join([self.headline, *map(str, self.findings), self.coverage])

    def __repr__(self) -> str:
        lines = [self.headline]
        for finding in self.findings:
            lines += [finding.title, *(f"| {line}" for line in finding.details().splitlines())]
        return "\n".join([*lines, f"| {self.coverage}"])

    def html(self) -> str:
        """The report with inline styles only, so that a saved notebook shows it."""
        entries = "".join(
            '<div style="border-left:3px solid #d1242f;margin:8px 0;padding-left:10px">'
            f"<b>{html.escape(finding.title)}</b>"
            '<pre style="margin:2px 0;white-space:pre-wrap;word-break:normal;background:none">'
            f"{html.escape(finding.details())}</pre></div>"
            for finding in self.findings
        )
        coverage = f'<div style="opacity:.7">{self.coverage}</div>'
        return f"<div><b>{html.escape(self.headline)}</b>{entries}{coverage}</div>"

    def _repr_html_(self) -> str:
        return self.html()
