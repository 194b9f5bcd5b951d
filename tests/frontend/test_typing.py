"""Promotion, literals and `arange`."""

import numpy as np
import pytest

import tileworkbench.tile as ct

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]


@pytest.mark.parametrize(
    ("x", "expression", "dtype"),
    [
        ("int8", "x + 1", "int8"),
        ("int8", "x * 1.0", "float32"),
        ("int8", "x / 1000", "float32"),
        ("int64", "x / x", "float32"),
        ("bool_", "x + 1", "int32"),
        ("bool_", "ct.sum(x)", "int32"),
        ("float16", "x * 2.0 + ct.int64(1)", "float16"),
        ("float16", "ct.sum(x)", "float16"),
        ("bfloat16", "x + ct.float32(1)", "float32"),
        ("float16", "x ** n", "float16"),
        ("uint8", "ct.where(x > 0, x, 255)", "uint8"),
    ],
)
def test_result_dtype(x, expression, dtype, printed):
    assert printed(f"x = ct.ones((2,), ct.{x})\nprint(({expression}).dtype)") == dtype


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("ct.int8(1) + 300", ct.TileValueError, "300 is out of range for int8"),
        ("n + ct.uint32(1)", ct.TileTypeError, "int32 and uint32 do not mix"),
        ("ct.float16(n) + ct.bfloat16(n)", ct.TileTypeError, "do not mix"),
        ("ct.tfloat32(n) * 2.0", ct.TileTypeError, "does not apply to tfloat32"),
        ("ct.store(vector, (0,), ct.int64(n))", ct.TileTypeError, "does not widen to the array's int32"),
        ("ct.ones((2,), ct.int8) + ct.ones((4,), ct.int8)", ct.TileTypeError, "do not broadcast"),
        ("1 // 0", ct.TileValueError, "by zero"),
    ],
)
def test_refused(expression, error, message, printed):
    with pytest.raises(error, match=message):
        printed(expression)


def test_integer_division_rounds_down(printed):
    assert printed("print(-n // 2, -n % 2, n // -2, n % -2, ct.cdiv(-n, 2))") == "-2 1 -2 -1 -1"


def run_arange(dtype, start, step, constant):
    @ct.kernel
    def count(out, first, stride):
        if constant:
            first, stride = start, step
        ct.store(
            out, (0,), ct.arange(8, dtype=getattr(ct, dtype), start=first, step=stride).astype(out.dtype)
        )

    out = np.zeros(8, np.float64)
    ct.launch(None, (1,), count, (out, start, step))
    return out.tolist()


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize(("start", "step"), [(0, 1), (3, 2), (20, -2), (5, 0)])
@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_arange(dtype, start, step, constant):
    assert run_arange(dtype, start, step, constant) == [start + i * step for i in range(8)]


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize("dtype", [*FLOATS, "tfloat32", "float8_e4m3fn"])
def test_arange_with_fractions(dtype, constant):
    assert run_arange(dtype, -0.5, 0.25, constant) == [-0.5 + i / 4 for i in range(8)]


@pytest.mark.parametrize(
    ("size", "message"),
    [("3", "power of 2"), ("0", "power of 2"), ("4.0", "integer constant"), ("n", "integer constant")],
)
def test_arange_size(size, message, printed):
    with pytest.raises(ct.TileTypeError, match=message):
        printed(f"ct.arange({size}, dtype=ct.int32)")
