"""Starts the worker process, and has it run a launch on copies of the arrays.

The arrays reach the worker through a window of shared host memory, which works wherever CUDA does.
"""

import atexit
import contextlib
import ctypes
import mmap
import multiprocessing
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from .. import driver
from ..arguments import Leaf
from ..arrays import merged_spans, moved
from ..devices import Gpu, gpu_of
from ..driver import api, call
from ..gpu import Code
from ..records import Launch

WINDOW_BYTES = 32 << 20
TIMED_OUT = "timed out"
_PATIENCE = 120.0
"""For the worker's own steps, such as starting on a busy machine."""


class Unavailable(Exception):
    """The worker cannot try a launch, through no fault of the kernel."""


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
            raise Unavailable("the worker process ended") from None
        if not succeeded:
            raise Unavailable(answer)
        return answer

    def assign(self, gpu: Gpu) -> None:
        """Has the worker start CUDA, with only this GPU visible."""
        assert self._process.stdin
        os.write(self._process.stdin.fileno(), gpu.uuid.encode())

    def copies(self, launch: Launch) -> tuple[Leaf, ...]:
        """The launch's arguments, with its arrays copied to the worker."""
        spans = merged_spans(launch.bound.arrays)
        starts = self.ask("allocate", spans)
        for span, start in zip(spans, starts):
            self._send_memory(span, start, launch.stream)
        return launch.bound.with_arrays(lambda array: moved(array, spans, starts)).leaves

    def run(self, launch: Launch, code: Code, timeout: float) -> tuple[str | None, str]:
        leaves = self.copies(launch)
        self.ask("load", code)
        try:
            return self.ask("run", launch.grid, leaves, timeout=timeout)
        except TimeoutError:
            return TIMED_OUT, ""

    def _send_memory(self, span: range, destination: int, stream: int) -> None:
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


_workers: dict[Gpu | None, _Worker] = {}
"""One for each GPU that has been used, and under None one that has not touched CUDA yet."""
_lock = threading.RLock()


def _started(gpu: Gpu | None) -> _Worker:
    if not hasattr(os, "memfd_create"):
        raise Unavailable("that needs Linux")
    if gpu and gpu.exclusive:
        raise Unavailable("the GPU is in exclusive-process mode, so no second process can try it")
    for key in [key for key, worker in _workers.items() if not worker.alive]:
        _workers.pop(key).stop()
    if gpu not in _workers:
        _workers[gpu] = _workers.pop(None) if None in _workers else _Worker()
        if gpu:
            _workers[gpu].assign(gpu)
    return _workers[gpu]


def warm_up(gpu: Gpu | None = None) -> None:
    """Starts a worker without waiting for it. With no `gpu`, neither process touches CUDA."""
    with _lock, contextlib.suppress(Unavailable, OSError):  # the first launch meets this again, and warns
        if gpu or (not _workers and driver.installed()):
            _started(gpu)


@atexit.register
def stop_workers() -> None:
    """Ends the workers, which frees their GPU memory. The next guarded launch starts another."""
    with _lock:
        while _workers:
            _workers.popitem()[1].stop()


@contextlib.contextmanager
def _serving(launch: Launch) -> Iterator[tuple[Gpu, _Worker]]:
    """The launch's GPU and its worker, which is ended if anything is raised."""
    gpu = gpu_of(launch.bound.device())
    with _lock, gpu.current(launch.stream):
        try:
            yield gpu, _started(gpu)
        except BaseException as error:
            stop_workers()
            if isinstance(error, OSError):
                raise Unavailable(str(error) or "the worker hangs") from None
            raise


def run_in_worker(launch: Launch, timeout: float) -> tuple[str | None, str]:
    """What went wrong, or None; and what the kernel printed. A worker that met a fault is replaced."""
    code = Code.of(launch.compilation)
    with _serving(launch) as (gpu, worker):
        status, output = worker.run(launch, code, timeout)
        if status is not None:
            _workers.pop(gpu).stop()
            warm_up(gpu)
        return status, output


def study_in_worker(launch: Launch, study: Callable[..., Any], seconds: float, *, last: bool = False) -> Any:
    """The result of `study(code, grid, bound)` on copies of the arrays. Its runs take about `seconds`.

    Whatever it raises comes back as `Unavailable`. The worker is then replaced, as it is after its `last`.
    """
    code = Code.of(launch.compilation)
    try:
        with _serving(launch) as (gpu, worker):
            leaves = worker.copies(launch)
            found = worker.ask("study", study, code, launch.grid, leaves, timeout=_PATIENCE + seconds)
            if last:
                _workers.pop(gpu).stop()
                warm_up(gpu)
            return found
    except Unavailable:
        warm_up()
        raise
