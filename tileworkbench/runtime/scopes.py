"""Context managers that change what launches inside them do. They hold for one thread or task."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ..compiler import Options
from . import guard
from .records import Launch


@functools.lru_cache(maxsize=256)
def _token(*what: object) -> object:
    """One object for equal scopes, so that a launch in a scope that is entered anew is still repeated."""
    return object()


@dataclass(frozen=True)
class Scope:
    """`hidden` launches are the workbench's own. `token` tells scopes apart in the launcher's keys."""

    options: Options = field(default_factory=Options)
    observers: tuple[Callable[[Launch], object], ...] = ()
    hidden: bool = False
    trials: guard.Trials | None = None
    token: object = field(init=False)
    quick: bool = field(init=False)
    """Whether a repeated launch may go straight to the driver."""

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "token", _token(self.options, self.hidden, self.trials and self.trials.token)
        )
        object.__setattr__(self, "quick", not self.observers and (self.trials is None or self.hidden))


_scope = ContextVar("scope", default=Scope())  # noqa: B039 (a Scope is immutable)
current_scope = _scope.get


@contextlib.contextmanager
def _changed(**changes: Any) -> Iterator[None]:
    token = _scope.set(dataclasses.replace(current_scope(), **changes))
    try:
        yield
    finally:
        _scope.reset(token)


@contextlib.contextmanager
def observe(callback: Callable[[Launch], object] | None) -> Iterator[None]:
    """Calls `callback` just before each launch; if it raises, the launch does not happen.

    Observers nest, outermost first. `observe(None)` hides launches from all that are outside it.
    """
    if callback is None:
        changed = _changed(observers=(), hidden=True)
    else:
        changed = _changed(observers=(*current_scope().observers, callback))
    with changed:
        yield


@contextlib.contextmanager
def compile_options(
    arch: str | None = None,
    bytecode_version: str | None = None,
    planning: bool | None = None,
    disabled_passes: Iterable[str] | None = None,
    extra_passes: Iterable[Any] | None = None,
    *,
    backend: str | None = None,
    fast_math: bool | None = None,
    fallback: bool | None = None,
) -> Iterator[None]:
    """Sets the options of launches, and the defaults of `tw.compile`. A GPU keeps its own architecture."""
    options = current_scope().options.updated(
        arch=arch,
        bytecode_version=bytecode_version,
        planning=planning,
        disabled_passes=disabled_passes,
        extra_passes=extra_passes,
        backend=backend,
        fast_math=fast_math,
        fallback=fallback,
    )
    with _changed(options=options):
        yield


@contextlib.contextmanager
def guarded(timeout: float | None = None, *, enabled: bool = True) -> Iterator[None]:
    """Tries new launches on copies in a worker process first, so that a faulty kernel harms nothing here.

    A launch then raises `KernelFault`, or `KernelTimeout` after `timeout` seconds, and leaves its arrays
    as they were. The default limit is 10 s on the GPU and 300 s on the interpreter.
    """
    if timeout is not None and not 0 < timeout < math.inf:
        raise ValueError(f"A kernel's time limit must be a positive number of seconds, not {timeout}.")
    if timeout is None and (outer := current_scope().trials):
        timeout = outer.timeout
    if enabled:
        guard.warm_up()
    try:
        with _changed(trials=guard.Trials(timeout) if enabled else None):
            yield
    except KeyboardInterrupt:
        guard.stop_worker()
        raise
