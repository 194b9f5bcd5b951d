"""Chains memory operations with tokens, which are all that orders them in Tile IR.

Order is kept in named chains. Each array has two: its last write, and every access since. Two more hold the
last acquire, which everything waits for, and the last atomic, which the next atomic waits for.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..analysis.aliasing import Aliasing
from ..analysis.iterations import Iterations
from ..ir import Block, Builder, Function, Op, Trait, Value, Version, ops, types
from ..ir.edit import with_body, with_ops, with_regions
from .base import Context, Pass

Chain = tuple[str, str]
State = dict[Chain, tuple[Value, ...]]
"""The tokens at the end of each chain, to be joined only if something waits for them."""

_ACQUIRE, _ATOMIC = ("acquire", ""), ("atomic", "")
_LONGEST_JOIN = 16
_OUTPUT, _ELSEWHERE = "the printed output", "memory of unknown origin"


class _Access(NamedTuple):
    regions: Sequence[str]
    waits: Sequence[Chain]
    extends: Sequence[Chain]
    """The chains that its token joins. It takes the place of the tokens that it waited for."""


class _Loop(NamedTuple):
    """The tokens that a loop carries."""

    chains: Sequence[Chain]
    finished: Mapping[Chain, Value]
    """For arrays whose iterations are independent: the token of all earlier iterations."""


def _regions(function: Function, aliasing: Aliasing, version: Version) -> dict[Op, list[str]]:
    """The regions that each op with a token touches, leaving out those that another region stands for."""
    reach: dict[Op, frozenset[str] | None] = {}
    for op in function.ops:
        if op.spec is ops.print_tko:
            if version >= Version.V13_2:
                reach[op] = frozenset([_OUTPUT])
        elif "token" in op.spec.position:
            reach[op] = None if op.spec.has(Trait.EFFECT) else aliasing.accessed(op).regions
    kinds = set(reach.values())
    names = sorted({name for kind in kinds for name in kind or [_ELSEWHERE]})
    members = {name: {kind for kind in kinds if kind is None or name in kind} for name in names}
    needed: list[str] = []
    for name in sorted(names, key=lambda name: -len(members[name])):
        if not any(members[name] <= members[other] for other in needed):
            needed.append(name)
    touched = {kind: [name for name in needed if kind in members[name]] for kind in kinds}
    return {op: touched[kind] for op, kind in reach.items()}


def _accesses(regions: Mapping[Op, Sequence[str]]) -> dict[Op, _Access]:
    """What each op waits for and extends. Chains that nothing waits for are left out."""
    everything = list(dict.fromkeys(("access", name) for names in regions.values() for name in names))
    accesses = {}
    for op, names in regions.items():
        order, writes = op.get("order", "weak"), op.spec.has(Trait.WRITES | Trait.EFFECT)
        last_writes, all_accesses = [("write", n) for n in names], [("access", n) for n in names]
        waits = everything if order in ("release", "acq_rel") else all_accesses if writes else last_writes
        atomic = [_ATOMIC] if order != "weak" else []
        acquire = [_ACQUIRE] if order in ("acquire", "acq_rel") or op.spec is ops.gdc_wait_tko else []
        extends = [*all_accesses, *(last_writes if writes else ()), *atomic, *acquire]
        accesses[op] = _Access(names, [*waits, *atomic, _ACQUIRE], extends)
    awaited = {chain for access in accesses.values() for chain in access.waits}
    return {
        op: access._replace(extends=[chain for chain in access.extends if chain in awaited])
        for op, access in accesses.items()
    }


class _Threader:
    def __init__(self, function: Function, context: Context) -> None:
        self.function = function
        self.context = context
        self.aliasing = Aliasing(function)
        self.accesses = _accesses(_regions(function, self.aliasing, context.version))
        self.start = Value(types.token, "start")
        self.awaited: dict[Value, Iterable[Value]] = {}
        """For each access's token, the tokens that the access waited for."""

    def join(self, tokens: Iterable[Value], builder: Builder) -> Value:
        distinct = [token for token in dict.fromkeys(tokens) if token is not self.start]
        implied = {earlier for token in distinct for earlier in self.awaited.get(token, ())}
        distinct = [token for token in distinct if token not in implied]
        if len(distinct) > 1:
            return builder.emit(ops.join_tokens, distinct, type=types.token)
        return distinct[0] if distinct else self.start

    def inside(self, op: Op) -> list[Op]:
        return [inner for region in op.regions for inner in region.walk() if inner in self.accesses]

    def chains(self, inside: Sequence[Op]) -> list[Chain]:
        return list(dict.fromkeys(chain for op in inside for chain in self.accesses[op].extends))

    def block(self, block: Block, state: State, branch: Sequence[Chain], loop: _Loop) -> list[Op]:
        builder = Builder(rule="order-by-token")
        for op in block.ops:
            if op in self.accesses or op.regions or op is block.terminator:
                builder.loc, builder.parents = op.loc, (op,)
                if op in self.accesses:
                    self.access(op, state, builder)
                    continue
                if op.spec is ops.if_:
                    op = self.branch(op, state, loop)
                elif op.spec.has(Trait.LOOP):
                    op = self.loop(op, state, builder)
                elif not op.regions:
                    op = self.exit(op, state, builder, branch, loop)
            builder.ops.append(op)
        return builder.ops

    def access(self, op: Op, state: State, builder: Builder) -> None:
        """Emits the op, and after it the joins that keep its chains short."""
        access = self.accesses[op]
        awaited = dict.fromkeys(token for chain in access.waits for token in state.get(chain, ()))
        self.awaited[op.results[-1]] = awaited
        acquired = _ACQUIRE in state
        ordered = op.replace(token=self.join(awaited, builder), rule=builder.rule)
        builder.ops.append(ordered)
        if ordered["token"] is not self.start:
            self.context.applied(ordered, _explain(op, access, acquired))
        for chain in access.extends:
            state[chain] = (
                *(token for token in state.get(chain, ()) if token not in awaited),
                op.results[-1],
            )
            if len(state[chain]) > _LONGEST_JOIN:
                state[chain] = (self.join(state[chain], builder),)

    def exit(self, op: Op, state: State, builder: Builder, branch: Sequence[Chain], loop: _Loop) -> Op:
        if op.spec is ops.return_:
            return op
        chains, finished = (branch, {}) if op.spec is ops.yield_ else loop
        tokens = [self.join((finished.get(c, self.start), *state.get(c, ())), builder) for c in chains]
        return op.replace(values=(*op.operands, *tokens), rule=builder.rule) if tokens else op

    def branch(self, op: Op, state: State, loop: _Loop) -> Op:
        inside = self.inside(op)
        if not inside and not loop.chains:
            return op
        chains = self.chains(inside)
        regions = [with_ops(region, self.block(region, dict(state), chains, loop)) for region in op.regions]
        if not chains:
            return with_regions(op, regions)
        tokens = [Value(types.token) for _ in chains]
        state.update((chain, (token,)) for chain, token in zip(chains, tokens))
        return op.replace(results=(*op.results, *tokens), regions=regions, rule="order-by-token")

    def loop(self, op: Op, state: State, builder: Builder) -> Op:
        inside = self.inside(op)
        if not inside:
            return op
        independent = self.independent(op, inside)
        chains = [c for c in self.chains(inside) if not (c[0] == "write" and c[1] in independent)]
        initial = [self.join(state.get(chain, ()), builder) for chain in chains]
        args = {chain: Value(types.token) for chain in chains}
        finished = {chain: arg for chain, arg in args.items() if chain[1] in independent}
        entry = state | {chain: (arg,) for chain, arg in args.items() if chain not in finished}
        [body] = op.regions
        threaded = self.block(body, entry, (), _Loop(chains, finished))
        tokens = [Value(types.token) for _ in chains]
        for chain, token in zip(chains, tokens):
            state[chain] = (token,)
            if chain in finished:
                state["write", chain[1]] = (token,)
        return op.replace(
            values=(*op["values"], *initial),
            results=(*op.results, *tokens),
            regions=[Block((*body.args, *args.values()), tuple(threaded))],
            rule=builder.rule,
        )

    def independent(self, loop: Op, inside: Sequence[Op]) -> set[str]:
        """The regions that the loop writes, and in which no iteration needs to wait for another."""
        written = {
            name: op for op in inside if op.spec.has(Trait.WRITES) for name in self.accesses[op].regions
        }
        if loop.spec is not ops.for_ or not written:
            return set()
        iterations = Iterations(loop, self.function.definitions)
        synchronises = any(op.get("order", "weak") != "weak" for op in inside)
        # Freeing outer loops as well would be valid, but makes `tileiras` emit many times the code.
        inner_loops = [op for op in loop.regions[0].walk() if op.spec.has(Trait.LOOP)]
        nested = {
            name for inner in inner_loops for op in self.inside(inner) for name in self.accesses[op].regions
        }
        independent = set()
        for name, store in written.items():
            if name in nested:
                continue
            accesses = [op for op in inside if name in self.accesses[op].regions]
            if synchronises:
                reason = "the loop has atomic operations"
            elif not iterations.touch_different_tiles(accesses):
                reason = "they may touch the same tile"
            elif any(self.aliasing.accessed(op).overlaps_itself for op in accesses):
                reason = "the array may overlap itself"
            else:
                independent.add(name)
                self.context.applied(
                    store, f"Each iteration has its own tiles of {name}, so none waits for another"
                )
                continue
            self.context.declined(store, f"Iterations access {name} one after another: {reason}")
        return independent


def _explain(op: Op, access: _Access, acquired: bool) -> str:
    order = op.get("order", "weak")
    if order in ("release", "acq_rel"):
        return "A release waits for every earlier memory operation"
    earlier = "accesses to" if op.spec.has(Trait.WRITES | Trait.EFFECT) else "writes to"
    more = (
        ", and for earlier atomics" if order != "weak" else ", and for the last acquire" if acquired else ""
    )
    return f"Waits for earlier {earlier} {', '.join(access.regions)}{more}"


def order_memory(function: Function, context: Context) -> Function:
    threader = _Threader(function, context)
    if not threader.accesses:
        return function
    first = Builder(function.loc, "order-by-token")
    first.op(ops.make_token, [threader.start])
    threaded = threader.block(function.body, {}, (), _Loop((), {}))
    return with_body(function, Block(function.params, (*first.ops, *threaded)))


PASS = Pass(
    "tokens", "Orders the memory operations that may touch the same data, and no others.", order_memory, True
)
