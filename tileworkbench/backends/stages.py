"""Runs passes over a function, keeping every stage."""

import dataclasses
import os
import time
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..ir import Function, Loc, verify
from ..ir.errors import TileError, TileInternalError
from ..ir.printer import Names, print_function
from ..passes import Context, Pass, Remark


@dataclass(frozen=True, eq=False, repr=False)
class Stage:
    """The IR as the front end, or one pass, left it."""

    name: str
    purpose: str
    function: Function
    seconds: float
    remarks: tuple[Remark, ...] = ()
    previous: "Stage | None" = None

    @cached_property
    def _printed(self) -> tuple[str, Names]:
        # Printing the stages in order gives a value the same name in all of them, whichever is read first.
        if self.previous is None:
            return print_function(self.function, names := Names()), names
        text, names = self.previous._printed
        if self.function is not self.previous.function:
            text = print_function(self.function, names := names.copy())  # another plan may share `previous`
        return text, names

    @property
    def text(self) -> str:
        return self._printed[0]

    def __repr__(self) -> str:
        return f"<Stage {self.name!r}: {len(self.function.ops)} ops>"


class Failure(NamedTuple):
    """An error, and the name of the stage that raised it."""

    stage: str
    error: TileError

    @classmethod
    def of(cls, stage: str, cause: Exception) -> "Failure":
        """Any other exception than a TileError is a crash, and is shown at the line that raised it."""
        if isinstance(cause, TileError):
            return cls(stage, cause)
        frame = traceback.extract_tb(cause.__traceback__)[-1]
        loc = Loc(frame.filename, frame.lineno or 0, frame.colno or 0, function=frame.name)
        error = TileInternalError(f"The stage '{stage}' raised {type(cause).__name__}: {cause}", loc)
        error.__cause__ = cause
        return cls(stage, error)


def run_passes(
    stages: tuple[Stage, ...], steps: Iterable[Pass], context: Context
) -> tuple[tuple[Stage, ...], Failure | None]:
    """`stages` and one more for each step, as far as the first step that fails."""
    context = dataclasses.replace(context, remarks=[])
    for step in steps:
        start = time.perf_counter()
        try:
            function = step.run(stages[-1].function, context)
            seconds = time.perf_counter() - start
            if os.environ.get("TILEWORKBENCH_VERIFY"):
                verify(function)
        except Exception as error:
            return stages, Failure.of(step.name, error)
        remarks = tuple(context.take_remarks())
        stages += (Stage(step.name, step.purpose, function, seconds, remarks, stages[-1]),)
    return stages, None
