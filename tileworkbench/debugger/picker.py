"""The notebook's controls for an inspection. Each change asks it for another look."""

from __future__ import annotations

import html
import linecache
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

if TYPE_CHECKING:
    from .inspection import Inspection

_STATIC_FALLBACK = "application/vnd.tileworkbench.explorer+json"
"""Lets the JupyterLab extension show the static form where the widget's kernel is gone."""
_TIGHT = {"description_width": "initial"}


class Picker(widgets.VBox):
    """`inspection` is the look that it currently shows."""

    _ipython_display_ = None  # that of ipywidgets 7 would hide `_repr_mimebundle_`, and so the static form

    def __init__(self, inspection: Inspection) -> None:
        self.inspection = inspection
        self._updating = False
        self.block = [
            widgets.BoundedIntText(
                position,
                min=0,
                max=size - 1,
                description=f"block {axis}",
                style=_TIGHT,
                layout={"width": "9.5em"},
            )
            for axis, position, size in zip("xyz", inspection.block, inspection.grid)
        ]
        places = sorted(
            inspection.probes.by_line, key=lambda place: (place[0] != inspection.probes.file, place)
        )
        lines = [(f"{place[1]}: {linecache.getline(*place).strip()}", place) for place in places]
        self.line = widgets.Dropdown(
            options=lines, value=inspection.place, description="line", style=_TIGHT, layout={"width": "34em"}
        )
        self.op = widgets.Dropdown(description="op", style=_TIGHT, layout={"width": "24em"})
        self.iteration = widgets.IntSlider(description="iteration", style=_TIGHT, continuous_update=False)
        self.image = widgets.Image(format="png", layout={"max_width": "840px", "width": "100%"})
        self.notes = widgets.HTML()
        coordinates = [box for box in self.block if box.max] or self.block[:1]
        rows = [[self.line, self.op], [*coordinates, self.iteration]]
        super().__init__(
            [*(widgets.HBox(row, layout={"flex_flow": "row wrap"}) for row in rows), self.image, self.notes]
        )
        self.add_class("tw-live")
        self._show(inspection)
        for control in (*self.block, self.line, self.op, self.iteration):
            control.observe(self._changed, "value")

    def _changed(self, change: Any) -> None:
        if self._updating:
            return
        if change.owner is self.iteration:
            self.image.value = self.inspection.png(self.iteration.value)
            return
        op = None if change.owner is self.line else self.op.value
        self._show(self.inspection.select([box.value for box in self.block], self.line.value, op))

    def _show(self, inspection: Inspection) -> None:
        self.inspection, self._updating = inspection, True
        try:
            sites = {probe.site: probe for probe in inspection.probes.by_line[inspection.place]}
            sites[inspection.probe.site] = inspection.probe
            self.op.options = [(f"{i}. {probe.label}", probe) for i, probe in enumerate(sites.values(), 1)]
            self.op.value = inspection.probe
            self.iteration.max = max(len(inspection.tiles) - 1, 0)
            self.iteration.layout.display = None if self.iteration.max else "none"
        finally:
            self._updating = False
        self.image.value = inspection.png(self.iteration.value if inspection.tiles else None)
        findings = (f"{finding.title}: {finding.message}" for finding in inspection.findings)
        self.notes.value = "".join(f"<div>{html.escape(text)}</div>" for text in findings)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return {
            "application/vnd.jupyter.widget-view+json": view,  # ipywidgets 7 has no method that gives this
            "text/plain": repr(self.inspection),
            _STATIC_FALLBACK: {},
            "text/html": self.inspection.html(),
        }
