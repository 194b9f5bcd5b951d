"""Keeps a faulty kernel from harming this process: tries it first on copies, in a worker process.

A fault on the GPU breaks CUDA for the whole process that caused it, and only ending that process stops a
kernel. The arrays reach the worker through a window of shared host memory, which works wherever CUDA does.
"""

import atexit
import bisect
import collections
import contextlib
import ctypes
import mmap
import multiprocessing
import os
import subprocess
import sys
import threading
import time
import warnings
import weakref
from dataclasses import dataclass, field
from typing import Any

from .. import interpreter
from .arrays import Array, merged_spans
from .devices import Gpu, gpus
from .driver import api, call
from .faults import assertions, gpu_fault, timeout_fault
from .host import host_values
from .records import Launch

GPU_TIMEOUT, INTERPRETER_TIMEOUT = 10.0, 300.0
WINDOW_BYTES = 32 << 20
TRIALS_PER_LAYOUT = 16
_PATIENCE = 120.0
"""For the worker's own steps, such as starting on a busy machine."""
_TIMED_OUT = "timed out"


@dataclass(frozen=True, eq=False)
class Trials:
    """The time limit of one `guarded` block, and the launches that have passed in it."""

    timeout: float | None
    passed: dict[Any, list[Any]] = field(default_factory=lambda: collections.defaultdict(list))
    token: object = field(default_factory=object)


class _Unavailable(Exception):
    """The worker cannot try this launch, through no fault of the kernel."""


class _Worker:
    def __init__(self) -> None:
        self._owner = os.getpid()
        self._pinned = False
        self._channel, theirs = multiprocessing.Pipe()
        shared = os.memfd_create("tileworkbench-window")
        os.ftruncate(shared, WINDOW_BYTES)
        self._window = mmap.mmap(shared, WINDOW_BYTES)
        self._address = ctypes.addressof(ctypes.c_char.from_buffer(self._window))
        descriptors = (theirs.fileno(), shared)
        # The worker ends when its standard input does, so it cannot outlive this process.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker", *map(str, descriptors)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=descriptors,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,
        )
        theirs.close()
        os.close(shared)

    @property
    def alive(self) -> bool:
        return self._owner == os.getpid() and self._process.poll() is None

    def ask(self, *request: Any, timeout: float = _PATIENCE) -> Any:
        try:
            self._channel.send(request)
            if not self._channel.poll(timeout):
                raise TimeoutError
            succeeded, answer = self._channel.recv()
        except (EOFError, ConnectionError):
            raise _Unavailable("the worker process ended") from None
        if not succeeded:
            raise _Unavailable(answer)
        return answer

    def send_memory(self, span: range, destination: int, stream: int) -> None:
        self._pinned = self._pinned or not api().cuMemHostRegister(self._address, WINDOW_BYTES, 1)[0]
        for offset in range(0, len(span), WINDOW_BYTES):
            size = min(WINDOW_BYTES, len(span) - offset)
            call("cuMemcpyDtoHAsync", self._address, span.start + offset, size, stream)
            call("cuStreamSynchronize", stream)
            self.ask("upload", destination + offset, size)

    def stop(self) -> None:
        if self._owner != os.getpid():
            return
        with self._process:
            self._process.kill()
        self._channel.close()
        if self._pinned:
            api().cuMemHostUnregister(self._address)
        self._window.close()


_worker: _Worker | None = None
_lock = threading.RLock()


def _started() -> _Worker:
    global _worker
    if _worker is None or not _worker.alive:
        stop_worker()
        if not hasattr(os, "memfd_create"):
            raise _Unavailable("that needs Linux")
        _worker = _Worker()
    return _worker


def warm_up() -> None:
    """Starts the worker without waiting for it, where there is a GPU for it to use."""
    if any(not gpu.problem for gpu in gpus()):
        with _lock, contextlib.suppress(_Unavailable, OSError):
            _started()


