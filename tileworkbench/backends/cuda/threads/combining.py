"""`reduce` and `scan`: within registers, across lanes by shuffles, and across warps through shared memory."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from ....ir import Op, Trait, Value, ops, thread_ops
from ....ir.errors import TileUnsupportedFeatureError
from ....ir.thread_ops import registers
from ..layouts.commuting import commutes, only_op
from ..layouts.exchanges import after_dealing, dealt
from ..layouts.layout import LANE_BITS, Layout, inverse
from ..layouts.relations import combined_bits, is_computed, reduced_bits
from .tiles import Tiles

Registers = list[Value]


class _Combiner:
    def __init__(self, tiles: Tiles, op: Op) -> None:
        self.tiles, self.op = tiles, op
        self.axis = combined_bits(op)
        self.commutes = commutes(op)
        gives_floats = any(x.type.element.is_float and tiles.function.users.get(x) for x in op.results)
        self.symmetric = self.commutes and (bool(only_op(op.regions[0])) or not gives_floats)
        """Whether either order gives the same bits. A body that compares cannot tell 0 from -0."""
        self.flip = bool(op.get("reverse"))
        """Whether the element with a bit set comes first."""

    def combine(self, earlier: Sequence[Value], later: Sequence[Value], true: Sequence[Op] = ()) -> Registers:
        """The body, on all registers at once. Its comparisons that are known to be `true` are left out."""
        tiles, body, count = self.tiles, self.op.regions[0], earlier[0].type.size
        values = dict(zip(body.args, itertools.chain(*zip(earlier, later))))

        def get(value: Value) -> Value:
            return values[value] if value in values else tiles.splat(tiles.scalar(value), count)

        for op in body.ops[:-1]:
            with tiles.standing_for(op):
                if op in true:
                    values[op.result] = tiles.constant(True, registers(op.result.type.element, count))
                elif op.spec.has(Trait.ELEMENTWISE) or op.spec is ops.constant:
                    type = registers(op.result.type.element, count)
                    values[op.result] = tiles.emit(op.spec, *map(get, op.operands), type=type, **op.attrs)
                elif is_computed(op) and op.operands and op.result.type.size == 1:
                    values[op.result] = get(op["source"])
                elif op.spec.pure and not op.operands and op.result.type.size == 1:
                    made = tiles.op(op.spec, [x.type for x in op.results], **op.attrs).results
                    values.update(zip(op.results, (tiles.splat(x, count) for x in made)))
                else:
                    raise TileUnsupportedFeatureError(
                        f"A {self.op.spec.name} cannot combine with {op.spec.name}", op.loc
                    )
        return [get(value) for value in body.terminator.operands]

    def tie_breaks(self, bits: Sequence[int]) -> list[Op]:
        """The body's tests `earlier < later` that hold when `bits` have been combined up to the last.

        So it is for the indices of argmax, which rise along the axis, and of which the body picks one.
        """
        body, steps, found = self.op.regions[0], self.tiles.steps, []
        for k, (x, result) in enumerate(zip(self.op.operands, body.terminator.operands)):
            pair, pick = body.args[2 * k : 2 * k + 2], self.tiles.function.definitions.get(result)
            if (
                x.type.element.is_float
                or not pick
                or pick.spec is not ops.select
                or set(pick.operands[1:]) != set(pair)
            ):
                continue
            *below, last = (steps[x].step(bit).value for bit in bits)
            if set(bits) <= set(steps[x].aligned_run(x.type.element.bits - 1)) and sum(below) < last:
                found += [
                    op
                    for op in body.ops
                    if op.spec is ops.cmpi and op.operands == pair and op["predicate"] == "less_than"
                ]
        return found

    def halves(self, xs: Registers, layout: Layout, bit: int) -> tuple[Registers, Registers]:
        """The earlier and the later registers along a bit."""
        low = layout.without([bit])
        first, second = ([self.tiles.rearranged(x, layout, half) for x in xs] for half in (low, low.at(bit)))
        return (second, first) if self.flip else (first, second)

    def comes_first(self, k: int) -> Value:
        return self.tiles.has_bits(self.tiles.thread, 1 << k, self.flip << k)

    def choose(self, condition: Value, if_true: Registers, if_false: Registers) -> Registers:
        return [self.tiles.choose(condition, a, b) for a, b in zip(if_true, if_false)]

    def partners(self, xs: Registers, layout: Layout, bit: int) -> Registers:
        """The registers of the thread that differs in this bit."""
        tiles, k = self.tiles, layout.threads.index(bit)
        if k < LANE_BITS:
            return [tiles.emit(thread_ops.shuffle_xor, x, bits=1 << k) for x in xs]
        return self.through_shared(xs, layout, replace(layout, origin=bit))

    def through_shared(self, xs: Registers, layout: Layout, wanted: Layout) -> Registers:
        shared, bits = self.tiles.shared, sum(set(layout.registers + layout.threads))
        floor = shared.floor
        buffers = [
            shared.write(x, v.type, layout, wanted, bits, keep=True) for x, v in zip(xs, self.op.operands)
        ]
        shared.floor = floor
        return [shared.read(buffer, wanted) for buffer in buffers]

    def with_partners(self, xs: Registers, others: Registers, k: int) -> Registers:
        """Both threads get the same bits, so that all copies of a result agree."""
        if self.symmetric:
            return self.combine(xs, others)
        first = self.comes_first(k)
        return self.combine(self.choose(first, xs, others), self.choose(first, others, xs))

    def deal(self, xs: Registers, layout: Layout, bit: int, row: int) -> tuple[Registers, Layout]:
        """Combines along a bit of the lanes. Each keeps only its half along the register bit `row`."""
        (low, high), first = self.halves(xs, layout, row), self.comes_first(layout.threads.index(bit))
        others = self.partners(self.choose(first, high, low), layout, bit)
        return self.combine(self.choose(first, low, high), others), after_dealing(layout, {bit: row})

    def step(self, xs: Registers, layout: Layout, bit: int) -> tuple[Registers, Layout, Registers]:
        """Combines along one bit. Also gives the earlier halves, or what the partner thread held."""
        if bit in layout.registers:
            earlier, later = self.halves(xs, layout, bit)
            return self.combine(earlier, later), layout.without([bit]), earlier
        others, k = self.partners(xs, layout, bit), layout.threads.index(bit)
        threads = tuple(0 if each == bit else each for each in layout.threads)
        return self.with_partners(xs, others, k), replace(layout, threads=threads), others


def reduce(tiles: Tiles, op: Op) -> None:
    combiner, to_result = _Combiner(tiles, op), reduced_bits(op)
    layout = _layout(tiles, op)
    xs, left = [tiles.get(x, layout) for x in op.operands], list(combiner.axis)
    if combiner.commutes:
        own, taken = [bit for bit in left if bit in layout.registers], dealt(layout, left)
        for k, bit in enumerate(own, 1):
            xs = combiner.combine(*combiner.halves(xs, layout, bit), combiner.tie_breaks(own[:k]))
            layout = layout.without([bit])
        for bit, row in taken.items():
            xs, layout = combiner.deal(xs, layout, bit, row)
        left = [bit for bit in left if bit not in own and bit not in taken]
    while left:
        if combiner.commutes:
            left.sort(key=lambda bit: (bit not in layout.registers, bit in layout.warps, -bit))
        if left[0] in layout.warps:
            gathered = _gathered(tiles.home(op.result).through(inverse(to_result)), left)
            xs, layout = combiner.through_shared(xs, layout, gathered), gathered
        else:
            xs, layout, _ = combiner.step(xs, layout, left.pop(0))
    for result, x in zip(op.results, xs):
        tiles.define(result, layout.through(to_result), x)


def _layout(tiles: Tiles, op: Op) -> Layout:
    homes = (tiles.function.layouts.get(x) for x in op.operands + op.results * (op.spec is ops.scan))
    return next(filter(None, homes), None) or tiles.home(op.result).through({}).completed(
        op.operands[0].type.size
    )


def _gathered(result: Layout, left: list[int]) -> Layout:
    """The result's layout, with the bits that are `left` in registers or, if many, in idle lanes."""
    spare = left[2:] if len(left) > 3 else []
    lanes = tuple(bit or (spare.pop() if spare else 0) for bit in result.lanes)
    return Layout((*(bit for bit in left if bit not in lanes), *result.registers), lanes + result.warps)


