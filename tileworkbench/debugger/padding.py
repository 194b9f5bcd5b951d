"""A quick answer to one question: does undetermined padding reach what a launch writes?

The launch's outline shows whether any load without a padding mode can pass an array's edge, and in which
blocks. Only a few of those run, and only padding is followed.
"""

import math
from collections.abc import Iterator

import numpy as np

from .. import runtime
from ..analysis.outline import Access, Outline, outline
from ..ir import Op, Trait
from .findings import Finding
from .origins import is_unpadded
from .spot_checks import corners, spot_check
from .taint import Taint
from .waivers import Waivers


def undefined_padding(launch: runtime.Launch, outlined: Outline | None = None) -> list[Finding]:
    """The loads whose padding matters in the blocks at the arrays' edges. Waived lines are left out."""
    source = launch.compilation.tile_stages[0].function
    if 0 in launch.grid or not any(map(_may_pad, source.ops)):
        return []
    outlined = outlined or outline(launch.compilation.interpreted, launch.grid, launch.values)
    ragged = [access for access in outlined.accesses if _may_pad(access.op) and not _fits(access)]
    if not ragged:
        return []
    edges = {block for access in ragged for block in _edge_blocks(access, launch.grid)}
    taint = spot_check(launch, edges, lambda context: Taint(source, context, padding_only=True))
    waivers = Waivers()
    return [finding for finding in taint.findings(waivers) if finding not in waivers]


def _may_pad(op: Op) -> bool:
    loads = op.spec.has(Trait.READS) and not op.spec.has(Trait.WRITES)
    return loads and is_unpadded(op) and bool(op.get("view") or op["mask"])


def _fits(access: Access) -> bool:
    """Whether its tiles divide the array."""
    layout, tile = access.layout, access.tile
    return layout is not None and tile is not None and not any(n % t for n, t in zip(layout.shape, tile))


def _edge_blocks(access: Access, grid: tuple[int, ...]) -> Iterator[int]:
    """For each ragged axis, blocks that load its last tile; where that is not known, the likeliest ones."""
    size = math.prod(grid)
    axes = list(zip(access.layout.shape, access.tile)) if access.layout and access.tile else []
    if access.index is not None and len(access.times) == size:
        for index, (length, tile) in zip(access.index, axes):
            if length % tile:
                reaching = np.flatnonzero((index == length // tile) & (access.times > 0))
                yield from (*reaching[:1].tolist(), *reaching[-1:].tolist())
        return
    yield from corners(grid)
    # A loop that strides over the grid gives the last tile to one of these.
    counts = [-(-length // tile) for length, tile in axes]
    yield from ((count - 1) % size for count in (*counts, math.prod(counts)))
