"""The monitor that makes all the checks, and keeps one finding per cause."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..interpreter import Batch, Context, Fault, Monitor, execute
from ..interpreter.access import Access
from ..interpreter.batch import element_of, first_true
from ..interpreter.memory import Region
from ..ir import Function, Op, Trait, ops, types
from ..ir.attributes import Bounded, DivBy, Predicate
from ..ir.numerics import from_bits, unsigned
from .findings import Finding, loc_of
from .races import Races
from .taint import Taint

_MEMORY = Trait.READS | Trait.WRITES


class Checker(Monitor):
    def __init__(self, function: Function, values: Sequence[bool | int | float], context: Context) -> None:
        self.function, self.values, self.context = function, values, context
        self.taint = Taint(function, context)
        self.races = Races(function, values, context)
        self.faults: dict[object, Finding] = {}
        self.float_inputs: dict[Region, types.Scalar] = {}
        self._spoiled: Op | None = None

    def run(self, blocks: Sequence[int] | None) -> list[Finding]:
        """Runs the blocks, and gives the findings in the order of their lines."""
        self.context.monitor = self
        try:
            execute(self.function, self.values, self.context, blocks)
        except Fault as fault:
            finding = Finding.of(fault)
            if blocks is not None and len(blocks) < self.context.size and "waits" in fault.problem:
                finding = replace(finding, fix=f"{fault.fix} If it waits for other blocks, choose those too.")
            self.faults[fault] = finding
        suspect = any(cause.from_infinity and cause.finding for cause in self.taint.causes.values())
        tainted = self.taint.findings(inputs_are_finite=not suspect or self._inputs_are_finite())
        # An access that runs out of its own row lands in another block's.
        strays = {finding.loc for finding in self.faults.values() if finding.kind == "out-of-bounds"}
        races = [race for race in self.races.findings() if strays.isdisjoint((race.loc, *race.related))]
        distinct: dict[object, Finding] = {}
        for finding in (*self.faults.values(), *tainted, *races):
            distinct.setdefault((finding.kind, *finding.loc[:5]), finding)
        return sorted(distinct.values(), key=lambda finding: (finding.line, finding.loc.column))

    def _inputs_are_finite(self) -> bool:
        return not any(
            np.isinf(from_bits(unsigned(layout.array), element)).any()
            for region, element in self.float_inputs.items()
            for layout in region.layouts.values()
            if layout.array.itemsize * 8 == element.bits
        )

    def fault(self, fault: Fault, batch: Batch) -> None:
        if fault.op.spec in (ops.extract, ops.insert):
            self._spoiled = fault.op
        if self.taint.explains(fault.op, batch):
            return
        # One wrong index that is used on several lines is one cause.
        computed = fault.culprit and self.function.definitions.get(fault.culprit)
        shared = computed and computed.spec is not ops.constant
        first = self.faults.setdefault(fault.culprit if shared else fault.op, Finding.of(fault))
        if (loc := loc_of(fault.op)).line not in first.lines:
            self.faults[fault.culprit] = replace(first, related=(*first.related, loc))

    def accessing(self, op: Op, batch: Batch, access: Access) -> None:
        self.taint.accessing(op, batch, access)
        self.races.accessing(op, batch, access)
        if access.element.is_float and not op.spec.has(Trait.WRITES):
            self.float_inputs.update((part.region, access.element) for part in access.parts)

    def entering(self, op: Op, batch: Batch) -> None:
        if batch.shadows and op.spec is not ops.loop:
            what = "the branch" if op.spec is ops.if_ else "the loop's range"
            for value in op.operands[:3]:
                self.taint.use(op, batch, batch.shadows.get(value), what)

    def computed(self, op: Op, batch: Batch) -> None:
        if op.spec is ops.assert_:
            self.taint.use(op, batch, batch.shadows.get(op["condition"]), "the assertion")
        elif not op.spec.has(_MEMORY | Trait.EFFECT):
            self.taint.computed(op, batch)
        if op.spec is ops.assume:
            self._check_promise(op, batch, op["predicate"])
        elif op.spec is ops.known and op["lower"] is None and not op["memory"]:  # not the signature's
            self._check_promise(op, batch, DivBy(op["divisor"]))
        elif op.spec is ops.promise_inside:
            self._check_index(op, batch)
        elif op is self._spoiled:
            self.taint.spoil(op, batch)
            self._spoiled = None

    def _check_index(self, op: Op, batch: Batch) -> None:
        """An index can leave its row and still land in the array, where a check of the address passes."""
        index, size = batch.values[op["index"]], batch.values[op["size"]]
        outside = (index < 0) | (index >= size)
        if op["mask"]:
            outside = outside & batch.values[op["mask"]]
        if outside.any():
            lane, element = first_true(outside)
            problem = (
                f"The unchecked index {element_of(index, lane, element)} is out of bounds for axis "
                f"{op['axis']}, whose size is {element_of(size, lane, element)}"
            )
            fix = "Mask the indices that fall outside, or leave check_bounds on."
            self.context.fault("out-of-bounds", op, batch, lane, problem, fix, element)

    def _check_promise(self, op: Op, batch: Batch, predicate: Predicate) -> None:
        x = batch.values[op.result]
        if isinstance(predicate, DivBy) and predicate.every is None:
            broken, promise = x.astype(np.int64) % predicate.divisor != 0, f"divisible by {predicate.divisor}"
        elif isinstance(predicate, Bounded):
            lower = -np.inf if predicate.lower is None else predicate.lower
            upper = np.inf if predicate.upper is None else predicate.upper
            broken, promise = (x < lower) | (x > upper), f"from {lower} to {upper}"
        else:
            return
        if broken.any():
            lane, element = first_true(broken)
            problem = f"This promises that a value is {promise}, but it is {element_of(x, lane, element)}"
            fix = "Promise only what holds for every launch and block: the compiler builds on it unchecked."
            self.context.fault("broken-assumption", op, batch, lane, problem, fix, element)
