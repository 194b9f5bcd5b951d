"""What bounds a run of the debugger: its time, its loops and what it keeps of the kernel's printing."""

import math
import time

from .. import runtime
from ..compiler import Compilation
from ..ir import Trait

MAX_ITERATIONS = 50_000
MOST_PRINTED = 1 << 20


def time_limit(timeout: float | None) -> float | None:
    """The seconds that a run may take: those given, or else the limit of the cell or `guarded` block."""
    if timeout is None:
        scope = runtime.current_scope()
        return scope.timeout or (runtime.sandbox.guard.INTERPRETER_TIMEOUT if scope.guard else None)
    if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise ValueError(f"`timeout` must be a positive number of seconds, not {timeout!r}.")
    return timeout


def deadline(seconds: float | None) -> float | None:
    return None if seconds is None else time.monotonic() + seconds


def timed_out(compilation: Compilation, seconds: float | None, remedy: str) -> runtime.KernelTimeout:
    """The error of a run that passed its limit. It points at the kernel's loop, if there is just one."""
    function = compilation.tile_stages[0].function
    loops = {op.loc for op in function.ops if op.spec.has(Trait.LOOP)}
    message = (
        f"The debugger's run of {compilation.name} was stopped at its time limit of {seconds:g} s. "
        f"Look for a loop that never ends, {remedy}, "
        "or raise the limit (timeout=, or %%tile --timeout SECONDS)."
    )
    return runtime.KernelTimeout(message, loops.pop() if len(loops) == 1 else None)


class Transcript:
    """The start of what a kernel prints."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._length = 0

    def add(self, text: str) -> None:
        if self._length < MOST_PRINTED:
            self._pieces.append(text[: MOST_PRINTED - self._length])
        self._length += len(text)

    def text(self) -> str:
        dropped = self._length - MOST_PRINTED
        return "".join(self._pieces) + f"\n… and {dropped:,} more characters" * (dropped > 0)
