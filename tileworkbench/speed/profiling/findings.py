"""Why a launch is slow. Each rule looks for one cause, and weighs it by the share of the time it explains."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from tileworkbench.display.text import counted

from . import limits, sass, shares
from .estimates import L2_BYTES, PROCESSORS
from .evidence import APPROXIMATION, SECTOR, Evidence, Site
from .sampling import CYCLES_PER_SECOND

LEAST_WEIGHT = 0.1
EXPLAINED = 0.3
"""Causes that weigh less in all leave the time unexplained."""
WORTH_SPLITTING = 10_000
"""Cycles of work in one block."""
MANY_COLLISIONS = 64
MANY_CONFLICTS = 0.3
SHORT = 8e-6
"""Seconds, of which starting and draining the GPU take about half."""


@dataclass(frozen=True, repr=False)
class Finding:
    """A cause, at the line that causes it. `weight` is about the share of the time that it explains."""

    kind: str
    site: Site
    weight: float
    message: str

    @property
    def line(self) -> int:
        return self.site.line

    @property
    def title(self) -> str:
        called = f" (called from line {self.site.callers[-1]})" if self.site.callers else ""
        return f"Line {self.site.label}{called}, {self.kind.replace('-', ' ')}"

    def __repr__(self) -> str:
        return f"{self.title}: {self.message}"


class _Launch:
    """The evidence, with the sums that several rules need."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.sites = evidence, evidence.sites
        self.blame, self.issued = shares.blame(evidence), shares.issued(evidence)
        self.traffic = {number: site.traffic for number, site in enumerate(self.sites) if site.traffic}
        self.sectors = max(sum(each.sectors for each in self.traffic.values()), 1)
        self.memory = sum(self.waiting(sass.MEMORY).values())

    def waiting(self, unit: str) -> dict[int, float]:
        return {site: share for (site, blamed), share in self.blame.items() if blamed == unit}

    def computing(self, site: int) -> float:
        """Where warps queue to issue, even those that wait for memory are held up by the instructions."""
        own = sum(self.blame.get((site, unit), 0) for unit in (sass.ARITHMETIC, sass.SHARED))
        issuing = self.evidence.issuing or 0
        return max(own, issuing * self.issued.get(site, 0) if issuing >= limits.BOUND else 0)

    def part_of_line(self, number: int) -> float:
        """A site's part of its line's arithmetic, by estimate: machine code mixes a line's expressions."""
        own = self.sites[number]
        line = {
            other: site.arithmetic_cycles
            for other, site in enumerate(self.sites)
            if (site.file, site.line, site.callers) == (own.file, own.line, own.callers)
        }
        return sum(map(self.computing, line)) * own.arithmetic_cycles / (sum(line.values()) or 1)

    def found(
        self, kind: str, weights: dict[int, float], message: str | Callable[[int], str]
    ) -> Iterator[Finding]:
        """One finding with all the weight, at the heaviest site."""
        if weights:
            site = max(weights, key=weights.__getitem__)
            words = message if isinstance(message, str) else message(site)
            yield Finding(kind, self.sites[site], min(sum(weights.values()), 1), words)


def _cycles(evidence: Evidence) -> float:
    """Of all the processors that get a block; 0 if the launch was not timed."""
    return (evidence.seconds or 0) * CYCLES_PER_SECOND * min(evidence.processors, evidence.blocks)


def _strided(launch: _Launch) -> Iterator[Finding]:
    def message(site: int) -> str:
        traffic = launch.traffic[site]
        scattered = traffic.sectors > launch.sites[site].runs
        cause = "its elements are not neighbours in memory" if scattered else "its tile is smaller than one"
        return (
            f"this {traffic.verb} uses {SECTOR / traffic.spread:.0f} of the {SECTOR} bytes in each sector of "
            f"`{traffic.array}` that it touches, because {cause}."
        )

    # A clogged L2 cache stalls warps in many ways, so sectors weigh at least their time there.
    cycles = _cycles(launch.evidence)
    busy = max(launch.memory, min(launch.sectors * SECTOR / L2_BYTES / cycles, 1) if cycles else 0)
    weights = {
        site: busy * traffic.sectors / launch.sectors * (1 - 1 / traffic.spread)
        for site, traffic in launch.traffic.items()
        if traffic.is_strided and traffic.collisions < MANY_COLLISIONS
    }
    return launch.found("strided-access", weights, message)


