"""Values, ops, blocks and functions. Ops are immutable, so a snapshot of the IR is just a reference."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .attributes import Hints
from .location import Loc
from .spec import REQUIRED, OpSpec


class Value:
    """An SSA value. It does not point to its op, so a rewritten op can keep its results."""

    __slots__ = ("name", "type", "unsigned")

    def __init__(self, type: Any, name: str | None = None) -> None:
        self.type = type
        self.name = name
        """The user's variable, if any; names need not be unique."""
        self.unsigned: bool | None = None
        """Whether the source made it as an unsigned integer, which the IR's types do not say."""

    def __repr__(self) -> str:
        return f"%{self.name or ''}: {self.type}"


Input = Value | tuple[Value, ...] | None


class Op:
    """One operation. Never change one: `replace` and `rewire` make a new op that remembers its parent.

    `inputs` has one entry per operand field of the spec; `operands` is the same, flattened.
    `op["name"]` reads an operand field or an attribute.
    """

    __slots__ = ("attrs", "inputs", "loc", "operands", "parents", "regions", "results", "rule", "spec")

    def __init__(
        self,
        spec: OpSpec,
        inputs: tuple[Input, ...],
        attrs: Mapping[str, Any],
        results: tuple[Value, ...],
        regions: tuple[Block, ...] = (),
        loc: Loc | None = None,
        rule: str | None = None,
        parents: tuple[Op, ...] = (),
    ) -> None:
        operands: list[Value] = []
        for entry in inputs:
            if isinstance(entry, Value):
                operands.append(entry)
            elif entry:
                operands.extend(entry)
        self.spec = spec
        self.inputs = inputs
        self.operands = tuple(operands)
        self.attrs = attrs
        self.results = results
        self.regions = regions
        self.loc = loc
        self.rule = rule
        """The rewrite rule that made this op; `None` if the front end did, or it was only rewired."""
        self.parents = parents

    @property
    def result(self) -> Value:
        return self.results[0]

    def __getitem__(self, name: str) -> Any:
        position = self.spec.position.get(name)
        return self.attrs[name] if position is None else self.inputs[position]

    def get(self, name: str, default: Any = None) -> Any:
        """Like `op[name]`, for a field that this kind of op may lack."""
        return self[name] if name in self.spec.position or name in self.attrs else default

    def replace(
        self,
        *,
        results: Sequence[Value] | None = None,
        regions: Sequence[Block] | None = None,
        rule: str | None = None,
        **fields: Any,
    ) -> Op:
        """A copy with some fields changed. It keeps the same results unless told otherwise."""
        return Op(
            self.spec,
            *_assign(self.spec, list(self.inputs), self.attrs, fields),
            self.results if results is None else tuple(results),
            self.regions if regions is None else tuple(regions),
            self.loc,
            rule,
            (self,),
        )

    def rewire(self, values: Mapping[Value, Value]) -> Op:
        """This op with its own operands substituted; itself if none changes. Regions are left alone."""
        if values.keys().isdisjoint(self.operands):
            return self
        inputs = tuple(
            tuple(values.get(v, v) for v in entry)
            if isinstance(entry, tuple)
            else entry and values.get(entry, entry)
            for entry in self.inputs
        )
        return Op(self.spec, inputs, self.attrs, self.results, self.regions, self.loc, None, (self,))

    def __repr__(self) -> str:
        return f"<{self.spec.name} {list(self.operands)} -> {list(self.results)}>"


def _assign(
    spec: OpSpec, inputs: list[Any], attrs: Mapping[str, Any], fields: Mapping[str, Any]
) -> tuple[tuple[Input, ...], Mapping[str, Any]]:
    changed = {}
    for name, value in fields.items():
        if name in spec.position:
            inputs[spec.position[name]] = value
        elif name in attrs:
            changed[name] = value
        else:
            raise TypeError(f"{spec.name} has no field {name!r}")
    for i, operand in enumerate(spec.operands):
        if operand.arity == "many":
            inputs[i] = tuple(inputs[i] or ())
    return tuple(inputs), {**attrs, **changed} if changed else attrs


def make_op(
    spec: OpSpec,
    results: Sequence[Value],
    *operands: Any,
    regions: Sequence[Block] = (),
    loc: Loc | None = None,
    rule: str | None = None,
    parents: tuple[Op, ...] = (),
    **fields: Any,
) -> Op:
    """An op from its operand fields, by position or name, and those attributes that lack a default."""
    inputs, attrs = _assign(
        spec, [*operands, *[None] * (len(spec.operands) - len(operands))], spec.defaults, fields
    )
    for name, value in attrs.items():
        if value is REQUIRED:
            raise TypeError(f"{spec.name} needs its attribute {name!r}")
    return Op(spec, inputs, attrs, tuple(results), tuple(regions), loc, rule, parents)


@dataclass(frozen=True, eq=False, slots=True)
class Block:
    """A region's body. Its last op is a terminator."""

    args: tuple[Value, ...]
    ops: tuple[Op, ...]

    @property
    def terminator(self) -> Op:
        return self.ops[-1]

    def walk(self) -> Iterator[Op]:
        """Every op in program order, each before the ops of its regions."""
        pending = list(reversed(self.ops))
        while pending:
            op = pending.pop()
            yield op
            for region in reversed(op.regions):
                pending.extend(reversed(region.ops))


@dataclass(frozen=True, eq=False)
class Function:
    """A kernel. Its parameters are the arguments of its body."""

    name: str
    body: Block
    hints: Hints = field(default_factory=dict)
    loc: Loc | None = None

    @property
    def params(self) -> tuple[Value, ...]:
        return self.body.args

    @cached_property
    def ops(self) -> tuple[Op, ...]:
        """Every op in program order, nested ones included."""
        return tuple(self.body.walk())

    @cached_property
    def definitions(self) -> Mapping[Value, Op]:
        """The op that defines each result. Block arguments are absent."""
        return {result: op for op in self.ops for result in op.results}

    @cached_property
    def users(self) -> Mapping[Value, Sequence[Op]]:
        """The ops that use each value, once per use. Unused values are absent."""
        users: dict[Value, list[Op]] = {}
        for op in self.ops:
            for operand in op.operands:
                users.setdefault(operand, []).append(op)
        return users
