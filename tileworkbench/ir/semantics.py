"""The NumPy functions of pure ops, shared by the constant folder and the interpreter.

Each takes the op and its operands. A tile is an array with one leading batch axis, whose length is
1 or the number of blocks, and is held as `numerics` describes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import types
from .core import Op
from .numerics import Array, from_bits, held_dtype, rounded, stored_dtype, to_bits, unsigned
from .rounding import DIRECTED, FORMATS, exact_product, exact_sum, flushed, toward

Function = Callable[..., Array]

_ONE_THREAD = 1 << 18
"""The most multiplications in a matrix product for which OpenBLAS starts no threads."""


def evaluate(op: Op, *operands: Array) -> Array:
    """The result of a pure op, rounded to its type. Call it with NumPy's warnings off."""
    assert op.spec.numpy is not None
    return op.spec.numpy(op, *operands)


def _result(op: Op, x: Array) -> Array:
    return rounded(x, op.results[0].type.element)


def _read(op: Op, x: Array, field: str = "signedness") -> Array:
    """Integers as the op's signedness reads them."""
    if x.dtype == np.bool_:
        return -x.view(np.int8) if op.attrs.get(field) == "signed" else x.view(np.uint8)
    return unsigned(x) if op.attrs.get(field) == "unsigned" else x


def real(function: Callable[..., Any]) -> Function:
    """A float op from its NumPy function."""

    def apply(op: Op, *operands: Array) -> Array:
        element, flush = op.results[0].type.element, op.attrs.get("flush_to_zero")
        if flush:
            operands = tuple(map(flushed, operands))
        if (mode := op.attrs.get("rounding")) in DIRECTED:
            result = rounded(_directed(function, mode, operands), element, mode)
        else:
            result = rounded(function(*operands), element)
        return flushed(result) if flush else result

    return apply


def _directed(function: Callable[..., Any], mode: str, operands: tuple[Array, ...]) -> Array:
    """The float64 result in a directed mode. Rounding it again in that mode loses nothing."""
    wide = [x.astype(np.float64) for x in operands]
    nearest, error = _WITH_ERROR[function](*wide)
    overflowed = np.isinf(nearest)
    for x in wide:
        overflowed = overflowed & np.isfinite(x) & (x != 0)
    result = toward(nearest, np.where(overflowed, -nearest, error), mode)
    if mode == "negative_inf" and function in (np.add, np.subtract):
        # Rounding down, an exact cancellation gives -0.
        return np.where(nearest == 0, -function(*(-x for x in wide)), result)
    return result


def _exact_quotient(x: Array, y: Array) -> tuple[Array, Array]:
    product, error = exact_product(quotient := x / y, y)
    return quotient, (x - product - error) * np.sign(y)


def _exact_root(x: Array) -> tuple[Array, Array]:
    square, error = exact_product(root := np.sqrt(x), root)
    return root, x - square - error


def _exact_fma(x: Array, y: Array, z: Array) -> tuple[Array, Array]:
    product, product_error = exact_product(x, y)
    total, total_error = exact_sum(product, z)
    small, smallest = exact_sum(total_error, product_error)
    result, error = exact_sum(total, small)
    return np.where(np.isfinite(small) & (small != 0), result, total), error + smallest


def _fma(x: Array, y: Array, z: Array) -> Array:
    """A product of narrower floats is exact in float64."""
    return _exact_fma(x, y, z)[0] if x.dtype == np.float64 else np.multiply(x, y, dtype=np.float64) + z


_WITH_ERROR: dict[Any, Callable[..., tuple[Array, Array]]] = {
    np.add: exact_sum,
    np.subtract: lambda x, y: exact_sum(x, -y),
    np.multiply: exact_product,
    np.divide: _exact_quotient,
    np.sqrt: _exact_root,
    _fma: _exact_fma,
}
fma = real(_fma)


def power(x: Array, y: Array) -> Array:
    """NumPy's `power` is slow, and a square is by far the commonest."""
    squares = (y == 2).all() and np.broadcast_shapes(x.shape, y.shape) == x.shape
    return x * x if squares else np.power(x, y)


def integer(function: Callable[..., Any]) -> Function:
    """An integer op from its NumPy function."""
    return lambda op, *operands: _result(op, function(*(_read(op, x) for x in operands)))


def identity(op: Op, x: Array) -> Array:
    return x


