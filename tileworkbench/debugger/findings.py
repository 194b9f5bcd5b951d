"""What a checked run found, and how it reads."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from ..display.palette import RED
from ..display.results import Shown
from ..display.text import counted
from ..interpreter.faults import Fault, Position, place
from ..ir import Loc, Op

KINDS = (
    "out-of-bounds",
    "undefined-padding",
    "race",
    "undefined-arithmetic",
    "broken-assumption",
    "non-finite",
    "assertion",
    "no-progress",
)
_HARMLESS = {"undefined-padding", "race", "non-finite"}
"""These only give wrong values."""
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
        return f"{self.kind} on {self.loc.where()}"

    def details(self) -> str:
        others = [loc for loc in self.related if (loc.file, loc.line) != (self.loc.file, self.line)]
        excerpts = [loc.excerpt() for loc in (*self.loc.chain(), *others)]
        return "\n".join([self.message, *excerpts, f"Fix: {self.fix}"])

    def __str__(self) -> str:
        return f"{self.title}: {self.details()}"

    def __repr__(self) -> str:
        return f"<Finding: {self.title}>"


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """The first finding of each kind at each place."""
    kept: dict[object, Finding] = {}
    for finding in findings:
        kept.setdefault((finding.kind, *finding.loc[:5]), finding)
    return list(kept.values())


@dataclass(frozen=True, repr=False)
class Report(Shown):
    """The result of `tw.debug`. `checked` of the grid's `total` blocks were chosen to run."""

    kind: ClassVar[str] = "Debugger"
    kernel: str
    findings: list[Finding]
    checked: int
    total: int
    output: str = ""
    """What the kernel printed."""
    waived: list[Finding] = field(default_factory=list)
    launches: int = 1
    stopped: str = ""
    """Why the run ended early, where its findings do not say."""

    @classmethod
    def joined(cls, reports: Sequence[Report]) -> Report:
        """One report for the launches of a host function, with each cause once."""
        last = reports[-1]
        refusal = f"The function was stopped before {last.kernel} could do harm" if last.harmful else ""
        return cls(
            ", ".join(dict.fromkeys(report.kernel for report in reports)),
            distinct(finding for report in reports for finding in report.findings),
            sum(report.checked for report in reports),
            sum(report.total for report in reports),
            "".join(report.output for report in reports),
            distinct(finding for report in reports for finding in report.waived),
            len(reports),
            last.stopped or refusal,
        )

    @property
    def passed(self) -> bool:
        return not self.findings

    @property
    def harmful(self) -> bool:
        """Whether the launch could fault, hang or do what is undefined, and not just give wrong values."""
        return bool(self.stopped) or any(finding.kind not in _HARMLESS for finding in self.findings)

    @property
    def headline(self) -> str:
        count = len(self.findings)
        waived = f" ({len(self.waived)} waived)" * bool(self.waived)
        return f"{count or 'No'} finding{'s' * (count != 1)} in {self.kernel}{waived}"

    @property
    def coverage(self) -> str:
        if any(finding.kind == "no-progress" for finding in (*self.findings, *self.waived)):
            return "The run ended at the loop that makes no progress; what follows it was not checked."
        if self.stopped:
            return f"{self.stopped}; what follows was not checked."
        if self.checked < self.total:
            return f"Checked {self.checked:,} of {self.total:,} blocks; races with the others cannot be seen."
        if self.launches > 1:
            return f"Checked all {counted(self.total, 'block')} of {counted(self.launches, 'launch')}."
        return f"Checked the whole grid of {counted(self.total, 'block')}."

    def _notes(self) -> list[str]:
        return [*(f"Waived: {finding.title}." for finding in self.waived), self.coverage]

    def details(self) -> list[str]:
        return [*map(str, self.findings), *self._notes()]

    @property
    def summary(self) -> str:
        return "\n\n".join([self.headline, *map(str, self.findings), "\n".join(self._notes())])

    def __repr__(self) -> str:
        lines = [self.headline]
        for finding in self.findings:
            lines += [finding.title, *(f"| {line}" for line in finding.details().splitlines())]
        return "\n".join([*lines, *(f"| {note}" for note in self._notes())])

    def html(self) -> str:
        """The report with inline styles only, so that a saved notebook shows it."""
        entries = "".join(
            f'<div style="border-left:3px solid {RED};margin:8px 0;padding-left:10px">'
            f"<b>{html.escape(finding.title)}</b>"
            '<pre style="margin:2px 0;white-space:pre-wrap;word-break:normal;background:none">'
            f"{html.escape(finding.details())}</pre></div>"
            for finding in self.findings
        )
        notes = "".join(f'<div style="opacity:.7">{html.escape(note)}</div>' for note in self._notes())
        return f"<div><b>{html.escape(self.headline)}</b>{entries}{notes}</div>"
