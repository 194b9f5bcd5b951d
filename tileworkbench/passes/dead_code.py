"""Removes ops, loop-carried values and branch results that nothing observable depends on."""

from collections.abc import Sequence

from ..analysis.flow import carried_args, merges
from ..ir import Block, Function, Op, Trait, Value, ops
from ..ir.edit import exits, with_body, with_ops, with_regions
from .base import Context, Pass, count

_EFFECTS = Trait.WRITES | Trait.EFFECT


def _observable(op: Op) -> bool:
    """Besides effects, so are the order of an atomic load and whether a `loop` ends."""
    ordered = op.attrs.get("order", "weak") != "weak"
    return ordered or op.spec.has(_EFFECTS) or op.spec in (ops.return_, ops.loop)


def _live(function: Function) -> set[Op | Value]:
    """The ops that must run and the values that must be computed."""
    sources, definitions = merges(function), function.definitions
    parents: dict[Op, Op] = {}
    slots: dict[Value, Value] = {}
    pending: list[Op | Value] = []
    for op in function.ops:
        if _observable(op):
            pending.append(op)
        for region in op.regions:
            parents.update(dict.fromkeys(region.ops, op))
            if op.spec.has(Trait.COUNTED):
                # A counted loop has one slot for an argument and its result.
                slots.update(zip(op.results, carried_args(op)))
                slots.update(zip(carried_args(op), op.results))

    live: set[Op | Value] = set()
    while pending:
        item = pending.pop()
        if item in live:
            continue
        live.add(item)
        if isinstance(item, Value):
            if item in definitions:
                pending.append(definitions[item])
            if item in sources:
                pending += sources[item]
                pending.append(slots.get(item, item))
            continue
        if item in parents:
            pending.append(parents[item])
        if not item.regions:
            if item.spec is not ops.continue_ and item.spec is not ops.break_:
                pending += item.operands
        elif item.spec.has(Trait.LOOP):
            pending += exits(item.regions[0])
            pending += () if item.spec is ops.loop else item.operands[:3]
        else:
            pending += item.operands
            pending += () if item.spec is ops.if_ else item.regions[0].terminator.operands
    return live


class _Sweep:
    def __init__(self, live: set[Op | Value], context: Context) -> None:
        self.live = live
        self.context = context
        self.removed = 0

    def keep(self, values: Sequence[Value], targets: Sequence[Value]) -> tuple[Value, ...]:
        """Those of `values` that flow into a live target."""
        return tuple(value for value, target in zip(values, targets) if target in self.live)

    def block(self, block: Block, branch: Op | None, loop: Op | None) -> Block:
        kept = []
        for op in block.ops[:-1]:
            if op in self.live:
                kept.append(self.structured(op, loop) if op.regions else op)
                continue
            self.removed += 1
            if op.regions or op.spec.has(Trait.READS):
                self.context.applied(op, f"Removed this {op.spec.name}: nothing uses its result")
        end = block.terminator
        if end.spec is ops.yield_:
            values = self.keep(end.operands, branch.results) if branch else end.operands
        elif loop and end.spec is not ops.return_:
            values = self.keep(
                end.operands, carried_args(loop) if end.spec is ops.continue_ else loop.results
            )
        else:
            values = end.operands
        kept.append(end if values == end.operands else end.replace(values=values, rule="drop-unused-value"))
        return with_ops(block, kept)

    def structured(self, op: Op, loop: Op | None) -> Op:
        fields = {}
        if op.spec is ops.if_:
            regions = [self.block(region, op, loop) for region in op.regions]
        elif op.spec.has(Trait.LOOP):
            body, carried = self.block(op.regions[0], None, op), carried_args(op)
            counter = body.args[: len(body.args) - len(carried)]
            regions = [with_ops(body, body.ops, counter + self.keep(carried, carried))]
            if regions[0] is not body:
                fields["values"] = self.keep(op["values"], carried)
        else:
            return with_regions(op, [self.block(op.regions[0], None, None)])
        results = self.keep(op.results, op.results)
        if results == op.results and not fields:
            return with_regions(op, regions)
        slim = op.replace(results=results, regions=regions, rule="drop-unused-value", **fields)
        dropped = max(len(op.results) - len(results), len(op.operands) - len(slim.operands))
        self.context.applied(slim, f"Dropped {count(dropped, 'unused value')} from this {op.spec.name}")
        return slim


def remove_dead_code(function: Function, context: Context) -> Function:
    sweep = _Sweep(_live(function), context)
    body = sweep.block(function.body, None, None)
    if sweep.removed:
        context.applied(None, f"Removed {count(sweep.removed, 'op')} that nothing observable depends on")
    return with_body(function, body)


PASS = Pass(
    "dead-code", "Removes whatever no store, atomic, print or assertion depends on.", remove_dead_code
)
