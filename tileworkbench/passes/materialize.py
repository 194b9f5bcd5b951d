"""Turns the sizes and strides that the signature fixes into constants."""

from ..analysis.constants import Constants
from ..ir import Block, Builder, Function, Op, Value, ops
from ..ir.edit import with_body
from ..ir.rewriter import Replacement, Rewriter, rewrite, rule
from .base import Context, Pass


def materialize(function: Function, context: Context) -> Function:
    constants = Constants(function)

    @rule(ops.known, ops.exti, ops.trunci)
    def materialize_constant(op: Op, rewriter: Rewriter) -> Replacement:
        number = constants[op.result]
        if number is None:
            return None
        if op.spec is ops.known:
            rewriter.note(f"The signature fixes {op.result.name or op['source'].name or 'this'} at {number}")
        else:
            rewriter.note(f"This cast of a known value is the {op.result.type.element} constant {number}")
        return rewriter.constant(number, op.result.type)

    merged = _merged_constants(function, constants, context)
    if merged:
        body = Block(function.params, (*merged.values(), *function.body.ops))
        function = with_body(function, body)
    substitutes = {value: op.result for value, op in merged.items()}
    return rewrite(function, [materialize_constant], context.remarks, substitutes)


def _merged_constants(function: Function, constants: Constants, context: Context) -> dict[Value, Op]:
    """A constant for each loop argument or result that has one value whichever way control flows."""
    merged = {}
    if any(constants[value] is not None for value in constants.sources):
        for op in function.ops:
            for value in (*op.regions[0].args, *op.results) if op.regions else ():
                number = constants[value]
                if number is not None and value in function.users:
                    builder = Builder(op.loc, "materialize-constant", (op,))
                    builder.constant(number, value.type).name = value.name
                    merged[value] = builder.ops[0]
                    context.applied(merged[value], f"{value.name or 'A value'} is {number} on every path")
    return merged


PASS = Pass(
    "materialize", "Turns the sizes and strides that the signature fixes into constants.", materialize
)
