"""A kernel compiled for one signature and target."""

import dataclasses
import os
import re
import threading
import time
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType
from typing import Any

from .. import backends, frontend, toolchain, viewer
from ..backends import AssemblyLine, Backend, BackendWarning, LaunchShape, MachineCode, Program, Stage
from ..backends.stages import Failure, run_passes
from ..ir import Function, Loc, Version
from ..ir.errors import TileCompilerTimeoutError, TileError, TileUnsupportedFeatureError
from ..language.hints import KernelHints
from ..language.signature import KernelSignature, check_parameters
from ..locks import ProcessLock
from ..passes import Context, Remark
from . import assembly, target
from .options import Options

FRONT_END = "front end"
_FRONT_END_PURPOSE = "Turns the Python source into typed IR, for these argument types and constants."
_RESERVED_SYMBOLS = ("_", "WARP_SZ", "vprintf")


def compile_kernel(
    pyfunc: FunctionType, hints: KernelHints, signature: KernelSignature, options: Options
) -> "Compilation":
    """Compiles to bytecode. A TileError carries the stages that succeeded as its `compilation`."""
    check_parameters(pyfunc, signature)
    if signature.symbol is None:
        signature = signature.with_symbol(symbol_for(pyfunc.__name__))
    blank = Compilation(pyfunc, hints, signature, options.settled())
    start = time.perf_counter()
    try:
        built = frontend.build(pyfunc, signature)
    except TileError as error:
        raise blank._failed(Failure(FRONT_END, error)) from error.__cause__
    return _lower(blank, built, time.perf_counter() - start)


def symbol_for(name: str) -> str:
    """A Python name as one that PTX accepts."""
    symbol = re.sub(r"\W", lambda match: f"_{ord(match[0]):x}", name.strip("<>"), flags=re.ASCII)
    return f"{symbol}_kernel" if symbol in _RESERVED_SYMBOLS else symbol


def _lower(blank: "Compilation", built: Any, seconds: float) -> "Compilation":
    """Runs the shared passes over what the front end built, and hands the result to a back end."""
    options = blank.options
    if options.arch is None and not options.portable:
        options = dataclasses.replace(options, arch=target.default_arch(built.function))
    started = dataclasses.replace(blank, options=options, _built=built)
    function = target.with_hints(built.function, blank.hints, options.arch)
    first = Stage(FRONT_END, _FRONT_END_PURPOSE, function, seconds)
    stages, failure = run_passes((first,), options.steps(), started._context)
    shared = dataclasses.replace(started, _shared=stages)
    if failure:
        raise shared._failed(failure)
    asked = options.backend or ("cuda" if options.through_ptx else None)
    try:
        backend, choice = backends.choose(shared.function, shared._context, asked, options.fallback)
    except TileError as error:
        raise shared._failed(Failure(str(asked), error)) from None
    return shared._given_to(backend, choice)


