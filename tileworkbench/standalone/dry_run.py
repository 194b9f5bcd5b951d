"""Runs a host function for its shapes alone: on torch's fake tensors, with its launches left out."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

Substitute = Callable[[Any, Sequence[Any]], object]

_substitute: ContextVar[Substitute | None] = ContextVar("dry run", default=None)
substitute = _substitute.get
"""In a dry run, what a launch calls with its kernel and arguments instead of running. Otherwise None."""


@contextlib.contextmanager
def dry_run(instead: Substitute = lambda kernel, args: None) -> Iterator[None]:
    token = _substitute.set(instead)
    try:
        yield
    finally:
        _substitute.reset(token)
