"""Runs the passes over the front end's IR, keeping every stage, and writes the bytecode."""

import os
import time
import traceback
from dataclasses import dataclass, field
from functools import cached_property

from .. import bytecode, passes
from ..ir import Function, Loc, verify
from ..ir.errors import TileError, TileInternalError
from ..ir.printer import Names, print_function
from .options import Options

FRONT_END, BYTECODE, BACK_END = "front end", "bytecode", "tileiras"

Spills = tuple[int, ...]
"""The entry hints of each plan that has spilled, with the bytes that it spilled."""


@dataclass(frozen=True, eq=False, repr=False)
class Stage:
    """The IR as the front end, or one pass, left it."""

    name: str
    purpose: str
    function: Function
    seconds: float
    remarks: tuple[passes.Remark, ...] = ()
    previous: "Stage | None" = None

    @cached_property
    def _printed(self) -> tuple[str, Names]:
        # Printing the stages in order gives a value the same name in all of them, whichever is read first.
        if self.previous is None:
            return print_function(self.function, names := Names()), names
        text, names = self.previous._printed
        return text if self.function is self.previous.function else print_function(
            self.function, names
        ), names

    @property
    def text(self) -> str:
        return self._printed[0]

    def __repr__(self) -> str:
        return f"<Stage {self.name!r}: {len(self.function.ops)} ops>"


@dataclass
class Lowering:
    """One run of the pipeline. If a step failed, `stages` holds those before it."""

    stages: list[Stage] = field(default_factory=list)
    bytecode: bytes = b""
    bytecode_seconds: float = 0.0
    error: TileError | None = None
    failed_stage: str | None = None

    @property
    def function(self) -> Function:
        return self.stages[-1].function


def lower(first: Stage, options: Options, spills: Spills = ()) -> Lowering:
    """Takes the front end's stage to bytecode. `options` are settled."""
    context = passes.Context(options.arch, options.version, bool(options.planning), spills)
    steps = passes.pipeline(options.disabled_passes, options.extra_passes)
    lowering, name = Lowering([first]), first.name
    try:
        for step in steps:
            name, start = step.name, time.perf_counter()
            function = step.run(lowering.function, context)
            seconds = time.perf_counter() - start
            if os.environ.get("TILEWORKBENCH_VERIFY"):
                verify(function)
            remarks = tuple(context.take_remarks())
            lowering.stages.append(Stage(name, step.purpose, function, seconds, remarks, lowering.stages[-1]))
        name, start = BYTECODE, time.perf_counter()
        lowering.bytecode = bytecode.write([lowering.function], options.version, arch=options.arch)
        lowering.bytecode_seconds = time.perf_counter() - start
    except TileError as error:
        lowering.error, lowering.failed_stage = error, name
    except Exception as error:
        lowering.error, lowering.failed_stage = _crash(name, error), name
    return lowering


def _crash(stage: str, cause: Exception) -> TileError:
    """An error that points at the line of the pass which raised `cause`."""
    frame = traceback.extract_tb(cause.__traceback__)[-1]
    loc = Loc(frame.filename, frame.lineno or 0, frame.colno or 0, function=frame.name)
    error = TileInternalError(f"The stage '{stage}' raised {type(cause).__name__}: {cause}", loc)
    error.__cause__ = cause
    return error
