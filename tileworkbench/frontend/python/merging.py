"""Where paths meet: one value from several, with a slot in the IR for each part that differs."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

from ...ir import Value, ops, types
from ...ir.errors import TileTypeError, TileUndefinedVariableError
from ..emitter import Draft, Emitter
from ..library.arguments import dtype_of, known, plain, shape_of
from ..library.conversion import as_tile
from ..values import LITERALS, Tile, describe
from .closure import Closure
from .constants import make_record, remake_tuple
from .frame import ANY, RESULT, RETURNED, Frame, Unusable
from .source import bound_names, mentioned_names

Keep = Literal["nothing", "constants", "shared"]
"""Which parts need no slot: none, constants that all paths agree on, or also shared run-time values."""


@dataclass
class Slot:
    result: Value
    sources: Sequence[Any]
    """What each path gives."""


class Mismatch(Exception):
    def __init__(self, first: Any, second: Any) -> None:
        self.first, self.second = first, second

    def __str__(self) -> str:
        return f"{_kind(self.first)} on one path and {_kind(self.second)} on another"


def _kind(value: Any) -> str:
    return f"{dtype_of(value)} scalar" if type(value) in LITERALS else describe(value)


Structure = tuple[Hashable, Sequence[Any], Callable[[Sequence[Any]], Any]]
"""What must agree between paths, the parts that may differ, and how to rebuild the value from parts."""


def structure(value: Any) -> Structure | None:
    if isinstance(value, tuple):
        return (type(value), len(value)), value, lambda parts: remake_tuple(value, parts)
    if isinstance(value, dict):
        return tuple(value), list(value.values()), lambda parts: dict(zip(value, parts))
    if isinstance(value, Closure):
        return _closure_structure(value)
    if not dataclasses.is_dataclass(type(value)) or type(value).__module__.startswith(
        "tileworkbench.language"
    ):
        return None
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    free = [field.name for field in dataclasses.fields(value) if not field.metadata.get("fixed")]
    key: Any = type(value), *(part for name, part in fields.items() if name not in free)
    return (
        key,
        [fields[name] for name in free],
        lambda parts: make_record(type(value), (fields | dict(zip(free, parts))).values()),
    )


def _closure_structure(closure: Closure) -> Structure:
    """A closure's parts are its defaults and what it captured from calls that have returned."""
    running = next((frame for frame in closure.scope.scopes() if frame.running), None)
    captured, itself = {}, []
    for name in mentioned_names(closure.node):
        owner = closure.scope.owner(name)
        if owner and not owner.running and name in owner.vars and name not in bound_names(closure.node):
            if owner.vars[name] is closure:
                itself.append(name)
            else:
                captured[name] = owner.vars[name]

    def rebuild(parts: Sequence[Any]) -> Closure:
        old, (defaults, variables) = closure.scope, parts
        scope = Frame(
            old.cx,
            old.function,
            old.name,
            old.caller,
            {*captured, *itself},
            variables,
            running,
            running=False,
        )
        rebuilt = Closure(closure.node, scope, defaults)
        variables.update(dict.fromkeys(itself, rebuilt))
        return rebuilt

    return (closure.node, running), [closure.defaults, captured], rebuild


def _leaf_type(value: Any) -> Hashable | None:
    if type(value) is Value:
        return value.type
    return (dtype_of(value), shape_of(value)) if type(value) is Tile or type(value) in LITERALS else None


def merge(cx: Emitter, values: Sequence[Any], slots: list[Slot], keep: Keep, name: str | None = None) -> Any:
    """The value that stands for one of `values`, whichever path ran. Unequal types raise `Mismatch`."""
    given = [value for value in values if value is not ANY]
    first = given[0] if given else ANY
    if first is ANY or (keep == "shared" and all(value is first for value in given)):
        return first
    if any(isinstance(value, Enum) for value in given) and (
        keep == "nothing" or any(value is not first for value in given)
    ):
        # Members of an IntEnum that may differ between paths meet as their numbers.
        values, given, first = plain(tuple(values)), list(plain(tuple(given))), plain(first)
        keep = "nothing"  # Were equal numbers kept as a constant, `is` would answer wrongly on one path.
    if _leaf_type(first):
        _agree(given, [_leaf_type(value) for value in given])
        constant = type(known(first)) in LITERALS and len({repr(known(value)) for value in given}) == 1
        if constant and keep != "nothing":
            return next((value for value in given if type(value) is Tile), first)
        if type(first) is Value:
            slots.append(Slot(Value(first.type, name), values))
            return slots[-1].result
        slots.append(Slot(Value(types.tile(dtype_of(first).element, shape_of(first)), name), values))
        return Tile(cx, dtype_of(first), slots[-1].result)
    shapes = [structure(value) for value in given]
    _agree(given, [shape[0] if shape else _leaf_type(v) or (type(v), v) for v, shape in zip(given, shapes)])
    if shapes[0] is None:
        return first
    rows = iter(shape[1] for shape in shapes if shape)
    columns = zip(*([ANY] * len(shapes[0][1]) if value is ANY else next(rows) for value in values))
    return shapes[0][2]([merge(cx, column, slots, keep, name) for column in columns])


def _agree(values: Sequence[Any], keys: Sequence[Any]) -> None:
    for value, key in zip(values, keys):
        if key != keys[0]:
            raise Mismatch(values[0], value)


def holds_closure(value: Any) -> bool:
    if isinstance(value, Closure):
        return True
    shape = structure(value)
    return shape is not None and any(map(holds_closure, shape[1]))


def value_on(path: dict[str, Any], name: str, line: int) -> Any:
    """A variable at the end of a path. Past a `return` it matters only to a returned closure."""
    returned = path[RETURNED] is True and name not in (RESULT, RETURNED)
    if returned and not (name in path and holds_closure(path[RESULT])):
        return ANY
    if name not in path:
        why = f"it has no value on one of the paths through the statement at line {line}"
        return Unusable(TileUndefinedVariableError, f"Undefined variable {name}: {why}")
    return path[name]


def merge_variable(
    cx: Emitter, name: str, values: Sequence[Any], slots: list[Slot], keep: Keep, line: int
) -> Any:
    """Like `merge`, but a disagreement becomes an error only if the variable is read."""
    if unusable := next((value for value in values if type(value) is Unusable), None):
        return unusable
    added: list[Slot] = []
    try:
        merged = merge(cx, values, added, keep, {RESULT: "result", RETURNED: "returned"}.get(name, name))
    except Mismatch as mismatch:
        message = f"The type of {name} depends on the path through the statement at line {line}: {mismatch}"
        return Unusable(TileTypeError, message)
    slots += added
    return merged


def supply(cx: Emitter, draft: Draft, slots: Sequence[Slot], path: int) -> None:
    """Gives a jump, or a loop, the operands that one path has for these slots."""
    cx.loc = draft.loc
    with cx.inside(draft.prelude):
        draft.operands.append([_operand(cx, slot.sources[path], slot.result.type) for slot in slots])


def _operand(cx: Emitter, source: Any, type: types.TileType) -> Value:
    if source is not ANY:
        return source if isinstance(source, Value) else as_tile(cx, source).ir()
    if isinstance(type.element, types.Pointer):
        return cx.emit(ops.int_to_ptr, cx.constant(0, types.tile(types.i64)), type=type)
    return cx.constant(1, type)
