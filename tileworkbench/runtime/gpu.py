"""Loads cubins and puts launches on a stream. The right context must be current."""

import contextlib
import ctypes
import functools
import itertools
import os
import struct
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends import LaunchShape
from ..compiler import Compilation
from .arguments import Bound, Slot
from .driver import CudaError, api, call

_SLOT_BYTES = 8


class Code(NamedTuple):
    """What the driver needs to know of a kernel. `image` is a cubin or PTX."""

    image: bytes
    symbol: str
    shape: LaunchShape

    @classmethod
    def of(cls, compilation: Compilation) -> "Code":
        return cls(compilation.image, compilation.symbol, compilation.launch_shape)


class Loaded(NamedTuple):
    function: Any
    shape: LaunchShape


# Nothing is ever unloaded: a CUDA graph may outlive the kernel object that it recorded.
_libraries: dict[bytes, Any] = {}
_functions: dict[tuple[int, Code], Loaded] = {}
_output_lock = threading.Lock()


def load(code: Code) -> Loaded:
    """The driver's function for a kernel, in the current context."""
    context = int(call("cuCtxGetId", call("cuCtxGetCurrent")))  # unlike a handle, an id is never used again
    if (context, code) not in _functions:
        if code.image not in _libraries:
            _libraries[code.image] = _library(code.image)
        _functions[context, code] = _function_in(_libraries[code.image], code)
    return _functions[context, code]


def load_afresh(code: Code) -> Loaded:
    """Another copy of a kernel, for a profiler that must see it being loaded."""
    return _function_in(_library(code.image), code)


def _library(image: bytes) -> Any:
    return call("cuLibraryLoadData", image, [], [], 0, [], [], 0)


