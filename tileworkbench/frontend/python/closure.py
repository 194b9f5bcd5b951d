"""A function that is defined inside a kernel."""

from dataclasses import dataclass
from typing import Any

from ..library.declare import HostCallError
from .frame import Frame
from .source import Definition


@dataclass(frozen=True, eq=False)
class Closure:
    """A `def` or `lambda` inside a kernel. It sees its scope's variables as they are when it is called."""

    node: Definition
    scope: Frame
    defaults: dict[str, Any]

    @property
    def __name__(self) -> str:
        return getattr(self.node, "name", "<lambda>")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise HostCallError(self.__name__)
