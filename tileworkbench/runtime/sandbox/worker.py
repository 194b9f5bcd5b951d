"""The process in which `guard` tries launches, and a profile measures them.

Each array lies at the end of its own mapping, between wide unmapped fences, so a stray access faults here
even where it would have reached another tensor. A pattern reveals writes to the mapping's spare bytes.
"""

import contextlib
import ctypes
import mmap
import os
import sys
import threading
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

from .. import gpu
from ..arguments import Bound, Leaf
from ..driver import FAULTS, CudaError, api, call

_FENCE_BYTES = 16 << 30
_KEPT_ALIGNMENT = 128
_MOST_MAPPINGS = 32
_PATTERN = 0xA5


class Bench:
    """Its public methods are the requests that the worker answers."""

    def __init__(self, window: mmap.mmap) -> None:
        self._window = window
        self._address = ctypes.addressof(ctypes.c_char.from_buffer(window))
        self._memory = contextlib.ExitStack()
        self._spare: list[range] = []

    def start_cuda(self) -> None:
        call("cuCtxSetCurrent", call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", 0)))
        api().cuMemHostRegister(self._address, len(self._window), 1)  # if refused, copies are only slower

    def allocate(self, spans: Sequence[range]) -> list[int]:
        """Room for a copy of each span, aligned as the original is."""
        groups = [[span] for span in spans] if len(spans) <= _MOST_MAPPINGS else [list(spans)]
        return [start for group in groups for start in self._place(group)]

    def _place(self, spans: Sequence[range]) -> list[int]:
        offsets, size = [], 0
        for span in spans:
            offsets.append(size + (span.start - size) % _KEPT_ALIGNMENT)
            size = offsets[-1] + len(span)
        size += -size % _KEPT_ALIGNMENT
        mapping = self._map(size)
        starts = [mapping.stop - size + offset for offset in offsets]
        ends = [mapping.start, *(start + len(span) for start, span in zip(starts, spans))]
        for gap in filter(None, map(range, ends, [*starts, mapping.stop])):
            call("cuMemsetD8", gap.start, _PATTERN, len(gap))
            self._spare.append(gap)
        return starts

    def _map(self, size: int) -> range:
        cuda = api()
        properties, access = cuda.CUmemAllocationProp(), cuda.CUmemAccessDesc()
        properties.type = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        access.flags = cuda.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        for location in (properties.location, access.location):
            location.type, location.id = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, 0
        finest = cuda.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        size += -size % call("cuMemGetAllocationGranularity", properties, finest)
        reserved = int(call("cuMemAddressReserve", size + 2 * _FENCE_BYTES, 0, 0, 0))
        self._memory.callback(call, "cuMemAddressFree", reserved, size + 2 * _FENCE_BYTES)
        memory = call("cuMemCreate", size, properties, 0)
        self._memory.callback(call, "cuMemRelease", memory)
        start = reserved + _FENCE_BYTES
        call("cuMemMap", start, size, 0, memory, 0)
        self._memory.callback(call, "cuMemUnmap", start, size)
        call("cuMemSetAccess", start, size, [access], 1)
        return range(start, start + size)

    def upload(self, destination: int, size: int) -> None:
        call("cuMemcpyHtoD", destination, self._address, size)

    def load(self, code: gpu.Code) -> None:
        self._function = gpu.load(code)

    def run(self, grid: tuple[int, ...], leaves: tuple[Leaf, ...]) -> tuple[str | None, str]:
        """What went wrong, or None; and what the kernel printed."""
        output: list[str] = []
        try:
            with gpu.printed_to(0, output.append):
                gpu.enqueue(self._function, grid, 0, Bound((), leaves))
        except CudaError as error:
            if error.call != "cuStreamSynchronize" and error.name not in FAULTS:
                raise
            return (error.name if error.name in FAULTS else f"stopped with {error.name}"), "".join(output)
        strayed = not all(map(self._holds_pattern, self._spare))
        self._free()
        return ("wrote outside its arrays" if strayed else None), ""

    def study(
        self, study: Callable[..., Any], code: gpu.Code, grid: tuple[int, ...], leaves: tuple[Leaf, ...]
    ) -> Any:
        found = study(code, grid, Bound((), leaves))
        self._free()
        return found

    def _free(self) -> None:
        self._spare.clear()
        self._memory.close()

    def _holds_pattern(self, gap: range) -> bool:
        call("cuMemcpyDtoH", self._address, gap.start, len(gap))
        return self._window[: len(gap)] == bytes([_PATTERN]) * len(gap)


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def serve(channel: Connection, window: mmap.mmap) -> None:
    """Touches CUDA only once the parent has written a GPU's name to standard input."""
    bench, name_of_gpu = Bench(window), os.read(0, 256).decode()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if not name_of_gpu:
        return
    os.environ["CUDA_VISIBLE_DEVICES"] = name_of_gpu
    try:
        bench.start_cuda()
    except RuntimeError as error:
        channel.recv()
        return channel.send((False, str(error).rstrip(".")))
    while True:
        name, *arguments = channel.recv()
        answer: tuple[bool, Any]
        try:
            answer = True, getattr(bench, name)(*arguments)
        except Exception as error:
            answer = False, str(error).rstrip(".")
        channel.send(answer)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), mmap.mmap(int(sys.argv[2]), 0))
