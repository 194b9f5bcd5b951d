"""A constant that has a dtype computes to the very bits that a run-time scalar does."""

import itertools
import math

import numpy as np
import pytest

import tileworkbench.tile as ct

XS, YS = (-0.0, 1.0, -1.0, 1000.0), (0.0, 0.1, -2.5, math.inf)
BINARY = ["x + y", "x * y", "x / y", "x // y", "x % y", "x ** y", "max(x, y)", "min(x, y)", "ct.atan2(x, y)"]
UNARY = [
    "ct.floor(x)",
    "ct.ceil(x)",
    "-x",
    "ct.sqrt(x)",
    "ct.log(x)",
    "ct.exp(x)",
    "ct.rsqrt(x)",
    "x ** 2049",
]
UNARY += ["x.astype(ct.float8_e4m3fn)", "ct.full((1,), x, ct.float8_e5m2).item()"]
SOURCE = """
    def f(x, y):
        return ({expression}).astype(ct.float64)

    @ct.kernel
    def k(values, out):
        constants = tuple(f(DTYPE(x), DTYPE(y)) for x, y in ct.static_iter(PAIRS))
        ct.store(out, (0, 0), ct.astile((constants,), dtype=ct.float64))
        x, y = ct.load(values, (0, 0), (1, 16)), ct.load(values, (1, 0), (1, 16))
        ct.store(out, (1, 0), ({whole}).astype(ct.float64))
"""


@pytest.mark.parametrize("dtype", [ct.float32, ct.float16])
@pytest.mark.parametrize("expression", BINARY + UNARY)
def test_constants_fold_as_they_run(expression, dtype, define):
    pairs = tuple(itertools.product(XS, YS if expression in BINARY else [0.0]))
    whole = "x.astype(ct.float8_e5m2)" if "full" in expression else expression
    kernel = define(SOURCE.format(expression=expression, whole=whole), PAIRS=pairs, DTYPE=dtype)["k"]
    out = np.zeros((2, len(pairs)))
    ct.launch(None, (1,), kernel, (np.array(pairs, dtype.numpy).T, out))
    assert list(map(repr, out[0])) == list(map(repr, out[1]))


def test_a_folded_float_is_still_a_constant(printed):
    assert printed("print(ct.ensure_constant(ct.float32(1) // ct.float32(0.1) > 9.5))") == "True"


def test_a_long_integer_is_rounded_once(printed):
    assert printed("print(ct.int64(2**60 + 2**36 + 1).astype(ct.float32) > 2.0**60)") == "True"
