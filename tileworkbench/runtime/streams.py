"""The driver's handles for the streams of torch, CuPy, Numba and cuda-python, and waiting between them."""

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import dlpack
from .arrays import Array, is_cupy, is_foreign
from .devices import gpu_of
from .driver import api, call

READERS: dict[type, Callable[[Any], int]] = {int: int}
"""How to get the handle from each type of stream met so far."""


def stream_handle(stream: Any, device: int = 0) -> int:
    """The raw handle of `stream`. None is torch's current stream on that device."""
    if stream is None:
        return current_stream(device, ())()
    if type(stream) not in READERS:
        READERS[type(stream)] = _reader(stream)
    return READERS[type(stream)](stream)


def _reader(stream: Any) -> Callable[[Any], int]:
    for attribute in ("cuda_stream", "ptr"):  # torch, CuPy
        if isinstance(getattr(stream, attribute, None), int):
            return operator.attrgetter(attribute)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(stream, torch.Stream | torch.cpu.Stream):
        return _generic_handle
    if hasattr(stream, "__cuda_stream__"):
        return lambda stream: int(stream.__cuda_stream__()[1])
    if hasattr(stream, "handle"):  # Numba, whose older releases hold a ctypes pointer
        return lambda stream: int(getattr(stream.handle, "value", stream.handle) or 0)
    if type(stream).__name__ in ("CUstream", "cudaStream_t") or isinstance(stream, int):
        return int
    raise TypeError(
        "ct.launch(stream, grid, kernel, args) takes a CUDA stream first, or None for the current one, "
        f"not {type(stream).__name__}."
    )


def _generic_handle(stream: Any) -> int:
    """A `torch.Stream` may be of any kind of device, and holds torch's number for it, not the driver's."""
    torch = sys.modules["torch"]
    if isinstance(stream, torch.cpu.Stream) or stream.device.type != "cuda":
        return 0
    names = ("stream_id", "device_index", "device_type")
    return torch.cuda.Stream(**{name: getattr(stream, name) for name in names}).cuda_stream


def await_producer(array: Array, stream: int | None = None) -> None:
    """Makes `stream`, by default torch's current one, wait for the work that fills a foreign GPU array."""
    if not (array.device.startswith("cuda") and is_foreign(array.owner)):
        return
    gpu = gpu_of(array.device)
    stream = current_stream(gpu.index, ())() if stream is None else stream
    if hasattr(array.owner, "__dlpack__"):
        dlpack.export(array.owner, stream)
    elif (producer := array.owner.__cuda_array_interface__.get("stream")) not in (None, stream or 1):
        with gpu.current(stream):
            event = call("cuEventCreate", api().CUevent_flags.CU_EVENT_DISABLE_TIMING)
            try:
                call("cuEventRecord", event, producer)
                call("cuStreamWaitEvent", stream, event, 0)
            finally:
                call("cuEventDestroy", event)


def current_stream(device: int, owners: Sequence[Any]) -> Callable[[], int]:
    """A function that gives the current stream of the library that the arrays belong to."""
    if owners and is_cupy(owners[0]):
        cupy = sys.modules["cupy"]
        return lambda: cupy.cuda.get_current_stream(device).ptr
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        # torch.cuda.current_stream builds a Python object, which takes as long as a launch.
        return functools.partial(torch._C._cuda_getCurrentRawStream, device)
    return lambda: 0


@contextlib.contextmanager
def as_torch_stream(handle: int, device: str) -> Iterator[None]:
    """Makes a raw handle torch's current stream on `device`, such as "cuda:0"."""
    import torch

    if handle == stream_handle(None, gpu_of(device).index):
        yield
        return
    stream = torch.cuda.ExternalStream(handle, device) if handle else torch.cuda.default_stream(device)
    with torch.cuda.stream(stream):
        yield
