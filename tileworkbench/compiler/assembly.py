"""From a back end's first plan to the cubin that is launched: replans after a spill, a fault or a failure."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..backends import BackendWarning, MachineCode, Program
from ..ir.errors import TileCompilerExecutionError, TileError
from ..passes.base import FAULTY
from ..toolchain import ToolchainMissing, ToolFailure

MOST_PLANS = 4


class AssemblerKilled(TileCompilerExecutionError, ToolchainMissing):
    """Something else ended NVIDIA's compiler, so another try may succeed."""


class Attempt(NamedTuple):
    program: Program
    code: MachineCode

    @property
    def cost(self) -> int:
        return FAULTY if self.code.fault else self.code.resources.spill_bytes


def best_attempt(first: Program) -> Attempt:
    """The machine code, with the plan that it came from. Raises a TileError if no plan gives any."""
    try:
        best = _least_spilling(first)
    except ToolFailure as failure:
        best = _after_failure(first, failure)
    if not best.code.fault:
        return best
    for retry in _retries(best.program, "fault"):
        with contextlib.suppress(ToolFailure):
            if not (attempt := _attempt(retry)).code.fault:
                return attempt
    message = f"Of the kernel {first.function.name}, {first.backend.name} makes code that {best.code.fault}"
    raise TileCompilerExecutionError(message, first.function.loc)


def _attempt(program: Program) -> Attempt:
    return Attempt(program, program.assemble())


def _retries(tried: Program, setback: Literal["failure", "fault"]) -> Iterator[Program]:
    """The kernel with no plan, then with the back end's remedy too; each only if that is new code."""
    for remedied in (tried.context.setback, setback):
        retry = tried.replanned(dataclasses.replace(tried.context, planning=False, setback=remedied))
        if not retry.same_code_as(tried):
            yield (tried := retry)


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


def _after_failure(failed: Program, failure: ToolFailure) -> Attempt:
    """Tries again, since the machine may be at fault, and then with other code. Or explains the failure."""
    if failure.status is not None:
        with contextlib.suppress(ToolFailure):
            return _least_spilling(failed)
    if failure.killed:
        message = f"{failure} from outside while it assembled {failed.function.name}"
        raise AssemblerKilled(f"{message}, perhaps for want of memory", failed.function.loc) from None
    tried = ""
    for retry in _retries(failed, "failure"):
        try:
            recovered = _attempt(retry)
        except ToolFailure:
            tried = tried if retry.context.setback else "It fails without the planned hints too. "
            continue
        if not retry.context.setback:
            warnings.warn(
                f"{failure} on the kernel {failed.function.name} with the planned hints. It assembles "
                "without them, so that version is used.",
                BackendWarning,
                stacklevel=2,
            )
        return recovered
    function = failed.lowered.stages[-1].function
    raise failed.backend.explain(failure, function, failed.context, tried) from None
