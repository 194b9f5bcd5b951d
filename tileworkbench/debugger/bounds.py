"""A quick answer to one question: does a launch reach outside its arrays?

The launch's outline shows the blocks whose tiles lie wholly outside. Where it cannot tell an access's place,
some blocks are tried.
"""

import math

import numpy as np

from .. import runtime
from ..analysis.outline import Access, Outline, outline
from ..interpreter import Batch, Fault, Monitor
from ..ir import ops
from .findings import Finding, distinct
from .spot_checks import corners, spot_check
from .waivers import Waivers

WHOLE_ELEMENTS = 1 << 20
"""If a launch accesses no more elements than this, all its blocks are tried."""


class _Strays(Monitor):
    def __init__(self) -> None:
        self.found: list[Finding] = []

    def fault(self, fault: Fault, batch: Batch) -> None:
        if fault.kind != "out-of-bounds":
            raise fault
        self.found = distinct([*self.found, Finding.of(fault)])


def out_of_bounds(launch: runtime.Launch, outlined: Outline, *, has_data: bool = True) -> list[Finding]:
    """The accesses outside an array, less waived ones. `has_data` says that index arrays are as they were."""
    size, tiled = math.prod(launch.grid), _tiled(outlined)
    if any(access.index is None and not access.from_data for access in tiled):
        ends = outline(launch.compilation.interpreted, launch.grid, launch.values, loop_ends=True)
        tiled = [*(access for access in tiled if access.index is not None), *_tiled(ends)]
    blocks = {block for access in tiled for block in _blocks_outside(access)[:1]}
    unchecked = any(op.spec is ops.promise_inside for op in launch.compilation.tile_stages[0].function.ops)
    if size and has_data and (unchecked or any(access.index is None for access in tiled)):
        is_small = sum(access.elements for access in outlined.accesses) <= WHOLE_ELEMENTS
        blocks.update(range(size) if is_small and outlined.exact else corners(launch.grid))
    # Zeros in place of large arrays are quick, but an index that is computed from them may be wrong.
    if not blocks or not spot_check(launch, blocks, lambda _: _Strays()).found:
        return []
    found, waivers = spot_check(launch, blocks, lambda _: _Strays(), true_values=True).found, Waivers()
    return [finding for finding in found if finding not in waivers]


def _tiled(outlined: Outline) -> list[Access]:
    return [access for access in outlined.accesses if access.op.get("view") and access.elements]


def _blocks_outside(access: Access) -> list[int]:
    if access.layout is None or access.tile is None or access.index is None:
        return []
    outside = np.zeros(access.times.shape, bool)
    for index, length, tile in zip(access.index, access.layout.shape, access.tile):
        outside |= (index < 0) | (index > (length - 1) // tile)
    return np.flatnonzero(outside & (access.times > 0)).tolist()
