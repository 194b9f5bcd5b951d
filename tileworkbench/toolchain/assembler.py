"""Bytecode to cubin with `tileiras`, through the disk cache."""

import contextlib
import functools
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..ir import Version
from . import cache, process
from .tools import find_assembler

DEFAULT_TIMEOUT = 600.0
INPUT, _OUTPUT, _REMARKS = "kernel.tileirbc", "kernel.cubin", "remarks.yaml"
_DEBUG_FLAGS = {"none": [], "line": ["--lineinfo"], "full": ["--device-debug"]}
_timeouts: list[float | None] = []


@dataclass(frozen=True)
class Assembled:
    cubin: bytes
    remarks: str
    """The YAML of `tileiras`, or the log of NVRTC."""
    seconds: float | None
    """None if it came from the cache."""
    ptx: str = ""
    """PTX that a GPU can load, which only NVRTC gives."""

    @classmethod
    def cached(cls, key: str, build: "Callable[[], Assembled]") -> "Assembled":
        """What the disk cache holds under `key`, or else what `build` gives, which it then holds."""
        key = cache.make_key(key, "remarks, PTX, cubin")
        if (entry := cache.load(key)) is not None:
            remarks, ptx, cubin = entry.split(b"\0", 2)
            return cls(cubin, remarks.decode(), None, ptx.decode())
        built = build()
        cache.store(key, b"\0".join([built.remarks.encode(), built.ptx.encode(), built.cubin]))
        return built


@contextlib.contextmanager
def compiler_timeout(timeout_sec: float | None) -> Iterator[None]:
    """Within the block, and in every thread, stops `tileiras` or NVRTC after this many seconds.

    A launch whose kernel takes longer to assemble raises `TileCompilerTimeoutError`. None sets no limit.

    >>> @ct.kernel
    ... def clear(out):
    ...     ct.store(out, (0,), ct.zeros((4,), out.dtype))
    >>> with ct.compiler_timeout(30):
    ...     ct.launch(None, (1,), clear, (torch.empty(4, device=tw.device()),))
    """
    if timeout_sec is not None and not timeout_sec > 0:
        raise ValueError(
            f"The compiler's time limit must be a positive number of seconds, not {timeout_sec}."
        )
    _timeouts.append(timeout_sec)
    try:
        yield
    finally:
        _timeouts.reverse()
        _timeouts.remove(timeout_sec)
        _timeouts.reverse()


def time_limit() -> float | None:
    """The seconds that `tileiras` or NVRTC may take just now."""
    if _timeouts:
        return None if _timeouts[-1] == math.inf else _timeouts[-1]
    text = os.environ.get("TILEWORKBENCH_COMPILER_TIMEOUT") or str(DEFAULT_TIMEOUT)
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ValueError(f"TILEWORKBENCH_COMPILER_TIMEOUT must be a positive number of seconds, not {text!r}.")


def assemble(
    bytecode: bytes,
    arch: str,
    *,
    opt_level: int = 3,
    debug_info: str = "line",
    cached: bool = True,
) -> Assembled:
    """Raises ToolFailure if `tileiras` fails."""
    assembler = find_assembler()
    flags = ["--gpu-name", arch, f"-O{0 if debug_info == 'full' else opt_level}", *_DEBUG_FLAGS[debug_info]]
    if assembler.newest_version >= Version.V13_4:
        flags += ["--remarks=all", "--remark-format=yaml", f"--remarks-output-file={_REMARKS}"]
    run = functools.partial(_run, [assembler.path, INPUT, "-o", _OUTPUT, *flags], bytecode)
    return Assembled.cached(cache.make_key(assembler.fingerprint, flags, bytecode), run) if cached else run()


def _run(command: list[str], bytecode: bytes) -> Assembled:
    start = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="tileworkbench-") as folder:
        Path(folder, INPUT).write_bytes(bytecode)
        Path(folder, _OUTPUT).touch()
        Path(folder, _REMARKS).touch()
        process.run(command, timeout=time_limit(), cwd=folder)
        cubin, remarks = Path(folder, _OUTPUT).read_bytes(), Path(folder, _REMARKS).read_bytes()
    if not cubin.startswith(b"\x7fELF"):
        raise process.ToolFailure(command, 0, "It wrote no cubin.")
    return Assembled(cubin, remarks.decode(), time.perf_counter() - start)
