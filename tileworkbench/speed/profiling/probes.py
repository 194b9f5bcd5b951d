"""Runs a launch under the sampler or the counters. This is done in the worker, so it imports no torch.

CUPTI can break the context that it measures, most of all on a GPU that others use. The worker's can be lost.
"""

import contextlib
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from tileworkbench.backends import LaunchShape
from tileworkbench.runtime import gpu
from tileworkbench.runtime.arguments import Bound, Slot
from tileworkbench.runtime.arrays import merged_spans
from tileworkbench.runtime.driver import FAULTS, CudaError, api, call

from . import banks, counters, cupti, sampling

SAMPLED_SECONDS = 0.005
MOST_RUNS = 20
RESET_SECONDS = 100e-6
"""About how long it takes to empty the L2 cache."""

_THREADS, _WIDTH = 256, 16
_READER = gpu.Code(
    b""".version 7.0
.target sm_75
.address_size 64
.visible .entry empty_the_cache(.param .u64 filler) {
  .reg .u32 block, threads, thread, a, b, c, d;
  .reg .u64 address;
  mov.u32 block, %ctaid.x; mov.u32 threads, %ntid.x; mov.u32 thread, %tid.x;
  mad.lo.u32 thread, block, threads, thread;
  ld.param.u64 address, [filler];
  mad.wide.u32 address, thread, 16, address;
  ld.volatile.global.v4.u32 {a, b, c, d}, [address];
  ret;
}\0""",
    "empty_the_cache",
    LaunchShape(_THREADS),
)
"""It empties L2 by reading, because bytes written here would be counted as the kernel's."""


@dataclass(frozen=True)
class Probe:
    """`library` is CUPTI. The kernel has `length` instructions, and changes its `updated` arrays in place."""

    library: Path
    updated: Collection[str]
    seconds: float
    length: int

    def sample(self, code: gpu.Code, grid: tuple[int, ...], bound: Bound) -> sampling.Samples:
        runs = min(math.ceil(SAMPLED_SECONDS / self.seconds), MOST_RUNS)
        with self._prepared(bound) as reset:

            def work(loaded: gpu.Loaded) -> None:
                for _ in range(runs):
                    reset()
                    _run(loaded, grid, bound)

            return sampling.sample(code, work, runs * (self.seconds + RESET_SECONDS), self.length)

    def count(self, code: gpu.Code, grid: tuple[int, ...], bound: Bound) -> dict[str, float]:
        with self._prepared(bound) as reset:
            loaded = gpu.load(code)
            return counters.count(lambda: _run(loaded, grid, bound), reset)

    def find_repeats(self, code: gpu.Code, grid: tuple[int, ...], bound: Bound) -> dict[int, int]:
        with self._prepared(bound) as reset:
            reset()
            return banks.repeats(code, lambda loaded: _run(loaded, grid, bound))

    @contextlib.contextmanager
    def _prepared(self, bound: Bound) -> Iterator[Callable[[], None]]:
        """Yields a function that puts the arrays back as they are now, and empties the L2 cache.

        It is called once more at the end.
        """
        cupti.load(self.library)
        with _faults_explained(), contextlib.ExitStack() as stack:

            def allocate(size: int) -> int:
                address = call("cuMemAlloc", size)
                stack.callback(api().cuMemFree, address)
                return int(address)

            spans = merged_spans([array for name, array in bound.named_arrays() if name in self.updated])
            kept = {span: allocate(len(span)) for span in spans}
            for span, copy in kept.items():
                call("cuMemcpyDtoD", copy, span.start, len(span))
            cache = api().CUdevice_attribute.CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE
            blocks = 4 * call("cuDeviceGetAttribute", cache, call("cuCtxGetDevice")) // (_THREADS * _WIDTH)
            reader, filler = gpu.load(_READER), Bound((), (Slot("Q", allocate(blocks * _THREADS * _WIDTH)),))

            def reset() -> None:
                for span, copy in kept.items():
                    call("cuMemcpyDtoD", span.start, copy, len(span))
                _run(reader, (blocks,), filler)

            yield reset
            reset()


def _run(loaded: gpu.Loaded, grid: tuple[int, ...], bound: Bound) -> None:
    gpu.enqueue(loaded, grid, 0, bound)
    call("cuCtxSynchronize")


@contextlib.contextmanager
def _faults_explained() -> Iterator[None]:
    try:
        yield
    except CudaError as error:
        advice = "Try again on an idle GPU, or look for a fault with tw.debug" * (error.name in FAULTS)
        raise cupti.Unavailable(f"the measured run ended with {error.name}. {advice}".strip(". ")) from None
