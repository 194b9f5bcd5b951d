"""Recognises, in the PTX, the wrong code that `tileiras` 13.5 is known to make. docs/backends.md has more."""

import math
import re
from typing import NamedTuple

from ...ir import Function
from ...ir.attributes import WARPS, hints_for
from ...toolchain import Resources

_SHUFFLE = re.compile(r"shfl\.sync\.(up|idx)\.b32\s+\S+, (\S+), (\d+),")
_FIXED_BARRIER = re.compile(r"mbarrier\.(arrive\.expect_tx|arrive|try_wait)\S*\s[^;\[]*\[([^%\]]+)\]")
_LARGE_PRODUCT = re.compile(r"wgmma\.mma_async|tcgen05\.mma")
_JUMP = re.compile(r"(@\S+\s+)?(?:bra\S*\s+(\S+)|ret|exit|trap);")


def find_fault(ptx: str, resources: Resources, function: Function, arch: str) -> str | None:
    """What is wrong with this code, as the end of a sentence about it; None if nothing that we know of."""
    if _lacks_registers(ptx, resources, hints_for(function.hints, arch).get(WARPS, 0)):
        return "would hang: its workers wait for more registers than the block has"
    if _carries_from_wrong_lane(ptx):
        return "would give a wrong scan: it takes a running total from the wrong thread"
    if _outruns_a_barrier(ptx):
        return "could hang: in a loop, its workers may signal a helper warp twice before that has looked once"
    return None


def _lacks_registers(ptx: str, resources: Resources, worker_warps: int) -> bool:
    """A block with helper warps starts with equal shares of registers.

    The helpers then give some back, and the workers wait until they can take their larger share from that
    pool. Given an occupancy, `tileiras` sizes the share for one group of helpers even where it made two.
    """
    found = re.findall(r"setmaxnreg\.(inc|dec)\S*\s+(\d+)", ptx)
    taken, kept = ([int(count) for kind, count in found if kind == way] for way in ("inc", "dec"))
    if not taken:
        return False
    threads, workers = resources.threads, 32 * max(worker_warps, 4)
    needed = workers * min(taken) + (threads - workers) * min(kept, default=0)
    return needed > threads * math.ceil(resources.registers / 8) * 8


def _carries_from_wrong_lane(ptx: str) -> bool:
    """A warp scans a long axis in pieces, and reads each piece's total from its last lane.

    Where neighbouring lanes hold copies, a step along the axis is several lanes. `tileiras` shuffles
    by that step, but numbers the last lane as if the step were 1.
    """
    steps = {}
    for kind, register, lanes in _SHUFFLE.findall(ptx):
        if kind == "up":
            steps[register] = int(lanes)
        elif int(lanes) % steps.get(register, 1):
            return True
    return False


def _outruns_a_barrier(ptx: str) -> bool:
    """Warps signal through barriers that show only the parity of their count, so a second signal undoes one.

    For data, `tileiras` pairs each barrier with one that holds the sender back. For tokens it does not, and
    a loop then signals more barriers than it waits for. A loop of large products is let through: it needs
    TMA, and an iteration takes far longer than a helper does to notice a signal. So is a loop that only
    announces data, where one barrier may hold back several loads.
    """
    if "mbarrier" not in ptx:
        return False
    for loop in _loops(ptx):
        kinds = [kind for kind, _ in set(_FIXED_BARRIER.findall(loop))]
        only_data = "arrive" not in kinds and "try_wait" in kinds
        if len(kinds) > 2 * kinds.count("try_wait") and not only_data and not _LARGE_PRODUCT.search(loop):
            return True
    return False


class _Block(NamedTuple):
    text: str
    successors: list[int]


def _blocks(ptx: str) -> list[_Block]:
    """The runs of instructions between labels and jumps."""
    texts = [""]
    for line in ptx.splitlines():
        if line.startswith("$L"):
            texts.append("")
        texts[-1] += line + "\n"
        if _JUMP.match(line):
            texts.append("")
    labels = {text.partition(":")[0]: i for i, text in enumerate(texts) if text.startswith("$L")}
    blocks = []
    for i, text in enumerate(texts):
        jump = _JUMP.match(text.rstrip().rpartition("\n")[2])
        successors = [labels[jump[2]]] if jump and jump[2] in labels else []
        if (not jump or jump[1]) and i + 1 < len(texts):
            successors.append(i + 1)
        blocks.append(_Block(text, successors))
    return blocks


def _loops(ptx: str) -> list[str]:
    """The text of each outermost loop: a largest set of blocks that all reach each other."""
    blocks = _blocks(ptx)
    reach = [0] * len(blocks)  # bit j of entry i: block j can follow block i
    changed = True
    while changed:
        before = list(reach)
        for i in reversed(range(len(blocks))):
            for successor in blocks[i].successors:
                reach[i] |= reach[successor] | 1 << successor
        changed = reach != before
    loops: dict[int, str] = {}
    for i, block in enumerate(blocks):
        if reach[i] >> i & 1:  # the blocks of one loop reach the same blocks
            loops[reach[i]] = loops.get(reach[i], "") + block.text
    return list(loops.values())
