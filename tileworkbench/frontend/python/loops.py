"""Run-time loops: which variables they carry, and which they leave behind."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

from ...ir import Value, ops, types
from ...ir.errors import TileTypeError, TileUndefinedVariableError
from ..emitter import Draft
from ..library.arguments import dtype_of
from ..values import Range, Tile
from .branches import jump
from .frame import ANY, RESULT, RETURNED, Frame, Loop, Unusable
from .merging import Mismatch, Slot, merge, merge_variable, supply, value_on
from .source import bound_names

Path = tuple[Draft, dict[str, Any]]


def emit_loop(f: Frame, node: ast.For | ast.While, bounds: Range | None, body: Callable[[Any], bool]) -> None:
    """Emits a counted loop, or without `bounds` an endless one. `body` is given the counter."""
    cx, before = f.cx, f.vars
    cx.forbid_while_combining("a run-time loop")
    limits = [bound.ir() for bound in (bounds.start, bounds.stop, bounds.step)] if bounds else []
    counter = Tile(cx, bounds.start.dtype, Value(types.tile(bounds.start.dtype.element))) if bounds else None
    draft = cx.draft(ops.loop)
    names = [name for name in bound_names(node) if name != "return"]

    f.vars = dict(before)
    carried: dict[str, tuple[Any, list[Slot]]] = {}
    for name in names:
        if (
            name in before
            and type(before[name]) is not Unusable
            and not _replaced(node, name, before[name], counter)
        ):
            entry: list[Slot] = []
            f.vars[name] = merge(cx, [before[name]], entry, "nothing", name)
            carried[name] = f.vars[name], entry
        else:
            why = f"the loop at line {node.lineno} is the first to assign it, so set it before the loop"
            f.vars[name] = Unusable(TileUndefinedVariableError, f"Undefined variable {name}: {why}")
    start = f.vars | {name: before[name] for name in carried}

    outer, f.loop = f.loop, Loop(len(f.cleanups), f.loop)
    with cx.inside([]) as region:
        if not body(counter):
            cx.loc = draft.loc
            jump(f, ops.continue_)
    paths, f.loop, f.vars = [(draft, start), *f.loop.jumps], outer, dict(before)

    # A counted loop may end at its start or after any iteration; an endless one only at a break.
    ends = [bool(bounds) or end.spec is ops.break_ for end, _ in paths]
    args = [] if counter is None else [counter.ir()]
    slots: list[Slot] = []
    for name in [*names, *[RESULT, RETURNED] * ("return" in bound_names(node))]:
        values = [value_on(variables, name, node.lineno) for _, variables in paths]
        final = [value if ending else ANY for value, ending in zip(values, ends)]
        value = ANY
        if name in carried:
            args += [slot.result for slot in carried[name][1]]
            value = _carry(f, name, carried[name][0], paths, values, slots)
        extra: list[Slot] = []
        settled = merge_variable(cx, name, final, extra, "constants", node.lineno)
        if value is ANY or not extra:  # it is not carried, or ends as the same constant on every path
            value = settled
            slots += extra
            args += [Value(slot.result.type) for slot in extra]
        if value is not ANY:
            f.vars[name] = value

    draft.operands, draft.regions = limits, [(args, region)]
    draft.results = [slot.result for slot in slots]
    for path, (end, _) in enumerate(paths):
        supply(cx, end, slots, path)
    if bounds:
        draft.spec = ops.for_break if any(end.spec is ops.break_ for end, _ in paths) else ops.for_


def _replaced(node: ast.For | ast.While, name: str, old: Any, counter: Tile | None) -> bool:
    """Whether `name` is the loop's counter, and held something of another type before."""
    if counter is None or not isinstance(node, ast.For) or getattr(node.target, "id", None) != name:
        return False
    return (
        not (type(old) is int or (type(old) is Tile and not old.shape)) or dtype_of(old) is not counter.dtype
    )


def _carry(
    f: Frame, name: str, inside: Any, paths: Sequence[Path], values: Sequence[Any], slots: list[Slot]
) -> Any:
    """Adds the slots of a carried variable. Gives its final value, or `ANY` if a break retypes it."""
    fitting, regular = [], True
    for (end, _), value in zip(paths, values):
        f.cx.loc = end.loc
        try:
            merge(f.cx, [inside, value], [], "nothing")
        except Mismatch as mismatch:
            if end.spec is ops.continue_:
                raise _retyped(name, value, mismatch) from None
            value, regular = ANY, False
        fitting.append(value)
    result = merge(f.cx, fitting, slots, "nothing", name)
    return result if regular else ANY


def _retyped(name: str, value: Any, mismatch: Mismatch) -> Exception:
    if isinstance(value, Unusable):
        return value.error(value.message)
    return TileTypeError(
        f"The type of {name} changes from one iteration to the next: {mismatch}. "
        "Give it its final dtype and shape before the loop"
    )