def _misaligned(launch: _Launch) -> Iterator[Finding]:
    widths: dict[int, list[int]] = {}
    for instruction in launch.evidence.instructions:
        if width := sass.width(instruction.opcode):
            widths.setdefault(instruction.site, []).append(width)
    narrow = {
        site: max(widths[site])
        for site, traffic in launch.traffic.items()
        if traffic.misalignment and max(widths.get(site, [16])) <= 4 and not traffic.is_strided
    }

    def message(site: int) -> str:
        traffic = launch.traffic[site]
        return (
            f"`{traffic.array}` {traffic.misalignment}, so a thread's {traffic.verb} moves "
            f"{counted(narrow[site], 'byte')} at a time, not 16."
        )

    weights = {
        site: (launch.blame.get((site, sass.MEMORY), 0) + launch.computing(site)) * (1 - width / 16)
        for site, width in narrow.items()
    }
    return launch.found("misaligned", weights, message)


def _contended(launch: _Launch) -> Iterator[Finding]:
    def message(site: int) -> str:
        traffic = launch.traffic[site]
        return (
            f"each element of `{traffic.array}` gets about {traffic.collisions:,.0f} updates, "
            "which take their turns one by one."
        )

    cycles = max(sum(site.memory_cycles for site in launch.sites), 1)
    weights = {
        site: launch.memory * launch.sites[site].memory_cycles / cycles
        for site, traffic in launch.traffic.items()
        if traffic.collisions >= MANY_COLLISIONS
    }
    return launch.found("atomic-contention", weights, message)


def _spilling(launch: _Launch) -> Iterator[Finding]:
    spilled = launch.evidence.spill_bytes
    message = f"the tiles do not fit in registers, so each thread keeps {spilled:,} bytes in memory."
    weights = launch.waiting(sass.SPILLS) if spilled else {}
    products = [number for number, site in enumerate(launch.sites) if site.is_product]
    if products:  # it is their accumulators that fill the registers, whichever line gets the spill code
        weights = {max(products, key=lambda number: weights.get(number, 0)): sum(weights.values())}
    return launch.found("spill", weights, message)


def _small_grid(launch: _Launch) -> Iterator[Finding]:
    evidence = launch.evidence
    processors = evidence.processors or PROCESSORS
    cycles = sum(site.arithmetic_cycles + site.memory_cycles for site in launch.sites)
    if evidence.blocks < 0.75 * processors and cycles / evidence.blocks >= WORTH_SPLITTING:
        site = next((each for each in launch.sites if each.op == "get_tile_block_id"), launch.sites[0])
        message = (
            f"only {evidence.blocks} of the {processors} processors of "
            f"{'this GPU' if evidence.processors else 'an H100'} get a block, and the rest are idle."
        )
        # A processor with one block has few warps to turn to, so more blocks would fill its idle cycles too.
        used = evidence.blocks / processors * (evidence.issuing or 1)
        yield Finding("small-grid", site, 1 - max(used, limits.roofline_share(evidence) or 0), message)


def _slow_math(launch: _Launch) -> Iterator[Finding]:
    def message(number: int) -> str:
        site = launch.sites[number]
        if site.element == "f64":
            return f"`{site.op}` works in float64, which is far slower than float32."
        rounded = "" if site.element.startswith("i") else ", to round as the language requires"
        return f"`{site.op}` takes about {site.cost} instructions an element{rounded}."

    weights = {
        number: launch.part_of_line(number) * (1 - APPROXIMATION / site.cost)
        for number, site in enumerate(launch.sites)
        if site.is_costly
    }
    return launch.found("slow-math", weights, message)


