"""The sets of cases that gpu.py times. A set is a module here with a function `cases`."""

import importlib
import pkgutil

from gpu_cases import Case


def all_cases() -> dict[str, Case]:
    """Every case, under its set's name and its own: "everyday gelu, 67108864 bfloat16"."""
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return {
        f"{name} {case.name}": case
        for name in names
        for case in importlib.import_module(f"{__name__}.{name}").cases()
    }
