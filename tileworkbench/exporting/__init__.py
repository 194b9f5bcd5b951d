"""`tileworkbench export`: a notebook's kernels and host functions as a package that needs no compiler."""

from .package import Exported, export
from .session import ExportError

__all__ = ["ExportError", "Exported", "export"]
