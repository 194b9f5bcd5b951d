"""The stage that chooses the threads and the layouts, and says what it chose."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ....ir import Function, Op, Trait, Value
from ....ir.thread_ops import ANY_SKEW
from ....passes import Context, Pass
from ....passes.base import count
from ..target import number_of
from .coalescing import best_vector, element_bytes, is_access, sectors, vectors
from .inference import Inference
from .layout import Layout
from .steps import Steps
from .team import Team, choose_team


@dataclass(frozen=True, eq=False, kw_only=True)
class Planned(Function):
    """Tile IR with a layout for each tile that needs one and, under its token, for each access.

    Scalars are in every thread. Tiles that come from scalars and `iota` alone are computed where needed.
    """

    team: Team
    layouts: Mapping[Value, Layout]
    steps: Steps = field(repr=False)


def team_for(function: Function, context: Context, steps: Steps) -> Team:
    return choose_team(function, steps, number_of(context.arch), context.spills)


def plan(function: Function, context: Context) -> Planned:
    team = team_for(function, context, steps := Steps(function))
    layouts = Inference(function, steps, team.threads, number_of(context.arch)).layouts
    return Planned(
        function.name, function.body, function.hints, function.loc, team=team, layouts=layouts, steps=steps
    )


def _explain_access(op: Op, layout: Layout, steps: Steps) -> str:
    vector = best_vector(op, layout, steps)[1]
    words = f"Each access moves {count(element_bytes(op) << len(vector.bits), 'byte')} for a thread"
    if vector.skew:
        offset = "an unknown offset" if vector.skew == ANY_SKEW else f"{vector.skew} bytes"
        words += f", as two aligned loads shifted by {offset}"
    words += f", and touches {count(sectors(op, layout, vector, steps), 'sector')} for a warp"
    if not vector.bits and op["order"] == "weak" and all(each.skew for each in vectors(op, steps)[1:]):
        words += ". It is no wider because the elements are not known to be adjacent and aligned"
    return words


def choose_layouts(function: Function, context: Context) -> Function:
    planned = plan(function, context)
    team = planned.team
    spread = f", in a cluster of {team.cluster} CUDA blocks" * (team.cluster > 1)
    context.choice(None, f"{count(team.threads, 'thread')} a block{spread}: {team.reason}", function.loc)
    for op in function.ops:
        if op.results and (layout := planned.layouts.get(op.results[-1])):
            if is_access(op):
                held = layout.describe(op["pointers"].type.shape).capitalize()
                context.choice(op, f"{held}. {_explain_access(op, layout, planned.steps)}")
            elif op.spec.has(Trait.PRODUCT):
                context.choice(op, f"Of the accumulator, {layout.describe(op.result.type.shape)}")
    return planned


PASS = Pass("layouts", "Chooses which thread and register holds each element of each tile.", choose_layouts)
