"""How wide the accesses of a load or store can be in a layout, and what they cost."""

import itertools
from functools import lru_cache
from typing import NamedTuple

from ....ir import Op, Trait, Value, ops, types
from ....ir.thread_ops import ANY_SKEW
from ....ir.types import bytes_of
from .layout import Layout, bits_below, log2
from .masks import Pattern, pattern
from .steps import Low, Steps, Walk

VECTOR_BYTES, SECTOR_BYTES, LINE_BYTES = 16, 32, 128
_FAR = 1 << 62


class Vector(NamedTuple):
    """The register bits that one access covers, and how many bytes past alignment it starts."""

    bits: tuple[int, ...] = ()
    skew: int = 0


def is_access(op: Op) -> bool:
    return "pointers" in op.spec.position and op.spec.has(Trait.READS | Trait.WRITES)


def is_plain_load(op: Op) -> bool:
    return op.spec is ops.load_ptr_tko and op["order"] == "weak"


def element_bytes(access: Op) -> int:
    return bytes_of(access["pointers"].type.element.pointee)


def by_distance(access: Op, steps: Steps) -> list[int]:
    """The access's bits, those that move least far in memory first; last, those that do not move."""
    walk = steps[access["pointers"]]

    def distance(bit: int) -> int:
        step = walk.step(bit)
        return (abs(step.value) or 2 * _FAR) if step.exact else _FAR

    return sorted(bits_below(access["pointers"].type.size), key=distance)


def between_lines(pointers: Value, steps: Steps) -> list[int]:
    """The bits of a tile of pointers that may lead to another line of memory."""
    moves = {bit: steps[pointers].step(bit) for bit in bits_below(pointers.type.size)}
    return [bit for bit, step in moves.items() if not step.exact or abs(step.value) >= LINE_BYTES]


def vectors(access: Op, steps: Steps) -> tuple[Vector, ...]:
    """Every way to group the elements that is sure to work, the narrowest first."""
    if access["order"] != "weak" or access["pointers"].type.element.pointee is types.i1:
        return (Vector(),)
    return _vectors(steps[access["pointers"]], element_bytes(access), access.spec.has(Trait.WRITES))


def widest_bytes(access: Op, steps: Steps) -> int:
    """The most that it can move at once, from a known alignment."""
    runs = (len(vector.bits) for vector in vectors(access, steps) if vector.skew != ANY_SKEW)
    return element_bytes(access) << max(runs)


def in_vectors(access: Op, steps: Steps) -> bool:
    return widest_bytes(access, steps) > element_bytes(access)


def is_narrow(access: Op, steps: Steps) -> bool:
    """Whether it moves less than a register at a time."""
    return widest_bytes(access, steps) < 4


@lru_cache(maxsize=1024)
def _vectors(walk: Walk, width: int, writes: bool) -> tuple[Vector, ...]:
    found = [Vector()]
    bits: list[int] = []
    while (size := width << len(bits)) < VECTOR_BYTES and Low(size) in walk.steps:
        bits.append(1 << walk.steps.index(Low(size)))
        start = walk.across(bits).up_to(log2(2 * size))
        skew = start.value if start.known == log2(2 * size) else ANY_SKEW
        if not skew or (2 * size == VECTOR_BYTES and not writes):
            found.append(Vector(tuple(bits), skew))
    return tuple(found)


@lru_cache(maxsize=1024)
def _distances(walk: Walk, width: int, stores: bool) -> tuple[int, ...]:
    """How far each bit moves. A step that is not known is taken to be far.

    But rows that are shorter than a sector, such as a pixel's channels, are taken to follow each other.
    A scatter of which nothing is known is taken to store to every other element. Neighbouring lanes then
    take neighbouring indices, which gains much if those are close, and loses little if they are not.
    """
    if stores and not any(step.exact for step in walk.steps):
        return tuple(2 * width << k for k in range(len(walk.steps)))
    row = width
    while Low(row) in walk.steps:
        row *= 2
    guesses = (row << k if width < row < SECTOR_BYTES else _FAR for k in itertools.count())
    return tuple(abs(step.value) if step.exact else next(guesses) for step in walk.steps)


def _blocks(access: Op, bits: tuple[int, ...], block: int, steps: Steps) -> int:
    """How many blocks of memory the elements along `bits` touch."""
    distances = _distances(steps[access["pointers"]], element_bytes(access), access.spec is ops.store_ptr_tko)
    return 1 << sum(distances[log2(bit)] >= block for bit in bits if bit)


def sectors(access: Op, layout: Layout, vector: Vector, steps: Steps) -> int:
    """The 32-byte sectors that one instruction of a warp touches, if its addresses are aligned."""
    return _blocks(access, vector.bits + layout.lanes, SECTOR_BYTES, steps)


def _cost(access: Op, layout: Layout, vector: Vector, steps: Steps) -> float:
    lines = _blocks(access, vector.bits + layout.lanes, LINE_BYTES, steps)
    per_sector = 0.5 if not access.spec.has(Trait.WRITES) else 4 if access.spec.has(Trait.READS) else 1
    each = 2 + lines + per_sector * sectors(access, layout, vector, steps)
    if vector.skew:
        each += 20 if vector.skew == ANY_SKEW else 6
    kind, moves = pattern(access["mask"], vector.bits, steps), steps[access["pointers"]].steps
    if kind is Pattern.ANY:
        each += 1 << len(vector.bits)
    # Rows that start anywhere also end anywhere. A warp with a cut vector goes element by element as well.
    if kind is not Pattern.CONSTANT and vector.skew == ANY_SKEW and not all(move.exact for move in moves):
        each += 4 << len(vector.bits)
    return each * (layout.count >> len(vector.bits))


def best_vector(access: Op, layout: Layout, steps: Steps) -> tuple[float, Vector]:
    """The cheapest grouping in this layout, after its cost for one thread, in about the time of an add."""
    possible = (vector for vector in vectors(access, steps) if set(vector.bits) <= set(layout.registers))
    return min((_cost(access, layout, vector, steps), vector) for vector in possible)
