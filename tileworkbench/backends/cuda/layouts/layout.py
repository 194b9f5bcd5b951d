"""A layout says which register of which thread holds each element of a tile.

Number a tile's elements in row-major order. Every size is a power of two, so each bit of that number
belongs to one axis, and a reshape changes nothing. We call such a bit by its value: 1, 2, 4 and so on.
A layout gives each of them to one bit of the register's number or of the thread's.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ....ir import Op, ops
from ....ir.thread_ops import WARP, spanned

LANE_BITS = WARP.bit_length() - 1

BitMap = Mapping[int, int]
"""From the bits of one tile to those of another. A bit that the other lacks is left out."""


def log2(number: int) -> int:
    return number.bit_length() - 1


def bits_below(size: int) -> list[int]:
    """The bits of a tile of `size` elements, lowest first."""
    return [1 << k for k in range(log2(size))]


def bits_in(number: int) -> list[int]:
    return [1 << k for k in range(number.bit_length()) if number >> k & 1]


def sums(weights: Iterable[int], start: int = 0) -> list[int]:
    """For each number from 0 up, `start` plus the weights of the bits that it has set."""
    totals = [start]
    for weight in weights:
        totals += [total + weight for total in totals]
    return totals


def axis_bits(shape: Sequence[int]) -> list[list[int]]:
    """The bits of each axis, lowest first."""
    axes, stride = [], 1
    for size in reversed(shape):
        axes.append([stride * bit for bit in bits_below(size)])
        stride *= size
    return axes[::-1]


def bit_map(shape: Sequence[int], other: Sequence[int], axes: Iterable[int] | None = None) -> BitMap:
    """Pairs the low bits of each axis of `other` with those of `shape`, on the same or the given axes."""
    ours, theirs = axis_bits(shape), axis_bits(other)
    chosen = ours if axes is None else [ours[axis] for axis in axes]
    return {a: b for own, their in zip(chosen, theirs) for a, b in zip(own, their)}


def inverse(bits: BitMap) -> BitMap:
    return {b: a for a, b in bits.items()}


def mapped(number: int, bits: BitMap) -> int:
    """Where an element, or a set of bits, goes."""
    result = 0
    for bit in bits_in(number):
        result ^= bits.get(bit, 0)
    return result


REARRANGING = (ops.reshape, ops.broadcast, ops.permute)
"""The ops that only say where each element of their result is in their source."""


def source_bits(op: Op) -> BitMap:
    """From the result of a `REARRANGING` op to its source."""
    source, result = op["source"].type, op.result.type
    if op.spec is ops.permute:
        return inverse(bit_map(source.shape, result.shape, op["permutation"]))
    if op.spec is ops.broadcast:
        return bit_map(result.shape, source.shape)
    return {bit: bit for bit in bits_below(result.size)}


@dataclass(frozen=True, order=True, slots=True)
class Layout:
    """Register r of thread t holds the element `origin`, xor the entry for each bit set in r and in t.

    The first five entries of `threads` are for the lanes of a warp. Where an entry is 0, the threads that
    differ in that bit hold the same elements. A layout that leaves out some of a tile's bits holds only a
    part of it, and `origin` says which.
    """

    registers: tuple[int, ...]
    threads: tuple[int, ...]
    origin: int = 0

    @property
    def count(self) -> int:
        """The registers of one thread."""
        return 1 << len(self.registers)

    @property
    def lanes(self) -> tuple[int, ...]:
        return self.threads[:LANE_BITS]

    @property
    def warps(self) -> tuple[int, ...]:
        return self.threads[LANE_BITS:]

    @property
    def repeated(self) -> int:
        """The bits of a thread's number that do not change its elements."""
        return sum(1 << k for k, bit in enumerate(self.threads) if not bit)

    def elements(self, thread: int) -> list[int]:
        """The elements in a thread's registers."""
        held = (bit for k, bit in enumerate(self.threads) if thread >> k & 1)
        return spanned(self.registers, self.origin ^ sum(held))

    def through(self, bits: BitMap) -> "Layout":
        """Where the same registers hold the elements of a related tile. Registers may come out repeated."""
        registers, threads = (
            tuple(bits.get(bit, 0) for bit in part) for part in (self.registers, self.threads)
        )
        return Layout(registers, threads, mapped(self.origin, bits))

    def without(self, bits: Iterable[int]) -> "Layout":
        """Only the first register along each of `bits`, and no repeated register."""
        dropped = {0, *bits}
        return self.with_registers(*(bit for bit in self.registers if bit not in dropped))

    def leading(self, bits: Sequence[int]) -> "Layout":
        """With `bits` as the lowest bits of the register's number."""
        return self.with_registers(*bits, *self.without(bits).registers)

    def with_registers(self, *bits: int) -> "Layout":
        return replace(self, registers=bits)

    def at(self, bits: int) -> "Layout":
        return replace(self, origin=self.origin | bits)

    def completed(self, size: int) -> "Layout":
        """The whole of a tile of `size`: bits that are left out go to idle threads, then to registers."""
        missing = [bit for bit in bits_below(size) if bit not in self.registers + self.threads]
        threads = tuple(bit or (missing.pop(0) if missing else 0) for bit in self.threads)
        return Layout((*self.without(()).registers, *missing), threads)

    def spread(self) -> "Layout":
        """With idle threads taking over the lowest bits of the registers, as far as those go."""
        own = sorted(self.registers)
        threads = tuple(bit or (own.pop(0) if own else 0) for bit in self.threads)
        return replace(self.without(threads), threads=threads)

    def holds(self, other: "Layout") -> bool:
        """Whether every thread has all that it has in `other`, so that no element changes threads."""
        needed = sum(set(other.registers)) | self.origin ^ other.origin
        return self.threads == other.threads and not needed & ~sum(self.registers)

    def describe(self, shape: Sequence[int]) -> str:
        """As in "a thread holds 1x8, a warp 2x128"."""

        def box(bits: tuple[int, ...]) -> str:
            return "x".join(str(1 << len(set(axis) & set(bits))) for axis in axis_bits(shape)) or "1"

        words = f"a thread holds {box(self.registers)}"
        if any(self.warps):
            words += f", a warp {box(self.registers + self.lanes)}"
        copies = 1 << self.repeated.bit_count()
        return words + f", and {copies} threads hold each element" * (copies > 1)


def everywhere(threads: int, origin: int = 0) -> Layout:
    """Every thread holds one and the same element."""
    return Layout((), (0,) * log2(threads), origin)
