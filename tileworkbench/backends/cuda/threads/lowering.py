"""Walks a function with layouts and writes the program of one of its threads."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from ....analysis.flow import carried_args
from ....ir import Block, Function, Op, OpSpec, Trait, Value, ops, thread_ops, types
from ....ir.errors import TileUnsupportedFeatureError
from ....ir.thread_ops import SHARED_BYTES, THREADS, registers
from ....passes import Context, Pass
from ..layouts.coalescing import is_access
from ..layouts.layout import Layout, bits_below, bits_in
from ..layouts.plan import Planned
from ..layouts.relations import is_computed
from ..layouts.team import Team
from ..tiles.ahead import only_multiplied
from . import accesses, combining, pieces, products
from .emitter import INDEX, Wait
from .ordering import Ordering
from .prefetch import Prefetch
from .shared import Exchange
from .tiles import Tiles, is_tile

_WHOLE_OPS = {
    ops.reduce: combining.reduce,
    ops.scan: combining.scan,
    ops.cat: pieces.cat,
    ops.extract: pieces.extract,
    ops.mmaf: products.product,
    ops.mmai: products.product,
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Threaded(Function):
    """Thread IR. `waits` has each barrier, and `events` the ops that one may be for."""

    team: Team
    blocks_per_group: int = 1
    exchanges: Sequence[Exchange] = field(repr=False)
    waits: Mapping[Op, Wait] = field(repr=False)
    events: Mapping[Op, Hashable] = field(repr=False)


class _Lowering:
    def __init__(self, function: Planned, context: Context) -> None:
        self.function, self.tiles, self.ordering = function, Tiles(function, context), Ordering(function)
        self._prefetched: set[Op] = set()
        self._targets: dict[OpSpec, Sequence[Value]] = {ops.return_: ()}
        """The values that each kind of terminator gives its operands to."""

    def block(self, block: Block, targets: Mapping[OpSpec, Sequence[Value]]) -> None:
        outer, self._targets = self._targets, self._targets | dict(targets)
        for op in block.ops:
            self.op(op)
        self._targets = outer

    def op(self, op: Op) -> None:
        tiles = self.tiles
        if op in self._prefetched or (op.spec.pure and not any(map(is_tile, op.results))):
            return
        with tiles.standing_for(op):
            if "token" in op.spec.position:
                self._await_tokens(op)
            if is_access(op):
                accesses.access(tiles, op, self.ordering.order(op))
            elif op.spec is thread_ops.prefetch:
                accesses.prefetch(tiles, op)
            elif is_computed(op):
                self._compute(op)
            elif op.spec in _WHOLE_OPS:
                _WHOLE_OPS[op.spec](tiles, op)
            elif op.spec.has(Trait.TERMINATOR):
                tiles.op(op.spec, (), self._handed(op.operands, self._targets[op.spec]))
            elif op.spec is ops.if_:
                self._if(op)
            elif op.spec.has(Trait.LOOP):
                self._loop(op)
            elif op.spec is ops.assert_:
                self._assert(op)
            elif op.spec is ops.print_tko:
                self._print(op)
            elif not any(map(is_tile, op.operands)):
                self.define(op.results, tiles.op(op.spec, [x.type for x in op.results], **op.attrs).results)
                if op.spec.has(Trait.EFFECT):
                    tiles.happened(op)
            else:
                raise TileUnsupportedFeatureError(f"Threads cannot run {op.spec.name}", op.loc)

    def _await_tokens(self, op: Op) -> None:
        if earlier := self.ordering.waits_for(op):
            self.tiles.barrier(
                earlier.__contains__, "this must come after what other threads do in global memory"
            )

    def _compute(self, op: Op) -> None:
        tiles = self.tiles
        if not tiles.is_deferred(op):
            home = tiles.home(op.result)
            layout = home.without(bit for bit in home.registers if not bit & tiles.steps[op.result].varying)
            tiles.define(op.result, layout, tiles.compute(op, layout))

    def _handed(self, values: Sequence[Value], targets: Sequence[Value]) -> list[Value]:
        return [self.tiles.get(x, self.tiles.home(to)) for x, to in zip(values, targets) if is_tile(x)]

    def _fresh(self, values: Sequence[Value]) -> list[Value]:
        home = self.tiles.home
        return [Value(registers(x.type.element, home(x).count), x.name) for x in values if is_tile(x)]

    def define(self, values: Sequence[Value], made: Sequence[Value]) -> None:
        for value, x in zip(filter(is_tile, values), made):
            self.tiles.define(value, self.tiles.home(value), x)

    def _if(self, op: Op) -> None:
        tiles, condition = self.tiles, self.tiles.scalar(op["condition"])
        regions = [tiles.region(partial(self.block, arm, {ops.yield_: op.results})) for arm in op.regions]
        self.define(
            op.results, tiles.op(ops.if_, self._fresh(op.results), condition, regions=regions).results
        )

    def _loop(self, op: Op) -> None:
        tiles, body, carried = self.tiles, op.regions[0], carried_args(op)
        self._settle_captured(body)
        initial, args = self._handed(op["values"], carried), self._fresh(body.args)
        bounds = [tiles.scalar(x) for x in op.operands[: len(op.operands) - len(carried)]]
        prefetch, attrs = Prefetch(tiles, op, self.op), dict(op.attrs)
        if prefetch.loads:
            for load in prefetch.loads:
                self._await_tokens(load)
            bounds = [tiles.constant(0, INDEX), prefetch.start(), tiles.constant(1, INDEX)]
            self._prefetched.update(prefetch.loads)
            attrs["unsigned"], args[0].name = True, "trip"

        def fill() -> None:
            if prefetch.loads:
                prefetch.advance(args[0])
            self.define(body.args, [prefetch.counter(args[0]), *args[1:]] if prefetch.loads else args)
            self.block(body, {ops.continue_: carried, ops.break_: op.results})

        region = tiles.region(fill, args)
        if prefetch.loads:
            prefetch.finish()
        # A counted loop's results are its last arguments, whatever layout was chosen for them.
        like = op.results if op.spec is ops.loop else carried
        outer, tiles.rule = tiles.rule, op.rule or tiles.rule
        made = tiles.op(op.spec, self._fresh(like), *bounds, initial, regions=[region], **attrs)
        tiles.rule = outer
        for result, model, x in zip(filter(is_tile, op.results), filter(is_tile, like), made.results):
            tiles.define(result, tiles.home(model), x)

    def _settle_captured(self, body: Block) -> None:
        """Gives the tiles from outside a loop their layouts once, not in each iteration."""
        tiles, inner = self.tiles, list(body.walk())
        own = {x for op in inner for x in op.results} | {
            x for op in inner for r in op.regions for x in r.args
        }
        for value in dict.fromkeys(x for op in inner for x in op.operands):
            captured = (
                is_tile(value) and value not in own and value not in body.args and value not in tiles.free
            )
            if captured and not only_multiplied(value, self.function, tiles.target):
                tiles.get(value, tiles.home(value))

    def _assert(self, op: Op) -> None:
        tiles, condition = self.tiles, op["condition"]
        layout = self.function.layouts.get(condition) or tiles.home(condition).completed(condition.type.size)
        holds = tiles.get(condition, layout)
        if first := tiles.first_holder(layout):
            holds = tiles.choose(first, holds, tiles.constant(True, holds.type))
        fields = {"message": op["message"], "shape": condition.type.shape}
        tiles.op(thread_ops.assert_each, (), holds, tiles.positions(layout), **fields)

    def _print(self, op: Op) -> None:
        """The first thread collects the tiles and prints them."""
        tiles, values = self.tiles, []
        for value in op["values"]:
            x = tiles.get(
                value, Layout(tuple(bits_below(value.type.size)), (0,) * len(bits_in(tiles.threads - 1)))
            )
            values.append(x if x.type == value.type else tiles.emit(ops.reshape, x, type=value.type))

        def print_them() -> None:
            tiles.op(ops.print_tko, [types.token], values, format=op["format"])

        tiles.branch(tiles.has_bits(tiles.thread, -1, 0), print_them, lambda: None)
        tiles.happened(op)


def lower(function: Function, context: Context) -> Function:
    assert isinstance(function, Planned)
    lowering = _Lowering(function, context)
    tiles, params = lowering.tiles, [Value(param.type, param.name) for param in function.params]
    lowering.define(function.params, params)
    lowering.block(function.body, {})
    hints = {"default": {THREADS: function.team.threads, SHARED_BYTES: tiles.shared.size}}
    return Threaded(
        *(function.name, tiles.block(params), hints, function.loc),
        team=function.team,
        exchanges=tiles.shared.exchanges,
        waits=tiles.waits,
        events=tiles.events,
    )


PASS = Pass("threads", "Writes the program of one thread, on its own registers.", lower)
