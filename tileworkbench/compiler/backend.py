"""From bytecode to the cubin that is launched: replans after a spill, and recovers from a bad plan."""

import dataclasses
import warnings

from .. import toolchain
from .diagnosis import check_installation, explain, save_reproducer
from .machine_code import MachineCode
from .options import Options
from .pipeline import Lowering, Spills, lower

MOST_PLANS = 4


def build(lowering: Lowering, options: Options, opt_level: int) -> tuple[Lowering, MachineCode]:
    """The machine code, and the run of the pipeline that it came from, which may be a new one."""
    arch, version = str(options.arch), options.version

    def assemble(attempt: Lowering) -> tuple[Lowering, MachineCode]:
        return attempt, MachineCode(attempt.function, arch, version, opt_level)

    try:
        attempts = [assemble(lowering)]
    except toolchain.ToolFailure as error:
        failure = error
    else:
        spills: Spills = ()
        while options.planning and len(attempts) < MOST_PLANS:
            last, code = attempts[-1]
            if not code.resources.spill_bytes:
                break
            hints = {name: value for entry in last.function.hints.values() for name, value in entry.items()}
            spills += ((hints, code.resources.spill_bytes),)
            replanned = lower(lowering.stages[0], options, spills)
            if replanned.error or any(replanned.bytecode == earlier.bytecode for earlier, _ in attempts):
                break
            try:
                attempts.append(assemble(replanned))
            except toolchain.ToolFailure:
                break
        return min(attempts, key=lambda attempt: attempt[1].resources.spill_bytes)

    check_installation(arch, version)
    unplanned = lower(lowering.stages[0], dataclasses.replace(options, planning=False))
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
