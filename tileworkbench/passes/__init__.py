"""The passes from IR to IR, their order, and what it takes to write your own.

from tileworkbench.passes import ops, rule

@rule(ops.mulf)
def double_by_adding(op, rewriter):
    "x * 2 is x + x"
    x, y = op.operands
    if rewriter.number(y) != 2:
        return rewriter.decline("The factor is not 2")
    return rewriter.emit(ops.addf, x, x)

tw.compile(kernel, args, extra_passes=[double_by_adding])
"""

from ..ir import Function, Op, Trait, Value, ops, types
from ..ir.rewriter import Remark, Rewriter, Rule, rewrite, rule
from .base import Context, Pass
from .order import PIPELINE, OwnPass, pipeline

__all__ = [
    "PIPELINE", "Context", "Function", "Op", "OwnPass", "Pass", "Remark", "Rewriter", "Rule", "Trait",
    "Value", "ops", "pipeline", "rewrite", "rule", "types",
]  # fmt: skip
