"""IR as rows that are linked to the source and to the other stages."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

from ..ir import Function, Op, Trait
from ..ir.printer import Line, Names, print_lines
from . import diff
from .heat import Heat
from .lineage import Lineage
from .records import Pane, Row
from .source import Sources

_PARAMETERS_SHOWN = 3


class Listings:
    """The IR panes of some successive functions. A value has the same label in all of them."""

    def __init__(self, functions: list[Function], sources: Sources, heat: Heat | None = None) -> None:
        self.heat = heat
        self.functions = functions
        self.sources = sources
        self._printed: dict[int, tuple[list[Line], list[Row]]] = {}
        self._links: dict[tuple[Op, tuple[int, ...]], tuple[Any, ...]] = {}

    @cached_property
    def lineage(self) -> Lineage:
        return Lineage(self.functions)

    @cached_property
    def names(self) -> Names:
        names = Names()
        for function in dict.fromkeys(self.functions):
            names.assign(function)
        return names

    def link(self, row: Row, op: Op, stage: int) -> None:
        """Ties a row to an op of some stage, and through it to its relatives."""
        origins = self.lineage.steps[stage].origins[op]
        if (op, origins) not in self._links:
            locs = [op.loc, *(self.lineage.roots[origin].loc for origin in origins)]
            types = ", ".join([str(result.type) for result in op.results]) or None
            places = self.sources.rows_of(locs), self.sources.callers_of(locs), self.sources.describe(locs)
            self._links[op, origins] = *places, types
        row.op, row.origins = op.spec.name, origins
        row.lines, row.callers, row.where, row.type = self._links[op, origins]

    def warm(self, rows: list[Row], ops: list[Op | None], stage: int, heading: int = 0) -> None:
        """Puts the time of each op of some stage on its first row, and the rest on the kernel's heading."""
        shares = self.heat.by_op(self.lineage.steps[stage].origins) if self.heat else {}
        for row, op in zip(rows[heading:], ops[heading:]):
            if op in shares:
                row.heat, row.why = shares.pop(op)

    def pane(self, stage: int, *, changes: bool = True) -> Pane:
        """A stage's IR, by default merged with that of the stage before."""
        lines, rows = self._print(stage)
        used = self.functions[stage].ops
        if stage and changes and self.functions[stage] is not self.functions[stage - 1]:
            step = self.lineage.steps[stage]
            old_lines, old_rows = self._print(stage - 1)
            pairs = diff.common_order(_keys(old_lines, {}), _keys(lines, step.revised))
            rows = diff.merge(old_rows, rows, pairs)
            used += tuple(step.removed)
        meanings = {spec.name: spec.doc for spec in {op.spec for op in used}}
        return Pane("ir", rows, meanings=dict(sorted(meanings.items())), has_diff=stage > 0 and changes)

    def _print(self, stage: int) -> tuple[list[Line], list[Row]]:
        while stage and self.functions[stage] is self.functions[stage - 1]:
            stage -= 1
        if stage not in self._printed:
            lines = print_lines(self.functions[stage], self.names)
            rows = [Row(line.text, str(number)) for number, line in enumerate(lines, 1)]
            for row, (_, op) in zip(rows, lines):
                if op:
                    self.link(row, op, stage)
                    row.rule = op.rule
                    row.assumption = op.spec.has(Trait.ASSUMES) or None
            self.warm(rows, [op for _, op in lines], stage)
            self._describe_heading(rows[0], self.functions[stage])
            self._printed[stage] = lines, rows
        return self._printed[stage]

    def _describe_heading(self, row: Row, function: Function) -> None:
        row.lines = self.sources.rows_of([function.loc])
        if len(function.params) > _PARAMETERS_SHOWN:
            listed = ", ".join(f"{self.names[value]}: {value.type}" for value in function.params)
            row.brief = row.text.replace(listed, f"… {len(function.params)} parameters")


def _keys(lines: list[Line], earlier: Mapping[Op, Op]) -> list[Hashable]:
    """Two lines are the same if they read the same and belong to one op. A brace belongs to its opener."""
    keys: list[Hashable] = []
    openers: dict[int, Op | None] = {}
    for text, op in lines:
        indent = len(text) - len(text.lstrip())
        if op:
            openers[indent] = earlier.get(op, op)
        keys.append((openers.get(indent), text))
    return keys
