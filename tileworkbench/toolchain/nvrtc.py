"""CUDA C++ to PTX and a cubin with NVRTC, through the disk cache. The library loads on first use.

It compiles in another process. Nothing else can stop it at a time limit, and while it parses it answers
Ctrl-C by ending the process that it runs in.
"""

import dataclasses
import functools
import os
import re
import sys
import time
from collections.abc import Sequence
from typing import Any

from . import cache, nvrtc_server, servers
from .assembler import Assembled, time_limit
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
    from cuda.pathfinder import load_nvidia_dynamic_lib

    start, library = time.perf_counter(), str(load_nvidia_dynamic_lib("nvrtc").abs_path)
    # NVRTC opens a second library, which lies beside it, by its name alone.
    search = "PATH" if os.name == "nt" else "LD_LIBRARY_PATH"
    folders = os.pathsep.join(filter(None, [os.path.dirname(library), os.getenv(search)]))
    own_cache = ["--no-cache"] * (version() >= (13, 0))  # it would start CUDA
    request = code.encode(), FILE.encode(), [flag.encode() for flag in (*flags, *own_cache)]
    command = [sys.executable, "-I", "-S", nvrtc_server.__file__, library]
    status, parts = servers.ask("NVRTC", command, {**os.environ, search: folders}, request, time_limit())
    log, *ptx = (part.rstrip(b"\0").decode(errors="replace") for part in parts[:2])
    if status:
        raise ToolFailure(["NVRTC", *flags], status, log.strip())
    return Assembled(parts[2], log, time.perf_counter() - start, *ptx)
