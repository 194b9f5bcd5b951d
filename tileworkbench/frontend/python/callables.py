"""Bound methods and context managers, which exist only while a kernel is being walked."""

from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from ..values import FIXED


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
