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
from typing import Any

from ..arrays import merged_spans, moved
from ..devices import gpu_of, gpus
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
            raise Unavailable("that needs Linux")
        _worker = _Worker()
    return _worker


def warm_up() -> None:
    """Starts the worker without waiting for it, where there is a GPU for it to use."""
    if any(not gpu.problem for gpu in gpus()):
        with _lock, contextlib.suppress(Unavailable, OSError):
            _started()


@atexit.register
def stop_worker() -> None:
    """Ends the worker, which frees its GPU memory. The next guarded launch starts another."""
    global _worker
    with _lock:
        worker, _worker = _worker, None
        if worker is not None:
            worker.stop()


def run_in_worker(launch: Launch, timeout: float) -> tuple[str | None, str]:
    """What went wrong, or None; and what the kernel printed. A worker that met a fault is replaced."""
    code, gpu = Code.of(launch.compilation), gpu_of(launch.bound.device())
    spans = merged_spans(launch.bound.arrays)
    with _lock, gpu.current(launch.stream):
        try:
            worker = _started()
            starts = worker.ask("allocate", gpu.index, spans)
            for span, start in zip(spans, starts):
                worker.send_memory(span, start, launch.stream)
            worker.ask("load", code)
            leaves = launch.bound.with_arrays(lambda array: moved(array, spans, starts)).leaves
            try:
                status, output = worker.ask("run", launch.grid, leaves, timeout=timeout)
            except TimeoutError:
                status, output = TIMED_OUT, ""
        except BaseException as error:
            stop_worker()
            if isinstance(error, OSError):
                raise Unavailable(str(error) or "the worker hangs") from None
            raise
        if status is not None:
            stop_worker()
            warm_up()
        return status, output
