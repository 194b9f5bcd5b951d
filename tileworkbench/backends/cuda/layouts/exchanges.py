"""The ways in which elements get from one layout to another, and what each costs."""

from collections.abc import Collection
from dataclasses import replace
from enum import Enum, auto

from .layout import Layout

BARRIER = 24
"""What waiting for the other warps costs, in about the time of an add."""
_FEWEST_DEALING_LANES = 3


class Way(Enum):
    REGISTERS = auto()
    """Each thread has what it needs."""
    SELECTS = auto()
    """Threads that held the same registers each keep some of them."""
    SHUFFLES = auto()
    """Each register comes from another lane, and from the same register whatever the lane."""
    SHARED = auto()


def way(held: Layout, wanted: Layout) -> Way:
    """The cheapest, from a layout with the whole tile."""
    if held.holds(wanted):
        return Way.REGISTERS
    differing = [(have, want) for have, want in zip(held.threads, wanted.threads) if have != want]
    if differing and all(not have and want in held.registers for have, want in differing):
        return Way.SELECTS
    in_the_warp = all(have in (0, want) for have, want in zip(held.warps, wanted.warps))
    return Way.SHUFFLES if in_the_warp and not set(wanted.threads) & set(held.registers) else Way.SHARED


def exchange_cost(held: Layout, wanted: Layout) -> float:
    return {
        Way.REGISTERS: 0,
        Way.SELECTS: held.count,
        Way.SHUFFLES: 2 + 2 * wanted.count,
        Way.SHARED: BARRIER + 2 * (held.count + wanted.count),
    }[way(held, wanted)]


def dealt(layout: Layout, axis: Collection[int]) -> dict[int, int]:
    """For lane bits of a reduction's axis, the register bit that each takes over from there on.

    Two lanes that hold partial results of the same rows need not both finish them all. Each takes half, so
    that the next step has half as many registers to shuffle.
    """
    lanes = sorted((bit for bit in layout.lanes if bit in axis), reverse=True)
    rows = sorted((bit for bit in layout.registers if bit not in axis), reverse=True)
    return dict(zip(lanes, rows)) if len(lanes) >= _FEWEST_DEALING_LANES else {}


def after_dealing(layout: Layout, taken: dict[int, int]) -> Layout:
    threads = tuple(taken.get(bit, bit) for bit in layout.threads)
    return replace(layout.without(taken.values()), threads=threads)