def scan(tiles: Tiles, op: Op) -> None:
    """Sums up along each bit in turn, then hands each half the total of all that comes before it."""
    combiner, layout = _Combiner(tiles, op), _layout(tiles, op)
    xs = [tiles.get(x, layout) for x in op.operands]
    totals, held, levels = xs, layout, []
    for bit in combiner.axis:
        below = held
        totals, held, earlier = combiner.step(totals, held, bit)
        levels.append((bit, below, earlier))
    before = [
        tiles.constant(
            -0.0 if identity.element.is_float and not identity.value and _adds(op) else identity.value, x.type
        )
        for identity, x in zip(op["identities"], totals)
    ]
    for bit, below, earlier in reversed(levels):
        later = combiner.combine(before, earlier)
        if bit in below.registers:
            order = below.with_registers(*below.without([bit]).registers, bit)
            pairs = zip(later, before) if combiner.flip else zip(before, later)
            before = [tiles.rearranged(tiles.concat(*pair), order, below) for pair in pairs]
        else:
            before = combiner.choose(combiner.comes_first(below.threads.index(bit)), before, later)
    for result, x in zip(op.results, combiner.combine(before, xs)):
        tiles.define(result, layout, x)


def _adds(op: Op) -> bool:
    """Whether the body is a float sum. Of the two zeros, only -0 leaves every number as it is."""
    inner = op.regions[0].ops[0]
    return inner.spec is ops.addf and inner["rounding"] != "negative_inf"
