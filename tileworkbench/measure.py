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
from tileworkbench.speed.benchmark import Sweep, bench, sweep
from tileworkbench.speed.timings import Timing, time_launches
from tileworkbench.speed.tuning import Tuning, tune

__all__ = [
    "AwkwardCheck", "Check", "StageCheck", "Sweep", "Timing", "Tuning", "bench", "check", "check_awkward",
    "check_stages", "image_html", "observe_checks", "sweep", "time_launches", "tune",
]  # fmt: skip
