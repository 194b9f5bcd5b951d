"""Which block and which store wrote each element of an output, and which elements none did."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from tileworkbench import debugger, runtime
from tileworkbench.analysis.outline import Access, Layout
from tileworkbench.checking.history import Run, named_arrays, unobserved
from tileworkbench.checking.tensors import overlap, poison, same_bits, span
from tileworkbench.checking.undo import silenced
from tileworkbench.ir import Loc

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
    run: Run
    loc: Loc | None
    traced: bool


@dataclass
class Writers:
    """`codes` holds, for each element, a number that stands for its store and block, or NOBODY.

    `selective` says that the kernel may well mean to leave elements alone: it updates the array in place,
    or its data decide where it writes.
    """

    codes: torch.Tensor
    tile: tuple[int, ...] | None = None
    selective: bool = False
    stores: list[_Store] = field(default_factory=list)

    def origin(self, index: tuple[int, ...]) -> Origin | None:
        code = int(self.codes[index])
        store = next((store for store in reversed(self.stores) if store.first_code <= code), None)
        if store is None or not store.traced:
            return None
        block = np.unravel_index(code - store.first_code, store.run.grid, order="F")
        return Origin(store.run.name, tuple(map(int, block)), store.loc)

    def new_store(self, run: Run, loc: Loc | None, traced: bool = True) -> int:
        """Sets codes aside for a store's blocks, and returns the first."""
        first = self.stores[-1].first_code + math.prod(self.stores[-1].run.grid) if self.stores else 0
        self.stores.append(_Store(first, run, loc, traced))
        return first


def _layout(tensor: torch.Tensor) -> Layout:
    return Layout(tensor.data_ptr(), tuple(tensor.shape), tensor.stride())


def _tile_stores(
    run: Run, stores: Sequence[Access], writers: Writers
) -> Iterator[tuple[Layout, torch.Tensor]]:
    """The codes of stores whose tile indices the outline knows, worked out a tile at a time."""
    grids: dict[tuple[Layout, tuple[int, ...]], np.ndarray] = {}
    first_codes = {op: writers.new_store(run, op.loc) for op in dict.fromkeys(store.op for store in stores)}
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
        codes = torch.from_numpy(grid[..., 0]).to(writers.codes.device)
        for axis, (size, extent) in enumerate(zip(layout.shape, tile)):
            codes = codes.repeat_interleave(min(extent, size), axis).narrow(axis, 0, size)
        yield layout, codes


def _traced_stores(run: Run, name: str, writers: Writers) -> tuple[Layout, torch.Tensor]:
    """The codes of any stores, from a run on the interpreter."""
    with unobserved(), silenced():
        writes = debugger.writes(run.kernel, run.grid, run.args)[name]
    first_codes = np.array([*(writers.new_store(run, op.loc) for op in writes.stores), 0])
    codes = np.where(writes.block < 0, NOBODY, first_codes[writes.store] + writes.block)
    return _layout(run.arrays[name]), torch.as_tensor(codes, dtype=torch.int32, device=writers.codes.device)


def _poisoned_rerun(run: Run, name: str, writers: Writers) -> tuple[Layout, torch.Tensor]:
    """Which elements are written, though not by whom: those of a second run that differ from poison."""
    args = runtime.copy_arguments(run.args)
    output = named_arrays(run.kernel, args)[name]
    poison(output)
    poisoned = output.clone()
    with unobserved(), silenced():
        runtime.launch(None, run.grid, run.kernel, args)
    untouched = same_bits(output, poisoned) & ~same_bits(output, run.arrays[name])
    codes = torch.where(untouched, NOBODY, writers.new_store(run, None, traced=False))
    return _layout(run.arrays[name]), codes.int()


def _stores_of(
    run: Run, name: str, writers: Writers, thorough: bool
) -> list[tuple[Layout, torch.Tensor]] | None:
    """What a launch wrote to one array, by the cheapest means that can tell. None if none can."""
    stores = [access for access in run.accesses(name) if access.writes]
    writers.selective |= name in run.read or any(store.from_data for store in stores)
    if all(store.index is not None for store in stores):
        return list(_tile_stores(run, stores, writers))
    if run.freed:
        return None
    found = run.outline
    flops = found.vector_flops + sum(found.matrix_flops.values()) / 10
    small = sum(a.elements for a in found.accesses) <= MOST_TRACED_ELEMENTS and flops <= MOST_TRACED_FLOPS
    if thorough and small:
        return [_traced_stores(run, name, writers)]
    if not run.updated and not run.compilation.prints:  # a second run of it does just the same
        return [_poisoned_rerun(run, name, writers)]
    return None


def writers_of(tensor: torch.Tensor, runs: Sequence[Run], *, thorough: bool) -> Writers | None:
    """Who wrote `tensor`, or None if that cannot be told. `thorough` pays for tracing a scatter.

    Several launches may each write a part. An earlier one that wrote the same elements as a later one
    was another attempt, and what it left behind is stale.
    """
    memory, size = span(tensor), tensor.element_size()
    targets = [(run, name) for run in runs for name in run.written if overlap(run.spans[name], memory)]
    if not targets or any(access.element.bits != 8 * size for r, n in targets for access in r.accesses(n)):
        return None
    spans = [memory, *(run.spans[name] for run, name in targets)]
    start, stop = min(s.start for s in spans), max(s.stop for s in spans)

    def window(flat: torch.Tensor, layout: Layout) -> torch.Tensor:
        return flat.as_strided(layout.shape, layout.strides, (layout.base - start) // size)

    writers = Writers(torch.full_like(tensor, NOBODY, dtype=torch.int32))
    for run, name in reversed(targets):
        builds_on_earlier = writers.selective
        parts = _stores_of(run, name, writers, thorough)
        if parts is None:
            return None
        flat = torch.full(((stop - start) // size,), NOBODY, dtype=torch.int32, device=tensor.device)
        for layout, codes in parts:
            part = window(flat, layout)
            part.copy_(torch.where(codes == NOBODY, part, codes))
        codes, free = window(flat, _layout(tensor)), writers.codes == NOBODY
        if not builds_on_earlier and bool(((codes != NOBODY) & ~free).any()):
            break
        writers.codes = torch.where(free, codes, writers.codes)
        tiles = [a.tile for a in run.accesses(name) if a.writes and a.layout == _layout(tensor)]
        writers.tile = writers.tile or next(iter(tiles), None)
        if not bool((writers.codes == NOBODY).any()):
            break
    return writers
