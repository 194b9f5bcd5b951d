"""Applies small named rules to every op of a function, in one walk in program order.

A rule gets an op and the `Rewriter`, which is a `Builder` placed where the op stands. It returns what
replaces the op's results (a value, a sequence of values, or an op made by `op.replace`), or `None` to leave
the op alone. An op's regions are rewritten before the op. What a rule emits is not visited again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from . import ops
from .attributes import Number
from .builder import Builder
from .core import Block, Function, Op, Value
from .edit import with_body, with_ops, with_regions
from .errors import VerificationError
from .location import Loc
from .spec import OpSpec, Trait


class Remark(NamedTuple):
    """What a pass did, declined to do or chose, and where."""

    kind: Literal["applied", "declined", "choice"]
    message: str
    loc: Loc | None = None
    op: Op | None = None


Replacement = Value | Sequence[Value] | Op | None
Apply = Callable[[Op, "Rewriter"], Replacement]


@dataclass(frozen=True)
class Rule:
    name: str
    specs: tuple[OpSpec, ...]
    apply: Apply
    purpose: str


def rule(*specs: OpSpec) -> Callable[[Apply], Rule]:
    """Makes a function `(op, rewriter)` a rule for these kinds of op, named after the function."""
    if not specs or not all(isinstance(spec, OpSpec) for spec in specs):
        raise TypeError("Say which ops the rule is for, as in @rule(ops.addf, ops.subf)")

    def declare(apply: Apply) -> Rule:
        name = apply.__name__.strip("_").replace("_", "-")
        return Rule(name, specs, apply, (apply.__doc__ or name).strip().splitlines()[0])

    return declare


def rewrite(
    function: Function,
    rules: Iterable[Rule],
    remarks: list[Remark] | None = None,
    substitutes: Mapping[Value, Value] | None = None,
) -> Function:
    """`function` after the first matching rule is applied to each op; the same object if none is.

    Uses of each key of `substitutes` become uses of its value.
    """
    rewriter = Rewriter(function, rules, [] if remarks is None else remarks, substitutes or {})
    return with_body(function, rewriter.rewrite_block(function.body))


class Rewriter(Builder):
    """What a rule works with: it emits ops, looks at the code around, and says what it did or why not."""

    def __init__(
        self,
        function: Function,
        rules: Iterable[Rule],
        remarks: list[Remark],
        substitutes: Mapping[Value, Value],
    ) -> None:
        super().__init__()
        self.function = function
        """The function as it was before this walk."""
        self._rules: dict[OpSpec, list[Rule]] = {}
        for each in rules:
            for spec in each.specs:
                self._rules.setdefault(spec, []).append(each)
        self._remarks = remarks
        self._substitutes = dict(substitutes)
        self._definitions: dict[Value, Op] = {}
        self._erased: set[Op] = set()
        self._note: str | None = None

    def definition(self, value: Value, spec: OpSpec | None = None) -> Op | None:
        """The op that now defines `value`, if it is of the kind `spec`. Block arguments have none."""
        op = self._definitions.get(value)
        return op if op and spec in (None, op.spec) else None

    def number(self, value: Value) -> Number | None:
        """The number in every element of `value`, if it is such a constant."""
        op = self._definitions.get(value)
        if op is None or op.spec is not ops.constant or isinstance(op.attrs["value"], tuple):
            return None
        number: Number = op.attrs["value"]
        return number

    def users(self, value: Value) -> Sequence[Op]:
        """The ops that used `value` before this walk, once per use."""
        return self.function.users.get(value, ())

    def note(self, message: str) -> None:
        """Words the remark for this rewrite, in place of the rule's docstring. "" makes no remark."""
        self._note = message

    def decline(self, reason: str) -> Replacement:
        """Records why the rule leaves this op alone: `return rewriter.decline("...")`."""
        self._remarks.append(Remark("declined", reason, self.loc, self.parents[0]))
        return None

    def erase(self, op: Op) -> None:
        """Removes an earlier op, whose only user is being replaced."""
        self._erased.add(op)

    def rewrite_block(self, block: Block) -> Block:
        outer, self.ops = self.ops, []
        done, substitutes, definitions = self.ops, self._substitutes, self._definitions
        for original in block.ops:
            op = original.rewire(substitutes) if substitutes else original
            if op.regions:
                op = with_regions(op, [self.rewrite_block(region) for region in op.regions])
            if op.spec in self._rules and self._apply(op):
                if done and done[-1].spec.has(Trait.TERMINATOR):
                    break
                continue
            done.append(op)
            for result in op.results:
                definitions[result] = op
        self.ops = outer
        return with_ops(block, [op for op in done if op not in self._erased] if self._erased else done)

    def _apply(self, op: Op) -> bool:
        start = len(self.ops)
        for each in self._rules[op.spec]:
            self.loc, self.rule, self.parents, self._note = op.loc, each.name, (op,), None
            replacement = each.apply(op, self)
            if replacement is None or replacement is op:
                del self.ops[start:]
                continue
            self._replace(op, replacement, start)
            for made in self.ops[start:]:
                for result in made.results:
                    self._definitions[result] = made
            if message := each.purpose if self._note is None else self._note:
                subject = self.ops[-1] if len(self.ops) > start and self.ops[-1].rule == each.name else op
                self._remarks.append(Remark("applied", message, op.loc, subject))
            return True
        return False

    def _replace(self, op: Op, replacement: Value | Sequence[Value] | Op, start: int) -> None:
        if isinstance(replacement, Op):
            if len(self.ops) == start or self.ops[-1] is not replacement:
                self.ops.append(self._stamped(replacement, replacement.results))
            replacement = replacement.results
        values = tuple(replacement) if isinstance(replacement, list | tuple) else (replacement,)
        if len(values) != len(op.results) or not all(isinstance(value, Value) for value in values):
            raise VerificationError(
                f"The rule {self.rule} must return None, or a value for each of the {len(op.results)} "
                f"results of {op.spec.name}, but returned {replacement!r}",
                op.loc,
            )
        if values == op.results:
            return
        last = self.ops[-1] if len(self.ops) > start else None
        takes_over = last is not None and last.parents is self.parents and last.results == values
        if last and takes_over and all(new.type == old.type for new, old in zip(values, op.results)):
            # The new op defines the old values, so that their users stay the very same ops.
            self.ops[-1] = self._stamped(last, op.results)
        else:
            self._substitutes.update((old, new) for old, new in zip(op.results, values) if old is not new)

    def _stamped(self, op: Op, results: tuple[Value, ...]) -> Op:
        return Op(
            op.spec, op.inputs, op.attrs, results, op.regions, op.loc or self.loc, self.rule, self.parents
        )
