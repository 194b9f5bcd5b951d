"""Compiles, tries and times many configurations of a kernel, while `tileiras` assembles the next ones."""

import contextlib
import contextvars
import math
import os
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Any, NamedTuple

from tileworkbench import toolchain
from tileworkbench.runtime import devices, guarded
from tileworkbench.runtime.arguments import bind
from tileworkbench.runtime.launcher import compile
from tileworkbench.runtime.progress import Progress
from tileworkbench.runtime.streams import stream_handle
from tileworkbench.speed.timer import Call, Samples, time_calls

FINALISTS = 5
"""How many of the fastest candidates are timed again, interleaved and for longer."""
FIRST_LOOK = {"seconds": 0.02, "warmup": 0.005}


@dataclass(eq=False)
class Candidate:
    """A configuration. It ends with `samples`, or an `error`, or neither if the search stopped before it."""

    config: Any
    kernel: Any = None
    grid: Any = None
    make_args: Callable[[], Sequence[Any]] = tuple
    samples: Samples | None = None
    error: Exception | None = None

    @property
    def seconds(self) -> float:
        return self.samples.median if self.samples else math.inf


class Search(NamedTuple):
    """A candidate for each config, where they ran, and whether an interrupt cut the search short."""

    candidates: list[Candidate]
    device: str
    interrupted: bool


@contextlib.contextmanager
def _noting_failure(candidate: Candidate) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        candidate.samples, candidate.error = None, error.with_traceback(None)  # its frames hold tensors


def _device(candidates: Sequence[Candidate]) -> str:
    for candidate in candidates:
        if not candidate.error:
            with _noting_failure(candidate):
                return bind(candidate.kernel, candidate.make_args()).device() or devices.device()
    return "cpu"


def _assembled(candidates: Sequence[Candidate], needs_cubin: bool) -> Generator[Candidate, None, None]:
    """Each candidate as its cubin becomes ready. Closing this early ends the assemblers that still run."""
    if not needs_cubin:
        yield from candidates
        return
    pool, pending = ThreadPoolExecutor(os.cpu_count()), {}
    try:
        for candidate in candidates:
            if not candidate.error:
                with _noting_failure(candidate):
                    compilation = compile(candidate.kernel, candidate.make_args())
                    pending[pool.submit(contextvars.copy_context().run, compilation.assemble)] = candidate
            if candidate.error:
                yield candidate
        for future in as_completed(pending):
            with _noting_failure(pending[future]):
                future.result()
            yield pending[future]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        while not all(future.done() for future in pending):  # a thread may start one more before it ends
            toolchain.cancel()
            time.sleep(0.02)


def search(
    configs: Sequence[Any],
    build: Callable[[Any], tuple[Any, Any, Callable[[], Sequence[Any]]]],
    verify: Callable[[Candidate], object],
    timed_call: Callable[[Candidate], Call],
    *,
    stream: Any = None,
    timeout: float | None = None,
    guard: bool = True,
    quiet: bool = False,
    **timing: Any,
) -> Search:
    """Tries and times every config. One that fails is noted and skipped.

    `build(config)` gives the kernel, the grid and a function that makes the arguments. `verify` makes a
    candidate's first launch, and raises to reject it. `timing` goes to `time_calls`.
    """
    candidates = [Candidate(config) for config in configs]
    for candidate in candidates:
        with _noting_failure(candidate):
            candidate.kernel, candidate.grid, candidate.make_args = build(candidate.config)
    device = _device(candidates)
    if device != "cpu" and stream is not None:
        timing["stream"] = stream_handle(stream)
    with guarded(timeout, enabled=guard):  # checks the limit, and starts the worker while tileiras runs
        pass

    def times_of(chosen: Sequence[Candidate], **budget: Any) -> None:
        with guarded(enabled=False):  # they have passed, and a guard would be timed with them
            calls = {candidate: timed_call(candidate) for candidate in chosen}
            for candidate, samples in time_calls(calls, device, **budget | timing).items():
                candidate.samples = samples

    try:
        with (
            Progress(quiet=quiet) as progress,
            contextlib.closing(_assembled(candidates, device != "cpu")) as ready,
        ):
            progress.show(0, len(candidates), "compiling")
            for done, candidate in enumerate(ready, 1):
                if not candidate.error:
                    with _noting_failure(candidate):
                        with guarded(timeout, enabled=guard):
                            verify(candidate)
                        times_of([candidate], **FIRST_LOOK)
                progress.show(
                    done, len(candidates), f"candidates, {sum(bool(c.error) for c in candidates)} skipped"
                )
            finalists = sorted((c for c in candidates if c.samples), key=lambda c: c.seconds)[:FINALISTS]
            progress.show(len(candidates), len(candidates), "timing the fastest again")
            times_of(finalists)
    except KeyboardInterrupt:
        if not any(candidate.samples for candidate in candidates):
            raise
        return Search(candidates, device, True)
    return Search(candidates, device, False)
