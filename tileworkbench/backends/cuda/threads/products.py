"""Matrix products: on tensor cores where the types and sizes allow, and else by multiplying and adding."""

from collections.abc import Callable

from ....ir import Op, Value, ops, thread_ops, types
from ....ir.thread_ops import registers
from ..layouts import fragments
from ..layouts.layout import Layout, log2
from .emitter import INDEX
from .shared import Buffer
from .tiles import Tiles

INNER_LOOP = "along-the-inner-axis"


def operand_layouts(tiles: Tiles, op: Op) -> tuple[Layout, Layout]:
    """For the first step along the inner axis."""
    acc = tiles.home(op.result)
    if fragments.on_tensor_cores(op, tiles.target):
        return fragments.operands(op, fragments.ordered(op, acc))
    to_lhs, to_rhs = fragments.operand_bits(op)
    return acc.through(to_lhs), acc.through(to_rhs)


def _in_shared(tiles: Tiles, operand: Value, reader: Layout) -> Buffer:
    source, bits = tiles.underlying(operand)
    if (buffer := tiles.buffers.get(source)) is None:
        layout, x = tiles.any_registers(source)
        held = sum(set(layout.registers + layout.threads))
        buffer = tiles.shared.write(x, source.type, layout, reader.through(bits).without(()), held, keep=True)
    placement = {bit: buffer.placement[to] for bit, to in bits.items() if to in buffer.placement}
    return buffer._replace(placement=placement)


def _fragments(tiles: Tiles, operand: Value, first: Layout, steps: list[int]) -> Callable[[Layout], Value]:
    """Gives an operand's registers for each step: those it is in if they will do, else from shared memory."""
    source, bits = tiles.underlying(operand)
    if source not in tiles.buffers:
        whole = first.with_registers(*first.registers, *steps).through(bits)
        if source in tiles.free or tiles.any_registers(source).layout.holds(whole):
            return lambda layout: tiles.get(operand, layout)
    buffer = _in_shared(tiles, operand, first)
    return lambda layout: tiles.shared.read(buffer, layout)


def _kind(op: Op, side: str) -> str:
    return f"{op[f'signedness_{side}'][0]}8" if op.spec is ops.mmai else op[side].type.element.name


def _on_tensor_cores(tiles: Tiles, op: Op) -> None:
    layout = fragments.ordered(op, tiles.home(op.result))
    firsts, acc = operand_layouts(tiles, op), tiles.get(op["acc"], layout)
    steps = [bits[log2(fragments.depth(op)) :] for bits in fragments.inner_bits(op)]
    readers = [_fragments(tiles, *each) for each in zip(op.operands, firsts, steps)]
    matrix = op.result.type.shape[-2] * op.result.type.shape[-1]
    batches = 1 << sum(bit >= matrix for bit in layout.registers)
    for origins in zip(*(thread_ops.spanned(tuple(bits)) for bits in steps)):
        lhs, rhs = (tiles.to_words(read(first.at(at))) for read, first, at in zip(readers, firsts, origins))
        kinds = {f"{side}_type": _kind(op, side) for side in ("lhs", "rhs")}
        lhs, rhs = (tiles.from_words(x, types.i32) for x in (lhs, rhs))
        acc = tiles.emit(thread_ops.mma_fragments, lhs, rhs, acc, type=acc.type, batches=batches, **kinds)
    tiles.define(op.result, layout, acc)


def _by_multiplying(tiles: Tiles, op: Op) -> None:
    layout, element = tiles.home(op.result), op.result.type.element
    layouts, start = operand_layouts(tiles, op), tiles.get(op["acc"], layout)
    buffers = [_in_shared(tiles, operand, each) for operand, each in zip(op.operands, layouts)]
    for buffer in buffers:
        tiles.barrier(buffer.span.meets, "other threads write the operands to shared memory")
    k, acc = Value(INDEX, "k"), Value(start.type, op.result.name)

    def factor(side: str, buffer: Buffer, each: Layout, inner: list[int]) -> Value:
        moved = tiles.moved_bits(k, [buffer.placement.get(bit, 0) for bit in inner])
        x = tiles.shared.read(buffer, each, moved or tiles.constant(0, INDEX))
        if op.spec is ops.mmai:
            return tiles.emit(ops.exti, x, type=acc.type, signedness=op[f"signedness_{side}"])
        return (
            x if x.type.element is element else tiles.emit(ops.ftof, x, type=registers(element, layout.count))
        )

    def step() -> None:
        lhs, rhs = (factor(*each) for each in zip(("lhs", "rhs"), buffers, layouts, fragments.inner_bits(op)))
        if op.spec is ops.mmai:
            tiles.op(ops.continue_, (), [tiles.emit(ops.addi, acc, tiles.emit(ops.muli, lhs, rhs))])
        else:
            tiles.op(ops.continue_, (), [tiles.emit(ops.fma, lhs, rhs, acc)])

    bounds = [tiles.constant(number, INDEX) for number in (0, op["lhs"].type.shape[-1], 1)]
    body, outer, tiles.rule = tiles.region(step, [k, acc]), tiles.rule, INNER_LOOP
    tiles.define(op.result, layout, tiles.op(ops.for_, [acc.type], *bounds, [start], regions=[body]).result)
    tiles.rule = outer


def product(tiles: Tiles, op: Op) -> None:
    floor = tiles.shared.floor
    if fragments.on_tensor_cores(op, tiles.target):
        tiles.context.choice(op, "This product runs on tensor cores")
        _on_tensor_cores(tiles, op)
    else:
        tiles.context.declined(
            op, "No tensor cores: they take float16, bfloat16, tfloat32 or 8-bit tiles of 16x8 or more"
        )
        _by_multiplying(tiles, op)
    tiles.shared.floor = floor
