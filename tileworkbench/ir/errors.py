"""The errors a kernel's author can meet. Their names are cuTile's, so that `except` clauses carry over."""

from typing import Any

from .location import Loc

_FRAMES_SHOWN = 12


class TileError(Exception):
    """A problem with a kernel, shown with its source line and the calls that led there."""

    compilation: Any = None
    """The failed `Compilation`, with the stages that did succeed."""

    def __init__(self, message: str, loc: Loc | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.loc = loc

    def __str__(self) -> str:
        frames = [place.excerpt() for place in self.loc.chain()] if self.loc else []
        if len(frames) > _FRAMES_SHOWN:
            half = _FRAMES_SHOWN // 2
            frames[half:-half] = [f"  ... {len(frames) - _FRAMES_SHOWN} more calls ..."]
        return "\n".join([self.message, *frames])

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of the compiler's own frames."""
        return f"{type(self).__name__}: {self}".splitlines()


class TileSyntaxError(TileError):
    """Python that is outside the tile language."""


class TileTypeError(TileError):
    """An operand of the wrong dtype, shape or kind."""


class TileValueError(TileError):
    """A constant outside the range that its use allows."""


class TileRecursionError(TileError):
    """Calls nested past the compiler's limit."""


class TileUnsupportedFeatureError(TileError):
    """A feature that this target, bytecode version or compiler lacks."""


class TileStaticEvalError(TileError):
    """A failure while evaluating Python at compile time."""


class StaticException(TileStaticEvalError):
    """An exception that the kernel raised at compile time."""


class TileStaticAssertionError(TileError):
    """A `static_assert` that does not hold."""


class TileRuntimeError(TileError):
    """A kernel that failed while running."""


class TileInternalError(TileError):
    """A fault of the compiler or its back end, not of the kernel."""


class TileCompilerExecutionError(TileInternalError):
    """`tileiras` failed."""


class TileCompilerTimeoutError(TileInternalError):
    """`tileiras` or NVRTC ran past its time limit."""


class VerificationError(TileInternalError):
    """IR that breaks the rules of the op table."""


class TileUndefinedVariableError(TileSyntaxError, TileTypeError):
    """A variable read where, on some path, it has no value."""
