"""Follows suspect elements from the op that made them to a place where they matter.

Each cause has a bit, and a value's shadow holds for each element the causes that it depends on. An
element that `where` replaces or a store clips never matters, and so is no finding.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..interpreter import Batch, Context
from ..interpreter.access import Access, verb
from ..interpreter.batch import first_true
from ..ir import Function, Op, Trait, Value, ops, types
from ..ir.numerics import Array
from . import flow, origins
from .findings import Finding, loc_of
from .origins import NON_FINITE, Origin

_FAULTED = np.uint8(1)
"""The bit of elements that an op with a finding of its own failed to produce."""
_SATURATING = {ops.maxf, ops.minf, ops.exp, ops.exp2, ops.tanh}
"""Ops whose finite result for an infinite operand is the right one."""


@dataclass
class Cause:
    op: Op
    kind: str
    bit: np.unsignedinteger
    sightings: list[tuple[Array, Origin]] = field(default_factory=list)
    """The blocks and origin of the first time it was made, and of the latest."""
    finding: Finding | None = None
    sinks: set[Op] = field(default_factory=set)
    from_infinity: bool = False


class Taint:
    def __init__(self, function: Function, context: Context) -> None:
        self.context = context
        self.order = {op: position for position, op in enumerate(function.ops)}
        self.makers = {op for op in function.ops if origins.can_make(op)}
        self.causes: dict[tuple[object, ...], Cause] = {}
        self.non_finite_bits = 0

    def computed(self, op: Op, batch: Batch) -> None:
        """Sets the shadows of the results of a pure op, reduce or scan."""
        shadows = batch.shadows
        marks = [shadows.get(value) for value in op.operands] if shadows else []
        marked = any(mark is not None for mark in marks)
        shadow = None
        if marked or op in self.makers:
            operands = [batch.values[value] for value in op.operands]
            shadow = self._carried(op, batch, operands, marks) if marked else None
            if op in self.makers:
                for origin in origins.made(op, operands, [batch.values[value] for value in op.results]):
                    shadow = self._add(op, batch, origin, shadow)
        if shadows or shadow is not None:
            for result in op.results:
                _set(batch, result, shadow)

    def _carried(self, op: Op, batch: Batch, operands: list[Array], marks: flow.Marks) -> Array:
        shadow = flow.carry(op, operands, marks)
        inner = op.regions[0].ops[0] if op.regions and len(op.regions[0].ops) == 2 else op
        if self.non_finite_bits and inner.spec in _SATURATING:
            spared = [
                None if mark is None else np.where(np.isinf(x), mark & self._other_bits(mark), mark)
                for x, mark in zip(operands, marks)
            ]
            return np.where(np.isfinite(batch.values[op.result]), flow.carry(op, operands, spared), shadow)
        return shadow

    def undefined(self, shadow: Array) -> Array:
        """Which elements have no defined value; an infinity or a NaN is defined."""
        return shadow & self._other_bits(shadow) != 0

    def _other_bits(self, shadow: Array) -> int:
        return ~self.non_finite_bits & np.iinfo(shadow.dtype).max

    def _add(self, op: Op, batch: Batch, origin: Origin, shadow: Array | None) -> Array | None:
        """The shadow with a new cause on those of the origin's elements that have no earlier one."""
        mask = origin.mask if shadow is None else origin.mask & (shadow == 0)
        if not mask.any():
            return shadow
        # One line that runs many times, unrolled or in a helper, is one cause.
        key = (origin.describe.__qualname__, origin.from_infinity, *loc_of(op)[:5])
        if key not in self.causes:
            position = min(len(self.causes) + 1, 63)
            bit = np.min_scalar_type(1 << position).type(1 << position)
            self.causes[key] = Cause(op, origin.kind, bit, from_infinity=origin.from_infinity)
            self.non_finite_bits |= int(bit) * (origin.kind == NON_FINITE)
        cause = self.causes[key]
        cause.sightings[1:] = [(batch.blocks, origin._replace(mask=mask))]
        return flow.union([shadow, mask * cause.bit])

    def accessing(self, op: Op, batch: Batch, access: Access) -> None:
        """Checks what a memory op uses, and sets the shadow of what it loads."""
        shadows, name = batch.shadows, verb(op)
        # Which elements are in bounds may itself be suspect. That makes a load's result suspect, no more.
        selection = shadows.get(op.get("mask"))
        if shadows:
            for axis, value in enumerate(op.get("index", ())):
                if value.type.shape and value in shadows:
                    along = [n if other == axis else 1 for other, n in enumerate(access.shape[1:])]
                    selection = shadows[value].reshape(-1, *along)
                    selection = np.broadcast_to(selection, (len(selection), *access.shape[1:]))
                else:
                    self.use(op, batch, shadows.get(value), f"the index of the {name}")
            self.use(op, batch, shadows.get(op.get("view")), f"the array of the {name}")
            used = flow.union([shadows.get(op.get(field)) for field in ("value", "expected")])
            if used is not None:
                self.use(op, batch, used if access.whole else used * access.touched(), f"the {name}")
            if (pointers := shadows.get(op.get("pointers"))) is not None:
                followed = access.touched() if selection is None else access.touched() & (selection == 0)
                self.use(op, batch, pointers * followed, f"the address of the {name}")
            if name != "load":
                self.use(op, batch, selection, f"the address of the {name}")
        if len(op.results) == 2:
            _set(batch, op.result, self._loaded(op, batch, access, selection))

    def _loaded(self, op: Op, batch: Batch, access: Access, shadow: Array | None) -> Array | None:
        if access.failed is not None:
            failed = np.broadcast_to(
                access.failed.reshape(-1, *[1] * len(access.box)), (access.count, *access.box)
            )
            shadow = flow.union([shadow, failed.reshape(access.shape) * _FAULTED])
        if op.spec.has(Trait.WRITES):
            return shadow
        if op.spec is ops.load_ptr_tko and op["padding"] in batch.shadows:
            shadow = flow.union([shadow, batch.shadows[op["padding"]] * ~access.touched()])
        origin = origins.padding(op, access)
        return self._add(op, batch, origin, shadow) if origin else shadow

    def spoil(self, op: Op, batch: Batch) -> None:
        """Marks all of a result that its op failed to produce."""
        batch.shadows[op.result] = np.broadcast_to(_FAULTED, (1, *op.result.type.shape))

    def explains(self, op: Op, batch: Batch) -> bool:
        """Whether an earlier cause reaches what steers an op that has faulted. It then takes the blame."""
        steering = [value for value in op.operands if value is not op.get("value")]
        if op.spec in (ops.extract, ops.insert):
            steering = list(op["indices"])
        shadows = [batch.shadows[value] for value in steering if value in batch.shadows]
        for shadow in shadows:
            self.use(op, batch, shadow, f"the {verb(op) if op.get('order') else op.spec.name}")
        return any(self.undefined(shadow).any() for shadow in shadows)

    def use(self, op: Op, batch: Batch, shadow: Array | None, what: str) -> None:
        """Turns the causes in a shadow into findings, because `op` acts on those elements."""
        present = 0 if shadow is None else int(np.bitwise_or.reduce(shadow, None))
        for cause in self.causes.values() if present else ():
            if present & int(cause.bit):
                assert shadow is not None
                cause.sinks.add(op)
                if cause.finding is None:
                    reached = shadow & cause.bit != 0
                    lane, _ = first_true(reached)
                    cause.finding = self._finding(cause, batch.blocks[lane], reached[lane], op, what)

    def _finding(self, cause: Cause, block: Array, reached: Array, sink: Op, what: str) -> Finding:
        """Describes the cause in the block and elements where it matters, if that is on record."""
        blocks, origin = cause.sightings[0]
        lane, element = first_true(origin.mask)
        for their_blocks, theirs in reversed(cause.sightings):
            own = theirs.mask & (their_blocks == block).reshape(-1, *[1] * (theirs.mask.ndim - 1))
            if own.shape[1:] == reached.shape and (own & reached).any():
                own &= reached
            if own.any():
                blocks, origin, (lane, element) = their_blocks, theirs, first_true(own)
        problem, fix = origin.describe(lane, element)
        problem += f"; that reaches {what} on line {loc_of(sink).line}"
        position = self.context.position(blocks[lane])
        return Finding(cause.kind, loc_of(cause.op), problem, fix, position, element, (loc_of(sink),))

    def findings(self, inputs_are_finite: bool) -> Iterator[Finding]:
        """Of the ops whose infinities reach one place, only the first is blamed."""
        explained: set[Op] = set()
        for cause in sorted(
            self.causes.values(), key=lambda cause: (cause.from_infinity, self.order[cause.op])
        ):
            if cause.finding is None or cause.from_infinity and not inputs_are_finite:
                continue
            if cause.kind != NON_FINITE or not cause.sinks <= explained:
                yield cause.finding
            if cause.kind == NON_FINITE:
                explained |= cause.sinks


def _set(batch: Batch, value: Value, shadow: Array | None) -> None:
    if shadow is None or isinstance(value.type, types.TokenType) or not shadow.any():
        batch.shadows.pop(value, None)
    else:
        batch.shadows[value] = shadow
