"""The lines of a kernel's body, and the expression for any register of any value."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ....ir import Block, Function, Op, Trait, Value, ops, thread_ops
from ...machine_code import AssemblyLine
from ..layouts.layout import bits_below, mapped, sums
from .expressions import Expressions, c_type, literal, tight
from .names import Names
from .prelude import Prelude

_MOST_UNROLLED = 256
"""A longer run of registers stays a loop, over local memory."""
_DEEPEST = 5
ALIASES = (thread_ops.pick, thread_ops.from_words)
"""Ops that only rename registers, and so are never given variables of their own."""
_NEED_NO_ARRAYS = {
    "pointers",
    "offsets",
    "mask",
    "padding",
    "lengths",
    "condition",
    "elements",
    "index",
    "thread",
}


class Register(NamedTuple):
    """The register that a loop is at: `first`, xor an entry of `bits` for each bit of the loop's variable."""

    bits: tuple[int, ...] = ()
    first: int = 0
    variable: str = "i"

    @classmethod
    def each(cls, count: int, stride: int = 1, variable: str = "i") -> "Register":
        return cls(tuple(bit * stride for bit in bits_below(count)), 0, variable)

    def sum_of(self, weights: Sequence[int], start: int) -> str:
        """`start`, plus `weights[k]` for each bit k of the loop's variable."""
        terms, k = [], 0
        while k < len(weights):
            end = k + 1
            while end < len(weights) and weights[end] == 2 * weights[end - 1]:
                end += 1
            term = self.variable + f" / {1 << k}" * bool(k) + f" % {1 << end - k}" * (end < len(weights))
            if weights[k]:
                terms.append(term + f" * {weights[k]}" * (weights[k] != 1))
            k = end
        return " + ".join(terms + [str(start)] * bool(start)) or "0"

    def __str__(self) -> str:
        flipped = self.first & sum(set(self.bits))
        text = self.sum_of(self.bits, self.first ^ flipped)
        return f"{tight(text)} ^ {flipped}" if flipped else text


_FIRST = Register()


