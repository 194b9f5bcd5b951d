"""The back ends, which take Tile IR to machine code: their one interface, and the choice between them."""

from .choice import ARCHITECTURES, BACKENDS, choose, stand_in
from .interface import Backend, BackendWarning
from .machine_code import AssemblyLine, LaunchShape, MachineCode
from .program import Program
from .stages import Stage

__all__ = [
    "ARCHITECTURES",
    "BACKENDS",
    "AssemblyLine",
    "Backend",
    "BackendWarning",
    "LaunchShape",
    "MachineCode",
    "Program",
    "Stage",
    "choose",
    "stand_in",
]
