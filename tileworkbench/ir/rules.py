"""The type rules that the op table names. Each raises `VerificationError` for an op that breaks it."""

from collections.abc import Callable, Iterable
from typing import Any

from . import types
from .attributes import Bounded, DivBy
from .core import Op, Value
from .errors import VerificationError
from .spec import Trait
from .types import Pointer, Scalar, TensorView, TiledView, TileType, tile

Rule = Callable[[Op], None]

_ARITHMETIC = {
    "integer": (types.i1, types.i8, types.i16, types.i32, types.i64),
    "float": (types.f16, types.bf16, types.f32, types.f64),
}
_ACCUMULATORS = {
    types.bf16: (types.f32,),
    types.tf32: (types.f32,),
    types.f32: (types.f32,),
    types.f64: (types.f64,),
}


def require(op: Op, holds: object, what: str) -> None:
    if not holds:
        given = ", ".join(str(value.type) for value in op.operands)
        made = ", ".join(str(value.type) for value in op.results)
        raise VerificationError(f"{op.spec.name} needs {what}, but is ({given}) -> ({made})", op.loc)


def types_of(values: Iterable[Value]) -> list[Any]:
    return [value.type for value in values]


def _tiles(op: Op) -> list[TileType]:
    """The types of the operands and then the results, which must all be tiles."""
    found = types_of(op.operands + op.results)
    require(op, all(isinstance(type, TileType) for type in found), "tiles")
    return found


def _kind(type: Any) -> str:
    if not isinstance(type, TileType):
        return "other"
    return "pointer" if isinstance(type.element, Pointer) else "float" if type.element.is_float else "integer"


def _is_index(value: Value) -> bool:
    return _kind(value.type) == "integer" and not value.type.shape


def unchecked(op: Op) -> None:
    """For terminators, which the verifier checks against the op they leave."""


def same(op: Op) -> None:
    require(op, len(set(types_of(op.operands + op.results))) == 1, "one type throughout")


def arithmetic(kind: str) -> Rule:
    elements = _ARITHMETIC[kind]
    wanted = f"tiles of {' or '.join(map(str, elements))}"

    def rule(op: Op) -> None:
        same(op)
        type, rounding = op.result.type, op.attrs.get("rounding")
        require(op, isinstance(type, TileType) and type.element in elements, wanted)
        fast = rounding in ("approx", "full") and rounding != op.spec.defaults["rounding"]
        if fast or op.attrs.get("flush_to_zero"):
            require(op, type.element is types.f32, "f32 to approximate or to flush to zero")
        if rounding == "negative_inf":
            require(op, op.attrs.get("signedness") != "unsigned", "signed operands to round down")

    return rule


def compare(kind: str) -> Rule:
    def rule(op: Op) -> None:
        x, y, result = _tiles(op)
        require(op, x == y and x.element in _ARITHMETIC[kind], f"two {kind} tiles of one type")
        require(op, result == tile(types.i1, x.shape), "an i1 result of their shape")

    return rule


def convert(source: str, target: str, widths: Callable[[int, int], bool] = lambda a, b: True) -> Rule:
    def rule(op: Op) -> None:
        x, result = _tiles(op)
        require(op, (_kind(x), _kind(result)) == (source, target), f"{source} in and {target} out")
        require(op, x.shape == result.shape, "one shape")
        require(op, widths(x.element.bits, result.element.bits), "other element widths")
        require(op, x != result or source == "pointer", "two different types")
        if {source, target} == {"integer", "pointer"}:
            require(op, x.element.bits == result.element.bits, "64-bit addresses")

    return rule


def bitcast(op: Op) -> None:
    x, result = _tiles(op)
    require(op, (x.shape, x.element.bits) == (result.shape, result.element.bits), "one shape and width")
    require(op, "pointer" not in (_kind(x), _kind(result)), "numbers")


def repack(op: Op) -> None:
    x, result = _tiles(op)
    require(op, len(x.shape) == len(result.shape) == 1, "flat tiles")
    require(op, x.size * x.element.bits == result.size * result.element.bits, "as many bits out as in")
    require(op, types.i8 in (x.element, result.element), "bytes on one side")
    require(op, x.element.bits != result.element.bits, "other element widths")