class Code:
    """A value with one use and no name is written where it is used. All others get variables."""

    def __init__(self, function: Function, names: Names, prelude: Prelude, target: int) -> None:
        self.function, self.names, self.prelude = function, names, prelude
        self.lines: list[AssemblyLine] = []
        self.op: Op | None = None
        self._expression = Expressions(prelude, target)
        self._indent = "  "
        self._declared: set[str] = set()
        self._inline: dict[Value, int] = {}
        """The values without variables, and how deeply their expressions nest."""
        self._choose_inline(function.body)

    def _choose_inline(self, block: Block) -> None:
        here = set(block.ops)
        for op in block.ops:
            for region in op.regions:
                self._choose_inline(region)
            if op.spec in ALIASES or (op.spec is ops.constant and self._weights(op) is not None):
                self._inline[op.result] = 0
            elif op.spec is thread_ops.shuffle_xor and not op.result.name:
                user, *others = self.function.users[op.result]
                # Every lane must shuffle, so the expression must not end up in one arm of a select.
                if user in here and not others and user.spec.has(Trait.COMMUTATIVE):
                    self._inline[op.result] = _DEEPEST
            elif op.spec.has(Trait.ELEMENTWISE) and not op.result.name:
                users = self.function.users.get(op.result, ())
                depth = 1 + max(self._inline.get(x, 0) for x in op.operands)
                if (
                    len(users) == 1
                    and users[0] in here
                    and depth <= _DEEPEST
                    and _takes_expression(users[0], op.result)
                ):
                    self._inline[op.result] = depth

    @staticmethod
    def _weights(op: Op) -> list[int] | None:
        """What each bit of the register's number adds to a constant, if it is such a sum."""
        numbers = op["value"]
        if not isinstance(numbers, tuple):
            return []
        weights = [numbers[bit] - numbers[0] for bit in bits_below(len(numbers))]
        linear = tuple(sums(weights, numbers[0])) == numbers
        return weights if linear and max(map(abs, numbers)) < 1 << 30 else None

    def has_variable(self, value: Value) -> bool:
        return value not in self._inline

    def add(self, text: str) -> None:
        self.lines.append(AssemblyLine(self._indent + text, self.op.loc if self.op else None, self.op))

    @contextlib.contextmanager
    def braces(self, head: str, tail: str = "}") -> Iterator[None]:
        op, outer = self.op, self._indent
        self.add(f"{head} {{".lstrip())
        self._indent += "  "
        yield
        self.op, self._indent = op, outer
        if tail:
            self.add(tail)

    def at(self, value: Value, register: Register = _FIRST) -> str:
        """The expression for one register."""
        if value in self._inline:
            return self.computed(self.function.definitions[value], register)
        return f"{self.names[value]}[{register}]" if value.type.size > 1 else self.names[value]

    def computed(self, op: Op, register: Register) -> str:
        element = op.result.type.element
        if op.spec is thread_ops.pick:
            to_source = dict(zip(bits_below(op.result.type.size), op["bits"]))
            bits, first = (
                tuple(mapped(bit, to_source) for bit in register.bits),
                mapped(register.first, to_source),
            )
            return self.at(op["source"], Register(bits, first ^ op["first"], register.variable))
        if op.spec is thread_ops.from_words:
            return f"unpack<{c_type(element)}>({self.array(op['source'])}, {register})"
        if op.spec is thread_ops.shuffle_xor:
            return f"shuffle_xor({self.at(op['source'], register)}, {op['bits']})"
        if op.spec is not ops.constant:
            return self._expression(op, *(self.at(x, register) for x in op.operands))
        if not isinstance(numbers := op["value"], tuple):
            return literal(numbers, element)
        if not any(register.bits):
            return literal(numbers[register.first], element)
        weights = [numbers[register.first ^ bit] - numbers[register.first] for bit in register.bits]
        return f"{c_type(element)}({register.sum_of(weights, numbers[register.first])})"

    def array(self, value: Value) -> str:
        """A pointer to all registers of a value, which is copied to a variable if it has none."""
        name = self.names[value] if self.has_variable(value) else self.copy(value)
        return name if value.type.size > 1 else f"&{name}"

    def copy(self, value: Value, wish: str | None = None) -> str:
        name = self.names.fresh(wish)
        self.declare(name, value, self.at(value, Register.each(value.type.size)))
        return name

    def each(self, count: int, variable: str = "i") -> str:
        """What repeats the statement after it for `count` registers."""
        if count > _MOST_UNROLLED:
            return f"for (int {variable} = 0; {variable} < {count}; ++{variable}) "
        return f"EACH({variable}, {count}) " * (count > 1)

    def declare(self, name: str, like: Value, initial: str | None = None) -> None:
        """A variable for the registers of `like`. `initial` is the expression for register i."""
        type, count = c_type(like.type.element), like.type.size
        if name in self._declared:
            return self.assign(name, count, initial) if initial else None
        self._declared.add(name)
        if count == 1:
            self.add(f"{type} {name}{f' = {initial}' if initial else ''};")
        else:
            self.add(
                f"{type} {name}[{count}];" + (f" {self.each(count)}{name}[i] = {initial};" if initial else "")
            )

    def assign(self, name: str, count: int, expression: str) -> None:
        self.add(f"{self.each(count)}{name}{'[i]' * (count > 1)} = {expression};")


def _takes_expression(user: Op, value: Value) -> bool:
    """Whether `user` reads each register of `value` once."""
    if user.spec.has(Trait.ELEMENTWISE) or user.spec in (ops.yield_, ops.store_ptr_tko, thread_ops.all_of):
        return True
    return any(user.get(name) is value for name in _NEED_NO_ARRAYS)
