"""The places in a kernel's source at which there is a tile to look at."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..ir import Block, Function, Op, Trait, Value, ops, types
from .findings import loc_of

_PLUMBING = {ops.known, ops.get_num_tile_blocks}


@dataclass(frozen=True)
class Probe:
    """An op and the tile that it makes or stores. `loops` are those around it, outermost first."""

    op: Op
    value: Value
    loops: tuple[Op, ...]

    @property
    def variable(self) -> str | None:
        """The variable that the op assigns. A store only uses its tile's."""
        return self.value.name if self.value in self.op.results else None

    @property
    def label(self) -> str:
        name = f"{self.variable} = " if self.variable else ""
        type = str(self.value.type)
        if self.value.unsigned:
            type = re.sub(r"i(\d+)>$", r"u\1>", type)
        return f"{name}{self.op.spec.name} : {type}"

    @property
    def site(self) -> tuple[object, ...]:
        """Shared by the copies of an op that unrolling, or several calls of a helper, made."""
        return *loc_of(self.op)[:5], self.op.spec, self.value.type, self.value.name


class Probes:
    """Every probe of a function, and those of each line. A helper's also count for the line that calls it."""

    def __init__(self, function: Function) -> None:
        self.all = list(_probes(function, function.body, ()))
        self.by_line: dict[tuple[str, int], list[Probe]] = {}
        self.file = function.loc.file if function.loc else ""
        for probe in self.all:
            for file, line in dict.fromkeys((loc.file, loc.line) for loc in loc_of(probe.op).chain()):
                self.by_line.setdefault((file, line), []).append(probe)

    def line(self, line: int | tuple[str, int]) -> tuple[str, int]:
        """The file and number of a line that has probes. The kernel's own file is tried first."""
        matches = [key for key in self.by_line if line in (key, key[1])]
        if not matches:
            known = ", ".join(map(str, sorted({number for _, number in self.by_line})))
            raise ValueError(f"Line {line!r} of the kernel computes no tile; these lines do: {known}.")
        return min(matches, key=lambda key: key[0] != self.file)

    def choose(self, line: tuple[str, int] | None, op: Op | Probe | str | None) -> Probe | None:
        """The last match: by default a line's outcome, and with no line either, the kernel's last store."""
        candidates = self.by_line[line] if line else self.all
        if op is None:
            stores = [probe for probe in candidates if probe.op.spec.has(Trait.WRITES)]
            return next(reversed(stores or candidates), None)
        matches = [p for p in candidates if op in (p, p.op, p.op.spec.name, p.variable)]
        if not matches:
            names = sorted({name for p in candidates for name in (p.op.spec.name, p.variable) if name})
            where = f"line {line[1]}" if line else "the kernel"
            raise ValueError(f"There is no op or variable {op!r} in {where}; it has: {', '.join(names)}.")
        return matches[-1]


def _probes(function: Function, block: Block, loops: tuple[Op, ...]) -> Iterator[Probe]:
    for op in block.ops:
        if op.spec is ops.if_ or op.spec.has(Trait.LOOP):
            for region in op.regions:
                yield from _probes(function, region, loops if op.spec is ops.if_ else (*loops, op))
        elif op.spec not in _PLUMBING and op.loc:
            stored = [op["value"]] if op.spec.has(Trait.WRITES) else []
            for value in (*stored, *(v for v in op.results if v.name or v in function.users)):
                if isinstance(value.type, types.TileType) and isinstance(value.type.element, types.Scalar):
                    yield Probe(op, value, loops)
