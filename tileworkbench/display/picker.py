"""The notebook's controls for a look inside a block. Each change moves the inspection that they show."""

from __future__ import annotations

import html
import linecache
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as widgets
import traitlets
from IPython import get_ipython

from . import tile_maps
from .png import png
from .widgets import WIDGET_VIEW, with_static_form

_TIGHT = {"description_width": "initial"}

_on_screen: dict[str, tuple[int, list[Any]]] = {}
"""For each cell, the number of its latest run that showed inspections, and those. This keeps them alive."""


class HoverImage(anywidget.AnyWidget):
    """A PNG. `pointer` is where the mouse rests, as shares of the width and height; `readout` shows there."""

    _esm = Path(__file__).with_name("hover_image.js").read_text(encoding="utf-8")
    value = traitlets.Bytes().tag(sync=True)
    pointer = traitlets.List(traitlets.Float()).tag(sync=True)
    readout = traitlets.Unicode().tag(sync=True)


class Picker(widgets.VBox):
    """The controls of a `debugger.Inspection`. They close when nothing else refers to that."""

    def __init__(self, inspection: Any) -> None:
        self._inspection = weakref.ref(inspection)
        self._updating = False
        self._panels: list[tile_maps.Panel] = []
        self.block = [
            widgets.BoundedIntText(
                min=0, max=size - 1, description=f"block {axis}", style=_TIGHT, layout={"width": "9.5em"}
            )
            for axis, size in zip("xyz", inspection.grid)
        ]
        places = sorted(
            inspection.probes.by_line, key=lambda place: (place[0] != inspection.probes.file, place)
        )
        lines = [(f"{place[1]}: {linecache.getline(*place).strip()}", place) for place in places]
        self.line = widgets.Dropdown(
            options=lines, description="line", style=_TIGHT, layout={"width": "34em"}
        )
        self.op = widgets.Dropdown(description="op", style=_TIGHT, layout={"width": "24em"})
        self.iteration = widgets.IntSlider(description="iteration", style=_TIGHT, continuous_update=False)
        self.image = HoverImage(layout={"max_width": "840px", "width": "100%"})
        self.notes = widgets.HTML()
        coordinates = [box for box in self.block if box.max] or self.block[:1]
        rows = [[self.line, self.op], [*coordinates, self.iteration]]
        super().__init__(
            [*(widgets.HBox(row, layout={"flex_flow": "row wrap"}) for row in rows), self.image, self.notes]
        )
        self.add_class("tw-live")
        self._show()
        for control in (*self.block, self.line, self.op, self.iteration):
            control.observe(self._changed, "value")
        self.image.observe(self._hovered, "pointer")
        weakref.finalize(inspection, self.close).atexit = False

    @property
    def inspection(self) -> Any:
        return self._inspection()

    def _changed(self, change: Any) -> None:
        if self._updating:
            return
        problem = ""
        if change.owner is self.iteration:
            self.inspection.iteration = self.iteration.value
        else:
            op = None if change.owner is self.line else self.op.value
            try:
                self.inspection.move([box.value for box in self.block], self.line.value, op)
            except Exception as error:  # such as the time limit; a callback has nowhere else to report to
                problem = str(error)
        self._show(problem)

    def _hovered(self, change: Any) -> None:
        self.image.readout = tile_maps.readout(self._panels, *self.image.pointer)

    def _show(self, problem: str = "") -> None:
        """Sets the controls and the image to the inspection's state."""
        inspection, self._updating = self.inspection, True
        try:
            for box, position in zip(self.block, inspection.block):
                box.value = position
            self.line.value = inspection.place
            self.op.options = [
                (f"{i}. {probe.label}", probe) for i, probe in enumerate(inspection.choices, 1)
            ]
            self.op.value = inspection.probe
            self.iteration.max = max(len(inspection.tiles) - 1, 0)
            self.iteration.value = inspection.iteration
            self.iteration.layout.display = None if self.iteration.max else "none"
        finally:
            self._updating = False
        figure = inspection.figure(inspection.iteration if inspection.tiles else None)
        self.image.value, self.image.readout = png([figure]), ""
        self._panels = tile_maps.panels(figure, inspection.tiles[inspection.iteration :])
        notes = [problem, *(f"{finding.title}: {finding.message}" for finding in inspection.findings)]
        self.notes.value = "".join(f"<div>{html.escape(text)}</div>" for text in notes if text)

    def close(self) -> None:
        """Closes every part too: ipywidgets keeps each control, layout and style until it is closed."""
        for part in [*_parts(self), *(inner for box in self.block for inner in (box, *_parts(box)))]:
            part.close()
        self._panels = []
        super().close()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        _put_on_screen(self.inspection)
        # Colab's ipywidgets 7 has no such method to inherit.
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        live = {WIDGET_VIEW: view, "text/plain": repr(self)}
        return with_static_form(live, {"text/html": self.inspection.html()})


def _parts(widget: widgets.Widget) -> Iterator[widgets.Widget]:
    for part in (
        *getattr(widget, "children", ()),
        getattr(widget, "layout", None),
        getattr(widget, "style", None),
    ):
        if isinstance(part, widgets.Widget):
            yield part
            yield from _parts(part)


def _put_on_screen(inspection: Any) -> None:
    """Keeps an inspection for as long as its cell shows it, and closes those of the cell's earlier run.

    Letting go of them would not be enough, since IPython keeps every cell's result. One that a variable
    names stays open.
    """
    if (shell := get_ipython()) is None:
        return
    request = getattr(shell, "parent_header", {})
    cell = request.get("metadata", {}).get("cellId") or shell.history_manager.input_hist_raw[-1]
    run, shown = _on_screen.get(cell, (shell.execution_count, []))
    if run != shell.execution_count:
        named = {id(value) for name, value in shell.user_ns.items() if not name.startswith("_")}
        for old in shown:
            if old is not inspection and id(old) not in named:
                old.close()
        shown = []
    _on_screen[cell] = shell.execution_count, [*shown, inspection]
