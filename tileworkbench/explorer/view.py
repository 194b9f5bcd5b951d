"""Everything the explorer shows of one compilation or one bytecode file, as plain values."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

from .. import bytecode
from ..compiler import Compilation
from ..ir import Op
from ..ir.errors import TileError
from . import backend, comparison, hexview, rail
from .labels import describe_signature
from .listing import Listings
from .records import Backend, Note, Pane, Row, Selection, StageSummary, count
from .source import Sources

_SUFFIXES = {"ir": "txt", "bytecode": "tileirbc", "ptx": "ptx", "sass": "sass"}
_INCIDENTAL = {
    "ir": "the numbering of values",
    "bytecode": "where the source lies",
    "ptx": "the numbering of registers",
    "sass": "the choice of registers",
}


class BaseView(ABC):
    """Stages with a listing each, linked to one another and to the source."""

    name: str
    sources: Sources
    listings: Listings
    error: Exception | None

    def __init__(self) -> None:
        self._panes: dict[str, Pane] = {}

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
        """A stage's listing. Asking for PTX or SASS runs `tileiras`."""
        if name not in self._panes:
            stage = self.stage(name)
            self._panes[name] = replace(self._list(stage), filename=self._filename(stage))
        return self._panes[name]

    def compare(self, other: BaseView, name: str) -> Pane:
        """A stage's listing, in which "-" marks what only `other` has and "+" what only this one has.

        Where either has no listing to compare, the pane is this one's, and its `error` says why.
        """
        pane = self.pane(name)
        if not pane.rows:
            return pane
        if name not in [stage.name for stage in other.stages]:
            return replace(pane, has_diff=False, error=f"The other compilation has no stage {name}.")
        theirs = other.pane(name)
        if not theirs.rows:
            error = (
                f"The other compilation failed, so there is nothing to compare: {theirs.error or other.error}"
            )
            return replace(pane, has_diff=False, error=error)
        rows = comparison.compare(theirs, pane)
        signs = [row.sign for row in rows]
        outcome = f"{count(signs.count('+'), 'line')} added, {signs.count('-'):,} removed."
        if theirs.outcome and pane.outcome:
            outcome = f"From {theirs.outcome[:-1]} to {pane.outcome}"
        same = pane.same
        if stopped := other.failed_stage:
            same = f"The same so far, but the other compilation stopped at {stopped}."
        elif (theirs.text, theirs.data) != (pane.text, pane.data):
            same = f"No differences, apart from {_INCIDENTAL[pane.language]}."
        meanings = theirs.meanings | pane.meanings
        return replace(
            pane, rows=rows, meanings=meanings, has_diff=True, outcome=outcome, same=same, sections=None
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
        """What `tileiras` reports. This runs it, unless its result is cached."""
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


class View(BaseView):
    """The explorer's model of a compilation.

    >>> view = View(tw.compile(kernel, args))  # doctest: +SKIP
    >>> view.related(view.select_line(7), "SASS")  # doctest: +SKIP
    """

    def __init__(self, compilation: Compilation, sources: Sources | None = None) -> None:
        super().__init__()
        self.compilation = compilation
        self._seen = seen = compilation.latest
        self.name, self.error = seen.name, seen.error
        self.revision = _revision(compilation)
        functions = [stage.function for stage in seen.stages]
        locs = [seen.loc, *(op.loc for function in functions[:1] for op in function.ops)]
        self.sources = sources or Sources([*locs, seen.error.loc if seen.error else None])
        self.listings = Listings(functions, self.sources)

    def refreshed(self) -> View:
        """This view, or a new one if assembling has since replanned the kernel or failed."""
        return self if _revision(self.compilation) == self.revision else View(self.compilation, self.sources)

    def recompile(self, **changes: Any) -> View:
        """The view of `compilation.recompile(**changes)`, whether or not that succeeds."""
        try:
            return View(self.compilation.recompile(**changes))
        except TileError as error:
            if error.compilation is None:
                raise
            return View(error.compilation)

    @property
    def opening(self) -> str:
        return [self.stages[0], *(s for s in self.stages if s.kind == "ir" and s.status == "done")][-1].name

    def _summarise(self) -> list[StageSummary]:
        return rail.summarise(self._seen, self.listings.lineage.steps)

    def _list(self, stage: StageSummary) -> Pane:
        if stage.status in ("failed", "skipped"):
            return Pane(stage.kind)
        if stage.kind == "ir":
            changes = stage.is_pass and stage.status == "done"
            return Pane("ir") if stage.index is None else self.listings.pane(stage.index, changes=changes)
        if stage.kind == "bytecode":
            module = bytecode.read(self._seen.bytecode)
            written = bytecode.pair_ops(self._seen.function, module.functions[0])
            return hexview.hex_pane(
                self._seen.bytecode, module, lambda row, op: self._link(row, written.get(op))
            )
        try:
            self.compilation.assemble()
            return backend.machine_pane(self.compilation, stage.kind, self.refreshed()._link)
        except TileError as error:
            return Pane(stage.kind, error=str(error))

    def _link(self, row: Row, op: Op | None) -> None:
        """Ties a row of bytes or machine code to the op of the final IR that it stands for."""
        if op in self.listings.lineage.steps[-1].origins:
            self.listings.link(row, op, -1)

    def notes(self) -> list[Note]:
        steps = self.listings.lineage.steps
        notes: dict[object, Note] = {}
        for stage in self.stages:
            if stage.is_pass and stage.status == "done" and stage.index:
                after, before = steps[stage.index].origins, steps[stage.index - 1].origins
                for remark in self._seen.stages[stage.index].remarks:
                    origins = after.get(remark.op, before.get(remark.op)) if remark.op else None
                    note = Note(
                        "info", stage.name, remark.message, remark.loc, None, remark.kind, origins=origins
                    )
                    notes.setdefault((stage.name, remark.message, self.sources.row_of(remark.loc)), note)
        found = sorted(notes.values(), key=lambda note: note.kind == "applied")
        if error := self._seen.error:
            found.insert(
                0, Note("error", str(self._seen.failed_stage), error.message, error.loc or self._seen.loc)
            )
        return self._placed(found)

    def backend(self) -> Backend:
        try:
            report = backend.backend_report(self.compilation)
        except TileError as error:
            report = Backend(error=str(error))
        report.revision = _revision(self.compilation)
        self._placed(report.notes)
        return report

    def _placed(self, notes: list[Note]) -> list[Note]:
        for note in notes:
            note.row = self.sources.row_of(note.loc)
        return notes

    def overview(self) -> dict[str, Any]:
        compilation = self._seen
        return super().overview() | {
            "arch": compilation.arch,
            "version": str(compilation.bytecode_version),
            "signature": describe_signature(compilation.signature),
            "assembles": self.error is None,
            "revision": self.revision,
        }


def _revision(compilation: Compilation) -> str:
    return f"{compilation.latest is not compilation} {compilation.latest.failed_stage}"


class BytecodeView(BaseView):
    """The explorer's model of a bytecode file, ours or cuTile's. A bad file is shown with its error.

    If `data` is not the `whole` file, it is not offered for download.
    """

    def __init__(self, data: bytes, name: str = "bytecode", *, whole: bool = True) -> None:
        super().__init__()
        self._whole = whole
        self.data = data
        self.name = name
        self.error = self.module = None
        try:
            self.module = bytecode.read(data)
        except bytecode.BytecodeError as error:
            self.error = error
        functions = self.module.functions if self.module else []
        # The file may come from anywhere, so the paths in its debug information are never opened.
        self.sources = Sources((op.loc for function in functions for op in function.ops), read=False)
        self.listings = Listings(list(functions), self.sources)
        self._kernels = {f"@{function.name}": i for i, function in enumerate(functions)}

    @property
    def opening(self) -> str:
        return rail.BYTECODE

    def _filename(self, stage: StageSummary) -> str | None:
        if stage.kind == "bytecode" and not self._whole:
            return None
        return self.name if stage.kind == "bytecode" and "." in self.name else super()._filename(stage)

    def _summarise(self) -> list[StageSummary]:
        size = f"{len(self.data):,} B"
        status: Literal["failed", "done"] = "failed" if self.error else "done"
        return [
            StageSummary(rail.BYTECODE, "bytecode", rail.BYTECODE_PURPOSE, status, size=size),
            *(
                StageSummary(
                    name,
                    "ir",
                    "The IR that the bytes decode to.",
                    size=count(len(self.listings.functions[i].ops), "op"),
                )
                for name, i in self._kernels.items()
            ),
        ]

    def _list(self, stage: StageSummary) -> Pane:
        if stage.kind == "ir":
            return self.listings.pane(self._kernels[stage.name], changes=False)
        if self.module is None:
            assert isinstance(self.error, bytecode.BytecodeError)
            pane = hexview.error_pane(self.data, self.error)
            return pane if self._whole else replace(pane, data=None)
        owner = {op: i for i, function in enumerate(self.module.functions) for op in function.ops}
        return hexview.hex_pane(
            self.data, self.module, lambda row, op: self.listings.link(row, op, owner[op])
        )

    def overview(self) -> dict[str, Any]:
        return super().overview() | {"version": self.module and str(self.module.version)}
