"""What all results share: their text and HTML forms."""

import html
from typing import TYPE_CHECKING

from tileworkbench.display.png import image_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Shown:
    """A result that prints as a headline, which holds no measurement, and lines of detail."""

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
        return (
            f"<div><b>{html.escape(self.headline)}</b>"
            f'<pre style="margin:4px 0;white-space:pre-wrap;background:none">{details}</pre>'
            f"{image_html(figure, self.headline) if figure else ''}</div>"
        )

    def _repr_html_(self) -> str:
        return self.html()

    def __repr__(self) -> str:
        lines = "\n".join(self.details()).splitlines()
        return "\n".join([self.headline, *(f"| {line}".rstrip() for line in lines)])
