"""Copies the operands of tensor cores to shared memory some iterations before they are multiplied."""

from collections.abc import Callable

from ....ir import Op, Value, ops, thread_ops, types
from ..layouts.coalescing import VECTOR_BYTES, best_vector, element_bytes
from ..layouts.layout import REARRANGING, Layout
from ..layouts.masks import Pattern, pattern
from ..tiles.ahead import early_loads, feeding, only_multiplied, trip_count
from .accesses import addresses
from .emitter import INDEX
from .products import operand_layouts
from .shared import Buffer
from .tiles import Tiles

_FIRST_TARGET = 80
_MOST_SLOTS = 4


def _run(tiles: Tiles, load: Op) -> tuple[int, ...] | None:
    """The bits of the 16 bytes that one copy takes, if the load can be made of copies."""
    vector = best_vector(load, tiles.home(load.results[-1]), tiles.steps)[1]
    padding = tiles.function.definitions.get(load["padding"])
    zeros = load["padding"] is None or (
        padding and padding.spec is ops.constant and repr(padding["value"]) in ("0", "0.0")
    )
    free = all(x in tiles.free for x in (load["pointers"], load["mask"]) if x)
    whole = element_bytes(load) << len(vector.bits) == VECTOR_BYTES and not vector.skew
    fits = whole and zeros and free and pattern(load["mask"], vector.bits, tiles.steps) <= Pattern.PREFIX
    return vector.bits if fits and only_multiplied(load.result, tiles.function, tiles.target) else None


def _reader(tiles: Tiles, value: Value) -> Layout:
    """The layout in which the first product that uses a loaded tile reads it."""
    op = tiles.function.users[value][0]
    if op.spec in REARRANGING:
        return _reader(tiles, op.result)
    return (
        operand_layouts(tiles, op)[op.operands.index(value)].through(tiles.underlying(value)[1]).without(())
    )


class Prefetch:
    """A ring of slots in shared memory for a counted loop. `lower` lowers one of the ops that feed a load."""

    def __init__(self, tiles: Tiles, loop: Op, lower: Callable[[Op], None]) -> None:
        self.tiles, self.loop, self._lower = tiles, loop, lower
        candidates = early_loads(loop, tiles.steps.ranges) if tiles.target >= _FIRST_TARGET else []
        self._runs = {
            load: run
            for load in candidates
            if load.result in tiles.function.users and (run := _run(tiles, load))
        }
        self._size = sum(load.result.type.size * element_bytes(load) for load in self._runs)
        # Half of the shared memory, if that is enough, leaves room for a second block on the processor.
        fitting = [
            room // self._size for room in (tiles.shared.room // 2, tiles.shared.room * 7 // 8) if self._size
        ]
        self.slots = min(next((n for n in fitting if n >= 3), max(fitting, default=0)), _MOST_SLOTS)
        self.loads = list(self._runs) if self.slots > 1 and loop["lower"].type == INDEX else []

    def start(self) -> Value:
        """Starts the first copies. Gives the number of iterations."""
        tiles, shared = self.tiles, self.tiles.shared
        self._floor, self._ring = shared.floor, shared.allocate(self._size * self.slots, keep=True)
        self._buffers, start = {}, self._ring.start
        for load, run in self._runs.items():
            type, layout = load.result.type, tiles.home(load.results[-1])
            with tiles.standing_for(load):
                placement = shared.arrange(type, type.size - 1, layout, _reader(tiles, load.result), run)
            self._buffers[load] = Buffer(self._ring._replace(start=start), type.element, placement)
            start += type.size * element_bytes(load)
            tiles.context.applied(load, f"Copied to shared memory {self.slots - 1} iterations ahead")
        lower, upper, step = map(tiles.scalar, self.loop.operands[:3])
        self._trips = trip_count(tiles, lower, upper, step, self.loop["unsigned"])
        tiles.barrier(
            self._ring._replace(written=True).meets, "the last readers of the ring must finish first"
        )
        for number in range(self.slots - 1):
            self._copy(tiles.constant(number, INDEX))
        return self._trips

    def _slot(self, number: Value) -> Value:
        slot = self.tiles.with_number(ops.remi, number, self.slots, signedness="unsigned")
        return self.tiles.with_number(ops.muli, slot, self._size)

    def counter(self, number: Value) -> Value:
        tiles, (lower, _, step) = self.tiles, self.loop.operands[:3]
        return tiles.emit(ops.addi, tiles.scalar(lower), tiles.emit(ops.muli, number, tiles.scalar(step)))

    def _copy(self, number: Value) -> None:
        tiles, counter = self.tiles, self.loop.regions[0].args[0]

        def copy() -> None:
            tiles.define(counter, tiles.home(counter), self.counter(number))
            for op in feeding(self.loop.regions[0].ops, self.loads):
                self._lower(op)
            for load, run in self._runs.items():
                with tiles.standing_for(load):
                    layout = tiles.home(load.results[-1]).leading(run)
                    starts = layout.without(run)
                    offsets = tiles.shared.offsets(
                        self._buffers[load]._replace(slot=self._slot(number)), starts
                    )
                    pointers = addresses(tiles, load, starts)
                    tiles.op(thread_ops.copy_async, (), offsets, pointers, self._lengths(load, starts, run))
                    tiles.happened(load)

        tiles.branch(
            tiles.compare("less_than", number, self._trips, signedness="unsigned"), copy, lambda: None
        )
        tiles.op(thread_ops.commit_copies, ())

    def _lengths(self, load: Op, starts: Layout, run: tuple[int, ...]) -> Value:
        """How many bytes of each vector lie inside the array."""
        tiles, mask, type = self.tiles, load["mask"], thread_ops.registers(types.i32, starts.count)
        if mask is None:
            return tiles.constant(VECTOR_BYTES, type)
        cut = () if pattern(mask, run, tiles.steps) is Pattern.CONSTANT else run
        total = tiles.constant(0, type)
        for origin in thread_ops.spanned(cut):
            share = tiles.constant(VECTOR_BYTES >> len(cut), type)
            inside = tiles.select(tiles.get(mask, starts.at(origin)), share, tiles.constant(0, type))
            total = tiles.emit(ops.addi, total, inside) if origin else inside
        return total

    def advance(self, number: Value) -> None:
        """At the top of an iteration: waits for its tiles, and reuses the slot of the one before."""
        tiles = self.tiles
        tiles.op(thread_ops.await_copies, (), pending=self.slots - 2)
        tiles.happened(self._ring._replace(written=True))
        tiles.barrier(
            self._ring.meets, "this iteration's tiles must have arrived, and the last one's be done with"
        )
        self._copy(tiles.with_number(ops.addi, number, self.slots - 1))
        for load, buffer in self._buffers.items():
            tiles.buffers[load.result] = buffer._replace(slot=self._slot(number))

    def finish(self) -> None:
        self.tiles.shared.floor = self._floor