@dataclass
class _Assembly:
    """What assembling has come to. All threads share it."""

    lock: ProcessLock = field(default_factory=ProcessLock)
    code: MachineCode | None = None
    outcome: "Compilation | None" = None
    """The compilation behind `code` if that is another one, or the failed one."""
    time_limit: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Compilation:
    """Every stage of one kernel, from the front end's IR to SASS. In a notebook it shows as the explorer.

    It never changes. `cubin`, `ptx`, `sass`, `resources` and `backend_remarks` run NVIDIA's compiler on
    first use, from any thread, and need no GPU. If that ends with another plan or back end, `final` is
    the compilation that they come from.
    """

    pyfunc: FunctionType
    hints: KernelHints
    signature: KernelSignature
    options: Options
    choice: Remark | None = None
    """Which back end has the kernel, and why."""
    _built: Any = None
    _shared: tuple[Stage, ...] = ()
    _program: Program | None = None
    _failure: Failure | None = None
    _assembly: _Assembly = field(default_factory=_Assembly, init=False)

    @property
    def _context(self) -> Context:
        return Context(
            self.arch,
            self.bytecode_version,
            self.planning,
            fast_math=self.options.fast_math,
            opt_level=self.opt_level,
            old_driver=self.options.old_driver,
        )

    def _failed(self, failure: Failure) -> TileError:
        """The error, which now carries a failed compilation with these stages."""
        failure.error.compilation = dataclasses.replace(self, _failure=failure)
        return failure.error

    def _given_to(self, backend: Backend, choice: Remark) -> "Compilation":
        program = Program(backend, self._shared, self._context, self.options.steps(backend))
        planned = dataclasses.replace(self, choice=choice, _program=program)
        if program.failure:
            raise planned._failed(program.failure)
        return planned

    def recompile(
        self,
        *,
        arch: str | None = None,
        bytecode_version: str | Version | None = None,
        disabled_passes: Iterable[str] | None = None,
        planning: bool | None = None,
        backend: str | None = None,
        fast_math: bool | None = None,
        fallback: bool | None = None,
    ) -> "Compilation":
        """The same front-end IR compiled with some options changed."""
        if self._built is None:
            raise self.error or ValueError("There is nothing to recompile.")
        options = self.options.updated(
            arch=arch,
            bytecode_version=bytecode_version,
            disabled_passes=disabled_passes,
            planning=planning,
            backend=backend,
            fast_math=fast_math,
            fallback=fallback,
        )
        blank = Compilation(self.pyfunc, self.hints, self.signature, options)
        return _lower(blank, self._built, self._shared[0].seconds)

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
    def opt_level(self) -> int:
        return self.hints.select(self.arch).get("opt_level", 3)

    @property
    def backend(self) -> str | None:
        """The name of the back end; None if compiling failed before one was chosen."""
        return self._program.backend.name if self._program else None

    @property
    def error(self) -> TileError | None:
        return self._failure.error if self._failure else None

    @property
    def failed_stage(self) -> str | None:
        """The stage that raised `error`, or the back end's name if assembling did."""
        return self._failure.stage if self._failure else None

    @property
    def tile_stages(self) -> Sequence[Stage]:
        """The stages that are Tile IR. The bytecode is written from the last."""
        return self._program.tile_stages if self._program else self._shared

    @property
    def stages(self) -> Sequence[Stage]:
        """The Tile IR stages, then those of the back end's own IR, which are made on first use."""
        return self._program.lowered.stages if self._program else self._shared

    @property
    def function(self) -> Function:
        """The last Tile IR."""
        return self.tile_stages[-1].function

    @property
    def interpreted(self) -> Function:
        """The IR that a launch on the CPU runs. The back end's own passes suit only a GPU."""
        owned = {step.name for step in self._program.backend.passes} if self._program else set()
        return next(stage.function for stage in reversed(self.tile_stages) if stage.name not in owned)

    @property
    def remarks(self) -> list[Remark]:
        """What every pass said, and which back end was chosen."""
        said = [remark for stage in self.stages for remark in stage.remarks]
        return [*said, self.choice] if self.choice else said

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
        return self._program.bytecode if self._program else b""

    @property
    def bytecode_seconds(self) -> float:
        return self._program.bytecode_seconds if self._program else 0.0

    @property
    def cuda_lines(self) -> Sequence[AssemblyLine]:
        """The CUDA C++ of the back end "cuda", line by line; empty with `tileiras`."""
        return self._program.lowered.source if self._program else ()

    @property
    def cuda(self) -> str:
        return _text(self.cuda_lines)

    def assemble(self) -> MachineCode:
        """Runs NVIDIA's compiler, unless that has been done or the disk cache has the cubin."""
        if self._failure:
            raise self._failure.error.with_traceback(None)
        try:
            with self._assembly.lock:
                return self._assembly.code or self._assemble_once()
        except KeyboardInterrupt:
            if threading.current_thread() is threading.main_thread():
                toolchain.cancel()  # it may have been waiting for another thread's compiler
            raise

    def _assemble_once(self) -> MachineCode:
        """A failure is remembered, unless it lay with the machine or with another time limit."""
        state, limit = self._assembly, toolchain.time_limit()
        error = state.outcome.error if state.outcome else None
        if error and (not isinstance(error, TileCompilerTimeoutError) or limit == state.time_limit):
            raise error.with_traceback(None)
        try:
            final, code = self._assemble_or_hand_over()
        except TileError as error:
            if not isinstance(error, toolchain.ToolchainMissing):
                state.outcome, state.time_limit = error.compilation, limit
            raise
        final._assembly.code = code
        state.outcome, state.code = None if final is self else final, code
        return code

    def _assemble_or_hand_over(self) -> tuple["Compilation", MachineCode]:
        assert self._program
        try:
            return self._assemble_best_plan()
        except TileError as error:
            other = backends.stand_in(self._program.backend, self._shared[-1].function, self._context)
            if not (other and self.options.fallback) or isinstance(error, TileCompilerTimeoutError):
                raise
            reason = f"backend={other.name}, because {self.backend} failed"
            try:
                assembled = self._given_to(other, Remark("choice", reason, self.loc))._assemble_best_plan()
            except TileError:
                raise error from None
            warnings.warn(
                f"The back end {self.backend} failed on {self.name}, so {other.name} takes over: {error}",
                BackendWarning,
                stacklevel=2,
            )
            return assembled

    def _assemble_best_plan(self) -> tuple["Compilation", MachineCode]:
        assert self._program
        if failure := self._program.lowered.failure:
            raise self._failed(failure)
        try:
            program, code = assembly.best_attempt(self._program)
        except TileError as error:
            raise self._failed(Failure(self._program.backend.name, error)) from None
        return self if program is self._program else dataclasses.replace(self, _program=program), code

    @property
    def latest(self) -> "Compilation":
        """`final` once assembling has succeeded, the failed compilation once it has failed, else this one."""
        return self._assembly.outcome or self

    @property
    def final(self) -> "Compilation":
        """The compilation whose stages gave the cubin: this one, unless assembling replanned it."""
        self.assemble()
        return self.latest

    @property
    def cubin(self) -> bytes:
        return self.assemble().cubin

    @property
    def image(self) -> bytes:
        """What a GPU loads: the cubin or, for an `arch` such as "compute_75", the PTX."""
        code = self.assemble()
        if not self.options.through_ptx:
            return code.cubin
        if not code.assembled.ptx:
            message = f"The back end {self.latest.backend} gives no PTX that a GPU can load"
            raise TileUnsupportedFeatureError(f"{message}: choose backend='cuda'", self.loc)
        return code.assembled.ptx.encode() + b"\0"

    @property
    def launch_shape(self) -> LaunchShape:
        return self.assemble().launch_shape

    @property
    def backend_seconds(self) -> float | None:
        """The time that NVIDIA's compiler took; None if the cubin came from the cache."""
        return self.assemble().seconds

    @property
    def ptx_lines(self) -> list[AssemblyLine]:
        return self.assemble().ptx_lines

    @property
    def sass_lines(self) -> list[AssemblyLine]:
        return self.assemble().sass_lines

    @property
    def ptx(self) -> str:
        return _text(self.ptx_lines)

    @property
    def sass(self) -> str:
        return _text(self.sass_lines)

    @property
    def resources(self) -> toolchain.Resources:
        return self.assemble().resources

    @property
    def backend_remarks(self) -> list[Remark]:
        return self.assemble().remarks

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the explorer as one self-contained HTML page."""
        Path(path).write_text(viewer.load().page(self), encoding="utf-8")

    def _repr_mimebundle_(self, **_: Any) -> Any:
        return viewer.load().mimebundle(self)

    def __repr__(self) -> str:
        outcome = f"failed in {self.failed_stage}" if self.error else f"{len(self.stages)} stages"
        return f"<Compilation of {self.name}: {outcome}>"


def _text(lines: Iterable[AssemblyLine]) -> str:
    return "".join(f"{line.text}\n" for line in lines)
