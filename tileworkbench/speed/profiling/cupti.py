"""Calls CUPTI, NVIDIA's profiling library, which a CUDA build of torch has already loaded."""

import ctypes
import functools
from typing import Any

import torch

from tileworkbench.runtime import driver

OLDEST_VERSION = 24
"""That of CUDA 12.6, which brought the range profiler."""

_GRANT = (
    "Only root may read this GPU's counters. To allow everyone, put "
    "`options nvidia NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d/nvidia.conf and reboot; "
    "start a container with --cap-add=SYS_ADMIN."
)
_BUSY = "Another profiler, such as Nsight, torch.profiler or DCGM, holds this GPU's counters: stop it first."
_REMEDIES = {
    "INSUFFICIENT_PRIVILEGES": _GRANT,
    "HARDWARE_BUSY": _BUSY,
    "MULTIPLE_SUBSCRIBERS": _BUSY,
    "VIRTUALIZED": "This GPU is virtual: ask its administrator to enable profiling for your machine.",
    "MIG": "CUPTI cannot profile this slice of a GPU: use a whole one.",
    "WSL": "Allow the GPU's counters in the developer settings of the NVIDIA Control Panel in Windows.",
}
_OTHERWISE = (
    "This machine does not give its GPU's counters. They need root or NVreg_RestrictProfilingToAdminUsers=0, "
    "no other profiler, and no sandbox such as gVisor."
)


class Unavailable(RuntimeError):
    """CUPTI cannot measure here. The message says why, and how to allow it."""


@functools.cache
def library() -> ctypes.CDLL:
    name = f"libcupti.so.{str(torch.version.cuda).partition('.')[0]}"
    need = "Sampling needs Linux and a build of torch for CUDA 12.6 or later"
    try:
        loaded = ctypes.CDLL(name)
    except OSError:
        raise Unavailable(f"{need}: {name} is missing.") from None
    version = ctypes.c_uint32()
    loaded.cuptiGetVersion(ctypes.byref(version))
    if version.value < OLDEST_VERSION:
        raise Unavailable(f"{need}: this one is for CUDA {torch.version.cuda}.")
    return loaded


@functools.cache
def _structure(fields: tuple[tuple[str, Any], ...]) -> type[ctypes.Structure]:
    header = [("size", ctypes.c_size_t), ("private", ctypes.c_void_p)]
    return type("Parameters", (ctypes.Structure,), {"_fields_": [*header, *fields]})


def call(function: str, **fields: Any) -> Any:
    """Calls `cupti<function>`, and returns its parameters, some of which it has filled in.

    Each function takes one structure: its own size, a reserved pointer, then `fields` in this order. An
    integer stands for a size or a pointer, and an array for its address. Narrower fields are ctypes values.
    """
    words: dict[str, Any] = {
        name: ctypes.c_size_t(ctypes.addressof(value) if isinstance(value, ctypes.Array) else value)
        if isinstance(value, int | ctypes.Array)
        else value
        for name, value in fields.items()
    }
    layout: Any = tuple((name, type(value)) for name, value in words.items())
    kind = _structure(layout)
    last = getattr(kind, kind._fields_[-1][0])
    parameters = kind(last.offset + last.size, None, *words.values())
    if status := getattr(library(), f"cupti{function}")(ctypes.byref(parameters)):
        text = ctypes.c_char_p(b"error %d" % status)
        library().cuptiGetResultString(status, ctypes.byref(text))
        raise refusal(function, (text.value or b"").decode())
    return parameters


def context() -> int:
    """The handle of the current CUDA context."""
    return int(driver.call("cuCtxGetCurrent"))


def refusal(function: str, status: str) -> Unavailable:
    remedy = next((remedy for word, remedy in _REMEDIES.items() if word in status), _OTHERWISE)
    return Unavailable(f"{remedy} (cupti{function} gave {status}.)")


def buffer(size: int) -> ctypes.Array[ctypes.c_uint64]:
    """At least `size` zero bytes, aligned as CUPTI needs."""
    return (ctypes.c_uint64 * -(-size // 8))()
