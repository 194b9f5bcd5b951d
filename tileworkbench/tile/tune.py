"""`ct.tune`: times a kernel in each of several configurations. `tw.tune` also checks and plots them."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from tileworkbench import runtime
from tileworkbench.compiler import Compilation
from tileworkbench.speed.search import Candidate, Subject, every, first_device, search
from tileworkbench.speed.timer import Call

__all__ = ["Measurement", "TuningResult", "exhaustive_search"]

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Measurement(Generic[T]):
    """The time of one configuration: the true mean is within `error_margin_us` of `mean_us`, 19 times in 20.

    >>> ct.tune.Measurement(config=64, mean_us=8.5, num_samples=100, error_margin_us=0.1).config
    64
    """

    config: T
    mean_us: float
    num_samples: int
    error_margin_us: float


@dataclass(frozen=True, kw_only=True)
class TuningResult(Generic[T]):
    """What `exhaustive_search` found. Each of `failures` is a config, its error's class and its message.

    `interpreted` says that the times are the CPU interpreter's, and `interrupted` that some configs were
    never tried.

    >>> only = ct.tune.Measurement(config=64, mean_us=8.5, num_samples=100, error_margin_us=0.1)
    >>> print(ct.tune.TuningResult(best=only, successes=[only], failures=[]))
    1 succeeded, 0 failed
    | 8.5 ± 0.1 µs from 100 runs: 64 (best)
    """

    best: Measurement[T]
    successes: Sequence[Measurement[T]]
    failures: Sequence[tuple[T, type[BaseException], str]]
    interpreted: bool = False
    interrupted: bool = False

    def summary(self, *, top_k: int = 10, bottom_k: int = 2) -> str:
        """The `top_k` fastest and `bottom_k` slowest configs, and the first `top_k` failures, as text."""
        times = [
            f"{each.mean_us:.1f} ± {each.error_margin_us:.1f} µs from {each.num_samples} runs: {each.config}"
            + (" (best)" if each is self.best else "")
            for each in sorted(self.successes, key=lambda each: each.mean_us)
        ]
        errors = [
            f"{kind.__name__} for {config}: {(message.splitlines() or [''])[0]}"
            for config, kind, message in self.failures
        ]
        lines = _abridged(times, top_k, bottom_k) + _abridged(errors, top_k, 0)
        if self.interpreted:
            lines.append("Interpreter time, on the CPU: this ranking says nothing about a GPU.")
        tally = (
            f"{len(times)} succeeded, {len(errors)} failed{', then interrupted' if self.interrupted else ''}"
        )
        return "\n| ".join([tally, *lines])

    def __str__(self) -> str:
        return self.summary()


def _abridged(lines: list[str], first: int, last: int) -> list[str]:
    hidden = len(lines) - first - last
    return lines if hidden < 2 else [*lines[:first], f"({hidden} left out)", *lines[first + hidden :]]


def _measurement(config: T, seconds: Sequence[float]) -> Measurement[T]:
    times = [each * 1e6 for each in seconds]
    margin = 1.96 * statistics.stdev(times) / math.sqrt(len(times)) if len(times) > 1 else 0.0
    return Measurement(
        config=config, mean_us=statistics.fmean(times), num_samples=len(times), error_margin_us=margin
    )


@dataclass
class _Unchecked(Subject):
    """Launches on whatever `args_fn` returns, anew for each run."""

    stream: Any
    grid_fn: Callable[[Any], Any]
    kernel: Any
    args_fn: Callable[[Any], Any]
    hints_fn: Callable[[Any], dict[str, Any]] | None

    def compile(self, candidate: Candidate) -> list[Compilation]:
        config = candidate.config
        kernel = self.kernel if isinstance(self.kernel, runtime.Kernel) else self.kernel(config)
        candidate.kernel = kernel.replace_hints(**(self.hints_fn(config) if self.hints_fn else {}))
        candidate.grid = self.grid_fn(config)
        return [runtime.compile(candidate.kernel, self.args_fn(config))]

    def try_out(self, candidate: Candidate) -> None:
        runtime.launch(self.stream, candidate.grid, candidate.kernel, self.args_fn(candidate.config))

    def timed(self, candidate: Candidate) -> Call:
        args: list[Sequence[Any]] = []

        def renew() -> None:
            args[:] = [self.args_fn(candidate.config)]

        return Call(lambda: runtime.launch(self.stream, candidate.grid, candidate.kernel, args[0]), renew)


def exhaustive_search(
    search_space: Sequence[T],
    stream: Any,
    grid_fn: Callable[[T], tuple[int, ...]],
    kernel: Any,
    args_fn: Callable[[T], tuple[Any, ...]],
    hints_fn: Callable[[T], dict[str, Any]] | None = None,
    *,
    quiet: bool = False,
    single_run_timeout_sec: float | None = None,
    flush_l2: bool = True,
) -> TuningResult[T]:
    """Times `kernel` in every config of `search_space`, and prints the ranking unless `quiet`.

    `grid_fn`, `args_fn` and `hints_fn` each take a config; `kernel` may be such a function too. Every run
    works on what a new call of `args_fn` returns, so clone there any array that must not change. A config
    that does not compile, faults, or runs past `single_run_timeout_sec` joins `failures`; if all do, that is
    a ValueError. An interrupt returns what was measured.

    >>> import torch
    >>> @ct.kernel
    ... def fill(out, TILE: ct.Constant[int]):
    ...     ct.store(out, (ct.bid(0),), ct.ones((TILE,), ct.float32))
    >>> out = torch.empty(64)
    >>> result = ct.tune.exhaustive_search(
    ...     [16, 24], None, lambda tile: (64 // tile,), fill, lambda tile: (out, tile), quiet=True
    ... )
    >>> result.best.config, [config for config, _, _ in result.failures]
    (16, [24])
    """
    configs = list(search_space)
    if not configs:
        raise ValueError("Search space is empty: give at least one config.")

    subject = _Unchecked(stream, grid_fn, kernel, args_fn, hints_fn)
    subject.device = first_device(configs, args_fn)
    options: dict[str, Any] = {"timeout": single_run_timeout_sec, "quiet": quiet, "flush_l2": flush_l2}
    if subject.device != "cpu" and stream is not None:
        options["stream"] = runtime.stream_handle(stream)
    candidates, interrupted = search(subject, every(configs), len(configs), **options)
    successes = tuple(_measurement(each.config, each.samples.times) for each in candidates if each.samples)
    failures = tuple((each.config, type(each.error), str(each.error)) for each in candidates if each.error)
    if not successes:
        config, kind, message = failures[0]
        raise ValueError(
            f"No valid config found: all {len(failures)} failed. {config!r} raised {kind.__name__}: {message}"
        )
    result = TuningResult(
        best=min(successes, key=lambda each: each.mean_us),
        successes=successes,
        failures=failures,
        interpreted=subject.device == "cpu",
        interrupted=interrupted,
    )
    if not quiet:
        print(result)
    return result
