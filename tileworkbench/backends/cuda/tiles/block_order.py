"""Lets blocks that start together work on neighbouring memory.

A GPU starts blocks along the grid's first axis. If it is the second that runs along the rows of the arrays,
each block touches a short piece of a row whose neighbours come much later, which DRAM serves slowly.
"""

from ....analysis.flow import Analysis
from ....ir import Function, Op, Trait, Value, ops, types
from ....ir.edit import fresh
from ....ir.rewriter import Replacement, Rewriter, rewrite, rule
from ....passes import Context, Pass

Axes = frozenset[int]


class GridAxes(Analysis[Axes]):
    """The axes of the grid along which a value may change."""

    transfer = {
        spec: lambda op, *operands: frozenset().union(*operands)
        for spec in ops.BY_NAME.values()
        if spec.pure and spec is not ops.get_tile_block_id
    }

    def __init__(self, function: Function) -> None:
        ids = [op.results for op in function.ops if op.spec is ops.get_tile_block_id]
        self._ids = {value: frozenset([axis]) for results in ids for axis, value in enumerate(results)}
        super().__init__(function)

    def unknown(self, value: Value) -> Axes:
        return self._ids.get(value, frozenset())

    def meet(self, a: Axes, b: Axes) -> Axes:
        return a | b


def _rows_run_along_second(access: Op, axes: GridAxes) -> bool:
    view = access["view"].type
    strides = [view.tensor.strides[k] for k in view.dim_map]
    along, across = (
        frozenset().union(
            *(axes[index] for index, stride in zip(access["index"], strides) if (stride == 1) == unit)
        )
        for unit in (True, False)
    )
    return along == {1} and 0 in across


@rule(ops.get_tile_block_id)
def second_axis_first(op: Op, rewriter: Rewriter) -> Replacement:
    """Blocks take their places along the grid's second axis first, as that runs along the rows in memory"""
    x, y, z = rewriter.op(ops.get_tile_block_id, [value.type for value in op.results]).results
    width, height, _ = rewriter.op(ops.get_num_tile_blocks, [x.type] * 3).results
    number = rewriter.emit(ops.addi, rewriter.emit(ops.muli, y, width), x)
    row = rewriter.emit(ops.divi, number, height, signedness="unsigned")
    column = rewriter.emit(ops.subi, number, rewriter.emit(ops.muli, row, height))
    fits = rewriter.compare("equal", rewriter.emit(ops.mulhii, width, height), rewriter.constant(0, x.type))
    named = fresh(op.results)
    return [
        *(rewriter.emit(ops.select, fits, *pair, type=to) for *pair, to in zip((row, column), (x, y), named)),
        z,
    ]


def order_blocks(function: Function, context: Context) -> Function:
    accesses = [
        op for op in function.ops if op.get("view") and isinstance(op["view"].type, types.PartitionView)
    ]
    # Blocks that loop may count on their order, and an assertion names its CUDA block.
    if not accesses or any(op.spec.has(Trait.LOOP | Trait.EFFECT | Trait.PRODUCT) for op in function.ops):
        return function
    sizes = {op: (op.get("value") or op.result).type.size for op in accesses}
    largest, axes = [op for op in accesses if sizes[op] == max(sizes.values())], GridAxes(function)
    if not all(_rows_run_along_second(op, axes) for op in largest):
        return function
    return rewrite(function, [second_axis_first], context.remarks)


PASS = Pass("block-order", "Lets blocks that start together work on neighbouring memory.", order_blocks)