def _function_in(library: Any, code: Code) -> Loaded:
    kernel = call("cuLibraryGetKernel", library, code.symbol.encode())
    function, attribute = call("cuKernelGetFunction", kernel), api().CUfunction_attribute
    if code.shape.shared_bytes:
        most = attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call("cuFuncSetAttribute", function, most, code.shape.shared_bytes)
    # This allows clusters of 16 blocks. A GPU that has no clusters may refuse, which does no harm.
    api().cuFuncSetAttribute(function, attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
    return Loaded(function, code.shape)


def is_capturing(stream: int) -> bool:
    return bool(call("cuStreamIsCapturing", stream))


class Call:
    """A launch laid out as the driver wants it, which one thread can repeat with other varying values.

    To repeat it: `pack(*varying)`, then `submit(config, function, table, 0)`.
    """

    __slots__ = (
        "_blocks",
        "_pointers",
        "_shape",
        "config",
        "function",
        "grid",
        "pack",
        "stream",
        "submit",
        "table",
    )

    def __init__(self, loaded: Loaded, slots: Sequence[Slot], dependent: bool) -> None:
        cuda, grouped = api(), loaded.shape.blocks_per_group > 1
        slots = [*slots, Slot("i", 0, varying=False)] if grouped else slots
        order = sorted(range(len(slots)), key=lambda i: not slots[i].varying)
        codes = [slots[i].code.ljust(1 + _SLOT_BYTES - struct.calcsize(slots[i].code), "x") for i in order]
        buffer = bytearray(_SLOT_BYTES * (len(slots) or 1))
        struct.pack_into("=" + "".join(codes), buffer, 0, *(slots[i].value for i in order))
        varying = struct.Struct("=" + "".join(codes[: sum(slot.varying for slot in slots)]))
        self.pack: Callable[..., None] = functools.partial(varying.pack_into, buffer, 0)
        start = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
        self._pointers = (ctypes.c_void_p * len(slots))()
        for position, i in enumerate(order):
            self._pointers[i] = start + position * _SLOT_BYTES
        self.table = ctypes.addressof(self._pointers)
        self._blocks = ctypes.c_int32.from_address(self._pointers[-1] or 0) if grouped else ctypes.c_int32()
        self.function, self._shape = loaded
        self.submit = cuda.cuLaunchKernelEx
        self.config = cuda.CUlaunchConfig()
        self.config.blockDimX, self.config.blockDimY, self.config.blockDimZ = self._shape.threads, 1, 1
        self.config.sharedMemBytes = self._shape.shared_bytes
        if dependent:
            attribute = cuda.CUlaunchAttribute()
            attribute.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            attribute.value.programmaticStreamSerializationAllowed = 1
            self.config.attrs, self.config.numAttrs = [attribute], 1

    def aim(self, grid: tuple[int, ...], stream: int) -> None:
        blocks, self.config.gridDimY, self.config.gridDimZ = (*grid, 1, 1, 1)[:3]
        self.config.gridDimX = -(-blocks // self._shape.blocks_per_group) * self._shape.cluster
        self._blocks.value = blocks
        self.config.hStream = stream
        self.grid, self.stream = grid, stream


class ListCall(Call):
    """A launch that first sends the tables of its lists to the GPU, in the order of its stream.

    Its `pack` takes the addresses of the arrays in the lists after the other varying values.
    """

    def __init__(self, loaded: Loaded, bound: Bound, dependent: bool) -> None:
        tables = [argument.table() for argument in bound.lists]
        starts = itertools.accumulate((table.nbytes for table in tables), initial=0)
        slots = bound.slots(lambda _: next(starts))
        super().__init__(loaded, slots, dependent)
        self._words = np.concatenate(tables)
        lengths = [len(array.words) for argument in bound.lists for array in argument.arrays]
        self._addresses = np.cumsum([0, *lengths[:-1]])
        self._table_slots = [
            (ctypes.c_uint64.from_address(pointer), int(slot.value))
            for slot, pointer in zip(slots, self._pointers)
            if slot.code == "Q" and not slot.varying
        ]
        self._pack_parameters, self.pack, self.submit = self.pack, self._pack, self._submit

    def _pack(self, *varying: Any) -> None:
        self._pack_parameters(*varying[: -len(self._addresses)])
        self._words[self._addresses] = varying[-len(self._addresses) :]

    def _submit(self, *launch: Any) -> tuple[Any]:
        cuda, words = api(), self._words
        status, capturing = cuda.cuStreamIsCapturing(self.stream)
        if status or capturing:
            return (status or cuda.CUresult.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,)
        status, memory = cuda.cuMemAllocAsync(words.nbytes, self.stream)
        if status:
            return (status,)
        for slot, offset in self._table_slots:
            slot.value = int(memory) + offset
        # The driver takes its own copy of pageable memory before it returns.
        status = cuda.cuMemcpyHtoDAsync(memory, words.ctypes.data, words.nbytes, self.stream)[0]
        status = status or cuda.cuLaunchKernelEx(*launch)[0]
        cuda.cuMemFreeAsync(memory, self.stream)
        return (status,)


def enqueue(
    loaded: Loaded, grid: tuple[int, ...], stream: int, bound: Bound, dependent: bool = False
) -> Call:
    if bound.lists and is_capturing(stream):
        raise RuntimeError("A CUDA graph cannot capture a list argument: pass the arrays as a tuple.")
    launch = ListCall(loaded, bound, dependent) if bound.lists else Call(loaded, bound.slots(), dependent)
    launch.aim(grid, stream)
    if status := launch.submit(launch.config, launch.function, launch.table, 0)[0]:
        raise CudaError("Launching the kernel", status.name)
    return launch


@contextlib.contextmanager
def printed_to(stream: int, output: Callable[[str], object]) -> Iterator[None]:
    """Waits for the launches inside the block, and hands what they printed to `output`.

    The driver writes it to the C library's stdout, which a notebook's cell does not own.
    """
    flush_c_streams = ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush
    with _output_lock, tempfile.TemporaryFile() as printed:
        sys.stdout.flush()
        flush_c_streams(None)
        saved = os.dup(1)
        os.dup2(printed.fileno(), 1)
        try:
            yield
            call("cuStreamSynchronize", stream)
        finally:
            flush_c_streams(None)
            os.dup2(saved, 1)
            os.close(saved)
            printed.seek(0)
            output(printed.read().decode(errors="replace"))
