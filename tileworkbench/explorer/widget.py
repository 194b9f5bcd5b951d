"""The explorer as a Jupyter widget: it carries requests to a `Workspace` and the answers back."""

from __future__ import annotations

import re
import threading
import zlib
from collections.abc import Iterable
from typing import Any

import anywidget
import traitlets

from ..compiler import Compilation
from ..display.widgets import with_static_form
from ..toolchain import Cancelled
from . import assets
from .heat import Heat
from .records import to_json
from .standalone import page
from .static import summary_text, workspace_html
from .workspace import Subject, Workspace, as_subjects

_PRELOADED_ROWS = 4000
_PRELOADED_VIEWS = 4


class Explorer(anywidget.AnyWidget):
    """Shows compilations or raw bytecode. `earlier` ones are offered only for comparison."""

    _esm = assets.script("widget.js")
    _css = assets.styles()
    catalog = traitlets.Dict().tag(sync=True)
    preloaded = traitlets.Bytes().tag(sync=True)
    """Answers sent unasked, since a kernel that is waiting for NVIDIA's compiler may not hear requests."""
    _ipython_display_ = None  # that of ipywidgets 7 would hide `_repr_mimebundle_`, and so the static form

    def __init__(
        self, compilations: Subject | Iterable[Subject] = (), *, earlier: Iterable[Subject] = ()
    ) -> None:
        self.workspace = Workspace()
        self._preloads: list[list[Any]] = []
        self._preloaded_views: set[int] = set()
        self._is_displayed = False
        self._rows_left = _PRELOADED_ROWS
        for subject in as_subjects(compilations):
            self.workspace.add(subject)
        for subject in earlier:
            self.workspace.add(subject, earlier=True)
        super().__init__(**self._state())
        self.on_msg(self._receive)

    def add(self, compilation: Subject, *, launched: bool = True) -> None:
        """Shows a compilation at once if it is new, and counts the launch."""
        if self.workspace.add(compilation, launched=launched):
            self.flush()

    def add_heat(self, compilation: Compilation, heat: Heat) -> None:
        """Shows where a compilation's time goes."""
        number = self.workspace.add_heat(compilation, heat)
        self._preloads = [each for each in self._preloads if each[0][1] != number]
        self._preloaded_views.discard(number)
        self.flush()

    def flush(self) -> None:
        """Publishes the launch counts."""
        with self.hold_sync():
            for name, value in self._state().items():
                setattr(self, name, value)

    def close(self) -> None:
        """Also closes the layout, a widget of its own that ipywidgets would keep for ever."""
        super().close()
        self.layout.close()

    def _state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"catalog": self.workspace.catalog(live=True)}
        deferred = self.workspace.deferred
        ready = [number for number in self.workspace.current if number not in deferred]
        for number in ready[:_PRELOADED_VIEWS] if self._is_displayed else ():
            if number not in self._preloaded_views:
                self._preloaded_views.add(number)
                self._preload(number)
                state["preloaded"] = _pack(self._preloads)
        return state

    def _preload(self, number: int) -> None:
        view = self.workspace.views[number]
        requests: list[list[Any]] = [["overview", number], ["pane", number, view.opening, None]]
        stages = [s for s in view.stages if s.kind == "ir" and not s.is_lowering and s.name != view.opening]
        rows = sum(len(view.listings.functions[s.index].ops) for s in stages if s.index is not None)
        if rows <= self._rows_left:
            self._rows_left -= rows
            requests += [["pane", number, stage.name, None] for stage in stages]
        self._preloads += [[request, self.workspace.answer(request)] for request in requests]

    def _receive(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        # On a thread of its own, so that assembling holds up neither other panes nor the notebook.
        threading.Thread(target=self._reply, args=(message["key"], message["request"]), daemon=True).start()

    def _reply(self, key: str, request: list[Any]) -> None:
        try:
            answer = self._page(*request[1:]) if request[0] == "page" else self.workspace.answer(request)
            packed = _pack(answer)
        except Cancelled:
            packed = _pack(
                {"error": "Assembling was interrupted. Choose PTX or SASS to run it again.", "retry": True}
            )
        except Exception as error:  # a thread has nowhere else to report to
            packed = _pack({"error": f"{type(error).__name__}: {error}"})
        self.send({"key": key}, [packed])

    def _page(self, *numbers: int | None) -> dict[str, str]:
        views = [self.workspace.views[number] for number in numbers if number is not None]
        return {"filename": re.sub(r"\W+", "_", views[0].name) + ".html", "html": page(views)}

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        self._is_displayed = True
        self.flush()
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        views = [self.workspace.views[number] for number in self.workspace.current]
        static = {"text/html": workspace_html(self.workspace), "text/plain": summary_text(views)}
        return with_static_form(data, static), metadata


def mimebundle(compilation: Subject) -> dict[str, Any]:
    """How a compilation displays: the widget, and its static HTML and text for where that cannot run."""
    return Explorer(compilation)._repr_mimebundle_()[0]


def _pack(answer: object) -> bytes:
    return zlib.compress(to_json(answer).encode())
