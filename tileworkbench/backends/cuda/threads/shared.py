"""Tiles in shared memory: making room, writing and reading."""

import itertools
from typing import Any, NamedTuple

from ....ir import Op, Value, ops, thread_ops, types
from ....ir.errors import TileUnsupportedFeatureError
from ....ir.types import bytes_of
from ..layouts.coalescing import LINE_BYTES
from ..layouts.layout import BitMap, Layout, bits_in
from .emitter import Emitter, in_words, moved_type
from .placement import matrices, place, run_of

_SPARE_BYTES = 8 << 10
"""Small buffers follow each other up to here, so that one need not wait for the readers of the last."""


class Span(NamedTuple):
    """Bytes of shared memory, which have been read or else written."""

    start: int
    end: int
    written: bool = False

    def meets(self, event: Any) -> bool:
        """Whether doing this must wait for an event of another thread."""
        overlaps = isinstance(event, Span) and event.start < self.end and self.start < event.end
        return overlaps and (self.written or event.written)


class Buffer(NamedTuple):
    """A tile in shared memory. `slot` is a further byte offset, known at run time.

    With a `signal`, its readers wait for that and not at a barrier.
    """

    span: Span
    element: types.Element
    placement: BitMap
    slot: Value | None = None
    signal: int | None = None


class Exchange(NamedTuple):
    """A tile that passes through shared memory for `op`: the layouts at both ends, and each bit's offset."""

    op: Op
    shape: tuple[int, ...]
    element: types.Element
    writer: Layout
    reader: Layout
    placement: BitMap


class Shared:
    """`floor` is where the buffers end that must outlive the op that is being lowered.

    A barrier across a cluster is slow. So with `signals`, where each store runs at most once, readers wait
    for just the bytes that they need.
    """

    def __init__(self, emitter: Emitter, limit: int, signals: bool) -> None:
        self._signals = itertools.count() if signals else None
        self.emitter, self.limit = emitter, limit
        self.floor = self.size = self._next = 0
        self.exchanges: list[Exchange] = []

    @property
    def room(self) -> int:
        return self.limit - self.floor

    def allocate(self, size: int, *, keep: bool = False) -> Span:
        size = -(-size // 16) * 16
        alignment = min(1 << (size - 1).bit_length(), LINE_BYTES)
        follows = self.floor <= self._next and self._next + size <= min(
            self.floor + _SPARE_BYTES, self.limit // 2
        )
        start = -(-(self._next if follows else self.floor) // alignment) * alignment
        if start + size > self.limit:
            raise TileUnsupportedFeatureError(
                f"This needs {start + size:,} bytes of shared memory, and the GPU has {self.limit:,}. "
                "Use smaller tiles",
                self.emitter.loc,
            )
        self._next, self.size = start + size, max(self.size, start + size)
        if keep:
            self.floor = self._next
        return Span(start, self._next)

    def offsets(self, buffer: Buffer, layout: Layout, moved_by: Value | None = None) -> Value:
        emitter = self.emitter
        offsets = emitter.positions(layout, buffer.placement, moved_by)
        if buffer.slot is not None:
            offsets = emitter.emit(ops.addi, offsets, emitter.splat(buffer.slot, layout.count))
        return emitter.with_number(ops.addi, offsets, buffer.span.start) if buffer.span.start else offsets

    def arrange(
        self, type: types.TileType, bits: int, writer: Layout, reader: Layout, run: tuple[int, ...] = ()
    ) -> BitMap:
        """Places the `bits` of a tile, and records that for the layout view."""
        placement = place(bits_in(bits), writer, reader, bytes_of(type.element), run)
        self.exchanges.append(
            Exchange(self.emitter.parents[0], type.shape, type.element, writer, reader, placement)
        )
        return placement

    def write(
        self, x: Value, type: types.TileType, held: Layout, reader: Layout, bits: int, *, keep: bool = False
    ) -> Buffer:
        """Writes the part of a tile that `bits` span, from the reader's origin on."""
        emitter, element = self.emitter, x.type.element
        part = held.without(bit for bit in held.registers if not bit & bits)
        part = part.at(reader.origin & sum(held.registers) & ~bits)
        placement = self.arrange(type, bits, part, reader)
        buffer = Buffer(self.allocate(bytes_of(element) << len(placement), keep=keep), element, placement)
        if self._signals and element.bits >= 32:
            buffer = buffer._replace(signal=next(self._signals))
        run = run_of(part, placement, bytes_of(element))
        part, starts = part.leading(run), part.without(run)
        value = emitter.rearranged(x, held, part)

        idle = [k for k, bit in enumerate(held.threads) if not bit & bits]
        writes = sum(1 << k for k in idle if held.threads[k] & reader.origin)
        condition = emitter.has_bits(emitter.thread, sum(1 << k for k in idle), writes) if idle else None
        written = buffer.span._replace(written=True)
        emitter.barrier(written.meets, "the last readers of this shared memory must finish first")
        emitter.op(
            thread_ops.shared_store,
            (),
            self.offsets(buffer, starts),
            emitter.to_words(value) if in_words(element, 1 << len(run)) else value,
            emitter.also(None, condition, starts.count),
            signal=buffer.signal,
        )
        if buffer.signal is None:
            emitter.happened(written)
        return buffer

    def read(self, buffer: Buffer, layout: Layout, moved_by: Value | None = None) -> Value:
        """`moved_by` is xored into the offsets at run time."""
        emitter, element, width = self.emitter, buffer.element, bytes_of(buffer.element)
        if buffer.signal is None:
            emitter.barrier(buffer.span.meets, "other threads write what this reads from shared memory")
        else:
            size = width << len(buffer.placement)
            emitter.op(thread_ops.await_signal, (), signal=buffer.signal, start=buffer.span.start, size=size)
        wanted, layout = (
            layout,
            layout.without(bit for bit in layout.registers if bit not in buffer.placement),
        )
        if element.bits >= 8 and moved_by is None and (loaded := matrices(layout, buffer.placement, width)):
            type = thread_ops.registers(types.i32, layout.count * width // 4)
            offsets = self.offsets(buffer, loaded.rows)
            x = emitter.emit(thread_ops.load_matrices, offsets, type=type, transposed=loaded.transposed)
        else:
            run = run_of(layout, buffer.placement, width)
            layout = layout.leading(run)
            offsets = self.offsets(buffer, layout.without(run), moved_by)
            x = emitter.emit(
                thread_ops.shared_load, offsets, type=moved_type(element, layout.count, 1 << len(run))
            )
        emitter.happened(buffer.span)
        return emitter.rearranged(emitter.from_words(x, element), layout, wanted)
