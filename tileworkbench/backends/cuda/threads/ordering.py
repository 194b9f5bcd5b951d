"""What tokens ask of threads: which earlier accesses each access must wait for, and when it needs a fence."""

from ....analysis.flow import Analysis
from ....ir import Op, Value, ops
from ..layouts.coalescing import is_plain_load
from ..layouts.plan import Planned
from ..layouts.streams import array_of
from ..tiles.addresses import is_tile_of_view

Accesses = frozenset[Op]


class _Earlier(Analysis[Accesses]):
    """The accesses that a token waits for."""

    transfer = {
        ops.join_tokens: lambda op, *tokens: frozenset().union(*tokens),
        **{
            spec: lambda op, *operands: frozenset([op]).union(*operands[len(operands) - bool(op["token"]) :])
            for spec in ops.BY_NAME.values()
            if "token" in spec.position
        },
    }

    def unknown(self, value: Value) -> Accesses:
        return frozenset()

    def meet(self, a: Accesses, b: Accesses) -> Accesses:
        return a | b


class Ordering:
    def __init__(self, function: Planned) -> None:
        self._function, earlier = function, _Earlier(function)
        self._earlier = {op: earlier[op["token"]] for op in function.ops if op.get("token")}
        self._loads = {op: array_of(op, function) for op in function.ops if op.spec is ops.load_ptr_tko}
        self._awaited: set[Op] = set().union(*self._earlier.values())

    def waits_for(self, op: Op) -> Accesses:
        """The accesses, of any thread, that must be over before `op` starts."""
        token = self._function.definitions.get(op["token"])
        direct = token.operands if token and token.spec is ops.join_tokens else (op["token"],)
        return self._may_overwrite(op) | frozenset(
            other
            for other in self._earlier.get(op, ())
            if not (is_plain_load(op) and is_plain_load(other))
            and not (other.results[-1] in direct and self._same_threads(op, other))
        )

    def _may_overwrite(self, store: Op) -> Accesses:
        """The loads of other threads that a store would overtake, if its array were also passed as an input.

        No token orders those, yet work in place must be safe. An input is taken to be such an array if it is
        loaded in tiles of the same type.
        """
        if store.spec is not ops.store_ptr_tko:
            return frozenset()
        function = self._function
        type = store["value"].type
        alike = {
            array
            for load, array in self._loads.items()
            if (load.result.type.element, load.result.type.size) == (type.element, type.size)
        }
        alike.discard(array_of(store, function))
        return frozenset(
            load for load, array in self._loads.items() if array in alike and not self._in_step(load, store)
        )

    def _in_step(self, load: Op, store: Op) -> bool:
        """Whether each thread loads from the places in one array that it stores to in another."""
        function, (ours, theirs) = self._function, (load["pointers"], store["pointers"])
        layout, other = (function.layouts.get(op.results[-1]) for op in (load, store))
        tiles = is_tile_of_view(ours, function) and is_tile_of_view(theirs, function)
        same_places = tiles or function.steps[ours] == function.steps[theirs]
        return layout is not None and layout == other and not layout.repeated and same_places

    def _same_threads(self, op: Op, other: Op) -> bool:
        """Whether each element is touched by one thread, the same in both."""
        pointers, layouts = op.get("pointers"), self._function.layouts
        if (
            pointers is None
            or pointers is not other.get("pointers")
            or {op["order"], other["order"]} != {"weak"}
        ):
            return False
        layout = layouts.get(op.results[-1])
        alike = layout is not None and not layout.repeated and layout == layouts[other.results[-1]]
        return alike and is_tile_of_view(pointers, self._function)

    def order(self, op: Op) -> str:
        """The op's memory order, without the halves that have nothing to order.

        Loads before a release have their values once the barrier is passed, so only writes need its fence.
        """
        if op["order"] == "weak":
            return "weak"
        written = not all(map(is_plain_load, self._earlier.get(op, ())))
        releases = op["order"] in ("release", "acq_rel") and written
        acquires = op["order"] in ("acquire", "acq_rel") and op in self._awaited
        return ("relaxed", "acquire", "release", "acq_rel")[2 * releases + acquires]
