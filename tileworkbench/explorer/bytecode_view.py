"""Everything the explorer shows of one bytecode file, as plain values."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

from .. import bytecode
from ..display.text import counted
from . import hexview, rail
from .base_view import BaseView
from .listing import Listings
from .records import Pane, StageSummary
from .source import Sources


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
        self._listings = Listings(list(functions), self.sources)
        self._kernels = {f"@{function.name}": i for i, function in enumerate(functions)}

    @property
    def listings(self) -> Listings:
        return self._listings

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
                    size=counted(len(self.listings.functions[i].ops), "op"),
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
