"""Whether a kernel is right, and how fast it is: checking, timing and tuning."""

from .awkward import AwkwardCheck, check_awkward
from .benchmark import Sweep, bench, sweep
from .checking import Check, check
from .display import image_html
from .history import observe_checks
from .stages import StageCheck, check_stages
from .timings import Timing, time_launches
from .tuning import Tuning, tune

__all__ = [
    "AwkwardCheck", "Check", "StageCheck", "Sweep", "Timing", "Tuning", "bench", "check", "check_awkward",
    "check_stages", "image_html", "observe_checks", "sweep", "time_launches", "tune",
]  # fmt: skip
