"""From a Python function and a signature to IR."""

import inspect
import sys
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType
from typing import Any

from ..ir import Function, Loc, Value, ops
from ..ir.errors import TileError, TileRecursionError
from ..ir.nesting import make_room
from ..language.annotations import parameter_annotations
from ..language.signature import KernelSignature, check_parameters
from ..locks import ProcessLock
from . import limits
from .dependencies import Dependencies
from .emitter import Emitter, finish
from .python import call, inline_kernel
from .python.parameters import parameter
from .values import describe

_FRAMES = 40 * limits.CALL_DEPTH + 10 * limits.NESTING
_stack_lock = ProcessLock()


@dataclass(frozen=True)
class Variable:
    """One mention of a variable in the source, and the type it had there."""

    name: str
    loc: Loc
    type: str


@dataclass(frozen=True)
class Built:
    function: Function
    dependencies: Dependencies
    _sightings: dict[tuple[str, int, int], tuple[Any, str, Any]]

    @cached_property
    def variables(self) -> list[Variable]:
        variables = []
        for (file, line, column), (node, function, value) in self._sightings.items():
            name = getattr(node, "id", None) or node.arg
            loc = Loc(file, line, column, line, column + len(name.encode()), function)
            variables.append(Variable(name, loc, describe(value)))
        return variables

    @cached_property
    def prints(self) -> bool:
        return any(op.spec is ops.print_tko for op in self.function.ops)


def build(pyfunc: FunctionType, signature: KernelSignature) -> Built:
    """Walks a kernel once for this signature. Raises a `TileError` that points at the offending source."""
    cx, flat = Emitter(call), list[Value]()

    def arguments() -> list[Any]:
        check_parameters(pyfunc, signature)
        given = zip(inspect.signature(pyfunc).parameters, signature.parameters, parameter_annotations(pyfunc))
        return [parameter(cx, *each, flat) for each in given]

    with _stack_lock:
        # Inlined calls nest the walker's own calls, deeper than Python allows by default.
        usual = sys.getrecursionlimit()
        sys.setrecursionlimit(usual + _FRAMES)
        try:
            loc = inline_kernel(cx, pyfunc, arguments)
            body = finish(flat, cx.ops)
        except RecursionError:
            raise TileRecursionError("The kernel is nested too deeply to compile", cx.loc) from None
        except TileError as error:
            error.loc = error.loc or cx.loc
            raise error.with_traceback(None) from error.__cause__
        finally:
            sys.setrecursionlimit(usual)
        make_room(cx.deepest)
    cx.reach.note()
    cx.dependencies.seal()
    return Built(Function(signature.symbol or pyfunc.__name__, body, loc=loc), cx.dependencies, cx.sightings)