def constant(op: Op) -> Array:
    type = op.result.type
    values = np.array(op["value"], held_dtype(type.element))
    return values.reshape(1, *type.shape) if values.ndim else np.broadcast_to(values, (1, *type.shape))


def iota(op: Op) -> Array:
    return _result(op, np.arange(op.result.type.size)[None])


def _extreme(propagating: np.ufunc, ignoring: np.ufunc, on_tie: np.ufunc) -> Function:
    """`maxf` or `minf`. On a tie the bits are combined, which puts -0 below +0."""

    def apply(op: Op, x: Array, y: Array) -> Array:
        if op["flush_to_zero"]:
            x, y = flushed(x), flushed(y)
        result = (propagating if op["propagate_nan"] else ignoring)(x, y)
        if (tie := x == y).any():
            on_tie(unsigned(x), unsigned(y), out=unsigned(result), where=tie)
        return result

    return apply


maxf = _extreme(np.maximum, np.fmax, np.bitwise_and)
minf = _extreme(np.minimum, np.fmin, np.bitwise_or)


def divi(op: Op, x: Array, y: Array) -> Array:
    x, y = _read(op, x), _read(op, y)
    floor = x // y
    inexact = floor * y != x
    if op["rounding"] == "positive_inf":
        floor = floor + inexact
    elif op["rounding"] == "zero":
        floor = floor + (inexact & (floor < 0))
    return _result(op, floor)


def mulhii(op: Op, x: Array, y: Array) -> Array:
    x, y = unsigned(x).astype(np.uint64), unsigned(y).astype(np.uint64)
    if (bits := op.result.type.element.bits) < 64:
        return _result(op, x * y >> bits)
    low = 0xFFFFFFFF
    middle = (x >> 32) * (y & low) + ((x & low) * (y & low) >> 32)
    return _result(
        op, (x >> 32) * (y >> 32) + (middle >> 32) + ((middle & low) + (x & low) * (y >> 32) >> 32)
    )


_COMPARE = {
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less_than": np.less,
    "less_than_or_equal": np.less_equal,
    "greater_than": np.greater,
    "greater_than_or_equal": np.greater_equal,
}


def cmpi(op: Op, x: Array, y: Array) -> Array:
    return _COMPARE[op["predicate"]](_read(op, x), _read(op, y))


def cmpf(op: Op, x: Array, y: Array) -> Array:
    result = _COMPARE[op["predicate"]](x, y)
    unordered = op["ordering"] == "unordered"
    if unordered == (op["predicate"] == "not_equal"):
        return result
    return np.where(np.isnan(x) | np.isnan(y), unordered, result)


def select(op: Op, condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)


def convert(op: Op, x: Array) -> Array:
    """`exti`, `trunci`, `itof` and `ftof`."""
    source, target = op.operands[0].type.element, op.result.type.element
    if source is types.i4 and op.get("signedness") == "unsigned":
        x = x & 15
    if source.is_float and source.bits < 32 and target is types.f32:
        return x
    return converted(_read(op, x), target, op.attrs.get("rounding", "nearest_even"))


def converted(x: Array, target: types.Element, rounding: str = "nearest_even") -> Array:
    """Floats of 8 bits or fewer saturate, as on the GPU."""
    if target.is_float and target.bits <= 8:
        x = x.clip(-FORMATS[target].largest, FORMATS[target].largest)
    return rounded(x, target, rounding)


def ftoi(op: Op, x: Array) -> Array:
    """Values out of range, which are undefined, saturate. To `i1`, all but zero are true, as on the GPU."""
    if op.result.type.element is types.i1:
        return x != 0
    limits = np.iinfo(
        f"{'u' if op['signedness'] == 'unsigned' else 'i'}{types.bytes_of(op.result.type.element)}"
    )
    whole = np.nan_to_num(np.trunc(x.astype(np.float64)))
    inside = np.maximum(whole, limits.min).astype(limits.dtype)
    return _result(op, np.where(whole >= limits.max, limits.dtype.type(limits.max), inside))


def bitcast(op: Op, x: Array) -> Array:
    return from_bits(to_bits(x, op.operands[0].type.element), op.result.type.element)


def pack(op: Op, x: Array) -> Array:
    element = op.operands[0].type.element
    bits = np.ascontiguousarray(to_bits(x, element))
    return (bits[:, ::2] & 15 | bits[:, 1::2] << 4 if element.bits == 4 else bits).view(np.int8)


