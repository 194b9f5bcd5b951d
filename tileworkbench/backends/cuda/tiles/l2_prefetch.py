"""Asks the L2 cache for data that a later block, or a loop's next iteration, will load.

Threads that compute, or wait for each other in a reduction, have no load in flight. A prefetch keeps the
memory busy meanwhile, and holds no register. Where a kernel has several inputs, their loads already do that.
"""

from collections.abc import Sequence
from itertools import takewhile

from ....ir import Block, Builder, Function, Op, Trait, Value, ops, thread_ops
from ....ir.edit import clone, with_body, with_regions
from ....ir.rewriter import Replacement, Rewriter, rewrite, rule
from ....passes import Context, Pass
from ....passes.base import count
from ....passes.cleanup import clean_up
from ....passes.hoist import may_stop
from ..layouts.coalescing import between_lines, element_bytes, is_access, is_narrow
from ..layouts.relations import computed_anywhere, transposes
from ..layouts.steps import Steps
from ..layouts.work import HEAVY, instructions_per_element
from ..target import number_of
from .ahead import early_loads, feeding, has_loops, independent_loads, undefined_elsewhere
from .block_order import GridAxes
from .shapes import both, stretched

_FIRST_TARGET = 90
"""Some older GPUs have so small an L2 cache that it would drop the data before its use."""
_BYTES_AHEAD = 4 << 20
"""More than the memory delivers in the time of a load. At 10 MiB, some kernels were slower."""
_LEAST_IN_A_LINE = 8
_RULE = "prefetch"


def _can_be_prefetched(load: Op, steps: Steps) -> bool:
    """Whether any thread can work out the addresses, and a line of memory holds several of the elements."""
    pointers = load["pointers"]
    in_lines = pointers.type.size >> len(between_lines(pointers, steps)) >= _LEAST_IN_A_LINE
    return in_lines and computed_anywhere(steps.function).issuperset(filter(None, (pointers, load["mask"])))


def _prefetch(
    builder: Builder, code: Sequence[Op], loads: Sequence[Op], later: dict[Value, Value], exists: Value
) -> None:
    """Prefetches what `loads` would read if some values of `code` were the `later` ones."""
    needed = tuple(op for op in feeding(code, loads) if later.keys().isdisjoint(op.results))
    builder.ops += clone(Block((), needed), _RULE, later).ops
    for load in loads:
        pointers, mask = (later.get(x, x) for x in (load["pointers"], load["mask"]))
        mask = both(builder, mask, stretched(builder, exists, pointers.type.shape))
        builder.op(thread_ops.prefetch, (), pointers, mask)


def _with_after(block: Block, load: Op, added: Sequence[Op]) -> Block:
    at = block.ops.index(load) + 1
    return Block(block.args, (*block.ops[:at], *added, *block.ops[at:]))


def _for_next_iterations(function: Function, steps: Steps, context: Context) -> Function:
    @rule(ops.for_)
    def prefetch_next_iteration(op: Op, rewriter: Rewriter) -> Replacement:
        """The L2 cache fetches the next iteration's data while this one's is combined"""
        body, (_, upper, step) = op.regions[0], op.operands[:3]
        if has_loops(op) or not any(inner.spec.has(Trait.COMBINES) for inner in body.walk()):
            return None
        # Wide loads need so few registers that unrolling keeps enough of them in flight.
        loads = [x for x in early_loads(op, steps.ranges) if is_narrow(x, steps)]
        if not (loads := [x for x in loads if _can_be_prefetched(x, steps)]):
            return None
        counter, inner = body.args[0], Builder(loads[0].loc, _RULE, (loads[0],))
        exists = inner.compare("less_than", step, inner.emit(ops.subi, upper, counter), signedness="unsigned")
        _prefetch(inner, body.ops, loads, {counter: inner.emit(ops.addi, counter, step)}, exists)
        return with_regions(op, [_with_after(body, loads[-1], inner.ops)])

    return rewrite(function, [prefetch_next_iteration], context.remarks)


def _leaves_memory_idle(load: Op, steps: Steps) -> bool:
    """Whether the kernel's one large load is too little to keep the memory busy."""
    function, size = steps.function, load.result.type.size
    if any(map(transposes, function.ops)):
        return False
    computes = instructions_per_element(function, size) >= HEAVY
    combines = any(op.spec.has(Trait.COMBINES) for op in function.ops)
    stores = any(op.spec is ops.store_ptr_tko and op["value"].type.size * 2 >= size for op in function.ops)
    return is_narrow(load, steps) or (stores and (computes or combines))


def _later_block(builder: Builder, ids: Sequence[Value], distance: int) -> tuple[list[Value], Value]:
    """The first indices of the block that starts `distance` after this one, and whether there is one."""
    grid = builder.op(ops.get_num_tile_blocks, [ids[0].type] * 3).results
    carry, moved = builder.constant(distance, ids[0].type), []
    for index, blocks in zip(ids[:-1], grid):
        total = builder.emit(ops.addi, index, carry)
        carry = builder.emit(ops.divi, total, blocks, signedness="unsigned")
        moved.append(builder.emit(ops.subi, total, builder.emit(ops.muli, carry, blocks)))
    last = builder.emit(ops.addi, ids[-1], carry)
    return [*moved, last], builder.compare("less_than", last, grid[len(moved)], signedness="unsigned")


def _for_later_blocks(function: Function, steps: Steps, context: Context) -> Function:
    axes = GridAxes(function)
    largest = max((op["pointers"].type.size for op in function.ops if is_access(op)), default=0)
    large = [op for op in function.ops if op.spec is ops.load_ptr_tko and op.result.type.size * 2 >= largest]
    inputs = [op for op in large if axes[op["pointers"]] or not _can_be_prefetched(op, steps)]
    code = list(takewhile(lambda op: not op.regions and not may_stop(op), function.body.ops))
    ids = [op.results for op in code if op.spec is ops.get_tile_block_id]
    if len(inputs) != 1 or len(ids) != 1:
        return function
    (load,), early = inputs, independent_loads(code, undefined_elsewhere(code, ids[0], steps.ranges))
    if load not in early or not _can_be_prefetched(load, steps) or not _leaves_memory_idle(load, steps):
        return function
    distance = max(_BYTES_AHEAD // (load.result.type.size * element_bytes(load)), 1)
    builder, used = Builder(load.loc, _RULE, (load,)), ids[0][: max(axes[load["pointers"]]) + 1]
    moved, exists = _later_block(builder, used, distance)
    _prefetch(builder, code, [load], dict(zip(used, moved)), exists)
    context.applied(builder.ops[-1], f"The L2 cache fetches this tile {count(distance, 'block')} ahead")
    return with_body(function, _with_after(function.body, load, builder.ops))


def prefetch(function: Function, context: Context) -> Function:
    if number_of(context.arch) < _FIRST_TARGET or any(op.spec.has(Trait.PRODUCT) for op in function.ops):
        return function
    loops = any(op.spec.has(Trait.LOOP) for op in function.ops)
    changed = (_for_next_iterations if loops else _for_later_blocks)(function, Steps(function), context)
    return function if changed is function else clean_up(changed, Context())


PASS = Pass("prefetch", "Asks the L2 cache for what a later block or iteration will load.", prefetch)
