"""The layouts in which tensor cores take their operands and keep their accumulator.

One instruction multiplies 16 rows by 8 columns, over 32 bytes of the inner axis.
"""

from ....ir import Op, types
from .layout import LANE_BITS, Layout, axis_bits, log2

_FIRST_TARGET = {types.f16: 75, types.i8: 75, types.bf16: 80, types.tf32: 80}
_INNER_BITS = 256


def depth(product: Op) -> int:
    """How many elements of the inner axis one instruction takes."""
    return _INNER_BITS // product["lhs"].type.element.bits


def on_tensor_cores(product: Op, target: int) -> bool:
    *_, rows, inner = product["lhs"].type.shape
    supported = target >= _FIRST_TARGET.get(product["lhs"].type.element, target + 1)
    return supported and rows >= 16 and product["rhs"].type.shape[-1] >= 8 and inner >= depth(product)


def _axes(shape: tuple[int, ...]) -> list[list[int]]:
    """The bits of the batch, the rows and the columns."""
    return axis_bits((1, *shape)[-3:])


def accumulator(product: Op, threads: int, whole_rows: bool) -> Layout:
    """Gives each warp a part that is as square as can be, or with `whole_rows`, as wide."""
    batch, rows, columns = _axes(product.result.type.shape)
    warps = []
    for _ in range(log2(threads) - LANE_BITS):
        by_rows = len(rows) > 4 and (whole_rows or len(rows) >= len(columns) or len(columns) == 3)
        warps.append(batch.pop() if batch else rows.pop() if by_rows else columns.pop() if columns[3:] else 0)
    registers = (columns[0], rows[3], *columns[3:], *rows[4:], *batch)
    return Layout(registers, (*columns[1:3], *rows[:3], *warps))


def suits(product: Op, layout: Layout) -> bool:
    """Whether tensor cores can keep the accumulator in this layout."""
    _, rows, columns = _axes(product.result.type.shape)
    return layout.lanes == (*columns[1:3], *rows[:3]) and {columns[0], rows[3]} <= set(layout.registers)


def ordered(product: Op, layout: Layout) -> Layout:
    """A suitable layout with its registers in the order of `mma_fragments`."""
    batch, rows, columns = _axes(product.result.type.shape)
    rest = [bit for bit in (*columns[3:], *rows[4:], *batch) if bit in layout.registers]
    return layout.leading([columns[0], rows[3], *rest])


def operand_bits(product: Op) -> tuple[dict[int, int], dict[int, int]]:
    """From the accumulator's bits to those of lhs, and to those of rhs."""
    (batch, rows, columns), lhs, rhs = (_axes(product[name].type.shape) for name in ("acc", "lhs", "rhs"))
    return dict(zip(batch + rows, lhs[0] + lhs[1])), dict(zip(batch + columns, rhs[0] + rhs[2]))


def inner_bits(product: Op) -> tuple[list[int], list[int]]:
    """The bits of the inner axis in lhs and in rhs."""
    return _axes(product["lhs"].type.shape)[2], _axes(product["rhs"].type.shape)[1]


def operands(product: Op, acc: Layout) -> tuple[Layout, Layout]:
    """The layouts of lhs and rhs for the first step along the inner axis. `acc` is `ordered`."""
    to_lhs, to_rhs = operand_bits(product)
    lhs_inner, rhs_inner = inner_bits(product)
    word = log2(32 // product["lhs"].type.element.bits)
    lhs, rhs = acc.through(to_lhs).without(()), acc.through(to_rhs).without(())
    lower_rows, *lhs_rest = lhs.registers
    return (
        Layout(
            (*lhs_inner[:word], lower_rows, lhs_inner[word + 2], *lhs_rest),
            (*lhs_inner[word : word + 2], *lhs.lanes[2:], *lhs.warps),
        ),
        Layout(
            (*rhs_inner[:word], rhs_inner[word + 2], *rhs.registers[1:]),
            (*rhs_inner[word : word + 2], rhs.registers[0], *rhs.lanes[:2], *rhs.warps),
        ),
    )
