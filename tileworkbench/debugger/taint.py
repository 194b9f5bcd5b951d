"""Follows suspect elements from the op that made them to a place where they matter.

Each cause has a bit, and a value's shadow holds for each element the causes that it depends on. An
element that `where` replaces or a store clips never matters, and so is no finding. Nor do these:

- an infinity that a maximum, a comparison or the like turns into the right finite value;
- an exponential's infinity once it has divided a modest number, as in a sigmoid: zero is the answer;
- the logarithm of zero for as long as it is -inf, which is exact;
- a wrapped integer anywhere but in an address or a loop's range.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..interpreter import Batch, Context, Fault, Monitor
from ..interpreter.access import Access, verb
from ..interpreter.batch import first_true
from ..ir import Function, Op, Trait, Value, ops, types
from ..ir.numerics import Array
from ..ir.rounding import FORMATS
from . import flow, origins, wrapping
from .findings import Finding, loc_of
from .origins import NON_FINITE, Nature, Origin
from .waivers import Waivers

_FAULTED = np.uint8(1)
"""The bit of elements that an op with a finding of its own failed to produce."""
_EFFECTS = Trait.READS | Trait.WRITES | Trait.EFFECT
_SATURATING = {ops.maxf, ops.minf, ops.exp, ops.exp2, ops.tanh, ops.cmpf}
"""Ops whose finite result for an infinite operand is the right one."""
_MODEST = 1 / 16
"""A number over an overflow counts as zero if it is below this share of the type's largest value."""


@dataclass
class Cause:
    op: Op
    kind: str
    bit: np.unsignedinteger
    sightings: list[tuple[Array, Origin]] = field(default_factory=list)
    """The blocks and origin of the first time it was made, and of the latest."""
    finding: Finding | None = None
    sinks: set[Op] = field(default_factory=set)
    nature: Nature = "plain"