def _no_tensor_cores(launch: _Launch) -> Iterator[Finding]:
    instructions = launch.evidence.instructions
    uses_them = {each.site for each in instructions if sass.unit(each.opcode) == sass.TENSOR}

    def misses_them(number: int, site: Site) -> bool:
        return number not in uses_them if instructions else site.element == "f32" or site.op == "reduce"

    def message(number: int) -> str:
        site = launch.sites[number]
        if site.op == "reduce":
            return "this sum of products is a matrix product, but only `ct.mma` and `@` use the tensor cores."
        if site.element == "f32":
            return "the tensor cores multiply tfloat32 and narrower types, and these tiles are float32."
        return "these tiles are too small for the tensor cores, or of a type that they do not take."

    products = {n: site for n, site in enumerate(launch.sites) if site.is_product and misses_them(n, site)}
    cycles = max(sum(site.arithmetic_cycles + site.memory_cycles for site in launch.sites), 1)
    weights = {n: max(launch.computing(n), site.arithmetic_cycles / cycles) for n, site in products.items()}
    return launch.found("no-tensor-cores", weights, message)


def conflict_weight(evidence: Evidence) -> float:
    """The share of the time that bank conflicts explain, if that is enough to matter. Each takes a cycle."""
    if limits.conflict_share(evidence) < MANY_CONFLICTS or not evidence.seconds:
        return 0
    weight = min(evidence.counters["bank_conflicts"] / _cycles(evidence), 1)
    return weight if weight >= LEAST_WEIGHT else 0


def _bank_conflicts(launch: _Launch) -> Iterator[Finding]:
    repeats = Counter[int]()
    for instruction in launch.evidence.instructions:
        repeats[instruction.site] += instruction.repeats
    parts: Mapping[int, float] = +repeats or launch.waiting(sass.SHARED)
    message = (
        f"{limits.conflict_share(launch.evidence):.0%} of the passes through shared memory are repeats, "
        "made because threads of a warp want different words of one bank."
    )
    scale = conflict_weight(launch.evidence) / (sum(parts.values()) or 1)
    return launch.found("bank-conflicts", {site: part * scale for site, part in parts.items()}, message)


def _symptoms(launch: _Launch) -> Iterator[Finding]:
    """Where the time goes, for a launch that no cause explains."""
    messages = {
        "memory-latency": (sass.MEMORY, "warps wait for this access, with too few others in flight."),
        "shared-memory": (sass.SHARED, "threads exchange elements through shared memory here."),
        "barriers": (sass.BARRIERS, "warps wait here for the slowest of their block."),
        "long-code": (sass.FETCH, "warps wait for instructions, as the code does not fit in its cache."),
        "instructions": (sass.ARITHMETIC, "this line takes the largest part of the arithmetic."),
    }
    for kind, (unit, message) in messages.items():
        yield from launch.found(kind, launch.waiting(unit), message)


_CAUSES = (
    _strided, _misaligned, _contended, _spilling, _small_grid, _slow_math, _no_tensor_cores, _bank_conflicts,
)  # fmt: skip


def _causes(launch: _Launch) -> list[Finding]:
    return [finding for rule in _CAUSES for finding in rule(launch) if finding.weight >= LEAST_WEIGHT]


def _at_roofline(evidence: Evidence) -> bool:
    return (limits.roofline_share(evidence) or 0) >= limits.AT_ROOFLINE


def need_counters(evidence: Evidence) -> bool:
    """Whether warps wait for shared memory with no cause in sight, so that its banks may conflict."""
    if evidence.estimated:
        return False
    launch = _Launch(evidence)
    explained = sum(finding.weight for finding in _causes(launch)) >= EXPLAINED
    return sum(launch.waiting(sass.SHARED).values()) >= LEAST_WEIGHT and not (
        explained or _at_roofline(evidence)
    )


def findings(evidence: Evidence) -> list[Finding]:
    """The causes, heaviest first. A launch at the roofline has none."""
    if _at_roofline(evidence):
        return []
    if evidence.seconds and evidence.seconds < SHORT:
        message = "starting and draining the GPU take much of so short a launch."
        return [Finding("short-launch", evidence.sites[0], 1, message)]
    launch = _Launch(evidence)
    causes = _causes(launch)
    if not evidence.estimated and sum(finding.weight for finding in causes) < EXPLAINED:
        causes += sorted(_symptoms(launch), key=lambda finding: finding.weight)[-1:]
    return sorted(causes, key=lambda finding: -finding.weight)
