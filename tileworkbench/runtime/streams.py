"""Turns the stream objects of torch, CuPy, Numba and cuda-python into the driver's handles."""

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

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


def current_stream(device: int, owners: Sequence[Any]) -> Callable[[], int]:
    """A function that gives the current stream of the library that the arrays belong to."""
    if owners and type(owners[0]).__module__.partition(".")[0] == "cupy":
        cupy = sys.modules["cupy"]
        return lambda: cupy.cuda.get_current_stream(device).ptr
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        # torch.cuda.current_stream builds a Python object, which takes as long as a launch.
        return functools.partial(torch._C._cuda_getCurrentRawStream, device)
    return lambda: 0


@contextlib.contextmanager
def as_torch_stream(handle: int, device: str) -> Iterator[None]:
    """Makes a raw handle torch's current stream on `device`, which is "cuda" or "cuda:N"."""
    import torch

    if handle == torch.cuda.current_stream(device).cuda_stream:
        yield
        return
    stream = torch.cuda.ExternalStream(handle, device) if handle else torch.cuda.default_stream(device)
    with torch.cuda.stream(stream):
        yield
