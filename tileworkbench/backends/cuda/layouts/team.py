"""How many threads work on one tile block, and how many tile blocks share a CUDA block."""

from collections.abc import Sequence
from typing import NamedTuple

from ....analysis.flow import Analysis
from ....ir import Function, Op, Trait, Value, ops
from ....ir.thread_ops import WARP
from . import fragments
from .coalescing import VECTOR_BYTES, element_bytes, in_vectors, is_access, is_plain_load, widest_bytes
from .layout import log2
from .relations import UNROLLED, combined_bits, computed_anywhere, loop_depths, size_of, transposes
from .steps import Steps
from .streams import array_of, last_passes
from .work import HEAVY, instructions_per_element

MOST_THREADS, MOST_CLUSTER = 1024, 8
_FULL_BLOCK = 128
"""Smaller CUDA blocks start too slowly, and too few of them fit on a processor."""
_LARGE_BLOCK = 512
"""The most threads with which one CUDA block can load while the others on its processor store."""
_STREAMING = 256
"""Beyond these threads, it is better to give each more elements: all repeat the work on the scalars."""
_CLUSTERED = 256
"""The threads of each CUDA block in a cluster, so that several of them share a processor."""
_SINGLE_WORDS = 56
"""The most registers that a thread loads one by one, as each needs its own address and mask."""
_ACCUMULATED = 128
"""The most elements of accumulators for one thread, which leaves registers for the operands."""
_SMALL_SPILL = 256
"""Up to these bytes, a product loses less to a spill than to smaller fragments."""


