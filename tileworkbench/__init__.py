"""A workbench for tile GPU kernels: compile, inspect, run, check, debug and tune them."""

import functools
import importlib
from typing import Any

from . import viewer

__version__ = "0.1.0"

# Each name loads its package on first use, so that importing the workbench stays quick.
_EXPORTS = {
    "compiler": ("Compilation",),
    "runtime": ("compile", "compile_options", "device"),
    "explorer": ("layout",),
    "debugger": ("debug", "inspect"),
    "checking": ("check", "check_awkward", "check_stages", "verify"),
    "speed.benchmark": ("bench", "sweep"),
    "speed.profiling.profiles": ("profile", "Profile"),
    "speed.tuning": ("tune",),
    "speed.space": ("Config",),
    "speed.autotuning": ("autotune",),
    "standalone.tuned": ("bucket",),
    "standalone.torch_ops": ("torch_op",),
    "notebook": ("load_ipython_extension",),
    "notebook.cell": ("run_cell",),
}
_PACKAGE_OF = {name: package for package, names in _EXPORTS.items() for name in names}
__all__ = sorted(_PACKAGE_OF)
viewer.load = functools.partial(importlib.import_module, f"{__name__}.explorer")


def __getattr__(name: str) -> Any:
    if name not in _PACKAGE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_PACKAGE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
