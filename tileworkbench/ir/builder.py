"""Appends ops to a block."""

from collections.abc import Sequence
from typing import Any

from . import ops
from .attributes import Number
from .core import Block, Op, Value, make_op
from .location import Loc
from .numerics import representable
from .spec import OpSpec
from .types import TileType, Type, i1, tile


class Builder:
    """Collects ops, stamping each with the current `loc`, `rule` and `parents`."""

    def __init__(self, loc: Loc | None = None, rule: str | None = None, parents: tuple[Op, ...] = ()) -> None:
        self.ops: list[Op] = []
        self.loc = loc
        self.rule = rule
        self.parents = parents

    def op(self, spec: OpSpec, results: Sequence[Type | Value], *operands: Any, **fields: Any) -> Op:
        """Adds an op. Each of `results` is a type, for a fresh value, or a value to define."""
        values = [result if isinstance(result, Value) else Value(result) for result in results]
        op = make_op(spec, values, *operands, loc=self.loc, rule=self.rule, parents=self.parents, **fields)
        self.ops.append(op)
        return op

    def emit(self, spec: OpSpec, *operands: Any, type: Type | Value | None = None, **fields: Any) -> Value:
        """Adds an op with one result, which by default has the type of the first operand."""
        return self.op(spec, (type or operands[0].type,), *operands, **fields).results[0]

    def constant(self, value: Number, type: TileType) -> Value:
        """A tile filled with `value`, rounded or wrapped to the element type."""
        return self.emit(ops.constant, type=type, value=representable(value, type.element))

    def compare(self, predicate: str, x: Value, y: Value, **fields: Any) -> Value:
        """The mask that compares two tiles of floats, or of integers."""
        spec = ops.cmpf if x.type.element.is_float else ops.cmpi
        return self.emit(spec, x, y, predicate=predicate, type=tile(i1, x.type.shape), **fields)

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        return self.emit(ops.select, condition, if_true, if_false, type=if_true.type)

    def block(self, args: Sequence[Value] = ()) -> Block:
        return Block(tuple(args), tuple(self.ops))
