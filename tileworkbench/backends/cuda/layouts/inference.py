"""Gives each tile a layout.

Tiles that ops tie together element by element form a family, which shares one layout. Families choose in
turn, accumulators of tensor cores first and then by size. Each tries the layouts that suit its accesses and
those that its neighbours have, and takes the cheapest.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from operator import itemgetter

from ....ir import Function, Op, Trait, Value, ops
from . import fragments
from .coalescing import LINE_BYTES, best_vector, by_distance, element_bytes, is_access, is_plain_load, vectors
from .commuting import commutes
from .exchanges import BARRIER, after_dealing, dealt, exchange_cost
from .layout import LANE_BITS, BitMap, Layout, bits_below, inverse, log2
from .relations import Tie, combined_bits, computed_anywhere, loop_depths, size_of, ties
from .steps import Steps
from .work import instructions

_ITERATIONS = 8
"""What a loop is taken to multiply a cost by."""
_ALONG = 3
_REFUSED = 1e18

Family = dict[Value, BitMap]
"""Each member, with the map from the first member's bits to its own."""


def arrangements(order: Sequence[int], run: int, near: int, combined: set[int], threads: int) -> list[Layout]:
    """Layouts that start with `run` bits of `order` in registers, and the rest of the first `near` in lanes.

    Threads that differ in a `combined` bit will have to talk to each other, so some give those to registers.
    """
    start, rest, count = order[:run], order[run:], log2(threads)
    lanes = min(count, LANE_BITS)
    splits = [rest]
    # Without vectors, a warp that goes on along its row finishes the sectors that it has begun.
    if not run and (along := min(_ALONG, max(len(rest) - count, 0))):
        splits.insert(0, [*rest[:lanes], *rest[lanes + along :], *rest[lanes : lanes + along]])
    for fixed in {min(max(near - run, 0), lanes), lanes} if combined else ():
        splits.append([*rest[:fixed], *sorted(rest[fixed:], key=combined.__contains__)])
    if combined and len(rest) > count > lanes:
        splits.append([*rest[:lanes], *rest[lanes - count :], *rest[lanes : lanes - count]])
    return [
        Layout((*start, *sorted(split[count:], key=order.index)), (*split, *[0] * count)[:count])
        for split in splits
    ]


