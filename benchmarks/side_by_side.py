"""Runs one source file under either implementation of the language, and replays the launches it makes."""

import contextlib
import importlib
import os
import re
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Compiler:
    """An implementation of the language, and what it is told. `hints` are added to every kernel."""

    language: str = OURS
    options: Mapping[str, Any] = field(default_factory=dict)
    hints: Hints = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)

    @contextlib.contextmanager
    def chosen(self) -> Iterator[None]:
        variables = mock.patch.dict(os.environ, self.environment)
        with (
            variables if self.environment else contextlib.nullcontext(),
            runtime.compile_options(**self.options),
        ):
            yield


class Recording:
    """A host function that has run once under `compiler`, with its result and the launches that it made."""

    def __init__(self, path: Path, compiler: Compiler, run: Callable[[Any], Any]) -> None:
        self.compiler, self.module, self.run = compiler, load(path, compiler.language), run
        ct = importlib.import_module(compiler.language)
        entry_hints = dict(compiler.hints)
        vars(self.module).update(
            {name: entry_hints.pop(hint) for hint, name in LOAD_HINTS.items() if hint in entry_hints}
        )
        for name, kernel in vars(self.module).items():
            if entry_hints and isinstance(kernel, ct.kernel):
                setattr(self.module, name, kernel.replace_hints(**entry_hints))
        self.launch = ct.launch
        self.launches: list[tuple[Any, ...]] = []

        def launch(stream: Any, *rest: Any) -> None:
            if compiler.language == CUTILE:  # which has no default stream
                stream = torch.cuda.current_stream()
            self.launches.append((stream, *rest))
            self.launch(*self.launches[-1])

        with compiler.chosen(), mock.patch.object(ct, "launch", launch):
            self.output = run(self.module)

    def rerun(self) -> None:
        """Calls the host function again."""
        with self.compiler.chosen():
            self.run(self.module)

    def replay(self) -> None:
        """Repeats the launches, without the torch code between them."""
        with self.compiler.chosen():
            for launch in self.launches:
                self.launch(*launch)

    def compilations(self) -> list[Any]:
        """What our compiler made of each launch."""
        with self.compiler.chosen():
            return [runtime.compile(kernel, args) for _, _, kernel, args in self.launches]
