"""Finds NVIDIA's programs: in their wheels, on PATH, or in a CUDA toolkit."""

import functools
import importlib.util
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from ..ir import Version
from ..ir.errors import TileError
from . import cache, process

ARCHITECTURES = tuple(f"sm_{n}" for n in (80, 86, 87, 88, 89, 90, 100, 103, 107, 110, 120, 121))
INSTALL = "pip install 'nvidia-cuda-tileiras==13.5.*' 'nvidia-cuda-nvcc==13.5.*' 'nvidia-nvvm==13.5.*'"
_COMPANIONS = ("bin/ptxas", "lib/libnvvm.so.4", "nvvm/lib64/libnvvm.so.4")


class ToolchainMissing(TileError):
    """One of NVIDIA's programs is absent, or cannot do its work."""


@dataclass(frozen=True)
class Assembler:
    """An installed `tileiras`. The fingerprint changes when it, ptxas or libnvvm is replaced."""

    path: str
    release: str
    newest_version: Version
    fingerprint: str


def find_program(name: str) -> str | None:
    """The path of `name`. A variable such as TILEWORKBENCH_TILEIRAS overrides the search."""
    if chosen := os.environ.get(f"TILEWORKBENCH_{name.upper()}"):
        found = shutil.which(chosen)
    else:
        wheels = importlib.util.find_spec("nvidia")
        folders = [f"{root}/cu13/bin" for root in (wheels and wheels.submodule_search_locations) or ()]
        folders += os.get_exec_path()
        folders += [f"{root}/bin" for root in (os.environ.get("CUDA_HOME"), "/usr/local/cuda") if root]
        found = shutil.which(name, path=os.pathsep.join(folders))
    return found and os.path.abspath(found)


def find_assembler() -> Assembler:
    """Raises ToolchainMissing, saying what to do, unless a `tileiras` is there and starts."""
    path = find_program("tileiras")
    if path is not None:
        return _identify(path)
    if chosen := os.environ.get("TILEWORKBENCH_TILEIRAS"):
        raise ToolchainMissing(f"TILEWORKBENCH_TILEIRAS names {chosen}, which is not a program.")
    raise ToolchainMissing(f"NVIDIA's assembler tileiras is not installed; on Linux, run: {INSTALL}")


def available() -> bool:
    """Whether cubins can be built here."""
    try:
        find_assembler()
    except ToolchainMissing:
        return False
    return True


@functools.cache
def _identify(path: str) -> Assembler:
    program = Path(path).resolve()
    files = [program, *(program.parent.parent / name for name in _COMPANIONS)]
    fingerprint = cache.make_key(
        [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.exists()]
    )
    if (banner := cache.load(fingerprint)) is None:
        try:
            banner = process.run([path, "--version"], timeout=30).encode()
        except process.ToolFailure as failure:
            raise ToolchainMissing(
                f"{path} does not start: {failure.output or failure}. Reinstall it: {INSTALL}"
            ) from None
        cache.store(fingerprint, banner)
    release = re.search(r"release (\d+)\.(\d+)", banner.decode())
    number = (int(release[1]), int(release[2])) if release else (0, 0)
    versions = [version for version in Version if (13, version.value) <= number]
    if not versions:
        raise ToolchainMissing(f"{path} is not a tileiras of release 13.1 or later. Install one: {INSTALL}")
    return Assembler(path, "{}.{}".format(*number), versions[-1], fingerprint)