def with_integers(kind: str) -> Rule:
    def rule(op: Op) -> None:
        x, n, result = _tiles(op)
        require(op, x == result and _kind(x) == kind, f"a {kind} tile in and out")
        require(op, _kind(n) == "integer" and n.shape == x.shape, "integers of the same shape")

    return rule


def select(op: Op) -> None:
    condition, x, y, result = _tiles(op)
    require(op, x == y == result and condition == tile(types.i1, x.shape), "an i1 mask and one type")


def constant(op: Op) -> None:
    [result] = _tiles(op)
    require(op, isinstance(result.element, Scalar), "a numeric result")
    require(op, not isinstance(op["value"], tuple) or len(op["value"]) == result.size, "a value per element")


def iota(op: Op) -> None:
    require(
        op, _kind(op.result.type) == "integer" and len(op.result.type.shape) == 1, "a flat integer result"
    )
    require(op, op.result.type.size <= 1 << op.result.type.element.bits, "a type that holds every index")


def _reshaped(op: Op) -> tuple[tuple[int, ...], tuple[int, ...]]:
    x, *_, result = _tiles(op)
    require(op, x.element == result.element, "one element type")
    return x.shape, result.shape


def reshape(op: Op) -> None:
    _reshaped(op)
    require(op, op.operands[0].type.size == op.result.type.size, "as many elements out as in")


def broadcast(op: Op) -> None:
    old, new = _reshaped(op)
    require(op, len(old) == len(new) and all(a in (1, b) for a, b in zip(old, new)), "to stretch only size 1")


def permute(op: Op) -> None:
    old, new = _reshaped(op)
    require(op, sorted(op["permutation"]) == list(range(len(old))), "each axis once")
    require(op, new == tuple(old[axis] for axis in op["permutation"]), "the permuted shape")


def cat(op: Op) -> None:
    x, y, result = _tiles(op)
    require(op, x.element == y.element == result.element, "one element type")
    require(
        op, 0 <= op["dim"] < len(x.shape) == len(y.shape) == len(result.shape), "one rank that has the axis"
    )
    for axis, (a, b, c) in enumerate(zip(x.shape, y.shape, result.shape)):
        require(op, a + b == c if axis == op["dim"] else a == b == c, "shapes that join")


def _sub_tile(op: Op, part: tuple[int, ...], whole: tuple[int, ...]) -> None:
    require(op, len(part) == len(whole) == len(op["indices"]), "one rank and an index per axis")
    require(op, all(m and n % m == 0 for m, n in zip(part, whole)), "a sub-tile that divides the tile")
    require(op, all(index.type == tile(types.i32) for index in op["indices"]), "i32 indices")


def extract(op: Op) -> None:
    whole, part = _reshaped(op)
    _sub_tile(op, part, whole)


def insert(op: Op) -> None:
    _sub_tile(op, *_reshaped(op))
    require(op, op["destination"].type == op.result.type, "the destination's type as result")


def mma(op: Op) -> None:
    x, y, acc, *_, result = _tiles(op)
    require(op, acc == result and len(x.shape) == len(y.shape) in (2, 3), "matrices and an accumulator")
    require(op, (*x.shape[:-2], x.shape[-1]) == y.shape[:-1], "inner sizes that agree")
    require(op, acc.shape == (*x.shape[:-1], y.shape[-1]), "an accumulator of the product's shape")


def mmaf(op: Op) -> None:
    mma(op)
    x, y, acc = (value.type.element for value in op.operands)
    require(op, x == y and x.is_float, "matrices of one float type")
    require(op, acc in _ACCUMULATORS.get(x, (types.f16, types.f32)), "an accumulator that suits them")


def mmai(op: Op) -> None:
    mma(op)
    elements = [value.type.element for value in op.operands]
    require(op, elements == [types.i8, types.i8, types.i32], "i8 matrices and an i32 accumulator")


