"""Small edits of blocks and functions that return their input itself when nothing changes."""

from collections.abc import Iterator, Sequence

from . import ops
from .core import Block, Function, Op, Value


def with_ops(block: Block, new_ops: Sequence[Op], args: Sequence[Value] | None = None) -> Block:
    kept_ops, kept_args = tuple(new_ops), block.args if args is None else tuple(args)
    return block if kept_ops == block.ops and kept_args == block.args else Block(kept_args, kept_ops)


def with_regions(op: Op, regions: Sequence[Block]) -> Op:
    return op if tuple(regions) == op.regions else op.replace(regions=regions)


def with_body(function: Function, body: Block) -> Function:
    return function if body is function.body else Function(function.name, body, function.hints, function.loc)


def fresh(values: Sequence[Value]) -> tuple[Value, ...]:
    """New values with the same types and names."""
    return tuple(Value(value.type, value.name) for value in values)


def clone(block: Block, rule: str, copies: dict[Value, Value]) -> Block:
    """A copy that defines new values, which are added to `copies`. Each op's parent is its original."""

    def define(values: tuple[Value, ...]) -> tuple[Value, ...]:
        copies.update(zip(values, fresh(values)))
        return tuple(copies[value] for value in values)

    args, copied = define(block.args), []
    for op in block.ops:
        regions = tuple(clone(region, rule, copies) for region in op.regions)
        inputs = op.rewire(copies).inputs
        copied.append(Op(op.spec, inputs, op.attrs, define(op.results), regions, op.loc, rule, (op,)))
    return Block(args, tuple(copied))


def exits(block: Block) -> Iterator[Op]:
    """Each `continue`, `break` and `return` that leaves this block, directly or from one of its branches."""
    for op in block.ops:
        if op.spec is ops.if_:
            for region in op.regions:
                yield from exits(region)
    if block.terminator.spec is not ops.yield_:
        yield block.terminator
