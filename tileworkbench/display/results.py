"""What all results share: a status, a text and an HTML form, and the way into a cell's report."""

import contextlib
import functools
import html
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, ClassVar, Literal, ParamSpec, TypeVar

from tileworkbench.display import palette
from tileworkbench.display.png import image_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Status = Literal["passed", "suspect", "failed"]


class Shown:
    """A result that prints as a headline, which holds no measurement, and lines of detail.

    It is true when it `passed`.
    """

    kind: ClassVar[str] = "Result"
    """What a cell's report calls it."""

    @property
    def passed(self) -> bool:
        return True

    @property
    def doubts(self) -> Sequence[str]:
        """Reasons, in a few words each, not to trust a pass."""
        return ()

    @property
    def judged(self) -> bool:
        """Whether it held an output against a reference. Only such a result makes a cell green."""
        return False

    @property
    def status(self) -> Status:
        return "failed" if not self.passed else "suspect" if self.doubts else "passed"

    def __bool__(self) -> bool:
        return self.passed

    @property
    def headline(self) -> str:
        raise NotImplementedError

    def details(self) -> list[str]:
        raise NotImplementedError

    def figure(self) -> "Figure | None":
        return None

    @property
    def summary(self) -> str:
        return "\n".join([self.headline, *self.details()])

    def html(self) -> str:
        """The summary and the figure, with no style sheet or script, so that a saved notebook shows them."""
        figure = self.figure()
        details = html.escape("\n".join(self.details()))
        colour = {"passed": "inherit", "suspect": palette.AMBER, "failed": palette.RED}[self.status]
        return (
            f'<div><b style="color:{colour}">{html.escape(self.headline)}</b>'
            f'<pre style="margin:4px 0;white-space:pre-wrap;background:none">{details}</pre>'
            f"{image_html(figure, self.headline) if figure else ''}</div>"
        )

    def _repr_html_(self) -> str:
        return self.html()

    def __repr__(self) -> str:
        lines = "\n".join(self.details()).splitlines()
        return "\n".join([self.headline, *(f"| {line}".rstrip() for line in lines)])


Listener = Callable[[Shown], object]
_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())
_P = ParamSpec("_P")
_R = TypeVar("_R", bound=Shown)


@contextlib.contextmanager
def observe_results(listener: Listener | None) -> Iterator[None]:
    """Calls `listener` with each reported result of the block. None hides them from outer listeners."""
    token = _listeners.set(() if listener is None else (*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def reported(tool: Callable[_P, _R]) -> Callable[_P, _R]:
    """Makes a tool's result count in the cell that calls it. Those of the tools that it calls do not."""

    @functools.wraps(tool)
    def report(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        with observe_results(None):
            result = tool(*args, **kwargs)
        for listener in _listeners.get():
            listener(result)
        return result

    return report
