"""What a pass is, and what it is told."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from ..ir import Function, Loc, Op, Version
from ..ir.rewriter import Remark, Rule, rewrite

FAULTY = 1 << 30
"""Stands for the spilled bytes of a plan whose cubin is faulty, which is worse than any spill."""


@dataclass
class Context:
    """The target of one compilation, and the remarks that passes have made."""

    arch: str | None = "sm_90"
    version: Version = Version.V13_5
    planning: bool = True
    spills: tuple[int, ...] = ()
    """The bytes that each earlier plan spilled, or `FAULTY`."""
    remarks: list[Remark] = field(default_factory=list)
    fast_math: bool = False
    """Whether a back end may approximate."""
    opt_level: int = 3
    old_driver: int | None = None
    """The CUDA version of the GPU's driver, such as 12040, if that is too old for some back end."""
    setback: Literal["failure", "fault"] | None = None
    """Set for a last try: NVIDIA's compiler has failed on every plan, or made faulty code of it."""

    def applied(self, op: Op | None, message: str) -> None:
        """Records a change, at `op` or else about the whole kernel."""
        self.remarks.append(Remark("applied", message, op.loc if op else None, op))

    def declined(self, op: Op | None, message: str) -> None:
        """Records why something was left as it is."""
        self.remarks.append(Remark("declined", message, op.loc if op else None, op))

    def choice(self, op: Op | None, message: str, loc: Loc | None = None) -> None:
        """Records a choice between valid options, with its reason."""
        self.remarks.append(Remark("choice", message, op.loc if op else loc, op))

    def take_remarks(self) -> list[Remark]:
        """The remarks since the last call, without repeats of one message at one place."""
        distinct: dict[object, Remark] = {}
        for remark in self.remarks:
            distinct.setdefault(remark[:3], remark)
        self.remarks.clear()
        return list(distinct.values())


@dataclass(frozen=True)
class Pass:
    """A step from IR to IR. `run(function, context)` returns `function` itself if it changes nothing."""

    name: str
    purpose: str
    run: Callable[[Function, Context], Function]
    required: bool = False
    """Without it there is no valid bytecode, so it cannot be switched off."""
    after: str = "dead-code"
    """For a pass of your own: the pass that it follows."""

    @classmethod
    def from_rules(
        cls, name: str, purpose: str, *rules: Rule, required: bool = False, after: str = "dead-code"
    ) -> Pass:
        """A pass that applies `rules` in one walk over the function."""

        def run(function: Function, context: Context) -> Function:
            return rewrite(function, rules, context.remarks)

        return cls(name, purpose, run, required, after)


def count(number: int, noun: str) -> str:
    """`1 op`, `2 ops`."""
    return f"{number} {noun}{'' if number == 1 else 's'}"
