"""Gives each instruction the place and the Tile IR op that its time belongs to."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tileworkbench.backends import AssemblyLine
from tileworkbench.compiler import Compilation
from tileworkbench.explorer.lineage import ancestors

from .evidence import ENTRY

_ADDRESSED = re.compile(r"\s*/\*([0-9a-f]+)\*/\s*(.*)")
_CALL = re.compile(r"\bCALL\S* `\((\S+)\)")


def attributed(
    listing: Sequence[AssemblyLine], stalls: Mapping[int, Mapping[str, int]]
) -> dict[int, AssemblyLine]:
    """The instructions by address.

    A subroutine, such as the slow path of a division, may have no op of its own. It then takes that of the
    call with most samples.
    """
    calls: dict[str, list[int]] = defaultdict(list)
    lines: dict[int, AssemblyLine] = {}
    caller = None
    for line in listing:
        if not (match := _ADDRESSED.match(line.text)):
            if (label := line.text.removesuffix(":")) in calls:
                caller = lines[max(calls[label], key=lambda at: sum(stalls.get(at, {}).values()))]
            continue
        address, text = int(match[1], 16), match[2]
        lines[address] = (line if line.op or not caller else caller)._replace(text=text)
        if call := _CALL.search(text):
            calls[call[1]].append(address)
    return lines


def op_names(compilation: Compilation, lines: Mapping[int, AssemblyLine]) -> dict[int, str]:
    """By address, the op of the last Tile IR. What starts and ends a block belongs to the kernel's entry."""
    tiled = set(compilation.function.ops)
    owners = {
        op: op if op in tiled else next(ancestors(op, tiled), None)
        for op in {line.op for line in lines.values() if line.op}
    }
    names = {op: owner.spec.name for op, owner in owners.items() if owner}
    return {address: names.get(line.op, ENTRY) if line.op else ENTRY for address, line in lines.items()}
