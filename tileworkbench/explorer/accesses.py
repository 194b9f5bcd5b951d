"""What one instruction of a warp touches: sectors of global memory, or banks of shared memory."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from ..backends.cuda.layouts.coalescing import (
    SECTOR_BYTES,
    VECTOR_BYTES,
    best_vector,
    element_bytes,
)
from ..backends.cuda.layouts.layout import Layout, bits_in, mapped
from ..backends.cuda.layouts.steps import Steps
from ..backends.cuda.threads.placement import matrices, run_of
from ..backends.cuda.threads.shared import Exchange
from ..display.layout_map import ROW_BYTES, Access, Span
from ..display.text import counted
from ..ir import Op
from ..ir.thread_ops import WARP, spanned
from ..ir.types import bytes_of

_BANK_BYTES = 4


def global_access(op: Op, layout: Layout, steps: Steps) -> Access:
    """Elements whose distance is known only at run time are taken to lie in different lines."""
    vector, walk = best_vector(op, layout, steps)[1], steps[op["pointers"]]
    width = element_bytes(op) << len(vector.bits)
    places: dict[tuple[int, int], list[int]] = defaultdict(list)
    elements = spanned(layout.lanes)
    for lane, element in enumerate(elements):
        known = [bit for bit in bits_in(element) if walk.step(bit).exact]
        places[element - sum(known), sum(walk.step(bit).value for bit in known)].append(lane)
    lowest = min(offset for _, offset in places)
    lines: dict[tuple[int, int], list[Span]] = defaultdict(list)
    for (region, offset), lanes in sorted(places.items()):
        line, start = divmod(offset - lowest, ROW_BYTES)
        lines[region, line].append(Span(start, width, tuple(lanes)))
    shape = op["pointers"].type.shape
    rows = [
        (str(list(map(int, np.unravel_index(elements[spans[0].lanes[0]], shape)))), spans)
        for spans in lines.values()
    ]
    sectors = sum(len({span.start // SECTOR_BYTES for span in spans}) for spans in lines.values())
    least = -(-len(places) * width // SECTOR_BYTES)
    unsure = sectors > least and any(region for region, _ in places)
    summary = (
        f"A thread makes {_times(layout.count >> len(vector.bits), width)}. For {_warp(layout)}, "
        f"each touches {'up to ' * unsure}{counted(sectors, 'sector')}, if aligned, and uses "
        f"{len(places) * width / (sectors * SECTOR_BYTES):.0%} of their bytes"
    )
    if unsure:
        summary += ": how far apart the elements lie is known only at run time"
    if vector.skew:
        summary += ". The rows are not aligned, so each access is two loads and a shift"
    return Access("global", width, SECTOR_BYTES, rows, sectors, least, f"{summary}.")


def shared_access(exchange: Exchange, *, reads: bool) -> Access:
    """The banks serve 128 bytes in a pass, so lanes with wide accesses take turns in groups."""
    layout, placement = exchange.reader if reads else exchange.writer, exchange.placement
    layout = layout.without(bit for bit in layout.registers if bit not in placement)
    size = bytes_of(exchange.element)
    loaded = matrices(layout, placement, size) if reads and exchange.element.bits >= 8 else None
    if loaded:
        width, lanes = VECTOR_BYTES, tuple(filter(None, loaded.rows.lanes))
        made = f"{counted(loaded.rows.count, 'matrix load')}, in which each lane gives a row of 16 bytes"
    else:
        run = run_of(layout, placement, size)
        width, lanes = size << len(run), layout.lanes
        made = _times(layout.count >> len(run), width)
    offsets = [mapped(element, placement) for element in spanned(lanes)]
    together = ROW_BYTES // max(width, _BANK_BYTES)
    if reads and not loaded and 0 in offsets[1:3]:
        together *= 2  # neighbouring lanes that read the same bytes count as one
    groups = [dict(list(enumerate(offsets))[at : at + together]) for at in range(0, len(offsets), together)]
    passes = [spans for group in groups for spans in _passes(group, width)]
    rows = [(f"pass {number}", spans) for number, spans in enumerate(passes, 1)]
    conflicts = f"where {len(groups)} would do" if len(passes) > len(groups) else "with no bank conflict"
    turns = counted(len(passes), "pass")
    summary = f"A thread makes {made}. For {_warp(layout)}, each takes {turns}, {conflicts}."
    return Access("shared", width, _BANK_BYTES, rows, len(passes), len(groups), summary)


def _passes(offsets: dict[int, int], width: int) -> list[list[Span]]:
    """A bank gives one word in each pass, to all the lanes that want that word."""
    rows_wanted: dict[int, list[int]] = defaultdict(list)
    passes: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for lane, offset in offsets.items():
        row, start = divmod(offset, ROW_BYTES)
        wanted = rows_wanted[start // _BANK_BYTES]
        if row not in wanted:
            wanted.append(row)
        passes[wanted.index(row)][start].append(lane)
    return [[Span(start, width, tuple(lanes)) for start, lanes in each.items()] for each in passes.values()]


def _warp(layout: Layout) -> str:
    """A small block shares its warp with others."""
    lanes = 1 << len(layout.lanes)
    return "a warp" if lanes == WARP else f"the block's {counted(lanes, 'lane')}"


def _times(number: int, width: int) -> str:
    return f"{counted(number, 'access')} of {counted(width, 'byte')}"
