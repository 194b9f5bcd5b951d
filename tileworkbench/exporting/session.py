"""Runs a notebook or a script, and notes what it launches and verifies."""

import atexit
import contextlib
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

from tileworkbench import runtime
from tileworkbench.checking.verifying import Verification
from tileworkbench.compiler import Compilation
from tileworkbench.display.results import Shown, observe_results
from tileworkbench.notebook.source import clean, unindent
from tileworkbench.tile.alias import as_cuda_tile

_CELL_MAGIC = re.compile(r"\A(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(?:tile|time|capture)\b.*")


class ExportError(Exception):
    """Why something cannot be exported, in words for its author."""


@dataclass
class Session:
    """`cells` holds each cell's plain Python, under a name for its place."""

    namespace: dict[str, Any]
    cells: dict[str, str] = field(default_factory=dict)
    compilations: dict[Compilation, None] = field(default_factory=dict)
    verifications: list[Verification] = field(default_factory=list)

    def note_launch(self, launch: runtime.Launch) -> None:
        self.compilations[launch.compilation] = None

    def note_result(self, result: Shown) -> None:
        if isinstance(result, Verification):
            self.verifications.append(result)


@contextlib.contextmanager
def run(path: Path) -> Iterator[Session]:
    """Runs every cell in the notebook's folder. Inside the block its functions can still be called."""
    cells, path = _cells(path), path.resolve()
    with _shell(path) as shell, contextlib.chdir(path.parent), as_cuda_tile():
        session = Session(shell.user_ns)
        with runtime.observe(session.note_launch), observe_results(session.note_result):
            for place, text in cells.items():
                with capture_output():
                    result = shell.run_cell(text, store_history=True)
                error = result.error_before_exec or result.error_in_exec
                if error and not (isinstance(error, SystemExit) and not error.code):
                    raise ExportError(f"{place} failed with {type(error).__name__}: {error}")
                session.cells[place] = shell.transform_cell(unindent(_CELL_MAGIC.sub("", text)))
            yield session


def _cells(path: Path) -> dict[str, str]:
    try:
        text = clean(path.read_text(encoding="utf-8"))
        if path.suffix == ".py":
            return {path.name: text}
        code = [cell["source"] for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
        return {f"cell {number}": clean("".join(source)) for number, source in enumerate(code, 1)}
    except OSError as error:
        raise ExportError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise ExportError(f"{path} is neither a Jupyter notebook in format 4 nor a .py file.") from None


class _Shell(InteractiveShell):
    def enable_gui(self, gui: str | None = None) -> None:
        """`%matplotlib` asks for an event loop, which nothing here needs."""


@contextlib.contextmanager
def _shell(path: Path) -> Iterator[Any]:
    """An IPython shell with `%%tile`, in which the notebook's neighbours can be imported."""
    main, argv, search_path = sys.modules["__main__"], sys.argv, sys.path
    sys.argv, sys.path = [path.name], [str(path.parent), *sys.path]
    # Nobody sees the cells' results, and their plots take seconds to draw.
    config = Config(
        {"HistoryManager": {"enabled": False}, "DisplayFormatter": {"active_types": ["text/plain"]}}
    )
    shell = _Shell.instance(config=config)
    try:
        shell.run_line_magic("load_ext", "tileworkbench")
        if path.suffix == ".py":
            shell.user_ns["__file__"] = str(path)
        yield shell
    finally:
        _Shell.clear_instance()
        atexit.unregister(shell.atexit_operations)  # it would empty the namespace under torch's own clean-up
        sys.modules["__main__"], sys.argv, sys.path = main, argv, search_path
