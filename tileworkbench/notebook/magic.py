"""`%%tile`: hands a cell to `cell.execute`, and shows the report as its parts become ready."""

from __future__ import annotations

import re
import threading
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class, output_can_be_silenced
from IPython.display import DisplayHandle, display

from tileworkbench import explorer, runtime
from tileworkbench.compiler import Compilation

from . import editor, plots
from .cell import execute
from .options import HELP, FlagError, Options
from .report import Report
from .source import BYTE_ORDER_MARK, CellSource, clean
from .tracebacks import without_our_frames

PREVIEW_AFTER_SECONDS = 0.7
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
        self._shown: dict[str | None, tuple[explorer.Explorer, list[Compilation]]] = {}

    def note_cell(self, info: Any) -> None:
        self._raw_cell, self._cell_id = info.raw_cell, info.cell_id

    @output_can_be_silenced
    @cell_magic
    def tile(self, line: str, cell: str) -> Any:
        """Run a cell of tile kernels, and report the verdict, the compiler's stages and the plots.

        The body is ordinary Python. `ct` and `tw` are supplied, and `import cuda.tile` gives `ct`.
        """
        try:
            options = Options.parse(line)
            report, widget = self._execute(self._source(cell), options)
        except FlagError as error:
            raise UsageError(str(error)) from None
        if not report.empty:
            _show(report, widget)
        if (failure := report.failure()) is not None:
            raise without_our_frames(failure, self.shell)
        shown = [*(runs.shown for runs in report.checks), *report.compilations]
        return None if any(report.value is each for each in shown) else report.value

    tile.__doc__ = f"{tile.__doc__}\n{HELP}"

    def _source(self, cell: str) -> CellSource:
        body = clean(cell)
        lines = enumerate(clean(self._raw_cell).split("\n"), 1)
        first_line = 1 + next((number for number, text in lines if _MAGIC_LINE.match(text)), 1)
        # IPython's transforms allow `%time` and `!ls` in the body, but drop its leading blank lines.
        blank = body[: len(body) - len(body.lstrip())].count("\n")
        python = "\n" * blank + self.shell.transform_cell(body.removeprefix(BYTE_ORDER_MARK))
        label = f"cell {self.shell.displayhook.prompt_count}"
        return CellSource.register(body, label=label, first_line=first_line, python=python)

    def _execute(self, source: CellSource, options: Options) -> tuple[Report, explorer.Explorer]:
        old_widget, earlier = self._shown.get(self._cell_id, (None, []))
        widget = explorer.Explorer(earlier=earlier)
        with _Preview(widget, watched=self._is_watched()) as preview, runtime.observe(preview.add):
            report = execute(source, options, self.shell.user_ns)
        for compilation in report.compiled:
            widget.add(compilation, launched=False)
        widget.flush()
        if self._cell_id is not None:
            if old_widget is not None:
                old_widget.close()
            self._shown[self._cell_id] = widget, report.compilations or earlier
        return report, widget

    def _is_watched(self) -> bool:
        """Whether a person sits at this cell. Programs that execute notebooks offer no input."""
        request = getattr(self.shell, "parent_header", {})
        return bool(request.get("content", {}).get("allow_stdin"))


class _Preview:
    """Shows the explorer while a slow cell is still running, and takes it away when the report is due."""

    def __init__(self, widget: explorer.Explorer, *, watched: bool) -> None:
        self._widget = widget
        self._timer = threading.Timer(PREVIEW_AFTER_SECONDS, self._show)
        self._watched = watched
        self._handle: DisplayHandle | None = None

    def add(self, launch: runtime.Launch) -> None:
        self._widget.add(launch.compilation)
        if self._watched and self._timer.ident is None:
            self._timer.start()

    def _show(self) -> None:
        self._handle = display(self._widget, display_id=True)

    def __enter__(self) -> _Preview:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._timer.cancel()
        if self._timer.ident is not None:
            self._timer.join()
        if self._handle is not None and kind is None:
            self._handle.update({}, raw=True)


def _show(report: Report, widget: explorer.Explorer) -> None:
    """The verdict and the explorer come at once. The verdict gains its cubins and timings in place."""
    verdict = display(_bundle(report), raw=True, metadata=editor.metadata(report), display_id=True)
    if any(compilation.stages for compilation in report.compilations):
        display(widget)
    report.assemble()
    report.time()
    if verdict is not None and (report.cubins or report.timings):
        verdict.update(_bundle(report), raw=True, metadata=editor.metadata(report))
    if figures := report.figures():
        metadata = {"image/png": {"alt": "Error and timing plots"}}
        display({"image/png": plots.sheet(figures)}, raw=True, metadata=metadata)


def _bundle(report: Report) -> dict[str, str]:
    verdict = report.verdict
    return {"text/plain": verdict.text(), "text/html": verdict.html()}
