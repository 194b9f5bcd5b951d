"""A kernel compiled for one signature and target."""

import dataclasses
import importlib
import os
import re
import threading
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

from .. import frontend, toolchain
from ..ir import Function, Loc, Version
from ..ir.errors import TileCompilerTimeoutError, TileError
from ..language.hints import KernelHints
from ..language.signature import KernelSignature, check_parameters
from ..passes import Remark
from . import backend, target
from .machine_code import AssemblyLine, MachineCode
from .options import Options
from .pipeline import BACK_END, FRONT_END, Lowering, Stage, lower

_FRONT_END_PURPOSE = "Turns the Python source into typed IR, for these argument types and constants."
_RESERVED_SYMBOLS = ("_", "WARP_SZ", "vprintf")


def compile_kernel(
    pyfunc: FunctionType, hints: KernelHints, signature: KernelSignature, options: Options
) -> "Compilation":
    """Compiles to bytecode. A TileError carries the stages that succeeded as its `compilation`."""
    check_parameters(pyfunc, signature)
    if signature.symbol is None:
        signature = signature.with_symbol(symbol_for(pyfunc.__name__))
    compilation = Compilation(pyfunc, hints, signature, options.settled())
    start = time.perf_counter()
    try:
        built = frontend.build(pyfunc, signature)
    except TileError as error:
        raise compilation._fail(error, FRONT_END) from error.__cause__
    return compilation._lower(built, time.perf_counter() - start)


def symbol_for(name: str) -> str:
    """A Python name as one that PTX accepts."""
    symbol = re.sub(r"\W", lambda match: f"_{ord(match[0]):x}", name.strip("<>"), flags=re.ASCII)
    return f"{symbol}_kernel" if symbol in _RESERVED_SYMBOLS else symbol


