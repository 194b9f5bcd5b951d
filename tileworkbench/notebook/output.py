"""Sends a report to the notebook, each part as soon as it is ready."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from IPython.display import DisplayHandle, display

from tileworkbench import explorer, runtime
from tileworkbench.compiler import Compilation
from tileworkbench.display.png import png

from . import editor
from .report import Report

PREVIEW_AFTER_SECONDS = 0.7


class CellOutput:
    """The outputs of one run of a cell. `earlier` compilations are offered for comparison."""

    def __init__(self, earlier: Sequence[Compilation]) -> None:
        self._earlier = earlier
        self._widget: explorer.Explorer | None = None
        self._unlisted: Counter[Compilation] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def running(self, *, preview: bool) -> Iterator[None]:
        """Count launches. With `preview`, show the explorer if the cell is slow, until its report is due."""
        handles: list[DisplayHandle] = []
        timer = threading.Timer(
            PREVIEW_AFTER_SECONDS, lambda: handles.append(display(self._explorer(), display_id=True))
        )

        def on_launch(launch: runtime.Launch) -> None:
            with self._lock:
                self._unlisted[launch.compilation] += 1
            if handles:
                self._explorer()
            elif preview and timer.ident is None:
                timer.start()

        try:
            with runtime.observe(on_launch):
                yield
        finally:
            timer.cancel()
            if timer.ident is not None:
                timer.join()
        for handle in handles:
            handle.update({}, raw=True)

    def show(self, report: Report) -> None:
        """The verdict and the explorer come at once. The verdict gains its cubins and timings in place."""
        verdict = display(
            _bundle(report), raw=True, metadata=editor.metadata(report, notes=False), display_id=True
        )
        report.run_profiler()
        if report.profile is not None:
            display(report.profile)
        elif report.profiler and not (report.error or report.interrupt or report.refused):
            print(report.profiler.excuse)
        if report.heats or any(compilation.tile_stages for compilation in report.compilations):
            widget = self._explorer()
            for compilation in report.compiled:
                widget.add(compilation, launched=False)
            for compilation, heat in report.heats.items():
                widget.add_heat(compilation, heat)
            widget.flush()
            display(widget)
        report.assemble()
        report.time()
        if report.compilations or report.timings or report.profile is not None:
            verdict.update(_bundle(report), raw=True, metadata=editor.metadata(report))
        if figures := report.figures():
            metadata = {"image/png": {"alt": "Error and timing plots"}}
            display({"image/png": png(figures)}, raw=True, metadata=metadata)

    def close(self) -> None:
        if self._widget is not None:
            self._widget.close()

    def _explorer(self) -> explorer.Explorer:
        """The widget, up to date. It is made late, so as to hold up no launch and no verdict."""
        with self._lock:
            if self._widget is None:
                self._widget = explorer.Explorer(earlier=self._earlier)
            for compilation in self._unlisted.elements():
                self._widget.add(compilation)
            self._unlisted.clear()
            return self._widget


def _bundle(report: Report) -> dict[str, str]:
    verdict = report.verdict
    return {"text/plain": verdict.text(), "text/html": verdict.html()}
