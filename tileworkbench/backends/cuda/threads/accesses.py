"""Loads, stores and atomics of one thread: in vectors where they can be, and unmasked inside the array."""

from itertools import takewhile

from ....ir import Op, Trait, Value, ops, thread_ops, types
from ....ir.errors import TileUnsupportedFeatureError
from ....ir.thread_ops import EVICT_FIRST, WARP, registers
from ..layouts.coalescing import best_vector, between_lines, element_bytes
from ..layouts.layout import LANE_BITS, Layout, bits_below, bits_in, everywhere, log2, sums
from ..layouts.masks import Pattern, pattern
from ..layouts.relations import transposes
from ..layouts.steps import Low
from ..layouts.work import HEAVY, instructions_per_element
from ..tiles.addresses import is_tile_of_view
from ..tiles.shapes import resized
from .emitter import in_words, moved_type
from .tiles import Tiles

_WORTH_A_BRANCH = 4
"""The fewest masked accesses for which an unmasked path pays."""


def _base_pointers(tiles: Tiles, pointers: Value, layout: Layout) -> Value:
    """For a tile of a view, the thread's first pointer plus distances that are the same for all threads."""
    if not layout.registers or not is_tile_of_view(pointers, tiles.function):
        return tiles.get(pointers, layout)
    held = layout.with_registers()
    x = tiles.get(pointers, held)
    while (op := tiles.function.definitions[pointers]).spec is ops.offset:
        if along := [bit for bit in layout.registers if bit & tiles.steps[op["offsets"]].varying]:
            more = held.with_registers(*held.registers, *along)
            x, held = _moved_along(tiles, tiles.rearranged(x, held, more), op["offsets"], more), more
        pointers = op["pointers"]
    return tiles.rearranged(x, held, layout)