class Inference:
    """`layouts` has each tile that needs one and, under its token, each access."""

    def __init__(self, function: Function, steps: Steps, threads: int, target: int) -> None:
        self.function, self.steps, self.threads = function, steps, threads
        self.layouts: dict[Value, Layout] = {}
        self._free = computed_anywhere(function)
        self._depths = loop_depths(function.body)
        self._products = [
            op for op in function.ops if op.spec.has(Trait.PRODUCT) and fragments.on_tensor_cores(op, target)
        ]
        self._unordered = {op for op in function.ops if op.spec is ops.reduce and commutes(op)}
        self._ties: dict[Value, list[Tie]] = defaultdict(list)
        for tie in ties(function):
            if tie.whole not in self._free and tie.part not in self._free:
                self._ties[tie.whole].append(tie)
                self._ties[tie.part].append(tie)
        self._own_layouts: dict[Value, Layout] = {}
        values = [value for op in function.ops for block in op.regions for value in block.args]
        values += [value for op in function.ops for value in op.results if value not in self._free]
        for value in [op.result for op in self._products] + sorted(values, key=self._size, reverse=True):
            if value not in self.layouts and self._size(value) > 1:
                self._settle(self._family(value))
        self.layouts |= self._own_layouts

    def _size(self, value: Value) -> int:
        return size_of(value, self.function.definitions.get(value))

    def _weight(self, op: Op | None) -> int:
        return _ITERATIONS ** self._depths[op] if op else 1

    def _family(self, first: Value) -> Family:
        family: Family = {first: {bit: bit for bit in bits_below(self._size(first))}}
        pending = [first]
        for value in pending:
            for tie in self._ties[value]:
                other, bits = (tie.part, tie.bits) if value is tie.whole else (tie.whole, inverse(tie.bits))
                if other not in family and self._size(other) == self._size(value):
                    family[other] = {bit: bits[own] for bit, own in family[value].items()}
                    pending.append(other)
        return family

    def _settle(self, family: Family) -> None:
        made = [(op, value) for value in family if (op := self.function.definitions.get(value))]
        accesses = {op: family[value] for op, value in made if is_access(op) and value is op.results[-1]}
        combining = {
            op: family[value]
            for value in family
            for op in self.function.users.get(value, ())
            if op.spec.has(Trait.COMBINES)
        }
        combined = {inverse(bits)[bit] for op, bits in combining.items() for bit in combined_bits(op)}
        # Among equals the first wins, and a scattered store costs more than a scattered load.
        suited = {
            op: [
                layout.through(inverse(bits)) for layout in self._for_access(op, {bits[b] for b in combined})
            ]
            for op, bits in sorted(accesses.items(), key=lambda pair: is_plain_load(pair[0]))
        }
        neighbours = list(self._neighbours(family))
        products = {op: family[op.result] for op in self._products if op.result in family}
        work = sum(instructions(op) * self._weight(op) for op, _ in made if not op.regions) / 2

        @cache
        def direct(op: Op, layout: Layout) -> float:
            return best_vector(op, layout.through(accesses[op]), self.steps)[0]

        own = {op: min(((direct(op, x), x) for x in suited[op]), key=itemgetter(0)) for op in accesses}

        def detour(op: Op, layout: Layout) -> float:
            return own[op][0] + 1 + exchange_cost(own[op][1], layout)

        def cost(layout: Layout) -> float:
            total = work * layout.count
            total += sum(min(direct(op, layout), detour(op, layout)) * self._weight(op) for op in accesses)
            total += sum(self._combining_cost(op, layout.through(bits)) for op, bits in combining.items())
            total += sum(
                self._tie_cost(tie, value, layout.through(family[value])) for tie, value in neighbours
            )
            unsuited = any(not fragments.suits(op, layout.through(bits)) for op, bits in products.items())
            return total + _REFUSED * unsuited

        size = self._size(next(iter(family)))
        inherited = [self._inherited(tie, value).through(inverse(family[value])) for tie, value in neighbours]
        candidates = [
            *(
                fragments.accumulator(op, self.threads, self._by_rows()).through(inverse(bits))
                for op, bits in products.items()
            ),
            *inherited,
            *(layout.spread() for layout in inherited),
            *(layout for layouts in suited.values() for layout in layouts),
            *(
                layout
                for run in (2, 0)
                for layout in arrangements(bits_below(size), run, run, combined, self.threads)
            ),
        ]
        best = min(dict.fromkeys(candidates), key=cost)
        self.layouts |= {value: best.through(bits) for value, bits in family.items()}
        for op, bits in accesses.items():
            if detour(op, best) < direct(op, best):
                self._own_layouts[op.results[-1]] = own[op][1].through(bits)

    def _for_access(self, op: Op, combined: set[int]) -> list[Layout]:
        order, near = by_distance(op, self.steps), log2(LINE_BYTES // element_bytes(op))
        return [
            layout
            for vector in reversed(vectors(op, self.steps))
            for layout in arrangements(
                [*vector.bits, *(bit for bit in order if bit not in vector.bits)],
                *(len(vector.bits), near, combined, self.threads),
            )
        ]

    def _by_rows(self) -> bool:
        """Whether warps should hold whole rows of products, as for attention, which combines along them."""
        return len(self._products) > 1 and any(op.spec is ops.reduce for op in self.function.ops)

    def _neighbours(self, family: Family) -> Iterator[tuple[Tie, Value]]:
        """The ties to tiles that already have a layout, each with its end in the family."""
        for value in family:
            for tie in self._ties[value]:
                if (tie.part if value is tie.whole else tie.whole) in self.layouts:
                    yield tie, value

    def _dealt(self, op: Op | None, layout: Layout) -> dict[int, int]:
        return dealt(layout, combined_bits(op)) if op in self._unordered else {}

    def _carried(self, tie: Tie, whole: Layout) -> Layout:
        """The layout in which the op has the tie's part, if the whole has this one."""
        return after_dealing(whole, self._dealt(tie.op, whole)).through(tie.bits).without(())

    def _inherited(self, tie: Tie, value: Value) -> Layout:
        if value is tie.part:
            return self._carried(tie, self.layouts[tie.whole])
        return self.layouts[tie.part].through(inverse(tie.bits)).completed(self._size(value))

    def _tie_cost(self, tie: Tie, value: Value, layout: Layout) -> float:
        whole, part = (layout if end is value else self.layouts[end] for end in (tie.whole, tie.part))
        carried = self._carried(tie, whole)
        if tie.op and tie.op.spec is ops.reduce and any(bit and bit not in tie.bits for bit in whole.warps):
            # The warps' partial results pass through shared memory anyway, from where any layout can read.
            return self._weight(tie.op) * 2 * part.count
        makes_part = tie.op and tie.op.spec in (ops.reduce, ops.extract)
        return self._weight(tie.op) * exchange_cost(*((carried, part) if makes_part else (part, carried)))

    def _combining_cost(self, op: Op, layout: Layout) -> float:
        axis, taken = set(combined_bits(op)), self._dealt(op, layout)
        total, each = instructions(op) * layout.count / 2, 2 * len(op.operands) + instructions(op)
        for bit in axis & set(layout.threads):
            # A scan must go in order, so registers that come later on the axis are not yet combined.
            done = {other for other in axis if other < bit or op.spec is ops.reduce}
            given_away = {row for lane, row in taken.items() if lane >= bit or bit in layout.warps}
            selects = 2 * len(op.operands) * (bit in taken)
            total += layout.without(done | given_away).count * (each + selects)
            total += BARRIER * (bit in layout.warps)
        return total * self._weight(op)
