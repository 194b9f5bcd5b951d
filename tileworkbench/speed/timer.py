"""Times calls against each other: on the GPU with CUDA events, on the CPU by the wall clock."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

Key = TypeVar("Key")

SECONDS = 0.1
WARMUP = 0.025
MOST_ROUNDS = 500
FEWEST_GPU_ROUNDS = 10
FEWEST_CPU_ROUNDS = 3
CYCLES_PER_SECOND = 2.5e9
"""Above any GPU's clock, so that a pause counted in cycles lasts at least as long as was asked."""
LONGEST_PAUSE = 0.02
LONGEST_BURST, BURST_SECONDS = 25, 0.05
PATIENCE = 1.0
"""Seconds that a call may run over its budget to reach the fewest rounds."""


def _nothing() -> None:
    pass


@dataclass(frozen=True)
class Call:
    """Something to time. `reset` runs, untimed, before each `run`, and `afterwards` after each."""

    run: Callable[[], object]
    reset: Callable[[], object] = _nothing
    afterwards: Callable[[], object] = _nothing


@dataclass(frozen=True)
class Samples:
    """The times of one call, in seconds.

    `launch` is the host's time to enqueue the call, None on the CPU. `includes_host` says that the GPU
    had to wait for the host during the call, as it does for a call that synchronises.
    """

    times: tuple[float, ...]
    launch: float | None = None
    includes_host: bool = False

    @property
    def median(self) -> float:
        return statistics.median(self.times)

    @property
    def best(self) -> float:
        return min(self.times)

    @property
    def low(self) -> float:
        """The lower quartile."""
        return self._quartiles()[0]

    @property
    def high(self) -> float:
        """The upper quartile."""
        return self._quartiles()[2]

    def _quartiles(self) -> list[float]:
        if len(self.times) == 1:
            return [self.times[0]] * 3
        return statistics.quantiles(self.times, n=4, method="inclusive")


def time_calls(
    calls: Mapping[Key, Call | Callable[[], object]],
    device: str = "cuda",
    *,
    seconds: float = SECONDS,
    warmup: float = WARMUP,
    flush_l2: bool = True,
    stream: int | None = None,
) -> dict[Key, Samples]:
    """Times `calls` in interleaved rounds, so that a drifting clock or a neighbour slows all alike.

    Each gets about `warmup` seconds untimed, then about `seconds` of rounds. `device` is "cpu", "cuda" or
    "cuda:N". GPU calls must enqueue their work on `stream`, a raw handle, by default torch's current one.
    """
    if not calls:
        return {}
    timed = [call if isinstance(call, Call) else Call(call) for call in calls.values()]
    if device == "cpu":
        return dict(zip(calls, _time_on_cpu(timed, seconds, warmup)))
    with _gpu(device, stream) as cuda:
        return dict(zip(calls, _time_on_gpu(cuda, timed, seconds, warmup, flush_l2)))


def describe_method(device: str, rounds: int, *, flush_l2: bool = True) -> str:
    """How `time_calls` measured, in a sentence to print beside its results."""
    spread = f"Median and quartiles of {rounds} interleaved {'run' if rounds == 1 else 'runs'}"
    if device == "cpu":
        return f"{spread} by the CPU's wall clock. Kernels ran on the interpreter: this is not GPU speed."
    import torch

    return (
        f"{spread} on {torch.cuda.get_device_name(device)}, by CUDA events, after a timed warm-up; "
        f"L2 {'flushed before each run' if flush_l2 else 'left warm'}; launch overhead kept out."
    )


def _rounds(count: int, seconds: float, fewest: int) -> Iterator[list[int]]:
    """The order of `count` calls in each round, rotated so that none always goes first."""
    start = time.perf_counter()
    for number in range(MOST_ROUNDS):
        each = (time.perf_counter() - start) / count
        if each >= seconds + (0 if number >= fewest else PATIENCE):
            return
        yield [(number + i) % count for i in range(count)]


