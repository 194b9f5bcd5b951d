"""NVIDIA's tools: finding and running them, caching cubins, and reading what they wrote."""

from .assembler import Assembled, assemble, compiler_timeout, time_limit
from .cubin import Cubin, Resources
from .process import Cancelled, ToolFailure, cancel
from .remarks import BackendRemark, parse_remarks
from .tools import ARCHITECTURES, Assembler, ToolchainMissing, available, find_assembler, find_program

__all__ = [
    "ARCHITECTURES",
    "Assembled",
    "Assembler",
    "BackendRemark",
    "Cancelled",
    "Cubin",
    "Resources",
    "ToolFailure",
    "ToolchainMissing",
    "assemble",
    "available",
    "cancel",
    "compiler_timeout",
    "find_assembler",
    "find_program",
    "parse_remarks",
    "time_limit",
]
