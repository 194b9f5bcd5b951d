"""What a launch does, from its IR and scalar arguments alone: accesses, FLOPs and reductions.

Only scalars are evaluated, for all blocks at once, so the cost hardly depends on the size of the arrays.
"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tileworkbench.ir import Block, Function, Op, Trait, Value, ops, semantics, types
from tileworkbench.ir.numerics import Array, held_dtype, representable

BUDGET = 40_000
"""About how many ops a walk may visit. A loop that would pass it is visited once and scaled up."""
MOST_BLOCKS = 1 << 22
MMA_DEPTH = 16
"""How many products a tensor core sums between two roundings of its accumulator."""

_SUMS = (ops.addf, ops.subf, ops.mulf, ops.fma)
_NOT_ARITHMETIC = (ops.select, ops.bitcast, ops.ftof, ops.itof)


@dataclass(frozen=True)
class Unknown:
    """A value that is not followed. `base` is an address in the array that a pointer points into."""

    from_data: bool = False
    base: int | None = None


@dataclass(frozen=True)
class Layout:
    """An array as the kernel sees it. Strides count elements."""

    base: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Access:
    """One visit to a memory op. `times` says how often each block runs it.

    Where the whole tile's place is known, `tile` is its extent along each axis of `layout`, and `index`
    each block's tile index along those axes. Otherwise `index` is None.
    """

    op: Op
    base: int | None
    element: types.Scalar
    size: int
    times: Array
    from_data: bool
    layout: Layout | None = None
    tile: tuple[int, ...] | None = None
    index: tuple[Array, ...] | None = None

    @property
    def reads(self) -> bool:
        return self.op.spec.has(Trait.READS)

    @property
    def writes(self) -> bool:
        return self.op.spec.has(Trait.WRITES)

    @property
    def elements(self) -> float:
        return float(self.times.sum()) * self.size


@dataclass(frozen=True)
class Reduction:
    """A sum of `length` terms in `element`, rounded `steps` times in a row."""

    element: types.Scalar
    length: int
    steps: float


@dataclass
class Outline:
    """`exact` is false where a trip count or a branch depends on data, so that the counts are guesses."""

    accesses: list[Access] = field(default_factory=list)
    reductions: set[Reduction] = field(default_factory=set)
    vector_flops: float = 0
    matrix_flops: dict[types.Scalar, float] = field(default_factory=dict)
    exact: bool = True
    runs: dict[Op, float] = field(default_factory=dict)
    """How often each op without control flow runs, over all blocks."""


def is_arithmetic(op: Op) -> bool:
    """Whether an op computes new floats from floats, element by element."""
    return (
        op.spec.has(Trait.ELEMENTWISE) and op.spec not in _NOT_ARITHMETIC and op.result.type.element.is_float
    )


def outline(
    function: Function, grid: Sequence[int], values: Sequence[Any], *, loop_ends: bool = False
) -> Outline:
    """The outline of a launch of a lowered `function` with these flat parameters.

    With `loop_ends` it is that of only the first and the last trip of each counted loop, however long.
    """
    walk = _Walk(function, (*grid, 1, 1, 1)[:3], loop_ends)
    for parameter, value in zip(function.params, values):
        element = parameter.type.element
        number = value if isinstance(element, types.Pointer) else representable(value, element)
        walk.values[parameter] = np.array([number], held_dtype(element))
    with np.errstate(all="ignore"):
        walk.block(function.body, walk.everywhere)
    return walk.found


def _uniform(value: Any) -> int | None:
    """The integer that all blocks agree on, if there is one."""
    return int(value[0]) if isinstance(value, np.ndarray) and (value == value[0]).all() else None


def _base(value: Any) -> int | None:
    return int(value.flat[0]) if isinstance(value, np.ndarray) else value.base


def _from_data(values: Sequence[Any]) -> bool:
    return any(isinstance(value, Unknown) and value.from_data for value in values)


def _is_float(value: Value) -> bool:
    return isinstance(value.type, types.TileType) and value.type.element.is_float


class _Walk:
    def __init__(self, function: Function, grid: Sequence[int], loop_ends: bool) -> None:
        self.found = Outline()
        self.values: dict[Value, Any] = {}
        self.grid, self.loop_ends = grid, loop_ends
        self.budget = BUDGET
        self.doubts: list[Unknown] = []
        """The conditions and bounds, not followed, that decide whether the present op runs."""
        self.trips = 1
        """How often the enclosing loops pass a float on to their next iteration."""
        self.summed: dict[Value, int] = {}
        blocks = math.prod(grid)
        self.ids: Sequence[Any]
        if 0 < blocks <= MOST_BLOCKS:
            self.everywhere = np.ones(blocks)
            self.ids = [
                axis.astype(np.int32) for axis in np.unravel_index(np.arange(blocks), grid, order="F")
            ]
        else:
            self.everywhere, self.ids = np.array([float(blocks)]), [Unknown()] * 3

    def block(self, block: Block, times: Array) -> Array:
        """Visits a block. Returns how often each block of the grid comes out at its end."""
        self.budget -= len(block.ops)
        for op in block.ops:
            operands = [self.values.get(value, Unknown()) for value in op.operands]
            if op.spec is ops.if_:
                times = self.branch(op, operands[0], times)
            elif op.spec.has(Trait.LOOP):
                self.loop(op, operands, times)
            elif op.spec.has(Trait.TERMINATOR):
                return times if op.spec is ops.yield_ else times * 0
            else:
                self.count(op, times)
                if op.spec.has(Trait.READS | Trait.WRITES):
                    self.access(op, times)
                self.values.update(zip(op.results, self.results(op, operands)))
        return times

    def results(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        spec = op.spec
        if spec is ops.get_tile_block_id:
            return self.ids
        if spec is ops.get_num_tile_blocks:
            return [np.array([size], np.int32) for size in self.grid]
        if spec is ops.make_tensor_view:
            return [self.tensor_view(op, operands)]
        if op.results and isinstance(op.result.type, types.TiledView) or spec is ops.assume:
            return operands
        if operands and isinstance(operands[0], Layout) and spec.pure:
            sizes, view = operands[0].shape, op.operands[0].type
            if spec is ops.get_index_space_shape and not isinstance(view, types.GatherScatterView):
                steps = getattr(view, "steps", view.tile_shape)
                sizes = tuple(-(-sizes[axis] // step) for axis, step in zip(view.dim_map, steps))
            return [np.array([n], held_dtype(result.type.element)) for n, result in zip(sizes, op.results)]
        if spec.numpy and op.result.type.size == 1 and all(isinstance(x, np.ndarray) for x in operands):
            return [semantics.evaluate(op, *operands)]
        return self.unknown(op.results, op.operands, spec.has(Trait.READS) or _from_data(operands))

    def unknown(self, results: Sequence[Value], sources: Sequence[Value], from_data: bool) -> list[Unknown]:
        """Results that are not followed. A pointer stays in the array that its sources point into."""
        bases = {
            _base(self.values.get(source, Unknown()))
            for source in sources
            if isinstance(getattr(source.type, "element", None), types.Pointer)
        }
        return [Unknown(from_data, bases.pop() if len(bases) == 1 else None)] * len(results)

    def tensor_view(self, op: Op, operands: list[Any]) -> Layout | Unknown:
        base, *dynamic = numbers = [_uniform(operand) for operand in operands]
        if base is None or None in numbers:
            return Unknown(_from_data(operands), _base(operands[0]))
        given, view = iter(dynamic), op.result.type
        sizes: Any = tuple(next(given) if size is None else size for size in view.shape + view.strides)
        return Layout(base, sizes[: len(view.shape)], sizes[len(view.shape) :])

    def access(self, op: Op, times: Array) -> None:
        target = op.get("view") or op["pointers"]
        place = self.values.get(target, Unknown())
        index = [self.values.get(value, Unknown()) for value in op.get("index", ())]
        from_data = _from_data([place, *index, self.values.get(op.get("mask")), *self.doubts])
        view = target.type
        if "pointers" in op.spec.position:
            element, size = view.element.pointee, view.size
        else:
            element, size = view.tensor.element, math.prod(view.tile_shape)
        access = Access(op, _base(place), element, size, times, from_data)
        if isinstance(place, Layout) and isinstance(view, types.PartitionView):
            order = np.argsort(view.dim_map)
            access = dataclasses.replace(access, layout=place, tile=tuple(view.tile_shape[i] for i in order))
            if not self.doubts and all(isinstance(i, np.ndarray) for i in index):
                access = dataclasses.replace(access, index=tuple(index[i].reshape(-1) for i in order))
        self.found.accesses.append(access)

    def count(self, op: Op, times: Array) -> None:
        found = self.found
        found.runs[op] = found.runs.get(op, 0) + float(times.sum())
        if op.spec.has(Trait.PRODUCT):
            lhs, result = op["lhs"].type, op.result.type
            flops = 2 * result.size * lhs.shape[-1] * float(times.sum())
            found.matrix_flops[lhs.element] = found.matrix_flops.get(lhs.element, 0) + flops
            if result.element.is_float:
                length = lhs.shape[-1] * self.trips
                found.reductions.add(Reduction(result.element, length, length / MMA_DEPTH))
        elif op.spec.has(Trait.COMBINES):
            source = op.operands[0]
            inner = [each for each in op.regions[0].walk() if is_arithmetic(each)]
            found.vector_flops += source.type.size * len(inner) * float(times.sum())
            extent, trips = source.type.shape[op["dim"]], self.trips * self.summed.get(source, 1)
            steps = trips + (extent if op.spec is ops.scan else math.log2(extent))
            for each in inner:
                if each.spec in _SUMS:
                    found.reductions.add(Reduction(each.result.type.element, extent * trips, steps))
        elif is_arithmetic(op):
            found.vector_flops += op.result.type.size * (2 if op.spec is ops.fma else 1) * float(times.sum())

    def branch(self, op: Op, condition: Any, times: Array) -> Array:
        known = isinstance(condition, np.ndarray)
        if known:
            shares = [times * condition.reshape(-1), times * ~condition.reshape(-1)]
        else:
            shares, self.found.exact = [times, times], False
            self.doubts.append(condition)
        left = [
            self.block(b, share) if b.ops and share.any() else share for b, share in zip(op.regions, shares)
        ]
        if not known and all(end is times for end in left):
            self.doubts.remove(condition)  # otherwise a branch may have left, and what follows is in doubt
        exits = [b.terminator for b, end in zip(op.regions, left) if b.ops and end.any()]
        for i, result in enumerate(op.results):
            sources = [exit.operands[i] for exit in exits]
            choices = [self.values.get(source, Unknown()) for source in sources]
            if len(choices) == 1:
                self.values[result] = choices[0]
            elif known and choices and all(isinstance(choice, np.ndarray) for choice in choices):
                self.values[result] = np.where(condition.reshape(-1, *[1] * len(result.type.shape)), *choices)
            else:
                self.values[result] = self.unknown([result], sources, _from_data([condition, *choices]))[0]
        if all(end is share for end, share in zip(left, shares)):
            return times
        return left[0] + left[1] if known else np.maximum(*left)

    def loop(self, op: Op, operands: list[Any], times: Array) -> None:
        body, initial = op.regions[0], op["values"]
        for start, *names in zip(initial, body.args[len(body.args) - len(initial) :]):
            self.values[names[0]] = self.unknown(names, [start], True)[0]
        doubts, outer = list(self.doubts), self.trips
        counted = op.spec is ops.for_ and all(isinstance(bound, np.ndarray) for bound in operands[:3])
        if counted:
            lower, upper, step = (bound.reshape(-1).astype(np.int64) for bound in operands[:3])
            trips = np.maximum(-((lower - upper) // np.maximum(step, 1)), 0) * (times > 0)
            most = int(trips.max())
        else:  # no data is at hand, so allow for a walk along the longest axis in sight
            sizes = [n for value in self.values.values() if isinstance(value, Layout) for n in value.shape]
            trips, most, self.found.exact = np.array([1]), max(sizes, default=1024) // MMA_DEPTH + 1, False
            self.doubts.append(Unknown(op.spec is not ops.for_ or _from_data(operands[:3])))
        carried = [value for value in initial if _is_float(value)]
        earlier = max((self.summed.get(value, 0) for value in carried), default=0)  # a loop split in two
        if carried and most:
            self.trips *= most + earlier
            self.found.reductions.update(Reduction(v.type.element, self.trips, self.trips) for v in carried)
        inner = list(body.walk())
        varies = any(each.spec.has(Trait.WRITES | Trait.LOOP) or each.spec is ops.if_ for each in inner)
        affordable = most * len(inner) * (1 + len(times) / 4096) <= self.budget
        if counted and (self.loop_ends or varies and affordable):
            for trip in (0, np.maximum(trips - 1, 1))[:most] if self.loop_ends else range(most):
                self.values[body.args[0]] = (lower + trip * step).astype(operands[0].dtype)
                self.block(body, times * (trip < trips))
        elif most:
            if op.spec is ops.for_:
                self.values[body.args[0]] = Unknown()
            self.block(body, times * trips)
        self.doubts, self.trips = doubts, outer
        self.summed.update(dict.fromkeys(op.results, max(most + earlier, 1)))
        self.values.update(zip(op.results, self.unknown(op.results, initial, True)))
