"""What a back end is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ..ir import Function
from ..ir.errors import TileCompilerExecutionError, TileCompilerTimeoutError, TileError
from ..passes import Context, Pass
from ..toolchain import ToolFailure
from .machine_code import AssemblyLine, MachineCode


class BackendWarning(RuntimeWarning):
    """A kernel runs through another back end or plan than the one that was chosen."""


class Backend(ABC):
    """Takes the Tile IR that `legalize` leaves to machine code, in four steps.

    1. `passes` change the Tile IR. The bytecode is written from what they leave.
    2. `lowering` takes that to the back end's own IR. A stage may be of a subclass of `Function` that
       carries more.
    3. `source` prints the last stage.
    4. `assemble` runs NVIDIA's compiler.

    Only the first step runs before it is needed. If the machine code spills or is faulty, all four run
    again with that in `context.spills`, until they give nothing new.
    """

    name: str
    architectures: tuple[str, ...]
    oldest_driver = 12000
    """The CUDA version that a driver must support to load its cubins."""
    passes: tuple[Pass, ...] = ()
    lowering: tuple[Pass, ...] = ()

    @abstractmethod
    def missing(self) -> str | None:
        """What must be installed before `assemble` can work, as a sentence; None if nothing."""

    def objection(self, function: Function, context: Context) -> str | None:
        """Why this Tile IR is beyond the back end, to follow "because"; None if it is not. This is quick."""
        if context.arch and context.arch not in self.architectures:
            return f"it has no target {context.arch}"
        if context.old_driver and context.old_driver < self.oldest_driver:
            return f"it needs a driver for CUDA {self.oldest_driver // 1000}"
        return None

    def source(self, function: Function, context: Context) -> Sequence[AssemblyLine]:
        """The text that NVIDIA's compiler reads, if it reads text."""
        return ()

    @abstractmethod
    def assemble(self, function: Function, source: Sequence[AssemblyLine], context: Context) -> MachineCode:
        """The machine code of the last stage. Raises ToolFailure if NVIDIA's compiler fails."""

    def explain(self, failure: ToolFailure, function: Function, context: Context, tried: str) -> TileError:
        """The error for a failure of `assemble`. `tried` says which retries have failed too."""
        message = f"{failure} on the kernel {function.name} for {context.arch}.\n{failure.quoted}{tried}"
        if failure.status is None:
            advice = "Try smaller tiles or less unrolling. ct.compiler_timeout(seconds) sets the limit."
            return TileCompilerTimeoutError(message + advice, function.loc)
        return TileCompilerExecutionError(message.strip(), function.loc)