class Team(NamedTuple):
    """`threads` work on one tile block. With a `cluster`, they are spread over that many CUDA blocks."""

    threads: int
    cluster: int
    reason: str
    alone: bool = False
    """Whether a CUDA block may take all of its processor's registers. NVRTC would spill to fit two."""

    def blocks_per_group(self, has_barriers: bool) -> int:
        """A barrier stops a whole CUDA block, unless one warp is all that it is meant for."""
        if has_barriers and self.threads > WARP:
            return 1
        return max(_FULL_BLOCK // self.threads, 1)


class _DiffersByBlock(Analysis[bool]):
    transfer = {
        spec: (lambda op, *operands: op.spec is ops.get_tile_block_id or any(operands))
        for spec in ops.BY_NAME.values()
        if spec.pure or spec is ops.for_
    }

    def __init__(self, function: Function) -> None:
        self._params = set(function.params)
        super().__init__(function)

    def unknown(self, value: Value) -> bool:
        return value not in self._params

    def meet(self, a: bool, b: bool) -> bool:
        return a or b


def _may_share_a_warp(function: Function) -> bool:
    """Blocks in one warp must all take the same path, and none may wait for another."""
    differs = _DiffersByBlock(function)
    for op in function.ops:
        steering = op.operands[:3] if op.spec in (ops.if_, ops.for_) else ()
        if op.spec in (ops.loop, ops.print_tko) or any(differs[value] for value in steering):
            return False
    return True


def _suits_a_cluster(function: Function) -> bool:
    """Whether the threads need exchange no more than the results of long reductions."""
    for op in function.ops:
        if op.spec in (ops.scan, ops.permute, ops.cat, ops.extract, ops.print_tko, ops.loop):
            return False
        if op.spec is ops.reduce and op.result.type.size > 4:
            return False
    return True


def _for_products(products: list[Op], spills: int) -> Team:
    accumulators = sum(op.result.type.size for op in products)
    threads = max((2 << log2(accumulators - 1)) // _ACCUMULATED, WARP)
    reason = "each warp keeps its part of the accumulator in registers"
    return Team(min(threads << spills, MOST_THREADS), 1, reason)


def _is_persistent(function: Function) -> bool:
    """Whether blocks loop over a share of the work, which suggests that there are only a few of them."""
    specs = {op.spec for op in function.ops if op.rule != UNROLLED}
    return {ops.get_num_tile_blocks, ops.for_} <= specs


class _Workload:
    """What a kernel does with its largest tiles."""

    def __init__(self, function: Function, steps: Steps) -> None:
        free, depths = computed_anywhere(function), loop_depths(function.body)
        sizes = [size_of(value, op) for op in function.ops for value in op.results if value not in free]
        sizes += [size_of(value) for op in function.ops if not op.spec.pure for value in op.operands]
        self.largest = max(sizes, default=1)
        large = [op for op in function.ops if is_access(op) and op["pointers"].type.size * 2 >= self.largest]
        read = {array_of(op, function): element_bytes(op) for op in large if not op.spec.has(Trait.WRITES)}
        self.loaded = sum(read.values()) or 4
        """The bytes that are read for each element."""
        self.widest = max(read.values(), default=4)
        self.aligned = all(widest_bytes(op, steps) == VECTOR_BYTES for op in large)
        singly = [op for op in large if is_plain_load(op) and not in_vectors(op, steps)]
        self.single_words = sum(max(element_bytes(op) // 4, 1) for op in singly)
        """The registers for each element that loads fill one by one."""
        self.heavy = instructions_per_element(function, self.largest) >= HEAVY
        self.looped = any(depths[op] for op in large)
        combining = [op for op in function.ops if op.spec.has(Trait.COMBINES) and depths[op] >= self.looped]
        combining = [op for op in combining if size_of(op.operands[0]) * 2 >= self.largest]
        self.combines = len(combining)
        """How many reductions and scans there are."""
        self.along_rows = any(1 in combined_bits(op) for op in combining)
        self.reckons_places = bool(singly) and all(
            op["pointers"] in free and not steps[op["pointers"]].rising for op in singly
        )
        """Whether the loads work out where each row and column is, as when they mirror or wrap round."""


def _threads(function: Function, work: _Workload) -> tuple[int, str]:
    """How many threads suit the largest tile, and why."""
    many = max(work.largest // 8, 1)
    if any(op.spec.has(Trait.PRODUCT) for op in function.ops):
        return work.largest // 32, "each thread multiplies a small block of the product"
    if work.looped and _is_persistent(function):
        return min(many, MOST_THREADS), "there may be few blocks, so each must keep many loads in flight"
    if last_passes(function):
        reason = "few blocks at a time then leave their rows in the L2 cache for the second pass"
        most = max(_STREAMING, work.largest // 32) if work.combines else _LARGE_BLOCK
        return min(many, most, _LARGE_BLOCK), reason
    if work.combines:
        threads = max(work.largest // _combined_by_one(work), min(many // 2, _FULL_BLOCK) * work.looped)
        return threads, "the fewer threads share a row, the less they have to exchange"
    if work.looped:
        return many, "the loop keeps several iterations' loads in flight"
    if not work.aligned and any(map(transposes, function.ops)):
        threads = min(many, MOST_THREADS)
    else:
        most = 64 if work.aligned and work.loaded <= 2 and not work.heavy else 32
        threads = min(work.largest // _streamed_by_one(work), max(_STREAMING, work.largest // most))
    return threads, "that keeps enough loads in flight to cover the memory's latency"


def _combined_by_one(work: _Workload) -> int:
    """The elements of a reduction or scan for one thread."""
    threads = work.largest // 32
    if work.looped or threads <= WARP:
        return 32
    # Narrow elements stay packed while they wait for a single reduction, and smaller blocks overlap better.
    packed = work.aligned and work.widest <= 2 and work.loaded <= 4 and work.combines == 1
    if packed and _STREAMING <= threads <= MOST_THREADS:
        return 64
    return 16 if work.along_rows and work.single_words and work.heavy and work.widest >= 4 else 32


def _streamed_by_one(work: _Workload) -> int:
    """The elements for one thread, where each is computed by itself."""
    # Narrow accesses take longer to set up, which heavy arithmetic leaves no time for.
    least = 16 if work.heavy and not work.aligned and work.widest <= 2 else 8
    if work.reckons_places and not work.heavy and work.widest <= 2:
        least = 32
    room = _SINGLE_WORDS // max(work.single_words, 1)
    return min(max(32 >> log2(work.loaded), least), 1 << log2(max(room, 1)))


def choose_team(function: Function, steps: Steps, target: int, spills: Sequence[int]) -> Team:
    """`spills` has the bytes that each earlier team spilled. Each doubles the threads."""
    products = [op for op in function.ops if op.spec.has(Trait.PRODUCT)]
    if on_cores := [op for op in products if fragments.on_tensor_cores(op, target)]:
        return _for_products(on_cores, sum(spilled > _SMALL_SPILL for spilled in spills))
    work = _Workload(function, steps)
    threads, reason = _threads(function, work)
    if (threads := threads << len(spills)) < WARP:
        # Neighbouring lanes should still read whole lines of memory together.
        threads = min(max(threads, 8), work.largest) if _may_share_a_warp(function) else WARP
    # One CUDA block on a processor cannot load while it computes, which matters if there is much to compute.
    too_wide = threads > MOST_THREADS >> work.heavy and work.largest // threads > 8
    if too_wide and work.combines and target >= 90 and not products and _suits_a_cluster(function):
        cluster = min(threads // _CLUSTERED, MOST_CLUSTER)
        reason = "one processor's registers cannot hold the row"
        return Team(min(threads, cluster * MOST_THREADS), cluster, reason)
    return Team(min(threads, MOST_THREADS), 1, reason, alone=bool(spills) and threads >= MOST_THREADS)
