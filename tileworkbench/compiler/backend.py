"""From bytecode to the launched cubin: replans after a spill or a hang, and recovers from a bad plan."""

import dataclasses
import warnings

from .. import toolchain
from ..ir.errors import TileCompilerExecutionError
from ..passes.base import HANGS
from .diagnosis import check_installation, explain, save_reproducer
from .machine_code import MachineCode
from .options import Options
from .pipeline import Lowering, Spills, lower

MOST_PLANS = 4


def _cost(code: MachineCode) -> int:
    return HANGS if code.hangs else code.resources.spill_bytes


def build(lowering: Lowering, options: Options, opt_level: int) -> tuple[Lowering, MachineCode]:
    """The machine code, and the run of the pipeline that it came from, which may be a new one."""
    arch, version = str(options.arch), options.version

    def assemble(attempt: Lowering) -> tuple[Lowering, MachineCode]:
        return attempt, MachineCode(attempt.function, arch, version, opt_level)

    def without_plan() -> Lowering:
        return lower(lowering.stages[0], dataclasses.replace(options, planning=False))

    try:
        attempts = [assemble(lowering)]
    except toolchain.ToolFailure as error:
        failure = error
    else:
        spills: Spills = ()
        while options.planning and len(attempts) < MOST_PLANS:
            if not (cost := _cost(attempts[-1][1])):
                break
            spills += (cost,)
            replanned = lower(lowering.stages[0], options, spills)
            if replanned.error or any(replanned.bytecode == earlier.bytecode for earlier, _ in attempts):
                break
            try:
                attempts.append(assemble(replanned))
            except toolchain.ToolFailure:
                break
        best = min(attempts, key=lambda attempt: _cost(attempt[1]))
        if best[1].hangs and options.planning:
            best = assemble(without_plan())
        if best[1].hangs:
            raise TileCompilerExecutionError(
                "With these hints tileiras makes a kernel that would hang: its workers wait for more "
                "registers than the block has. Remove the occupancy hint",
                lowering.function.loc,
            )
        return best

    check_installation(arch, version)
    unplanned = without_plan()
    if unplanned.bytecode == lowering.bytecode:
        raise explain(failure, lowering, arch, version, opt_level, tried="")
    try:
        recovered = assemble(unplanned)
    except toolchain.ToolFailure:
        tried = "It fails without the planned hints too. "
        raise explain(failure, lowering, arch, version, opt_level, tried) from None
    warnings.warn(
        f"{failure} on the kernel {lowering.function.name} with the planned hints. It assembles without "
        f"them, so that version is used. {save_reproducer(failure, lowering)}",
        RuntimeWarning,
        stacklevel=2,
    )
    return recovered