def grid(op: Op) -> None:
    require(op, set(types_of(op.results)) == {tile(types.i32)}, "i32 scalar results")


def sizes_of(kind: Any) -> Rule:
    def rule(op: Op) -> None:
        view = op["source"].type
        require(op, isinstance(view, kind), "another kind of view")
        require(op, len(op.results) == len(getattr(view, "tensor", view).shape), "a result per axis")
        require(op, all(map(_is_index, op.results)), "integer scalar results")

    return rule


def address(op: Op) -> None:
    require(op, _kind(op.result.type) == "pointer" and not op.result.type.shape, "a scalar pointer as result")


def assume(op: Op) -> None:
    same(op)
    type = op.result.type
    match op["predicate"]:
        case DivBy(divisor, every, along):
            require(op, 0 < divisor <= 1 << 62, "a positive divisor")
            require(op, (every is None) == (along is None), "both or neither of every and along")
            require(
                op,
                _kind(type) in ("integer", "pointer") or isinstance(type, TensorView),
                "integers or pointers",
            )
        case Bounded(lower, upper):
            require(op, _kind(type) == "integer", "integers")
            half = 1 << type.element.bits - 1
            limits = [-half, *(bound for bound in (lower, upper) if bound is not None), half - 1]
            require(op, limits == sorted(limits), "bounds in order, within the signed range")


def print_(op: Op) -> None:
    _ordered(op)
    require(op, all(isinstance(value.type, TileType) for value in op["values"]), "tiles")
    require(op, op["format"].replace("%%", "").count("%") == len(op["values"]), "a value per conversion")


def join(op: Op) -> None:
    tokens(op)
    require(op, len(op.operands) > 1, "two tokens or more")


def tokens(op: Op) -> None:
    require(op, all(type == types.token for type in types_of(op.operands + op.results)), "tokens")


def condition(op: Op) -> None:
    require(op, _tiles(op)[0].element is types.i1, "an i1 condition")


def tensor_view(op: Op) -> None:
    view = op.result.type
    require(op, isinstance(view, TensorView), "a tensor_view result")
    require(op, op["base"].type == tile(Pointer(view.element)), "a pointer to its elements")
    counts = view.shape.count(None), view.strides.count(None)
    require(op, counts == (len(op["shape"]), len(op["strides"])), "an operand per ? of its type")
    require(op, len(set(types_of(op.operands[1:]))) <= 1, "sizes and strides of one type")
    require(op, all(map(_is_index, op.operands[1:])), "integer scalars as sizes and strides")
    require(op, len(view.shape) == len(view.strides), "a stride per axis")
    require(op, all(n is None or n > 0 for n in view.shape + view.strides), "positive constants in its type")


def tiled_view(kind: Any) -> Rule:
    def rule(op: Op) -> None:
        view = op.result.type
        require(
            op, isinstance(view, kind) and view.tensor == op.operands[0].type, "such a view of its operand"
        )
        axes = list(range(len(view.tile_shape)))
        require(op, 0 < len(axes) == len(view.tensor.shape), "tiles of the array's rank, above 0")
        require(op, all(size.bit_count() == 1 for size in view.tile_shape), "tile sizes that are powers of 2")
        require(op, view.padding in (None, "zero") or view.tensor.element.is_float, "floats for this padding")
        if kind is types.GatherScatterView:
            require(op, view.sparse_dim in axes, "a sparse axis that the array has")
        else:
            require(op, sorted(view.dim_map) == axes, "each axis once in dim_map")
        if kind is types.StridedView:
            require(op, len(view.steps) == len(axes) and min(view.steps) > 0, "a positive step per axis")

    return rule


def _ordered(op: Op) -> None:
    require(op, op.results[-1].type == types.token, "a token as its last result")
    require(op, op["token"] is None or op["token"].type == types.token, "a token operand")


