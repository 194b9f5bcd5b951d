"""Calls CUPTI, NVIDIA's profiling library, which comes with a CUDA build of torch."""

import ctypes
import functools
import re
from pathlib import Path
from typing import Any

from tileworkbench.runtime import driver

OLDEST_VERSION = 24
"""That of CUDA 12.6, which brought the range profiler."""

_NEED = "it needs Linux and a build of torch for CUDA 12.6 or later"
_GRANT = (
    "only root may read this GPU's counters. To allow everyone, put "
    "`options nvidia NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d/nvidia.conf and reboot; "
    "start a container with --cap-add=SYS_ADMIN"
)
_BUSY = "another profiler, such as Nsight or DCGM, holds this GPU's counters. Stop it, or try again"
_REMEDIES = {
    "INSUFFICIENT_PRIVILEGES": _GRANT,
    "HARDWARE_BUSY": _BUSY,
    "MULTIPLE_SUBSCRIBERS": _BUSY,
    "VIRTUALIZED": "this GPU is virtual. Ask its administrator to enable profiling for your machine",
    "MIG": "CUPTI cannot profile this slice of a GPU. Use a whole one",
    "WSL": "the counters must be allowed in the developer settings of the NVIDIA Control Panel in Windows",
}
_OTHERWISE = (
    "the GPU does not give its counters. They need root or NVreg_RestrictProfilingToAdminUsers=0, "
    "no other profiler, and no sandbox such as gVisor"
)

_library: Any = None


class Unavailable(RuntimeError):
    """CUPTI cannot measure here. The message follows a colon, and says why and how to allow it."""


def find() -> Path:
    """The library that torch has loaded into this process."""
    maps = Path("/proc/self/maps")
    if found := maps.exists() and re.search(r"/.*/libcupti\.so[.\d]*$", maps.read_text(), re.MULTILINE):
        return Path(found[0])
    raise Unavailable(_NEED)


def load(path: Path) -> None:
    """Opens the library for `call`, in a process that need not have torch."""
    global _library
    for helper in path.parent.glob("libnvperf_*.so"):  # CUPTI opens these by name alone
        ctypes.CDLL(str(helper))
    _library, version = ctypes.CDLL(str(path)), ctypes.c_uint32()
    _library.cuptiGetVersion(ctypes.byref(version))
    if version.value < OLDEST_VERSION:
        raise Unavailable(_NEED)


@functools.cache
def _structure(fields: tuple[tuple[str, Any], ...]) -> type[ctypes.Structure]:
    header = [("size", ctypes.c_size_t), ("private", ctypes.c_void_p)]
    return type("Parameters", (ctypes.Structure,), {"_fields_": [*header, *fields]})


def call(function: str, sized_to: str = "", /, **fields: Any) -> Any:
    """Calls `cupti<function>`, and returns its parameters, some of which it has filled in.

    Each function takes one structure: its own size, a reserved pointer, then `fields` in this order. An
    integer stands for a size or a pointer, and an array for its address. Narrower fields are ctypes values.
    The size counts up to the last field, or up to `sized_to`.
    """
    words: dict[str, Any] = {
        name: ctypes.c_size_t(ctypes.addressof(value) if isinstance(value, ctypes.Array) else value)
        if isinstance(value, int | ctypes.Array)
        else value
        for name, value in fields.items()
    }
    layout: Any = tuple((name, type(value)) for name, value in words.items())
    kind = _structure(layout)
    last = getattr(kind, sized_to or kind._fields_[-1][0])
    parameters = kind(last.offset + last.size, None, *words.values())
    if status := getattr(_library, f"cupti{function}")(ctypes.byref(parameters)):
        text = ctypes.c_char_p(b"error %d" % status)
        _library.cuptiGetResultString(status, ctypes.byref(text))
        raise refusal(function, (text.value or b"").decode())
    return parameters


def context() -> int:
    """The handle of the current CUDA context."""
    return int(driver.call("cuCtxGetCurrent"))


def device() -> int:
    return int(driver.call("cuCtxGetDevice"))


def chip() -> ctypes.c_char_p:
    """Starts the part of CUPTI that knows metrics, and returns its name for the current GPU."""
    call("ProfilerInitialize")
    return ctypes.c_char_p(call("DeviceGetChipName", gpu=device(), chip=ctypes.c_char_p()).chip)


def refusal(function: str, status: str) -> Unavailable:
    remedy = next((remedy for word, remedy in _REMEDIES.items() if word in status), _OTHERWISE)
    return Unavailable(f"{remedy} (cupti{function} gave {status})")


def buffer(size: int) -> ctypes.Array[ctypes.c_uint64]:
    """At least `size` zero bytes, aligned as CUPTI needs."""
    return (ctypes.c_uint64 * -(-size // 8))()
