"""A plan: the hints to give one kernel, each with its reason."""

from dataclasses import dataclass
from typing import NamedTuple


class Choice(NamedTuple):
    value: int
    reason: str


@dataclass(frozen=True)
class Plan:
    """`None` leaves a matter to `tileiras`."""

    warps: Choice | None = None
    occupancy: Choice | None = None
    latency: Choice | None = None
    """For the loads inside loops."""
    plain_loads: str | None = None
    """The reason to load without TMA."""
    pointer_loads: bool = False
    spill_allowance: int = 0
    """The bytes that a thread may spill before the next plan is the better one."""

    @property
    def is_empty(self) -> bool:
        return self == Plan(spill_allowance=self.spill_allowance)
