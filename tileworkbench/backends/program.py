"""One plan of one back end for a kernel."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from .. import bytecode
from ..ir import Function
from ..locks import ProcessLock
from ..passes import Context, Pass
from .interface import Backend
from .machine_code import AssemblyLine, MachineCode
from .stages import Failure, Stage, run_passes

BYTECODE, SOURCE = "bytecode", "source"


class Lowered(NamedTuple):
    """All the stages, with the back end's own, and its source. After a failure, the stages before it."""

    stages: tuple[Stage, ...]
    source: tuple[AssemblyLine, ...] = ()
    failure: Failure | None = None


class Program:
    """The Tile IR stages and the bytecode are made at once, and the back end's own stages on first use.

    `shared` are the stages that do not depend on the back end. `steps` follow them, and default to the
    back end's `passes`.
    """

    def __init__(
        self,
        backend: Backend,
        shared: tuple[Stage, ...],
        context: Context,
        steps: Sequence[Pass] | None = None,
    ) -> None:
        self.backend, self.context = backend, context
        self._shared, self._steps = shared, backend.passes if steps is None else steps
        self.tile_stages, self.failure = run_passes(shared, self._steps, context)
        self.bytecode, start = b"", time.perf_counter()
        if self.failure is None:
            try:
                self.bytecode = bytecode.write([self.function], context.version, arch=context.arch)
            except Exception as error:
                self.failure = Failure.of(BYTECODE, error)
        self.bytecode_seconds = time.perf_counter() - start
        self._lowered: Lowered | None = None
        self._lock = ProcessLock()

    @classmethod
    def of(cls, backend: Backend, function: Function, context: Context) -> "Program":
        """The program for finished Tile IR, such as that of a bytecode file."""
        return cls(backend, (Stage("Tile IR", "The function as it was given.", function, 0.0),), context)

    def replanned(self, context: Context) -> "Program":
        return Program(self.backend, self._shared, context, self._steps)

    @property
    def function(self) -> Function:
        """The last Tile IR."""
        return self.tile_stages[-1].function

    @property
    def lowered(self) -> Lowered:
        with self._lock:  # ops are matched by identity, so all threads must get the same ones
            self._lowered = self._lowered or self._lower()
            return self._lowered

    def _lower(self) -> Lowered:
        if self.failure:
            return Lowered(self.tile_stages, failure=self.failure)
        stages, failure = run_passes(self.tile_stages, self.backend.lowering, self.context)
        if failure:
            return Lowered(stages, failure=failure)
        try:
            return Lowered(stages, tuple(self.backend.source(stages[-1].function, self.context)))
        except Exception as error:
            return Lowered(stages, failure=Failure.of(SOURCE, error))

    def same_code_as(self, other: "Program") -> bool:
        ours, theirs = ([line.text for line in each.lowered.source] for each in (self, other))
        return self.bytecode == other.bytecode and ours == theirs

    def assemble(self) -> MachineCode:
        """Raises the error of a stage that failed, or ToolFailure."""
        stages, source, failure = self.lowered
        if failure:
            raise failure.error
        return self.backend.assemble(stages[-1].function, source, self.context)
