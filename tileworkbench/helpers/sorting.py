"""Sorts a tile along an axis with a bitonic network, which has no branches and touches no array."""

import tileworkbench.tile as ct

from .moving import length, paired, positions, require_power_of_2, swapped, with_length

_INTEGERS = (ct.int32, ct.int64, ct.uint32, ct.uint64)
_NARROW_INTEGERS = (ct.bool_, ct.int8, ct.int16, ct.uint8, ct.uint16)


def _monotonic(bits: ct.Tile) -> ct.Tile:
    """Maps the bits of floats to integers in the same order, and back."""
    top = ct.static_eval(bits.dtype.bitwidth - 1)
    return bits ^ ((bits >> top) & ((1 << top) - 1))


def _keys(x: ct.Tile, descending: bool) -> ct.Tile:
    """Integers whose ascending order is the one that is wanted."""
    if ct.static_eval(x.dtype in _NARROW_INTEGERS):
        x = x.astype(ct.int32)
    elif ct.static_eval(x.dtype not in _INTEGERS):
        wide = x.dtype == ct.float64
        x = x if wide else x.astype(ct.float32)
        bits = ct.bitcast(x, ct.int64 if wide else ct.int32)
        x = ct.where(ct.isnan(x), (1 << (63 if wide else 31)) - 1, _monotonic(bits))
    return ~x if descending else x


def _values(keys: ct.Tile, descending: bool, dtype: ct.DType) -> ct.Tile:
    keys = ~keys if descending else keys
    if ct.static_eval(dtype not in _INTEGERS + _NARROW_INTEGERS):
        keys = ct.bitcast(_monotonic(keys), ct.float64 if dtype == ct.float64 else ct.float32)
    return keys.astype(dtype)


def _exchange(
    keys: ct.Tile, index: ct.Tile, stable: bool, axis: int, distance: int, run: int
) -> tuple[ct.Tile, ct.Tile]:
    """Orders each pair of elements `distance` apart: upwards in even runs, and downwards in odd ones."""
    place = positions(keys, axis)
    wants_less = ((place & distance) == 0) == ((place & run) == 0)
    other = swapped(keys, axis, distance)
    less = other < keys
    if stable:
        other_index = swapped(index, axis, distance)
        less = less | ((other == keys) & (other_index < index))
        index = ct.where(less == wants_less, other_index, index)
    return ct.where(less == wants_less, other, keys), index


def _merge(keys: ct.Tile, index: ct.Tile, stable: bool, axis: int, run: int) -> tuple[ct.Tile, ct.Tile]:
    """Sorts runs that each rise and then fall."""
    for bit in ct.static_iter(reversed(range(run.bit_length() - 1))):
        keys, index = _exchange(keys, index, stable, axis, 1 << bit, run)
    return keys, index


def _even_runs(x: ct.Tile, axis: int, run: int) -> ct.Tile:
    pairs = paired(x, axis, run)
    even = ct.extract(pairs, (0, 0, 0), with_length(pairs.shape, 1, 1))
    return even.reshape(with_length(x.shape, axis, x.shape[axis] // 2))


def _first(x: ct.Tile, k: int, axis: int, descending: bool, stable: bool) -> tuple[ct.Tile, ct.Tile]:
    """The first `k` elements in order. If `stable`, ties keep their order and the indices are right."""
    size = length(x, axis)
    keys, index = _keys(x, descending), ct.broadcast_to(positions(x, axis), x.shape)
    for bit in ct.static_iter(range(1, k.bit_length())):
        keys, index = _merge(keys, index, stable, axis, 1 << bit)
    # Of a rising run and a falling one, the smaller of each pair are the k smallest, and rise and then fall.
    for _ in ct.static_iter(range((size // k).bit_length() - 1)):
        keys, index = _exchange(keys, index, stable, axis, k, size)
        keys, index = _merge(_even_runs(keys, axis, k), _even_runs(index, axis, k), stable, axis, k)
    return _values(keys, descending, x.dtype), index


def sort(x: ct.Tile, axis: int = -1, descending: bool = False) -> ct.Tile:
    """The tile sorted along an axis. NaN counts as the largest value, and -0.0 as less than 0.0.

    >>> print(helpers.sort(ct.astile((3, -1, 7, 0), dtype=ct.int32)))
    [-1, 0, 3, 7]
    """
    return _first(x, length(x, axis), axis, descending, False)[0]


def argsort(x: ct.Tile, axis: int = -1, descending: bool = False) -> ct.Tile:
    """The int32 positions that would `sort` the tile. Equal elements keep their order.

    >>> print(helpers.argsort(ct.astile((3, -1, 3, 0), dtype=ct.int32), descending=True))
    [0, 2, 3, 1]
    """
    return _first(x, length(x, axis), axis, descending, True)[1]


def topk(x: ct.Tile, k: int, axis: int = -1, largest: bool = True) -> tuple[ct.Tile, ct.Tile]:
    """The `k` largest elements along an axis, or the smallest, and their positions, in `argsort`'s order.

    `k` is a constant power of 2. For another count, take the next power of 2 and mask the rest.

    >>> print(helpers.topk(ct.astile((3, -1, 7, 0), dtype=ct.int32), 2))
    ([7, 3], [2, 0])
    """
    size = length(x, axis)
    require_power_of_2("k", k)
    ct.static_assert(k <= size, f"k must be at most the axis's {size} elements, not {k}")
    return _first(x, k, axis, largest, True)
