"""Runs a grid's blocks in the opposite order, on any device, by numbering them from the far end."""

from contextlib import AbstractContextManager

from tileworkbench import runtime
from tileworkbench.analysis.polling import waits_for_blocks
from tileworkbench.ir import Function, Op, ops
from tileworkbench.ir.rewriter import Replacement, Rewriter, rewrite, rule
from tileworkbench.passes import Context, Pass


@rule(ops.get_tile_block_id)
def mirror_block_id(op: Op, rewriter: Rewriter) -> Replacement:
    """Counted the blocks from the far end of the grid"""
    type = op.result.type
    ids, sizes = (rewriter.op(spec, [type] * 3).results for spec in (op.spec, ops.get_num_tile_blocks))
    one = rewriter.constant(1, type)
    return [rewriter.emit(ops.subi, rewriter.emit(ops.subi, n, one), i) for i, n in zip(ids, sizes)]


def _mirror(function: Function, context: Context) -> Function:
    """A kernel whose blocks wait for earlier ones is left alone: reversed, it could hang a GPU."""
    return function if waits_for_blocks(function) else rewrite(function, [mirror_block_id], context.remarks)


_PASS = Pass("reverse-blocks", "Runs the blocks in the opposite order.", _mirror, after="materialize")


def reversed_blocks() -> AbstractContextManager[None]:
    return runtime.compile_options(extra_passes=(*runtime.current_scope().options.extra_passes, _PASS))
