"""The deliberate differences from cuTile that docs/language.md lists."""

import math

import ml_dtypes
import numpy as np
import pytest

import tileworkbench.tile as ct


@pytest.mark.parametrize(
    "expression",
    [
        "ct.ones((1,), ct.float64) * 0.1",
        "0.1 + ct.zeros((1,), ct.float64)",
        "ct.full((1,), 0.1, ct.float64)",
        "ct.where(n < 0, ct.zeros((1,), ct.float64), 0.1)",
        "ct.maximum(ct.zeros((1,), ct.float64), 0.1)",
        "ct.arange(1, dtype=ct.float64, start=0.1)",
        "ct.astile((0.1,), dtype=ct.float64)",
        "ct.gather(out, -1, padding_value=0.1)",
        "ct.astype(0.1, ct.float64)",
        "ct.float64(1) / 10",
        "0.1",
    ],
)
def test_float64_literals_are_not_rounded_to_float32(expression, define):
    out = np.zeros(1)
    source = f"@ct.kernel\ndef k(out, n):\n    ct.store(out, (0,), {expression})"
    ct.launch(None, (1,), define(source)["k"], (out, 1))
    assert out[0] == 0.1


@pytest.mark.parametrize(
    "body",
    [
        "if n > 0:\n    z = -0.0\nelse:\n    z = 0.0",
        "z = 0.0 if n < 0 else -0.0",
        "z = 0.0\nfor i in range(n):\n    z = -0.0",
        "z = ((0.0,) if n < 0 else (-0.0,))[0]",
    ],
)
def test_zero_keeps_its_sign_where_paths_meet(body, printed):
    assert printed(body + "\nprint(z)") == "-0.000000"


@pytest.mark.parametrize(
    "load",
    [
        "ct.load(x, (0, 0), (2, 2), padding_mode=mode)",
        "x.tiled_view((2, 2), padding_mode=mode).load((0, 0))",
        "ct.load_advanced_indexing(x, (ct.arange(2, dtype=ct.int32), ct.Slice(0, 2)), padding_mode=mode)",
    ],
)
@pytest.mark.parametrize(
    ("dtype", "mode"), [(ml_dtypes.float8_e4m3fn, "NEG_INF"), (np.int32, "NAN"), (np.uint8, "POS_INF")]
)
def test_impossible_padding_is_an_error_at_the_load(load, dtype, mode, define):
    kernel = define(f"@ct.kernel\ndef k(x):\n    {load}", mode=ct.PaddingMode[mode])["k"]
    with pytest.raises(ct.TileTypeError, match=f"{mode} is no value of {np.dtype(dtype).name}") as caught:
        ct.launch(None, (1,), kernel, (np.zeros((2, 2), dtype),))
    assert caught.value.loc.line == 3


def test_a_loop_that_never_runs_neither_divides_nor_loads(printed):
    body = """
        total = 0
        for i in range(n - 3):
            total += 1 // (n - 3) + ct.gather(vector, 1 << 30, check_bounds=False)
        print(total)
    """
    assert printed(body) == "0"


def test_any_nonzero_float_is_true(printed):
    assert (
        printed("print(ct.astile((0.0, 0.5, 2.0, -1.0), dtype=ct.float32).astype(ct.bool_))")
        == "[0, 1, 1, 1]"
    )


def test_unsigned_bytes_print_unsigned(printed):
    assert printed("print(ct.uint8(n) * 67)") == "201"


def test_python_that_cutile_refuses(printed):
    body = """
        first, *rest = (1,) * 2 + (n,)
        print(rest, max(1, n, 2), {"a": first}["a"], math.isqrt(17), f"{n!s}")
    """
    assert printed(body, math=math) == "(1, 3) 3 1 4 3"
