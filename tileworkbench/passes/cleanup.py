"""Removes what the passes before it left over."""

from ..ir import Function
from .base import Context, Pass
from .cse import share
from .dead_code import remove_dead_code
from .fold import fold


def clean_up(function: Function, context: Context) -> Function:
    return remove_dead_code(share(fold(function, context), context), context)


PASS = Pass(
    "cleanup", "Folds, shares and removes what the passes since the first clean-up left over.", clean_up
)
