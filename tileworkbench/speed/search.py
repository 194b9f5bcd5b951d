"""The one search behind `tw.tune`, `tw.autotune` and `ct.tune`: compile, try, time, and time again."""

import contextlib
import contextvars
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Any, NamedTuple

from tileworkbench import runtime, toolchain
from tileworkbench.compiler import Compilation
from tileworkbench.runtime.arrays import read_array
from tileworkbench.runtime.progress import Progress
from tileworkbench.speed.timer import Call, Samples, time_calls

FINALISTS = 5
"""How many of the fastest candidates are timed again, interleaved and for longer."""
FIRST_LOOK = {"seconds": 0.02, "warmup": 0.005}

Proposer = Callable[[Sequence[tuple[Any, float]]], Sequence[Any]]
"""Gives the next configs to try, or none, from those tried so far and their seconds."""


@dataclass(eq=False)
class Candidate:
    """A configuration. It ends with `samples`, or an `error`, or neither if the search stopped before it.

    Where a single kernel is searched, `kernel` has the config's hints, and `grid` is the config's own.
    """

    config: Any
    kernel: Any = None
    grid: Any = None
    samples: Samples | None = None
    error: Exception | None = None
    doubts: Sequence[str] = ()
    """Why its check was suspect."""
    finalist: bool = False

    @property
    def seconds(self) -> float:
        return self.samples.median if self.samples else math.inf


def ranked(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Those that were timed, best first. A suspect one comes after all others, however fast it is."""
    timed = [candidate for candidate in candidates if candidate.samples]
    return sorted(timed, key=lambda each: (bool(each.doubts), not each.finalist, each.seconds))


class Subject(ABC):
    """What a search runs. Each step raises to reject its candidate."""

    device: str

    @abstractmethod
    def compile(self, candidate: Candidate) -> Sequence[Compilation]:
        """Gets a candidate ready. The compilations that it returns are assembled in the background."""

    @abstractmethod
    def try_out(self, candidate: Candidate) -> None:
        """Makes its first run, which the guard watches."""

    @abstractmethod
    def timed(self, candidate: Candidate) -> Call:
        """What to time."""

    def confirm(self, candidate: Candidate) -> None:  # noqa: B027 (a subject that checks nothing keeps this)
        """Judges the runs that have just been timed."""


class Search(NamedTuple):
    """Every candidate that was proposed, and whether an interrupt cut the search short."""

    candidates: list[Candidate]
    interrupted: bool


def every(configs: Sequence[Any]) -> Proposer:
    return lambda tried: () if tried else configs


def device_of(values: Any) -> str:
    """Where the first array among `values` is, such as "cuda:1". With no array, where kernels run."""
    places = (read_array(array) for _, array in runtime.arrays_in(values))
    return next((array.device for array in places if array), None) or runtime.device()


def first_device(configs: Iterable[Any], arguments: Callable[[Any], Any]) -> str:
    """The device of the first config whose arguments can be made."""
    for config in configs:
        with contextlib.suppress(Exception):  # the search reports it with that candidate
            return device_of(arguments(config))
    return "cpu"


@contextlib.contextmanager
def _noting_failure(candidate: Candidate) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        candidate.samples, candidate.error = None, error.with_traceback(None)  # its frames hold tensors


def _assembled(subject: Subject, candidates: Sequence[Candidate]) -> Generator[Candidate, None, None]:
    """Each candidate as its cubins become ready. Closing this early ends the assemblers that still run."""

    def assemble(compilations: Sequence[Compilation]) -> None:
        for compilation in compilations if subject.device != "cpu" else ():
            compilation.assemble()

    pool, pending = ThreadPoolExecutor(os.cpu_count()), {}
    try:
        for candidate in candidates:
            with _noting_failure(candidate):
                compilations = subject.compile(candidate)
                pending[pool.submit(contextvars.copy_context().run, assemble, compilations)] = candidate
            if candidate.error:
                yield candidate
        for future in pending if subject.device == "cpu" else as_completed(pending):
            with _noting_failure(pending[future]):
                future.result()
            yield pending[future]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        while not all(future.done() for future in pending):  # a thread may start one more before it ends
            toolchain.cancel()
            time.sleep(0.02)


def search(
    subject: Subject,
    propose: Proposer,
    trials: int,
    *,
    timeout: float | None = None,
    guard: bool = True,
    quiet: bool = False,
    **timing: Any,
) -> Search:
    """Tries and times what `propose` gives, about `trials` configs. One that fails is noted and skipped.

    `timing` goes to `time_calls`.
    """
    candidates: list[Candidate] = []
    with runtime.guarded(
        timeout, enabled=guard
    ):  # checks the limit, and starts the worker while tileiras runs
        pass

    def measure(chosen: Sequence[Candidate], **budget: Any) -> None:
        with runtime.guarded(enabled=False):  # they have passed, and a guard would be timed with them
            calls = {}
            for candidate in chosen:
                with _noting_failure(candidate):
                    calls[candidate] = subject.timed(candidate)
            for candidate, samples in time_calls(calls, subject.device, **budget | timing).items():
                candidate.samples = samples
                with _noting_failure(candidate):
                    subject.confirm(candidate)

    try:
        with Progress(quiet=quiet) as progress, runtime.sandbox.isolated():
            progress.show(0, trials, "compiling")
            while configs := propose([(each.config, each.seconds) for each in candidates]):
                batch = [Candidate(config) for config in configs]
                done, candidates = len(candidates), candidates + batch
                with contextlib.closing(_assembled(subject, batch)) as ready:
                    for number, candidate in enumerate(ready, done + 1):
                        if not candidate.error:
                            with _noting_failure(candidate):
                                with runtime.guarded(timeout, enabled=guard):
                                    subject.try_out(candidate)
                                measure([candidate], **FIRST_LOOK)
                        skipped = sum(bool(each.error) for each in candidates)
                        progress.show(number, trials, f"candidates, {skipped} skipped")
            progress.show(trials, trials, "timing the fastest again")
            measure(finalists := ranked(candidates)[:FINALISTS])
            for candidate in finalists:
                candidate.finalist = True
    except KeyboardInterrupt:
        if not ranked(candidates):
            raise
        return Search(candidates, True)
    return Search(candidates, False)
