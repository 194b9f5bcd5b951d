"""Attribute values that are more than a number, a string or a tuple."""

from collections.abc import Mapping
from dataclasses import dataclass

from .types import Scalar

Number = bool | int | float

Hints = Mapping[str, Mapping[str, int | bool]]
"""Tile IR's optimisation hints by target: `{"default": {"latency": 3}, "sm_90": {"allow_tma": False}}`."""

WARPS, OCCUPANCY, CTAS = "num_worker_warps_per_cta", "occupancy", "num_cta_in_cga"
"""The keys of a function's hints."""


def hints_for(hints: Hints | None, arch: str | None) -> Mapping[str, int | bool]:
    """The hints that hold on one target: its own, over the defaults."""
    return {**hints.get("default", {}), **hints.get(str(arch), {})} if hints else {}


@dataclass(frozen=True, slots=True)
class DivBy:
    """An integer, or a pointer's address in bytes, is a multiple of `divisor`."""

    divisor: int
    every: int | None = None
    along: int | None = None


@dataclass(frozen=True, slots=True)
class Bounded:
    """A signed integer lies between two bounds, both included."""

    lower: int | None = None
    upper: int | None = None


@dataclass(frozen=True, slots=True)
class SameElements:
    """Along each axis, elements come in equal runs of this length."""

    runs: tuple[int, ...]


Predicate = DivBy | Bounded | SameElements


@dataclass(frozen=True, slots=True)
class Typed:
    """A number with its element type, such as the identity of a reduction."""

    value: Number
    element: Scalar
