"""What the views of a compilation and of a bytecode file share."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..display.text import counted
from . import comparison
from .heat import Heat
from .listing import Listings
from .records import Backend, Note, Pane, Row, Selection, StageSummary
from .source import Sources

_SUFFIXES = {
    "ir": "txt",
    "bytecode": "tileirbc",
    "layouts": "txt",
    "cuda": "cu",
    "ptx": "ptx",
    "sass": "sass",
}
_INCIDENTAL = {
    "ir": "the numbering of values",
    "bytecode": "where the source lies",
    "layouts": "where the source lies",
    "cuda": "the numbering of values and lines",
    "ptx": "the numbering of registers",
    "sass": "the choice of registers",
}


class BaseView(ABC):
    """Stages with a listing each, linked to one another and to the source."""

    name: str
    sources: Sources
    error: Exception | None
    heat: Heat | None = None

    def __init__(self) -> None:
        self._panes: dict[str, Pane] = {}

    @property
    @abstractmethod
    def listings(self) -> Listings:
        """The IR of each stage."""

    @cached_property
    def stages(self) -> list[StageSummary]:
        """The rail."""
        return self._summarise()

    @property
    def failed_stage(self) -> str | None:
        return next((stage.name for stage in self.stages if stage.status == "failed"), None)

    def stage(self, name: str) -> StageSummary:
        for stage in self.stages:
            if stage.name == name:
                return stage
        raise KeyError(f"No stage {name!r}: choose one of {', '.join(stage.name for stage in self.stages)}")

    def pane(self, name: str) -> Pane:
        """A stage's listing. Asking for PTX or SASS runs NVIDIA's compiler."""
        if name not in self._panes:
            stage = self.stage(name)
            self._panes[name] = replace(self._list(stage), filename=self._filename(stage))
        return self._panes[name]

    def compare(self, other: BaseView, name: str) -> Pane:
        """A stage's listing, in which "-" marks what only `other` has and "+" what only this one has.

        Where either has no listing to compare, the pane is this one's, and its `outcome` says why.
        """
        pane = self.pane(name)
        if not pane.rows:
            return pane
        if name not in [stage.name for stage in other.stages]:
            return replace(pane, has_diff=False, outcome="Not compared: the other has no such stage.")
        theirs = other.pane(name)
        if not theirs.rows:
            error = (
                f"The other compilation failed, so there is nothing to compare: {theirs.error or other.error}"
            )
            return replace(pane, has_diff=False, outcome="Not compared: the other failed.", error=error)
        rows = comparison.compare(theirs, pane)
        signs = [row.sign for row in rows]
        outcome = f"{counted(signs.count('+'), 'line')} added, {signs.count('-'):,} removed."
        if theirs.outcome and pane.outcome and theirs.outcome != pane.outcome:
            outcome += f" This has {pane.outcome} The other has {theirs.outcome}"
        same = pane.same
        if stopped := other.failed_stage:
            same = f"The same so far, but the other compilation stopped at {stopped}."
        elif (theirs.text, theirs.data) != (pane.text, pane.data):
            same = f"No differences, apart from {_INCIDENTAL[pane.language]}."
        meanings = theirs.meanings | pane.meanings
        return replace(
            pane,
            rows=rows,
            meanings=meanings,
            has_diff=True,
            outcome=outcome,
            same=same,
            sections=None,
            top=None,
        )

    def select_line(self, line: int, file: str | None = None) -> Selection:
        """The selection of a source line, by default in the kernel's own file."""
        rows = self.sources.rows
        return Selection(
            tuple(i for i, row in enumerate(rows) if (row.file, row.line) == (file or rows[0].file, line))
        )

    def related(self, selection: Selection, name: str) -> list[Row]:
        """The rows of a stage that light up for a selection, such as `row.selection`."""
        return [row for row in self.pane(name).current_rows if row.answers_to(selection)]

    def refreshed(self) -> BaseView:
        return self

    def notes(self) -> list[Note]:
        """The error, if any, and the passes' remarks."""
        return []

    def backend(self) -> Backend:
        """What NVIDIA's compiler reports. This runs it, unless its result is cached."""
        return Backend()

    def overview(self) -> dict[str, Any]:
        """All that is shown around the listing."""
        return {
            "name": self.name,
            "stages": self.stages,
            "source": self.sources.rows,
            "has_source": any(row.line and row.text for row in self.sources.rows),
            "notes": self.notes(),
            "opening": self.opening,
            "error": self.error and f"{type(self.error).__name__}: {self.error}",
            "headline": self.error and str(self.error).partition("\n")[0],
        }

    def _filename(self, stage: StageSummary) -> str | None:
        stem = re.sub(r"\W+", "_", f"{self.name} {stage.name}" if stage.kind == "ir" else self.name)
        return f"{stem}.{_SUFFIXES[stage.kind]}"

    @property
    @abstractmethod
    def opening(self) -> str:
        """The stage shown first."""

    @abstractmethod
    def _summarise(self) -> list[StageSummary]: ...

    @abstractmethod
    def _list(self, stage: StageSummary) -> Pane: ...
