"""Meets the last demands of `tileiras` and of older bytecode versions."""

from ..ir import Function, Op, Value, Version, ops
from ..ir.attributes import Bounded
from ..ir.rewriter import Replacement, Rewriter, rewrite, rule
from .base import Context, Pass


@rule(ops.known)
def lower_known(op: Op, rewriter: Rewriter) -> Replacement:
    source: Value = op["source"]
    if op["lower"] is None:
        rewriter.note("")
        return source
    rewriter.note(f"By the signature, {op.result.name or 'this size or stride'} is at least {op['lower']}")
    return rewriter.emit(ops.assume, source, predicate=Bounded(op["lower"]))


@rule(ops.load_view_tko, ops.store_view_tko, ops.get_index_space_shape)
def view_beside_use(op: Op, rewriter: Rewriter) -> Replacement:
    """Before bytecode 13.3, a partition view must be made where it is used"""
    view = op.get("view") or op["source"]
    maker = rewriter.definition(view, ops.make_partition_view)
    if maker is None:
        return None
    rewriter.erase(maker)
    return op.rewire({view: rewriter.emit(ops.make_partition_view, maker["source"], type=view.type)})


@rule(ops.powi)
def power_of_floats(op: Op, rewriter: Rewriter) -> Replacement:
    """Before bytecode 13.4, an exponent must be a float"""
    base, exponent = op.operands
    return rewriter.emit(ops.pow, base, rewriter.emit(ops.itof, exponent, type=base.type))


def legalize(function: Function, context: Context) -> Function:
    rules = [lower_known]
    if context.version < Version.V13_4:
        rules.append(power_of_floats)
    if context.version < Version.V13_3:
        rules.append(view_beside_use)
    return rewrite(function, rules, context.remarks)


PASS = Pass(
    "legalize",
    "Turns the signature's last facts into assumptions, and fits the code to the bytecode version.",
    legalize,
    required=True,
)
