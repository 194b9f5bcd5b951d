"""States which addresses, sizes and strides are aligned, so that `tileiras` can use TMA and wide accesses."""

from ..analysis.divisibility import Divisibility, power_of_two
from ..analysis.flow import carried_args
from ..ir import Block, Builder, Function, Op, Value, ops, types
from ..ir.attributes import DivBy
from ..ir.edit import fresh
from ..ir.rewriter import Replacement, Rewriter, rewrite, rule
from .base import Context, Pass

_LARGEST_USEFUL = 1024


def _multiple(value: Value, divisor: int, fallback: str) -> str:
    if isinstance(value.type.element, types.Pointer):
        return f"{value.name or 'the address'} is aligned to {divisor} bytes"
    return f"{value.name or fallback} is a multiple of {divisor}"


@rule(ops.known)
def assume_signature(op: Op, rewriter: Rewriter) -> Replacement:
    divisor = min(power_of_two(op["divisor"]), _LARGEST_USEFUL)
    if divisor == 1:
        return None
    [source] = fresh(op.results)
    rewriter.ops.append(op.replace(results=[source]))
    rewriter.note(f"By the signature, {_multiple(op.result, divisor, 'this size or stride')}")
    return rewriter.emit(ops.assume, source, predicate=DivBy(divisor))


def assume_divisibility(function: Function, context: Context) -> Function:
    divisors = Divisibility(function)

    def news(value: Value) -> int:
        """What is proved to divide a scalar, if that is worth saying; else 0."""
        divisor = min(divisors[value], _LARGEST_USEFUL)
        if divisor == 1 or not isinstance(value.type, types.TileType) or value.type.size > 1:
            return 0
        op, element = function.definitions.get(value), value.type.element
        if op and (op.spec is ops.constant or (op.spec is ops.known and op["divisor"] >= divisor)):
            return 0
        natural = element.pointee.bits // 8 if isinstance(element, types.Pointer) else 1
        return 0 if element is types.i1 or divisor <= natural else divisor

    @rule(ops.make_tensor_view, ops.load_ptr_tko, ops.store_ptr_tko)
    def assume_derived(op: Op, rewriter: Rewriter) -> Replacement:
        parts = op.operands if op.spec is ops.make_tensor_view else (op["pointers"],)
        proved = {value: divisor for value in parts if (divisor := news(value))}
        if not proved:
            return None
        facts = ", ".join(_multiple(value, n, "a size or stride") for value, n in proved.items())
        rewriter.note(f"By the arithmetic that leads here, {facts}")
        return op.rewire({v: rewriter.emit(ops.assume, v, predicate=DivBy(n)) for v, n in proved.items()})

    @rule(ops.for_, ops.loop)
    def assume_carried(op: Op, rewriter: Rewriter) -> Replacement:
        proved = {arg: divisor for arg in carried_args(op) if (divisor := news(arg))}
        if not proved:
            return None
        [body], head = op.regions, Builder(op.loc, rewriter.rule, (op,))
        incoming = dict(zip(proved, fresh(list(proved))))
        for arg, divisor in proved.items():
            head.op(ops.assume, [arg], incoming[arg], predicate=DivBy(divisor))
        facts = ", ".join(_multiple(arg, n, "a carried value") for arg, n in proved.items())
        rewriter.note(f"In every iteration, {facts}")
        args = tuple(incoming.get(arg, arg) for arg in body.args)
        return op.replace(regions=[Block(args, (*head.ops, *body.ops))])

    return rewrite(function, [assume_signature, assume_derived, assume_carried], context.remarks)


PASS = Pass(
    "divisibility",
    "Tells the back end which addresses, sizes and strides are aligned, so that it can use wide accesses.",
    assume_divisibility,
)
