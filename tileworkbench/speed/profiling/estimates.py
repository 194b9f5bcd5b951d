"""Bytes, sectors, instructions and cycles for each expression of a launch, worked out with no GPU.

The outline says how often each op runs. A few blocks on the interpreter show which addresses it touches.
"""

import contextlib
import math
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tileworkbench import interpreter, runtime
from tileworkbench.analysis.outline import Outline, is_arithmetic, outline
from tileworkbench.compiler import Compilation
from tileworkbench.display.text import counted
from tileworkbench.interpreter.access import Access, verb
from tileworkbench.ir import Function, Loc, Op, Trait, Value, ops, types
from tileworkbench.runtime import sandbox
from tileworkbench.runtime.arrays import Array
from tileworkbench.runtime.specialise import ALIGNMENT
from tileworkbench.speed.work import least_bytes, work_of

from .evidence import APPROXIMATION, ENTRY, SECTOR, Site, Traffic

WATCHED_BLOCKS = 3
WATCHED_VISITS = 4
"""Of each memory op."""
MOST_STEPS = 5000
WARP = 32

# One processor of an H100, in a cycle. Other GPUs have much the same proportions.
PROCESSORS = 132
ISSUED = 4
DRAM_BYTES, L2_BYTES = 13, 32
FLOPS_BY_BITS = {4: 8192, 8: 8192, 16: 4096, 32: 2048, 64: 256}
PLAIN_FLOPS = 256
"""Without tensor cores."""
ATOMIC_CYCLES = 5
"""Between two updates of one address."""

_COSTS = {
    "divi": 20, "remi": 20, "divf": 10, "remf": 40, "sqrt": 8, "rsqrt": 4, "exp": 8, "exp2": 4, "log": 20,
    "log2": 20, "sin": 25, "cos": 25, "tan": 35, "sinh": 25, "cosh": 15, "tanh": 16, "pow": 60, "powi": 30,
    "atan2": 40,
}  # fmt: skip
"""About how many instructions an element takes, where that is more than one or two."""
FLOAT64 = 8
"""How much longer it takes than float32: twice on an H100, and 64 times on a consumer GPU."""
_PRODUCTS = (ops.mmaf, ops.mmai, ops.mmaf_scaled)
_SHUFFLING = {ops.reduce: 2, ops.scan: 4, ops.permute: 2}


DATA_DECIDE = (
    "The data decide how often parts of this kernel run, so its bytes and products, and with them its "
    "roofline, are scaled up from a few blocks."
)
OUTSIDE = "Some tiles lie wholly outside their arrays, which is undefined: check the grid, or run tw.debug."


class Estimate(NamedTuple):
    """The first site is the kernel's `def`. `bytes` and `flops` are as in the evidence."""

    sites: dict[Loc, Site]
    bytes: float
    flops: float
    notes: list[str]


@dataclass
class _Seen:
    """Totals over the tiles that one memory op was seen to touch."""

    array: str = ""
    visits: int = 0
    tiles: int = 0
    elements: int = 0
    sectors: int = 0
    bits: int = 0


class _Enough(Exception):
    pass


