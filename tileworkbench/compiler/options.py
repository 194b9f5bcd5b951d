"""What a compilation is told besides the kernel and its signature."""

import dataclasses
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .. import passes, toolchain
from ..ir import Version


@dataclass(frozen=True)
class Options:
    """None stands for the default, which `settled` fills in.

    A `portable` compilation has no architecture, and keeps the hints of every target.
    """

    arch: str | None = None
    bytecode_version: Version | None = None
    planning: bool | None = None
    disabled_passes: tuple[str, ...] = ()
    extra_passes: tuple[Any, ...] = ()
    portable: bool = False

    def updated(
        self,
        *,
        arch: str | None = None,
        bytecode_version: str | Version | None = None,
        planning: bool | None = None,
        disabled_passes: Iterable[str] | None = None,
        extra_passes: Iterable[passes.OwnPass] | None = None,
    ) -> "Options":
        """These options, with those that are given checked and replaced."""
        changes: dict[str, Any] = {}
        if arch is not None:
            if arch not in toolchain.ARCHITECTURES:
                choices = ", ".join(toolchain.ARCHITECTURES)
                raise ValueError(f"Tile kernels cannot target {arch!r}: choose one of {choices}.")
            changes["arch"] = arch
        if bytecode_version is not None:
            changes["bytecode_version"] = Version.parse(bytecode_version)
        if planning is not None:
            changes["planning"] = bool(planning)
        if disabled_passes is not None:
            changes["disabled_passes"] = _as_tuple(disabled_passes)
        if extra_passes is not None:
            changes["extra_passes"] = _as_tuple(extra_passes)
        options = dataclasses.replace(self, **changes)
        passes.pipeline(options.disabled_passes, options.extra_passes)  # raises for a bad name
        return options

    @property
    def version(self) -> Version:
        return self.bytecode_version or _newest_version()

    def settled(self) -> "Options":
        """With the installed assembler's newest version, and planning as TILEWORKBENCH_PLANNING says."""
        return dataclasses.replace(
            self,
            bytecode_version=self.version,
            planning=planning_by_default() if self.planning is None else self.planning,
        )


def _as_tuple(given: Any) -> tuple[Any, ...]:
    """Several names or passes, or a single one."""
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def planning_by_default() -> bool:
    return os.environ.get("TILEWORKBENCH_PLANNING", "1").lower() not in ("0", "off", "false", "no")


def _newest_version() -> Version:
    try:
        return toolchain.find_assembler().newest_version
    except toolchain.ToolchainMissing:
        return max(Version)
