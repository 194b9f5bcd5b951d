"""Functions that exist only while a kernel is being walked."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import FunctionType
from typing import TYPE_CHECKING, Any

from ..library.declare import HostCallError
from ..values import FIXED
from .source import Definition

if TYPE_CHECKING:
    from .frame import Frame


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


@dataclass(frozen=True, eq=False)
class BoundMethod:
    function: Any = field(metadata=FIXED)
    receiver: Any

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(self.receiver, *args, **kwargs)


@dataclass(frozen=True, eq=False)
class Manager:
    """A call of a `@contextmanager` function, not yet entered."""

    generator: FunctionType = field(metadata=FIXED)
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
