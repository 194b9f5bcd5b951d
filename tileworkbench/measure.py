"""The names of `checking` and `speed`, under the import path that programs already use."""

from tileworkbench.checking import (
    AwkwardCheck,
    Check,
    StageCheck,
    check,
    check_awkward,
    check_stages,
    observe_checks,
)
from tileworkbench.display.png import image_html
from tileworkbench.speed import Sweep, Timing, Tuning, bench, sweep, time_launches, tune

__all__ = [
    "AwkwardCheck", "Check", "StageCheck", "Sweep", "Timing", "Tuning", "bench", "check", "check_awkward",
    "check_stages", "image_html", "observe_checks", "sweep", "time_launches", "tune",
]  # fmt: skip
