"""The plain values that the explorer shows. They travel to the browser as JSON."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from ..ir import Loc


@dataclass(frozen=True)
class Selection:
    """Something chosen: rows of the source listing and, for an op, the first ops it descends from."""

    lines: tuple[int, ...] | None = None
    origins: tuple[int, ...] | None = None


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
    """Rows of the source listing that hold the calls leading to it, innermost first."""
    title: str | None = None
    depth: int | None = None
    fields: list[tuple[str, str, str]] | None = None
    """In the hex view, each field's bytes, name and decoded value."""

    def but(self, **changes: Any) -> Row:
        """A copy with some fields changed; quicker than `dataclasses.replace`."""
        return Row(**vars(self) | changes)

    @property
    def selection(self) -> Selection:
        """What choosing this row selects."""
        return Selection(self.lines, self.origins)

    def answers_to(self, selection: Selection) -> bool:
        """Whether it is a relative: by lineage where both have one, and otherwise by source line."""
        if self.origins and selection.origins:
            return not set(self.origins).isdisjoint(selection.origins)
        return not {*(self.lines or ()), *(self.callers or ())}.isdisjoint(selection.lines or ())


@dataclass
class Pane:
    """The listing of one stage. Rows that a diff removes are among its rows, with the sign "-"."""

    language: Literal["ir", "bytecode", "ptx", "sass"]
    rows: list[Row] = field(default_factory=list)
    filename: str | None = None
    meanings: dict[str, str] = field(default_factory=dict)
    has_diff: bool = False
    outcome: str | None = None
    error: str | None = None
    legend: tuple[str, str] | None = None
    """In a comparison, what "-" and "+" stand for."""
    sections: list[dict[str, Any]] | None = None
    focus: int | None = None
    data: str | None = None
    """The bytes to download, in base64."""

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
    kind: Literal["ir", "bytecode", "ptx", "sass"]
    purpose: str
    status: Literal["done", "off", "failed", "skipped"] = "done"
    outcome: str = ""
    added: int = 0
    removed: int = 0
    changed: int = 0
    size: str | None = None
    seconds: float | None = None
    is_pass: bool = False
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


@dataclass
class Backend:
    """What `tileiras` made of a compilation."""

    resources: list[dict[str, str]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    seconds: float | None = None
    error: str | None = None
    revision: str | None = None
    """Differs from that of the view if assembling has changed the compilation."""


def to_json(value: Any) -> str:
    """Records as compact JSON, without their empty fields. A note's row stands in for its `loc`."""

    def fields(record: Any) -> dict[str, Any]:
        return {name: item for name, item in vars(record).items() if item is not None and name != "loc"}

    return json.dumps(value, default=fields, separators=(",", ":"))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
