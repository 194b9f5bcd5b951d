"""The `ct` and `tw` of an exported package: as much of each as host code uses."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from . import launcher
from .torch_ops import torch_op
from .tuned import Missing, Tuned, bucket

TUNINGS = "tunings.json"


class LanguageName:
    """A name of the language, such as `ct.float32`, which host code only passes on or annotates with."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> "LanguageName":
        if not name.isupper():  # only the members of enums, such as `ct.PaddingMode.ZERO`, are known here
            raise AttributeError(f"An exported package does not know ct.{self._name}.{name}.")
        return _named(f"{self._name}.{name}")

    def _itself(self, *_: Any, **__: Any) -> "LanguageName":
        return self

    __getitem__ = __call__ = __or__ = __ror__ = _itself

    def __repr__(self) -> str:
        return self._name


_named = functools.cache(LanguageName)


class ByTarget:
    def __init__(self, *, default: int | None = None, **by_target: int) -> None:
        self.select: Callable[[str], int | None] = lambda arch: by_target.get(arch, default)


@dataclass
class Language:
    """`ct`, without a compiler."""

    launch: launcher.Launcher
    kernel = launcher.Kernel
    ByTarget = ByTarget

    @staticmethod
    def cdiv(x: int, y: int) -> int:
        return -(-x // y)

    @staticmethod
    def function(func: Any = None, /, **where: bool) -> Any:
        return func or (lambda helper: helper)

    def __getattr__(self, name: str) -> LanguageName:
        if name.startswith("_"):
            raise AttributeError(name)
        return _named(name)


def workbench(folder: Path, compile_options: Callable[..., Any], helpers: Any) -> SimpleNamespace:
    """`tw`, whose `autotune` takes the nearest of the settings that were exported to `folder`."""

    def autotune(
        space: Any, *, key: Any = None, where: Any = None, missing: Missing = "nearest", **for_tuning: Any
    ) -> Callable[..., Tuned]:
        return lambda function: Tuned(function, folder / TUNINGS, space, key, where, missing)

    return SimpleNamespace(
        autotune=autotune,
        bucket=bucket,
        compile_options=compile_options,
        device=lambda: "cuda" if torch.cuda.is_available() else "cpu",
        helpers=helpers,
        torch_op=torch_op,
    )
