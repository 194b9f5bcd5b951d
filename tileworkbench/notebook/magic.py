"""`%%tile`: finds a cell's text and flags in IPython, runs it, and fails the cell if its report says so."""

from __future__ import annotations

import re
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class

from tileworkbench.compiler import Compilation

from .cell import execute
from .options import HELP, FlagError, Options
from .output import CellOutput
from .report import Report
from .source import CellSource, clean, unindent
from .tracebacks import without_our_frames

_MAGIC_LINE = re.compile(r"\ufeff?(?:[ \t]*(?:#.*)?\n)*[ \t]*%%tile\b")


def load(shell: Any) -> None:
    if "TileMagics" not in shell.magics_manager.registry:
        shell.input_transformers_cleanup.insert(0, _lift_magic_line)
    else:
        shell.events.unregister("pre_run_cell", shell.magics_manager.registry["TileMagics"].note_cell)
    magics = TileMagics(shell)
    shell.register_magics(magics)
    shell.events.register("pre_run_cell", magics.note_cell)


def _lift_magic_line(lines: list[str]) -> list[str]:
    """IPython sees a cell magic only at the very top, so drop a byte-order mark or comments above ours."""
    text = clean("".join(lines))
    found = _MAGIC_LINE.match(text)
    return text[found.end() - len("%%tile") :].splitlines(keepends=True) if found else lines


@magics_class
class TileMagics(Magics):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._raw_cell = ""
        self._cell_id: str | None = None
        self._last_runs: dict[str | None, tuple[CellOutput, list[Compilation]]] = {}

    def note_cell(self, info: Any) -> None:
        self._raw_cell, self._cell_id = info.raw_cell, info.cell_id

    @cell_magic
    def tile(self, line: str, cell: str) -> Any:
        """Run a cell of tile kernels, and report the verdict, the compiler's stages and the plots.

        The body is ordinary Python. `ct` and `tw` are supplied, and `import cuda.tile` gives `ct`.
        """
        try:
            report = self._execute(self._source(cell), Options.parse(line))
        except FlagError as error:
            raise UsageError(str(error)) from None
        except KeyboardInterrupt as interrupt:
            raise without_our_frames(interrupt, self.shell) from None
        if (failure := report.failure()) is not None:
            raise without_our_frames(failure, self.shell)
        shown = [*(runs.shown for runs in report.checks), *report.compilations]
        return None if any(report.value is each for each in shown) else report.value

    tile.__doc__ = f"{tile.__doc__}\n{HELP}"
    # What `@output_can_be_silenced` does, which the IPython 7 of Colab does not have.
    vars(tile)["_ipython_magic_output_can_be_silenced"] = True

    def _source(self, cell: str) -> CellSource:
        body = clean(cell)
        lines = enumerate(clean(self._raw_cell).split("\n"), 1)
        first_line = 1 + next((number for number, text in lines if _MAGIC_LINE.match(text)), 1)
        # IPython's transforms allow `%time` and `!ls` in the body, but drop its leading blank lines.
        blank = body[: len(body) - len(body.lstrip())].count("\n")
        python = "\n" * blank + self.shell.transform_cell(unindent(body))
        label = f"cell {self.shell.displayhook.prompt_count}"
        return CellSource.register(body, label=label, first_line=first_line, python=python)

    def _execute(self, source: CellSource, options: Options) -> Report:
        """Run and show a cell, whose explorer replaces that of its last run."""
        cell_id = self._cell_id
        old_output, earlier = self._last_runs.get(cell_id, (CellOutput([]), []))
        old_output.close()
        output = CellOutput(earlier)
        with output.running(preview=self._is_watched()):
            report = execute(source, options, self.shell.user_ns)
        if cell_id is not None:
            self._last_runs[cell_id] = (
                output,
                [each for each in report.compilations if each.tile_stages] or earlier,
            )
        if not report.empty:
            output.show(report)
        return report

    def _is_watched(self) -> bool:
        """Whether a person sits at this cell. Programs that execute notebooks offer no input."""
        request = getattr(self.shell, "parent_header", {})
        return bool(request.get("content", {}).get("allow_stdin"))
