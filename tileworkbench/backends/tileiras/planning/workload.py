"""What a kernel asks of the GPU, read from its IR. Sizes are in elements unless their name says bytes."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ....analysis.divisibility import Divisibility
from ....analysis.polling import waits_for_blocks
from ....ir import Block, Function, Op, Trait, Value, ops, types

_LOADS = (ops.load_view_tko, ops.load_ptr_tko)
_TMA_ALIGNMENT = 16


class Site(NamedTuple):
    """An op, with the loops around it from the outermost in."""

    op: Op
    loops: tuple[Op, ...]


def _sites(block: Block, loops: tuple[Op, ...]) -> Iterator[Site]:
    for op in block.ops:
        yield Site(op, loops)
        for region in op.regions:
            yield from _sites(region, (*loops, op) if op.spec.has(Trait.LOOP) else loops)


def array_of(access: Op, function: Function) -> Op | None:
    """The `make_tensor_view` behind a load or store through a view, if it can be traced."""
    tiling = function.definitions.get(access.get("view"))
    array = function.definitions.get(tiling.operands[0]) if tiling and not tiling.regions else None
    return array if array and array.spec is ops.make_tensor_view else None


def _most_in_one_loop(amounts: Sequence[tuple[Site, int]]) -> int:
    totals: dict[tuple[Op, ...], int] = {}
    for site, amount in amounts:
        totals[site.loops] = totals.get(site.loops, 0) + amount
    return max(totals.values(), default=0)


def _bytes(op: Op) -> int:
    return int(op.result.type.size * op.result.type.element.bits // 8)


class Workload:
    def __init__(self, function: Function) -> None:
        self._function = function
        sites = list(_sites(function.body, ()))
        self.loads = [s for s in sites if s.op.spec in _LOADS and s.op.result.type.size > 1]
        """The loads of more than one element."""
        self.streamed = [site for site in self.loads if site.loops]
        self.products = [site for site in sites if site.op.spec.has(Trait.PRODUCT)]
        self.combinations = [op for op, _ in sites if op.spec.has(Trait.COMBINES)]

    @cached_property
    def largest_tile(self) -> int:
        tiles = (value.type for op in self._function.ops for value in op.results)
        return max((tile.size for tile in tiles if type(tile) is types.TileType), default=1)

    @property
    def narrow_elements(self) -> int:
        """How many elements of under 32 bits the kernel loads through views, counting each load once."""
        tiles = (op.result.type for op, _ in self.loads if op.spec is ops.load_view_tko)
        return sum(tile.size for tile in tiles if tile.element.bits < 32)

    @property
    def step_bytes(self) -> int:
        """The most that one iteration of a loop loads."""
        return _most_in_one_loop([(site, _bytes(site.op)) for site in self.streamed])

    @property
    def combines_rows(self) -> bool:
        """Whether it reduces or scans down the columns of a tile, rather than along its last axis."""
        shapes = ((op.operands[0].type.shape, op["dim"]) for op in self.combinations)
        return any(shape[axis] > 1 and math.prod(shape[axis + 1 :]) > 1 for shape, axis in shapes)

    @property
    def takes_locks(self) -> bool:
        """Whether a `while` loop polls memory atomically."""
        return waits_for_blocks(self._function)

    @property
    def persistent(self) -> bool:
        """Whether a loop steps by the number of blocks, which is then close to the number of processors."""
        return any(op.spec is ops.for_ and self._is_grid_size(op["step"]) for op in self._function.ops)

    def _is_grid_size(self, value: Value) -> bool:
        op = self._function.definitions.get(value)
        if op is not None and op.spec in (ops.assume, ops.exti, ops.muli):
            return self._is_grid_size(op.operands[0])
        return op is not None and op.spec is ops.get_num_tile_blocks

    @cached_property
    def _divisors(self) -> Divisibility:
        return Divisibility(self._function)

    def suits_tma(self, load: Op) -> bool:
        """Whether the load reads a view whose base and rows are aligned as TMA needs."""
        array = array_of(load, self._function)
        if array is None:
            return False
        view, dynamic = array.result.type, iter(array["strides"])
        divisors = [self._divisors[next(dynamic)] if stride is None else stride for stride in view.strides]
        outer = (divisor for divisor, stride in zip(divisors, view.strides) if stride != 1)
        return (
            1 in view.strides
            and self._divisors[array["base"]] >= _TMA_ALIGNMENT
            and all(divisor * view.element.bits % (8 * _TMA_ALIGNMENT) == 0 for divisor in outer)
        )

    @property
    def product_rows(self) -> int:
        """The height of the largest product."""
        return int(max((op.result.type for op, _ in self.products), key=lambda tile: tile.size).shape[-2])

    @property
    def operand_types(self) -> set[types.Scalar]:
        return {op["lhs"].type.element for op, _ in self.products}

    @property
    def accumulators(self) -> int:
        """The most 32-bit registers that the products of one loop hold, over all threads."""
        results = {op.result for op, _ in self.products}
        sums = [site for site in self.products if site.op["acc"] not in results]
        return _most_in_one_loop([(site, _bytes(site.op) // 4 * _copies(site.op)) for site in sums])

    @property
    def operands_are_loaded(self) -> bool:
        """Whether every product takes its operands as they were loaded, with no arithmetic between."""
        return all(self._is_loaded(op[side]) for op, _ in self.products for side in ("lhs", "rhs"))

    def _is_loaded(self, value: Value) -> bool:
        op = self._function.definitions.get(value)
        if op is not None and op.spec in (ops.reshape, ops.permute, ops.ftof):
            return self._is_loaded(op.operands[0])
        return op is not None and op.spec in _LOADS


def _copies(product: Op) -> int:
    """Tensor cores add 8-bit floats in reduced precision, so an exact sum needs a second accumulator."""
    operand = product["lhs"].type.element
    return 2 if operand.is_float and operand.bits <= 8 and not product.get("fast_acc") else 1