class _Watcher(interpreter.Monitor):
    def __init__(self) -> None:
        self.seen: dict[Op, _Seen] = defaultdict(_Seen)
        self.runs = Counter[Op]()
        self.steps = 0

    def fault(self, fault: interpreter.Fault, batch: interpreter.Batch) -> None:
        """Faults are for `tw.debug` to report."""

    def computed(self, op: Op, batch: interpreter.Batch) -> None:
        self.runs[op] += len(batch)
        self.steps += 1
        if self.steps > MOST_STEPS:
            raise _Enough

    def accessing(self, op: Op, batch: interpreter.Batch, access: Access) -> None:
        seen = self.seen[op]
        if seen.visits == WATCHED_VISITS:
            return
        seen.visits, seen.tiles = seen.visits + 1, seen.tiles + access.shape[0]
        for part in access.parts:
            offsets, bits = part.offsets(), max(access.element.bits, 4 if access.element.bits == 4 else 8)
            sectors = (part.region.start + offsets.reshape(len(offsets), -1) * bits // 8) // SECTOR
            seen.array, seen.bits = part.region.name, bits
            seen.elements += offsets.size
            seen.sectors += len(np.unique(sectors * access.shape[0] + access.lanes(part)[:, None]))


def _floats_steer(function: Function, found: Outline) -> bool:
    """Whether an address, a branch or a loop may depend on floats in memory."""

    def floats(values: Sequence[Value]) -> bool:
        return any(isinstance(x.type, types.TileType) and x.type.element.is_float for x in values)

    converts = any(
        op.spec.has(Trait.ELEMENTWISE) and floats(op.operands) and not floats(op.results)
        for op in function.ops
    )
    return converts and (not found.exact or any(access.from_data for access in found.accesses))


def _watch(
    launch: runtime.Launch, function: Function, found: Outline
) -> tuple[dict[Op, _Seen], dict[Op, float]]:
    """What a few blocks touch, and how often each op runs in all. Floats that steer nothing read as zeros."""
    needed = _floats_steer(function, found)
    replay = sandbox.Replay(launch, blank=lambda array: "float" in array.dtype.name and not needed)
    context, watcher = replay.context(), _Watcher()
    context.monitor = watcher
    blocks = sorted({context.size * i // WATCHED_BLOCKS for i in range(WATCHED_BLOCKS)})
    runs = found.runs
    with contextlib.suppress(_Enough, interpreter.Fault):  # a block may wait for one that does not run here
        interpreter.execute(function, replay.values, context, blocks)
        runs = runs if found.exact else {}
    if not found.exact:  # blocks that were stopped early give only a lower bound
        scale = context.size / len(blocks)
        runs = runs | {op: max(count * scale, runs.get(op, 0)) for op, count in watcher.runs.items()}
    return watcher.seen, runs


def misalignment(array: Array) -> str:
    """What stops loads of 16 bytes, to follow the array's name; "" if nothing does."""
    if past := array.address % ALIGNMENT:
        return f"starts {counted(past, 'byte')} past a multiple of {ALIGNMENT}"
    axes = sorted((stride, size) for stride, size in zip(array.strides, array.shape) if size > 1)
    for stride, _ in axes[1:]:
        if stride * array.itemsize % ALIGNMENT:
            return f"has rows {stride * array.itemsize:,} bytes apart, which is no multiple of {ALIGNMENT}"
    if axes and axes[0][1] % ALIGNMENT:
        return f"has a length of {axes[0][1]:,}, which is no multiple of {ALIGNMENT}"
    return ""


def _traffic(op: Op, runs: float, seen: _Seen, array: Array) -> Traffic:
    elements, sectors = runs * seen.elements / seen.tiles, runs * seen.sectors / seen.tiles
    collisions = max(elements / math.prod(array.shape), 1) if verb(op) == "atomic" else 1
    return Traffic(verb(op), seen.array, elements * seen.bits / 8, sectors, misalignment(array), collisions)


def _memory_cycles(traffic: Traffic, array: Array) -> float:
    """Updates of one address take their turns while every processor waits."""
    from_memory = min(traffic.sectors * SECTOR, len(array.span))
    queueing = (traffic.collisions - 1) * ATOMIC_CYCLES * PROCESSORS
    return max(from_memory / DRAM_BYTES, traffic.sectors * SECTOR / L2_BYTES, queueing)


def _worked_on(op: Op) -> types.TileType | None:
    """The largest tile among an op's operands and results, or the first operand of a product."""
    tiles = [value.type for value in (*op.operands, *op.results) if isinstance(value.type, types.TileType)]
    return tiles[0] if op.spec in _PRODUCTS else max(tiles, key=lambda tile: tile.size, default=None)


def _cost(op: Op, fast_math: bool) -> int:
    cost = _COSTS.get(op.spec.name, 1)
    if is_arithmetic(op) and op.result.type.element is types.f64:
        return cost * FLOAT64
    approximates = (
        cost > 1 and op.result.type.element is types.f32 and (fast_math or op.get("rounding") == "approx")
    )
    return APPROXIMATION if approximates else cost


def _flops(product: Op) -> int:
    return 2 * product.result.type.size * product["lhs"].type.shape[-1]


def _arithmetic(op: Op, fast_math: bool) -> tuple[float, float]:
    """The instructions of one run of `op`, and their cycles."""
    tile = _worked_on(op)
    if tile is None:
        return 0, 0
    if op.spec in _PRODUCTS:
        flops = _flops(op)
        if tile.element is types.f32:
            return flops / 2 / WARP, flops / PLAIN_FLOPS
        return flops / 4096, flops / FLOPS_BY_BITS.get(tile.element.bits, FLOPS_BY_BITS[32])
    if op.spec.has(Trait.READS | Trait.WRITES):
        each = 0.25
    elif op.spec.has(Trait.ELEMENTWISE):
        each = _cost(op, fast_math)
    else:
        each = _SHUFFLING.get(op.spec, 0)
    instructions = each * max(tile.size / WARP, 1)
    return instructions, instructions / ISSUED


def _sums_products(op: Op, producers: dict[object, Op]) -> bool:
    """Whether `op` adds up an outer product along its third axis, as a matmul written without `mma` does."""
    product = producers.get(op.operands[0]) if op.spec is ops.reduce else None
    if not product or product.spec is not ops.mulf or sum(n >= 8 for n in product.result.type.shape) < 3:
        return False
    return all(value in producers and producers[value].spec is ops.broadcast for value in product.operands)


def _site(loc: Loc, op: str, **figures: Any) -> Site:
    callers = tuple(place.line for place in loc.chain()[:-1])
    elsewhere = "" if loc.file == loc.chain()[0].file else os.path.basename(loc.file).strip("<>")
    return Site(loc.file, loc.line, loc.source().strip(), callers, op, elsewhere=elsewhere, **figures)


def _summed(found: Sequence[Traffic]) -> Traffic | None:
    """An expression has several accesses where a pass has split its loop."""
    if not found:
        return None
    most = max(found, key=lambda each: each.sectors)
    moved, sectors = sum(each.bytes for each in found), sum(each.sectors for each in found)
    return Traffic(most.verb, most.array, moved, sectors, most.misalignment, most.collisions)


def stays_inside(found: Outline) -> bool:
    """Whether no tile is known to lie wholly outside its array."""
    return not any(
        ((index.astype(int) * extent >= length) & (access.times > 0)).any()
        for access in found.accesses
        if access.index and access.tile and access.layout
        for index, extent, length in zip(access.index, access.tile, access.layout.shape)
    )


def _watched_bytes(launch: runtime.Launch, sites: Mapping[Loc, Site]) -> float:
    asked: dict[str, dict[str, float]] = {"load": defaultdict(float), "store": defaultdict(float)}
    for site in sites.values():
        if traffic := site.traffic:
            for way in asked if traffic.verb == "atomic" else (traffic.verb,):
                asked[way][traffic.array] += traffic.bytes
    return sum(least_bytes(launch, each) for each in asked.values())


def estimate(launch: runtime.Launch, compilation: Compilation) -> Estimate:
    """`compilation` is the launch's final one."""
    found = outline(compilation.function, launch.grid, launch.values)
    seen, runs = _watch(launch, compilation.function, found)
    sites = _sites(launch, compilation, seen, runs)
    return Estimate(
        sites,
        work_of([launch]).bytes if found.exact else _watched_bytes(launch, sites),
        sum(count * _flops(op) for op, count in runs.items() if op.spec in _PRODUCTS),
        [DATA_DECIDE] * (not found.exact) + [OUTSIDE] * (not stays_inside(found)),
    )


def _sites(
    launch: runtime.Launch, compilation: Compilation, seen: Mapping[Op, _Seen], runs: Mapping[Op, float]
) -> dict[Loc, Site]:
    function, fast_math = (
        compilation.function,
        compilation.options.fast_math and compilation.backend == "cuda",
    )
    producers: dict[object, Op] = {result: op for op in function.ops for result in op.results}
    start = compilation.loc
    by_place: dict[Loc, list[Op]] = defaultdict(list)
    for op in function.ops:
        by_place[op.loc or start].append(op)
    sites = {start: _site(start, ENTRY)}
    for loc, group in by_place.items():
        costs = {op: [runs.get(op, 0) * figure for figure in _arithmetic(op, fast_math)] for op in group}
        accesses = [op for op in group if op in seen and seen[op].array in launch.arrays]
        arrays = [launch.arrays[seen[op].array] for op in accesses]
        traffic = [_traffic(op, runs.get(op, 0), seen[op], array) for op, array in zip(accesses, arrays)]
        main = max(accesses or group, key=lambda op: (costs[op][1], bool(op.regions)))
        tile = _worked_on(main)
        sites[loc] = _site(
            loc,
            main.spec.name,
            element=str(tile.element) if tile and not accesses else "",
            cost=_cost(main, fast_math),
            runs=max(runs.get(op, 0) for op in group),
            instructions=sum(instructions for instructions, _ in costs.values()),
            arithmetic_cycles=sum(cycles for _, cycles in costs.values()),
            memory_cycles=sum(map(_memory_cycles, traffic, arrays)),
            traffic=_summed(traffic),
            is_product=any(op.spec in _PRODUCTS or _sums_products(op, producers) for op in group),
        )
    return sites
