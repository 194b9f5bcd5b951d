"""Solves for a fact about every value, following values through branches and round loops."""

import heapq
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from ..ir import Block, Function, Op, OpSpec, Trait, Value, ops

Fact = TypeVar("Fact")


def carried_args(loop: Op) -> tuple[Value, ...]:
    """The arguments of a loop's body, without its counter."""
    args = loop.regions[0].args
    return args if loop.spec is ops.loop else args[1:]


def merges(function: Function) -> dict[Value, list[Value]]:
    """The values that flow into each loop argument and each result of a branch or loop.

    A loop argument's first source is its initial value.
    """
    sources: dict[Value, list[Value]] = {}

    def connect(targets: tuple[Value, ...], values: tuple[Value, ...]) -> None:
        for target, value in zip(targets, values):
            sources.setdefault(target, []).append(value)

    def enter(loop: Op, values: tuple[Value, ...]) -> None:
        connect(carried_args(loop), values)
        if loop.spec is not ops.loop:
            connect(loop.results, values)

    def visit(block: Block, branch: Op | None, loop: Op | None) -> None:
        for op in block.ops:
            if op.spec is ops.if_:
                for region in op.regions:
                    visit(region, op, loop)
            elif op.regions and op.spec.has(Trait.LOOP):
                enter(op, op["values"])
                visit(op.regions[0], None, op)
            elif op.regions:
                visit(op.regions[0], None, None)
        end = block.terminator
        if end.spec is ops.yield_ and branch:
            connect(branch.results, end.operands)
        elif end.spec is ops.continue_ and loop:
            enter(loop, end.operands)
        elif end.spec is ops.break_ and loop:
            connect(loop.results, end.operands)

    visit(function.body, None, None)
    return sources


class Analysis(Generic[Fact]):
    """A fact per value, read as `analysis[value]`.

    A loop's arguments start with the facts of their initial values, and weaken until every iteration keeps
    them. A subclass gives `transfer`, `unknown` and `meet`; a fact can weaken only a few times, so the time
    taken is linear.
    """

    transfer: Mapping[OpSpec, Callable[..., Fact]]
    """By kind of op, `function(op, *operand_facts)`: the fact of its results, or of a loop's counter."""

    def unknown(self, value: Value) -> Fact:
        """What holds for any value of this one's type."""
        raise NotImplementedError

    def meet(self, a: Fact, b: Fact) -> Fact:
        """What holds for a value of which either fact holds."""
        raise NotImplementedError

    def widen(self, value: Value, old: Fact, new: Fact) -> Fact:
        """The fact to try next for a loop argument that did not keep `old`."""
        return new

    def __init__(self, function: Function) -> None:
        self.facts: dict[Value, Fact] = {}
        self.sources = merges(function)
        self._steps: list[tuple[Value, Op | None]] = []
        self._carried: set[Value] = set()
        self._sweep(function.body)
        if any(self._derive(value, None) != self.facts[value] for value in self._carried):
            self._settle()

    def __getitem__(self, value: Value) -> Fact:
        return self.facts[value] if value in self.facts else self.unknown(value)

    def _derive(self, value: Value, op: Op | None) -> Fact:
        if op:
            return self.transfer[op.spec](op, *map(self.__getitem__, op.operands))
        first, *rest = self.sources[value]
        fact = self[first]
        for source in rest:
            fact = self.meet(fact, self[source])
        return fact

    def _add(self, value: Value, op: Op | None) -> None:
        self.facts[value] = self._derive(value, op)
        self._steps.append((value, op))

    def _sweep(self, block: Block) -> None:
        for op in block.ops:
            if not op.regions:
                if op.spec in self.transfer:
                    for result in op.results:
                        self._add(result, op)
                continue
            if op.spec.has(Trait.LOOP):
                if op.spec in self.transfer:
                    self._add(op.regions[0].args[0], op)
                for arg, initial in zip(carried_args(op), op["values"]):
                    self.facts[arg] = self[initial]
                    self._steps.append((arg, None))
                    self._carried.add(arg)
            for region in op.regions:
                self._sweep(region)
            for result in op.results:
                if result in self.sources:
                    self._add(result, None)

    def _settle(self) -> None:
        readers: dict[Value, list[int]] = {}
        for step, (value, op) in enumerate(self._steps):
            for source in op.operands if op else self.sources[value]:
                readers.setdefault(source, []).append(step)
        pending = [step for step, (value, _) in enumerate(self._steps) if value in self._carried]
        queued = set(pending)
        while pending:
            step = heapq.heappop(pending)
            queued.remove(step)
            value, op = self._steps[step]
            old = self.facts[value]
            new = self.meet(old, self._derive(value, op))
            if new != old:
                self.facts[value] = self.widen(value, old, new) if value in self._carried else new
                for reader in readers.get(value, ()):
                    if reader not in queued:
                        queued.add(reader)
                        heapq.heappush(pending, reader)
