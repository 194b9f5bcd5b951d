"""Python function and signature to IR. `library` is the language's functions; `python` walks its syntax."""

from .build import Built, Variable, build
from .dependencies import Dependencies

__all__ = ["Built", "Dependencies", "Variable", "build"]
