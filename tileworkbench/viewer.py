"""How a compilation is shown. The compiler lies below the explorer, so the package's root supplies it."""

from collections.abc import Callable
from typing import Any, Protocol


class Viewer(Protocol):
    def page(self, compilation: Any, /) -> str:
        """One self-contained HTML page."""

    def mimebundle(self, compilation: Any, /) -> dict[str, Any]:
        """What a notebook displays."""


load: Callable[[], Viewer]
