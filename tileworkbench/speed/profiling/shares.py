"""Divides a launch's time: by where its warps stand, and by what they are waiting for.

The two differ. A warp stands at the first use of a value, while the load that it waits for is lines earlier.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from . import sass
from .evidence import Evidence, Instruction

SPILL_CYCLES = 8
"""About what it costs four warps to spill or reload a register."""
RUNNING, TURN = "selected", "not_selected"
WORDS = {
    RUNNING: "running",
    TURN: "ready, while another warp runs",
    "long_scoreboard": "waiting for memory",
    "short_scoreboard": "waiting for shared memory or a special function",
    "wait": "waiting for the last instruction",
    "math_pipe_throttle": "queueing for an arithmetic unit",
    "lg_throttle": "queueing to reach memory",
    "tex_throttle": "queueing to reach memory",
    "mio_throttle": "queueing for shared memory or a special function",
    "barrier": "waiting for other warps",
    "membar": "waiting for its writes to be seen",
    "drain": "waiting for its stores to finish",
    "gmma": "waiting for the tensor cores",
    "warpgroup_arrive": "waiting for the tensor cores",
    "sleeping": "asleep until data arrives",
    "no_instructions": "fetching instructions",
    "branch_resolving": "taking a branch",
    "imc_miss": "waiting for an argument or a constant",
    "dispatch_stall": "waiting to dispatch",
}
"""CUPTI's reasons in plain words."""

_AWAITED = {
    "long_scoreboard": (sass.MEMORY, sass.SPILLS),
    "short_scoreboard": (sass.SHARED, sass.ARITHMETIC, sass.TENSOR),
}
_UNIT_OF_REASON = {
    "long_scoreboard": sass.MEMORY,
    "drain": sass.MEMORY,
    "membar": sass.MEMORY,
    "sleeping": sass.MEMORY,
    "barrier": sass.BARRIERS,
    "gmma": sass.TENSOR,
    "no_instructions": sass.FETCH,
}


class Share(NamedTuple):
    """A part of the time: that of one instruction or, in an estimate, of one site. Reasons are in words."""

    share: float
    site: int
    instruction: Instruction | None
    reasons: Mapping[str, float]


def _estimated(evidence: Evidence) -> dict[tuple[int, str], float]:
    """Cycles by site and unit."""
    cycles: dict[tuple[int, str], float] = defaultdict(float)
    for number, site in enumerate(evidence.sites):
        cycles[number, sass.MEMORY] = site.memory_cycles
        cycles[number, sass.ARITHMETIC] = site.arithmetic_cycles
    for instruction in evidence.instructions if evidence.spill_bytes else ():
        if sass.unit(instruction.opcode) == sass.SPILLS:
            cycles[instruction.site, sass.SPILLS] += SPILL_CYCLES * evidence.sites[instruction.site].runs
    return {key: value for key, value in cycles.items() if value}


def _samples(evidence: Evidence) -> int:
    return sum(sum(each.stalls.values()) for each in evidence.instructions)


def standing(evidence: Evidence) -> list[Share]:
    """Where the warps stand, as Nsight Compute shows it too."""
    if evidence.estimated:
        costs = blame(evidence)
        by_site: dict[int, dict[str, float]] = {}
        for (site, unit), share in costs.items():
            by_site.setdefault(site, {})[unit] = share
        return [Share(sum(reasons.values()), site, None, reasons) for site, reasons in by_site.items()]
    total, found = _samples(evidence), []
    for instruction in evidence.instructions:
        reasons: dict[str, float] = {}
        for reason, count in instruction.stalls.items():
            words = WORDS.get(reason, "stalled for another reason")
            reasons[words] = reasons.get(words, 0) + count / total
        if reasons:
            found.append(Share(sum(reasons.values()), instruction.site, instruction, reasons))
    return found


def blame(evidence: Evidence) -> dict[tuple[int, str], float]:
    """Shares of the time by site and unit, with each wait charged to the instruction that is waited for."""
    if evidence.estimated:
        cycles = _estimated(evidence)
        return {key: value / sum(cycles.values()) for key, value in cycles.items()}
    total, found = _samples(evidence), dict[tuple[int, str], float]()
    places = {each.address: (each.site, sass.unit(each.opcode)) for each in evidence.instructions}
    for instruction in evidence.instructions:
        site, unit = places[instruction.address]
        for reason, count in instruction.stalls.items():
            awaited = [places[a] for a in instruction.waits_for if places[a][1] in _AWAITED.get(reason, ())]
            own = sass.ARITHMETIC if reason in (RUNNING, TURN) and unit == sass.BARRIERS else unit
            for place in awaited or [(site, _UNIT_OF_REASON.get(reason, own))]:
                found[place] = found.get(place, 0) + count / total / max(len(awaited), 1)
    return found


def issued(evidence: Evidence) -> dict[int, float]:
    """Each site's share of the instructions that ran."""
    if evidence.estimated:
        counts = Counter({number: site.instructions for number, site in enumerate(evidence.sites)})
    else:
        counts = Counter()
        for instruction in evidence.instructions:
            counts[instruction.site] += instruction.stalls.get(RUNNING, 0)
    return {site: count / counts.total() for site, count in counts.items() if count}
