"""Checked runs on the interpreter: `tw.debug`, who wrote each element, and a look inside one block."""

from .checking import debug
from .findings import Finding, Report
from .inspection import Inspection, inspect
from .recording import Footprint, Snapshot
from .writers import Writes, writes

__all__ = ["Finding", "Footprint", "Inspection", "Report", "Snapshot", "Writes", "debug", "inspect", "writes"]
