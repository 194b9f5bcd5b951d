"""How fast a kernel is: timings, sweeps and the search for tile sizes and hints."""

from .benchmark import Sweep, bench, sweep
from .timings import Timing, time_launches
from .tuning import Tuning, tune

__all__ = ["Sweep", "Timing", "Tuning", "bench", "sweep", "time_launches", "tune"]
