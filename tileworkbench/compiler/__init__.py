"""The pipeline as one value: a kernel's stages, its bytecode and, on demand, its machine code."""

from ..backends import AssemblyLine, LaunchShape, Stage
from ..backends.tileiras.diagnosis import BrokenInstallation, check_installation
from .compilation import Compilation, compile_kernel
from .options import Options

__all__ = [
    "AssemblyLine",
    "BrokenInstallation",
    "Compilation",
    "LaunchShape",
    "Options",
    "Stage",
    "check_installation",
    "compile_kernel",
]
