"""Attribute values that are more than a number, a string or a tuple."""

from collections.abc import Mapping
from dataclasses import dataclass

from .types import Scalar

Number = bool | int | float

Hints = Mapping[str, Mapping[str, int | bool]]
"""Tile IR's optimisation hints by target: `{"default": {"latency": 3}, "sm_90": {"allow_tma": False}}`.

A function's keys are `num_cta_in_cga`, `occupancy` and `num_worker_warps_per_cta`.
"""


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
