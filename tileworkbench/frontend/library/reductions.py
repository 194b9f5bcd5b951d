"""Reductions and scans."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ...ir import OpSpec, Value, ops, types
from ...ir.attributes import Number, Typed
from ...ir.errors import TileTypeError
from ...ir.numerics import representable
from ...language import dtypes as dt
from ...language.dtypes import Category, DType
from ..emitter import Emitter, finish
from ..values import Tile
from . import arguments
from .arguments import Shape, known
from .arithmetic import ADD, AND, GE, LE, LT, MAX, MIN, MUL, NE, OR, where
from .conversion import as_tile, cast, check_storable, coerce, common_shape, exact
from .creation import iota
from .declare import Function, builtin
from .elementwise import Elementwise
from .functions import NOT
from .shapes import with_shape

Combiner = Callable[..., Sequence[Any]]
"""Takes a scalar of each left-hand input, then one of each right-hand input, and gives one of each."""


def _combine(
    cx: Emitter,
    spec: OpSpec,
    xs: Sequence[Tile],
    identities: Sequence[Number],
    axis: int,
    combiner: Combiner,
    **attrs: Any,
) -> list[Tile]:
    cx.forbid_while_combining("another reduction or scan")
    shape = common_shape(*(x.shape for x in xs))
    inputs = [coerce(cx, x, x.dtype, shape) for x in xs]
    pairs = [[Tile(cx, x.dtype, Value(types.tile(x.dtype.element))) for _ in "lr"] for x in xs]
    loc, cx.combining = cx.loc, spec.name
    with cx.inside([]) as body:
        results = combiner(*(left for left, _ in pairs), *(right for _, right in pairs))
        cx.loc, cx.combining = loc, None
        cx.op(ops.yield_, (), [coerce(cx, result, x.dtype, ()) for result, x in zip(results, xs)])
    kept = shape if spec is ops.scan else shape[:axis] + shape[axis + 1 :]
    elements = [x.dtype.element for x in xs]
    starts = [representable(exact(n, x.dtype), x.dtype.element) for n, x in zip(identities, xs)]
    op = cx.op(
        spec,
        [types.tile(element, kept) for element in elements],
        inputs,
        regions=[finish([scalar.ir() for pair in pairs for scalar in pair], body)],
        dim=axis,
        identities=tuple(map(Typed, starts, elements)),
        **attrs,
    )
    return [Tile(cx, x.dtype, result) for x, result in zip(xs, op.results)]


def _reduced_shape(shape: Shape, axes: Sequence[int], keepdims: Any) -> Shape:
    keep = arguments.flag(keepdims, "keepdims")
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes)


def _numbers(cx: Emitter, value: Any) -> Tile:
    x = as_tile(cx, value)
    if x.dtype.category is Category.RESTRICTED:
        raise TileTypeError(f"{x.dtype} cannot be reduced or scanned; convert it with .astype(ct.float32)")
    return cast(cx, x, dt.int32) if x.dtype is dt.bool_ else x


def _identity(rule: Elementwise, dtype: DType, **modes: Any) -> Number:
    """What changes no value at all, not even a NaN or the sign of a zero: a GPU mixes it in at will."""
    attrs = rule.attributes(dtype, **modes)
    if rule is ADD and dtype.is_float:
        return 0.0 if attrs.get("rounding") == "negative_inf" else -0.0
    if rule is ADD or rule is MUL:
        return int(rule is MUL)
    largest = rule is MAX or rule is GE
    if not dtype.is_float:
        return dtype.range[0 if largest else -1]
    return math.nan if not attrs.get("propagate_nan") else -math.inf if largest else math.inf


def _fold_axes(cx: Emitter, rule: Elementwise, value: Any, axis: Any, keepdims: Any, **modes: Any) -> Tile:
    x = _numbers(cx, value)
    identity = _identity(rule, x.dtype, **modes)
    named = range(x.ndim) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    axes = sorted((arguments.axis(entry, x.ndim) for entry in named), reverse=True)
    if len(set(axes)) < len(axes):
        raise TileTypeError(f"axis names an axis twice: {axis}")
    shape = _reduced_shape(x.shape, axes, keepdims)
    for done, dim in enumerate(reversed(axes)):
        [x] = _combine(cx, ops.reduce, [x], [identity], dim - done, lambda a, b: [rule(cx, a, b, **modes)])
    return with_shape(cx, x, shape)


def _doc(name: str, summary: str, result: str) -> str:
    return f"{summary}\n\n>>> print(ct.{name}(ct.load(matrix, (0, 0), (2, 4)), axis=1))\n{result}"


_AXES = "along one axis, a tuple of axes, or by default all. `keepdims` leaves them with size 1."


def _total(name: str, rule: Elementwise, noun: str, result: str) -> Function:
    def apply(
        cx: Emitter,
        x: Any,
        /,
        axis: Any = None,
        *,
        keepdims: Any = False,
        rounding_mode: Any = None,
        flush_to_zero: Any = False,
    ) -> Tile:
        return _fold_axes(
            cx, rule, x, axis, keepdims, rounding_mode=rounding_mode, flush_to_zero=flush_to_zero
        )

    summary = f"The {noun} {_AXES}\n\nIt is computed in the tile's own dtype, so widen narrow floats first."
    return builtin(apply, name=name, doc=_doc(name, summary, result))


def _extreme(name: str, rule: Elementwise, noun: str, result: str) -> Function:
    def apply(
        cx: Emitter,
        x: Any,
        /,
        axis: Any = None,
        *,
        keepdims: Any = False,
        flush_to_zero: Any = False,
        propagate_nan: Any = False,
    ) -> Tile:
        return _fold_axes(
            cx, rule, x, axis, keepdims, flush_to_zero=flush_to_zero, propagate_nan=propagate_nan
        )

    summary = f"The {noun} element {_AXES}\n\nNaNs are skipped unless `propagate_nan` is set."
    return builtin(apply, name=name, doc=_doc(name, summary, result))


def _position(name: str, no_worse: Elementwise, noun: str, result: str) -> Function:
    def apply(
        cx: Emitter, x: Any, /, axis: Any = None, *, keepdims: Any = False, propagate_nan: Any = False
    ) -> Tile:
        x, nan_wins = _numbers(cx, x), arguments.flag(propagate_nan, "propagate_nan")
        axes = range(x.ndim) if axis is None else [arguments.axis(axis, x.ndim)]
        shape = _reduced_shape(x.shape, axes, keepdims)
        x, dim = (with_shape(cx, x, (math.prod(x.shape),)), 0) if axis is None else (x, axes[0])
        along = tuple(size if i == dim else 1 for i, size in enumerate(x.shape))
        positions = with_shape(cx, iota(cx, x.shape[dim], dt.int32), along)

        def as_good(a: Tile, b: Tile) -> Tile | Number:
            by_size, decisive = no_worse(cx, a, b), a if nan_wins else b
            return OR(cx, by_size, NE(cx, decisive, decisive)) if x.dtype.is_float else by_size

        def pick(a: Tile, i: Tile, b: Tile, j: Tile) -> list[Tile]:
            left = AND(cx, as_good(a, b), OR(cx, LT(cx, i, j), NOT(cx, as_good(b, a))))
            return [cx.call(where, left, a, b), cx.call(where, left, i, j)]

        identities = [_identity(no_worse, x.dtype, propagate_nan=nan_wins), 0]
        _, found = _combine(cx, ops.reduce, [x, positions], identities, dim, pick)
        return with_shape(cx, found, shape)

    summary = (
        f"The int32 position of the first {noun} element along an axis, or by default in the flattened tile."
        "\n\nNaNs are skipped unless `propagate_nan` is set."
    )
    return builtin(apply, name=name, doc=_doc(name, summary, result))


def _running(name: str, rule: Elementwise, noun: str, result: str) -> Function:
    def apply(
        cx: Emitter,
        x: Any,
        /,
        axis: Any = 0,
        *,
        reverse: Any = False,
        rounding_mode: Any = None,
        flush_to_zero: Any = False,
    ) -> Tile:
        def step(a: Tile, b: Tile) -> list[Any]:
            return [rule(cx, a, b, rounding_mode=rounding_mode, flush_to_zero=flush_to_zero)]

        x, reverse = _numbers(cx, x), arguments.flag(reverse, "reverse")
        identity, dim = _identity(rule, x.dtype, rounding_mode=rounding_mode), arguments.axis(axis, x.ndim)
        return _combine(cx, ops.scan, [x], [identity], dim, step, reverse=reverse)[0]

    summary = f"The running {noun} along an axis, each element included; with `reverse`, from the far end."
    return builtin(apply, name=name, doc=_doc(name, summary, result))


sum = _total("sum", ADD, "sum", "[6, 22]")
prod = _total("prod", MUL, "product", "[0, 840]")
max = _extreme("max", MAX, "largest", "[3, 7]")
min = _extreme("min", MIN, "smallest", "[0, 4]")
argmax = _position("argmax", GE, "largest", "[3, 3]")
argmin = _position("argmin", LE, "smallest", "[0, 0]")
cumsum = _running("cumsum", ADD, "sum", "[[0, 1, 3, 6], [4, 9, 15, 22]]")
cumprod = _running("cumprod", MUL, "product", "[[0, 0, 0, 0], [4, 20, 120, 840]]")


def _custom(
    cx: Emitter, spec: OpSpec, x: Any, axis: Any, func: Any, identity: Any, **attrs: Any
) -> list[Tile]:
    several = isinstance(x, tuple)
    xs = [as_tile(cx, tile) for tile in (x if several else (x,))]

    def one_each(value: Any, what: str) -> tuple[Any, ...]:
        if several and not (xs and isinstance(value, tuple) and len(value) == len(xs)):
            raise arguments.wrong(value, what, f"a tuple with an entry for each of the {len(xs)} tiles")
        return tuple(arguments.scalar(entry, what) for entry in (value if several else (value,)))

    def combiner(*scalars: Tile) -> list[Any]:
        results = one_each(cx.call(func, *scalars), "The function's result")
        return [check_storable(r, tile.dtype, "The function's result") for r, tile in zip(results, xs)]

    identities = [known(entry) for entry in one_each(identity, "identity")]
    if any(isinstance(entry, Tile) for entry in identities):
        raise TileTypeError("identity must be a compile-time constant")
    dim = arguments.axis(axis, len(common_shape(*(tile.shape for tile in xs))))
    return _combine(cx, spec, xs, identities, dim, combiner, **attrs)


@builtin
def reduce(cx: Emitter, x: Any, /, axis: Any, func: Any, identity: Any, *, keepdims: Any = False) -> Any:
    """Combines the elements along an axis with your own associative and commutative `func(a, b)` on scalars.

    For a tuple of tiles, `func` takes a scalar of each, then another of each, and returns a tuple; `identity`
    is a tuple too. `func` cannot branch, loop or touch memory: use `where`. A GPU may combine `identity` with
    the elements any number of times, so it must change nothing.

    >>> print(ct.reduce(ct.arange(4, dtype=ct.int32), 0, lambda a, b: a | b, 0))
    3
    """
    results = _custom(cx, ops.reduce, x, axis, func, identity)
    if arguments.flag(keepdims, "keepdims"):
        shape = results[0].shape
        dim = arguments.axis(axis, len(shape) + 1)
        results = [with_shape(cx, tile, (*shape[:dim], 1, *shape[dim:])) for tile in results]
    return tuple(results) if isinstance(x, tuple) else results[0]


@builtin
def scan(cx: Emitter, x: Any, /, axis: Any, func: Any, identity: Any, *, reverse: Any = False) -> Any:
    """The running combination along an axis by your own associative `func`, which is written as for `reduce`.

    >>> print(ct.scan(ct.astile((1, 5, 2, 7), dtype=ct.int32), 0, lambda a, b: max(a, b), 0))
    [1, 5, 5, 7]
    """
    results = _custom(cx, ops.scan, x, axis, func, identity, reverse=arguments.flag(reverse, "reverse"))
    return tuple(results) if isinstance(x, tuple) else results[0]
