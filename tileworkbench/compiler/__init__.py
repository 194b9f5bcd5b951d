"""The pipeline as one value: a kernel's stages, its bytecode and, on demand, its machine code."""

from .compilation import Compilation, compile_kernel
from .diagnosis import BrokenInstallation, check_installation
from .machine_code import AssemblyLine
from .options import Options
from .pipeline import Stage

__all__ = [
    "AssemblyLine",
    "BrokenInstallation",
    "Compilation",
    "Options",
    "Stage",
    "check_installation",
    "compile_kernel",
]