def _moved_along(tiles: Tiles, x: Value, offsets: Value, layout: Layout) -> Value:
    """Adds what the registers' own bits contribute to `offsets`, the multiples of one axis's stride."""
    axis = bits_in(tiles.steps[offsets].varying)
    if tiles.steps.ranges[offsets].high >> 32 >= sum(axis) // axis[0]:
        distances = everywhere(tiles.threads).with_registers(*layout.registers)
        return tiles.emit(ops.offset, x, tiles.get(offsets, distances))
    stride = resized(tiles, tiles.get(offsets, everywhere(tiles.threads, axis[0])), types.i32)
    rows = tiles.integers(sums(bit // axis[0] * (bit in axis) for bit in layout.registers))
    return tiles.emit(thread_ops.rows_on, x, tiles.splat(stride, layout.count), rows)


def addresses(tiles: Tiles, op: Op, layout: Layout) -> Value:
    """The pointers of an access. Those at a known distance from another are given by that distance."""
    walk, width = tiles.steps[op["pointers"]], element_bytes(op)
    known = {bit: step.value for bit in layout.registers if (step := walk.step(bit)).exact}
    known = {bit: distance // width for bit, distance in known.items() if not distance % width}
    bases = layout.without(known)
    pointers = tiles.rearranged(_base_pointers(tiles, op["pointers"], bases), bases, layout)
    distances = sums(known.get(bit, 0) for bit in layout.registers)
    narrow = max(map(abs, distances)) < 1 << 31
    offsets = tiles.integers(distances, types.i32 if narrow else types.i64)
    return tiles.emit(ops.offset, pointers, offsets) if any(distances) else pointers


def fetch_operands(tiles: Tiles, op: Op, layout: Layout) -> None:
    """Moves elements between threads now, so that the branches that follow need not."""
    for value in op.operands:
        if isinstance(value.type, types.TileType) and value not in tiles.free:
            tiles.get(value, layout)


class _Access:
    def __init__(self, tiles: Tiles, op: Op, order: str) -> None:
        self.tiles, self.op, self.order = tiles, op, order
        self.element = op["pointers"].type.element.pointee
        layout = tiles.home(op.results[-1])
        self.vector = best_vector(op, layout, tiles.steps)[1]
        self.layout = layout.leading(self.vector.bits)
        self.packed = in_words(self.element, 1 << len(self.vector.bits))
        self.hints = EVICT_FIRST if op in tiles.last_passes else None
        fetch_operands(tiles, op, self.layout)
        # A plain load may be repeated by every thread that wants it. Anything else must happen once.
        self.once = op.spec.has(Trait.WRITES) or order != "weak"
        self.turn = tiles.first_holder(self.layout) if self.once else None

    def _field(self, name: str, layout: Layout) -> Value | None:
        return self.op.get(name) and self.tiles.get(self.op[name], layout)

    def _mask(self, layout: Layout, masked: bool) -> Value | None:
        return self.tiles.also(self._field("mask", layout) if masked else None, self.turn, layout.count)

    def _words(self, x: Value | None) -> Value | None:
        return self.tiles.to_words(x) if x and self.packed else x

    def _unaligned_runs(self) -> list[int]:
        """The register bits that go on along a row from where the lanes end, if a store gains by them.

        Without them, each store of a warp fills two sectors in part. Heavy arithmetic hides that cost,
        and a transposition is slowed.
        """
        tiles, op, walk = self.tiles, self.op, self.tiles.steps[self.op["pointers"]]
        plain = op.spec is ops.store_ptr_tko and self.order == "weak" and not self.turn and not self.hints
        if not plain or self.element.bits not in (8, 16):
            return []
        by_step = {walk.step(bit): bit for bit in self.layout.registers}
        steps = [Low(element_bytes(op) << k) for k in range(LANE_BITS + len(by_step))]
        if [bit and walk.step(bit) for bit in self.layout.lanes] != steps[:LANE_BITS]:
            return []
        heavy = instructions_per_element(tiles.function, op["value"].type.size) >= HEAVY
        if heavy or any(map(transposes, tiles.function.ops)):
            return []
        return [by_step[step] for step in takewhile(by_step.__contains__, steps[LANE_BITS:])]

    def _by_runs(self, bits: list[int]) -> None:
        tiles, op, layout = self.tiles, self.op, self.layout.leading(bits)
        pointers = addresses(tiles, op, layout.without(bits))
        tiles.op(thread_ops.store_runs, (), pointers, self._field("value", layout))
        tiles.happened(op)

    def by_element(self, masked: bool = True) -> Value | None:
        tiles, op, layout = self.tiles, self.op, self.layout
        if not (masked and op["mask"]) and (bits := self._unaligned_runs()):
            self._by_runs(bits)
            return None
        fields: dict[str, Value | None] = {
            name: self._field(name, layout) for name in ("value", "expected") if name in op.spec.position
        }
        mask, type = self._mask(layout, masked), registers(self.element, layout.count)
        if mask and op.spec is ops.load_ptr_tko:
            fields["padding"] = self._field("padding", layout) or tiles.constant(0, type)
        results = [type, types.token] if op.spec.has(Trait.READS) else [types.token]
        attrs = {**op.attrs, "order": self.order} | ({"hints": self.hints} if "hints" in op.attrs else {})
        made = tiles.op(op.spec, results, addresses(tiles, op, layout), mask=mask, **fields, **attrs)
        tiles.happened(op)
        return self._words(made.result) if op.spec.has(Trait.READS) else None

    def by_vector(self, masked: bool = True) -> Value | None:
        tiles, op, layout = self.tiles, self.op, self.layout
        starts = layout.without(self.vector.bits)
        pointers, mask = addresses(tiles, op, starts), self._mask(starts, masked)
        if op.spec is ops.store_ptr_tko:
            tiles.op(
                thread_ops.store_vector,
                (),
                pointers,
                self._words(self._field("value", layout)),
                mask,
                hints=self.hints,
            )
            tiles.happened(op)
            return None
        type = moved_type(self.element, layout.count, 1 << len(self.vector.bits))
        padding = mask and (self._words(self._field("padding", layout)) or tiles.constant(0, type))
        loaded = tiles.emit(
            thread_ops.load_vector,
            pointers,
            mask,
            padding,
            type=type,
            skew=self.vector.skew,
            hints=self.hints,
        )
        tiles.happened(op)
        return loaded

    def _interior(self) -> Value | None:
        """Whether no element of the whole tile is masked, if that is quick to tell and worth it."""
        tiles, mask = self.tiles, self.op["mask"]
        if (
            mask is None
            or mask not in tiles.free
            or self.layout.count < _WORTH_A_BRANCH
            or self.order != "weak"
        ):
            return None
        kind = pattern(mask, bits_below(mask.type.size), tiles.steps)
        if kind in (Pattern.CONSTANT, Pattern.ANY):
            return None
        last = tiles.get(mask, everywhere(tiles.threads, mask.type.size - 1))
        return last if kind is Pattern.PREFIX else tiles.emit(ops.andi, tiles.scalar(mask), last)

    def run(self) -> Value | None:
        if self.op.get("value"):
            self._field("value", self.layout)
        if not self.vector.bits:
            if interior := self._interior():
                return self.tiles.branch(interior, lambda: self.by_element(masked=False), self.by_element)
            return self.by_element()
        kind = pattern(self.op["mask"], self.vector.bits, self.tiles.steps)
        if kind is Pattern.CONSTANT:
            return self.by_vector()
        uncut = self._uncut(kind)
        return self.tiles.branch(
            uncut, lambda: self.by_vector(masked=kind is Pattern.PREFIX), self.by_element
        )

    def _uncut(self, kind: Pattern) -> Value:
        """Whether all of this thread's vectors are whole; for a prefix, whether each is whole or empty."""
        tiles, mask, starts = self.tiles, self.op["mask"], self.layout.without(self.vector.bits)
        if kind is Pattern.ANY:
            uncut = tiles.get(mask, self.layout)
        else:
            ends = tiles.get(mask, starts), tiles.get(mask, starts.at(sum(self.vector.bits)))
            uncut = tiles.compare("equal", *ends) if kind is Pattern.PREFIX else tiles.emit(ops.andi, *ends)
        return tiles.emit(thread_ops.all_of, uncut, type=types.tile(types.i1)) if uncut.type.shape else uncut


def prefetch(tiles: Tiles, op: Op) -> None:
    """One thread asks for each line of memory."""
    lines = between_lines(op["addresses"], tiles.steps)
    count = log2(tiles.threads)
    layout = Layout(tuple(lines[count:]), (*lines, *[0] * count)[:count])

    def ask() -> None:
        tiles.op(thread_ops.prefetch, (), *(tiles.get(x, layout) for x in op.operands))

    if first := tiles.first_holder(layout):
        tiles.branch(first, ask, lambda: None)
    else:
        ask()


def access(tiles: Tiles, op: Op, order: str) -> None:
    if op["pointers"].type.element.pointee.bits == 4:
        raise TileUnsupportedFeatureError(
            "4-bit elements have no addresses of their own: load whole tiles", op.loc
        )
    lowered = _Access(tiles, op, order)
    x = lowered.run()
    if x is None or op.result not in tiles.function.users:
        return
    x, layout = tiles.from_words(x, lowered.element), lowered.layout
    if lowered.turn and layout.repeated < WARP:
        first = tiles.with_number(ops.andi, tiles.thread, ~layout.repeated)
        x = tiles.emit(thread_ops.shuffle, x, first)
    elif lowered.turn:
        buffer = tiles.shared.write(x, op.result.type, layout, layout, op.result.type.size - 1)
        x = tiles.shared.read(buffer, layout)
    tiles.define(op.result, layout, x)
