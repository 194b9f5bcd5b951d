"""The builder of one kernel, with drafts for the control flow that is still open."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ..ir import Block, Builder, Loc, Op, OpSpec, Value, make_op
from ..ir.errors import TileRecursionError, TileSyntaxError, TileValueError
from . import limits
from .dependencies import Dependencies
from .reach import Reach


@dataclass
class Draft:
    """An `if`, a loop or a jump. What it carries is known only once every path through it has been walked."""

    spec: OpSpec
    loc: Loc | None
    operands: list[Any] = field(default_factory=list)
    results: Sequence[Value] = ()
    regions: Sequence[tuple[Sequence[Value], Region]] = ()
    prelude: Region = field(default_factory=list)
    """Ops that make its operands, added after the fact."""


Region = list[Op | Draft]


def finish(args: Sequence[Value], region: Region) -> Block:
    """The immutable block of a region whose drafts are complete."""
    ops: list[Any] = []
    for item in region:
        if isinstance(item, Draft):
            regions = [finish(*nested) for nested in item.regions]
            ops += item.prelude
            item = make_op(item.spec, item.results, *item.operands, regions=regions, loc=item.loc)
        ops.append(item)
    return Block(tuple(args), tuple(ops))


class Emitter(Builder):
    """The state of one compilation. Functions of the language take it as their first argument, `cx`."""

    ops: Region  # type: ignore[assignment]

    def __init__(self, call: Callable[..., Any]) -> None:
        super().__init__()
        self._call = call
        self.dependencies = Dependencies()
        self.reach = Reach(self.dependencies)
        self.sightings: dict[tuple[str, int, int], tuple[Any, str, Any]] = {}
        """For each place that names a variable: its node, its function, and the first value seen there."""
        self.depth = 0
        self.combining: str | None = None
        """The reduction or scan whose function is being walked."""
        self.deepest = 0
        """How deep branches and loops have nested so far."""
        self._nesting = 0
        self._expansions = 0

    def call(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        """Calls, or inlines, anything that a kernel may call."""
        return self._call(self, function, args, kwargs)

    @contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        if self._nesting > limits.NESTING:
            raise TileRecursionError(
                f"Run-time branches and loops nest more than {limits.NESTING} deep, where each `elif` is one "
                "level; look the value up in an array with ct.gather, or split the chain in halves"
            )
        outer, self.ops = self.ops, region
        self._nesting += 1
        self.deepest = max(self.deepest, self._nesting)
        try:
            yield region
        finally:
            self.ops = outer
            self._nesting -= 1

    def draft(self, spec: OpSpec) -> Draft:
        draft = Draft(spec, self.loc)
        self.ops.append(draft)
        return draft

    def expand(self) -> None:
        """Counts one inlined call or unrolled iteration."""
        self._expansions += 1
        if self._expansions > limits.EXPANSIONS:
            raise TileValueError(
                f"The kernel expands to more than {limits.EXPANSIONS:,} calls and unrolled iterations; "
                "use a run-time loop"
            )

    def forbid_while_combining(self, what: str) -> None:
        if self.combining:
            raise TileSyntaxError(f"The function given to {self.combining} cannot contain {what}")
