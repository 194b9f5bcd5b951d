"""Which launch, block and store wrote each element of an array, and which elements none did."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from tileworkbench import debugger, runtime
from tileworkbench.analysis.outline import Access, Layout
from tileworkbench.checking.effects import arguments_before, effects_of
from tileworkbench.ir import Loc
from tileworkbench.runtime import Launch, sandbox
from tileworkbench.runtime.arguments import Slot
from tileworkbench.runtime.arrays import Array

MOST_TRACED_ELEMENTS = 1 << 23
MOST_TRACED_FLOPS = 5e9
"""Past these, following a scatter on the interpreter would take more than a few seconds."""
NOBODY = -1


class Origin(NamedTuple):
    """The block and the store that wrote an element."""

    kernel: str
    block: tuple[int, ...]
    loc: Loc | None

    @property
    def line(self) -> int | None:
        return self.loc.line if self.loc else None


class _Store(NamedTuple):
    first_code: int
    launch: Launch
    loc: Loc | None
    traced: bool


@dataclass
class Writers:
    """`codes` holds, for each element, a number that stands for its store and block, or NOBODY.

    It is None where that cannot be told. `launches` wrote the array, oldest first, and `superseded` are
    the launches before them, whose values are stale.
    """

    codes: torch.Tensor | None
    launches: list[Launch] = field(default_factory=list)
    superseded: list[Launch] = field(default_factory=list)
    updated: bool = False
    """Whether the array was updated in place."""
    steered: bool = False
    """Whether data decided what was written."""
    tile: tuple[int, ...] | None = None
    stores: list[_Store] = field(default_factory=list)

    @property
    def unwritten(self) -> torch.Tensor | None:
        return None if self.codes is None else self.codes == NOBODY

    def origin(self, index: tuple[int, ...]) -> Origin | None:
        code = NOBODY if self.codes is None else int(self.codes[index])
        store = next((store for store in reversed(self.stores) if store.first_code <= code), None)
        if store is None or not store.traced:
            return None
        block = np.unravel_index(code - store.first_code, store.launch.grid, order="F")
        return Origin(store.launch.name, tuple(map(int, block)), store.loc)

    def new_store(self, launch: Launch, loc: Loc | None, traced: bool = True) -> int:
        """Sets codes aside for a store's blocks, and returns the first."""
        first = self.stores[-1].first_code + math.prod(self.stores[-1].launch.grid) if self.stores else 0
        self.stores.append(_Store(first, launch, loc, traced))
        return first


def _layout(array: Array) -> Layout:
    return Layout(array.address, array.shape, array.strides)


