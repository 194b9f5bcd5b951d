"""The result of a check."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tileworkbench import runtime
from tileworkbench.checking.verdict import Verdict
from tileworkbench.display.error_map import draw_error_maps
from tileworkbench.display.results import Shown
from tileworkbench.display.text import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_MAPS, MOST_NAMED = 3, 4
_ORDER = ("failed", "suspect", "passed")


@dataclass(repr=False, eq=False)
class Check(Shown):
    """The result of `tw.check`: a `Verdict` for each output. It is true if none failed."""

    outputs: list[Verdict]
    reference: Callable[[], Any] | None = None
    launches: Sequence[runtime.Launch] = ()
    """The launches that were judged, oldest first."""
    comparable: bool = True
    """Whether the launches do all the work that the reference does, so that their times can be compared."""
    watched: bool = True
    """Whether the launches were seen as they happened, which in a bare script they are not."""

    kind = "Check"

    @property
    def passed(self) -> bool:
        return all(output.passed for output in self.outputs)

    @property
    def doubts(self) -> list[str]:
        return list(dict.fromkeys(doubt for output in self.outputs for doubt in output.doubts))

    @property
    def judged(self) -> bool:
        return True

    @property
    def differs(self) -> bool:
        """Whether it failed on values, and not only on how they came about."""
        return any(output.differs for output in self.outputs)

    @property
    def problem(self) -> str:
        return "; ".join(dict.fromkeys(output.problem for output in self.outputs if output.problem))

    @property
    def headline(self) -> str:
        reasons = {"passed": "", "suspect": f": {'; '.join(self.doubts)}", "failed": f": {self.problem}"}
        return f"Check {self.status}{reasons[self.status]}"

    def _ranked(self) -> list[Verdict]:
        return sorted(self.outputs, key=lambda output: _ORDER.index(output.status))

    def details(self) -> list[str]:
        lines = [line for output in self._ranked() for line in output.lines]
        if self.launches:
            names = list(dict.fromkeys(f"{launch.name} on grid {launch.grid}" for launch in self.launches))
            names[:-MOST_NAMED] = ["…"] * (len(names) > MOST_NAMED)
            unseen = "" if self.watched else " Outside a cell, what the arrays held before is not on record."
            lines.append(f"Judged {counted(len(self.launches), 'launch')}: {', '.join(names)}.{unseen}")
        return lines

    def figure(self) -> "Figure | None":
        """The error maps, those of failed outputs first. None if no output could be compared."""
        pictures = [output.picture for output in self._ranked() if output.picture][:MOST_MAPS]
        return draw_error_maps(pictures) if pictures else None

    def records(self) -> list[dict[str, Any]]:
        fields = (
            "name shape passed status problem wrong unwritten max_error float64_error torch_float64_error"
        )
        return [{name: getattr(output, name) for name in fields.split()} for output in self.outputs]