def _wall_time(call: Call) -> float:
    call.reset()
    start = time.perf_counter()
    call.run()
    seconds = time.perf_counter() - start
    call.afterwards()
    return seconds


def _time_on_cpu(calls: list[Call], seconds: float, warmup: float) -> list[Samples]:
    first = [_wall_time(call) for call in calls]
    slow = sum(first) > 2 * seconds * len(calls)  # the first run has warmed it, and more runs cost too much
    for order in _rounds(len(calls), 0 if slow else warmup, 0):
        for i in order:
            _wall_time(calls[i])
    times: list[list[float]] = [[] for _ in calls]
    for order in _rounds(len(calls), seconds, 1 if slow else FEWEST_CPU_ROUNDS):
        for i in order:
            times[i].append(_wall_time(calls[i]))
    return [Samples(tuple(each)) for each in times]


@contextlib.contextmanager
def _gpu(device: str, stream: int | None) -> Iterator[Any]:
    """Makes a device and a stream torch's current ones, and yields `torch.cuda`."""
    import torch

    with torch.cuda.device(torch.device(device).index):
        if stream is None:
            chosen = torch.cuda.current_stream()
        else:
            chosen = torch.cuda.ExternalStream(stream) if stream else torch.cuda.default_stream()
        with torch.cuda.stream(chosen):
            yield torch.cuda


def _l2_flusher() -> Callable[[], object]:
    """A call that overwrites several times as much memory as the L2 cache holds."""
    import torch

    size = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    return torch.empty(size, dtype=torch.int32, device="cuda").zero_


class _GpuSampler:
    """Samples one call. The GPU pauses before each run until the host has enqueued all of it."""

    def __init__(self, cuda: Any, call: Call, flush: Callable[[], object]) -> None:
        self.cuda, self.call, self.flush = cuda, call, flush
        self.start, self.end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
        self.pause = 50e-6
        self.runs: list[tuple[float, bool]] = []

    def enqueue(self) -> None:
        self.call.reset()
        self.cuda._sleep(int(self.pause * CYCLES_PER_SECOND))
        self.flush()
        self.start.record()
        before = time.perf_counter()
        self.call.run()
        host = time.perf_counter() - before
        self.end.record()
        self.late = self.start.query()
        self.call.afterwards()
        if self.late:
            self.pause = min(2 * self.pause, 2 * host + 100e-6, LONGEST_PAUSE)

    def collect(self) -> None:
        self.end.synchronize()
        self.runs.append((self.start.elapsed_time(self.end) * 1e-3, self.late))

    def samples(self) -> Samples:
        times = [seconds for seconds, late in self.runs if not late]
        includes_host = 2 * len(times) < len(self.runs)
        if includes_host:
            times = [seconds for seconds, _ in self.runs]
        # The host is timed in a burst, as a program launches: between waits for the GPU its caches go cold.
        burst = min(max(int(BURST_SECONDS / max(*times, 1e-6)), 1), LONGEST_BURST)
        launch = statistics.median(_wall_time(self.call) for _ in range(burst))
        self.cuda.synchronize()
        return Samples(tuple(times), launch, includes_host)


def _time_on_gpu(
    cuda: Any, calls: list[Call], seconds: float, warmup: float, flush_l2: bool
) -> list[Samples]:
    flush = _l2_flusher() if flush_l2 else _nothing
    samplers = [_GpuSampler(cuda, call, flush) for call in calls]
    for call in calls:  # compiles and loads, which must not use up the warm-up
        _wall_time(call)
    cuda.synchronize()
    for budget, fewest in ((warmup, 4), (seconds, FEWEST_GPU_ROUNDS)):
        for sampler in samplers:
            sampler.runs.clear()
        for order in _rounds(len(calls), budget, fewest):
            for i in order:
                samplers[i].enqueue()
            for i in order:
                samplers[i].collect()
    return [sampler.samples() for sampler in samplers]