def _tile_stores(
    launch: Launch, stores: Sequence[Access], writers: Writers, device: str
) -> Iterator[tuple[Layout, torch.Tensor]]:
    """The codes of stores whose tile indices the outline knows, worked out a tile at a time."""
    grids: dict[tuple[Layout, tuple[int, ...]], np.ndarray] = {}
    first_codes = {
        op: writers.new_store(launch, op.loc) for op in dict.fromkeys(store.op for store in stores)
    }
    for store in stores:
        assert store.layout and store.tile is not None and store.index is not None
        counts = [-(-size // extent) for size, extent in zip(store.layout.shape, store.tile)]
        if (store.layout, store.tile) not in grids:
            grids[store.layout, store.tile] = np.full([*counts, 1], NOBODY, np.int32)
        index = [np.broadcast_to(i, store.times.shape) for i in store.index]
        inside = np.all([store.times > 0, *((i >= 0) & (i < n) for i, n in zip(index, counts))], axis=0)
        blocks = np.flatnonzero(inside)
        grids[store.layout, store.tile][(*(i[blocks] for i in index), blocks * 0)] = (
            first_codes[store.op] + blocks
        )
    for (layout, tile), grid in grids.items():
        codes = torch.from_numpy(grid[..., 0]).to(device)
        for axis, (size, extent) in enumerate(zip(layout.shape, tile)):
            codes = codes.repeat_interleave(min(extent, size), axis).narrow(axis, 0, size)
        yield layout, codes


def _traced_stores(launch: Launch, name: str, args: Sequence[object], writers: Writers) -> torch.Tensor:
    """The codes of any stores, from a run on the interpreter."""
    with sandbox.isolated():
        writes = debugger.writes(launch.kernel, launch.grid, args)[name]
    first_codes = np.array([*(writers.new_store(launch, op.loc) for op in writes.stores), 0])
    codes = np.where(writes.block < 0, NOBODY, first_codes[writes.store] + writes.block)
    return torch.as_tensor(codes, dtype=torch.int32, device=launch.arrays[name].device)


def _written_on_poison(launch: Launch, args: Sequence[object]) -> dict[str, torch.Tensor]:
    """Which elements are written, though not by whom: those of a second run that differ from poison."""
    effects = effects_of(launch)
    names = [name for name in effects.written if not names_of(launch.arrays[name], launch, effects.read)]
    outputs = sandbox.run(launch.kernel, launch.grid, args, poison=names).tensors
    written = {name: ~sandbox.is_poison(outputs[name]) for name in names}
    # A narrow value can equal the poison by chance, but cannot also equal another filling.
    if unsure := [name for name in names if outputs[name].itemsize < 4 and not bool(written[name].all())]:
        again = runtime.prepare(launch.kernel, launch.grid, sandbox.copy(args))
        for name in unsure:
            bits = getattr(torch, f"int{8 * outputs[name].itemsize}")
            again.tensors[name].view(bits).copy_(outputs[name].view(bits) ^ 1)
        with sandbox.isolated():
            runtime.launch(None, again.grid, again.kernel, again.args)
        for name in unsure:
            written[name] |= runtime.same_bits(again.tensors[name], outputs[name])
    return written


def _stores_of(
    launch: Launch, name: str, writers: Writers, thorough: bool
) -> list[tuple[Layout, torch.Tensor]] | None:
    """What a launch wrote to one array, by the cheapest means that can tell. None if none can."""
    effects, array = effects_of(launch), launch.arrays[name]
    stores, found = effects.stores(name), effects.outline
    fits = all(store.element.bits in (1, 8 * array.itemsize) for store in stores)
    if fits and all(store.index is not None for store in stores):
        return list(_tile_stores(launch, stores, writers, array.device))
    flops = found.vector_flops + sum(found.matrix_flops.values()) / 10
    small = sum(a.elements for a in found.accesses) <= MOST_TRACED_ELEMENTS and flops <= MOST_TRACED_FLOPS
    traces = thorough and small and fits
    if traces or not (effects.masks or name in effects.updated):
        # Where data decide nothing, zeros serve as well as the arrays that are gone.
        args = arguments_before(launch, effects.read if name in effects.steered or not found.exact else ())
        if args is not None and traces:
            return [(_layout(array), _traced_stores(launch, name, args, writers))]
        if args is not None:
            effects.masks = _written_on_poison(launch, args)
    if name not in effects.masks:
        return None
    code = writers.new_store(launch, None, traced=False)
    return [(_layout(array), torch.where(effects.masks[name], code, NOBODY).int())]


def names_of(array: Array, launch: Launch, among: Iterable[str]) -> list[str]:
    """Those of a launch's arrays, `among` some, that share memory with `array`."""
    return [name for name in among if runtime.overlap(launch.arrays[name].span, array.span)]


def _codes(array: Array, launch: Launch, writers: Writers, thorough: bool) -> torch.Tensor | None:
    """One launch's codes, in the shape of `array`, which may be another view of the memory that it wrote."""
    targets = {
        launch.arrays[name].words: name for name in names_of(array, launch, effects_of(launch).written)
    }
    parts: list[tuple[Layout, int, torch.Tensor]] = []
    for name in targets.values():
        if (more := _stores_of(launch, name, writers, thorough)) is None:
            return None
        parts += [(layout, launch.arrays[name].itemsize, codes) for layout, codes in more]
    if len(parts) == 1 and parts[0][:2] == (_layout(array), array.itemsize):
        return parts[0][2]
    arrays = [array, *(launch.arrays[name] for name in targets.values())]
    start, stop = min(each.span.start for each in arrays), max(each.span.stop for each in arrays)
    unit = min(each.itemsize for each in arrays)
    flat = torch.full(((stop - start) // unit,), NOBODY, dtype=torch.int32, device=array.device)

    def window(layout: Layout, size: int) -> torch.Tensor:
        """It has a last axis for the units in one element."""
        strides = [stride * size // unit for stride in layout.strides]
        return flat.as_strided((*layout.shape, size // unit), (*strides, 1), (layout.base - start) // unit)

    for layout, size, codes in parts:
        part = window(layout, size)
        part.copy_(torch.maximum(part, codes[..., None]))
    return window(_layout(array), array.itemsize).amin(-1)


def _shares_elements(array: Array, launch: Launch) -> bool:
    """Two views can overlap in their addresses and yet share no element, as two columns of a matrix do."""
    others = [launch.arrays[name] for name in names_of(array, launch, effects_of(launch).written)]
    start = min(each.address for each in (array, *others))
    taken = torch.zeros(max(each.span.stop for each in (array, *others)) - start, dtype=torch.bool)

    def first_bytes(of: Array) -> torch.Tensor:
        return taken.as_strided(of.shape, [step * of.itemsize for step in of.strides], of.address - start)

    for other in others:
        first_bytes(other).fill_(True)
    return bool(first_bytes(array).any())


def job_of(launch: Launch) -> tuple[object, ...]:
    """The memory and the run-time integers of a launch, which any kernel for the same work would be given."""
    scalars = (leaf.value for leaf in launch.bound.leaves if isinstance(leaf, Slot))
    spans = frozenset(array.span for array in launch.arrays.values())
    return spans, *(value for value in scalars if isinstance(value, int))


def is_another_attempt(earlier: Launch, later: Launch) -> bool:
    """Whether two launches that write one array are versions of one job: by name, or by a shared input."""
    inputs = [{each.arrays[name].span for name in effects_of(each).read} for each in (earlier, later)]
    return earlier.name == later.name or bool(inputs[0] & inputs[1])


def writers_of(
    array: Array, launches: Sequence[Launch], *, told: bool = False, thorough: bool = False
) -> Writers:
    """Who among `launches` wrote `array`. `thorough` pays for tracing a scatter to its blocks.

    Several launches may each write a part, or one may write over a background that another laid. But what
    an earlier attempt at the same job left behind is stale, unless we were `told` that all these belong.
    """
    writers = Writers(None)
    candidates = [launch for launch in launches if names_of(array, launch, effects_of(launch).written)]
    while candidates:
        launch, effects = candidates[-1], effects_of(candidates[-1])
        codes = _codes(array, launch, writers, thorough)
        if codes is not None and not bool((codes != NOBODY).any()) and not _shares_elements(array, launch):
            candidates.pop()
            continue
        if writers.codes is not None:
            # Launches that each write a part do not overlap, and none of them misses the array altogether.
            written = writers.codes != NOBODY
            overlaps = codes is None or not bool(written.any()) or bool((written & (codes != NOBODY)).any())
            stale = not told and any(is_another_attempt(launch, later) for later in writers.launches)
            if overlaps and (stale or writers.updated):
                break
            codes = codes if codes is None else torch.where(writers.codes == NOBODY, codes, writers.codes)
        writers.codes = codes
        writers.launches.insert(0, candidates.pop())
        writers.updated |= bool(names_of(array, launch, effects.updated))
        writers.steered |= bool(names_of(array, launch, effects.steered))
        stores = [store for name in effects.written for store in effects.stores(name)]
        writers.tile = writers.tile or next((s.tile for s in stores if s.layout == _layout(array)), None)
        if codes is None or not bool((codes == NOBODY).any()):
            break
    writers.superseded = candidates
    return writers
