"""Lets the debugger take a host function in place of a kernel and its grid."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import runtime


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

    with runtime.observe(None), runtime.observe(observer):
        function(*runtime.copy_arguments(args))
    if not count:
        name = getattr(function, "__name__", "The function")
        raise ValueError(f"{name} launched no kernel on these arguments, so there is nothing to debug.")
