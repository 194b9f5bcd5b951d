"""The type rules that the op table names. Each raises `VerificationError` for an op that breaks it."""

from collections.abc import Callable, Iterable
from typing import Any

from . import types
from .core import Op, Value
from .errors import VerificationError
from .types import Pointer, Scalar, TensorView, TiledView, TileType, tile

Rule = Callable[[Op], None]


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


def same_of(kind: str) -> Rule:
    def rule(op: Op) -> None:
        same(op)
        require(op, _kind(op.result.type) == kind, f"{kind} tiles")

    return rule


def compare(kind: str) -> Rule:
    def rule(op: Op) -> None:
        x, y, result = _tiles(op)
        require(op, x == y and _kind(x) == kind, f"two {kind} tiles of one type")
        require(op, result == tile(types.i1, x.shape), "an i1 result of their shape")

    return rule


def convert(source: str, target: str, widths: Callable[[int, int], bool] = lambda a, b: True) -> Rule:
    def rule(op: Op) -> None:
        x, result = _tiles(op)
        require(op, (_kind(x), _kind(result)) == (source, target), f"{source} in and {target} out")
        require(op, x.shape == result.shape, "one shape")
        require(op, widths(x.element.bits, result.element.bits), "other element widths")

    return rule


def bitcast(op: Op) -> None:
    x, result = _tiles(op)
    require(op, (x.shape, x.element.bits) == (result.shape, result.element.bits), "one shape and width")


def repack(op: Op) -> None:
    x, result = _tiles(op)
    require(op, len(x.shape) == len(result.shape) == 1, "flat tiles")
    require(op, x.size * x.element.bits == result.size * result.element.bits, "as many bits out as in")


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
    require(op, all(n % m == 0 for m, n in zip(part, whole)), "a sub-tile that divides the tile")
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


def indices(op: Op) -> None:
    require(op, all(map(_is_index, op.results)), "integer scalar results")


def tokens(op: Op) -> None:
    require(op, all(type == types.token for type in types_of(op.operands + op.results)), "tokens")


def condition(op: Op) -> None:
    require(op, getattr(op.operands[0].type, "element", None) is types.i1, "an i1 condition")


def tensor_view(op: Op) -> None:
    view = op.result.type
    require(op, isinstance(view, TensorView), "a tensor_view result")
    require(op, op["base"].type == tile(Pointer(view.element)), "a pointer to its elements")
    counts = view.shape.count(None), view.strides.count(None)
    require(op, counts == (len(op["shape"]), len(op["strides"])), "an operand per ? of its type")
    require(op, len(set(types_of(op.operands[1:]))) <= 1, "sizes and strides of one type")


def tiled_view(op: Op) -> None:
    view = op.result.type
    require(op, isinstance(view, TiledView) and view.tensor == op.operands[0].type, "a view of its operand")
    require(op, len(view.tile_shape) == len(view.tensor.shape), "tiles of the array's rank")


def _moved(op: Op) -> Any:
    """The type of the tile that a memory op reads or writes."""
    require(op, op.results[-1].type == types.token, "a token as its last result")
    require(op, op["token"] is None or op["token"].type == types.token, "a token operand")
    return (op.get("value") or op.result).type


def view_access(op: Op) -> None:
    view = op["view"].type
    require(op, isinstance(view, TiledView), "a tiled view")
    require(op, _moved(op) == tile(view.tensor.element, view.tile_shape), "the view's tile type")
    require(op, len(op["index"]) == len(view.tile_shape), "an index per axis")


def array_access(op: Op) -> None:
    view, moved = op["view"].type, _moved(op)
    require(op, isinstance(view, TensorView) and isinstance(moved, TileType), "a tensor_view and a tile")
    require(op, moved.element == view.element, "one element type")
    require(op, len(op["index"]) == len(view.shape) == len(moved.shape), "an index per axis")


def pointer_access(op: Op) -> None:
    pointers = op["pointers"].type
    require(op, _kind(pointers) == "pointer", "pointers")
    require(op, _moved(op) == tile(pointers.element.pointee, pointers.shape), "a value per pointer")
    require(op, op["mask"] is None or op["mask"].type == tile(types.i1, pointers.shape), "a mask per pointer")


def branch(op: Op) -> None:
    require(op, op["condition"].type == tile(types.i1), "a scalar i1 condition")
    require(op, not any(region.args for region in op.regions), "regions without arguments")


def counted_loop(op: Op) -> None:
    require(
        op, _is_index(op["lower"]) and len(set(types_of(op.operands[:3]))) == 1, "bounds of one integer type"
    )
    carried = types_of(op["values"])
    require(op, types_of(op.regions[0].args) == [op["lower"].type, *carried], "a counter and its values")
    require(op, types_of(op.results) == carried, "a result per value")


def loop(op: Op) -> None:
    require(op, types_of(op.regions[0].args) == types_of(op["values"]), "an argument per value")


def combine(keeps_axis: bool) -> Rule:
    def rule(op: Op) -> None:
        inputs, dim = _tiles(op)[: len(op.operands)], op["dim"]
        require(op, len({type.shape for type in inputs}) == 1, "operands of one shape")
        shape = inputs[0].shape
        require(op, 0 <= dim < len(shape) and len(op["identities"]) == len(inputs), "an axis and identities")
        shape = shape if keeps_axis else shape[:dim] + shape[dim + 1 :]
        require(op, types_of(op.results) == [tile(type.element, shape) for type in inputs], f"shape {shape}")
        pairs = [tile(type.element) for type in inputs for _ in range(2)]
        require(op, types_of(op.regions[0].args) == pairs, "two scalar arguments per operand")

    return rule