class Compilation:
    """Every stage of one kernel, from the front end's IR to SASS. In a notebook it shows as the explorer.

    The stages and the bytecode are there at once. `cubin`, `ptx`, `sass`, `resources` and
    `backend_remarks` run NVIDIA's assembler on first use, from any thread, and need no GPU.
    """

    def __init__(
        self, pyfunc: FunctionType, hints: KernelHints, signature: KernelSignature, options: Options
    ) -> None:
        self.pyfunc = pyfunc
        self.hints = hints
        self.signature = signature
        self.options = options
        self.error: TileError | None = None
        self.failed_stage: str | None = None
        self.revision = 0
        """Grows when assembling replaces the stages: after a spill, or a plan that `tileiras` rejects."""
        self._built: Any = None
        self._lowering = Lowering()
        self._code: MachineCode | None = None
        self._failed_under: float | None = None
        self._lock = threading.Lock()

    def _fail(self, error: TileError, stage: str | None) -> TileError:
        self.error, self.failed_stage = error, stage
        error.compilation = self
        return error

    def _lower(self, built: Any, seconds: float) -> "Compilation":
        self._built = built
        if self.options.arch is None and not self.options.portable:
            self.options = dataclasses.replace(self.options, arch=target.default_arch(built.function))
        function = target.with_hints(built.function, self.hints, self.arch)
        self._lowering = lower(Stage(FRONT_END, _FRONT_END_PURPOSE, function, seconds), self.options)
        if self._lowering.error:
            raise self._fail(self._lowering.error, self._lowering.failed_stage)
        return self

    def recompile(
        self,
        *,
        arch: str | None = None,
        bytecode_version: str | Version | None = None,
        disabled_passes: Iterable[str] | None = None,
        planning: bool | None = None,
    ) -> "Compilation":
        """The same front-end IR compiled with some options changed."""
        if self._built is None:
            raise self.error or ValueError("There is nothing to recompile.")
        options = self.options.updated(
            arch=arch, bytecode_version=bytecode_version, disabled_passes=disabled_passes, planning=planning
        )
        other = Compilation(self.pyfunc, self.hints, self.signature, options)
        return other._lower(self._built, self.stages[0].seconds)

    @property
    def name(self) -> str:
        """The name of the kernel's Python function."""
        return self.pyfunc.__name__

    @property
    def symbol(self) -> str:
        """The name of the entry point in the bytecode and the cubin."""
        return self.signature.symbol or self.name

    @property
    def loc(self) -> Loc:
        """Where the kernel is defined."""
        code = self.pyfunc.__code__
        return (self._built and self._built.function.loc) or Loc(code.co_filename, code.co_firstlineno)

    @property
    def arch(self) -> str | None:
        return self.options.arch

    @property
    def bytecode_version(self) -> Version:
        return self.options.version

    @property
    def planning(self) -> bool:
        return bool(self.options.planning)

    @property
    def disabled_passes(self) -> tuple[str, ...]:
        return self.options.disabled_passes

    @property
    def stages(self) -> Sequence[Stage]:
        return self._lowering.stages

    @property
    def function(self) -> Function:
        """The IR of the last stage."""
        return self._lowering.function

    @property
    def interpreted(self) -> Function:
        """The IR that a launch on the CPU runs: all but planning, whose choices suit only a GPU."""
        return next(stage.function for stage in reversed(self.stages) if stage.name != "planning")

    @property
    def remarks(self) -> list[Remark]:
        """What every pass said."""
        return [remark for stage in self.stages for remark in stage.remarks]

    @property
    def variables(self) -> Sequence[Any]:
        """Each variable of the source with its type."""
        return self._built.variables if self._built else ()

    @property
    def dependencies(self) -> Any:
        """The globals, helpers and closure cells that the front end read."""
        return self._built.dependencies

    @property
    def prints(self) -> bool:
        return self._built.prints

    @property
    def bytecode(self) -> bytes:
        """Tile IR bytecode with the source's lines; empty if compiling failed."""
        return self._lowering.bytecode

    @property
    def bytecode_seconds(self) -> float:
        return self._lowering.bytecode_seconds

    @property
    def opt_level(self) -> int:
        return self.hints.select(self.arch).get("opt_level", 3)

    def assemble(self) -> MachineCode:
        """Runs `tileiras`, unless that has been done or the disk cache has the cubin."""
        try:
            with self._lock:
                if self._code is None:
                    self._code = self._assemble()
                return self._code
        except KeyboardInterrupt:
            if threading.current_thread() is threading.main_thread():
                toolchain.cancel()  # it may have been waiting for another thread's tileiras
            raise

    def _assemble(self) -> MachineCode:
        limit = toolchain.time_limit()
        if self.error and (
            not isinstance(self.error, TileCompilerTimeoutError) or limit == self._failed_under
        ):
            raise self.error.with_traceback(None)
        try:
            lowering, code = backend.build(self._lowering, self.options, self.opt_level)
        except toolchain.ToolchainMissing:
            raise
        except TileError as error:
            self._failed_under = limit
            raise self._fail(error, BACK_END) from None
        self.error = self.failed_stage = None
        if lowering is not self._lowering:
            self._lowering = lowering
            self.revision += 1
        return code

    @property
    def cubin(self) -> bytes:
        return self.assemble().cubin

    @property
    def backend_seconds(self) -> float | None:
        """The time that `tileiras` took; None if the cubin came from the cache."""
        return self.assemble().seconds

    @property
    def ptx_lines(self) -> list[AssemblyLine]:
        return self.assemble().ptx_lines

    @property
    def sass_lines(self) -> list[AssemblyLine]:
        return self.assemble().sass_lines

    @property
    def ptx(self) -> str:
        return "".join(f"{line.text}\n" for line in self.ptx_lines)

    @property
    def sass(self) -> str:
        return "".join(f"{line.text}\n" for line in self.sass_lines)

    @property
    def resources(self) -> toolchain.Resources:
        return self.assemble().resources

    @property
    def backend_remarks(self) -> list[Remark]:
        return self.assemble().remarks

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the explorer as one self-contained HTML page."""
        Path(path).write_text(_explorer().page(self), encoding="utf-8")

    def _repr_mimebundle_(self, **_: Any) -> Any:
        return _explorer().mimebundle(self)

    def __repr__(self) -> str:
        outcome = f"failed in {self.failed_stage}" if self.error else f"{len(self.stages)} stages"
        return f"<Compilation of {self.name}: {outcome}>"


def _explorer() -> Any:
    """The explorer lies above the compiler, and loads only when a compilation is shown."""
    return importlib.import_module("tileworkbench.explorer")