class Taint(Monitor):
    """By itself it follows suspect elements and passes over faults."""

    def __init__(self, function: Function, context: Context, *, padding_only: bool = False) -> None:
        self.context = context
        self.order = {op: position for position, op in enumerate(function.ops)}
        self.makers = set() if padding_only else {op for op in function.ops if origins.can_make(op)}
        self.offsets = set() if padding_only else wrapping.offset_arithmetic(function)
        self.causes: dict[tuple[object, ...], Cause] = {}
        self.bits: dict[str, int] = defaultdict(int)
        """The bits of the causes of each kind, and of each nature."""

    def fault(self, fault: Fault, batch: Batch) -> None:
        self.explains(fault.op, batch)

    def entering(self, op: Op, batch: Batch) -> None:
        if op.spec is ops.if_:
            self.use(op, batch, batch.shadows.get(op["condition"]), "the branch")
        elif op.spec is not ops.loop:
            for value in op.operands[:3]:
                self.steer(op, batch, batch.shadows.get(value), "the loop's range")

    def computed(self, op: Op, batch: Batch) -> None:
        if op.spec is ops.assert_:
            self.use(op, batch, batch.shadows.get(op["condition"]), "the assertion")
        elif not op.spec.has(_EFFECTS):
            self._shade(op, batch)

    def _shade(self, op: Op, batch: Batch) -> None:
        """Sets the shadows of the results of a pure op, reduce or scan."""
        shadows = batch.shadows
        marks = [shadows.get(value) for value in op.operands] if shadows else []
        marked = any(mark is not None for mark in marks)
        shadow = None
        if marked or op in self.makers or op in self.offsets:
            operands = [batch.values[value] for value in op.operands]
            shadow = self._carried(op, batch, operands, marks) if marked else None
            for origin in self._made(op, operands, [batch.values[value] for value in op.results]):
                shadow = self._add(op, batch, origin, shadow)
        if shadows or shadow is not None:
            for result in op.results:
                _set(batch, result, shadow)

    def _made(self, op: Op, operands: list[Array], results: list[Array]) -> Iterator[Origin]:
        if op in self.makers:
            yield from origins.made(op, operands, results)
        if op in self.offsets:
            yield from wrapping.wrapped(op, operands, results[0])

    def _carried(self, op: Op, batch: Batch, operands: list[Array], marks: flow.Marks) -> Array:
        shadow = flow.carry(op, operands, marks)
        inner = op.regions[0].ops[0] if op.regions and len(op.regions[0].ops) == 2 else op
        if self.bits[NON_FINITE] and inner.spec in _SATURATING:
            spared = [
                None if mark is None else _without(mark, self.bits[NON_FINITE], np.isinf(x))
                for x, mark in zip(operands, marks)
            ]
            return np.where(np.isfinite(batch.values[op.result]), flow.carry(op, operands, spared), shadow)
        if self.bits["exponential"] and op.spec is ops.divf and marks[1] is not None:
            (dividend, divisor), mark = operands, marks[1]
            for cause in self.causes.values():
                if cause.nature == "exponential":
                    modest = np.abs(dividend) < np.float64(_MODEST * _largest(cause.op))
                    mark = _without(mark, int(cause.bit), np.isinf(divisor) & modest)
            return flow.carry(op, operands, [marks[0], mark])
        return shadow

    def undefined(self, shadow: Array) -> Array:
        """Which elements have no defined value. An infinity, a NaN and a wrapped integer are defined."""
        return _without(shadow, self.bits[NON_FINITE] | self.bits["wrapped"]) != 0

    def _add(self, op: Op, batch: Batch, origin: Origin, shadow: Array | None) -> Array | None:
        """The shadow with a new cause on those of the origin's elements that have no earlier one."""
        if not origin.mask.any():
            return shadow
        if shadow is None:
            mask = origin.mask
        else:
            ignored = 0 if origin.nature == "wrapped" else self.bits["wrapped"]
            mask = origin.mask & (_without(shadow, ignored) == 0)
        if not mask.any():
            return shadow
        # One line that runs many times, unrolled or in a helper, is one cause.
        key = (origin.describe.__qualname__, origin.nature, *loc_of(op)[:5])
        if key not in self.causes:
            position = min(len(self.causes) + 1, 63)
            bit = np.min_scalar_type(1 << position).type(1 << position)
            self.causes[key] = Cause(op, origin.kind, bit, nature=origin.nature)
            for group in origin.kind, origin.nature:
                self.bits[group] |= int(bit)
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
                    self.steer(op, batch, self._wrapped(selection), f"the index of the {name}")
                else:
                    self.steer(op, batch, shadows.get(value), f"the index of the {name}")
            self.steer(op, batch, shadows.get(op.get("view")), f"the array of the {name}")
            used = flow.union([self._stored(batch, op.get(field)) for field in ("value", "expected")])
            if used is not None:
                self.use(op, batch, used if access.whole else used * access.touched(), f"the {name}")
            if (pointers := shadows.get(op.get("pointers"))) is not None:
                followed = pointers * access.touched()
                if selection is not None:
                    # A wrapped offset matters even where the check of its bounds then turns it away.
                    followed = followed * (selection == 0) | self._wrapped(pointers & selection)
                if access.failed is not None:
                    followed = followed | self._wrapped(pointers) * access.failed.reshape(access.shape)
                self.steer(op, batch, followed, f"the address of the {name}")
            if name != "load":
                self.use(op, batch, selection, f"the address of the {name}")
        if len(op.results) == 2:
            _set(batch, op.result, self._loaded(op, batch, access, selection))

    def _wrapped(self, shadow: Array) -> Array:
        return _without(shadow, ~self.bits["wrapped"])

    def _stored(self, batch: Batch, value: Value | None) -> Array | None:
        """The causes that matter in a value which goes to memory."""
        if value not in batch.shadows:
            return None
        shadow = batch.shadows[value]
        if bits := self.bits["log of zero"]:
            return _without(shadow, bits, batch.values[value] == -np.inf)
        return shadow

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

    def wrapped_at(self) -> set[Op]:
        """The ops that a wrapped offset has reached."""
        return {op for cause in self.causes.values() if cause.nature == "wrapped" for op in cause.sinks}

    def use(self, op: Op, batch: Batch, shadow: Array | None, what: str) -> None:
        """Turns the causes in a shadow into findings, because `op` acts on the values of those elements."""
        if shadow is not None:
            self.steer(op, batch, _without(shadow, self.bits["wrapped"]), what)

    def steer(self, op: Op, batch: Batch, shadow: Array | None, what: str) -> None:
        """Turns the causes in a shadow into findings, because those elements say where `op` goes."""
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

    def findings(self, waived: Waivers) -> Iterator[Finding]:
        """Of the ops whose infinities reach one place, only the first is blamed."""
        explained: set[Op] = set()
        for cause in sorted(
            self.causes.values(), key=lambda cause: (cause.nature == "from infinities", self.order[cause.op])
        ):
            if cause.finding is None:
                continue
            if cause.kind != NON_FINITE or not cause.sinks <= explained:
                yield cause.finding
            if cause.kind == NON_FINITE and cause.finding not in waived:
                explained |= cause.sinks


def _without(shadow: Array, bits: int, where: Array | None = None) -> Array:
    """The shadow with these causes cleared, everywhere or on some elements."""
    if not bits:
        return shadow
    cleared = shadow & (~bits & np.iinfo(shadow.dtype).max)
    return cleared if where is None else np.where(where, cleared, shadow)


def _largest(op: Op) -> float:
    type = op.result.type.element
    return FORMATS[type].largest if type in FORMATS else float(np.finfo(np.float64).max)


def _set(batch: Batch, value: Value, shadow: Array | None) -> None:
    if shadow is None or isinstance(value.type, types.TokenType) or not shadow.any():
        batch.shadows.pop(value, None)
    else:
        batch.shadows[value] = shadow
