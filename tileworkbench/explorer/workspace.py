"""Several views, and the answers to all that the browser can ask about them."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..backends import ARCHITECTURES, BACKENDS
from ..compiler import Compilation
from ..display import palette
from ..ir import Version
from .base_view import BaseView
from .bytecode_view import BytecodeView
from .heat import Heat
from .labels import distinct_labels, settings
from .records import Pane
from .syntax import BROWSER_GRAMMARS
from .view import View

Subject = Compilation | bytes | BaseView
"""What can be explored: a compilation, raw bytecode, or a view already made of either."""


def as_subjects(subjects: Subject | Iterable[Subject]) -> list[Subject]:
    return [subjects] if isinstance(subjects, Subject) else list(subjects)


class Workspace:
    """Views by number: those that were added, and the variants compiled from them on request."""

    def __init__(self) -> None:
        self.views: list[BaseView] = []
        self._listed: dict[int, bool] = {}
        self._numbers: dict[object, int] = {}
        self._launches: Counter[int] = Counter()
        self._profiles: Counter[int] = Counter()
        self._labels: dict[int, str] = {}
        self._lock = threading.RLock()

    def add(self, subject: Subject, *, launched: bool = False, earlier: bool = False) -> bool:
        """Lists something, or counts one more launch of it. Returns whether the list changed.

        `earlier` marks a compilation of a previous run, which is there only to be compared with.
        """
        with self._lock:
            if subject not in self._numbers:
                self._register(subject, subject)
            number = self._numbers[subject]
            self._launches[number] += launched
            was_earlier = self._listed.get(number)
            self._listed[number] = earlier and was_earlier is not False
            return self._listed[number] != was_earlier

    def add_heat(self, compilation: Compilation, heat: Heat) -> int:
        """Shows a profile's time in the view of its compilation, which is listed if it is new."""
        with self._lock:
            for number in self.current:
                view = self.views[number]
                if isinstance(view, View) and view.compilation.latest is compilation.latest:
                    compilation = view.compilation
                    break
            else:
                self.add(compilation)
                number = self._numbers[compilation]
            self.views[number] = View(compilation, heat=heat)
            self._profiles[number] += 1
            return number

    def _register(self, key: object, subject: Subject) -> None:
        if not isinstance(subject, BaseView):
            subject = BytecodeView(subject) if isinstance(subject, bytes) else View(subject)
        self._numbers[key] = len(self.views)
        self._profiles[len(self.views)] = int(subject.heat is not None)
        self.views.append(subject)

    @property
    def current(self) -> list[int]:
        """The numbers of the listed views, without those of earlier runs."""
        return [number for number, earlier in self._listed.items() if not earlier]

    @property
    def deferred(self) -> set[int]:
        """The views that are made only on request: a kernel's earlier specialisations, if their back end
        has stages of its own. A cell assembles just the latest, so only that one has run them."""
        views = {n: view for n in self.current if isinstance(view := self.views[n], View)}
        latest = {view.name: n for n, view in views.items()}
        return {
            n
            for n, view in views.items()
            if n != latest[view.name]
            and not (view.error or view.heat)
            and BACKENDS[str(view.compilation.backend)].lowering
        }

    def catalog(self, *, live: bool) -> dict[str, Any]:
        """The list of views, and what can be asked for. Only a `live` explorer can compile variants."""
        self.refresh()
        with self._lock:
            for earlier in (False, True):
                views = {n: self.views[n] for n, was in self._listed.items() if was == earlier}
                compiled = {n: view.compilation for n, view in views.items() if isinstance(view, View)}
                labels = dict(zip(compiled, distinct_labels(list(compiled.values()))))
                for n, view in views.items():
                    self._labels[n] = labels.get(n, view.name) + (", previous run" if earlier else "")
            deferred = self.deferred
            entries = [
                {
                    "view": n,
                    "label": self._labels[n],
                    "launches": self._launches[n],
                    "profiles": self._profiles[n],
                    "deferred": n in deferred,
                    "earlier": earlier,
                    "failed": self.views[n].error is not None,
                }
                for n, earlier in self._listed.items()
            ]
        return {
            "entries": entries,
            "live": live,
            "archs": list(ARCHITECTURES),
            "backends": list(BACKENDS),
            "versions": [str(version) for version in Version],
            "lanes": palette.LANES,
            "grammars": BROWSER_GRAMMARS,
        }

    def refresh(self) -> None:
        """Renews the views of compilations that assembling has changed."""
        with self._lock:
            self.views[:] = [view.refreshed() for view in self.views]

    def answer(self, request: list[Any]) -> Any:
        self.refresh()
        match request:
            case ["overview", int(view)]:
                return self.views[view].overview()
            case ["backend", int(view)]:
                return self.views[view].backend()
            case ["pane", int(view), str(stage), None]:
                return self.views[view].pane(stage)
            case ["pane", int(view), str(stage), int(other)]:
                return self.compare(view, other, stage)
            case ["differences", int(view), int(other)]:
                return self.differences(view, other)
            case ["variant", int(view), dict(changes)]:
                return {"view": self.variant(view, **changes)}
        raise ValueError(f"The explorer cannot answer {request!r}")

    def compare(self, view: int, other: int, stage: str) -> Pane:
        pane = self.views[view].compare(self.views[other], stage)
        return replace(pane, legend=self._legend(other, view))

    def _legend(self, *numbers: int) -> tuple[str, str]:
        """Names two views by the settings in which they differ or, with none, by their labels."""
        views = [self.views[n] for n in numbers]
        first, second = (settings(view.compilation) if isinstance(view, View) else [] for view in views)
        differing = [(a, b) for a, b in zip(first, second) if a != b]
        if not differing:
            differing = [(self._labels.get(numbers[0], "other"), self._labels.get(numbers[1], "this"))]
        return ", ".join(a for a, _ in differing), ", ".join(b for _, b in differing)

    def differences(self, view: int, other: int) -> dict[str, dict[str, int]]:
        """How many lines each stage has more and less than in the other view, for those quick to list."""
        tallies = {}
        for stage in self.views[view].stages:
            if stage.kind in ("ir", "bytecode", "layouts", "cuda"):
                pane = self.views[view].compare(self.views[other], stage.name)
                if pane.has_diff:
                    signs = Counter(row.sign for row in pane.rows)
                    tallies[stage.name] = {"added": signs["+"], "removed": signs["-"]}
        return tallies

    def variant(
        self,
        view: int,
        *,
        arch: str | None = None,
        version: str | None = None,
        backend: str | None = None,
        disabled: list[str] | None = None,
    ) -> int:
        """The number of a view compiled again for another target or back end, or without some passes."""
        original = self.views[view]
        if not isinstance(original, View):
            raise ValueError("A bytecode file cannot be compiled again")
        seen = original.compilation.latest
        own = (seen.arch, str(seen.bytecode_version), seen.backend, frozenset(seen.disabled_passes))
        off = own[3] if disabled is None else frozenset(disabled)
        wanted = (arch or own[0], version or own[1], backend or own[2], off)
        if wanted == own:
            return view
        if (view, wanted) not in self._numbers:
            # A back end that was asked for shows its own failure, and not what another would make.
            chosen = {"backend": backend, "fallback": False} if backend else {}
            variant = original.recompile(arch=arch, bytecode_version=version, disabled_passes=off, **chosen)
            with self._lock:
                self._register((view, wanted), variant)
        return self._numbers[view, wanted]
