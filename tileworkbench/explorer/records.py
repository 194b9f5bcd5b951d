"""The plain values that the explorer shows. They travel to the browser as JSON."""

from __future__ import annotations

import json
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ..display.layout_map import TileLayout
from ..ir import Loc

Language = Literal["ir", "bytecode", "layouts", "cuda", "ptx", "sass"]

_ORIGIN, _LINE, _LINE_WITHOUT_LINEAGE = range(3)
_KEPT_IN_PYTHON = ("loc", "origins", "callers", "statements")


@dataclass(frozen=True)
class Selection:
    """Something chosen: rows of the source listing and, for an op, the first ops it descends from."""

    lines: tuple[int, ...] | None = None
    origins: tuple[int, ...] | None = None

    @property
    def tags(self) -> list[int]:
        """It lights the rows that have one of these: see `Row.tags`."""
        if self.origins:
            return _tags(_ORIGIN, self.origins) + _tags(_LINE_WITHOUT_LINEAGE, self.lines)
        return _tags(_LINE, self.lines)


def _tags(kind: int, numbers: tuple[int, ...] | None) -> list[int]:
    return [3 * number + kind for number in numbers or ()]


@dataclass
class Row:
    """One line of a listing."""

    text: str
    label: str | None = None
    """What stands in the gutter: a line number or an offset."""
    sign: Literal["+", "-"] | None = None
    brief: str | None = None
    """What it reads while assumptions are folded."""
    emphasis: tuple[int, int] | None = None
    """In a diff, the characters in which it differs from its counterpart."""
    op: str | None = None
    type: str | None = None
    rule: str | None = None
    assumption: bool | None = None
    origins: tuple[int, ...] | None = None
    lines: tuple[int, ...] | None = None
    """Rows of the source listing that it comes from, its own first."""
    callers: tuple[int, ...] | None = None
    """Rows of the source listing that hold the calls leading to any of those, innermost first."""
    where: str | None = None
    """Its places in words, such as "line 2, called from line 9"."""
    title: str | None = None
    depth: int | None = None
    fields: list[tuple[str, str, str]] | None = None
    """In the hex view, each field's bytes, name and decoded value."""
    heat: float | None = None
    """In a profile, its part of the kernel's time."""
    why: str | None = None
    tile: TileLayout | None = None
    """In the layout view, what is drawn for it."""

    def but(self, **changes: Any) -> Row:
        """A copy with some fields changed; quicker than `dataclasses.replace`."""
        return Row(**vars(self) | changes)

    @property
    def selection(self) -> Selection:
        """What choosing this row selects."""
        return Selection(self.lines, self.origins)

    @property
    def tags(self) -> list[int]:
        """The rule of linked selection: by lineage where both have one, and otherwise by source line.

        It is put as numbers that a row shares with the selections that light it, so that the browser,
        which may have no Python to ask, needs no rule of its own.
        """
        lines = (self.lines or ()) + (self.callers or ())
        by_op = _tags(_ORIGIN, self.origins) or _tags(_LINE_WITHOUT_LINEAGE, lines)
        return by_op + _tags(_LINE, lines)

    def answers_to(self, selection: Selection) -> bool:
        return not set(self.tags).isdisjoint(selection.tags)


class Statement(NamedTuple):
    """What a comparison matches: some rows, and what they say apart from the names of values."""

    rows: range
    shape: Hashable
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()


@dataclass
class Pane:
    """The listing of one stage. Rows that a diff removes are among its rows, with the sign "-"."""

    language: Language
    rows: list[Row] = field(default_factory=list)
    filename: str | None = None
    """What it downloads as, if it can be downloaded."""
    meanings: dict[str, str] = field(default_factory=dict)
    has_diff: bool = False
    outcome: str | None = None
    error: str | None = None
    legend: tuple[str, str] | None = None
    """In a comparison, what "-" and "+" stand for."""
    sections: list[dict[str, Any]] | None = None
    focus: int | None = None
    top: int | None = None
    """The row at which it opens, where the first rows are the same for every kernel."""
    data: str | None = None
    """The bytes to download, in base64."""
    same: str = "No differences."
    """What a diff with no changed row says."""
    statements: list[Statement] | None = None
    """For a listing whose text does not tell them. A row that is in none is never marked in a comparison."""

    @property
    def current_rows(self) -> list[Row]:
        return [row for row in self.rows if row.sign != "-"]

    @property
    def text(self) -> str:
        return "".join(f"{row.text}\n" for row in self.current_rows)


@dataclass
class StageSummary:
    """One entry of the rail."""

    name: str
    kind: Language
    purpose: str
    status: Literal["done", "off", "failed", "skipped"] = "done"
    outcome: str = ""
    added: int = 0
    removed: int = 0
    changed: int = 0
    size: str | None = None
    seconds: float | None = None
    is_pass: bool = False
    is_lowering: bool = False
    """Whether it comes after the bytecode, in the back end's own IR."""
    switch: str | None = None
    """For a pass that can be switched off, its name in `disabled_passes`."""
    index: int | None = None
    """Which of the compilation's stages holds its IR."""


@dataclass
class Note:
    """An error, remark or cost, at its line of source."""

    level: Literal["error", "warning", "info"]
    stage: str
    message: str
    loc: Loc | None = None
    advice: str | None = None
    kind: str | None = None
    row: int | None = None
    origins: tuple[int, ...] | None = None

    @property
    def selection(self) -> Selection:
        return Selection(None if self.row is None else (self.row,), self.origins)


@dataclass
class Backend:
    """What NVIDIA's compiler made of a compilation."""

    resources: list[dict[str, str]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    seconds: float | None = None
    error: str | None = None
    revision: str | None = None
    """Differs from that of the view if assembling has changed the compilation."""


def to_json(value: Any) -> str:
    """Records as compact JSON, without their empty fields: see `web/records.d.ts`."""

    def fields(record: Any) -> dict[str, Any]:
        sent = {k: item for k, item in vars(record).items() if item is not None and k not in _KEPT_IN_PYTHON}
        if hasattr(record, "selection") and (picks := record.selection.tags):
            sent["picks"] = picks
        if isinstance(record, Row) and (tags := record.tags):
            sent["tags"] = tags
        if isinstance(record, TileLayout):
            sent |= {"title": record.title, "columns": record.columns}
        return sent

    return json.dumps(value, default=fields, separators=(",", ":"))
