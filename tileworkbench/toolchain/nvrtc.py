"""CUDA C++ to PTX and a cubin with NVRTC, through the disk cache. The library loads on first use."""

import dataclasses
import functools
import re
import signal
import sys
import time
from collections.abc import Sequence
from typing import Any

from . import cache
from .assembler import Assembled
from .cubin import Cubin
from .process import ToolFailure
from .tools import ToolchainMissing

INSTALL = "pip install cuda-python nvidia-cuda-nvrtc"
FILE = "kernel.cu"
_COMMENT_LINE = re.compile(r"^[ \t]*//.*", re.MULTILINE)


@functools.cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        return None
    return nvrtc


def missing() -> str | None:
    """What to install before `compile` can work; None if nothing."""
    return None if _library() else f"NVIDIA's compiler NVRTC is not installed; run: {INSTALL}"


def _call(name: str, *args: Any) -> list[Any]:
    if problem := missing():
        raise ToolchainMissing(problem)
    status, *results = getattr(_library(), name)(*args)
    if status:
        raise ToolFailure(["NVRTC"], int(status), f"{name} gave {status.name}")
    return results


def version() -> tuple[int, int]:
    major, minor = _call("nvrtcVersion")
    return major, minor


def architectures() -> tuple[str, ...]:
    """The targets of the installed NVRTC."""
    return tuple(f"sm_{number}" for number in _call("nvrtcGetSupportedArchs")[0])


def compile(source: str, arch: str, options: Sequence[str] = ()) -> Assembled:
    """The cubin with line information, the PTX, and the log as `remarks`. Raises ToolFailure.

    Lines that hold only a comment are blanked, so that what they say does not miss the cache.
    """
    code, flags = _COMMENT_LINE.sub("", source), [f"--gpu-architecture={arch}", "-lineinfo", *options]
    key = cache.make_key("NVRTC", version(), flags, code)
    return Assembled.cached(key, functools.partial(_compile, code, flags))


def renamed(assembled: Assembled, entry: str, symbol: str) -> Assembled:
    """Gives the kernel `entry` a shorter name that C++ forbids, such as `double` or `max`."""
    if entry == symbol:
        return assembled
    ptx = assembled.ptx.replace(f".entry {entry}(", f".entry {symbol}(")
    return dataclasses.replace(assembled, cubin=Cubin(assembled.cubin, entry).with_symbol(symbol), ptx=ptx)


def _compile(code: str, flags: Sequence[str]) -> Assembled:
    start = time.perf_counter()
    (program,) = _call("nvrtcCreateProgram", code.encode(), FILE.encode(), 0, [], [])

    def read(part: str) -> bytes:
        buffer = bytearray(*_call(f"nvrtcGet{part}Size", program))
        _call(f"nvrtcGet{part}", program, buffer)
        return bytes(buffer)

    def text(part: str) -> str:
        return read(part).rstrip(b"\0").decode(errors="replace")

    try:
        (status,) = _library().nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
        if status:
            raise ToolFailure(["NVRTC", *flags], int(status), text("ProgramLog").strip())
        return Assembled(read("CUBIN"), text("ProgramLog"), time.perf_counter() - start, text("PTX"))
    finally:
        _call("nvrtcDestroyProgram", program)
        if sys.platform != "win32":
            # NVRTC puts Python's handler back with SA_RESTART, after which Ctrl-C would end no wait.
            signal.siginterrupt(signal.SIGINT, True)