def _moved(op: Op) -> Any:
    """The type of the tile that a memory op reads or writes."""
    _ordered(op)
    require(op, (op["order"] == "weak") == (op["scope"] is None), "a scope unless its order is weak")
    if op.spec.has(Trait.READS) != op.spec.has(Trait.WRITES):
        own = "acquire" if op.spec.has(Trait.READS) else "release"
        require(op, op["order"] in ("weak", "relaxed", own), f"weak, relaxed or {own} order")
    moved = (op.get("value") or op.result).type
    require(op, isinstance(moved, TileType), "a tile")
    if mode := op.attrs.get("mode"):
        fits = moved.element.is_float == (mode == "addf") or mode == "xchg"
        require(op, fits and (mode == "addf" or moved.element.bits >= 32), f"elements that {mode} takes")
    return moved


def _indexed(op: Op, rank: int, sparse_dim: int | None = None) -> None:
    require(op, len(op["index"]) == rank and len(op["inbounds"]) in (0, rank), "an index per axis")
    require(op, all(_kind(index.type) == "integer" for index in op["index"]), "integer indices")
    dense = [index for axis, index in enumerate(op["index"]) if axis != sparse_dim]
    require(op, all(map(_is_index, dense)) and len(set(types_of(dense))) <= 1, "scalar indices of one type")


def view_access(op: Op) -> None:
    view = op["view"].type
    require(op, isinstance(view, TiledView), "a tiled view")
    require(op, _moved(op) == tile(view.tensor.element, view.tile_shape), "the view's tile type")
    _indexed(op, len(view.tile_shape), getattr(view, "sparse_dim", None))
    if "mode" in op.attrs:
        require(op, view.padding is None, "a view without padding")


def array_access(op: Op) -> None:
    view, moved = op["view"].type, _moved(op)
    require(op, isinstance(view, TensorView), "a tensor_view")
    require(op, moved.element == view.element, "one element type")
    require(op, len(op["index"]) == len(view.shape) == len(moved.shape), "an index per axis")


def pointer_access(op: Op) -> None:
    pointers = op["pointers"].type
    require(op, _kind(pointers) == "pointer", "pointers")
    values = [op.get("padding"), op.get("expected"), *op.results[:-1]]
    found = {_moved(op), *(value.type for value in values if value)}
    require(op, found == {tile(pointers.element.pointee, pointers.shape)}, "a value per pointer")
    require(op, op["mask"] is None or op["mask"].type == tile(types.i1, pointers.shape), "a mask per pointer")


def _no_views(op: Op) -> None:
    carried = types_of(op.operands + op.results)
    require(
        op, all(isinstance(type, TileType | types.TokenType) for type in carried), "tiles and tokens only"
    )


def branch(op: Op) -> None:
    _no_views(op)
    require(op, op["condition"].type == tile(types.i1), "a scalar i1 condition")
    require(op, not any(region.args for region in op.regions), "regions without arguments")


def counted_loop(op: Op) -> None:
    _no_views(op)
    require(
        op, _is_index(op["lower"]) and len(set(types_of(op.operands[:3]))) == 1, "bounds of one integer type"
    )
    carried = types_of(op["values"])
    require(op, types_of(op.regions[0].args) == [op["lower"].type, *carried], "a counter and its values")
    require(op, types_of(op.results) == carried, "a result per value")


def loop(op: Op) -> None:
    _no_views(op)
    require(op, types_of(op.regions[0].args) == types_of(op["values"]), "an argument per value")


def combine(keeps_axis: bool) -> Rule:
    def rule(op: Op) -> None:
        inputs, dim = _tiles(op)[: len(op.operands)], op["dim"]
        require(op, len({type.shape for type in inputs}) == 1, "operands of one shape")
        shape = inputs[0].shape
        require(op, 0 <= dim < len(shape) and len(op["identities"]) == len(inputs), "an axis and identities")
        elements = [identity.element for identity in op["identities"]]
        require(op, elements == [type.element for type in inputs], "identities of the operands' types")
        shape = shape if keeps_axis else shape[:dim] + shape[dim + 1 :]
        require(op, types_of(op.results) == [tile(type.element, shape) for type in inputs], f"shape {shape}")
        pairs = [tile(type.element) for type in inputs for _ in range(2)]
        require(op, types_of(op.regions[0].args) == pairs, "two scalar arguments per operand")

    return rule
