"""Names from cuTile's private modules that its samples and published programs import."""

import contextlib
from enum import IntEnum
from types import SimpleNamespace

from .. import toolchain
from ..ir import Version
from ..runtime import Kernel as TileDispatcher
from ..runtime import Kernel as kernel
from ..runtime import devices, launch

__all__ = [
    "BytecodeVersion",
    "TileDispatcher",
    "_get_max_supported_bytecode_version",
    "default_tile_context",
    "dev_features_enabled",
    "get_compute_capability",
    "kernel",
    "launch",
]

BytecodeVersion = IntEnum("BytecodeVersion", {f"V_13_{each.value}": each.value for each in Version})  # type: ignore[misc]


class _Config:
    """`compiler_timeout_sec` is the limit of `ct.compiler_timeout`. Once set, it holds until set again."""

    def __init__(self) -> None:
        self._limit = contextlib.ExitStack()

    @property
    def compiler_timeout_sec(self) -> float | None:
        return toolchain.time_limit()

    @compiler_timeout_sec.setter
    def compiler_timeout_sec(self, seconds: float | None) -> None:
        self._limit.close()
        self._limit.enter_context(toolchain.compiler_timeout(seconds))


default_tile_context = SimpleNamespace(config=_Config(), autotune_cache=None)


def get_compute_capability() -> tuple[int, int]:
    """The current GPU's major and minor version; without one, those of the default target, sm_90."""
    gpu = devices.current_gpu()
    return divmod(int(gpu.arch.removeprefix("sm_")) if gpu else 90, 10)


def dev_features_enabled() -> bool:
    """Whether this is one of NVIDIA's own builds, with features that are not released."""
    return False


def _get_max_supported_bytecode_version(temp_dir: str, allow_dev: bool = False) -> BytecodeVersion:
    """The newest version that `tileiras` reads; without it, the newest that we write."""
    newest = toolchain.find_assembler().newest_version if toolchain.available() else max(Version)
    return BytecodeVersion(newest.value)
