"""Chooses the hints that the user left out: TMA or plain loads, worker warps, occupancy and latency.

`workload` reads the IR, a file for each measured target turns that into plans, best first, and this file
applies the first plan that has not spilled too much.
"""

import dataclasses
from collections.abc import Sequence

from ....ir import Function, Op, ops
from ....ir.attributes import OCCUPANCY, WARPS, hints_for
from ....ir.rewriter import Replacement, Rewriter, rewrite, rule
from ....passes import Context, Pass
from ....passes.base import FAULTY
from . import hopper, pointer_loads
from .plan import Choice, Plan
from .workload import Workload, array_of

_MEASURED_TARGETS = {"sm_90": hopper.plans}
_SPELLING = {WARPS: "num_worker_warps", OCCUPANCY: "occupancy"}


def plan_hints(function: Function, context: Context) -> Function:
    arch = context.arch
    if not context.planning:
        context.declined(None, "Planning is switched off")
        return function
    if arch not in _MEASURED_TARGETS:
        context.declined(None, f"Nothing was measured on {arch or 'this target'}, so the defaults stay")
        return function
    work, given = Workload(function), hints_for(function.hints, arch)
    plan = _first_that_fits(_MEASURED_TARGETS[arch](work, given, context.version), function, context)
    if plan.is_empty:
        context.declined(None, "No hint is known to help a kernel of this shape, so the defaults stay")
    planned = _hint_accesses(function, work, plan, context)
    entry = dict(given)
    for name, choice in ((WARPS, plan.warps), (OCCUPANCY, plan.occupancy)):
        if name in given:
            context.choice(None, f"{_SPELLING[name]}={given[name]}: your own hint", function.loc)
        elif choice:
            entry[name] = choice.value
            context.choice(None, f"{_SPELLING[name]}={choice.value}: {choice.reason}", function.loc)
    if entry == given:
        return planned
    return dataclasses.replace(planned, hints={**function.hints, arch: entry})


def _first_that_fits(plans: Sequence[Plan], function: Function, context: Context) -> Plan:
    """Each spill in the context is that of one of `plans`, in order."""
    plan = plans[0]
    for spilled, following in zip(context.spills, plans[1:]):
        if spilled <= plan.spill_allowance:
            break
        fault = "gave faulty code" if spilled == FAULTY else f"spilled {spilled} bytes a thread"
        context.choice(None, f"Replanned: an earlier plan {fault}", function.loc)
        plan = following
    return plan


def _hint_accesses(function: Function, work: Workload, plan: Plan, context: Context) -> Function:
    if not (plan.plain_loads or plan.pointer_loads or plan.latency):
        return function
    streamed = {site.op.result for site in work.streamed}

    @rule(ops.load_view_tko, ops.store_view_tko)
    def plan_access(op: Op, rewriter: Rewriter) -> Replacement:
        loads = op.spec is ops.load_view_tko
        if (op.result if loads else op["value"]).type.size == 1:
            return None
        given = hints_for(op["hints"], context.arch)
        added: dict[str, Choice] = {}
        rewriter.note("")
        array = array_of(op, function) if loads and plan.pointer_loads and "allow_tma" not in given else None
        if array and pointer_loads.gains(op):
            planned = pointer_loads.load_through_pointers(op, array, rewriter)
            if plan.plain_loads:
                context.choice(planned, f"allow_tma=False: {plan.plain_loads}")
            context.choice(
                planned, "Masked pointers: a thread's narrow loads are then all in flight together"
            )
            return planned
        if plan.plain_loads and "allow_tma" not in given:
            added["allow_tma"] = Choice(False, plan.plain_loads)
        if plan.latency and op.result in streamed and "latency" not in given:
            added["latency"] = plan.latency
        if not added:
            return None
        hints = {**given, **{name: value for name, (value, _) in added.items()}}
        planned = op.replace(hints={"default": hints}, rule=rewriter.rule)
        for name, (value, reason) in added.items():
            context.choice(planned, f"{name}={value}: {reason}")
        return planned

    return rewrite(function, [plan_access], context.remarks)


PASS = Pass(
    "planning",
    "Chooses the hints that you left out: TMA or plain loads, worker warps, occupancy and latency.",
    plan_hints,
)
