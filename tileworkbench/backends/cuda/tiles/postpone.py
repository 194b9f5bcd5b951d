"""Keeps a loop from waiting for loads that only the code after it needs.

A thread stops at the first use of a load that has not arrived. If that use is before a loop, as when a row's
label is looked up first, the loop's own loads start that much later.
"""

from ....ir import Block, Function, Op, Trait, Value
from ....ir.edit import with_body
from ....passes import Context, Pass
from ..layouts.coalescing import is_plain_load


def _only_reads(op: Op) -> bool:
    inner = (each for region in op.regions for each in region.walk())
    return all(
        is_plain_load(x) or not x.spec.has(Trait.READS | Trait.WRITES | Trait.EFFECT) for x in (op, *inner)
    )


def _uses(op: Op) -> set[Value]:
    return {*op.operands, *(x for region in op.regions for each in region.walk() for x in each.operands)}


def postpone(function: Function, context: Context) -> Function:
    body = function.body.ops
    first = next((k for k, op in enumerate(body) if op.spec.has(Trait.LOOP)), 0)
    before, loop = body[:first], body[first]
    if not before or not all(map(_only_reads, (*before, loop))):
        return function
    needed, kept = _uses(loop), set()
    for op in reversed(before):
        if op.regions or not needed.isdisjoint(op.results):
            kept.add(op)
            needed |= _uses(op)
    loaded: set[Value] = set()
    late = []
    for op in before:
        if waits := op not in kept and not loaded.isdisjoint(op.operands):
            late.append(op)
        if waits or is_plain_load(op):
            loaded.update(op.results)
    if not late:
        return function
    context.applied(late[0], "This waits for a load, so it comes after the loop, which does not need it")
    early = [op for op in before if op not in late]
    return with_body(function, Block(function.params, (*early, loop, *late, *body[first + 1 :])))


PASS = Pass("postpone", "Moves what waits for a load past a loop that does not need it.", postpone)