@atexit.register
def stop_worker() -> None:
    """Ends the worker, which frees its GPU memory. The next guarded launch starts another."""
    global _worker
    with _lock:
        worker, _worker = _worker, None
        if worker is not None:
            worker.stop()


def try_first(launch: Launch, gpu: Gpu, stream: int, trials: Trials, *, hidden: bool) -> None:
    """Raises KernelFault if `launch` fails in the worker.

    Code is new once for each grid and layout. Other data may fail too, so the first few changes of scalars
    and tensors are also tried, and every launch of a kernel with assertions.
    """
    layouts = tuple(array.words[1:] for array in launch.bound.arrays)
    passed = trials.passed[launch.compilation.cubin, launch.grid, layouts]
    data = (*launch.values, *map(_Contents, launch.bound.arrays))
    known = data in passed or len(passed) >= (1 if hidden else TRIALS_PER_LAYOUT)
    if known and (hidden or not assertions(launch)):
        return
    timeout, status, output = trials.timeout or GPU_TIMEOUT, None, ""
    with _lock:
        try:
            status, output = _trial(launch, gpu, stream, timeout)
        except (_Unavailable, OSError) as reason:
            stop_worker()
            message = f"{launch.kernel.name} runs unguarded: {str(reason) or 'the worker hangs'}."
            warnings.warn(message, RuntimeWarning, stacklevel=5)
        except BaseException:
            stop_worker()
            raise
        if status is not None:
            stop_worker()
            warm_up()
            raise (
                timeout_fault(launch, timeout) if status == _TIMED_OUT else gpu_fault(launch, status, output)
            )
    if not known:
        passed.append(data)


class _Contents:
    """Equal for one array while it lives and torch has not written to it."""

    def __init__(self, array: Array) -> None:
        self._owner = weakref.ref(array.owner) if type(array.owner).__weakrefoffset__ else lambda: None
        self._version = None
        with contextlib.suppress(AttributeError, RuntimeError):  # not torch's, or made in inference mode
            self._version = array.owner._version

    def __eq__(self, other: Any) -> bool:
        return self._owner() is other._owner() is not None and self._version == other._version


def _trial(launch: Launch, gpu: Gpu, stream: int, timeout: float) -> tuple[str | None, str]:
    """What went wrong, or None; and what the kernel printed."""
    worker = _started()
    spans = merged_spans(launch.bound.arrays)
    starts = worker.ask("allocate", gpu.index, spans)
    for span, start in zip(spans, starts):
        worker.send_memory(span, start, stream)

    def moved(array: Array) -> Array:
        i = bisect.bisect_right(spans, array.address, key=lambda span: span.start) - 1
        address = starts[i] + array.address - spans[i].start if array.span else 0
        return array._replace(address=address, owner=None, lease=None)

    leaves = launch.bound.with_arrays(moved).leaves
    worker.ask("load", launch.compilation.cubin, launch.compilation.symbol)
    try:
        return worker.ask("run", launch.grid, leaves, timeout=timeout)
    except TimeoutError:
        return _TIMED_OUT, ""


def interpret_or_undo(launch: Launch, trials: Trials) -> None:
    """The guard for the interpreter: a time limit, and the arrays put back if the kernel fails."""
    timeout = trials.timeout or INTERPRETER_TIMEOUT
    values, memory = host_values(launch.bound)
    saved = [
        (span.start, ctypes.string_at(span.start, len(span))) for span in merged_spans(launch.bound.arrays)
    ]
    try:
        deadline = time.monotonic() + timeout
        interpreter.run(launch.compilation.interpreted, launch.grid, values, memory, deadline=deadline)
    except BaseException as error:
        for address, data in saved:
            if ctypes.string_at(address, len(data)) != data:  # memory that is mapped read-only cannot differ
                ctypes.memmove(address, data, len(data))
        if isinstance(error, TimeoutError):
            raise timeout_fault(launch, timeout) from None
        raise
