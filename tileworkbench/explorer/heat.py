"""A profile's time, summed by source line, op and instruction."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeVar

from ..ir import Loc, Op, Trait
from .lineage import ancestors

_REASONS_NAMED = 3
_LEAST = 0.005
"""The smallest share that rounds to 1%."""
_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class Cost:
    """The part of a kernel's time, from 0 to 1, that goes to one instruction or op."""

    share: float
    loc: Loc | None
    op: Op | None = None
    address: int | None = None
    """Of the instruction, in the SASS."""
    reasons: Mapping[str, float] = field(default_factory=dict)
    """What it waits for, in words, each with its part of the kernel's time."""


class Share(NamedTuple):
    """Several costs together."""

    heat: float
    why: str
    """Such as "42% of the time: waiting for memory 35%; issuing 7%"."""


@dataclass(frozen=True)
class Heat:
    """Where one compilation's time goes."""

    costs: tuple[Cost, ...]
    estimated: bool = False
    summary: str = ""

    def by_line(self) -> dict[tuple[str, int], Share]:
        """By file and line. A line that calls a helper has the helper's time too."""
        return self._summed(
            lambda cost: {(at.file, at.line) for at in (cost.loc.chain() if cost.loc else ())}
        )

    def by_address(self) -> dict[int, Share]:
        return self._summed(lambda cost: () if cost.address is None else (cost.address,))

    def by_op(self, ops: Collection[Op]) -> dict[Op | None, Share]:
        """For the ops of one stage, in their order.

        A cost goes to its own op. In an earlier stage it goes to that op's nearest ancestor, and in a later
        one to the first access that came of it or, with none, to the last op that did. What has no op in
        this stage, such as starting and ending a block, is under None.
        """
        owners: dict[Op | None, Op] = {}
        absent = {cost.op for cost in self.costs if cost.op and cost.op not in ops}
        for op in absent:
            owners.update((op, earlier) for earlier in islice(ancestors(op, ops), 1))
        if replaced := absent - owners.keys():
            for op in ops:
                for earlier in ancestors(op, replaced):
                    if earlier not in owners or not owners[earlier].spec.has(Trait.READS | Trait.WRITES):
                        owners[earlier] = op
        return self._summed(lambda cost: [cost.op if cost.op in ops else owners.get(cost.op)])

    def _summed(self, keys: Callable[[Cost], Iterable[_Key]]) -> dict[_Key, Share]:
        groups: defaultdict[_Key, list[Cost]] = defaultdict(list)
        for cost in self.costs:
            for key in keys(cost) if cost.share else ():
                groups[key].append(cost)
        return {key: self._share(costs) for key, costs in groups.items()}

    def _share(self, costs: list[Cost]) -> Share:
        total = sum(cost.share for cost in costs)
        reasons = Counter[str]()
        for cost in costs:
            reasons.update(cost.reasons)
        common = reasons.most_common(_REASONS_NAMED)
        named = "; ".join(f"{why} {percent(part)}" for why, part in common if part >= min(total / 10, _LEAST))
        amount = f"{percent(total)} of the time{', estimated' * self.estimated}"
        return Share(round(total, 5), f"{amount}: {named}" if named else amount)


def percent(share: float) -> str:
    return "<1%" if share < _LEAST else f"{share:.0%}"
