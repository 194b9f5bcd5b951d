"""From a back end's first plan to the cubin that is launched: replans after a spill, a hang or a failure."""

import dataclasses
import warnings
from typing import NamedTuple

from ..backends import BackendWarning, MachineCode, Program
from ..ir.errors import TileCompilerExecutionError, TileError
from ..passes.base import HANGS
from ..toolchain import ToolFailure

MOST_PLANS = 4


class Attempt(NamedTuple):
    program: Program
    code: MachineCode

    @property
    def cost(self) -> int:
        return HANGS if self.code.hangs else self.code.resources.spill_bytes


def best_attempt(first: Program) -> Attempt:
    """The machine code, with the plan that it came from. Raises a TileError if no plan gives any."""
    try:
        best = _least_spilling(first)
        if best.code.hangs and first.context.planning:
            best = _attempt(_unplanned(first))
    except ToolFailure as failure:
        best = _recover(first, failure)
    if best.code.hangs:
        raise TileCompilerExecutionError(best.code.hangs, first.function.loc)
    return best


def _attempt(program: Program) -> Attempt:
    return Attempt(program, program.assemble())


def _unplanned(program: Program) -> Program:
    return program.replanned(dataclasses.replace(program.context, planning=False))


def _least_spilling(first: Program) -> Attempt:
    attempts = [_attempt(first)]
    while first.context.planning and attempts[-1].cost and len(attempts) < MOST_PLANS:
        spills = tuple(attempt.cost for attempt in attempts)
        replanned = first.replanned(dataclasses.replace(first.context, spills=spills))
        if any(replanned.same_code_as(earlier.program) for earlier in attempts):
            break
        try:
            attempts.append(_attempt(replanned))
        except (ToolFailure, TileError):
            break
    return min(attempts, key=lambda attempt: attempt.cost)


def _recover(failed: Program, failure: ToolFailure) -> Attempt:
    """Assembles without the plan, or explains the failure."""
    unplanned, tried = _unplanned(failed), ""
    if not unplanned.same_code_as(failed):
        try:
            recovered = _attempt(unplanned)
        except ToolFailure:
            tried = "It fails without the planned hints too. "
        else:
            warnings.warn(
                f"{failure} on the kernel {failed.function.name} with the planned hints. It assembles "
                "without them, so that version is used.",
                BackendWarning,
                stacklevel=2,
            )
            return recovered
    function = failed.lowered.stages[-1].function
    raise failed.backend.explain(failure, function, failed.context, tried) from None
