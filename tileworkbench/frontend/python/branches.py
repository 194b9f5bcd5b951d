"""Run-time branches, and running statements of which some may have returned."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

from ...ir import ops
from ...ir.errors import TileTypeError
from ...language import dtypes as dt
from ..emitter import Draft, Emitter, Region
from ..library import arguments
from ..library.arguments import known
from ..library.conversion import cast
from ..values import Tile
from .frame import ANY, RETURNED, Frame, handles
from .merging import Keep, Mismatch, Slot, merge, merge_variable, supply, value_on

Step = ast.stmt | Callable[[], Any]


def truth(cx: Emitter, value: Any) -> bool | Tile:
    if not isinstance(known(value), Tile):
        return bool(known(value))
    if value.shape:
        raise arguments.wrong(value, "A condition", "a scalar (choose between elements with ct.where)")
    return cast(cx, value, dt.bool_)


def _arms(
    f: Frame, condition: Tile, arms: Sequence[Callable[[], Any]]
) -> tuple[Draft, list[Region], list[Any], list[Any]]:
    """Walks each arm from the same variables. Gives the `if`, and each arm's ops, outcome and variables."""
    cx, before = f.cx, f.vars
    cx.forbid_while_combining("a run-time branch; use ct.where")
    draft = cx.draft(ops.if_)
    draft.operands = [condition.ir()]
    regions, outcomes, paths = [], [], []
    for arm in arms:
        f.vars = dict(before)
        for cleanup in f.cleanups:
            cleanup.rewind()
        with cx.inside([]) as region:
            outcomes.append(arm())
        regions.append(region)
        paths.append(f.vars)
    f.vars, cx.loc = before, draft.loc
    return draft, regions, outcomes, paths


def _close(cx: Emitter, draft: Draft, regions: Sequence[Region], slots: Sequence[Slot]) -> None:
    for path, region in enumerate(regions):
        region.append(end := Draft(ops.yield_, draft.loc))
        supply(cx, end, slots, path)
    draft.regions = [((), region) for region in regions]
    draft.results = [slot.result for slot in slots]


def choose(f: Frame, condition: bool | Tile, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """The value of one of two expressions, of which only the chosen one runs."""
    if not isinstance(condition, Tile):
        return then() if condition else otherwise()
    draft, regions, values, _ = _arms(f, condition, (then, otherwise))
    slots: list[Slot] = []
    try:
        value = merge(f.cx, values, slots, "shared")
    except Mismatch as mismatch:
        raise TileTypeError(f"The type of this expression depends on the condition: {mismatch}") from None
    _close(f.cx, draft, regions, slots)
    return value


def branch(f: Frame, condition: bool | Tile, then: Callable[[], bool], otherwise: Callable[[], bool]) -> bool:
    """Runs one of two blocks. Each says, as this does, whether control has left it by a jump."""
    if not isinstance(condition, Tile):
        return then() if condition else otherwise()
    cx, before = f.cx, f.vars
    draft, regions, left, paths = _arms(f, condition, (then, otherwise))
    if any(left):
        # Only one arm comes back, so its ops follow the `if` and nothing needs merging.
        stays = 1 if left[0] else 0
        cx.ops.extend(regions[stays])
        regions[stays] = [Draft(ops.yield_, draft.loc)]
        draft.regions, f.vars = [((), region) for region in regions], paths[stays]
        for cleanup in f.cleanups if stays == 0 else ():
            cleanup.rewind()
        return all(left)
    assert draft.loc
    slots: list[Slot] = []
    f.vars = dict(before)
    for name in paths[0] | paths[1]:
        old = before.get(name)
        if name in before and paths[0].get(name) is old and paths[1].get(name) is old:
            continue
        values = [value_on(path, name, draft.loc.line) for path in paths]
        # What only one arm gives was made inside that arm, unless it is the value from before.
        given = [value for value in values if value is not ANY]
        keep: Keep = "constants" if len(given) == 1 and given[0] is not old else "shared"
        value = merge_variable(cx, name, values, slots, keep, draft.loc.line)
        if value is not ANY:
            f.vars[name] = value
    _close(cx, draft, regions, slots)
    return False


def jump(f: Frame, spec: Any) -> bool:
    """Leaves the innermost loop's iteration by `break` or `continue`."""
    assert f.loop
    f.loop.jumps.append((f.cx.draft(spec), dict(f.vars)))
    return True


def _leave(f: Frame) -> bool:
    """Takes a path that has returned as far out as one jump can. A helper's path just skips what remains."""
    f.vars[RETURNED] = True
    if f.loop:
        return jump(f, ops.break_)
    if f.role == "kernel":
        f.cx.op(ops.return_, ())
    return f.role == "kernel"


def run(f: Frame, steps: Sequence[Step]) -> bool:
    """Runs statements in order, and says whether control has left them by a jump."""
    skips = f.role == "helper" and not f.loop
    for done, step in enumerate(steps, 1):
        if skips and isinstance(step, ast.If) and isinstance(step.body[-1], ast.Return):
            return if_statement(f, step, steps[done:])
        if f.visit(step) if isinstance(step, ast.AST) else step():
            return True
        returned = f.vars[RETURNED]
        if returned is True:
            return _leave(f)
        if returned is not False and (steps[done:] or not skips):
            return _unless_returned(f, returned, steps[done:])
    return False


def _unless_returned(f: Frame, returned: Tile, rest: Sequence[Step]) -> bool:
    def go_on() -> bool:
        f.vars[RETURNED] = False
        return run(f, rest)

    return branch(f, returned, lambda: _leave(f), go_on)


@handles(ast.If)
def if_statement(f: Frame, node: ast.If, rest: Sequence[Step] = ()) -> bool:
    """`rest` follows a body that always returns, so it belongs to the other arm."""
    value = f.visit(node.test)
    condition = truth(f.at(node.test), value)
    return branch(f, condition, lambda: run(f, node.body), lambda: run(f, [*node.orelse, *rest]))
