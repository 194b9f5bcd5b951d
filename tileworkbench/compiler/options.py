"""What a compilation is told besides the kernel and its signature."""

import dataclasses
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .. import backends, passes, toolchain
from ..ir import Version


@dataclass(frozen=True)
class Options:
    """None stands for the default, which `settled` fills in."""

    arch: str | None = None
    bytecode_version: Version | None = None
    planning: bool | None = None
    disabled_passes: tuple[str, ...] = ()
    extra_passes: tuple[Any, ...] = ()
    portable: bool = False
    """With no architecture, and with the hints of every target."""
    backend: str | None = None
    """None leaves the choice to the compiler."""
    fast_math: bool = False
    fallback: bool = True
    """Whether another back end takes over from one that fails."""
    through_ptx: bool = False
    """Whether a GPU is given the PTX for `arch`, which it compiles itself, in place of a cubin."""
    old_driver: int | None = None
    """The CUDA version of the GPU's driver, such as 12040, if that is too old for some back end."""

    def updated(
        self,
        *,
        arch: str | None = None,
        bytecode_version: str | Version | None = None,
        planning: bool | None = None,
        disabled_passes: Iterable[str] | None = None,
        extra_passes: Iterable[passes.OwnPass] | None = None,
        backend: str | None = None,
        fast_math: bool | None = None,
        fallback: bool | None = None,
    ) -> "Options":
        """These options, with those that are given checked and replaced."""
        switches = {"planning": planning, "fast_math": fast_math, "fallback": fallback}
        changes: dict[str, Any] = {name: bool(on) for name, on in switches.items() if on is not None}
        if arch is not None:
            real = str(arch).replace("compute_", "sm_")
            if real not in backends.ARCHITECTURES:
                choices = ", ".join(backends.ARCHITECTURES)
                raise ValueError(f"Tile kernels cannot target {arch!r}: choose one of {choices}.")
            changes.update(arch=real, through_ptx=real != arch)
        if bytecode_version is not None:
            changes["bytecode_version"] = Version.parse(bytecode_version)
        if disabled_passes is not None:
            changes["disabled_passes"] = _as_tuple(disabled_passes)
        if extra_passes is not None:
            changes["extra_passes"] = _as_tuple(extra_passes)
        if backend is not None:
            changes["backend"] = _checked_backend(backend, "backend")
        options = dataclasses.replace(self, **changes)
        passes.pipeline(options.disabled_passes, options.extra_passes, _backend_passes())  # may raise
        return options

    def for_gpu(self, arch: str, driver: int) -> "Options":
        """For a launch on a GPU, which keeps its own architecture unless PTX for another was asked for."""
        is_old = any(driver < backend.oldest_driver for backend in backends.BACKENDS.values())
        arch = str(self.arch) if self.through_ptx else arch
        return dataclasses.replace(self, arch=arch, old_driver=driver if is_old else None)

    @property
    def version(self) -> Version:
        return self.bytecode_version or _newest_version()

    def with_environment(self) -> "Options":
        """With what TILEWORKBENCH_PLANNING and TILEWORKBENCH_BACKEND say, where nothing else was said."""
        planning, backend = self.planning, self.backend
        if planning is None:
            planning = os.environ.get("TILEWORKBENCH_PLANNING", "1").lower() not in (
                "0",
                "off",
                "false",
                "no",
            )
        if backend is None and (named := os.environ.get("TILEWORKBENCH_BACKEND")):
            backend = _checked_backend(named, "TILEWORKBENCH_BACKEND")
        return dataclasses.replace(self, planning=planning, backend=backend)

    def settled(self) -> "Options":
        """With the environment's choices, and the installed assembler's newest version."""
        return dataclasses.replace(self.with_environment(), bytecode_version=self.version)

    def steps(self, backend: backends.Backend | None = None) -> list[passes.Pass]:
        """The passes that all back ends share or, given one, its passes over Tile IR that follow them."""
        owned = _backend_passes()
        every = passes.pipeline((), self.extra_passes, owned)
        split = every.index(owned[0])
        if backend is None:
            chosen = list(every[:split])
        else:
            chosen = [step for step in every[split:] if step in backend.passes or step not in owned]
        return [step for step in chosen if step.name not in self.disabled_passes]


def _backend_passes() -> list[passes.Pass]:
    return [step for backend in backends.BACKENDS.values() for step in backend.passes]


def _checked_backend(name: str, setting: str) -> str:
    if name not in list(backends.BACKENDS):
        choices = " or ".join(map(repr, sorted(backends.BACKENDS)))
        raise ValueError(f"{setting} cannot be {name!r}: choose {choices}.")
    return name


def _as_tuple(given: Any) -> tuple[Any, ...]:
    """Several names or passes, or a single one."""
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def _newest_version() -> Version:
    try:
        return toolchain.find_assembler().newest_version
    except toolchain.ToolchainMissing:
        return max(Version)
