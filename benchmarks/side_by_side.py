"""Runs one source file under either implementation of the language, and replays the launches it makes."""

import functools
import importlib
import re
import sys
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from tileworkbench import runtime

OURS, CUTILE = "tileworkbench.tile", "cuda.tile"
LOAD_HINTS = {"allow_tma": "ALLOW_TMA", "latency": "LATENCY"}

Hints = Mapping[str, int]


def load(path: Path, language: str) -> types.ModuleType:
    """A fresh copy of the module at `path`, which imports `language` wherever it names either."""
    source = re.sub(r"\b(cuda|tileworkbench)\.tile\b", language, path.read_text())
    module = types.ModuleType(f"{path.stem} on {language}")
    with mock.patch.object(sys, "path", [*sys.path, str(path.parent)]):
        exec(compile(source, path, "exec"), vars(module))
    return module


@dataclass
class Recording:
    """The launches that a host function made. Calling it repeats them, without the torch code between."""

    launches: list[tuple[Any, ...]]
    launch: Callable[..., None]
    planning: bool
    output: Any = None

    def __call__(self) -> None:
        with runtime.compile_options(planning=self.planning):
            for launch in self.launches:
                self.launch(*launch)

    def compilations(self) -> list[Any]:
        """What our compiler made of each launch."""
        return [runtime.compile(kernel, args, planning=self.planning) for _, _, kernel, args in self.launches]


def record(
    path: Path, language: str, run: Callable[[Any], Any], hints: Hints | None = None, planning: bool = True
) -> Recording:
    """Calls `run` on the module at `path`, with `hints` added to every kernel."""
    ct, module = importlib.import_module(language), load(path, language)
    entry_hints = dict(hints or {})
    vars(module).update(
        {name: entry_hints.pop(hint) for hint, name in LOAD_HINTS.items() if hint in entry_hints}
    )
    recording = Recording([], ct.launch, planning)

    @functools.cache
    def hinted(kernel: Any) -> Any:
        return kernel.replace_hints(**entry_hints) if entry_hints else kernel

    def launch(stream: Any, grid: tuple[int, ...], kernel: Any, args: tuple[Any, ...]) -> None:
        recording.launches.append((torch.cuda.current_stream(), grid, hinted(kernel), args))
        with runtime.compile_options(planning=planning):
            recording.launch(*recording.launches[-1])

    with mock.patch.object(ct, "launch", launch):
        recording.output = run(module)
    return recording


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    wide = torch.complex64 if actual.is_complex() else torch.float32
    return float((actual.to(wide) - expected.to(wide)).norm() / expected.to(wide).norm())
