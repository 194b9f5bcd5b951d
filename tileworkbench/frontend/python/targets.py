"""The left side of an assignment."""

import ast
from typing import Any

from ...ir.errors import TileSyntaxError, TileValueError
from ..library import arguments
from . import operators
from .frame import Frame


def assign(f: Frame, target: ast.expr, value: Any) -> None:
    if isinstance(target, ast.Name):
        f.write(target.id, value)
        f.sight(target, value)
    elif isinstance(target, ast.Tuple | ast.List):
        f.at(target)
        for part, item in zip(target.elts, _unpacked(target.elts, value)):
            assign(f, part.value if isinstance(part, ast.Starred) else part, item)
    elif isinstance(target, ast.Subscript):
        container, key = f.visit(target.value), f.visit(target.slice)
        operators.set_item(f.at(target), container, key, value)
    else:
        f.at(target)
        raise TileSyntaxError(
            "Attributes cannot be assigned, as values are immutable; use dataclasses.replace"
        )


def _unpacked(targets: list[ast.expr], value: Any) -> tuple[Any, ...]:
    if not isinstance(value, tuple):
        raise arguments.wrong(value, "What is unpacked", "a tuple")
    star = next((i for i, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    spare = len(value) - len(targets)
    if spare < -1 if star is not None else spare != 0:
        raise TileValueError(f"{len(value)} values cannot be unpacked into {len(targets)} names")
    if star is None:
        return value
    return (*value[:star], value[star : star + spare + 1], *value[star + spare + 1 :])
