"""The errors of a guarded launch, and the search for the line behind one."""

import contextlib
import math
import re
import time

from ... import interpreter
from ...ir import Loc, Op, ops
from ...ir.errors import TileRuntimeError
from ..driver import FAULTS
from ..records import Launch
from .replay import Replay

SEARCH_SECONDS = 3.0
_INTACT = "Your arrays are unchanged, and you can go on."
_ASSERTION = re.compile(r"^(.*\d+): tile block: \[(.*?)\], position: \[(.*?)\]: (.*)", re.MULTILINE)


class KernelFault(TileRuntimeError):
    """A guarded launch failed, and changed nothing. `launch` is what to give `tw.debug`."""

    def __init__(self, message: str, loc: Loc | None = None, launch: Launch | None = None) -> None:
        super().__init__(message, loc)
        self.launch = launch


class KernelTimeout(KernelFault):
    """A guarded launch ran past its time limit."""


def assertions(launch: Launch) -> list[Op]:
    return [op for op in launch.compilation.function.ops if op.spec is ops.assert_]


def gpu_fault(launch: Launch, status: str, output: str) -> KernelFault:
    """The error for a trial that ended with `status`, having printed `output`."""
    name = launch.kernel.name
    if failed := _ASSERTION.search(output):
        place, block, element, message = failed.groups()
        loc = next((op.loc for op in assertions(launch) if str(op.loc).endswith(place)), None)
        where = f"block ({block})" + f", element [{element}]" * bool(element) + f": {message}" * bool(message)
        return KernelFault(f"{name} failed an assertion in {where}. {_INTACT}", loc, launch)
    summary = f"{name} {FAULTS[status]} ({status})." if status in FAULTS else f"{name} {status}."
    if cause := find_cause(launch):
        return KernelFault(f"{summary} {_INTACT}\n{cause.message}", cause.loc, launch)
    return KernelFault(f"{summary} {_INTACT} tw.debug(kernel, grid, args) looks for the line.", None, launch)


def timeout_fault(launch: Launch, seconds: float) -> KernelTimeout:
    summary = f"{launch.kernel.name} was stopped at its time limit of {seconds:g} s. {_INTACT}"
    if launch.device == "cuda" and (cause := find_cause(launch)):
        return KernelTimeout(f"{summary}\n{cause.message}", cause.loc, launch)
    loops = {op.loc for op in launch.compilation.function.ops if op.spec in (ops.loop, ops.for_)}
    advice = "Look for a loop that never ends, or raise the limit (%%tile --timeout SECONDS)."
    return KernelTimeout(f"{summary} {advice}", loops.pop() if len(loops) == 1 else None, launch)


def find_cause(launch: Launch) -> interpreter.Fault | None:
    """What the interpreter trips over in a few seconds, on copies of the arguments."""
    with contextlib.suppress(TimeoutError, MemoryError, RuntimeError):
        replay = Replay(launch)
        # A large grid will not finish, and its last block is the likeliest to pass an array's edge.
        for blocks in ([math.prod(launch.grid) - 1], None):
            context = replay.context(deadline=time.monotonic() + SEARCH_SECONDS / 2)
            try:
                interpreter.execute(launch.compilation.interpreted, replay.values, context, blocks)
            except interpreter.Fault as fault:
                # A block that runs alone may wait for, or assert on, the work of the others.
                if blocks is None or fault.kind == "out-of-bounds":
                    return fault
    return None
