"""The monitor that makes all the checks, and keeps one finding per cause."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..interpreter import Batch, Context, Fault, Monitor, execute
from ..interpreter.access import Access
from ..interpreter.batch import element_of, first_true
from ..ir import Function, Op, Trait, ops
from ..ir.attributes import Bounded, DivBy, Predicate
from .duplicates import duplicate
from .findings import Finding, distinct, loc_of
from .overlaps import Overlaps
from .races import Races
from .taint import Taint
from .waivers import Waivers


class Checker(Monitor):
    def __init__(
        self,
        function: Function,
        values: Sequence[bool | int | float],
        context: Context,
        waivers: Waivers | None = None,
    ) -> None:
        self.function, self.values, self.context = function, values, context
        self.waivers = waivers or Waivers()
        self.taint = Taint(function, context)
        self.races = Races(function, values, context, self.waivers)
        self.overlaps = Overlaps(function, context)
        self.faults: dict[object, Finding] = {}
        self.duplicates: dict[Op, Finding] = {}
        self._spoiled: Op | None = None

    def run(self, blocks: Sequence[int] | None) -> list[Finding]:
        """Runs the blocks, and gives the findings."""
        self.context.monitor = self
        try:
            execute(self.function, self.values, self.context, blocks)
        except Fault as fault:
            finding = Finding.of(fault)
            if blocks is not None and len(blocks) < self.context.size and "waits" in fault.problem:
                finding = replace(finding, fix=f"{fault.fix} If it waits for other blocks, choose those too.")
            self.faults[fault] = finding
        return self.findings()

    def findings(self) -> list[Finding]:
        """One for each cause seen so far, in the order of their lines. Waived ones are among them."""
        wrapped = {loc_of(op) for op in self.taint.wrapped_at()}
        faults = [f for f in self.faults.values() if f.kind != "out-of-bounds" or f.loc not in wrapped]
        # An access that runs out of its own row lands in another block's.
        strays = wrapped | {finding.loc for finding in faults if finding.kind == "out-of-bounds"}
        races = [
            *self.overlaps.found,
            *self.duplicates.values(),
            *(race for region, race in self.races.found.values() if region not in self.overlaps.spoiled),
        ]
        races = [race for race in races if strays.isdisjoint((race.loc, *race.related))]
        found = distinct((*faults, *self.taint.findings(self.waivers), *races))
        return sorted(found, key=lambda finding: (finding.line, finding.loc.column))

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
        self.overlaps.accessing(op, batch, access)
        if op.spec.has(Trait.WRITES) and not op.spec.has(Trait.READS) and op not in self.duplicates:
            explained = any(op in cause.sinks for cause in self.taint.causes.values())
            if not explained and (finding := duplicate(op, batch, access, self.context)):
                self.duplicates[op] = finding

    def entering(self, op: Op, batch: Batch) -> None:
        self.taint.entering(op, batch)
        if op.spec.has(Trait.COUNTED):
            self._check_step(op, batch)

    def computed(self, op: Op, batch: Batch) -> None:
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

    def _check_step(self, op: Op, batch: Batch) -> None:
        """With a negative step Python counts down, but a kernel's loop is undefined."""
        lower, upper, step = bounds = [batch.values[value] for value in op.operands[:3]]
        if not op["unsigned"] and (backwards := (step < 0) & (lower > upper)).any():
            lane, _ = first_true(backwards)
            text = ", ".join(str(element_of(bound, lane)) for bound in bounds)
            problem = (
                f"This loop is range({text}), but a run-time step must be positive: it does not count down"
            )
            fix = "Count upwards, and compute the falling index from the counter; or use a while loop."
            self.context.fault("broken-assumption", op, batch, lane, problem, fix)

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
