"""Random numbers from a seed and a position alone: Philox4x32-10, by Salmon, Moraes, Dror and Shaw."""

import math
from typing import Any

import tileworkbench.tile as ct

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def _halves(x: Any) -> tuple[ct.Tile, ct.Tile]:
    """The low and the high 32 bits of integers."""
    ct.static_assert(
        "int" in str(getattr(x, "dtype", type(x).__name__)), f"Seeds and offsets are integers, not {x}"
    )
    wide = ct.astype(x, ct.uint64)
    return wide.astype(ct.uint32), (wide >> 32).astype(ct.uint32)


def philox(seed: Any, offsets: ct.Tile, stream: Any = 0) -> tuple[ct.Tile, ct.Tile, ct.Tile, ct.Tile]:
    """Four independent tiles of random uint32, with the shape of `offsets`.

    `seed`, `offsets` and `stream` are integers of up to 64 bits. Give each element its own offset, such as
    its position in the array; the numbers then do not depend on the tile size, the grid or the device.
    Another `stream` gives other numbers for the same seed.

    >>> print(f"{helpers.philox(0, ct.zeros((1,), ct.int32))[0]:x}")
    [6627e8d5]
    """
    key0, key1 = _halves(seed)
    a, b = _halves(offsets)
    c, d = _halves(stream)
    for _ in ct.static_iter(range(10)):
        low0, high0 = _halves(a.astype(ct.uint64) * _MULTIPLIERS[0])
        low1, high1 = _halves(c.astype(ct.uint64) * _MULTIPLIERS[1])
        a, b, c, d = high1 ^ b ^ key0, low1, high0 ^ d ^ key1, low0
        key0, key1 = ct.wrapping_add(key0, _KEY_STEPS[0]), ct.wrapping_add(key1, _KEY_STEPS[1])
    return a, b, c, d


def _uniform(bits: ct.Tile) -> ct.Tile:
    return (bits >> 8).astype(ct.float32) * 2.0**-24


def randint(seed: Any, offsets: ct.Tile, stream: Any = 0) -> ct.Tile:
    """Random uint32: the first tile of `philox`.

    >>> print(helpers.randint(7, ct.arange(4, dtype=ct.int32)) % 100)
    [37, 27, 80, 46]
    """
    return philox(seed, offsets, stream)[0]


def rand(seed: Any, offsets: ct.Tile, stream: Any = 0) -> ct.Tile:
    """Random float32, uniform from 0 to below 1. The arguments are those of `philox`.

    >>> keep = helpers.rand(7, ct.arange(4, dtype=ct.int32)) >= 0.5
    >>> print(keep)
    [1, 0, 0, 0]
    """
    return _uniform(randint(seed, offsets, stream))


def randn(seed: Any, offsets: ct.Tile, stream: Any = 0) -> ct.Tile:
    """Random float32 from the standard normal distribution. The arguments are those of `philox`.

    >>> print(f"{helpers.randn(1, ct.arange(4, dtype=ct.int32)):.2f}")
    [1.66, 1.05, -0.71, 1.64]
    """
    first, second, _, _ = philox(seed, offsets, stream)
    return ct.sqrt(-2.0 * ct.log(1.0 - _uniform(first))) * ct.cos(2 * math.pi * _uniform(second))
