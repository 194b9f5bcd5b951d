"""The functions that mark code to run as plain Python while the kernel compiles."""

import functools
from collections.abc import Callable
from typing import Any

from ...ir.errors import TileSyntaxError
from ..emitter import Emitter
from .declare import Function, HostCallError, builtin, pure_builtin


def _misplaced(cx: Emitter | None, value: Any, usage: str) -> Any:
    """The walker handles these where they belong, so a call that arrives here from a kernel is misplaced."""
    if cx is None:
        return value
    raise TileSyntaxError(f"This is a keyword of the language, written only as `{usage}`")


@builtin
def static_eval(cx: Emitter, expr: Any, /) -> Any:
    """Evaluates any Python expression at compile time.

    Constants appear in it as Python values. Tiles offer their `shape`, `dtype` and arithmetic.

    >>> t = ct.zeros((4, 8), ct.int32)
    >>> print(ct.static_eval(sum(size for size in t.shape)))
    12
    """
    return _misplaced(cx, expr, "ct.static_eval(expression)")


@builtin
def static_assert(cx: Emitter, condition: Any, message: Any = None, /) -> Any:
    """Refuses to compile unless `condition` holds. Both arguments are evaluated as by `static_eval`.

    >>> ct.static_assert(matrix.ndim == 2, f"expected 2 dimensions, not {matrix.ndim}")
    >>> print("compiled")
    compiled
    """
    return _misplaced(cx, condition, "ct.static_assert(condition, message)")


@pure_builtin
def static_iter(cx: Emitter, iterable: Any) -> Any:
    """Unrolls a `for` loop, or a comprehension inside `tuple(...)`, over any compile-time iterable.

    >>> for size in ct.static_iter([1, 2]):
    ...     print(ct.ones((size,), ct.int32))
    [1]
    [1, 1]
    """
    return _misplaced(cx, iterable, "for item in ct.static_iter(items)")


@pure_builtin
def static_exception(cx: Emitter, exc: Any, /) -> Any:
    """After `raise`, stops the compilation with `ct.StaticException` if the compiler reaches that line.

    >>> if matrix.ndim != 2:
    ...     raise ct.static_exception(ValueError("expected 2 dimensions"))
    >>> print("compiled")
    compiled
    """
    return _misplaced(cx, exc, "raise ct.static_exception(error)")


def function(func: Function | None = None, /, *, host: bool = False, tile: bool = True) -> Any:
    """Says where a helper may be called: in kernels (`tile`), from ordinary Python (`host`), or both.

    A helper needs no decorator to be called from a kernel; it is inlined either way.

    >>> @ct.function(host=True)
    ... def double(x):
    ...     return 2 * x
    >>> double(4)
    8
    """

    def decorate(helper: Function) -> Callable[..., Any]:
        @functools.wraps(helper)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            if not host:
                raise HostCallError(helper.__name__)
            return helper(*args, **kwargs)

        vars(guarded)["tile_function"] = (guarded, helper if tile else None)
        return guarded

    return decorate if func is None else decorate(func)
