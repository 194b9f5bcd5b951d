"""Changes to the Tile IR that steer round the faults of `tileiras` 13.5. docs/backends.md lists them."""

import dataclasses

from ...ir import Builder, Function, Op, Trait, Value, Version, ops, types
from ...ir.attributes import DivBy, hints_for
from ...ir.edit import fresh
from ...ir.rewriter import Replacement, Rewriter, rewrite, rule
from ...passes import Context, Pass
from .planning import pointer_loads
from .planning.workload import array_of

_WARP = 32
_ATOMICS = (ops.atomic_rmw_tko, ops.atomic_cas_tko)
_INTEGER_OF_BITS = {integer.bits: integer for integer in (types.i8, types.i16, types.i32, types.i64)}


@rule(ops.load_view_tko)
def load_by_element(op: Op, rewriter: Rewriter) -> Replacement:
    """Masked pointers: of a view's tile that is reshaped, tileiras may extract the wrong few elements"""
    array = array_of(op, rewriter.function)
    if array and pointer_loads.is_possible(op) and _is_reshaped_and_picked(op.result, rewriter.function):
        return pointer_loads.load_through_pointers(op, array, rewriter)
    return None


def _is_reshaped_and_picked(tile: Value, function: Function) -> bool:
    """Whether a piece no larger than a warp is extracted from it after a reshape.

    `tileiras` then loads the tile with neighbours in different threads, but still takes each thread's
    elements for neighbours.
    """
    pending, seen = [(tile, False)] * (tile.type.size > 1), set()
    while pending:
        value, reshaped = pending.pop()
        for op in function.users.get(value, ()):
            if op.spec is ops.extract and reshaped and op["source"] is value and op.result.type.size <= _WARP:
                return True
            if op.spec.has(Trait.REARRANGES | Trait.ELEMENTWISE | Trait.ASSUMES) or op.spec is ops.cat:
                following = (op.result, reshaped or op.spec is ops.reshape)
                if following not in seen:
                    seen.add(following)
                    pending.append(following)
    return False


@rule(ops.load_view_tko)
def pad_with_zero(op: Op, rewriter: Rewriter) -> Replacement:
    """With no padding mode, TMA pads with zero and a plain load does not: now both do"""
    view, maker = op["view"].type, rewriter.definition(op["view"])
    inside = bool(op["inbounds"]) and all(op["inbounds"])
    if view.padding or inside or maker is None or not maker.spec.has(Trait.VIEWS):
        return None
    if len(rewriter.users(op["view"])) == 1:
        rewriter.erase(maker)
    padded = rewriter.emit(maker.spec, *maker.inputs, type=dataclasses.replace(view, padding="zero"))
    return op.replace(view=padded, rule=rewriter.rule)


@rule(ops.absi)
def let_abs_wrap(op: Op, rewriter: Rewriter) -> Replacement:
    """max(x, -x): tileiras takes abs(x) never to be negative, but that of -2**31 wraps round"""
    [x] = op.operands
    return rewriter.emit(ops.maxi, x, rewriter.emit(ops.negi, x)) if x.type.element is types.i32 else None


@rule(ops.load_view_tko, ops.store_view_tko)
def forbid_tma(op: Op, rewriter: Rewriter) -> Replacement:
    """allow_tma=False: with TMA, tileiras made faulty code of this kernel"""
    given = op["hints"] or {"default": {}}
    hints = {
        arch: {**hints_for(given, arch), "allow_tma": False} for arch in dict.fromkeys(["default", *given])
    }
    return op.replace(hints=hints, rule=rewriter.rule)


@rule(*ops.having(Trait.LOOP))
def hide_loop_results(op: Op, rewriter: Rewriter) -> Replacement:
    """Pass the loop's results through an empty assumption: tileiras crashes if one meets an atomic's"""
    results = fresh(op.results)
    rewriter.ops.append(op.replace(results=results))
    return [_hidden(result, rewriter) for result in results]


def _hidden(value: Value, builder: Builder) -> Value:
    element = value.type.element if isinstance(value.type, types.TileType) else None
    if not isinstance(element, types.Scalar) or element.bits not in _INTEGER_OF_BITS:
        return value
    if not element.is_float:
        return builder.emit(ops.assume, value, predicate=DivBy(1))
    bits = builder.emit(ops.bitcast, value, type=types.tile(_INTEGER_OF_BITS[element.bits], value.type.shape))
    return builder.emit(ops.bitcast, _hidden(bits, builder), type=value.type)


def work_around(function: Function, context: Context) -> Function:
    rules = [load_by_element, pad_with_zero]
    if context.version >= Version.V13_5:  # older assemblers may drop a negation inside a maximum
        rules.append(let_abs_wrap)
    function = rewrite(function, rules, context.remarks)
    if context.setback == "fault":
        return rewrite(function, [forbid_tma], context.remarks)
    if context.setback == "failure" and any(op.spec in _ATOMICS for op in function.ops):
        return rewrite(function, [hide_loop_results], context.remarks)
    return function


PASS = Pass("workarounds", "Steers round the known faults of tileiras.", work_around)


def with_printf_escaped(function: Function) -> Function:
    """`tileiras` makes a printf format of an assertion's file and message, as they are.

    Only it must see the escapes, so this is no stage.
    """

    @rule(ops.assert_)
    def escape(op: Op, rewriter: Rewriter) -> Replacement:
        loc = op.loc and op.loc._replace(file=op.loc.file.replace("%", "%%"))
        return Op(op.spec, op.inputs, {"message": op["message"].replace("%", "%%")}, (), loc=loc)

    return rewrite(function, [escape])
