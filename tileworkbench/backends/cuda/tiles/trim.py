"""Spares a row that is much shorter than its tile the arithmetic on its padding.

The kernel's body goes into a short loop over the lengths that the row might have, and runs in the one
iteration that fits. NVRTC unrolls that loop. In each copy the masks of the last registers are then constant,
so their loads and stores go, and what was computed from equal padding is computed once.
"""

from ....ir import Block, Builder, Function, Op, Trait, Value, ops, types
from ....ir.edit import with_body
from ....ir.rewriter import Replacement, Rewriter, rewrite, rule
from ....passes import Context, Pass
from ..layouts.coalescing import by_distance, is_access
from ..layouts.layout import REARRANGING, bits_below
from ..layouts.plan import plan
from ..layouts.relations import UNROLLED
from ..layouts.steps import ZERO, Low, Steps
from ..layouts.work import HEAVY, instructions_per_element
from .shapes import resized, stretched

_MOST_CHUNKS = 8
_MOST_COPIED = 80
"""With more instructions for each element, the copies take too long to compile."""
_INDEX = types.tile(types.i32)


def _parameter(value: Value, function: Function) -> Value | None:
    """The int32 parameter that every element of `value` equals."""
    while (op := function.definitions.get(value)) and op.spec in (*REARRANGING, ops.assume, ops.exti):
        if op.get("signedness") == "unsigned":
            return None
        value = op["source"]
    return value if value in function.params and value.type == _INDEX else None


def _row_tests(function: Function, steps: Steps) -> dict[Op, tuple[Value, int]]:
    """Each test of a position in a tile against a parameter, with that parameter and the tile's length."""
    tests = {}
    for op in function.ops:
        if op.spec is ops.cmpi and op["predicate"] == "less_than" and op["lhs"].type.element.bits >= 32:
            walk, size = steps[op["lhs"]], _parameter(op["rhs"], function)
            moves = [step for step in walk.steps if step != ZERO]
            if size and walk.first == ZERO and moves and moves == list(map(Low, bits_below(1 << len(moves)))):
                tests[op] = size, 1 << len(moves)
    return tests


def _chunks(function: Function, context: Context, length: int) -> int:
    """Into how many parts the registers of the largest access cut a row."""
    planned = plan(function, context)
    access = max(filter(is_access, function.ops), key=lambda op: op["pointers"].type.size)
    layout, row = planned.layouts.get(access.results[-1]), by_distance(access, planned.steps)
    if layout is None:
        return 1
    chunks = 1
    for bit in reversed(row[: len(bits_below(length))]):
        if bit not in layout.registers or chunks == _MOST_CHUNKS:
            break
        chunks *= 2
    return chunks


def trim(function: Function, context: Context) -> Function:
    unsuited = any(op.spec is ops.if_ or op.spec.has(Trait.LOOP | Trait.PRODUCT) for op in function.ops)
    if unsuited or not any(map(is_access, function.ops)):
        return function
    tests = _row_tests(function, Steps(function))
    length = max((length for _, length in tests.values()), default=0)
    tests = {op: test for op, test in tests.items() if test[1] == length}
    if not tests or not HEAVY <= instructions_per_element(function, length) <= _MOST_COPIED:
        return function
    if (chunks := _chunks(function, context, length)) < 4:
        return function
    return _copied(function, context, tests, length, chunks)


def _copied(
    function: Function, context: Context, tests: dict[Op, tuple[Value, int]], length: int, chunks: int
) -> Function:
    """In the copy for one `length`, positions are `sure` to pass the tests up to a chunk before it."""
    head, chunk = Builder(function.loc, UNROLLED), length // chunks
    sizes = list(dict.fromkeys(size for size, _ in tests.values()))
    bound, inner = Value(_INDEX, "length"), Builder(function.loc, UNROLLED)
    shortest, full = length // 2 + chunk, inner.constant(length, _INDEX)
    sure = inner.emit(ops.subi, bound, inner.constant(chunk, _INDEX))
    sure = inner.select(inner.compare("less_than", bound, full), sure, inner.constant(0, _INDEX))
    chosen = _fitting_length(head, sizes, chunk, shortest, length)
    by_result = {op.result for op in tests}

    @rule(ops.cmpi)
    def bound_row(op: Op, rewriter: Rewriter) -> Replacement:
        if op.result not in by_result:
            return None
        rewriter.note("")
        positions = op["lhs"]
        surely, possibly = (
            rewriter.compare(
                "less_than",
                positions,
                stretched(rewriter, resized(rewriter, limit, positions.type.element), positions.type.shape),
            )
            for limit in (sure, bound)
        )
        exactly = rewriter.compare("less_than", *op.operands, signedness=op["signedness"])
        return rewriter.emit(ops.ori, surely, rewriter.emit(ops.andi, possibly, exactly))

    fits, other = Builder(function.loc, UNROLLED), Builder(function.loc, UNROLLED)
    *fits.ops, end = rewrite(function, [bound_row]).body.ops
    for arm in fits, other:
        arm.op(ops.yield_, ())
    inner.op(ops.if_, (), inner.compare("equal", bound, chosen), regions=[fits.block(), other.block()])
    inner.op(ops.continue_, ())
    limits = [head.constant(number, _INDEX) for number in (shortest, length + 1, chunk)]
    loop = head.op(ops.for_, (), *limits, regions=[inner.block([bound])])
    lengths = ", ".join(map(str, range(shortest, length, chunk)))
    context.applied(loop, f"Rows of up to {lengths} elements skip the rest of the tile's {length}")
    return with_body(function, Block(function.params, (*head.ops, end)))


def _fitting_length(builder: Builder, sizes: list[Value], chunk: int, shortest: int, length: int) -> Value:
    """The multiple of `chunk` to which all the sizes round up, if that is one of the short lengths."""
    whole, one, low_bits = (builder.constant(number, _INDEX) for number in (length, 1, chunk - 1))
    lasts = (builder.emit(ops.subi, builder.emit(ops.mini, size, whole), one) for size in sizes)
    first, *others = [builder.emit(ops.addi, builder.emit(ops.ori, last, low_bits), one) for last in lasts]
    agree = builder.compare("greater_than_or_equal", first, builder.constant(shortest, _INDEX))
    for other in others:
        agree = builder.emit(ops.andi, agree, builder.compare("equal", other, first))
    return builder.select(agree, first, whole)


PASS = Pass("trim", "Lets short rows skip the registers that would hold only padding.", trim)
