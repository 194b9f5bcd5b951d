"""`cat` and `extract` on registers."""

from ....ir import Op, Value, ops
from ..layouts.layout import axis_bits, bit_map, log2
from .tiles import Tiles

_MOST_SELECTED_BITS = 4


def cat(tiles: Tiles, op: Op) -> None:
    layout = tiles.home(op.result)
    second = axis_bits(op.result.type.shape)[op["dim"]][-1]
    half, to_operand = layout.without([second]), bit_map(op.result.type.shape, op["lhs"].type.shape)
    lhs, rhs = (tiles.get(x, half.through(to_operand)) for x in op.operands)
    if second in layout.registers:
        tiles.define(op.result, half.with_registers(*half.registers, second), tiles.concat(lhs, rhs))
    else:
        thread_bit = 1 << layout.threads.index(second)
        tiles.define(op.result, layout, tiles.choose(tiles.has_bits(tiles.thread, thread_bit, 0), lhs, rhs))


def extract(tiles: Tiles, op: Op) -> None:
    source, layout = op["source"], tiles.home(op.result)
    wanted = layout.through(bit_map(op.result.type.shape, source.type.shape))
    chosen: list[tuple[Value, list[int]]] = []
    for index, bits, size in zip(op["indices"], axis_bits(source.type.shape), op.result.type.shape):
        number, bits = tiles.steps[index].first, bits[log2(size) :]
        if number.exact:
            wanted = wanted.at(sum(bit for k, bit in enumerate(bits) if number.value >> k & 1))
        elif bits:
            chosen.append((tiles.scalar(index), bits))
    all_bits = [bit for _, bits in chosen for bit in bits]
    if len(all_bits) <= _MOST_SELECTED_BITS:
        held = wanted.with_registers(*wanted.registers, *all_bits)
        x = tiles.get(source, held)
        for index, bits in chosen:
            for k, bit in enumerate(bits):
                low = held.without([bit])
                halves = [tiles.rearranged(x, held, half) for half in (low, low.at(bit))]
                x, held = tiles.choose(tiles.has_bits(index, 1 << k, 0), *halves), low
    else:
        whole = tiles.function.layouts.get(source) or layout.through({}).completed(source.type.size)
        spanned = sum({*wanted.registers, *wanted.threads, *all_bits})
        buffer = tiles.shared.write(tiles.get(source, whole), source.type, whole, wanted, spanned)
        moved = tiles.constant(0, op["indices"][0].type)
        for index, bits in chosen:
            within = tiles.with_number(ops.andi, index, (1 << len(bits)) - 1)
            moved = tiles.emit(ops.xori, moved, tiles.moved_bits(within, [buffer.placement[b] for b in bits]))
        x = tiles.shared.read(buffer, wanted, moved)
    tiles.define(op.result, layout, x)