def unpack(op: Op, x: Array) -> Array:
    element = op.result.type.element
    data = unsigned(np.ascontiguousarray(x))
    if element.bits == 4:
        data = np.stack([data & 15, data >> 4], axis=-1).reshape(len(x), -1)
    return from_bits(data.view(f"u{stored_dtype(element).itemsize}"), element)


def reshape(op: Op, x: Array) -> Array:
    return x.reshape(len(x), *op.result.type.shape)


def broadcast(op: Op, x: Array) -> Array:
    return np.broadcast_to(x, (len(x), *op.result.type.shape))


def permute(op: Op, x: Array) -> Array:
    return x.transpose(0, *(axis + 1 for axis in op["permutation"]))


def _batched(x: Array, blocks: int) -> Array:
    return np.broadcast_to(x, (blocks, *x.shape[1:]))


def cat(op: Op, x: Array, y: Array) -> Array:
    blocks = max(len(x), len(y))
    return np.concatenate([_batched(x, blocks), _batched(y, blocks)], axis=op["dim"] + 1)


def _sub_tile(whole: Array, shape: tuple[int, ...], indices: tuple[Array, ...]) -> tuple[Array, ...]:
    """The NumPy index of each block's sub-tile. An index out of range, which is undefined, wraps round."""
    grid = np.ix_(np.arange(len(whole)), *map(np.arange, shape))
    starts = [index.reshape(-1, *[1] * len(shape)).astype(np.int64) * n for index, n in zip(indices, shape)]
    return grid[0], *((start + axis) % n for start, axis, n in zip(starts, grid[1:], whole.shape[1:]))


def extract(op: Op, x: Array, *indices: Array) -> Array:
    shape = op.result.type.shape
    if all(len(index) == 1 for index in indices):
        starts = [int(index[0]) * n % total for index, n, total in zip(indices, shape, x.shape[1:])]
        return x[:, *(slice(start, start + n) for start, n in zip(starts, shape))]
    return x[_sub_tile(x, shape, indices)]


def insert(op: Op, part: Array, whole: Array, *indices: Array) -> Array:
    result = _batched(whole, max(map(len, (part, whole, *indices)))).copy()
    result[_sub_tile(result, part.shape[1:], indices)] = part
    return result


def offset(op: Op, pointer: Array, elements: Array) -> Array:
    return pointer + elements.astype(np.int64) * types.bytes_of(op.result.type.element.pointee)


def mmaf(op: Op, x: Array, y: Array, acc: Array) -> Array:
    product = _product(x, y)
    return _result(op, np.add(product, acc, out=product if len(product) >= len(acc) else None))


def _product(x: Array, y: Array) -> Array:
    """`x @ y`, in pieces for one BLAS thread: on a busy machine its pool is many times slower."""
    x, y = _for_blas(x), _for_blas(y)
    (rows, inner), columns = x.shape[-2:], y.shape[-1]
    m, n = rows, columns
    while m * n * inner > _ONE_THREAD and max(m, n) > 16:
        m, n = (m // 2, n) if m >= n else (m, n // 2)
    if (m, n) == (rows, columns):
        return x @ y
    product = np.empty((max(len(x), len(y)), *x.shape[1:-1], columns), x.dtype)
    np.matmul(
        x.reshape(*x.shape[:-2], -1, 1, m, inner),
        y.reshape(*y.shape[:-2], 1, inner, -1, n).swapaxes(-3, -2),
        out=product.reshape(*product.shape[:-2], -1, m, columns // n, n).swapaxes(-3, -2),
    )
    return product


def _for_blas(x: Array) -> Array:
    """Matrices that are contiguous by rows or by columns; NumPy multiplies any others slowly."""
    return x if x[0].flags.c_contiguous or x[0].mT.flags.c_contiguous else np.ascontiguousarray(x)


def mmai(op: Op, x: Array, y: Array, acc: Array) -> Array:
    x, y = _read(op, x, "signedness_lhs"), _read(op, y, "signedness_rhs")
    product = _product(x.astype(np.float64), y.astype(np.float64))
    return rounded(product.astype(np.int64) + acc, types.i32)


def mmaf_scaled(op: Op, x: Array, y: Array, acc: Array, x_scale: Array, y_scale: Array) -> Array:
    run = x.shape[-1] // x_scale.shape[-1]
    return mmaf(op, x * x_scale.repeat(run, axis=-1), y * y_scale.repeat(run, axis=-2), acc)
