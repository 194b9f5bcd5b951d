"""Everything the explorer shows of one compilation, as plain values."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from .. import bytecode
from ..compiler import Compilation
from ..ir import Loc, Op
from ..ir.errors import TileError
from . import backend, hexview, layouts, rail
from .base_view import BaseView
from .heat import Heat
from .labels import describe_signature
from .listing import Listings
from .records import Backend, Note, Pane, Row, StageSummary
from .source import Sources


class View(BaseView):
    """The explorer's model of a compilation and, given its `heat`, of where its time goes.

    >>> view = View(tw.compile(kernel, args))  # doctest: +SKIP
    >>> view.related(view.select_line(7), "SASS")  # doctest: +SKIP
    """

    def __init__(
        self, compilation: Compilation, sources: Sources | None = None, *, heat: Heat | None = None
    ) -> None:
        super().__init__()
        self.compilation, self.heat = compilation, heat
        self._seen = seen = compilation.latest
        self.name, self.error = seen.name, seen.error
        self.revision = _revision(compilation)
        locs = [seen.loc, *(op.loc for stage in seen.tile_stages[:1] for op in stage.function.ops)]
        self.sources = sources or Sources([*locs, seen.error.loc if seen.error else None])
        for place, share in heat.by_line().items() if heat else ():
            if (index := self.sources.row_of(Loc(*place))) is not None:
                self.sources.rows[index].heat, self.sources.rows[index].why = share

    @cached_property
    def listings(self) -> Listings:
        """Made on first use, since that runs the back end's own stages."""
        return Listings([stage.function for stage in self._seen.stages], self.sources, self.heat)

    def refreshed(self) -> View:
        """This view, or a new one if assembling has since replanned the kernel or failed."""
        if _revision(self.compilation) == self.revision:
            return self
        return View(self.compilation, self.sources, heat=self.heat)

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
        return [
            self.stages[0],
            *(s for s in self.stages if s.kind == "ir" and s.status == "done" and not s.is_lowering),
        ][-1].name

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
            last = len(self._seen.tile_stages) - 1
            return hexview.hex_pane(
                self._seen.bytecode, module, lambda row, op: self.listings.link(row, written[op], last)
            )
        if stage.kind == "layouts":
            return self._layouts()
        if stage.kind == "cuda":
            lines = self._seen.cuda_lines
            pane = backend.listed("cuda", lines, self._link)
            code = [None if line.text.lstrip().startswith("//") else line.op for line in lines]
            pane.top = next((i for i, line in enumerate(lines) if "__global__" in line.text), 0)
            self.listings.warm(pane.rows, code, -1, pane.top)
            return pane
        try:
            self.compilation.assemble()
            pane = backend.machine_pane(self.compilation, stage.kind, self.refreshed()._link)
        except TileError as error:
            return Pane(stage.kind, error=str(error))
        if self.heat and stage.kind == "sass":
            shares = self.heat.by_address()
            for row in pane.rows:
                if (address := backend.address(row)) in shares:
                    row.heat, row.why = shares[address]
        return pane

    def _layouts(self) -> Pane:
        pane = Pane("layouts")
        steps = self.listings.lineage.steps
        for tile, op in layouts.tile_layouts(self._seen):
            row = Row(" ".join([f"{tile.title}.", *layouts.describe(tile)[1:]]), tile=tile)
            self.listings.link(row, op, next(i for i, step in enumerate(steps) if op in step.origins))
            pane.rows.append(row)
            pane.meanings[op.spec.name] = op.spec.doc
        pane.outcome = None if pane.rows else "This kernel has only scalars, which every thread holds."
        return pane

    def _link(self, row: Row, op: Op | None) -> None:
        """Ties a row of CUDA or machine code to the op of the last stage that it stands for."""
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
        if choice := self._seen.choice:
            found.insert(0, Note("info", rail.TILE_IR, choice.message, choice.loc, kind=choice.kind))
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
            "backend": compilation.backend,
            "assembler": backend.assembler(compilation),
            "profile": self.heat and {"estimated": self.heat.estimated, "summary": self.heat.summary},
            "assembles": self.error is None,
            "revision": self.revision,
        }


def _revision(compilation: Compilation) -> str:
    return f"{compilation.latest is not compilation} {compilation.latest.failed_stage}"
