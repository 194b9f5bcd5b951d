"""The one scope in which launches run: compile options, observers and the guard.

A scope holds for the thread or task that entered it, and for the backward passes which that thread starts.
"""

import contextlib
import dataclasses
import functools
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from ..compiler import Options
from .records import Launch


class Observer:
    """Is told of each launch. Its own launches are hidden, and torch's current stream is the launch's."""

    def before(self, launch: Launch) -> None:
        """The launch is about to run. If this raises, it does not."""

    def after(self, launch: Launch) -> None:
        """The launch has run, or is in its stream."""

    def failed(self, launch: Launch, error: BaseException) -> None:
        """The launch, or a later observer's `before`, raised `error`."""


class _Callback(Observer):
    def __init__(self, callback: Callable[[Launch], object]) -> None:
        self._callback = callback

    def before(self, launch: Launch) -> None:
        self._callback(launch)


class Guard(Protocol):
    token: object

    def protect(self, launch: Launch, scope: "Scope") -> AbstractContextManager[float | None]:
        """Surrounds the run of a launch, and yields the interpreter's deadline."""


@functools.lru_cache(maxsize=256)
def _token(*what: object) -> object:
    """One object for equal scopes, so that a launch in a scope that is entered anew is still repeated."""
    return object()


@dataclass(frozen=True)
class Scope:
    """`hidden` launches are the workbench's own. `timeout` is the user's limit for one kernel, in seconds."""

    options: Options = field(default_factory=Options)
    observers: tuple[Observer, ...] = ()
    hidden: bool = False
    guard: Guard | None = None
    timeout: float | None = None
    token: object = field(init=False)
    """Tells scopes apart in the launch cache. None if every launch must take the thorough path."""

    def __post_init__(self) -> None:
        quick = not self.observers and (self.guard is None or self.hidden)
        token = _token(self.options, self.hidden, self.guard and self.guard.token) if quick else None
        object.__setattr__(self, "token", token)

    @functools.cached_property
    def hiding(self) -> "Scope":
        return dataclasses.replace(self, observers=(), hidden=True)


OUTERMOST = Scope()
_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)
OPEN: dict[object, tuple[int, Scope]] = {}
"""Every scope that is open, oldest first, with its thread."""


def current_scope() -> Scope:
    return (_scope.get() or _scope_of_backward_pass() or OUTERMOST) if OPEN else OUTERMOST


def _scope_of_backward_pass() -> Scope | None:
    """Autograd's threads inherit nothing, so they take the scope of the thread that is waiting for them."""
    torch = sys.modules.get("torch")
    if torch is None or torch._C._current_graph_task_id() < 0:
        return None
    frames, backward = sys._current_frames(), torch.autograd.graph._engine_run_backward.__code__
    for thread, scope in reversed(tuple(OPEN.values())):
        if thread in frames and any(f.f_code is backward for f, _ in traceback.walk_stack(frames[thread])):
            return scope
    return None


@contextlib.contextmanager
def changed(**changes: Any) -> Iterator[None]:
    """The current scope with some fields replaced."""
    with _entered(dataclasses.replace(current_scope(), **changes)):
        yield


@contextlib.contextmanager
def _entered(scope: Scope) -> Iterator[None]:
    token, key = _scope.set(scope), object()
    OPEN[key] = threading.get_ident(), scope
    try:
        yield
    finally:
        del OPEN[key]
        _scope.reset(token)


def hidden() -> AbstractContextManager[None]:
    """Hides launches from the history, and from the observers outside the block."""
    return _entered(current_scope().hiding)


@contextlib.contextmanager
def observe(observer: Observer | Callable[[Launch], object] | None) -> Iterator[None]:
    """Tells `observer` of each launch. A plain function is called just before it, and None means `hidden`.

    Observers nest: the outermost is the first before a launch, and the last after it.
    """
    if observer is not None and not isinstance(observer, Observer):
        observer = _Callback(observer)
    with changed(observers=(*current_scope().observers, observer)) if observer is not None else hidden():
        yield


Kind = TypeVar("Kind", bound=Observer)


def observers(kind: type[Kind]) -> list[Kind]:
    """The observers of one class that would see a launch made now, outermost first."""
    return [observer for observer in current_scope().observers if isinstance(observer, kind)]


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
    with changed(options=options):
        yield
