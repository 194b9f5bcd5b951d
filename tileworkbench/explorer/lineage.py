"""Which op became which, read from the ops' identity and parents rather than from their text."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass

from ..ir import Block, Function, Op


@dataclass
class Step:
    """How a function came from the one before it."""

    function: Function
    origins: dict[Op, tuple[int, ...]]
    """For each op, the numbers of the ops with no ancestor that it descends from or stands in for."""
    revised: dict[Op, Op]
    """Each op that is an earlier one with other operands, attributes or body, and that earlier op."""
    added: list[Op]
    removed: list[Op]
    moved: int = 0
    """How many ops are now nested more or less deeply."""

    @property
    def changed(self) -> int:
        """How many ops differ in their own line, and not only in their regions."""
        return sum(
            (new.inputs, new.attrs, new.results) != (old.inputs, old.attrs, old.results)
            for new, old in self.revised.items()
        )


class Lineage:
    """The steps between the successive functions of one compilation."""

    def __init__(self, functions: list[Function]) -> None:
        self.roots: list[Op] = []
        self.steps: list[Step] = []
        for function in functions:
            if self.steps:
                self.steps.append(self._follow(self.steps[-1], function))
            else:
                origins = {op: self._new_root(op) for op in function.ops}
                self.steps.append(Step(function, origins, {}, list(function.ops), []))

    def _new_root(self, op: Op) -> tuple[int, ...]:
        self.roots.append(op)
        return (len(self.roots) - 1,)

    def _follow(self, last: Step, function: Function) -> Step:
        if function.ops == last.function.ops:
            return Step(function, last.origins, {}, [], [])
        present = set(function.ops)
        gone = {op: None for op in last.function.ops if op not in present}
        step = Step(function, {op: last.origins.get(op, ()) for op in function.ops}, {}, [], [])
        for op in function.ops:
            if op in last.origins:
                continue
            nearest = list(ancestors(op, last.origins))
            inherited = {origin: None for ancestor in nearest for origin in last.origins[ancestor]}
            step.origins[op] = tuple(inherited) or self._new_root(op)
            earlier = next((old for old in nearest if old in gone and old.spec is op.spec), None)
            if earlier:
                step.revised[op] = earlier
                del gone[earlier]
            else:
                step.added.append(op)
        step.removed = list(gone)
        if any(op.regions for op in step.revised):
            was = _depths(last.function.body)
            depths = _depths(function.body).items()
            step.moved = sum(was.get(step.revised.get(op, op), depth) != depth for op, depth in depths)
        _credit_substitutes(last, step)
        return step


def _depths(block: Block, depth: int = 0) -> dict[Op, int]:
    depths = dict.fromkeys(block.ops, depth)
    for op in block.ops:
        for region in op.regions:
            depths |= _depths(region, depth + 1)
    return depths


def ancestors(op: Op, known: Container[Op]) -> Iterator[Op]:
    """The nearest ancestors among the known ops. Those between lived only inside a pass."""
    pending, seen = list(op.parents), set(op.parents)
    for parent in pending:
        if parent in known:
            yield parent
        else:
            pending += [older for older in parent.parents if older not in seen]
            seen.update(parent.parents)


def _credit_substitutes(last: Step, step: Step) -> None:
    """Where a removed op's users now read another op, as after CSE, makes that op its heir."""
    removed = {result: op for op in step.removed for result in op.results}
    heirs: dict[Op, dict[int, None]] = {}
    for new, old in step.revised.items():
        if len(new.operands) != len(old.operands):
            continue
        for value, was in zip(new.operands, old.operands):
            if value is not was and was in removed and (heir := step.function.definitions.get(value)):
                if heir not in heirs:
                    heirs[heir] = dict.fromkeys(step.origins[heir])
                heirs[heir].update(dict.fromkeys(last.origins[removed[was]]))
    step.origins.update({heir: tuple(origins) for heir, origins in heirs.items()})
