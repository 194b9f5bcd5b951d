"""Keeps a faulty kernel from harming this process: tries it first on copies, in a worker process.

A fault on the GPU breaks CUDA for the whole process that caused it, and only ending that process stops a
kernel. On the interpreter, a launch that fails is undone.
"""

import collections
import contextlib
import math
import time
import warnings
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from ..arrays import Array
from ..devices import gpu_of
from ..records import Launch
from ..scopes import Scope, changed, current_scope
from . import worker_client
from .faults import assertions, gpu_fault, timeout_fault
from .snapshot import Snapshot

GPU_TIMEOUT, INTERPRETER_TIMEOUT = 10.0, 300.0
TRIES_PER_LAYOUT = 16


@contextlib.contextmanager
def guarded(timeout: float | None = None, *, enabled: bool = True) -> Iterator[None]:
    """Tries new launches on copies in a worker process first, so that a faulty kernel harms nothing here.

    A launch then raises `KernelFault`, or `KernelTimeout` after `timeout` seconds, and leaves its arrays
    as they were. The default limit is 10 s on the GPU and 300 s on the interpreter.
    """
    if timeout is not None and not 0 < timeout < math.inf:
        raise ValueError(f"A kernel's time limit must be a positive number of seconds, not {timeout}.")
    if enabled:
        worker_client.warm_up()
    try:
        with changed(guard=_Guard() if enabled else None, timeout=timeout or current_scope().timeout):
            yield
    except KeyboardInterrupt:
        worker_client.stop_workers()
        raise


class _Guard:
    """Remembers the launches that have passed in one `guarded` block."""

    def __init__(self) -> None:
        self.token = object()
        self._passed: dict[Any, list[Any]] = collections.defaultdict(list)

    def protect(self, launch: Launch, scope: Scope) -> AbstractContextManager[float | None]:
        if launch.device == "cpu":
            return _undone_if_it_fails(launch, scope.timeout or INTERPRETER_TIMEOUT)
        return contextlib.nullcontext() if launch.captured else self._tried_first(launch, scope)

    @contextlib.contextmanager
    def _tried_first(self, launch: Launch, scope: Scope) -> Iterator[None]:
        """Code is new once for each grid and layout.

        Other data may fail too, so the first few changes of scalars and tensors are also tried, and every
        launch of a kernel with assertions.
        """
        worker_client.warm_up(gpu_of(launch.bound.device()))  # it starts CUDA while the kernel is assembled
        layouts = tuple(array.words[1:] for array in launch.bound.arrays)
        passed = self._passed[launch.compilation.cubin, launch.grid, layouts]
        data = _data(launch)
        known = data in passed or len(passed) >= (1 if scope.hidden else TRIES_PER_LAYOUT)
        if not known or (not scope.hidden and assertions(launch)):
            _try_in_worker(launch, scope.timeout or GPU_TIMEOUT)
        yield
        # The launch has changed its outputs' versions, which is no reason to try it again.
        if data in passed:
            passed[passed.index(data)] = _data(launch)
        elif not known:
            passed.append(_data(launch))


def _try_in_worker(launch: Launch, timeout: float) -> None:
    try:
        status, output = worker_client.run_in_worker(launch, timeout)
    except worker_client.Unavailable as reason:
        warnings.warn(f"{launch.name} runs unguarded: {reason}.", RuntimeWarning, stacklevel=7)
        return
    if status == worker_client.TIMED_OUT:
        raise timeout_fault(launch, timeout)
    if status is not None:
        raise gpu_fault(launch, status, output)


def _data(launch: Launch) -> tuple[Any, ...]:
    return (*launch.values, *map(_Contents, launch.bound.arrays))


class _Contents:
    """Equal for one array while it lives and torch has not written to it."""

    def __init__(self, array: Array) -> None:
        self._owner = weakref.ref(array.owner) if type(array.owner).__weakrefoffset__ else lambda: None
        self._version = None
        with contextlib.suppress(AttributeError, RuntimeError):  # not torch's, or made in inference mode
            self._version = array.owner._version

    def __eq__(self, other: Any) -> bool:
        return self._owner() is other._owner() is not None and self._version == other._version


@contextlib.contextmanager
def _undone_if_it_fails(launch: Launch, timeout: float) -> Iterator[float]:
    snapshot = Snapshot(*(launch.arrays[name].owner for name in launch.may_write))
    try:
        yield time.monotonic() + timeout
    except BaseException as error:
        snapshot.restore()
        if isinstance(error, TimeoutError):
            raise timeout_fault(launch, timeout) from None
        raise
