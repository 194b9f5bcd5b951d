"""Checked runs on the interpreter: `tw.debug`, who wrote each element, and a look inside one block."""

from .bounds import out_of_bounds
from .checked_runs import debug, debug_launch
from .findings import Finding, Report, distinct
from .inspection import Inspection, inspect
from .padding import undefined_padding
from .watching import Footprint, Snapshot
from .writers import Writes, writes

__all__ = [
    "Finding",
    "Footprint",
    "Inspection",
    "Report",
    "Snapshot",
    "Writes",
    "debug",
    "debug_launch",
    "distinct",
    "inspect",
    "out_of_bounds",
    "undefined_padding",
    "writes",
]
