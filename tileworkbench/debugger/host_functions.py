"""Lets the debugger take a host function in place of a kernel and its grid."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import runtime
from ..runtime import sandbox


def split_call(caller: str, subject: Any, grid: Any, args: Any) -> tuple[Callable[..., Any] | None, Any, Any]:
    """The host function, if `subject` is one, the grid and the arguments."""
    if isinstance(subject, runtime.Kernel) or not callable(subject) or grid is not None and args is not None:
        if grid is None or args is None:
            raise TypeError(
                f"Call {caller}(kernel, grid, args), or {caller}(function, args) for a host function."
            )
        return None, grid, args
    given = args if args is not None else grid if grid is not None else ()
    if not isinstance(given, tuple | list):
        raise TypeError(
            f"Pass the function's arguments as a tuple, such as (x,), not {type(given).__name__}."
        )
    return subject, None, given


def each_launch(
    function: Callable[..., Any], args: Sequence[Any], before: Callable[[runtime.Launch], None]
) -> None:
    """Calls the function on copies, and `before` ahead of each of its launches. It must make one."""
    count = 0

    def observer(launch: runtime.Launch) -> None:
        nonlocal count
        count += 1
        before(launch)

    copies = sandbox.copy(args)
    for (_, copy), (_, original) in zip(runtime.arrays_in(copies), runtime.arrays_in(args)):
        if getattr(original, "requires_grad", False):
            copy.requires_grad_()
    # What it reaches other than through its arguments is put back afterwards.
    with sandbox.isolated(), sandbox.undoing(function), runtime.observe(observer):
        function(*copies)
    if not count:
        name = getattr(function, "__name__", "The function")
        raise ValueError(f"{name} launched no kernel on these arguments, so there is nothing to debug.")
