"""What bounds a launch, and how near it comes to that limit."""

from tileworkbench.display.text import duration
from tileworkbench.explorer.heat import percent

from .evidence import Evidence

BOUND = 0.6
"""A unit this busy is taken to set the pace."""
NEAR_ROOFLINE, AT_ROOFLINE = 0.7, 0.8

_COUNTED = {
    "dram_busy": "Memory traffic",
    "l2_busy": "The L2 cache",
    "l1_busy": "L1 and shared memory traffic",
}


def size(count: float) -> str:
    scale, unit = next(pair for pair in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (0, "B")) if count >= pair[0])
    return f"{float(f'{count / (scale or 1):.3g}'):g} {unit}"


def _floors(evidence: Evidence) -> tuple[float, float]:
    """The seconds of a copy of its bytes, and of its products at the rate of torch's matmul."""
    return evidence.bytes / evidence.bandwidth, evidence.flops and evidence.flops / evidence.matmul_rate


def roofline_share(evidence: Evidence) -> float | None:
    """The least time that its bytes and products allow, over the time that it takes."""
    return max(_floors(evidence)) / evidence.seconds if evidence.seconds else None


def bound(evidence: Evidence) -> str:
    """One sentence."""
    if not evidence.seconds:
        memory = sum(site.memory_cycles for site in evidence.sites)
        arithmetic = sum(site.arithmetic_cycles for site in evidence.sites)
        limit, other = ("memory", "arithmetic") if memory >= arithmetic else ("arithmetic", "memory")
        ratio = min(memory, arithmetic) / max(memory, arithmetic, 1e-9)
        return (
            f"By estimate {limit} bounds it, and {other} takes {ratio:.0%} as long; "
            f"{size(evidence.bytes)} must move."
        )
    copy, products = _floors(evidence)
    share = max(copy, products) / evidence.seconds
    if copy >= products:
        name, floor = "Memory traffic", f"a copy of its {size(evidence.bytes)} takes {duration(copy)}"
    else:
        name, floor = "Matrix arithmetic", f"torch's matmul does as much in {duration(products)}"
    if share >= NEAR_ROOFLINE and share >= (evidence.issuing or 0) or share >= AT_ROOFLINE:
        return f"{name} bounds it, at {percent(share)} of the limit: {floor}."
    busy = {words: evidence.counters[key] for key, words in _COUNTED.items() if key in evidence.counters}
    busy["Issuing instructions"] = (evidence.issuing or 0) * min(evidence.blocks / evidence.processors, 1)
    unit = max(busy, key=busy.__getitem__)
    rest = f"it runs at {percent(share)} of the roofline, as {floor}."
    if busy[unit] >= BOUND:
        return f"{unit} bounds it, at {busy[unit]:.0%} of that limit; {rest}"
    return f"Waiting bounds it; {rest}" if not evidence.estimated else rest[0].upper() + rest[1:]


def counter_lines(evidence: Evidence) -> list[str]:
    if not (counters := evidence.counters):
        return []
    needed = max(evidence.bytes, 1)
    traffic = ", ".join(
        f"{name} {size(counters[key])} ({counters[key] / needed:.2f}×)"
        for name, key in (("DRAM", "dram_bytes"), ("L2", "l2_bytes"))
    )
    # Compilers also move constants through that unit, so it is never quite idle.
    tensor = f"Tensor cores busy {counters['tensor_cores']:.0%}. " if evidence.flops else ""
    return [
        f"Traffic: {size(evidence.bytes)} needed, {traffic}.",
        f"Occupancy {counters['occupancy']:.0%}. {tensor}"
        f"Bank conflicts cause {conflict_share(evidence):.0%} of the passes through shared memory.",
    ]


def conflict_share(evidence: Evidence) -> float:
    counters = evidence.counters
    return min(counters["bank_conflicts"] / max(counters["shared_passes"], 1), 1) if counters else 0
